"""The rivals of the plain process. Each changes one thing about the best explanation so far."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from .._runtime.types import Array
from ..basis.kernels import Gaussian, KernelType, Matern32, Matern52
from ..data.sample import Sample
from ..data.scales import vote_limit
from ..gp.process import Observations, Process, Space
from ..gp.system import System
from ..gp.transforms import (
    Transforms,
    active_subspace,
    asinh_inputs,
    asinh_targets,
    turned,
    whitening,
)
from ..gp.tuning import usual_spread
from .candidates import Candidate, Contest

Rivals: TypeAlias = Callable[[Contest, Candidate], Iterator[Candidate]]

# The width at which each kernel is like a Gaussian of width 1.
_LIKE_WIDTHS: dict[KernelType | None, float] = {Gaussian: 1.0, Matern52: 1.6, Matern32: 2.5}
_NARROW = 0.05  # of the usual width
_FEW_RUNS = 20  # more points show by themselves whether they have noise
_POWER_LAW_REACH = 1.5  # in mapped targets, or a factor of 4.5
_GRADIENTS = 1500  # slopes of the mean, from which its active subspace is found
_MOST_ROTATED = 16  # axes; the angles between more would cost more optimism than they could win
_LEAST_DOUBT = 0.02  # nats; a standard error is too small where the same few rows rule both losses
_MOST_BENEFIT = 0.3  # nats: the benefit of the doubt never costs more than a third in the error
_ROWS_PER_ANGLE = 5  # with fewer, the angles alone could fit the rows that are held out


def _fresh(contest: Contest, space: Space, like: Process) -> Process:
    return replace(contest.first_guess(space), kernel=like.kernel)


def _transformed(
    contest: Contest, best: Candidate, transforms: Transforms, ties: Array | None = None
) -> Iterator[Candidate]:
    """Under other transforms. It may start from the best's widths, if its axes are still there."""
    if (space := contest.space(transforms, ties)) is None:
        return
    old, starts = best.process, []
    if space.scales.shape == old.spread.shape and contest.plan.spread is None:
        spread = old.spread / usual_spread(old.space) * usual_spread(space)
        starts = [replace(old, space=space, spread=spread)]
    rival = replace(best, transforms=transforms, process=_fresh(contest, space, old))
    yield contest.tuned(rival, starts)


