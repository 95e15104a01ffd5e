"""Whether a model stays near the linear one on inputs unlike those that it was fitted to."""

import numpy as np

from .._runtime.types import Array
from .running import continued
from .steps import Record, filled, spliced
from .system import System

_STEPS = 2000  # of a probe
_LARGER = 1.4  # times the inputs' swings: a little outside the data, as a test may well be
_DIVERGED = 1e3  # standard deviations, for a run that overflowed


class Probes:
    """Runs on the records' inputs made larger, and on the same inputs in another order.

    Nodes that vary with the outputs can make a second attractor, or swing wildly just outside the
    data. Held-out stretches of the one experiment may never show that.
    """

    def __init__(self, records: list[Record], units: Array, linear: System) -> None:
        self._u, self._y = (filled(np.concatenate(side)) for side in zip(*records, strict=True))
        middle, count = self._u.mean(axis=0), len(self._u)
        larger = middle + _LARGER * (self._u[np.arange(_STEPS) % count] - middle)
        self._inputs = np.array([larger, self._u[spliced(count, _STEPS)]])
        self._units, self._linear = units, linear
        self._expected = self._runs(linear) if self._u.size else None

    def _runs(self, system: System) -> Array:
        """(probes, steps, outputs), from the end of the records. A made-up start could hold a
        level that the plant never had, which some models would keep."""
        structure = system.structure
        first = len(self._u) - structure.max_lag
        u, y = (np.tile(signal[first:], (2, 1, 1)) for signal in (self._u, self._y))
        signals = structure.extended(structure.past(u, y), self._inputs)
        with np.errstate(over="ignore", invalid="ignore"):
            runs = (
                continued(system.network, structure, signals)[1] - structure.middle
            ) / self._units
        return np.clip(np.nan_to_num(runs, nan=_DIVERGED), -_DIVERGED, _DIVERGED)

    def handicap(self, system: System) -> float:
        """The mean square distance from the linear model's run, over that run's variance or the
        output's, if that is over 1. No nonlinearity that the data support is so large."""
        if self._expected is None:
            return 1.0
        distances = np.square(self._runs(system) - self._expected).mean(axis=1)
        return float(np.max(distances / np.maximum(self._expected.var(axis=1), 1.0), initial=1.0))
