"""One uniform axis of a grid: its checks, and the solve along it."""

import functools
from typing import NamedTuple

import numpy as np
from scipy.linalg import toeplitz

from .._inputs.arrays import doubles, require_finite
from .._inputs.rounding import decimal_units, is_single, precision_of
from .._runtime.compiling import compiled
from .._runtime.types import Array, In1, In3
from ..toeplitz.banded import Banded
from .stencil import CUBIC, DAMPED, PERIODIC, ZERO, Stencil, node_column

_JITTER = 1e-5  # of a step: what summing the steps one by one can add up to
_MOST_DRIFT = 0.25  # of a step: one missing sample moves its neighbours by more
_LINES, _NEAR_END = 100, 24  # and differences at each end of one, by which roughness is judged
_PIECE = 2**18


class Axis(NamedTuple):
    """`size` samples from `start`. `slack` is the precision, in steps, of the coordinates given."""

    start: float
    step: float
    size: int
    slack: float


@compiled
def _drift(x: In1, start: float, step: float) -> float:
    """The furthest that a coordinate is from its place on the line."""
    worst = 0.0
    for i in range(len(x)):
        worst = max(worst, abs((x[i] - start) - i * step))
    return worst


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
    drift = _drift(doubles(x), start, step)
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
    edge = np.flatnonzero(np.minimum(np.arange(n), np.arange(n)[::-1]) < max(len(column), 5))
    return edge, np.linalg.solve(A, (T - A)[:, edge]).T


@functools.lru_cache(maxsize=32)
def _factorized(n: int, spread: float, ends: int) -> tuple[Banded, float, Array]:
    """The Toeplitz matrix's factor and diagonal, and the nodes that feel the ends."""
    column = node_column(spread, ends)[:n]
    layer = 32 + int(100 * spread**2)  # the ends' effect falls by exp(-1 / (2 spread²)) a node
    near = np.arange(n) if n <= 2 * layer else np.r_[:layer, n - layer : n]
    return Banded(column / column[0], n), column[0], near


@compiled
def _is_rough(values: In3) -> bool:
    before, n, after = values.shape
    vote = 0.0
    for line in range(0, before * after, (before * after // _LINES) | 1):
        y, fourth, fifth = values[line // after, :, line % after], 0.0, 0.0
        scale = 1e-300
        for k in range(min(n, _NEAR_END + 5)):
            scale = max(scale, abs(y[k]), abs(y[n - 1 - k]))
        for end in y, y[::-1]:
            for k in range(min(n - 5, _NEAR_END)):
                a = (end[k] - 4 * end[k + 1] + 6 * end[k + 2] - 4 * end[k + 3] + end[k + 4]) / scale
                b = (
                    end[k + 1] - 4 * end[k + 2] + 6 * end[k + 3] - 4 * end[k + 4] + end[k + 5]
                ) / scale
                fourth, fifth = (
                    fourth + 0.85**k * (a * a + b * b) / 2,
                    fifth + 0.85**k * (b - a) ** 2,
                )
        if fourth > 1e-26:
            vote += fifth / fourth - 2
    return vote > 0


def automatic_ends(values: Array) -> int:
    """For the middle axis of `values` (before, n, after): DAMPED if they are rough near its ends.

    Differencing multiplies the power at frequency ω by 4 sin²(ω / 2). So fifth differences with
    over twice the power of the fourth mean that most of it lies above half the Nyquist frequency.
    A cubic through four samples would magnify that.
    """
    return DAMPED if values.shape[1] >= 8 and _is_rough(values) else CUBIC


def solve_along(values: Array, spread: float, ends: int) -> None:
    """Turn `values` (before, n, after) into weights along its middle axis, in place."""
    before, n, after = values.shape
    factor, diagonal, near = _factorized(n, spread, ends)
    across = min(after, max(1, _PIECE // n))
    down = max(1, _PIECE // (n * across))
    for i in range(0, before, down):
        for j in range(0, after, across):
            view = values[i : i + down, :, j : j + across].transpose(0, 2, 1)
            lines = doubles(view).reshape(-1, n)
            factor.solve(lines, out=lines)
            if ends != ZERO:
                edge, change = _end_correction(len(near), spread, ends)
                lines[:, near] += lines.take(near[edge], axis=1) @ change
            np.divide(lines.reshape(view.shape), diagonal, out=view)
