"""Nonlinear autoregressive models with inputs, for system identification."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from .._inputs.labels import table_labels
from .._inputs.options import flag, integer, is_auto
from .._runtime.blas import blas_threads
from .._runtime.progress import progress
from .._runtime.types import Array
from ..estimators.regressor import RBFRegressor
from ..estimators.state import all_or_nothing
from ..network.network import Network
from .identifying import best_simulator, predictor_of, with_given_estimator
from .lags import promising_lags
from .linearizing import difference_slopes, state_space
from .records import are_runs, are_several, checked_records, given_input, one_step, paired, signal
from .running import predicted, simulated
from .spikes import without_spikes
from .stepper import Stepper
from .steps import Record, require_usable
from .structure import Lags, Structure, checked_lags

if TYPE_CHECKING:
    from scipy.signal import StateSpace

GivenLags: TypeAlias = Sequence[int] | Sequence[Sequence[int]] | Literal["auto"]

_SETTLING = 500  # steps at a constant input, before a run that has no measured start


class NARX(BaseEstimator):
    """`y[t] = f(y[t − lag] for y_lags, u[t − lag] for u_lags)`.

    A record is a pair of signals `u` and `y`, each (steps,) or (steps, channels). NaN marks a gap,
    and `u` is None for a series with no input. Lists of arrays are several records, and no lag
    reaches from one into another.

    Parameters
    ----------
    estimator : regressor, optional
        Models f. By default a linear model and several networks compete by their held-out free
        runs. Its columns are the lags of y in the order given, then those of u: each lag with all
        its channels or, for lags given by channel, each channel with all its lags.
    y_lags : "auto", list of int, or one list for each channel
        Each at least 1.
    u_lags : "auto", list of int, or one list for each channel
        They may include 0.
    free_run : bool or "auto"
        Whether to fit for `simulate`, and not for one step ahead. An `estimator` must then be an
        `RBFRegressor`, whose weights are tuned. "auto" does so unless an `estimator` is given.
    verbose : bool
        Whether to show a progress bar.

    Attributes
    ----------
    estimator_ : the fitted regressor
    y_lags_, u_lags_ : list
    max_lag_ : int
    free_run_score_ : float
        The R² of free runs on held-out stretches. It is NaN if the records are too short.
    structure_ : Structure
        How the signals become the estimator's columns.
    band_ : Band
        The errors of the held-out runs.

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
        y_lags: GivenLags = "auto",
        u_lags: GivenLags = "auto",
        free_run: bool | Literal["auto"] = "auto",
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.y_lags = y_lags
        self.u_lags = u_lags
        self.free_run = free_run
        self.verbose = verbose

    @property
    def y_lags_(self) -> Lags:
        return copy.deepcopy(self.structure_.y_lags)

    @property
    def u_lags_(self) -> Lags:
        return copy.deepcopy(self.structure_.u_lags)

    @property
    def max_lag_(self) -> int:
        return self.structure_.max_lag

    @property
    def free_run_score_(self) -> float:
        return self.band_.score

    @all_or_nothing
    def fit(self, u: Any, y: Any) -> Self:
        """Fit to one record or several."""
        tune = self.estimator is None if is_auto(self.free_run) else flag(self.free_run, "free_run")
        if tune and self.estimator is not None and type(self.estimator) is not RBFRegressor:
            raise ValueError("free_run=True needs an `RBFRegressor` as `estimator`, or none.")
        first_u, first_y = paired(u, y)[0]
        labels = table_labels(first_u), table_labels(first_y)
        records = checked_records(u, y, 0, labels, (None, None))
        if self.estimator is None:
            records = [without_spikes(*record) for record in records]
        blank = Structure.blank(records, labels, np.ndim(first_y) == 1)
        y_lags = checked_lags(self.y_lags, "y_lags", 1, blank.channels[1])
        u_lags = checked_lags(self.u_lags, "u_lags", 0, blank.channels[0])
        plainest = blank.with_lags(
            [1] if y_lags is None else y_lags, [0] if u_lags is None else u_lags
        )
        require_usable(records, plainest)

        with progress(flag(self.verbose, "verbose"), "judging", "candidate") as tick:
            structures = [plainest]
            if y_lags is None or u_lags is None:
                with blas_threads(1):
                    structures = promising_lags(records, plainest, y_lags, u_lags, tick)
            if tune and self.estimator is None:
                with blas_threads(1):
                    found = best_simulator(records, structures, tick)
            else:
                found = with_given_estimator(self.estimator, records, structures[0], tune)
        self.estimator_, self.structure_, self.band_ = found
        return self

    def _records(self, u: Any, y: Any) -> list[Record]:
        check_is_fitted(self, "estimator_")
        structure = self.structure_
        return checked_records(u, y, structure.max_lag, structure.labels, structure.channels)

    def _ahead(self, records: list[Record], steps: int | None) -> list[Array]:
        ahead = None if steps is None else integer(steps, "steps", 1)
        predictor = predictor_of(self.estimator_)
        return [predicted(predictor, self.structure_, *record, ahead) for record in records]

    def predict(self, u: Any, y: Any = None, steps: int | None = 1) -> Any:
        """Each output from those measured `steps` before it, or with None the free run.

        It is as long as `y`, and copies its first `max_lag_` values. Without `y`, as
        scikit-learn's scorers call it, it is the free run from rest at the first input.
        """
        if y is None:
            if u is None:
                raise ValueError("`u` and `y` are both None. Pass the measured `y`.")
            inputs = self._inputs(u)
            held = np.concatenate(
                [np.repeat(inputs[:1], self.max_lag_ + _SETTLING, axis=0), inputs]
            )
            start = np.tile(self.structure_.middle, (self.max_lag_, 1))
            run = simulated(predictor_of(self.estimator_), self.structure_, held, start)
            return self.structure_.shaped(run[len(held) - len(inputs) :])
        results = [self.structure_.shaped(Y) for Y in self._ahead(self._records(u, y), steps)]
        return results if are_several(u, y) else results[0]

    def score(self, u: Any, y: Any, steps: int | None = 1) -> float:
        """R² of `predict`. A model is good for `simulate` only if `steps=None` scores well."""
        records = self._records(u, y)
        both = [outputs for _, outputs in records], self._ahead(records, steps)
        truth, guess = (np.concatenate([r[self.max_lag_ :] for r in side]) for side in both)
        known = ~np.isnan(truth + guess).any(axis=1)
        return r2_score(truth[known], guess[known])

    def _inputs(self, u: Any) -> Array:
        check_is_fitted(self, "estimator_")
        if not self.structure_.channels[0] and np.ndim(u) == 0:
            return np.empty((integer(u, "u", 0), 0))
        return signal(given_input(u), "u", self.structure_.labels[0], self.structure_.channels[0])

    def _outputs(self, y: Any, name: str) -> Array:
        return signal(y, name, self.structure_.labels[1], self.structure_.channels[1])

    def simulate(self, u: Any, y_init: Any, return_std: bool = False) -> Any:
        """The free run: as long as `u`, starting with `y_init`, which needs `max_lag_` values.

        With no input, `u` is the number of steps. Lists of records give a list of runs. With
        `return_std`, also returns the standard deviation of a measured output about the run.
        Raises `DivergenceError` if the run blows up.
        """
        check_is_fitted(self, "estimator_")
        if are_runs(u, y_init, self.structure_.channels):
            runs = [self.simulate(*record, return_std) for record in zip(u, y_init, strict=True)]
            return tuple(map(list, zip(*runs, strict=True))) if return_std else runs
        u, given = self._inputs(u), self._outputs(y_init, "y_init")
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
        y = simulated(predictor_of(self.estimator_), self.structure_, u, given)
        if not flag(return_std, "return_std"):
            return self.structure_.shaped(y)
        std = np.zeros(y.shape)
        std[len(given) :] = self.band_.around(
            self.estimator_, self.structure_.regressors(u, y, len(given), len(y))
        )
        return self.structure_.shaped(y), self.structure_.shaped(std)

    def stepper(self, u_past: Any, y_past: Any) -> Stepper:
        """An object whose `step(u)` gives the next output, as `simulate` would.

        `u_past` and `y_past` end at the step before, and have at least `max_lag_` values.
        """
        check_is_fitted(self, "estimator_")
        y = self._outputs(y_past, "y_past")
        u = self._inputs(u_past if self.structure_.channels[0] else len(y))
        if min(len(u), len(y)) < self.max_lag_:
            raise ValueError(
                f"`u_past` and `y_past` need at least {self.max_lag_} values (the largest lag); "
                f"got {len(u)} and {len(y)}."
            )
        return Stepper(predictor_of(self.estimator_), self.structure_, u, y)

    def linearize(self, u: Any, y: Any) -> "StateSpace":
        """How small departures from these constant values behave, with a sample time of 1.

        The state is the past outputs, from the latest, and then the past inputs.
        """
        from scipy.signal import StateSpace

        check_is_fitted(self, "estimator_")
        labels, channels = self.structure_.labels, self.structure_.channels
        inputs, outputs = map(one_step, (u, y), "uy", labels, channels)
        x = np.append(outputs, inputs)[self.structure_.sources[:, 1]]
        predictor = predictor_of(self.estimator_)
        if isinstance(predictor, Network):
            slopes = predictor.gradient(x[None])[0]
        else:
            slopes = difference_slopes(predictor, x)
        return StateSpace(*state_space(slopes, self.structure_), dt=1)
