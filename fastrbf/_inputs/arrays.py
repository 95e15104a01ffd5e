"""Checks and conversions of arguments, shared by the public entry points."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.types import Array


def numeric(value: Any, name: str, *, allow_complex: bool = False) -> Array:
    """`value` as an array of numbers, in its own dtype and layout. Masked entries become NaN."""
    try:
        array = np.asarray(value)
        if np.ma.is_masked(value):
            array = np.where(np.ma.getmaskarray(value), np.nan, array)
        if array.dtype.kind == "O":
            array = array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"`{name}` must be a rectangular array of numbers: {error}") from error
    if array.dtype.kind == "c" and not allow_complex:
        raise ValueError(f"`{name}` is complex. Pass its real and imaginary parts separately.")
    if array.dtype.kind not in "biufc":
        raise ValueError(f"`{name}` has dtype {array.dtype}. Convert it to numbers first.")
    return array


def doubles(array: ArrayLike) -> Array:
    """The layout that kernels take, without a copy where `array` has it."""
    result = np.asarray(array, dtype=np.float64, order="C")
    return result if result.flags.aligned else result.copy()


def precision_of(array: Array) -> float:
    """The relative rounding error of `array`'s entries, once they are doubles."""
    return max(float(np.finfo(array.dtype if array.dtype.kind == "f" else float).eps), 2.0**-52)


def require_finite(array: Array, name: str) -> None:
    with np.errstate(over="ignore", invalid="ignore"):
        if array.dtype.kind not in "fc" or np.isfinite(array.sum()):
            return
    bad = np.argwhere(~np.isfinite(np.atleast_1d(array)))
    if len(bad):
        raise ValueError(
            f"`{name}` has NaN, infinite or masked entries, the first at index "
            f"{bad[0].tolist()}. Remove or fill them."
        )


def finite(value: ArrayLike, name: str) -> Array:
    """`value` as real, finite, C-contiguous doubles."""
    array = doubles(numeric(value, name))
    require_finite(array, name)
    return array


def points(value: ArrayLike, name: str, columns: int | None = None) -> Array:
    """A finite matrix with one point in each row."""
    array = finite(value, name)
    if array.ndim != 2 or array.shape[1] == 0 or columns not in (None, array.shape[1]):
        raise ValueError(
            f"`{name}` must have shape (n, {columns or 'inputs'}), one point in each row, but has "
            f"shape {array.shape}. For a single input, pass `{name}[:, None]`."
        )
    return array


def widths(value: ArrayLike, inputs: int) -> Array:
    """`spread` as one positive width for each input."""
    array = doubles(numeric(value, "spread"))
    if array.shape not in ((), (inputs,)) or not np.all(array >= 1e-300):
        raise ValueError(
            f"`spread` must be one positive number or {inputs} of them, one for each input; "
            f"got {value!r}."
        )
    return np.full(inputs, array)
