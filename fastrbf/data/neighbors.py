"""Rows that lie near each other, and rows that lie far apart. Distances are in widths."""

import numpy as np

from .._runtime.types import Array
from ..basis.centers import Centers
from ..basis.kernels import SquaredDistance

_PIECE = 2**18  # distances held at once


def drawn_order(chances: Array, rng: np.random.Generator) -> Array:
    """The order of draws without replacement, each in proportion to the `chances` that are left."""
    return np.argsort(rng.exponential(size=len(chances)) / chances)


def drawn_by_importance(
    importance: Array, count: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The numbers of about `count` rows, each kept with a chance in proportion to its `importance`;
    and weights, with a mean of about 1, that make up for those chances."""
    # A row that is sure to be kept takes no more of the others' chances.
    sure = max(len(importance) / count, 1.0) * importance.min()
    chances = np.minimum(importance * count / np.minimum(importance, sure).sum(), 1.0)
    kept = np.flatnonzero(rng.random(len(chances)) < chances)
    return kept, chances.mean() / chances[kept]


def covering(
    X: Array, scale: Array, count: int, rng: np.random.Generator, importance: Array | float = 1.0
) -> Array:
    """The numbers of `count` rows that cover `X`, in the order drawn. As in k-means++, each is
    drawn in proportion to its squared distance from those before it, times its `importance`."""
    if count >= len(X):
        return np.arange(len(X))
    points = Centers(X, scale, SquaredDistance)
    gaps, chances = np.full(len(X), 1e200), importance * np.ones(len(X))
    drawn: list[int] = []
    while len(drawn) < count:  # each round draws at least one
        cumulative = np.cumsum((gaps + 1e-200) * chances)
        draws = rng.random(min(1 + len(drawn) // 16, count - len(drawn))) * cumulative[-1]
        new = np.unique(np.searchsorted(cumulative, draws, side="right"))
        drawn += new.tolist()
        chances[new] = 0.0
        gaps = np.fmin(gaps, points.matrix(X[new]).min(axis=0))
    return np.array(drawn, np.intp)


def nearest(X: Array, queries: Array, scale: Array, count: int = 1) -> Array:
    """The numbers (queries, count) of the rows of `X` nearest to each query, sorted by number.

    All the distances are computed, which beats a tree where the inputs are many.
    """
    points, step = Centers(X, scale, SquaredDistance), 1 + _PIECE // len(X)
    found = np.empty((len(queries), count), np.intp)
    for start in range(0, len(queries), step):
        squares = points.matrix(queries[start : start + step])
        found[start : start + step] = np.argpartition(squares, count - 1)[:, :count]
    return np.sort(found)


def neighborhoods(Z: Array, size: int) -> list[Array]:
    """The rows of `Z` in groups of neighbours, of about equal sizes and none above `size`.

    As in a k-d tree, a group is split across the axis along which it is longest. That is judged
    without its outer tenths, from about `size` of its rows.
    """

    def divided(rows: Array, count: int) -> list[Array]:
        if count == 1:
            return [np.sort(rows)]
        ordered = np.sort(Z[rows[:: 1 + len(rows) // size]], axis=0)
        low, high = ordered[len(ordered) // 10], ordered[-1 - len(ordered) // 10]
        rows = rows[np.argsort(Z[rows, np.argmax(high - low)], kind="stable")]
        middle = len(rows) * (count // 2) // count
        return divided(rows[:middle], count // 2) + divided(rows[middle:], count - count // 2)

    return divided(np.arange(len(Z)), -(-len(Z) // size))
