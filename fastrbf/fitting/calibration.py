"""The last stage: error bars that are scaled to the model's own leave-one-out errors."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from .._runtime.factorizations import stacked_factor
from .._runtime.types import Array
from ..basis.centers import scale_of
from ..data.sample import Observations, covering, deviations
from ..gp import upper_cholesky
from ..model.error_bars import ErrorBars
from ..model.profile import Profile
from ..network.network import Network
from .candidates import weight_penalty
from .choosing import Chosen
from .posing import Posed
from .sampling import CALIBRATION_ROWS, Data
from .settings import Settings
from .tuning import Tuning

_MOST_ANCHORS = 100  # beyond the centres
_NOVEL = 0.1  # the novelty from which a training point is worth being an anchor
_DESIGN_ROWS = 8192  # from which the weights' uncertainty is taken


class HeldOut(NamedTuple):
    """Some observations, the model's values there (n, outputs), and its errors had it not seen
    them; all in the units of the sample."""

    seen: Observations
    values: Array
    errors: Array


def _parts(bars: ErrorBars, X: Array) -> list[Array]:
    """Leverage, novelty and own anchor, for all of `X`."""
    return [np.concatenate(part) for part in list(zip(*bars.pieces(X), strict=True))[1:]]


def _factor(data: Data, tuning: Tuning, terms: Chosen, settings: Settings) -> Array:
    """The root of the precision of the terms' weights."""
    plain, process, sample = terms.nodes.plain, tuning.processes[0], data.sample
    if plain.widths is None:
        factor = weight_penalty(plain, terms.sizes, process, settings.symmetry)
    else:  # the process has no view of nodes of other widths, so they are left almost free
        factor = np.asfortranarray(np.diag(1e-3 * math.sqrt(process.noise) * terms.sizes))
        slopes = np.flatnonzero(plain.affine[:, 0] == 0)
        factor[slopes, slopes] = math.sqrt(process.noise / (process.trend + 1 / len(plain.middle)))
    if settings.graded:  # the process does not hold there, so it must not weigh
        factor *= 1e-50
    if terms.factor is not None:
        return (
            stacked_factor(factor, terms.factor.copy("F"), False) if len(terms.factor) else factor
        )
    few = sample[:: 1 + len(sample) // _DESIGN_ROWS]
    rows = len(sample) if data.is_whole else len(data.rows)
    design = terms.nodes.at(few.X).times(np.sqrt(few.weights * rows / len(few)))(slice(None))
    return stacked_factor(factor, np.asfortranarray(design.T), False)


def _unscaled(data: Data, tuning: Tuning, terms: Chosen, X: Array, settings: Settings) -> ErrorBars:
    """The anchors are the rows that the centres came from, and those of `X` that are most novel."""
    processes, sample, zeros = tuning.processes, data.sample, np.zeros(len(data.magnitudes))
    noise = tuning.by_output(p.noise for p in processes)
    new_noise = tuning.by_output(p.even_noise or p.noise for p in processes)
    bars = ErrorBars(
        terms.nodes,
        _factor(data, tuning, terms, settings),
        settings.symmetry,
        processes[0].kernel,
        X[:0],
        np.empty((0, 0)),
        Profile.flat(),
        Profile.flat(),
        0.0,
        noise,
        new_noise,
        zeros,
        zeros,
        data.magnitudes,
    )

    def anchored(points: Array) -> ErrorBars:
        anchors = bars.folded(points)[0]
        return replace(
            bars, anchors=anchors, root=upper_cholesky(bars.covariance(anchors, anchors))
        )

    points = sample.X[np.isin(sample.rows, terms.selection.indices)]
    if not len(points):
        return bars
    novelty = _parts(first := anchored(points), X)[1]
    count = min(_MOST_ANCHORS, int(np.count_nonzero(novelty > _NOVEL)))
    if not count:
        return first
    novel = X[novelty > _NOVEL]
    return anchored(
        np.concatenate(
            [
                points,
                novel[covering(novel, scale_of(terms.nodes.plain.spread), count, settings.rng)],
            ]
        )
    )


def calibrated(
    data: Data, tuning: Tuning, task: Posed, terms: Chosen, network: Network, settings: Settings
) -> tuple[ErrorBars, HeldOut]:
    """Bars of which ±1.96 covers 95% of the held-out errors, whose tails may be heavy.

    `network` is the model between its maps.
    """
    few = settings.rng.permutation(len(data.seen.Y))[:CALIBRATION_ROWS]
    seen, teacher = Observations(*(array[few] for array in data.seen)), task.teacher
    X, weights = data.sample.X[seen.point], seen.weights
    bars = _unscaled(data, tuning, terms, data.sample.X[np.unique(seen.point)], settings)
    leverage, novelty, own = _parts(bars, X)
    if len(bars.anchors):  # an anchor that was seen once would be novel, were it left out
        alone = 1 / np.square(lapack.dtrtri(bars.root)[0]).sum(axis=1)
        novelty = np.where((own >= 0) & (data.sample.repeats[seen.point] == 0), alone[own], novelty)
    eta = np.maximum(1 - weights * leverage, 1e-3)

    values = network(X)
    errors = seen.Y - values / data.magnitudes
    if teacher is None:  # a search on noisy targets flatters its error, by about its share of rows
        count = len(data.rows) if data.streamed else len(data.seen.Y)
        errors *= (1 + len(terms.order) / count) / eta[:, None]
    elif teacher.held_out is None:
        errors *= teacher.errors / np.maximum(teacher.errors - teacher.excess, 1e-300)
    else:  # the model follows only a share of each row's pull on the teacher
        loo_errors, pulls = teacher.held_out[:, few]
        followed = ((loo_errors - errors) * pulls).sum(axis=0) / (
            np.square(pulls).sum(axis=0) + 1e-300
        )
        errors += np.clip(followed, 0, 1) * pulls
    held_out = HeldOut(seen, values / data.magnitudes, errors)

    is_even, votes = tuning.processes[0].even_noise is not None, None
    own_noise = bars.new_noise / (np.ones(len(X)) if is_even else weights)[:, None]
    variances = own_noise + np.outer(leverage / eta, bars.noise) + novelty[:, None]
    ratios = (tuning.optimism * errors) ** 2 / variances
    if not settings.classes:
        x, signs = bars.folded(X)
        place = x, values * signs[:, None]
        bars = replace(bars, profile=Profile.fitted(*place, ratios, 0.2))
        ratios /= bars.profile(*place)
        if not is_even and np.ptp(weights):
            usual = Profile.fitted(*place, weights[:, None] * np.ones(values.shape), 0.0)
            typical = np.median(weights[:, None] / usual(*place), axis=0)
            bars = replace(bars, usual_weight=usual, new_noise=bars.new_noise / typical)
    if is_even:
        votes = np.minimum(weights / np.quantile(weights, 0.9), 1.0)
    level = min(0.95 * (1 + 1 / len(ratios)), 1.0)  # as in conformal prediction
    scale = np.quantile(ratios, level, axis=0, weights=votes, method="inverted_cdf") / 1.96**2
    usual_novelty = min(float(np.quantile(novelty, 0.95)), 0.99)
    least = scale * bars.profile(X, values).min(axis=0)
    far = np.maximum(deviations(seen.Y, np.minimum(weights, 1.0)) ** 2 - least, 0)
    return replace(bars, scale=scale, far=far, usual_novelty=usual_novelty), held_out
