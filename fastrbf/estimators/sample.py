"""The rows that a fit holds in memory, with repeated points merged."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from .._runtime.types import Array
from ..basis.centers import Centers
from ..basis.kernels import SQUARED_DISTANCE


@dataclass(frozen=True)
class Sample:
    """Distinct points in sorted order, so that neither repeats nor row order affect a fit.

    `Y` is each point's weighted mean, `scatter` the weighted sum of squares about it, and
    `repeats` the number of further, different values seen there. `rows` numbers the original rows.
    """

    X: Array
    Y: Array
    weights: Array
    scatter: Array
    repeats: Array
    rows: Array

    def __len__(self) -> int:
        return len(self.X)

    def __getitem__(self, which: Array | slice) -> "Sample":
        return Sample(*(getattr(self, field.name)[which] for field in fields(self)))


class Observations(NamedTuple):
    """The distinct values seen at a sample's points. `point` says at which."""

    point: Array
    Y: Array
    weights: Array


def _starts(sorted_rows: Array) -> Array:
    return np.flatnonzero(np.append(True, (sorted_rows[1:] != sorted_rows[:-1]).any(axis=1)))


def merged(
    X: Array, Y: Array, weights: Array, rows: Array, keys: Array, signs: Array
) -> tuple[Sample, Observations]:
    """Merge rows with equal `keys`. `signs * Y` is comparable within such a group."""
    table = np.column_stack([keys, Y * signs[:, None]])
    order = np.lexsort(table.T[::-1])
    # Exact twins first, so that a row given twice and a weight of 2 agree to the last bit.
    twins = _starts(table[order])
    weights, order = np.add.reduceat(weights[order], twins), order[twins]
    Y = table[order, keys.shape[1] :]

    starts = _starts(keys[order])
    counts = np.diff(starts, append=len(order))
    weights = weights / weights.max()
    weights *= len(weights) / weights.sum()
    totals, first = np.add.reduceat(weights, starts), order[starts]
    offsets = Y - np.repeat(Y[starts], counts, axis=0)
    mean = np.add.reduceat(weights[:, None] * offsets, starts) / totals[:, None]
    offsets -= np.repeat(mean, counts, axis=0)
    scatter = np.add.reduceat(weights[:, None] * offsets**2, starts)
    point, turn = np.repeat(np.arange(len(starts)), counts), signs[first, None]
    sample = Sample(X[first], (Y[starts] + mean) * turn, totals, scatter, counts - 1, rows[first])
    return sample, Observations(point, Y * turn[point], weights)


def deviations(A: Array) -> Array:
    """The standard deviation of each column; exactly zero where it varies by rounding alone."""
    peak = np.abs(A).max(axis=0)
    varies = np.ptp(A, axis=0) > 4 * np.finfo(float).eps * peak
    return np.std((A - A[0]) / np.where(varies, peak, 1.0), axis=0) * peak * varies


def covering(X: Array, scale: Array, count: int, rng: np.random.Generator) -> Array:
    """The numbers of `count` rows that cover `X`: each is drawn in proportion to its squared
    distance from those before it, as in k-means++."""
    if count >= len(X):
        return np.arange(len(X))
    points = Centers(X, scale, SQUARED_DISTANCE)
    gaps, free = np.full(len(X), 1e200), np.ones(len(X), bool)
    while (drawn := len(X) - int(free.sum())) < count:
        cumulative = np.cumsum((gaps + 1e-200) * free)
        draws = rng.random(min(1 + drawn // 32, count - drawn)) * cumulative[-1]
        new = np.searchsorted(cumulative, draws, side="right")
        free[new] = False
        gaps = np.minimum(gaps, points.matrix(X[new]).min(axis=0))
    return np.flatnonzero(~free)
