"""Sparse RBF classification."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets

from .._runtime.types import Array
from .base import RBFEstimator
from .rows import is_dask


class RBFClassifier(ClassifierMixin, RBFEstimator):
    """`RBFRegressor`'s model and parameters, fitted to +1 for a class and −1 for the rest.

    Two classes share one decision function, positive for `classes_[1]`, so a symmetry with sign −1
    exchanges them. More classes have one function each, on shared centres. `boundary` gives values
    of the decision function.
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the labels `y`. A weight of 2 is a row given twice."""
        X, labels = self._training_data(X, y)
        classes = np.asarray(np.unique(labels))
        check_classification_targets(classes if is_dask(labels) else labels)
        if len(classes) < 2:
            raise ValueError("`y` holds one class only. A classifier needs two or more.")
        settings = self._settings(self.n_features_in_)
        if len(classes) > 2 and (settings.symmetry.signs < 0).any():
            raise ValueError(
                f"A `symmetry` with sign -1 exchanges two classes, but `y` has {len(classes)}. "
                "Use signs of +1, which keep each class."
            )
        member = labels == classes[1] if len(classes) == 2 else labels[:, None] == classes
        self.classes_ = classes
        return self._fit(X, 2 * member.astype(np.int8) - 1, sample_weight, settings)

    def decision_function(self, X: ArrayLike) -> Array:
        """Scores near ±1: (n,) for two classes, and (n, classes) for more."""
        return self._values(self._queries(X))

    def predict(self, X: ArrayLike) -> Array:
        """The class with the highest score."""
        scores = self.decision_function(X)
        best: Any = (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)
        if is_dask(best):
            return best.map_blocks(self.classes_.take, dtype=self.classes_.dtype)
        return self.classes_[best]
