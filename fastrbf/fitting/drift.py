"""Updates of warped targets that have drifted further than the noise explains.

The noise is even on the warped scale, and so is a drift in proportion. A constant drift is even in
the user's units, and under a logarithm it gives a small target an enormous residual. So the recent
errors are taken to have the variance `even · slope² + added`. The more of it is added, the nearer
an update comes to least squares in the user's units.

Errors and slopes are in those units, over the map's usual slope.
"""

import numpy as np

from .._runtime.types import Array
from ..model.history import History
from ..model.model import Model

_RECENT = 64  # rows that show the drift; they give a variance to within about a fifth
_FEW = 5  # of those; so many large errors are wild rows, and no drift
_WILD = 2  # the largest errors, which would rule the estimate of one
_ORDINARY = 5.0  # standard deviations


def ordinary_residuals(errors: Array) -> Array:
    """The largest, (outputs,), that a fit with these held-out `errors` makes likely."""
    deviations = np.quantile(np.abs(errors), 0.95, axis=0) / 1.96
    return _ORDINARY * deviations + 1e-100


def errors_and_slopes(model: Model, Y: Array, F: Array) -> Array:
    """(2, n, outputs), for the targets `Y` and their mapped predictions `F`."""
    mapping = model.network.output_map
    assert mapping is not None
    return np.array([Y - mapping.back(F), mapping.slopes(F)]) / model.error_bars.far_slope


def with_recent(history: History, new: Array) -> Array:
    """The errors and slopes of the latest rows, which end with the `new` ones."""
    return np.hstack([history.recent, new])[:, -_RECENT:]


def _components(errors: Array, slopes: Array) -> tuple[float, float]:
    """The likeliest `even` and `added` for one output's normal errors, on a grid of their ratio."""
    # The likelihood changes only as the ratio passes the rows' own squared slopes.
    ratios = np.append(0.0, np.outer([0.1, 10], slopes**2))[:, None]
    shapes = slopes**2 + ratios
    evens = (errors**2 / shapes).mean(axis=1)
    best = np.argmin(np.log(evens) + np.log(shapes).mean(axis=1))
    return evens[best], evens[best] * ratios[best, 0]


def drift_of(recent: Array, ordinary: Array) -> Array:
    """`even` and `added`, (2, outputs), from the `recent` errors and slopes. They are 0 unless
    more than a few residuals are beyond the `ordinary`."""
    drift = np.zeros((2, len(ordinary)))
    for o, (errors, slopes) in enumerate(np.moveaxis(recent, 2, 0)):
        residuals = np.abs(errors) / slopes
        if np.count_nonzero(residuals > ordinary[o]) > _FEW:
            tame = np.argsort(np.abs(errors))[:-_WILD]
            drift[:, o] = _components(errors[tame], slopes[tame])
    return drift


def are_large(residuals: Array, drift: Array, ordinary: Array) -> Array:
    """Which `residuals` (n, outputs) are beyond the `ordinary`, even with the `drift`."""
    return np.asarray(np.abs(residuals) > np.hypot(ordinary, _ORDINARY * np.sqrt(drift[0])))


def precisions_of(new: Array, residuals: Array, drift: Array, ordinary: Array) -> Array:
    """Of rows with these `new` errors and slopes, (n,), beside that of a row at the usual slope.

    A row whose residual is large has its own error as added. Its residual becomes that error by
    the map's secant, and a change of weights acts by its slope. So their product takes the place of
    `slope²`, which gives the gradient of the squared error.
    """
    (errors, slopes), (even, added) = new, drift
    even = even + (ordinary / _ORDINARY) ** 2
    is_large = are_large(residuals, drift, ordinary)
    secants = np.where(is_large, np.abs(errors / residuals), slopes)
    variances = even + np.maximum(added, is_large * errors**2) / (slopes * secants)
    return ((even + added) / variances).min(axis=1)
