"""Any number of rows as one triangular matrix that poses the same least-squares problem."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from .._runtime.types import Array
from ..priors.network import Network
from ..priors.nodes import Nodes
from .rows import Rows
from .sample import JITTER, relative_weights

_PIECE = 2**22  # entries of the design matrix held at once


def stacked(R: Array, B: Array, triangular: bool = True) -> Array:
    """The triangular factor of the triangle `R` on top of `B`. Both may be overwritten."""
    if not R.size:
        return R
    rows = len(B) if triangular else 0
    return lapack.dtpqrt(rows, min(len(R), 48), R, B, overwrite_a=True, overwrite_b=True)[0]


def upper_root(A: Array) -> Array:
    """The Cholesky factor of a semidefinite upper triangle, with the least jitter that works."""
    diagonal = A.diagonal() + 1e-280
    for jitter in JITTER * 10.0 ** np.arange(14):
        shifted = np.array(A, order="F")
        np.fill_diagonal(shifted, diagonal * (1 + jitter))
        root, failed = lapack.dpotrf(shifted, overwrite_a=True)
        if not failed:
            break
    return root


class Summary(NamedTuple):
    """Of the weighted nodes and then the targets: their Gram matrix, or its triangular root."""

    matrix: Array
    rows: int


@dataclass(frozen=True, eq=False)
class Summarizer:
    """Fits `(Y − baseline(X)) / units`. A Gram matrix takes half the work of a QR factorisation,
    and keeps half the digits."""

    nodes: Nodes
    count: int
    baseline: Network
    units: Array
    gram: bool
    typical: float

    def block(self, X: Array, Y: Array, weights: Array) -> Summary:
        size, weights = self.count + len(self.units), relative_weights(weights, self.typical)
        matrix, step = np.zeros((size, size), order="F"), max(256, _PIECE // size)
        # Spare nodes make room for the targets, which saves copying the piece.
        which = np.minimum(np.arange(size), self.count - 1)
        for start in range(0, len(X), step):
            rows = slice(start, start + step)
            piece = self.nodes.at(X[rows])(which)
            piece[self.count :] = ((Y[rows] - self.baseline(X[rows])) / self.units).T
            if (weights[rows] != 1).any():
                piece *= np.sqrt(weights[rows])
            if self.gram:
                matrix = blas.dsyrk(1.0, piece.T, 1.0, matrix, trans=1, overwrite_c=True)
            else:
                matrix = stacked(matrix, piece.T, triangular=False)
        return Summary(matrix, int(np.count_nonzero(weights)))

    def merge(self, a: Summary, b: Summary) -> Summary:
        both = a.matrix + b.matrix if self.gram else stacked(a.matrix.copy("F"), b.matrix.copy("F"))
        return Summary(both, a.rows + b.rows)

    def __call__(self, rows: Rows, on_block: Callable[[], object]) -> tuple[Array, int]:
        """The triangle, and the number of rows that have weight."""
        matrix, count = rows.reduce(self.block, self.merge, on_block)
        if not np.isfinite(matrix).all():
            raise ValueError(
                "`X` or `y` has a value so far from the rest that its square overflows. If it "
                "stands for a missing one, remove its row."
            )
        return upper_root(matrix) if self.gram else matrix, count
