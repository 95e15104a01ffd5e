"""What the regressor and the classifier share: parameters, checks and the fitted network."""

import copy
import functools
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted, validate_data

from .._inputs.arrays import numeric, require_finite
from .._inputs.categories import Categories
from .._inputs.containers import is_dask, is_frame
from .._inputs.labels import ColumnLabels, require_aligned, table_labels
from .._inputs.options import integer, is_pair
from .._runtime.threads import taking_turns
from .._runtime.types import Array
from ..cuda import checked_device
from ..data.rows import Rows
from ..fitting.pipeline import fit_model
from ..model.model import Model
from ..model.stack import Stack, as_stack
from ..priors.symmetry import Symmetry
from ..selection.result import Selection
from .data import checked_table, checked_targets, checked_weights, lazy_array, require_known

_SMALL = 500  # rows; such a fit takes about a tenth of a second


def generator(state: Any) -> np.random.Generator:
    if isinstance(state, np.random.RandomState):
        state = state.randint(2**31 - 1)
    if not isinstance(state, np.random.Generator | None):
        integer(state, "random_state")
    return np.random.default_rng(state)


def _for_each_input(value: Any, inputs: ColumnLabels, name: str, absent: Any) -> Any:
    """One entry for each column, from those or from a dict of some of the columns' names."""
    if not isinstance(value, dict):
        return inputs.matched(value, name)
    if unknown := set(value) - set(inputs.names or ()):
        raise ValueError(
            f"`{name}` names {sorted(map(str, unknown))}, which are not columns of `X`."
        )
    return [value.get(label, absent) for label in inputs.names or ()] or None


