"""MacKay's evidence update of each term's λ, and the rounds of reselection around it."""

from dataclasses import replace

import numpy as np

from .._runtime.types import Array
from .problem import Options, Problem
from .result import Selection
from .search import Search

_MOST_ROUNDS = 10
_LEAST_SHRINK = 1e-12  # stands in for the γ = 0 of a term with no evidence


def _settled_lambdas(search: Search) -> Array:
    """The fixed point of `λ ← γ / (n − Σγ) · eᵀe / g²` for the kept terms in their order.

    For a noise variance s², a term that explains z² settles at γ = 1 − s²/z², or at 0 if that is
    negative. So only s² is iterated.
    """
    basis, kept = search.basis, search.kept
    explained = np.square(basis.weights[: len(basis.chosen)]).sum(axis=1)
    left = basis.residual + explained[kept:].sum()
    explained = np.maximum(explained[:kept], 1e-300)
    free = np.arange(kept) >= search.forced
    lost, noise = np.zeros(kept), 0.0  # lost is 1 − γ
    for _ in range(1000):
        spare = max(search.observations - kept + lost.sum(), 1.0)
        before, noise = noise, (left + (explained * lost**2).sum()) / spare
        lost = np.minimum(noise / explained, 1.0 - _LEAST_SHRINK) * free
        if abs(noise - before) <= 1e-13 * noise:
            break
    return search.kappa * lost / (1.0 - lost)


def _round(problem: Problem, options: Options, lambdas: Array | None) -> tuple[Selection, float]:
    search = Search(problem, options, lambdas)
    search.refit(_settled_lambdas(search))
    return search.result(), search.merit


def select(problem: Problem, options: Options) -> Selection:
    """Select. With the evidence, then update λ and reselect among the chosen terms, for as long as
    that gives a smaller model whose criterion is no worse."""
    if options.regularization is not None:
        return Search(problem, options).result()
    selection, merit = _round(problem, options, None)
    # A fixed size leaves nothing to drop, and denoised targets have no noise to judge terms by.
    for _ in range(0 if options.n_terms or problem.floor is not None else _MOST_ROUNDS):
        if not len(chosen := selection.indices):
            break
        again, score = _round(problem.narrowed(chosen), options, selection.lambdas)
        if len(again.indices) == len(chosen) or score > merit:
            break
        merit = score
        selection = replace(again, indices=chosen[again.indices], stop_reason=selection.stop_reason)
    return selection
