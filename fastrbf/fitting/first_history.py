"""What a new model remembers of its rows, from which `partial_fit` goes on."""

import math
from dataclasses import replace

import numpy as np

from .._runtime.factorizations import JITTER
from .._runtime.types import Array
from ..gp.posterior import level_weights, penalized_solution
from ..gp.summary import Summarizer, Summary
from ..model.error_bars import ErrorBars
from ..model.history import FIXED_SHARE, History, mean_leverage
from .calibration import MOST_INDUCING, target_variances
from .drift import ordinary_residuals
from .plan import Plan
from .student import Student
from .training import Training

_LEAST_RIDGE = 1e-10  # of a term's norm: it only keeps the triangle regular
_QUIETEST = 1e-4  # noise over the targets' variance, as later rows may be noisier than exact ones
# With only the lasting share of the first rows left, their mean leverage is 1 / (noise's share). It
# is largest at their edge, and about so many times less in their midst.
_EDGE = 4.0
_LEAST_LOST = 10.0  # a leverage; among rows that are remembered it is at most about 1
_PINNED = 1e30  # the ridge of a term that selection passed over
_FEW = 256  # rows among which the search for a slope of the wrong sign starts


def _ridge_regression(student: Student, training: Training, alpha: float) -> tuple[Array, ...]:
    """The factor, optimum, anchor and ridge of least squares on all the rows, with that penalty."""
    terms, teacher = student.terms, student.teacher
    nodes, process, units = terms.dictionary.nodes, teacher.posterior.process, student.bars.unit
    anchor = level_weights(process, len(nodes.plain))
    ridge = np.where(terms.weights.any(axis=0), math.sqrt(alpha), _PINNED)
    ridge[: terms.dictionary.forced] = math.sqrt(alpha)
    summarizer = Summarizer(nodes, nodes.combine(anchor), units, process.slope_weight, 0.0)
    summary = training.source(teacher.transforms, False)(summarizer, Summary.merged)
    changes, factor = penalized_solution(summary, np.diag(ridge**2))
    ridge = np.maximum(ridge, _LEAST_RIDGE * np.linalg.norm(factor, axis=0))
    return factor, anchor + (changes * units).T, anchor, ridge


def _noise_share(bars: ErrorBars, variances: Array) -> float:
    """Of the targets' `variances`. Where outputs share their nodes, the quietest decides."""
    shares = (bars.scale * bars.noise / (variances + 1e-100))[variances > 0]
    return max(float(shares.min(initial=1.0)), _QUIETEST)


def first_history(
    student: Student, training: Training, plan: Plan, noise: Array, bars: ErrorBars
) -> History:
    """With a numeric `alpha`, it is that of ridge regression. Otherwise the student's weights stand
    for the rows, with the precision that its error bars give them. The `noise` and the `bars`
    are the model's."""
    terms, alpha = student.terms, plan.options.alpha
    variances = target_variances(student.judged.values, bars.unit)
    noise_share = _noise_share(bars, variances)
    if alpha is not None and terms.weights.size:
        factor, optimum, anchor, ridge = _ridge_regression(student, training, alpha)
        lasting = 0.0
    else:
        factor, optimum, anchor = bars.factor, terms.weights, terms.weights
        ridge = math.sqrt(JITTER) * terms.dictionary.sizes
        # With only that share left, the function's variance at the first rows is the targets' own.
        # This is Zellner's (1986) g-prior.
        lasting = min(noise_share * mean_leverage(factor, student.count), 1.0)
    prior = student.monotonic
    return History(
        factor=factor,
        optimum=optimum,
        anchor=anchor,
        ridge=ridge,
        first_factor=factor,
        first_optimum=optimum,
        deviations=np.sqrt(variances) * bars.unit,
        lost_leverage=max(1 / noise_share / _EDGE, _LEAST_LOST),
        lasting=lasting,
        has_constant=plan.has_constant,
        first_count=float(training.count),
        count=float(training.count),
        mass=training.count * float(training.sample.values.weights.mean()),
        most_misfit=bars.misfit + FIXED_SHARE * mean_leverage(factor, training.count),
        ordinary=ordinary_residuals(student.errors),
        noise=noise / student.typical_slope,
        slope=student.typical_slope,
        recent_inputs=np.empty((0, len(bars.power.spread))),
        recent_weights=np.empty(0),
        recent_targets=np.empty((0, len(noise))),
        evidence=0.0,
        typical=training.reader.typical,
        even_below=student.teacher.transforms.even_below,
        most_inducing=len(bars.power.points) + MOST_INDUCING + len(terms.centers),
        monotonic=prior and replace(prior, rows=prior.rows[:: 1 + len(prior.rows) // _FEW]),
    )
