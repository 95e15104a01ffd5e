"""Dense factorisations that LAPACK does not offer in one call."""

import numpy as np
from scipy.linalg import lapack, solve_triangular

from .types import Array

# The one policy for rounding: a covariance's diagonal grows by this share, which is above what
# rounding takes from its pivots, and then by ten times as much until Cholesky succeeds.
JITTER = 1e-13
JITTERS = JITTER * 10.0 ** np.arange(14)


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
