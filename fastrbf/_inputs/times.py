"""Dates and durations as coordinates, which are counted in seconds from an origin."""

import datetime
from typing import Any, NamedTuple

import numpy as np

from .._runtime.types import Array

_SECOND = np.timedelta64(1, "s")
_MEANINGS = {
    "number": "plain numbers",
    "date": "dates without a time zone",
    "zoned": "dates with a time zone",
    "duration": "durations",
}
TIME_KINDS = tuple(_MEANINGS)


def _scalar_time(item: Any) -> Any:
    """One date or duration of Python, pandas or NumPy as NumPy's, in UTC if it has a zone."""
    if item is None or item != item:
        return "NaT"
    if hasattr(item, "asm8"):  # pandas, which keeps nanoseconds
        return item.asm8
    if getattr(item, "tzinfo", None) is not None:
        item = item.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.array(item, "m8" if isinstance(item, datetime.timedelta | np.timedelta64) else "M8")


def as_times(value: Any) -> tuple[str, Array]:
    """The kind of `value`, one of `TIME_KINDS`, and `value` as an array of that kind."""
    dtype = getattr(value, "dtype", None)
    if getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None):
        return "zoned", np.asarray(value, "M8[ns]")
    array = np.asarray(value)
    if array.dtype.kind in "mM":
        return "date" if array.dtype.kind == "M" else "duration", array
    if array.dtype.kind == "O":
        first = next((item for item in array.flat if item is not None), None)
        if isinstance(first, datetime.timedelta | np.timedelta64):
            kind, target = "duration", "m8"
        elif isinstance(first, datetime.date | np.datetime64):
            kind, target = "zoned" if getattr(first, "tzinfo", None) else "date", "M8"
        else:
            return "number", array
        times = np.array([_scalar_time(item) for item in array.flat], target)
        return kind, times.reshape(array.shape)
    return "number", array


class Clock(NamedTuple):
    """How one coordinate becomes a number. `origin` is in whole seconds, from 1970 for dates.

    Counting from the data's own first second keeps the digits that nanoseconds need.
    """

    kind: str = "number"
    origin: int = 0

    @classmethod
    def of(cls, kind: str, array: Array) -> "Clock":
        if kind == "number" or not array.size or np.isnat(array.flat[0]):
            return cls(kind)
        seconds = np.asarray(array.flat[0]).astype(f"{array.dtype.kind}8[s]")
        return cls(kind, int(seconds.astype(np.int64)))

    def read(self, kind: str, array: Array, name: str) -> Array:
        """`array`, of `kind`, in seconds from the origin. NaT becomes NaN."""
        if kind != self.kind and array.size:
            raise ValueError(
                f"`{name}` holds {_MEANINGS[kind]}, but the data's coordinate held "
                f"{_MEANINGS[self.kind]}. Pass the same kind."
            )
        if kind == "number":
            return array
        return np.asarray((array - np.array(self.origin, f"{array.dtype.kind}8[s]")) / _SECOND)
