"""Candidate terms. Each kind of prior knowledge wraps nodes and gives nodes back."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.types import Array
from ..basis.centers import Centers, scale_of
from ..basis.kernels import KernelType
from .network import Expansion, Network


@dataclass(frozen=True, eq=False)
class Columns:
    """Nodes at some rows, to be computed a few at a time, on any device.

    Node j is `left[j] @ right`, plus, from `first` on, `Σ height · φ(image, centers[j])` over the
    images of the rows. A radial function is symmetric, so the images play the part of centres.
    """

    centers: Array
    first: int
    images: tuple[Centers, ...]
    heights: tuple[Array | None, ...]  # None stands for ones
    left: Array
    right: Array
    scales: Array | None = None  # each node's own, in place of the images'

    def _radial(self, image: Centers, which: Array | slice) -> Array:
        if self.scales is None:
            return image.matrix(self.centers[which])
        return Centers(self.centers[which], self.scales[which], image.kernel).matrix(image.points).T

    def __call__(self, which: Array | slice) -> Array:
        """A new array with each of these nodes in a row."""
        left, result = self.left[which], self._radial(self.images[0], which)
        if self.heights[0] is not None:
            result *= self.heights[0]
        for image, height in zip(self.images[1:], self.heights[1:], strict=True):
            values = self._radial(image, which)
            result += values if height is None else values * height
        if left.any():
            result[left[:, : self.first].any(axis=1)] = 0.0
            touched = slice(np.flatnonzero(left.any(axis=1))[-1] + 1)
            result[touched] += left[touched] @ self.right
        return result

    def times(self, factor: Array) -> "Columns":
        """With each row scaled."""
        if (factor == 1).all():
            return self
        heights = tuple(factor if height is None else factor * height for height in self.heights)
        return replace(self, heights=heights, right=self.right * factor)


class Nodes(Protocol):
    @property
    def plain(self) -> "PlainNodes":
        """The nodes before any prior."""

    def at(self, X: Array) -> Columns:
        """The nodes at the rows of `X`."""

    def slopes(self, X: Array, directions: Array) -> Array:
        """(nodes, n): their derivatives at each row of `X`, along its row of `directions`."""

    def take(self, which: Array) -> "Nodes":
        """Only these nodes, given in ascending order."""

    def around(self, plain: "PlainNodes") -> "Nodes":
        """The same priors, built into other plain nodes."""

    def combine(self, weights: Array) -> Network:
        """The model with these weights (outputs, nodes), and whatever is known beforehand."""


def affine_terms(scales: Array, constant: bool) -> Array:
    """For `PlainNodes`: a constant if it is asked for, and then each input that has a scale,
    divided by that."""
    inputs = np.flatnonzero(scales)
    affine = np.zeros((constant + len(inputs), 1 + len(scales)))
    affine[: int(constant), 0] = 1.0
    affine[constant + np.arange(len(inputs)), 1 + inputs] = 1 / scales[inputs]
    return affine


@dataclass(frozen=True, eq=False)
class PlainNodes:
    """First the affine terms `affine @ [1, x − middle]`, then one radial node for each centre.

    The nodes share the widths `spread`, unless `widths` (centres, inputs) gives each its own.
    """

    affine: Array
    middle: Array
    centers: Array
    spread: Array
    kernel: KernelType
    widths: Array | None = None

    @property
    def plain(self) -> "PlainNodes":
        return self

    def around(self, plain: "PlainNodes") -> "PlainNodes":
        return plain

    def __len__(self) -> int:
        return len(self.affine) + len(self.centers)

    def at(self, X: Array) -> Columns:
        count = len(self.affine)
        centers = np.concatenate([np.tile(self.middle, (count, 1)), self.centers])
        flat = self.affine[:, :1] + np.einsum("ak,nk->an", self.affine[:, 1:], X - self.middle)
        rows = Centers(X, scale_of(self.spread), self.kernel)
        scales = None
        if self.widths is not None:
            scales = scale_of(np.concatenate([np.tile(self.spread, (count, 1)), self.widths]))
        return Columns(centers, count, (rows,), (None,), np.eye(len(centers), count), flat, scales)

    def slopes(self, X: Array, directions: Array) -> Array:
        scale = scale_of(self.spread if self.widths is None else self.widths)
        radial = Centers(self.centers, scale, self.kernel).slopes(X, directions)
        return np.vstack([self.affine[:, 1:] @ directions.T, radial.T])

    def take(self, which: Array) -> "PlainNodes":
        early = which < len(self.affine)
        radial = which[~early] - len(self.affine)
        widths = None if self.widths is None else self.widths[radial]
        return replace(
            self, affine=self.affine[which[early]], centers=self.centers[radial], widths=widths
        )

    def combine(self, weights: Array) -> Network:
        count, inputs = len(self.affine), len(self.middle)
        scale = scale_of(self.spread)
        absent = Expansion(np.empty((0, inputs)), scale, self.kernel, np.empty((len(weights), 0)))
        own = scale if self.widths is None else scale_of(self.widths)
        return Network(
            nodes=Expansion(self.centers, own, self.kernel, doubles(weights[:, count:])),
            affine=weights[:, :count] @ self.affine,
            middle=self.middle,
            envelope=absent,
            gain=1.0,
            offset=absent,
            transforms=np.eye(inputs)[None],
            signs=np.ones(1),
            origin=np.zeros(inputs),
        )


@dataclass(frozen=True, eq=False)
class WrappedNodes:
    """The base of nodes that build a prior into the `inner` ones."""

    inner: Nodes

    @property
    def plain(self) -> PlainNodes:
        return self.inner.plain

    def around(self, plain: PlainNodes) -> Self:
        return replace(self, inner=self.inner.around(plain))

    def take(self, which: Array) -> Self:
        return replace(self, inner=self.inner.take(which))
