"""An interpolant on few of the points, which misses none of the others by more than a tolerance."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.linalg import qr
from scipy.spatial import KDTree

from .._runtime.types import Array
from ..basis.centers import Centers
from ..selection.problem import Options, Problem
from ..selection.search import as_selection, search
from ..selection.stopping import Interpolation
from .polynomials import Polynomials
from .system import System

_ROWS = 2000  # that a selection starts with; those that it then misses join them
_MOST_TERMS = 700  # beyond this, selection takes over a second a round
_ROUNDS = 5
_AIM = 0.8  # of the tolerance, on the selection's own rows


def _selected(system: System, values: Array, tol: float) -> tuple[Array, Array] | None:
    """The points that forward selection picks, and its fit there; None if it takes too many.

    A few anchors determine the polynomial. A candidate is a point's kernel less the combination of
    the anchors' that cancels its moments, so every sum of candidates is an interpolant.
    """
    Q = Polynomials(system, thinnest=0.0).basis[0]
    anchors = qr(Q.T, mode="r", pivoting=True)[1][: Q.shape[1]] if Q.size else np.empty(0, np.intp)
    K = Centers(system.points, system.scale, system.kernel).matrix(system.points)
    K -= Q @ np.linalg.solve(Q[anchors], K[anchors])
    K[anchors] = 0.0
    columns = np.vstack([Q.T, K])
    problem = Problem(
        columns=columns.__getitem__,
        count=len(columns),
        targets=values.T,
        ridge=np.zeros(len(columns)),
        forced=len(anchors),
        enough=tol,
    )
    options = Options("err", regularization=0.0, alpha=0.0, max_terms=_MOST_TERMS)
    found = search(problem, options, Interpolation())
    if found.stop_reason != "exact":
        return None
    chosen = np.concatenate([anchors, found.indices[found.forced :] - len(anchors)])
    if not len(chosen):
        return np.zeros(1, np.intp), values[:1]
    return chosen, columns[np.ix_(found.indices, chosen)].T @ as_selection(found).coef


def reduce_points(
    system: System, values: Array, tol: float, misses: Callable[[Array, Array], Array]
) -> None:
    """Try interpolants of `values`, which have a range of 1, until the last one tried is good.

    `misses(rows, values)` makes one, and gives its largest error at every point. Least
    squares on selected points needs the fewest. Where even that takes very many, the worst point
    near each kept one joins them until none is missed (Rendall and Allen 2009).
    """
    count, rng = len(values), np.random.default_rng(0)
    rows = np.sort(rng.permutation(count)[:_ROWS])
    extremes = np.concatenate([system.points.argmin(axis=0), system.points.argmax(axis=0)])
    rows, tried = np.union1d(rows, extremes), None
    for _ in range(_ROUNDS):
        part = replace(system, points=system.points[rows], smoothing=np.zeros(len(rows)))
        if (found := _selected(part, values[rows], _AIM * tol)) is None:
            break
        tried = rows[found[0]]
        errors = misses(tried, found[1])
        if errors.max() <= tol:
            return
        rows = np.union1d(rows, rng.permutation(np.flatnonzero(errors > _AIM * tol))[: _ROWS // 5])
        rows = np.union1d(rows, _worst_near(system.points, tried, errors, _AIM * tol))

    kept = rows if tried is None else tried
    while (errors := misses(kept, values[kept])).max() > tol:
        errors[kept] = 0.0
        if not len(worst := _worst_near(system.points, kept, errors, tol)[: 8 + len(kept) // 4]):
            return
        kept = np.union1d(kept, worst)


def _worst_near(points: Array, kept: Array, errors: Array, tol: float) -> Array:
    """For each kept point, the worst of the missed ones that it is nearest to; the worst first."""
    missed = np.flatnonzero(errors > tol)
    missed = missed[np.argsort(-errors[missed])]
    owners = KDTree(points[kept]).query(points[missed])[1]
    return missed[np.sort(np.unique(owners, return_index=True)[1])]
