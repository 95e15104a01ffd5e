"""One uniform axis of a grid: its checks, and the solve along it."""

import functools
from typing import NamedTuple

import numpy as np
from scipy.linalg import toeplitz

from .._inputs.arrays import doubles, require_finite
from .._inputs.rounding import decimal_units, is_single, precision_of
from .._runtime.types import Array
from ..toeplitz.banded import Banded
from .stencil import PERIODIC, ZERO, Stencil, node_column

_JITTER = 1e-5  # of a step: what summing the steps one by one can add up to
_MOST_DRIFT = 0.25  # of a step: one missing sample moves its neighbours by more
_PIECE = 2**18


class Axis(NamedTuple):
    """`size` samples from `start`. `slack` is the precision, in steps, of the coordinates given."""

    start: float
    step: float
    size: int
    slack: float


def _drift(x: Array, start: float, step: float) -> float:
    """The furthest that a coordinate is from its place on the line."""
    ramp, worst = step * np.arange(min(len(x), 2**15)), 0.0
    for first in range(0, len(x), len(ramp)):
        drift = np.subtract(x[first : first + len(ramp)], start, dtype=float)
        drift -= ramp[: len(drift)]
        worst = max(worst, drift.max() - first * step, first * step - drift.min())
    return float(worst)


def _stored_rounding(x: Array, start: float, step: float) -> float | None:
    """The rounding of a uniform axis that a file has made into `x`, if one explains it.

    Rounding to a unit moves each point, and each end of the line, by up to half of that unit. The
    unit must be well below the step, the more so the fewer points there are to vouch for it.
    """
    binary = 2 * (2.0**-23 if is_single(x) else 2.0**-52) * max(abs(start), abs(float(x[-1])))
    drift = x - np.linspace(start, float(x[-1]), len(x))
    for unit in 0.0, *decimal_units(x):
        if unit > abs(step) * min(0.2, len(x) / 100):
            continue
        allowed = min(0.999 * unit + binary, _MOST_DRIFT * abs(step))
        # Ties, such as 0.125 to two decimals, can put both ends half a unit to the same side.
        if np.abs(drift).max() < allowed or np.abs(drift - drift.mean()).max() < 0.7 * allowed:
            return unit + binary
    return None


def uniform_axis(x: Array, name: str) -> Axis:
    """The axis through the coordinates `x`, which must be uniform apart from their rounding."""
    if x.ndim != 1 or not len(x):
        raise ValueError(f"`{name}` must be a vector of coordinates; got shape {x.shape}.")
    require_finite(x, name)
    start, stop = float(x[0]), float(x[-1])
    step = (stop - start) / (len(x) - 1) if len(x) > 1 else min(abs(start), 1.0) or 1.0
    drift = _drift(x, start, step)
    own = 2 * precision_of(x) * max(abs(start), abs(stop))
    if drift < min(_JITTER * abs(step) + own, _MOST_DRIFT * abs(step)):
        rounding: float | None = own + 2 * drift
    else:
        rounding = _stored_rounding(x, start, step) if step else None
    if rounding is None:
        steps = np.diff(doubles(x))
        usual = np.median(steps)
        worst = int(np.argmax(np.abs(steps - usual)))
        raise ValueError(
            f"`{name}` is not uniform: the step from index {worst} to index {worst + 1} is "
            f"{steps[worst]:.8g}, and the median step is {usual:.8g}. Fill in missing samples, "
            "or use `RBFInterpolator` for uneven points."
        )
    return Axis(start, step, len(x), rounding / abs(step))


@functools.lru_cache(maxsize=32)
def _end_correction(n: int, spread: float, ends: int) -> tuple[Array, Array]:
    """For `n` nodes: those near the ends, and the map from their Toeplitz solution to its change.

    The ends alter only the corners of the Toeplitz matrix T, into A. So `A⁻¹ d = y + A⁻¹ (T − A) y`
    with `y = T⁻¹ d`, and the second term dies away from the ends.
    """
    column = node_column(spread, ends)
    T = toeplitz(np.pad(column, (0, n))[:n])
    stencil = Stencil([Axis(0.0, 1.0, n + (ends == PERIODIC), 0.0)], spread, [ends], [0])
    A = stencil.evaluate(np.arange(n)[:, None], np.eye(n))[0]
    edge = np.flatnonzero(np.minimum(np.arange(n), np.arange(n)[::-1]) < max(len(column), 4))
    return edge, np.linalg.solve(A, (T - A)[:, edge]).T


def solve_along(values: Array, spread: float, ends: int) -> None:
    """Turn `values` (before, n, after) into weights along its middle axis, in place."""
    before, n, after = values.shape
    column = node_column(spread, ends)[:n]
    factor = Banded(column / column[0], n)
    layer = 32 + int(100 * spread**2)  # the ends' effect falls by exp(-1 / (2 spread²)) a node
    near = np.arange(n) if n <= 2 * layer else np.r_[:layer, n - layer : n]
    across = min(after, max(1, _PIECE // n))
    down = max(1, _PIECE // (n * across))
    for i in range(0, before, down):
        for j in range(0, after, across):
            view = values[i : i + down, :, j : j + across].transpose(0, 2, 1)
            lines = doubles(view).reshape(-1, n)
            factor.solve(lines, out=lines)
            if ends != ZERO:
                edge, change = _end_correction(len(near), spread, ends)
                lines[:, near] += lines[:, near[edge]] @ change
            np.divide(lines.reshape(view.shape), column[0], out=view)
