"""Weights tuned for the free run, by Gauss-Newton on the simulation error.

Noise on the measured outputs that feed back biases a one-step fit, and a free run amplifies that.
The objective is the sum of the free-run and one-step squared errors, each relative to its size at
the start, so the one-step fit gives way only where that pays. Every fourth stretch of the data is
held out, and a step is kept only if it helps there.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from .._runtime.compiling import compiled
from .._runtime.types import Array, In2, Index2, Out2
from .._runtime.vectors import subtract
from ..model.model import Model
from ..network.network import Network

_LONGEST, _SHORTEST = 1000, 50  # steps in a stretch
_MOST_WORK = 1e10  # steps times terms squared
_LEAST_GAIN = 0.02


@compiled
def _propagate(S: Out2, slopes: In2, feedback: Index2) -> None:
    """Turn each step's nodes into its output's sensitivity to the weights."""
    for t in range(len(S)):
        for k in range(len(feedback)):
            if feedback[k, 1] <= t:
                subtract(S[t], -slopes[t, feedback[k, 0]], S[t - feedback[k, 1]])


def sensitivities(network: Network, X: Array, terms: Array, feedback: Array) -> Array:
    """The derivatives (steps, terms) of a free run by the weights of `terms` (terms, steps).

    `S[t] = terms[:, t] + Σ (∂f / ∂y[t − lag]) S[t − lag]`, along the regressors `X` of that run.
    """
    S = np.array(terms.T, order="C")
    _propagate(S, network.gradient(X)[:, 0], feedback)
    return S


class Stretch(NamedTuple):
    """Measured regressors, and the outputs at those steps after those that start the run."""

    X: Array
    y: Array

    def run(self, network: Network, feedback: Array) -> tuple[Array, Array]:
        """The regressors that a free run sees, and its errors."""
        X, y = self.X.copy(), self.y.copy()
        network.free_run(X, y, feedback)
        return X, (self.y - y)[-len(X) :]


def tuned_for_free_run(model: Model, records: list[Stretch], feedback: Array) -> Model:
    nodes, factor, weights = model.terms, model.error_bars.factor, model.weights
    length = min(_LONGEST, sum(len(record.X) for record in records) // 8)
    if length < _SHORTEST or not len(factor):
        return model
    stretches = [
        Stretch(X[t : t + length], y[t : t + length + len(y) - len(X)])
        for X, y in records
        for t in range(0, len(X), length)
    ]
    stretches = stretches[:: 1 + int(len(stretches) * length * len(factor) ** 2 / _MOST_WORK)]
    training, held_out = [s for i, s in enumerate(stretches) if i % 4 != 3], stretches[3::4]

    unit = float(max(np.abs(y).max() for _, y in records)) or 1.0  # so that squares are finite

    def error(network: Network, part: list[Stretch]) -> float:
        with np.errstate(over="ignore", invalid="ignore"):
            squares = sum(np.square(s.run(network, feedback)[1] / unit).sum() for s in part)
        return float(np.nan_to_num(squares, nan=np.inf, posinf=np.inf))

    network = model.network
    one_step = sum(np.square((y[-len(X) :] - network(X)[:, 0]) / unit).sum() for X, y in records)
    start, best = error(network, training), error(network, held_out)
    if not (0 < start < np.inf and one_step > 0):
        return model
    # In the coordinates `factor @ (change of weights)`, the one-step error grows as their square.
    moved, stiffness = np.zeros(len(factor)), start / one_step
    for _ in range(10):
        normal, pull = stiffness * np.eye(len(factor)), -stiffness * moved
        for stretch in training:
            X, errors = stretch.run(network, feedback)
            Z = network.mapped(X)
            terms = solve_triangular(factor, nodes.at(Z)(slice(None)), trans="T")
            if network.output_map is not None:
                terms *= network.output_map.slopes(network.unmapped()(Z))[:, 0]
            S = sensitivities(network, X, terms, feedback)
            normal, pull = normal + S.T @ S, pull + S.T @ errors
        if not np.isfinite(normal).all():
            break
        step = np.linalg.lstsq(normal, pull)[0]
        for share in 1.0, 0.5, 0.25:
            trial = model.with_weights(
                weights + solve_triangular(factor, moved + share * step)
            ).network
            score = error(trial, held_out)
            if score < best * (1 - _LEAST_GAIN) and error(trial, training) < start:
                network, best, moved = trial, score, moved + share * step
                break
        else:
            break
    return model.with_weights(weights + solve_triangular(factor, moved))
