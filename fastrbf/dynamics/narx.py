"""Nonlinear autoregressive models with inputs, for system identification."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from .._inputs.labels import table_labels
from .._inputs.options import flag, is_auto
from .._runtime.types import Array
from ..estimators.regressor import RBFRegressor
from ..estimators.state import all_or_nothing
from .free_run import Stretch, tuned_for_free_run
from .records import are_several, checked_records, paired, signal
from .structure import Structure, checked_lags

_DIVERGED = 1e3  # training ranges beyond the training data
_DEFAULT: dict[str, Any] = {
    "kernel": "gaussian",
    "linear": True,
    "warp": False,
    "robust": False,
    "refine": False,
}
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
            f"The free run diverged at step {self.step}: the output is over {_DIVERGED:g} training "
            "ranges from the training data. Keep `u` within the range trained on, or refit with "
            "other lags or with `linear=False`. The run so far is this error's `partial`."
        )


class NARX(BaseEstimator):
    """`y[t] = f(y[t − lag] for y_lags, u[t − lag] for u_lags)`.

    A record is a pair of signals `u` and `y`, each (steps,) or (steps, channels). Lists of arrays
    are several records, and no lag reaches from one into another.

    Parameters
    ----------
    estimator : regressor, optional
        Models f; the default is a plain `RBFRegressor` with `linear=True`. Its columns are the lags
        of y in the order given, then the lags of u, each lag with all its channels.
    y_lags : list of int
        Each at least 1.
    u_lags : list of int
        They may include 0.
    free_run : bool or "auto"
        Whether to tune the weights for `simulate` after the one-step fit. It takes an
        `RBFRegressor` and one output. "auto" does so with the default estimator only.

    Attributes
    ----------
    estimator_ : the fitted regressor
    max_lag_ : int
    structure_ : Structure
        How the signals become the estimator's columns.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.signal import lfilter
    >>> from fastrbf import NARX
    >>> u = np.random.default_rng(0).uniform(-1, 1, 300)
    >>> y = lfilter([0, 1], [1, -0.8], np.tanh(2 * u))
    >>> model = NARX(y_lags=[1], u_lags=[1]).fit(u, y)
    >>> print(np.abs(model.simulate(u, y[:1]) - y).max() < 0.01)
    True
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        y_lags: Sequence[int],
        u_lags: Sequence[int],
        free_run: bool | Literal["auto"] = "auto",
    ) -> None:
        self.estimator = estimator
        self.y_lags = y_lags
        self.u_lags = u_lags
        self.free_run = free_run

    @property
    def max_lag_(self) -> int:
        return self.structure_.max_lag

    def _records(self, u: Any, y: Any) -> list[tuple[Array, Array]]:
        structure = self.structure_
        return checked_records(u, y, structure.max_lag, structure.labels, structure.channels)

    @all_or_nothing
    def fit(self, u: Any, y: Any) -> Self:
        """Fit the one-step predictor to one record or several."""
        y_lags = checked_lags(self.y_lags, "y_lags", 1)
        u_lags = checked_lags(self.u_lags, "u_lags", 0)
        if not y_lags + u_lags:
            raise ValueError("`y_lags` and `u_lags` are both empty. Give at least one lag.")
        first, (first_u, first_y) = max(y_lags + u_lags), paired(u, y)[0]
        labels = table_labels(first_u), table_labels(first_y)
        records = checked_records(u, y, first, labels, (None, None))
        Y = np.concatenate([y[first:] for _, y in records])
        middle, channels = Y.mean(axis=0), (records[0][0].shape[1], Y.shape[1])
        reach = _DIVERGED * (np.ptp(Y, axis=0) + 1e-9 * np.abs(middle))
        structure = Structure(
            y_lags, u_lags, channels, labels, np.ndim(first_y) == 1, middle, reach
        )
        self.structure_ = structure
        parts = [structure.regressors(u, y, first, len(y)) for u, y in records]
        estimator = RBFRegressor(**_DEFAULT) if self.estimator is None else clone(self.estimator)
        tunable = type(estimator) is RBFRegressor and Y.shape[1] == 1
        tune = self.estimator is None if is_auto(self.free_run) else flag(self.free_run, "free_run")
        if tune and not tunable and not is_auto(self.free_run):
            raise ValueError(
                "free_run=True needs an `RBFRegressor` as `estimator`, and one output."
            )
        self.estimator_ = estimator.fit(np.concatenate(parts), Y[:, 0] if Y.shape[1] == 1 else Y)
        if tune and tunable and y_lags:
            measured = [Stretch(X, y[:, 0]) for X, (_, y) in zip(parts, records, strict=True)]
            estimator.model_ = tuned_for_free_run(estimator.model_, measured, structure.feedback)
        return self

    def predict(self, u: Any, y: Any) -> Any:
        """One step ahead, as long as `y`. The first `max_lag_` values are copied from `y`."""
        check_is_fitted(self, "estimator_")
        results, first = [], self.max_lag_
        for inputs, outputs in self._records(u, y):
            ahead = self.estimator_.predict(
                self.structure_.regressors(inputs, outputs, first, len(outputs))
            )
            result = np.concatenate([outputs[:first], ahead.reshape(len(ahead), -1)])
            results.append(result[:, 0] if self.structure_.scalar else result)
        return results if are_several(u, y) else results[0]

    def score(self, u: Any, y: Any) -> float:
        """R² of the one-step predictions."""
        ahead = self.predict(u, y)
        measured = [outputs for _, outputs in self._records(u, y)]
        both = measured, ahead if are_several(u, y) else [ahead]
        truth, guess = (np.concatenate([r[self.max_lag_ :] for r in side]) for side in both)
        return r2_score(truth, guess.reshape(truth.shape))

    def simulate(self, u: ArrayLike, y_init: ArrayLike) -> Array:
        """The free run: as long as `u`, starting with `y_init`, which needs `max_lag_` values.

        Raises `DivergenceError` if the run blows up. With an `RBFRegressor` the loop is compiled.
        """
        check_is_fitted(self, "estimator_")
        outputs = self.structure_.channels[1]
        u, given = map(
            signal, (u, y_init), ("u", "y_init"), self.structure_.labels, self.structure_.channels
        )
        if len(given) >= len(u) and len(given) > self.max_lag_:
            raise ValueError(
                f"`y_init` has {len(given)} values and `u` has {len(u)} steps, which leaves "
                f"none to simulate. Pass only the first values, such as `y[:{self.max_lag_}]`."
            )
        if not self.max_lag_ <= len(given) <= len(u):
            raise ValueError(
                f"`y_init` needs at least {self.max_lag_} values (the largest lag), and `u` more "
                f"steps than that; got {len(given)} and {len(u)}."
            )
        y = np.zeros((len(u), outputs))
        y[: len(given)] = given
        result = y[:, 0] if self.structure_.scalar else y
        compiled = type(self.estimator_) is RBFRegressor
        for start in range(len(given), len(u), stride := _STRIDE if compiled else 1):
            stop = min(start + stride, len(u))
            X = self.structure_.regressors(u, y, start, stop)
            if compiled:
                self.estimator_.model_.network.free_run(X, y[:stop], self.structure_.feedback)
            else:
                y[start] = self.estimator_.predict(X)[0]
            within = (np.abs(y[start:stop] - self.structure_.middle) <= self.structure_.reach).all(
                axis=1
            )
            if not within.all():
                step = start + int(within.argmin())
                raise DivergenceError(step, result[:step])
        return result
