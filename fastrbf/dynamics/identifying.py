"""The default fit: a contest for each output, whose winners are joined and checked."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._runtime.types import Array
from ..estimators.regressor import RBFRegressor
from ..model.stack import first_part
from .band import Band
from .contest import Outcome, contest
from .describing import as_estimator
from .doubts import (
    warn_of_false_bounds,
    warn_of_idle_inputs,
    warn_of_instability,
    warn_of_tied_inputs,
)
from .given import with_given_estimator
from .information import Information
from .joining import Part, joined
from .judging import FOLDS, Judge, mean_square
from .scope import Scope
from .steps import Record, Steps
from .structure import Structure
from .system import System

_FAR = 2.0  # times the linear model's error, which is expected away from the data


class Identified(NamedTuple):
    estimator: RBFRegressor
    structure: Structure
    band: Band
    information: Information | None = None


class _Entry(NamedTuple):
    """The `outcome` of a contest for these `outputs`, of which it `gives` some to the whole."""

    outcome: Outcome
    judge: Judge
    outputs: list[int]
    gives: list[int]

    def part(self, system: System) -> Part:
        return Part(system, self.outputs, self.gives)

    def final(self) -> System:
        """The winner fitted to the whole records, unless that runs worse on them."""
        judge, candidate = self.judge, self.outcome.best.candidate
        if len(judge.times) == sum(len(y) for _, y in judge.records):
            return candidate.system

        def error(system: System) -> float:
            steps = Steps.of(judge.records, system.structure)
            return mean_square(system.network, steps, judge.units)

        return min(candidate.system, candidate.enlarged(), key=error)


def _entries(
    judge: Judge, blank: Structure, scope: Scope, tick: Callable[[], object]
) -> list[_Entry]:
    """Each output gets the best model of itself alone, unless a joint one beats that."""
    every, joint = list(range(blank.channels[1])), contest(judge, blank, scope, tick)
    entries = []
    for k in every if len(every) > 1 else ():
        own_blank, own_scope = blank.of_output(k), scope.of_output(k, len(every))
        if own_scope.plainest(own_blank).width:
            alone = contest(own_judge := judge.of_output(k), own_blank, own_scope, tick)
            gain, error = judge.gain(alone.best.squares, joint.best.squares[..., [k]])
            if gain <= error:
                entries.append(_Entry(alone, own_judge, [k], [k]))
    rest = [k for k in every if not any(k in entry.gives for entry in entries)]
    return [*entries, _Entry(joint, judge, every, rest)] if rest else entries


def _linear_errors(entries: list[_Entry], units: Array) -> Array:
    """Of the held-out runs of each output's best linear model."""
    errors = np.zeros(len(units))
    for outcome, _, outputs, gives in entries:
        squares = outcome.linear.squares[0][:, list(map(outputs.index, gives))]
        errors[gives] = np.sqrt(np.nanmean(squares, axis=0) * outcome.linear.candidate.credit)
    return errors * units


def identified(
    records: list[Record], blank: Structure, scope: Scope, tick: Callable[[], object]
) -> Identified:
    """Records that are too short to hold anything out get the plain fit of one step ahead."""
    judge, plainest = Judge.of(records, blank), scope.plainest(blank)
    if not judge.can_hold_out(judge.steps(plainest)):
        estimator, band = with_given_estimator(None, records, plainest, tune=False)
        return Identified(estimator, plainest, band)

    entries = _entries(judge, blank, scope, tick)
    system = joined([entry.part(entry.final()) for entry in entries], blank, scope)
    refits = [
        joined([entry.part(entry.outcome.best.refits[fold]) for entry in entries], blank, scope)
        for fold in range(FOLDS)
    ]
    if plainest.width > len(plainest.feedback):
        warn_of_idle_inputs(judge, refits, blank)
    if blank.channels[0] > 1:
        warn_of_tied_inputs(judge, blank)
    if blank.known.is_closed_loop:
        warn_of_instability(judge, refits, blank, scope)

    steps = Steps.of(records, system.structure)
    warn_of_false_bounds(system, steps)
    estimator = as_estimator(system, steps, _FAR * _linear_errors(entries, judge.units))
    band = Band.of(judge.trials(refits), judge.units)
    information = Information.of(first_part(estimator.model_), records, steps)
    return Identified(estimator, system.structure, band, information)
