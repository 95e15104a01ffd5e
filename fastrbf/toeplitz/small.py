"""One small, well-conditioned system, checked and solved in a single compiled call."""

from typing import Any

import numpy as np

from .._inputs.arrays import is_plain
from .._runtime.compiling import compiled
from .._runtime.simd import LANES, load, store
from .._runtime.types import Array, In1, Out1, Out2
from .._runtime.vectors import dot
from .refinement import GOAL

MOST_ROWS = 600  # beyond this, the general routes repay the Python around them
_LEAST_PIVOT = 1e-6  # under this, whether the matrix is definite is left to the careful routes


@compiled
def _solve(c: In1, b: In1, work: Out2, x: Out1) -> bool:
    """Levinson's recursion. Returns whether the backward error is at rounding level."""
    n = len(c)
    lags, predictor, mirrored = work[0], work[1], work[2]
    if not 1e-100 < c[0] < 1e100:
        return False
    for i in range(n):
        lags[n - 1 - i] = lags[n - 1 + i] = c[i]
    predictor[0], mirrored[n - 1], pivot, x[0] = 1.0, 1.0, c[0], b[0] / c[0]
    for m in range(1, n):
        row = lags[n - 1 - m :]  # row m of the matrix
        k = -dot(predictor[:m], row) / pivot
        pivot *= (1.0 - k) * (1.0 + k)
        if not pivot > _LEAST_PIVOT * c[0]:
            return False
        step = (b[m] - dot(x[:m], row)) / pivot
        forward, backward = predictor[: m + 1], mirrored[n - 1 - m : n]
        for i in range(0, m + 1, LANES):
            f, g = load(forward, i), load(backward, i)
            store(forward, i, f + k * g)
            store(backward, i, g + k * f)
            store(x, i, load(x, i) + step * (g + k * f))
    norm = size = reach = 0.0
    for i in range(n):  # the first row's sum is at least half of the norm
        norm, size, reach = norm + abs(c[i]), max(size, abs(b[i])), max(reach, abs(x[i]))
    is_good = 1e-100 < size < 1e100 and norm * reach < 1e12 * size
    for i in range(n):
        is_good &= abs(b[i] - dot(x, lags[n - 1 - i :])) <= GOAL * (norm * reach + size)
    return is_good


def solved_in_one_call(c: Any, b: Any) -> Array | None:
    """For plain vectors of doubles. None where there is any doubt, about them or the answer."""
    if not (is_plain(c) and is_plain(b) and c.ndim == 1 and c.shape == b.shape):
        return None
    if not 0 < len(c) <= MOST_ROWS:
        return None
    x = np.zeros(len(c))
    return x if _solve(c, b, np.zeros((3, 2 * len(c))), x) else None
