import numpy as np

from .common import Timed, noisy, odd_function, public, rmse, sizes


class _Interpolator(Timed):
    """A subclass's `setup` gives `make`, its `model`, `queries` and their `expected` values."""

    def time_fit(self, *_):
        self.make()

    def time_evaluate(self, *_):
        self.model(self.queries)

    def peakmem_evaluate(self, *_):
        self.model(self.queries)

    def track_error(self, *_):
        """Rounding error varies from build to build, so it counts as a fixed floor."""
        return max(rmse(self.model(self.queries), self.expected), 1e-12)

    track_error.unit = "RMSE"


class Grid(_Interpolator):
    params = [sizes(10**4, 10**6), [1, 2]]
    param_names = ["samples", "axes"]

    def setup(self, samples, axes):
        points = (np.linspace(-1, 1, round(samples ** (1 / axes))),) * axes
        values, grid = np.sin(9 * sum(np.ix_(*points))), public("GridInterpolator")
        self.make, self.queries = lambda: grid(points, values), noisy(10**5)[0][:, :axes]
        self.model, self.expected = self.make(), np.sin(9 * self.queries.sum(axis=1))


class Scattered(_Interpolator):
    params = [sizes(200, 2000), ["gaussian", "thin_plate_spline", "neighbors"]]
    param_names = ["points", "kind"]

    def setup(self, points, kind):
        X, self.queries = np.split(noisy(points + 20_000, 3)[0], [points])
        options = {"neighbors": 30} if kind == "neighbors" else {"kernel": kind, "epsilon": 3}
        interpolator = public("RBFInterpolator")
        self.make = lambda: interpolator(X, odd_function(X), **options)
        self.model, self.expected = self.make(), odd_function(self.queries)
        self.model(self.queries[:2])
