"""A fitted model along a record: its free run, and its predictions some steps ahead."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._runtime.types import Array
from .steps import WHOLE, Predictor, Steps, are_known, filled, run_freely
from .structure import DIVERGED, Structure

_STRIDE = 4096  # steps between checks for divergence and Ctrl-C
_MOST_ENTRIES = 2**21  # of the regressors of runs that are made at once


class DivergenceError(ArithmeticError):
    """A free run left all reasonable bounds.

    Attributes
    ----------
    step : int
        Where it did.
    partial : array
        The run before that.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> from fastrbf import NARX, DivergenceError
    >>> doubling = NARX(LinearRegression(), y_lags=[1], u_lags=[]).fit([0] * 4, [1, 2, 4, 8])
    >>> try:
    ...     doubling.simulate([0] * 99, [1])
    ... except DivergenceError as error:
    ...     print(error.step)
    13
    """

    def __init__(self, step: int, partial: Array) -> None:
        super().__init__(step, partial)
        self.step, self.partial = step, partial

    def __str__(self) -> str:
        return (
            f"The free run diverged at step {self.step}: the output is over {DIVERGED:g} training "
            "ranges from the training data. Keep `u` within the range trained on, or refit with "
            "other lags or with `linear=False`. The run so far is this error's `partial`."
        )


def continued(predictor: Predictor, structure: Structure, signals: Array) -> tuple[Array, Array]:
    """Free runs along `signals` (runs, steps, channels), after their first `max_lag` steps.

    Returns the regressors that they saw, and their outputs, each (runs, steps, columns).
    """
    X = structure.regressors(signals, structure.max_lag, signals.shape[1])
    runs, steps = X.shape[:2]
    ages = np.tile(np.arange(steps), runs)
    Y = run_freely(predictor, X.reshape(runs * steps, X.shape[2]), ages, structure)
    return X, Y.reshape(runs, steps, Y.shape[1])


def simulated(predictor: Predictor, structure: Structure, u: Array, given: Array) -> Array:
    """The signals of the free run (steps, channels), whose outputs start with `given`."""
    first, outputs = structure.max_lag, structure.channels[1]
    skipped = len(given) - first
    past = structure.past(u[skipped : len(given)], given[skipped:])
    signals = np.pad(structure.extended(past, u[len(given) :]), [(skipped, 0), (0, 0)])
    signals[: len(given), :outputs] = given
    for start in range(len(given), len(u), _STRIDE):
        Y = continued(predictor, structure, signals[None, start - first : start + _STRIDE])[1][0]
        signals[start : start + _STRIDE, :outputs] = Y
        if not (within := structure.is_within_reach(Y)).all():
            step = start + int(within.argmin())
            raise DivergenceError(step, structure.shaped(signals[:step, :outputs]))
    return signals


def whole_run(predictor: Predictor, structure: Structure, u: Array, y: Array) -> Array:
    """The free run from the record's first `max_lag` outputs, and anew after a gap in `u`."""
    first, result = structure.max_lag, np.full(y.shape, np.nan)
    result[:first] = y[:first]
    steps = Steps.of([(u, np.vstack([filled(y[:first]), y[first:]]))], structure)
    result[steps.times] = Y = run_freely(predictor, steps.X, ages := steps.ages(WHOLE), structure)
    if (lost := (ages >= 0) & ~structure.is_within_reach(Y)).any():
        step = int(steps.times[lost.argmax()])
        raise DivergenceError(step, structure.shaped(result[:step]))
    return result


def _imputed(predictor: Predictor, structure: Structure, u: Array, y: Array) -> Array:
    """`y`, with each gap predicted from the steps before it. One among the first is bridged."""
    first = structure.max_lag
    y = np.vstack([filled(y[:first]), y[first:]])
    for t in first + np.flatnonzero(~are_known(y[first:])):
        past = structure.past(u[t - first : t], filled(y[t - first : t]))
        guess = continued(predictor, structure, structure.extended(past, u[[t]])[None])[1]
        y[t] = np.where(np.isnan(y[t]), guess[0, 0], y[t])
    return y


def predicted(predictor: Predictor, structure: Structure, u: Array, y: Array, ahead: int) -> Array:
    """Each output from those measured `ahead` steps before it: the end of a run of that length.

    The first `max_lag` are copied. After a gap in `u`, the result is NaN for a while.
    """
    first, result, y = structure.max_lag, y.copy(), _imputed(predictor, structure, u, y)
    is_static = not len(structure.feedback) and not structure.blocks
    length = first + (1 if is_static else min(ahead, len(y) - first))
    U, Y = (sliding_window_view(signal, length, axis=0).swapaxes(1, 2) for signal in (u, y))
    count = max(_MOST_ENTRIES // (length * structure.width), 1)
    for start in range(0, len(Y), count):
        inputs, outputs = U[start : start + count], Y[start : start + count]
        past = structure.past(inputs[:, :first], outputs[:, :first])
        runs = continued(predictor, structure, structure.extended(past, inputs[:, first:]))[1]
        result[start + length - 1 :][: len(runs)] = runs[:, -1]
        if not start:
            result[first:length] = runs[0]
    return result
