"""Records as the rows of a regression, and free runs along them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from .._runtime.compiling import compiled
from .._runtime.types import Array, Index1
from ..data.scales import deviations
from ..network.network import Network
from .structure import Structure

Record: TypeAlias = tuple[Array, Array]  # inputs and outputs, each (steps, channels)
Predictor: TypeAlias = Callable[[Array], Array]  # from (n, regressors) to (n, outputs)

WHOLE = 2**62  # a horizon that no record reaches
_PIECES = 12  # of a long record that is thinned
_SAME_LEVEL = 1e-6  # standard deviations; values that are closer differ only by arithmetic


@compiled
def _count_ages(times: Index1, needs: Index1, horizon: int, ages: Index1) -> None:
    for t in range(len(times)):
        age = ages[t - 1] + 1 if t > 0 and times[t] == times[t - 1] + 1 else 0
        if age >= horizon and needs[t] == 0:
            age = 0
        ages[t] = age if needs[t] <= age else -1


def first_times(records: list[Record]) -> Array:
    """When each record starts, on a clock that skips one step between them."""
    return np.cumsum([0, *(len(y) + 1 for _, y in records[:-1])])


def are_known(signal: Array) -> Array:
    """Which steps of a `signal` (steps, channels) have no gap."""
    return np.asarray(~np.isnan(signal).any(axis=1))


def stretches(mask: Array) -> list[list[int]]:
    """The start and the stop of each unbroken stretch of True."""
    return np.flatnonzero(np.diff(np.r_[False, mask, False])).reshape(-1, 2).tolist()


def filled(signal: Array) -> Array:
    """`signal` (steps, channels), with straight lines across its gaps."""
    signal = signal.copy()
    for values in signal.T:
        if 0 < (is_gap := np.isnan(values)).sum() < len(values):
            values[is_gap] = np.interp(
                np.flatnonzero(is_gap), np.flatnonzero(~is_gap), values[~is_gap]
            )
    return signal


def _have_measured_past(y: Array, lags: int) -> Array:
    """The steps before which each output was measured at half of so many `lags`, or more. From
    those, the state of a block's filter can be estimated."""
    counts = np.cumsum(np.pad(~np.isnan(y), [(lags + 1, 0), (0, 0)]), axis=0)
    return np.all(2 * (counts[lags:-1] - counts[: len(y)]) >= lags, axis=1)


def output_units(Y: Array) -> Array:
    """The standard deviation of each column's known values, or 1 if they never vary."""
    sizes = np.array([deviations(y[~np.isnan(y), None])[0] for y in Y.T])
    return np.where(sizes > 0, sizes, 1.0)


def rounding_variances(signal: Array, coarsest: float) -> Array:
    """For each channel of a standard `signal` (steps, channels), the variance `Δ² / 12` that was
    added by rounding it to steps of Δ. Levels beyond `coarsest` apart were not rounded."""
    gaps = np.diff(np.sort(signal, axis=0), axis=0)
    least = np.where(gaps > _SAME_LEVEL, gaps, np.inf).min(axis=0, initial=np.inf)
    return np.where(least < coarsest, least, 0.0) ** 2 / 12


