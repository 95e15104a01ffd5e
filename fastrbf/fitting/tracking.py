"""How the error bars and the noise follow the rows of an update."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._runtime.types import Array
from ..model.error_bars import ErrorBars
from ..model.history import History
from ..model.model import Model
from ..model.profile import Profile
from .calibration import enough_power
from .drift import drift_of
from .window import RECENT, Window

_LEAST_NOISE = 1e-30  # of the signal's variance: rounding, from which it can still grow again
_MOST_SQUARE = 25.0  # variances, so that one wild row does not decide what weights mean
_NEW_NOISE = 100.0  # times the old variance, whose profile then says nothing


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
    variances = np.maximum(variances - tolerance, 0)  # or a noise below that could hardly grow
    scale = np.maximum(bars.scale, 1e-100)  # a fit of constant targets has bars of 0
    ratios = squares / (scale * (bars.new_noise + bars.misfit * bars.noise + variances[:, None]))
    profile = bars.profile if ratios.sum(axis=0).max() < _NEW_NOISE else Profile.flat()
    growth = rest + (ratios / profile(*bars.features(Z, F))).sum(axis=0)
    growth = np.maximum(growth, np.minimum(_LEAST_NOISE / bars.new_noise, 1.0))
    noise, new_noise = bars.noise * growth, bars.new_noise * growth
    return replace(
        bars, power=power, profile=profile, scale=scale, noise=noise, new_noise=new_noise
    )


class Piece(NamedTuple):
    """New rows at the mapped inputs `Z`. Their mapped `targets` were predicted as
    `before` the update, and now as `after`. `lightness` is each row's weight, but at most 1, and
    `fading` is what forgetting has left of it. Its `leverage` is its share in its own
    prediction. `lag` (outputs,) is the last row's offset from the output map's new anchor."""

    Z: Array
    targets: Array
    before: Array
    after: Array
    lightness: Array
    fading: Array
    leverage: Array
    lag: Array


def _evidence(history: History, piece: Piece) -> float:
    """In nats, that light rows are noisy in proportion, and not just of less interest."""
    if not (is_light := piece.lightness < 1).any():
        return history.evidence
    weights, errors = piece.lightness[is_light], (piece.targets - piece.before)[is_light]
    squares = np.fmin(np.square(errors / history.noise).mean(axis=1), _MOST_SQUARE / weights)
    return history.evidence + float(np.sum((1 - weights) * squares + np.log(weights))) / 2


def with_errors(model: Model, piece: Piece, window: Window) -> Model:
    """With the bars and the noise that the new rows show. The `window` ends with those."""
    history, bars, mapping = model.history, model.error_bars, model.network.output_map
    assert history is not None
    before, after = piece.targets - piece.before, piece.targets - piece.after
    evidence, shares = _evidence(history, piece), piece.lightness * piece.fading / history.count
    shares = shares[:, None] * (True if mapping is None else np.abs(after) <= history.ordinary)
    rest = np.maximum(1 - shares.sum(axis=0), 0)
    # Studentised residuals. A constraint may have kept one from shrinking as its leverage says.
    sizes = np.abs(after) / np.sqrt(np.maximum(1 - piece.leverage, 1e-12))[:, None]
    sizes = np.minimum(sizes, np.maximum(np.abs(before), np.abs(after)))
    squares = np.square(sizes / bars.unit) * shares
    if evidence > 0:
        squares *= piece.lightness[:, None]

    bars = replace(
        bars,
        moved=np.square(history.movement / bars.unit),
        lost_leverage=history.lost_leverage,
        misfit=history.misfit,
        least_leverage=1 / history.count,
    )
    bars = _adapted(bars, piece.Z, piece.after, squares, rest, history.most_inducing)
    new = np.sqrt(squares.sum(axis=0)) * bars.unit
    noise = np.hypot(np.sqrt(rest) * history.noise, new)
    history = replace(history, noise=noise, evidence=evidence)
    if mapping is not None:
        logs = (shares * np.log(mapping.slopes(piece.after))).sum(axis=0)
        slope, recent = history.slope**rest * np.exp(logs), window.last(RECENT)
        history = replace(
            history,
            slope=slope,
            recent_inputs=recent.Z,
            recent_targets=recent.Y,
            recent_weights=recent.lightness,
        )
        drift = drift_of(model, recent)
        drift[1] = np.maximum(drift[1], np.square(piece.lag / bars.far_slope))
        bars = replace(bars, drift=drift)
        even, added = np.sqrt(bars.drift)
        noise = np.hypot(np.maximum(noise, even) * history.slope, added * bars.far_slope)
    return replace(model, history=history, error_bars=bars, noise=noise)
