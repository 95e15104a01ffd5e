"""The stages of a fit, in order: sample, tune, list the terms, pose, choose, check, calibrate."""

import math
from dataclasses import replace

import numpy as np

from .._runtime.blas import blas_threads
from .._runtime.types import Array
from ..basis.kernels import Gaussian, covariance_of
from ..data.rows import Rows
from ..data.sample import STEEP, Observations
from ..gp import Process
from ..model.model import Model, importances
from ..network.maps import OutputMap
from ..priors.symmetry import as_symmetry
from ..selection.stopping import Interpolation
from .calibration import HeldOut, calibrated
from .candidates import Dictionary, dictionary_for
from .checking import checked_tuning
from .choosing import Chosen, chosen, kriged, whole_teacher
from .constraining import bounded, monotone
from .frames import IGNORED
from .labels import best_sharpness
from .posing import Posed, posed
from .refining import can_refine, refined
from .sampling import Data, draw, mapped, sampled
from .sanity import refuse_unusable_spread
from .settings import Settings
from .slopes import tuned_with_slopes
from .tuning import Tuning

_FEWEST_MEMBERS = 2.5  # rows in each class, on average, for leave-one-out to judge by
_TOO_STEEP = 1e8  # a ratio of the heavy rows' weight to the light ones'


def fitted_model(rows: Rows, settings: Settings) -> Model:
    with blas_threads(1):
        data = sampled(rows, *draw(rows, settings), settings)
        if len(data.seen.Y) < _FEWEST_MEMBERS * settings.classes:
            process, settings = _through_every_row(data, settings)
            tuning = Tuning.given(process, data)
        else:
            data, tuning = checked_tuning(data, settings)
        if rows.gradients is not None:
            tuning = tuned_with_slopes(data, tuning, settings)
    model = _model(data, tuning, settings)
    light, heavy = np.quantile(data.seen.weights, [0.1, 0.9])
    is_graded = heavy >= _TOO_STEEP * light and not tuning.processes[0].even_noise
    if is_graded and settings.options.alpha is None and rows.gradients is None:
        return _graded_if_better(model, data, settings)
    return model


