"""Conjugate gradients with a circulant preconditioner, for one well-conditioned solve.

The matrix is a corner of a circulant one. If that one's eigenvalues are positive, they prove that
it is definite and bound its condition number. The same corner of its inverse is the preconditioner.
The steps are in single precision, whose FFTs are twice as fast, and the residuals in double.
"""

import numpy as np
from scipy import fft

from .._runtime.types import Array
from .matrix import UnitToeplitz
from .refinement import GOAL

_MOST_CONDITION = 1e4  # so that single precision gains three digits or more at a time
_TRUSTED = 1e-5  # the fall after which the iteration's own residual is replaced by the true one
_PROMISING = 1e-4  # the residual after three steps from which the rest take too long
_MOST_STEPS = 12  # a factorisation costs about as much


def _circulant(spectrum: Array, size: int, x: Array) -> Array:
    transform = fft.rfft(x, size)
    transform *= spectrum
    return fft.irfft(transform, size, overwrite_x=True)[: len(x)]


def by_gradients(matrix: UnitToeplitz, b: Array) -> Array | None:
    """The solution for `b` (n,), with a backward error at rounding level. None as soon as it is
    clear that a factorisation would be faster, or is needed to judge the matrix."""
    (size, spectrum), peak = matrix.spectrum, float(np.abs(b).max())
    if not (1e-100 < peak < 1e100 and spectrum.max() < _MOST_CONDITION * spectrum.min()):
        return None
    spectrum, n = spectrum.astype(np.float32), len(b)
    inverse = 1 / spectrum
    x, unit, goal, energy = np.zeros(n), peak, 0.0, 1.0
    residual, (change, direction, image) = (
        (b / unit).astype(np.float32),
        np.zeros((3, n), np.float32),
    )
    for step in range(1, _MOST_STEPS + 1):
        rough = _circulant(inverse, size, residual)
        direction *= -_dot(rough, image) / energy
        direction += rough
        image = _circulant(spectrum, size, direction)
        energy = _dot(direction, image)
        length = _dot(direction, residual) / energy
        change += length * direction
        residual -= length * image
        if (left := float(np.abs(residual).max())) <= max(_TRUSTED, goal / unit / 2):
            x += np.float64(unit) * change
            true = b - matrix.product(x[None])[0]
            unit, goal = (
                float(np.abs(true).max()),
                2 * GOAL * (matrix.norm * np.abs(x).max() + peak),
            )
            if unit <= goal:
                return x
            residual, change[:] = (true / unit).astype(np.float32), 0.0
        elif step == 3 and left * unit > _PROMISING * peak:
            break
    return None


def _dot(a: Array, b: Array) -> float:
    """Without BLAS, whose threads would take longer to wake."""
    return float(np.einsum("n,n->", a, b))
