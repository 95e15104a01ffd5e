"""LAPACK's Cholesky routines without the GIL, which SciPy's Python wrappers hold.

Matrices are C-ordered, and only their lower triangles count.
"""

import ctypes
import functools
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from .compiling import require_shapes
from .types import Array


@functools.cache
def _routine(name: str, arguments: int) -> Any:
    address = get_cython_function_address("scipy.linalg.cython_lapack", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


def _call(name: str, *arguments: int | Array, flags: bytes = b"U") -> bool:
    """Fortran sees the transpose, so its triangle is the upper one."""
    arrays = [a for a in arguments if isinstance(a, np.ndarray)]
    require_shapes(all(a.dtype == np.float64 and a.flags.carray for a in arrays))
    status = ctypes.c_int()
    pointers = [
        a.ctypes.data if isinstance(a, np.ndarray) else ctypes.byref(ctypes.c_int(a))
        for a in arguments
    ]
    letters = [bytes([flag]) for flag in flags]
    _routine(name, len(flags) + len(arguments) + 1)(*letters, *pointers, ctypes.byref(status))
    return status.value == 0


def factorize(A: Array) -> bool:
    """Overwrite `A` with its Cholesky factor; return whether it was positive definite."""
    return _call("dpotrf", len(A), A, len(A))


def solved(factor: Array, rows: Array) -> Array:
    """`A⁻¹ b` for each row b, from the factor of `A`."""
    out, n = np.array(rows, order="C"), len(factor)
    require_shapes(out.shape[1] == n)
    _call("dpotrs", n, len(out), factor, n, out, n)
    return out


def invert(factor: Array) -> None:
    """Overwrite the factor of `A` with the lower triangle of `A⁻¹`."""
    _call("dpotri", len(factor), factor, len(factor))


def invert_triangle(factor: Array) -> Array:
    """Overwrite a factor with its own inverse, with zeros above the diagonal, and return it."""
    _call("dtrtri", len(factor), factor, len(factor), flags=b"UN")
    factor *= np.tri(len(factor), dtype=bool)
    return factor
