"""MacKay's evidence update of each term's λ, and the rounds of reselection around it."""

from dataclasses import replace

import numpy as np

from .._jit import Array
from .problem import Options, Problem
from .result import Selection
from .search import Search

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


def _settled(search: Search) -> Selection:
    search.refit(_settled_lambdas(search))
    return search.result()


def select(problem: Problem, options: Options) -> Selection:
    """Select; with the evidence, update λ and reselect among the chosen until none drops out."""
    if options.regularization is not None:
        return Search(problem, options).result()
    first = selection = _settled(Search(problem, options))
    while len(chosen := selection.indices) and not options.n_terms:
        forced = int((chosen < problem.forced).sum())
        narrowed = replace(
            problem,
            columns=problem.columns(chosen).__getitem__,
            count=len(chosen),
            ridge=None if problem.ridge is None else problem.ridge[chosen],
            forced=forced,
            device="cpu",
            on_term=None,
        )
        again = _settled(Search(narrowed, options, selection.lambdas))
        del narrowed
        if len(again.indices) == len(chosen):
            break
        selection = replace(again, indices=chosen[again.indices])
    return replace(selection, stop_reason=first.stop_reason)
