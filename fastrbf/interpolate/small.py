"""One small interpolation system, built, solved and checked in compiled code.

Its `block` holds a row for each coordinate of its points, one for each output's weights, and one of
scratch. Its `frame` (inputs + 1, inputs) holds the matrix and then the shift of the polynomial's
coordinates, `(x − shift) @ matrix`.
"""

import math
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
from .system import MOST_RANK_NOISE, System

_DEPENDENT = 1e-9  # a monomial this near to the others differs by their magnified rounding
MOST_POINTS = 100  # beyond this, LAPACK's speed repays the calls around it


@inline
def _box_frame(block: Array, count: int, frame: Array) -> None:
    """That of `Polynomials`: each axis from −1 to 1."""
    inputs = len(frame) - 1
    for k in range(inputs):
        low = high = block[k, 0]
        for i in range(count):
            low, high = min(low, block[k, i]), max(high, block[k, i])
        for j in range(inputs):
            frame[j, k] = 0.0
        frame[k, k], frame[inputs, k] = (
            1 / ((high - low) / 2) if high > low else 1.0,
            (low + high) / 2,
        )


@inline
def principal_frame(
    block: Array, count: int, thinnest: float, precision: float, rest: Array, frame: Array
) -> None:
    """Each axis points to the furthest point from the span of those before. An axis along which
    the points are flat counts for nothing. `rest` (inputs, count or more) is scratch."""
    inputs, offset, least = frame.shape[1], 0.0, 0.0
    for k in range(inputs):
        frame[inputs, k] = block[k, 0]
        offset = max(offset, abs(block[k, 0]))
        for i in range(0, count, LANES):
            store(rest[k, :count], i, load(block[k], i) - block[k, 0])
    for axis in range(inputs):
        furthest, squared = 0, 0.0
        for i in range(count):
            own = 0.0
            for k in range(inputs):
                own += rest[k, i] * rest[k, i]
            furthest, squared = i if own > squared else furthest, max(own, squared)
        if axis == 0:
            longest = math.sqrt(squared)
            rounding = min(4 * precision * (offset + longest), MOST_RANK_NOISE * longest)
            least = max(thinnest * longest, rounding)
        for k in range(inputs):
            frame[k, axis] = rest[k, furthest] / squared if squared > least * least else 0.0
        for i in range(0, count, LANES):
            along = splat(0.0)
            for k in range(inputs):
                along += frame[k, axis] * load(rest[k, :count], i)
            for k in range(inputs):
                row = rest[k, :count]
                store(row, i, load(row, i) - along * (frame[k, axis] * squared))


@inline
def _fill_monomials(block: Array, count: int, powers: Array, frame: Array, rows: Array) -> None:
    inputs = len(frame) - 1
    for t in range(len(powers)):
        for i in range(0, rows.shape[1], LANES):
            store_whole(rows[t], i, splat(0.0))
        for i in range(0, count, LANES):
            monomial = splat(1.0)
            for axis in range(inputs):
                if powers[t, axis]:
                    z = splat(0.0)
                    for k in range(inputs):
                        z += (load(block[k], i) - frame[inputs, k]) * frame[k, axis]
                    for _ in range(powers[t, axis]):
                        monomial *= z
            store(rows[t, :count], i, monomial)


@inline
def _polynomial(x: Array, powers: Array, frame: Array, directions: Array, weights: Array) -> float:
    """At `x`, differentiated along up to two `directions` by the product rule."""
    inputs, order, result = len(x), len(directions), 0.0
    for t in range(len(powers)):
        value, along_a, along_b, along_both = 1.0, 0.0, 0.0, 0.0
        for axis in range(inputs):
            if powers[t, axis]:
                z = a = b = 0.0
                for k in range(inputs):
                    z += (x[k] - frame[inputs, k]) * frame[k, axis]
                    if order:
                        a += directions[0, k] * frame[k, axis]
                        b += directions[order - 1, k] * frame[k, axis]
                for _ in range(powers[t, axis]):
                    along_both = along_both * z + along_a * b + along_b * a
                    along_a, along_b = along_a * z + value * a, along_b * z + value * b
                    value *= z
        result += weights[t] * (value if order == 0 else along_a if order == 1 else along_both)
    return result


@inline
def _copy(source: Array, target: Array) -> None:
    for i in range(len(source)):
        for j in range(0, source.shape[1], LANES):
            store_whole(target, (i, j), load_whole(source, (i, j)))


@inline
def _drop_dependent(P: Array, count: int, least: float, rest: Array) -> int:
    """Replace each monomial that depends on those before it by the equation that it is absent.
    Returns the rank."""
    rank = 0
    _copy(P, rest)
    for t in range(len(P)):
        size = dot(rest[t], rest[t])
        if size > least * least * count:
            rank += 1
            for later in range(t + 1, len(P)):
                subtract(rest[later], dot(rest[later], rest[t]) / size, rest[t])
        else:
            for i in range(count):
                P[t, i] = 0.0
            P[t, count + t] = 1.0
    return rank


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
    count, terms, inputs = len(members), len(powers), points.shape[1]
    size, row, noise = count + terms, block[len(block) - 1], _DEPENDENT
    for k in range(inputs):
        for axis in range(inputs):
            noise += precision * (1 / inputs + abs(frame[inputs, k] * frame[k, axis]))
    _fill_monomials(block, count, powers, frame, A[count:])
    rank = _drop_dependent(A[count:], count, min(noise, MOST_RANK_NOISE), M[count:])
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
        out[o] = _polynomial(x, powers, frame, directions, solutions[o, count:])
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
    _box_frame(block, count, frame)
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
    _box_frame(block, count, frame)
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
