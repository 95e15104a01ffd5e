"""The search for chains with static maps: before linear dynamics, after them, or between two."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..curve import Curve
from ..scope import Scope
from ..transfer import Transfer
from .chain import Chain, Response, refined, with_best_curves
from .criterion import best_of, leaky, ranked, worthwhile
from .experiment import Experiment
from .orders import ORDERS, STEPS_A_PARAMETER, linear_fits, with_best_delays

_FIRST_NODES, _MOST_NODES = 7, 31  # of a curve: enough for a saturation, and for a sharp knee
_NOISE_ORDER = 6  # of the noise's model, without which a fit under feedback would be biased
_MOST_SHARED = 6  # poles that are shared out in every way, the number of which grows as 2ⁿ
_MOST_SPLITS = 6  # of those ways, that are then tuned
_FIRST_STEPS, _GROWING_STEPS = 3, 6  # of Levenberg-Marquardt, after which chains are compared
_LEAST_GAIN = 0.07  # of the mean square; a long record would justify growth that no user notices
_AGREEING = 3.0  # times the usual squared error, that a step may add
_STATIC = Transfer(np.zeros(0), np.ones((1, 1)), (0,))


def _hammerstein(linear: Response) -> Response:
    experiment = linear.experiment
    curves = (Curve.straight(u, _FIRST_NODES, not experiment.is_centered) for u in experiment.u)
    return with_best_curves(Response(replace(linear.chain, curves=tuple(curves)), experiment))


def _split(linear: Response, first: Transfer, last: Transfer) -> Response:
    """With a curve between two filters whose product is the `linear` one."""
    experiment, is_odd = linear.experiment, not linear.experiment.is_centered
    unit = (signal := first.response(experiment.u)).std() + 1e-100
    first, last = replace(first, b=first.b / unit), replace(last, b=last.b * unit)
    offset = linear.chain.offset / first.denominator.sum()
    chain = Chain(last, offset, linear.chain.noise, (Curve.straight(signal, 2, is_odd),), first)
    # The curve's range is known only once the first filter's state is.
    start = Response(Response(chain, experiment).chain, experiment)
    curve = Curve.straight(start.signals[0][experiment.weights > 0], _FIRST_NODES, is_odd)
    return with_best_curves(Response(replace(start.chain, curves=(curve,)), experiment))


def _sandwiches(linear: Response) -> Iterator[Response]:
    """Each way to share the poles between two filters, with the zeros in either (Sjöberg and
    Schoukens, Automatica 48, 2012). The delays go to the first, and integrators to the last."""
    whole = linear.chain.last
    roots = np.roots(np.append(1.0, whole.a))
    groups = [[p, p.conjugate()] if p.imag else [p] for p in roots if p.imag >= 0]
    for sides in itertools.product((0, 1), repeat=len(groups)):
        poles: list[list[complex]] = [[], []]
        for side, group in zip(sides, groups, strict=True):
            poles[side] += group
        if not poles[0] or not (poles[1] or whole.integrators):
            continue
        before, after = (np.atleast_1d(np.poly(own)).real[1:] for own in poles)
        last = replace(_STATIC, a=after, integrators=whole.integrators)
        yield _split(linear, Transfer(before, whole.b, whole.delays), last)
        if len(whole.b) == 1 < whole.taps:
            yield _split(
                linear, Transfer(before, _STATIC.b, whole.delays), replace(last, b=whole.b)
            )


def _finer(response: Response) -> Response:
    """With twice the nodes in each curve, and one more."""
    chain, curves, offset = response.chain, [], response.chain.offset
    nodes = 2 * chain.curves[0].nodes + 1
    for curve, signal, b in zip(chain.curves, response.signals, chain.last.b, strict=True):
        seen = signal[response.experiment.weights > 0]
        grid = np.linspace(seen.min(), seen.max(), 4 * nodes)
        curves.append(new := Curve.through(grid, curve(grid), nodes, curve.is_odd))
        offset += b.sum() * np.mean(curve(grid) - new(grid)) * (not curve.is_odd)
    return Response(replace(chain, curves=tuple(curves), offset=offset), response.experiment)


def _longer(transfer: Transfer, pole: float) -> Iterator[Transfer]:
    """The same response with room for a zero at each pole, and then with this `pole` and a zero
    that cancels it."""
    if (missing := transfer.order + 1 - transfer.taps) > 0:
        yield replace(transfer, b=np.pad(transfer.b, [(0, 0), (0, missing)]))
    if transfer.order < ORDERS[-1]:
        a, *b = (np.convolve(p, [1, -pole]) for p in (np.append(1.0, transfer.a), *transfer.b))
        yield replace(transfer, a=a[1:], b=np.array(b))


def _larger(response: Response, allowed: list[range]) -> Iterator[Response]:
    """The same chain, with more freedom in one of its parts."""
    chain, experiment = response.chain, response.experiment
    if chain.curves[0].nodes < _MOST_NODES:
        yield _finer(response)
    pole = chain.entry.next_pole
    for last in _longer(chain.last, pole):
        offset = chain.offset * (1 - pole) ** (last.order - chain.last.order)
        yield Response(replace(chain, last=last, offset=offset), experiment)
    if chain.first is None and len(chain.curves) == 1:
        entry, last = replace(_STATIC, delays=chain.last.delays), replace(chain.last, delays=(0,))
        chain = replace(chain, first=entry, last=last)
    for first in _longer(chain.first, pole) if chain.first else ():
        yield Response(replace(chain, first=first), experiment)
    if chain.entry.order < ORDERS[-1]:
        yield Response(chain.with_lag(allowed), experiment)


def _grown(best: Response, allowed: list[range]) -> Iterator[Response]:
    """Ever larger, for as long as that gains."""
    while STEPS_A_PARAMETER * best.chain.size < best.experiment.count:
        better = best_of(
            [best, *(refined(start, _GROWING_STEPS) for start in _larger(best, allowed))]
        )
        if better.mean_square > (1 - _LEAST_GAIN) * best.mean_square:
            break
        yield (best := with_best_delays(better, allowed))


def _block_fits(linear: list[Response], allowed: list[range]) -> list[Response]:
    """Each kind starts from every `linear` fit, since the nonlinearity confuses their ranking."""
    small = [fit for fit in linear if fit.chain.last.order <= _MOST_SHARED]
    second_order = [fit for fit in small if fit.chain.last.order == 2][:1]
    shared = dict.fromkeys([*second_order, best_of(small), min(small, key=lambda r: r.mean_square)])
    kinds = (
        [_hammerstein(fit) for fit in linear],
        [_split(fit, fit.chain.last, _STATIC) for fit in leaky(linear)],
        ranked(start for fit in shared for start in _sandwiches(fit))[:_MOST_SPLITS],
    )
    found = [
        with_best_delays(fit, allowed)
        for starts in kinds
        for fit in worthwhile(linear + [refined(start, _FIRST_STEPS) for start in starts])
        if fit.chain.curves
    ]
    # A coarse curve could lose to a larger chain whose filters only make up for its coarseness.
    found += [with_best_curves(_finer(fit)) for fit in worthwhile(found)]
    for best in dict.fromkeys([best_of(linear + found), best_of(leaky(linear + found))]):
        found += _grown(best, allowed) if best.chain.curves else ()
    return found


def _from_rest(fit: Response, whole: Experiment) -> Response:
    """Fitted to the steps within the first delay too, if they agree that the inputs had been at
    rest. In a step test, they may be all that shows the level before the step."""
    if whole.count == fit.experiment.count:
        return fit
    trial = refined(Response(fit.chain, whole), _FIRST_STEPS)
    added = np.square(trial.errors).sum() - np.square(fit.errors).sum()
    return (
        trial if added < _AGREEING * (whole.count - fit.experiment.count) * fit.mean_square else fit
    )


def shortlist(experiment: Experiment, scope: Scope, is_closed_loop: bool) -> list[Response]:
    """The chains that are worth judging, from the best by the information criterion."""
    allowed, noise = scope.delays(len(experiment.u)), _NOISE_ORDER * is_closed_loop
    linear = linear_fits(experiment, allowed, scope.longest_fed, noise)
    has_room = scope.is_free and linear and not best_of(linear).is_exact
    every = linear + (_block_fits(linear, allowed) if has_room else [])
    found = dict.fromkeys(worthwhile(linear) + worthwhile(every))
    return ranked(_from_rest(fit, experiment.with_past(noise)) for fit in found)
