"""The estimators' arrays, in memory or in Dask, made ready for scikit-learn's checks."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import column_or_1d

from .._inputs.arrays import doubles, numeric, refuse_times, require_finite
from .._inputs.containers import is_dask, is_frame, unwrapped
from .._inputs.labels import require_aligned, table_labels
from .._runtime.types import Array


def screened(value: Any, name: str) -> Any:
    """Refuse what scikit-learn would drop in silence: masks, units and the meaning of dates."""
    if value is None or sparse.issparse(value):
        return value  # scikit-learn has the words for these
    bare = unwrapped(value, name)
    if hasattr(bare, "dtype") or is_frame(bare):
        refuse_times(bare, name)
    if bare is not value and np.asarray(bare).dtype.kind == "f":
        require_finite(np.asarray(bare), name)
    return bare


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


def checked_gradients(gradients: Any, X: Any, shape: tuple[int, ...], inputs: int) -> Array | None:
    """(n, outputs, inputs), for targets of this `shape`; None if none is known."""
    if gradients is None:
        return None
    require_aligned(X, "X", gradients=gradients)
    labels = table_labels(X)
    if set(table_labels(gradients).names or ()) == set(labels.names or ()):
        gradients = labels.matched(
            gradients, "gradients"
        )  # other names, such as df/dx, go by place
    slopes = numeric(gradients, "gradients")
    if slopes.shape != (*shape, inputs) and (slopes.shape, inputs) != (shape, 1):
        raise ValueError(
            f"`gradients` must have shape {(*shape, inputs)}: that of `y`, and then the inputs. "
            f"Got {slopes.shape}. Mark unknown slopes with NaN."
        )
    if np.isinf(slopes).any():
        raise ValueError("`gradients` has infinite entries. Mark unknown slopes with NaN.")
    return None if np.isnan(slopes).all() else doubles(slopes).reshape(shape[0], -1, inputs)