def thinning(steps: int, most: int) -> Array:
    """At `most` so many of the numbers below `steps`, in a few unbroken pieces from all over."""
    if steps <= most:
        return np.arange(steps)
    starts = np.linspace(0, steps - most // _PIECES, _PIECES).astype(np.intp)
    return (starts[:, None] + np.arange(most // _PIECES)).ravel()


def spliced(steps: int, count: int) -> Array:
    """So many of the numbers below `steps`, in random unbroken pieces whose length is its root.

    This is the moving block bootstrap (Künsch, Annals of Statistics 17, 1989).
    """
    length = math.isqrt(steps)
    starts = np.random.default_rng(0).integers(steps - length + 1, size=count // length + 1)
    return (starts[:, None] + np.arange(length)).ravel()[:count]


def run_freely(predictor: Predictor, X: Array, ages: Array, structure: Structure) -> Array:
    """As `Network.free_run`, for any predictor. All the runs take each step together."""
    Y, feedback = np.full((len(X), structure.channels[1]), np.nan), structure.feedback
    if isinstance(predictor, Network):
        predictor.free_run(X, Y, ages, feedback)
        return Y
    rows, last = np.flatnonzero(ages == 0), np.append(ages[1:] <= 0, True)
    while len(rows):
        for column, (lag, channel) in enumerate(feedback.tolist()):
            if lag <= ages[rows[0]]:
                X[rows, column] = Y[rows - lag, channel]
        if len(known := rows[are_known(X[rows])]):
            Y[known] = predictor(X[known])
        is_lost = (np.abs(Y[rows] - structure.middle) > structure.reach).any(axis=1)
        rows = rows[~last[rows] & ~is_lost] + 1
    return Y


@dataclass(frozen=True, eq=False)
class Steps:
    """Regressors `X` and outputs `Y` at `times`, which jump at a gap and between records.

    The inputs are known at every step. Outputs, in `X` too, are NaN where they were not measured.
    """

    X: Array
    Y: Array
    times: Array
    structure: Structure

    @classmethod
    def of(cls, records: list[Record], structure: Structure, times: Array | None = None) -> "Steps":
        """At all the `times` that have their lags, or at every such step."""
        first, outputs = structure.max_lag, structure.channels[1]
        parts = [(np.empty((0, structure.width)), np.empty((0, outputs)), np.empty(0, np.intp))]
        for origin, (u, y) in zip(first_times(records), records, strict=True):
            is_wanted = np.arange(len(y)) >= first
            if times is not None:
                is_wanted &= np.isin(origin + np.arange(len(y)), times, kind="table")
            if structure.blocks:  # a filter cannot run through a gap in its input
                is_wanted &= np.convolve(~are_known(u), np.ones(first + 1))[: len(y)] == 0
            can_start = _have_measured_past(y, first) if structure.blocks else is_wanted
            for start, stop in stretches(is_wanted):
                if not can_start[start:stop].any():
                    continue
                start += int(can_start[start:stop].argmax())
                before = slice(start - first, start)
                past = structure.past(u[before], filled(y[before]))
                signals = structure.extended(past, u[start:stop])
                signals[:, :outputs] = y[before.start : stop]
                X = structure.regressors(signals, first, len(signals))
                parts.append((X, y[start:stop], origin + np.arange(start, stop)))
        X, Y, every = map(np.concatenate, zip(*parts, strict=True))
        steps = cls(X, Y, every, structure)
        is_driven = are_known(X[:, len(structure.feedback) :])
        return steps if is_driven.all() else steps[is_driven]

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, which: Array | slice) -> "Steps":
        return replace(self, X=self.X[which], Y=self.Y[which], times=self.times[which])

    @cached_property
    def complete(self) -> Array:
        """The steps at which nothing is missing."""
        return np.flatnonzero(are_known(self.X) & are_known(self.Y))

    @cached_property
    def units(self) -> Array:
        return output_units(self.Y)

    @property
    def rows(self) -> tuple[Array, Array]:
        """The complete steps as an estimator takes them, with a single output as a vector."""
        Y = self.Y[self.complete]
        return self.X[self.complete], Y[:, 0] if Y.shape[1] == 1 else Y

    @cached_property
    def _needs(self) -> Array:
        """How old a run must be to supply the outputs that a step's regressors lack."""
        lags = self.structure.feedback[:, 0]
        return (np.isnan(self.X[:, : len(lags)]) * lags).max(axis=1, initial=0)

    def ages(self, horizon: int) -> Array:
        """How many steps each step's run has taken before it, or -1 where there is no run.

        A run starts anew from measured outputs after `horizon` steps, and after a jump in time.
        """
        ages = np.empty(len(self), np.intp)
        _count_ages(np.ascontiguousarray(self.times), self._needs, horizon, ages)
        return ages

    def run(self, predictor: Predictor, horizon: int) -> tuple[Array, Array, Array]:
        """The regressors that the runs see, their errors, and their ages.

        An error is NaN where there is nothing to compare, and infinite once a run has diverged.
        """
        X, ages = self.X.copy(), self.ages(horizon)
        Y = run_freely(predictor, X, ages, self.structure)
        with np.errstate(over="ignore", invalid="ignore"):
            Y[(ages >= 0) & ~self.structure.is_within_reach(Y)] = np.inf
        return X, self.Y - Y, ages

    def thinned(self, most: int) -> "Steps":
        return self if len(self) <= most else self[thinning(len(self), most)]


def require_usable(records: list[Record], structure: Structure) -> None:
    if not structure.width:
        raise ValueError("`y_lags` and `u_lags` are both empty. Give at least one lag.")
    if (shortest := min(len(y) for _, y in records)) <= structure.max_lag:
        raise ValueError(
            f"`u` and `y` must be longer than the largest lag ({structure.max_lag}); a record has "
            f"{shortest} steps."
        )
    if not len(Steps.of(records, structure).complete):
        raise ValueError(
            "The gaps (NaN) in `u` and `y` leave no step at which every lag is known. If `y` is "
            "measured only every few steps, keep only those steps of both. Otherwise fill the "
            "gaps, or give fewer lags."
        )
