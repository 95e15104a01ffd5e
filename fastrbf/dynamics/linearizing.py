"""A model's slopes: at one point as a linear system, and along runs as their Jacobians."""

from typing import TYPE_CHECKING

import numpy as np

from .._runtime.compiling import compiled
from .._runtime.types import Array, In3, Index1, InIndex2, Out3
from .._runtime.vectors import subtract
from ..network.network import Network
from .steps import Predictor
from .structure import Structure

if TYPE_CHECKING:
    from scipy.signal import StateSpace

_DIFFERENCE = 6e-6  # a relative step that balances rounding against curvature


def _difference_slopes(predictor: Predictor, structure: Structure, X: Array) -> Array:
    """Central differences, (rows, outputs, regressors)."""
    ends = structure.input_range
    input_extent = np.ones(structure.channels[0]) if ends is None else np.ptp(ends, axis=0)
    extents = np.append(structure.extent, input_extent)[structure.sources[:, 1]]
    sizes = np.maximum(np.abs(X).max(axis=0), extents)
    moves = np.diag(_DIFFERENCE * np.where(sizes > 0, sizes, 1.0))
    changes = [predictor(X + move) - predictor(X - move) for move in moves]
    return np.stack(changes, axis=-1) / (2 * moves.diagonal())


def slopes_at(predictor: Predictor, structure: Structure, X: Array, signals: Array) -> Array:
    """Of the outputs by the regressors `X` (..., steps, regressors) of the last steps of `signals`.

    For a block's regressor, the slope is by its z, and not its v. The result has the shape
    (..., steps, outputs, regressors).
    """
    rows = X.reshape(-1, X.shape[-1])
    if isinstance(predictor, Network):
        slopes = predictor.gradient(rows)
    else:
        slopes = _difference_slopes(predictor, structure, rows)
    gains = np.ones(signals.shape)
    for block, column in zip(structure.blocks, structure.block_columns, strict=True):
        gains[..., column] = block.curve.slopes(signals[..., column + 1])
    stop = signals.shape[-2]
    gains = structure.regressors(gains, stop - X.shape[-2], stop)
    return slopes.reshape(*X.shape[:-1], *slopes.shape[1:]) * gains[..., None, :]


@compiled
def propagate(S: Out3, slopes: In3, ages: Index1, feedback: InIndex2) -> None:
    """`S[t] += Σ (∂f / ∂y[t − lag]) S[t − lag]`, for derivatives S (steps, outputs, any)."""
    for t in range(len(S)):
        for k in range(len(feedback)):
            if feedback[k, 0] <= ages[t]:
                for o in range(S.shape[1]):
                    subtract(S[t, o], -slopes[t, o, k], S[t - feedback[k, 0], feedback[k, 1]])


def _input_responses(structure: Structure, steps: int) -> Array:
    """For each regressor that is no output, its response to an impulse in each input, and for a
    block that of its z. The shape is (regressors, steps, inputs)."""
    inputs, outputs = structure.channels
    impulses = np.zeros((inputs, inputs, 1 + steps))  # each is 0 at first, as it is held before
    impulses[..., 1] = np.eye(inputs)
    signals = np.zeros((inputs, structure.max_lag + steps, structure.columns))
    later = signals[:, structure.max_lag :]
    later[..., outputs : outputs + inputs] = impulses[..., 1:].swapaxes(1, 2)
    for block, column in zip(structure.blocks, structure.block_columns, strict=True):
        later[..., column] = block.filter.response(impulses)[:, 1:]
    responses = structure.regressors(signals, structure.max_lag, signals.shape[1])
    return responses[..., len(structure.feedback) :].T


def jacobians(slopes: Array, structure: Structure) -> Array:
    """Of runs by their inputs, (runs, steps, outputs, steps, inputs), from `slopes_at` them."""
    (runs, steps, outputs, _), fed = slopes.shape, len(structure.feedback)
    responses = _input_responses(structure, steps)
    S = np.zeros((runs, steps, outputs, steps, structure.channels[0]))
    for t in range(steps):
        S[:, t, :, : t + 1] = np.tensordot(slopes[:, t, :, fed:], responses[:, t::-1], 1)
    fed_slopes = np.ascontiguousarray(slopes[..., :fed]).reshape(runs * steps, outputs, fed)
    ages = np.tile(np.arange(steps), runs)
    propagate(
        S.reshape(runs * steps, outputs, S[0, 0, 0].size), fed_slopes, ages, structure.feedback
    )
    return S


def state_space(slopes: Array, structure: Structure) -> "StateSpace":
    """For `slopes` (outputs, regressors) as `slopes_at` gives them.

    The state is y[t − 1], y[t − 2], …, and then u[t − 1], u[t − 2], …, each with all its channels,
    and then the past values of each block's z.
    """
    from scipy.signal import StateSpace

    (inputs, outputs), (lags, channels) = structure.channels, structure.sources.T
    of_u = slice(outputs, outputs + inputs)
    blocks = list(zip(structure.blocks, structure.block_columns, strict=True))
    u_lags = lags[(channels >= outputs) & (channels < of_u.stop)]
    groups = [
        (slice(outputs), lags[channels < outputs].max(initial=0)),
        (of_u, max([u_lags.max(initial=0), *(block.filter.max_lag for block, _ in blocks)])),
        *((slice(column, column + 1), block.memory) for block, column in blocks),
    ]
    states = [
        (lag, channel)
        for own, depth in groups
        for lag in range(1, depth + 1)
        for channel in range(structure.columns)[own]
    ]
    # Each signal at each lag, as a linear function of the state and the present inputs.
    size, places = len(states), np.array(states, np.intp).reshape(-1, 2).T
    forms = np.zeros((structure.max_lag + 1, structure.columns, size + inputs))
    forms[places[0], places[1], np.arange(size)] = 1.0
    forms[0, of_u, size:] = np.eye(inputs)
    for block, column in blocks:
        recursion = block.recursion
        taken = forms[: len(recursion), np.r_[of_u, column]]
        forms[0, column] = np.tensordot(recursion, taken, 2)
    forms[0, :outputs] = slopes @ forms[lags, channels]
    AB, CD = forms[places[0] - 1, places[1]], forms[0, :outputs]
    return StateSpace(*np.hsplit(AB, [size]), *np.hsplit(CD, [size]), dt=1)


def linearized(predictor: Predictor, structure: Structure, signals: Array) -> "StateSpace":
    """At the last step of `signals` (`max_lag` + 1, channels)."""
    X = structure.regressors(signals, structure.max_lag, len(signals))
    return state_space(slopes_at(predictor, structure, X, signals)[0], structure)


def pole_radius(slopes: Array, structure: Structure) -> float:
    """The largest size of a pole of the outputs' recursion. Above 1 it is unstable."""
    (lags, channels), outputs = structure.feedback.T, structure.channels[1]
    A = np.eye(outputs * lags.max(initial=0), k=-outputs)
    if len(lags):
        A[:outputs, (lags - 1) * outputs + channels] = slopes[:, : len(lags)]
    return float(np.abs(np.linalg.eigvals(A)).max(initial=0)) if np.isfinite(A).all() else np.inf
