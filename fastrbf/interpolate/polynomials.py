"""The polynomial part of a scattered interpolant, for compiled code and for Python.

A `block` holds a row for each coordinate of `count` points. A `frame` (inputs + 1, inputs) holds
the matrix and then the shift of the polynomial's coordinates, `(x − shift) @ matrix`.
"""

import math
from functools import cached_property

import numpy as np
from scipy.linalg import svd

from .._inputs.arrays import doubles
from .._runtime.compiling import compiled, inline, require_shapes
from .._runtime.simd import LANES, load, splat, store
from .._runtime.threads import parallel
from .._runtime.types import Array, In2, In3, InIndex2, Out2, Out3
from .system import System, rank_error

# Points thinner than their own rounding lie on a line, unless they are this thick, as a share of
# their extent. Then they are a coarse lattice, far from the origin.
_MOST_RANK_NOISE = 0.05
_SVD_ROUNDING = 1e-14  # of the largest singular value


@inline
def box_frame(block: Array, count: int, frame: Array) -> None:
    """Each axis runs from −1 to 1."""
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
            rounding = min(4 * precision * (offset + longest), _MOST_RANK_NOISE * longest)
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
def fill_monomials(block: Array, count: int, powers: Array, frame: Array, rows: Array) -> None:
    inputs = len(frame) - 1
    for t in range(len(powers)):
        for i in range(0, rows.shape[1], LANES):
            store(rows[t], i, splat(0.0))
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
def polynomial_at(
    x: Array, powers: Array, frame: Array, directions: Array, weights: Array
) -> float:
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
def rank_noise(frame: Array, precision: float, floor: float) -> float:
    """The share of a monomial's size that the points' rounding can change, plus a `floor`."""
    inputs, noise = len(frame) - 1, floor
    for k in range(inputs):
        for axis in range(inputs):
            noise += precision * (1 / inputs + abs(frame[inputs, k] * frame[k, axis]))
    return min(noise, _MOST_RANK_NOISE)


@compiled
def _fill_frame(
    block: In2, is_principal: bool, thinnest: float, precision: float, rest: Out2, frame: Out2
) -> None:
    if is_principal:
        principal_frame(block, block.shape[1], thinnest, precision, rest, frame)
    else:
        box_frame(block, block.shape[1], frame)


@compiled
def _fill_monomials(block: In2, powers: InIndex2, frame: In2, rows: Out2) -> None:
    fill_monomials(block, block.shape[1], powers, frame, rows)


@compiled
def _rank_noise(frame: In2, precision: float) -> float:
    return rank_noise(frame, precision, _SVD_ROUNDING)


@compiled
def _add(X: In2, powers: InIndex2, frame: In2, derivatives: In3, weights: In2, out: Out3) -> None:
    for i in range(len(X)):
        for o in range(len(weights)):
            for k in range(len(derivatives)):
                out[i, o, k] += polynomial_at(X[i], powers, frame, derivatives[k], weights[o])


class Polynomials:
    """The system's monomials, in the `box_frame` of its points.

    With `thinnest`, they are in the `principal_frame`, and any axis that is a smaller share of the
    longest counts for nothing.
    """

    def __init__(self, system: System, thinnest: float | None = None) -> None:
        self.system, self.powers, self.thinnest = system, system.powers, thinnest
        block = doubles(system.points.T)
        self.frame = np.empty((len(block) + 1, len(block)))
        rest = np.empty((0, 0) if thinnest is None else block.shape)
        _fill_frame(
            block, thinnest is not None, thinnest or 0.0, system.precision, rest, self.frame
        )

    def monomials(self) -> Array:
        """At the points, (monomials, points)."""
        rows = np.empty((len(self.powers), len(self.system.points)))
        _fill_monomials(doubles(self.system.points.T), self.powers, self.frame, rows)
        return rows

    @cached_property
    def basis(self) -> tuple[Array, Array]:
        """An orthonormal basis at the points (n, rank), and the map from it to the monomials.

        Points on a curve or a curved surface, such as a sphere, leave a polynomial undetermined,
        and it is left out. Points on a line or a plane are refused, unless `thinnest` was given.
        """
        P = self.monomials().T
        if not P.size:
            return P, np.empty((0, 0))
        Q, sizes, turn = svd(P, full_matrices=False, check_finite=False)
        least = _rank_noise(self.frame, 2 * self.system.precision) * sizes[0]
        rank = int(np.count_nonzero(sizes > least))
        if rank < len(sizes) and self.thinnest is None:
            linear = (sizes[:, None] * turn)[:, : len(self.frame)]
            if svd(linear, compute_uv=False).min() <= least:
                raise rank_error(rank, len(sizes))
        return Q[:, :rank], turn[:rank].T / sizes[:rank]

    def add(self, X: Array, coefficients: Array, derivatives: Array, out: Array) -> None:
        """Add to `out` (rows, outputs, derivatives), for `coefficients` (outputs, monomials)."""
        require_shapes(out.shape == (len(X), len(coefficients), len(derivatives)))
        fixed = self.powers, self.frame, doubles(derivatives), doubles(coefficients)
        cost = 3.0 * coefficients.size * len(derivatives) * X.shape[1]
        parallel(lambda rows: _add(doubles(X[rows]), *fixed, out[rows]), len(X), cost)
