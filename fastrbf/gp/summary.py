"""Any number of rows as one triangular matrix that poses the same least-squares problem."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.linalg import blas

from .._inputs.arrays import doubles
from .._runtime.factorizations import stacked_factor, upper_cholesky
from .._runtime.types import Array
from ..data.sample import Sample
from ..network.network import Network
from ..network.nodes import Nodes

# `source(leaf, merge)` calls `leaf` on each block of the training rows, as a sample, and merges
# the results in pairs.
Source: TypeAlias = Callable[[Callable[[Sample], Any], Callable[[Any, Any], Any]], Any]

_PIECE = 2**20  # entries of the design held at once; the allocator would not reuse many more
_GRAM_NOISE = 1e-4  # below this share of the signal, a Gram matrix's rounding would show in a fit


class Summary(NamedTuple):
    """Of the weighted design and then the targets: their Gram matrix, or its triangular root."""

    matrix: Array
    is_gram: bool
    observations: int

    @property
    def triangle(self) -> Array:
        """A new array."""
        return upper_cholesky(self.matrix) if self.is_gram else self.matrix.copy("F")

    def merged(self, other: "Summary") -> "Summary":
        observations = self.observations + other.observations
        if self.is_gram and other.is_gram:
            return Summary(self.matrix + other.matrix, True, observations)
        return Summary(stacked_factor(self.triangle, other.triangle), False, observations)


@dataclass(frozen=True, eq=False)
class Summarizer:
    """For fitting what the `baseline` leaves of the targets, over their `units`, by the `nodes`.

    A slope counts `slope_weight` times as much as a value. `noise` is the least share of the signal
    that a value's noise may be: a Gram matrix takes half the work of a QR factorisation, but keeps
    half the digits, so it serves only where noise hides its rounding.
    """

    nodes: Nodes
    baseline: Network
    units: Array
    slope_weight: float
    noise: float

    def _pieces(self, sample: Sample) -> Iterator[tuple[Array, Array]]:
        """A few rows of the problem at a time, as columns, and their weights."""
        terms, outputs = len(self.nodes.plain), self.baseline.outputs
        step = max(256, _PIECE // (terms + outputs))
        # Spare nodes make room for the targets, which saves copying the piece.
        which = np.minimum(np.arange(terms + outputs), terms - 1)
        for start in range(0, len(sample.values.Y), step):
            point, Y, weights = sample.values.take(slice(start, start + step))
            piece = doubles(self.nodes.at(sample.X[point])(which))
            piece[terms:] = ((Y - self.baseline(sample.X[point])) / self.units).T
            yield piece, weights
        for start in range(0, len(sample.slopes.Y), step):
            _, X, directions, Y, weights, _ = sample.slopes.take(slice(start, start + step))
            Y = Y - np.einsum("nok,nk->no", self.baseline.gradient(X), directions)
            yield (
                np.vstack([self.nodes.slopes(X, directions), (Y / self.units).T]),
                self.slope_weight * weights,
            )

    def suits_gram(self, sample: Sample) -> bool:
        weights = np.append(sample.values.weights, self.slope_weight * sample.slopes.weights)
        return bool(self.noise * len(weights) >= _GRAM_NOISE * weights.sum())

    def __call__(self, sample: Sample) -> Summary:
        size, is_gram = len(self.nodes.plain) + self.baseline.outputs, self.suits_gram(sample)
        matrix = np.zeros((size, size), order="F")
        for piece, own_weights in self._pieces(sample):
            if (own_weights != 1).any():
                piece *= np.sqrt(own_weights)
            if is_gram:
                matrix = blas.dsyrk(1.0, piece.T, 1.0, matrix, trans=1, overwrite_c=True)
            else:
                matrix = stacked_factor(matrix, piece.T, triangular=False)
        if not np.isfinite(matrix).all():
            raise ValueError(
                "`X` or `y` has a value so far from the rest that its square overflows. If it "
                "stands for a missing one, remove its row."
            )
        return Summary(matrix, is_gram, len(sample.values.Y) + len(sample.slopes.Y))
