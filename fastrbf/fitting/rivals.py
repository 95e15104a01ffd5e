"""The rivals of the plain process. Each changes one thing about the best explanation so far."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._runtime.types import Array
from ..basis.kernels import Gaussian, KernelType, Matern12, Matern32, Matern52
from ..data.sample import Sample
from ..data.scales import flags, least_steps, rare_flags, vote_limit
from ..gp.process import Observations, Process, Space, largest_of_tied
from ..gp.system import System
from ..gp.transforms import (
    Transforms,
    active_subspace,
    asinh_inputs,
    asinh_targets,
    turned,
    whitening,
)
from ..gp.tuning import cluster_starts, usual_spread
from .calibration import ROUNDING
from .candidates import Candidate, CrossValidation, Scored
from .yardstick import MOST_DOUBT, Yardstick

# The width at which each kernel is like a Gaussian of width 1.
_LIKE_WIDTHS: dict[KernelType | None, float] = {Gaussian: 1.0, Matern52: 1.6, Matern32: 2.5}
_NARROW = 0.05  # of the usual width
_GRID_STEPS = 1.5  # with Gaussians so wide, three levels give a parabola to a few percent
_QUIET = 1e-3  # a noise under which detail must be fitted, and cannot pass for noise
_NO_BEND = 1e3  # scales: the width at which a kernel is as good as constant
_POWER_LAW_REACH = 1.5  # in mapped targets, or a factor of 4.5
_GRADIENTS = 1500  # slopes of the mean, from which its active subspace is found
_STEP = 1e-3  # of a width, for the differences that give those slopes
_MOST_ROTATED = 16  # axes; the angles between more would cost more optimism than they could win
# A standard error is too small where the same few rows rule both losses. It is at least so many
# nats, and at least a nat for each of so many rows.
_LEAST_DOUBT, _DOUBTFUL_ROWS = 0.02, 3
# With more rows for each width, tying could save under 0.005 nats. The blocks hold only some of the
# rows, so they would show less of what free widths gain than the teacher does.
_ROWS_PER_WIDTH = 200
_ROWS_PER_ANGLE = 7  # with fewer, the angles alone could fit the rows that are held out


def _fresh(cv: CrossValidation, space: Space, like: Process) -> Process:
    return replace(cv.first_guess(space), kernel=like.kernel)


def _transformed(
    cv: CrossValidation, best: Candidate, transforms: Transforms, ties: Array | None = None
) -> Iterator[Candidate]:
    """Under other transforms. It may start from the best's widths, if its axes are still there."""
    if (space := cv.space(transforms, ties)) is None:
        return
    old, starts = best.process, []
    if space.scales.shape == old.spread.shape and cv.plan.spread is None:
        spread = old.spread / usual_spread(old.space) * usual_spread(space)
        starts = [replace(old, space=space, spread=spread)]
    rival = replace(best, transforms=transforms, process=_fresh(cv, space, old))
    yield cv.tuned(rival, starts)


