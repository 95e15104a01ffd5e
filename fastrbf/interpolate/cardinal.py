"""Local cardinal functions: many small kriging systems, one in each lane of a vector.

A matrix is an array (rows, columns × LANES), of which only the lower triangle counts.
"""

import numpy as np

from .._runtime.compiling import compiled, inline
from .._runtime.simd import (
    LANES,
    WIDE,
    Vec,
    absolute,
    aligned_zeros,
    flush_subnormals,
    load_whole,
    load_wide,
    restore_subnormals,
    splat,
    sqrt,
    store,
    store_whole,
    where,
)
from .._runtime.types import Array, In1, In2, InIndex2, Narrow2, Out2
from ..basis.kernels import radial
from .system import System

_THIN = 1e-10  # a squared share of the radius; a monomial this near to the others is left out
_MOST_LEVERAGE = 100.0  # and so is one that the neighbours would have to extrapolate this far
_JITTER = 1e-14  # of the largest entry, which is about the rounding error of a factorisation


@inline
def _at(matrix: Array, i: int, j: int) -> Vec:
    return load_whole(matrix, (np.uintp(i), np.uintp(j * LANES)))


@inline
def _set(matrix: Array, i: int, j: int, value: Vec) -> None:
    store_whole(matrix, (np.uintp(i), np.uintp(j * LANES)), value)


@inline
def _inner(A: Array, i: int, B: Array, j: int, count: int) -> Vec:
    result = splat(0.0)
    for k in range(count):
        result += _at(A, i, k) * _at(B, j, k)
    return result


