"""The one table of cases: our call, each peer's call on the same work, and how answers compare."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from fastcan import FastCan
from scipy import interpolate, linalg
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import orthogonal_mp
from sklearn.metrics.pairwise import rbf_kernel

import fastrbf
from scripts.problems import fractional_noise, gaussian_column, sinc_pair


class Work(NamedTuple):
    ours: Callable
    peers: dict[str, Callable]
    agree: Callable  # takes our result and a peer's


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


def leave_one_out_terms(P, y, terms):
    """Those that plain modified Gram-Schmidt picks."""
    W, error, eta, chosen = P.copy(), y[:, None].copy(), np.ones((len(y), 1)), []
    for _ in range(terms):
        U = W / (np.linalg.norm(W, axis=0) + 1e-300)
        scores = np.square((error - U * (error.T @ U)) / (eta - U * U)).sum(axis=0)
        scores[chosen] = np.inf
        chosen.append(scores.argmin())
        u = U[:, chosen[-1:]]
        W, error, eta = W - u * (u.T @ W), error - u * (u.T @ error), eta - u * u
    return chosen


def selection(terms, rows, criterion, peer):
    """The columns are centred, as fastcan makes them, of unit norm, as OMP needs them, and in the
    order that both prefer."""
    X = rng().uniform(-10, 10, (rows, 2))
    P, y = fastrbf.basis_matrix(X, spread=2.0), sinc_pair(X) + 0.4 * rng().normal(size=rows)
    P, y = P - P.mean(axis=0), y - y.mean()
    P = np.asfortranarray(P / np.linalg.norm(P, axis=0))
    options = {"criterion": criterion, "n_terms": terms, "regularization": 0, "alpha": 0}
    ours = partial(fastrbf.forward_select, P, y, **options)
    if peer == "orthogonal_mp":  # a weaker search, so ours must fit at least as well

        def fits(a, b):
            return np.linalg.norm(y - P[:, a.indices] @ a.coef) <= np.linalg.norm(y - P @ b)

        return Work(ours, {peer: partial(orthogonal_mp, P, y, n_nonzero_coefs=terms)}, fits)
    # fastcan has no leave-one-out, so there the plain algorithm gives the terms to match.
    plain = leave_one_out_terms(P, y, terms) if criterion == "loo" else None
    return Work(
        ours,
        {peer: lambda: FastCan(terms, verbose=0).fit(P, y).indices_},
        lambda a, b: np.array_equal(a.indices, b if plain is None else plain),
    )


def one_row():
    X = rng().uniform(-1, 1, (100, 4))
    y, row = np.sin(X.sum(axis=1)), np.zeros((1, 4))
    plain = {"alpha": 0, "regularization": 0, "fit_intercept": False, "criterion": "err"}
    ours = fastrbf.RBFRegressor(spread=0.5, n_terms=100, **plain).fit(X, y)
    peer = KernelRidge(alpha=1e-14, kernel="rbf", gamma=2.0).fit(X, y)
    peers = {"KernelRidge.predict": lambda: peer.predict(row)}
    return Work(lambda: ours.predict(row), peers, close(1e-8))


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


GAUSSIAN = {"kernel": "gaussian", "epsilon": 8.0}
SIZES = (70, 961), (100, 4000)

CASES = {
    **{f"Gaussian basis, 4000×4000, d = {d}": partial(basis, d) for d in (2, 8, 32)},
    **{
        f"Select {terms} of {rows}, {criterion}, beside {peer}": partial(
            selection, terms, rows, criterion, peer
        )
        for criterion, peer in [("err", "FastCan"), ("loo", "FastCan"), ("err", "orthogonal_mp")]
        for terms, rows in SIZES
    },
    "Predict one row, 100 centres": one_row,
    "Toeplitz, levinson, N = 4096": partial(dense_toeplitz, 4096, "levinson"),
    "Toeplitz, dense column, N = 65,536": partial(dense_toeplitz, 65536, "auto"),
    "Toeplitz, Gaussian column, N = 10⁶": partial(banded_toeplitz, 10**6),
    "Toeplitz, 300 right-hand sides, N = 300": partial(many_sides, 300),
    "Toeplitz, N = 32": partial(dense_toeplitz, 32, "auto"),
    "Grid fit, 10⁶ samples": partial(grid, 10**6),
    "Grid fit, 100 samples": partial(grid, 100),
    "Grid, 10⁶ random queries": partial(grid, 10**6, "random"),
    "Grid, 10⁶ sorted queries": partial(grid, 10**6, "sorted"),
    "Scattered Gaussian, fit 2000 points": partial(scattered, "fit", **GAUSSIAN),
    "Scattered Gaussian, 50,000 queries": partial(scattered, "call", **GAUSSIAN),
    "Scattered thin-plate, fit 2000 points": partial(scattered, "fit"),
    "Scattered thin-plate, 50,000 queries": partial(scattered, "call"),
    "Scattered thin-plate, fit 30 points": partial(scattered, "fit", 30),
    "Scattered, 30 neighbours, 10⁵ points and queries": partial(
        scattered, "both", 10**5, 10**5, neighbors=30
    ),
}
