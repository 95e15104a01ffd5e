"""The Schur recursion by divide and conquer: O(N log² N).

Step m takes the series α and β to `(α + kβ) / z` and `β + kα`, with `k = −α₀ / β₀`. Together, n
steps are the polynomial matrix `[[p, q], [q̃, p̃]] / zⁿ`, where ~ reverses a polynomial of degree
n, and they depend on the first n coefficients only. So half of the steps can be applied to the
other half of the series by FFT. For a complex matrix, β takes the conjugate of k, and ~ also
conjugates.
"""

import numpy as np
from scipy import fft

from .._runtime.compiling import compiled, inline
from .._runtime.simd import LANES, flush_subnormals, load, restore_subnormals, store
from .._runtime.types import Array, Complex1, Out1
from .errors import LEAST_PIVOT, not_definite
from .fourier import transforms

_LEAF = 1024


@inline
def _rotate(x: Array, y: Array, k: float) -> None:
    for i in range(0, len(x), LANES):
        a, b = load(x, i), load(y, i)
        store(x, i, a + k * b)
        store(y, i, b + k * a)


@compiled
def _steps(alpha: Out1, beta: Out1, p: Out1, q_reversed: Out1, pivots: Out1) -> None:
    flags = flush_subnormals()
    n = len(alpha)
    p[0] = 1.0
    for m in range(n):
        k = -alpha[m] / beta[0]
        _rotate(alpha[m:], beta[: n - m], k)
        pivots[m] = beta[0]
        _rotate(p[: m + 1], q_reversed[n - 1 - m :], k)
    restore_subnormals(flags)


@compiled
def _complex_steps(
    alpha: Complex1, beta: Complex1, p: Complex1, q_reversed: Complex1, pivots: Out1
) -> None:
    flags = flush_subnormals()
    n = len(alpha)
    p[0] = 1.0
    for m in range(n):
        k = -alpha[m] * (1.0 / beta[0].real)
        for x, y in (alpha[m:], beta[: n - m]), (p[: m + 1], q_reversed[n - 1 - m :]):
            for i in range(len(x)):
                x[i], y[i] = x[i] + k * y[i], y[i] + k.conjugate() * x[i]
        pivots[m] = beta[0].real
    restore_subnormals(flags)


def _transfer(series: Array, pivots: Array, start: int) -> Array:
    """The rows p and q for the rows α and β. Fills in the prediction errors from order `start`."""
    n, real = series.shape[1], series.dtype.kind == "f"
    if n <= (_LEAF if real else _LEAF // 4):
        (p, q), errors = np.zeros((2, n), series.dtype), pivots[start : start + n]
        steps = _steps if real else _complex_steps
        steps(series[0].copy(), series[1].copy(), p, q, errors)
        if not (positive := errors > LEAST_PIVOT).all():
            raise not_definite(start + int(positive.argmin()) + 1)
        return np.array([p, q[::-1].conj()])
    forward, back = transforms(series)
    size = 2 * fft.next_fast_len(-(-n // 2), real=True)
    half = size // 2
    first = forward(_transfer(series[:, :half], pivots, start), size)
    mirrored = first[::-1].conj()
    mirrored[:, 1::2] *= -1  # a delay of half the period
    alpha, beta = forward(series, size)
    rest = [first[0] * alpha + first[1] * beta, mirrored[0] * alpha + mirrored[1] * beta]
    p, q = forward(_transfer(back(rest, size)[:, half:n], pivots, start + half), size)
    return back(p * first + q * mirrored, size)[:, :n]


def superfast(c: Array) -> tuple[Array, Array]:
    """The same results as `levinson`."""
    pivots = np.ones(len(c))
    if len(c) == 1:
        return np.ones(1), pivots
    p, q = _transfer(np.array([c[1:], c[:-1]]), pivots, 1)
    return np.append(p, 0.0) + np.append(0.0, q), pivots
