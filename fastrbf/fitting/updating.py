"""Recursive least squares on a model's own nodes.

This is its square-root information form (Bierman, "Factorization Methods for Discrete Sequential
Estimation", 1977, chapter 5): orthogonal transformations take each row into a triangle.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from .._runtime.types import Array
from ..data.scales import relative_weights
from ..gp.posterior import level_weights, penalized_solution
from ..gp.summary import Summarizer, Summary
from ..gp.transforms import Transforms
from ..model.error_bars import ErrorBars
from ..model.history import History
from ..model.model import Model
from ..model.profile import Profile
from ..network.maps import OutputMap
from .calibration import MOST_INDUCING, enough_power
from .student import Student
from .training import Training

_PIECE = 512  # rows that are taken in at once
_LEAST_RIDGE = 1e-10  # of a term's norm: it only keeps the triangle regular
_PINNED = 1e30  # the ridge of a term that selection passed over
_NEW_NOISE = 100.0  # times the old variance, whose profile then says nothing
_MISFIT = 0.5  # the share of a fit's own squared error that no other weights could remove
_BEYOND = 2.5  # times the 95th percentile of normal errors is five standard deviations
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


def first_history(student: Student, training: Training, alpha: float | None) -> History:
    """With a numeric `alpha`, it is that of ridge regression. Otherwise the student's weights stand
    for the rows, with the precision that its error bars give them."""
    terms, process = student.terms, student.teacher.posterior.process
    if alpha is not None and terms.weights.size:
        factor, optimum, anchor, ridge = _ridge_regression(student, training, alpha)
    else:
        factor, optimum, anchor = student.bars.factor, terms.weights, terms.weights
        # As if a weight could drift by about the signal's size.
        ridge = math.sqrt(process.noise) * terms.dictionary.sizes
    prior = student.monotonic
    return History(
        factor=factor,
        optimum=optimum,
        anchor=anchor,
        ridge=ridge,
        count=float(training.count),
        first_count=float(training.count),
        ordinary=np.quantile(np.abs(student.errors), 0.95, axis=0) * _BEYOND + 1e-300,
        typical=training.reader.typical,
        even_below=student.teacher.transforms.even_below,
        most_inducing=len(student.bars.power.points) + MOST_INDUCING + len(terms.centers),
        monotonic=prior and replace(prior, rows=prior.rows[:: 1 + len(prior.rows) // _FEW]),
    )


def faded(rows: int, forgetting: float) -> Array:
    """The share of its weight that each of so many `rows` has left after the last."""
    return forgetting ** np.arange(rows - 1.0, -1, -1)


def _with_rows(history: History, P: Array, residuals: Array, kept: float) -> History:
    """With the weighted terms `P` (n, terms), where the optimum leaves the weighted `residuals`
    (n, outputs). The earlier rows keep the share `kept` of their weight."""
    if not (terms := len(history.factor)):
        return history
    triangular_rows = 0  # at the end of P
    if kept < 1:
        ridge, triangular_rows = math.sqrt(1 - kept) * history.ridge, terms
        P = np.vstack([P, np.diag(ridge)])
        residuals = np.vstack([residuals, ((history.anchor - history.optimum) * ridge).T])
    old, top = math.sqrt(kept) * history.factor, np.zeros((terms, residuals.shape[1]))
    factor, V, T, _ = lapack.dtpqrt(triangular_rows, min(terms, 8), old, P, overwrite_a=True)
    top = lapack.dtpmqrt(triangular_rows, V, T, top, residuals, trans="T")[0]
    return replace(
        history, factor=factor, optimum=history.optimum + lapack.dtrtrs(factor, top)[0].T
    )


def _with_misfit(bars: ErrorBars, first_count: float, count: float) -> ErrorBars:
    """For nodes that were chosen for `first_count` rows, and now serve `count`. The mean leverage
    is the terms over the rows, and a share of what it has fallen by is given back."""
    first, usual = (max(len(bars.factor), 1) / rows for rows in (first_count, count))
    return replace(bars, misfit=_MISFIT * max(first - usual, 0.0), usual_leverage=usual)


def _adapted(
    bars: ErrorBars, Z: Array, F: Array, squares: Array, rest: Array, most: int
) -> ErrorBars:
    """With up to `most` inducing points, now also among the new rows `Z` with predictions `F`.

    The noise moves towards what their `squares` (n, outputs) show. Those are squared errors in the
    bars' unit, each times its share of all the rows. The `rest` (outputs,) is the earlier rows'.
    """
    x, power = bars.folded(Z)[0], bars.power
    variances, tolerance = power(x), enough_power(float(bars.noise.min()))
    if variances.max() > tolerance and len(power.points) < most:
        power = power.given(x, tolerance, most - len(power.points))
        variances = power(x)
    scale = np.maximum(bars.scale, 1e-100)  # a fit of constant targets has bars of 0
    ratios = squares / (scale * (bars.new_noise + bars.misfit * bars.noise + variances[:, None]))
    profile = bars.profile if ratios.sum(axis=0).max() < _NEW_NOISE else Profile.flat()
    growth = rest + np.maximum((ratios / profile(*bars.features(Z, F))).sum(axis=0), 1e-100)
    noise, new_noise = bars.noise * growth, bars.new_noise * growth
    return replace(
        bars, power=power, profile=profile, scale=scale, noise=noise, new_noise=new_noise
    )


def _credence(
    output_map: OutputMap, F: Array, residuals: Array, ordinary: Array, usual_slope: Array
) -> Array:
    """A factor (n,) on the weight of each row, which is 1 unless the map exaggerates its error.

    A logarithm makes a target of 0, or a constant added to a small target, an enormous residual.
    One that is larger than `ordinary` therefore counts only as its error in the user's units would,
    where the map has its usual slope.
    """
    errors = np.abs(output_map.back(F + residuals) - output_map.back(F))
    limits = np.maximum(ordinary, errors / np.maximum(output_map.slopes(F), usual_slope))
    return np.square(np.fmin(limits / np.abs(residuals), 1.0)).min(axis=1)


def _with_piece(model: Model, X: Array, Y: Array, weights: Array, forgetting: float) -> Model:
    """With a new history, error bars and noise. Its own weights are not yet changed."""
    history, bars, output_map = model.history, model.error_bars, model.network.output_map
    assert history is not None
    Z, transforms = model.network.mapped(X), Transforms(None, output_map, history.even_below)
    P = model.terms.at(Z)(slice(None)).T
    F = P @ history.optimum.T
    if len(model.network.offset.points):
        F += model.terms.combine(0 * history.optimum)(Z)
    is_known = ~np.isnan(Y) & (weights > 0)[:, None]
    residuals = np.where(is_known, (Y if output_map is None else output_map(Y)) - F, 0.0)

    weights = transforms.weights(relative_weights(weights, history.typical))
    if output_map is not None:
        weights = weights * _credence(output_map, F, residuals, history.ordinary, bars.far_slope)
    fading = faded(len(X), forgetting) * is_known.any(axis=1)
    roots, kept = np.sqrt(weights * fading)[:, None], forgetting ** len(X)
    new = _with_rows(history, P * roots, residuals * roots, kept)
    count = kept * history.count + float(fading.sum())
    model = replace(
        model, history=replace(new, count=count), error_bars=replace(bars, factor=new.factor)
    )
    if not (seen := fading > 0).any():
        return model

    # A row's errors before and after multiply to its squared error, less the weights' own part.
    after = residuals - P @ (new.optimum - history.optimum).T
    squares = (residuals / bars.unit) * (after / bars.unit)
    # A light row may be a noisy one, so its error is scaled down. A heavy one's is not scaled up.
    squares *= (np.minimum(weights, 1.0) * fading / count)[:, None]
    rest = np.maximum(1 - fading @ is_known / count, 0)
    misses = np.maximum((squares * transforms.slopes_back(F) ** 2).sum(axis=0), 0)
    noise = np.hypot(np.sqrt(rest) * model.noise, np.sqrt(misses) * bars.unit)
    bars = _with_misfit(model.error_bars, history.first_count, count)
    bars = _adapted(bars, Z[seen], F[seen], squares[seen], rest, history.most_inducing)
    return replace(model, error_bars=bars, noise=noise)


def updated(model: Model, X: Array, Y: Array, weights: Array, forgetting: float) -> Model:
    """With the rows `X`, whose targets `Y` (n, outputs) are NaN where they are unknown.

    Each multiplies the weight of all before it by `forgetting`.
    """
    if model.history is None:
        raise ValueError(
            "`partial_fit` needs a summary of the earlier rows, which a model from an older "
            "release or from a `NARX` lacks. Refit it with `fit`."
        )
    with np.errstate(all="ignore"):
        for start in range(0, len(X), _PIECE):
            rows = slice(start, start + _PIECE)
            model = _with_piece(model, X[rows], Y[rows], weights[rows], forgetting)
    history = model.history
    assert history is not None
    if not all(np.isfinite(a).all() for a in (history.optimum, model.error_bars.new_noise)):
        raise ValueError(
            "`X` or `y` has a value so far from the earlier rows that the update overflows. If it "
            "stands for a missing one, remove its row."
        )
    if history.monotonic is None:
        return model.with_weights(history.optimum)
    prior = history.monotonic.around(X[weights > 0], model.network.embedding)
    nearest = prior.nearest(model.terms, history.optimum, history.factor, model.network)
    return replace(model, history=replace(history, monotonic=prior)).with_weights(nearest)
