"""Scattered points that repeat, exactly or to rounding, count once."""

import numpy as np
from numpy.linalg import LinAlgError

from .._inputs.rounding import first_equal, first_twins, twin_radius
from .._runtime.compiling import compiled
from .._runtime.types import Array, In2
from .small import MOST_POINTS
from .system import MOST_RESIDUAL, value_ranges
from .values import Values


@compiled
def _are_apart(points: In2, share: float) -> bool:
    """Whether all pairs differ, on some axis, by over this share of the largest coordinate."""
    largest, least = 0.0, np.inf
    for i in range(len(points)):
        for k in range(points.shape[1]):
            largest = max(largest, abs(points[i, k]))
        for j in range(i):
            distance = 0.0
            for k in range(points.shape[1]):
                distance = max(distance, abs(points[i, k] - points[j, k]))
            least = min(least, distance)
    return least > share * largest


def _first_twins(points: Array, precision: float, eligible: Array) -> Array:
    """For each row, the first eligible row that is its twin; or itself, if it is not eligible."""
    first, rows = np.arange(len(points)), np.flatnonzero(eligible)
    radius = twin_radius(points, precision)
    # Distances mix the axes, so an axis of nothing but rounding error counts for nothing.
    radius = np.maximum(radius, min(radius.max(), 1e-14 * np.ptp(points.T.copy(), axis=1).max()))
    first[rows] = rows[first_twins(points.take(rows, axis=0), radius)]
    return first


class Twins:
    """`first` gives, for each of the `points` (n, d), the earliest row that is the same point.

    `precision` is the points' relative rounding error as they were given.
    """

    def __init__(self, points: Array, precision: float, first: Array | None = None) -> None:
        """Without `first`, the points are distinct."""
        self.points, self.precision = points, precision
        self.first = self.kept = np.arange(len(points))  # the rows that stand for their twins
        if first is not None:
            self.first, self.kept = first, np.flatnonzero(first == self.kept)

    @classmethod
    def among(
        cls, points: Array, precision: float, values: Values, eligible: Array, will_smooth: bool
    ) -> "Twins":
        """Twins with different values stay apart if the fit `will_smooth`, or if doubles can tell
        them apart, as they can neighbours in single precision."""
        if len(points) <= MOST_POINTS and _are_apart(points, 20 * precision + 3e-14):
            return cls(points, precision)
        twins = cls(points, precision, first := _first_twins(points, precision, eligible))
        if not len(clashes := twins._clashes(values)):
            return twins
        if will_smooth:
            apart = first_equal(np.column_stack([first, values.columns]))
        else:
            apart = _first_twins(points, 2.0**-52, eligible)
        return cls(points, precision, np.where(np.isin(first, first[clashes]), apart, first))

    def of_kept(self, rows: Array) -> Array:
        return rows if len(self.kept) == len(rows) else rows.take(self.kept, axis=0)

    def expanded(self, distinct: Array) -> Array:
        """One row for each point, from one for each of `kept`."""
        return distinct[np.searchsorted(self.kept, self.first)]

    def _clashes(self, values: Values) -> Array:
        """The rows whose values differ from their twin's by more than rounding explains."""
        if len(self.kept) == len(self.first):
            return self.kept[:0]
        rows, columns = np.flatnonzero(self.first != np.arange(len(self.first))), values.columns
        # A function may cross its range in a thousandth of the points' extent.
        extent = np.ptp(self.points, axis=0).max() + 1e-300
        moved = self.precision * min(np.abs(self.points).max(), 1e16 * extent) / extent
        allowed = min(1e3 * moved + 1e-12, MOST_RESIDUAL) * value_ranges(columns)
        allowed += 64 * values.precision * np.abs(columns).max(axis=0)
        return rows[(np.abs(columns[rows] - columns[self.first[rows]]) > allowed).any(axis=1)]

    def distinct(self, values: Values) -> Array:
        """The values at `kept`, (points, columns). Twins must agree."""
        if len(clashes := self._clashes(values)):
            raise LinAlgError(
                f"Singular matrix. `y` repeats a point in rows {self.first[clashes[0]]} and "
                f"{clashes[0]}, with different values of `d`. Average them, or pass some "
                "`smoothing`."
            )
        return self.of_kept(values.columns)
