"""MacKay's evidence update of each term's λ, and the rounds of reselection around it."""

from dataclasses import replace

import numpy as np

from .._runtime.types import Array
from .problem import Options, Problem
from .result import Selection
from .search import Pass, as_selection, refitted, search
from .stopping import StoppingRule

_MOST_ROUNDS = 10  # each drops terms, and few searches go past three
_MOST_UPDATES = 1000
_LEAST_GAMMA = 1e-12  # stands in for the γ = 0 of a term with no evidence


def _settled_lambdas(found: Pass) -> Array:
    """The fixed point of `λ ← γ / (n − Σγ) · eᵀe / g²`, with `γ = κ / (κ + λ)`, for the kept terms.

    For a noise variance s², a term that explains z² settles at γ = 1 − s²/z², or at 0 if that is
    negative. So only s² is iterated.
    """
    basis, kept, observations = found.basis, found.kept, found.steps[0].observations
    explained = np.square(basis.weights[: len(basis.chosen)]).sum(axis=1)
    residual = basis.residual + explained[kept:].sum()
    explained = np.maximum(explained[:kept], 1e-300)
    is_free = np.arange(kept) >= found.forced
    shrinkage, noise = np.zeros(kept), 0.0  # 1 − γ, and s²
    for _ in range(_MOST_UPDATES):
        freedom = max(observations - kept + shrinkage.sum(), 1.0)
        before, noise = noise, (residual + (explained * shrinkage**2).sum()) / freedom
        shrinkage = np.minimum(noise / explained, 1.0 - _LEAST_GAMMA) * is_free
        if abs(noise - before) <= 1e-13 * noise:
            break
    return found.kappa * shrinkage / (1.0 - shrinkage)


def _round(
    problem: Problem, options: Options, rule: StoppingRule, lambdas: Array | None
) -> tuple[Selection, float]:
    found = search(problem, options, rule, lambdas)
    found = refitted(found, rule, _settled_lambdas(found))
    return as_selection(found), rule.error(found.steps[found.kept])


def select(problem: Problem, options: Options, rule: StoppingRule) -> Selection:
    """Search. With the evidence, then update λ and search again among the chosen terms, for as long
    as that gives a smaller model whose error is no worse."""
    if options.regularization is not None:
        return as_selection(search(problem, options, rule))
    selection, least = _round(problem, options, rule, None)
    for _ in range(_MOST_ROUNDS if rule.reselects and not options.n_terms else 0):
        if not len(chosen := selection.indices):
            break
        again, error = _round(problem.narrowed(chosen), options, rule, selection.lambdas)
        if len(again.indices) == len(chosen) or error > least:
            break
        least = error
        selection = replace(again, indices=chosen[again.indices], stop_reason=selection.stop_reason)
    return selection
