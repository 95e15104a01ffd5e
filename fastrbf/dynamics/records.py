"""Records of a dynamic system's inputs and outputs, as users bring them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._inputs.arrays import finite
from .._inputs.containers import unwrapped
from .._inputs.labels import ColumnLabels, require_aligned
from .._runtime.types import Array

_MOST_CHANNELS = 20  # many vectors shorter than this are as likely to be steps as records


def signal(value: Any, name: str, labels: ColumnLabels, channels: int | None = None) -> Array:
    """As (steps, channels), with labelled channels in the order of `labels`."""
    array = finite(
        labels.matched(value, name) if len(getattr(value, "shape", ())) == 2 else value, name
    )
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2 or channels not in (None, array.shape[1]):
        raise ValueError(
            f"`{name}` must have shape (steps,) or (steps, {channels or 'channels'}); "
            f"got {np.shape(value)}."
        )
    return array


def are_several(u: Any, y: Any) -> bool:
    """Whether `u` and `y` are lists of records, and not the steps of one."""
    if not isinstance(y, list | tuple) or not y or not all(map(np.ndim, y)):
        return False
    length = len(y[0])
    if any(np.ndim(item) > 1 or len(item) != length for item in y) or length > len(y):
        return True
    if not hasattr(y[0], "shape"):  # a nested list of short rows
        return False
    if np.shape(u[0] if isinstance(u, list | tuple) else np.asarray(u)[0])[:1] != (length,):
        return False
    if length < min(len(y), _MOST_CHANNELS):
        raise ValueError(
            f"`y` is a list of {len(y)} vectors of length {length}, which is ambiguous. For one "
            f"record of {length} channels, pass `np.array(u)` and `np.array(y)`. For {len(y)} "
            f"records, give each of `y` the shape ({length}, 1)."
        )
    return True


def paired(u: Any, y: Any) -> list[tuple[Any, Any]]:
    """Each record's inputs and outputs, unconverted."""
    u, y = (
        unwrapped(a, name) if isinstance(a, list | tuple) else a for a, name in [(u, "u"), (y, "y")]
    )
    if not are_several(u, y):
        return [(u, y)]
    if len(u) != len(y):
        raise ValueError(f"`u` has {len(u)} records and `y` has {len(y)}. Give them in pairs.")
    return list(zip(u, y, strict=True))


def checked_records(
    u: Any, y: Any, max_lag: int, labels: Sequence[ColumnLabels], channels: Sequence[int | None]
) -> list[tuple[Array, Array]]:
    """Each record's inputs and outputs as (steps, channels), all with the same channels."""
    records = []
    for given in paired(u, y):
        require_aligned(given[0], "u", y=given[1])
        inputs, outputs = map(signal, given, "uy", labels, channels)
        channels = inputs.shape[1], outputs.shape[1]
        if not len(inputs) == len(outputs) > max_lag:
            raise ValueError(
                f"`u` and `y` must have the same length, above the largest lag ({max_lag}); got "
                f"{len(inputs)} and {len(outputs)}."
            )
        records.append((inputs, outputs))
    return records
