"""Minimising a likelihood in few evaluations."""

import math
from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from .._runtime.types import Array

_MOST_DAMPINGS = 60  # each multiplies the damping by 4
_LONGEST_STEP = 2.0  # parameters are logarithms, so this is a factor of 7


class Evaluation(NamedTuple):
    """The loss at some parameters, and a call that gives its gradient and Hessian there."""

    parameters: Array
    loss: float
    derivatives: Callable[[], tuple[Array, Array]]


class Minimum(NamedTuple):
    """`hessian` is the last one that was computed."""

    loss: float
    parameters: Array
    hessian: Array


def minimize(
    at: Callable[[Array], Evaluation],
    starts: list[Array],
    bounds: Array,
    evaluations: int,
    enough: float,
) -> Minimum:
    """Levenberg's damped Newton steps within `bounds` (parameters, 2), from the best of the
    `starts`.

    It stops after so many `evaluations`, or once a step promises a fall of under half of `enough`.
    """
    low, high = bounds.T
    trial = min((at(np.clip(start, low, high)) for start in starts), key=attrgetter("loss"))
    now, loss, damping = trial.parameters, trial.loss, 0.1
    if not math.isfinite(loss):
        return Minimum(math.inf, now, np.eye(len(now)))
    gradient, hessian = trial.derivatives()
    for left in reversed(range(evaluations)):
        if not (np.isfinite(gradient).all() and np.isfinite(hessian).all()):
            break
        free = np.where(gradient > 0, now > low, now < high)
        step, curvature = np.zeros(len(now)), hessian[free][:, free]
        for _ in range(_MOST_DAMPINGS):
            damped = curvature + damping * np.eye(len(curvature))
            step[free] = -np.linalg.solve(damped, gradient[free])
            if np.abs(step).max() <= _LONGEST_STEP:
                break
            damping *= 4
        if not (promise := -gradient @ step) >= enough:
            break
        del trial  # it holds factorisations
        trial = at(np.clip(now + step, low, high))
        if trial.loss < loss:
            is_last = not left or max(float(promise) / 2, loss - trial.loss) < 2 * enough
            now, loss, damping = trial.parameters, trial.loss, max(damping / 4, 0.01)
            if is_last:
                break
            gradient, hessian = trial.derivatives()
        else:
            damping = 4 * damping + float(promise / (step @ step))
    return Minimum(loss, now, hessian)
