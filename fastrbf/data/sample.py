"""The rows that a fit holds in memory, with repeated points merged."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from .._runtime.types import Array
from ..basis.centers import Centers
from ..basis.kernels import SquaredDistance

STEEP = 10.0  # a ratio of weights beyond which one row can outweigh many


@dataclass(frozen=True)
class Sample:
    """Distinct points in sorted order, so that neither repeats nor row order affect a fit.

    `Y` is each point's weighted mean, `scatter` the weighted sum of squares about it, and
    `repeats` the number of further, different values seen there. `rows` numbers the original rows.
    The typical observation, the median one, has weight 1.
    """

    X: Array
    Y: Array
    weights: Array
    scatter: Array
    repeats: Array
    rows: Array

    def __len__(self) -> int:
        return len(self.X)

    @property
    def level(self) -> Array:
        """Each output's mean. A light row has little say in it, and a heavy one no extra say."""
        return np.average(self.Y, axis=0, weights=np.minimum(self.weights, 1.0))

    @property
    def deviations(self) -> Array:
        """Each output's standard deviation, likewise."""
        return deviations(self.Y, np.minimum(self.weights, 1.0))

    def __getitem__(self, which: Array | slice) -> "Sample":
        return Sample(*(getattr(self, field.name)[which] for field in fields(self)))


class Observations(NamedTuple):
    """The distinct values seen at a sample's points. `point` says at which."""

    point: Array
    Y: Array
    weights: Array


def _starts(sorted_rows: Array) -> Array:
    return np.flatnonzero(np.append(True, (sorted_rows[1:] != sorted_rows[:-1]).any(axis=1)))


def relative_weights(weights: Array, typical: float) -> Array:
    """Over the `typical` one. A row 1e16 times as heavy is met to 16 digits, so more is no use."""
    with np.errstate(over="ignore"):
        return np.clip(weights / typical, 1e-100 * (weights > 0), 1e16)


def merged(
    X: Array, Y: Array, weights: Array, rows: Array, keys: Array, signs: Array
) -> tuple[Sample, Observations, float, Array]:
    """Merge rows with equal `keys`. `signs * Y` is comparable within such a group.

    Also returns the typical weight, which all have been divided by, and each row's observation.
    """
    table = np.column_stack([keys, Y * signs[:, None]])
    order = np.lexsort(table.T[::-1])
    # Exact twins first, so that a row given twice and a weight of 2 agree to the last bit.
    twins, observation = _starts(table[order]), np.empty(len(X), np.intp)
    observation[order] = np.repeat(np.arange(len(twins)), np.diff(twins, append=len(X)))
    weights, order = np.add.reduceat(weights[order], twins), order[twins]
    Y = table[order, keys.shape[1] :]

    starts = _starts(keys[order])
    counts = np.diff(starts, append=len(order))
    typical = float(np.sort(weights)[len(weights) // 2])
    weights = relative_weights(weights, typical)
    first, point = order[starts], np.repeat(np.arange(len(starts)), counts)
    seen = Observations(point, Y * signs[first, None][point], weights)
    return grouped(X[first], rows[first], seen), seen, typical, observation


def grouped(X: Array, rows: Array, seen: Observations) -> Sample:
    """The sample of the points `X`, from the observations at them, which are in their order."""
    starts, weights = np.searchsorted(seen.point, np.arange(len(X))), seen.weights
    totals = np.add.reduceat(weights, starts)
    offsets = seen.Y - seen.Y[starts][seen.point]
    mean = np.add.reduceat(weights[:, None] * offsets, starts) / totals[:, None]
    offsets -= mean[seen.point]
    scatter = np.add.reduceat(weights[:, None] * offsets**2, starts)
    repeats = np.diff(starts, append=len(weights)) - 1
    return Sample(X, seen.Y[starts] + mean, totals, scatter, repeats, rows)


def deviations(A: Array, weights: Array | None = None) -> Array:
    """The standard deviation of each column; exactly zero where it varies by rounding alone."""
    peak = np.abs(A).max(axis=0)
    varies = np.ptp(A, axis=0) > 4 * np.finfo(float).eps * peak
    Z = (A - A[0]) / np.where(varies, peak, 1.0)
    Z -= np.average(Z, axis=0, weights=weights)
    return np.sqrt(np.average(Z * Z, axis=0, weights=weights)) * peak * varies


def covering(X: Array, scale: Array, count: int, rng: np.random.Generator) -> Array:
    """The numbers of `count` rows that cover `X`: each is drawn in proportion to its squared
    distance from those before it, as in k-means++."""
    if count >= len(X):
        return np.arange(len(X))
    points = Centers(X, scale, SquaredDistance)
    gaps, free = np.full(len(X), 1e200), np.ones(len(X), bool)
    for _ in range(count):  # each round draws at least one
        if (drawn := len(X) - int(free.sum())) >= count:
            break
        cumulative = np.cumsum((gaps + 1e-200) * free)
        draws = rng.random(min(1 + drawn // 32, count - drawn)) * cumulative[-1]
        new = np.searchsorted(cumulative, draws, side="right")
        free[new] = False
        gaps = np.fmin(gaps, points.matrix(X[new]).min(axis=0))
    return np.flatnonzero(~free)


def input_scales(X: Array, labels: Array) -> Array:
    """Standard deviations, shared by inputs with one label."""
    each, most = deviations(X), np.ptp(np.quantile(X, [0.05, 0.95], axis=0), axis=0)
    each = np.where(most > 0, np.minimum(each, most), each)  # a few wild rows must not set it
    two_levels = ((X.min(axis=0) == X) | (X.max(axis=0) == X)).all(axis=0) & (each > 0)
    each = np.where(two_levels, np.ptp(X, axis=0) / 2, each)  # a rare flag is no further for that
    return np.array([each[labels == label].max() for label in labels])
