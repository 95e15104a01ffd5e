import numpy as np
from scipy.linalg import matmul_toeplitz

from .common import Timed, public, sizes


class Solve(Timed):
    params = [sizes(1024, 16_384), ["levinson", "superfast", "banded"], [1, 32]]
    param_names = ["n", "method", "sides"]

    def setup(self, n, method, sides):
        k, solve = np.arange(n), public("solve_toeplitz")
        self.c = np.exp(-(k**2) / 0.72) if method == "banded" else (1 + k) ** -0.4
        self.b = np.random.default_rng(0).normal(size=(n, sides))
        self.solve = lambda m: solve(self.c[:m], self.b[:m], method=method)
        self.solve(1024)

    def time_solve(self, n, *_):
        self.solve(n)

    def peakmem_solve(self, n, *_):
        self.solve(n)

    def track_residual(self, n, *_):
        """Rounding error varies from build to build, so it counts as a fixed floor."""
        return max(float(np.abs(matmul_toeplitz(self.c, self.solve(n)) - self.b).max()), 1e-11)

    track_residual.unit = "largest residual"


class Auto(Timed):
    params = ["well-conditioned", "long memory", "ill-conditioned", "300 sides"]
    param_names = ["system"]

    def setup(self, system):
        shape = (300, 300) if system == "300 sides" else (sizes(4096, 65_536)[-1],)
        k, self.b = np.arange(float(shape[0])), np.random.default_rng(0).normal(size=shape)
        self.c = (1 + k) ** (-0.5 if system == "long memory" else -1.1)
        if system == "ill-conditioned":
            self.c = 1 / (1 + (k / 1000) ** 2) + 1e-6 * (k == 0)
        self.time_solve(system)

    def time_solve(self, _):
        public("solve_toeplitz")(self.c, self.b)
