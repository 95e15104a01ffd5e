"""The rows that a fit holds in memory, with repeated points merged."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._inputs.rounding import ARITHMETIC
from .._runtime.types import Array
from .neighbors import drawn_order
from .scales import deviations

_MIXED = 0.05  # the least share of the weight that is at points with differing targets
_DISCRETE = 0.9  # the most distinct targets for each value
_STEEP = 10.0  # by so much may a function magnify the rounding of its inputs
_MOST_VALUES = 2**15  # that counts are spread over


class Values(NamedTuple):
    """The targets `Y` (n, outputs) seen at a sample's points, in order of `point`."""

    point: Array
    Y: Array
    weights: Array

    def take(self, which: Array | slice) -> "Values":
        return Values(*(array[which] for array in self))


class Slopes(NamedTuple):
    """Derivatives `Y` (n, outputs) at `X` along `directions`, both (n, inputs).

    Each belongs to a `point` of the sample. Under a symmetry, `X` may be an image of that point.
    One that `is_lone` has no value at its `X`, and belongs to the nearest point that has.
    """

    point: Array
    X: Array
    directions: Array
    Y: Array
    weights: Array
    is_lone: Array

    def take(self, which: Array | slice) -> "Slopes":
        return Slopes(*(array[which] for array in self))


@dataclass(frozen=True, eq=False)
class Sample:
    """Distinct points `X`, with the `values` and `slopes` that were observed there.

    `rows` gives each point's number in the user's data. The median value has weight 1.
    """

    X: Array
    rows: Array
    values: Values
    slopes: Slopes

    @classmethod
    def of(cls, X: Array, Y: Array, weights: Array, rows: Array) -> "Sample":
        """With one value at each row of `X`, and no slopes."""
        point = np.arange(len(X))
        none = Slopes(point[:0], X[:0], X[:0], Y[:0], weights[:0], np.zeros(0, bool))
        return cls(X, rows, Values(point, Y, weights), none)

    def __len__(self) -> int:
        return len(self.X)

    @cached_property
    def locations(self) -> Array:
        """The points, and then those where only slopes are known."""
        if not self.slopes.is_lone.any():
            return self.X
        return np.vstack([self.X, np.unique(self.slopes.X[self.slopes.is_lone], axis=0)])

    @property
    def candidate_count(self) -> int:
        """The most nodes that it offers: one at each of its `locations`, and one for each slope."""
        return len(self.locations) + len(self.slopes.Y)

    def at_locations(self, array: Array) -> Array:
        """An entry for each point, followed by 1 for each of the other `locations`."""
        return np.append(array, np.ones(len(self.locations) - len(self)))

    @cached_property
    def _starts(self) -> Array:
        return np.searchsorted(self.values.point, np.arange(len(self)))

    @cached_property
    def weights(self) -> Array:
        """The total weight at each point."""
        return np.add.reduceat(self.values.weights, self._starts)

    @cached_property
    def Y(self) -> Array:
        """The weighted mean at each point. It is exact where there is one value."""
        point, Y, weights = self.values
        first = Y[self._starts]
        totals = np.add.reduceat(weights[:, None] * (Y - first[point]), self._starts)
        return first + totals / self.weights[:, None]

    @cached_property
    def level(self) -> Array:
        """Each output's mean. A light row has little say in it, and a heavy one no extra say."""
        _, Y, weights = self.values
        return Y[0] + np.average(Y - Y[0], axis=0, weights=np.minimum(weights, 1.0))

    @cached_property
    def deviations(self) -> Array:
        """Each output's standard deviation, likewise."""
        return deviations(self.values.Y, np.minimum(self.values.weights, 1.0))

    def values_at(self, points: Array) -> Array:
        """The places in `values` of those at these points, which are in ascending order."""
        return np.flatnonzero(np.isin(self.values.point, points, kind="table"))

    def take(self, points: Array) -> "Sample":
        """Only these points, which are in ascending order."""
        if len(points) == len(self) and np.array_equal(points, np.arange(len(self))):
            return self
        values = self.values.take(self.values_at(points))
        slopes = self.slopes.take(np.isin(self.slopes.point, points, kind="table"))
        return Sample(
            self.X[points],
            self.rows[points],
            values._replace(point=np.searchsorted(points, values.point)),
            slopes._replace(point=np.searchsorted(points, slopes.point)),
        )

    def without(self, is_left_out: Array) -> "Sample":
        """Without the values in a mask, and without any point that is then left with none."""
        values = self.values.take(~is_left_out)
        return replace(self, values=values).take(np.unique(values.point))

    def without_slopes(self) -> "Sample":
        return replace(self, slopes=self.slopes.take(slice(0)))

    def with_fewer_slopes(self, count: int) -> "Sample":
        """With at most `count`. Those along the inputs that have large slopes are likelier kept."""
        slopes, is_along = self.slopes, self.slopes.directions != 0
        if len(slopes.Y) <= count:
            return self
        sizes = np.linalg.norm(slopes.Y / (np.abs(slopes.Y).max(axis=0) + 1e-300), axis=1)
        typical = sizes @ is_along / (is_along.sum(axis=0) + 1)
        chances = is_along @ typical + typical.mean() / 4 + 1e-300
        kept = drawn_order(chances, np.random.default_rng(0))[:count]
        return replace(self, slopes=slopes.take(np.sort(kept)))

    def joined(self, other: "Sample") -> "Sample":
        """Followed by the points and values of `other`."""
        added = other.values._replace(point=other.values.point + len(self))
        values = Values(*map(np.concatenate, zip(self.values, added, strict=True)))
        X, rows = np.vstack([self.X, other.X]), np.append(self.rows, other.rows)
        return Sample(X, rows, values, self.slopes)

    def some(self, count: int, rng: np.random.Generator) -> Array:
        """The numbers of at most `count` random points, in ascending order."""
        return np.sort(rng.permutation(len(self))[:count])


