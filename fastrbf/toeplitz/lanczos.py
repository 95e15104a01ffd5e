"""The largest eigenvalue of a Hermitian operator."""

import math
from collections.abc import Callable

import numpy as np
from scipy import linalg

from .._runtime.types import Array


def largest_eigenvalue(apply: Callable[[Array], Array], n: int, steps: int = 300) -> float:
    """A lower bound that converges quickly, from at most this many Lanczos steps."""
    v, before = np.random.default_rng(0).normal(size=n), np.zeros(n)
    v /= np.linalg.norm(v)
    diagonal, beside = [], [0.0]
    for _ in range(min(2 * n, steps)):
        w = apply(v) - beside[-1] * before
        diagonal.append(np.vdot(v, w).real)
        w = w - diagonal[-1] * v
        beside.append(float(np.linalg.norm(w)))
        if not beside[-1] > 1e-12 * abs(diagonal[0]):
            break
        v, before = w / beside[-1], v
    if not np.isfinite(diagonal + beside).all():
        return math.inf
    return float(linalg.eigvalsh_tridiagonal(np.array(diagonal), np.array(beside[1:-1]))[-1])
