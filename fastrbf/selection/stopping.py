"""When a search stops. A rule turns its progress into an estimate of the error on new rows, and the
search keeps the terms up to the least estimate."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from .problem import Options, Problem

_LEAST_GAIN = 1e-3  # a tenth of a percent is not worth looking further for
_MET = 1e-10  # a relative residual; the weights of a closer fit would lose as much to cancellation


class Progress(NamedTuple):
    """The fit after some terms, for targets that were divided by `unit` to have norm 1."""

    terms: int
    observations: float
    unit: float
    loo: float  # the leave-one-out mean squared error (eq. 15)
    gcv: float  # the penalised mean squared error over (1 − terms / observations)²
    cost: float  # the penalised squared error, less β Σ log κ (eq. 12)


class StoppingRule:
    """A subclass defines `error`, and overrides whatever else it needs."""

    reselects = True  # whether the evidence can tell good terms from bad among these targets

    def adjusted(self, progress: Progress) -> Progress:
        """The progress as the rule, and the user, should see it."""
        return progress

    def error(self, progress: Progress) -> float:
        raise NotImplementedError

    def least_gain(self, observations: float) -> float:
        """The relative fall in `error` that pays for looking past a rise. Many rows resolve
        less."""
        return min(_LEAST_GAIN, 10.0 / observations)


class LeaveOneOut(StoppingRule):
    """The paper's eq. 20."""

    def error(self, progress: Progress) -> float:
        return progress.loo


class GeneralizedCrossValidation(StoppingRule):
    """For criteria that never rise, and for summaries, which have no rows to leave out."""

    def error(self, progress: Progress) -> float:
        return progress.gcv


class DOptimality(StoppingRule):
    """The paper's eq. 14. It stops well only with a β that was chosen for the noise at hand."""

    def error(self, progress: Progress) -> float:
        return progress.cost

    def least_gain(self, observations: float) -> float:
        return 0.0


@dataclass(frozen=True)
class Compression(StoppingRule):
    """For targets that are a teacher's predictions, whose own mean squared error is `noise`.

    That is added to the gap from the teacher. Every term narrows the gap, so each must cut the sum
    by the share `price`.
    """

    noise: float
    price: float
    reselects = False

    def adjusted(self, progress: Progress) -> Progress:
        noise = self.noise / progress.unit / progress.unit
        return progress._replace(gcv=progress.gcv + noise)

    def error(self, progress: Progress) -> float:
        return progress.gcv * math.exp(self.price * progress.terms)

    def least_gain(self, observations: float) -> float:
        return 0.0


class Interpolation(StoppingRule):
    """For targets without noise: go on until the residual is rounding, or the rank runs out."""

    reselects = False

    def error(self, progress: Progress) -> float:
        return max(progress.cost, _MET**2)

    def least_gain(self, observations: float) -> float:
        return 0.0


RULES: dict[str, StoppingRule] = {
    "loo": LeaveOneOut(),
    "err": GeneralizedCrossValidation(),
    "d-optimality": DOptimality(),
}


def rule_for(options: Options, problem: Problem) -> StoppingRule:
    """The criterion's own rule, where that has what it needs."""
    lacks_beta = options.criterion == "d-optimality" and options.beta is None
    lacks_rows = options.criterion == "loo" and problem.observations is not None
    return RULES["err" if lacks_beta or lacks_rows else options.criterion]
