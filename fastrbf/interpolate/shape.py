"""`epsilon` and `smoothing` that give the least leave-one-out error."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from scipy.spatial import KDTree

from .._runtime.types import Array
from ..basis.centers import Centers
from .dense import Dense
from .local import Local
from .system import System, value_ranges

_MOST_POINTS, _PATCHES = 4000, 5  # more points are judged by this many, in these groups
_LOCAL_POINTS = 1000  # left out in turn, with `neighbors`
_MOST_RESIDUAL = 1e-9  # beyond this, the residuals are partly rounding error


def _scan(score: Callable[[float], float], grid: Array) -> float:
    """The best of the grid, refined by halving the step around it."""
    scores = {float(x): score(x) for x in grid}
    step = abs(grid[1] - grid[0])
    for _ in range(3):
        best, step = min(scores, key=scores.__getitem__), step / 2
        scores |= {x: score(x) for x in (best - step, best + step)}
    return min(scores, key=scores.__getitem__)


def _patches(tree: KDTree) -> list[Array]:
    """Groups of neighbouring points. Unlike a sample, they keep the spacing, which the choice
    depends on."""
    seeds = tree.indices[np.linspace(0, tree.n, 2 * _PATCHES + 1).astype(int)[1::2]]
    return list(tree.query(tree.data[seeds], _MOST_POINTS // _PATCHES)[1])


def tuned(
    system: System, values: Array, neighbors: int | None, epsilon: bool, smoothing: bool
) -> System:
    """`system` with the best `epsilon`, `smoothing` or both."""
    points, ranges = system.points, value_ranges(values)
    extent = float(np.linalg.norm(np.ptp(points, axis=0)))
    if not extent:
        return system
    tree = KDTree(points)
    patches: list[Any] = (
        [slice(None)] if neighbors or len(points) <= _MOST_POINTS else _patches(tree)
    )
    some = np.random.default_rng(0).permutation(len(points))[:_LOCAL_POINTS]
    gaps = tree.query(points[some], min(neighbors or 4, len(points) - 1) + 1)[0]
    gap = float(np.median(gaps[gaps > 0])) if gaps.any() else extent
    extent = float(np.linalg.norm(np.ptp(points[patches[0]], axis=0)))
    like = Local(system, neighbors) if neighbors else None
    reach = extent if neighbors is None else 2 * gap

    def candidate(log_epsilon: float, log_share: float | None) -> System:
        trial = replace(system, epsilon=math.exp(log_epsilon) if epsilon else system.epsilon)
        if log_share is None:
            return trial
        size = 1.0
        if not system.kernel.definite:
            node = Centers(np.zeros((1, 1)), np.array([trial.epsilon]), system.kernel)
            size = np.abs(node.matrix(np.array([[reach / 2], [reach]]))).max()
        return replace(trial, smoothing=np.full(len(points), size * math.exp(log_share)))

    def score(log_epsilon: float, log_share: float | None) -> float:
        trial = candidate(log_epsilon, log_share)
        return sum(patch_score(trial, rows) for rows in patches)

    def patch_score(trial: System, rows: Array | slice) -> float:
        if neighbors is None:
            part = replace(trial, points=points[rows], smoothing=trial.smoothing[rows])
            dense = Dense(part, thinnest=None if len(patches) == 1 else 0.0)
            coefficients, residual = dense.attempt(values[rows], ranges)
            if residual > _MOST_RESIDUAL:
                return math.inf
            residuals = dense.loo_residuals(values[rows], coefficients)
        else:
            try:
                local = Local(replace(trial, tol=_MOST_RESIDUAL), neighbors, like)
                residuals = local.loo_residuals(values, values, some)
            except LinAlgError:
                return math.inf
        return float(np.nansum(np.square(residuals / ranges)))

    epsilons = np.arange(math.log(4 / gap), math.log(0.05 / reach), -0.7)
    shares = np.linspace(math.log(1e2), math.log(1e-14), 13)
    width, share = math.log(1 / gap), math.log(1e-3) if smoothing else None
    for narrowing in (False, True)[: 1 + (epsilon and smoothing)]:
        if epsilon:
            grid = width + np.linspace(-1.4, 1.4, 5) if narrowing else epsilons
            width = _scan(lambda x, share=share: score(x, share), grid)  # type: ignore[misc]
        if smoothing:
            share = _scan(lambda x, width=width: score(width, x), shares)  # type: ignore[misc]
    return candidate(width, share)
