"""Chebyshev series on boxes: the moments of their sources, and the fields at their targets.

With t the position in a box, from −1 to 1 on each axis, the moments of order p are
`m[i, j, k] = Σ w Tᵢ(t₁) Tⱼ(t₂) Tₖ(t₃)` for i, j, k < p, and a field is `Σ c[i, j, k] Tᵢ Tⱼ Tₖ`.
A level's series are the rows of an array (outputs, boxes, p to the power of the axes).
"""

import functools
import itertools
from collections.abc import Callable, Iterable

import numpy as np
from numpy.polynomial import chebyshev

from .._runtime.compiling import compiled, inline
from .._runtime.simd import LANES, WIDE, aligned_zeros, load, load_wide, splat, splat_wide, store
from .._runtime.threads import parallel
from .._runtime.types import Array, In2, In3, InIndex2, Out2, Out3
from .tree import CELL, CHILDREN, FIRST_CHILD, START, STOP


@functools.cache
def nodes(order: int, axes: int) -> Array:
    """The grid of Chebyshev points of the first kind, one in each row."""
    return np.array(list(itertools.product(chebyshev.chebpts1(order), repeat=axes)))


@functools.cache
def to_series(order: int) -> Array:
    """From values at the nodes of one axis to coefficients. Its transpose takes moments to the
    weights, at the nodes, that have them."""
    matrix = chebyshev.chebvander(chebyshev.chebpts1(order), order - 1).T * (2 / order)
    matrix[0] /= 2
    return matrix


@functools.cache
def _halves(parent: int, child: int) -> Array:
    """(2, parent, child): a parent's polynomials as series on its lower and its upper half."""
    order = max(parent, child)
    t = (chebyshev.chebpts1(order) + np.array([[-1.0], [1.0]])) / 2
    series = chebyshev.chebvander(t, order - 1).swapaxes(1, 2) @ to_series(order).T
    return np.tril(series)[:, :parent, :child]


