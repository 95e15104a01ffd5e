"""Candidates are judged by their free runs on stretches that they did not see."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._runtime.types import Array
from .steps import WHOLE, Predictor, Steps
from .weights import Fit, Terms, one_step_fit, stabilized, tuned

FOLDS = 3
_WORST = 10.0  # standard deviations of the output: no error counts for more
_ONE_STEP = 0.1  # its share in a loss, which decides where no model can follow a run for long
_UNDRIVEN_HORIZON = 10  # with no input, a longer run shows little but the mean


class Recipe(NamedTuple):
    """Fit `terms` one step ahead, and then tune them on runs of each of the `horizons`.

    `damping` is as in `one_step_fit`. The affine part's poles are kept within `radius`.
    """

    terms: Terms
    damping: float
    horizons: tuple[int, ...]
    radius: float = math.inf

    def stages(self, steps: Steps, most: int = WHOLE) -> Iterator[Fit]:
        """Before the tuning, and after each horizon. It takes no more than `most` steps."""
        start = one_step_fit(self.terms, steps, self.damping)
        yield (fit := stabilized(start, steps.structure, self.radius))
        if len(few := steps.thinned(most)) < len(steps) and self.horizons:
            share = len(few) / len(steps)
            start = replace(
                start, factor=start.factor * math.sqrt(share), error=start.error * share
            )
            fit = replace(start, weights=fit.weights)
        for horizon in self.horizons:
            yield (fit := tuned(start, fit, few, horizon, self.radius))


class Verdict(NamedTuple):
    """`loss` is about the logarithm of the relative error. `trials` are the models that gave it,
    each with the steps that it did not see. `price` is what the loss charges for the terms."""

    loss: float
    recipe: Recipe
    trials: list[tuple[Predictor, Steps]]
    price: float = 0.0


def judging_horizon(steps: Steps) -> int:
    return WHOLE if steps.structure.channels[0] else _UNDRIVEN_HORIZON


def mean_square(predictor: Predictor, steps: Steps, horizon: int, units: Array) -> float:
    """Of the errors of runs, in `units`."""
    errors = np.abs(steps.run(predictor, horizon)[1] / units)
    errors = np.minimum(errors[~np.isnan(errors)], _WORST)
    return float(errors @ errors / max(len(errors), 1)) + 1e-24


def loss_of(trials: list[tuple[Predictor, Steps]], units: Array) -> float:
    """The mean of the folds' squared errors says how bad a model can be, and the mean of their
    logarithms how good it usually is. Both count."""
    horizon, loss = judging_horizon(trials[0][1]), 0.0
    for share, length in (1 - _ONE_STEP, horizon), (_ONE_STEP, 1):
        squares = [mean_square(predictor, steps, length, units) for predictor, steps in trials]
        loss += share * (np.log(np.mean(squares)) + np.log(squares).mean()) / 4
    return float(loss)


def verdicts(recipe: Recipe, steps: Steps) -> list[Verdict]:
    """One for each of the recipe's stages."""
    stages = [
        [(fit.network, unseen) for fit in recipe.stages(seen)]
        for seen, unseen in steps.folds(FOLDS)
    ]
    return [
        Verdict(
            loss_of(list(trials), recipe.terms.units),
            recipe._replace(horizons=recipe.horizons[:stage]),
            list(trials),
        )
        for stage, trials in enumerate(zip(*stages, strict=True))
    ]
