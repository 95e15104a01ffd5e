"""The chosen terms as an orthonormal basis, and exact scores of candidates against it.

Columns and targets are scaled to unit norm. A vector holds the data rows, padded to whole
registers, and then one ridge row for each chosen term.
"""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.compiling import compiled
from .._runtime.simd import (
    LANES,
    WIDE,
    aligned_zeros,
    load,
    load_whole,
    round_up,
    splat,
    store,
    store_whole,
    total,
    where,
)
from .._runtime.threads import parallel
from .._runtime.types import Array, In1, In2, Index1, Out1, Out2, Strided2
from .._runtime.vectors import dot, subtract

_BLOCK = 128  # terms stored together; the basis grows by blocks, so it is never copied
UNSCORED = 1e300  # the score of a candidate that would leave some row predicted by itself alone

# The rows of the table of candidates. The last three are for the candidate at unit norm.
NORM = 0
LEAST_KAPPA = 1  # with no more than this outside the span of the chosen terms, it depends on them
RIDGE = 2  # the penalty on its own weight
LAMBDA = 3  # and on its orthogonal weight
TABLE_ROWS = 4

# The rows of `Basis.state`.
LATEST = 0  # the last term chosen
ETA = 1  # each row's 1 − leverage
RESIDUALS = 2  # one row for each output, and then as many of errors


@compiled
def _project(Q: In2, terms: int, width: int, W: Out2, C: Out2, first: int) -> None:
    """Modified Gram-Schmidt on each row of `W`, four terms a pass.

    `C` gains the projections, from its column `first` on.
    """
    for t in range(0, terms, 4):
        for b in range(len(W)):
            s0 = s1 = s2 = s3 = splat(0.0)
            for i in range(0, width, LANES):
                w = load_whole(W, (b, i))
                s0 += w * load_whole(Q, (t, i))
                s1 += w * load_whole(Q, (t + 1, i))
                s2 += w * load_whole(Q, (t + 2, i))
                s3 += w * load_whole(Q, (t + 3, i))
            c0, c1, c2, c3 = total(s0), total(s1), total(s2), total(s3)
            for i in range(0, width, LANES):
                w = (
                    load_whole(W, (b, i))
                    - c0 * load_whole(Q, (t, i))
                    - c1 * load_whole(Q, (t + 1, i))
                )
                store_whole(
                    W, (b, i), w - c2 * load_whole(Q, (t + 2, i)) - c3 * load_whole(Q, (t + 3, i))
                )
            C[b, first + t] += c0
            C[b, first + t + 1] += c1
            C[b, first + t + 2] += c2
            C[b, first + t + 3] += c3


@compiled
def _start(columns: Strided2, which: Index1, table: In2, W: Out2) -> None:
    """Copy the candidates at unit norm into the zeroed `W`."""
    for b in range(len(W)):
        scale = 1.0 / table[NORM, which[b]]
        for i in range(columns.shape[1]):
            W[b, i] = columns[b, i] * scale


@compiled
def _score(
    W: In2,
    which: Index1,
    table: In2,
    state: In2,
    rows: int,
    loo: bool,
    beta: float,
    stale: In1,
    kappas: Out1,
    scores: Out1,
) -> bool:
    """Each candidate's κ, and its score: the leave-one-out sum, or minus the criterion's fall.

    For a row w of `W`, with `κ = wᵀw` and `g = wᵀe / (κ + λ)`, these are
    `Σ ((e − g w) / (η − w² / (κ + λ)))²` (eq. 15 to 19) and `−g² (κ + λ) − β log κ` (eq. 13).
    A dependent candidate scores infinity. Returns whether any is dependent or `stale`.
    """
    needs_refresh = False
    outputs = (len(state) - RESIDUALS) // 2
    for b in range(len(W)):
        w, j = W[b], which[b]
        kappas[b] = dot(w, w)
        needs_refresh |= kappas[b] <= table[LEAST_KAPPA, j] or kappas[b] < stale[j]
        kappa = kappas[b] + table[RIDGE, j]
        inverse = 1.0 / (kappa + table[LAMBDA, j])
        score = -beta * (math.log(kappa) + 2.0 * math.log(table[NORM, j]))
        for o in range(outputs):
            along = dot(w, state[RESIDUALS + o])
            if not loo:
                score -= along * along * inverse
                continue
            sums = splat(0.0)
            for i in range(0, rows, LANES):
                v = load(w, i)
                eta = load(state, (ETA, i)) - v * v * inverse
                loo_error = (load(state, (RESIDUALS + outputs + o, i)) - along * inverse * v) / eta
                sums += where(eta > 1e-13, loo_error * loo_error, UNSCORED)
            score += total(sums)
        score = score if score < UNSCORED else UNSCORED
        scores[b] = score if kappas[b] > table[LEAST_KAPPA, j] else np.inf
    return needs_refresh


