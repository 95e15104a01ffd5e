"""Conjugate gradients with a circulant preconditioner, for one well-conditioned solve.

The matrix is a corner of a circulant one. If that one's eigenvalues are positive, they prove that
it is definite and bound its condition number. The same corner of its inverse is the preconditioner.
The steps are in single precision, whose FFTs are twice as fast, and the residuals in double.
Rounding would then bring back what earlier steps removed, so each step minimises over all the
directions since the last true residual, and those are kept conjugate (Notay 2000).
"""

import numpy as np

from .._runtime.types import Array
from .fourier import FourStep
from .matrix import UnitToeplitz
from .refinement import GOAL

_MOST_CONDITION = 1e4  # so that single precision gains three digits or more at a time
_TRUSTED = 1e-5  # the fall after which the iteration's own residual is replaced by the true one
_MOST_STEPS = 24  # a factorisation costs about as much
_ON_TIME = 1e-3  # the fall after a third of those steps, without which they would not suffice


def by_gradients(matrix: UnitToeplitz, b: Array) -> Array | None:
    """The solution for `b` (n,), with a backward error at rounding level. None if a factorisation
    would be faster, or is needed to judge the matrix."""
    n, peak = len(b), float(np.abs(b).max())
    double = FourStep.of(n + matrix.band)
    exact = matrix.eigenvalues(double.forward)
    if not (1e-100 < peak < 1e100 and exact.max() < _MOST_CONDITION * exact.min()):
        return None
    single, spectrum = double.in_single_precision(), exact.astype(np.float32)
    inverse = 1 / spectrum
    x, unit, goal, first = np.zeros(n), peak, 0.0, 0
    residual, change = (b / unit).astype(np.float32), np.zeros(n, np.float32)
    directions, images = np.empty((2, _MOST_STEPS, n), np.float32)
    for step in range(_MOST_STEPS):
        rough = single.convolved(inverse, residual)
        rough -= images[first:step] @ rough @ directions[first:step]
        image = single.convolved(spectrum, rough)
        size = (rough @ image) ** -0.5
        np.multiply(rough, size, out=directions[step])
        np.multiply(image, size, out=images[step])
        kept = slice(first, step + 1)
        lengths = directions[kept] @ residual
        change += lengths @ directions[kept]
        residual -= lengths @ images[kept]
        left = float(np.abs(residual).max())
        if step == _MOST_STEPS // 3 and left * unit > _ON_TIME * peak:
            break
        if left <= max(_TRUSTED, goal / unit / 2):
            x += np.float64(unit) * change
            true = b - double.convolved(exact, x)
            unit = float(np.abs(true).max())
            goal = 2 * GOAL * (matrix.norm * np.abs(x).max() + peak)
            if unit <= goal:
                return x
            residual, change[:] = (true / unit).astype(np.float32), 0.0
            # The new residual may lie among the old directions, and leave no new one.
            first = step + 1
    return None
