"""One interpolant through all the points."""

import math
from contextlib import nullcontext
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from .._runtime.blas import blas_threads
from .._runtime.lapack import factorize
from .._runtime.memory import require_memory
from .._runtime.threads import cpu_quota
from .._runtime.types import Array
from ..basis.centers import Centers
from .expansion import Expansion
from .small import MOST_POINTS, solved_in_one_call
from .system import System, no_derivative, value_ranges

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
        self.factor, self.failed = A, not factorize(A.T)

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


class Dense(Expansion):
    """A `Solver` for `[[K + diag(smoothing), P], [Pᵀ, 0]] [w, c] = [values, 0]`, with monomials P.

    `where` says in an error which points these are.
    """

    def __init__(self, system: System, where: str = "", thinnest: float | None = None) -> None:
        super().__init__(system, thinnest)
        self.where, self.summation_error = where, 1e-3 * system.tol

    @cached_property
    def _factor(self) -> _Projected | _Indefinite:
        require_memory(
            8.0 * len(self.centers) ** 2,
            f"The dense system for {len(self.centers):,} points",
            "In up to 3 dimensions, method='fast' needs far less. In more, pass `neighbors`, such "
            "as 50, for a local interpolant.",
        )
        Q, A = self.polynomials.basis[0], self.centers.matrix(self.system.points)
        A.flat[:: len(A) + 1] += self.system.smoothing
        with blas_threads(cpu_quota()) if len(A) > _THREADED else nullcontext():
            return _Projected(A.T, Q)

    def _factorize_indefinite(self) -> None:
        del self._factor  # first, to make room
        self._factor = _Indefinite(self.centers, self.system.smoothing, self.polynomials.basis[0])

    def attempt(self, values: Array, ranges: Array) -> tuple[Array, float]:
        """The coefficients from the present factorisation, and the residual as a share of the
        range."""
        n = len(values)
        best = np.zeros((values.shape[1], n + len(self.system.powers)))
        remainder, residual, plain = values, math.inf, no_derivative(self.system.points.shape[1])
        if len(self.system.powers):  # the constant takes the level, which would cost digits
            best[:, n] = values[0]
            remainder = values - values[0]
        for _ in range(0 if self._factor.failed else 2):
            W, C = self._factor.solve(remainder)
            trial = best + np.concatenate([W, self.polynomials.basis[1] @ C]).T
            remainder = values - self.evaluate(self.system.points, trial, plain)[..., 0]
            remainder -= self.system.smoothing[:, None] * trial[:, :n].T
            if (now := float((np.abs(remainder) / ranges).max())) < residual:
                best, residual = trial, now
            if not now > min(_GOOD, self.system.tol):
                break
        return best, residual

    def solve(self, values: Array, ranges: Array | None = None) -> Array:
        if len(values) <= MOST_POINTS and self.thinnest is None:
            found = solved_in_one_call(self.system, values, min(_GOOD, self.system.tol))
            if found is not None:
                return found
        ranges = value_ranges(values) if ranges is None else ranges
        coefficients, residual = self.attempt(values, ranges)
        if residual > min(100 * _GOOD, self.system.tol) and isinstance(self._factor, _Projected):
            self._factorize_indefinite()
            coefficients, residual = min(
                self.attempt(values, ranges), (coefficients, residual), key=lambda a: a[1]
            )
        if residual > self.system.tol:
            raise self.system.residual_error(residual, self.where)
        return coefficients

    def loo_residuals(self, values: Array, coefficients: Array) -> Array:
        """Rippa's formula (1999): each weight over its entry on the diagonal of the system's
        inverse.

        A point that the polynomials cannot do without gets NaN.
        """
        if self._factor.failed:
            self._factorize_indefinite()
        needed = np.square(self.polynomials.basis[0]).sum(axis=1) > 1 - 1e-10
        diagonal = np.where(needed, np.nan, self._factor.inverse_diagonal())
        return self.weights(coefficients) / diagonal[:, None]
