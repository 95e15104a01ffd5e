"""The Gaussian process of values and slopes together (Rasmussen and Williams 2006, section 9.4).

An observation is `v f(z) + u · ∇f(z)`: a value has v = 1 and u = 0, and a slope v = 0. Where the
covariance is `φ(s)`, with `s = ‖Δ‖²` and `Δ = z − z′`, that of two observations is

    v v′ φ + 2 φ′ (v′ u·Δ − v u′·Δ − u·u′) − 4 φ″ (u·Δ) (u′·Δ).
"""

import math

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.compiling import compiled, inline
from .._runtime.lapack import factorize, invert, solved
from .._runtime.simd import WIDE, Vec, load_wide, splat_wide, store, where
from .._runtime.threads import parallel
from .._runtime.types import Array, In1, In2, Out2, Out3
from .._runtime.vectors import wide_dot
from ..basis.centers import scale_of
from ..basis.kernels import KernelType, curvature, radial, slope
from ..gp import JITTER
from .measured import Measured

_STEP = 1e-4  # relative, of the central difference that gives φ‴


@inline
def _products(Z: Array, U: Array, i: int, j: int) -> tuple[Vec, Vec, Vec, Vec]:
    """`s`, `u·Δ`, `u′·Δ` and `u·u′`, for observation i and a vector of them from j on."""
    s = mine = theirs = both = splat_wide(0.0)
    for k in range(len(Z)):
        step, other = Z[k, i] - load_wide(Z, (k, j)), load_wide(U, (k, j))
        s, mine = s + step * step, mine + U[k, i] * step
        theirs, both = theirs + other * step, both + U[k, i] * other
    return s, mine, theirs, both


@compiled
def _covariance(Z: In2, U: In2, v: In1, code: int, C: Out2) -> None:
    """The lower triangle. `Z` and `U` are (axes, n), in widths."""
    for i in range(len(C)):
        for j in range(0, i + 1, WIDE):
            s, mine, theirs, both = _products(Z, U, i, j)
            other = load_wide(v, j)
            entry = v[i] * other * radial(code, s) - 4.0 * curvature(code, s) * mine * theirs
            store(C, (i, j), entry + 2.0 * slope(code, s) * (other * mine - v[i] * theirs - both))


@compiled
def _contract(
    Z: In2,
    U: In2,
    v: In1,
    code: int,
    inverse: In2,
    A: In2,
    first_row: int,
    rates: Out2,
    traces: Out2,
    products: Out3,
) -> None:
    """For the derivative D of the covariance by each log width: put some rows' shares of
    `tr(C⁻¹ D)` in `traces` (rows, axes), and those of `D a` for each row a of `A` in
    `products` (outputs, axes, n). `rates` is scratch."""
    for i in range(first_row, first_row + len(traces)):
        for j in range(0, len(v), WIDE):  # the covariance's derivatives by the four products
            s, mine, theirs, both = _products(Z, U, i, j)
            other, first, second = load_wide(v, j), slope(code, s), curvature(code, s)
            change = curvature(code, s * (1 + _STEP)) - curvature(code, s * (1 - _STEP))
            third = where(s > 0.0, change / (2 * _STEP * s), 0.0)
            by_s = v[i] * other * first + 2.0 * second * (other * mine - v[i] * theirs - both)
            store(rates, (0, j), by_s - 4.0 * third * mine * theirs)
            store(rates, (1, j), 2.0 * first * other - 4.0 * second * theirs)
            store(rates, (2, j), -2.0 * first * v[i] - 4.0 * second * mine)
            store(rates, (3, j), -2.0 * first)
        for k in range(len(Z)):
            for j in range(0, len(v), WIDE):
                step, other = Z[k, i] - load_wide(Z, (k, j)), load_wide(U, (k, j))
                along = load_wide(rates, (0, j)) * step + load_wide(rates, (1, j)) * U[k, i]
                along += load_wide(rates, (2, j)) * other
                store(
                    rates,
                    (4, j),
                    -2.0 * (along * step + load_wide(rates, (3, j)) * U[k, i] * other),
                )
            traces[i - first_row, k] = (
                2.0 * wide_dot(inverse[i, :i], rates[4]) + inverse[i, i] * rates[4, i]
            )
            for o in range(len(A)):
                products[o, k, i] = wide_dot(A[o], rates[4])


class JointBlock:
    """The covariance C of some observations, factorised, as `gp.Block` is.

    `noises` are the variances of a slope and of a value, at weight 1. A constant has variance 1.
    """

    def __init__(self, kernel: KernelType, seen: Measured, spread: Array, noises: Array) -> None:
        scale, v = scale_of(spread), seen.is_value.astype(float)
        Z, U = doubles(((seen.Z - seen.Z[0]) * scale).T), doubles((seen.directions * scale).T)
        self.seen, self._given, C = seen, (Z, U, v, kernel.code), np.zeros((len(v), len(v)))
        _covariance(*self._given, C)
        C += np.outer(v, v)
        self.variances = noises[seen.is_value.astype(int)] / seen.weights
        diagonal = C.reshape(-1)[:: len(C) + 1]
        diagonal += self.variances + JITTER * diagonal
        self.logdet = 2 * np.log(diagonal).sum() if factorize(C) else math.inf
        self.factor, self.solved = C, solved(C, seen.targets.T)
        self.fit = float(np.einsum("on,no->", self.solved, seen.targets))
        self.logdet *= len(self.solved)

    def _inverse(self) -> Array:
        inverse = self.factor.copy()
        invert(inverse)
        return inverse

    def derivatives(self) -> tuple[Array, Array, Array]:
        """As `gp.Block.derivatives`, by the log widths and the two log noises. The traces are
        summed over the outputs."""
        A, inverse, (axes, n) = self.solved, self._inverse(), self._given[0].shape
        shares, products = np.zeros((n, axes + 2)), np.zeros((len(A), axes + 2, n))

        def work(rows: slice) -> None:
            _contract(
                *self._given, inverse, A, rows.start, np.empty((5, n)), shares[rows], products
            )

        parallel(work, n, n * (3 + 0.7 * axes))
        traces = shares.sum(axis=0)
        for place, kind in (-2, ~self.seen.is_value), (-1, self.seen.is_value):
            traces[place] = (kind * self.variances) @ inverse.diagonal()
            products[:, place] = kind * self.variances * A
        again = solved(self.factor, products.reshape(-1, n)).reshape(products.shape)
        information = np.tensordot(products, again, ((0, 2), (0, 2)))
        return len(A) * traces, np.einsum("on,opn->p", A, products), information

    def held_out(self) -> Array:
        """(2, values, outputs): each value's error when its whole row is left out, and how much of
        that the row takes away."""
        inverse, seen, errors = self._inverse(), self.seen, []
        for i in np.flatnonzero(seen.is_value):
            own = np.flatnonzero(seen.rows == seen.rows[i])  # the value comes first
            precision = np.tril(inverse[np.ix_(own, own)])
            precision += np.tril(precision, -1).T
            errors.append(np.linalg.solve(precision, self.solved[:, own].T)[0])
        residuals = (self.variances * self.solved).T[seen.is_value]
        return np.array([errors, errors - residuals])
