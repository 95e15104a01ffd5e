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
from .._inputs.containers import is_dask, is_frame
from .._inputs.labels import ColumnLabels, require_aligned, table_labels
from .._inputs.options import integer
from .._runtime.threads import taking_turns
from .._runtime.types import Array
from ..cuda import checked_device
from ..data.rows import Rows
from ..fitting.pipeline import fit_model
from ..model.model import Model
from ..model.stack import Stack, as_stack
from ..priors.symmetry import Symmetry
from ..selection.result import Selection
from .data import checked_weights, lazy_array, screened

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
        if isinstance(self.boundary, tuple | list) and len(self.boundary) == 2:
            at, values = self.boundary
            require_aligned(at, "boundary[0]", **{"boundary[1]": values})
            if is_frame(values) and outputs:
                values = outputs.matched(values, "boundary[1]")
            matched["boundary"] = inputs.matched(at, "boundary[0]"), values
        return matched

    def _training_data(self, X: Any, y: Any, weights: Any, **checks: Any) -> tuple[Any, Any, Any]:
        """Checked, and not copied: blocks are converted as they are read."""
        require_aligned(X, "X", y=y, sample_weight=weights)
        if not is_dask(X):
            X, y = validate_data(self, screened(X, "X"), screened(y, "y"), **checks)
        else:
            X = lazy_array(X, "X", (2,))
            y = lazy_array(y if is_dask(y) else np.asarray(screened(y, "y")), "y", (1, 2))
            if not 0 < X.shape[0] == y.shape[0] or 0 in X.shape + y.shape:
                raise ValueError(
                    f"`X` and `y` need data in the same rows, but have {X.shape} and {y.shape}."
                )
            validate_data(self, X, y, skip_check_array=True)
        return X, y, checked_weights(weights, X.shape[0])

    def _fit(self, rows: Rows, X: Any, y: Any, classes: int = 0, together: bool = False) -> Self:
        """`X` and `y` are the data as they were given, for their labels. The `rows` hold a vector
        of targets as it is. With `together`, all the outputs share one network."""
        # A subclass may have an `__init__` with other parameters, so `get_params` would not do.
        parameters = {field.name: getattr(self, field.name) for field in fields(RBFEstimator)}
        parameters |= self.matched_parameters(table_labels(X), table_labels(y))
        is_scalar = rows.Y.ndim == 1
        rows = replace(rows, Y=rows.Y[:, None]) if is_scalar else rows
        is_small = len(rows) <= _SMALL and not any(map(is_dask, (rows.X, rows.Y, rows.weights)))
        with taking_turns() if is_small else nullcontext():
            model = fit_model(rows, parameters, generator(self.random_state), classes, together)
        self.model_ = replace(model, labels=table_labels(X), scalar=is_scalar)
        return self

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
        if plain and nameless and X.shape[1:] == (self.n_features_in_,):
            require_finite(X, "X")  # scikit-learn's checks take far longer than a short prediction
            return X
        check_is_fitted(self)
        if is_dask(X):
            return validate_data(self, lazy_array(X, "X", (2,)), reset=False, skip_check_array=True)
        if "feature_names_in_" not in self.__dict__ or not is_frame(X):  # or scikit-learn checks
            X = self.model_.labels.matched(X, "X")
        return validate_data(self, screened(X, "X"), reset=False)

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