@dataclass(kw_only=True, repr=False, eq=False)
class RBFEstimator(BaseEstimator):
    """The parameters are described in `RBFRegressor`."""

    spread: ArrayLike | Literal["auto"] = "auto"
    kernel: str = "auto"
    noise: float | Literal["auto"] = "auto"
    warp: bool | Literal["auto"] = "auto"
    robust: bool | Literal["auto"] = "auto"
    refine: bool | Literal["auto"] = "auto"
    symmetry: Symmetry | Literal["odd", "even"] | None = None
    boundary: tuple[ArrayLike, ArrayLike] | None = None
    boundary_method: Literal["smooth", "geometric"] = "smooth"
    boundary_tau: float | Literal["auto"] = "auto"
    monotonic_cst: ArrayLike | None = None
    bounds: tuple[Any, Any] | None = None
    period: Sequence[float | None] | None = None
    categorical_features: ArrayLike | Literal["from_dtype"] | None = "from_dtype"
    fit_intercept: bool = True
    linear: bool | Literal["auto"] = "auto"
    max_candidates: int | Literal["auto"] = "auto"
    device: Literal["cpu", "cuda"] = "cpu"
    random_state: int | np.random.RandomState | np.random.Generator | None = 0
    verbose: bool = False
    criterion: str = "loo"
    regularization: float | Literal["evidence"] = "evidence"
    beta: float | Literal["auto"] = "auto"
    alpha: float | Literal["auto"] = "auto"
    n_terms: int | None = None
    max_terms: int | None = None
    patience: int = 20

    def matched_parameters(
        self, inputs: ColumnLabels, outputs: ColumnLabels | None = None
    ) -> dict[str, Any]:
        """The parameters that may carry labels, in the order of these columns of `X` and `y`."""
        matched = {"spread": inputs.matched(self.spread, "spread"), "boundary": self.boundary}
        for name, absent in ("monotonic_cst", 0), ("period", None):
            matched[name] = _for_each_input(getattr(self, name), inputs, name, absent)
        if is_pair(self.boundary):
            at, values = self.boundary
            require_aligned(at, "boundary[0]", **{"boundary[1]": values})
            if is_frame(values) and outputs:
                values = outputs.matched(values, "boundary[1]")
            matched["boundary"] = inputs.matched(at, "boundary[0]"), values
        return matched

    def _numbered(self, X: Any, name: str = "X") -> Any:
        """With each level of a category as its number."""
        return X if self._categories is None else self._categories.numbered(X, name)

    def _training_data(self, X: Any, y: Any, weights: Any) -> tuple[Any, Any, Any]:
        """Checked, and not copied unless `X` has categories: blocks are converted as they are read.

        The values of `y` are left for the caller to check.
        """
        require_aligned(X, "X", y=y, sample_weight=weights)
        X = lazy_array(X, "X", (2,)) if is_dask(X) else X
        validate_data(self, X, y, skip_check_array=True)
        self._categories = Categories.of(X, self.categorical_features)
        X = checked_table(self._numbered(X), table_labels(X), self)
        self.n_features_in_ = X.shape[1]
        return X, checked_targets(y, X), checked_weights(weights, X.shape[0])

    def _fit(self, rows: Rows, X: Any, y: Any, classes: int = 0, together: bool = False) -> Self:
        """`X` and `y` are the data as they were given, for their labels. The `rows` hold a vector
        of targets as it is. With `together`, all the outputs share one network."""
        # A subclass may have an `__init__` with other parameters, so `get_params` would not do.
        parameters = {field.name: getattr(self, field.name) for field in fields(RBFEstimator)}
        parameters |= self.matched_parameters(table_labels(X), table_labels(y))
        if is_pair(boundary := parameters["boundary"]):
            parameters["boundary"] = self._numbered(boundary[0], "boundary[0]"), boundary[1]
        is_scalar, rng = rows.Y.ndim == 1, generator(self.random_state)
        rows = replace(rows, Y=rows.Y[:, None]) if is_scalar else rows
        is_small = len(rows) <= _SMALL and not any(map(is_dask, (rows.X, rows.Y, rows.weights)))
        with taking_turns() if is_small else nullcontext():
            model = fit_model(rows, self._levels, parameters, rng, classes, together)
        self._target_labels = ColumnLabels() if classes else table_labels(y)
        self.model_ = replace(model, labels=table_labels(X), scalar=is_scalar)
        return self

    @property
    def _levels(self) -> Array:
        """How many each input has. A number has none."""
        if self._categories is None:
            return np.zeros(self.n_features_in_, np.intp)
        return self._categories.counts

    @property
    def categories_(self) -> list[Array | None]:
        if self._categories is None:
            return [None] * self.model_.inputs
        return [copy.copy(levels) for levels in self._categories.levels]

    @property
    def _output(self) -> int | slice:
        """Indexes the axis of outputs, so as to drop it if the targets were a vector."""
        return 0 if self.model_.scalar else slice(None)

    @property
    def centers_(self) -> Array:
        return self.model_.centers

    @property
    def coef_(self) -> Array:
        # scikit-learn's selectors take any `coef_` for the weights of the columns, and have no hook
        # to say otherwise. Where there is none, they read `feature_importances_`.
        if sys._getframe(1).f_globals.get("__name__", "").startswith("sklearn.feature_selection."):
            raise AttributeError(
                "`coef_` weighs the nodes, not the columns. Select by `feature_importances_`."
            )
        return self.model_.coef[:, self._output]

    @property
    def intercept_(self) -> Any:
        return self.model_.affine[0, self._output]

    @property
    def linear_coef_(self) -> Array:
        return self.model_.affine[1:, self._output]

    @property
    def spread_(self) -> Array:
        return self.model_.spread

    @property
    def kernel_(self) -> str:
        return self.model_.kernel

    @property
    def noise_(self) -> Any:
        return self.model_.noise.copy()[self._output]

    @property
    def outliers_(self) -> Array:
        return self.model_.outliers.copy()

    @property
    def feature_importances_(self) -> Array:
        return self.model_.importances.copy()

    @property
    def loo_score_(self) -> float:
        return self.model_.score

    @property
    def choices_(self) -> dict[str, Any]:
        stack = as_stack(self.model_)
        if stack.scalar or hasattr(self, "classes_"):
            return copy.deepcopy(stack.parts[0].choices)
        each = [stack.parts[k].choices for k in stack.owners]
        return {key: [copy.copy(choices[key]) for choices in each] for key in each[0]}

    @property
    def selection_(self) -> Selection:
        selection = self.model_.selection
        return replace(selection, coef=selection.coef[:, self._output])

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in self.__dict__

    def _queries(self, X: Any) -> Any:
        plain = type(X) is np.ndarray and X.dtype.kind == "f" and X.size
        nameless = self.__sklearn_is_fitted__() and "feature_names_in_" not in self.__dict__
        is_ready = plain and nameless and X.shape[1:] == (self.n_features_in_,)
        if is_ready and self._categories is None:
            require_known(X, self.model_.labels)  # far faster than scikit-learn's checks
            return X
        check_is_fitted(self)
        if is_dask(X):
            X = lazy_array(X, "X", (2,))
        elif "feature_names_in_" not in self.__dict__ or not is_frame(X):  # or scikit-learn checks
            X = self.model_.labels.matched(X, "X")
        if is_frame(X):
            validate_data(self, X, reset=False, skip_check_array=True)
            return checked_table(self._numbered(X), self.model_.labels, self)
        X = checked_table(self._numbered(X), self.model_.labels, self)
        return validate_data(self, X, reset=False, skip_check_array=True)

    def _apply(self, function: Any, X: Any, *trailing: int) -> Any:
        """`function(X)` without the axis of a lone output; lazily, for a Dask array."""
        if is_dask(X):
            shape = (self.model_.outputs, *trailing)
            X = X.rechunk({1: -1})
            result = X.map_blocks(
                on_block,
                function,
                chunks=(X.chunks[0], *shape),
                new_axis=list(range(2, 1 + len(shape))) or None,
                meta=np.empty((0, *shape)),
            )
        else:
            result = function(X)
        return result[:, 0] if self.model_.scalar else result

    def _evaluator(self) -> Callable[[Array], Array]:
        """The network's values (rows, outputs), on the chosen device."""
        if self.device == "cpu":
            model = self.model_
            return model.network if isinstance(model, Model) else model
        checked_device(self.device)
        return functools.partial(_device_values, as_stack(self.model_))

    def _values(self, X: Any) -> Array:
        return self._apply(self._evaluator(), X)

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        text = str(super().__repr__(N_CHAR_MAX))
        if not self.__sklearn_is_fitted__():
            return text
        with np.printoptions(formatter={"float": "{:.3g}".format}, threshold=12):
            return f"{text}  # {len(self.centers_)} centres, spread {self.spread_}"


def _device_values(stack: Stack, X: Array) -> Array:
    from ..cuda.centers import network_values

    return stack.gathered(network_values(part.network, X) for part in stack.parts)


def on_block(X: Any, function: Callable[[Array], Array]) -> Array:
    """`function` of one block of a Dask array, checked as an array in memory is."""
    X = numeric(X, "X")
    require_finite(X, "X")
    return function(X)
