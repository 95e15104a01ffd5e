"""The search for linear chains: their delays, their orders and their integrators."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import linalg

from ..transfer import Transfer
from .chain import MOST_STEPS, RADIUS, Chain, Response, Span, column_sizes, refined, triangle
from .criterion import best_of
from .delays import likely_delays
from .experiment import Experiment

ORDERS = 1, 2, 3, 4, 6, 8, 12  # beyond these, polynomials are too ill-conditioned to be tuned
_PATIENCE = 2  # orders in a row that gain nothing
_ITERATIONS = 3  # of Steiglitz and McBride's
_FIRST_POLE = 0.8  # a time constant of a few steps, from which those iterations reach any other
_SHORT = 8  # times shorter than the longest are the delays that get guesses of their own
_NEAR_ONE = 0.1  # a pole further than this from 1 is no integrator that noise has moved
STEPS_A_PARAMETER = 5  # the fewest with which the information criterion can be trusted


def _iterated(chain: Chain, experiment: Experiment, iterations: int) -> Response:
    """Steiglitz and McBride (1965): least squares one step ahead, on signals that were filtered by
    the last estimate of `1 / A`. It needs no good start, and ends near the output-error optimum."""
    y, signals = experiment.y, chain.mapped(experiment.u)
    for _ in range(iterations):
        last = chain.last
        level = last.over_denominator(np.ones((1, *y.shape))) * experiment.shows_offset
        columns = np.concatenate([last.pole_slopes(y), last.tap_slopes(signals), level, y[None]])
        free = experiment.from_starts(last.free_responses(y.shape[1]), len(chain.noise))
        span = Span(chain.weighted(free, experiment), np.zeros(last.order))
        R = triangle(span.rest(chain.weighted(columns, experiment)).reshape(-1, y.size))
        scales = column_sizes(R[:, :-1])
        values = linalg.lstsq(R[:, :-1] / scales, R[:, -1], 1e-12)[0] / scales
        values[: len(last.a)] += last.a
        last = last.with_parameters(values[:-1], RADIUS)
        chain = replace(chain, last=last, offset=values[-1])
    return Response(chain, experiment)


def _settled(chain: Chain, experiment: Experiment, steps: int) -> Response:
    """A quick fit, from a chain whose delays or orders have just changed."""
    if chain.first is not None:
        return refined(Response(chain, experiment), steps)
    response = _iterated(chain, experiment, steps)
    return refined(response, steps) if len(chain.noise) or chain.curves else response


def _moved(best: Response, j: int, delay: int) -> Response:
    """With this delay of input j, if that is better."""
    if delay == (old := best.chain.entry.delays)[j]:
        return best
    moved = best.chain.with_delays((*old[:j], delay, *old[j + 1 :]))
    return best_of([best, _settled(moved, best.experiment, 2)])


def with_best_delays(best: Response, allowed: list[range]) -> Response:
    """Each input's delay moves, in strides that double, for as long as the fit gains.

    After a failure the stride is a quarter as long.
    The least delay is tried first, since an input that does little has its best one by chance.
    """
    for j, own in enumerate(allowed):
        best = _moved(best, j, own[0])
        for stride in -1, 1:
            while stride:
                delay = min(max(best.chain.entry.delays[j] + stride, own[0]), own[-1])
                before, best = best, _moved(best, j, delay)
                stride = int(stride / 4) if best is before else 2 * stride
    return refined(best, MOST_STEPS)


def _of_order(
    chain: Chain, order: int, taps: int, experiment: Experiment, allowed: list[range]
) -> Response:
    """The fit of that `order` with so many `taps`, from a `chain` that has no more of either."""
    while chain.last.order < order:
        chain = chain.with_lag(allowed)
    b = np.pad(chain.last.b, [(0, 0), (0, taps - chain.last.taps)])
    chain = replace(chain, last=replace(chain.last, b=b))
    starts = _settled(chain, experiment, _ITERATIONS), refined(Response(chain, experiment), 2)
    return with_best_delays(best_of(starts), allowed)


def _integrating(response: Response) -> Iterator[Response]:
    """With the pole that is nearest to 1 moved there, and so on for as long as that gains."""
    last = response.chain.last
    poles = np.roots(np.append(1.0, last.a))
    if np.abs(poles - 1).min(initial=1.0) < _NEAR_ONE:
        a = np.atleast_1d(np.poly(np.delete(poles, np.abs(poles - 1).argmin()))).real[1:]
        chain = replace(response.chain, last=replace(last, a=a, integrators=last.integrators + 1))
        yield (trial := refined(_iterated(chain, response.experiment, 1), MOST_STEPS))
        if best_of([response, trial]) is trial:
            yield from _integrating(trial)


def _with_plainest_noise(best: Response) -> Response:
    """With its noise's order halved for as long as that gains."""
    while (order := len(best.chain.noise)) > 1:
        chain = replace(best.chain, noise=best.chain.noise[: order // 2])
        if best_of([best, trial := refined(Response(chain, best.experiment), MOST_STEPS)]) is best:
            break
        best = trial
    return best


def linear_fits(
    experiment: Experiment, allowed: list[range], highest: int, noise: int
) -> list[Response]:
    """Of each order in turn up to the `highest`, with no zeros and with as many as poles.

    `allowed` are each input's delays, and `noise` is the order of the noise's model.
    """

    def guessed(order: int, delays: tuple[int, ...], noise: int) -> Chain:
        a = np.poly([_FIRST_POLE] * order)[1:]
        return Chain(Transfer(a, np.zeros((len(delays), 1)), delays), 0.0, np.zeros(noise))

    # With few steps in the inputs, a long delay lets one input take the credit for another's.
    short = [own[: 1 + len(own) // _SHORT] for own in allowed]
    ranges = [allowed, short][: min(len(allowed), 2)]
    likely = dict.fromkeys(delays for own in ranges for delays in likely_delays(experiment, own))
    guesses = itertools.product((1, 2), likely)
    starts = (guessed(order, delays, 0) for order, delays in guesses)
    first = best_of(_iterated(start, experiment, _ITERATIONS) for start in starts)
    chain = guessed(1, first.chain.last.delays, noise)
    # The first outputs answer to inputs from before the record.
    experiment, taps = experiment.after(chain.max_lag).with_past(noise), min(map(len, allowed))
    pieces, found, idle = len(experiment.y), list[Response](), 0
    for order in ORDERS:
        size = order + noise + (order + 1) * len(allowed)
        is_supported = STEPS_A_PARAMETER * size + order * pieces <= experiment.count
        if order > highest or idle == _PATIENCE or not is_supported:
            break
        chain = (plain := _of_order(chain, order, 1, experiment, allowed)).chain
        start = best_of([plain, *found[-1:]]).chain
        found += (
            fits := [plain, _of_order(start, order, min(order + 1, taps), experiment, allowed)]
        )
        idle = 0 if best_of(found) in fits else idle + 1
    simple = [fit for fit in found if fit.chain.last.order <= 2]
    simple_or_best = dict.fromkeys([*simple, best_of(found)] if found else [])
    if not experiment.wanders:  # or a run would take its slope, and not only its level, from noise
        found += [own for fit in simple_or_best for own in _integrating(fit)]
    return [_with_plainest_noise(fit) for fit in found]
