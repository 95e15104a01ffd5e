"""SciPy's ways to give a Toeplitz matrix."""

from typing import Any

import numpy as np

from .._inputs.arrays import numeric, require_finite
from .._inputs.rounding import precision_of
from .._runtime.types import Array


def first_columns(c_or_cr: Any) -> Array:
    """The first column (..., n) of each matrix, as a new array that is complex only if need be."""
    is_pair = isinstance(c_or_cr, tuple) and len(c_or_cr) == 2 and np.ndim(c_or_cr[0]) > 0
    given = numeric(c_or_cr[0] if is_pair else c_or_cr, "c", allow_complex=True)
    if not given.ndim or not given.shape[-1]:
        raise ValueError(
            f"`c` must be the matrix's first column, a non-empty vector; got shape {given.shape}."
        )
    require_finite(given, "c")
    c = np.array(given, complex if given.dtype.kind == "c" else float, order="C")
    if not is_pair and c.dtype.kind == "f":
        return c
    mirrored, precision = c, precision_of(given)
    if is_pair:
        r = numeric(c_or_cr[1], "r", allow_complex=True)
        if r.shape[-1:] != c.shape[-1:]:
            raise ValueError(f"`c` and `r` must be of one length; got {c.shape} and {r.shape}.")
        require_finite(r[..., 1:], "r")  # SciPy ignores r[0]
        c, mirrored = np.broadcast_arrays(c, r.conj())
        c, precision = c.copy(), max(precision, precision_of(r))
    rounding = 4 * precision * np.abs(c[..., :1])
    if (np.abs(c - mirrored)[..., 1:] > rounding).any() or (
        np.abs(c[..., :1].imag) > rounding
    ).any():
        raise ValueError(
            "The matrix is not symmetric or Hermitian: `c[0]` must be real, and `r` the conjugate "
            "of `c`. For any other Toeplitz matrix, use `scipy.linalg.solve_toeplitz`."
        )
    c[..., 0] = c[..., 0].real
    return c if c.imag.any() else c.real.copy()
