"""A signal made from the inputs by a linear filter and a static map."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.compiling import compiled, require_shapes
from .._runtime.types import Array, In1, In2, Out2
from .curve import Curve
from .transfer import Transfer, convolved


@dataclass(frozen=True, eq=False)
class Encoder:
    """Estimates a filter's state from the last few measured steps of the inputs and one `output`.

    The state is `level + Σ weights · features`, with `weights` of shape (order, steps, 1 + inputs).
    A step's features are `inverse(y − middle)`, which undoes the block's curve as far as that can
    be done, and then the inputs as the filter takes them.
    """

    output: int
    middle: float
    inverse: Curve
    weights: Array
    level: Array

    @property
    def steps(self) -> int:
        return self.weights.shape[1]

    def __call__(self, u: Array, y: Array) -> Array:
        """(..., order), from signals (..., steps or more, channels) that end together."""
        own = self.inverse(y[..., -self.steps :, self.output] - self.middle)
        features = np.concatenate([own[..., None], u[..., -self.steps :, :]], axis=-1)
        return self.level + np.tensordot(features, self.weights, ((-2, -1), (1, 2)))


@compiled
def _advance(
    past: Out2, outputs: int, column: int, recursion: In2, middle: In1, curve: In2, width: float
) -> None:
    z, inputs = 0.0, len(middle)
    for lag in range(len(recursion)):
        if lag:
            z += recursion[lag, inputs] * past[lag, column + 1]
        for j in range(inputs):
            z += recursion[lag, j] * (past[lag, outputs + j] - middle[j])
    v = curve[1, 0] * z
    for k in range(1, curve.shape[1]):
        distance = (z - curve[0, k]) / width
        v += curve[1, k] * math.exp(-0.5 * distance * distance)
    past[0, column], past[0, column + 1] = v, z


@dataclass(frozen=True, eq=False)
class Block:
    """`v = curve(z)`, where z is the response of the `filter` to the inputs less their `middle`.

    The regressors take v at `lags`. No sensor measures z, so a filter with poles has an `encoder`,
    which gives the oldest values of z that a run needs. Signals are (..., steps, channels).

    Attributes
    ----------
    filter : Transfer
    middle : (inputs,) array
    curve : Curve
    lags : list of int
    encoder : Encoder or None
    """

    filter: Transfer
    middle: Array
    curve: Curve
    lags: list[int]
    encoder: Encoder | None = None

    @property
    def memory(self) -> int:
        """The past values of z that a step needs."""
        return max(*self.lags, self.filter.order)

    @property
    def window(self) -> int:
        """The measured steps that a run needs before it."""
        needed = self.memory + max(self.filter.max_lag - self.filter.order, 0)
        return max(needed, self.encoder.steps if self.encoder else 0)

    @property
    def recursion(self) -> Array:
        """The weights in z[t] of the inputs and then of z at each lag, (lags, inputs + 1)."""
        transfer = self.filter
        table = np.zeros((1 + max(transfer.max_lag, transfer.order), len(self.middle) + 1))
        table[1 : 1 + transfer.order, -1] = -transfer.denominator[1:]
        for j, (delay, b) in enumerate(zip(transfer.delays, transfer.b, strict=True)):
            table[delay : delay + len(b), j] = b
        return table

    def filtered(self, u: Array, start: int, first: Array) -> Array:
        """z from the step `start` of `u`, given its `first` values (..., order)."""
        drive = self.filter.drive(np.moveaxis(u - self.middle, -1, 0))[..., start:]
        # What would have to drive the filter from a state of zero to give those values.
        drive[..., : self.filter.order] = convolved(self.filter.denominator, first)
        return self.filter.over_denominator(drive)

    def estimated(self, u: Array, y: Array) -> Array:
        """The last `memory` values of z, from these measured steps."""
        first = y[..., :0, 0] if self.encoder is None else self.encoder(u - self.middle, y)
        return self.filtered(u, u.shape[-2] - self.memory, first)

    def at_rest(self, u: Array) -> float:
        """z, once the inputs (inputs,) have long been constant."""
        return float(self.filter.b.sum(axis=1) @ (u - self.middle) / self.filter.denominator.sum())

    def stepper(self, past: Array, outputs: int, column: int) -> Callable[[], None]:
        """A function that fills in v and z in the first row of `past`, from that `column` on.

        Row k of `past` is that of k steps ago. It starts with so many `outputs`, and the inputs.
        """
        recursion, curve = self.recursion, np.array([[0, *self.curve.centers], self.curve.weights])
        require_shapes(len(recursion) <= len(past))
        require_shapes(outputs + len(self.middle) <= column < past.shape[1] - 1)
        middle, width = doubles(self.middle), self.curve.width
        return partial(_advance, past, outputs, column, recursion, middle, curve, width)
