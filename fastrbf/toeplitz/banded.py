"""The Cholesky factor of a banded Toeplitz matrix, by the Schur recursion: O(N · band).

The reflection coefficients of a well-conditioned column die away (a Gaussian's are ±qᵏ), so the
factor's rows soon stop changing, and only those before that are computed and kept.
"""

import math

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.compiling import compiled
from .._runtime.memory import require_memory
from .._runtime.simd import WIDE, flush_subnormals, load_wide, restore_subnormals, splat_wide, store
from .._runtime.threads import parallel
from .._runtime.types import Array, In1, In2, Out1, Out2
from .._runtime.vectors import dot, subtract
from .errors import LEAST_PIVOT, not_definite

_NEGLIGIBLE = 1e-17
_NARROW = 16  # up to this band, scalar sums beat vectors that wait on the last result's store


def bandwidth(c: Array, unit: float, negligible: float = _NEGLIGIBLE) -> int:
    """The last lag that matters: all beyond it sum to a negligible share of `unit`."""
    least = negligible * unit / len(c)
    matters = np.abs(c) > least if c.dtype.kind == "c" else (c > least) | (c < -least)
    last = len(c) - 1 - int(np.argmax(matters[::-1]))
    return int(np.count_nonzero(np.cumsum(np.abs(c[last:0:-1])) > negligible * unit))


@compiled
def _factor(alpha: Out1, beta: Out1, rows: Out2) -> int:
    """Fill rows of `[pivot, unit triangle's band]`; return how many, if fewer were needed."""
    flags = flush_subnormals()
    band, done = len(beta) - 1, len(rows) + 1
    for m in range(len(rows)):
        rows[m, 0] = beta[0]
        left, k = 0.0, -alpha[0] / beta[0]
        for t in range(band):
            rows[m, t + 1] = beta[t + 1] / rows[m, 0]
            left += abs(alpha[t])
            beta[t] += k * alpha[t]
            alpha[t] = alpha[t + 1] + k * beta[t + 1]
        if left <= _NEGLIGIBLE * rows[m, 0] or not rows[m, 0] > LEAST_PIVOT:
            done = m + 1
            break
    restore_subnormals(flags)
    return done


@compiled
def _substitute(rows: In2, B: In2, X: Out2) -> None:
    """Solve with L, D and Lᵀ for each row of `B`. The last of `rows` repeats."""
    flags = flush_subnormals()
    n, band, last = B.shape[1], rows.shape[1] - 1, len(rows) - 1
    steady = rows[last]
    # From `start` to `stop`, every tap is in range and comes from the repeating row.
    start, stop = (last + band, n - band) if 0 < band <= _NARROW else (n, 0)
    for side in range(len(B)):
        b, x = B[side], X[side]
        for i in range(min(start, n)):
            x[i] = b[i]
        for i in range(min(start, n)):
            subtract(x[i + 1 : min(i + 1 + band, start)], x[i], rows[min(i, last), 1:])
        previous = x[min(start, n) - 1]
        for i in range(start, n):
            value = b[i]
            for t in range(band, 1, -1):
                value -= steady[np.uintp(t)] * x[np.uintp(i - t)]
            x[i] = previous = value - steady[1] * previous
        inverse = 1.0 / steady[0]
        for i in range(n - 1, -1, -1):
            if last <= i < stop:
                value = x[np.uintp(i)] * inverse
                for t in range(band, 1, -1):
                    value -= steady[np.uintp(t)] * x[np.uintp(i + t)]
                previous = value - steady[1] * previous
            else:
                row = rows[min(i, last)]
                previous = x[i] / row[0] - dot(x[i + 1 : i + 1 + band], row[1:])
            x[np.uintp(i)] = previous
    restore_subnormals(flags)


@compiled
def _multiply(c: In1, X: In2, out: Out2) -> None:
    n, band = X.shape[1], len(c) - 1
    inner = band + max(n - 2 * band, 0) // WIDE * WIDE
    for side in range(len(X)):
        x = X[side]
        for i in range(band, inner, WIDE):
            sums = splat_wide(c[0]) * load_wide(x, i)
            for t in range(1, band + 1):
                sums += c[t] * (load_wide(x, i - t) + load_wide(x, i + t))
            store(out, (side, i), sums)
        for edge in range(n - (inner - band)):
            i, value = (edge if edge < band else edge + inner - band), 0.0
            for j in range(max(i - band, 0), min(i + band + 1, n)):
                value += c[abs(i - j)] * x[j]
            out[side, i] = value


def band_product(c: Array, X: Array) -> Array:
    """Each row of `X` times the matrix whose first column starts with `c` and is then zero."""
    out = np.empty(X.shape)
    parallel(lambda s: _multiply(c, doubles(X[s]), out[s]), len(X), 0.1 * X.shape[1] * len(c))
    return out


class TooManyRowsError(Exception):
    """The factor had not settled within the entries allowed."""


class Banded:
    """The factor of the `n` by `n` matrix whose first column starts with `c`, and `c[0] = 1`."""

    def __init__(self, c: Array, n: int, most_entries: float = math.inf) -> None:
        alpha, beta, parts, count = np.append(c[1:], 0.0), c.copy(), [], 0
        while count < n:
            if count * len(c) > most_entries:
                raise TooManyRowsError
            require_memory(16.0 * count * len(c), "The banded factor", "Use method='superfast'.")
            rows = np.empty((min(max(256, count // 2), n - count, 2**24 // len(c) + 1), len(c)))
            done = _factor(alpha, beta, rows)
            parts.append(rows[:done])
            count += len(parts[-1])
            if done <= len(rows):
                break
        self.rows = np.concatenate(parts)
        if not self.rows[-1, 0] > LEAST_PIVOT:
            raise not_definite(count)
        logs = np.log(self.rows[:, 0])
        self.logdet = float(logs.sum() + (n - count) * logs[-1])

    def solve(self, B: Array, out: Array | None = None) -> Array:
        """For right-hand sides in rows. `out` may be `B`."""
        X = np.empty(B.shape) if out is None else out
        cost = B.shape[1] * (8 + 0.3 * self.rows.shape[1])
        parallel(lambda s: _substitute(self.rows, doubles(B[s]), X[s]), len(B), cost)
        return X
