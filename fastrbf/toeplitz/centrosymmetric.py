"""Dense products with a matrix that is symmetric about both diagonals, in half the operations.

Such a matrix maps mirror-even vectors to even ones and odd to odd, so it acts as two matrices of
half its order. A symmetric Toeplitz matrix is one, and so is its inverse.
"""

import numpy as np

from .._runtime.types import Array


def prefer_dense(n: int, sides: int) -> bool:
    """Whether a matrix product beats FFTs for this many right-hand sides."""
    return n <= 64 or (n <= 1024 and 64 * sides >= n)


def _fold(columns: Array) -> Array:
    """Twice the even and the odd part of each column, down to its middle."""
    half = (len(columns) + 1) // 2
    top, bottom = columns[:half], columns[::-1][:half]
    parts = np.empty((2, *top.shape))
    np.add(top, bottom, out=parts[0])
    np.subtract(top, bottom, out=parts[1])
    return parts


class Centrosymmetric:
    """Made from the left half of its columns, with the middle one if there is one."""

    def __init__(self, left: Array) -> None:
        self._halves = _fold(left)
        self._halves *= 0.5
        if len(left) % 2:
            self._halves[:, :, -1] *= 0.5  # folding counts the middle entry twice

    def product(self, rows: Array) -> Array:
        """For vectors in rows. It is fastest where they are the transpose of C-ordered columns."""
        parts = _fold(rows.T)
        even, odd = self._halves @ parts
        n, half = rows.shape[1], len(even)
        out = parts.reshape(2 * half, len(rows))[:n]
        np.add(even, odd, out=out[:half])
        np.subtract(even, odd, out=out[::-1][:half])
        return out.T
