"""The latest rows of an update, and the errors that a change of weights would leave at them."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from .._runtime.types import Array
from ..model.model import Model

RECENT = 64  # rows that show a drift; they give a variance to within about a fifth
# Variances of a change of weights, over the weights' own: from no change to a free one.
_PRIORS = np.append(0.0, np.logspace(0, 8, 5))


def held_out_residuals(P: Array, factor: Array, residuals: Array, weights: Array) -> Array:
    """What ridge regression on the other rows leaves of each of the `residuals` (n,), under each of
    the `_PRIORS`: (priors, n). The rows have the terms `P` (n, terms), and these `weights`.

    With `C = diag(weights)⁻¹ + prior · P (factorᵀ factor)⁻¹ Pᵀ`, it is `(C⁻¹ r)ᵢ / (C⁻¹)ᵢᵢ`
    (Rasmussen and Williams 2006, eq. 5.12).
    """
    roots = np.sqrt(weights)
    W = solve_triangular(factor, P.T * roots, "T", check_finite=False)
    values, vectors = np.linalg.eigh(W.T @ W)
    inverses = 1 / (1 + np.outer(_PRIORS, values.clip(0)))
    solutions = (inverses * (roots * residuals @ vectors)) @ vectors.T
    return np.asarray(solutions / (roots * (inverses @ vectors.T**2)))


class Window(NamedTuple):
    """The rows that a model has kept, and then new ones. At the mapped inputs `Z` it has the terms
    `P` (n, terms) and the `known` part of the function. `Y` is in the user's units, and
    `lightness` (n,) is each row's weight, but at most 1."""

    Z: Array
    Y: Array
    P: Array
    known: Array
    lightness: Array

    @classmethod
    def of(cls, model: Model, X: Array, Y: Array, lightness: Array) -> "Window":
        assert model.history is not None
        Z = np.vstack([model.history.recent_inputs, model.network.mapped(X)])
        Y = np.vstack([model.history.recent_targets, Y])
        known = np.zeros(Y.shape)
        if len(model.network.offset.points):
            known = model.terms.combine(0 * model.weights)(Z)
        lightness = np.append(model.history.recent_weights, lightness)
        return cls(Z, Y, model.terms.at(Z)(slice(None)).T, known, lightness)

    def take(self, rows: Array | slice) -> "Window":
        return Window(*(array[rows] for array in self))

    def last(self, count: int) -> "Window":
        return self if count >= len(self.Z) else self.take(slice(len(self.Z) - count, None))

    def mapped_predictions(self, model: Model) -> Array:
        return np.asarray(self.known + self.P @ model.weights.T)

    def errors_and_slopes(self, model: Model) -> Array:
        """The errors in the user's units and the output map's slopes, (2, n, outputs)."""
        mapping, F = model.network.output_map, self.mapped_predictions(model)
        assert mapping is not None
        return np.array([self.Y - mapping.back(F), mapping.slopes(F)])

    def held_out_if_warped(self, model: Model, output: int) -> Array:
        """The held-out errors (priors, n) of least squares on the warped scale."""
        mapping = model.network.of_outputs([output]).output_map
        assert mapping is not None and model.history is not None
        targets = mapping(self.Y[:, output])
        residuals = targets - self.mapped_predictions(model)[:, output]
        left = held_out_residuals(self.P, model.history.factor, residuals, self.lightness)
        return np.asarray(self.Y[:, output] - mapping.back(targets - left))

    def held_out_in_user_units(self, model: Model, output: int) -> Array:
        """Likewise of least squares in the user's units, with the output map linearised."""
        assert model.history is not None
        errors, slopes = self.errors_and_slopes(model)[..., output]
        P = self.P * (slopes / model.error_bars.far_slope[output])[:, None]
        return held_out_residuals(P, model.history.factor, errors, self.lightness)
