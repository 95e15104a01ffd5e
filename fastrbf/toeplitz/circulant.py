"""Conjugate gradients with a circulant preconditioner, for one well-conditioned solve.

The matrix is a corner of a circulant one. If that one's eigenvalues are positive, they prove that
it is definite and bound its condition number. Every second one gives the preconditioner (R. Chan
1989). The steps are in single precision, whose FFTs are twice as fast, and the residuals in double.
"""

import numpy as np
from scipy import fft

from .._runtime.types import Array
from .matrix import UnitToeplitz
from .refinement import GOAL

_MOST_CONDITION = 1e4  # so that single precision gains three digits or more in a round
_GAIN = 5e-6  # of a round; three of them reach rounding
_MOST_STEPS = 8  # in a round; a factorisation costs less than more would
_MOST_ROUNDS = 5


def _circulant(spectrum: Array, size: int, x: Array) -> Array:
    transform = fft.rfft(x, size)
    transform *= spectrum
    return fft.irfft(transform, size, overwrite_x=True)[: len(x)]


def _round(matrix: UnitToeplitz, residual: Array, gain: float) -> Array | None:
    """The correction for a `residual` of size 1, which is overwritten."""
    size, spectrum = matrix.spectrum[0], matrix.spectrum[1].astype(np.float32)
    half = size // 2 if size >= 2 * matrix.n else size  # a narrow band's circulant is short already
    inverse = 1 / spectrum[:: size // half]
    x, direction, fit = np.zeros_like(residual), np.zeros_like(residual), 1.0
    for step in range(1, _MOST_STEPS + 1):
        rough = _circulant(inverse, half, residual)
        fit, before = _dot(residual, rough), fit
        direction *= fit / before
        direction += rough
        image = _circulant(spectrum, size, direction)
        length = fit / _dot(direction, image)
        x += length * direction
        residual -= length * image
        if (left := float(np.abs(residual).max())) <= gain:
            return x
        if step >= 3 and left > _GAIN ** (step / (_MOST_STEPS + 2)):
            break
    return None


def by_gradients(matrix: UnitToeplitz, b: Array) -> Array | None:
    """The solution for `b` (n,), with a backward error at rounding level. None as soon as it is
    clear that a factorisation would be faster, or is needed to judge the matrix."""
    spectrum, peak = matrix.spectrum[1], float(np.abs(b).max())
    if not (1e-100 < peak < 1e100 and spectrum.max() < _MOST_CONDITION * spectrum.min()):
        return None
    x, residual, left, goal = np.zeros(len(b)), b, peak, 0.0
    for _ in range(_MOST_ROUNDS):
        change = _round(matrix, (residual / left).astype(np.float32), max(_GAIN, goal / left / 2))
        if change is None:
            break
        x += np.float64(left) * change
        residual = b - matrix.product(x[None])[0]
        left, goal = (
            float(np.abs(residual).max()),
            2 * GOAL * (matrix.norm * np.abs(x).max() + peak),
        )
        if left <= goal:
            return x
    return None


def _dot(a: Array, b: Array) -> float:
    """Without BLAS, whose threads would take longer to wake."""
    return float(np.einsum("n,n->", a, b))
