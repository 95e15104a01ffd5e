"""One small interpolation system, built, solved and checked in compiled code.

Its `block` holds a row for each coordinate of its points, one for each output's weights, and one of
scratch. Its `frame` is that of `polynomials.py`.
"""

from typing import Any

import numpy as np

from .._runtime.compiling import compiled, inline, require_shapes
from .._runtime.simd import (
    LANES,
    WIDE,
    Vec,
    aligned_zeros,
    load,
    load_like,
    load_whole,
    load_wide,
    round_up,
    splat,
    store,
    store_whole,
)
from .._runtime.types import Array, In1, In2, In3, InIndex1, InIndex2, Out2, Out3
from .._runtime.vectors import dot, subtract
from ..basis.kernels import radial
from ..summation.direct import add_block, fill_distances
from .polynomials import box_frame, fill_monomials, polynomial_at, rank_noise
from .system import System

_DEPENDENT = 1e-9  # a monomial this near to the others would spoil Gaussian elimination
MOST_POINTS = 100  # beyond this, LAPACK's speed repays the calls around it


@inline
def _zero_dependent(rows: Array, count: int, least: float) -> int:
    """Make the monomials in `rows` orthogonal, and zero each of which less than `least` is left at
    a typical point. Returns how many remain."""
    rank = 0
    for t in range(len(rows)):
        size = dot(rows[t], rows[t])
        if size > least * least * count:
            rank += 1
            for later in range(t + 1, len(rows)):
                subtract(rows[later], dot(rows[later], rows[t]) / size, rows[t])
        else:
            for i in range(count):
                rows[t, i] = 0.0
    return rank


@inline
def _copy(source: Array, target: Array) -> None:
    for i in range(len(source)):
        for j in range(0, source.shape[1], LANES):
            store_whole(target, (i, j), load_whole(source, (i, j)))


@inline
def _clear(M: Array, j: int, c: int, upper: Vec) -> int:
    """Clear column j below its pivot, in the columns from `c` that `upper` spans. Returns the row
    with the largest entry in the next column."""
    own, following, start = np.uintp(j), np.uintp(j + 1), np.uintp(c)
    pivot, largest = j + 1, 0.0
    for i in range(following, np.uintp(len(M))):
        store_whole(M, (i, start), load_like(M, (i, start), upper) - M[i, own] * upper)
        size = abs(M[i, following])
        pivot, largest = (
            int(np.intp(i)) if size > largest else pivot,
            size if size > largest else largest,
        )
    return pivot


@inline
def _eliminate(M: Array, solutions: Array) -> None:
    """Gaussian elimination with row exchanges. The right-hand sides follow the matrix in `M`."""
    size, pivot = len(M), 0
    for i in range(size):
        pivot = i if abs(M[i, 0]) > abs(M[pivot, 0]) else pivot
    for j in range(size):
        for c in range(j - j % LANES, M.shape[1], LANES):  # what lies left of column j is unused
            upper = load_whole(M, (pivot, c))
            store_whole(M, (pivot, c), load_whole(M, (j, c)))
            store_whole(M, (j, c), upper)
        inverse, c = 1.0 / M[j, j], M.shape[1]
        while c > j:  # from the right, since every part needs column j as it was
            if c >= WIDE and c - j > 2 * LANES:
                c -= WIDE
                pivot = _clear(M, j, c, load_wide(M, (j, c)) * inverse)
            else:
                c -= LANES
                pivot = _clear(M, j, c, load_whole(M, (j, c)) * inverse)
    for o in range(len(solutions)):
        x = solutions[o]
        for c in range(0, len(x), LANES):
            store_whole(x, c, splat(0.0))
        for i in range(size - 1, -1, -1):
            x[i] = (M[i, size + o] - dot(M[i], x)) / M[i, i]


@inline
def gather_points(points: Array, members: Array, block: Array) -> None:
    """The spare lanes repeat the first point."""
    for k in range(points.shape[1]):
        for i in range(0, block.shape[1], LANES):
            store(block[k], i, splat(points[members[0], k]))
        for i in range(len(members)):
            block[k, i] = points[members[i], k]


@inline
def solve_small(
    points: Array,
    values: Array,
    smoothing: Array,
    members: Array,
    powers: Array,
    code: int,
    scale: float,
    precision: float,
    ranges: Array,
    block: Array,
    frame: Array,
    A: Array,
    M: Array,
    solutions: Array,
) -> tuple[int, float]:
    """For these `members` of the points, given their `block` and `frame`.

    Returns the monomials' rank, and the most that the solution misses by, as a share of `ranges`.
    """
    count, terms = len(members), len(powers)
    size, row = count + terms, block[len(block) - 1]
    fill_monomials(block, count, powers, frame, A[count:])
    _copy(A[count:], M[count:])
    rank = _zero_dependent(M[count:], count, rank_noise(frame, precision, _DEPENDENT))
    for t in range(count, size if rank < terms else 0):
        if dot(M[t], M[t]) == 0.0:  # its equation becomes that its weight is zero
            _copy(M[t : t + 1], A[t : t + 1])
            A[t, t] = 1.0
    for i in range(count):
        fill_distances(points[members[i]], block, count, scale, row)
        for j in range(0, count, WIDE):
            store(A[i, :count], j, radial(code, load_wide(row, j)))
        A[i, i] += smoothing[members[i]]
        for t in range(terms):
            A[i, count + t] = A[count + t, i]
        for o in range(len(ranges)):  # the constant takes the level, which would cost digits
            A[i, size + o] = values[members[i], o] - (values[members[0], o] if terms else 0.0)
    _copy(A, M)
    _eliminate(M, solutions)
    miss = 0.0
    for o in range(len(ranges)):
        for i in range(count):
            own = abs(dot(A[i], solutions[o]) - A[i, size + o]) / ranges[o]
            miss = max(miss, own) if own < np.inf else np.inf
        if terms:
            solutions[o, count] += values[members[0], o]
    return rank, miss


