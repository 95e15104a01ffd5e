"""Checks and conversions of arguments, shared by the public entry points."""

import math
import numbers
import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._jit import Array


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


def choice(value: Any, name: str, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"`{name}` must be one of {', '.join(map(repr, options))}; got {value!r}.")
    return value


def integer(value: Any, name: str, least: int = 0) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise ValueError(f"`{name}` must be an integer of at least {least}; got {value!r}.")
    return int(value)


def number(value: Any, name: str, *, positive: bool = False, keyword: str = "") -> float | None:
    """A finite number that is not negative, or None where `value` is the `keyword`."""
    if keyword and isinstance(value, str) and value == keyword:
        return None
    real = isinstance(value, numbers.Real) and 0 <= float(value) < math.inf
    if not real or (positive and value == 0):
        sign = "positive" if positive else "non-negative"
        either = f"{keyword!r} or " if keyword else ""
        raise ValueError(f"`{name}` must be {either}a finite, {sign} number; got {value!r}.")
    return float(value)


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, numbers.Integral | np.bool_):
        raise ValueError(f"`{name}` must be True or False; got {value!r}.")
    return bool(value)


def is_auto(value: object) -> bool:
    return isinstance(value, str) and value == "auto"


def _memory() -> float:
    """The bytes that this machine, or its container, allows; infinite where that is unknown."""
    if not hasattr(os, "sysconf"):
        return math.inf
    limit = Path("/sys/fs/cgroup/memory.max")
    text = limit.read_text().strip() if os.access(limit, os.R_OK) else "max"
    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min(physical, math.inf if text == "max" else int(text))


def require_memory(size: float, what: str, way_out: str) -> None:
    """Refuse a job of `size` bytes that cannot fit, before the system kills the process."""
    if size > 2**27 and size > 0.9 * (memory := _memory()):
        raise MemoryError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, and this machine has "
            f"{memory / 1e9:,.1f} GB. {way_out}"
        )
