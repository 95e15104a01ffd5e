"""The inverse of a Toeplitz matrix, which its first column determines (Gohberg and Semencul).

With x that column, `x₀ T⁻¹ = L(x) L(x)ᵀ − L(y) L(y)ᵀ`, where `L` makes a lower triangular Toeplitz
matrix and `y = [0, xₙ₋₁, …, x₁]`. For a complex matrix, y and the transposes are conjugated.
"""

from functools import cached_property

import numpy as np
from scipy import fft

from .._runtime.compiling import compiled
from .._runtime.simd import (
    LANES,
    absolute,
    flush_subnormals,
    load,
    restore_subnormals,
    splat,
    store,
    total,
)
from .._runtime.types import Array, In2, Out1, Out2
from .centrosymmetric import Centrosymmetric, prefer_dense
from .fourier import transforms


@compiled
def _columns(xy: In2, diagonals: Out1, first: int, out: Out2, norms: Out2) -> None:
    """Columns of the inverse, each from the last, and their sums of magnitudes and of squares.

    `diagonals` holds the running sum along each diagonal. `out` may have no rows.
    """
    flags = flush_subnormals()
    n = xy.shape[1]
    for j in range(first, first + len(norms)):
        column, xj, yj = diagonals[n - j : 2 * n - j], xy[0, j], xy[1, j]
        sizes = squares = splat(0.0)
        for i in range(0, n, LANES):
            entry = load(column, i) + (xj * load(xy, (0, i)) - yj * load(xy, (1, i)))
            store(column, i, entry)
            if len(out):
                store(out, (j, i), entry)
            sizes += absolute(entry)
            squares += entry * entry
        norms[j - first, 0], norms[j - first, 1] = total(sizes), total(squares)
    restore_subnormals(flags)


def _generators(x: Array) -> Array:
    return np.array([x, np.append(0.0, x[:0:-1].conj())]) / np.sqrt(x[0].real)


def _complex_norms(xy: Array, norms: Array) -> None:
    """As `_columns` gives them."""
    n = xy.shape[1]
    diagonals = np.zeros(2 * n, complex)
    for j in range(len(norms)):
        column = diagonals[n - j : 2 * n - j]
        column += xy[0, j].conj() * xy[0] - xy[1, j].conj() * xy[1]
        sizes = np.abs(column)
        norms[j] = sizes.sum(), np.square(sizes).sum()


def inverse_norms(x: Array) -> tuple[float, float]:
    """The 1-norm and the Frobenius norm of the inverse whose first column is `x`."""
    full = len(x)
    # Where x dies away, the columns far from both ends are all alike.
    n = min(full, 4 * (np.flatnonzero(np.abs(x) > 1e-20 * x[0].real)[-1] + 1))
    xy, diagonals, norms = _generators(x[:n]), np.zeros(2 * n), np.empty(((n + 1) // 2, 2))
    step = max(1, 2**27 // n)
    if x.dtype.kind == "c":
        _complex_norms(xy, norms)
    else:
        for first in range(0, len(norms), step):
            _columns(xy, diagonals, first, np.empty((0, 0)), norms[first : first + step])
    squares = 2 * norms[:, 1].sum() + (full - 2 * len(norms)) * norms[-1, 1]
    return float(norms[:, 0].max()), float(np.sqrt(squares))


class Inverse:
    """Made from the predictor and the prediction errors."""

    def __init__(self, predictor: Array, pivots: Array) -> None:
        self.logdet = float(np.log(pivots).sum())
        self._first_column = predictor / pivots[-1]
        self._xy = _generators(self._first_column)
        self._size = fft.next_fast_len(2 * len(pivots) - 1, real=True)

    @cached_property
    def _dense(self) -> Centrosymmetric:
        n = self._xy.shape[1]
        top = np.empty(((n + 1) // 2, n))
        _columns(self._xy, np.zeros(2 * n), 0, top, np.empty((len(top), 2)))
        return Centrosymmetric(top.T)

    @cached_property
    def _spectra(self) -> Array:
        return transforms(self._xy)[0](self._xy, self._size)[:, None]

    def norms(self) -> tuple[float, float]:
        """The 1-norm and the Frobenius norm."""
        return inverse_norms(self._first_column)

    def solve(self, B: Array) -> Array:
        """For right-hand sides in rows."""
        sides, n = B.shape
        if self._xy.dtype.kind == "f" and prefer_dense(n, sides):
            return self._dense.product(B)
        forward, back = transforms(self._xy)
        halfway = back(self._spectra.conj() * forward(B, self._size), self._size)[..., :n]
        plus, minus = self._spectra * forward(halfway, self._size)
        return back(plus - minus, self._size)[:, :n]
