"""Values and slopes as one list of observations."""

from typing import NamedTuple, cast

import numpy as np

from .._runtime.types import Array
from ..data.rows import Drawn
from ..data.sample import relative_weights
from ..network.circles import tangents
from .sampling import Data, Maps


class Measured(NamedTuple):
    """Observations: their points `Z` and `directions` (n, axes), which is zero for a value; their
    `targets` (n, outputs), NaN where unknown; their `weights`; and the numbers of their `rows`."""

    Z: Array
    directions: Array
    is_value: Array
    targets: Array
    weights: Array
    rows: Array

    def take(self, which: Array | slice) -> "Measured":
        return Measured(*(array[which] for array in self))


def measured(drawn: Drawn, data: Data, maps: Maps) -> Measured:
    """These rows' values and then their slopes, through the maps, in the units of the sample.

    A slope is the change over one scale of its input, so that all have about the same noise.
    """
    rows, (Z, Y, weights, numbers) = data.rows, maps.applied(drawn)
    slopes = cast(Array, rows.gradients)[numbers]
    scales = data.input_scales[: slopes.shape[2]].copy()
    if rows.circles is not None:
        scales[rows.circles.which] = np.hypot(
            scales[rows.circles.which], data.input_scales[len(scales) :]
        )
    scales = np.where(scales > 0, scales, scales.max() or 1.0)
    slopes, magnitudes = slopes * scales, data.magnitudes
    if maps.targets is not None:
        is_bent = np.isfinite(maps.targets.bend)
        rates = np.where(is_bent, np.hypot(maps.targets.bend, drawn.Y - maps.targets.anchor), 1.0)
        slopes, magnitudes = slopes / rates[:, :, None], np.where(is_bent, 1.0, magnitudes)
    at, inputs = np.nonzero(~np.isnan(slopes).all(axis=1))
    U = tangents(drawn.X[at], inputs, rows.circles, maps.inputs)
    U *= scales[inputs, None]
    place = np.append(np.arange(len(Z)), at)
    return Measured(
        Z=Z[place],
        directions=np.vstack([np.zeros(Z.shape), U]),
        is_value=np.arange(len(place)) < len(Z),
        targets=np.vstack([Y, slopes[at, :, inputs]]) / magnitudes,
        weights=relative_weights(weights, data.typical)[place],
        rows=numbers[place],
    )


def patterns(gradients: Array) -> list[Array]:
    """The outputs, in groups that lack the same slopes."""
    gaps = [np.isnan(gradients[:, o]).tobytes() for o in range(gradients.shape[1])]
    return [np.flatnonzero([gap == kind for gap in gaps]) for kind in dict.fromkeys(gaps)]