@compiled
def _normalize(w: In1, out: Out1) -> float:
    norm = math.sqrt(dot(w, w))
    for i in range(0, len(w), LANES):
        store(out, i, load(w, i) * (1.0 / norm))
    return norm


@compiled
def _advance(q: In1, gamma: float, rows: int, state: Out2, weights: Out1) -> tuple[float, float]:
    """Fit the unit vector `q`, with `gamma = κ / (κ + λ)`: `e −= γ (qᵀr) q` and `η −= γ q²`.

    Returns the squared residual and the leave-one-out sum.
    """
    outputs = len(weights)
    for i in range(0, len(q), LANES):
        store(state, (LATEST, i), load(q, i))
    for i in range(0, rows, LANES):
        store(state, (ETA, i), load(state, (ETA, i)) - gamma * load(q, i) * load(q, i))
    squares, sums = 0.0, splat(0.0)
    for o in range(outputs):
        residual, error = state[RESIDUALS + o], state[RESIDUALS + outputs + o]
        weights[o] = dot(q, residual)
        subtract(residual[: len(q)], weights[o], q)
        subtract(error[:rows], gamma * weights[o], q)
        squares += dot(residual, residual)
        for i in range(0, rows, LANES):
            eta = load(state, (ETA, i))
            loo_error = load(error, i) / eta
            sums += where(eta > 1e-13, loo_error * loo_error, UNSCORED)
    return squares, total(sums)


class Trial(NamedTuple):
    """Candidates made orthogonal to the basis, one in each row."""

    which: Array
    columns: Array
    vectors: Array
    projections: Array
    kappa: Array
    scores: Array
    needs_refresh: bool  # whether any is dependent, or stale in the screen


def _grown(array: Array, shape: tuple[int, int]) -> Array:
    grown = aligned_zeros(shape)
    grown[: array.shape[0], : array.shape[1]] = array
    return grown


