"""One interpolant through all the points."""

import math
from contextlib import nullcontext
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack, svd

from .._inputs.arrays import doubles
from .._runtime.blas import blas_threads
from .._runtime.factorizations import cholesky_in_place
from .._runtime.memory import require_memory
from .._runtime.threads import cpu_quota
from .._runtime.types import Array
from ..basis.centers import Centers
from ..cuda import centers_on
from .system import MOST_RANK_NOISE, MOST_RESIDUAL, System, rank_error, value_ranges

_PIECE = 2**16  # queries at a time
_MANY_OUTPUTS = 24  # from here, a matrix product beats the fused sums
_THREADED = 200  # points; below this, BLAS has little use for threads
_GOOD = 1e-10  # a residual that needs no refinement


class _Projected:
    """Cholesky on the weights that the polynomials allow, where the kernel is positive definite.

    With Q an orthonormal basis of the polynomials and Π = I − QQᵀ, it factorises ΠAΠ + γQQᵀ, which
    a low-rank update makes in place.
    """

    def __init__(self, A: Array, Q: Array) -> None:
        self.Q, self.AQ, self.gamma = Q, Q, 1.0
        n, terms = Q.shape
        if terms:
            self.AQ = blas.dgemm(1.0, A, Q)
            inner = blas.dgemm(1.0, Q, self.AQ, trans_a=True)
            self.gamma = abs(np.trace(A) - np.trace(inner)) / (n - terms) if n > terms else 1.0
            V = self.AQ - blas.dgemm(0.5, Q, inner + self.gamma * np.eye(terms))
            A = blas.dsyr2k(-1.0, Q, V, 1.0, A, lower=True, overwrite_c=True)
        self.factor, self.failed = A, not cholesky_in_place(A)

    def solve(self, D: Array) -> tuple[Array, Array]:
        along = np.einsum("nt,no->to", self.Q, D)
        rest = D - np.einsum("nt,to->no", self.Q, along)
        if D.shape[1] == 1:  # several times faster than LAPACK's route for many columns
            halfway = blas.dtrsv(self.factor, rest[:, 0], lower=True)
            W = blas.dtrsv(self.factor, halfway, lower=True, trans=True)[:, None]
        else:
            W = lapack.dpotrs(self.factor, rest, lower=True)[0]
        return W, along - np.einsum("nt,no->to", self.AQ, W)

    def inverse_diagonal(self) -> Array:
        inverse = lapack.dtrtri(np.triu(self.factor.T).T, lower=True, overwrite_c=True)[0]
        return np.einsum("ij,ij->j", inverse, inverse) - np.square(self.Q).sum(axis=1) / self.gamma


class _Indefinite:
    """Bunch-Kaufman on the whole saddle-point matrix, where Cholesky fails or is too rough."""

    def __init__(self, centers: Centers, smoothing: Array, Q: Array) -> None:
        self.n, size = len(Q), sum(Q.shape)
        A = np.zeros((size, size))
        centers.matrix(centers.points, A[: self.n])
        self.balance = max(A.max(), -A.min()) or 1.0
        A[: self.n, self.n :] = self.balance * Q
        A[np.diag_indices(self.n)] += smoothing
        work = int(lapack.dsytrf_lwork(size, lower=True)[0])
        self.factor, self.pivots, self.failed = lapack.dsytrf(
            A.T, lower=True, lwork=work, overwrite_a=True
        )

    def _solve(self, D: Array) -> Array:
        padded = np.pad(D, ((0, len(self.factor) - self.n), (0, 0)))
        return lapack.dsytrs(self.factor, self.pivots, padded, lower=True)[0]

    def solve(self, D: Array) -> tuple[Array, Array]:
        both = self._solve(D)
        return both[: self.n], both[self.n :] * self.balance

    def inverse_diagonal(self) -> Array:
        return lapack.dsytri(self.factor, self.pivots, lower=True)[0].diagonal()[: self.n]


