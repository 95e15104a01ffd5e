"""Updates of warped targets that have drifted further than the noise explains."""

import numpy as np

from .._runtime.types import Array
from ..model.model import Model

_ORDINARY = 5.0  # standard deviations
_LATELY = 0.98  # the drift is a mean over about 50 rows


def ordinary_residuals(errors: Array) -> Array:
    """The largest, (outputs,), that a fit with these held-out `errors` makes likely."""
    deviations = np.quantile(np.abs(errors), 0.95, axis=0) / 1.96
    return _ORDINARY * deviations + 1e-100


def excess_errors(model: Model, Y: Array, F: Array, residuals: Array) -> Array:
    """The errors of the mapped predictions `F` in the user's units, over the map's usual slope.
    They are 0 where the `residuals` are ordinary."""
    assert model.network.output_map is not None and model.history is not None
    errors = (Y - model.network.output_map.back(F)) / model.error_bars.far_slope
    return np.where(np.abs(residuals) > model.history.ordinary, errors, 0.0)


def _share(rows: int) -> float:
    """In the drift, of each of the latest `rows`."""
    return (1 - _LATELY**rows) / max(rows, 1)


def recent_drift(earlier: Array, excesses: Array) -> Array:
    """The mean square of the recent `excesses`, (outputs,)."""
    rows = len(excesses)
    return _LATELY**rows * earlier + _share(rows) * np.square(excesses).sum(axis=0)


def warped_precisions(model: Model, Y: Array, F: Array, residuals: Array) -> Array:
    """Of rows of warped targets, (n,), beside one at the usual slope. They are 1 with no drift.

    The noise is even on the warped scale. What the model has not followed is taken to be even in
    the user's units, since a constant added to a small target is an enormous residual under a
    logarithm. The more there is of that, the nearer an update comes to least squares in those.
    """
    assert model.network.output_map is not None and model.history is not None
    excesses = excess_errors(model, Y, F, residuals)
    slopes = model.network.output_map.slopes(F) / model.error_bars.far_slope
    secants = np.where(excesses != 0, np.abs(excesses / residuals), slopes)
    noise = (model.history.ordinary / _ORDINARY) ** 2
    drift = recent_drift(model.error_bars.drift, excesses)
    # A lone wild row is no drift, so each is judged by the others.
    drift = np.maximum(drift - _share(len(F)) * excesses**2, 0)
    variances = noise + np.maximum(drift, excesses**2) / (slopes * secants)
    return ((noise + drift) / variances).min(axis=1)
