"""The polynomial part of a scattered interpolant."""

import functools
from functools import cached_property

import numpy as np
from scipy.linalg import svd

from .._runtime.types import Array
from .system import MOST_RANK_NOISE, System, flatness, rank_error

_PIECE = 2**16  # queries at a time


class Polynomials:
    """The system's monomials, in coordinates `(x − shift) @ frame` that span −1 to 1.

    With `thinnest`, the coordinates follow the points' principal axes, and any that is a smaller
    share of the longest counts for nothing.
    """

    def __init__(self, system: System, thinnest: float | None = None) -> None:
        self.system, self.powers, self.thinnest = system, system.powers, thinnest
        columns = system.points.T.copy()
        low, high = columns.min(axis=1), columns.max(axis=1)
        self.shift, self.varies = (low + high) / 2, high > low
        self.frame = np.diag(1 / np.where(self.varies, (high - low) / 2, 1.0))
        if thinnest is not None:
            self.shift = columns.mean(axis=1)
            steps = system.points - self.shift
            axes = np.linalg.eigh(steps.T @ steps)[1]
            extents = np.abs(steps @ axes).max(axis=0)
            least = flatness(extents.max(), np.abs(self.shift).max(), thinnest, system.precision)
            self.frame = axes / np.where(extents > least, extents, np.inf)

    def monomials(self, X: Array) -> Array:
        """(monomials, rows)."""
        Z = np.einsum("nk,kj->jn", X - self.shift, self.frame, order="C")
        result = np.ones((len(self.powers), len(X)))
        for term, k in np.argwhere(self.powers):
            result[term] *= Z[k] ** int(self.powers[term, k])
        return result

    @cached_property
    def basis(self) -> tuple[Array, Array]:
        """An orthonormal basis at the points (n, rank), and the map from it to the monomials.

        Points on a curve or a curved surface, such as a sphere, leave a polynomial undetermined,
        and it is left out. Points on a line or a plane are refused, unless `thinnest` was given.
        """
        P = self.monomials(self.system.points).T
        if not P.size:
            return P, np.empty((0, 0))
        Q, sizes, turn = svd(P, full_matrices=False, check_finite=False)
        offset = np.abs((self.shift * self.varies) @ self.frame).max()
        least = min(2 * self.system.precision * (1 + offset) + 1e-14, MOST_RANK_NOISE) * sizes[0]
        rank = int(np.count_nonzero(sizes > least))
        if rank < len(sizes) and self.thinnest is None:
            linear = (sizes[:, None] * turn)[:, : 1 + len(self.shift)]
            if svd(linear, compute_uv=False).min() <= least:
                raise rank_error(rank, len(sizes))
        return Q[:, :rank], turn[:rank].T / sizes[:rank]

    def _differentiated(self, coefficients: Array, direction: Array) -> Array:
        result, steps = np.zeros_like(coefficients), direction @ self.frame
        places = {tuple(powers): term for term, powers in enumerate(self.powers.tolist())}
        for term, k in np.argwhere(self.powers):
            lower = places[tuple(self.powers[term] - (np.arange(len(steps)) == k))]
            result[:, lower] += self.powers[term, k] * steps[k] * coefficients[:, term]
        return result

    def add(self, X: Array, coefficients: Array, derivatives: Array, out: Array) -> None:
        """Add to `out` (rows, outputs, derivatives), for `coefficients` (outputs, monomials)."""
        each = [
            functools.reduce(self._differentiated, along, coefficients) for along in derivatives
        ]
        for start in range(0, len(X), _PIECE):
            rows = slice(start, start + _PIECE)
            with np.errstate(over="ignore", invalid="ignore"):
                monomials = self.monomials(X[rows])
                for k, tail in enumerate(each):
                    out[rows, :, k] += np.einsum("tn,ot->no", monomials, tail)
