"""Dense factorisations that LAPACK does not offer in one call."""

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from .types import Array

# The one policy for rounding: a covariance's diagonal grows by this share, which is above what
# rounding takes from its pivots, and then by ten times as much until Cholesky succeeds.
JITTER = 1e-13
JITTERS = JITTER * 10.0 ** np.arange(14)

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


def upper_cholesky(A: Array) -> Array:
    """`R` with `RᵀR = A`, from the upper triangle of a semidefinite matrix."""
    diagonal = A.diagonal() + 1e-280
    for jitter in JITTERS:
        shifted = np.array(A, order="F")
        np.fill_diagonal(shifted, diagonal * (1 + jitter))
        root, failed = lapack.dpotrf(shifted, overwrite_a=True)
        if not failed:
            break
    return root


def quadratic_form(root: Array, columns: Array) -> Array:
    """`pᵀ (RᵀR)⁻¹ p` for each column p. With the `root` of a covariance and columns of covariances,
    it is the variance that knowing those points explains."""
    return np.square(solve_triangular(root, columns, trans="T", check_finite=False)).sum(axis=0)
