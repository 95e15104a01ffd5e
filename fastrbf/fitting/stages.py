"""The stages of a fit, in order: sample, tune, list the terms, pose, choose, check, calibrate."""

import math
from dataclasses import replace

import numpy as np

from .._runtime.blas import blas_threads
from .._runtime.types import Array
from ..basis.kernels import covariance_of
from ..data.rows import Rows
from ..data.sample import STEEP, Observations
from ..gp import Process
from ..model.model import Model
from .calibration import calibrated
from .candidates import dictionary_for
from .choosing import chosen
from .posing import posed
from .sampling import Data, sampled
from .sanity import refuse_unusable_spread
from .settings import Settings
from .tuning import IGNORED, tuned

_FEWEST_MEMBERS = 2.5  # rows in each class, on average, for leave-one-out to judge by
_TOO_STEEP = 1e8  # a ratio of the heavy rows' weight to the light ones'


def fitted_model(rows: Rows, settings: Settings) -> Model:
    with blas_threads(1):
        data = sampled(rows, settings)
        if len(data.seen.Y) < _FEWEST_MEMBERS * settings.classes:
            process, settings = _through_every_row(data, settings)
        else:
            process = tuned(data, settings)
    model = _model(data, process, settings)
    light, heavy = np.quantile(data.seen.weights, [0.1, 0.9])
    if heavy >= _TOO_STEEP * light and settings.options.alpha is None and not process.even_noise:
        return _graded_if_better(model, data, settings)
    return model


def _model(data: Data, process: Process, settings: Settings) -> Model:
    """The stages that follow the tuning."""
    with blas_threads(1):
        dictionary = dictionary_for(data, process, settings)
    task = posed(data, process, dictionary, settings)
    with blas_threads(1):
        terms = chosen(task, dictionary, settings)
        nodes = dictionary.nodes.take(terms.which)
        network = nodes.combine(terms.weights)

        for prior in data.priors:
            prior.verify(network, data.targets)
        is_free = terms.selection.stop_reason not in ("n_terms", "max_terms")
        if settings.spread is not None and is_free and not settings.graded:
            values = network(data.folded.X) / data.magnitudes
            refuse_unusable_spread(data.folded, values, process.spread, settings.kernel)

        # A search on noisy targets flatters its leave-one-out error, by about its share of rows.
        count = len(data.rows) if data.streamed else len(data.seen.Y)
        optimism = 1 + len(terms.factor) / count if task.noise is None else 1.0
        bars = calibrated(data, process, dictionary, terms, network, optimism, settings)
    return Model(nodes, terms.weights, network, bars, terms.selection, terms.order)


def _through_every_row(data: Data, settings: Settings) -> tuple[Process, Settings]:
    """For classes so small that no row can be predicted from the rest of its own."""
    spread, options = settings.spread, settings.options
    if spread is None:
        spread = np.where(data.input_scales > 0, data.input_scales, IGNORED)
    size = options.n_terms or options.max_terms or len(data.sample)
    alpha = options.alpha or 1e-6
    options = replace(options, criterion="err", regularization=0.0, alpha=alpha, n_terms=size)
    return Process(covariance_of(settings.kernel), spread, 1e-3), replace(settings, options=options)


def _graded_if_better(model: Model, data: Data, settings: Settings) -> Model:
    """Weights such as `1 / y²` can ask for more digits than a stationary process can give. Narrower
    nodes, each selected at its own size, then follow the targets down through the decades."""
    seen = Observations(*(array[:: 1 + len(data.seen.Y) // 1000] for array in data.seen))
    few = Rows(data.sample.X[seen.point], seen.Y * data.magnitudes, seen.weights)
    quiet, options = replace(settings, verbose=False), replace(settings.options, alpha=0.0)

    def graded(rows: Rows, spread: Array, settings: Settings) -> Model:
        settings = replace(settings, spread=spread, options=options, graded=True)
        process = Process(covariance_of(settings.kernel), spread, 1.0)
        return _model(sampled(rows, settings), process, settings)

    def criterion(spread: Array) -> float:
        path = graded(few, spread, quiet).selection.path
        return path[-1] if len(path) else math.inf

    def error(other: Model) -> float:
        residuals = (seen.Y - other(few.X) / data.magnitudes) / (data.sample.deviations + 1e-100)
        weights = np.minimum(seen.weights, STEEP * np.quantile(data.seen.weights, 0.9))
        return float(weights @ np.square(residuals).sum(axis=1))

    if (spread := settings.spread) is None:
        start = fitted_model(replace(few, weights=None), quiet).spread
        spread = min(
            (np.minimum(start * 2 ** (-k / 2), IGNORED) for k in range(-1, 9)), key=criterion
        )
    other = graded(data.rows, spread, settings)
    return other if STEEP * error(other) < error(model) else model
