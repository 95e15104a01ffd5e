"""The Toeplitz operator: it picks a route, and checks every answer."""

import math
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike
from scipy import linalg
from scipy.sparse.linalg import LinearOperator

from .._inputs.arrays import doubles, numeric, require_finite
from .._inputs.containers import unwrapped
from .._inputs.options import choice
from .._runtime.memory import require_memory
from .._runtime.types import Array
from .banded import Banded, TooManyRowsError
from .circulant import by_gradients
from .errors import not_definite
from .extended import predictor, reflections
from .forms import first_columns
from .inverse import Inverse, inverse_norms
from .lanczos import largest_eigenvalue
from .levinson import levinson
from .matrix import UnitToeplitz
from .refinement import peaks, refined
from .small import solved_in_one_call
from .superfast import superfast

METHODS = ("auto", "levinson", "banded", "superfast")
_SUPERFAST_FROM = 3000  # see `scripts/toeplitz_scaling.py` for the crossovers
_NARROW_BAND = 128  # up to here the banded route is faster than a few FFTs
_WIDEST_BAND = 1024
_LARGEST_FALLBACK = 2**26  # entries of a Cholesky factor
_PIECE = 2**21  # entries of the right-hand sides solved at once
# The fast routes lose about the condition number times 2⁻⁵², in each row's share of `logdet`.
_WELL_CONDITIONED = 1e4
_FAIRLY_CONDITIONED = 1e6
_QUICK_WORK = 1e8  # rotated entries that the extended route takes a tenth of a second over

Factor: TypeAlias = Banded | Inverse


def _are_ordinary(sizes: Array) -> bool:
    """Whether their squares and ratios are far from overflow and underflow."""
    return bool(((sizes == 0) | ((sizes > 1e-100) & (sizes < 1e100))).all())


