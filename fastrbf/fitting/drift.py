"""Updates of warped targets that have drifted further than the noise explains.

The noise is even on the warped scale, and so is a drift in proportion. A constant drift is even in
the user's units, and under a logarithm it gives a small target an enormous residual. So the recent
errors are taken to have the variance `even · slope² + added`. The more of it is added, the nearer
an update comes to least squares in the user's units.

Errors and slopes are in those units, over the map's usual slope.
"""

import numpy as np

from .._runtime.types import Array
from ..model.model import Model
from .window import RECENT, Window

_FEW = 5  # of the recent rows; so many large errors are wild rows, and no drift
_WILD = 2  # the largest errors, which would rule the estimate of one
_ORDINARY = 5.0  # standard deviations
_CLEARLY = 2.0  # a ratio of squared errors; those of skewed targets rest on a few rows


def ordinary_residuals(errors: Array) -> Array:
    """The largest, (outputs,), that a fit with these held-out `errors` makes likely."""
    deviations = np.quantile(np.abs(errors), 0.95, axis=0) / 1.96
    return _ORDINARY * deviations + 1e-100


def drifted_outputs(is_large: Array) -> Array:
    """The indices of those at which more than a few rows (n, outputs) have a large residual."""
    return np.flatnonzero(np.count_nonzero(is_large, axis=0) > _FEW)


def _tame(errors: Array) -> Array:
    """The indices of all but the few largest `errors`."""
    return np.argsort(np.abs(errors))[:-_WILD]


def _components(errors: Array, slopes: Array) -> tuple[float, float]:
    """The likeliest `even` and `added` for one output's normal errors, on a grid of their ratio."""
    # The likelihood changes only as the ratio passes the rows' own squared slopes.
    ratios = np.append(0.0, np.outer([0.1, 10], slopes**2))[:, None]
    shapes = slopes**2 + ratios
    evens = (errors**2 / shapes).mean(axis=1)
    best = np.argmin(np.log(evens) + np.log(shapes).mean(axis=1))
    return evens[best], evens[best] * ratios[best, 0]


def drift_of(model: Model, window: Window) -> Array:
    """`even` and `added`, (2, outputs), from the recent rows among the `window`. They are 0 unless
    more than a few residuals are beyond the ordinary."""
    assert model.history is not None
    recent = window.last(RECENT)
    errors, slopes = recent.errors_and_slopes(model) / model.error_bars.far_slope
    errors *= np.sqrt(recent.lightness)[:, None]
    drift = np.zeros((2, model.outputs))
    for o in drifted_outputs(np.abs(errors) > model.history.ordinary * slopes):
        tame = _tame(errors[:, o])
        drift[:, o] = _components(errors[tame, o], slopes[tame, o])
    return drift


def _is_beyond_the_nodes(model: Model, recent: Window, output: int) -> bool:
    """Whether the drift has a shape that the nodes cannot follow. Least squares in the user's units
    then predicts the `recent` rows clearly better than least squares on the warped scale, where
    the small targets pull the model away from the large ones."""
    tame = recent.take(_tame(recent.errors_and_slopes(model)[0, :, output]))
    plain, warped = (
        np.square(errors / model.error_bars.far_slope[output]).sum(axis=1)
        for errors in (
            tame.held_out_in_user_units(model, output),
            tame.held_out_if_warped(model, output),
        )
    )
    return bool(_CLEARLY * plain.min() < warped[plain.argmin()])


def are_large(residuals: Array, drift: Array, ordinary: Array) -> Array:
    """Which `residuals` (n, outputs) are beyond the `ordinary`, even with the `drift`."""
    return np.asarray(np.abs(residuals) > np.hypot(ordinary, _ORDINARY * np.sqrt(drift[0])))


def precisions_of(model: Model, window: Window, residuals: Array, drift: Array) -> Array:
    """The weights of the `window`'s new rows, which have these `residuals` (n, outputs), beside a
    row's at the usual slope. A `drift` that the nodes cannot follow counts as all added.

    A row whose residual is large has its own error as added. Its residual becomes that error by
    the map's secant, and a change of weights acts by its slope. So their product takes the place of
    `slope²`, which gives the gradient of the squared error.
    """
    assert model.history is not None
    new, ordinary, (even, added) = window.last(len(residuals)), model.history.ordinary, drift.copy()
    errors, slopes = new.errors_and_slopes(model) / model.error_bars.far_slope
    for o in np.flatnonzero(even):
        if _is_beyond_the_nodes(model, window.last(RECENT), int(o)):
            even[o], added[o] = 0.0, even[o] + added[o]
    even += (ordinary / _ORDINARY) ** 2
    is_large = are_large(residuals, drift, ordinary)
    secants = np.where(is_large, np.abs(errors / residuals), slopes)
    variances = even + np.maximum(added, is_large * errors**2) / (slopes * secants)
    return ((even + added) / variances).min(axis=1)
