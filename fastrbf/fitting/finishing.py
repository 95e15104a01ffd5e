"""From a student to a model: its probabilities or bounds, its error bars and its attributes."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._runtime.types import Array
from ..model.error_bars import ErrorBars
from ..model.model import Model, importances
from ..priors.bounds import fitted_bounds
from ..selection.result import Selection
from .calibration import calibrated, with_unseen_noise
from .first_history import first_history
from .plan import Plan
from .student import Student, between_maps
from .terms import described, numbered, relative_units
from .training import Training

_MEDIAN_ERROR = 0.6745  # of normal errors, in standard deviations
_FEW = 256  # rows from which the inputs' importances are estimated


def _choices(student: Student, training: Training, plan: Plan) -> dict[str, Any]:
    """As `RBFRegressor.choices_` describes them."""
    teacher, plain = student.teacher, student.terms.dictionary.nodes.plain
    inputs, targets = teacher.transforms.inputs, teacher.transforms.targets
    slopes = student.terms.weights[:, np.flatnonzero(plain.affine[:, 0] == 0)]
    warps = {
        "asinh inputs": inputs is not None and np.isfinite(inputs.bend).any(),
        "rotated inputs": inputs is not None and inputs.turn is not None,
        "asinh targets": targets is not None and np.isfinite(targets.bend).any(),
    }
    return {
        "model": "linear" if teacher.posterior.process.kernel is None else "process",
        "kernel": plain.kernel.name,
        "noise_free": teacher.is_noise_free,
        "warp": [name for name, is_used in warps.items() if is_used],
        "robust": len(training.rows.dropped) > 0 or training.reader.band is not None,
        "refine": plain.widths is not None and "refine" in plan.steps,
        "linear": bool(slopes.any()),
        "gradients": len(teacher.sample.slopes.Y) > 0,
        "max_candidates": len(teacher.pool),
    }


def _selection(student: Student) -> Selection:
    terms = student.terms
    if terms.search is not None:
        return terms.search
    units = relative_units(student.teacher.posterior.process.space.units)
    with np.errstate(over="ignore"):
        squares = np.square(student.errors / units).sum(axis=1)
        error = float(np.average(squares, weights=student.teacher.yardstick.votes))
    root, plain = student.bars.factor / np.sqrt(student.count), terms.dictionary.nodes.plain
    return described(plain, terms.weights, root, error, units, terms.stop_reason)


def _noise(student: Student) -> Array:
    """The standard deviation of a typical row's noise, in the user's units."""
    teacher = student.teacher
    # What a small model cannot follow is noise to it.
    errors = student.errors if student.is_on_targets else student.judged.values.Y - student.fitted
    squares = np.square(errors / teacher.posterior.process.space.units)
    misses = np.average(squares, axis=0, weights=teacher.yardstick.votes)
    variances = misses if student.is_on_targets else np.maximum(teacher.noise, misses)
    noise = np.sqrt(variances) * teacher.posterior.process.space.units * student.typical_slope
    if teacher.transforms.targets is None:
        return np.asarray(noise)
    # A map can bend within an error, and its slope then understates that error.
    residuals = teacher.yardstick.values.Y - teacher.transforms.back(student.fitted)
    return np.maximum(noise, np.median(np.abs(residuals), axis=0) / _MEDIAN_ERROR)


def _error_bars(student: Student) -> ErrorBars:
    teacher = student.teacher
    far_slope = teacher.yardstick.shares @ teacher.transforms.slopes_back(student.fitted)
    # Over the variance of the signal that the nodes lack, which is at least the hidden share.
    noise = np.minimum(student.bars.noise, 1 / (teacher.hidden + 1e-300) - 1)
    return calibrated(
        replace(student.bars, far_slope=far_slope, noise=noise),
        student.judged,
        student.fitted,
        student.linearized_errors,
        noise_share=teacher.noise_share * (1 - teacher.hidden),
        votes=np.minimum(teacher.yardstick.values.weights, 1.0) * teacher.yardstick.factors,
        optimism=teacher.optimism,
        beyond_span=teacher.beyond_span,
    )


def finish(student: Student, training: Training, plan: Plan) -> Model:
    teacher, terms, priors = student.teacher, student.terms, plan.priors
    yardstick, predictions, sharpness = teacher.yardstick, student.predictions, 1.0
    Y, votes = yardstick.values.Y, yardstick.votes
    if plan.classes:
        _, sharpness, scales, offsets = yardstick.softmax(predictions)
        if plan.has_offsets:
            terms = replace(terms, weights=terms.weights * scales[:, None]).shifted(offsets)
    network = between_maps(terms, teacher, priors)
    if priors.limits is not None:
        known = Y[:0] if priors.known is None else priors.known.boundary.values
        fitted = teacher.transforms.back(student.fitted)
        bounds = fitted_bounds(priors.limits, fitted, Y, votes, known)
        network, predictions = replace(network, bounds=bounds), bounds(predictions)

    nodes, found = terms.dictionary.nodes, _selection(student)
    few = training.sample.X[:: 1 + len(training.sample) // _FEW]
    noise = _noise(student) if plan.noise is None else np.full(Y.shape[1], plan.noise)
    bars = _error_bars(student)
    if plan.noise is None and not teacher.candidate.is_exact:
        bars = with_unseen_noise(bars, student.linearized_errors)
    return Model(
        terms=nodes,
        weights=terms.weights,
        network=network,
        error_bars=bars,
        selection=numbered(found, nodes.plain, terms.weights, teacher.sample, len(training.rows)),
        order=found.indices,
        noise=noise,
        outliers=training.rows.dropped,
        importances=importances(
            network, few if priors.embedding is None else priors.embedding.back(few)
        ),
        sharpness=sharpness,
        score=yardstick.r2(predictions, teacher.optimism),
        choices=_choices(student, training, plan),
        extent=np.abs(training.drawn.X).max(axis=0),
        history=None if plan.classes else first_history(student, training, plan, noise, bars),
    )
