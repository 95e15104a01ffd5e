"""Nonlinear autoregressive models with inputs, for system identification."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from .._inputs.labels import table_labels
from .._inputs.options import flag, integer, is_auto
from .._runtime.blas import blas_threads
from .._runtime.progress import progress
from .._runtime.types import Array
from .._runtime.warning import warn
from ..estimators.regressor import RBFRegressor, checked_forgetting, holding
from ..estimators.state import all_or_nothing
from ..model.stack import first_part
from .adapting import adapted
from .baseline import with_baseline
from .feedback import loop_of
from .given import predictor_of, updated_copy, with_given_estimator
from .identifying import Identified, identified
from .judging import Judge
from .known import Known
from .lags import promising_lags
from .linearizing import linearized
from .records import are_runs, are_several, checked_records, given_input, one_step, paired, signal
from .running import predicted, simulated, whole_run
from .scope import Scope
from .spikes import without_spikes
from .stepper import Stepper
from .steps import Record, Steps, require_usable
from .structure import Lags, Structure, checked_lags, pairs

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
        Models f. By default linear models, static maps around them and general networks compete
        by their held-out errors. Its columns are the lags of y in the order given, then those of u:
        each lag with all its channels or, for lags by channel, each channel with all its lags.
    y_lags : "auto", list of int, or one list for each channel
        Each at least 1.
    u_lags : "auto", list of int, or one list for each channel
        They may include 0.
    max_lag : "auto" or int
        No lag that is found exceeds it. "auto" is a third of a typical record, and 1000 at most.
    feedthrough : bool or "auto"
        Whether `u[t]` may act on `y[t]`. "auto" denies it where the records show feedback.
    symmetry : "odd", optional
        That reversing the sign of every signal gives another run of the plant.
    bounds : (low, high), optional
        Limits that the outputs never leave. Each is a number, one for each output, or None.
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
        The measured steps that a run needs before it.
    free_run_score_ : float
        The R² of free runs on held-out stretches. It is NaN if the records are too short.
    structure_ : Structure
        How the signals become the estimator's columns. Its `blocks` hold any static maps.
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
        max_lag: int | Literal["auto"] = "auto",
        feedthrough: bool | Literal["auto"] = "auto",
        symmetry: Literal["odd"] | None = None,
        bounds: tuple[Any, Any] | None = None,
        free_run: bool | Literal["auto"] = "auto",
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.y_lags = y_lags
        self.u_lags = u_lags
        self.max_lag = max_lag
        self.feedthrough = feedthrough
        self.symmetry = symmetry
        self.bounds = bounds
        self.free_run = free_run
        self.verbose = verbose

    @property
    def y_lags_(self) -> Lags:
        return copy.deepcopy(self.structure_.y_lags)

    @property
    def u_lags_(self) -> Lags:
        return copy.deepcopy(self.structure_.input_lags)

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
            with blas_threads(1):
                records = [with_baseline(*without_spikes(*record)) for record in records]
        blank = Structure.blank(records, labels, np.ndim(first_y) == 1)
        with (
            progress(flag(self.verbose, "verbose"), "judging", "candidate") as tick,
            blas_threads(1),
        ):
            blank, scope = self._plan(records, blank)
            if is_default := tune and self.estimator is None:
                found = identified(records, blank, scope, tick)
            else:
                structure = promising_lags(Judge.of(records, blank), blank, scope, ())[0]
        if not is_default:
            estimator, band = with_given_estimator(self.estimator, records, structure, tune)
            found = Identified(estimator, structure, band)
        self.estimator_, self.structure_, self.band_, self._information = found
        return self

    @all_or_nothing
    def partial_fit(self, u: Any, y: Any, *, forgetting: float = 1.0) -> Self:
        """Take new records into the model, or `fit` if there is no model yet.

        Each new step multiplies the weight of all before it by `forgetting`. The lags and the
        band stay as they are. A record's first `max_lag_` steps only start it, so let each
        overlap the last by that many.
        """
        forgetting = checked_forgetting(forgetting)
        if not hasattr(self, "estimator_"):
            return self.fit(u, y)
        records = self._records(u, y)
        if self.estimator is None:
            records = [without_spikes(*record) for record in records]
        if self._information is None:
            steps = Steps.of(records, self.structure_)
            self.estimator_ = updated_copy(self.estimator_, steps, forgetting)
            return self
        with blas_threads(1):
            model = first_part(self.estimator_.model_)
            model, self.structure_, self._information = adapted(
                model, self.structure_, self._information, records, forgetting, self._feedthrough()
            )
        self.estimator_ = holding(clone(self.estimator_), model)
        return self

    def _feedthrough(self) -> bool | None:
        return None if is_auto(self.feedthrough) else flag(self.feedthrough, "feedthrough")

    def _plan(self, records: list[Record], blank: Structure) -> tuple[Structure, Scope]:
        """`blank` with what is known of the plant and its experiment, and the lags to search."""
        inputs, outputs = blank.channels
        y_lags = checked_lags(self.y_lags, "y_lags", 1, outputs)
        u_lags = checked_lags(self.u_lags, "u_lags", 0, inputs)
        longest = None if is_auto(self.max_lag) else integer(self.max_lag, "max_lag", 1)
        feedthrough = self._feedthrough()
        has_lag_0 = any(lag == 0 for lag, _ in pairs(u_lags or [], inputs))
        if has_lag_0 and feedthrough is False:
            raise ValueError("`u_lags` includes 0, which `feedthrough=False` denies. Drop one.")
        known = Known.checked(self.symmetry, self.bounds, blank.extent)
        if self.estimator is not None and any(known.options.values()):
            raise ValueError(
                "`symmetry` and `bounds` are for the default search. With an `estimator`, give "
                "them to that."
            )
        require_usable(records, Scope(y_lags, u_lags, least=0, longest=1, window=0).plainest(blank))

        loop = loop_of(records, blank, feedthrough)
        if loop.lacks_setpoint and not feedthrough:
            warn(
                "`u` follows exactly from `y`, as it does under feedback whose setpoint never "
                "moves. Such records show only the controller: record again with steps in the "
                "setpoint. If this is a plant without noise, pass `feedthrough=True`."
            )
        elif loop.is_closed and has_lag_0 and feedthrough is None:
            warn(
                "The records show feedback, so lag 0 in `u_lags` lets the model learn the "
                "controller. Drop it, or pass `feedthrough=True` if the plant does act at once."
            )
        least = int(loop.is_closed if feedthrough is None else not feedthrough)
        blank = replace(blank, known=replace(known, is_closed_loop=loop.is_closed))
        return blank, Scope.of(records, y_lags, u_lags, least, longest)

    def _records(self, u: Any, y: Any) -> list[Record]:
        check_is_fitted(self, "estimator_")
        structure = self.structure_
        return checked_records(u, y, structure.max_lag, structure.labels, structure.channels)

    def _ahead(self, records: list[Record], steps: int | None) -> list[Array]:
        predictor, structure = predictor_of(self.estimator_), self.structure_
        if steps is None:
            return [whole_run(predictor, structure, *record) for record in records]
        ahead = integer(steps, "steps", 1)
        return [predicted(predictor, structure, *record, ahead) for record in records]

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
            return self.structure_.shaped(run[len(held) - len(inputs) :, : start.shape[1]].copy())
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
        signals = simulated(predictor_of(self.estimator_), self.structure_, u, given)
        y = signals[:, : given.shape[1]].copy()
        if not flag(return_std, "return_std"):
            return self.structure_.shaped(y)
        std, X = np.zeros(y.shape), self.structure_.regressors(signals, len(given), len(y))
        std[len(given) :] = self.band_.around(self.estimator_, X)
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
        past = self.structure_.past(u[len(u) - self.max_lag_ :], y[len(y) - self.max_lag_ :])
        return Stepper(predictor_of(self.estimator_), self.structure_, past)

    def linearize(self, u: Any, y: Any) -> "StateSpace":
        """How small departures from these constant values behave, with a sample time of 1.

        The state is the past outputs, from the latest, then the past inputs, and then the past
        values of any hidden filter.
        """
        check_is_fitted(self, "estimator_")
        labels, channels = self.structure_.labels, self.structure_.channels
        signals = self.structure_.at_rest(*map(one_step, (u, y), "uy", labels, channels))
        return linearized(predictor_of(self.estimator_), self.structure_, signals)
