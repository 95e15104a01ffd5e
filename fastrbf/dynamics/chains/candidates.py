"""Chains, as candidates for the judge."""

from dataclasses import replace

import numpy as np

from ..judging import Candidate, Judge
from ..scope import Scope
from ..structure import Structure
from ..system import System
from .chain import Response, refitted
from .disturbances import Rival, around_its_mean, wandering_rivals
from .experiment import Experiment
from .realizing import realized
from .shapes import shortlist

_SEARCHED_STEPS, _MOST_STEPS = 6000, 100_000  # on which a chain is chosen, and then fitted
# The weight of a held-out error. It settles only what no other fold shows, such as the gain in a
# single step test, where a fit without that fold would say nothing of the final model.
_HELD_OUT_WEIGHT = 0.1
_LEVEL_HORIZON = 200  # of runs that are many, and yet long enough to settle at a level
_WANDERING_SIZE = 0.5  # such a level must earn its place, but sooner than a fitted parameter


def chain_candidates(
    judge: Judge, blank: Structure, scope: Scope
) -> tuple[list[Candidate], tuple[int, ...]]:
    """For records of one output. Also returns the delays of the best chain, if there is any."""
    whole = Experiment.of(judge.records, is_centered=not blank.known.is_odd)

    def keeping(fit: Response) -> System:
        return realized(fit, blank, scope)

    def returning(fit: Response) -> System:
        return realized(around_its_mean(fit), blank, scope)

    def error(system: System) -> float:
        errors = judge.steps(system.structure).run(system.network, _LEVEL_HORIZON)[1]
        return float(np.nansum(np.square(errors / judge.units)))

    def candidate(rival: Rival) -> Candidate:
        chain, experiment = rival.response.chain, rival.response.experiment
        # A model of the noise is not counted, as every chain gets one when it is realized.
        size = len(chain.parameters) - len(chain.noise) + _WANDERING_SIZE * experiment.wanders
        system = keeping
        if rival.credit > 1:
            size = 0  # it explains the records, so every other candidate must clearly beat it
            # From a short and noisy start, a slow plant's state cannot be told from the level.
            system = min(keeping, returning, key=lambda own: error(own(rival.response)))

        def without(fold: int) -> System:
            rest, pieces = experiment.holding_out(judge.folds[fold], _HELD_OUT_WEIGHT)
            transient = np.asarray(chain.transient)[pieces]
            return system(refitted(replace(chain, transient=transient), rest))

        def enlarged() -> System:
            most = whole.busiest(_MOST_STEPS).after(chain.max_lag).with_past(len(chain.noise))
            most = replace(most, drift=experiment.drift)
            return system(refitted(replace(chain, transient=0.0), most))

        return Candidate(system(rival.response), size, without, enlarged, rival.credit)

    searched, is_closed_loop = whole.busiest(_SEARCHED_STEPS), blank.known.is_closed_loop
    found = shortlist(searched, scope, is_closed_loop)
    rivals = [*map(Rival, found), *wandering_rivals(found, searched, scope, is_closed_loop)]
    allowed = [own for own in map(candidate, rivals) if scope.allows(own.system.structure)]
    best = max(rivals, key=lambda rival: rival.credit, default=None)
    return allowed, best.response.chain.entry.delays if best else ()
