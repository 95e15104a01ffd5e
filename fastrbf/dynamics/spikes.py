"""Wild readings of an output, such as a logger's −999, which would wreck a least-squares fit."""

import numpy as np
from scipy import ndimage, special, stats

from .._runtime.types import Array
from .steps import Record

_WINDOW = 7  # of the running median, which then passes over three wild readings in a row
_WILD = 5.0  # ranges of the running median, from which a reading is wild
_CAUSE = 100  # steps within which a pulse of an input may explain one of an output
_CHANCE = 1e-9  # which a few hundred lags and inputs do not reach by luck
_MOST = 0.05  # share of the readings; more are the signal itself


def _spikes(signal: Array) -> Array:
    """A mask of the same shape, (steps, channels)."""
    mask = np.zeros(signal.shape, bool)
    for values, own in zip(signal.T, mask.T, strict=True):
        if (known := ~np.isnan(values)).sum() > 2 * _WINDOW:
            smooth = ndimage.median_filter(values[known], _WINDOW, mode="mirror")
            own[known] = np.abs(values[known] - smooth) > _WILD * np.ptp(smooth)
    return mask


def _follow_an_input(u: Array, wild: Array) -> bool:
    """Whether, at some one lag before the readings in the mask begin, an input moves unusually.

    A move's chance is the share of all moves that are as far up, as far down, or as large. The
    chances at the onsets are combined by Fisher's method.
    """
    onsets, moves = np.flatnonzero(wild[1:] & ~wild[:-1]), np.nan_to_num(np.diff(u, axis=0))
    ranks = stats.rankdata(np.hstack([moves, -moves, -np.abs(moves)]), "max", axis=0)
    surprises = -np.log(ranks / len(moves))
    sums = [surprises[onsets[onsets >= lag] - lag].sum(axis=0) for lag in range(_CAUSE)]
    return bool(special.gammaincc(max(len(onsets), 1), np.max(sums)) < _CHANCE)


def without_spikes(u: Array, y: Array) -> Record:
    """With a gap for each wild output that no input explains, by a pulse or by a rule."""
    if not u.shape[1]:  # nothing then tells a wild reading from an event
        return u, y
    wild = _spikes(y)
    wild[:, wild.mean(axis=0) > _MOST] = False
    for own in wild.T:
        if own.any() and _follow_an_input(u, own):
            own[:] = False
    if not wild.any():
        return u, y
    is_caused = np.convolve(_spikes(u).any(axis=1), np.ones(_CAUSE))[: len(y)] > 0
    return u, np.where(wild & ~is_caused[:, None], np.nan, y)
