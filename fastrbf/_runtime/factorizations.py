"""Dense factorisations that LAPACK does not offer in one call."""

import numpy as np
from scipy.linalg import blas, lapack

from .types import Array

_ONE_CALL = 5000  # rows that LAPACK takes about a third of a second over
_PANEL_WORK = 5e10  # floating-point operations


def cholesky_in_place(A: Array) -> bool:
    """Overwrite the lower triangle of the Fortran-ordered `A`; return whether it is definite.

    A large one goes by panels, between which Ctrl-C can stop it.
    """
    n = len(A)
    if n <= _ONE_CALL:
        return not lapack.dpotrf(A, lower=True, overwrite_a=True, clean=False)[1]
    width = int(np.clip(2 * _PANEL_WORK / n**2, 64, 768))
    for j in range(0, n, width):
        panel = A[j:, j : j + width]
        size = panel.shape[1]
        panel -= (A[j : j + size, :j] @ A[j:, :j].T).T
        panel[:size], failed = lapack.dpotrf(panel[:size], lower=True)
        if failed:
            return False
        if len(panel) > size:
            panel[size:] = blas.dtrsm(1.0, panel[:size], panel[size:], side=1, lower=1, trans_a=1)
    return True


def stacked_factor(R: Array, B: Array, triangular: bool = True) -> Array:
    """The QR triangle of the triangle `R` (n, n) on top of `B` (m, n). Both may be overwritten."""
    if not R.size:
        return R
    rows = len(B) if triangular else 0
    return lapack.dtpqrt(rows, min(len(R), 48), R, B, overwrite_a=True, overwrite_b=True)[0]
