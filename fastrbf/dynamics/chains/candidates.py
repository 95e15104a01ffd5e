"""Chains, as candidates for the judge."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..judging import Candidate, Judge
from ..scope import Scope
from ..structure import Structure
from ..system import System
from .chain import Chain, Response, refined
from .criterion import best_of, leaky, worthwhile
from .experiment import Experiment
from .orders import with_best_delays
from .realizing import realized
from .shapes import shortlist

_SEARCHED_STEPS, _MOST_STEPS = 6000, 100_000  # on which a chain is chosen, and then fitted
_REFITTING_STEPS = 4  # of Levenberg-Marquardt, which start from the first fit
# The weight of a held-out error. It settles only what no other fold shows, such as the gain in a
# single step test, where a fit without that fold would say nothing of the final model.
_HELD_OUT_WEIGHT = 0.1
_WANDERING_SIZE = 0.5  # such a level must earn its place, but sooner than a fitted parameter


def _refitted(chain: Chain, experiment: Experiment) -> Response:
    return refined(Response(chain, experiment), _REFITTING_STEPS)


def _wandering(found: list[Response], scope: Scope) -> list[Response]:
    """Those that settle, with a level that wanders. Without these rivals, offsets and loads would
    pass for an integrator in the plant. Given lags leave no room to average a start's level."""
    rivals = []
    for fit in leaky(found) if scope.is_free else ():
        rival = _refitted(replace(fit.chain, wanders=True), fit.experiment)
        if best_of([fit, rival]) is rival and not rival.chain.curves:  # offsets may bias a delay
            rival = with_best_delays(rival, scope.delays(len(fit.experiment.u)))
        rivals.append(rival)
    return worthwhile(rivals)


def chain_candidates(
    judge: Judge, blank: Structure, scope: Scope
) -> tuple[list[Candidate], tuple[int, ...]]:
    """For records of one output. Also returns the delays of the best chain, if there is any."""
    whole = Experiment.of(judge.records, is_centered=not blank.known.is_odd)

    def without(response: Response, fold: int) -> System:
        experiment, pieces = response.experiment.holding_out(judge.folds[fold], _HELD_OUT_WEIGHT)
        chain = replace(response.chain, transient=np.asarray(response.chain.transient)[pieces])
        return realized(_refitted(chain, experiment), blank, scope)

    def enlarged(response: Response) -> System:
        chain = replace(response.chain, transient=0.0)
        experiment = whole.busiest(_MOST_STEPS).after(chain.max_lag).with_past(len(chain.noise))
        return realized(_refitted(chain, experiment), blank, scope)

    def candidate(response: Response) -> Candidate:
        # A model of the noise is not counted, as every chain gets one when it is realized.
        chain = response.chain
        size = len(chain.parameters) - len(chain.noise) + _WANDERING_SIZE * chain.wanders
        refits = partial(without, response), partial(enlarged, response)
        return Candidate(realized(response, blank, scope), size, *refits)

    found = shortlist(whole.busiest(_SEARCHED_STEPS), scope, blank.known.is_closed_loop)
    rivals = map(candidate, found + _wandering(found, scope))
    allowed = [own for own in rivals if scope.allows(own.system.structure)]
    return allowed, found[0].chain.entry.delays if found else ()