def _model(data: Data, tuning: Tuning, settings: Settings) -> Model:
    """The stages that follow the tuning."""
    circles = data.rows.circles
    points = data.sample.X if circles is None else circles.back(data.sample.X)
    with blas_threads(1):
        if any(tuning.maps):
            if tuning.maps.inputs is not None:  # which may have fewer axes than there are inputs
                settings = replace(
                    settings, symmetry=as_symmetry(None, len(tuning.processes[0].spread))
                )
            data = mapped(data, tuning.maps, settings.symmetry)
        dictionary = dictionary_for(data, tuning, settings)
    task = posed(data, tuning, dictionary, settings)
    with blas_threads(1):
        terms = _terms(data, tuning, task, dictionary, settings)
        is_free = terms.selection.stop_reason not in ("n_terms", "max_terms")
        if settings.spread is not None and is_free and not settings.graded and not tuning.slopes:
            values = terms.nodes.combine(terms.weights)(data.folded.X) / data.magnitudes
            refuse_unusable_spread(data.folded, values, settings.spread, terms.nodes.plain.kernel)
        terms = monotone(data, tuning, task, terms, settings)
        network = terms.nodes.combine(terms.weights)
        for prior in data.priors:
            prior.verify(network, data.targets)

        bars, held_out = calibrated(data, tuning, task, terms, network, settings)
        output_map = data.maps.targets and data.maps.targets.smeared(held_out.errors)
        network = replace(network, input_map=data.maps.inputs, output_map=output_map)
        network = replace(bounded(data, network, settings), circles=circles)
        return Model(
            terms=terms.nodes,
            weights=terms.weights,
            network=network,
            error_bars=bars,
            selection=terms.selection,
            order=terms.order,
            noise=_noise(data, task, held_out, output_map)
            if settings.noise is None
            else np.full(len(data.magnitudes), settings.noise),
            outliers=data.rows.dropped,
            importances=importances(network, points[:: 1 + len(points) // 256]),
            sharpness=_sharpness(held_out) if settings.classes else 1.0,
        )


def _terms(
    data: Data, tuning: Tuning, task: Posed, dictionary: Dictionary, settings: Settings
) -> Chosen:
    if tuning.slopes is not None:
        return whole_teacher(data, task, dictionary) or chosen(task, dictionary, settings)
    if isinstance(task.rule, Interpolation):
        return kriged(data, task, dictionary, settings) or chosen(task, dictionary, settings)
    if can_refine(data, task, settings):
        return refined(data, tuning, task, dictionary, settings)
    return chosen(task, dictionary, settings)


def _sharpness(held_out: HeldOut) -> float:
    Y, weights = held_out.seen.Y, np.minimum(held_out.seen.weights, STEEP)
    return best_sharpness(Y, Y - held_out.errors, weights)[0]


def _noise(data: Data, task: Posed, held_out: HeldOut, output_map: OutputMap | None) -> Array:
    """The standard deviation of a typical row's noise, in the user's units."""
    if task.teacher is None:
        variances = (
            np.minimum(held_out.seen.weights, STEEP) @ held_out.errors**2 / len(held_out.errors)
        )
    else:
        variances = np.maximum(task.teacher.errors - task.teacher.excess, 0)
    slopes = 1.0 if output_map is None else np.median(output_map.slopes(held_out.values), axis=0)
    return np.sqrt(variances) * data.magnitudes * slopes


def _through_every_row(data: Data, settings: Settings) -> tuple[Process, Settings]:
    """For classes so small that no row can be predicted from the rest of its own."""
    spread, options = settings.spread, settings.options
    if spread is None:
        spread = np.where(data.input_scales > 0, data.input_scales, IGNORED)
    size = options.n_terms or options.max_terms or len(data.sample)
    alpha = options.alpha or 1e-6
    options = replace(options, criterion="err", regularization=0.0, alpha=alpha, n_terms=size)
    return Process(covariance_of(settings.kernel or Gaussian), spread, 1e-3), replace(
        settings, options=options
    )


def _graded_if_better(model: Model, data: Data, settings: Settings) -> Model:
    """Weights such as `1 / y²` can ask for more digits than a stationary process can give. Narrower
    nodes, each selected at its own size, then follow the targets down through the decades."""
    seen = Observations(*(array[:: 1 + len(data.seen.Y) // 1000] for array in data.seen))
    X, circles = data.sample.X[seen.point], data.rows.circles
    X = X if circles is None else circles.back(X)
    few = Rows(X, seen.Y * data.magnitudes, seen.weights, circles=circles)
    quiet, options = replace(settings, verbose=False), replace(settings.options, alpha=0.0)

    def graded(rows: Rows, spread: Array, settings: Settings) -> Model:
        settings = replace(
            settings,
            spread=spread,
            options=options,
            graded=True,
            kernel=settings.kernel or Gaussian,
            linear=False,
        )
        process = Process(covariance_of(settings.kernel or Gaussian), spread, 1.0)
        own = sampled(rows, *draw(rows, settings), settings)
        return _model(own, Tuning.given(process, own), settings)

    def criterion(spread: Array) -> float:
        path = graded(few, spread, quiet).selection.path
        return path[-1] if len(path) else math.inf

    def error(other: Model) -> float:
        residuals = (seen.Y - other(few.X) / data.magnitudes) / (data.sample.deviations + 1e-100)
        weights = np.minimum(seen.weights, STEEP * np.quantile(data.seen.weights, 0.9))
        return float(weights @ np.square(residuals).sum(axis=1))

    if (spread := settings.spread) is None:
        start = fitted_model(
            replace(few, weights=None),
            replace(
                quiet,
                kernel=settings.kernel or Gaussian,
                linear=False,
                warp=False,
                robust=False,
                refine=False,
            ),
        ).terms.plain.spread
        spread = min(
            (np.minimum(start * 2 ** (-k / 2), IGNORED) for k in range(-1, 9)), key=criterion
        )
    other = graded(data.rows, spread, settings)
    return other if STEEP * error(other) < error(model) else model
