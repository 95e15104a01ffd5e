"""An interpolant through each query's nearest points."""

import itertools
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from .._inputs.arrays import doubles
from .._runtime.blas import blas_threads
from .._runtime.compiling import compiled, require_shapes
from .._runtime.memory import require_memory
from .._runtime.simd import LANES
from .._runtime.threads import parallel
from .._runtime.types import Array, In1, In2, In3, Index2, InIndex2, Out2, Out3
from ..summation.tree import Lattice
from .dense import Dense
from .nearest import Nearest
from .polynomials import Polynomials, principal_frame
from .small import (
    evaluate_small,
    gather_points,
    set_weights,
    solve_small,
    workspace,
)
from .system import System, no_derivative, value_ranges

_PIECE = 2**17  # queries put in order at a time
_LAPACK_FROM = 200  # neighbours; from here LAPACK is faster
# Neighbours this much flatter than all the points lie on a line or a plane. The slope across it
# would be their coordinates' errors, magnified.
_THINNEST = 1e-3


@compiled
def _interpolate(
    X: In2,
    near: Index2,
    points: In2,
    values: In2,
    smoothing: In1,
    ranges: In1,
    powers: InIndex2,
    code: int,
    scale: float,
    precision: float,
    thinnest: float,
    tol: float,
    derivatives: In3,
    block: Out2,
    frame: Out2,
    matrices: Out3,
    solutions: Out2,
    out: Out3,
) -> tuple[int, float]:
    """Solve once for each run of queries with the same neighbours. `out` is (queries, derivatives,
    outputs). Returns the query that failed, or -1, and its residual."""
    count, size = near.shape[1], near.shape[1] + len(powers)
    A, M, solutions = matrices[0, :size], matrices[1, :size], solutions[: len(ranges)]
    for q in range(len(X)):
        members, same = near[q], q > 0
        for j in range(count):
            same = same and members[j] == near[q - 1, j]
        if not same:
            gather_points(points, members, block)
            principal_frame(block, count, thinnest, precision, matrices[1], frame)
            _, miss = solve_small(
                points,
                values,
                smoothing,
                members,
                powers,
                code,
                scale,
                precision,
                ranges,
                block,
                frame,
                A,
                M,
                solutions,
            )
            if not miss <= tol:
                return q, miss
            set_weights(solutions, count, block[X.shape[1] :])
        for k in range(len(derivatives)):
            evaluate_small(
                X[q], count, powers, code, scale, derivatives[k], block, frame, solutions, out[q, k]
            )
    return -1, 0.0


