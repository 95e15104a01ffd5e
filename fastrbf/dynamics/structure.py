"""How a system's signals become the inputs of a regression."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._inputs.labels import ColumnLabels
from .._inputs.options import integer
from .._runtime.types import Array


def checked_lags(lags: Any, name: str, least: int) -> list[int]:
    if np.ndim(lags) != 1:
        raise ValueError(f"`{name}` must be a list of lags, such as [{least}, 2]; got {lags!r}.")
    checked = [integer(lag, name, least) for lag in lags]
    if len(set(checked)) < len(checked):
        raise ValueError(f"`{name}` repeats a lag: {checked}. Give each once.")
    return checked


@dataclass(frozen=True, eq=False)
class Structure:
    """The regressors are the lags of y and then those of u, each lag with all its channels.

    `channels` and `labels` are pairs, for u and for y. `scalar` says whether y was a vector. A free
    run has diverged once it is further than `reach` from `middle`, both (outputs,).
    """

    y_lags: list[int]
    u_lags: list[int]
    channels: tuple[int, int]
    labels: tuple[ColumnLabels, ColumnLabels]
    scalar: bool
    middle: Array
    reach: Array

    @property
    def max_lag(self) -> int:
        return max(self.y_lags + self.u_lags)

    @property
    def width(self) -> int:
        """The number of regressors."""
        return len(self.u_lags) * self.channels[0] + len(self.y_lags) * self.channels[1]

    def regressors(self, u: Array, y: Array, start: int, stop: int) -> Array:
        """For the steps from `start` to `stop`, (steps, regressors)."""
        lagged = [(y, lag) for lag in self.y_lags] + [(u, lag) for lag in self.u_lags]
        return np.hstack([side[start - lag : stop - lag] for side, lag in lagged])

    @property
    def feedback(self) -> Array:
        """For each regressor that is an output: its column, and how many numbers back it lies."""
        outputs = self.channels[1]
        back = [lag * outputs - o for lag in self.y_lags for o in range(outputs)]
        return np.array(list(enumerate(back)), np.intp).reshape(-1, 2)
