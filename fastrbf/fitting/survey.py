"""The first look at the rows: their outliers, and those outside the sample that it must include."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from .._runtime.progress import progress
from .._runtime.types import Array
from ..data.rows import Drawn
from ..data.sample import Sample
from ..gp.posterior import exact_posterior
from ..gp.process import Process
from ..gp.transforms import Transforms, asinh_targets
from ..network.network import Network
from ..priors.symmetry import as_symmetry
from .candidates import Candidate, CrossValidation
from .outliers import are_ordinary, find_outliers
from .plan import Plan
from .search import overview, pilot
from .training import Reader, Training

_SCREEN = 1500  # points of the model that screens the rows outside the sample
_MARGIN = 1.5  # times its largest error on the sample: a larger one is a surprise
_HUGE = 10  # times the range of the other targets
_SHARE_ADDED = 0.04  # of the sample; more surprises than this would look like a tail of their own


def _outliers(
    plan: Plan, sample: Sample, rng: np.random.Generator
) -> tuple[Array, Candidate | None]:
    """A mask over the values of a folded `sample`, and a start for the pilot of the rest."""
    inputs, _ = CrossValidation(plan, sample, overview(sample, rng), []).reduced(None)
    sample, priors = Transforms(inputs)(sample), replace(plan.priors, known=None)
    if inputs is not None:
        priors = replace(priors, symmetry=as_symmetry(None, sample.X.shape[1]))
    plan = replace(plan, priors=priors, switches=plan.switches | {"warp": False})  # reduced once
    pilots: list[Candidate] = []

    def tune(rest: Sample) -> Process:
        pilots.append(pilot(plan, rest, rng, pilots[-1] if pilots else None))
        return pilots[-1].process

    is_outlier = find_outliers(sample, tune)
    start = pilots[-1] if pilots and inputs is None else None
    # The largest of skewed targets may be ordinary on a logarithmic scale, unless they are huge.
    Y, kept = sample.values.Y, sample.values.Y[~is_outlier]
    is_huge = (np.abs(Y - np.median(kept, axis=0)) > _HUGE * np.ptp(kept, axis=0)).any(axis=1)
    if (is_outlier & ~is_huge).any() and (targets := asinh_targets(kept)):
        is_outlier &= is_huge | ~are_ordinary(Transforms(targets=targets)(sample), tune)
    return is_outlier, start


def _cleaned(
    training: Training, plan: Plan, rng: np.random.Generator
) -> tuple[Training, Candidate]:
    """Without the sample's outliers, and the pilot of what is left."""
    fold, start = plan.priors.symmetry.fold_sample, None
    if "robust" in plan.steps:
        is_outlier, start = _outliers(plan, fold(training.sample), rng)
        if len(numbers := training.drawn.numbers[is_outlier[training.places]]):
            training = training.holding(training.drawn, numbers)
    sample = fold(training.sample)
    return training, pilot(plan, sample, rng, None if len(sample.slopes.Y) else start)


@dataclass(frozen=True, eq=False)
class _Screen:
    """A quick model from the sample, which picks out the rows that it cannot explain."""

    reader: Reader
    transforms: Transforms
    mean: Network
    limits: Array | float = 0.0

    def errors(self, drawn: Drawn) -> Array:
        rows = self.transforms(self.reader(drawn))
        return np.abs(rows.values.Y - self.mean(rows.X))

    def __call__(self, drawn: Drawn) -> Drawn:
        return drawn.take(np.flatnonzero(~(self.errors(drawn) <= self.limits).all(axis=1)))


def _surprises(
    training: Training, plain: Candidate, rng: np.random.Generator, verbose: bool
) -> Drawn:
    """The rows outside the sample that are further from a quick model than any row in it."""
    few = plain.transforms(
        training.sample.take(training.sample.some(_SCREEN, rng))
    ).without_slopes()
    mean = exact_posterior(plain.process, few, np.arange(0), rng).mean
    screen = _Screen(training.reader, plain.transforms, mean)
    limits = _MARGIN * screen.errors(training.drawn).max(axis=0) + 1e-9 * plain.process.space.units
    with progress(verbose, "checking", "block", training.rows.blocks) as tick:
        return training.rows.reduce(replace(screen, limits=limits), Drawn.joined, tick)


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


def surveyed(
    training: Training, plan: Plan, rng: np.random.Generator
) -> tuple[Training, Candidate]:
    """The training rows without their outliers, and a pilot for the rest.

    Rows outside the sample are screened. Those that surprise join it, to be learnt or dropped.
    """
    training, plain = _cleaned(training, plan, rng)
    if training.is_whole or (plan.spread is not None and "robust" not in plan.steps):
        return training, plain
    drawn, found = training.drawn, _surprises(training, plain, rng, plan.verbose)
    if not len(found.X):
        return training, plain
    # Those with inputs that the sample never had come first: they are the likeliest to be real.
    is_new = ((drawn.X.min(axis=0) > found.X) | (drawn.X.max(axis=0) < found.X)).any(axis=1)
    order, room = np.argsort(rng.random(len(is_new)) - is_new), int(_SHARE_ADDED * len(drawn.X))
    added, rest = found.take(order[:room]), found.take(order[room:])
    training, plain = _cleaned(training.holding(drawn.joined(added), found.numbers[:0]), plan, rng)
    if len(rest.X):
        training = training.holding(training.drawn, _like_the_dropped(rest, added, training))
    return training, plain
