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
from ..data.scales import input_scales, reciprocals
from ..gp.process import Process
from ..gp.transforms import Transforms, asinh_targets
from ..priors.symmetry import as_symmetry
from .band import Band
from .candidates import Candidate, CrossValidation
from .outliers import Rim, are_ordinary, find_outliers, scattered_codes
from .plan import Plan
from .search import overview, pilot
from .tails import Tails, heavy_tails
from .training import Reader, Training

_MARGIN = 1.5  # times a quick model's largest error on the sample: a larger one is a surprise
_HUGE = 10  # times the range of the other targets
_SHARE_ADDED = 0.04  # of the sample; more surprises than this would look like a tail of their own


def _rim(plan: Plan, X: Array) -> Rim | None:
    if plan.priors.known is None:
        return None
    boundary, scale = plan.priors.known.boundary, reciprocals(input_scales(X))
    depths, near = KDTree(boundary.points * scale).query(X * scale)
    return Rim(boundary.values[near], depths)


def _outliers(
    plan: Plan, sample: Sample, rng: np.random.Generator
) -> tuple[Array, Tails | None, Candidate | None]:
    """A mask over the values of a folded `sample`, their heavy tails, and a start for the pilot of
    the rest."""
    rim = _rim(plan, sample.X)
    inputs, _ = CrossValidation(plan, sample, overview(sample, rng), []).reduced(None)
    sample, priors = Transforms(inputs)(sample), replace(plan.priors, known=None)
    if inputs is not None:
        priors = replace(priors, symmetry=as_symmetry(None, sample.X.shape[1]))
    plan = replace(plan, priors=priors, switches=plan.switches | {"warp": False})  # reduced once
    pilots: list[Candidate] = []
    counts: list[int] = []

    def tune(rest: Sample) -> Process:
        pilots.append(pilot(plan, rest, rng, pilots[-1] if pilots else None))
        counts.append(len(rest.values.Y))
        return pilots[-1].process

    found = find_outliers(sample, tune, rim)
    is_outlier, tails = found.is_outlier, heavy_tails(sample, found)
    # A pilot that was tuned without rows that are kept after all knows nothing of their detail.
    is_start = pilots and inputs is None and counts[-1] >= np.count_nonzero(~is_outlier)
    start = pilots[-1] if is_start else None
    # The largest of skewed targets may be ordinary on a logarithmic scale, unless they are huge.
    Y, kept = sample.values.Y, sample.values.Y[~is_outlier]
    is_huge = (np.abs(Y - np.median(kept, axis=0)) > _HUGE * np.ptp(kept, axis=0)).any(axis=1)
    if (is_outlier & ~is_huge).any() and (targets := asinh_targets(kept)):
        is_outlier &= is_huge | ~are_ordinary(Transforms(targets=targets)(sample), tune)
    return is_outlier, tails, start


class _Survey(NamedTuple):
    """The `training` rows without outliers, and their heavy `tails`, whose masks are over the
    values of the `searched` sample. The `core` is the sample without its tails, and `plain` is its
    pilot."""

    training: Training
    tails: Tails | None
    searched: Sample
    core: Sample
    plain: Candidate

    def band(self, rng: np.random.Generator) -> Band:
        """Of no width, about the pilot."""
        return Band.of(self.plain.transforms, self.plain.process, self.core, rng)


def _without(training: Training, mask: Array) -> Training:
    """Without the rows of the values in the `mask`."""
    numbers = training.valued.numbers[mask[training.places]]
    return training.holding(training.drawn, numbers) if len(numbers) else training


def _survey(training: Training, plan: Plan, rng: np.random.Generator) -> _Survey:
    fold, sample = plan.priors.symmetry.fold_sample, training.sample
    is_outlier, tails, start = np.zeros(len(sample.values.Y), bool), None, None
    if "robust" in plan.steps:
        training = _without(training, scattered_codes(sample))
        sample = training.sample
        is_outlier, tails, start = _outliers(plan, fold(sample), rng)

    kept = _without(training, is_outlier)
    core = _without(training, is_outlier | tails.is_beyond) if tails else kept
    plain = pilot(plan, fold(core.sample), rng, None if len(core.sample.slopes.Y) else start)
    return _Survey(kept, tails, sample, core.sample, plain)


def _outside(band: Band, reader: Reader, drawn: Drawn) -> Drawn:
    drawn = drawn.valued(reader.outputs)
    is_inside = (band.distances(reader(drawn)) <= band.limits).all(axis=1)
    return drawn.take(np.flatnonzero(~is_inside))


def _surprises(survey: _Survey, rng: np.random.Generator, verbose: bool) -> Drawn:
    """The rows outside the sample that are further from a quick model than any row in it."""
    rows, band = survey.training.rows, survey.band(rng)
    distances = band.distances(survey.training.reader(survey.training.drawn))
    limits = _MARGIN * distances.max(axis=0) + 1e-9 * survey.plain.process.space.units
    screen = partial(_outside, replace(band, limits=limits), survey.training.reader)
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


def _with_surprises(survey: _Survey, plan: Plan, rng: np.random.Generator) -> _Survey:
    """Rows outside the sample are screened. Those that surprise join it, to be learnt or
    dropped."""
    drawn, found = survey.training.drawn, _surprises(survey, rng, plan.verbose)
    if not len(found.X):
        return survey
    # Those with inputs that the sample never had come first: they are the likeliest to be real.
    is_new = ((drawn.X.min(axis=0) > found.X) | (drawn.X.max(axis=0) < found.X)).any(axis=1)
    order, room = np.argsort(rng.random(len(is_new)) - is_new), int(_SHARE_ADDED * len(drawn.X))
    added, rest = found.take(order[:room]), found.take(order[room:])
    survey = _survey(survey.training.holding(drawn.joined(added), found.numbers[:0]), plan, rng)
    if not len(rest.X):
        return survey
    dropped = _like_the_dropped(rest, added, survey.training)
    return survey._replace(training=survey.training.holding(survey.training.drawn, dropped))


def surveyed(
    training: Training, plan: Plan, rng: np.random.Generator
) -> tuple[Training, Candidate]:
    """The training rows without their outliers and with heavy tails winsorised, and their pilot."""
    survey = _survey(training, plan, rng)
    if not training.is_whole and (plan.spread is None or "robust" in plan.steps):
        survey = _with_surprises(survey, plan, rng)
    if (tails := survey.tails) is None:
        return survey.training, survey.plain
    X, real = survey.searched.X[survey.searched.values.point], np.flatnonzero(tails.is_real)
    band = replace(survey.band(rng), limits=tails.limits)
    training = survey.training.winsorized(band.widened_around(X, real, tails.wide_limits))
    return training, pilot(plan, plan.priors.symmetry.fold_sample(training.sample), rng)
