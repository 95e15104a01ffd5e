"""Sparse RBF classification."""

from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from .._inputs.containers import is_dask
from .._runtime.types import Array
from ..data.rows import Rows
from ..model.stack import first_part
from .base import RBFEstimator, on_block
from .data import checked_labels
from .state import all_or_nothing

_PIECE = 2**18  # scores held at once


class RBFClassifier(ClassifierMixin, RBFEstimator):
    """`RBFRegressor`'s model and parameters, fitted to +1 for a class and −1 for the rest.

    Two classes share one decision function, positive for `classes_[1]`, so a symmetry with sign −1
    exchanges them. More classes have one function each, on shared centres. `boundary` gives values
    of the decision function. Labels are never mapped or left out as outliers.

    Attributes
    ----------
    classes_ : (classes,) array
        The others are those of `RBFRegressor`. `loo_score_` is McFadden's R², which is the share of
        a constant model's log loss that the leave-one-out probabilities save.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from fastrbf import RBFClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> RBFClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    @all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the labels `y`. A weight of 2 is a row given twice."""
        inputs, labels, sample_weight = self._training_data(X, y, sample_weight)
        if is_dask(labels):
            labels = labels.rechunk({1: -1}) if labels.ndim == 2 else labels
            dropped = [1] * (labels.ndim - 1)
            labels = labels.map_blocks(
                checked_labels, drop_axis=dropped, meta=np.empty(0, labels.dtype)
            )
        else:
            labels = checked_labels(labels)
        classes = np.asarray(np.unique(labels))
        check_classification_targets(classes if is_dask(labels) else labels)
        if len(classes) < 2:
            raise ValueError("`y` holds one class only. A classifier needs two or more.")
        member = labels == classes[1] if len(classes) == 2 else labels[:, None] == classes
        self.classes_ = classes
        return self._fit(
            Rows(inputs, 2 * member.astype(np.int8) - 1, sample_weight), X, y, len(classes)
        )

    def decision_function(self, X: ArrayLike) -> Array:
        """Scores that were fitted to ±1 and then calibrated: (n,) for two classes, and (n, classes)
        for more."""
        return self._values(self._queries(X))

    def predict_proba(self, X: ArrayLike) -> Array:
        """Each class's probability, (n, classes): a softmax of the scores, whose sharpness was
        calibrated on leave-one-out ones."""
        X = self._queries(X)
        probabilities = partial(
            _probabilities, self._evaluator(), first_part(self.model_).sharpness
        )
        if is_dask(X):
            chunks, like = (X.chunks[0], len(self.classes_)), np.empty((0, 0))
            return X.rechunk({1: -1}).map_blocks(on_block, probabilities, chunks=chunks, meta=like)
        return probabilities(X)

    def predict(self, X: ArrayLike) -> Array:
        """The class with the highest score."""
        X = self._queries(X)
        classify = partial(_best_classes, self._evaluator(), self.classes_)
        if is_dask(X):
            like = np.empty(0, self.classes_.dtype)
            return X.rechunk({1: -1}).map_blocks(on_block, classify, drop_axis=1, meta=like)
        return classify(X)


def _probabilities(scores_at: Callable[[Array], Array], sharpness: float, X: Array) -> Array:
    logits = scores_at(X)
    logits *= sharpness
    if logits.shape[1] == 1:
        logits = logits * [-0.5, 0.5]
    logits -= logits.max(axis=1, keepdims=True)
    np.exp(logits, out=logits)
    logits /= logits.sum(axis=1, keepdims=True)
    return logits


def _best_classes(scores_at: Callable[[Array], Array], classes: Array, X: Array) -> Array:
    """A block of rows at a time, as all the scores can be far larger than the answer."""
    out, step = np.empty(len(X), classes.dtype), max(1, _PIECE // len(classes))
    for start in range(0, len(X), step):
        scores = scores_at(X[start : start + step])
        best = scores.argmax(axis=1) if len(classes) > 2 else (scores[:, 0] > 0).astype(np.intp)
        out[start : start + step] = classes[best]
    return out