def _run_starts(sorted_rows: Array, tolerance: Array | float = 0.0) -> Array:
    differs = np.abs(np.diff(sorted_rows, axis=0)) > tolerance
    return np.flatnonzero(np.append(True, differs.any(axis=1)))


def _near_run_starts(sorted_rows: Array, tolerance: Array) -> Array:
    """Of runs that lie within each row's `tolerance`. A longer chain of near rows is data at the
    limit of its precision, and there only equal rows are a run."""
    starts = _run_starts(sorted_rows, tolerance[1:])
    spans = np.maximum.reduceat(sorted_rows, starts) - np.minimum.reduceat(sorted_rows, starts)
    is_chain = np.count_nonzero(spans > tolerance[starts], axis=1) > 0
    exact = _run_starts(sorted_rows)
    return np.union1d(starts, exact[is_chain[np.searchsorted(starts, exact, side="right") - 1]])


def merged(
    rows: Sample, keys: Array, signs: Array, precision: float = ARITHMETIC
) -> tuple[Sample, Array]:
    """Merge the points of `rows` that have equal `keys`, and sort them, so that neither repeats nor
    the order of the rows affect a fit. `signs * Y` is comparable between merged points.

    `rows` has one value at each point, and its inputs have this relative `precision`. Also returns
    the place of each among the merged values.
    """
    _, Y, weights = rows.values
    table = np.column_stack([keys, Y * signs[:, None]])
    order = np.lexsort(np.column_stack([table, rows.X]).T[::-1])  # the least image is kept
    # Equal rows become one value, so a row given twice and a weight of 2 agree to the last bit.
    # Targets that differ by rounding are equal too, or each would predict the other when held out.
    rounding, sizes = np.zeros(table.shape), np.abs(Y) + np.median(np.abs(Y), axis=0)
    rounding[:, keys.shape[1] :] = _STEEP * max(precision, ARITHMETIC) * sizes
    distinct = _near_run_starts(table[order], rounding[order])
    place = np.empty(len(rows), np.intp)
    place[order] = np.repeat(np.arange(len(distinct)), np.diff(distinct, append=len(rows)))
    weights, order = np.add.reduceat(weights[order], distinct), order[distinct]

    starts = _run_starts(keys[order])
    first = order[starts]
    point = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(order)))
    values = Values(point, table[order, keys.shape[1] :] * signs[first, None][point], weights)
    slopes = _merged_slopes(rows.slopes._replace(point=point[place[rows.slopes.point]]))
    return Sample(rows.X[first], rows.rows[first], values, slopes), place


def _whole_counts(weights: Array) -> Array:
    """The least whole numbers that are in the ratios of the `weights`, by Euclid's algorithm. They
    are all 1 if some would be over a million."""
    unit = weights.min()
    while unit > 1e-6 * weights.max():
        counts = np.round(weights / unit)
        left = np.abs(weights - counts * unit)
        if (is_left := left > 1e-7 * weights.max()).any():
            unit = left[is_left].min()
        else:
            return counts
    return np.ones(len(weights))


def has_chance_repeats(sample: Sample) -> bool:
    """Whether equal rows are equal by chance.

    They are usually copies, which must be held out together. But where points are seen many times
    with differing targets, and those take few values, as counts or labels do, each row is an
    observation of its own.
    """
    point, Y, weights = sample.values
    is_mixed = np.bincount(point)[point] > 1
    has_many_mixed = weights @ is_mixed >= _MIXED * weights.sum()
    return bool(has_many_mixed and len(np.unique(Y, axis=0)) <= _DISCRETE * len(Y))


def with_repeats_apart(sample: Sample, places: Array, row_weights: Array) -> tuple[Sample, Array]:
    """With a value for each of the rows that were merged, and the new `places` of those."""
    point, Y, weights = sample.values
    counts = np.bincount(places, _whole_counts(row_weights))
    counts = np.ceil(counts * min(1.0, _MOST_VALUES / counts.sum())).astype(np.intp)
    values = Values(point, Y, weights / counts).take(np.repeat(np.arange(len(Y)), counts))
    return replace(sample, values=values), (np.cumsum(counts) - counts)[places]


def _merged_slopes(slopes: Slopes) -> Slopes:
    if not len(slopes.point):
        return slopes
    table = np.column_stack(
        [slopes.point, slopes.X * slopes.is_lone[:, None], slopes.directions, slopes.Y]
    )
    order = np.lexsort(table.T[::-1])
    distinct = _run_starts(table[order])
    weights = np.add.reduceat(slopes.weights[order], distinct)
    return slopes.take(order[distinct])._replace(weights=weights)
