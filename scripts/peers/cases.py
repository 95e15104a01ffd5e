"""The one table of cases: our call, each peer's call on the same work, and how answers compare."""

import atexit
import functools
import importlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
from fastcan import FastCan
from scipy import fft, interpolate, linalg, ndimage
from scipy.sparse.linalg import LinearOperator, cg
from scipy.spatial.distance import cdist
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import orthogonal_mp
from sklearn.metrics import root_mean_squared_error as rmse
from sklearn.metrics.pairwise import rbf_kernel

import fastrbf
from scripts import scale, startup
from scripts.problems import field, fractional_noise, gaussian_column, sinc_pair
from scripts.real_data import split

RELEASED = "fastrbf 0.2"
DATA = os.environ.get("DATA")  # the folder of public tables that `docs/accuracy.md` describes


class Work(NamedTuple):
    ours: Callable
    peers: dict[str, Callable]
    agree: Callable  # takes our result and a peer's
    note: Callable | None = None  # and so does this, which says how they differ


def close(tolerance):
    return lambda a, b: np.abs(a - b).max() <= tolerance * np.abs(b).max()


def rng():
    return np.random.default_rng(0)


def basis(inputs):
    X, C = rng().normal(size=(2, 4000, inputs))
    gamma = 0.5 / inputs

    def scipy():
        D = cdist(X, C, "sqeuclidean")
        return np.exp(np.multiply(D, -gamma, out=D), out=D)

    peers = {"cdist + exp": scipy, "rbf_kernel": lambda: rbf_kernel(X, C, gamma=gamma)}
    return Work(lambda: fastrbf.basis_matrix(X, C, spread=inputs**0.5), peers, close(1e-13))


@functools.cache
def released():
    """The last release, from git, under another name."""
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    archive = ["git", "archive", "--format=zip", "--prefix=fastrbf_0_2/", "586a193:fastrbf"]
    subprocess.run(
        [*archive, "-o", folder / "source.zip"], check=True, cwd=Path(__file__).parents[2]
    )
    shutil.unpack_archive(folder / "source.zip", folder)
    sys.path.append(str(folder))
    return importlib.import_module("fastrbf_0_2")


def selection(terms, rows, criterion, peer, is_random=False):
    """The columns are centred, as fastcan makes them, of unit norm, as OMP needs them, and in the
    order that both prefer."""
    X = rng().uniform(-10, 10, (rows, 2))
    P, y = fastrbf.basis_matrix(X, spread=2.0), sinc_pair(X) + 0.4 * rng().normal(size=rows)
    P = rng().normal(size=P.shape) if is_random else P
    P, y = P - P.mean(axis=0), y - y.mean()
    P = np.asfortranarray(P / np.linalg.norm(P, axis=0))
    options = {"criterion": criterion, "n_terms": terms, "regularization": 0, "alpha": 0}
    ours = partial(fastrbf.forward_select, P, y, **options)
    if peer == "orthogonal_mp":  # a weaker search, so ours must fit at least as well

        def is_closer(a, b):
            return np.linalg.norm(y - P[:, a.indices] @ a.coef) <= np.linalg.norm(y - P @ b)

        return Work(ours, {peer: partial(orthogonal_mp, P, y, n_nonzero_coefs=terms)}, is_closer)
    if peer == RELEASED:
        before = partial(released().forward_select, P, y, **options)
        before()  # compiles
        return Work(ours, {peer: before}, lambda a, b: np.array_equal(a.indices, b.indices))
    peers = {peer: lambda: FastCan(terms, verbose=0).fit(P, y).indices_}
    return Work(ours, peers, lambda a, b: np.array_equal(a.indices, b))


