"""Wild readings of an output, such as a logger's −999, which would wreck a least-squares fit."""

from typing import Literal

import numpy as np
from scipy import ndimage, special, stats

from .._runtime.types import Array
from .plausible import LONGEST_DELAY, is_plausible
from .steps import Record

_WINDOW = 7  # of the running median, which then passes over three wild readings in a row
_WILD = 5.0  # times a signal's scale; for a large move, that is 10 deviations of white noise
_LARGE = 0.85  # the quantile of the moves that is large; wild readings make up to a tenth of them
_ALIKE = 0.25  # of the wildest reading's departure, above which others are judged with it
_CHANCE = 1e-9  # which a few hundred lags and inputs do not reach by luck
_MOST = 0.05  # share of the readings; more are the signal itself
_NEAR = 1000  # steps on each side of the wildest reading, on which a linear model is tried


def _departures(values: Array, of_input: bool) -> Array:
    """From the running median, or 0 for those that are not wild.

    The scale of an input, which moves in jumps, is the range of that median. The scale of an output
    is a large move from one step to the next, if that is less. An input's first values may be a
    short baseline, so they are never wild.
    """
    departures, known = np.zeros(len(values)), ~np.isnan(values)
    if known.sum() > 2 * _WINDOW:
        ends: Literal["nearest", "mirror"] = "nearest" if of_input else "mirror"
        smooth = ndimage.median_filter(values[known], _WINDOW, mode=ends)
        move = np.inf if of_input else np.quantile(np.abs(np.diff(values[known])), _LARGE)
        sizes = np.abs(values[known] - smooth)
        departures[known] = sizes * (sizes > _WILD * min(np.ptp(smooth), move))
    return departures


def _follow_an_input(u: Array, wild: Array) -> bool:
    """Whether, at some one lag before the readings in the mask begin, an input moves unusually.

    A move's chance is the share of all moves that are as far up, as far down, or as large. The
    chances at the onsets are combined by Fisher's method.
    """
    onsets, moves = np.flatnonzero(wild[1:] & ~wild[:-1]), np.nan_to_num(np.diff(u, axis=0))
    ranks = stats.rankdata(np.hstack([moves, -moves, -np.abs(moves)]), "max", axis=0)
    surprises = -np.log(ranks / len(moves))
    sums = [surprises[onsets[onsets >= lag] - lag].sum(axis=0) for lag in range(LONGEST_DELAY)]
    return bool(special.gammaincc(max(len(onsets), 1), np.max(sums)) < _CHANCE)


def _cleaned(u: Array, y: Array, follows_a_pulse: Array) -> Array:
    """One output (steps,), with gaps for its wild readings. They are judged from the wildest, until
    the inputs explain some."""
    departures = _departures(y, of_input=False)
    while (doubtful := departures * ~follows_a_pulse).any():
        wild = departures > _ALIKE * doubtful.max()
        if wild.mean() > _MOST or _follow_an_input(u, wild):
            break
        without = np.where(wild & ~follows_a_pulse, np.nan, y)
        near = np.abs(np.arange(len(y)) - doubtful.argmax()) < _NEAR
        if is_plausible((u[near], y[near]), (u[near], without[near])):
            break
        y, departures = without, departures * ~wild
    return y


def without_spikes(u: Array, y: Array) -> Record:
    """With a gap for each wild output that no input explains: by a pulse, by a rule, or through
    linear dynamics."""
    if not u.shape[1]:  # nothing then tells a wild reading from an event
        return u, y
    pulses = np.any([_departures(values, of_input=True) for values in u.T], axis=0)
    follows_a_pulse = np.convolve(pulses, np.ones(LONGEST_DELAY))[: len(y)] > 0
    return u, np.column_stack([_cleaned(u, values, follows_a_pulse) for values in y.T])