def _images(contest: Contest) -> Array:
    """The overview's points with their images, so that a transform of them has the symmetry."""
    symmetry = contest.plan.priors.symmetry
    X = contest.overview.X[:: 1 + symmetry.order // 4]
    return np.vstack([symmetry.image(X, g) for g in range(symmetry.order)])


def with_slopes(contest: Contest, best: Candidate) -> Iterator[Candidate]:
    """With the user's gradients, which may be exact, as noisy as the values, or useless."""
    if len(contest.sample.slopes.Y):
        transforms, old = replace(best.transforms, has_slopes=True), best.process
        space = contest.space(transforms) or old.space
        fresh = contest.first_guess(space)
        spread = np.where(old.space.scales > 0, old.spread, fresh.spread)
        old = replace(old, space=space, spread=spread)
        starts = [replace(old, slope_noise=noise) for noise in (1e-4, 1.0, 1e3)]
        yield contest.tuned(replace(best, transforms=transforms, process=fresh), starts)


def with_even_noise(contest: Contest, best: Candidate) -> Iterator[Candidate]:
    """Weights may say what matters, and nothing of how noisy a row is."""
    if np.ptp(weights := contest.overview.values.weights) and "even noise" in contest.plan.steps:
        transforms = replace(best.transforms, even_below=vote_limit(weights))
        yield from _transformed(contest, best, transforms, best.process.space.ties)


def with_usual_widths(contest: Contest, best: Candidate) -> Iterator[Candidate]:
    """The likelihood has many optima, and one with very narrow widths may only be fitting noise."""
    old = best.process
    if contest.plan.spread is None and (old.spread < _NARROW * usual_spread(old.space)).any():
        start = replace(_fresh(contest, old.space, old), noise=1.0)
        yield contest.tuned(replace(best, process=start))


def with_asinh(contest: Contest, best: Candidate) -> Iterator[Candidate]:
    """Of the skewed inputs, of skewed targets, and of both."""
    steps, plain = contest.plan.steps, best.transforms
    choices: list[tuple[Transforms, Array | None]] = [(plain, best.process.space.ties)]
    if "warp inputs" in steps and (bent := asinh_inputs(_images(contest))) is not None:
        inputs, ties = contest.reduced(bent)
        choices.append((replace(plain, inputs=inputs), ties))
    if "warp targets" in steps and (targets := asinh_targets(contest.overview.values.Y)):
        # With both mapped a trend is a power law, which can be followed further than an
        # exponential.
        further = replace(targets, limit=targets.limit + _POWER_LAW_REACH)
        pairs = zip(choices, (targets, further), strict=False)
        choices += [(replace(inner, targets=mapping), ties) for (inner, ties), mapping in pairs]
    for transforms, ties in choices[1:]:
        yield from _transformed(contest, best, transforms, ties)


def whitened(contest: Contest, best: Candidate) -> Iterator[Candidate]:
    """On the principal components of inputs that nearly repeat one another."""
    space = best.process.space
    if "warp inputs" in contest.plan.steps:
        turn = whitening(best.transforms.points(_images(contest)), space.scales)
        if turn is not None:
            inputs = turned(best.transforms.inputs, space.middle, turn)
            yield from _transformed(contest, best, replace(best.transforms, inputs=inputs))


def with_one_width(contest: Contest, best: Candidate) -> Iterator[Candidate]:
    """In the inputs' own scales, since few rows, or labels, can make free widths follow chance.

    Slopes measure each width directly, so with those there is no such rival.
    """
    old, space = best.process, best.process.space
    has_several = contest.plan.spread is None and len(set(space.ties[space.varying])) > 1
    if has_several and not best.transforms.has_slopes:
        space = replace(space, ties=0 * space.ties)
        rival = replace(best, process=replace(old, space=space))
        yield contest.tuned(rival, [_fresh(contest, space, old)])


def with_other_kernels(contest: Contest, best: Candidate) -> Iterator[Candidate]:
    old, space = best.process, best.process.space
    if contest.plan.kernel is not None or not len(space.varying):
        return
    for kernel in (kernel for kernel in _LIKE_WIDTHS if kernel is not old.kernel):
        spread = old.spread * _LIKE_WIDTHS[kernel] / _LIKE_WIDTHS[old.kernel]
        like, starts = replace(old, kernel=kernel, spread=spread), []
        # A rough kernel mimics a smooth function by huge widths, which a smoother must not keep.
        if (excess := (spread / usual_spread(space))[space.varying].min()) > 1:
            noise, trend = min(old.noise * excess**4, 1.0), min(old.trend, 1.0)
            starts = [replace(like, spread=spread / excess, noise=noise, trend=trend)]
        yield contest.tuned(replace(best, process=like), starts)


def with_other_kernels_again(contest: Contest, best: Candidate) -> Iterator[Candidate]:
    """Under a transform, the function may be smoother or rougher than it was."""
    if best.transforms.inputs or best.transforms.targets:
        yield from with_other_kernels(contest, best)


def mean_gradients(candidate: Candidate, sample: Sample) -> Array:
    """Of the candidate's mean given a `sample`, at some of its points, (n · outputs, axes)."""
    sample, space = candidate.transforms(sample), candidate.process.space
    varying, outputs = space.varying, len(space.units)
    points = sample.X[:: 1 + len(sample) * len(varying) // _GRADIENTS]
    at = points.repeat(len(varying), axis=0)
    steps = np.tile(np.diag(space.scales)[varying], (len(points), 1))
    queries = Observations(0, at, steps, space.standardized(steps), at[:, :0], np.ones(len(at)))
    changes = System(candidate.process, Observations.of(sample, space)).mean(queries) / space.units
    gradients = np.zeros((len(points), outputs, len(space.scales)))
    gradients[..., varying] = (
        changes.reshape(len(points), len(varying), outputs).mT / space.scales[varying]
    )
    return gradients.reshape(-1, len(space.scales))


def rotated(contest: Contest, best: Candidate) -> Iterator[Candidate]:
    """With its axes along the directions in which the best's mean changes most."""
    old, space, sample = best.process, best.process.space, contest.sample
    has_gradients = old.kernel is not None and old.kernel.cusp >= 2 and np.isfinite(best.loss)
    can_rotate = "warp inputs" in contest.plan.steps and 2 <= len(space.varying) <= _MOST_ROTATED
    if not (has_gradients and can_rotate):
        return
    gradients = np.vstack([mean_gradients(best, block) for block in contest.samples])
    turn, angles = active_subspace(gradients, space.scales)
    transforms = replace(best.transforms, inputs=turned(best.transforms.inputs, space.middle, turn))
    is_placed = len(sample) + len(sample.slopes.Y) >= _ROWS_PER_ANGLE * (angles + 1)
    if is_placed and (new := contest.space(transforms)) is not None:
        rates = turn * (space.scales * (space.scales / old.spread))[:, None]
        process = replace(old, space=new, spread=1 / np.linalg.norm(rates, axis=0))
        yield contest.tuned(replace(best, transforms=transforms, process=process, angles=angles))


def rotated_again(contest: Contest, best: Candidate) -> Iterator[Candidate]:
    """A rotated process has truer gradients than the one that placed its axes."""
    if best.angles:
        yield from rotated(contest, best)


def without_trend(contest: Contest, best: Candidate) -> Iterator[Candidate]:
    """Unless the model's size is limited, as a few nodes follow a slope badly, or a plane could
    pass through the rows, which then cannot rule one out."""
    plan, space = contest.plan, best.process.space
    is_needed = "linear" in plan.insisted or plan.options.limit
    if best.process.trend and not is_needed and len(contest.sample) > len(space.varying) + 1:
        # The trend's variance is seldom well determined, so it was about half a parameter.
        freedom = max(best.freedom - 0.5, 0.0)
        yield replace(best, process=replace(best.process, trend=0.0), freedom=freedom)


def narrower(contest: Contest, best: Candidate) -> Iterator[Candidate]:
    """If it must pass through rows that are too rough for its widths, as noisy ones are."""
    if best.is_exact and contest.has_free_widths and contest.plan.noise == 0:
        spread = np.minimum(best.process.spread, usual_spread(best.process.space))
        for factor in 4.0 ** np.arange(1, 8):
            yield replace(best, process=replace(best.process, spread=spread / factor))


def without_noise(contest: Contest, best: Candidate) -> Iterator[Candidate]:
    """If some of a few runs were repeated, and every repeat gave the same targets.

    Where many rows are repeated, as in a bootstrap sample, the repeats are copies and not runs.
    """
    sample, plan = contest.sample, contest.plan
    counts = sample.weights / sample.weights.min()
    whole = counts.round()
    has_repeats = np.allclose(counts, whole) and 3 <= whole.max() <= _FEW_RUNS
    are_runs = np.mean(whole > 1) <= 0.25 and len(sample.values.Y) == len(sample) <= _FEW_RUNS
    if has_repeats and are_runs and plan.noise is None and not plan.classes:
        start = _fresh(contest, best.process.space, best.process)
        yield contest.tuned(replace(best, is_exact=True), [start])


# The rivals in their order, and by how many standard errors each must beat the best so far. A
# transform changes how the model extrapolates, which held-out rows hardly test, so it must win
# clearly. What the user has supplied is believed unless it loses clearly.
RIVALS: dict[Rivals, float] = {
    with_slopes: -1.0,
    with_even_noise: 0.0,
    with_usual_widths: 0.0,
    with_other_kernels: 0.0,
    with_asinh: 1.0,
    whitened: 1.0,
    with_one_width: 0.0,
    with_other_kernels_again: 0.0,
    rotated: 1.0,
    rotated_again: 0.0,
    without_trend: 0.0,
    without_noise: -math.inf,
    narrower: 0.0,
}


def beats(rival: Candidate, best: Candidate, margin: float) -> bool:
    """Whether the `rival` has less risk than the `best`, by `margin` standard errors.

    The squared errors of skewed targets are mostly those of a few rows. So a new map of the targets
    has the benefit of the doubt if it predicts clearly more than half of the rows better.
    """
    doubt = math.hypot(np.linalg.norm(rival.influences - best.influences), _LEAST_DOUBT)
    signs = np.sign(best.misses - rival.misses)
    is_remapped = rival.transforms.targets is not best.transforms.targets
    if is_remapped and np.sum(signs) > 3 * math.sqrt(np.size(signs)):
        margin = -margin
    return rival.risk + max(margin * doubt, -_MOST_BENEFIT) < best.risk


def best_process(contest: Contest, plain: Candidate, on_rival: Callable[[], object]) -> Candidate:
    """The candidate of least risk, when the `RIVALS` challenge the judged `plain` process."""
    best = plain
    if contest.is_level_set:  # no values vary, so none can judge
        return best
    for rivals, margin in RIVALS.items():
        for rival in map(contest.judged, rivals(contest, best)):
            best = rival if beats(rival, best, margin) else best
            on_rival()
    return best
