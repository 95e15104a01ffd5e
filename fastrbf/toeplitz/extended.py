"""The Schur recursion in twice the working precision, for matrices that defeat the other routes.

Those lose digits in proportion to the condition number. Here each number is the unevaluated sum of
a high and a low double (Dekker's arithmetic), so the prediction errors and the predictor come out
right to rounding for any matrix that doubles can tell from a singular one. The recursion is that of
`superfast.py`, one step at a time: O(N · band) for the errors, and O(N²) for the predictor.

An array of such numbers has the planes (high, low), or (real high, real low, imaginary high,
imaginary low).
"""

import numpy as np

from .._runtime.compiling import compiled, inline
from .._runtime.simd import (
    LANES,
    Vec,
    flush_subnormals,
    fused,
    load,
    restore_subnormals,
    splat,
    store,
    total,
)
from .._runtime.types import Array, In2, Out1, Out2
from .banded import bandwidth
from .errors import LEAST_PIVOT, not_definite

MOST_WORK = 1e10  # rotated entries; about ten seconds
_NEGLIGIBLE = 1e-33  # the square of the working precision
_CHUNK = 2**26  # rotated entries between returns to Python, for Ctrl-C


@inline
def _add_product(a: Vec, a_low: Vec, k: Vec, k_low: Vec, x: Vec, x_low: Vec) -> tuple[Vec, Vec]:
    """`a + k x`. The product is fused with zero, so that the compiler cannot fuse it onward."""
    product = fused(k, x, splat(0.0))
    rest = fused(k, x, 0.0 - product) + (k * x_low + k_low * x)
    high = a + product
    taken = high - a
    low = (a - (high - taken)) + (product - taken) + (a_low + rest)
    result = high + low
    return result, low - (result - high)


@inline
def _quotient(a: float, a_low: float, b: float, b_low: float) -> tuple[float, float]:
    """`−a / b`."""
    first = -a / b
    rest = _add_product(splat(a), splat(a_low), splat(first), splat(0.0), splat(b), splat(b_low))[0]
    return first, -total(rest) / LANES / b


@inline
def _rotate(X: Array, x_start: int, Y: Array, y_start: int, count: int, k: Array) -> None:
    """`x, y = x + k y, y + conj(k) x`, on `count` entries and those that fill the last vector."""
    k0, k1 = splat(k[0]), splat(k[1])
    for offset in range(0, count, LANES):
        i, j = x_start + offset, y_start + offset
        x0, x1, y0, y1 = load(X, (0, i)), load(X, (1, i)), load(Y, (0, j)), load(Y, (1, j))
        a0, a1 = _add_product(x0, x1, k0, k1, y0, y1)
        b0, b1 = _add_product(y0, y1, k0, k1, x0, x1)
        if len(X) == 4:
            k2, k3 = splat(k[2]), splat(k[3])
            x2, x3, y2, y3 = load(X, (2, i)), load(X, (3, i)), load(Y, (2, j)), load(Y, (3, j))
            a0, a1 = _add_product(a0, a1, 0.0 - k2, 0.0 - k3, y2, y3)
            b0, b1 = _add_product(b0, b1, k2, k3, x2, x3)
            a2, a3 = _add_product(x2, x3, k0, k1, y2, y3)
            a2, a3 = _add_product(a2, a3, k2, k3, y0, y1)
            b2, b3 = _add_product(y2, y3, k0, k1, x2, x3)
            b2, b3 = _add_product(b2, b3, 0.0 - k2, 0.0 - k3, x0, x1)
            store(X, (2, i), a2)
            store(X, (3, i), a3)
            store(Y, (2, j), b2)
            store(Y, (3, j), b3)
        store(X, (0, i), a0)
        store(X, (1, i), a1)
        store(Y, (0, j), b0)
        store(Y, (1, j), b1)


@compiled
def _steps(alpha: Out2, beta: Out2, first: int, k: Out2, pivots: Out1) -> None:
    """Steps from number `first` on: each one's reflection coefficient and prediction error."""
    flags = flush_subnormals()
    for s in range(len(k)):
        m = first + s
        for p in range(0, len(alpha), 2):
            k[s, p], k[s, p + 1] = _quotient(alpha[p, m], alpha[p + 1, m], beta[0, 0], beta[1, 0])
        _rotate(alpha, m, beta, 0, min(beta.shape[1], alpha.shape[1] - m), k[s])
        pivots[s] = beta[0, 0]
    restore_subnormals(flags)


@compiled
def _accumulate(p: Out2, q_reversed: Out2, first: int, k: In2) -> None:
    flags = flush_subnormals()
    for s in range(len(k)):
        _rotate(p, 0, q_reversed, p.shape[1] - 1 - first - s, first + s + 1, k[s])
    restore_subnormals(flags)


def _planes(x: Array, length: int) -> Array:
    planes = np.zeros((4 if np.iscomplexobj(x) else 2, length))
    planes[::2, : len(x)] = [x.real, x.imag][: len(planes) // 2]
    return planes


def _numbers(planes: Array) -> Array:
    return planes[0] if len(planes) == 2 else planes[0] + 1j * planes[2]


def reflections(c: Array) -> tuple[Array, Array] | None:
    """The reflection coefficients, in planes, until they die away, and all the prediction errors
    over `c[0]`. None if that is too much work."""
    n, unit = len(c), float(c[0].real)
    band = bandwidth(c, unit, _NEGLIGIBLE)
    if band * (n - band / 2) > MOST_WORK:
        return None
    c = c[: band + 1] * np.ldexp(1.0, -np.frexp(unit)[1])  # exact, as dividing by `c[0]` is not
    alpha, beta = _planes(c[1:], n - 1), _planes(c, band + 1)
    k, pivots, step = np.zeros((n - 1, len(alpha))), np.ones(n), min(1 + _CHUNK // len(c), 1024)
    for first in range(0, n - 1, step):
        errors = pivots[1 + first : 1 + first + step]
        _steps(alpha, beta, first, k[first : first + step], errors)
        errors /= c[0].real
        if not (positive := errors > LEAST_PIVOT).all():
            raise not_definite(first + int(positive.argmin()) + 2)
        done = first + len(errors)
        if np.abs(alpha[:, done : done + len(c)]).sum() <= _NEGLIGIBLE * beta[0, 0]:
            pivots[done:] = errors[-1]
            return k[:done], pivots
    return k, pivots


def predictor(k: Array, n: int) -> Array | None:
    """The last predictor, of length `n`, for these `reflections`. None if that is too much work."""
    if len(k) ** 2 / 2 > MOST_WORK:
        return None
    p, q = np.zeros((2, k.shape[1], max(len(k), 1)))
    p[0, 0], step = 1.0, 1 + _CHUNK // p.shape[1]
    for first in range(0, len(k), step):
        _accumulate(p, q, first, k[first : first + step])
    result = np.append(_numbers(p), 0.0) + np.append(0.0, _numbers(q)[::-1].conj())
    return np.pad(result, (0, max(n - len(result), 0)))[:n]
