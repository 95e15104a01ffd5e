"""A fitted chain as a recursion on lags, which starts well from noisy measurements."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.signal import lfilter

from ..._runtime.types import Array
from ..block import Block, Encoder
from ..encoding import ENCODER_STEPS, fitted_encoder
from ..scope import Scope
from ..steps import spliced
from ..structure import Structure
from ..system import System
from ..transfer import Transfer, lagged, within_radius
from .chain import RADIUS, Response, triangle
from .level import steady_gain

_SLOWEST = 0.99  # pole of a disturbance; a slower one would carry a start's error through a run
_IMPULSE_STEPS = 700  # in which that pole's response falls to a thousandth
_NEAR_BEST = 1.03  # times the least error one step ahead; less is not worth a longer measured past


def _autoregressions(
    signal: Array, weights: Array | float, most: int
) -> tuple[Array, Callable[[np.intp], Array]]:
    """What least squares on its own past leaves of the `signal`, for each order up to `most`, and a
    function that gives the stable monic polynomial of an order."""
    columns = lagged(signal, np.roll(np.arange(most + 1), -1)) * weights
    R = triangle(columns.reshape(most + 1, -1))

    def polynomial(order: np.intp) -> Array:
        slopes = np.linalg.lstsq(R[:order, :order], R[:order, -1], 1e-14)[0]
        return within_radius(np.append(1.0, -slopes), _SLOWEST)

    return np.cumsum(np.square(R[::-1, -1]))[::-1] + 1e-300, polynomial


def whitening(response: Response, most: int) -> Array:
    """The monic F, of order `most` or less, for which `F(q) A(q) (y − run)` is nearest to white.

    Both sides of a model may be multiplied by F without changing its response to the inputs. It
    then averages out the noise on the measured outputs that it starts from, and follows a slow
    disturbance.

    The errors `y − run` are taken for white noise through `1 / D(q)`, whose order has the least
    Bayesian information criterion. F is then the best predictor for the known filter `A / D`, so it
    can be long without being noisy.

    If the level wanders, F has a root all but at 1. A run then keeps the offset of the steps that
    it starts from, while its response to the inputs still settles. The errors' differences are then
    the level filter's innovations through `1 − (1 − gain) q⁻¹`, which is known too.
    """
    experiment, last = response.experiment, response.chain.last
    # Gaps must leave half the steps with all their lags.
    while (rows := experiment.with_past(last.order + most)).count < experiment.count / 2 and most:
        most //= 2
    if not most or response.is_exact:
        return np.ones(1)
    known, moving = [1.0], last.denominator
    if experiment.drift is not None:
        known, most = [1.0, -RADIUS], most - 1
        moving = np.convolve(moving, [1, steady_gain(experiment.drift) - 1])
    errors = experiment.weighted(experiment.y - response.run)
    left, polynomial = _autoregressions(errors, rows.weights, most)
    D = polynomial(np.argmin(rows.count * np.log(left) + np.arange(most + 1) * np.log(rows.count)))

    impulse = lfilter(moving, D, np.eye(1, _IMPULSE_STEPS)[0])
    left, polynomial = _autoregressions(np.pad(impulse, (0, most)), 1.0, most)
    return np.convolve(known, polynomial(np.argmax(left <= _NEAR_BEST * left[-1])))


def _encoder(response: Response, block: Block, steps: int) -> Encoder:
    """From a run of the chain, with the record's residuals for noise. The run's inputs are the
    record's in a random order, so that it meets many transients."""
    chain, experiment = response.chain, response.experiment
    is_known, (middle, unit) = experiment.weights > 0, (experiment.middle, experiment.unit)
    u = experiment.u[:, is_known][:, spliced(is_known.sum(), ENCODER_STEPS + steps)]
    z, last, curve = chain.entry.response(u), chain.last, chain.curves[0]
    y = last.over_denominator(last.drive(curve(z)[None]) + chain.offset)
    y += np.resize((experiment.y - response.run)[is_known], len(y))
    signals = u.T * unit[1:], middle[0] + unit[0] * y, last.response(z[None])
    return fitted_encoder(block, steps, *signals, curve.is_odd)


def _blocks(response: Response, lags: list[list[int]], scope: Scope) -> tuple[Block, ...]:
    """The chain up to its `last` dynamics, which take each block at its `lags`."""
    chain, experiment = response.chain, response.experiment
    middle, unit = experiment.middle[1:], experiment.unit[1:]
    if chain.first is None:
        picks = np.diag(1 / unit)[..., None]
        return tuple(
            Block(Transfer(np.zeros(0), pick, (0,) * len(unit)), middle, curve.unfolded(), own)
            for pick, curve, own in zip(picks, chain.curves, lags, strict=True)
        )
    first = replace(chain.first, b=chain.first.b / unit[:, None])
    block = Block(first, middle, chain.curves[0].unfolded(), lags[0])
    steps = max(block.window, min(scope.window + max(first.delays), scope.longest))
    return (replace(block, encoder=_encoder(response, block, steps)),)


def realized(response: Response, blank: Structure, scope: Scope) -> System:
    """`F A y = F B v + F(1) offset` in the user's units, where v is what the `last` dynamics take.

    The order of the `whitening` F is as high as the `scope` leaves room for.
    """
    chain, experiment, last = response.chain, response.experiment, response.chain.last
    beyond_delay = chain.max_lag - max(chain.entry.delays)
    allowed = zip(scope.delays(len(experiment.u)), chain.entry.delays, strict=True)
    rooms = [own[-1] - delay - beyond_delay for own, delay in allowed]
    rooms += [min(scope.window, scope.longest_fed) - last.order, scope.window - beyond_delay]
    F = whitening(response, max(min(rooms), 0))

    fed = -np.convolve(F, last.denominator)[1:]
    driven = np.array([np.convolve(F, b) for b in last.b]) * experiment.unit[0]
    y_lags = list(range(1, len(fed) + 1))
    lags = [list(range(delay, delay + driven.shape[1])) for delay in last.delays]
    level = F.sum() * (
        last.denominator.sum() * experiment.middle[0] + chain.offset * experiment.unit[0]
    )
    if chain.curves:
        structure = replace(blank.with_lags(y_lags, []), blocks=_blocks(response, lags, scope))
    else:
        driven /= experiment.unit[1:, None]
        level -= driven.sum(axis=1) @ experiment.middle[1:]
        structure = blank.with_lags(y_lags, lags)
    return System.linear(structure, np.concatenate([[level], fed, driven.ravel()])[None])
