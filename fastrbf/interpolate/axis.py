"""One uniform axis of a grid: its checks, and the solve along it."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import toeplitz

from .._inputs.arrays import doubles, numeric, precision_of, require_finite
from .._runtime.types import Array
from ..toeplitz.banded import Banded
from .stencil import PERIODIC, ZERO, Stencil, node_column

_JITTER = 1e-5  # of a step
_PIECE = 2**18


class Axis(NamedTuple):
    """`size` samples from `start`. `slack` is the precision, in steps, of the coordinates given."""

    start: float
    step: float
    size: int
    slack: float


def uniform_axis(points: ArrayLike, name: str) -> Axis:
    x = numeric(points, name)
    if x.ndim != 1 or len(x) < 2:
        raise ValueError(
            f"`{name}` must be a vector of 2 or more coordinates; got shape {x.shape}."
        )
    require_finite(x, name)
    start, stop = float(x[0]), float(x[-1])
    step = (stop - start) / (len(x) - 1)
    rounding = 2 * precision_of(x) * max(abs(start), abs(stop))
    allowed = min(_JITTER * abs(step) + rounding, 0.25 * abs(step))
    ramp = step * np.arange(min(len(x), 2**15))
    for first in range(0, len(x), len(ramp)):
        drift = np.subtract(x[first : first + len(ramp)], start, dtype=float)
        drift -= ramp[: len(drift)]
        if not max(drift.max() - first * step, first * step - drift.min()) < allowed:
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
