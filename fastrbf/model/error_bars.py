"""The standard deviation of a new observation."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack, solve_triangular

from .._inputs.arrays import doubles
from .._runtime.types import Array
from ..basis.centers import Centers, scale_of
from ..basis.kernels import KernelType
from ..estimators.sample import Observations, Sample, deviations
from ..estimators.summary import upper_root
from ..priors.network import Network
from ..priors.nodes import Nodes
from ..priors.symmetry import Symmetry

_MOST_ANCHORS = 100
_PIECE = 2**18  # entries of a design matrix held at once


@dataclass(frozen=True, eq=False)
class ErrorBars:
    """The variance is `unit² (scale · (new_noise + noise · leverage + novelty) + far · novelty²)`.

    Leverage is the uncertainty of the weights, and `factor` the root of their precision. Novelty
    is the share of a Gaussian process's variance that the centres leave unexplained, and `root` is
    that of their covariance. `far` brings the variance up to the targets' own, away from the data.
    """

    nodes: Nodes
    factor: Array
    symmetry: Symmetry
    centers: Array
    spread: Array
    kernel: KernelType
    root: Array
    noise: float
    new_noise: float
    scale: Array
    far: Array
    unit: Array

    def _pieces(self, X: Array) -> Iterator[tuple[slice, Array, Array, Array]]:
        """For a few rows at a time: leverage, novelty, and the centre that each is, or -1."""
        scale, step = scale_of(self.spread), max(64, _PIECE // (len(self.factor) + 32))
        for start in range(0, len(X), step):
            x = doubles(X[start : start + step])
            near = Centers(self.symmetry.fold(x, scale)[0], scale, self.kernel).matrix(self.centers)
            leverage, known = (
                np.square(solve_triangular(T, A, trans="T", check_finite=False)).sum(axis=0)
                for T, A in ((self.factor, self.nodes.at(x)(slice(None))), (self.root, near))
            )
            own = np.vstack([np.zeros(len(x), bool), near == 1]).argmax(axis=0) - 1
            yield slice(start, start + step), leverage, np.maximum(1 - known, 0), own

    def _parts(self, X: Array) -> list[Array]:
        return [np.concatenate(part) for part in list(zip(*self._pieces(X), strict=True))[1:]]

    def anchored(self, X: Array) -> "ErrorBars":
        """With the training points that the centres leave most novel added to them."""
        novelty, scale = self._parts(X)[1], scale_of(self.spread)
        most = np.argsort(-novelty)[: min(_MOST_ANCHORS, np.count_nonzero(novelty > 0.1))]
        if not len(self.centers) or not len(most):
            return self
        centers = np.concatenate([self.centers, self.symmetry.fold(X[most], scale)[0]])
        root = upper_root(Centers(centers, scale, self.kernel).matrix(centers))
        return replace(self, centers=centers, root=root)

    def calibrated(
        self, sample: Sample, seen: Observations, network: Network, optimism: float, even: bool
    ) -> "ErrorBars":
        """Scaled to the network's leave-one-out errors, times `optimism`, on these observations."""
        X, weights = sample.X[seen.point], seen.weights
        leverage, novelty, own = self._parts(X)
        if len(self.centers):  # a centre that was seen once would be novel, were it left out
            alone = 1 / np.square(lapack.dtrtri(self.root)[0]).sum(axis=1)
            novelty = np.where((own >= 0) & (sample.repeats[seen.point] == 0), alone[own], novelty)
        eta = np.maximum(1 - weights * leverage, 1e-3)
        squares = (optimism * (seen.Y - network(X) / self.unit) / eta[:, None]) ** 2
        own_noise = self.new_noise if even else self.noise / weights
        ratios = squares / (own_noise + self.noise * leverage / eta + novelty)[:, None]
        say = np.minimum(weights / np.quantile(weights, 0.9), 1.0) if even else None
        # Real errors have heavy tails, so the scale is the one at which ±1.96 covers 95% of them.
        share = min(0.95 * (1 + 1 / len(X)), 1.0)
        scale = np.quantile(ratios, share, axis=0, weights=say, method="inverted_cdf") / 1.96**2
        return replace(
            self,
            scale=scale,
            far=np.maximum(deviations(seen.Y, np.minimum(weights, 1.0)) ** 2 - scale, 0),
        )

    def __call__(self, X: Array) -> Array:
        out = np.empty((len(X), len(self.scale)))
        for rows, leverage, novelty, _ in self._pieces(X):
            variance = np.outer(self.new_noise + self.noise * leverage + novelty, self.scale)
            out[rows] = np.sqrt(variance + np.outer(novelty**2, self.far)) * self.unit
        return out
