"""A fitted model along a record: its free run, and its predictions some steps ahead."""

from collections import deque

import numpy as np

from .._runtime.types import Array
from .steps import WHOLE, Predictor, Steps, run_freely
from .structure import DIVERGED, Structure

_STRIDE = 4096  # steps between checks for divergence and Ctrl-C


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


def simulated(predictor: Predictor, structure: Structure, u: Array, given: Array) -> Array:
    """The free run (steps, outputs), which starts with `given`."""
    y = np.zeros((len(u), structure.channels[1]))
    y[: len(given)] = given
    for start in range(len(given), len(u), _STRIDE):
        X = structure.regressors(u, y, start, min(start + _STRIDE, len(u)))
        y[start : start + len(X)] = Y = run_freely(predictor, X, np.arange(len(X)), structure)
        if not (within := structure.is_within_reach(Y)).all():
            step = start + int(within.argmin())
            raise DivergenceError(step, structure.shaped(y[:step]))
    return y


def predicted(
    predictor: Predictor, structure: Structure, u: Array, y: Array, ahead: int | None
) -> Array:
    """Each output from those measured `ahead` steps before it, or for None from the record's start.

    The first `max_lag` are copied. Where a gap leaves a regressor unknown, the result is NaN.
    """
    first, result = structure.max_lag, np.full(y.shape, np.nan)
    result[:first] = y[:first]
    if ahead is None:
        steps = Steps.of([(u, y)], structure)
        result[steps.times] = Y = run_freely(
            predictor, steps.X, ages := steps.ages(WHOLE), structure
        )
        if (lost := (ages >= 0) & ~structure.is_within_reach(Y)).any():
            step = int(steps.times[lost.argmax()])
            raise DivergenceError(step, structure.shaped(result[:step]))
        return result

    # The pass k steps ahead takes the output of lag l from the pass k − l steps ahead.
    X, feedback = structure.regressors(u, y, first, len(y)), structure.feedback.tolist()
    passes: deque[Array] = deque(maxlen=max(first, 1))
    for _ in range(min(ahead, len(X)) if feedback else 1):
        for column, (lag, channel) in enumerate(feedback):
            if lag <= len(passes):
                X[:, column] = passes[-lag][first - lag : -lag, channel]
        known, result = np.isfinite(X).all(axis=1), result.copy()
        result[first:] = np.nan
        if known.any():
            result[first:][known] = predictor(X[known])
        passes.append(result)
    return result
