"""Gross errors: targets that no tail, rare class or small region explains.

Each value gets a score, which is its held-out error in units of the usual one. The largest scores
are suspect if the tail of the others cannot account for them. A suspect is then dropped unless it
lies in a region of like values, at a step, or at a rare level, or is a rare event.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from .._runtime.factorizations import JITTER
from .._runtime.threads import each
from .._runtime.types import Array
from ..data.codes import has_code
from ..data.neighbors import nearest, neighborhoods
from ..data.sample import Sample, Values
from ..data.scales import flags, least_steps
from ..gp.process import Observations, Process
from ..gp.system import HeldOut, System

BLOCK = 200  # neighbours whose covariance is factorised together
_MOST = 0.15  # share of the values that may be errors
_CHANCE = 0.01  # that a tail alone gives what is taken for errors
_FEWEST_FOR_TAIL = 10  # values among which a tail of held-out errors can be seen
_SHOULDER = 20  # scores from which a tail's index is estimated
_NORMAL_TAIL = 0.15  # Hill's index for normal errors on a few hundred rows; no tail is lighter
# Gaps between two scores: the least that counts, and one that always does.
_CLEAR, _GROSS = 2.0, 10.0
SUSPECT = 6.0  # times the median error, which is 4 standard deviations of a normal one
_DRAWN = 2.0  # median errors; chance moves a row so far in one direction once in eleven times
FAR = _CLEAR * SUSPECT  # 95% of Cauchy's distribution lies within this many median errors
_NEIGHBORS = 10
_FLAG_DISTANCE = 10.0  # a factor with which all the rows that have the same flags come first
_EVENT_GAP = 3.0  # times their range, since a few events seldom show the whole of it
_AT_AN_END = 0.05  # a chance; it is larger, since curves often bend at the end of a sweep
_ON_ONE_SIDE = 0.85  # the least share of events, as a few errors may be among them
_UNEXPLAINED = 0.7  # of the targets' spread, which leaves half of their variance to chance
_OF_A_STEP = 2 / 3  # as a floor; an error of one step then leaves no `_CLEAR` gap
_MATERIAL = 0.02  # of the targets' spread: a smaller difference harms no fit
# An absent value's noise is 1e12 times the usual, so that subtracting it again keeps four digits.
# It is at least 1e3 times the signal's variance.
_FAINT, _LEAST_MUTING = 1e-12, 1e3
_ROUNDS = 3  # of setting suspects aside and tuning again


class Errors(NamedTuple):
    """Each value's held-out `errors` (n, outputs), and `stds` (n,) in proportion to their sizes."""

    errors: Array
    stds: Array


def held_out_errors(process: Process, sample: Sample, is_absent: Array | bool = False) -> Errors:
    """Each value is predicted from its neighbours, but for those in the mask `is_absent`.

    Those are given the prior's mean and so much noise that they tell the others nothing.
    """
    point, Y, weights = sample.values
    faint = np.where(
        is_absent, np.minimum(_FAINT * weights, process.noise / _LEAST_MUTING), weights
    )
    targets = np.where(np.reshape(is_absent, (-1, 1)), process.space.level, Y)
    muted = replace(sample, values=Values(point, targets, faint))
    seen = Observations.of(muted, process.space)
    errors, variances, noise = np.empty(seen.Y.shape), np.empty(len(sample)), np.empty(len(sample))

    def predict(points: Array) -> None:
        system = System.stable(process, seen.take(points))
        errors[points], variances[points] = system.leave_out(np.arange(len(points)))
        noise[points] = system.noise

    each(predict, neighborhoods(sample.X / process.spread, BLOCK), BLOCK**3 / 50)
    errors, eta = HeldOut.of_values(muted, errors, noise / variances)
    # The variance of each held-out error, less that value's own muted noise.
    unexplained = noise[point] * muted.weights[point] / faint * np.maximum(1 / eta - 1, 0)
    return Errors(errors + (Y - targets), np.sqrt(unexplained + process.noise / weights + JITTER))


