"""A fitted model as a function: its values, its gradient, and its free run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.compiling import require_shapes
from .._runtime.simd import WIDE, aligned_zeros
from .._runtime.threads import parallel
from .._runtime.types import Array
from ..basis.centers import Centers
from ..basis.kernels import KernelType
from .bounds import Bounds
from .embedding import Embedding
from .evaluation import SCRATCH_ROWS, advance, free_run, predict
from .maps import InputMap, OutputMap, table_of


def _fields_of(value: Any) -> dict[str, Any]:
    """What a pickle keeps: not the packed forms, which depend on the processor."""
    return {field.name: getattr(value, field.name) for field in fields(value)}


@dataclass(frozen=True, eq=False)
class Expansion:
    """`Σ weights φ(‖scale · (x − point)‖)`, with one row of weights for each output."""

    points: Array
    scale: Array
    kernel: KernelType
    weights: Array

    def __getstate__(self) -> dict[str, Any]:
        return _fields_of(self)

    @cached_property
    def _centers(self) -> Centers:
        return Centers(self.points, self.scale, self.kernel)

    def centers(self) -> Centers:
        return self._centers


@dataclass(frozen=True, eq=False)
class Network:
    """`f(x) = Σ sign · F(origin + G (x − origin))` over the transforms G, where

    `F(z) = gain · exp(envelope(z)) · (nodes(z) + affine @ [1, z − middle]) + offset(z)`.

    The inputs go through the `embedding` and then the `input_map` to give x. f goes back through
    the `output_map` and then the `bounds` to give the outputs. Any of those may be absent.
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
    input_map: InputMap | None = None
    output_map: OutputMap | None = None
    embedding: Embedding | None = None
    bounds: Bounds | None = None

    def __getstate__(self) -> dict[str, Any]:
        return _fields_of(self)

    @cached_property
    def inputs(self) -> int:
        if self.embedding is not None:
            return len(self.embedding.period)
        return len(self.middle if self.input_map is None else self.input_map.anchor)

    def embedded(self, X: Array) -> Array:
        return X if self.embedding is None else self.embedding(X)

    def mapped(self, X: Array) -> Array:
        E = self.embedded(X)
        return E if self.input_map is None else self.input_map(E)

    def inputs_of(self, Z: Array) -> Array:
        """The inputs that are `mapped` to `Z`, or nearest to it."""
        for mapping in self.input_map, self.embedding:
            Z = Z if mapping is None else mapping.back(Z)
        return Z

    def of_outputs(self, outputs: Array | list[int]) -> "Network":
        """The function of only these."""
        if len(outputs) == self.outputs == 1:
            return self
        nodes, envelope, offset = (
            replace(e, weights=e.weights[outputs]) for e in (self.nodes, self.envelope, self.offset)
        )
        return replace(
            self,
            nodes=nodes,
            affine=self.affine[outputs],
            envelope=envelope,
            offset=offset,
            output_map=self.output_map and OutputMap(*table_of(self.output_map)[:, outputs]),
            bounds=self.bounds and Bounds(*table_of(self.bounds)[:, outputs]),
        )

    def unmapped(self) -> "Network":
        """The function from mapped inputs to mapped outputs."""
        return replace(self, input_map=None, output_map=None, embedding=None, bounds=None)

    def around(self, inner: "Network") -> "Network":
        """`inner` between this network's maps."""
        maps: dict[str, Any] = {"input_map": self.input_map, "output_map": self.output_map}
        return replace(inner, embedding=self.embedding, bounds=self.bounds, **maps)

    def output_slopes(self, F: Array) -> Array:
        """Of the outputs, by the mapped ones `F`."""
        slopes = np.ones(F.shape) if self.output_map is None else self.output_map.slopes(F)
        if self.bounds is not None:
            slopes *= self.bounds.slopes(F if self.output_map is None else self.output_map.back(F))
        return slopes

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
        """As `evaluation.Packed`."""
        expansions, axes = (self.nodes, self.envelope, self.offset), len(self.middle)
        if self.nodes.scale.ndim == 2:  # then every tile holds its own scales
            scales = [np.broadcast_to(e.scale, e.points.shape) for e in expansions]
            each = [Centers(e.points, s, e.kernel) for e, s in zip(expansions, scales, strict=True)]
        else:
            each = [expansion.centers() for expansion in expansions]
        ends = np.cumsum([0, *(len(centers.tiles) for centers in each)])
        tiles = aligned_zeros((ends[-1], *each[0].tiles.shape[1:]))
        np.concatenate([centers.tiles for centers in each], out=tiles)
        weights = aligned_zeros((self.outputs, ends[-1] * WIDE))
        for start, expansion in zip(ends * WIDE, expansions, strict=False):
            weights[:, start : start + len(expansion.points)] = expansion.weights
        parts = np.column_stack([ends[:-1], ends[1:], [e.kernel.code for e in expansions]])
        vectors = np.array([*(centers.scale for centers in each), self.origin, self.middle])
        require_shapes(self.affine.shape[1] == 1 + axes)
        turn = None if self.input_map is None else self.input_map.turn
        rest: tuple[Any, ...] = (
            self.affine,
            self.transforms,
            self.signs,
            [self.gain],
            table_of(self.embedding),
            table_of(self.input_map),
            table_of(None) if turn is None else turn.T,
            table_of(self.output_map),
            table_of(self.bounds),
        )
        packed = [
            array.view()
            for array in (tiles, weights, parts.astype(np.intp), vectors, *map(doubles, rest))
        ]
        for array in packed:
            array.flags.writeable = False
        return tuple(packed)

    @cached_property
    def _largest_code(self) -> int:
        return max(self.nodes.kernel.code, self.envelope.kernel.code, self.offset.kernel.code)

    @cached_property
    def _width(self) -> int:
        coordinates = self.inputs if self.embedding is None else len(self.embedding.owners)
        return int(max(*self._packed[1].shape, len(self.middle), coordinates))

    def _scratch(self) -> Array:
        return np.empty((SCRATCH_ROWS, self._width))

    def __call__(self, X: Array) -> Array:
        """Values with shape (queries, outputs), and no other memory that grows with the queries."""
        require_shapes(X.shape[1:] == (self.inputs,))
        out = np.empty((len(X), self.outputs))
        if len(X) == 1:
            predict(doubles(X), self._packed, self._largest_code, self._scratch(), out)
            return out

        def work(rows: slice) -> None:
            predict(doubles(X[rows]), self._packed, self._largest_code, self._scratch(), out[rows])

        parallel(work, len(X), len(self.signs) * (20 + 0.15 * self._packed[0].size))
        return out

    def free_run(self, X: Array, Y: Array, ages: Array, feedback: Array) -> None:
        """Predict the rows of `Y` in turn, feeding each back into the first columns of `X`.

        `feedback` has the lag and the output of each such column. A lag reaches no further back
        than the row's entry of `ages`, and a row of negative age is skipped.
        """
        require_shapes(X.shape == (len(ages), self.inputs) and Y.shape == (len(X), self.outputs))
        require_shapes(len(feedback) <= self.inputs and bool((feedback[:, 1] < self.outputs).all()))
        free_run(X, self._packed, self._largest_code, self._scratch(), Y, ages, feedback)

    def stepper(self, past: Array, sources: Array) -> Callable[[], None]:
        """A function that fills in the outputs of `past[0]`, and then moves each row down by one.

        `past` is (lags, outputs and other signals), and `sources` has each input's place in it.
        """
        require_shapes(sources.shape == (self.inputs, 2) and past.shape[1] >= self.outputs)
        require_shapes(bool((sources < past.shape).all()))
        return partial(
            advance,
            past,
            sources,
            np.empty(self.inputs),
            self._packed,
            self._largest_code,
            self._scratch(),
        )

    def images(self, X: Array) -> Iterator[tuple[Array, Array | None, float]]:
        """`X` under each transform, with the transform (None for the identity) and its sign."""
        yield X, None, 1.0
        for G, sign in zip(self.transforms[1:], self.signs[1:], strict=True):
            yield np.einsum("ij,nj->ni", G, X - self.origin) + self.origin, G, sign

    def affine_values(self, X: Array) -> Array:
        return self.affine[:, 0] + np.einsum("nk,ok->no", X - self.middle, self.affine[:, 1:])

    def gradient(self, X: Array) -> Array:
        """With shape (queries, outputs, inputs)."""
        out, inner = np.empty((len(X), self.outputs, self.inputs)), self.unmapped()
        for start in range(0, len(X), 2**14):
            x = doubles(X[start : start + 2**14])
            slopes = self._unmapped_gradient(z := self.mapped(x))
            if self.input_map is not None:
                slopes = self.input_map.pulled(slopes, self.embedded(x))
            if self.embedding is not None:
                slopes = self.embedding.pulled(slopes, self.embedding(x))
            if self.output_map is not None or self.bounds is not None:
                slopes = slopes * self.output_slopes(inner(z))[:, :, None]
            out[start : start + 2**14] = slopes
        return out

    def _unmapped_gradient(self, Z: Array) -> Array:
        out = np.zeros((len(Z), self.outputs, len(self.middle)))
        nodes, envelope, offset = (e.centers() for e in (self.nodes, self.envelope, self.offset))
        for z, G, sign in self.images(Z):
            slope = nodes.gradient(z, self.nodes.weights) + self.affine[:, 1:]
            if len(envelope):
                value = nodes.evaluate(z, self.nodes.weights) + self.affine_values(z)
                slope += value[:, :, None] * envelope.gradient(z, self.envelope.weights)
                height = self.gain * np.exp(envelope.evaluate(z, self.envelope.weights))
                slope *= height[:, :, None]
            if len(offset):
                slope += offset.gradient(z, self.offset.weights)
            out += sign * (slope if G is None else np.einsum("noi,ij->noj", slope, G))
        return out
