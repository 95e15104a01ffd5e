"""Smooth increasing maps of a model's inputs and outputs.

Both bend with `asinh`, which is straight near its anchor and logarithmic far from it. Unlike a
power or a logarithm it maps all numbers onto all numbers, so any query is valid.
"""

import math
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from .._runtime.compiling import inline
from .._runtime.types import Array
from .._runtime.vectors import dot

# The rows of a map's table in compiled code, which has a column for each input or output.
_ANCHOR, _BEND, _GAIN, _LOW_LIMIT, _LIMIT = range(5)


def bent(offsets: Array, bend: Array) -> Array:
    """`bend · asinh(offsets / bend)` in each column, or the offsets where `bend` is infinite."""
    result, some = np.array(offsets, float), np.flatnonzero(np.isfinite(bend))
    result[:, some] = bend[some] * np.arcsinh(result[:, some] / bend[some])
    return result


@dataclass(frozen=True, eq=False)
class InputMap:
    """`z = bent(x − anchor, bend) @ turn`. `turn` is (inputs, axes), or None to keep the axes."""

    anchor: Array
    bend: Array
    turn: Array | None

    def __call__(self, X: Array) -> Array:
        U = bent(X - self.anchor, self.bend)
        return U if self.turn is None else np.einsum("nk,ka->na", U, self.turn)

    def back(self, Z: Array) -> Array:
        """Points that map to `Z`."""
        U, some = np.array(Z), np.flatnonzero(np.isfinite(self.bend))
        if self.turn is not None:
            sizes = np.abs(self.turn).max(axis=1, keepdims=True)  # the inputs' units may differ
            sizes[sizes == 0] = 1.0
            U = Z @ np.linalg.pinv(self.turn / sizes) / sizes.T
        U[:, some] = self.bend[some] * np.sinh(np.clip(U[:, some] / self.bend[some], -300, 300))
        return U + self.anchor

    def slopes(self, X: Array) -> Array:
        """Of each bent input, (n, inputs)."""
        return 1 / np.hypot(1.0, (X - self.anchor) / self.bend)

    def pushed(self, directions: Array, X: Array) -> Array:
        """One direction for each row of `X`, as one at its image."""
        U = directions * self.slopes(X)
        return U if self.turn is None else np.einsum("nk,ka->na", U, self.turn)

    def pulled(self, gradient: Array, X: Array) -> Array:
        """A gradient (n, outputs, axes) at the images of `X`, as one in the inputs."""
        if self.turn is not None:
            gradient = np.einsum("noa,ka->nok", gradient, self.turn)
        return gradient * self.slopes(X)[:, None]


@dataclass(frozen=True, eq=False)
class OutputMap:
    """Targets are fitted as `f = asinh((y − anchor) / bend)`, and predicted as
    `anchor + gain · sinh(f)`. Where `bend` is infinite, f is `y − anchor`. All are (outputs,).

    With noise, `gain` exceeds `bend`, which makes the prediction the mean of y and not its median.
    Outside `low_limit <= f <= limit` the way back is straight, so that no trend grows
    exponentially.
    """

    anchor: Array
    bend: Array
    gain: Array
    low_limit: Array
    limit: Array

    @classmethod
    def shift(cls, anchor: Array) -> "OutputMap":
        """With no bend."""
        zeros = np.zeros(len(anchor))
        return cls(anchor, zeros + np.inf, zeros + 1, zeros, zeros)

    def widened(self, further: Array | float) -> "OutputMap":
        """With the limits so much `further` out. One that is 0 stays: no target lay on that side of
        the anchor, so nothing says that they would grow exponentially there."""
        low, high = (limit + further * np.sign(limit) for limit in (self.low_limit, self.limit))
        return replace(self, low_limit=low, limit=high)

    def __call__(self, Y: Array) -> Array:
        offsets = Y - self.anchor
        return np.where(np.isfinite(self.bend), np.arcsinh(offsets / self.bend), offsets)

    def back(self, F: Array) -> Array:
        inside = np.clip(F, self.low_limit, self.limit)
        unbent = np.sinh(inside) + np.cosh(inside) * (F - inside)
        return self.anchor + np.where(np.isfinite(self.bend), self.gain * unbent, F)

    def inverse_of_back(self, Y: Array) -> Array:
        """The f at which the prediction is `Y`."""
        offsets = (Y - self.anchor) / self.gain
        inside = np.clip(np.arcsinh(offsets), self.low_limit, self.limit)
        beyond = (offsets - np.sinh(inside)) / np.cosh(inside)
        return np.where(np.isfinite(self.bend), inside + beyond, Y - self.anchor)

    def within_limits(self, Y: Array) -> Array:
        """The map of `Y`, but straight beyond the limits, as the way back is."""
        gain = np.where(np.isfinite(self.bend), self.bend, 1.0)
        return replace(self, gain=gain).inverse_of_back(Y)

    def rates(self, Y: Array) -> Array:
        """The slopes of f at `Y`."""
        return np.where(np.isfinite(self.bend), 1 / np.hypot(self.bend, Y - self.anchor), 1.0)

    def unbiased(self, F: Array, Y: Array, weights: Array) -> "OutputMap":
        """With the gain that gives the fitted values `F` the weighted mean of the targets `Y`, as
        measured outwards from the anchor. This is Snowdon's (1991) ratio estimator."""
        offsets = replace(self, gain=np.ones(len(self.gain)), anchor=0 * self.anchor).back(F)
        gain = weights @ (np.sign(F) * (Y - self.anchor)) / (weights @ np.abs(offsets) + 1e-300)
        return replace(self, gain=np.where(np.isfinite(self.bend) & (gain > 0), gain, self.gain))

    def slopes(self, F: Array) -> Array:
        """Of `back`."""
        slopes = self.gain * np.cosh(np.clip(F, self.low_limit, self.limit))
        return np.where(np.isfinite(self.bend), slopes, 1.0)


def table_of(mapping: Any) -> Array:
    """For compiled code: a map's vectors, as rows. An absent map has none."""
    if mapping is None:
        return np.empty((0, 0))
    return np.array([getattr(mapping, f.name) for f in fields(mapping) if f.name != "turn"])


@inline
def map_input(x: Array, table: Array, turn: Array, scratch: Array, z: Array) -> None:
    """`InputMap` at one point."""
    target = scratch if len(turn) else z
    for k in range(len(x)):
        target[k] = x[k]
        if len(table):
            offset, bend = x[k] - table[_ANCHOR, k], table[_BEND, k]
            target[k] = bend * math.asinh(offset / bend) if bend < np.inf else offset
    for a in range(len(turn)):
        z[a] = dot(turn[a], scratch)


@inline
def map_output(f: Array, table: Array) -> None:
    """`OutputMap.back` at one point, in place."""
    for o in range(table.shape[1]):
        if table[_BEND, o] < np.inf:
            inside = min(max(f[o], table[_LOW_LIMIT, o]), table[_LIMIT, o])
            unbent = math.sinh(inside) + math.cosh(inside) * (f[o] - inside)
            f[o] = table[_ANCHOR, o] + table[_GAIN, o] * unbent
        else:
            f[o] += table[_ANCHOR, o]
