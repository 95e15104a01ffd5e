"""Candidates that are linear in their weights: least-squares models of any order, and networks."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from .._runtime.types import Array
from ..basis.centers import scale_of
from ..basis.kernels import Gaussian
from ..data.neighbors import covering
from ..data.scales import IGNORED, deviations
from ..network.nodes import PlainNodes, affine_terms
from .judging import JUDGED_STEPS, Candidate, Judge, run_horizon
from .steps import WHOLE, Steps
from .structure import Structure
from .system import System
from .transfer import stable_radius
from .weights import Fit, Terms, one_step_fit, radius_of, stabilized, tuned

HORIZONS = (10, 40, 200, 1000)  # each starts the next near its optimum
DAMPINGS = (1.0, 100.0)  # the evidence takes errors for independent, and may damp too little
_MOST_NODES = 60  # of equal width; their tuning costs their square
_MOST_WEIGHTS = 400  # of a candidate that is tuned; the cost grows as their square
_MOST_WORK = 1e9  # steps times outputs times weights squared, in the last tuning
_STEPS_A_NODE = 8  # so that a fold still has five steps for each
_EQUAL_WIDTHS = (2.0, 1.0, 0.5)  # in standard deviations, over √regressors
_INPUT_WIDTH = 1.0  # of nodes that see only the inputs; amid those above
_WIDENINGS = (3.0, 1.0)  # of the widths that suit one step ahead
_DAMPED = (0.95, 0.7)  # pole radii, for a plant whose run drifts away unless it is held


def terms_of(steps: Steps, centers: Array, spread: Array, widths: Array | None = None) -> Terms:
    """A linear part and Gaussian nodes, with what is known of the plant built in."""
    X, known = steps.X[steps.complete], steps.structure.known
    affine = affine_terms(deviations(X), not known.is_odd)
    plain = PlainNodes(
        affine, X.mean(axis=0) * (not known.is_odd), centers, spread, Gaussian, widths
    )
    return Terms.knowing(plain, steps.units, known)


def linear_terms(steps: Steps) -> Terms:
    return terms_of(steps, steps.X[:0], np.ones(steps.structure.width))


def equal_terms(steps: Steps, width: float, most: int = _MOST_NODES, ignored: int = 0) -> Terms:
    """Nodes that cover the steps, with one width in each regressor's standard deviations.

    They do not vary with the first `ignored` regressors.
    """
    X = steps.X[steps.complete]
    spread = width * math.sqrt(X.shape[1]) * deviations(X)
    spread[spread == 0] = spread[:ignored] = IGNORED
    count = min(most, len(X) // _STEPS_A_NODE)
    rows = covering(X, scale_of(spread), count, np.random.default_rng(0))
    return terms_of(steps, X[rows], spread)


def horizons_for(terms: Terms, steps: Steps) -> tuple[int, ...]:
    """The lengths of the runs to tune on. Under feedback there are none: the inputs would carry the
    noise, and the best run would be partly the controller's inverse."""
    structure, is_large = steps.structure, len(terms) * len(terms.units) > _MOST_WEIGHTS
    if not len(structure.feedback) or is_large or structure.known.is_closed_loop:
        return ()
    # The first that is longer than the steps stands for the whole run, and is the last.
    count = 1 + np.searchsorted(HORIZONS, min(run_horizon(structure), len(steps)))
    return tuple(HORIZONS[:count])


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

    def last_stage(self, steps: Steps) -> Fit:
        outputs = len(self.terms.units)
        most = max(int(_MOST_WORK / outputs / (outputs * len(self.terms)) ** 2), JUDGED_STEPS)
        return list(self.stages(steps, most))[-1]

    def candidates(self, steps: Steps, judge: Judge) -> list[Candidate]:
        """One for each stage. `steps` are those that the judge has."""
        structure, size = steps.structure, len(self.terms) * len(self.terms.units)

        def systems(seen: Steps) -> list[System]:
            return [System(structure, fit.network) for fit in self.stages(seen)]

        @cache
        def refits(fold: int) -> list[System]:
            return systems(steps[~np.isin(steps.times, judge.folds[fold])])

        def without(stage: int, fold: int) -> System:
            return refits(fold)[stage]

        def enlarged(stage: int) -> System:
            recipe = self._replace(horizons=self.horizons[:stage])
            return System(structure, recipe.last_stage(Steps.of(judge.records, structure)).network)

        return [
            Candidate(system, size, partial(without, stage), partial(enlarged, stage))
            for stage, system in enumerate(systems(steps))
        ]


def linear_candidates(structure: Structure, judge: Judge, is_tuned: bool) -> Iterator[Candidate]:
    """Least squares on these lags: stable, and if its poles allow, more damped and less.

    The last two serve the run, which under feedback would be a bias.
    """
    steps = judge.steps(structure)
    terms, stable = linear_terms(steps), stable_radius(len(steps))
    if not is_tuned or structure.known.is_closed_loop:
        yield from Recipe(terms, 1.0, (), stable).candidates(steps, judge)
        return
    own = radius_of(one_step_fit(terms, steps), structure)
    radii = [stable, *(radius for radius in _DAMPED if radius < own), *[math.inf] * (own > stable)]
    for radius in radii:
        yield from Recipe(terms, 1.0, horizons_for(terms, steps), radius).candidates(steps, judge)


def _node_sets(steps: Steps, chosen: PlainNodes) -> Iterator[Terms]:
    for width in _EQUAL_WIDTHS:
        yield equal_terms(steps, width)
    if 0 < (fed := len(steps.structure.feedback)) < steps.structure.width:
        # Nodes that ignore the outputs hold however far those drift.
        yield equal_terms(steps, _INPUT_WIDTH, _MOST_NODES // 2, fed)
    for factor in _WIDENINGS if len(chosen.centers) else ():
        yield terms_of(steps, chosen.centers, np.minimum(factor * chosen.spread, IGNORED))


def network_candidates(
    steps: Steps, chosen: PlainNodes, dampings: tuple[float, ...], judge: Judge
) -> Iterator[Candidate]:
    """`chosen` are the nodes of a one-step fit."""
    for terms, damping in itertools.product(_node_sets(steps, chosen), dampings):
        recipe = Recipe(terms, damping, horizons_for(terms, steps), stable_radius(len(steps)))
        yield from recipe.candidates(steps, judge)
