"""Checking a solve's residual, and refining the solution until that is at rounding level."""

from collections.abc import Callable

import numpy as np

from .._runtime.types import Array
from .errors import singular
from .matrix import UnitToeplitz

GOAL = 5e-15  # the backward error at which refinement stops
_PROMISE = 5e-14  # and the most that is returned, which leaves a margin under 1e-13
_STALLED = 8  # steps that fail to halve the error, after which no more are tried


def peaks(A: Array) -> Array:
    """The maximum norm of each row."""
    if A.dtype.kind == "c":
        return np.abs(A).max(axis=1)
    return np.maximum(A.max(axis=1), -A.min(axis=1))


def refined(matrix: UnitToeplitz, solve: Callable[[Array], Array], B: Array, sizes: Array) -> Array:
    """Solutions in rows, by conjugate gradients with the rough inverse `solve` as preconditioner.

    They converge with a far rougher one than plain refinement needs. `sizes` is `peaks(B)`.
    """

    def check(X: Array) -> tuple[Array, Array]:
        reach, R = matrix.norm * peaks(X), matrix.product(X)
        if (reach > sizes / np.finfo(float).eps).any():
            raise singular("its condition number is above 4e15, so no digit of x is sure")
        np.subtract(B, R, out=R)
        return R, peaks(R) / (reach + sizes + 1e-300)

    X = solve(B)
    R, errors = check(X)
    if errors.max() <= GOAL:
        return X
    best, steps, fit, stalled = X.copy(), np.zeros_like(X), np.ones(len(X)), 0
    while stalled < _STALLED and errors.max() > GOAL:
        Z = solve(R)
        fit, before = np.vecdot(R, Z).real, fit
        steps = Z + np.nan_to_num(fit / before)[:, None] * steps
        length = np.vecdot(steps, R) / np.vecdot(steps, matrix.product(steps))
        X = X + np.nan_to_num(length)[:, None] * steps
        R, now = check(X)
        stalled = 0 if now.max() < errors.max() / 2 else stalled + 1
        best[now < errors] = X[now < errors]
        errors = np.fmin(errors, now)
    if not errors.max() <= _PROMISE:
        raise singular(f"the solve stops at a backward error of {errors.max():.1e}")
    return best
