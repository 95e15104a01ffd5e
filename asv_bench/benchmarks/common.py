"""What the benchmarks share. Each `setup` compiles on a tiny input, as `peakmem_` counts it."""

import inspect
import os

import numpy as np

import fastrbf


def sizes(*all_sizes):
    """Only the smallest, when checking that the benchmarks still run."""
    return list(all_sizes[:1] if "FASTRBF_BENCH_SMALL" in os.environ else all_sizes)


def public(name):
    """asv skips a benchmark on a commit from before its subject existed."""
    if not hasattr(fastrbf, name):
        raise NotImplementedError(name)
    return getattr(fastrbf, name)


def odd_function(X):
    return np.sin(3 * X[:, 0]) * np.cos(2 * X[:, 1]) + X[:, -1] ** 3


def noisy(rows, inputs=2):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (rows, inputs))
    return X, odd_function(X) + 0.1 * rng.normal(size=rows)


def rmse(a, b):
    return float(np.sqrt(np.mean((a - b) ** 2)))


class Timed:
    """A few short repeats, so that a range of commits takes minutes."""

    rounds = 1
    repeat = (3, 10, 1.0)
    warmup_time = 0.05


def with_parameter(function, name):
    """And on a commit from before the `function` took this parameter."""
    if name not in inspect.signature(function).parameters:
        raise NotImplementedError(name)
    return function