class Basis:
    """The factorisation of the chosen columns, and the fit that it gives.

    `state` holds the latest term, the leave-one-out weights η, the residuals (orthogonal to every
    term) and the errors (which keep what λ shrank away). η starts at `1 + left_in`, where that
    share of a row is never left out. `factor` is the transposed triangle of the QR factorisation,
    and `weights` (terms, outputs) the targets' parts along its orthonormal columns.
    """

    def __init__(
        self, targets: Array, table: Array, loo: bool, beta: float, left_in: Array | float
    ) -> None:
        self.left_in = left_in
        self.targets, self.table, self.loo, self.beta = targets, table, loo, beta
        self.rows = round_up(targets.shape[1], WIDE)
        self.ridged = bool(table[RIDGE].any())
        self.chosen: list[int] = []
        self.vectors: list[Array] = []
        self.span: list[Array] = []
        self.factor = self.weights = self.state = np.zeros((0, 0))
        self._grow()
        self.rewind()

    def _grow(self) -> None:
        room = len(self.factor) + _BLOCK
        width = self.rows + room * self.ridged
        self.vectors.append(aligned_zeros((_BLOCK, width)))
        # A ridge makes all columns independent, so dependence is judged on the data rows alone.
        self.span.append(aligned_zeros((_BLOCK, self.rows * self.ridged)))
        self.factor = _grown(self.factor, (room, room))
        self.weights = _grown(self.weights, (room, len(self.targets)))
        self.state = _grown(self.state, (RESIDUALS + 2 * len(self.targets), width))

    def rewind(self) -> None:
        """Forget the fit and keep the terms, so that `fit_term` can repeat it with other λ."""
        self.state[:] = 0.0
        self.state[ETA] = 1.0
        self.state[ETA, : self.targets.shape[1]] += self.left_in
        self.state[RESIDUALS:, : self.targets.shape[1]] = np.tile(self.targets, (2, 1))
        self.residual = float(np.square(self.targets).sum())
        self.loo_sum = float(np.square(self.targets / (1.0 + self.left_in)).sum())
        self.penalty = 0.0  # the part of the penalised squared error that is due to λ
        self.log_volume = 0.0  # the sum of log κ

    def _scaled(self, which: Array, columns: Array, width: int) -> Array:
        W = np.zeros((len(which), width))
        _start(columns, which, self.table, W)
        return W

    def _orthogonalize(self, blocks: list[Array], W: Array, C: Array) -> None:
        terms = len(self.chosen)
        for first, block in zip(range(0, terms, _BLOCK), blocks, strict=False):
            used = min(self.rows + terms, block.shape[1])
            _project(block, min(_BLOCK, terms - first), used, W, C, first)

    def trial(self, which: Array, columns: Array, stale: Array) -> Trial:
        count = len(which)
        W = self._scaled(which, columns, self.state.shape[1])
        C = np.zeros((count, len(self.factor)))
        if count == 1:
            self._orthogonalize(self.vectors, W, C)
        else:
            cost = 0.08 * W.shape[1] * len(self.chosen)
            parallel(lambda s: self._orthogonalize(self.vectors, W[s], C[s]), count, cost)
        kappa, scores = np.empty(count), np.empty(count)
        fixed = self.table, self.state, self.rows, self.loo, self.beta, stale
        return Trial(which, columns, W, C, kappa, scores, _score(W, which, *fixed, kappa, scores))

    def _extends_span(self, which: Array, column: Array) -> bool:
        block, row = self.span[-1], len(self.chosen) % _BLOCK
        u, unused = self._scaled(which, column, self.rows), np.zeros((1, len(self.factor)))
        self._orthogonalize(self.span, u, unused)
        # One pass finds the residual, provided that each group of four stays orthogonal.
        _project(block[row - row % 4 :], row % 4, self.rows, u, unused, 0)
        if _normalize(u[0], block[row]) ** 2 > self.table[LEAST_KAPPA, which[0]]:
            return True
        block[row] = 0.0
        return False

    def accept(self, trial: Trial, b: int) -> bool:
        """Add the trial's candidate `b`, unless it depends on the chosen terms."""
        terms, j, one = len(self.chosen), int(trial.which[b]), slice(b, b + 1)
        if trial.scores[b] == math.inf:
            return False
        if self.ridged and not self._extends_span(trial.which[one], trial.columns[one]):
            return False
        w, c = trial.vectors[one], trial.projections[one]
        self._orthogonalize(self.vectors, w, c)  # twice is enough
        if self.ridged:
            w[0, self.rows + terms] = math.sqrt(self.table[RIDGE, j])
        c[0, terms] = _normalize(w[0], self.vectors[-1][terms % _BLOCK])
        self.factor[terms] = c[0]
        self.chosen.append(j)
        self.fit_term(terms)
        if terms + 1 == len(self.factor):
            self._grow()
        return True

    def fit_term(self, t: int) -> None:
        j, kappa = self.chosen[t], float(self.factor[t, t]) ** 2
        gamma = kappa / (kappa + float(self.table[LAMBDA, j]))
        before = self.residual
        self.residual, self.loo_sum = _advance(
            self.vectors[t // _BLOCK][t % _BLOCK], gamma, self.rows, self.state, self.weights[t]
        )
        self.penalty += (1.0 - gamma) * (before - self.residual)
        self.log_volume += math.log(kappa) + 2.0 * math.log(self.table[NORM, j])
