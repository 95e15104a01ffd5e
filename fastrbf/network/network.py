"""A fitted model as a function: its values, its gradient, and its free run."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.compiling import compiled, inline, require_shapes
from .._runtime.simd import WIDE, aligned_zeros
from .._runtime.threads import parallel
from .._runtime.types import Array, In1, In2, In3, Index2, Out1, Out2
from ..basis.centers import Centers, expand
from ..basis.kernels import KernelType

# The three expansions: rows of `parts`, of `vectors` (their scales) and of `scratch` (their sums).
_NODES, _ENVELOPE, _OFFSET = range(3)
_ORIGIN, _MIDDLE = 3, 4  # the other rows of `vectors`
_IMAGE, _RADIAL = 3, 4  # and of `scratch`


@inline
def _point(
    x: Array,
    tiles: Array,
    weights: Array,
    parts: Array,
    vectors: Array,
    affine: Array,
    transforms: Array,
    signs: Array,
    gain: float,
    scratch: Array,
    out: Array,
) -> None:
    """`Network`'s formula at `x`. `parts` holds each expansion's first tile, last tile and
    kernel."""
    z, row, sums = scratch[_IMAGE], scratch[_RADIAL], scratch[:_IMAGE]
    for o in range(len(out)):
        out[o] = 0.0
    for g in range(len(signs)):
        for k in range(len(x)):
            z[k] = x[k] if g == 0 else vectors[_ORIGIN, k]
            if g:
                moved = 0.0
                for j in range(len(x)):
                    moved += transforms[g, k, j] * (x[j] - vectors[_ORIGIN, j])
                z[k] += moved
        for p in range(3):
            first, last, code = parts[p, 0], parts[p, 1], parts[p, 2]
            expand(z, tiles[first:last], vectors[p], code, weights, first * WIDE, row, sums[p])
        enveloped = parts[_ENVELOPE, 1] > parts[_ENVELOPE, 0]
        height = gain * math.exp(sums[_ENVELOPE, 0]) if enveloped else 1.0
        for o in range(len(out)):
            value = affine[o, 0]
            for k in range(len(x)):
                value += affine[o, 1 + k] * (z[k] - vectors[_MIDDLE, k])
            out[o] += signs[g] * (height * (value + sums[_NODES, o]) + sums[_OFFSET, o])


@compiled
def _predict(
    X: In2,
    tiles: In3,
    weights: In2,
    parts: Index2,
    vectors: In2,
    affine: In2,
    transforms: In3,
    signs: In1,
    gain: float,
    scratch: Out2,
    out: Out2,
) -> None:
    for i in range(len(X)):
        _point(
            X[i], tiles, weights, parts, vectors, affine, transforms, signs, gain, scratch, out[i]
        )


@compiled
def _free_run(
    X: Out2,
    tiles: In3,
    weights: In2,
    parts: Index2,
    vectors: In2,
    affine: In2,
    transforms: In3,
    signs: In1,
    gain: float,
    scratch: Out2,
    y: Out1,
    feedback: Index2,
) -> None:
    outputs, past = len(weights), len(y) - len(X) * len(weights)
    for i in range(len(X)):
        now = past + i * outputs
        for k in range(len(feedback)):
            X[i, feedback[k, 0]] = y[now - feedback[k, 1]]
        out = y[now : now + outputs]
        _point(X[i], tiles, weights, parts, vectors, affine, transforms, signs, gain, scratch, out)


@dataclass(frozen=True, eq=False)
class Expansion:
    """`Σ weights φ(‖scale · (x − point)‖)`, with one row of weights for each output."""

    points: Array
    scale: Array
    kernel: KernelType
    weights: Array

    def centers(self) -> Centers:
        return Centers(self.points, self.scale, self.kernel)


@dataclass(frozen=True, eq=False)
class Network:
    """`f(x) = Σ sign · F(origin + G (x − origin))` over the transforms G, where

    `F(z) = gain · exp(envelope(z)) · (nodes(z) + affine @ [1, z − middle]) + offset(z)`.
    """

    nodes: Expansion
    affine: Array
    middle: Array
    envelope: Expansion
    gain: float
    offset: Expansion
    transforms: Array
    signs: Array
    origin: Array

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the packed form, which depends on the processor."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def outputs(self) -> int:
        return len(self.affine)

    def affine_part(self) -> tuple[Array, Array]:
        """The intercept (outputs,) and slopes (outputs, inputs), summed over the transforms."""
        slopes = self.affine[:, 1:] @ np.tensordot(self.signs, self.transforms, 1)
        at_origin = self.affine @ np.append(1.0, self.origin - self.middle) * self.signs.sum()
        return at_origin - slopes @ self.origin, slopes

    @cached_property
    def _packed(self) -> tuple[Any, ...]:
        """The kernels' arguments from `tiles` to `gain`."""
        expansions = (self.nodes, self.envelope, self.offset)
        each = [expansion.centers().tiles for expansion in expansions]
        ends = np.cumsum([0, *map(len, each)])
        tiles = np.concatenate(each, out=aligned_zeros((ends[-1], len(self.middle), WIDE)))
        weights = aligned_zeros((self.outputs, ends[-1] * WIDE))
        for start, expansion in zip(ends * WIDE, expansions, strict=False):
            weights[:, start : start + len(expansion.points)] = expansion.weights
        parts = np.column_stack([ends[:-1], ends[1:], [e.kernel.code for e in expansions]])
        vectors = np.array([*(e.scale for e in expansions), self.origin, self.middle])
        rest = map(doubles, (self.affine, self.transforms, self.signs))
        return tiles, weights, parts.astype(np.intp), vectors, *rest, self.gain

    def _scratch(self) -> Array:
        return np.empty((5, max(*self._packed[1].shape, len(self.middle))))

    def __call__(self, X: Array) -> Array:
        """Values with shape (queries, outputs), and no other memory that grows with the queries."""
        require_shapes(X.shape[1:] == self.middle.shape)
        out = np.empty((len(X), self.outputs))

        def work(rows: slice) -> None:
            _predict(doubles(X[rows]), *self._packed, self._scratch(), out[rows])  # type: ignore

        parallel(work, len(X), len(self.signs) * (20 + 0.15 * self._packed[0].size))
        return out

    def free_run(self, X: Array, y: Array, feedback: Array) -> None:
        """Predict the last `len(X)` rows of `y` in turn, feeding each back into `X`.

        A row of `feedback` names a column of `X`, and how many entries back in `y` its value lies.
        """
        past = y.size - len(X) * self.outputs
        require_shapes(X.shape[1:] == self.middle.shape and y.size == len(y) * self.outputs)
        require_shapes(past >= 0 and bool((feedback < [X.shape[1], past + 1]).all()))
        _free_run(X, *self._packed, self._scratch(), y.reshape(-1), feedback)  # type: ignore

    def images(self, X: Array) -> Iterator[tuple[Array, Array | None, float]]:
        """`X` under each transform, with the transform (None for the identity) and its sign."""
        yield X, None, 1.0
        for G, sign in zip(self.transforms[1:], self.signs[1:], strict=True):
            yield np.einsum("ij,nj->ni", G, X - self.origin) + self.origin, G, sign

    def affine_values(self, X: Array) -> Array:
        return self.affine[:, 0] + np.einsum("nk,ok->no", X - self.middle, self.affine[:, 1:])

    def gradient(self, X: Array) -> Array:
        """With shape (queries, outputs, inputs)."""
        out = np.zeros((len(X), self.outputs, len(self.middle)))
        nodes, envelope, offset = (e.centers() for e in (self.nodes, self.envelope, self.offset))
        for start in range(0, len(X), 2**14):
            rows = slice(start, start + 2**14)
            for z, G, sign in self.images(doubles(X[rows])):
                slope = nodes.gradient(z, self.nodes.weights) + self.affine[:, 1:]
                if len(envelope):
                    value = nodes.evaluate(z, self.nodes.weights) + self.affine_values(z)
                    slope += value[:, :, None] * envelope.gradient(z, self.envelope.weights)
                    height = self.gain * np.exp(envelope.evaluate(z, self.envelope.weights))
                    slope *= height[:, :, None]
                if len(offset):
                    slope += offset.gradient(z, self.offset.weights)
                out[rows] += sign * (slope if G is None else np.einsum("noi,ij->noj", slope, G))
        return out
