"""Running the selection, and reading the terms and their weights from it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._runtime.progress import progress
from .._runtime.types import Array
from ..selection.evidence import select
from ..selection.result import Selection
from ..selection.stopping import Denoised, rule_for
from .candidates import Dictionary
from .posing import Posed
from .settings import Settings


class Chosen(NamedTuple):
    """`which` numbers the dictionary's chosen terms, in ascending order, and `weights` (outputs,
    terms) goes with it. `factor.T @ factor` is their penalised Gram matrix. `selection` and `order`
    are as in `Model`."""

    which: Array
    weights: Array
    factor: Array
    selection: Selection
    order: Array


def chosen(task: Posed, dictionary: Dictionary, settings: Settings) -> Chosen:
    options, unit, forced = settings.options, task.unit, dictionary.forced
    if options.beta:
        options = replace(options, beta=options.beta / unit / unit)
    rule = rule_for(options, task.problem)
    if task.noise is not None:
        rule = Denoised(rule, task.noise)
    with progress(settings.verbose, "selecting", "term") as tick:

        def on_term(criterion: float) -> None:
            tick(f"criterion {criterion * unit * unit:.4g}")

        problem = replace(task.problem, on_term=on_term if settings.verbose else None)
        found = select(problem, options, rule)

    which = np.union1d(found.indices, np.arange(forced))
    order = np.searchsorted(which, found.indices)
    weights = np.zeros((len(task.units), len(which)))
    weights[:, order] = (found.coef * task.units).T
    weights[:, :forced] += dictionary.level
    factor = np.zeros((len(order), len(which)), order="F")
    factor[:, order] = found.factor

    steps = slice(int((found.indices < forced).sum()), None)  # the intercept is no step
    with np.errstate(over="ignore"):
        shown = replace(
            found,
            indices=dictionary.numbers[found.indices[steps]],
            coef=weights.T[order[steps]],
            lambdas=found.lambdas[steps],
            path=found.path[steps] * unit * unit,
            lookahead=found.lookahead * unit * unit,
            factor=found.factor[steps, steps],
        )
    return Chosen(which, weights, factor, shown, order[steps])
