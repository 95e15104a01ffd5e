"""An interpolant through each query's nearest points."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from .._inputs.arrays import doubles
from .._runtime.compiling import compiled, inline, require_shapes
from .._runtime.memory import require_memory
from .._runtime.simd import (
    LANES,
    WIDE,
    aligned_zeros,
    load_whole,
    round_up,
    splat,
    store,
    store_whole,
)
from .._runtime.threads import parallel
from .._runtime.types import Array, In1, In2, Index1, Index2, InIndex2, Out2, Out3
from .._runtime.vectors import dot, subtract
from ..basis.centers import differentiate, squared_distances
from ..basis.kernels import radial
from .dense import Dense
from .system import MOST_RANK_NOISE, MOST_RESIDUAL, System, rank_error, value_ranges

_PIECE = 2**17  # queries put in order at a time
_LAPACK_FROM = 300  # neighbours; from here LAPACK is faster, and one system could hold up Ctrl-C


@inline
def _copy(source: Array, target: Array) -> None:
    for i in range(len(source)):
        for j in range(0, source.shape[1], LANES):
            store_whole(target, (i, j), load_whole(source, (i, j)))


@inline
def _monomial(x: Array, powers: Array, frame: Array, along: int) -> float:
    """In the coordinates `(x − frame[0]) · frame[1]`; or its derivative, if `along` is an input."""
    value = 1.0
    for k in range(len(x)):
        power = powers[k]
        if k == along:
            value *= power * frame[1, k]
            power -= 1
        for _ in range(power):
            value *= (x[k] - frame[0, k]) * frame[1, k]
    return value


@inline
def _rank(P: Array, least: float) -> int:
    """Of the rows of `P`, which it destroys."""
    rank = 0
    for t in range(len(P)):
        size = dot(P[t], P[t])
        if size > least * least:
            rank += 1
            for later in range(t + 1, len(P)):
                subtract(P[later], dot(P[later], P[t]) / size, P[t])
    return rank


@inline
def _solve(M: Array, solutions: Array) -> None:
    """Gaussian elimination with row exchanges. The right-hand sides follow the matrix in `M`."""
    size, column = len(M), solutions[0]
    for j in range(size):
        pivot, largest = np.intp(j), 0.0
        for i in range(np.uintp(j), np.uintp(size)):
            column[i] = M[i, np.uintp(j)]
            if abs(column[i]) > largest:
                pivot, largest = np.intp(i), abs(column[i])
        inverse, column[pivot] = 1.0 / column[pivot], column[j]
        for c in range(j - j % LANES, M.shape[1], LANES):  # what lies left of column j is unused
            upper = load_whole(M, (pivot, c))
            store_whole(M, (pivot, c), load_whole(M, (j, c)))
            store_whole(M, (j, c), upper)
            upper *= inverse
            for i in range(np.uintp(j + 1), np.uintp(size)):
                store_whole(M, (i, c), load_whole(M, (i, c)) - column[i] * upper)
    for o in range(len(solutions)):
        x = solutions[o]
        for c in range(0, len(x), LANES):
            store_whole(x, c, splat(0.0))
        for i in range(size - 1, -1, -1):
            x[i] = (M[i, size + o] - dot(M[i], x)) / M[i, i]


@compiled
def _interpolate(
    X: In2,
    order: Index1,
    near: Index2,
    points: In2,
    values: In2,
    smoothing: In1,
    ranges: In1,
    powers: InIndex2,
    scale: In1,
    code: int,
    precision: float,
    most_residual: float,
    slopes: bool,
    tiles: Out3,
    frame: Out2,
    matrices: Out3,
    solutions: Out2,
    out: Out3,
) -> tuple[int, int, float]:
    """Visit the queries in `order`, solving once for each run with the same neighbours.

    Returns the query that failed, or -1; then its polynomials' rank, and its residual.
    """
    count, terms, inputs = near.shape[1], len(powers), len(scale)
    A, M, size, before = matrices[0], matrices[1], count + terms, -1
    for q in order:
        same = before >= 0
        for j in range(count):
            same = same and near[q, j] == near[before, j]
        before = q
        if not same:
            noise = 0.0
            for k in range(inputs):
                low = high = points[near[q, 0], k]
                for j in range(len(tiles) * WIDE):
                    coordinate = points[near[q, j if j < count else 0], k]
                    tiles[j // WIDE, k, j % WIDE] = coordinate
                    low = coordinate if coordinate < low else low
                    high = coordinate if coordinate > high else high
                frame[0, k], frame[1, k] = (low + high) / 2, 2 / (high - low) if high > low else 0.0
                noise += precision * (1 + abs(frame[0, k] * frame[1, k]))
            for i in range(count):
                point = points[near[q, i]]
                for t in range(len(tiles)):
                    u = squared_distances(point, tiles[t], scale)
                    store(A[i, :count], t * WIDE, radial(code, u))
                A[i, i] += smoothing[near[q, i]]
                for t in range(terms):
                    monomial = _monomial(point, powers[t], frame, -1)
                    A[i, count + t] = A[count + t, i] = monomial
                for o in range(len(ranges)):
                    A[i, size + o] = values[near[q, i], o]
            _copy(A[count:], M[count:])
            rank = _rank(M[count:], min(noise + 1e-14, MOST_RANK_NOISE) * math.sqrt(count))
            if rank < terms:
                return q, rank, 0.0
            _copy(A, M)
            _solve(M, solutions)
            for o in range(len(ranges)):
                for i in range(count):
                    residual = abs(dot(A[i], solutions[o]) - A[i, size + o]) / ranges[o]
                    if not residual <= most_residual:
                        return q, rank, residual
        row = M[0, :count]  # its length cuts off the tiles' padding and the monomials
        if slopes:
            differentiate(X[q], tiles, scale, code, solutions, row, out[q])
        else:
            for t in range(len(tiles)):
                store(row, t * WIDE, radial(code, squared_distances(X[q], tiles[t], scale)))
        for k in range(out.shape[2]):
            for o in range(len(ranges)):
                value = out[q, o, k] if slopes else dot(row, solutions[o])
                for t in range(terms):
                    monomial = _monomial(X[q], powers[t], frame, k if slopes else -1)
                    value += solutions[o, count + t] * monomial
                out[q, o, k] = value
    return -1, terms, 0.0


def _nearby_rows(X: Array) -> Iterator[Array]:
    """The finite rows, in blocks. Near queries come together, to share caches and systems."""
    for start in range(0, len(X), _PIECE):
        x = doubles(X[start : start + _PIECE])
        known = np.flatnonzero(np.isfinite(x).all(axis=1))
        cells = KDTree(x[known], 64, balanced_tree=False, compact_nodes=False)
        yield start + known[cells.indices]


class Local:
    """A `Solver` that fits each query's `neighbors` nearest points anew."""

    def __init__(
        self,
        system: System,
        neighbors: int,
        tree: KDTree | None = None,
        residual: float = MOST_RESIDUAL,
    ) -> None:
        self.system, self.neighbors, self.most_residual = system, neighbors, residual
        what = f"A system of {neighbors:,} neighbours on each thread"
        require_memory(64.0 * neighbors**2, what, "Lower `neighbors`.")
        self.tree = KDTree(system.points) if tree is None else tree

    def __reduce__(self) -> tuple[Any, ...]:
        return Local, (
            self.system,
            self.neighbors,
            None,
            self.most_residual,
        )  # the tree is made again

    def _near(self, X: Array, leave_out: Array | None) -> Array:
        if leave_out is None:
            return self.tree.query(X, self.neighbors)[1].reshape(len(X), self.neighbors)
        near = self.tree.query(X, self.neighbors + 1)[1]
        kept = np.argsort(near == leave_out[:, None], axis=1, kind="stable")[:, :-1]
        return np.take_along_axis(near, kept, axis=1)

    def _where(self, x: Array) -> str:
        return f" for the {self.neighbors} `neighbors` of {x.tolist()}"

    def _by_lapack(
        self,
        X: Array,
        rows: Array,
        values: Array,
        slopes: bool,
        leave_out: Array | None,
        out: Array,
    ) -> None:
        """Fill in these rows of `out`, with a dense interpolant for each neighbourhood."""
        system, ranges = self.system, value_ranges(values)
        for some in np.array_split(rows, 1 + len(rows) * self.neighbors // 2**20):
            x = doubles(X[some])
            near = np.sort(self._near(x, None if leave_out is None else leave_out[some]), axis=1)
            sharing: dict[bytes, list[int]] = {}
            for q in np.flatnonzero(near[:, -1] < len(values)):
                sharing.setdefault(near[q].tobytes(), []).append(int(q))
            for queries in sharing.values():
                chosen = near[queries[0]]
                part = replace(
                    system, points=system.points[chosen], smoothing=system.smoothing[chosen]
                )
                dense = Dense(part, self._where(x[queries[0]]))
                solution = dense.solve(values[chosen], ranges, self.most_residual)
                if slopes:
                    out[some[queries]] = dense.gradient(x[queries], solution)
                else:
                    out[some[queries], :, 0] = dense.evaluate(x[queries], solution)

    def solve(self, values: Array) -> Array:
        """Each query has its own system, so the solution is the values themselves."""
        return values

    def weights(self, values: Array) -> Array:
        raise AttributeError("With `neighbors`, each query has its own `weights`.")

    def evaluate(self, X: Array, values: Array, device: str = "cpu") -> Array:
        return self._interpolate(X, values)[..., 0]

    def gradient(self, X: Array, values: Array) -> Array:
        return self._interpolate(X, values, slopes=True)

    def loo_residuals(self, values: Array, solution: Array, rows: Array | None = None) -> Array:
        """At these `rows`, or at all."""
        rows = np.arange(len(values)) if rows is None else rows
        others = self._interpolate(self.system.points[rows], values, leave_out=rows)
        return values[rows] - others[..., 0]

    def _interpolate(
        self, X: Array, values: Array, slopes: bool = False, leave_out: Array | None = None
    ) -> Array:
        """With shape (queries, outputs, 1), or (queries, outputs, inputs) for the `slopes`.

        `leave_out` names one point for each query to do without.
        """
        require_shapes(len(values) == len(self.system.points))
        system, (inputs, outputs) = self.system, (X.shape[1], values.shape[1])
        out = np.full((len(X), outputs, inputs if slopes else 1), np.nan)
        size, ranges = self.neighbors + len(system.powers), value_ranges(values)
        width = round_up(size + outputs, LANES)
        fixed: tuple
        fixed = system.points, values, system.smoothing, ranges, system.powers, system.scale
        fixed += system.kernel.code, system.precision, self.most_residual, slopes

        def work(rows: Array) -> None:
            x, part = doubles(X[rows]), np.full((len(rows), *out.shape[1:]), np.nan)
            near = self._near(x, None if leave_out is None else leave_out[rows])
            near = np.sort(near, axis=1).astype(np.intp, order="C")
            order = np.argsort((near * near).sum(axis=1))  # equal neighbourhoods come together
            order = order[near[order, -1] < len(values)]  # none are found where distances overflow
            scratch = (
                aligned_zeros((-(-self.neighbors // WIDE), inputs, WIDE)),
                np.empty((2, inputs)),
                aligned_zeros((2, size, width)),
                aligned_zeros((outputs, width)),
            )
            failed, rank, residual = _interpolate(x, order, near, *fixed, *scratch, part)
            out[rows] = part
            if failed >= 0:
                where = self._where(x[failed])
                if rank < len(system.powers):
                    raise rank_error(rank, len(system.powers), where)
                raise system.residual_error(residual, where)

        for rows in _nearby_rows(X):
            if self.neighbors >= _LAPACK_FROM:
                self._by_lapack(X, rows, values, slopes, leave_out, out)
                continue
            cost = 2000 + size**2 * (2 + 0.03 * size)
            parallel(lambda part, rows=rows: work(rows[part]), len(rows), cost)  # type: ignore
        return out
