"""Logistic regression, as a rival to a classifier's linear model.

Least squares on labels wastes what rows far from a boundary say, and lets one class mask another
(Hastie, Tibshirani and Friedman 2009, section 4.2). The log loss does neither.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import optimize, special

from .._runtime.types import Array
from .plan import Plan
from .probabilities import as_logits
from .student import Student

_FOLDS = 8
_PENALTIES = 4.0 ** np.arange(3, -4, -1)  # on the weight of an input whose deviation is 1
_FREE = 0.01  # the penalty on a constant, which only keeps it finite
_MOST_SCORES = 2**18  # rows times outputs, which take about a second
_MOST_STEPS = 60


def penalized_weights(P: Array, Y: Array, weights: Array, penalties: Array, start: Array) -> Array:
    """For each of some models, the θ that minimises `Σ penalty θ² / 2 − Σ weight log p(label)`.

    The probabilities p are the softmax of the scores `θ P`, for the terms `P` (terms, n) and the
    labels `Y` (n, outputs) of ±1. `weights` is (models, n), and θ (models, outputs, terms).
    """
    to_logits = as_logits(Y)
    labels = (Y @ to_logits > 0).T
    # In these steps the curvature is about even, wherever the classes are about equally likely.
    steps = (np.square(P) @ weights.mean(axis=0) / len(labels) + penalties) ** -0.5

    def loss(vector: Array) -> tuple[float, Array]:
        theta = vector.reshape(start.shape) * steps
        logs = special.log_softmax(to_logits.T @ theta @ P, axis=1)
        pulls = (np.exp(logs) - labels) * weights[:, None]
        gradient = to_logits @ (pulls @ P.T) + penalties * theta
        value = (penalties * theta**2).sum() / 2 - np.vdot(weights, (logs * labels).sum(axis=1))
        return float(value), (gradient * steps).ravel()

    limits = {"maxiter": _MOST_STEPS, "ftol": 1e-4}
    vector = (start / steps).ravel()
    found = optimize.minimize(loss, vector, jac=True, method="L-BFGS-B", options=limits)
    return np.multiply(found.x.reshape(start.shape), steps)


def _path(student: Student) -> Iterator[Student]:
    """With ever weaker penalties. Each is judged by cross-validation."""
    sample, nodes = student.teacher.sample, student.terms.dictionary.nodes
    point, Y, weights = sample.values
    P, is_constant = nodes.at(sample.X[point])(slice(None)), nodes.plain.affine[:, 0] != 0
    fold = np.argsort(np.argsort(Y @ np.arange(1, Y.shape[1] + 1), kind="stable")) % _FOLDS
    weights = weights * (fold != np.arange(_FOLDS + 1)[:, None])  # the last model has every row
    judged = sample.values_at(student.teacher.judged)
    theta = np.zeros((len(weights), Y.shape[1], len(P)))
    for penalty in _PENALTIES:
        theta = penalized_weights(P, Y, weights, np.where(is_constant, _FREE, penalty), theta)
        scores = (theta @ P[:, judged])[fold[judged], :, np.arange(len(judged))]
        yield replace(student, terms=replace(student.terms, weights=theta[-1]), held_out=scores)


def best_linear_student(student: Student, plan: Plan) -> Student:
    """The `student`, unless it is a classifier's linear model and logistic regression beats it."""
    is_linear = student.teacher.posterior.process.kernel is None
    is_free = plan.classes and plan.has_offsets and plan.priors.monotonic is None
    if not (is_linear and is_free) or student.count * len(student.terms.weights) > _MOST_SCORES:
        return student
    path = _path(student)
    best = next(path)
    for rival in path:
        if rival.risk >= best.risk:
            break
        best = rival
    return best if best.risk < student.risk else student
