"""The contest for some outputs: the best linear model first, and then whatever beats it."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..estimators.regressor import RBFRegressor
from .chains.candidates import chain_candidates
from .given import PLAIN, fitted
from .judging import Candidate, Judge, Verdict
from .lags import high_orders, promising_lags
from .networks import DAMPINGS, linear_candidates, network_candidates
from .probing import Probes
from .scope import Scope
from .structure import Structure

_MOST_CHOSEN, _MOST_ROWS = 120, 2500  # nodes that a one-step fit offers, and rows that it takes
_DAMPINGS_BY_RANK = DAMPINGS, DAMPINGS[:1]  # of networks on the best set of lags, and on the next


class Outcome(NamedTuple):
    """The `best` candidate of all, and the best `linear` one."""

    best: Verdict
    linear: Verdict


def _networks(structures: list[Structure], judge: Judge) -> Iterator[Candidate]:
    for structure, dampings in zip(structures, _DAMPINGS_BY_RANK, strict=False):
        steps = judge.steps(structure)
        few = steps[steps.complete[:: 1 + len(steps.complete) // _MOST_ROWS]]
        one_step = RBFRegressor(**PLAIN, **structure.known.options, max_terms=_MOST_CHOSEN)
        chosen = fitted(one_step, few).model_.terms.plain
        yield from network_candidates(steps, chosen, dampings, judge)


def contest(judge: Judge, blank: Structure, scope: Scope, tick: Callable[[], object]) -> Outcome:
    """`tick` is called for each candidate."""
    inputs, outputs = blank.channels
    chains, delays = chain_candidates(judge, blank, scope) if inputs and outputs == 1 else ([], ())
    structures = promising_lags(judge, blank, scope, delays)[: len(_DAMPINGS_BY_RANK)]

    linear = [chain for chain in chains if not chain.system.structure.blocks]
    for structure in high_orders(judge, blank, scope, delays):
        linear += linear_candidates(structure, judge, is_tuned=False)
    for structure in structures:
        linear += linear_candidates(structure, judge, is_tuned=True)
    first = judge.winner(linear)

    rivals = [first.candidate._replace(without=first.refits.__getitem__)]
    rivals += [chain for chain in chains if chain.system.structure.blocks]
    for network in _networks(structures, judge):
        rivals.append(network)
        tick()
    probes = Probes(judge.records, judge.units, first.candidate.system)
    return Outcome(judge.winner(rivals, probes.handicap), first)
