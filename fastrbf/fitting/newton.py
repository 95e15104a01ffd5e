"""Minimising a likelihood in few evaluations."""

import math
from collections.abc import Callable

import numpy as np

from .._runtime.types import Array
from ..gp import Evaluation

_MOST_DAMPINGS = 60  # each multiplies the damping by 4


def minimize(
    at: Callable[[Array], Evaluation], start: Array, bounds: Array, evaluations: int
) -> tuple[float, Array]:
    """The least loss found, and where, by Levenberg's damped Newton steps.

    `bounds` is (parameters, 2). The last parameter is the log noise, which is raised if the start
    cannot be factorised. No step is longer than 2, and one that promises less than 0.2 ends it.
    """
    low, high = bounds.T
    best = at(np.clip(start, low, high))
    while best.loss == math.inf and best.parameters[-1] < 0:
        best = at(np.append(best.parameters[:-1], best.parameters[-1] + 2))
    now, loss, damping = best.parameters, best.loss, 0.1
    gradient, hessian = best.derivatives()
    for left in reversed(range(evaluations)):
        free = np.where(gradient > 0, now > low, now < high)
        step, curvature = np.zeros(len(now)), hessian[np.ix_(free, free)]
        if not (np.isfinite(gradient).all() and np.isfinite(hessian).all()):
            break
        for _ in range(_MOST_DAMPINGS):
            damped = curvature + damping * np.eye(len(curvature))
            step[free] = -np.linalg.solve(damped, gradient[free])
            if np.abs(step).max() <= 2:
                break
            damping *= 4
        if not -gradient @ step >= 0.2:
            break
        del best  # it holds a factorisation
        best = at(np.clip(now + step, low, high))
        if best.loss < loss:
            now, loss, damping = best.parameters, best.loss, max(damping / 4, 0.01)
            if left:
                gradient, hessian = best.derivatives()
        else:
            damping = 4 * damping + float(abs(gradient @ step) / (step @ step))
    return loss, now
