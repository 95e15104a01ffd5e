"""Points at which a small model is matched to a teacher: the rows, and others between them."""

import numpy as np

from .._runtime.types import Array
from ..basis.centers import Centers
from ..basis.kernels import SquaredDistance
from .hypotheses import BLOCK
from .sampling import Data

_MOST_ROWS = 8192
ENOUGH_ROWS = 3000  # with this many, no points are added between them
_NEIGHBORS = 16  # among which those points lie


def _between(Z: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Points scattered among each row's neighbours, and a little beyond; and the row of each."""
    rows = np.resize(rng.permutation(len(Z)), count)
    distinct, place = np.unique(rows, return_inverse=True)
    others = Z[rng.permutation(len(Z))[:1024]]
    squares, k = (
        Centers(others, np.ones(Z.shape[1]), SquaredDistance),
        min(_NEIGHBORS, len(others) - 1),
    )
    parts = np.array_split(Z[distinct], 1 + count // 256)
    near = np.concatenate(
        [np.sort(np.argpartition(squares.matrix(part), k)[:, : k + 1]) for part in parts]
    )
    a, b = (others[near[place, rng.integers(0, k + 1, count)]] for _ in range(2))
    along, across = rng.uniform(-0.25, 1.0, (count, 1)), rng.uniform(-1, 1, (count, 1))
    return Z[rows] + along * (a - Z[rows]) + across * (b - a), rows


def matching_points(
    data: Data, rare: Array, spread: Array, rng: np.random.Generator
) -> tuple[Array, Array, Array]:
    """Where to match the process, with what weights, and the numbers of those that are rows."""
    which = np.union1d(rng.permutation(len(data.sample))[:_MOST_ROWS], rare)
    sample = data.sample[which]
    X, weights = sample.X, sample.weights
    weights[np.isin(which, rare)] *= max(len(X) / BLOCK, 1.0)  # or no node would heed them
    if (count := min(max(2 * len(X), 600), ENOUGH_ROWS - len(X))) > 0:
        Z, rows = _between((X - X[0]) / spread, count, rng)
        X, weights = (
            np.vstack([X, X[0] + Z * spread]),
            np.append(weights, np.minimum(weights[rows], 1.0)),
        )
    return X, weights / weights.mean(), sample.rows
