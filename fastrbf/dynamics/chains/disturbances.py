"""Chains for records whose level wanders, as it does with offsets and unmeasured loads.

Without these rivals, such a disturbance would pass for slow dynamics of the plant.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import stats

from ..scope import Scope
from .chain import Response, refitted
from .criterion import best_of, leaky, worthwhile
from .experiment import Experiment, correlation_time
from .level import likeliest_drift
from .shapes import shortlist

_PROMISING = 1.05  # times the best mean square; a chain that is this close may overtake it
_WHITE = 1.25  # the longest correlation time of errors that leave nothing to explain
_FEW = 30  # independent errors in a run; with fewer, luck decides among many rivals
_BY_CHANCE = 0.01  # the chance that a given wrong rival outruns a chain that explains the records


class Rival(NamedTuple):
    """A fit, and what the judge is to divide its squared errors by."""

    response: Response
    credit: float = 1.0


def around_its_mean(response: Response) -> Response:
    """For a level that wanders, the same chain with the offset that suits the whole experiment."""
    chain, experiment = response.chain, response.experiment
    if not experiment.wanders:
        return response
    level = np.average(experiment.y - response.run, weights=np.square(experiment.weights))
    offset = chain.offset + level * chain.last.denominator.sum() * experiment.is_centered
    return Response(replace(chain, offset=offset), replace(experiment, drift=None))


def _with_colored_noise(response: Response) -> Response:
    """With a disturbance of the first order, which unlike a wandering level returns to its mean."""
    return refitted(replace(response.chain, noise=np.zeros(1)), response.experiment.with_past(1))


def _with_wandering_level(response: Response) -> Response:
    """With the drift that suits its errors."""
    experiment = response.experiment
    drift = likeliest_drift(experiment.y - response.run, experiment.weights)
    return refitted(response.chain, replace(experiment, drift=drift))


def _credit(fit: Response, colored: Response) -> float:
    """How many times smaller a wrong rival's mean square error in a run may be, by luck.

    A wandering level leaves a run with few independent errors, so a rival can follow it even on
    held-out steps. The bound is that of Fisher's ratio of two variances. A `fit` earns it only by
    explaining the records: its errors are white, and it beats the best fit with `colored` noise.
    """
    count = around_its_mean(fit).independent
    explains = correlation_time(fit.errors) < _WHITE and best_of([fit, colored]) is fit
    return float(stats.f.isf(_BY_CHANCE, count, count)) if explains and count < _FEW else 1.0


def wandering_rivals(
    found: list[Response], experiment: Experiment, scope: Scope, is_closed_loop: bool
) -> list[Rival]:
    """For the chains that a search `found` on this `experiment`, from the best."""
    if not (leaky(found) and scope.is_free):  # given lags leave no room to average a start's level
        return []
    fits = list(map(_with_wandering_level, leaky(found)))
    if is_closed_loop:  # where the search had a model of the noise, and runs do not decide
        return list(map(Rival, worthwhile(fits)))

    # The disturbance may have misled the search, in its delays as well as its orders and curves.
    best, colored = _with_wandering_level(best_of(fits)), _with_colored_noise(found[0])
    is_promising = best.experiment.drift and best.mean_square < _PROMISING * colored.mean_square
    if is_promising or len(experiment.y) > 1:  # a pole at 1 can stand in for the pieces' offsets
        again = shortlist(replace(experiment, drift=best.experiment.drift), scope, False)
        fits += map(_with_wandering_level, again)
    if (credit := _credit(best := best_of(fits), colored)) == 1:
        return list(map(Rival, worthwhile(fits)))
    # The best linear chain gets some credit too, since the others are held to its extrapolation.
    linear = best_of(fit for fit in fits if not fit.chain.curves)
    credits = {linear: math.sqrt(credit), best: credit}
    return list(map(Rival, credits, credits.values()))