class Toeplitz(LinearOperator):
    """The positive-definite Toeplitz matrix with first column `c`, symmetric or Hermitian.

    It multiplies without forming the matrix, and keeps each factorisation that it computes.

    Parameters
    ----------
    c : (n,) array

    Examples
    --------
    >>> from fastrbf import Toeplitz
    >>> T = Toeplitz([2, -1, 0])
    >>> T.solve([1, 0, 1]).round(9), round(T.cond(1), 9)
    (array([1., 1., 1.]), 8.0)
    """

    def __init__(self, c: ArrayLike) -> None:
        self._c = first_columns(c)
        if self._c.ndim != 1:
            raise ValueError(
                f"`c` must be the matrix's first column, a vector; got shape {self._c.shape}. For "
                "a batch of matrices, use `solve_toeplitz`."
            )
        self._c.flags.writeable = False
        super().__init__(self._c.dtype, (len(self._c), len(self._c)))
        self._matrix = UnitToeplitz(self._c)
        self._factors: dict[str, Factor | None] = {}

    @property
    def c(self) -> Array:
        """The first column, read-only."""
        return self._c

    def _matmat(self, X: Array) -> Array:
        X, matrix = numeric(X, "x", allow_complex=True), self._matrix
        if matrix.is_real and X.dtype.kind == "c":
            return self._matmat(X.real) + 1j * self._matmat(X.imag)
        return matrix.product(np.asarray(X.T, self.dtype, order="C")).T * matrix.unit

    def dot(self, x: Any) -> Any:
        """The product with `x`; the same as `@`."""
        return super().dot(x if isinstance(x, LinearOperator) else unwrapped(x, "x"))

    def _adjoint(self) -> "Toeplitz":
        return self

    def _transpose(self) -> "Toeplitz":
        return self if self._matrix.is_real else Toeplitz(self._c.conj())

    def toarray(self) -> Array:
        """The dense matrix."""
        size = float(self._c.nbytes * len(self._c))
        require_memory(size, "The dense matrix", "Use `@` and `solve` instead.")
        return linalg.toeplitz(self._c)

    def _factorize(self, route: str) -> Factor | None:
        matrix, n = self._matrix, len(self._c)
        if route == "extended":
            found = self._reflections
            last = found and predictor(found[0], n)
            return None if found is None or last is None else Inverse(last, found[1])
        if not matrix.is_real:
            return Inverse(*superfast(matrix.padded()))
        if route == "auto":
            if matrix.band <= min(_WIDEST_BAND, n // 8):
                with suppress(TooManyRowsError):  # beyond what the other routes take
                    return Banded(matrix.column, n, most_entries=8 * n + 2**18)
            return self._factor("levinson" if n < _SUPERFAST_FROM else "superfast")
        if route == "banded":
            return Banded(matrix.column, n)
        return Inverse(*(levinson if route == "levinson" else superfast)(matrix.padded()))

    def _factor(self, route: str) -> Factor | None:
        """None where the route would take too long."""
        if not self._c[0].real > 0:
            raise not_definite(1)
        if route not in self._factors:
            self._factors[route] = self._factorize(route)
        return self._factors[route]

    @cached_property
    def _reflections(self) -> tuple[Array, Array] | None:
        return reflections(self._c)

    def _solve_rows(self, B: Array, method: str) -> Array:
        sizes = peaks(B)
        if not np.isfinite(sizes).all():
            require_finite(B.T, "b")
        unit = self._matrix.unit
        if _are_ordinary(np.append(sizes, unit)):
            X = self._solve_unit(B, sizes, method)
            return X if unit == 1 else np.divide(X, unit, out=X)
        units = np.where(sizes > 0, sizes, 1.0)
        X = self._solve_unit(B / units[:, None], sizes / units, method)
        with np.errstate(over="ignore", invalid="ignore"):
            X *= (sizes / unit)[:, None]
        found = peaks(X)[sizes > 0]
        if not ((found >= np.finfo(float).tiny) & (found < np.inf)).all():
            raise LinAlgError("The solution is beyond the range of doubles. Rescale `c` or `b`.")
        return X

    def _solve_unit(self, B: Array, sizes: Array, method: str) -> Array:
        """For the matrix with a unit diagonal. `sizes` is `peaks(B)`."""
        routes, failures = [method], []
        if method == "auto":  # the fast routes are only weakly stable, so they have no last word
            affordable = len(self._c) * self._matrix.band <= _LARGEST_FALLBACK
            routes += ["extended", "banded" if affordable else "superfast"]
        for route in routes:
            try:
                with np.errstate(all="ignore"):
                    if (factor := self._factor(route)) is not None:
                        return refined(self._matrix, factor.solve, B, sizes)
            except LinAlgError as error:
                if route == "extended" and route not in self._factors:
                    raise  # its verdict on definiteness is exact
                failures.append(error)
        raise failures[0]

    def solve(self, b: ArrayLike, method: str = "auto") -> Array:
        """The solution for `b`, (n,) or (n, k). See `solve_toeplitz`."""
        choice(method, "method", METHODS)
        given, n = numeric(b, "b", allow_complex=True), len(self._c)
        if given.ndim not in (1, 2) or len(given) != n:
            raise ValueError(f"`b` must have shape ({n},) or ({n}, k); got {given.shape}.")
        if given.dtype.kind == "c" and self._matrix.is_real:
            return self.solve(given.real, method) + 1j * self.solve(given.imag, method)
        B, step = np.asarray(given, self.dtype).reshape(n, -1).T, max(1, _PIECE // n)
        if 0 < len(B) <= step:
            X = self._solve_rows(B, method)
        else:
            X = np.empty(B.shape, self.dtype)
            for first in range(0, len(B), step):
                X[first : first + step] = self._solve_rows(B[first : first + step], method)
        return X.T.reshape(given.shape)

    def _solve_once(self, b: ArrayLike, method: str) -> Array:
        """`solve`, where no later call would gain from a factorisation."""
        matrix, given = self._matrix, numeric(b, "b", allow_complex=True)
        is_long = matrix.n >= _SUPERFAST_FROM and matrix.band > _NARROW_BAND
        is_real = matrix.is_real and given.dtype.kind != "c" and 1e-100 < self._c[0] < 1e100
        may_iterate = method == "auto" and is_long and is_real and given.shape == (matrix.n,)
        if may_iterate and (x := by_gradients(matrix, doubles(given))) is not None:
            return x / matrix.unit
        return self.solve(given, method)

    @cached_property
    def _rough_condition(self) -> float:
        """From the fast route, to within a small factor; infinite if that route fails."""
        try:
            factor = self._factor("auto")
        except LinAlgError:
            if not self._c[0].real > 0:
                raise
            return math.inf
        assert factor is not None
        with np.errstate(all="ignore"):
            return self._matrix.norm * abs(self._inverse_norm(factor, steps=4))

    def _inverse_norm(self, factor: Factor, steps: int) -> float:
        return largest_eigenvalue(lambda v: factor.solve(v[None])[0], len(self._c), steps)

    def _fast_factor(self, what: str, most_condition: float) -> Factor:
        factor = self._factor("auto")
        if factor is None or not self._rough_condition <= most_condition:
            raise LinAlgError(
                f"The Toeplitz matrix is too large and ill-conditioned for an accurate {what}: its "
                f"condition number is about {self._rough_condition:.0e}. Add a little to `c[0]`."
            )
        return factor

    def logdet(self) -> float:
        """The logarithm of the determinant, to 1e-9 for each row or better.

        Raises `LinAlgError` if the matrix is not positive definite, or that is beyond reach.
        """
        n = len(self._c)
        is_quick = n * self._matrix.band <= _QUICK_WORK
        enough = _WELL_CONDITIONED if is_quick else _FAIRLY_CONDITIONED
        scale = n * math.log(self._matrix.unit)
        if not self._rough_condition <= enough and (found := self._reflections):
            return float(np.log(found[1]).sum()) + scale
        return self._fast_factor("determinant", _FAIRLY_CONDITIONED).logdet + scale

    def cond(self, p: float | str = 1) -> float:
        """The condition number: exact for `p` of 1, `inf` and `"fro"`, and estimated for 2.

        The estimate is Lanczos's, from below; it is within about 0.1%. Raises `LinAlgError` if the
        matrix is not positive definite, or the answer would be further out than that.
        """
        if p not in (1, 2, math.inf, "fro"):
            raise ValueError(f"`p` must be 1, 2, inf or 'fro'; got {p!r}.")
        matrix, n = self._matrix, len(self._c)
        factor = None if self._rough_condition <= _WELL_CONDITIONED else self._factor("extended")
        factor = factor or self._fast_factor("condition number", 1e10)
        if p == 2:
            largest = largest_eigenvalue(lambda v: matrix.product(v[None])[0], n)
            return largest * self._inverse_norm(factor, steps=300)
        if isinstance(factor, Inverse):
            one, frobenius = factor.norms()
        else:
            one, frobenius = inverse_norms(factor.solve(np.eye(1, n))[0])
        return matrix.frobenius() * frobenius if p == "fro" else matrix.norm * one


def solve_toeplitz(
    c_or_cr: ArrayLike | tuple[ArrayLike, ArrayLike],
    b: ArrayLike,
    check_finite: bool = True,
    *,
    method: str = "auto",
) -> Array:
    """Solve `T x = b`, for a positive-definite Toeplitz `T`, symmetric or Hermitian.

    The backward error `‖b − Tx‖ / (‖T‖ ‖x‖ + ‖b‖)`, in the maximum norm, is at most 1e-13.

    Parameters
    ----------
    c_or_cr : (..., n) array, or a tuple of two
        The first column `c`, or `(c, r)` with the first row, as in SciPy.
    b : (n,) or (..., n, k) array, real or complex
        Leading axes of `c` and `b` are a batch of systems, and broadcast against each other.
    check_finite : bool
        Taken as SciPy takes it. The check is always made, as it costs almost nothing.
    method : "auto", "levinson", "banded" or "superfast"
        O(N²); O(N) for a column that dies away; and O(N log² N). "auto" picks the cheapest in time
        and memory, and first tries conjugate gradients on one long system. A complex
        matrix always takes the last.

    Raises
    ------
    LinAlgError
        If the matrix is not positive definite, or is numerically singular.

    Examples
    --------
    >>> from fastrbf import solve_toeplitz
    >>> solve_toeplitz([2, -1, 0], [1, 0, 1]).round(9)
    array([1., 1., 1.])
    """
    is_auto = isinstance(method, str) and method == "auto"
    if is_auto and (x := solved_in_one_call(c_or_cr, b)) is not None:
        return x
    if type(c_or_cr) is np.ndarray and c_or_cr.ndim == 1 and getattr(b, "ndim", 3) <= 2:
        return Toeplitz(c_or_cr)._solve_once(b, method)
    c, sides = first_columns(c_or_cr), numeric(b, "b", allow_complex=True)
    if c.ndim == 1 and sides.ndim <= 2:
        return solve_toeplitz(c, sides, method=method)
    core = sides.shape[-2:]
    try:
        batch = np.broadcast_shapes(c.shape[:-1], sides.shape[:-2])
    except ValueError as error:
        raise ValueError(
            f"The batches of `c` {c.shape[:-1]} and `b` {sides.shape[:-2]} do not broadcast. A "
            "batch of vectors `b` has the shape (..., n, 1)."
        ) from error
    out = np.empty(batch + core, np.result_type(c, sides, float))
    which = np.broadcast_to(np.arange(math.prod(c.shape[:-1])).reshape(c.shape[:-1]), batch)
    sides, last, operator = np.broadcast_to(sides, out.shape), None, None
    for flat in np.argsort(which, axis=None, kind="stable"):  # one factorisation for each matrix
        index = np.unravel_index(flat, batch)
        if operator is None or which[index] != last:
            last, operator = which[index], Toeplitz(c.reshape(-1, c.shape[-1])[which[index]])
        out[index] = operator.solve(sides[index], method)
    return out