def _spatial_order(X: Array) -> Array:
    """An order of the rows in which near ones come together."""
    if X.shape[1] > 3:
        return KDTree(X, LANES, compact_nodes=False).indices
    low, high = np.quantile(X[:: 1 + len(X) // 200], [0.01, 0.99], axis=0)
    with np.errstate(over="ignore"):
        return np.argsort(Lattice(low, float((high - low).max()) or 1.0).keys(X))


class _Search(NamedTuple):
    """The points' `order` in the `tree`, and the thickness at which neighbours are flat."""

    order: Array
    tree: Nearest
    thinnest: float

    @classmethod
    def of(cls, system: System) -> "_Search":
        points = system.points
        if system.degree > 0:  # refuses points that all lie on one line
            _ = Polynomials(replace(system, powers=system.powers[: 1 + points.shape[1]])).basis
        sizes = np.linalg.svd(points - points.mean(axis=0), compute_uv=False)
        order = _spatial_order(points)
        return cls(order, Nearest(points[order]), _THINNEST * sizes[-1] / (sizes[0] or 1.0))


class Local:
    """A `Solver` that fits each query's `neighbors` nearest points anew."""

    def __init__(self, system: System, neighbors: int, like: "Local | None" = None) -> None:
        """`like` is one on the same points."""
        self.system, self.neighbors = system, neighbors
        what = f"A system of {neighbors:,} neighbours on each thread"
        require_memory(64.0 * neighbors**2, what, "Lower `neighbors`.")
        with blas_threads(1):  # whose threads would spin against those of the first queries
            self.search: _Search = _Search.of(system) if like is None else like.search

    def __reduce__(self) -> tuple[Any, ...]:
        return Local, (self.system, self.neighbors)  # the tree is made again

    def _near(self, X: Array, leave_out: Array | None) -> tuple[Array, Array]:
        """The queries that have neighbours, those with the same ones together; and their sorted
        neighbours. None are found where distances overflow."""
        places = self.search.tree.query(X, self.neighbors + (leave_out is not None))
        near = self.search.order[places]
        if leave_out is not None:
            kept = np.argsort(near == leave_out[:, None], axis=1, kind="stable")[:, :-1]
            near = np.take_along_axis(near, kept, axis=1)
        near.sort(axis=1)
        order = np.argsort(np.einsum("qk,qk->q", near, near))
        order = order[places[order, -1] >= 0]
        return order, near.take(order, axis=0)

    def _where(self, x: Array) -> str:
        return f" for the {self.neighbors} `neighbors` of {x.tolist()}"

    def _by_lapack(
        self, X: Array, near: Array, values: Array, ranges: Array, derivatives: Array
    ) -> Array:
        """With a dense interpolant for each neighbourhood."""
        system, out = self.system, np.empty((len(X), values.shape[1], len(derivatives)))
        starts = np.flatnonzero((near[1:] != near[:-1]).any(axis=1)) + 1
        for first, last in itertools.pairwise([0, *starts, len(X)]):
            chosen = near[first]
            part = replace(system, points=system.points[chosen], smoothing=system.smoothing[chosen])
            dense = Dense(part, self._where(X[first]), self.search.thinnest)
            solution = dense.solve(values[chosen], ranges)
            out[first:last] = dense.evaluate(X[first:last], solution, derivatives)
        return out

    def _compiled(
        self, X: Array, near: Array, values: Array, ranges: Array, derivatives: Array
    ) -> Array:
        system, out = self.system, np.empty((len(X), len(derivatives), values.shape[1]))
        data = system.points, values, system.smoothing, ranges, system.powers
        options = system.kernel.code, system.epsilon**2, system.precision, self.search.thinnest
        scratch = workspace(self.neighbors, X.shape[1], len(system.powers), values.shape[1])
        failed, miss = _interpolate(
            X, near, *data, *options, system.tol, derivatives, *scratch, out
        )
        if failed >= 0:
            raise system.residual_error(miss, self._where(X[failed]))
        return out.swapaxes(1, 2)

    def solve(self, values: Array) -> Array:
        """Each query has its own system, so the solution is the values themselves."""
        return values

    def weights(self, values: Array) -> Array:
        raise AttributeError("With `neighbors`, each query has its own `weights`.")

    def loo_residuals(self, values: Array, solution: Array, rows: Array | None = None) -> Array:
        """At these `rows`, or at all."""
        rows, points = np.arange(len(values)) if rows is None else rows, self.system.points
        others = self.evaluate(points[rows], values, no_derivative(points.shape[1]), leave_out=rows)
        return values[rows] - others[..., 0]

    def evaluate(
        self,
        X: Array,
        values: Array,
        derivatives: Array,
        ranges: Array | None = None,
        device: str = "cpu",
        leave_out: Array | None = None,
    ) -> Array:
        """`leave_out` names one point for each query to do without."""
        require_shapes(len(values) == len(self.system.points))
        ranges = value_ranges(values) if ranges is None else ranges
        out = np.full((len(X), values.shape[1], len(derivatives)), np.nan)
        size = self.neighbors + len(self.system.powers)
        is_large = self.neighbors >= _LAPACK_FROM
        interpolate = self._by_lapack if is_large else self._compiled

        def work(rows: Array, part: slice) -> None:
            rows = rows[part]
            x = doubles(X[rows])
            order, near = self._near(x, None if leave_out is None else leave_out[rows])
            if len(order):
                out[rows[order]] = interpolate(x[order], near, values, ranges, derivatives)

        with blas_threads(1) if is_large else nullcontext():
            for start in range(0, len(X), _PIECE):
                x = doubles(X[start : start + _PIECE])
                rows = np.flatnonzero(np.isfinite(x).all(axis=1))
                rows = start + (rows[_spatial_order(x[rows])] if len(rows) > 1 else rows)
                cost = 1000 + size**2 * (1 + 0.01 * size)
                parallel(partial(work, rows), len(rows), cost)
        return out
