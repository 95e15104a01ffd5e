import numpy as np

from .common import Timed, noisy, odd_function, public, rmse, sizes, with_parameter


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


class Volume(_Interpolator):
    params = sizes(24, 72)
    param_names = ["side"]

    def setup(self, side):
        points, grid = (np.linspace(-1, 1, side),) * 3, public("GridInterpolator")
        values = np.sin(3 * sum(np.ix_(*points)))
        self.make, self.queries = lambda: grid(points, values), noisy(2000 * side, 3)[0]
        self.model, self.expected = self.make(), np.sin(3 * self.queries.sum(axis=1))


class ManyPoints(_Interpolator):
    params = [sizes(8000, 10**5), sizes("plane", "volume", "survey lines", "terrain")]
    param_names = ["points", "layout"]

    def setup(self, points, layout):
        X, self.queries = np.split(noisy(2 * points, 2 + (layout == "volume"))[0], 2)
        if layout == "survey lines":
            X = np.column_stack([np.linspace(-1, 1, points), np.arange(points) % 51 / 25 - 1])
        y, self.expected = odd_function(X), odd_function(self.queries)
        if layout == "terrain":  # rough, so that the weights are large
            y = y + noisy(points)[1] - odd_function(noisy(points)[0])
        interpolator = with_parameter(public("RBFInterpolator"), "method")
        kernel = "linear" if layout == "volume" else "thin_plate_spline"
        self.make = lambda: interpolator(X, y, kernel=kernel)
        self.model = self.make()
        self.model(self.queries)


class ManyNeighbors(_Interpolator):
    def setup(self):
        X, self.queries = np.split(noisy(10_020, 3)[0], [10_000])
        self.make = lambda: public("RBFInterpolator")(X, odd_function(X), neighbors=800)
        self.model, self.expected = self.make(), odd_function(self.queries)


class SmallCalls(Timed):
    def setup(self):
        self.X, self.y = noisy(30)
        self.x, self.c = np.linspace(0, 1, 100), 1 / (1 + np.arange(30.0))
        self.scattered, self.grid = public("RBFInterpolator"), public("GridInterpolator")
        self.solve, self.model = public("solve_toeplitz"), self.scattered(self.X, self.y)

    def time_scattered_fit(self):
        self.scattered(self.X, self.y)

    def time_one_query(self):
        self.model(self.X[:1])

    def time_grid_fit(self):
        self.grid(self.x, self.x)

    def time_toeplitz(self):
        self.solve(self.c, self.y)
