"""Sparse RBF regression."""

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from .._inputs.arrays import finite, numeric
from .._inputs.containers import is_dask
from .._inputs.labels import ColumnLabels, require_aligned
from .._inputs.options import integer, number
from .._runtime.memory import require_memory
from .._runtime.types import Array
from .._runtime.warning import warn
from ..data.rows import Drawn, Rows, checked_block
from ..fitting.updating import faded, updated
from ..model.model import Model
from .base import RBFEstimator, generator
from .data import checked_gradients, checked_weights
from .state import all_or_nothing

_FEWEST_FIRST = 20  # rows; fewer seldom give more than a plane, which no update could bend
_FORGOTTEN = 1e-3  # a lighter row would add nothing, but would lower the typical weight
_COPIES = 3  # of the covariance and of the result, that are held at once


def checked_forgetting(forgetting: Any) -> float:
    if not 0 < (checked := number(forgetting, "forgetting") or 0.0) <= 1:
        raise ValueError(f"`forgetting` must be above 0 and at most 1; got {checked}.")
    return checked


class RBFRegressor(RegressorMixin, RBFEstimator):
    """A small RBF model, compressed from the Gaussian process that best predicts held-out rows.

    The defaults learn what they need from the data, so raw columns will do. With `spread` given,
    each "auto" below means a plain model: Gaussian nodes on rows of `X`, no maps, no trend, and
    squared error. The grey-box paper's algorithm is `alpha=0, patience=0, fit_intercept=False` with
    a given `spread`.

    Parameters
    ----------
    spread : "auto", float or (inputs,) array
        σ in `exp(-r² / (2σ²))`, in the units of the inputs. "auto" learns one for each input.
    kernel : str
        Any kernel of `basis_matrix`. "auto" picks the Gaussian or a Matérn kernel.
    noise : "auto" or float
        The targets' standard deviation, if it is known. 0 passes through them. "auto" recognises
        noise-free data too.
    warp : "auto" or bool
        Whether to map skewed inputs and targets, and turn the axes, where the data support it.
    robust : "auto" or bool
        Whether to leave out gross errors in the targets, and to winsorise noise that has heavy
        tails on both sides. "auto" does, unless `noise` is 0.
    refine : "auto" or bool
        Whether centres and widths move after selection. "auto" leaves a model that is small
        already, or nearly exact, as it is.
    symmetry : "odd", "even" or Symmetry, optional
        A symmetry that the model has exactly.
    boundary : (points, values), optional
        Values that the model takes at the given points.
    boundary_method : "smooth" or "geometric"
        "smooth" also holds near and between the points. "geometric" is the paper's node, which
        holds only exactly at them.
    boundary_tau : "auto" or float
        τ in the kernel `exp(-r² / τ)` through the boundary values.
    monotonic_cst : (inputs,) array of 1, 0 or -1, or a dict by column name, optional
        Inputs along which every output rises or falls, over the box of the training data.
    bounds : (low, high), optional
        On the predictions, everywhere. Each is a number, None, or one for each output.
    period : (inputs,) sequence of float or None, or a dict by column name, optional
        The period of each input that has one.
    categorical_features : "from_dtype", None, a mask, or a list of columns' numbers or names
        The inputs that are categories, with at most 255 levels each. "from_dtype" takes a
        DataFrame's columns of strings and of categorical dtype.
    fit_intercept : bool
        Whether to fit a constant, where the symmetry allows one.
    linear : "auto" or bool
        True makes the inputs themselves candidate terms. "auto" adds a trend if the data have one.
    max_candidates : "auto" or int
        With more distinct points than this, a pool of this many are the candidates, and the rows
        are streamed. "auto" takes every point up to 4096, and a pool of 500 or more above that.
    device : "cpu" or "cuda"
    random_state : int, RandomState, Generator or None
        Draws the rows for tuning and the pool.
    verbose : bool
        Whether to show progress bars.
    alpha : "auto" or float
        A ridge on the weights. "auto" learns the noise level, and selects terms that match a
        Gaussian process. A number selects on the targets as they are.
    criterion, regularization, beta, n_terms, max_terms, patience
        As in `forward_select`.

    Attributes
    ----------
    centers_ : (terms, inputs) array
        In the units of `X`.
    categories_ : list
        For each input, the texts of its levels, or None if it is a number. `centers_`, `model_` and
        exported C know a level by its place in that array.
    coef_ : (terms,) or (terms, outputs) array
        The weight of each centre's node. It, the intercept and the slopes act between any maps.
    intercept_ : float or (outputs,) array
    linear_coef_ : (inputs,) or (inputs, outputs) array
    spread_ : (inputs,) array
        The widths that the nodes start from; under a map, those in the middle of the data.
        If outputs were fitted apart, it has the least of theirs.
    kernel_ : str
        If outputs were fitted apart, the commonest of theirs.
    noise_ : float or (outputs,) array
        The standard deviation of a typical row's noise, in the units of `y` even if it is warped.
    outliers_ : array
        The rows of `X` that were left out as gross errors.
    feature_importances_ : (inputs,) array
        Each input's share of the variance of the predictions, interactions included.
    loo_score_ : float
        The R² of the leave-one-out predictions, in the units of `y` and with its weights, as a mean
        over the outputs. It leaves out `outliers_`, and is taken from at most 4096 points.
    choices_ : dict
        What each "auto" came to. "model" is "process" or "linear", "kernel" is a name, "warp" lists
        the transforms, and "max_candidates" counts the candidates. "noise_free", "robust",
        "refine", "linear" and "gradients" say whether the targets were taken to be exact, rows were
        dropped or winsorised, nodes have their own widths, there is a trend, and the gradients were
        used. For a 2-D `y`, each entry is a list with an item for each output.
    model_ : Model or Stack
        The fitted function, from which the other attributes are read.
    selection_ : Selection
        Its indices are the rows of `X` that the centres started from; `len(X) + k` is the linear
        term in input `k`. Its criterion is "compression" where the terms were matched to a
        Gaussian process: the path is then that process's mean squared error plus the gap from it.

    Examples
    --------
    >>> import numpy as np
    >>> from fastrbf import RBFRegressor
    >>> X = np.linspace(0, 6, 200)[:, None]
    >>> y = np.sin(X[:, 0]) + np.random.default_rng(0).normal(0, 0.1, 200)
    >>> model = RBFRegressor().fit(X, y)
    >>> mean, std = model.predict([[np.pi / 2]], return_std=True)
    >>> mean.round(1), std.round(1), len(model.centers_) < 10
    (array([1.]), array([0.1]), True)
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @all_or_nothing
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        gradients: ArrayLike | None = None,
    ) -> Self:
        """Fit `y`, (n,) or (n, outputs). A weight of 2 is a row given twice.

        The arrays may be memory-mapped, or Dask arrays. `gradients` are the slopes at the rows,
        shaped as `gradient` returns them. They and `y` are NaN where they are unknown, but each row
        must know something.
        """
        return self._fit(self._rows(X, y, sample_weight, gradients), X, y)

    def _rows(self, X: Any, y: Any, sample_weight: Any = None, gradients: Any = None) -> Rows:
        inputs, targets, weights = self._training_data(X, y, sample_weight)
        targets = targets if is_dask(targets) else numeric(targets, "y")
        slopes = checked_gradients(gradients, X, targets.shape, self._levels)
        return Rows(inputs, targets, weights, slopes)

    @all_or_nothing
    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        forgetting: float = 1.0,
    ) -> Self:
        """Update the weights of the model's nodes with more rows, or fit if there is no model.

        Each row multiplies the weight of all before it by `forgetting`, so the model remembers
        about `1 / (1 − forgetting)` rows. The nodes stay as they are, so the first rows should
        cover the inputs that are to come. No new row is dropped as an outlier.
        """
        forgetting = checked_forgetting(forgetting)
        if not self.__sklearn_is_fitted__():
            rows = self._rows(X, y, sample_weight)
            if forgetting < 1:
                fading = faded(len(rows), forgetting)
                fading[fading < _FORGOTTEN] = 0.0
                rows = replace(rows, weights=fading * (1 if rows.weights is None else rows.weights))
            count = len(rows) if rows.weights is None else int((rows.weights > 0).sum())
            if count < _FEWEST_FIRST:
                warn(
                    f"The first call of `partial_fit` chooses the nodes for good, and only {count} "
                    "rows of `X` have weight. Give it enough to show the function, and a "
                    "`forgetting` that keeps them."
                )
            return self._fit(rows, X, y)

        new = self._new_rows(X, y, sample_weight)
        self.model_ = updated(self.model_, new.X, new.Y, new.weights, forgetting)
        return self

    def _matched_targets(self, y: Any) -> Array:
        """With any named outputs in their training order."""
        return numeric(self._target_labels.matched(y, "y") if np.ndim(y) == 2 else y, "y")

    def _new_rows(self, X: Any, y: Any, weights: Any) -> Drawn:
        require_aligned(X, "X", y=y, sample_weight=weights)
        X, Y, outputs = self._queries(X), self._matched_targets(y), self.model_.outputs
        rows = X.shape[0]
        if Y.shape != (rows, outputs) and (Y.shape, outputs) != ((rows,), 1):
            raise ValueError(
                f"`y` must have {rows} rows and the {outputs} outputs of the earlier ones; got "
                f"shape {Y.shape}."
            )
        Y, weights = Y.reshape(rows, outputs), checked_weights(weights, rows)
        return checked_block(np.arange(rows), X, Y, weights, None)

    def predict(
        self,
        X: ArrayLike,
        return_std: bool = False,
        return_cov: bool = False,
        *,
        include_noise: bool = True,
    ) -> Any:
        """Predictions and, on request, their standard deviations or their covariance.

        Those are of new observations at the rows, or of the function itself if `include_noise` is
        False. The covariance is (n, n), or (n, n, outputs) for a 2-D `y`.
        """
        if return_std and return_cov:
            raise ValueError(
                "`return_std` and `return_cov` cannot both be True. The standard deviations are "
                "the roots of the covariance's diagonal."
            )
        X = self._queries(X)
        if return_cov:
            X = self._joint_queries(X, X.shape[0])
            return self._values(X), self.model_.covariance(X, include_noise)[..., self._output]
        if return_std:
            std = partial(self.model_.std, include_noise=include_noise)
            return self._values(X), self._apply(std, X)
        return self._values(X)

    def sample_y(self, X: ArrayLike, n_samples: int = 1, random_state: Any = 0) -> Array:
        """Random functions from the posterior at the rows, without the noise.

        They are (n, n_samples), or (n, outputs, n_samples) for a 2-D `y`, and have the mean and the
        covariance of `predict` with `include_noise=False`.
        """
        count, rng = integer(n_samples, "n_samples", 1), generator(random_state)
        X = self._joint_queries(self._queries(X), count)
        return self.model_.samples(X, count, rng)[:, self._output]

    def _joint_queries(self, X: Any, columns: int) -> Array:
        """In memory, if there is room for their covariance, and for a result of so many `columns`
        for each row and output."""
        rows, outputs = X.shape[0], self.model_.outputs
        require_memory(
            8.0 * _COPIES * rows * (rows + columns * outputs),
            f"The joint posterior of {rows:,} rows of `X`",
            "Pass fewer rows, or use `return_std`, which needs no such matrix.",
        )
        return finite(X, "X")

    def score(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The R² of the predictions where `y` is known, as a mean over the outputs."""
        check_is_fitted(self)
        Y = self._matched_targets(y)
        if not np.isnan(Y).any():
            return float(super().score(X, Y, sample_weight))
        weights = (
            np.ones(len(Y)) if sample_weight is None else numeric(sample_weight, "sample_weight")
        )
        Y, F = Y.reshape(len(Y), -1), np.reshape(self.predict(X), (len(Y), -1))
        scores = [
            r2_score(y[rows], f[rows], sample_weight=weights[rows])
            for y, f, rows in zip(Y.T, F.T, ~np.isnan(Y.T), strict=True)
            if rows.any()
        ]
        return float(np.mean(scores))

    def gradient(self, X: ArrayLike) -> Array:
        """The gradient of `predict`: (n, inputs), or (n, outputs, inputs) for a 2-D `y`."""
        X = self._queries(X)
        return self._apply(self.model_.gradient, X, self.n_features_in_)


def fit_one_network(estimator: RBFRegressor, X: Array, y: Array) -> RBFRegressor:
    """Fit so that all the outputs share one network, as a free run needs."""
    return estimator._fit(estimator._rows(X, y), X, y, together=True)


def holding(estimator: RBFRegressor, model: Model) -> RBFRegressor:
    """As if its fit to plain arrays had given this `model`."""
    estimator.model_, estimator.n_features_in_ = model, model.inputs
    estimator._target_labels, estimator._categories = ColumnLabels(), None
    return estimator
