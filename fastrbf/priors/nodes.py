"""Candidate terms. Each kind of prior knowledge wraps nodes and gives nodes back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, TypeAlias

import numpy as np

from .._checks import doubles
from .._jit import Array
from ..basis.centers import Centers, scale_of
from .network import Expansion, Network

# Takes the numbers of some nodes, and returns a new array with the values of each in a row.
Columns: TypeAlias = Callable[[Array], Array]


class Nodes(Protocol):
    def at(self, X: Array) -> Columns:
        """The nodes at the rows of `X`, to be computed a few at a time."""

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
    code: int

    def at(self, X: Array) -> Columns:
        # A radial function is symmetric, so the rows can play the centres.
        rows, count = Centers(X, scale_of(self.spread), self.code), len(self.affine)
        flat = self.affine[:, :1] + np.einsum("ak,nk->an", self.affine[:, 1:], X - self.middle)
        centers = np.concatenate([np.tile(self.middle, (count, 1)), self.centers])

        def columns(which: Array) -> Array:
            result = rows.matrix(centers[which])
            if (early := which < count).any():
                result[early] = flat[which[early]]
            return result

        return columns

    def take(self, which: Array) -> "PlainNodes":
        early = which < len(self.affine)
        centers = self.centers[which[~early] - len(self.affine)]
        return replace(self, affine=self.affine[which[early]], centers=centers)

    def combine(self, weights: Array) -> Network:
        count, inputs = len(self.affine), len(self.middle)
        scale = scale_of(self.spread)
        absent = Expansion(np.empty((0, inputs)), scale, self.code, np.empty((len(weights), 0)))
        return Network(
            nodes=Expansion(self.centers, scale, self.code, doubles(weights[:, count:])),
            affine=weights[:, :count] @ self.affine,
            middle=self.middle,
            envelope=absent,
            gain=1.0,
            offset=absent,
            transforms=np.eye(inputs)[None],
            signs=np.ones(1),
            origin=np.zeros(inputs),
        )
