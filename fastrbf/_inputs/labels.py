"""Labelled data are matched by name, or refused. Labels 0, 1, 2, … in order count as none."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._runtime.types import Array
from .containers import frame_names, is_frame, is_pandas, is_xarray


def _meaningful(labels: Any) -> Array | None:
    labels = np.asarray(labels)
    counts_up = labels.dtype.kind in "iu" and np.array_equal(labels, np.arange(len(labels)))
    return None if counts_up else labels


def axis_labels(value: Any, axis: int) -> Any:
    """The index along an axis of a pandas or xarray object, or None."""
    if is_xarray(value) and axis < len(value.dims):
        return getattr(value, "indexes", {}).get(value.dims[axis])
    if is_pandas(value) and hasattr(value, "axes") and axis < value.ndim:
        return value.axes[axis]
    return None


def axis_name(value: Any, axis: int) -> str | None:
    """What a pandas or xarray object calls that axis. Names that xarray made up count as none."""
    if is_xarray(value) and axis < len(value.dims):
        name = value.dims[axis]
        return None if name == f"dim_{axis}" else str(name)
    name = getattr(axis_labels(value, axis), "name", None)
    return None if name is None else str(name)


def _reordered(a: Any, b: Any) -> bool:
    """Whether two indexes hold the same labels in different orders."""
    if a is None or b is None or len(a) != len(b) or a.equals(b):
        return False
    return bool(a.isin(b).all() and b.isin(a).all())


def require_aligned(first: Any, first_name: str, **others: Any) -> None:
    """Refuse arrays whose rows, by their labels, are not in the order of `first`'s."""
    if type(first) is np.ndarray:
        return
    for name, other in others.items():
        rows = axis_name(other, 0)
        if rows is not None and rows == axis_name(first, 1) != axis_name(first, 0):
            raise ValueError(
                f"`{name}` runs along {rows!r}, which is the second axis of `{first_name}`. "
                f"Transpose `{first_name}`."
            )
        if _reordered(axis_labels(first, 0), axis_labels(other, 0)):
            raise ValueError(
                f"`{first_name}` and `{name}` have the same row labels in different orders. Sort "
                f"both by them or, to pair the rows as they stand, pass `{name}.to_numpy()`."
            )


class ColumnLabels(NamedTuple):
    """The names of a table's columns, and of the axis that they lie along. Either may be None."""

    names: tuple[str, ...] | None = None
    axis: str | None = None

    @classmethod
    def of(cls, table: Any) -> "ColumnLabels":
        if type(table) is np.ndarray:
            return cls()
        labels = _column_labels(table)
        names = None if labels is None or _meaningful(labels) is None else tuple(map(str, labels))
        return cls(names, axis_name(table, 1) if is_xarray(table) and table.ndim == 2 else None)

    def order(self, value: Any, name: str) -> list[int] | None:
        """Where each of these columns is in `value`; None if they are to be taken as they stand.

        `value` is a table, or a labelled vector with one entry for each column.
        """
        if type(value) is np.ndarray:
            return None
        if self.axis is not None and axis_name(value, 0) == self.axis and np.ndim(value) > 1:
            raise ValueError(f"`{name}` has the axis {self.axis!r} first. Transpose it.")
        if (labels := _column_labels(value)) is None:
            return None
        given, unnamed = tuple(map(str, labels)), _meaningful(labels) is None
        wanted = self.names or tuple(map(str, range(len(given))))
        if given == wanted:
            return None
        if len(set(wanted)) == len(wanted) and all(given.count(each) == 1 for each in wanted):
            return [given.index(each) for each in wanted]
        if self.names is None or unnamed:
            return None
        raise ValueError(
            f"`{name}` has the labels {list(given)}, but {list(wanted)} were expected. Rename them "
            f"or, to take them in the order given, pass `{name}.to_numpy()`."
        )

    def matched(self, value: Any, name: str) -> Any:
        """`value` with its columns in this order."""
        if (order := self.order(value, name)) is None:
            return value
        if is_xarray(value):
            return value[..., order]
        if is_pandas(value):
            return value.take(order, axis=value.ndim - 1)
        return value.select([frame_names(value)[k] for k in order])


def _column_labels(value: Any) -> list[Any] | None:
    if is_frame(value):
        return frame_names(value)
    labels = axis_labels(value, value.ndim - 1) if is_pandas(value) or is_xarray(value) else None
    return None if labels is None else list(labels)


def table_labels(table: Any) -> ColumnLabels:
    """`ColumnLabels.of(table)`, but none for a vector, whose labels are those of rows."""
    return ColumnLabels.of(table) if len(getattr(table, "shape", ())) == 2 else ColumnLabels()


def vector_name(vector: Any) -> str | None:
    """The name of a pandas Series or Index, or of an xarray coordinate."""
    name = vector.name if is_pandas(vector) or is_xarray(vector) else None
    return None if name is None else str(name)


def on_grid(values: Any, axes: Sequence[Any]) -> tuple[list[int], tuple[str, ...] | None]:
    """For values on the grid of `axes`: which of their axes is each of those, and the names.

    An axis is found by its name, or else by its coordinates, or else by its place.
    """
    if not (is_pandas(values) or is_xarray(values)):
        names = [vector_name(axis) for axis in axes]
        return list(range(len(axes))), None if None in names else tuple(map(str, names))
    dims = [axis_name(values, k) for k in range(values.ndim)]
    indexes = [axis_labels(values, k) for k in range(values.ndim)]
    if is_pandas(values):
        indexes = [None if _meaningful(index) is None else index for index in indexes]

    def holds(k: int, axis: Any) -> bool:
        index = indexes[k] if k < len(indexes) else None
        return index is not None and len(index) == len(axis) and bool(index.isin(axis).all())

    order: list[int | None] = []
    for a, axis in enumerate(axes):
        name = vector_name(axis)
        by_name = [k for k in range(values.ndim) if name is not None and dims[k] == name]
        by_coordinates = [k for k in (a, *range(values.ndim)) if holds(k, axis)]
        order.append(next((k for k in by_name + by_coordinates if k not in order), None))
    free = itertools.filterfalse(order.__contains__, itertools.count())
    places = [next(free) if k is None else k for k in order]
    for k, axis in zip(places, axes, strict=True):
        if holds(k, axis) and not (indexes[k] == np.asarray(axis)).all():
            raise ValueError(
                f"`values` and `points` have the coordinates of axis {dims[k] or k!r} in different "
                "orders. Take `points` from `values`, or sort both."
            )
    names = [
        (dims[k] if k < len(dims) else None) or vector_name(axis)
        for k, axis in zip(places, axes, strict=True)
    ]
    return places, None if None in names else tuple(map(str, names))


def require_same_axes(arrays: Sequence[Any], name: str) -> None:
    """Refuse xarray objects that NumPy, which goes by place, would not broadcast as xarray does."""
    dims = {array.dims for array in arrays if is_xarray(array) and array.ndim}
    if len(dims) > 1:
        raise ValueError(
            f"The arrays in `{name}` have different axes, {sorted(dims)}. Pass them through "
            "`xarray.broadcast` first."
        )
