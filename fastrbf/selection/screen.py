"""A single-precision copy of the candidates that finds the few worth scoring exactly.

A sweep is bound by memory traffic, which single precision halves. It gives each candidate a score
that is made optimistic by more than its rounding error, so the exact winner is never passed over.
A column that has shrunk towards its rounding error is stored afresh when it is next scored.

Among many candidates, a `Sketch` first gives looser bounds. A candidate is then read only when its
bound says that it might win, and catches up with all the terms that were chosen in the meantime.
"""

import numpy as np

from .._runtime.repeated import RepeatedLoop
from .._runtime.simd import WIDE, aligned_zeros, round_up
from .._runtime.threads import parallel
from .._runtime.types import Array
from .orthogonal import NORM, RESIDUALS, Basis, Trial, grown
from .problem import Options, Problem
from .sketch import RANK, Sketch, sketched
from .sweeps import (
    ALONG,
    BOUND,
    IN_RIDGE,
    KAPPA,
    SEEN,
    STORED,
    THRESHOLD,
    pack,
    sweep_loo,
    sweep_reduction,
)

_STALE = 1e-6  # the fall in κ at which a column is stored afresh
# A sketch costs about as much as this many sweeps, and saves little on fewer rows or candidates.
_SKETCH_TERMS, _SKETCH_SIZE = 30, 8 * RANK
_FAVOURITES = 4  # candidates that are read first, to set the score that the rest must beat


class Screen:
    """Holds the candidates, and writes their norms into `table`."""

    def __init__(self, problem: Problem, options: Options, table: Array) -> None:
        self.table, count = table, problem.count
        self.data = aligned_zeros((count, round_up(problem.rows, WIDE)), np.float32)
        self.extra = np.zeros((count, 0), np.float32)
        self.tally = np.zeros((ALONG + len(problem.targets), table.shape[1]))
        self.tally[SEEN], self.tally[STORED] = -1, 1.0
        self.stale = np.full(table.shape[1], _STALE)  # the κ under which `refresh` is due
        self.scalars = np.zeros(6)
        self.loop: RepeatedLoop | None = None
        self.sketch: Sketch | None = None

        def work(part: slice) -> None:
            for first in range(part.start * WIDE, part.stop * WIDE, WIDE):
                some = slice(first, min(first + WIDE, count))
                norms, kappa = table[NORM, some], self.tally[KAPPA, some]
                pack(problem.columns(some).T, self.data[some], norms, kappa)

        parallel(work, table.shape[1] // WIDE, WIDE * problem.rows)
        is_long = (options.limit or 2 * options.patience) >= _SKETCH_TERMS
        may_gain = is_long and min(self.data.shape) >= _SKETCH_SIZE
        if may_gain and np.isfinite(table[NORM]).all():
            self.sketch = sketched(self.data, self.tally, table)
        self.terms = np.zeros((1 if self.sketch is None else RANK, 0))  # the latest, in a ring

    def _new_loop(self, basis: Basis) -> RepeatedLoop:
        """Make room for all the terms that the basis has room for."""
        if self.loop is not None:
            self.loop.close()
        width, dtype = basis.state.shape[1], np.float32 if basis.loo else np.float64
        self.extra = grown(self.extra, (len(self.data), width - basis.rows), np.float32)
        self.terms = grown(self.terms, (len(self.terms), width), dtype)
        self.source, self.state = basis.state, grown(basis.state, basis.state.shape, dtype)
        args = self.data, self.extra, self.terms, basis.weights, self.state
        cost = (0.1 * len(basis.targets) if basis.loo else 0.05) * WIDE * basis.rows
        return RepeatedLoop(
            sweep_loo if basis.loo else sweep_reduction,
            (*args, self.table, self.tally, self.scalars),
            self.table.shape[1] // WIDE,
            cost,
        )

    def _catch_up(self, threshold: float) -> None:
        """Tighten each bound that is under the `threshold`."""
        assert self.loop is not None
        self.scalars[THRESHOLD] = threshold
        self.loop.run()

    def sweep(self, basis: Basis, closed: Array) -> Array:
        """Take in the basis's latest term, and return an optimistic score for every candidate. It
        is infinite for those in the mask `closed`."""
        if self.loop is None or self.source is not basis.state:
            self.loop = self._new_loop(basis)
        elif basis.loo:
            self.state[:] = basis.state
        count, bounds = len(basis.chosen), self.tally[BOUND]
        self.terms[(count - 1) % len(self.terms)] = basis.latest
        self.scalars[:] = count, count * basis.ridged, 0, basis.residual, basis.beta, basis.loo_sum
        if count == RANK:
            self.sketch = None
        if self.sketch is None or not count:
            bounds[:] = np.where(closed, np.inf, -np.inf)
            self._catch_up(np.inf)
            return bounds

        bounds[: len(self.data)], estimates = self.sketch.bounds(basis)
        estimates[closed[: len(estimates)]] = -1.0
        favourites = estimates.argpartition(-_FAVOURITES)[-_FAVOURITES:]
        bounds[favourites] = -np.inf
        bounds[closed] = np.inf
        self._catch_up(-np.finfo(float).max)
        self._catch_up(bounds[favourites].min())
        return bounds

    def under(self, score: float) -> Array:
        """The candidates whose bounds are under this `score`, once they are as tight as can be."""
        which = np.flatnonzero(self.tally[BOUND] < score)
        if self.sketch is None or not len(which):
            return which
        self._catch_up(score)
        return which[self.tally[BOUND, which] < score]

    def close(self) -> None:
        if self.loop is not None:
            self.loop.close()

    def refresh(self, basis: Basis, trial: Trial) -> None:
        stale = trial.kappa < self.stale[trial.which]
        if stale.any():
            which, rounded = trial.which[stale], trial.vectors[stale].astype(np.float32)
            self.data[which], self.extra[which] = np.split(rounded, [basis.rows], axis=1)
            kappa = np.square(rounded, dtype=np.float64).sum(axis=1)
            residuals = basis.state[RESIDUALS : RESIDUALS + len(basis.targets)]
            self.tally[ALONG:, which] = np.einsum("on,jn->oj", residuals, rounded)
            self.tally[KAPPA, which] = self.tally[STORED, which] = kappa
            self.tally[SEEN, which] = len(basis.chosen)
            self.tally[IN_RIDGE, which] = np.linalg.norm(self.extra[which], axis=1)
            self.stale[which] = _STALE * kappa
