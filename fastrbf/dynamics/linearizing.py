"""A model's slopes at one point, as a linear system."""

import numpy as np

from .._runtime.types import Array
from .steps import Predictor
from .structure import Structure


def difference_slopes(predictor: Predictor, x: Array) -> Array:
    """Central differences, (outputs, regressors). The step balances rounding against curvature."""
    moves = np.diag(6e-6 * np.where(x != 0, np.abs(x), 1.0))
    return (predictor(x + moves) - predictor(x - moves)).T / (2 * moves.diagonal())


def state_space(slopes: Array, structure: Structure) -> tuple[Array, Array, Array, Array]:
    """A, B, C and D for `slopes` (outputs, regressors).

    The state is y[t − 1], y[t − 2], … and then u[t − 1], u[t − 2], …, each with all its channels.
    """
    (inputs, outputs), (lags, channels) = structure.channels, structure.sources.T
    fed, direct = channels < outputs, lags == 0
    first = outputs * lags[fed].max(initial=0)  # the place of u[t − 1]
    size = first + inputs * lags[~fed].max(initial=0)
    places = np.where(
        fed, (lags - 1) * outputs + channels, first + (lags - 1) * inputs + channels - outputs
    )
    C, D = np.zeros((outputs, size)), np.zeros((outputs, inputs))
    C[:, places[~direct]], D[:, channels[direct] - outputs] = slopes[:, ~direct], slopes[:, direct]

    A, B = np.zeros((size, size)), np.zeros((size, inputs))
    A[:first, :first] = np.eye(first, k=-outputs)
    A[first:, first:], B[first:] = np.eye(size - first, k=-inputs), np.eye(size - first, inputs)
    if first:
        A[:outputs], B[:outputs] = C, D
    return A, B, C, D


def pole_radius(slopes: Array, structure: Structure) -> float:
    """The largest size of a pole. Above 1 the system is unstable."""
    first = structure.channels[1] * structure.feedback[:, 0].max(initial=0)
    A = state_space(slopes, structure)[0][:first, :first]
    return float(np.abs(np.linalg.eigvals(A)).max(initial=0)) if np.isfinite(A).all() else np.inf
