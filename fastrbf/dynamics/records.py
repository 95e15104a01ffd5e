"""Records of a dynamic system's inputs and outputs, as users bring them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._inputs.arrays import doubles, finite, numeric, require_finite
from .._inputs.containers import unwrapped
from .._inputs.labels import ColumnLabels, require_aligned
from .._inputs.options import integer
from .._runtime.types import Array

_MOST_CHANNELS = 20  # many vectors shorter than this are as likely to be steps as records


def _numbers(value: Any, name: str, gaps: bool) -> Array:
    array = doubles(numeric(value, name))
    require_finite(np.where(np.isnan(array), 0.0, array) if gaps else array, name)
    return array


def signal(
    value: Any, name: str, labels: ColumnLabels, channels: int | None = None, gaps: bool = False
) -> Array:
    """As (steps, channels), with labelled channels in the order of `labels`. With `gaps`, NaN may
    stand for a missing value."""
    matched = labels.matched(value, name) if len(getattr(value, "shape", ())) == 2 else value
    array = _numbers(matched, name, gaps)
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2 or channels not in (None, array.shape[1]):
        raise ValueError(
            f"`{name}` must have shape (steps,) or (steps, "
            f"{'channels' if channels is None else channels}); "
            f"got {np.shape(value)}."
        )
    return array


def given_input(u: Any) -> Any:
    if u is None:
        raise ValueError("`u` is None, but the model has inputs. Pass their values.")
    return u


def are_several(u: Any, y: Any) -> bool:
    """Whether `u` and `y` are lists of records, and not the steps of one."""
    if not isinstance(y, list | tuple) or not y or not all(map(np.ndim, y)):
        return False
    length = len(y[0])
    if any(np.ndim(item) > 1 or len(item) != length for item in y) or length > len(y):
        return True
    if not hasattr(y[0], "shape") or u is None:  # a nested list of short rows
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
    if u is None:
        return [(None, outputs) for outputs in y]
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
        outputs = signal(given[1], "y", labels[1], channels[1], gaps=True)
        inputs = np.empty((len(outputs), 0))
        if given[0] is not None or channels[0]:
            inputs = signal(given_input(given[0]), "u", labels[0], channels[0], gaps=True)
        channels = inputs.shape[1], outputs.shape[1]
        if not len(inputs) == len(outputs) > max_lag:
            raise ValueError(
                f"`u` and `y` must have the same length, above the largest lag ({max_lag}); got "
                f"{len(inputs)} and {len(outputs)}."
            )
        records.append((inputs, outputs))
    return records


def are_runs(u: Any, y_init: Any, channels: tuple[int, int]) -> bool:
    """Whether these are lists of records to simulate, and not the steps of one."""
    if not (
        isinstance(u, list | tuple) and isinstance(y_init, list | tuple) and len(u) and len(y_init)
    ):
        return False
    is_step = np.ndim(u[0]) < 2 and np.size(u[0]) == channels[0]
    if is_step or not np.ndim(y_init[0]):
        return False
    if len(u) != len(y_init):
        raise ValueError(
            f"`u` has {len(u)} records and `y_init` has {len(y_init)}. Give them in pairs, or for "
            f"one record give `u` the shape (steps, {channels[0]})."
        )
    return True


def checked_runs(U: Any, labels: ColumnLabels, channels: int) -> tuple[Array, bool]:
    """Inputs as (runs, steps, channels), and whether they came as a batch."""
    if not channels and np.ndim(U) == 0:
        return np.empty((1, integer(U, "U", 1), 0)), False
    shape = numeric(U, "U").shape
    if is_batch := len(shape) == 3 or (channels == 1 and len(shape) == 2 and shape[1] != 1):
        runs = np.atleast_3d(finite(U, "U"))
    else:
        runs = signal(U, "U", labels, channels)[None]
    if runs.shape[2] != channels or 0 in runs.shape[:2]:
        raise ValueError(
            f"`U` must have shape (steps, {channels}) or (runs, steps, {channels}), with at least "
            f"one step; got {shape}."
        )
    return runs, is_batch


def one_step(
    value: Any, name: str, labels: ColumnLabels, channels: int, gaps: bool = False
) -> Array:
    """A signal's value at one step, as (channels,). With `gaps`, it may hold NaN."""
    if value is None and not channels:
        return np.empty(0)
    if value is None:
        raise ValueError(f"`{name}` is None, but it has {channels} channels. Pass their values.")
    array = _numbers(labels.matched(value, name), name, gaps).ravel()
    if len(array) != channels:
        raise ValueError(
            f"`{name}` must have one value for each of {channels} channels; got {len(array)}."
        )
    return array
