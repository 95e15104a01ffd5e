"""The Toeplitz operator: it picks a route, and checks every answer."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike
from scipy import fft, linalg
from scipy.sparse.linalg import LinearOperator

from .._inputs.arrays import doubles, finite, numeric, require_finite
from .._inputs.options import choice
from .._runtime.memory import require_memory
from .._runtime.types import Array
from .banded import Banded, band_product, bandwidth
from .centrosymmetric import Centrosymmetric, prefer_dense
from .errors import not_definite, singular
from .inverse import Inverse, inverse_norms
from .levinson import levinson
from .superfast import superfast

METHODS = ("auto", "levinson", "banded", "superfast")
_GOAL, _PROMISE = 5e-15, 5e-14  # backward errors; the second leaves a margin under 1e-13
_SUPERFAST_FROM = 3000  # see `scripts/toeplitz_scaling.py` for the crossovers
_WIDEST_BAND = 1024
_WIDEST_PRODUCT = 64
_LARGEST_FALLBACK = 2**26  # entries of a Cholesky factor
_PIECE = 2**21  # entries of the right-hand sides solved at once


def _peaks(A: Array) -> Array:
    return np.maximum(A.max(axis=1), -A.min(axis=1))


def _largest_eigenvalue(apply: Any, n: int) -> float:
    """A lower bound that converges quickly, from at most 300 Lanczos steps."""
    v, before = np.random.default_rng(0).normal(size=n), np.zeros(n)
    v /= np.linalg.norm(v)
    diagonal, beside = [], [0.0]
    for _ in range(min(2 * n, 300)):
        w = apply(v) - beside[-1] * before
        diagonal.append(w @ v)
        w -= diagonal[-1] * v
        beside.append(float(np.linalg.norm(w)))
        if beside[-1] <= 1e-12 * abs(diagonal[0]):
            break
        v, before = w / beside[-1], v
    return float(linalg.eigvalsh_tridiagonal(np.array(diagonal), np.array(beside[1:-1]))[-1])


class Toeplitz(LinearOperator):
    """The real, symmetric, positive-definite Toeplitz matrix with first column `c`.

    It multiplies without forming the matrix, and keeps each factorisation that it computes.
    """

    def __init__(self, c: ArrayLike) -> None:
        self.c = finite(c, "c").copy()
        if self.c.ndim != 1 or not self.c.size:
            raise ValueError(
                f"`c` must be the matrix's first column, a non-empty vector; got shape "
                f"{self.c.shape}. Only symmetric matrices are supported."
            )
        self.c.flags.writeable = False
        super().__init__(np.float64, (len(self.c), len(self.c)))
        self._unit = abs(float(self.c[0])) or 1.0
        self._band = bandwidth(self.c, self._unit)
        self._column = self.c[: self._band + 1] / self._unit
        self._factors: dict[str, Banded | Inverse] = {}

    def _padded(self) -> Array:
        return np.concatenate([self._column, np.zeros(len(self.c) - len(self._column))])

    @cached_property
    def _norm(self) -> float:
        """The 1-norm, for a unit diagonal."""
        sums, n = np.cumsum(np.abs(self._column)), min(len(self.c), 2 * self._band + 1)
        reach = sums[np.minimum(np.arange(n), self._band)]
        return float((reach + reach[::-1]).max() - sums[0])

    @cached_property
    def _spectrum(self) -> tuple[int, Array]:
        size = fft.next_fast_len(len(self.c) + self._band, real=True)
        return size, 2 * fft.rfft(self._column, size).real - self._column[0]

    @cached_property
    def _dense(self) -> Centrosymmetric:
        c, half = self._padded(), (len(self.c) + 1) // 2
        lags = np.concatenate([c[:0:-1], c[:half]])
        return Centrosymmetric(sliding_window_view(lags, half)[::-1])

    def _product(self, X: Array) -> Array:
        """For a unit diagonal, and vectors in rows."""
        if self._band <= min(_WIDEST_PRODUCT, len(self.c) // 8):
            return band_product(self._column, X)
        if prefer_dense(len(self.c), len(X)):
            return self._dense.product(X)
        size, spectrum = self._spectrum
        return fft.irfft(fft.rfft(X, size) * spectrum, size)[:, : len(self.c)]

    def _matmat(self, X: Array) -> Array:
        if np.iscomplexobj(X):
            return self._matmat(X.real) + 1j * self._matmat(X.imag)
        return self._product(doubles(X.T)).T * self._unit

    def _adjoint(self) -> "Toeplitz":
        return self

    _transpose = _adjoint

    def toarray(self) -> Array:
        """The dense matrix."""
        require_memory(8.0 * len(self.c) ** 2, "The dense matrix", "Use `@` and `solve` instead.")
        return linalg.toeplitz(self.c)

    def _route(self) -> str:
        n = len(self.c)
        if self._band <= min(_WIDEST_BAND, n // 8) or "banded" in self._factors:
            return "banded"
        return "levinson" if n < _SUPERFAST_FROM else "superfast"

    def _factor(self, method: str) -> Banded | Inverse:
        if not self.c[0] > 0:
            raise not_definite(1)
        if method not in self._factors:
            if method == "banded":
                self._factors[method] = Banded(self._column, len(self.c))
            else:
                recursion = levinson if method == "levinson" else superfast
                self._factors[method] = Inverse(*recursion(self._padded()))
        return self._factors[method]

    def _refined(self, route: str, B: Array, sizes: Array) -> tuple[Array, float]:
        """Solutions in rows, and their worst backward error."""

        def check(X: Array) -> tuple[Array, Array]:
            reach, R = self._norm * _peaks(X), self._product(X)
            if (reach > sizes / np.finfo(float).eps).any():
                raise singular("its condition number is above 4e15, so no digit of x is sure")
            np.subtract(B, R, out=R)
            return R, _peaks(R) / (reach + sizes + 1e-300)

        factor = self._factor(route)
        X = factor.solve(B)
        R, errors = check(X)
        if errors.max() <= _GOAL:
            return X, errors.max()
        # Conjugate gradients converge with a far rougher inverse than plain refinement needs.
        best, steps, fit, stalled = X.copy(), np.zeros_like(X), np.ones(len(X)), 0
        while stalled < 8 and errors.max() > _GOAL:
            Z = factor.solve(R)
            fit, before = np.vecdot(R, Z), fit
            steps = Z + np.nan_to_num(fit / before)[:, None] * steps
            length = np.vecdot(R, steps) / np.vecdot(steps, self._product(steps))
            X = X + np.nan_to_num(length)[:, None] * steps
            R, now = check(X)
            stalled = 0 if now.max() < errors.max() / 2 else stalled + 1
            best[now < errors] = X[now < errors]
            errors = np.fmin(errors, now)
        return best, errors.max()

    def _solve_rows(self, B: Array, method: str) -> Array:
        sizes = _peaks(B)
        if not np.isfinite(sizes).all():
            require_finite(B.T, "b")
        if ((sizes > 1e100) | ((sizes < 1e-100) & (sizes > 0))).any():
            units = np.where(sizes > 0, sizes, 1.0)[:, None]
            return self._solve_rows(B / units, method) * units
        route = self._route() if method == "auto" else method
        with np.errstate(all="ignore"):
            X, error = self._refined(route, B, sizes)
            affordable = len(self.c) * self._band <= _LARGEST_FALLBACK
            if not error <= _PROMISE and method == "auto" and affordable:
                X, error = self._refined("banded", B, sizes)  # backward stable at any band
        if not error <= _PROMISE:
            raise singular(f"the {route} solve stops at a backward error of {error:.1e}")
        return X

    def solve(self, b: ArrayLike, method: str = "auto") -> Array:
        """The solution for `b`, (n,) or (n, k). See `solve_toeplitz`."""
        choice(method, "method", METHODS)
        given, n = numeric(b, "b", allow_complex=True), len(self.c)
        if given.ndim not in (1, 2) or len(given) != n:
            raise ValueError(f"`b` must have shape ({n},) or ({n}, k); got {given.shape}.")
        if given.dtype.kind == "c":
            return self.solve(given.real, method) + 1j * self.solve(given.imag, method)
        B, step = np.asarray(given, dtype=np.float64).reshape(n, -1).T, max(1, _PIECE // n)
        if 0 < len(B) <= step:
            X = self._solve_rows(B, method)
        else:
            X = np.empty(B.shape)
            for first in range(0, len(B), step):
                X[first : first + step] = self._solve_rows(B[first : first + step], method)
        if self._unit != 1:
            X /= self._unit
        return X.T.reshape(given.shape)

    def logdet(self) -> float:
        """The logarithm of the determinant."""
        return self._factor(self._route()).logdet + len(self.c) * math.log(self._unit)

    def cond(self, p: float | str = 1) -> float:
        """The condition number: exact for `p` of 1, `inf` and `"fro"`, and estimated for 2.

        The estimate is Lanczos's, from below; it is within about 0.1%.
        """
        n = len(self.c)
        if p == 2:
            return _largest_eigenvalue(self.matvec, n) * _largest_eigenvalue(self.solve, n)
        if p not in (1, math.inf, "fro"):
            raise ValueError(f"`p` must be 1, 2, inf or 'fro'; got {p!r}.")
        one, frobenius = inverse_norms(self._solve_rows(np.eye(1, n), "auto")[0])
        if p != "fro":
            return self._norm * one
        return math.sqrt(2 * (n - np.arange(self._band + 1)) @ self._column**2 - n) * frobenius


def solve_toeplitz(c: ArrayLike, b: ArrayLike, *, method: str = "auto") -> Array:
    """Solve `T x = b`, for the symmetric positive-definite Toeplitz `T` with first column `c`.

    The backward error `‖b − Tx‖ / (‖T‖ ‖x‖ + ‖b‖)`, in the maximum norm, is at most 1e-13.

    Parameters
    ----------
    c : (n,) array
    b : (n,) or (n, k) array, real or complex
    method : "auto", "levinson", "banded" or "superfast"
        O(N²); O(N) for a column that dies away; and O(N log² N). "auto" picks the fastest.

    Raises
    ------
    LinAlgError
        If the matrix is not positive definite, or is numerically singular.
    """
    return Toeplitz(c).solve(b, method)
