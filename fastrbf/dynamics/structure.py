"""How a system's signals become the inputs of a regression."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from .._inputs.labels import ColumnLabels
from .._inputs.options import integer, is_auto
from .._runtime.types import Array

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
    """The regressors are the lags of y and then those of u, in the order of `pairs`.

    `channels` and `labels` are pairs, for u and for y. `scalar` says whether y was a vector. A free
    run has diverged once it is further than `reach` from `middle`, both (outputs,).
    """

    y_lags: Lags
    u_lags: Lags
    channels: tuple[int, int]
    labels: tuple[ColumnLabels, ColumnLabels]
    scalar: bool
    middle: Array
    reach: Array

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
        return cls([], [], (records[0][0].shape[1], Y.shape[1]), labels, scalar, middle, reach)

    def with_lags(self, y_lags: Lags, u_lags: Lags) -> "Structure":
        return replace(self, y_lags=y_lags, u_lags=u_lags)

    @cached_property
    def sources(self) -> Array:
        """For each regressor: its lag, and its channel among those of y and then of u."""
        inputs, outputs = self.channels
        driven = [(lag, outputs + channel) for lag, channel in pairs(self.u_lags, inputs)]
        return np.array(pairs(self.y_lags, outputs) + driven, np.intp).reshape(-1, 2)

    @cached_property
    def feedback(self) -> Array:
        """The first rows of `sources`: those of outputs."""
        return self.sources[self.sources[:, 1] < self.channels[1]]

    @cached_property
    def max_lag(self) -> int:
        return int(self.sources[:, 0].max(initial=0))

    @property
    def width(self) -> int:
        """The number of regressors."""
        sides = zip((self.u_lags, self.y_lags), self.channels, strict=True)
        return sum(
            sum(map(np.size, lags)) * (1 if is_nested(lags) else count) for lags, count in sides
        )

    def regressors(self, u: Array, y: Array, start: int, stop: int) -> Array:
        """For the steps from `start` to `stop`, (steps, regressors)."""
        signals, X = [*y.T, *u.T], np.empty((max(stop - start, 0), self.width))
        for column, (lag, channel) in enumerate(self.sources.tolist()):
            X[:, column] = signals[channel][start - lag :][: len(X)]
        return X

    def shaped(self, Y: Array) -> Array:
        """Outputs (steps, channels) as a vector, if y was one."""
        return Y[:, 0] if self.scalar else Y

    def is_within_reach(self, Y: Array) -> Array:
        return (np.abs(Y - self.middle) <= self.reach).all(axis=1)
