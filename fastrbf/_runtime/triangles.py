"""Cholesky's factor and its inverse, for matrices that fit in the second cache.

On 200 rows, LAPACK reaches a quarter of the processor's speed, and a tuning spends most of its time
there. These loops compute four rows at a time, from sums that stay in registers.
"""

import math

from .compiling import inline
from .simd import LANES, WIDE, load, load_wide, splat_wide, store
from .types import Array
from .vectors import dot

PANEL = 4  # rows


@inline
def add_products(
    B: Array, i: int, j: int, factor: float, P: Array, Q: Array, first: int, last: int
) -> None:
    """`B += factor · P[first:last]ᵀ Q[first:last]`, on a panel of rows from i and a wide vector of
    columns from j."""
    i1, i2, i3 = min(i + 1, len(B) - 1), min(i + 2, len(B) - 1), min(i + 3, len(B) - 1)
    a = b = c = d = splat_wide(0.0)
    for k in range(first, last):
        q = load_wide(Q, (k, j))
        a, b, c, d = a + P[k, i] * q, b + P[k, i1] * q, c + P[k, i2] * q, d + P[k, i3] * q
    for row in range(i, i3 + 1):
        store(B, (row, j), load_wide(B, (row, j)) + factor * a)
        a, b, c = b, c, d


@inline
def _finish_row(B: Array, row: int, first: int, last: int, U: Array, factor: float) -> None:
    """A step of forward substitution with `Uᵀ`, on the columns `first:last` of `B`: take off the
    earlier rows of the panel, and multiply by the `factor`."""
    for j in range(first, last, LANES):
        entries = load(B, (row, j))
        for k in range(row - row % PANEL, row):
            entries -= U[k, row] * load(B, (k, j))
        store(B, (row, j), entries * factor)


@inline
def factorize(A: Array) -> bool:
    """Overwrite the upper triangle of `A` with U, where `A = UᵀU`. Return whether that exists.

    The triangle is read and written in whole vectors, which spill over the diagonal.
    """
    n = len(A)
    for i in range(0, n, PANEL):
        first = i - i % LANES
        for j in range(first, n, WIDE):
            add_products(A, i, j, -1.0, A, A, 0, i)
        for row in range(i, min(i + PANEL, n)):
            pivot = A[row, row]
            for k in range(i, row):
                pivot -= A[k, row] * A[k, row]
            if not pivot > 0:
                return False
            _finish_row(A, row, first, n, A, 1 / math.sqrt(pivot))
            A[row, row] = math.sqrt(pivot)
    return True


@inline
def solve(U: Array, b: Array) -> None:
    """Overwrite `b` with `(UᵀU)⁻¹ b`."""
    for i in range(len(b)):
        b[i] /= U[i, i]
        for j in range(i + 1, len(b), LANES):
            store(b, j, load(b, j) - b[i] * load(U, (i, j)))
    for i in range(len(b) - 1, -1, -1):
        b[i] = (b[i] - dot(U[i, i + 1 :], b[i + 1 :])) / U[i, i]


@inline
def invert_transposed(U: Array, M: Array) -> None:
    """Put the lower triangle `U⁻ᵀ` in `M`, which must hold zeros."""
    n = len(U)
    for i in range(0, n, PANEL):
        for j in range(0, i, WIDE):
            add_products(M, i, j, -1.0, U, M, j, i)
        for row in range(i, min(i + PANEL, n)):
            M[row, row] = 1.0
            _finish_row(M, row, 0, row + 1, U, 1 / U[row, row])
