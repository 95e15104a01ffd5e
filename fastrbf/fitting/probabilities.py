"""Class probabilities from a classifier's scores, which were fitted to labels of ±1."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

from .._runtime.types import Array
from ..gp.tying import tying_prior

# Of scores with a deviation of 1: from those that say nothing to probabilities of 0 and 1.
_LOG_SHARPNESS = -5.0, 5.0
_LOGIT_PRECISION = 0.1  # of a normal prior on each class's logit, whose deviation is then about 3
_SCATTER = 0.35  # of the logs of the classes' scales; a rare, clear class may lie far beyond


def as_logits(Y: Array) -> Array:
    """The matrix that turns scores into a logit for each class. One output stands for two."""
    return np.array([[-0.5, 0.5]]) if Y.shape[1] == 1 else np.eye(Y.shape[1])


class Softmax(NamedTuple):
    """The probabilities `softmax(sharpness · (scales · scores + offsets))`, and their mean log
    `loss`. The `scales` and `offsets` are (outputs,)."""

    loss: float
    sharpness: float
    scales: Array
    offsets: Array

    def log_probabilities(self, scores: Array) -> Array:
        logits = self.sharpness * (self.scales * scores + self.offsets)
        return np.asarray(special.log_softmax(logits @ as_logits(scores), axis=1))


class Labels(NamedTuple):
    """Each value's weight on each class, as `masses` (n, classes) that sum to 1.

    Weights that favour one class shrink every loss, though the labels tell no less. `dilution` is
    the factor: their entropy over that without the weights. They stand for so many `rows`.
    """

    masses: Array
    dilution: float
    rows: float

    @classmethod
    def of(cls, Y: Array, weights: Array, factors: Array) -> "Labels":
        """For labels `Y` of ±1, of which each stands for rows in proportion to its `factors`.

        They are smoothed as Platt's (1999) are, which keeps a fit finite for separable classes.
        What a value gives to another class has that class's usual weight.
        """
        is_own, rows = Y @ as_logits(Y) > 0, factors.sum() / factors.min()
        weighted, plain = weights @ is_own, factors @ is_own
        usual = np.outer(factors, weighted / np.maximum(plain, factors.min()))
        masses = is_own * weights[:, None] + usual / ((rows + 1) * len(plain))
        dilution = min((stats.entropy(weighted) + 1e-12) / (stats.entropy(plain) + 1e-12), 1.0)
        return cls(masses / masses.sum(), dilution, rows / dilution)


def fitted_softmax(labels: Labels, scores: Array, is_free: bool) -> Softmax:
    """The one of least log loss, which is Platt's scaling. Its scales are 1 and its offsets 0
    unless it `is_free`. A class that is easy to tell needs a larger scale than classes that
    overlap."""
    to_logits, outputs = as_logits(scores), scores.shape[1]
    count, masses, shares = labels.rows, labels.masses, labels.masses.sum(axis=1)
    level = shares @ scores * is_free  # about which the scales and the offsets hardly interact
    unit = max(float(np.sqrt(shares @ np.square(scores - level).mean(axis=1))), 1e-6)
    margins = (scores - level) / unit
    ties = np.eye(outputs) if is_free else np.ones((outputs, 1))  # from parameters to log scales
    first = ties.shape[1]

    def loss(vector: Array) -> tuple[float, Array]:
        """Summed over the values."""
        logs, biases = ties @ vector[:first], vector[first:]
        scaled, (tying, by_tying, _) = margins * np.exp(logs), tying_prior(logs, _SCATTER)
        found = special.log_softmax((scaled + biases) @ to_logits, axis=1)
        pulls = count * (shares[:, None] * np.exp(found) - masses) @ to_logits.T
        by_logs = (pulls * scaled).sum(axis=0) + by_tying
        gradient = np.append(by_logs @ ties, pulls.sum(axis=0) + _LOGIT_PRECISION * biases)
        prior = _LOGIT_PRECISION * biases @ biases / 2 + tying
        return float(prior - count * np.vdot(masses, found)), gradient

    bounds = [_LOG_SHARPNESS] * first + [(None, None) if is_free else (0, 0)] * outputs
    # Each class starts with scores of deviation 1. Tiny ones would lie on a plateau of the loss.
    deviations = np.sqrt(shares @ np.square(margins) @ ties / ties.sum(axis=0))
    start = np.append(-np.log(np.maximum(deviations, 1e-100)), np.zeros(outputs))
    found = optimize.minimize(loss, start, jac=True, bounds=bounds, tol=1e-6)
    logs = ties @ found.x[:first]
    sharpness, scales = float(np.exp(logs.mean())) / unit, np.exp(logs - logs.mean())
    offsets = found.x[first:] / sharpness - scales * level
    return Softmax(float(found.fun) / count, sharpness, scales, offsets)
