"""A smooth clamp on a model's outputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.compiling import inline
from .._runtime.types import Array


@dataclass(frozen=True, eq=False)
class Bounds:
    """Outputs are unchanged from `low + width` to `high − width`, and held at a bound beyond it.

    In between, a share t of the `width` from the bound becomes `6t³ − 8t⁴ + 3t⁵`, which is
    increasing and joins both with two derivatives. All three are (outputs,). A bound may be
    infinite.
    """

    low: Array
    high: Array
    width: Array

    def _shares(self, Y: Array) -> list[Array]:
        with np.errstate(over="ignore"):
            return [np.clip(gap / self.width, 0, 1) for gap in (Y - self.low, self.high - Y)]

    def __call__(self, Y: Array) -> Array:
        above, below = self._shares(Y)
        Y = np.where(above < 1, self.low + self.width * _ramp(above), Y)
        return np.where(below < 1, self.high - self.width * _ramp(below), Y)

    def slopes(self, Y: Array) -> Array:
        t = np.minimum(*self._shares(Y))
        return t * t * (18 + t * (15 * t - 32))


def _ramp(t: Any) -> Any:
    return t * t * t * (6 + t * (3 * t - 8))


_compiled_ramp = inline(_ramp)


@inline
def clamp(y: Array, table: Array) -> None:
    """`Bounds` at one point, in place, from its three fields as rows."""
    for o in range(table.shape[1]):
        low, high, width = table[0, o], table[1, o], table[2, o]
        if y[o] - low < width:
            y[o] = low + width * _compiled_ramp(max((y[o] - low) / width, 0.0))
        elif high - y[o] < width:
            y[o] = high - width * _compiled_ramp(max((high - y[o]) / width, 0.0))