def _images(cv: CrossValidation) -> Array:
    """The overview's points with their images, so that a transform of them has the symmetry."""
    symmetry = cv.plan.priors.symmetry
    X = cv.overview.X[:: 1 + symmetry.order // 4]
    return np.vstack([symmetry.image(X, g) for g in range(symmetry.order)])


def with_slopes(cv: CrossValidation, best: Candidate) -> Iterator[Candidate]:
    """With the user's gradients, which may be exact, as noisy as the values, or useless."""
    if len(cv.sample.slopes.Y):
        transforms, old = replace(best.transforms, has_slopes=True), best.process
        space = cv.space(transforms) or old.space
        fresh = cv.first_guess(space)
        spread = np.where(old.space.scales > 0, old.spread, fresh.spread)
        old = replace(old, space=space, spread=spread)
        starts = [replace(old, slope_noise=noise) for noise in (1e-4, 1.0, 1e3)]
        yield cv.tuned(replace(best, transforms=transforms, process=fresh), starts)


def with_known_values(cv: CrossValidation, best: Candidate) -> Iterator[Candidate]:
    """The boundary may show detail that the rows miss, or be far smoother than the rest."""
    if cv.plan.priors.known and best.transforms.has_boundary:
        yield cv.tuned(replace(best, heeds_boundary=True), cv.finer(best))


def with_even_noise(cv: CrossValidation, best: Candidate) -> Iterator[Candidate]:
    """Weights may say what matters, and nothing of how noisy a row is."""
    if np.ptp(weights := cv.overview.values.weights):
        transforms = replace(best.transforms, even_below=vote_limit(weights))
        yield from _transformed(cv, best, transforms, best.process.space.ties)


def with_usual_widths(cv: CrossValidation, best: Candidate) -> Iterator[Candidate]:
    """The likelihood has many optima, and one with very narrow widths may only be fitting noise."""
    old = best.process
    if (old.spread < _NARROW * usual_spread(old.space)).any():
        start = replace(_fresh(cv, old.space, old), noise=1.0)
        yield cv.tuned(replace(best, process=start))


def within_clusters(cv: CrossValidation, best: Candidate) -> Iterator[Candidate]:
    """A few close readings can predict each other well, and yet add little to the likelihood."""
    old = replace(best.process, noise=_QUIET, trend=min(best.process.trend, 1.0))
    starts = cluster_starts(old, best.transforms.points(cv.overview.X))
    if finer := [start for start in starts if (4 * start.spread < old.spread).any()]:
        yield cv.tuned(replace(best, process=finer[0]), finer[1:])


def with_offsets(cv: CrossValidation, best: Candidate) -> Iterator[Candidate]:
    """The few rows that have a rare flag cannot show a function of their own, only an offset."""
    old, space = best.process, best.process.space
    is_rare = rare_flags(best.transforms.points(cv.overview.X))
    if is_rare.any() and old.trend:
        spread = largest_of_tied(np.where(is_rare, _NO_BEND * space.scales, old.spread), space.ties)
        starts = [replace(old, spread=spread, trend=trend) for trend in (1.0, 1e2, 1e4)]
        yield cv.tuned(replace(best, process=starts[0]), starts[1:])


def with_asinh(cv: CrossValidation, best: Candidate) -> Iterator[Candidate]:
    """Of the skewed inputs, of skewed targets, and of both."""
    steps, plain = cv.plan.steps, best.transforms
    choices: list[tuple[Transforms, Array | None]] = [(plain, best.process.space.ties)]
    if "warp inputs" in steps and (bent := asinh_inputs(_images(cv))) is not None:
        inputs, ties = cv.reduced(bent)
        choices.append((replace(plain, inputs=inputs), ties))
    if "warp targets" in steps and (targets := asinh_targets(cv.overview.values.Y)):
        # With both mapped a trend is a power law, which can be followed further than an
        # exponential.
        further = targets.widened(_POWER_LAW_REACH)
        pairs = zip(choices, (targets, further), strict=False)
        choices += [(replace(inner, targets=mapping), ties) for (inner, ties), mapping in pairs]
    for transforms, ties in choices[1:]:
        yield from _transformed(cv, best, transforms, ties)


def whitened(cv: CrossValidation, best: Candidate) -> Iterator[Candidate]:
    """On the principal components of inputs that nearly repeat one another."""
    space, Z = best.process.space, best.transforms.points(_images(cv))
    if (
        turn := whitening(Z[:, : space.numeric_axes], space.scales[: space.numeric_axes])
    ) is not None:
        inputs = turned(best.transforms.inputs, space.middle, turn)
        yield from _transformed(cv, best, replace(best.transforms, inputs=inputs))


def with_one_width(cv: CrossValidation, best: Candidate) -> Iterator[Candidate]:
    """In the inputs' own scales, since few rows, or labels, can make free widths follow chance.

    Slopes measure each width directly, so with those there is no such rival.
    """
    old, space = best.process, best.process.space
    has_many = space.width_count > max(1, len(cv.sample) / _ROWS_PER_WIDTH)
    if has_many and not best.transforms.has_slopes:
        space = replace(space, ties=0 * space.ties)
        rival = replace(best, process=replace(old, space=space))
        yield cv.tuned(rival, [_fresh(cv, space, old)])


def with_other_kernels(cv: CrossValidation, best: Candidate) -> Iterator[Candidate]:
    old, space = best.process, best.process.space
    if not len(space.varying):
        return
    for kernel in (kernel for kernel in _LIKE_WIDTHS if kernel is not old.kernel):
        spread = old.spread * _LIKE_WIDTHS[kernel] / _LIKE_WIDTHS[old.kernel]
        yield cv.tuned(replace(best, process=replace(old, kernel=kernel, spread=spread)))


def with_other_kernels_again(cv: CrossValidation, best: Candidate) -> Iterator[Candidate]:
    """Under a transform, the function may be smoother or rougher than it was."""
    if best.transforms.inputs or best.transforms.targets:
        yield from with_other_kernels(cv, best)


def between_sites(cv: CrossValidation, best: Candidate) -> Iterator[Candidate]:
    """Each site may have an offset of its own. A smooth kernel then swings between sites, or is too
    narrow to join them. Matérn 1/2 joins them by nearly straight lines."""
    if cv.sites and len(best.process.space.varying) and not best.transforms.has_slopes:
        start = replace(cv.first_guess(best.process.space), kernel=Matern12)
        rival = replace(best, process=start)
        yield cv.tuned(rival)
        yield cv.tuned(rival, keeps_widths=True)  # the likelihood is misled by two close sites


def mean_gradients(candidate: Candidate, sample: Sample) -> Array:
    """Of the candidate's mean given a `sample`, at some of its points, (n · outputs, axes).
    They are 0 along indicators."""
    sample, process = candidate.transforms(sample), candidate.process
    space, axes = process.space, process.space.numeric_axes
    points = sample.X[:: 1 + len(sample) * axes // _GRADIENTS]
    steps = _STEP * np.minimum(process.spread, np.where(space.scales > 0, space.scales, np.inf))
    moves = np.eye(axes + 1, len(steps), -1) * steps
    X = (points[:, None] + moves).reshape(-1, len(steps))
    system = System.stable(process, Observations.of(sample, space))
    means = system.mean(Observations.at(X, space)).reshape(len(points), axes + 1, -1) / space.units
    slopes = np.zeros((len(points), len(space.units), len(steps)))
    slopes[..., :axes] = (means[:, 1:] - means[:, :1]).mT / steps[:axes]
    return slopes.reshape(-1, len(steps))


def rotated(cv: CrossValidation, best: Candidate) -> Iterator[Candidate]:
    """With its axes along the directions in which the best's mean changes most."""
    old, space, sample = best.process, best.process.space, cv.sample
    numbers, scales = space.numeric_axes, space.scales[: space.numeric_axes]
    if (
        old.kernel is None
        or old.kernel.cusp < 2
        or not 2 <= np.count_nonzero(scales) <= _MOST_ROTATED
    ):
        return
    gradients = np.vstack([mean_gradients(best, block) for block in cv.samples])
    gradients = np.vstack(list(gradients @ space.symmetry.elements))  # at the points' images too
    turn, angles = active_subspace(gradients[:, :numbers], scales)
    transforms = replace(best.transforms, inputs=turned(best.transforms.inputs, space.middle, turn))
    is_placed = len(sample) + len(sample.slopes.Y) >= _ROWS_PER_ANGLE * (angles + 1)
    if is_placed and (new := cv.space(transforms)) is not None:
        rates = turn * (scales * (scales / old.spread[:numbers]))[:, None]
        spread = np.append(1 / np.linalg.norm(rates, axis=0), old.spread[numbers:])
        process = replace(old, space=new, spread=largest_of_tied(spread, new.ties))
        yield cv.tuned(replace(best, transforms=transforms, process=process, angles=angles))


def rotated_again(cv: CrossValidation, best: Candidate) -> Iterator[Candidate]:
    """A rotated process has truer gradients than the one that placed its axes."""
    if best.angles:
        yield from rotated(cv, best)


def without_trend(cv: CrossValidation, best: Candidate) -> Iterator[Candidate]:
    """The trend stays with `linear=True`. It stays if the size is limited, as a few nodes follow a
    slope badly, and if a plane could fit every row, as the rows then cannot rule one out."""
    plan, space = cv.plan, best.process.space
    is_needed = plan.switches["linear"] or plan.options.limit
    if best.process.trend and not is_needed and len(cv.sample) > len(space.varying) + 1:
        # The trend's variance is seldom well determined, so it was about half a parameter.
        freedom = max(best.freedom - 0.5, 0.0)
        yield replace(best, process=replace(best.process, trend=0.0), freedom=freedom)


def across_the_grid(cv: CrossValidation, best: Candidate) -> Iterator[Candidate]:
    """Values on a grid cannot show a width below its step. With one, the mean would fall back to
    the trend between them, where no held-out row lies. Slopes do show such a width, and labels may
    well jump from one level to the next."""
    if best.transforms.has_slopes or cv.plan.classes:
        return
    old, Z = best.process, best.transforms.points(cv.overview.X)
    steps = least_steps(Z)
    steps[np.isinf(steps) | flags(Z)] = 0.0  # nothing lies between the values of a flag
    least = _GRID_STEPS * _LIKE_WIDTHS.get(old.kernel, 1.0) * steps
    if (old.spread < least).any():
        spread = largest_of_tied(np.maximum(old.spread, least), old.space.ties)
        rival = cv.tuned(replace(best, process=replace(old, spread=spread)), keeps_widths=True)
        yield replace(rival, freedom=best.freedom)


def narrower(cv: CrossValidation, best: Candidate) -> Iterator[Candidate]:
    """Narrower widths, for `noise=0` on rows that are too rough to interpolate with the best's."""
    if best.is_exact and cv.plan.noise == 0:
        spread = np.minimum(best.process.spread, usual_spread(best.process.space))
        for factor in 4.0 ** np.arange(1, 8):
            yield replace(best, process=replace(best.process, spread=spread / factor))


def without_noise(cv: CrossValidation, best: Candidate) -> Iterator[Candidate]:
    """For runs that gave the same targets each time that they were repeated."""
    yield cv.tuned(replace(best, is_exact=True), [_fresh(cv, best.process.space, best.process)])


class Rival(NamedTuple):
    """The `step` of the plan that it needs, and by how many standard errors it must win. It wins
    anyway with a loss that is low `enough`."""

    propose: Callable[[CrossValidation, Candidate], Iterator[Candidate]]
    step: str
    margin: float = 0.0
    enough: float = -math.inf


# In their order. A transform changes how the model extrapolates, which held-out rows hardly test,
# so it must win clearly. What the user has supplied is believed unless it loses clearly, and so
# are usual widths. `between_sites` comes late, as no other kernel has widths like Matérn 1/2's.
RIVALS = [
    Rival(with_slopes, "rivals", -1.0),
    Rival(with_known_values, "tune widths"),
    Rival(with_even_noise, "even noise"),
    Rival(with_usual_widths, "tune widths", -0.5),
    Rival(within_clusters, "tune widths", 1.0),
    Rival(with_offsets, "tune widths"),
    Rival(whitened, "warp inputs", 1.0),
    Rival(with_other_kernels, "other kernels"),
    Rival(with_asinh, "rivals", 1.0),
    Rival(with_one_width, "tune widths"),
    Rival(with_other_kernels_again, "other kernels"),
    Rival(rotated, "warp inputs", 1.0),
    Rival(rotated_again, "warp inputs"),
    Rival(between_sites, "other kernels"),
    Rival(across_the_grid, "tune widths", -1.0, math.log(ROUNDING) / 2),
    Rival(without_trend, "trend"),
    Rival(without_noise, "no noise", -math.inf),
    Rival(narrower, "tune widths"),
]


def beats(rival: Scored, best: Scored, margin: float, yardstick: Yardstick) -> bool:
    """Whether the `rival` has less risk than the `best`, by `margin` standard errors.

    The squared errors of skewed targets are mostly those of a few rows. So a new map of the targets
    has the benefit of the doubt if its errors are smaller on its own scale, where every row counts.
    """
    least = max(_LEAST_DOUBT, _DOUBTFUL_ROWS / len(best.score.influences))
    doubt = math.hypot(rival.score.standard_error(best.score), least)
    mapping = rival.candidate.transforms.targets
    if mapping and mapping is not best.candidate.transforms.targets:
        gain = yardstick.relative_gain(rival.errors, best.errors, mapping)
        margin = -margin if gain > least else margin
    return rival.risk + max(margin * doubt, -MOST_DOUBT) < best.risk


def best_process(cv: CrossValidation, plain: Candidate, on_rival: Callable[[], object]) -> Scored:
    """The candidate of least risk, when the `RIVALS` challenge the `plain` process in turn."""
    best = cv.scored(plain)
    for propose, step, margin, enough in RIVALS:
        if {"rivals", step} <= cv.plan.steps:
            for rival in map(cv.scored, propose(cv, best.candidate)):
                if rival.score.loss < enough or beats(rival, best, margin, cv.yardstick):
                    best = rival
                on_rival()
    return best
