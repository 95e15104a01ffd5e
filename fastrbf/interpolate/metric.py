"""Anisotropy: with `r = ‖E (x − c)‖`, the interpolant is isotropic in the coordinates `E x`."""

from typing import Any

import numpy as np

from .._inputs.arrays import doubles, finite
from .._inputs.options import number
from .._runtime.types import Array


def checked_epsilon(epsilon: Any, inputs: int) -> tuple[float, Array | None]:
    """One number and no `metric`; or 1, and the metric: a scale for each axis, or the matrix E."""
    array = finite(epsilon, "epsilon")
    if array.size == 1:
        number(width := abs(array.item()), "epsilon", positive=True)
        return width, None
    if array.shape not in ((inputs,), (inputs, inputs)):
        raise ValueError(
            f"`epsilon` must be one number, {inputs} of them (one for each axis), a matrix of "
            f"shape ({inputs}, {inputs}), or 'auto'; got shape {array.shape}."
        )
    if is_singular(array):
        raise ValueError(
            "`epsilon` has a zero, or is a singular matrix, so distances would ignore a direction. "
            "Drop that coordinate from `y` instead."
        )
    return 1.0, array.copy()


def is_singular(metric: Array) -> bool:
    matrix = np.diag(metric) if metric.ndim == 1 else metric
    sizes = np.abs(matrix).max(axis=0)
    return bool(not sizes.all() or np.linalg.matrix_rank(matrix / sizes) < len(matrix))


def stretched(X: Array, metric: Array | None) -> Array:
    """Points or directions, along the last axis, in the coordinates of the metric."""
    if metric is None:
        return X
    with np.errstate(invalid="ignore"):
        return doubles(X * metric if metric.ndim == 1 else np.einsum("...k,jk->...j", X, metric))
