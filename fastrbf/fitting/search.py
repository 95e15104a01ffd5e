"""The search for the Gaussian process that explains a sample best."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._runtime.progress import progress
from .._runtime.types import Array
from ..data.neighbors import drawn_order, nearest, neighborhoods
from ..data.sample import Sample
from ..data.scales import deviations, reciprocals
from ..gp.transforms import Transforms
from ..network.maps import OutputMap
from .candidates import Candidate, CrossValidation, Scored
from .outliers import BLOCK, held_out_errors
from .plan import Plan
from .rivals import best_process

_FEW, PILOT = 150, 400  # points on which the starts compete, and on which the best is tuned
_ORDINARY = 5.0  # times the mean squared error; favouring smaller ones would only favour noise
_NOTABLE = 3.0  # an importance that two neighbours hardly ever have under normal noise
_NEIGHBORS = 3  # among which a point at the edge of a region has one inside it
_OVERVIEW = 2000  # points
_MOST_BLOCKS = 10  # of neighbours


def overview(sample: Sample, rng: np.random.Generator) -> Sample:
    """Random points, and the ends of any input that would be constant among those."""
    points = sample.some(_OVERVIEW, rng)
    rare = sample.X[:, np.ptp(sample.X[points], axis=0) == 0]
    return sample.take(np.union1d(points, [rare.argmin(axis=0), rare.argmax(axis=0)]))


def pilot(
    plan: Plan,
    sample: Sample,
    rng: np.random.Generator,
    start: Candidate | None = None,
    importance: Array | float = 1.0,
) -> Candidate:
    """The plain process, tuned on a few hundred points of a folded `sample`.

    They are drawn in proportion to their `importance`. A `start` saves the search for one.
    """
    order = drawn_order(importance * np.ones(len(sample)), rng)
    cv = CrossValidation(plan, sample, overview(sample, rng), [np.sort(order[:_FEW])])
    inputs, ties = cv.reduced(None)
    transforms = Transforms(inputs, has_slopes=plan.is_level_set)
    if plan.is_level_set:  # a distance is the same in every direction
        ties = np.zeros(sample.X.shape[1], np.intp)
    space = cv.space(transforms, ties)
    assert space is not None  # `reduced` keeps the symmetry
    if plan.priors.known and plan.priors.known.geometric and space.has_constant:
        # The paper's offset function decays to 0, which must stand for the targets' level.
        transforms = replace(transforms, targets=OutputMap.shift(space.level))
        space = replace(space, level=0 * space.level)
    # A monotone model cannot promise to pass through its rows.
    is_exact = plan.noise == 0 and plan.priors.monotonic is None
    found = Candidate(transforms, cv.first_guess(space), is_exact=is_exact)
    if start is None or inputs is not None:
        found = cv.tuned(found, cv.finer(found))
        if len(sample) <= _FEW:
            return found
        others = cv.finer(found)
    else:
        others = [replace(start.process, space=space)]
    # A larger sample is tuned again, on more of it.
    count = PILOT if len(sample) <= PILOT else BLOCK
    return replace(cv, blocks=[np.sort(order[:count])]).tuned(found, others)


def importance_of(squares: Array) -> Array:
    """How many times an ordinary one each of these `squares` is, and at least 1."""
    return np.maximum(squares / (_ORDINARY * squares.mean() + 1e-300), 1.0)


def _importance(plain: Candidate, sample: Sample) -> Array:
    """For each point, that of its held-out squared error, as far as a neighbour shares it.

    An error that none shares is the tail of the noise, and would mislead the tuning.
    """
    sample, space = plain.transforms(sample).without_slopes(), plain.process.space
    point, _, weights = sample.values
    errors = held_out_errors(plain.process, sample).errors / space.units
    importance = importance_of(
        np.bincount(point, np.square(errors).sum(axis=1) * weights.clip(max=1))
    )
    # In standard deviations, the few rows of a rare level are each other's nearest.
    large, scale = np.flatnonzero(importance > 1), reciprocals(deviations(sample.X))
    near = nearest(sample.X, sample.X[large], scale, 1 + _NEIGHBORS)
    shared = np.where(near == large[:, None], 1.0, importance[near]).max(axis=1)
    importance[large] = np.minimum(importance[large], shared)
    return importance


def _may_hide_detail(importance: Array) -> bool:
    """Whether some points show a small region, or there are more than the blocks can hold."""
    return bool(importance.max() > _NOTABLE or len(importance) > _MOST_BLOCKS * BLOCK)


def _with_company(points: Array, X: Array) -> Array:
    """Without those that are alone at a level of some input. Nothing in their block could predict
    them, so their errors would rule its loss. If most are, as in a sparse table, all are kept."""
    differs = X[points] != np.median(X[points], axis=0)
    is_alone = (differs & (differs.sum(axis=0) == 1)).any(axis=1)
    return points if is_alone.mean() > 0.5 else points[~is_alone]


def _blocks(
    plain: Candidate, sample: Sample, importance: Array, rng: np.random.Generator
) -> list[Array]:
    """Sets of points: all of a small sample, or else neighbourhoods, which show the fine detail,
    and scattered points, which show what is wider than a neighbourhood.

    Of a large sample's neighbourhoods, those with the most `importance` are the likeliest.
    """
    if len(sample) <= PILOT:
        return [np.arange(len(sample))]
    blocks = neighborhoods(plain.transforms.points(sample.X) / plain.process.spread, BLOCK)
    order = drawn_order(np.array([importance[points].mean() for points in blocks]), rng)
    scattered = [sample.some(BLOCK, rng)]
    if _may_hide_detail(importance):  # the few rows of a region must meet in some block
        scattered.append(np.sort(drawn_order(importance, rng)[:BLOCK]))
    chosen = [blocks[b] for b in order[:_MOST_BLOCKS]] + scattered
    return [_with_company(points, sample.X) for points in chosen]


class Search(NamedTuple):
    """The `plain` process and the `best` one, their cross-validation `cv`, and each point's
    `importance`."""

    cv: CrossValidation
    plain: Candidate
    best: Scored
    importance: Array


def search(plan: Plan, sample: Sample, plain: Candidate, rng: np.random.Generator) -> Search:
    """From the `plain` pilot of a `sample`."""
    sample, importance = plan.priors.symmetry.fold_sample(sample), np.ones(len(sample))
    if len(sample) > PILOT and "tune widths" in plan.steps:
        importance = _importance(plain, sample)
        if _may_hide_detail(importance):
            plain = pilot(plan, sample, rng, None, importance)
    cv = CrossValidation(
        plan, sample, overview(sample, rng), _blocks(plain, sample, importance, rng)
    )
    with progress(plan.verbose, "tuning", "candidate") as tick:
        if len(sample) > _FEW:
            plain = cv.tuned(plain, cv.finer(plain))
        return Search(cv, plain, best_process(cv, plain, tick), importance)


def without_boundary(found: Search) -> Search:
    """The same search, with the boundary's values left out.

    They may lie beyond a thin layer, which no stationary process can follow without harm elsewhere.
    """
    plain = replace(found.plain, transforms=replace(found.plain.transforms, has_boundary=False))
    return found._replace(plain=plain, best=best_process(found.cv, plain, lambda: None))
