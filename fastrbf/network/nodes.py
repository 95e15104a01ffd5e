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

    def __call__(self, which: Array | slice) -> Array:
        """A new array with each of these nodes in a row."""
        centers, left = self.centers[which], self.left[which]
        result = self.images[0].matrix(centers)
        if self.heights[0] is not None:
            result *= self.heights[0]
        for image, height in zip(self.images[1:], self.heights[1:], strict=True):
            result += image.matrix(centers) if height is None else image.matrix(centers) * height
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

    def take(self, which: Array) -> "Nodes":
        """Only these nodes, given in ascending order."""

    def combine(self, weights: Array) -> Network:
        """The model with these weights (outputs, nodes), and whatever is known beforehand."""


@dataclass(frozen=True, eq=False)
class PlainNodes:
    """First the affine terms `affine @ [1, x − middle]`, then one radial node for each centre."""

    affine: Array
    middle: Array
    centers: Array
    spread: Array
    kernel: KernelType

    @property
    def plain(self) -> "PlainNodes":
        return self

    def at(self, X: Array) -> Columns:
        count = len(self.affine)
        centers = np.concatenate([np.tile(self.middle, (count, 1)), self.centers])
        flat = self.affine[:, :1] + np.einsum("ak,nk->an", self.affine[:, 1:], X - self.middle)
        rows = Centers(X, scale_of(self.spread), self.kernel)
        return Columns(centers, count, (rows,), (None,), np.eye(len(centers), count), flat)

    def take(self, which: Array) -> "PlainNodes":
        early = which < len(self.affine)
        centers = self.centers[which[~early] - len(self.affine)]
        return replace(self, affine=self.affine[which[early]], centers=centers)

    def combine(self, weights: Array) -> Network:
        count, inputs = len(self.affine), len(self.middle)
        scale = scale_of(self.spread)
        absent = Expansion(np.empty((0, inputs)), scale, self.kernel, np.empty((len(weights), 0)))
        return Network(
            nodes=Expansion(self.centers, scale, self.kernel, doubles(weights[:, count:])),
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

    def take(self, which: Array) -> Self:
        return replace(self, inner=self.inner.take(which))
