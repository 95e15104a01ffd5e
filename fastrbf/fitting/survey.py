"""The first look at the rows: their outliers, and those outside the sample that it must include."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from .._runtime.progress import progress
from .._runtime.types import Array
from ..data.rows import Drawn
from ..data.sample import Sample
from ..gp.process import Process
from ..gp.transforms import Transforms, asinh_targets
from ..priors.symmetry import as_symmetry
from .band import Band
from .candidates import Candidate, CrossValidation
from .outliers import FAR, Findings, are_ordinary, find_outliers
from .plan import Plan
from .search import overview, pilot
from .training import Reader, Training

_MARGIN = 1.5  # times a quick model's largest error on the sample: a larger one is a surprise
_HUGE = 10  # times the range of the other targets
_SHARE_ADDED = 0.04  # of the sample; more surprises than this would look like a tail of their own


def _outliers(
    plan: Plan, sample: Sample, rng: np.random.Generator
) -> tuple[Findings, Candidate | None]:
    """Among the values of a folded `sample`, and a start for the pilot of the rest."""
    inputs, _ = CrossValidation(plan, sample, overview(sample, rng), []).reduced(None)
    sample, priors = Transforms(inputs)(sample), replace(plan.priors, known=None)
    if inputs is not None:
        priors = replace(priors, symmetry=as_symmetry(None, sample.X.shape[1]))
    plan = replace(plan, priors=priors, switches=plan.switches | {"warp": False})  # reduced once
    pilots: list[Candidate] = []

    def tune(rest: Sample) -> Process:
        pilots.append(pilot(plan, rest, rng, pilots[-1] if pilots else None))
        return pilots[-1].process

    found = find_outliers(sample, tune)
    is_outlier = found.is_outlier
    start = pilots[-1] if pilots and inputs is None else None
    # The largest of skewed targets may be ordinary on a logarithmic scale, unless they are huge.
    Y, kept = sample.values.Y, sample.values.Y[~is_outlier]
    is_huge = (np.abs(Y - np.median(kept, axis=0)) > _HUGE * np.ptp(kept, axis=0)).any(axis=1)
    if (is_outlier & ~is_huge).any() and (targets := asinh_targets(kept)):
        is_outlier &= is_huge | ~are_ordinary(Transforms(targets=targets)(sample), tune)
    return found._replace(is_outlier=is_outlier), start


class _Look(NamedTuple):
    """The `training` rows without outliers, and the `limits` of their errors, as in `Findings`.
    The `core` is the sample within those, and `plain` is its pilot."""

    training: Training
    limits: Array
    core: Sample
    plain: Candidate

    def band(self, rng: np.random.Generator) -> tuple[Band, Array]:
        """And the distance from its middle of each row in memory."""
        band = Band.of(self.plain.transforms, self.plain.process, self.core, rng)
        return band, band.distances(self.training.reader(self.training.drawn))


def _look(training: Training, plan: Plan, rng: np.random.Generator) -> _Look:
    fold = plan.priors.symmetry.fold_sample
    found, start = Findings.none(training.sample.values.Y), None
    if "robust" in plan.steps:
        found, start = _outliers(plan, fold(training.sample), rng)

    def without(mask: Array) -> Training:
        numbers = training.drawn.numbers[mask[training.places]]
        return training.holding(training.drawn, numbers) if len(numbers) else training

    kept = without(found.is_outlier)
    core = without(found.is_outlier | found.is_in_tail) if found.is_in_tail.any() else kept
    plain = pilot(plan, fold(core.sample), rng, None if len(core.sample.slopes.Y) else start)
    return _Look(kept, found.limits, core.sample, plain)


def _outside(band: Band, reader: Reader, drawn: Drawn) -> Drawn:
    is_inside = (band.distances(reader(drawn)) <= band.limits).all(axis=1)
    return drawn.take(np.flatnonzero(~is_inside))


def _surprises(look: _Look, rng: np.random.Generator, verbose: bool) -> Drawn:
    """The rows outside the sample that are further from a quick model than any row in it."""
    rows, (band, distances) = look.training.rows, look.band(rng)
    limits = _MARGIN * distances.max(axis=0) + 1e-9 * look.plain.process.space.units
    screen = partial(_outside, replace(band, limits=limits), look.training.reader)
    with progress(verbose, "checking", "block", rows.blocks) as tick:
        return rows.reduce(screen, Drawn.joined, tick)


def _like_the_dropped(rest: Drawn, added: Drawn, training: Training) -> Array:
    """The numbers of those among the `rest` whose targets are most like those of an `added` row
    that was dropped."""
    sample, outputs = training.sample, training.reader.outputs
    units = np.where(sample.deviations > 0, sample.deviations, 1.0)
    known, asked = (
        np.arcsinh((rows.Y[:, outputs] - sample.level) / units) for rows in (added, rest)
    )
    like = added.numbers[KDTree(known).query(asked)[1]]
    return rest.numbers[np.isin(like, training.rows.dropped)]


def _with_surprises(look: _Look, plan: Plan, rng: np.random.Generator) -> _Look:
    """Rows outside the sample are screened. Those that surprise join it, to be learnt or
    dropped."""
    drawn, found = look.training.drawn, _surprises(look, rng, plan.verbose)
    if not len(found.X):
        return look
    # Those with inputs that the sample never had come first: they are the likeliest to be real.
    is_new = ((drawn.X.min(axis=0) > found.X) | (drawn.X.max(axis=0) < found.X)).any(axis=1)
    order, room = np.argsort(rng.random(len(is_new)) - is_new), int(_SHARE_ADDED * len(drawn.X))
    added, rest = found.take(order[:room]), found.take(order[room:])
    look = _look(look.training.holding(drawn.joined(added), found.numbers[:0]), plan, rng)
    if not len(rest.X):
        return look
    dropped = _like_the_dropped(rest, added, look.training)
    return look._replace(training=look.training.holding(look.training.drawn, dropped))


def surveyed(
    training: Training, plan: Plan, rng: np.random.Generator
) -> tuple[Training, Candidate]:
    """The training rows without their outliers and with heavy tails winsorised, and their pilot."""
    look = _look(training, plan, rng)
    if not training.is_whole and (plan.spread is None or "robust" in plan.steps):
        look = _with_surprises(look, plan, rng)
    if np.isinf(look.limits).all():
        return look.training, look.plain
    band, distances = look.band(rng)
    limits = np.maximum(look.limits, FAR * np.median(distances, axis=0))  # the band may be coarser
    training = look.training.winsorized(replace(band, limits=limits))
    return training, pilot(plan, plan.priors.symmetry.fold_sample(training.sample), rng)
