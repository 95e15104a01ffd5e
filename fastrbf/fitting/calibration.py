"""The last stage: error bars that are scaled to the model's own leave-one-out errors."""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from .._runtime.factorizations import stacked_factor
from .._runtime.types import Array
from ..basis.centers import scale_of
from ..data.sample import Observations, Sample, deviations
from ..gp import Process, upper_cholesky
from ..model.error_bars import ErrorBars
from ..network.network import Network
from .candidates import Dictionary, weight_penalty
from .choosing import Chosen
from .sampling import CALIBRATION_ROWS, Data
from .settings import Settings

_MOST_ANCHORS = 100  # beyond the centres
_NOVEL = 0.1  # the novelty from which a training point is worth being an anchor


def _parts(bars: ErrorBars, X: Array) -> list[Array]:
    """Leverage, novelty and own anchor, for all of `X`."""
    return [np.concatenate(part) for part in list(zip(*bars.pieces(X), strict=True))[1:]]


def _anchored(bars: ErrorBars, X: Array) -> ErrorBars:
    """With the training points `X` that the centres leave most novel added to the anchors."""
    novelty = _parts(bars, X)[1]
    most = np.argsort(-novelty)[: min(_MOST_ANCHORS, np.count_nonzero(novelty > _NOVEL))]
    if not len(bars.anchors) or not len(most):
        return bars
    added = bars.symmetry.fold(X[most], scale_of(bars.process.spread))[0]
    anchors = np.concatenate([bars.anchors, added])
    return replace(
        bars, anchors=anchors, root=upper_cholesky(bars.process.covariance(anchors, anchors))
    )


def _scaled(bars: ErrorBars, sample: Sample, seen: Observations, residuals: Array) -> ErrorBars:
    """So that ±1.96 of them covers 95% of the leave-one-out errors, whose tails may be heavy."""
    process, weights = bars.process, seen.weights
    leverage, novelty, own = _parts(bars, sample.X[seen.point])
    if len(bars.anchors):  # an anchor that was seen once would be novel, were it left out
        alone = 1 / np.square(lapack.dtrtri(bars.root)[0]).sum(axis=1)
        novelty = np.where((own >= 0) & (sample.repeats[seen.point] == 0), alone[own], novelty)
    eta = np.maximum(1 - weights * leverage, 1e-3)
    own_noise, votes = process.even_noise or process.noise / weights, None
    if process.even_noise:
        votes = np.minimum(weights / np.quantile(weights, 0.9), 1.0)
    variances = own_noise + process.noise * leverage / eta + novelty
    ratios = (residuals / eta[:, None]) ** 2 / variances[:, None]
    level = min(0.95 * (1 + 1 / len(ratios)), 1.0)  # as in conformal prediction
    scale = np.quantile(ratios, level, axis=0, weights=votes, method="inverted_cdf") / 1.96**2
    far = np.maximum(deviations(seen.Y, np.minimum(weights, 1.0)) ** 2 - scale, 0)
    return replace(bars, scale=scale, far=far)


def calibrated(
    data: Data,
    process: Process,
    dictionary: Dictionary,
    terms: Chosen,
    network: Network,
    optimism: float,
    settings: Settings,
) -> ErrorBars:
    """`optimism` is how many times larger new errors are than the leave-one-out ones."""
    nodes, symmetry = dictionary.nodes.take(terms.which), settings.symmetry
    factor = weight_penalty(dictionary, terms.which, process, symmetry)
    if settings.graded:  # the process does not hold there, so it must not weigh
        factor *= 1e-50
    if len(terms.factor):
        factor = stacked_factor(factor, terms.factor.copy("F"), triangular=False)
    anchors = symmetry.fold(nodes.plain.centers, scale_of(process.spread))[0]
    root = upper_cholesky(process.covariance(anchors, anchors))
    new_noise, unset = process.even_noise or process.noise, np.zeros(len(data.magnitudes))
    bars = ErrorBars(
        nodes, factor, symmetry, process, anchors, root, new_noise, unset, unset, data.magnitudes
    )

    few = settings.rng.permutation(len(data.seen.Y))[:CALIBRATION_ROWS]
    seen = Observations(*(array[few] for array in data.seen))
    residuals = seen.Y - network(data.sample.X[seen.point]) / data.magnitudes
    bars = _anchored(bars, data.sample.X[np.unique(seen.point)])
    return _scaled(bars, data.sample, seen, optimism * residuals)
