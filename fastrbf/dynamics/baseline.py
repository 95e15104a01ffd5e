"""A step test whose step comes almost at once.

A model takes its first steps only to start from, so it would never see such a step. The rest of the
record cannot tell the gain from the offset. An engineer knows that the plant had been at rest.
"""

import numpy as np

from .._runtime.types import Array
from .plausible import is_plausible
from .steps import Record, filled

_LONGEST = 50  # steps of a baseline, which is more than any model's start takes beyond its delay
_SHARE = 0.2  # of the record, at most; a start takes up to a tenth
_FEWEST = 40  # steps of a record in which a linear model can check the guess
_MOVED = 0.1  # of an input's range; a smaller move may be noise


def with_baseline(u: Array, y: Array) -> Record:
    """If an input makes most of its moves in the first steps, the rest before them is made longer.

    The record stays as it is if a linear model denies that the plant was at rest.
    """
    length, inputs = min(_LONGEST, int(_SHARE * len(y))), filled(u)
    moves = np.square(np.diff(inputs, axis=0) / (np.ptp(inputs, axis=0) + 1e-300))
    is_early = 2 * moves[:length].sum(axis=0) > moves.sum(axis=0)
    if len(y) < _FEWEST or not is_early.any():
        return u, y
    has_moved = np.abs(inputs - inputs[0]) > _MOVED * np.ptp(inputs, axis=0)
    first = int(has_moved[:, is_early].any(axis=1).argmax())
    if first >= length or np.isnan(y[:first]).all(axis=0).any():
        return u, y
    longer_u, longer_y = (
        np.vstack([np.tile(np.nanmean(rest[:first], axis=0), (length - first, 1)), signal])
        for rest, signal in [(inputs, u), (y, y)]
    )
    outputs = zip(longer_y.T, y.T, strict=True)
    is_at_rest = all(
        is_plausible((longer_u, longer), (u[first:], own[first:])) for longer, own in outputs
    )
    return (longer_u, longer_y) if is_at_rest else (u, y)
