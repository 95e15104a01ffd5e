"""One greedy pass over the candidates, and when it stops."""

import math
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from .._inputs.arrays import doubles
from .._runtime.simd import WIDE, round_up
from .._runtime.types import Array
from .orthogonal import LAMBDA, LEAST, NORM, RIDGE, Basis, Trial
from .problem import Options, Problem
from .result import Selection
from .screen import Screen

_AUTO_RIDGE = 1e-8  # of a column's squared norm
_FIRST_LAMBDA = 1e-20  # of a column's squared norm, before any evidence
_AUTO_BETA = 1e-5  # of the targets' mean square
_DEPENDENT = 1e-10  # of a column's norm: with less than this outside the span, it lies inside
_LEAST_GAIN = 1e-3
_PRICE = 0.25  # a term must cut the expected error by this share, over the number of rows
_LEAST_PRICE = 1e-5
# A denoised target is trusted a little, or isolated rows would never be fitted.
_DENOISED_ETA = 1.05
_EXACT = 1e-28  # the share of the targets' squared norm that is rounding
_BATCH = 32


class Search:
    """Runs the pass. `lambdas` gives each candidate's λ, in place of the options'."""

    def __init__(self, problem: Problem, options: Options, lambdas: Array | None = None) -> None:
        self.problem, self.options = problem, options
        self.table = np.zeros((4, round_up(problem.count, WIDE)))
        self.screen = self._screen()
        norms = self.table[NORM]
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
        sizes = norms.copy()
        if problem.sizes is not None:
            sizes[: problem.count] = np.maximum(problem.sizes, norms[: problem.count])
        self.closed = norms <= _DEPENDENT * sizes
        norms[self.closed] = 1.0
        self.table[LEAST] = (_DEPENDENT * sizes / norms) ** 2
        self._set_penalties(lambdas)

        peak = float(np.abs(problem.targets).max()) or 1.0
        self.unit = peak * math.sqrt(np.square(problem.targets / peak).sum()) or 1.0
        self.observations = problem.observations or problem.rows
        self.floor = (problem.floor or 0.0) / self.unit / self.unit
        self.criterion = options.criterion
        if self.criterion == "loo" and problem.observations:
            self.criterion = "gcv"
        beta = 0.0
        if self.criterion == "d-optimality":
            given = options.beta
            beta = (
                _AUTO_BETA / self.observations if given is None else given / self.unit / self.unit
            )
        # D-optimality stops well only with a weight that was chosen for the noise at hand.
        self.own_rule = self.criterion == "d-optimality" and options.beta is not None
        targets = doubles(problem.targets / self.unit)
        eta = 1.0 if problem.floor is None else _DENOISED_ETA
        self.basis = Basis(targets, self.table, self.criterion == "loo", beta, eta, problem.kept)
        self.path: list[float] = []
        self.forced = self.kept = 0
        try:
            self.stop_reason = self._run()
        finally:
            self.screen.close()
            del self.screen

    def _screen(self) -> Any:
        if self.problem.device == "cpu":
            return Screen(self.problem, self.table)
        from ..cuda.screen import DeviceScreen

        return DeviceScreen(self.problem, self.options, self.table)

    def _set_penalties(self, lambdas: Array | None) -> None:
        problem, fixed = self.problem, self.options.regularization
        free = slice(problem.forced, problem.count)
        norms = self.table[NORM, free]
        ridge = problem.ridge
        self.table[RIDGE, free] = _AUTO_RIDGE if ridge is None else ridge[free] / norms / norms
        if lambdas is not None:
            self.table[LAMBDA, free] = lambdas[free] / norms / norms
        else:
            self.table[LAMBDA, free] = _FIRST_LAMBDA if fixed is None else fixed / norms / norms
        # A column this far below its penalty can take no weight.
        self.closed |= self.table[RIDGE] + self.table[LAMBDA] > 1e100
        self.table[RIDGE:, self.closed] = 0.0

    def _value(self, terms: int) -> float:
        """The criterion, for targets of unit norm."""
        basis = self.basis
        if self.criterion == "loo":
            return basis.loo_sum * basis.eta**2 / self.observations + self.floor
        if self.criterion == "gcv":
            return self._gcv(terms)
        return basis.residual + basis.shrunk - basis.beta * basis.volume

    def _gcv(self, terms: int) -> float:
        free = 1.0 - terms / self.observations
        error = (self.basis.residual + self.basis.shrunk) / self.observations
        return error / free**2 + self.floor if free > 0 else math.inf

    def _merit(self, terms: int) -> float:
        """What stopping watches: an estimate of the error on new rows, or D-optimality's J."""
        if self.own_rule:
            return self._value(terms)
        value = self._value(terms) if self.criterion == "loo" else self._gcv(terms)
        if self.problem.floor is None:
            return value
        # Every term helps to fit denoised targets, so each must pay for itself.
        return value * math.exp(max(_PRICE / self.observations, _LEAST_PRICE) * terms)

    def _trial(self, which: Array) -> Trial:
        return self.basis.trial(which, self.problem.columns(which), self.screen.stale)

    def _add_best(self) -> bool:
        """Score candidates exactly, best bound first, until no bound beats the best score."""
        bounds = self.screen.sweep(self.basis)
        np.putmask(bounds, self.closed, np.inf)
        while bounds[first := bounds.argmin()] < np.inf:
            which, scored = np.array([first]), []
            score, winner = math.inf, first
            while True:
                trial = self._trial(which)
                scored.append((which, trial.scores))
                if trial.shrunk:
                    self.screen.refresh(self.basis, trial)
                    self.closed[which[trial.scores == np.inf]] = True
                b = trial.scores.argmin()
                if (trial.scores[b], which[b]) <= (score, winner):
                    score, winner, best = trial.scores[b], which[b], (trial, int(b))
                bounds[which] = np.inf
                if not len(which := (bounds < score).nonzero()[0]):
                    break
                if len(which) > _BATCH:
                    which = np.sort(which[bounds[which].argpartition(_BATCH)[:_BATCH]])
            self.closed[winner] = True
            if self.basis.accept(*best):
                return True
            for which, scores in scored:
                bounds[which] = scores
            bounds[winner] = np.inf
        return False

    def _run(self) -> str:
        basis, options = self.basis, self.options
        for j in range(self.problem.forced):
            if not self.closed[j]:
                self.screen.sweep(basis)
                self.closed[j] = True
                if basis.accept(self._trial(np.array([j])), 0):
                    self.path.append(self._value(len(basis.chosen)))
        self.kept = self.forced = terms = len(basis.chosen)
        gain = min(_LEAST_GAIN, 10.0 / self.observations) if options.patience else 0.0
        if self.own_rule or self.problem.floor is not None:
            gain = 0.0
        self.merit = self._merit(terms)
        while True:
            if terms - self.forced == options.n_terms:
                return "n_terms"
            if terms - self.forced == options.max_terms:
                return "max_terms"
            if basis.residual <= _EXACT and not options.n_terms:
                return "exact"
            if terms == self.problem.rows or not self._add_best():
                return "rank" if self.kept == terms else "criterion"
            terms += 1
            self.path.append(self._value(terms))
            if self.problem.on_term:
                self.problem.on_term(self.path[-1] * self.unit * self.unit)
            merit = self._merit(terms)
            if options.n_terms or merit < self.merit * (1.0 - gain):
                self.kept, self.merit = terms, merit
            elif terms - self.kept > options.patience:
                return "criterion"

    @property
    def indices(self) -> Array:
        return np.array(self.basis.chosen[: self.kept], dtype=np.intp)

    @property
    def kappa(self) -> Array:
        """Of each kept term, at unit norm."""
        return self.basis.factor.diagonal()[: self.kept] ** 2

    def refit(self, lambdas: Array) -> None:
        """Fit the kept terms again with these λ, given at unit norm."""
        self.table[LAMBDA, self.indices] = lambdas
        self.basis.rewind()
        for t in range(self.kept):
            self.basis.fit_term(t)
            self.path[t] = self._value(t + 1)
        self.merit = self._merit(self.kept)

    def result(self) -> Selection:
        kept, indices = self.kept, self.indices
        norms, lambdas = self.table[NORM, indices], self.table[LAMBDA, indices]
        shrink = (self.kappa / (self.kappa + lambdas))[:, None]
        factor = self.basis.factor[:kept, :kept].T
        coef = solve_triangular(factor, shrink * self.basis.weights[:kept], check_finite=False)
        with np.errstate(over="ignore"):
            path = np.array(self.path) * self.unit * self.unit
        return Selection(
            indices=indices,
            coef=doubles(coef * self.unit / norms[:, None]),
            lambdas=lambdas * norms * norms,
            criterion=self.criterion,
            path=path[:kept],
            lookahead=path[kept:],
            stop_reason=self.stop_reason,
            factor=doubles(factor * norms / np.sqrt(shrink)),
        )
