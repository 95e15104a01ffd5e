"""How large the columns of a table are, and its weights."""

import numpy as np

from .._runtime.types import Array

IGNORED = 1e100  # the width of an input that never varies
_RARE = 0.02  # share of the rows; a block of 200 then has too few to learn from


def deviations(A: Array, weights: Array | None = None) -> Array:
    """The standard deviation of each column; exactly zero where it varies by rounding alone."""
    peak = np.abs(A).max(axis=0)
    varies = np.ptp(A, axis=0) > 4 * np.finfo(float).eps * peak
    Z = (A - A[0]) / np.where(varies, peak, 1.0)
    Z -= np.average(Z, axis=0, weights=weights)
    return np.sqrt(np.average(Z * Z, axis=0, weights=weights)) * peak * varies


def reciprocals(sizes: Array) -> Array:
    """The factors that standardise columns of these `sizes`. One that never varies gets 0."""
    return 1 / np.where(sizes > 0, sizes, np.inf)


def standardized(A: Array) -> Array:
    """With columns of mean 0 and deviation 1, or of zeros where they never vary."""
    return (A - A.mean(axis=0)) * reciprocals(deviations(A))


def input_scales(X: Array) -> Array:
    """The size of each column's usual changes: its deviation, unless a few far rows set that."""
    ordered = np.sort(X, axis=0)
    low, high, tail = ordered[0], ordered[-1], len(X) // 20
    scales, middle = deviations(X), ordered[-1 - tail] - ordered[tail]
    scales = np.where(middle > 0, np.minimum(scales, middle), scales)
    is_flag = flags(X) & (scales > 0)
    return np.where(is_flag, (high - low) / 2, scales)  # a flag's levels are no further if rare


def least_steps(A: Array) -> Array:
    """The least gap between two values of each column, or infinity if it has only one."""
    steps = np.diff(np.sort(A, axis=0), axis=0)
    return np.asarray(steps.min(axis=0, where=steps > 0, initial=np.inf))


def flags(X: Array) -> Array:
    """A mask of the columns that take two values."""
    low, high = X.min(axis=0), X.max(axis=0)
    return np.logical_and(((low == X) | (high == X)).all(axis=0), low < high)


def rare_flags(X: Array) -> Array:
    """A mask of the `flags` that have one of their values in few rows."""
    share = np.mean(X[0] == X, axis=0)
    return flags(X) & (np.minimum(share, 1 - share) < _RARE)


def site_radius(scales: Array, count: float) -> Array:
    """About a twentieth of the spacing of `count` even points, along axes of these `scales`.
    Readings that are closer than that are at one site."""
    return np.multiply(0.2 * count ** (-1 / max(len(scales[scales > 0]), 1)), scales)


def relative_weights(weights: Array, typical: float) -> Array:
    """Over the `typical` one. A row 1e16 times as heavy is met to 16 digits, so more is no use."""
    with np.errstate(over="ignore"):
        return np.clip(weights / typical, 1e-100, 1e16)


def limited(weights: Array) -> Array:
    """The weights, up to their `vote_limit`."""
    return np.minimum(weights, vote_limit(weights))


def vote_limit(weights: Array) -> float:
    """The most weight that a row has in judging a model: ten times that of the sixth heaviest row,
    or of the heaviest tenth if those are fewer.

    A fit passes through a heavier row, whose held-out error would otherwise decide everything. More
    such rows are a group, like a rare class, which the user means to count.
    """
    place = max(int(0.9 * (len(weights) - 1)), len(weights) - 6)
    return 10 * float(np.partition(weights, place)[place])
