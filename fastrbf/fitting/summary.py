"""Any number of rows as one triangular matrix that poses the same least-squares problem."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from .._inputs.arrays import doubles
from .._runtime.factorizations import stacked_factor
from .._runtime.types import Array
from ..data.rows import Drawn, Rows
from ..data.sample import relative_weights
from ..gp import upper_cholesky
from ..network.network import Network
from ..network.nodes import Nodes
from .sampling import Maps
from .sanity import refuse_outside

GRAM_NOISE = 1e-4  # below this noise ratio, a Gram matrix's rounding would show in the fit
_PIECE = 2**22  # entries of the design matrix held at once


class Summary(NamedTuple):
    """Of the weighted nodes and then the targets: their Gram matrix, or its triangular root."""

    matrix: Array
    rows: int


@dataclass(frozen=True, eq=False)
class Summarizer:
    """Fits `(Y − baseline(X)) / units`. A Gram matrix takes half the work of a QR factorisation,
    and keeps half the digits. Rows outside `box` (2, inputs), if there is one, are refused."""

    nodes: Nodes
    count: int
    baseline: Network
    units: Array
    gram: bool
    typical: float
    maps: Maps
    box: Array | None

    def block(self, drawn: Drawn) -> Summary:
        if self.box is not None:
            refuse_outside(drawn, self.box)
        X, Y, weights, _ = self.maps.applied(drawn)
        size, weights = self.count + len(self.units), relative_weights(weights, self.typical)
        matrix, step = np.zeros((size, size), order="F"), max(256, _PIECE // size)
        # Spare nodes make room for the targets, which saves copying the piece.
        which = np.minimum(np.arange(size), self.count - 1)
        for start in range(0, len(X), step):
            rows = slice(start, start + step)
            piece = doubles(self.nodes.at(X[rows])(which))
            piece[self.count :] = ((Y[rows] - self.baseline(X[rows])) / self.units).T
            if (weights[rows] != 1).any():
                piece *= np.sqrt(weights[rows])
            if self.gram:
                matrix = blas.dsyrk(1.0, piece.T, 1.0, matrix, trans=1, overwrite_c=True)
            else:
                matrix = stacked_factor(matrix, piece.T, triangular=False)
        return Summary(matrix, int(np.count_nonzero(weights)))

    def merge(self, a: Summary, b: Summary) -> Summary:
        both = (
            a.matrix + b.matrix
            if self.gram
            else stacked_factor(a.matrix.copy("F"), b.matrix.copy("F"))
        )
        return Summary(both, a.rows + b.rows)

    def __call__(
        self, rows: Rows, on_block: Callable[[], object]
    ) -> tuple[Array, Array | None, int]:
        """The triangle; the Gram matrix, if it came from one; and the number of rows that have
        weight."""
        matrix, count = rows.reduce(self.block, self.merge, on_block)
        if not np.isfinite(matrix).all():
            raise ValueError(
                "`X` or `y` has a value so far from the rest that its square overflows. If it "
                "stands for a missing one, remove its row."
            )
        return (upper_cholesky(matrix), matrix, count) if self.gram else (matrix, None, count)