def fits(ours, peer, name, data, most_error):
    """Both are fitted, and our test error must be at most `most_error` times the peer's."""
    X, y, Q, expected = data

    def errors(*models):
        return [rmse(model.predict(Q), expected) for model in models]

    def described(model):
        size = f" with {len(model.centers_)} centres" if hasattr(model, "centers_") else ""
        return f"a test RMSE of {errors(model)[0]:.4g}{size}"

    def fitted(model):
        model.fit(X, y)
        return model

    return Work(
        partial(fitted, ours),
        {name: partial(fitted, peer)},
        lambda a, b: np.divide(*errors(a, b)) <= most_error,
        lambda a, b: f"we have {described(a)}, and the peer {described(b)}",
    )


def default_fit(name):
    data = split(np.loadtxt(Path(DATA, f"{name}.csv"), delimiter=",", skiprows=1), 0)
    return fits(fastrbf.RBFRegressor(), HistGradientBoostingRegressor(), "boosting", data, 1.15)


def million_rows(peer):
    """The errors are against the function without its noise."""
    data = *scale.data(10**6, 0), *scale.data(50_000, 1, noise=0)
    if peer == RELEASED:
        released().RBFRegressor().fit(data[0][:5000], data[1][:5000])  # compiles
        return fits(fastrbf.RBFRegressor(), released().RBFRegressor(), peer, data, 1.1)
    ours = fastrbf.RBFRegressor(spread=scale.SPREAD, max_candidates=scale.CANDIDATES)
    return fits(ours, scale.Nystrom(scale.CANDIDATES), peer, data, 1.1)


def first_fit():
    """In a new process, with an empty cache. Each prints the R² of its fit."""

    def run(package):
        code = startup.FIT.replace("fastrbf", package.__name__) + "print(model.score(X, y))"
        with tempfile.TemporaryDirectory() as cache:
            where = {"cwd": Path(package.__path__[0]).parent}
            where["env"] = os.environ | {"NUMBA_CACHE_DIR": cache}
            return float(subprocess.check_output([sys.executable, "-c", code], **where))

    return Work(partial(run, fastrbf), {RELEASED: partial(run, released())}, close(0.01))


def one_row():
    X = rng().uniform(-1, 1, (100, 4))
    y, row = np.sin(X.sum(axis=1)), np.zeros((1, 4))
    plain = {"alpha": 0, "regularization": 0, "fit_intercept": False, "criterion": "err"}
    ours = fastrbf.RBFRegressor(spread=0.5, n_terms=100, **plain).fit(X, y)
    centers, weights = ours.centers_, ours.coef_
    peers = {"NumPy": lambda: np.exp(-2.0 * np.square(centers - row).sum(axis=1)) @ weights}
    return Work(lambda: ours.predict(row), peers, close(1e-10))


def circulant_cg(c, b):
    """Conjugate gradients with T. Chan's preconditioner, to the backward error that we promise."""
    n = len(c)
    lags = np.arange(n)
    spectrum = fft.rfft(np.concatenate([c, [0], c[:0:-1]])).real
    chan = fft.rfft(((n - lags) * c + lags * np.roll(c[::-1], 1)) / n).real
    T = LinearOperator((n, n), lambda x: fft.irfft(spectrum * fft.rfft(x, 2 * n))[:n], dtype=float)
    M = LinearOperator((n, n), lambda x: fft.irfft(fft.rfft(x) / chan, n), dtype=float)
    size = spectrum.max() * np.linalg.norm(M @ b)
    return cg(T, b, rtol=0, atol=1e-14 * (size + np.linalg.norm(b)), M=M)[0]


def long_toeplitz(column, tolerance):
    c, b = column(np.arange(65536.0)), rng().normal(size=65536)
    peers = {"circulant cg": partial(circulant_cg, c, b)}
    return Work(lambda: fastrbf.solve_toeplitz(c, b), peers, close(tolerance))


def dense_toeplitz(n, method):
    c, b = fractional_noise(n), rng().normal(size=n)
    peers = {"scipy solve_toeplitz": lambda: linalg.solve_toeplitz(c, b)}
    return Work(lambda: fastrbf.solve_toeplitz(c, b, method=method), peers, close(1e-9))


