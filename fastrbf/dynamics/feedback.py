"""Whether a controller set the inputs from the outputs.

Each input is predicted from the inputs' past, then with the outputs' past too, and then with their
present too. An input that the outputs' past helps to predict was fed back (Granger 1969). If only
their present helps, either the plant passes its input straight through or a controller acts at
once, and the data's covariances cannot tell which (Gevers and Anderson 1982). The sign can:
a controller acts against the plant's gain.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from .._runtime.types import Array
from ..data.scales import standardized
from .steps import Record, Steps
from .structure import Structure

_MOST_LAGS = 12  # of each signal; with fewer, the outputs would stand in for older inputs
_STEPS_A_REGRESSOR = 20  # so that chance explains a twentieth of an input at most
_MOST_STEPS = 4500
_REWEIGHTINGS = 12
_EXPLAINED = 0.7  # if more of an input's variance is left, feedback biases a fit but little
_EXACT = 0.01  # if less is left, nothing but the outputs moved the input
_JUMPY = 10.0  # mean over median square, above which a setpoint made steps; 2.2 for normal noise
_SAME = 0.1  # gains that differ by this share count as equal
_SETTLED = 30  # steps of a response, over which its sign is taken
_ROUNDING = 1e-6  # of a standard signal


class Loop(NamedTuple):
    """Whether the loop `is_closed`, and whether it `lacks_setpoint` changes."""

    is_closed: bool = False
    lacks_setpoint: bool = False


def _variances(X: Array, target: Array) -> Array:
    """What `X` leaves of the `target`: over all the steps, and at a typical one.

    The second comes from least squares with Cauchy weights. It sees a controller's law between the
    steps of a setpoint, which swamp the first.
    """
    basis = linalg.orth(X, 1e-10)
    errors = target - basis @ (target @ basis)
    whole = np.mean(errors**2)
    for _ in range(_REWEIGHTINGS):
        scale = 2 * np.median(np.abs(errors)) + _ROUNDING
        weighted = basis.T / (1 + np.square(errors / scale))
        errors = target - basis @ linalg.lstsq(weighted @ basis, weighted @ target)[0]
    return np.array([whole, np.median(np.abs(errors)) ** 2]) + _ROUNDING**2


def _step_responses(past_y: Array, past_u: Array, u: Array, y: Array) -> Array:
    """Of the least-squares model with feedthrough: at once, on average over the next steps, and in
    the end. The shape is (3, outputs, inputs)."""
    (inputs, outputs), count = (u.shape[1], y.shape[1]), past_y.shape[1]
    slopes = linalg.lstsq(np.hstack([past_y, u, past_u]), y, 1e-10)[0].T
    drives = np.cumsum(slopes[:, count:].reshape(outputs, -1, inputs), axis=1)
    past, responses = np.zeros((count, inputs)), []
    for t in range(_SETTLED):
        responses.append(slopes[:, :count] @ past + drives[:, min(t, drives.shape[1] - 1)])
        past = np.vstack([responses[-1], past[:-outputs]])
    leak = np.eye(outputs) - slopes[:, :count].reshape(outputs, -1, outputs).sum(axis=1)
    final = linalg.lstsq(leak, drives[:, -1])[0]
    return np.array([responses[0], np.mean(responses[1:], axis=0), final])


def loop_of(records: list[Record], blank: Structure, feedthrough: bool | None) -> Loop:
    """`feedthrough` is None if it is not known."""
    (inputs, outputs), total = blank.channels, sum(len(y) for _, y in records)
    count = min(_MOST_LAGS, total // (_STEPS_A_REGRESSOR * (inputs + outputs)))
    lags = list(range(1, count + 1))
    steps = Steps.of(records, blank.with_lags(lags, [0, *lags])).thinned(_MOST_STEPS)
    if not inputs or not count or len(steps.complete) < _STEPS_A_REGRESSOR * steps.X.shape[1] / 2:
        return Loop()
    table = standardized(np.hstack([steps.X, steps.Y])[steps.complete])
    past_y, u, past_u, y = np.hsplit(table, np.cumsum([count * outputs, inputs, count * inputs]))
    own = np.column_stack([np.ones(len(u)), past_u])
    designs = own, np.hstack([own, past_y]), np.hstack([own, past_y, y])
    alone, *others = np.array([[_variances(X, target) for target in u.T] for X in designs])
    by_past, by_present = others / alone  # each (inputs, 2)

    at_once, later, final = _step_responses(past_y, past_u, u, y)
    opposes = (at_once * later).sum(axis=0) < -0.5 * np.square(at_once).sum(axis=0)
    has_jumps = others[1][:, 0] > _JUMPY * others[1][:, 1]
    is_exact = (by_present[:, 0] < _EXACT) & ~has_jumps
    if feedthrough is None:
        acts_at_once = opposes & ~is_exact
        # The inverse of a controller has no final gain if that integrates, and else one gain.
        size, sign = np.abs(at_once).sum(axis=0), np.sign(at_once.sum(axis=0))
        integrates = np.abs(final).sum(axis=0) < _SAME * size
        is_proportional = np.abs(final - at_once).sum(axis=0) < _SAME * size
        looks_like_a_law = integrates | (is_proportional & (sign < 0))
    else:
        acts_at_once = looks_like_a_law = np.full(inputs, not feedthrough)
    is_late = by_past.min(axis=1) < _EXPLAINED
    is_closed = is_late | (acts_at_once & (by_present.min(axis=1) < _EXPLAINED))
    return Loop(bool(is_closed.any()), bool((is_exact & (is_late | looks_like_a_law)).any()))
