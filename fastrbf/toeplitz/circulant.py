"""Conjugate gradients with a circulant preconditioner, for one well-conditioned solve.

The matrix is a corner of a circulant one. If that one's eigenvalues are positive, they prove that
it is definite and bound its condition number. The same corner of its inverse is the preconditioner.
The steps are in single precision, whose FFTs are twice as fast, and the residuals in double.
"""

import numpy as np

from .._runtime.types import Array
from .fourier import FourStep
from .matrix import UnitToeplitz
from .refinement import GOAL

_MOST_CONDITION = 1e4  # so that single precision gains three digits or more at a time
_TRUSTED = 1e-5  # the fall after which the iteration's own residual is replaced by the true one
_MOST_STEPS = 24  # a factorisation costs about as much


def by_gradients(matrix: UnitToeplitz, b: Array) -> Array | None:
    """The solution for `b` (n,), with a backward error at rounding level. None if a factorisation
    would be faster, or is needed to judge the matrix."""
    n, peak = len(b), float(np.abs(b).max())
    double = FourStep.of(n + matrix.band)
    exact = 2 * double.forward(matrix.column).real - matrix.column[0]
    if not (1e-100 < peak < 1e100 and exact.max() < _MOST_CONDITION * exact.min()):
        return None
    single, spectrum = double.in_single_precision(), exact.astype(np.float32)
    inverse = 1 / spectrum
    x, unit, goal, energy = np.zeros(n), peak, 0.0, 1.0
    residual = (b / unit).astype(np.float32)
    change, direction, image = np.zeros((3, n), np.float32)
    for _ in range(_MOST_STEPS):
        rough = single.convolved(inverse, residual)
        direction *= -_dot(rough, image) / energy
        direction += rough
        image = single.convolved(spectrum, direction)
        energy = _dot(direction, image)
        length = _dot(direction, residual) / energy
        change += length * direction
        residual -= length * image
        if np.abs(residual).max() <= max(_TRUSTED, goal / unit / 2):
            x += np.float64(unit) * change
            true = b - double.convolved(exact, x)
            unit = float(np.abs(true).max())
            goal = 2 * GOAL * (matrix.norm * np.abs(x).max() + peak)
            if unit <= goal:
                return x
            residual, change[:] = (true / unit).astype(np.float32), 0.0
    return None


def _dot(a: Array, b: Array) -> float:
    """Without BLAS, whose threads would take longer to wake."""
    return float(np.einsum("n,n->", a, b))