def banded_toeplitz(n):
    c, b = gaussian_column(n), rng().normal(size=n)
    band = np.asfortranarray(np.repeat(c[:6, None], n, axis=1))
    peers = {"solveh_banded": lambda: linalg.solveh_banded(band, b, lower=True)}
    return Work(lambda: fastrbf.solve_toeplitz(c, b), peers, close(1e-13))


def many_sides(n):
    c, b = fractional_noise(n), rng().normal(size=(n, n))
    T = linalg.toeplitz(c)
    peers = {"dense Cholesky": lambda: linalg.cho_solve(linalg.cho_factor(T), b)}
    return Work(lambda: fastrbf.solve_toeplitz(c, b), peers, close(1e-12))


def grid(n, queries=None):
    x = np.linspace(0, 10, n)
    y, at = np.sin(x), rng().uniform(0, 10, n)
    ours, peer = partial(fastrbf.GridInterpolator, x, y), partial(interpolate.CubicSpline, x, y)
    if queries is None:
        return Work(ours, {"CubicSpline": peer}, lambda a, b: close(1e-3)(a(at), b(at)))
    at = np.sort(at) if queries == "sorted" else at
    return Work(partial(ours(), at), {"CubicSpline": partial(peer(), at)}, close(1e-9))


def image(side, axes, threads):
    """Fit and queries together. Ours must be the more accurate."""
    x, at = np.linspace(0, 1, side), rng().uniform(0, 1, (200_000, axes))
    values = field(np.stack(np.meshgrid(*[x] * axes, indexing="ij"), -1).reshape(-1, axes))
    values, places = values.reshape((side,) * axes), (side - 1) * at.T.copy()

    def ours():
        numba.set_num_threads(threads)
        try:
            return fastrbf.GridInterpolator((x,) * axes, values)(at)
        finally:
            numba.set_num_threads(numba.config.NUMBA_NUM_THREADS)

    def peer():
        if threads == 1:
            return ndimage.map_coordinates(values, places, order=5, mode="mirror")
        weights = ndimage.spline_filter(values, 5)
        some = partial(ndimage.map_coordinates, weights, order=5, mode="mirror", prefilter=False)
        with ThreadPoolExecutor(threads) as pool:
            return np.concatenate(list(pool.map(some, np.array_split(places, threads, axis=1))))

    def errors(answer):
        error = np.abs(answer - field(at))
        return error.max(), error[np.abs(at - 0.5).max(axis=1) < 0.25].max()

    def note(a, b):
        ours, theirs = ("{:.0e}, and {:.0e} in the middle".format(*errors(x)) for x in (a, b))
        return f"the largest error is {ours}. The peer's is {theirs}"

    return Work(ours, {"map_coordinates": peer}, lambda a, b: errors(a)[0] <= errors(b)[0], note)


def scattered(stage, count=2000, queries=50_000, **options):
    y, x = np.split(rng().random((count + queries, 3)), [count])
    data = y, np.sin(4 * y).sum(axis=1)
    ours = partial(fastrbf.RBFInterpolator, *data, **options)
    peer, name = partial(interpolate.RBFInterpolator, *data, **options), "scipy RBFInterpolator"
    if stage == "fit":
        return Work(ours, {name: peer}, lambda a, b: close(1e-8)(a(x[:500]), b(x[:500])))
    if stage == "both":
        return Work(lambda: ours()(x), {name: lambda: peer()(x)}, close(1e-8))
    return Work(partial(ours(), x), {name: partial(peer(), x)}, close(1e-8))


def ill_conditioned(k):
    """A smooth covariance, with a little noise. The condition number is 3e9."""
    return 1 / (1 + (k / 1000) ** 2) + 1e-6 * (k == 0)


