"""Data values of any shape, real or complex, as the real columns that the solvers take."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.arrays import doubles, numeric, require_finite
from .._inputs.rounding import precision_of
from .._runtime.types import Array


class ValueLayout(NamedTuple):
    """The shape of one point's value, and whether it is complex."""

    shape: tuple[int, ...]
    complex: bool

    def restore(self, columns: Array, leading: tuple[int, ...]) -> Array:
        """The inverse of `as_columns`, for a C-contiguous array."""
        return (columns.view(np.complex128) if self.complex else columns).reshape(
            leading + self.shape
        )


def as_columns(values: Array, axes: int, name: str) -> tuple[Array, ValueLayout]:
    """A copy with the first `axes` axes kept and one more for all the real numbers of a point."""
    if 0 in values.shape[axes:]:
        raise ValueError(f"`{name}` has no values for each point: its shape is {values.shape}.")
    layout = ValueLayout(values.shape[axes:], values.dtype.kind == "c")
    copy = np.array(values, dtype=np.complex128 if layout.complex else np.float64, order="C")
    return copy.reshape(*values.shape[:axes], -1).view(np.float64), layout


class Values(NamedTuple):
    """The values at scattered points, as `as_columns` gives them, and their relative rounding."""

    columns: Array
    layout: ValueLayout
    precision: float

    @classmethod
    def checked(cls, d: ArrayLike, count: int) -> "Values":
        values = numeric(d, "d", allow_complex=True)
        if values.shape[:1] != (count,):
            raise ValueError(
                f"Expected the first axis of `d` to have length {count}, as `y` has; got shape "
                f"{values.shape}."
            )
        require_finite(values, "d")
        return cls(*as_columns(values, 1, "d"), precision_of(values))

    def restore(self, columns: Array) -> Array:
        """Rows of real numbers, in the shape and dtype of these values."""
        return self.layout.restore(doubles(columns), (len(columns),))
