"""A constant that has been added to warped targets, as when a sensor's zero drifts.

Weights inside a logarithm cannot follow it. So it is estimated for each row and taken off the
target, and the output map's anchor moves to the mean of those offsets over the remembered rows.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._runtime.types import Array
from ..model.model import Model
from .drift import drifted_outputs
from .latest import RECENT, Latest

_AROUND = 6  # rows on either side: enough to include a small target, and few enough for a ramp
_HEAVIEST = 3  # of those have equal weights, so that a wild one is outvoted
# Of the largest ordinary residual. Noise alone puts a drift's count of rows beyond that in one
# update of thousands, and a smaller offset stays within the bars.
_NOTABLE = 0.5


def running_offsets(errors: Array, slopes: Array) -> Array:
    """For each of the `errors` (n,), the median of those around it, with weights `1 / slopes`."""
    around, weights = (
        sliding_window_view(np.pad(array, _AROUND), 2 * _AROUND + 1).copy()
        for array in (errors, 1 / slopes)
    )
    weights[:, _AROUND] = 0.0
    weights = np.minimum(weights, np.sort(weights, axis=1)[:, [-_HEAVIEST]])
    return np.asarray(np.quantile(around, 0.5, axis=1, weights=weights, method="inverted_cdf"))


def _loss(model: Model, rows: Latest, output: int) -> float:
    """The least mean log of the errors that a change of weights leaves. Every row counts in that,
    however small its target is."""
    return float(np.log(np.abs(rows.left_if_warped(model, output)) + 1e-300).mean(axis=1).min())


def offsets_of(model: Model, latest: Latest) -> Array:
    """For the `latest` rows, (n, outputs). They are 0 unless the recent rows since a drift began
    are predicted better with them than by a change of weights alone."""
    history, mapping = model.history, model.network.output_map
    assert history is not None and mapping is not None
    offsets, (errors, slopes) = np.zeros(latest.Y.shape), latest.errors_and_slopes(model)
    is_notable = (np.abs(errors) > _NOTABLE * history.ordinary * slopes)[-RECENT:]
    for o in drifted_outputs(is_notable & np.isfinite(mapping.bend) & history.has_constant):
        own = running_offsets(errors[:, o], slopes[:, o])
        count = len(is_notable) - is_notable[:, o].argmax()
        moved = latest._replace(Y=latest.Y - own[:, None])
        if _loss(model, moved.last(count), o) < _loss(model, latest.last(count), o):
            offsets[:, o] = own
    return offsets
