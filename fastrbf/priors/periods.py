"""`period`: the circles that it asks for, and the other priors as they act on those."""

from typing import Any

import numpy as np

from .._inputs.arrays import numeric, points
from ..network.circles import Circles
from .symmetry import Symmetry


def checked_circles(period: Any, symmetry: Symmetry) -> Circles | None:
    """Angles count from the symmetry's origin, so that a mirror only changes the sine's sign."""
    if period is None:
        return None
    inputs = len(symmetry.origin)
    entries = list(period) if np.ndim(period) else [period]
    periods = numeric([np.nan if entry is None else entry for entry in entries], "period")
    if periods.shape != (inputs,) or (periods <= 1e-300).any():
        raise ValueError(
            f"`period` must give each of the {inputs} inputs a positive period, or None; got "
            f"{period!r}."
        )
    if not (is_periodic := np.isfinite(periods)).any():
        return None
    return Circles(np.where(is_periodic, periods, np.inf), symmetry.origin)


def symmetry_on(circles: Circles, symmetry: Symmetry) -> Symmetry:
    """A transform must take each periodic input to one of the same period, reversed or not."""
    inputs, which, size = len(circles.period), circles.which, len(circles.owners)
    transforms = np.zeros((len(symmetry.transforms), size, size))
    transforms[:, :inputs, :inputs] = symmetry.transforms
    transforms[:, inputs:, inputs:] = np.abs(symmetry.transforms[:, which][:, :, which])
    for G in symmetry.transforms:
        for i, k in np.argwhere(G):
            is_kept = np.isclose(abs(G[i, k]), 1) and np.count_nonzero(G[i]) == 1
            if circles.period[i] != circles.period[k] or (i in which and not is_kept):
                raise ValueError(
                    f"`period` and `symmetry` contradict each other: a transform mixes inputs {i} "
                    f"and {k}. It may only reverse a periodic input, or swap two of one period."
                )
    origin = np.append(np.where(np.isfinite(circles.period), 0.0, symmetry.origin), 0.0 * which)
    return Symmetry(transforms, symmetry.signs, origin)


def boundary_on(circles: Circles, boundary: Any) -> Any:
    if not isinstance(boundary, tuple | list) or len(boundary) != 2:
        return boundary  # None, or something for `checked_boundary` to refuse
    return circles(points(boundary[0], "boundary[0]", len(circles.period))), boundary[1]
