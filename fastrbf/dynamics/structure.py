"""How a system's signals become the inputs of a regression."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from .._inputs.labels import ColumnLabels
from .._inputs.options import integer, is_auto
from .._runtime.types import Array
from .block import Block
from .known import Known

Lags: TypeAlias = list[int] | list[list[int]]  # for all channels, or one list for each

DIVERGED = 1e3  # training ranges beyond the training data


def _checked_list(lags: Any, name: str, least: int) -> list[int]:
    checked = [integer(lag, name, least) for lag in lags]
    if len(set(checked)) < len(checked):
        raise ValueError(f"`{name}` repeats a lag: {checked}. Give each once.")
    return checked


def checked_lags(lags: Any, name: str, least: int, channels: int) -> Lags | None:
    """None stands for "auto"."""
    if is_auto(lags):
        return None if channels else []
    if isinstance(lags, str) or not np.iterable(lags):
        raise ValueError(
            f'`{name}` must be "auto" or a list of lags, such as [{least}, 2]; got {lags!r}.'
        )
    lags = list(lags)
    if not lags or not all(map(np.iterable, lags)):
        return _checked_list(lags, name, least)
    if len(lags) != channels:
        raise ValueError(
            f"`{name}` has {len(lags)} lists of lags, but there are {channels} channels. Give one "
            "list for each channel, or one for all."
        )
    return [_checked_list(own, name, least) for own in lags]


def is_nested(lags: Lags) -> bool:
    return bool(lags) and isinstance(lags[0], list)


def pairs(lags: Any, channels: int) -> list[tuple[int, int]]:
    """The lag and the channel of each regressor."""
    if is_nested(lags):
        return [(lag, channel) for channel, own in enumerate(lags) for lag in own]
    return [(lag, channel) for lag in lags for channel in range(channels)]


def by_channel(chosen: Iterable[tuple[int, int]], channels: int) -> Lags:
    """The inverse of `pairs`: one list, if every channel has the same lags."""
    chosen = sorted(chosen)
    lags = [[int(lag) for lag, own in chosen if own == channel] for channel in range(channels)]
    return lags[0] if lags and lags.count(lags[0]) == channels else lags


@dataclass(frozen=True, eq=False)
class Structure:
    """The regressors are the lags of y and then those of u, in the order of `pairs`, and then those
    of each of the `blocks`.

    `channels` and `labels` are pairs, for u and for y. `scalar` says whether y was a vector. A free
    run has diverged once it is further than `reach` from `middle`, both (outputs,). The
    `input_range` (2, inputs) is that of the training records, which an older file lacks.
    """

    y_lags: Lags
    u_lags: Lags
    channels: tuple[int, int]
    labels: tuple[ColumnLabels, ColumnLabels]
    scalar: bool
    middle: Array
    reach: Array
    input_range: Array | None = None
    blocks: tuple[Block, ...] = ()
    known: Known = field(default_factory=Known)

    @classmethod
    def blank(
        cls,
        records: list[tuple[Array, Array]],
        labels: tuple[ColumnLabels, ColumnLabels],
        scalar: bool,
    ) -> "Structure":
        """For these records, with no lags yet."""
        Y = np.concatenate([y for _, y in records])
        if np.isnan(Y).all(axis=0).any():
            raise ValueError("`y` has a channel that is all NaN. Drop it.")
        middle, extent = np.nanmean(Y, axis=0), np.nanmax(Y, axis=0) - np.nanmin(Y, axis=0)
        reach = DIVERGED * (extent + 1e-9 * np.abs(middle))
        U = np.concatenate([u for u, _ in records])
        if np.isnan(U).all(axis=0).any():
            raise ValueError("`u` has a channel that is all NaN. Drop it.")
        inputs = np.array([np.nanmin(U, axis=0), np.nanmax(U, axis=0)])
        return cls([], [], (U.shape[1], Y.shape[1]), labels, scalar, middle, reach, inputs)

    @property
    def extent(self) -> Array:
        """The range of each training output."""
        return self.reach / DIVERGED

    def of_output(self, k: int) -> "Structure":
        """Of a blank structure, that for one output alone."""
        middle, reach, known = self.middle[[k]], self.reach[[k]], self.known.of_output(k)
        channels = self.channels[0], 1
        return replace(self, channels=channels, middle=middle, reach=reach, known=known)

    def with_lags(self, y_lags: Lags, u_lags: Lags) -> "Structure":
        return replace(self, y_lags=y_lags, u_lags=u_lags)

    @property
    def input_lags(self) -> Lags:
        """Those at which the inputs enter, directly or through a block."""
        if not self.blocks:
            return self.u_lags
        found = set(pairs(self.u_lags, self.channels[0]))
        for block in self.blocks:
            taps = np.argwhere(block.recursion[:, :-1]).tolist()
            found |= {(lag + own, channel) for lag, channel in taps for own in block.lags}
        return by_channel(found, self.channels[0])

    @property
    def columns(self) -> int:
        """Of the signals: the outputs, then the inputs, and then v and z for each block."""
        return sum(self.channels) + 2 * len(self.blocks)

    @property
    def block_columns(self) -> range:
        """Where each block's v is. Its z is next."""
        return range(sum(self.channels), self.columns, 2)

    @cached_property
    def sources(self) -> Array:
        """For each regressor: its lag, and its column in the signals."""
        inputs, outputs = self.channels
        driven = [(lag, outputs + channel) for lag, channel in pairs(self.u_lags, inputs)]
        for block, column in zip(self.blocks, self.block_columns, strict=True):
            driven += [(lag, column) for lag in block.lags]
        return np.array(pairs(self.y_lags, outputs) + driven, np.intp).reshape(-1, 2)

    @cached_property
    def feedback(self) -> Array:
        """The first rows of `sources`: those of outputs."""
        return self.sources[self.sources[:, 1] < self.channels[1]]

    @cached_property
    def max_lag(self) -> int:
        """The measured steps that a run needs before it."""
        return max([int(self.sources[:, 0].max(initial=0)), *(b.window for b in self.blocks)])

    @property
    def width(self) -> int:
        """The number of regressors."""
        sides = zip((self.u_lags, self.y_lags), self.channels, strict=True)
        own = (sum(map(np.size, lags)) * (1 if is_nested(lags) else count) for lags, count in sides)
        return sum(own) + sum(len(block.lags) for block in self.blocks)

    def _signals(self, u: Array, y: Array | float) -> Array:
        """(..., steps, columns), with 0 for the blocks."""
        (inputs, outputs), signals = self.channels, np.zeros((*u.shape[:-1], self.columns))
        signals[..., :outputs], signals[..., outputs : outputs + inputs] = y, u
        return signals

    def past(self, u: Array, y: Array) -> Array:
        """The signals at `max_lag` measured steps, from which a run can start."""
        signals = self._signals(u, y)
        for block, column in zip(self.blocks, self.block_columns, strict=True):
            z, recent = block.estimated(u, y), signals[..., self.max_lag - block.memory :, :]
            recent[..., column], recent[..., column + 1] = block.curve(z), z
        return signals

    def extended(self, past: Array, u: Array) -> Array:
        """The signals of the `past`, and then along the inputs `u`, where the outputs are 0."""
        (inputs, outputs), first = self.channels, self.max_lag
        signals = np.concatenate([past, self._signals(u, 0.0)], axis=-2)
        for block, column in zip(self.blocks, self.block_columns, strict=True):
            start, later = first - block.filter.order, signals[..., first:, :]
            every = signals[..., outputs : outputs + inputs]
            z = block.filtered(every, start, past[..., start:, column + 1])[..., first - start :]
            later[..., column], later[..., column + 1] = block.curve(z), z
        return signals

    def at_rest(self, u: Array, y: Array) -> Array:
        """The signals (`max_lag` + 1, columns), once `u` and `y` have long had these values."""
        row = self._signals(u, y)
        for block, column in zip(self.blocks, self.block_columns, strict=True):
            z = np.array(block.at_rest(u))
            row[column], row[column + 1] = block.curve(z), z
        return np.tile(row, (self.max_lag + 1, 1))

    def regressors(self, signals: Array, start: int, stop: int) -> Array:
        """For the steps of these `signals` from `start` to `stop`, (..., steps, regressors)."""
        count = max(stop - start, 0)
        X = np.empty((*signals.shape[:-2], count, self.width))
        for column, (lag, channel) in enumerate(self.sources.tolist()):
            X[..., column] = signals[..., start - lag : start - lag + count, channel]
        return X

    def shaped(self, Y: Array) -> Array:
        """Outputs (steps, channels) as a vector, if y was one."""
        return Y[:, 0] if self.scalar else Y

    def is_within_reach(self, Y: Array) -> Array:
        return (np.abs(Y - self.middle) <= self.reach).all(axis=-1)