class Scale(NamedTuple):
    """For each output, the `floors` up to which an error is ordinary however well the rest are
    predicted; and the least index that a tail of errors can have."""

    floors: Array
    least_index: float

    @classmethod
    def of(cls, Y: Array) -> "Scale":
        """Where most targets are one value, the rare others are an ordinary error away from it.
        So is the next value, where targets come in steps, as counts do."""
        distances = np.abs(Y - np.quantile(Y, 0.5, axis=0, method="lower"))  # one of the targets
        distances = np.where(distances > 0, distances, np.inf)
        counts = np.isfinite(distances).sum(axis=0)
        typical = np.sort(distances, axis=0)[(counts - 1) // 2, np.arange(len(counts))]
        tied = (1 - counts / len(Y)) * (counts > 0)
        floors = np.maximum(typical * np.maximum(tied, _MATERIAL), _OF_A_STEP * least_steps(Y))
        return cls(floors, max(tied.max(), _NORMAL_TAIL))

    def units(self, errors: Array) -> Array:
        """Each output's median error, or its floor if that is more."""
        return np.maximum(self.floors, np.median(np.abs(errors), axis=0))

    def scores(self, errors: Array) -> Array:
        """Each row's largest error, in `units`."""
        with np.errstate(over="ignore"):
            return np.clip((np.abs(errors) / self.units(errors)).max(axis=1), 1e-100, 1e100)


def beyond_the_tail(scores: Array, least_index: float) -> Array:
    """The numbers of the largest `scores`, if they are far too large for the tail of the rest.
    Scores under 1 count as about 1.

    In a Pareto tail of index γ, the spacings `k log(sₖ / sₖ₊₁)` of the sorted scores are
    exponential with mean γ (Rényi 1953). So one of them, or the mean of the first k, over the mean
    of the next m has Fisher's F distribution.
    """
    order, most = np.argsort(-scores), int(_MOST * len(scores))
    shoulder, k = min(_SHOULDER, len(scores) // 3), np.arange(1, most + 1)
    top = scores[order[: most + shoulder + 1]]
    sums = np.cumsum(-np.diff(np.log(top)) * np.arange(1, len(top)))
    index = np.maximum((sums[k + shoulder - 1] - sums[k - 1]) / shoulder, least_index)

    gaps = -np.diff(np.log(np.hypot(top, 1.0)))[:most]
    is_unlikely = special.fdtrc(2, 2 * shoulder, k * gaps / index) < _CHANCE
    is_gap = (gaps > math.log(_GROSS)) | (is_unlikely & (gaps > math.log(_CLEAR)))
    if is_gap.any():
        return order[: 1 + np.argmax(gaps * is_gap)]
    # Errors of many sizes leave no one gap, but widen all the spacings above the tail.
    means = np.cumsum(k * gaps) / k
    chances = special.fdtrc(2 * k, 2 * shoulder, means / index)
    is_heap = (chances < _CHANCE**2) & (means > 2 * math.log(_CLEAR))
    return order[: (1 + np.argmax(k * means * is_heap / index)) * is_heap.any()]


def neighbors(X: Array, suspects: Array, factors: Array | float = 1.0) -> Array:
    """Each suspect and then the rows nearest to it, in order. Distances count most along the inputs
    in which the suspects lie close together, and are multiplied by the `factors` (inputs,).

    The ranks of k random rows have a share s of the usual variance with a chance of about
    `s^((k − 1) / 2)`. So the least share among d inputs is about `d^(−2 / (k − 1))`, and only what
    lies below that counts. Tied rows are as spread out as if their ranks were consecutive.
    """
    low, high = (stats.rankdata(X, method, axis=0) for method in ("min", "max"))
    ranks, ties = (low + high) / 2, (high - low + 1)[suspects]
    shares = (12 * ranks[suspects].var(axis=0) + np.square(ties).mean(axis=0)) / len(X) ** 2
    variances = ranks.var(axis=0) + 1e-9
    if len(suspects) > 1:
        variances *= np.minimum(shares * X.shape[1] ** (2 / (len(suspects) - 1)), 1.0)
    # A point's values are sorted, so ties are broken at random, or its largest would seem a region.
    ranks = np.column_stack([ranks, np.random.default_rng(0).random(len(X))])
    scale = np.append(factors * variances**-0.5, 0.01 / len(X))
    near = nearest(ranks, ranks[suspects], scale, min(_NEIGHBORS + 1, len(X)))
    distances = np.linalg.norm((ranks[near] - ranks[suspects, None]) * scale, axis=2)
    return np.take_along_axis(near, distances.argsort(axis=1), axis=1)


def in_a_region(Y: Array, scores: Array, suspects: Array, near: Array) -> Array:
    """Whether each suspect has more rows with large `scores` `near` it than chance would give, or
    is next to a suspect that has. Equal targets `Y` are likely to be a code, so they need more
    proof."""
    ordered = np.sort(scores)
    # A score is large if it is in the top hundredth of the rest, and not tiny beside the suspect's.
    notable = ordered[-len(suspects) - 1 - len(scores) // 100]
    large = np.maximum(notable, 0.03 * scores[suspects])
    agrees = (scores[near] > large[:, None]) & (near != suspects[:, None])
    share = (len(scores) - 1 - np.searchsorted(ordered, large, side="right")).clip(0) / len(scores)
    # The least chance of so many among the nearest m, over each m at which there are two or more.
    found, looked = agrees.cumsum(axis=1), (near != suspects[:, None]).cumsum(axis=1)
    chances = special.bdtrc(found - 1, looked, share[:, None])
    chances = chances.min(axis=1, where=found >= 2, initial=1.0)
    _, kind, counts = np.unique(Y[suspects], axis=0, return_inverse=True, return_counts=True)
    level = np.where(counts[kind] > 1, _CHANCE / 10, _CHANCE)
    is_inside = chances * len(suspects) < level
    while (more := (np.isin(near, suspects[is_inside]) & agrees).any(axis=1) & ~is_inside).any():
        is_inside |= more
    return is_inside


def scattered_codes(sample: Sample) -> Array:
    """A mask of the values that have a code. It is empty if those are each other's neighbours far
    more often than chance allows, as where a penalty or a sensor's limit fills a region."""
    is_code = has_code(sample.values.Y)
    if not len(codes := np.flatnonzero(is_code)):
        return is_code
    near = neighbors(sample.X[sample.values.point], codes)[:, :3]
    is_shared = is_code[near[near != codes[:, None]]]
    chance = special.bdtrc(is_shared.sum() - 1, len(is_shared), is_code.mean())
    return np.asarray(is_code & (chance > _CHANCE**3))  # neighbours are far from independent


def are_rare_events(Y: Array, errors: Array, suspects: Array, others: Array) -> bool:
    """Whether the `suspects` look like claims or showers. Those are of several sizes, nearly all on
    one side, and they come among targets that are mostly chance, unlike an instrument's.

    Unless most targets are nearly equal, events also reach down towards the `others`. If the
    least is a and the middle one m away from the median, their range is about `(m / a)²` as a
    ratio. Where the others span r, `a / r` is at most `_EVENT_GAP` times that. Readings in the
    wrong unit leave a wider gap.
    """
    own, distances = errors[suspects], np.abs(Y - np.median(Y, axis=0))
    usual = np.median(distances, axis=0)
    least, middle = np.quantile(distances[suspects], [0, 0.5], axis=0)
    is_one_sided = np.abs(np.sign(own).mean(axis=0)) > 2 * _ON_ONE_SIDE - 1
    is_chance = np.median(np.abs(errors), axis=0) >= _UNEXPLAINED * usual
    span = np.ptp(Y[others], axis=0)
    are_equal = usual <= _MATERIAL * span
    is_near = are_equal | (least * np.square(least / (middle + 1e-300)) <= _EVENT_GAP * span)
    has_sizes = len(np.unique(Y[suspects], axis=0)) >= 3
    return bool(has_sizes and (is_one_sided & is_chance & is_near).any())


def at_rare_levels(X: Array, suspects: Array) -> Array:
    """Whether each suspect differs from all the other rows in an input that those share."""
    others = np.delete(X, suspects, axis=0)
    return ((X[suspects] != others[0]) & (np.ptp(others, axis=0) == 0)).any(axis=1)


def _at_an_end(X: Array, Y: Array, suspects: Array) -> Array:
    """Whether each suspect is one of several, with different targets, that lie beyond all the other
    rows along an input. Of s suspects among n rows, k are there by a chance of `C(s, k) / C(n, k)`,
    for each of the inputs' ends."""
    own, others = X[suspects], np.delete(X, suspects, axis=0)
    is_beyond = np.hstack([own < others.min(axis=0), own > others.max(axis=0)])
    k = is_beyond.sum(axis=0)
    chances = stats.hypergeom.pmf(k, len(X), len(suspects), k) * len(k)
    differ = [len(np.unique(Y[suspects[mask]], axis=0)) > 1 for mask in is_beyond.T]
    return np.asarray(is_beyond[:, (chances < _AT_AN_END) & differ].any(axis=1))


def _at_a_step(Y: Array, errors: Array, suspects: Array, near: Array) -> Array:
    """Whether two of the rows `near` each suspect, that are no suspects themselves, predict it ten
    times better than the process does. One might by chance."""
    gaps = np.abs(Y[near] - Y[suspects, None]).max(axis=2)
    is_alike = _GROSS * gaps < np.abs(errors[suspects]).max(axis=1, keepdims=True)
    return np.greater_equal((is_alike & ~np.isin(near, suspects)).sum(axis=1), 2)


class Findings(NamedTuple):
    """For each value: whether it `is_outlier`, its held-out `errors` (n, outputs), and its
    score. `noise_share` is the part of a typical error's variance that is noise."""

    is_outlier: Array
    errors: Array
    scores: Array
    noise_share: float


def _scored(
    sample: Sample, scale: Scale, tune: Callable[[Sample], Process]
) -> tuple[Array, Array, float]:
    """Errors spoil a process, and so hide each other. So whatever is suspect is set aside, first by
    its size and then by its held-out error, and the scores come from a process of the rest.

    A value that the process is unsure of, being light or far from the others, scores less.
    Returns the `errors`, `scores` and `noise_share` of `Findings`.
    """
    _, Y, weights = sample.values
    offsets = (Y - np.median(Y, axis=0)) * np.sqrt(np.minimum(weights, 1.0))[:, None]
    is_aside = np.zeros(len(Y), bool)
    is_aside[beyond_the_tail(scale.scores(offsets), scale.least_index)] = True
    for _ in range(_ROUNDS):
        process = tune(sample.without(is_aside))
        errors, stds = held_out_errors(process, sample, is_aside)
        scores = scale.scores(errors * np.minimum(np.median(stds) / stds, 1.0)[:, None])
        before, is_aside = is_aside, scores > max(SUSPECT, np.quantile(scores, 1 - _MOST))
        if not (is_aside & ~before).any():
            break
    noise_share = process.noise / float(np.median(stds)) ** 2
    return errors, scores, noise_share


def are_ordinary(sample: Sample, tune: Callable[[Sample], Process]) -> Array:
    """A mask of the values that are predicted about as well as the rest."""
    return _scored(sample, Scale.of(sample.values.Y), tune)[1] < FAR


class Rim(NamedTuple):
    """For each point, the `values` (points, outputs) of the nearest known point, and its distance
    from that, the `depths`."""

    values: Array
    depths: Array


def _in_a_layer(rim: Rim | None, values: Values, errors: Array, scores: Array) -> Array:
    """A mask of the values that a boundary draws towards its own, as it does half of those that
    are as near to it."""
    if rim is None:
        return np.zeros(len(scores), bool)
    known, predicted = rim.values[values.point], values.Y - errors
    is_drawn = (np.abs(values.Y - known) < np.abs(predicted - known)).all(axis=1)
    is_drawn &= scores > _DRAWN
    order, shares = np.argsort(rim.depths[values.point]), np.empty(len(scores))
    shares[order] = np.cumsum(is_drawn[order]) / np.arange(1, len(order) + 1)
    return np.asarray(is_drawn & (shares >= 0.5))


def find_outliers(
    sample: Sample, tune: Callable[[Sample], Process], rim: Rim | None = None
) -> Findings:
    """Among the values of a sample without slopes. `tune` gives a process for some of it."""
    X, Y = sample.X[sample.values.point], sample.values.Y
    scale, rows = Scale.of(Y), np.arange(len(Y))
    is_outlier = np.zeros(len(Y), bool)
    if len(Y) < _FEWEST_FOR_TAIL or np.isinf(scale.floors).all():
        return Findings(is_outlier, np.zeros(Y.shape), np.zeros(len(Y)), 1.0)
    errors, scores, noise_share = _scored(sample, scale, tune)
    is_in_layer = _in_a_layer(rim, sample.values, errors, scores)
    sizes = scale.scores(errors)  # however unsure the process was
    while len(rows) >= _FEWEST_FOR_TAIL:  # lesser errors may hide behind greater ones
        found = beyond_the_tail(scores[rows], scale.least_index)
        if not len(suspects := rows[found]):
            break
        near, rows = neighbors(X, suspects), np.delete(rows, found)
        is_explained = is_in_layer[suspects] | in_a_region(Y, sizes, suspects, near)
        if (is_flag := flags(X)).any():  # a combination of flags is a region, however scattered
            alike = neighbors(X, suspects, factors=np.where(is_flag, _FLAG_DISTANCE, 1.0))
            is_explained |= in_a_region(Y, sizes, suspects, alike)
        is_explained |= are_rare_events(Y, errors, suspects, rows) | at_rare_levels(X, suspects)
        is_explained |= _at_a_step(Y, errors, suspects, near) | _at_an_end(X, Y, suspects)
        is_outlier[suspects] = ~is_explained
        sizes[is_outlier] = 0.0  # or they would set how large an error must be to show a region
    return Findings(is_outlier, errors, scores, noise_share)