@inline
def set_weights(solutions: Array, count: int, rows: Array) -> None:
    for o in range(len(solutions)):
        for i in range(0, rows.shape[1], LANES):
            store(rows[o], i, load(solutions[o, :count], i) if i < count else splat(0.0))


@inline
def evaluate_small(
    x: Array,
    count: int,
    powers: Array,
    code: int,
    scale: float,
    directions: Array,
    block: Array,
    frame: Array,
    solutions: Array,
    out: Array,
) -> None:
    """Each output at `x`, or its derivative, once the block has its weights."""
    for o in range(len(out)):
        out[o] = polynomial_at(x, powers, frame, directions, solutions[o, count:])
    add_block(x, block, count, code, scale, directions, out)


def workspace(
    count: int, inputs: int, terms: int, outputs: int, zeros: Any = aligned_zeros
) -> tuple[Array, Array, Array, Array]:
    """The `block`, the `frame`, the two matrices, and the solutions with a row to spare."""
    width = round_up(count + terms + outputs, LANES)
    return (
        zeros((inputs + outputs + 1, round_up(count, WIDE))),
        np.empty((inputs + 1, inputs)),
        zeros((2, max(count + terms, inputs), width)),
        zeros((outputs + 1, width)),
    )


@compiled
def _solve_all(
    points: In2,
    values: In2,
    smoothing: In1,
    members: InIndex1,
    powers: InIndex2,
    code: int,
    scale: float,
    precision: float,
    block: Out2,
    frame: Out2,
    matrices: Out3,
    solutions: Out2,
) -> float:
    """Returns the miss as a share of the values' range; infinity if the monomials are dependent."""
    count, size, ranges = (
        len(points),
        len(points) + len(powers),
        solutions[len(solutions) - 1, : values.shape[1]],
    )
    for o in range(len(ranges)):
        low = high = values[0, o]
        for i in range(count):
            low, high = min(low, values[i, o]), max(high, values[i, o])
        ranges[o] = high - low + 1e-300
    gather_points(points, members, block)
    box_frame(block, count, frame)
    rank, miss = solve_small(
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
        matrices[0, :size],
        matrices[1, :size],
        solutions[: len(ranges)],
    )
    return miss if rank == len(powers) else np.inf


@compiled
def _evaluate_all(
    X: In2,
    points: In2,
    powers: InIndex2,
    code: int,
    scale: float,
    solutions: In2,
    derivatives: In3,
    work: Out2,
    out: Out3,
) -> None:
    count, inputs = points.shape
    frame, block = work[: inputs + 1], work[inputs + 1 :]
    for k in range(inputs):
        for i in range(block.shape[1]):
            block[k, i] = points[min(i, count - 1), k]
    box_frame(block, count, frame)
    set_weights(solutions, count, block[inputs:])
    for q in range(len(X)):
        for k in range(len(derivatives)):
            evaluate_small(
                X[q], count, powers, code, scale, derivatives[k], block, frame, solutions, out[q, k]
            )


_MEMBERS = np.arange(MOST_POINTS)


def solved_in_one_call(system: System, values: Array, most_miss: float) -> Array | None:
    """The solution as `Expansion` has it, for up to `MOST_POINTS`. None if there is any doubt."""
    (count, inputs), terms, outputs = system.points.shape, len(system.powers), values.shape[1]
    scratch = workspace(count, inputs, terms, outputs, np.zeros)
    data = system.points, values, system.smoothing, _MEMBERS[:count], system.powers
    miss = _solve_all(
        *data, system.kernel.code, system.epsilon**2, 1e3 * system.precision, *scratch
    )
    return scratch[3][:outputs, : count + terms].copy() if miss <= most_miss else None


def evaluated_in_one_call(system: System, X: Array, solution: Array, derivatives: Array) -> Array:
    """`Solver.evaluate`, on one thread."""
    (count, inputs), outputs = system.points.shape, len(solution)
    require_shapes(X.shape[1] == inputs and solution.shape[1] == count + len(system.powers))
    work = np.empty((2 * inputs + outputs + 2, round_up(max(count, inputs), WIDE)))
    out = np.empty((len(X), len(derivatives), outputs))
    fixed = system.points, system.powers, system.kernel.code, system.epsilon**2
    _evaluate_all(X, *fixed, solution, derivatives, work, out)
    return out.swapaxes(1, 2)
