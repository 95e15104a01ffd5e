"""`bounds`: checking them, and how gently the model can meet them."""

from typing import Any

import numpy as np

from .._inputs.arrays import numeric
from .._runtime.types import Array
from ..network.bounds import Bounds
from .boundary import Boundary
from .symmetry import Symmetry

_WIDEST = 0.2  # of the targets' range
_MOST_COST = 0.005  # the share by which a gentler clamp may raise the squared error


def checked_limits(bounds: Any, outputs: int, symmetry: Symmetry) -> Array | None:
    """(2, outputs), infinite where there is none. A sign of −1 mirrors each bound in the other."""
    if bounds is None:
        return None
    if not isinstance(bounds, tuple | list | np.ndarray) or len(bounds) != 2:
        raise ValueError(f"`bounds` must be a pair (low, high), or None; got {bounds!r}.")
    limits = np.empty((2, outputs))
    for row, given, absent in zip(limits, bounds, (-np.inf, np.inf), strict=True):
        entries = list(given) if np.ndim(given) else [given]
        values = numeric([absent if entry is None else entry for entry in entries], "bounds")
        if values.shape not in ((1,), (outputs,)):
            raise ValueError(
                f"Each of `bounds` must be one number, or one for each of {outputs} outputs."
            )
        row[:] = values
    if not (limits[0] < limits[1]).all():
        raise ValueError(f"`bounds` must have low < high; got {bounds!r}.")
    if (symmetry.signs < 0).any():
        if ((nearer := np.minimum(-limits[0], limits[1])) <= 0).any():
            raise ValueError(
                "`bounds` and `symmetry` contradict each other: a sign of -1 makes the model take "
                f"both signs, and `bounds` is {bounds!r}. Drop one."
            )
        limits = np.array([-nearer, nearer])
    return limits if np.isfinite(limits).any() else None


def require_within(limits: Array, boundary: Boundary) -> None:
    rounding = 1e-12 * np.abs(boundary.values).max(axis=0)
    excess = np.maximum(limits[0] - boundary.values, boundary.values - limits[1]) > rounding
    if excess.any():
        raise ValueError(
            f"`boundary` and `bounds` contradict each other: the value "
            f"{boundary.values[excess][0]:g} lies outside the bounds. Correct one."
        )


def fitted_bounds(limits: Array, values: Array, Y: Array, weights: Array, known: Array) -> Bounds:
    """The gentlest clamp that costs the fit `values` to the targets `Y` next to nothing.

    It leaves the `known` values as they are. All three are (n, outputs).
    """
    (low, high), sizes = limits, np.ptp(Y, axis=0) + 1e-6 * np.abs(Y).max(axis=0)
    sizes = np.where(sizes > 0, sizes, np.ptp(values, axis=0) + 1e-100)
    gaps = np.vstack([known - low, high - known])
    clear = np.where(gaps > 1e-7 * sizes, gaps, np.inf).min(axis=0, initial=np.inf)
    width = np.minimum.reduce([_WIDEST * sizes, (high - low) / 2, clear])

    def error(clamped: Array) -> Array:
        return weights @ np.square((clamped - Y) / sizes)

    # Errors beyond a bound are the data's own, and buy little: they would excuse any width.
    allowed = error(hard := np.clip(values, low, high))
    within = weights @ np.square((hard - np.clip(Y, low, high)) / sizes)
    allowed += _MOST_COST * (within + 0.01 * allowed) + 1e-20 * weights.sum()
    for _ in range(24):
        width = np.where(error(Bounds(low, high, width)(values)) > allowed, width / 2, width)
    return Bounds(low, high, width)
