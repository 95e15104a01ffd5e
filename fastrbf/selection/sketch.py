"""Bounds on the candidates' scores from a low-rank sketch, which spare reading most candidates.

The rows of Z (rank, rows) are an orthonormal basis for a few of the unit candidates. For a
candidate p and any vector v, `M = I − ZᵀZ` is semidefinite, so by Cauchy and Schwarz

    pᵀv = (Z p)ᵀ(Z v) ± √(pᵀM p) √(vᵀM v),    where pᵀM p = ‖p‖² − ‖Z p‖².

Where the candidates are nearly of low rank, both roots are small for each chosen term q. That gives
each `c = pᵀq` as `ĉ ± e`. Let w be the part of p outside the chosen terms, r the residual, and g a
term's weight. Over the terms that were chosen since `κ₀ = wᵀw` and `b₀ = wᵀr` were last computed,

    κ = κ₀ − Σ c² ≥ κ₀ − (√Σĉ² + √Σe²)²,    b = b₀ − Σ g c = b₀ − Σ g ĉ ± Σ |g| e.

These bound the error reduction `b² / (κ + λ)`.

For leave-one-out, a new term only lowers each row's η. So with `D = η⁻²`, the errors ε and the
present sum J, the new sum is at least

    Σ D (ε − g w)² = J − 2 g wᵀDε + g² wᵀD w,    for g = b / (κ + λ).

The last product is at least min(D) times the part of κ that lies in the data rows. The other is
`a b + pᵀu`, where a is the mean of D, and u is the part of `Dε − a r` outside the chosen terms.
Since D is nearly constant, u is small, and the sketch gives `pᵀu` well enough.
"""

import math

import numpy as np
from scipy.linalg import lapack

from .._runtime.threads import parallel
from .._runtime.types import Array
from .orthogonal import ETA, LAMBDA, NORM, RESIDUALS, RIDGE, Basis
from .sweeps import ALONG, IN_RIDGE, KAPPA, SEEN

RANK = 256  # at most; the bounds say little once the terms outnumber it
_ROUNDING = 5e-6  # of a product of two unit vectors in single precision, through the sketch
_SPANNED = 1e-6  # a squared norm outside Z that is below that rounding
_MOST_OUTSIDE = 0.2  # a typical candidate's norm outside Z; with more, few are ever ruled out
_BLOCK = 256  # candidates that a thread multiplies at once


def _basis(data: Array) -> Array | None:
    """Z, from random rows of `data` (candidates, rows). None if they are far from low rank.

    It is `R⁻ᵀA`, for the candidates A that a pivoted Cholesky factorisation `RᵀR` of their Gram
    matrix takes. That matrix's diagonal is raised by more than its rounding, so ‖Z‖ ≤ 1.
    """
    A = data[np.random.default_rng(0).permutation(len(data))[:RANK]].astype(float)
    gram = A @ A.T + 1e-11 * np.eye(len(A))
    root, pivots, rank, _ = lapack.dpstrf(gram, tol=_SPANNED)
    if not rank:
        return None
    inverse = np.triu(lapack.dtrtri(root[:rank, :rank])[0])
    outside = np.square(inverse).sum(axis=1) ** -0.5  # of each, from the span of the others
    if rank == len(A) and np.median(outside) > _MOST_OUTSIDE:
        return None
    return np.asarray(inverse.T @ A[pivots[:rank] - 1], np.float32)


