"""The papers' problems, written from their descriptions."""

import itertools

import numpy as np

PAPER = {"alpha": 0, "patience": 0, "fit_intercept": False}  # the grey-box paper's algorithm


def lattice(axis):
    return np.array(list(itertools.product(axis, axis)), float)


def median_fit(model, X, truth, noise, *tests):
    """Over ten draws of the noise: the terms, and the mean squared error at each set of points."""
    results = []
    for seed in range(10):
        model.fit(X, truth(X) + np.random.default_rng(seed).normal(0, noise, len(X)))
        errors = [np.mean((model.predict(at) - truth(at)) ** 2) for at in tests]
        results.append([len(model.centers_), *errors])
    return np.median(results, axis=0)


def gaussian_column(n, relative_spread=0.6):
    return np.exp(-(np.arange(n) ** 2) / (2 * relative_spread**2))


def fractional_noise(n):
    """The autocovariance of fractional Gaussian noise with a Hurst exponent of 0.8."""
    k = np.arange(float(n))
    return ((k + 1) ** 1.6 - 2 * k**1.6 + np.abs(k - 1) ** 1.6) / 2
