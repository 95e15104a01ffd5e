"""A million rows: time, peak memory and test error, beside Nyström's method and on Dask.

Each fit runs in a new process, so that its peak is its own.
"""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.metrics.pairwise import rbf_kernel

from fastrbf import RBFRegressor
from scripts.report import best_time, print_table

SPREAD, CANDIDATES = 1.0, 1000


def data(n, seed, noise=0.1):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 6))
    a, b, c, d, e, f = X.T
    return X, np.sin(3 * a) * b + np.exp(-2 * (c**2 + d**2)) + e * f**2 + noise * rng.normal(size=n)


class Nystrom:
    """Ridge regression on random centres, with the normal equations summed a block at a time."""

    def __init__(self, count):
        self.count = count

    def _blocks(self, X):
        for start in range(0, len(X), 4096):
            rows = slice(start, start + 4096)
            yield rows, rbf_kernel(X[rows], self.centers_, gamma=0.5 / SPREAD**2)

    def fit(self, X, y):
        self.centers_ = np.random.default_rng(0).choice(X, self.count, replace=False)
        gram, moments = 1e-3 * next(self._blocks(self.centers_))[1], np.zeros(self.count)
        for rows, K in self._blocks(X):
            gram += K.T @ K
            moments += y[rows] @ K
        self.weights_ = np.linalg.solve(gram, moments)

    def predict(self, X):
        return np.concatenate([K @ self.weights_ for _, K in self._blocks(X)])


def measure(model, n):
    (X, y), (Q, expected) = data(n, 0), data(100_000, 1)
    model.fit(X[:20_000], y[:20_000])  # compiles
    seconds = best_time(lambda: model.fit(X, y), 1e-9)[0]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    centres = len(model.centers_)
    error = rmse(model.predict(Q), expected)
    return {"seconds": seconds, "peak GB": peak / 1e9, "centres": centres, "test RMSE": error}


def alone(model, n):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure, model, n).result()


def on_dask(model, n):
    import dask
    import dask.array as da
    from distributed import Client, LocalCluster

    X, y = data(n, 0)
    expected = model.fit(X, y).predict(X[:50_000])
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster):
        made = dask.delayed(data, nout=2)(n, 0)
        arrays = map(da.from_delayed, made, (X.shape, y.shape), (float, float))
        lazy = [array.rechunk({0: 100_000}).persist() for array in arrays]
        gap = np.abs(model.fit(*lazy).predict(X[:50_000]) - expected).max() / np.ptp(y)
    print(f"\nDask, two workers, {n:,} rows: predictions differ by {gap:.1e} of the range")


if __name__ == "__main__":
    ours = RBFRegressor(spread=SPREAD, max_candidates=CANDIDATES)
    rows = {f"fastrbf, {n:,}": alone(ours, n) for n in (10**5, 10**6)}
    rows["Nyström, 1,000,000"] = alone(Nystrom(rows["fastrbf, 1,000,000"]["centres"]), 10**6)
    print_table(f"6 inputs, {CANDIDATES} candidates, noise 0.1", rows)
    on_dask(ours, 10**6)
