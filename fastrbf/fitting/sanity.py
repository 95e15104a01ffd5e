"""Checks that a fit makes of its data and of itself."""

import numpy as np

from .._runtime.types import Array
from ..basis.kernels import KernelType
from ..data.neighbors import nearest
from ..data.rows import Drawn
from ..data.sample import Sample
from ..data.scales import deviations, reciprocals
from ..model.model import Model

_HUGE = 1e15  # times a column's spread: beside such a value, the others round to one number
_FURTHEST = 1e3  # times a column's range: a cubic node is then 1e9 times its usual size
_BEATEN = 3.0  # times the squared error of copying the nearest row
_NEAREST_ROWS = 1000
_TRUSTED = 0.9, 20  # the R² and the rows from which values alone tell the sign and size of slopes


def refuse_huge_inputs(X: Array, rows: Array) -> None:
    """`rows` gives each row's number in the user's data."""
    low, high = np.quantile(X, [0.25, 0.75], axis=0, method="nearest")
    bulk = np.maximum(np.abs(low), np.abs(high))
    wild = (np.abs(X) / _HUGE > bulk) & (high > low)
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
    few = np.arange(0, len(sample), 1 + len(sample) // _NEAREST_ROWS)
    Z = (sample.X - sample.X[0]) / spread
    too_wide = np.ptp(Z, axis=0).max() < 1
    pairs = nearest(Z, Z[few], np.ones(len(spread)), 2)  # each row, and the nearest other one
    other = np.where(pairs[:, 0] == few, pairs[:, 1], pairs[:, 0])
    gaps = np.linalg.norm(Z[few] - Z[other], axis=1)
    too_narrow = kernel.definite and np.quantile(gaps, 0.1) > 5
    if not (too_wide or too_narrow):
        return
    weights = np.minimum(np.minimum(sample.weights[few], sample.weights[other]), 1.0)
    model, copied = (
        weights @ np.square((sample.Y[few] - guess) * reciprocals(sample.deviations)).sum(axis=1)
        for guess in (fitted[few] if too_wide else sample.level, sample.Y[other])
    )
    if model > _BEATEN * copied:
        raise ValueError(
            f"`spread` = {np.array2string(spread, precision=3, threshold=6)} is far too "
            f"{'wide' if too_wide else 'narrow'} for these data: copying the nearest row would "
            "beat the model. It is in the units of `X`. Try spread='auto'."
        )


def reach_of(X: Array, kernel: KernelType) -> Array | None:
    """The box (2, inputs) in which nodes that grow with distance leave the other rows their digits;
    None for nodes that decay."""
    if kernel.definite:
        return None
    low, high = np.quantile(X, [0.05, 0.95], axis=0, method="nearest")
    margin = np.where(high > low, _FURTHEST * (high - low), np.inf)
    return np.array([low - margin, high + margin])


def refuse_outside(drawn: Drawn, box: Array) -> None:
    if (outside := ((box[0] > drawn.X) | (box[1] < drawn.X)) & (drawn.weights > 0)[:, None]).any():
        i, k = np.argwhere(outside)[0]
        raise ValueError(
            f"`X` has {drawn.X[i, k]:g} in row {drawn.numbers[i]} and column {k}, so far from the "
            "rest that a `kernel` that grows with distance would fit nothing else. Remove the row, "
            "or use kernel='auto'."
        )


def refuse_contradiction(model: Model, drawn: Drawn, outputs: Array, steps: Array) -> None:
    """Refuse gradients that are a wrong multiple of the slopes that the values show.

    The fit has then followed the values. The given slopes of its `outputs` are compared with
    its own, both over the `steps` (inputs,). Nearly all must be wrong in the same way,
    which those of a step, and those that are merely noisy, are not.
    """
    is_trusted = model.score >= _TRUSTED[0] and len(drawn.X) >= _TRUSTED[1]
    if not (drawn.gradients.size and is_trusted and deviations(drawn.Y[:, outputs]).all()):
        return
    few = drawn.take(slice(None, None, 1 + len(drawn.X) // _NEAREST_ROWS))
    for k, slopes in zip(outputs, model.gradient(few.X).swapaxes(0, 1), strict=True):
        own, given = slopes * steps, few.gradients[:, k] * steps
        # The model's slopes are trusted where they are a fair part of the targets' deviation.
        is_large = (np.abs(own) > 0.3 * deviations(few.Y[:, [k]])) & ~np.isnan(given)
        ratios = given[is_large] / own[is_large]
        is_widespread = is_large.any(axis=1).mean() > 0.5
        if is_widespread and max(np.mean(ratios < 0.3), np.mean(ratios > 3)) > 0.9:
            factor = np.median(ratios)
            raise ValueError(
                f"`gradients` contradict `y`: they are {factor:.2g} times the slopes that the "
                "values show. Check their signs, units and column order, and mark unknown ones "
                "with NaN."
            )
