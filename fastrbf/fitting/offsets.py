"""A constant that has been added to warped targets, as when a sensor's zero drifts.

Weights inside a logarithm cannot follow it. So it is estimated for each row and taken off the
target, and the output map's anchor moves to the mean of those offsets over the remembered rows.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._runtime.types import Array
from ..model.model import Model
from .drift import drifted_outputs
from .window import RECENT, Window

_AROUND = 6  # rows on either side: enough to include a small target, and few enough for a ramp
_HEAVIEST = 3  # so many of the largest weights are made equal, or one wild row could decide
# A residual is notable above this share of `History.ordinary`, or 2.5 deviations. Noise alone gives
# six such rows among 64 about once in ten thousand times.
_NOTABLE = 0.5
_NEGLIGIBLE = 0.1  # of the same, or half a deviation; a smaller error is only luck
_SPANS = RECENT, 24, 9  # of the last rows, in which an offset is sought; it may have begun lately
_REWEIGHTINGS = 8  # from a start at the median error; each about halves what is left to go
_SHORT_SPAN_PENALTY = 12.0  # nats over its rows, since those that judge a ramp also fitted it
_TYPICAL = 3.0  # median residuals: the scale of Cauchy's loss that suits normal errors too
_MARGIN = 2.0  # standard errors, by which an offset must beat the other explanations


def running_offsets(errors: Array, weights: Array) -> Array:
    """For each of the `errors` (n,), the weighted median of those around it, without itself."""
    around, weights = (
        sliding_window_view(np.pad(array, _AROUND), 2 * _AROUND + 1).copy()
        for array in (errors, weights)
    )
    weights[:, _AROUND] = 0.0
    weights = np.minimum(weights, np.sort(weights, axis=1)[:, [-_HEAVIEST]])
    return np.asarray(np.quantile(around, 0.5, axis=1, weights=weights, method="inverted_cdf"))


def _ramp_and_growth(errors: Array, slopes: Array, weights: Array) -> tuple[Array, float]:
    """`a + b · time` (n,) and g, in the fit `errors ≈ a + b · time + g · slopes`. It has Cauchy's
    loss of the weighted residuals, by reweighted least squares."""
    A = np.column_stack([np.vander(np.linspace(0, 1, len(errors)), 2), slopes / slopes.mean()])
    weights, fitted = weights / weights.max(), np.array([0.0, np.median(errors), 0.0])
    for _ in range(_REWEIGHTINGS):
        sizes = np.abs(errors - A @ fitted) * weights + 1e-300
        roots = weights / np.hypot(sizes / np.median(sizes), _TYPICAL)
        fitted = np.linalg.lstsq(A * roots[:, None], errors * roots)[0]
    return A[:, :2] @ fitted[:2], float(fitted[2] / slopes.mean())


def _is_offset(model: Model, rows: Window, output: int, ramp: Array) -> bool:
    """Whether a `ramp` of offsets and a change of weights predict the `rows` clearly better than
    two rivals. One is a sensor that is stuck at one value. The other is a change of weights alone,
    with at most 100 times the prior variance, since a free change would fit any short arc.

    Errors are compared by their logarithms, so that small targets count as much as large ones.
    Running offsets cannot be judged so: where the inputs move smoothly, they predict any error.
    """
    assert model.history is not None
    y, slopes = rows.Y[:, output], rows.errors_and_slopes(model)[1, :, output]
    floors = _NEGLIGIBLE * model.history.ordinary[output] * slopes
    shares = rows.lightness / rows.lightness.sum()

    moved = rows._replace(Y=rows.Y - ramp[:, None])
    own = np.log(np.hypot(moved.held_out_if_warped(model, output), floors))
    prior = (own @ shares).argmin()
    rivals = np.vstack([y - np.median(y), rows.held_out_if_warped(model, output)[: prior + 2]])
    rivals = np.log(np.hypot(rivals, floors))
    if shares @ own[0] > shares @ rivals[1]:  # the weights have followed it, and must not lose it
        return False
    gains = rivals[(rivals @ shares).argmin()] - own[prior]
    gain, penalty = shares @ gains, _SHORT_SPAN_PENALTY * (1 / len(y) - 1 / RECENT)
    return bool(gain - penalty > _MARGIN * np.linalg.norm(shares * (gains - gain)))


def offsets_of(model: Model, window: Window) -> Array:
    """At each row of the `window`, (n, outputs). They are 0 for an output unless its last rows
    show an offset."""
    history, mapping = model.history, model.network.output_map
    assert history is not None and mapping is not None
    offsets, (errors, slopes) = np.zeros(window.Y.shape), window.errors_and_slopes(model)
    weights = np.sqrt(window.lightness)[:, None] / slopes
    is_notable = (np.abs(errors) * weights > _NOTABLE * history.ordinary)[-RECENT:]
    for o in drifted_outputs(is_notable & np.isfinite(mapping.bend) & history.has_constant):
        for count in _SPANS:
            ramp, growth = _ramp_and_growth(*(a[-count:, o] for a in (errors, slopes, weights)))
            if _is_offset(model, window.last(count), o, ramp):
                own = running_offsets(errors[:, o] - growth * slopes[:, o], weights[:, o])
                most = 2 * np.abs(ramp).max()  # a burst of wild rows has a wild median
                offsets[:, o] = own.clip(-most, most)
                break
    return offsets
