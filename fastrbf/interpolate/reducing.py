"""An interpolant on few of the points, which misses none of the others by more than a tolerance."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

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

_MOST_TERMS = 800  # beyond this, selection takes over a second a round
_ROUNDS = 12
_AIM = 0.95  # of the tolerance, on the selection's own rows

Misses: TypeAlias = Callable[[Array, Array], Array]


def _anchors(system: System) -> tuple[Array, Array]:
    """An orthonormal basis of the polynomials, and as many points that determine it well."""
    Q = Polynomials(system, thinnest=0.0).basis[0]
    return Q, qr(Q.T, mode="r", pivoting=True)[1][: Q.shape[1]] if Q.size else np.empty(0, np.intp)


def _selected(system: System, values: Array, tol: float, most: int) -> tuple[Array, Array] | None:
    """The points that forward selection picks, and its fit there; None if it takes over `most`.

    A few anchors determine the polynomial. A candidate is a point's kernel less the combination of
    the anchors' that cancels its moments, so every sum of candidates is an interpolant.
    """
    Q, anchors = _anchors(system)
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
    options = Options("err", regularization=0.0, alpha=0.0, max_terms=max(most - len(anchors), 1))
    found = search(problem, options, Interpolation())
    if found.stop_reason != "exact":
        return None
    chosen = np.concatenate([anchors, found.indices[found.forced :] - len(anchors)])
    if not len(chosen):
        return np.zeros(1, np.intp), values[:1]
    return chosen, columns[np.ix_(found.indices, chosen)].T @ as_selection(found).coef


def _grown(system: System, values: Array, tol: float, misses: Misses, kept: Array) -> Array:
    """Add the worst points, a few at a time, until none is missed (Rendall and Allen 2009)."""
    while (errors := misses(kept, values[kept])).max() > tol:
        errors[kept] = 0.0
        worst = _worst_near(system.points, kept, errors, max(tol, errors.max() / 3))
        if not len(worst):
            break
        kept = np.union1d(kept, worst[: 1 + len(kept) // 12])
    return kept


def reduce_points(system: System, values: Array, tol: float, misses: Misses) -> None:
    """Try interpolants of `values`, which have a range of 1; the last one tried is the answer.

    `misses(rows, values)` makes one, and gives its largest error at every point. Adding the worst
    points finds where the data are hard to fit. Forward selection then fits just those places, by
    least squares, which often takes fewer points. Whatever it misses joins its rows.
    """
    start = np.union1d(_anchors(system)[1], np.abs(values).max(axis=1).argmax())
    spare = np.setdiff1d(np.arange(min(len(values), len(system.powers))), start)
    kept = _grown(
        system,
        values,
        tol,
        misses,
        np.union1d(start, spare[: max(len(system.powers) - len(start), 0)]),
    )
    if len(kept) > _MOST_TERMS:
        return
    rows = _grown(system, values, tol / 2, misses, kept)
    for _ in range(_ROUNDS if len(rows) <= 5 * _MOST_TERMS else 0):
        part = replace(system, points=system.points[rows], smoothing=np.zeros(len(rows)))
        if (found := _selected(part, values[rows], _AIM * tol, len(kept))) is None:
            break
        if len(found[0]) < len(system.powers):
            break
        errors = misses(rows[found[0]], found[1])
        if errors.max() <= tol:
            return
        rows = np.union1d(rows, _worst_near(system.points, rows, errors, _AIM * tol))
    misses(kept, values[kept])


def _worst_near(points: Array, kept: Array, errors: Array, tol: float) -> Array:
    """The peaks of the errors over `tol`, the worst first: at most one near each kept point, and
    none that is about as near to a worse one as to a kept one."""
    missed = np.flatnonzero(errors > tol)
    missed = missed[np.argsort(-errors[missed])]
    gaps, owners = KDTree(points[kept]).query(points[missed])
    firsts = np.sort(np.unique(owners, return_index=True)[1])
    peaks = points[missed[firsts]]
    distances, others = KDTree(peaks).query(peaks, 8)
    is_shadowed = (others < np.arange(len(peaks))[:, None]) & (distances < 2 * gaps[firsts, None])
    return missed[firsts[~is_shadowed.any(axis=1)]]
