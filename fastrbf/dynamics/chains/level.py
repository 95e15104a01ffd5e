"""A level that wanders, as offsets and unmeasured loads make it: a random walk in white noise.

This is the local level model of Durbin and Koopman, Time Series Analysis by State Space Methods
(2012), chapter 2. Its `drift` is the variance of the walk's step over that of the noise.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._runtime.compiling import compiled, require_shapes
from ..._runtime.types import Array, In2, Out2, Out3

# From a constant in each piece to a walk that swamps the noise. The likelihood is flat between two.
_DRIFTS = 0.0, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 1e3


@compiled
def _fill_gains(weights: In2, drift: float, gains: Out2) -> None:
    for piece in range(len(weights)):
        variance = math.inf  # of the level, which is unknown at first
        for t in range(weights.shape[1]):
            if weights[piece, t] > 0:
                variance = gains[piece, t] = 1 / (1 + 1 / variance)
            variance += drift


@compiled
def _subtract_levels(signals: Out3, gains: In2) -> None:
    for k in range(len(signals)):
        for piece in range(len(gains)):
            level = 0.0
            for t in range(gains.shape[1]):
                signals[k, piece, t] -= level
                level += gains[piece, t] * signals[k, piece, t]


class LevelFilter(NamedTuple):
    """The Kalman filter `v[t] = x[t] − level[t]`, `level[t + 1] = level[t] + gains[t] v[t]`.

    The innovations v have the variances `1 / (1 − gains)`. The `scales` make those equal to their
    geometric mean, so that the least sum of squares is the greatest likelihood for any drift.
    Both arrays are (pieces, length).
    """

    gains: Array
    scales: Array

    @classmethod
    def of(cls, weights: Array, drift: float) -> "LevelFilter":
        """A step whose weight is 0 was not measured."""
        gains = np.zeros(weights.shape)
        _fill_gains(np.ascontiguousarray(weights), drift, gains)
        scales = np.sqrt(1 - gains) * (weights > 0)
        logarithms = np.log(scales[scales > 0])
        return cls(gains, scales / math.exp(logarithms.sum() / max(len(logarithms), 1)))

    def __call__(self, signals: Array) -> Array:
        """The scaled innovations of `signals` (..., pieces, length)."""
        require_shapes(signals.shape[-2:] == self.gains.shape)
        innovations = np.array(signals, order="C")
        _subtract_levels(innovations.reshape(-1, *self.gains.shape), self.gains)
        return innovations * self.scales


def steady_gain(drift: float) -> float:
    """That to which a `LevelFilter`'s gains settle: the root of `g² = drift (1 − g)`."""
    return (math.sqrt(drift**2 + 4 * drift) - drift) / 2


def likeliest_drift(errors: Array, weights: Array) -> float:
    """For the `errors` of a run, with their `weights`. Both are (pieces, length)."""
    return min(_DRIFTS, key=lambda drift: np.square(LevelFilter.of(weights, drift)(errors)).sum())