GAUSSIAN = {"kernel": "gaussian", "epsilon": 8.0}
SELECTIONS = [
    (70, 961, "err", "orthogonal_mp"),
    (100, 4000, "err", "orthogonal_mp"),
    (100, 4000, "loo", "orthogonal_mp"),
    (150, 12_000, "err", "orthogonal_mp"),
    (70, 961, "err", RELEASED),
    (70, 961, "loo", RELEASED),
    (70, 961, "err", "FastCan"),
    (100, 4000, "err", "FastCan"),
]

CASES = {
    **{
        f"Default fit, `{name}`": partial(default_fit, name)
        for name in (("concrete", "power_plant", "kin8nm") if DATA else ())
    },
    "Default fit, 10⁶ noisy rows": partial(million_rows, RELEASED),
    "Fixed spread, 10⁶ noisy rows, 1000 candidates": partial(million_rows, "blocked Nyström"),
    "The first fit ever, with an empty cache": first_fit,
    **{f"Gaussian basis, 4000×4000, d = {d}": partial(basis, d) for d in (2, 8, 32)},
    **{
        "Select {} of {}, {}, beside {}".format(*case): partial(selection, *case)
        for case in SELECTIONS
    },
    **{
        f"Select 100 of 4000 random, {criterion}": partial(
            selection, 100, 4000, criterion, RELEASED, True
        )
        for criterion in ("err", "loo")
    },
    "Predict one row, 100 centres": one_row,
    "Toeplitz, levinson, N = 4096": partial(dense_toeplitz, 4096, "levinson"),
    "Toeplitz, c = (1 + k)^−1.1, N = 65,536": partial(
        long_toeplitz, lambda k: (1 + k) ** -1.1, 1e-10
    ),
    "Toeplitz, c = (1 + k)^−0.5, N = 65,536": partial(
        long_toeplitz, lambda k: (1 + k) ** -0.5, 1e-9
    ),
    "Toeplitz, c = 0.97^k, N = 65,536": partial(long_toeplitz, lambda k: 0.97**k, 1e-9),
    "Toeplitz, ill-conditioned, N = 65,536": partial(long_toeplitz, ill_conditioned, 1e-3),
    "Toeplitz, Gaussian column, N = 10⁶": partial(banded_toeplitz, 10**6),
    "Toeplitz, 300 right-hand sides, N = 300": partial(many_sides, 300),
    "Toeplitz, N = 32": partial(dense_toeplitz, 32, "auto"),
    "Grid fit, 10⁶ samples": partial(grid, 10**6),
    "Grid fit, 100 samples": partial(grid, 100),
    "Grid, 10⁶ random queries": partial(grid, 10**6, "random"),
    "Grid, 10⁶ sorted queries": partial(grid, 10**6, "sorted"),
    **{
        f"Grid, {name}, fit and 200,000 queries, {threads} thread{'s' * (threads > 1)}": partial(
            image, side, axes, threads
        )
        for name, side, axes in [("300²", 300, 2), ("72³", 72, 3)]
        for threads in (1, 2)
    },
    "Scattered Gaussian, fit 2000 points": partial(scattered, "fit", **GAUSSIAN),
    "Scattered Gaussian, 50,000 queries": partial(scattered, "call", **GAUSSIAN),
    "Scattered thin-plate, fit 2000 points": partial(scattered, "fit"),
    "Scattered thin-plate, 50,000 queries": partial(scattered, "call"),
    "Scattered thin-plate, fit 30 points": partial(scattered, "fit", 30),
    "Scattered thin-plate, 30 points, one query": partial(scattered, "call", 30, 1),
    "Scattered, 800 neighbours, 10⁴ points, 100 queries": partial(
        scattered, "both", 10**4, 100, neighbors=800
    ),
    "Scattered, 30 neighbours, 10⁵ points and queries": partial(
        scattered, "both", 10**5, 10**5, neighbors=30
    ),
}
