"""Checks that a fit makes of its data and of itself."""

import numpy as np

from .._runtime.types import Array
from ..basis.centers import Centers
from ..basis.kernels import KernelType, SquaredDistance
from ..data.sample import Sample

_WILDEST = 1e15  # times a column's spread: beside such a value, the others round to one number
_BEATEN = 3.0  # times the squared error of copying the nearest row
_NEAREST_ROWS = 1000


def refuse_wild_inputs(X: Array, rows: Array) -> None:
    """`rows` gives each row's number in the user's data."""
    low, high = np.quantile(X, [0.25, 0.75], axis=0, method="nearest")
    bulk = np.maximum(np.abs(low), np.abs(high))
    wild = (np.abs(X) / _WILDEST > bulk) & (high > low)
    if wild.any():
        i, k = np.argwhere(wild)[0]
        raise ValueError(
            f"`X` has {X[i, k]:g} in row {rows[i]} and column {k}, where half of the values lie "
            f"from {low[k]:g} to {high[k]:g}. If it stands for a missing value, remove or fill it."
        )


def refuse_unusable_spread(
    sample: Sample, fitted: Array, spread: Array, kernel: KernelType
) -> None:
    """Refuse a `spread` so far off that copying the nearest row would beat the model.

    `fitted` (n, outputs) is the model at the sample. A narrow one can match that and still be
    useless between the rows, so there the sample's mean stands for the model.
    """
    if len(sample) < 10 or not sample.deviations.any():
        return
    sizes = np.where(sample.deviations > 0, sample.deviations, np.inf)
    few = np.arange(0, len(sample), 1 + len(sample) // _NEAREST_ROWS)
    Z = (sample.X - sample.X[0]) / spread
    too_wide = np.ptp(Z, axis=0).max() < 1
    nearest, gaps = np.empty(len(few), np.intp), np.empty(len(few))
    points = Centers(Z, np.ones(len(spread)), SquaredDistance)
    for part in np.array_split(np.arange(len(few)), 1 + len(few) * len(Z) // 2**17):
        squares = points.matrix(Z[few[part]])
        squares[np.arange(len(part)), few[part]] = np.inf
        nearest[part], gaps[part] = squares.argmin(axis=1), np.sqrt(squares.min(axis=1))
    too_narrow = kernel.definite and np.quantile(gaps, 0.1) > 5
    if not (too_wide or too_narrow):
        return
    weights = np.minimum(np.minimum(sample.weights[few], sample.weights[nearest]), 1.0)
    model, copied = (
        weights @ np.square((sample.Y[few] - guess) / sizes).sum(axis=1)
        for guess in (fitted[few] if too_wide else sample.level, sample.Y[nearest])
    )
    if model > _BEATEN * copied:
        raise ValueError(
            f"`spread` = {np.array2string(spread, precision=3, threshold=6)} is far too "
            f"{'wide' if too_wide else 'narrow'} for these data: copying the nearest row would "
            "beat the model. It is in the units of `X`. Try spread='auto'."
        )
