"""LAPACK's Cholesky routines without the GIL, which SciPy's Python wrappers hold.

Matrices are C-ordered, and only their upper triangles count.
"""

import ctypes
import functools
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from .compiling import require_shapes
from .types import Array

_ONE_CALL = 5000  # rows that LAPACK takes about a third of a second over
_PANEL_WORK = 5e10  # floating-point operations
_SMALL_TRIANGLE = 100  # rows; OpenBLAS inverts a larger one at a fifth of the speed of its products


@functools.cache
def _routine(library: str, name: str, arguments: int) -> Any:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)


def _pointer(value: int | float | Array) -> Any:
    if not isinstance(value, np.ndarray):
        return ctypes.byref(
            ctypes.c_int(value) if isinstance(value, int) else ctypes.c_double(value)
        )
    is_dense = value.shape[-1] <= 1 or value.strides[-1] == 8
    require_shapes(value.dtype == np.float64 and value.flags.behaved and is_dense)
    return value.ctypes.data


def _call(library: str, name: str, flags: bytes, *arguments: int | float | Array) -> None:
    """Fortran sees the transpose, so its triangle is the lower one."""
    letters = [bytes([flag]) for flag in flags]
    _routine(library, name, len(flags) + len(arguments))(*letters, *map(_pointer, arguments))


def _lapack(name: str, flags: bytes, *arguments: int | Array) -> bool:
    """Whether it succeeded."""
    status = np.zeros(1)  # room for an integer of any width
    _call("lapack", name, flags, *arguments, status)
    return not status.view(np.int64)[0]


def _stride(A: Array) -> int:
    return max(A.strides[0] // 8, A.shape[1])


def factorize(A: Array) -> bool:
    """Overwrite `A` with U, where `A = UᵀU`; return whether it was positive definite.

    A large one goes by panels of rows, between which Ctrl-C can stop it.
    """
    n, stride = len(A), _stride(A)
    height = max(n, 1) if n <= _ONE_CALL else int(np.clip(2 * _PANEL_WORK / n**2, 64, 768))
    for top in range(0, n, height):
        panel, above = A[top : top + height, top:], A[:top, top:]
        rows, columns = panel.shape
        if top:
            sizes, factor = (columns, rows, top), (above, stride)
            _call("blas", "dgemm", b"NT", *sizes, -1.0, *factor, *factor, 1.0, panel, stride)
        if not _lapack("dpotrf", b"L", rows, panel, stride):
            return False
        if rest := columns - rows:
            _call("blas", "dtrsm", b"RLTN", rest, rows, 1.0, panel, stride, panel[:, rows:], stride)
    return True


def solved(factor: Array, rows: Array) -> Array:
    """`A⁻¹ b` for each row b, from the factor of `A`."""
    out, n = np.array(rows, order="C"), len(factor)
    require_shapes(out.shape[1] == n)
    _lapack("dpotrs", b"L", n, len(out), factor, _stride(factor), out, n)
    return out


def invert_triangle(U: Array) -> None:
    """In place, by halves: the inverse of `[[A, B], [0, C]]` is `[[A⁻¹, −A⁻¹ B C⁻¹], [0, C⁻¹]]`."""
    half, stride = len(U) // 2, _stride(U)
    if len(U) <= _SMALL_TRIANGLE:
        _lapack("dtrtri", b"LN", len(U), U, stride)
        return
    A, B, C = U[:half, :half], U[:half, half:], U[half:, half:]
    invert_triangle(A)
    invert_triangle(C)
    _call("blas", "dtrmm", b"RLNN", len(C), half, -1.0, A, stride, B, stride)
    _call("blas", "dtrmm", b"LLNN", len(C), half, 1.0, C, stride, B, stride)
