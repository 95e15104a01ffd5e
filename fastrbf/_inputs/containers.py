"""What other libraries wrap numbers in, recognised without importing those libraries."""

import operator
from typing import Any

import numpy as np

_PLAIN_NUMBERS = frozenset([float, int, bool, complex, np.float64, np.float32, np.int64])


def _library(value: object) -> set[str]:
    return {kind.__module__.partition(".")[0] for kind in type(value).__mro__}


def is_dask(value: object) -> bool:
    return type(value).__module__.partition(".")[0] == "dask"


def is_pandas(value: object) -> bool:
    return hasattr(value, "ndim") and "pandas" in _library(value)


def is_xarray(value: object) -> bool:
    return hasattr(value, "dims") and "xarray" in _library(value)


def is_frame(value: object) -> bool:
    """Whether `value` is a table with named columns, of pandas, Polars or Arrow."""
    return hasattr(type(value), "columns") and not is_dask(value)


def frame_names(frame: Any) -> list[Any]:
    return list(frame.column_names if hasattr(type(frame), "column_names") else frame.columns)


def frame_columns(frame: Any) -> list[Any]:
    if is_pandas(frame):
        return [column for _, column in frame.items()]
    return [frame[name] for name in frame_names(frame)]


def _refuse_units(owner: Any, name: str) -> None:
    """A unit that is an object is part of the quantity. One that is a string is only a note."""
    for attribute in "units", "unit":
        unit = getattr(owner, attribute, None)
        if unit is not None and not isinstance(unit, str):
            raise ValueError(
                f"`{name}` carries units ({unit}), which fastrbf cannot keep. Convert it to one "
                "unit, use that for every call, and pass the bare numbers (`.magnitude`, `.value`)."
            )


def unwrapped(value: Any, name: str) -> Any:
    """`value` in a form from which `np.asarray` loses nothing: masked entries become NaN, lazy
    arrays are computed, and units are refused. It is `value` itself where there is nothing to do.
    """
    if type(value) is np.ndarray or type(value) in _PLAIN_NUMBERS:
        return value
    if isinstance(value, list | tuple):
        if _PLAIN_NUMBERS.issuperset(map(type, value)):
            return value
        items = [unwrapped(item, name) for item in value]
        return value if all(map(operator.is_, items, value)) else items
    if is_dask(value):
        return unwrapped(value.compute(), name)
    if is_xarray(value) and hasattr(value, "dtype"):
        inner = unwrapped(data := value.data, name)
        return value if inner is data else inner
    if is_pandas(value):
        for dtype in set(value.dtypes) if is_frame(value) else [value.dtype]:
            _refuse_units(dtype, name)
        return value
    if not is_frame(value):
        _refuse_units(value, name)
    if np.ma.isMaskedArray(value) and np.ma.is_masked(value):
        kind, data = value.dtype.kind, np.ma.getdata(value)
        missing = np.array("NaT", value.dtype) if kind in "mM" else np.nan
        data = data.astype(object) if kind in "SU" else data
        return np.where(np.ma.getmaskarray(value), missing, data)
    return value