@inline
def _product(A: Array, B: Array, rows: int, inner: int, columns: int, C: Array) -> None:
    """`C = A B`, for flat matrices. `C` needs a vector of room past its end.

    The columns go last to first, so whatever a row writes past its own end is written over.
    """
    for j in range((columns - 1) // LANES * LANES, -1, -LANES):
        for i in range(0, rows, 4):
            i1, i2, i3 = min(i + 1, rows - 1), min(i + 2, rows - 1), min(i + 3, rows - 1)
            a0, a1, a2, a3 = A[i * inner :], A[i1 * inner :], A[i2 * inner :], A[i3 * inner :]
            c0 = c1 = c2 = c3 = splat(0.0)
            for k in range(np.uintp(inner)):
                b = load(B, np.uintp(k * np.uintp(columns) + np.uintp(j)))
                c0 += a0[k] * b
                c1 += a1[k] * b
                c2 += a2[k] * b
                c3 += a3[k] * b
            store(C, np.uintp(i * columns + j), c0)
            store(C, np.uintp(i1 * columns + j), c1)
            store(C, np.uintp(i2 * columns + j), c2)
            store(C, np.uintp(i3 * columns + j), c3)


@inline
def _accumulate(total: Array, part: Array) -> None:
    for i in range(0, len(total), LANES):
        store(total, i, load(total, i) + load(part, i))


@inline
def _add_transformed(
    series: Array, matrices: Array, cell: Array, new: int, old: int, work: Array, out: Array
) -> None:
    """Apply a matrix (new, old) along each axis: the first or the second, as its `cell` is even or
    odd. `matrices` holds both, flat, and then both transposed."""
    before, after, given = 1, len(series), work[len(cell) % 2]
    for i in range(0, len(series), LANES):
        store(given, i, load(series, i))
    for k in range(len(cell)):
        given, result = work[(len(cell) - k) % 2], work[(len(cell) - k - 1) % 2]
        after //= old
        if k == len(cell) - 1:
            _product(given, matrices[2 + (cell[k] & 1)], before, old, new, result)
        else:
            for i in range(before):
                block, into = given[i * old * after :], result[i * new * after :]
                _product(matrices[cell[k] & 1], block, new, old, after, into)
        before *= new
    _accumulate(out, work[0])


@compiled
def _shift(
    parents: InIndex2,
    children: InIndex2,
    first: int,
    at: int,
    matrices: In2,
    new: int,
    old: int,
    upward: bool,
    work: Out2,
    above: Out3,
    below: Out3,
) -> None:
    """`parents` are the rows of `above` from `at` on; the tree's box `first` is `children[0]`."""
    for b in range(len(parents)):
        eldest = parents[b, FIRST_CHILD] - first
        for c in range(eldest, eldest + parents[b, CHILDREN]):
            for o in range(len(above)):
                parent, child = above[o, at + b], below[o, c]
                given, out = (child, parent) if upward else (parent, child)
                _add_transformed(given, matrices, children[c, CELL:], new, old, work, out)


def shift(
    parents: Array, children: Array, first: int, above: Array, below: Array, upward: bool
) -> None:
    """Add the children's moments to their parents' or, downward, the parents' fields to theirs."""
    axes = parents.shape[1] - CELL
    high, low = (round(series.shape[2] ** (1 / axes)) for series in (above, below))
    halves = _halves(high, low) if upward else _halves(high, low).swapaxes(1, 2)
    matrices = np.vstack([halves.reshape(2, -1), halves.swapaxes(1, 2).reshape(2, -1)])
    fixed = matrices, halves.shape[1], halves.shape[2], upward

    def work(part: slice) -> None:
        scratch = aligned_zeros((2, max(high, low) ** axes + WIDE))
        _shift(parents[part], children, first, part.start, *fixed, scratch, above, below)

    parallel(work, len(parents), 0.3 * high * below.size / len(parents))


@inline
def _tabulate(X: Array, center: Array, half: float, order: int, table: Array) -> None:
    """The polynomials at up to one wide vector of points: `table[axis]` is (order, WIDE), flat.

    The last axis is always the table's third. Those before the first are left as they were.
    """
    for k in range(len(center)):
        row = table[3 - len(center) + k]
        store(row, 0, splat_wide(1.0))
        store(row, WIDE, splat_wide(0.0))
        for i in range(len(X)):
            row[WIDE + i] = X[i, k] - center[k]
        t = load_wide(row, WIDE) / half
        previous, present = splat_wide(1.0), t
        for i in range(1, order):
            store(row, i * WIDE, present)
            previous, present = present, (t + t) * present - previous


@compiled
def _leaf_moments(
    X: In2,
    weights: In2,
    boxes: InIndex2,
    centers: In2,
    at: int,
    half: float,
    order: int,
    work: Out2,
    out: Out3,
) -> None:
    axes = X.shape[1]
    slowest, middle = order if axes == 3 else 1, order if axes >= 2 else 1
    table, leading, last, moments = work[:3], work[3], work[4], work[5]
    for b in range(len(boxes)):
        for start in range(boxes[b, START], 0 if boxes[b, CHILDREN] else boxes[b, STOP], WIDE):
            stop = min(start + WIDE, boxes[b, STOP])
            count = stop - start
            _tabulate(X[start:stop], centers[b], half, order, table)
            for k in range(order):
                for i in range(count):
                    last[np.uintp(i * order + k)] = table[2, np.uintp(k * WIDE + i)]
            for o in range(len(weights)):
                w = load_wide(weights[o, :stop], start)
                for i in range(slowest):
                    scaled = w * load_wide(table, (0, i * WIDE))
                    for j in range(middle):
                        row = scaled * load_wide(table, (1, j * WIDE))
                        store(leading, (i * middle + j) * count, row)
                _product(leading, last, slowest * middle, count, order, moments)
                _accumulate(out[o, at + b], moments)


@compiled
def _leaf_fields(
    X: In2,
    series: In3,
    boxes: InIndex2,
    centers: In2,
    at: int,
    half: float,
    order: int,
    work: Out2,
    out: Out2,
) -> None:
    axes = X.shape[1]
    slowest, middle = order if axes == 3 else 1, order if axes >= 2 else 1
    table, values = work[:3], work[3]
    for b in range(len(boxes)):
        for start in range(boxes[b, START], 0 if boxes[b, CHILDREN] else boxes[b, STOP], WIDE):
            stop = min(start + WIDE, boxes[b, STOP])
            _tabulate(X[start:stop], centers[b], half, order, table)
            for o in range(len(series)):
                field = splat_wide(0.0)
                for i in range(slowest):
                    plane = splat_wide(0.0)
                    for j in range(middle):
                        coefficients = series[o, at + b, (i * middle + j) * order :]
                        line = splat_wide(0.0)
                        for k in range(np.uintp(order)):
                            line += coefficients[k] * load_wide(table[2], k * np.uintp(WIDE))
                        plane += line * load_wide(table, (1, j * WIDE))
                    field += plane * load_wide(table, (0, i * WIDE))
                store(values, 0, field)
                for i in range(start, stop):
                    out[i, o] += values[i - start]


def _on_leaves(
    kernel: Callable[..., None],
    X: Array,
    given: Array,
    boxes: Array,
    centers: Array,
    half: float,
    order: int,
    out: Array,
) -> None:
    leaves, axes = boxes[boxes[:, CHILDREN] == 0], X.shape[1]

    def work(part: slice) -> None:
        scratch = aligned_zeros((6, max(WIDE, order) * order ** max(axes - 1, 1) + WIDE))
        scratch[:2, :WIDE] = 1.0
        kernel(X, given, boxes[part], centers[part], part.start, half, order, scratch, out)

    if len(leaves):
        points = (leaves[:, STOP] - leaves[:, START]).sum()
        parallel(work, len(boxes), len(given) * (5 + 0.06 * order**axes) * points / len(boxes))


# Both take the points, what is given, a level's boxes, their centres, their half-width, the order
# and the array to add to. Boxes with children are passed over.
add_moments = functools.partial(_on_leaves, _leaf_moments)
add_fields = functools.partial(_on_leaves, _leaf_fields)


def along_axes(series: Array, matrix: Array, axes: Iterable[int], count: int) -> Array:
    """A square `matrix` applied along these of the `count` axes of each flat series."""
    order = len(matrix)
    for k in axes:
        if after := count - 1 - k:
            series = (matrix @ series.reshape(-1, order, order**after)).reshape(series.shape)
        else:
            series = (series.reshape(-1, order) @ matrix.T).reshape(series.shape)
    return series


def differentiated(series: Array, order: int, direction: Array) -> Array:
    """The series of the derivative along `direction`, which is in half-widths of the box."""
    matrix = np.pad(chebyshev.chebder(np.eye(order)), ((0, 1), (0, 0)))
    result = np.zeros_like(series)
    for k in np.flatnonzero(direction).tolist():
        result += along_axes(series, direction[k] * matrix, [k], len(direction))
    return result