@inline
def _kernel_matrix(steps: Array, size: int, code: int, scale: float, K: Array) -> Vec:
    """Of the points `steps[:-1]`, with the noise `steps[-1]`. Returns its largest entry."""
    axes, largest = len(steps) - 1, splat(0.0)
    for i in range(size):
        for j in range(i + 1):
            u = splat(0.0)
            for k in range(axes):
                step = _at(steps, k, i) - _at(steps, k, j)
                u += step * step
            _set(K, i, j, u * scale)
        row = K[i, : (i + 1) * LANES]
        for j in range(0, len(row), WIDE):
            store(row, j, radial(code, load_wide(row, j)))
        for value in _at(K, i, 0), _at(K, i, i // 2), _at(K, i, i):
            largest = where(absolute(value) > largest, absolute(value), largest)
    for i in range(size):
        _set(K, i, i, _at(K, i, i) + _at(steps, axes, i) + _JITTER * largest)
    return largest + _at(steps, axes, size - 1)


@inline
def _polynomials(steps: Array, size: int, powers: Array, Q: Array) -> None:
    """One in each row: orthonormal on the neighbours, and carried on to the last point."""
    squares = splat(1e-300)
    for k in range(len(steps) - 1):
        squares += _inner(steps, k, steps, k, size)
    inverse = 1.0 / sqrt(squares)
    for t in range(len(powers)):
        for i in range(size):
            monomial = splat(1.0)
            for k in range(powers.shape[1]):
                for _ in range(powers[t, k]):
                    monomial *= _at(steps, k, i) * inverse
            _set(Q, t, i, monomial)
        for _ in range(2):
            for earlier in range(t):
                along = _inner(Q, t, Q, earlier, size - 1)
                for i in range(size):
                    _set(Q, t, i, _at(Q, t, i) - along * _at(Q, earlier, i))
        norm, last = _inner(Q, t, Q, t, size - 1), _at(Q, t, size - 1)
        factor = where(norm > _THIN + last * last / _MOST_LEVERAGE, 1.0 / sqrt(norm), 0.0)
        for i in range(size):
            _set(Q, t, i, _at(Q, t, i) * factor)


@inline
def _project(K: Array, size: int, Q: Array, t: int, gamma: Vec, V: Array) -> None:
    """`K ← TᵀKT + γ q qᵀ`, for `T = I − q̃ qᵀ`, where q̃ is q without its last entry."""
    for i in range(size):
        own, sums = _at(Q, t, i) if i < size - 1 else splat(0.0), splat(0.0)
        for j in range(i):
            sums += _at(K, i, j) * _at(Q, t, j)
            _set(V, 0, j, _at(V, 0, j) + _at(K, i, j) * own)
        _set(V, 0, i, sums + _at(K, i, i) * own)
    half = 0.5 * (_inner(V, 0, Q, t, size - 1) + gamma)
    for i in range(size):
        q, v = _at(Q, t, i), _at(V, 0, i) - half * _at(Q, t, i)
        _set(V, 0, i, v)
        for j in range(i + 1):
            _set(K, i, j, _at(K, i, j) - q * _at(V, 0, j) - v * _at(Q, t, j))


@inline
def _cholesky(K: Array, size: int, least: Vec) -> None:
    """In place, with the diagonal inverted. A point that rounding makes redundant gets a column of
    zeros. `K` needs three rows of room, since four are done at a time."""
    for j in range(size):
        pivot = _at(K, j, j) - _inner(K, j, K, j, j)
        inverse = where(pivot > least, 1.0 / sqrt(pivot), 0.0)
        if j == size - 1:
            inverse = where(pivot > least, inverse, 1.0 / sqrt(least))
        for i in range(j + 1, size, 4):
            a, b, c, d = _at(K, i, j), _at(K, i + 1, j), _at(K, i + 2, j), _at(K, i + 3, j)
            for k in range(j):
                above = _at(K, j, k)
                a -= _at(K, i, k) * above
                b -= _at(K, i + 1, k) * above
                c -= _at(K, i + 2, k) * above
                d -= _at(K, i + 3, k) * above
            for offset, entry in enumerate((a, b, c, d)):
                _set(K, i + offset, j, entry * inverse)
        _set(K, j, j, inverse)


@compiled
def _cardinals(
    points: In2,
    noise: In1,
    sets: Narrow2,
    powers: InIndex2,
    code: int,
    scale: float,
    steps: Out2,
    Q: Out2,
    V: Out2,
    K: Out2,
    out: Out2,
) -> None:
    size, axes = sets.shape[1], points.shape[1]
    flags = flush_subnormals()
    for first in range(0, len(sets), LANES):
        for lane in range(LANES):
            members = sets[min(first + lane, len(sets) - 1)]
            own = points[members[size - 1]]
            for i in range(size):
                member, place = np.uintp(members[i]), np.uintp(i * LANES + lane)
                for k in range(axes):
                    steps[k, place] = points[member, k] - own[k]
                steps[axes, place] = noise[member]
        largest = _kernel_matrix(steps, size, code, scale, K)
        _polynomials(steps, size, powers, Q)
        for t in range(len(powers)):
            _project(K, size, Q, t, largest, V)
        _cholesky(K, size, 0.1 * _JITTER * largest + 1e-300)
        for i in range(size):
            _set(V, 0, i, splat(1.0 if i == size - 1 else 0.0))
        for i in range(size - 1, -1, -1):  # the last row of the factor's inverse
            weight = _at(V, 0, i) * _at(K, i, i)
            _set(V, 0, i, weight)
            for j in range(i):
                _set(V, 0, j, _at(V, 0, j) - weight * _at(K, i, j))
        for t in range(len(powers)):
            along = _inner(V, 0, Q, t, size)
            for i in range(size - 1):
                _set(V, 0, i, _at(V, 0, i) - along * _at(Q, t, i))
        for lane in range(min(LANES, len(sets) - first)):
            for i in range(size):
                out[first + lane, i] = V[0, np.uintp(i * LANES + lane)]
    restore_subnormals(flags)


def fill_cardinals(system: System, sets: Array, out: Array) -> None:
    """For each row of `sets`, the weights ζ of the error in kriging its last point from the others.

    They sum every polynomial to zero, and `ζᵀ (K + diag(smoothing)) ζ = 1`. A polynomial that the
    others can't determine, as on a survey line, is left out.
    """
    size, axes = sets.shape[1], system.points.shape[1]
    heights = axes + 1, len(system.powers), 1, size + 3
    steps, Q, V, K = (aligned_zeros((rows, (size | 1) * LANES)) for rows in heights)
    fixed = system.powers, system.kernel.code, system.epsilon**2
    _cardinals(system.points, system.smoothing, sets, *fixed, steps, Q, V, K, out)
