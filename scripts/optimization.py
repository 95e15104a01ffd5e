"""Bayesian optimisation by expected improvement, beside scikit-learn's Gaussian process.

Two arguments, such as `500 540`, give another range of seeds.
"""

import sys
import warnings
from time import perf_counter

import numpy as np
from scipy.spatial.distance import cdist
from scipy.stats import norm, qmc
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from threadpoolctl import threadpool_limits

from fastrbf import RBFRegressor
from scripts.report import print_table

SEEDS, BUDGETS = range(10), (25, 60)
# The constants of Hartmann's function (Dixon and Szegő 1978).
DEPTHS = np.array([1.0, 1.2, 3.0, 3.2])
RATES = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
WELLS = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def branin(U):
    """On the unit square, less its minimum."""
    a, b = 15 * U[:, 0] - 5, 15 * U[:, 1]
    valley = b - 5.1 / (4 * np.pi**2) * a**2 + 5 / np.pi * a - 6
    return valley**2 + (10 - 1.25 / np.pi) * (np.cos(a) + 1)


def hartmann(U):
    """On the unit cube in six dimensions, less its minimum."""
    return 3.322368 - np.exp(-(RATES * (U[:, None] - WELLS) ** 2).sum(axis=2)) @ DEPTHS


# Each function, its inputs, and the noise of its noisy form.
PROBLEMS = {"Branin": (branin, 2, 1.0), "Hartmann-6": (hartmann, 6, 0.1)}


def ours(X, y, is_noisy):
    model = RBFRegressor().fit(X, y)
    return lambda Q: model.predict(Q, return_std=True, include_noise=False)


def peer(X, y, is_noisy):
    """It is told whether there is noise, and leaves that out of its deviation."""
    kernel = ConstantKernel() * Matern(np.full(X.shape[1], 0.5), (1e-2, 1e2), nu=2.5)
    kernel = kernel + WhiteKernel(0.01, (1e-8, 1)) if is_noisy else kernel
    model = GaussianProcessRegressor(kernel, alpha=1e-8, normalize_y=True).fit(X, y)
    model.kernel_ = model.kernel_.k1 if is_noisy else model.kernel_
    return lambda Q: model.predict(Q, return_std=True)


def next_run(posterior, X, rng):
    """The candidate of greatest expected improvement on the least mean at the runs so far."""
    means = posterior(X)[0]
    steps = rng.normal(size=(1000, X.shape[1])) * 10 ** rng.uniform(-3, -0.7, (1000, 1))
    Q = np.vstack([rng.random((2000, X.shape[1])), (X[means.argmin()] + steps).clip(0, 1)])
    mean, std = posterior(Q)
    z = (means.min() - mean) / (std + 1e-100)
    return Q[np.argmax(std * (z * norm.cdf(z) + norm.pdf(z)))]


def optimized(fit, f, inputs, noise, seed):
    """The least regret among the runs at each budget, the seconds spent fitting, and the most runs
    that are within 1e-4 of one point."""
    rng, seconds = np.random.default_rng(seed), 0.0
    X = qmc.LatinHypercube(inputs, seed=seed).random(inputs + 4)
    y = f(X) + noise * rng.normal(size=len(X))
    while len(X) < max(BUDGETS):
        start = perf_counter()
        posterior = fit(X, y, noise > 0)
        seconds += perf_counter() - start
        X = np.vstack([X, next_run(posterior, X, rng)])
        y = np.append(y, f(X[-1:]) + noise * rng.normal())
    repeats = (cdist(X, X) < 1e-4).sum(axis=1).max()
    return *(f(X[:budget]).min() for budget in BUDGETS), seconds, repeats


def compared(f, inputs, noise, seeds=SEEDS):
    own, other = (
        np.array([optimized(fit, f, inputs, noise, seed) for seed in seeds]) for fit in (ours, peer)
    )
    cells = {
        f"regret at {budget}": "{:.2g} ({:.2g})".format(
            *np.median([own[:, k], other[:, k]], axis=1)
        )
        for k, budget in enumerate(BUDGETS)
    }
    return cells | {
        "worst at the end": f"{own[:, -3].max():.2g} ({other[:, -3].max():.2g})",
        "most runs at one point": f"{own[:, -1].max():.0f} ({other[:, -1].max():.0f})",
        "fit time ÷ its": f"{own[:, -2].sum() / other[:, -2].sum():.2f}",
    }


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="sklearn")  # the peer's optimiser complains
    ours(np.eye(9), np.arange(9), False)  # loads the compiled kernels
    seeds = range(*map(int, sys.argv[1:])) if sys.argv[1:] else SEEDS
    with threadpool_limits(1):  # the peer is fastest so, on so few rows
        rows = {
            f"{name}, noise {level:g}": compared(f, inputs, level, seeds)
            for name, (f, inputs, noise) in PROBLEMS.items()
            for level in (0, noise)
        }
    print_table(f"Medians of {len(seeds)} seeds, with scikit-learn's in brackets", rows)
