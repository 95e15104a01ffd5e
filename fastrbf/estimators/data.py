"""The estimators' arrays, in memory or in Dask, made ready for scikit-learn's checks."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, column_or_1d

from .._inputs.arrays import doubles, first_non_finite, numeric, refuse_times
from .._inputs.categories import refuse_text
from .._inputs.containers import is_dask, is_frame, unwrapped
from .._inputs.labels import ColumnLabels, require_aligned, table_labels
from .._runtime.types import Array


def screened(value: Any, name: str) -> Any:
    """Refuse what scikit-learn would drop in silence: masks, units and the meaning of dates."""
    if value is None or sparse.issparse(value):
        return value  # scikit-learn has the words for these
    bare = unwrapped(value, name)
    if hasattr(bare, "dtype") or is_frame(bare):
        refuse_times(bare, name)
    return bare


def require_known(X: Array, labels: ColumnLabels) -> None:
    """Refuse a table with entries that are not finite."""
    if (place := first_non_finite(X)) is not None:
        row, column = place
        raise ValueError(
            f"`X` has NaN, infinite or masked entries, the first in row {row} of column "
            f"{labels.names[column] if labels.names else column!r}. Remove those rows, or fill "
            "them by scikit-learn's `SimpleImputer` in a pipeline."
        )


def checked_table(X: Any, labels: ColumnLabels, estimator: Any) -> Any:
    """`X` as finite numbers. A Dask array's blocks are checked as they are read."""
    if is_dask(X):
        return X
    X = screened(X, "X")
    refuse_text(X)
    X = check_array(X, ensure_all_finite=False, estimator=estimator, input_name="X")
    require_known(X, labels)
    return X


def checked_targets(y: Any, X: Any) -> Any:
    """With one or two axes, and a row for each of the table `X`'s. It may be lazy if that is."""
    if not (is_dask(X) and is_dask(y)):
        y = screened(y, "y")
        y = check_array(y, dtype=None, ensure_all_finite=False, ensure_2d=False, input_name="y")
    y = lazy_array(y, "y", (1, 2))
    if X.shape[0] != y.shape[0] or 0 in X.shape + y.shape:
        raise ValueError(
            f"`X` and `y` need data in the same rows, but have {X.shape} and {y.shape}."
        )
    return y


def lazy_array(array: Any, name: str, ndims: tuple[int, ...]) -> Any:
    """With a known shape. Its blocks are checked as they are read."""
    if not hasattr(array, "dtype") or hasattr(array, "to_dask_array"):
        raise ValueError(f"`{name}` is a Dask frame. Pass `{name}.to_dask_array(lengths=True)`.")
    if array.ndim not in ndims:
        raise ValueError(
            f"`{name}` must have {' or '.join(map(str, ndims))} axes; got shape {array.shape}."
        )
    return array.compute_chunk_sizes() if np.isnan(array.shape).any() else array


def checked_weights(weights: Any, rows: int) -> Any:
    """`sample_weight` as a vector, or None."""
    if weights is None:
        return None
    weights = weights if is_dask(weights) else numeric(weights, "sample_weight")
    weights = np.full(rows, weights) if weights.ndim == 0 else weights
    if (weights := lazy_array(weights, "sample_weight", (1,))).shape != (rows,):
        raise ValueError(f"`sample_weight` must have shape {(rows,)}; got {weights.shape}.")
    return weights


def checked_labels(labels: Any) -> Array:
    """Class labels, or one block of them, as a vector with none missing."""
    labels = column_or_1d(unwrapped(labels, "y"), warn=True)
    if labels.dtype.kind in "fO" and any(map(np.any, (labels != labels, labels == np.inf))):
        raise ValueError("`y` has NaN, infinite or masked labels. Remove those rows.")
    return labels


def checked_gradients(
    gradients: Any, X: Any, shape: tuple[int, ...], levels: Array
) -> Array | None:
    """(n, outputs, inputs), for targets of this `shape`; None if none is known. An input that has
    `levels` has no slope, so its entries are unknown."""
    if gradients is None:
        return None
    require_aligned(X, "X", gradients=gradients)
    labels = table_labels(X)
    if set(table_labels(gradients).names or ()) == set(labels.names or ()):
        gradients = labels.matched(
            gradients, "gradients"
        )  # other names, such as df/dx, go by place
    slopes, inputs = numeric(gradients, "gradients"), len(levels)
    if slopes.shape != (*shape, inputs) and (slopes.shape, inputs) != (shape, 1):
        raise ValueError(
            f"`gradients` must have shape {(*shape, inputs)}: that of `y`, and then the inputs. "
            f"Got {slopes.shape}. Mark unknown slopes with NaN."
        )
    if np.isinf(slopes).any():
        raise ValueError("`gradients` has infinite entries. Mark unknown slopes with NaN.")
    slopes = doubles(slopes).reshape(shape[0], -1, inputs)
    slopes = np.where(levels, np.nan, slopes) if levels.any() else slopes
    return None if np.isnan(slopes).all() else slopes