class Dense:
    """A `Solver` for `[[K + diag(smoothing), P], [Pᵀ, 0]] [w, c] = [values, 0]`, with monomials P.

    Its solution is (outputs, points + monomials): the weights w, and then c. `where` says in an
    error which points these are.
    """

    def __init__(self, system: System, where: str = "") -> None:
        self.system, self.where = system, where
        low, high = system.points.min(axis=0), system.points.max(axis=0)
        self.shift, self.extent = (low + high) / 2, np.where(high > low, (high - low) / 2, 1.0)
        self.centers = Centers(system.points, system.scale, system.kernel)

    def __reduce__(self) -> tuple[Any, ...]:
        return Dense, (self.system,)  # the factorisation is made again if it is needed

    def _monomials(self, X: Array, along: int | None = None) -> Array:
        """One in each row; or their derivatives `along` an input."""
        Z, powers = ((X - self.shift) / self.extent).T, self.system.powers.copy()
        result = np.ones((len(powers), len(X)))
        if along is not None:
            result *= powers[:, along, None] / self.extent[along]
            powers[:, along] = np.maximum(powers[:, along] - 1, 0)
        for term, k in np.argwhere(powers):
            result[term] *= Z[k] ** int(powers[term, k])
        return result

    @cached_property
    def _polynomials(self) -> tuple[Array, Array]:
        """An orthonormal basis at the points, and the map from it to the monomials."""
        P = self._monomials(self.system.points).T
        if not P.size:
            return P, np.empty((0, 0))
        Q, sizes, turn = svd(P, full_matrices=False, check_finite=False)
        varies = np.ptp(self.system.points, axis=0) > 0
        noise = self.system.precision * (1 + np.abs(self.shift / self.extent * varies).max())
        least = min(2 * noise + 1e-14, MOST_RANK_NOISE) * sizes[0]
        if (rank := np.count_nonzero(sizes > least)) < len(sizes):
            raise rank_error(int(rank), len(sizes), self.where)
        return Q, turn.T / sizes

    @cached_property
    def _factor(self) -> _Projected | _Indefinite:
        require_memory(
            8.0 * len(self.centers) ** 2,
            f"The dense system for {len(self.centers):,} points",
            "Pass `neighbors` (such as 30) for a local interpolant, or use `RBFRegressor`.",
        )
        Q, A = self._polynomials[0], self.centers.matrix(self.system.points)
        A.flat[:: len(A) + 1] += self.system.smoothing
        with blas_threads(cpu_quota()) if len(A) > _THREADED else nullcontext():
            return _Projected(A.T, Q)

    def attempt(self, values: Array, ranges: Array) -> tuple[Array, float]:
        """The coefficients from the present factorisation, and the residual as a share of the
        range."""
        n = len(values)
        best = np.zeros((values.shape[1], n + len(self.system.powers)))
        remainder, residual = values, math.inf
        if len(self.system.powers):  # the constant takes the level, which would cost digits
            best[:, n] = values[0]
            remainder = values - values[0]
        for _ in range(0 if self._factor.failed else 2):
            W, C = self._factor.solve(remainder)
            trial = best + np.concatenate([W, self._polynomials[1] @ C]).T
            remainder = values - self.evaluate(self.system.points, trial)
            remainder -= self.system.smoothing[:, None] * trial[:, :n].T
            if (now := float((np.abs(remainder) / ranges).max())) < residual:
                best, residual = trial, now
            if not now > _GOOD:
                break
        return best, residual

    def solve(
        self, values: Array, ranges: Array | None = None, most_residual: float = MOST_RESIDUAL
    ) -> Array:
        ranges = value_ranges(values) if ranges is None else ranges
        coefficients, residual = self.attempt(values, ranges)
        if residual > 100 * _GOOD and isinstance(self._factor, _Projected):
            del self._factor
            self._factor = _Indefinite(self.centers, self.system.smoothing, self._polynomials[0])
            coefficients, residual = min(
                self.attempt(values, ranges), (coefficients, residual), key=lambda a: a[1]
            )
        if residual > most_residual:
            raise self.system.residual_error(residual, self.where)
        return coefficients

    def loo_residuals(self, values: Array, coefficients: Array) -> Array:
        """Rippa's formula (1999): each weight over its entry on the diagonal of the system's
        inverse.

        A point that the polynomials cannot do without gets NaN.
        """
        if self._factor.failed:
            self.solve(values)
        needed = np.square(self._polynomials[0]).sum(axis=1) > 1 - 1e-10
        diagonal = np.where(needed, np.nan, self._factor.inverse_diagonal())
        return self.weights(coefficients) / diagonal[:, None]

    def weights(self, coefficients: Array) -> Array:
        return coefficients[:, : len(self.centers)].T

    def evaluate(self, X: Array, coefficients: Array, device: str = "cpu") -> Array:
        weights, tail = np.hsplit(coefficients, [len(self.centers)])
        weights, step = doubles(weights), _PIECE
        if by_product := device == "cpu" and len(weights) >= _MANY_OUTPUTS:
            out, step = np.empty((len(X), len(weights))), 1 + 2**22 // len(self.centers)
        else:
            out = centers_on(device, self.centers).evaluate(X, weights)
        for start in range(0, len(X), step):
            x, part = X[start : start + step], out[start : start + step]
            if by_product:
                np.matmul(self.centers.matrix(x), weights.T, out=part)
            part += np.einsum("tn,ot->no", self._monomials(x), tail)
        return out

    def gradient(self, X: Array, coefficients: Array) -> Array:
        weights, tail = np.hsplit(coefficients, [len(self.centers)])
        out = self.centers.gradient(X, doubles(weights))
        for start in range(0, len(X), _PIECE):
            rows = slice(start, start + _PIECE)
            for k in range(X.shape[1]):
                out[rows, :, k] += np.einsum("tn,ot->no", self._monomials(X[rows], k), tail)
        return out
