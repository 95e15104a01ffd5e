import numpy as np

from .common import Timed, noisy, odd_function, public, rmse, sizes, with_parameter

EDGE = np.column_stack([np.ones(15), np.linspace(-1, 1, 15)])
KNOWN = {"boundary": (EDGE, odd_function(EDGE))}
PRIORS = {
    "none": {},
    "odd": {"symmetry": "odd"},
    "smooth": KNOWN,
    "geometric": KNOWN | {"boundary_method": "geometric"},
    "both": KNOWN | {"symmetry": "odd"},
}


class Regressor(Timed):
    params = [sizes(200, 2000), list(PRIORS)]
    param_names = ["rows", "prior"]

    def setup(self, rows, prior):
        self.X, self.y = noisy(rows)
        self.model = public("RBFRegressor")(**PRIORS[prior]).fit(self.X[:40], self.y[:40])


class Fit(Regressor):
    def time_fit(self, *_):
        self.model.fit(self.X, self.y)

    def peakmem_fit(self, *_):
        self.model.fit(self.X, self.y)


class Predict(Regressor):
    def setup(self, rows, prior):
        super().setup(rows, prior)
        self.queries = 0.99 * noisy(50 * rows)[0]
        self.model.fit(self.X, self.y).predict(self.queries[:2])

    def time_predict(self, *_):
        self.model.predict(self.queries)

    def time_one_row(self, *_):
        self.model.predict(self.queries[:1])

    def track_error(self, *_):
        return rmse(self.model.predict(self.queries), odd_function(self.queries))

    def track_centres(self, *_):
        return len(self.model.centers_)

    track_error.unit, track_centres.unit = "RMSE", "centres"


class Update(Timed):
    params = [1.0, 0.99]
    param_names = ["forgetting"]

    def setup(self, forgetting):
        if not hasattr(kind := public("RBFRegressor"), "partial_fit"):
            raise NotImplementedError
        self.X, self.y = noisy(400, 4)
        self.model = kind(n_terms=100).fit(self.X, self.y).partial_fit(self.X, self.y)

    def time_one_row(self, forgetting):
        self.model.partial_fit(self.X[:1], self.y[:1], forgetting=forgetting)


class Streaming(Fit):
    params = sizes(20_000, 200_000)
    param_names = ["rows"]

    def setup(self, rows):
        self.X, self.y = noisy(rows, 6)
        self.model = public("RBFRegressor")(spread=1.0, max_candidates=300)
        self.model.fit(self.X[:400], self.y[:400])

    def track_error(self, *_):
        return rmse(self.model.fit(self.X, self.y).predict(self.X), odd_function(self.X))

    track_error.unit = "RMSE"


class ManyRows(Streaming):
    params = [sizes(20_000, 1_000_000), ["defaults", "1000 candidates"]]
    param_names = ["rows", "options"]
    timeout = 600

    def setup(self, rows, options):
        self.X, self.y = noisy(rows, 6)
        given = {} if options == "defaults" else {"spread": 1.0, "max_candidates": 1000}
        self.model = public("RBFRegressor")(**given).fit(self.X[:400], self.y[:400])


class FreeRun(Timed):
    params = sizes(5000, 50_000)
    param_names = ["steps"]

    def setup(self, steps):
        self.u, self.y = noisy(steps)[0][:, 0], np.zeros(steps)
        for t in range(1, steps):
            self.y[t] = 0.8 * np.sin(self.y[t - 1]) + self.u[t]
        self.model = public("NARX")(y_lags=[1], u_lags=[0]).fit(self.u[:400], self.y[:400])
        self.model.simulate(self.u[:3], self.y[:1])

    def time_simulate(self, _):
        self.model.simulate(self.u, self.y[:1])

    def time_fit(self, _):
        public("NARX")(y_lags=[1], u_lags=[0]).fit(self.u[:400], self.y[:400])

    def track_error(self, _):
        return rmse(self.model.simulate(self.u, self.y[:1]), self.y)

    track_error.unit = "RMSE"


class Table(Timed):
    """Skewed inputs, a rough function and wild rows, as real tables have."""

    params = sizes(500, 3000, 12_000)
    param_names = ["rows"]

    def setup(self, rows):
        X, y = noisy(rows + 5000, 6)
        self.expected = np.abs(odd_function(X)) + X[:, 2] * X[:, 3]
        self.X, self.y = np.exp(2 * X), self.expected + y - odd_function(X)
        self.y[:rows:100] = -999
        self.model = public("RBFRegressor")()
        self.model.fit(self.X[:200], self.y[:200])

    def time_fit(self, rows):
        self.model.fit(self.X[:rows], self.y[:rows])

    def track_error(self, rows):
        self.time_fit(rows)
        return rmse(self.model.predict(self.X[rows:]), self.expected[rows:])

    def track_centres(self, rows):
        self.time_fit(rows)
        return len(self.model.centers_)

    track_error.unit, track_centres.unit = "RMSE", "centres"


class Knowledge(Timed):
    params = ["gradients", "monotonic_cst", "bounds", "period"]
    param_names = ["prior"]

    def setup(self, prior):
        regressor, (self.X, noise) = public("RBFRegressor"), noisy(150)
        with_parameter(regressor.fit if prior == "gradients" else regressor, prior)
        self.y = self.truth(self.X) + noise - odd_function(self.X)
        slopes = [self.truth(self.X + h) - self.truth(self.X - h) for h in 1e-6 * np.eye(2)]
        options = {"monotonic_cst": [1, 0], "bounds": (-3, 3), "period": [None, 2]}
        self.data = {"gradients": np.transpose(slopes) / 2e-6} if prior == "gradients" else {}
        self.model = regressor(**({} if self.data else {prior: options[prior]}))
        self.time_fit(prior)

    @staticmethod
    def truth(X):
        return np.tanh(5 * X[:, 0]) * (2 + np.sin(np.pi * X[:, 1]))

    def time_fit(self, _):
        self.model.fit(self.X, self.y, **self.data)

    def track_error(self, _):
        queries = noisy(3000)[0]
        return rmse(self.model.predict(queries), self.truth(queries))

    track_error.unit = "RMSE"
