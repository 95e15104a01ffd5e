"""Records as the rows of a regression, and free runs along them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from .._runtime.compiling import compiled
from .._runtime.types import Array, Index1
from ..network.network import Network
from .structure import Structure

Record: TypeAlias = tuple[Array, Array]  # inputs and outputs, each (steps, channels)
Predictor: TypeAlias = Callable[[Array], Array]  # from (n, regressors) to (n, outputs)

WHOLE = 2**62  # a horizon that no record reaches
_PIECES = 12  # of a long record that is thinned


@compiled
def _count_ages(times: Index1, needs: Index1, horizon: int, ages: Index1) -> None:
    for t in range(len(times)):
        age = ages[t - 1] + 1 if t > 0 and times[t] == times[t - 1] + 1 else 0
        if age >= horizon and needs[t] == 0:
            age = 0
        ages[t] = age if needs[t] <= age else -1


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
        Y[rows] = predictor(X[rows])
        rows = rows[~last[rows] & structure.is_within_reach(Y[rows])] + 1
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
    def of(cls, records: list[Record], structure: Structure, first: int = 0) -> "Steps":
        """From each record's step `first`, or the first that has all its lags."""
        first = max(first, structure.max_lag)
        X = np.concatenate([structure.regressors(u, y, first, len(y)) for u, y in records])
        starts = np.cumsum([0, *(len(y) + 1 for _, y in records)])
        times = [
            start + np.arange(first, len(y)) for start, (_, y) in zip(starts, records, strict=False)
        ]
        steps = cls(
            X, np.concatenate([y[first:] for _, y in records]), np.concatenate(times), structure
        )
        is_driven = ~np.isnan(X[:, len(structure.feedback) :]).any(axis=1)
        return steps if is_driven.all() else steps[is_driven]

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, which: Array | slice) -> "Steps":
        return replace(self, X=self.X[which], Y=self.Y[which], times=self.times[which])

    @cached_property
    def complete(self) -> Array:
        """The steps at which nothing is missing."""
        return np.flatnonzero(~np.isnan(self.X).any(axis=1) & ~np.isnan(self.Y).any(axis=1))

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
        """No more steps than this, in a few unbroken pieces from all over the records."""
        if len(self) <= most:
            return self
        starts = np.linspace(0, len(self) - most // _PIECES, _PIECES).astype(np.intp)
        return self[(starts[:, None] + np.arange(most // _PIECES)).ravel()]

    def spliced(self, count: int) -> "Steps":
        """About so many steps, as if unbroken, in random pieces whose length is the root of the
        record's. This is the moving block bootstrap (Künsch, Annals of Statistics 17, 1989)."""
        length = math.isqrt(len(self))
        starts = np.random.default_rng(0).integers(len(self) - length + 1, size=count // length)
        pieces = self[(starts[:, None] + np.arange(length)).ravel()]
        return replace(pieces, times=np.arange(len(pieces)))

    def folds(self, count: int) -> list[tuple["Steps", "Steps"]]:
        """Steps to train on, and the unbroken stretch that they leave out."""
        places = np.searchsorted(self.complete, np.arange(len(self)), "right") - 1
        fold = np.maximum(places, 0) * count // max(len(self.complete), 1)
        return [(self[fold != k], self[fold == k]) for k in range(count)]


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
            "The gaps (NaN) in `u` and `y` leave no step at which every lag is known. Give fewer "
            "lags, or fill the gaps."
        )