class Sketch:
    """Of the unit candidates in `data` (candidates, rows), before any term is chosen.

    The `tally` and the `table` are the screen's. `sums` has a column for each candidate, with the
    sums over the terms that its tally has not seen: of ĉ², e², |g| e, the growth of its ridge rows'
    norm, and g ĉ for each output.
    """

    def __init__(self, Z: Array, data: Array, tally: Array, table: Array) -> None:
        self.Z, self.tally, self.table = Z, tally[:, : len(data)], table[:, : len(data)]
        self.coordinates = np.empty((len(data), len(Z)), np.float32)

        def work(blocks: slice) -> None:
            some = slice(blocks.start * _BLOCK, blocks.stop * _BLOCK)
            np.matmul(data[some], Z.T, out=self.coordinates[some])

        parallel(work, -(-len(data) // _BLOCK), 0.01 * _BLOCK * Z.size)
        inside = np.einsum("jk,jk->j", self.coordinates, self.coordinates, dtype=float)
        self.outside = np.sqrt(np.maximum(1 - inside, 0) + _ROUNDING)
        self.sums = np.zeros((4 + len(tally) - ALONG, len(data)))

    def _products(self, v: Array) -> tuple[Array, Array]:
        """Each candidate's product with the data rows of `v`, and the most that it is out by."""
        v = v[: self.Z.shape[1]]
        size = math.sqrt(v @ v) or 1.0
        z = self.Z @ (v / size).astype(np.float32)
        outside = math.sqrt(max(1 - float(z @ z), 0) + _ROUNDING)
        products = np.multiply(self.coordinates @ z, size, dtype=float)
        return products, self.outside * (outside * size) + _ROUNDING * size

    def _add_term(self, basis: Basis) -> None:
        terms, q = len(basis.chosen), basis.latest
        (c, e), g, sums = self._products(q), basis.weights[terms - 1], self.sums
        sums *= self.tally[SEEN] < terms - 1
        sums[0] += c * c
        sums[1] += e * e
        sums[2] += math.sqrt(g @ g) * e
        if basis.loo and basis.ridged:
            sums[3] += (np.abs(c) + e) * np.linalg.norm(q[basis.rows :])
        sums[4:] += g[:, None] * c

    def bounds(self, basis: Basis) -> tuple[Array, Array]:
        """Take in the basis's latest term. Returns a bound under each candidate's score, and an
        estimate of the squared error that it would remove."""
        self._add_term(basis)
        tally, table, sums = self.tally, self.table, self.sums
        penalty = table[RIDGE] + table[LAMBDA] + 1e-100
        kappa = np.maximum(tally[KAPPA] - np.square(np.sqrt(sums[0]) + np.sqrt(sums[1])), 0)
        kappa = np.square(np.maximum(np.sqrt(kappa) - _ROUNDING, 0))
        along, error = tally[ALONG:] - sums[4:], sums[2] + _ROUNDING * math.sqrt(basis.residual)
        squares = np.einsum("oj,oj->j", along, along)
        estimates = squares / (np.abs(tally[KAPPA] - sums[0]) + penalty + sums[1])
        most = np.sqrt(squares) + error
        if not basis.loo:
            falls = most * most / (kappa + penalty)
            if basis.beta:
                longest = np.square(np.sqrt(np.abs(tally[KAPPA])) + _ROUNDING)
                falls += basis.beta * (np.log(longest + table[RIDGE]) + 2 * np.log(table[NORM]))
            return -falls, estimates

        D = np.maximum(basis.state[ETA, : basis.targets.shape[1]], 1e-20) ** -2
        mean, (residuals, errors) = D.mean(), np.split(basis.state[RESIDUALS:], 2)
        in_data = np.maximum(kappa - np.square(tally[IN_RIDGE] + sums[3]), 0)
        falls = most * most * (2 * mean - D.min() * in_data / (kappa + penalty))
        U = -mean * residuals
        U[:, : len(D)] += D * errors[:, : len(D)]
        for b, u in zip(along, basis.orthogonalized(U), strict=True):
            products, doubts = self._products(u)
            falls += 2 * (b * products + error * np.abs(products) + most * doubts)
        return basis.loo_sum - np.maximum(falls, 0) / (kappa + penalty), estimates


def sketched(data: Array, tally: Array, table: Array) -> Sketch | None:
    """None if the candidates are far from low rank."""
    Z = _basis(data)
    return None if Z is None else Sketch(Z, data, tally, table)
