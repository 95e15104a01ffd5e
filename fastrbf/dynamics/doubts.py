"""Warnings of what the records cannot tell.

The `refits` are those of the final model, one without each of the judge's folds.
"""

import itertools
from dataclasses import replace
from functools import partial

import numpy as np

from .._runtime.warning import warn
from ..data.scales import standardized
from .judging import CLEAR, FOLDS, Judge
from .lags import high_orders
from .linearizing import pole_radius
from .networks import Recipe, linear_terms
from .scope import Scope
from .steps import are_known
from .structure import Structure
from .system import System

_MATTERS = 0.05  # the least gain in the loss that is worth a warning, or its absence
_TIED = 1e-6  # of a standard input's variance; less than this of its own is rounding
_UNSTABLE_ORDERS = 3  # the lowest so many of `high_orders`; higher ones have stray poles


def _is_clear(gain: float, error: float) -> bool:
    return gain > max(CLEAR * error, _MATTERS)


def warn_of_idle_inputs(judge: Judge, refits: list[System], blank: Structure) -> None:
    """For the outputs whose held-out errors are as small with the inputs held still."""
    moving, still = judge.squares(refits), judge.with_still_inputs().squares(refits)

    def is_driven(k: int) -> bool:
        # A plant that drifts may show its input only one step ahead, and a noisy one only in a run.
        judges = (replace(judge, shares=(share,)) for share in (0.0, 1.0))
        return any(_is_clear(*own.gain(still[..., [k]], moving[..., [k]])) for own in judges)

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
        if _is_clear(*judge.gain(stable, judge.squares([free.without(k) for k in range(FOLDS)]))):
            warn(
                "The records show feedback, and an unstable model predicts them better than this "
                "one, which is kept stable so that it can be simulated. If the plant is unstable "
                "without its controller, pass `free_run=False`."
            )
            return
