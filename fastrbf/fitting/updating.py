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
from .drift import RECENT, drift_of, errors_and_slopes, precisions_of
from .outputs import sets_known_alike

_PIECE = 512  # rows that are taken in at once
_LEAST_NOISE = 1e-30  # of the signal's variance: rounding, from which it can still grow again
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
    growth = rest + (ratios / profile(*bars.features(Z, F))).sum(axis=0)
    growth = np.maximum(growth, np.minimum(_LEAST_NOISE / bars.new_noise, 1.0))
    noise, new_noise = bars.noise * growth, bars.new_noise * growth
    return replace(
        bars, power=power, profile=profile, scale=scale, noise=noise, new_noise=new_noise
    )


def _reaching(model: Model, Y: Array) -> Model:
    """With an output map that bends as far as these targets, as it does as far as the first ones.
    That would move a boundary's values, so with those it stays."""
    if (mapping := model.network.output_map) is None or len(model.network.offset.points):
        return model
    F = np.vstack([mapping(Y), mapping.low_limit, mapping.limit])
    mapping = replace(mapping, low_limit=F.min(axis=0), limit=F.max(axis=0))
    return replace(model, network=replace(model.network, output_map=mapping))


def _with_history(model: Model, history: History, X: Array) -> Model:
    """With its weights, which hold to any `monotonic_cst` over the new rows `X` too."""
    weights = history.optimum
    if not np.isfinite(weights).all():
        raise _overflow()
    if history.monotonic is not None:
        history = replace(history, monotonic=history.monotonic.around(X, model.network.embedding))
        assert history.monotonic is not None
        weights = history.monotonic.nearest(model.terms, weights, history.factor, model.network)
    bars = replace(model.error_bars, factor=history.factor)
    return model.with_weights(weights, history=history, error_bars=bars)


def _with_errors(model: Model, Z: Array, G: Array, squares: Array, shares: Array) -> Model:
    """With the bars and the noise that new rows show. At `Z` the mapped predictions are now `G`.

    The `squares` (n, outputs) are their errors in the bars' unit, and each has its share of all the
    rows so far.
    """
    history, bars, mapping = model.history, model.error_bars, model.network.output_map
    assert history is not None
    squares, rest = squares * shares, np.maximum(1 - shares.sum(axis=0), 0)
    bars = _with_misfit(bars, history.first_count, history.count)
    bars = _adapted(bars, Z, G, squares, rest, history.most_inducing)
    if not np.isfinite(bars.new_noise).all():
        raise _overflow()
    new = np.sqrt(np.maximum(squares.sum(axis=0), 0)) * bars.unit
    history = replace(history, noise=np.hypot(np.sqrt(rest) * history.noise, new))
    noise = history.noise
    if mapping is not None:
        slope = history.slope**rest * np.exp((shares * np.log(mapping.slopes(G))).sum(axis=0))
        history = replace(history, slope=slope)
        bars = replace(bars, drift=drift_of(history.recent, history.ordinary))
        even, added = np.sqrt(bars.drift)
        noise = np.hypot(np.maximum(noise, even) * slope, added * bars.far_slope)
    return replace(model, history=history, error_bars=bars, noise=noise)


def _with_piece(model: Model, X: Array, Y: Array, weights: Array, forgetting: float) -> Model:
    is_seen = ~np.isnan(Y[:, 0]) & (weights > 0)
    fading, kept = faded(len(X), forgetting)[is_seen], forgetting ** len(X)
    X, Y, weights = X[is_seen], Y[is_seen], weights[is_seen]
    model = _reaching(model, Y)
    history, mapping = model.history, model.network.output_map
    assert history is not None
    weights = relative_weights(weights, history.typical)
    weights = Transforms(even_below=history.even_below).weights(weights)
    votes = np.minimum(weights, 1.0) * fading

    Z = model.network.mapped(X)
    P = model.terms.at(Z)(slice(None)).T
    targets, known = Y, np.zeros(Y.shape)
    if len(model.network.offset.points):
        known = model.terms.combine(0 * history.optimum)(Z)
    if mapping is not None:  # as in a fit, but straight wherever the way back is
        targets = replace(mapping, gain=np.nan_to_num(mapping.bend)).inverse_of_back(Y)
    F, residuals = known + P @ model.weights.T, targets - known - P @ history.optimum.T
    if mapping is not None:
        new = errors_and_slopes(model, Y, F)
        drift = drift_of(np.hstack([history.recent, new])[:, -RECENT:], history.ordinary)
        weights = weights * precisions_of(new, targets - F, drift, history.ordinary)

    roots = np.sqrt(weights * fading)[:, None]
    history = _with_rows(history, P * roots, residuals * roots, kept)
    history = replace(history, count=max(kept * history.count + float(votes.sum()), 1.0))
    model = _with_history(model, history, X)
    if not len(X):
        return model

    G, shares = known + P @ model.weights.T, votes[:, None] / history.count
    if mapping is not None:
        recent = np.hstack([history.recent, errors_and_slopes(model, Y, G)])[:, -RECENT:]
        assert model.history is not None
        model = replace(model, history=replace(model.history, recent=recent))
        shares = shares * (np.abs(targets - F) <= history.ordinary)  # the rest are no noise
    # A row's errors before and after multiply to its squared error, less the weights' own part.
    unit = model.error_bars.unit
    return _with_errors(model, Z, G, (targets - F) / unit * ((targets - G) / unit), shares)


def _overflow() -> ValueError:
    return ValueError(
        "`X` or `y` has a value so far from the earlier rows that the update overflows. If it "
        "stands for a missing one, remove its row."
    )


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
    return model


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
