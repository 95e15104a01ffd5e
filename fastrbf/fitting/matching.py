"""Points at which a small model is matched to a teacher: the rows, and others between them."""

import numpy as np

from .._inputs.rounding import first_twins
from .._runtime.types import Array
from ..data.neighbors import drawn_by_importance, nearest
from ..data.sample import Sample
from ..data.scales import input_scales

_MOST_ROWS = 8192
ENOUGH_ROWS = 3000  # with this many, no points are added between them
_FEWEST_BETWEEN = 600
_SHARE_AT_NO_LEVEL = 0.15  # of those, which show what to predict for a new level
_SITE = 1e-3  # of a width; no node tells closer points apart
_NEIGHBORS = 16  # among which those points lie


def between(X: Array, spread: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Points scattered among each row's neighbours, and a little beyond; and the row of each."""
    rows = np.resize(rng.permutation(len(X)), count)
    distinct, place = np.unique(rows, return_inverse=True)
    others = X[rng.permutation(len(X))[:1024]]
    # A site's other readings are no neighbours, or no point would lie between sites.
    radius = _SITE * np.minimum(spread, input_scales(X))
    others = others[np.unique(first_twins(others, radius))]
    near = nearest(others, X[distinct], 1 / spread, min(_NEIGHBORS + 1, len(others)))
    a, b = (others[near[place, rng.integers(0, near.shape[1], count)]] for _ in range(2))
    along, across = rng.uniform(-0.25, 1.0, (count, 1)), rng.uniform(-1, 1, (count, 1))
    return X[rows] + along * (a - X[rows]) + across * (b - a), rows


def _at_levels(Z: Array, categories: Array, rng: np.random.Generator) -> Array:
    """The points with each category at its nearest level or, now and then, at none."""
    Z, first = Z.copy(), Z.shape[1] - len(categories)
    for category in np.unique(categories):
        own = first + np.flatnonzero(categories == category)
        is_none = rng.random(len(Z)) < _SHARE_AT_NO_LEVEL / (1 + categories[-1])
        Z[:, own] = np.eye(len(own))[np.where(is_none, 0, Z[:, own].argmax(axis=1))]
    return Z


def matching_points(
    sample: Sample, importance: Array, spread: Array, categories: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The points and their weights. Matched at the rows alone, a model could bend to those.

    Of a large sample, points are kept in proportion to their `importance`, and weighted to make up
    for that. `categories` is as in `Space`.
    """
    weights, importance = (sample.at_locations(array) for array in (sample.weights, importance))
    kept, factors = drawn_by_importance(importance * np.maximum(weights, 1.0), _MOST_ROWS, rng)
    X, weights = sample.locations[kept], weights[kept] * factors
    count = min(max(2 * len(X), _FEWEST_BETWEEN), ENOUGH_ROWS - len(X))
    if (count := max(count, _FEWEST_BETWEEN) if len(categories) else count) > 0:
        more, rows = between(X, spread, count, rng)
        X = np.vstack([X, _at_levels(more, categories, rng)])
        weights = np.append(weights, np.minimum(weights[rows], 1.0))
    return X, weights
