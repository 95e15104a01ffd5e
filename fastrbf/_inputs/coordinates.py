"""The coordinates of an interpolator's points and queries: named, and numbers or times."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._runtime.types import Array
from .arrays import is_plain, numeric
from .containers import frame_columns, is_frame, unwrapped
from .labels import ColumnLabels, table_labels
from .times import Clock, as_times


def _columns(table: Any, name: str) -> list[Any] | None:
    """The columns of a table that may mix times with numbers; None if it holds only numbers."""
    if is_frame(table):
        return frame_columns(table)
    try:
        array = np.asarray(table)
    except ValueError as error:
        raise ValueError(f"`{name}` must be a rectangular array: {error}") from error
    return list(np.moveaxis(array, -1, 0)) if array.dtype.kind in "mMO" and array.ndim else None


class Coordinates(NamedTuple):
    """What the data's coordinates were, so that queries are read in the same way."""

    labels: ColumnLabels
    clocks: tuple[Clock, ...]

    @classmethod
    def of_table(cls, table: Any, name: str) -> "Coordinates":
        """For points in rows. A lone vector of times is one column."""
        if type(table) is np.ndarray and table.dtype.kind == "f":
            return _PLAIN
        labels, table = table_labels(table), unwrapped(table, name)
        columns = _columns(table, name)
        if columns is None:
            return cls(labels, ())
        columns = [table] if np.ndim(table) == 1 else columns
        return cls.of_columns(labels, columns, name)

    @classmethod
    def of_columns(cls, labels: ColumnLabels, columns: Sequence[Any], name: str) -> "Coordinates":
        if all(map(is_plain, columns)):
            return cls(labels, ())
        clocks = tuple(Clock.of(*as_times(unwrapped(column, name))) for column in columns)
        return cls(labels, clocks if any(clock.kind != "number" for clock in clocks) else ())

    def read_column(self, k: int, column: Any, name: str) -> Array:
        """Coordinate `k`, of any shape, as numbers."""
        if self.clocks:
            column = self.clocks[k].read(*as_times(unwrapped(column, name)), name)
        return numeric(column, name)

    def read_table(self, table: Any, name: str) -> Array:
        """Points as numbers, with the coordinates along the last axis in the data's order."""
        if len(self.clocks) == 1 and np.ndim(table) == 1:
            return self.read_column(0, table, name)[:, None]
        table = self.labels.matched(table, name)
        if not self.clocks:
            return numeric(table, name)
        columns = _columns(table := unwrapped(table, name), name)
        if columns is None or len(columns) != len(self.clocks):
            raise ValueError(
                f"`{name}` must have {len(self.clocks)} columns, with dates or durations where the "
                "data's coordinates had them."
            )
        return np.stack([self.read_column(k, x, name) for k, x in enumerate(columns)], axis=-1)


_PLAIN = Coordinates(ColumnLabels(), ())
