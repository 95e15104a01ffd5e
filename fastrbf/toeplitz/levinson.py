"""The Levinson-Durbin recursion: O(N²) time and O(N) memory."""

import numpy as np

from .._runtime.compiling import compiled
from .._runtime.simd import (
    LANES,
    aligned_zeros,
    flush_subnormals,
    load_whole,
    restore_subnormals,
    reverse,
    splat,
    store_whole,
    total,
)
from .._runtime.types import Array, In1, Out1
from .errors import LEAST_PIVOT, not_definite


@compiled
def _orders(backward: In1, a: Out1, pivots: Out1, dot: float, first: int, last: int) -> float:
    """Raise the predictor `a` through these orders. `backward` is a zero, then `c` reversed.

    `a[i]` and `a[m − i]` update each other, so one loop over half of `a` does that and also sums
    the next order's product `dot`, which is returned.
    """
    flags = flush_subnormals()
    for m in range(first, last):
        k = -dot / pivots[m - 1]
        pivots[m] = pivots[m - 1] * (1.0 - k) * (1.0 + k)
        if not pivots[m] > LEAST_PIVOT:
            break
        c = backward[len(a) - 1 - m :]
        front = back = splat(0.0)
        paired = (m + 1) // (2 * LANES) * LANES
        for i in range(0, paired, LANES):
            j = m + 1 - LANES - i
            low, high = load_whole(a, i), load_whole(a, j)
            low, high = low + k * reverse(high), high + k * reverse(low)
            store_whole(a, i, low)
            store_whole(a, j, high)
            front += low * load_whole(c, i)
            back += high * load_whole(c, j)
        dot = 0.0
        for i in range(paired, m // 2 + 1):
            a[i], a[m - i] = a[i] + k * a[m - i], a[m - i] + k * a[i]
            dot += a[i] * c[i] + (a[m - i] * c[m - i] if 2 * i < m else 0.0)
        dot += total(front + back)
    restore_subnormals(flags)
    return dot


def levinson(c: Array) -> tuple[Array, Array]:
    """For `c[0] = 1`: the last predictor, with `a[0] = 1`, and each order's prediction error; both
    (n,).

    Order m has the reflection coefficient `k = −Σ aᵢ c[m − i] / p`, and then `aᵢ += k a[m − i]` and
    `p *= 1 − k²` (Durbin 1960). The predictor over the last p is the first column of the inverse.
    """
    n = len(c)
    a, pivots, backward = aligned_zeros((n,)), np.zeros(n), np.append(0.0, c[::-1])
    a[0] = pivots[0] = 1.0
    dot, step = backward[n - 1], max(1, 2**27 // n)  # return to Python often enough for Ctrl-C
    for first in range(1, n, step):
        last = min(first + step, n)
        dot = _orders(backward, a, pivots, dot, first, last)
        if not pivots[last - 1] > LEAST_PIVOT:
            raise not_definite(int(np.argmin(pivots > LEAST_PIVOT)) + 1)
    return a, pivots
