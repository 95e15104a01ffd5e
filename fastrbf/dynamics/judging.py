"""The one rule that chooses among models: their errors on stretches that they did not see."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from .._runtime.types import Array
from .steps import WHOLE, Predictor, Record, Steps, are_known, first_times, output_units, thinning
from .structure import Structure
from .system import System

FOLDS = 3
JUDGED_STEPS = 4500  # of a longer record, on which the candidates compete
_FEWEST = 4 * FOLDS  # complete steps, from which some can be held out
_BLOCKS = 12  # stretches whose errors are taken for independent
_LEAST_GAIN = 0.03  # in the loss; a smaller one may only mean that a tuning stopped sooner
_WORST = 10.0  # standard deviations of the output: no error counts for more
_EXACT = 1e-14  # a mean square error below which is only rounding, as slow poles magnify it
_UNDRIVEN_HORIZON = 10  # with no input, a longer run shows little but the mean
# The shares in a loss of the error one step ahead: the first that shows a clear gain decides. In
# open loop that error matters only where no model can follow a run for long. Under feedback, a run
# rewards learning the controller, so it only decides between models that predict equally well.
_ONE_STEP_SHARES = {False: (0.1,), True: (1.0, 0.5)}
CLEAR = 2.0  # standard errors, by which a gain is clear

Trial: TypeAlias = tuple[Predictor, Steps]  # a model, and steps that it did not see


class Candidate(NamedTuple):
    """A `system` with so many parameters, fitted to the judged steps.

    `without(k)` fits it again with fold k held out, and `enlarged()` to the whole records. Its
    squared errors are divided by its `credit`, which is over 1 if there is other evidence for it.
    """

    system: System
    size: float
    without: Callable[[int], System]
    enlarged: Callable[[], System]
    credit: float = 1.0


class Verdict(NamedTuple):
    """The `squares` of a candidate's errors, as `Judge.squares` gives them, and its `refits`."""

    candidate: Candidate
    refits: list[System]
    squares: Array


def run_horizon(structure: Structure) -> int:
    return WHOLE if structure.channels[0] else _UNDRIVEN_HORIZON


def mean_square(predictor: Predictor, steps: Steps, units: Array) -> float:
    """Of the errors of runs in `units`, or under feedback of those one step ahead."""
    horizon = 1 if steps.structure.known.is_closed_loop else run_horizon(steps.structure)
    errors = np.abs(steps.run(predictor, horizon)[1] / units)
    errors = np.minimum(errors[~np.isnan(errors)], _WORST)
    return float(errors @ errors / max(len(errors), 1)) + _EXACT


