"""A million rows: time, peak memory and test error, beside Nystroem + Ridge and on Dask.

Each fit runs in a new process, so that its peak is its own.
"""

import argparse
import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.pipeline import make_pipeline

from fastrbf import RBFRegressor
from scripts.report import best_time, print_table

SPREAD, CANDIDATES = 1.0, 1000


def data(n, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n, 6))
    a, b, c, d, e, f = X.T
    return X, np.sin(3 * a) * b + np.exp(-2 * (c**2 + d**2)) + e * f**2 + 0.1 * rng.normal(size=n)


def measure(model, n):
    (X, y), (Q, expected) = data(n, 0), data(100_000, 1)
    model.fit(X[:20_000], y[:20_000])  # compiles
    seconds = best_time(lambda: model.fit(X, y), 1e-9)[0]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    centres = len(model.centers_) if isinstance(model, RBFRegressor) else model[0].n_components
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-rows", type=int, default=10**6, help="Nystroem takes 16 kB a row")
    peer_rows = parser.parse_args().peer_rows
    ours = RBFRegressor(spread=SPREAD, max_candidates=CANDIDATES)
    rows = {f"fastrbf, {n:,}": alone(ours, n) for n in sorted({10**5, 10**6, peer_rows})}
    centres = rows[f"fastrbf, {peer_rows:,}"]["centres"]
    features = Nystroem(gamma=0.5 / SPREAD**2, n_components=centres, random_state=0)
    peer = make_pipeline(features, Ridge(1e-3, copy_X=False))
    rows[f"Nystroem + Ridge, {peer_rows:,}"] = alone(peer, peer_rows)
    print_table(f"6 inputs, {CANDIDATES} candidates, noise 0.1", rows)
    on_dask(ours, 10**6)
