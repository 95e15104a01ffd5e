"""A prior that ties some logarithms loosely together."""

import numpy as np

from .._runtime.types import Array

_DEGREES = 4.0


def tying_prior(logs: Array, scatter: float) -> tuple[float, Array, Array]:
    """The `logs` lie about their mean as Student's t does, with this scale. Its peak ties those
    that the data cannot tell apart, and its tails let one go that is clearly different.

    Returns the negative log density, its gradient, and a positive stand-in for its Hessian.
    """
    apart, base = logs - logs.sum() / len(logs), _DEGREES * scatter**2
    loss = (_DEGREES + 1) / 2 * np.log1p(apart**2 / base).sum()
    pull = (_DEGREES + 1) / (base + apart**2)
    hessian = (pull.sum() / len(logs) - pull - pull[:, None]) / len(logs)
    hessian.flat[:: len(logs) + 1] += pull
    return float(loss), pull * apart - pull @ apart / len(logs), hessian