@dataclass(frozen=True, eq=False)
class Judge:
    """Holds out each third of the `times` of the `records` in turn. The outputs have these `units`,
    and the error one step ahead has those `shares` in a loss."""

    records: list[Record]
    times: Array
    units: Array
    shares: tuple[float, ...]

    @classmethod
    def of(cls, records: list[Record], blank: Structure) -> "Judge":
        is_known = [are_known(u) for u, _ in records]
        starts = first_times(records)
        times = np.concatenate(
            [t + np.flatnonzero(k) for t, k in zip(starts, is_known, strict=True)]
        )
        units = output_units(np.concatenate([y for _, y in records]))
        shares = _ONE_STEP_SHARES[blank.known.is_closed_loop]
        return cls(records, times[thinning(len(times), JUDGED_STEPS)], units, shares)

    @cached_property
    def folds(self) -> list[Array]:
        """Unbroken, with equal shares of the steps whose outputs and the last ones are known."""
        is_measured = np.concatenate([np.append(are_known(y), False) for _, y in self.records])
        places = np.flatnonzero((is_measured & np.roll(is_measured, 1))[self.times])
        if len(places) < FOLDS:
            return np.array_split(self.times, FOLDS)
        return np.split(self.times, [part[0] for part in np.array_split(places, FOLDS)[1:]])

    def steps(self, structure: Structure) -> Steps:
        return Steps.of(self.records, structure, self.times)

    def can_hold_out(self, steps: Steps) -> bool:
        """Whether these `steps` leave a few to fit without each fold, and a few to judge."""
        held = [np.isin(steps.times[steps.complete], fold).sum() for fold in self.folds]
        return bool(
            len(steps.complete) >= _FEWEST and max(held) <= len(steps.complete) - _FEWEST / 2
        )

    def of_output(self, k: int) -> "Judge":
        return replace(
            self, records=[(u, y[:, [k]]) for u, y in self.records], units=self.units[[k]]
        )

    def trials(self, systems: list[System]) -> list[Trial]:
        """Each of `systems` with its fold."""
        pairs = zip(systems, self.folds, strict=True)
        return [(s.network, Steps.of(self.records, s.structure, fold)) for s, fold in pairs]

    def errors(self, systems: list[System]) -> Array:
        """Those of each system on its fold, in `units`: in a free run and then one step ahead.

        The shape is (2, times, outputs). They are NaN where there is nothing to compare.
        """
        errors = np.full((2, len(self.times), len(self.units)), np.nan)
        for predictor, steps in self.trials(systems):
            places = np.searchsorted(self.times, steps.times)
            for own, horizon in zip(errors, (run_horizon(steps.structure), 1), strict=True):
                own[places] = steps.run(predictor, horizon)[1] / self.units
        return errors

    def squares(self, systems: list[System]) -> Array:
        """Of the `errors`, as they count in a loss."""
        return np.square(np.minimum(np.abs(self.errors(systems)), _WORST))

    def gain(self, old: Array, new: Array) -> tuple[float, float]:
        """How much lower the loss is with the `new` squares, and the standard error of that.

        A loss is the logarithm of a mean square, averaged over the outputs. Only the steps that
        both have count. The standard error is the jackknife's (Künsch 1989), over a few blocks.
        """
        is_shared = ~np.isnan(old + new)
        if not is_shared.any():
            return 0.0, 0.0
        rows = np.flatnonzero(is_shared.any(axis=(0, 2)))
        blocks = np.array_split(rows, min(_BLOCKS, len(rows)))
        pair = np.where(is_shared, np.array([old, new]) + _EXACT, 0.0)
        sums = np.array([pair[:, :, block].sum(axis=2) for block in blocks])
        kept = np.vstack([np.ones(len(sums)), 1 - np.eye(len(sums))])  # all, then all but each
        logs = np.log(np.tensordot(kept, sums, 1) + 1e-300)
        for share in self.shares:
            whole, *others = (logs[:, 0] - logs[:, 1]).mean(axis=2) @ [1 - share, share]
            error = float(np.std(others)) * math.sqrt(len(others) - 1)
            if abs(whole) > max(CLEAR * error, _LEAST_GAIN):
                break
        return float(whole), error

    def winner(
        self, candidates: Iterable[Candidate], handicap: Callable[[System], float] = lambda _: 1.0
    ) -> Verdict:
        """From the smallest, each candidate must beat the best so far: by one standard error if it
        is larger (Breiman, Friedman, Olshen and Stone 1984).

        It must do so with its folds held out, and also as it is, since that is what users get. The
        second test needs no refits, so it comes first. `handicap` multiplies the squared errors.
        """
        best: Verdict | None = None

        def beats(candidate: Candidate, squares: Array) -> bool:
            if best is None:
                return True
            gain, error = self.gain(best.squares, squares)
            return gain > (max(error, _LEAST_GAIN) if candidate.size > best.candidate.size else 0.0)

        for candidate in sorted(candidates, key=lambda candidate: candidate.size):
            own = self.squares([candidate.system] * FOLDS) / candidate.credit
            if not beats(candidate, own):  # which saves the runs that its handicap takes
                continue
            if not beats(candidate, own * (factor := handicap(candidate.system))):
                continue
            refits = [candidate.without(k) for k in range(FOLDS)]
            held_out = self.squares(refits) / candidate.credit
            worse = own if self.gain(own, held_out)[0] > 0 else held_out
            if beats(candidate, factor * worse):
                best = Verdict(candidate, refits, factor * worse)
        assert best is not None
        return best

    def with_still_inputs(self) -> "Judge":
        """As if each input had stayed in the middle of its range."""
        U = np.concatenate([u for u, _ in self.records])
        middle = np.nanmin(U, axis=0) / 2 + np.nanmax(U, axis=0) / 2
        return replace(self, records=[(0 * u + middle, y) for u, y in self.records])
