"""Recursive least squares on a model's own nodes.

This is its square-root information form (Bierman, "Factorization Methods for Discrete Sequential
Estimation", 1977, chapter 5): orthogonal transformations take each row into a triangle.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from .._runtime.factorizations import quadratic_form
from .._runtime.types import Array
from ..data.scales import relative_weights
from ..gp.transforms import Transforms
from ..model.history import History
from ..model.model import Model
from ..model.splitting import split
from ..model.stack import Stack
from .drift import are_large, drift_of, precisions_of
from .offsets import offsets_of
from .outputs import sets_known_alike
from .tracking import Piece, with_errors
from .window import RECENT, Window

_PIECE = 512  # rows that are taken in at once


def faded(rows: int, forgetting: float) -> Array:
    """The share of its weight that each of so many `rows` has left after the last."""
    return forgetting ** np.arange(rows - 1.0, -1, -1)


def _with_rows(history: History, P: Array, residuals: Array, kept: float, gained: float) -> History:
    """With the weighted terms `P` (n, terms), where the optimum leaves the weighted `residuals`
    (n, outputs). The earlier rows keep the share `kept` of their weight, and the new ones make up
    the share `gained`."""
    if not (terms := len(history.factor)) or (kept == 1 and not len(P)):
        return history
    triangular_rows = 0  # at the end of P
    if kept < 1:
        prior = math.sqrt(1 - kept) * history.forgotten(max(1 - gained / (1 - kept), 0.0))
        triangular_rows = terms
        P = np.vstack([P, prior])
        residuals = np.vstack([residuals, prior @ (history.anchor - history.optimum).T])
    old, top = math.sqrt(kept) * history.factor, np.zeros((terms, residuals.shape[1]))
    factor, V, T, _ = lapack.dtpqrt(triangular_rows, min(terms, 8), old, P, overwrite_a=True)
    top = lapack.dtpmqrt(triangular_rows, V, T, top, residuals, trans="T")[0]
    return replace(
        history, factor=factor, optimum=history.optimum + lapack.dtrtrs(factor, top)[0].T
    )


def _require_finite(result: Array) -> None:
    if not np.isfinite(result).all():
        raise ValueError(
            "`X` or `y` has a value so far from the earlier rows that the update overflows. If it "
            "stands for a missing one, remove its row."
        )


def _reaching(model: Model, targets: Array) -> Model:
    """With an output map that bends as far as these mapped `targets`, as it does as far as the
    first ones. That would move a boundary's values, so with those it stays."""
    mapping = model.network.output_map
    assert mapping is not None
    is_inside = (mapping.low_limit <= targets) & (targets <= mapping.limit)
    if len(model.network.offset.points) or is_inside.all():
        return model
    ends = np.vstack([targets, mapping.low_limit, mapping.limit])
    mapping = replace(mapping, low_limit=ends.min(axis=0), limit=ends.max(axis=0))
    return replace(model, network=replace(model.network, output_map=mapping))


def _warped(model: Model, window: Window, count: int) -> tuple[Model, Array, Array]:
    """For the last `count` of the `window`'s targets: a model whose output map reaches all but the
    wild ones, their images under that map, and their precisions."""
    history, mapping = model.history, model.network.output_map
    assert history is not None and mapping is not None
    new, drift = window.last(count), drift_of(model, window)
    F, targets = new.mapped_predictions(model), mapping(new.Y)
    is_wild = are_large(targets - F, drift, history.ordinary)
    model = _reaching(model, np.where(is_wild, mapping.limit, targets))
    assert model.network.output_map is not None
    targets = model.network.output_map.within_limits(new.Y)
    return model, targets, precisions_of(model, window, targets - F, drift)


def _anchor_moved(model: Model, step: Array) -> Model:
    mapping = model.network.output_map
    if mapping is None or not step.any():
        return model
    mapping = replace(mapping, anchor=mapping.anchor + step)
    return replace(model, network=replace(model.network, output_map=mapping))


def _with_history(model: Model, history: History, X: Array) -> Model:
    """With its weights, which hold to any `monotonic_cst` over the new rows `X` too."""
    weights = history.optimum
    _require_finite(weights)
    if history.monotonic is not None:
        history = replace(history, monotonic=history.monotonic.around(X, model.network.embedding))
        assert history.monotonic is not None
        weights = history.monotonic.nearest(model.terms, weights, history.factor, model.network)
    bars = replace(model.error_bars, factor=history.factor)
    return model.with_weights(weights, history=history, error_bars=bars)


def _with_piece(model: Model, X: Array, Y: Array, weights: Array, forgetting: float) -> Model:
    is_seen = ~np.isnan(Y[:, 0]) & (weights > 0)
    fading, kept = faded(len(X), forgetting)[is_seen], forgetting ** len(X)
    X, Y, weights = X[is_seen], Y[is_seen], weights[is_seen]
    history = model.history
    assert history is not None
    weights = relative_weights(weights, history.typical)
    weights = Transforms(even_below=history.even_below).weights(weights)
    lightness, masses = np.minimum(weights, 1.0), weights * fading
    mass = max(kept * history.mass + float(masses.sum()), 1e-100)

    window = Window.of(model, X, Y, lightness)
    _require_finite(np.square(window.P))
    new = window.last(len(X))
    targets, offsets, F, P = Y, np.zeros(Y.shape), new.mapped_predictions(model), new.P
    if model.network.output_map is not None:
        offsets = offsets_of(model, window)
        model, targets, precisions = _warped(model, window._replace(Y=window.Y - offsets), len(X))
        weights, offsets = weights * precisions, offsets[len(offsets) - len(X) :]

    residuals = targets - new.known - P @ history.optimum.T
    roots = np.sqrt(weights * fading)[:, None]
    added = float(lightness @ fading)
    history = _with_rows(history, P * roots, residuals * roots, kept, (1 - forgetting) * added)
    history = replace(history, count=max(kept * history.count + added, 1.0), mass=mass)
    model = _with_history(model, history, X)
    if not len(X):
        return model

    step = masses @ offsets / mass
    model = _anchor_moved(model, step)
    G = new.mapped_predictions(model)
    leverage = quadratic_form(history.factor, (P * roots).T)
    lag = (offsets[-1] - step) * math.sqrt(lightness[-1])
    piece = Piece(new.Z, targets, F, G, lightness, fading, leverage, lag)
    model = with_errors(model, piece, window)
    _require_finite(model.error_bars.new_noise)
    return model


def _updated_part(model: Model, X: Array, Y: Array, weights: Array, forgetting: float) -> Model:
    if model.history is None:
        raise ValueError(
            "`partial_fit` needs a summary of the earlier rows, which a model lacks if an older "
            "release saved it or a `NARX` tuned it. Refit it with `fit`."
        )
    # A drift of warped targets is judged by the recent rows, so every row must be among those once.
    count = _PIECE if model.network.output_map is None else RECENT
    with np.errstate(all="ignore"):
        for start in range(0, len(X), count):
            rows = slice(start, start + count)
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
