"""One output's records in standard units, cut into pieces of equal length for filtering."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import fft, ndimage

from ..._runtime.types import Array
from ...data.scales import deviations
from ..steps import Record, are_known, filled, first_times, rounding_variances, stretches
from ..transfer import lagged
from .level import LevelFilter

_MOST_PADDING = 2.0  # times the records' steps, which the pieces may take up
_COARSEST = 1.5  # standard deviations; levels that are further apart are states, as on and off are


def _piece_length(lengths: Array) -> int:
    """The longest of `lengths` to which all can be cut or padded without much waste."""
    return max(
        length
        for length in np.unique(lengths).tolist()
        if np.ceil(lengths / length).sum() * length <= _MOST_PADDING * lengths.sum()
    )


@dataclass(frozen=True, eq=False)
class Experiment:
    """The inputs `u` are (inputs, pieces, length). The output `y`, the `weights` of its errors and
    the `times`, as `Steps` counts them, are (pieces, length). A gap or padding has a weight of 0.

    A signal in the user's units is `middle + unit * signal`. Both are (1 + inputs,), with the
    output first. If the output's level wanders, `drift` is as a `LevelFilter` takes it.
    """

    u: Array
    y: Array
    weights: Array
    times: Array
    middle: Array
    unit: Array
    is_centered: bool
    drift: float | None = None

    @classmethod
    def of(cls, records: list[Record], is_centered: bool = True) -> "Experiment":
        """For records of one output."""
        parts = [
            (origin + np.arange(start, stop), np.hstack([y[start:stop], u[start:stop]]))
            for origin, (u, y) in zip(first_times(records), records, strict=True)
            for start, stop in stretches(are_known(u))
            if not np.isnan(y[start:stop]).all()
        ]
        every = np.concatenate([signals for _, signals in parts])
        every = every[~np.isnan(every[:, 0])]
        middle, unit = every.mean(axis=0) * is_centered, deviations(every)
        unit = np.where(unit > 0, unit, 1.0)

        length, pieces = _piece_length(np.array([len(times) for times, _ in parts])), []
        for times, signals in parts:
            table = np.vstack(
                [~np.isnan(signals[:, 0]), times, filled((signals - middle) / unit).T]
            )
            table = np.pad(table, [(0, 0), (0, -len(times) % length)], mode="edge")
            table[0, len(times) :] = 0.0
            pieces.append(table.reshape(len(table), -1, length))
        weights, times, y, *u = np.concatenate(pieces, axis=1)
        inputs = np.reshape(u, (-1, *y.shape))
        return cls(inputs, y, weights, times.astype(np.intp), middle, unit, is_centered)

    @property
    def count(self) -> float:
        """Of the measured steps, by weight."""
        return float(np.square(self.weights).sum())

    @cached_property
    def rounding(self) -> float:
        """The variance that a coarse sensor added to the output."""
        return float(rounding_variances(self.y[self.weights > 0, None], _COARSEST)[0])

    @property
    def wanders(self) -> bool:
        return self.drift is not None

    @property
    def shows_offset(self) -> bool:
        """An odd plant has none, and a level that wanders hides it."""
        return self.is_centered and not self.wanders

    @cached_property
    def _level_filter(self) -> LevelFilter:
        return LevelFilter.of(self.weights, self.drift or 0.0)

    def weighted(self, errors: Array) -> Array:
        """`errors` (..., pieces, length) as they count: less any level, and times the weights."""
        return (self._level_filter(errors) if self.wanders else errors) * self.weights

    def from_starts(self, responses: Array, lead: int) -> Array:
        """`responses` (count, length) in every piece, (count, pieces, length). In each they begin
        `lead` steps before the first step that has weight."""
        starts = np.maximum(np.argmax(self.weights > 0, axis=1) - lead, 0)
        return lagged(responses, starts).swapaxes(0, 1)

    def after(self, first: int) -> "Experiment":
        """With no weight on each piece's steps before this."""
        return replace(self, weights=self.weights * (np.arange(self.y.shape[1]) >= first))

    def holding_out(self, times: Array, factor: float) -> tuple["Experiment", Array]:
        """With the weights from the first of these `times` to the last multiplied by `factor`, and
        the piece that each of its pieces came from.

        The steps after them become a piece with a state of its own. Otherwise an integrator would
        learn the held-out drift from the levels at its two ends.
        """
        is_before, is_after = self.times < times[0], self.times > times[-1]
        weights = self.weights * np.where(is_before | is_after, 1.0, factor)
        is_cut = np.any(is_before & (weights > 0), axis=1) & np.any(is_after, axis=1)
        later = weights * is_after * is_cut[:, None]
        pieces = np.append(np.arange(len(self.y)), np.flatnonzero(is_cut))
        u, y, times = self.u[:, pieces], self.y[pieces], self.times[pieces]
        weights = np.vstack([weights - later, later[is_cut]])
        return replace(self, u=u, y=y, weights=weights, times=times), pieces

    def with_past(self, lags: int) -> "Experiment":
        """With weight only on the steps before which so many outputs were measured."""
        least = ndimage.minimum_filter1d(self.weights, lags + 1, mode="constant", origin=lags // 2)
        return replace(self, weights=least)

    def busiest(self, most: int) -> "Experiment":
        """About so many steps, in the unbroken parts where the output varies most."""
        if self.y.size <= most:
            return self
        length = min(self.y.shape[1], most)
        starts = np.linspace(0, self.y.shape[1] - length, -(-self.y.shape[1] // length)).astype(int)
        places = starts[:, None] + np.arange(length)
        u, y, weights, times = (
            signal[..., places].reshape(*signal.shape[:-2], -1, length)
            for signal in (self.u, self.y, self.weights, self.times)
        )
        kept = np.sort(np.argsort(-y.var(axis=1) * weights.sum(axis=1))[: most // length])
        return replace(self, u=u[:, kept], y=y[kept], weights=weights[kept], times=times[kept])


def correlation_time(errors: Array) -> float:
    """How many of the `errors` (pieces, length) tell as much as one independent error.

    It is `Σ ρ(k)²` over all lags k (Bartlett 1946), with the autocorrelation ρ taken as far as a
    tenth of a piece, less what chance adds.
    """
    length = errors.shape[-1]
    size, lags = fft.next_fast_len(2 * length, real=True), length // 10
    power = np.square(np.abs(fft.rfft(errors, size))).sum(axis=0)
    covariances = fft.irfft(power, size)[: lags + 1]
    total = 1 + 2 * np.square(covariances[1:] / (covariances[0] + 1e-300)).sum()
    return max(float(total) / (1 + 2 * lags / errors.size), 1.0)
