"""Which lags a search may take."""

from dataclasses import dataclass

import numpy as np

from .steps import Record
from .structure import Lags, Structure, pairs

_LONGEST = 1000  # lag that is looked at, unless `max_lag` is given
_WINDOW = 32  # steps over which a start's noise is averaged; more would cost long given pasts


@dataclass(frozen=True)
class Scope:
    """`y_lags` and `u_lags` are those that were given, or None. Any others run up to `longest`, and
    for inputs from `least`. A model may look `window` steps beyond its delay."""

    y_lags: Lags | None
    u_lags: Lags | None
    least: int
    longest: int
    window: int

    @classmethod
    def of(
        cls,
        records: list[Record],
        y_lags: Lags | None,
        u_lags: Lags | None,
        least: int,
        longest: int | None,
    ) -> "Scope":
        """Unless it is given, the `longest` lag leaves two thirds of a typical record to fit."""
        lengths = [len(y) for _, y in records]
        if longest is None:
            longest = min(_LONGEST, int(np.median(lengths)) // 3)
        longest = max(min(longest, min(lengths) - 1), 1)
        return cls(y_lags, u_lags, least, longest, min(_WINDOW, sum(lengths) // 10))

    @property
    def is_free(self) -> bool:
        return self.y_lags is None and self.u_lags is None

    @property
    def longest_fed(self) -> int:
        """The longest lag of an output."""
        if self.y_lags is None:
            return self.longest
        return max((lag for lag, _ in pairs(self.y_lags, 1)), default=0)

    def applied(self, structure: Structure) -> Structure:
        """With the given lags in the place of its own."""
        y_lags = structure.y_lags if self.y_lags is None else self.y_lags
        return structure.with_lags(y_lags, structure.u_lags if self.u_lags is None else self.u_lags)

    def plainest(self, blank: Structure) -> Structure:
        """With the given lags, or else one of each signal."""
        return self.applied(blank.with_lags([1], [self.least]))

    def of_output(self, output: int, outputs: int) -> "Scope":
        if self.y_lags is None:
            return self
        own = [lag for lag, channel in pairs(self.y_lags, outputs) if channel == output]
        return Scope(own, self.u_lags, self.least, self.longest, self.window)

    def delays(self, inputs: int) -> list[range]:
        """Those that each input may have."""
        if self.u_lags is None:
            return [range(self.least, self.longest + 1)] * inputs
        given = pairs(self.u_lags, inputs)
        each = ([lag for lag, channel in given if channel == j] or [0] for j in range(inputs))
        return [range(min(lags), max(lags) + 1) for lags in each]

    def allows(self, structure: Structure) -> bool:
        if structure.blocks:
            return self.is_free and structure.max_lag <= self.longest
        sides = (self.u_lags, self.y_lags), (structure.u_lags, structure.y_lags), structure.channels
        return all(
            all(lag <= self.longest for lag, _ in pairs(own, channels))
            if given is None
            else set(pairs(own, channels)) <= set(pairs(given, channels))
            for given, own, channels in zip(*sides, strict=True)
        )
