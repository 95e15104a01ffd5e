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
from .judging import JUDGED_STEPS
from .steps import Record, Steps, are_known, rounding_variances
from .structure import Structure

_MOST_LAGS = 12  # of each signal, within which any usual controller acts
_STEPS_A_REGRESSOR = 20  # so that chance explains a twentieth of an input at most
_LONG_PAST = 100  # lags of an input, which determine fifty sines
_REWEIGHTINGS = 12
_EXPLAINED = 0.7  # if more of an input's variance is left, feedback biases a fit but little
_HELD = 0.45  # share of the steps; half for an input that is held for two, less a margin
_DETERMINED = 0.01  # if less is left, nothing but the outputs moved the input
_JUMPY = 10.0  # mean over median square, above which a setpoint made steps; 2.2 for normal noise
_COARSEST = 0.5  # standard deviations; levels that are further apart were chosen, not rounded
_OPPOSED = 0.5  # of the response at once; a smaller one of the other sign may be chance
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


def _are_unsaturated(U: Array) -> Array:
    """The rows with no value at its column's limit, where a controller's law does not hold."""
    return np.all((U.min(axis=0) < U) & (U.max(axis=0) > U), axis=1)


def _step_responses(past_y: Array, u: Array, past_u: Array, y: Array) -> Array:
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


def _looks_like_a_law(at_once: Array, final: Array) -> Array:
    """The inverse of a controller has no final gain if that integrates, and else one gain."""
    size, sign = np.abs(at_once).sum(axis=0), np.sign(at_once.sum(axis=0))
    integrates = np.abs(final).sum(axis=0) < _SAME * size
    is_proportional = np.abs(final - at_once).sum(axis=0) < _SAME * size
    return integrates | (is_proportional & (sign < 0))


def _forecasts(records: list[Record], blank: Structure, steps: Steps) -> Array:
    """Of the inputs at these `steps`, by least squares on a long past of their own.

    Without this, the outputs' memory of a periodic or swept input would pass for feedback.
    """
    inputs, lengths = blank.channels[0], [len(u) for u, _ in records]
    count = min(_LONG_PAST, len(steps) // (_STEPS_A_REGRESSOR * inputs // 2), max(lengths) // 2)
    own = Steps.of(records, blank.with_lags([], list(range(count + 1))), steps.times)
    forecasts = np.full((len(steps), inputs), np.nan)
    if len(own) > _STEPS_A_REGRESSOR * count * inputs / 4:
        u, past = np.hsplit(standardized(own.X), [inputs])
        forecasts[np.isin(steps.times, own.times)] = past @ linalg.lstsq(past, u, 1e-10)[0]
    return forecasts


def _signals(records: list[Record], blank: Structure) -> list[Array] | None:
    """The past outputs, the inputs, their past and the outputs, each (steps, columns) and standard,
    then the inputs' forecasts, and 1 where an input kept its value. There are none if the records
    are too short to tell."""
    (inputs, outputs), total = blank.channels, sum(len(y) for _, y in records)
    count = min(_MOST_LAGS, total // (_STEPS_A_REGRESSOR * (inputs + outputs)))
    lags = list(range(1, count + 1))
    steps = Steps.of(records, blank.with_lags(lags, [0, *lags])).thinned(JUDGED_STEPS)
    steps, fewest = steps[steps.complete], _STEPS_A_REGRESSOR * steps.X.shape[1] / 2
    if not inputs or not count or len(steps) < fewest:
        return None
    forecasts = _forecasts(records, blank, steps)
    ends = np.cumsum([count * outputs, inputs, count * inputs, outputs, inputs])
    is_held = np.equal(*np.hsplit(steps.X[:, ends[0] : ends[1] + inputs], 2))
    table = np.hstack([standardized(np.hstack([steps.X, steps.Y])), forecasts, is_held])
    # Each kind of row is left out only if enough others remain.
    if (has_forecast := are_known(forecasts)).sum() >= fewest:
        table = table[has_forecast]
    if (is_free := _are_unsaturated(table[:, ends[0] : ends[1] + inputs])).sum() >= fewest:
        table = table[is_free]
    return np.hsplit(np.nan_to_num(table), ends)


def loop_of(records: list[Record], blank: Structure, feedthrough: bool | None) -> Loop:
    """`feedthrough` is None if it is not known."""
    if (signals := _signals(records, blank)) is None:
        return Loop()
    past_y, u, past_u, y, forecasts, is_held = signals
    own = np.column_stack([np.ones(len(u)), past_u, forecasts])
    designs = own, np.hstack([own, past_y]), np.hstack([own, past_y, y])
    alone, with_past, with_present = np.array([[_variances(X, t) for t in u.T] for X in designs])
    # An input that is typically held needs no outputs to be predicted at a typical step.
    alone[is_held.mean(axis=0) > _HELD, 1] = 0.0
    is_late, is_prompt = (
        (left < _EXPLAINED * alone).any(axis=1) for left in (with_past, with_present)
    )
    whole, typical = with_present.T
    rounding = 2 * rounding_variances(u, _COARSEST)  # a law takes the last input too
    is_exact = (whole < _DETERMINED * alone[:, 0] + rounding) & (whole < _JUMPY * typical)

    if feedthrough is None:
        at_once, *later = _step_responses(*(part - part.mean(axis=0) for part in signals[:4]))
        agreements = (at_once * later).sum(axis=1)
        opposes = (agreements < -_OPPOSED * np.square(at_once).sum(axis=0)).any(axis=0)
        acts_at_once = opposes & ~is_exact
        looks_like_a_law = _looks_like_a_law(at_once, later[-1])
    else:
        acts_at_once = looks_like_a_law = np.full(len(is_late), not feedthrough)
    is_closed = is_late | (acts_at_once & is_prompt)
    return Loop(bool(is_closed.any()), bool((is_exact & (is_late | looks_like_a_law)).any()))
