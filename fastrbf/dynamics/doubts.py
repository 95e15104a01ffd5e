"""Warnings of what the records cannot tell.

The `refits` are those of the final model, one without each of the judge's folds.
"""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import stats

from .._runtime.types import Array
from .._runtime.warning import warn
from ..data.scales import standardized
from .chains.chain import EXACT
from .judging import CLEAR, FOLDS, Judge
from .lags import high_orders
from .linearizing import pole_radius
from .networks import Recipe, linear_terms
from .scope import Scope
from .steps import Steps, are_known
from .structure import Structure
from .system import System
from .transfer import delayed, lagged

_MATTERS = 0.05  # the least gain in the loss that is worth a warning
_TIED = 1e-6  # of a standard input's variance; less than this of its own is rounding
_BY_CHANCE = 1e-3  # that an input with no effect escapes its warning
_MOST_LAGS, _STEPS_A_LAG = 6, 60  # of an output's own past, in the test of an input's effect
_MOST_BEYOND = 0.75  # of the squared errors; noise about a bound puts at most half beyond it
_UNSTABLE_ORDERS = 3  # the lowest so many of `high_orders`; higher ones have stray poles


def chance_of_gain(times: Array, y: Array, known: Array, added: Array) -> float:
    """That the `added` signals would help so much to predict `y`, if they told no more than its own
    past and the `known` signals. This is the F test of Granger (1969).

    `y` is (times,), and the others are (signals, times). Too few steps give 0.
    """
    order = min(max(int(np.sum(~np.isnan(y))) // _STEPS_A_LAG, 1), _MOST_LAGS)
    lags = range(order + 1)
    table = lagged(np.vstack([y, known, added]), lags).swapaxes(0, 1).reshape(-1, len(y))
    has_past = times - delayed(times, order) == order
    table = table[:, has_past & np.isfinite(table).all(axis=0)]
    (size, count), tested = table.shape, len(added) * len(lags)
    if count <= size:
        return 0.0
    target, X = np.hsplit(standardized(table.T), [1])
    without, left = (
        np.square(target - own @ np.linalg.lstsq(own, target)[0]).sum() + EXACT * count
        for own in (X[:, :-tested], X)
    )
    return float(stats.f.sf((without / left - 1) * (count - size) / tested, tested, count - size))


def warn_of_idle_inputs(judge: Judge, refits: list[System], blank: Structure) -> None:
    """For the outputs whose held-out predictions tell no more than with the inputs held still.

    A low error of the run would be no proof, since a run can follow any slow signal by luck
    (Granger and Newbold, Journal of Econometrics 2, 1974). A noisy plant shows its input best in a
    run, and a chaotic one only one step ahead, so both count.
    """
    Y = judge.steps(blank).Y / judge.units
    still, moving = (Y - own.errors(refits) for own in (judge.with_still_inputs(), judge))

    def is_driven(k: int) -> bool:
        return chance_of_gain(judge.times, Y[:, k], still[..., k], moving[..., k]) < _BY_CHANCE

    names = blank.labels[1].names or range(blank.channels[1])
    if idle := [name for k, name in enumerate(names) if not is_driven(k)]:
        which = f"the outputs {idle}" if len(names) > 1 else "`y`"
        warn(
            f"`u` has no effect on {which} that these records can show, so the model says nothing "
            "of it. Check that `u` and `y` belong together and that `u` moves enough. For a long "
            "dead time, give longer records or a larger `max_lag`."
        )


def warn_of_tied_inputs(judge: Judge, blank: Structure) -> None:
    """For inputs that are constant or follow from the others, if any input does move."""
    U = np.concatenate([u[are_known(u)] for u, _ in judge.records])
    gram = (Z := standardized(U)).T @ Z / len(Z)
    rank = partial(np.linalg.matrix_rank, tol=_TIED, hermitian=True)
    names = blank.labels[0].names or range(len(gram))
    others = (np.delete(np.delete(gram, k, 0), k, 1) for k in range(len(gram)))
    tied = [name for name, own in zip(names, others, strict=True) if rank(own) == rank(gram) > 0]
    if tied:
        warn(
            f"The inputs {tied} of `u` never move, or move only together, so the records cannot "
            "show what each does alone. Record them moving apart, or drop the needless ones."
        )


def warn_of_false_bounds(system: System, steps: Steps) -> None:
    """For the outputs whose errors one step ahead lie mostly beyond their bounds."""
    if (bounds := system.structure.known.bounds) is None:
        return
    errors = steps.run(system.network, 1)[1]
    beyond = np.where(np.isnan(errors), 0.0, steps.Y - np.clip(steps.Y, bounds.low, bounds.high))
    are_false = np.square(beyond).sum(axis=0) > _MOST_BEYOND * np.nansum(errors**2, axis=0)
    names = system.structure.labels[1].names or range(len(are_false))
    if false := list(itertools.compress(names, are_false)):
        which = f"The outputs {false} go" if len(names) > 1 else "`y` goes"
        warn(
            f"{which} further beyond `bounds` than noise explains, and the model cannot follow. "
            "Check that `bounds` are in the units of `y`, or widen them."
        )


def warn_of_instability(judge: Judge, refits: list[System], blank: Structure, scope: Scope) -> None:
    """If an unstable linear model is clearly better one step ahead.

    Under feedback that may be the plant, or a model that has learnt part of the controller.
    """
    judge, stable = replace(judge, shares=(1.0,)), judge.squares(refits)
    structures = [*itertools.islice(high_orders(judge, blank, scope, ()), _UNSTABLE_ORDERS)]
    for steps in map(judge.steps, structures or [scope.plainest(blank)]):
        (free,) = Recipe(linear_terms(steps), 1.0, ()).candidates(steps, judge)
        if pole_radius(free.system.network.affine_part()[1], steps.structure) <= 1:
            continue
        gain, error = judge.gain(stable, judge.squares([free.without(k) for k in range(FOLDS)]))
        if gain > max(CLEAR * error, _MATTERS):
            warn(
                "The records show feedback, and an unstable model predicts them better than this "
                "one, which is kept stable so that it can be simulated. If the plant is unstable "
                "without its controller, pass `free_run=False`."
            )
            return
