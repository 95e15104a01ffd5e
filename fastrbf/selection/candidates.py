"""The candidates of a search: their norms and penalties, and finding the best of them."""

import math

import numpy as np

from .._runtime.simd import WIDE, round_up
from .._runtime.types import Array
from .orthogonal import LAMBDA, LEAST_KAPPA, NORM, RIDGE, TABLE_ROWS, Basis, Trial
from .problem import Options, Problem
from .screen import Screen

_AUTO_RIDGE = 1e-8  # of a column's squared norm: it bounds the weights near 1e4 times the targets
_FIRST_LAMBDA = 1e-20  # of a column's squared norm: none, in effect, before any evidence
_DEPENDENT = 1e-10  # of a column's norm: with less than this outside the span, it lies inside
_BATCH = 32  # finalists scored at once


def _refuse_unsquarable(problem: Problem, norms: Array) -> None:
    if not np.isfinite(norms).all():
        raise ValueError(
            f"Column {np.argmin(np.isfinite(norms))} of `P` has NaN, infinite or masked "
            "entries, or values too large to square. Remove, fill or rescale them."
        )
    if problem.sizes is None:
        for j in np.flatnonzero(norms[: problem.count] < 1e-140):
            if problem.columns(slice(j, j + 1)).any():
                raise ValueError(
                    f"Column {j} of `P` has only values too small to square. Rescale it."
                )


class Candidates:
    """`table` has a column for each candidate, and the rows that `orthogonal.py` names. A candidate
    is `closed` once it is chosen, or is found to depend on those that are.

    `lambdas` gives each candidate's λ, in place of the options'.
    """

    def __init__(self, problem: Problem, options: Options, lambdas: Array | None) -> None:
        self.problem = problem
        self.table = table = np.zeros((TABLE_ROWS, round_up(problem.count, WIDE)))
        self.screen = (problem.screen or Screen)(problem, table)
        norms = table[NORM]
        _refuse_unsquarable(problem, norms)
        sizes = norms.copy()
        if problem.sizes is not None:
            sizes[: problem.count] = np.maximum(problem.sizes, norms[: problem.count])
        self.closed = norms <= _DEPENDENT * sizes
        norms[self.closed] = 1.0
        table[LEAST_KAPPA] = (_DEPENDENT * sizes / norms) ** 2

        free, ridge = slice(problem.forced, problem.count), problem.ridge
        norms, fixed = norms[free], options.regularization if lambdas is None else lambdas[free]
        table[RIDGE, free] = _AUTO_RIDGE if ridge is None else ridge[free] / norms / norms
        table[LAMBDA, free] = _FIRST_LAMBDA if fixed is None else fixed / norms / norms
        # A column this far below its penalty can take no weight.
        self.closed |= table[RIDGE] + table[LAMBDA] > 1e100
        table[RIDGE, self.closed] = table[LAMBDA, self.closed] = 0.0

    def _trial(self, basis: Basis, which: Array) -> Trial:
        return basis.trial(which, self.problem.columns(which), self.screen.stale)

    def force(self, basis: Basis, j: int) -> bool:
        """Add candidate `j` to the basis, whatever its score; return whether it could be."""
        if self.closed[j]:
            return False
        self.screen.sweep(basis)
        self.closed[j] = True
        return basis.accept(self._trial(basis, np.array([j])), 0)

    def add_best(self, basis: Basis) -> bool:
        """Add the candidate with the least score; return whether there was any left.

        Candidates are scored exactly, least bound first, until no bound is below the least score.
        Of equal scores the first wins, as in plain modified Gram-Schmidt.
        """
        bounds = self.screen.sweep(basis)
        np.putmask(bounds, self.closed, np.inf)
        while bounds[winner := bounds.argmin()] < np.inf:
            which, scored, least = np.array([winner]), [], math.inf
            while len(which):
                trial = self._trial(basis, which)
                scored.append((which, trial.scores))
                if trial.needs_refresh:
                    self.screen.refresh(basis, trial)
                    self.closed[which[trial.scores == np.inf]] = True
                b = trial.scores.argmin()
                if (trial.scores[b], which[b]) <= (least, winner):
                    least, winner, best = trial.scores[b], which[b], (trial, int(b))
                bounds[which] = np.inf
                which = (bounds < least).nonzero()[0]
                if len(which) > _BATCH:
                    which = np.sort(which[bounds[which].argpartition(_BATCH)[:_BATCH]])
            self.closed[winner] = True
            if basis.accept(*best):
                return True
            for which, scores in scored:
                bounds[which] = scores
            bounds[winner] = np.inf
        return False
