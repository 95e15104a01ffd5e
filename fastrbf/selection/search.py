"""One greedy pass over the candidates."""

import math
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_triangular

from .._inputs.arrays import doubles
from .._runtime.types import Array
from .candidates import Candidates
from .orthogonal import LAMBDA, NORM, RESIDUALS, Basis
from .problem import Options, Problem
from .result import Selection
from .stopping import Progress, StoppingRule

_AUTO_BETA = 1e-5  # of the targets' mean square, which is about what the paper's Table 2 uses
_EXACT = 1e-28  # the share of the targets' squared norm that is rounding


@dataclass(frozen=True, eq=False)
class Pass:
    """What a search found. `basis` holds every term tried, and the first `kept` are the model.

    `steps[t]` is the progress after `t` terms, as the stopping rule saw it. The first `forced`
    terms were not chosen.
    """

    basis: Basis
    steps: list[Progress]
    kept: int
    forced: int
    criterion: str
    stop_reason: str

    @property
    def indices(self) -> Array:
        return np.array(self.basis.chosen[: self.kept], dtype=np.intp)

    @property
    def kappa(self) -> Array:
        """Each kept term's squared norm outside the span of those before it, at unit norm."""
        return self.basis.factor.diagonal()[: self.kept] ** 2


def _progress(basis: Basis, terms: int, observations: float, unit: float) -> Progress:
    penalized = basis.residual + basis.penalty
    free = 1.0 - terms / observations
    gcv = penalized / observations / free**2 if free > 0 else math.inf
    cost = penalized - basis.beta * basis.log_volume
    return Progress(terms, observations, unit, basis.loo_sum / observations, gcv, cost)


def _value(progress: Progress, criterion: str) -> float:
    """The criterion, in the targets' own units. It may overflow."""
    value = {"loo": progress.loo, "gcv": progress.gcv}.get(criterion, progress.cost)
    return float(value) * progress.unit * progress.unit


def search(
    problem: Problem, options: Options, rule: StoppingRule, lambdas: Array | None = None
) -> Pass:
    """Orthogonal forward selection (Chen, Hong and Harris 2011, eq. 7 to 20).

    Each step adds the candidate that gives the least criterion, until `rule` has seen no gain for
    `options.patience` steps. `lambdas` (candidates,) gives each its λ, in place of the options'.
    """
    peak = float(np.abs(problem.targets).max()) or 1.0
    unit = peak * math.sqrt(np.square(problem.targets / peak).sum()) or 1.0
    observations = problem.observations or problem.rows
    criterion = "gcv" if options.criterion == "loo" and problem.observations else options.criterion
    beta = 0.0
    if criterion == "d-optimality":
        beta = _AUTO_BETA / observations if options.beta is None else options.beta / unit / unit
    gain = rule.least_gain(observations) if options.patience else 0.0

    candidates = Candidates(problem, options, lambdas)
    targets = doubles(problem.targets / unit)
    basis = Basis(targets, candidates.table, criterion == "loo", beta, problem.left_in)
    steps: list[Progress] = []

    def record() -> float:
        steps.append(rule.adjusted(_progress(basis, len(basis.chosen), observations, unit)))
        return rule.error(steps[-1])

    def is_met() -> bool:
        if problem.enough is None:
            return basis.residual <= _EXACT
        residuals = basis.state[RESIDUALS : RESIDUALS + len(targets)]
        return bool(np.abs(residuals).max() * unit <= problem.enough)

    with closing(candidates.screen):
        least = record()
        for j in range(problem.forced):
            if candidates.force(basis, j):
                least = record()
        kept = forced = terms = len(basis.chosen)
        reason = None
        while reason is None:
            if terms - forced == options.n_terms:
                reason = "n_terms"
            elif terms - forced == options.max_terms:
                reason = "max_terms"
            elif is_met() and not options.n_terms:
                reason = "exact"
            elif terms == problem.rows or not candidates.add_best(basis):
                reason = "rank" if kept == terms else "criterion"
            else:
                terms, error = terms + 1, record()
                if problem.on_term:
                    problem.on_term(_value(steps[-1], criterion))
                if options.n_terms or error < least * (1.0 - gain):
                    kept, least = terms, error
                elif terms - kept > options.patience:
                    reason = "criterion"
    return Pass(basis, steps, kept, forced, criterion, reason)


def refitted(found: Pass, rule: StoppingRule, lambdas: Array) -> Pass:
    """The kept terms fitted again with these λ, given at unit norm. It takes over the basis."""
    basis, steps = found.basis, list(found.steps)
    basis.table[LAMBDA, found.indices] = lambdas
    basis.rewind()
    for terms in range(1, found.kept + 1):
        basis.fit_term(terms - 1)
        steps[terms] = rule.adjusted(_progress(basis, terms, steps[0].observations, steps[0].unit))
    return replace(found, steps=steps)


def as_selection(found: Pass) -> Selection:
    """In the units of the problem. The weights come by back substitution (eq. 11)."""
    basis, kept, indices = found.basis, found.kept, found.indices
    norms, lambdas = basis.table[NORM, indices], basis.table[LAMBDA, indices]
    gamma = (found.kappa / (found.kappa + lambdas))[:, None]
    factor = basis.factor[:kept, :kept].T
    coef = solve_triangular(factor, gamma * basis.weights[:kept], check_finite=False)
    path = np.array([_value(step, found.criterion) for step in found.steps[1:]])
    return Selection(
        indices=indices,
        coef=doubles(coef * found.steps[0].unit / norms[:, None]),
        lambdas=lambdas * norms * norms,
        criterion=found.criterion,
        path=path[:kept],
        lookahead=path[kept:],
        stop_reason=found.stop_reason,
        factor=doubles(factor * norms / np.sqrt(gamma)),
    )
