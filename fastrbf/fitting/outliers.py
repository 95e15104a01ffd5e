"""Wild targets: rows that the others cannot predict, and that their neighbours do not bear out."""

import math
from typing import cast

import numpy as np
from scipy import special
from scipy.spatial import KDTree

from .._runtime.threads import each
from .._runtime.types import Array
from .hypotheses import BLOCK, Hypothesis
from .proposals import blocks_of
from .sampling import Data
from .tuning import Tuning

_WILD = 5.5  # standard deviations: a normal error is this far out once in 26 million rows
_MATERIAL = 0.05  # of the targets' spread: a smaller error is harmless, however unlikely
_ABSURD = 1e8  # times the targets' spread
_ISOLATED = 30.0  # times the usual variance of a row's prediction
_NEIGHBORS = 6
# A neighbour bears a row out if it errs the same way, by this share of the row's error and by this
# many standard deviations.
_AGREES, _NOTABLE = 0.03, 2.5
_NORMAL_MEDIAN = 0.6745  # of the absolute value of a standard normal variable


def _errors(found: Hypothesis, blocks: list[Array], absent: Array) -> tuple[Array, Array]:
    """`Block.errors` for all the points, without those in the mask `absent`."""
    errors, variances = np.empty(found.targets.sample.Y.shape), np.empty(len(absent))
    for first in range(0, len(blocks), 16):
        some = blocks[first : first + 16]
        pairs = list(zip(found.likelihood(some).blocks, some, strict=True))
        results = each(lambda pair: pair[0].errors(np.flatnonzero(absent[pair[1]])), pairs, 1e6)
        for rows, result in zip(some, results, strict=True):
            errors[rows], variances[rows] = result
    return errors, variances


def _is_borne_out(Z: Array, suspects: Array, errors: Array, scores: Array) -> Array:
    """Whether each suspect lies on a real feature, or where all errors are large.

    Chance puts some wild rows side by side, so it takes more agreement than chance would give.
    """
    count = min(2 * _NEIGHBORS, len(Z) - 1)
    near = KDTree(Z).query(Z[suspects], 1 + count)[1][:, 1:]
    own, nearest = errors[suspects], near[:, :_NEIGHBORS]
    shares = np.einsum("sno,so->sn", errors[nearest], own) / np.square(own).sum(axis=1)[:, None]
    agrees = (shares > _AGREES) & (scores[nearest] > _NOTABLE)
    chance = special.bdtrc(
        np.arange(_NEIGHBORS), _NEIGHBORS, min(len(suspects) / len(Z) + 0.006, 1)
    )
    needed = max(2, 1 + int(np.count_nonzero(chance * len(suspects) > 0.05)))
    is_feature = np.count_nonzero(agrees, axis=1) >= needed
    for _ in range(3):  # a feature's flanks belong to it
        is_feature |= (np.isin(nearest, suspects[is_feature]) & agrees).any(axis=1)
    return is_feature | (
        scores[suspects] < _WILD * np.median(scores[near], axis=1) / _NORMAL_MEDIAN
    )


def absurd_observations(data: Data) -> Array:
    """A mask of those so far from the bulk that no process could be tuned beside them."""
    Y = data.seen.Y
    low, high = np.quantile(Y, [0.1, 0.9], axis=0, method="nearest")
    distances = np.maximum(Y - high, low - Y) * (high > low) * (len(Y) >= 20)
    is_absurd = distances > _ABSURD * (high - low)
    # A tail that leads out to them, as an exponential's does, makes them real.
    on_the_way = ~is_absurd & (distances > math.sqrt(_ABSURD) * (high - low))
    return (is_absurd & ~on_the_way.any(axis=0)).any(axis=1)


def wild_observations(data: Data, tuning: Tuning) -> tuple[Array, float]:
    """A mask over `data.seen`, and those observations' share of the squared errors."""
    found, seen = tuning.hypothesis, data.seen
    none = np.zeros(len(seen.Y), bool)
    if (
        found is None
        or tuning.is_exact
        or len(seen.Y) < 20
        or found.targets.sample.Y.shape[1] != len(cast(Array, tuning.outputs))
    ):
        return none, 0.0
    sample, place = found.targets.sample, np.argsort(cast(Array, tuning.order))[seen.point]
    Y = seen.Y[:, tuning.outputs]
    Y = Y if found.targets.mapping is None else found.targets.mapping(Y)
    # A point that was seen several times is judged by its own median, and any other by the process.
    repeated, own = sample.repeats[place] >= 2, np.zeros(Y.shape)
    for rows in np.split(
        np.flatnonzero(repeated), 1 + np.flatnonzero(np.diff(seen.point[repeated]))
    ):
        own[rows] = (
            (Y[rows] - np.median(Y[rows], axis=0)) / found.targets.units if len(rows) else 0.0
        )
    standardized = (Y - found.targets.level) / found.targets.units
    Z = found.frame.geometry(found.parameters, slice(None)).Z
    blocks, noise = blocks_of(Z, BLOCK), math.exp(found.parameters.noise)
    spread = np.subtract(*np.quantile(sample.Y, [0.9, 0.1], axis=0))

    def judged(absent: Array) -> tuple[Array, Array, Array]:
        errors, variances = _errors(found, blocks, absent)
        errors = np.where(repeated[:, None], own, errors[place])
        variances = np.where(repeated, noise / seen.weights, variances[place])
        scores = np.abs(errors) / np.sqrt(variances)[:, None]
        # Where most targets are one value, the median error is no measure of the rest.
        usual = np.maximum(
            np.median(scores, axis=0) / _NORMAL_MEDIAN, np.quantile(scores, 0.8, axis=0) / 1.3
        )
        scores = scores / (usual + 1e-100)
        is_wild = (scores > _WILD) & (np.abs(errors) > _MATERIAL * spread) & (spread > 0)
        # Far out in a heavy tail, an error that is smaller than the prediction is an ordinary one.
        predicted = np.abs(standardized - errors - np.median(sample.Y, axis=0))
        is_wild &= (predicted < spread) | (np.abs(errors) > 2 * predicted)
        # Nor can an isolated row be judged, unless it is far beyond all the other targets.
        is_isolated = variances * seen.weights > _ISOLATED * np.median(variances * seen.weights)
        is_wild &= ~is_isolated[:, None] | (np.abs(errors) > _WILD * spread)
        return errors, scores.max(axis=1), is_wild.any(axis=1)

    errors, scores, is_wild = judged(np.zeros(len(sample), bool))
    if not is_wild.any():
        return none, 0.0
    # A wild row makes its neighbours look wild too, so all are judged again without the suspects.
    errors, scores, is_wild = judged(np.isin(np.arange(len(sample)), place[is_wild]))
    if len(alone := np.flatnonzero(is_wild & ~repeated)):
        is_wild[alone] = ~_is_borne_out(Z[place], alone, errors, scores)
    for row in np.flatnonzero(is_wild & repeated):
        here = seen.point == seen.point[row]
        is_wild[row] = (
            here.sum() < 8 or scores[row] > _WILD * np.median(scores[here]) / _NORMAL_MEDIAN
        )
    return is_wild, float(np.square(scores[is_wild]).sum() / np.square(scores).sum())
