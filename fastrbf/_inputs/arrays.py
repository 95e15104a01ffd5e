"""Arrays of numbers: every array argument comes in through `numeric`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.types import Array
from .containers import frame_columns, frame_names, is_frame, is_pandas, unwrapped
from .times import as_times

_DOUBLE = np.dtype(float)
_SHORT = 4096  # entries; a longer array is checked by its sum, which takes no memory


def is_plain(value: Any) -> bool:
    """Whether `value` is a bare array in the layout that kernels take."""
    return type(value) is np.ndarray and value.dtype is _DOUBLE and value.flags.carray


def refuse_times(value: Any, name: str) -> None:
    """For data in which a date or a duration has no one meaning as a number."""
    columns = [("", value)]
    if is_frame(value):
        pairs = zip(frame_names(value), frame_columns(value), strict=True)
        columns = [(f"Column {label!r} of ", column) for label, column in pairs]
    for which, column in columns:
        is_numbers = getattr(getattr(column, "dtype", None), "kind", "O") in "biufc"
        if not is_numbers and as_times(column)[0] != "number":
            raise ValueError(
                f"{which}`{name}` holds dates or durations. Convert them to numbers first, such "
                "as `(t - start) / np.timedelta64(1, 'D')`, with one `start` for every call."
            )


def numeric(value: Any, name: str, *, allow_complex: bool = False) -> Array:
    """`value` as an array of numbers, in its own dtype and layout. Missing entries become NaN."""
    if type(value) is np.ndarray and value.dtype is _DOUBLE:
        return value
    value = unwrapped(value, name)
    try:
        array = np.asarray(value)
    except (TypeError, ValueError) as error:
        if is_frame(value):
            refuse_times(value, name)
        raise ValueError(f"`{name}` must be a rectangular array of numbers: {error}") from error
    if array.dtype.kind in "mMO":
        refuse_times(value if is_frame(value) else array, name)
        try:
            if is_pandas(value):
                array = value.to_numpy(object, na_value=np.nan)
            is_complex = any(isinstance(item, complex | np.complex64) for item in array.flat)
            array = array.astype(complex if is_complex else float)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"`{name}` must hold only numbers: {error}") from error
    if array.dtype.kind == "c" and not allow_complex:
        raise ValueError(f"`{name}` is complex. Pass its real and imaginary parts separately.")
    if array.dtype.kind not in "biufc":
        raise ValueError(f"`{name}` has dtype {array.dtype}. Convert it to numbers first.")
    return array


def doubles(array: ArrayLike) -> Array:
    """The layout that kernels take, without a copy where `array` has it."""
    result = np.asarray(array, dtype=np.float64, order="C")
    return result if result.flags.aligned else result.copy()


def first_non_finite(array: Array) -> list[int] | None:
    """The index of the first entry that is NaN or infinite, if there is one."""
    if array.dtype.kind not in "fc":
        return None
    if array.size <= _SHORT and np.count_nonzero(np.isfinite(array)) == array.size:
        return None
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(array.sum()):
            return None
    bad = np.argwhere(~np.isfinite(np.atleast_1d(array)))
    return bad[0].tolist() if len(bad) else None


def require_finite(array: Array, name: str) -> None:
    if (index := first_non_finite(array)) is not None:
        raise ValueError(
            f"`{name}` has NaN, infinite or masked entries, the first at index {index}. Remove or "
            "fill them."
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
