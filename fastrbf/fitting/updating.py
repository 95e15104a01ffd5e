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
from ..gp.transforms import Transforms
from ..model.error_bars import ErrorBars
from ..model.history import History
from ..model.model import Model
from ..model.profile import Profile
from ..model.splitting import split
from ..model.stack import Stack
from .calibration import enough_power
from .drift import excess_errors, recent_drift, warped_precisions
from .outputs import sets_known_alike

_PIECE = 512  # rows that are taken in at once
_NEW_NOISE = 100.0  # times the old variance, whose profile then says nothing
_MISFIT = 0.5  # the share of a fit's own squared error that no other weights could remove


def faded(rows: int, forgetting: float) -> Array:
    """The share of its weight that each of so many `rows` has left after the last."""
    return forgetting ** np.arange(rows - 1.0, -1, -1)


def _with_rows(history: History, P: Array, residuals: Array, kept: float) -> History:
    """With the weighted terms `P` (n, terms), where the optimum leaves the weighted `residuals`
    (n, outputs). The earlier rows keep the share `kept` of their weight."""
    if not (terms := len(history.factor)) or (kept == 1 and not len(P)):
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


def _squares(before: Array, after: Array, unit: Array, weights: Array) -> Array:
    """The noise's part in the squared errors (n, outputs), which is the product of a row's errors
    `before` and `after` the update. A light row may be a noisy one, so its error is scaled down.
    A heavy one's is not scaled up."""
    return (before / unit) * (after / unit) * np.minimum(weights, 1.0)[:, None]


def _with_piece(model: Model, X: Array, Y: Array, weights: Array, forgetting: float) -> Model:
    """With a new history, error bars and noise. Its own weights are not yet changed."""
    history, bars, output_map = model.history, model.error_bars, model.network.output_map
    assert history is not None
    transforms = Transforms(None, output_map, history.even_below)
    is_seen = ~np.isnan(Y[:, 0]) & (weights > 0)
    fading, kept = faded(len(X), forgetting)[is_seen], forgetting ** len(X)
    weights = transforms.weights(relative_weights(weights[is_seen], history.typical))
    Z, Y = model.network.mapped(X[is_seen]), Y[is_seen]
    P = model.terms.at(Z)(slice(None)).T
    F = P @ history.optimum.T
    if len(model.network.offset.points):
        F += model.terms.combine(0 * history.optimum)(Z)
    targets = Y if output_map is None else output_map(Y)
    precisions = 1.0 if output_map is None else warped_precisions(model, Y, F, targets - F)

    roots = np.sqrt(weights * precisions * fading)[:, None]
    new = _with_rows(history, P * roots, (targets - F) * roots, kept)
    new = replace(new, count=kept * history.count + float(fading.sum()))
    bars = replace(bars, factor=new.factor)
    if not len(Y):
        return replace(model, history=new, error_bars=bars)

    G, shares = F + P @ (new.optimum - history.optimum).T, fading[:, None] / new.count
    unit = bars.unit * bars.far_slope
    misses = shares.T @ _squares(Y - transforms.back(F), Y - transforms.back(G), unit, weights)
    earlier = math.sqrt(kept * history.count / new.count) * model.noise
    noise = np.hypot(earlier, np.sqrt(np.maximum(misses[0], 0)) * unit)

    if output_map is not None:
        bars = replace(
            bars, drift=recent_drift(bars.drift, excess_errors(model, Y, G, targets - G))
        )
        shares = shares * (np.abs(targets - F) <= history.ordinary)  # the rest are no noise
    squares = _squares(targets - F, targets - G, bars.unit, weights) * shares
    bars = _with_misfit(bars, history.first_count, new.count)
    bars = _adapted(bars, Z, F, squares, np.maximum(1 - shares.sum(axis=0), 0), new.most_inducing)
    return replace(model, history=new, error_bars=bars, noise=noise)


def _updated_part(model: Model, X: Array, Y: Array, weights: Array, forgetting: float) -> Model:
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


def updated(
    model: Model | Stack, X: Array, Y: Array, weights: Array, forgetting: float
) -> Model | Stack:
    """With the rows `X`, whose targets `Y` (n, outputs) are NaN where they are unknown.

    Each multiplies the weight of all before it by `forgetting`. Outputs can share a triangle only
    while they have seen the same rows, so any that have not are split.
    """
    if len(sets := sets_known_alike(Y[weights > 0])) > 1:
        model = split(model, sets)
    if isinstance(model, Model):
        return _updated_part(model, X, Y, weights, forgetting)
    pairs = zip(model.parts, model.columns, strict=True)
    parts = (_updated_part(part, X, Y[:, own], weights, forgetting) for part, own in pairs)
    return replace(model, parts=tuple(parts))
