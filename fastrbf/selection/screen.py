"""A single-precision copy of the candidates that finds the few worth scoring exactly.

A sweep is bound by memory traffic, which single precision halves. It gives each candidate a score
that is made optimistic by more than its rounding error, so the exact winner is never passed over.
A column that has shrunk towards its rounding error is stored afresh when it is next scored.

Candidates lie in panels of one wide vector for each row: `data` for the data rows and `extra` for
the ridge rows. Columns and targets have unit norm.

The allowances, with ρ = 1e-7 above single precision's unit roundoff of 6e-8:

Error reduction. The stored column is ŵ = w + δ, with ‖δ‖ ≤ ε = ρ ‖w‖ for its norm when stored, and
all later arithmetic is in doubles. Projections are contractions, so √κ is within ε of √κ̂, and wᵀr
within ε ‖r‖ of ŵᵀr. So the fall in the criterion is at most

    (|ŵᵀr| + ε ‖r‖)² / ((√κ̂ − ε)₊² + ridge + λ) + β log((√κ̂ + ε)² + ridge).

The recurrence for κ̂ cancels, which costs √(2⁻⁵²) = 1.5e-8 in √κ̂; ρ's margin covers that.

Leave-one-out. Each step rewrites the column in single precision. The roundings are independent, so
‖δ‖² ≈ ρ² Σ κ over the steps so far. With D = κ̂ + ridge + λ, the relative error of the unit column
is

    t = ρ (√(Σ κ / D) + 2 κ_before / D + 1),

from δ, from the cancellation in κ̂ = κ_before − c², and from rounding the residuals. A row's
leverage w²/D has twice that error, and is lowered by 4t. The fitted part g w has norm √s ‖r‖, for
the explained s of the residual that it explains, and an error t in it moves the sum of squares J by
2 t √s J. Errors unrelated to the residuals move it by 2 t J / √n. Both are doubled, and taken off.
A run of 128 sums in single precision has a relative error near √128 · 6e-8; three times that, 2e-6,
is taken off too. These are first-order estimates, so where t exceeds 0.01 the candidate is always
scored exactly.
"""

import math

import numpy as np

from .._runtime.compiling import compiled, inline
from .._runtime.repeated import RepeatedLoop, direction, next_item
from .._runtime.simd import (
    WIDE,
    Vec,
    aligned_zeros,
    assume,
    flush_subnormals,
    gather,
    load_wide,
    prefetch,
    restore_subnormals,
    splat_wide,
    sqrt,
    store,
    to_double,
    to_single,
    where,
)
from .._runtime.threads import parallel
from .._runtime.types import Array, In1, In2, Index2, Out1, Out2, Single2, Single3, Strided2
from ..basis.elementary import log
from .orthogonal import ETA, LAMBDA, LATEST, NORM, RESIDUALS, RIDGE, UNSCORED, Basis, Trial
from .problem import Problem

_ROUNDING = 1e-7  # above single precision's relative error, 6e-8
_STALE = 1e-6  # the fall in κ at which a column is stored afresh
_AHEAD = 128  # rows fetched ahead
_RUN = 128  # rows summed in single precision before a sum moves to double

# The rows of `Screen.tally`, which has a column for each candidate.
KAPPA = 0
STORED = 1  # the sum of κ over the times that it was rounded to single precision
BOUND = 2

# The entries of `Screen.scalars`.
RIDGE_ROWS, SQUARED_RESIDUAL, BETA, LOO_SUM = range(4)


@compiled
def _pack(columns: Strided2, panel: Single2, norms: Out1, kappa: Out1) -> None:
    """Store up to one vector of columns at unit norm."""
    flags = flush_subnormals()
    sums = scale = splat_wide(0.0)
    for storing in range(2):
        for i in range(len(panel)):
            entries = gather(columns, i)
            if storing:
                store(panel, (i, 0), to_single(entries * scale))
                entries = to_double(to_single(entries * scale))
            sums += entries * entries
        store(kappa if storing else norms, 0, sums if storing else sqrt(sums))
        scale, sums = where(sums > 0.0, 1.0 / sqrt(sums), 0.0), splat_wide(0.0)
    restore_subnormals(flags)


@inline
def _positive(x: Vec) -> Vec:
    return where(x > 0.0, x, 0.0)


@inline
def _double_products(panel: Array, q: Array, r: Array, start: int) -> tuple[Vec, Vec]:
    assume(panel.shape[1] == WIDE)  # so that no load in the loop is masked
    c = b = splat_wide(0.0)
    for i in range(len(panel)):
        prefetch(panel, (i + _AHEAD) * WIDE)
        w = to_double(load_wide(panel, (i, 0)))
        c += w * q[start + i]
        b += w * r[start + i]
    return c, b


@compiled
def _sweep_reduction(
    data: Single3,
    extra: Single3,
    state: In2,
    table: In2,
    tally: Out2,
    scalars: In1,
    counters: Index2,
    thread: int,
) -> None:
    """Bound the error reduction. The columns are only read: κ follows from a recurrence."""
    flags = flush_subnormals()
    rows = -(-data.shape[1] // WIDE) * WIDE
    p = next_item(counters, thread, -1)
    while p >= 0:
        j, terms = p * WIDE, int(scalars[RIDGE_ROWS])
        residual, beta = scalars[SQUARED_RESIDUAL], scalars[BETA]
        c = along = splat_wide(0.0)
        for o in range(RESIDUALS, RESIDUALS + (len(state) - RESIDUALS) // 2):
            c, b = _double_products(data[p], state[LATEST], state[o], 0)
            c_extra, b_extra = _double_products(extra[p, :terms], state[LATEST], state[o], rows)
            c += c_extra
            along += (b + b_extra) * (b + b_extra)
        kappa = _positive(load_wide(tally, (KAPPA, j)) - c * c)
        store(tally, (KAPPA, j), kappa)
        error = _ROUNDING * sqrt(load_wide(tally, (STORED, j))) + 1e-15
        short, long = _positive(sqrt(kappa) - error), sqrt(kappa) + error
        most = sqrt(along) + error * (math.sqrt(residual) + 1e-8)
        ridge = load_wide(table, (RIDGE, j))
        fall = most * most / (short * short + ridge + load_wide(table, (LAMBDA, j)) + 1e-300)
        if beta:
            fall += beta * (log(long * long + ridge) + 2.0 * log(load_wide(table, (NORM, j))))
        store(tally, (BOUND, j), 0.0 - fall)
        p = next_item(counters, thread, p)
    restore_subnormals(flags)


@inline
def _single_products(panel: Array, q: Array, r: Array, start: int) -> tuple[Vec, Vec, Vec]:
    c = b = kappa = splat_wide(0.0)
    for run in range(0, len(panel), _RUN):
        cs = bs = ks = to_single(splat_wide(0.0))
        for i in range(run, min(run + _RUN, len(panel))):
            prefetch(panel, (i + _AHEAD) * WIDE)
            w = load_wide(panel, (i, 0))
            cs += w * q[start + i]
            bs += w * r[start + i]
            ks += w * w
        c += to_double(cs)
        b += to_double(bs)
        kappa += to_double(ks)
    return c, b, kappa


@inline
def _project_and_score(
    panel: Array, state: Array, o: int, c: Vec, g: Vec, inverse: Vec, ahead: int
) -> Vec:
    """Division bounds this loop, so meanwhile it fetches the panel `ahead` entries away."""
    sums = splat_wide(0.0)
    for run in range(0, len(panel), _RUN):
        part = to_single(splat_wide(0.0))
        for i in range(run, min(run + _RUN, len(panel))):
            prefetch(panel, ahead + i * WIDE)
            w = load_wide(panel, (i, 0)) - c * state[LATEST, i]
            store(panel, (i, 0), w)
            loo_error = (state[o, i] - g * w) / (state[ETA, i] - w * inverse * w)
            part += loo_error * loo_error
        sums += to_double(part)
    return sums


@compiled
def _sweep_loo(
    data: Single3,
    extra: Single3,
    state: Single2,
    table: In2,
    tally: Out2,
    scalars: In1,
    counters: Index2,
    thread: int,
) -> None:
    """Project the latest term out of each column and bound its leave-one-out sum."""
    flags = flush_subnormals()
    rows, outputs = -(-data.shape[1] // WIDE) * WIDE, (len(state) - RESIDUALS) // 2
    assume(data.shape[2] == WIDE)
    p = next_item(counters, thread, -1)
    while p >= 0:
        j, terms = p * WIDE, int(scalars[RIDGE_ROWS])
        residual, current = scalars[SQUARED_RESIDUAL], scalars[LOO_SUM]
        penalty = load_wide(table, (RIDGE, j)) + load_wide(table, (LAMBDA, j)) + 1e-30
        ahead = direction(counters) * data.shape[1] * WIDE
        score = explained = rounding = splat_wide(0.0)
        for o in range(RESIDUALS, RESIDUALS + outputs):
            q = state[LATEST]
            c, b, before = _single_products(data[p], q, state[o], 0)
            c_extra, b_extra, before_extra = _single_products(extra[p, :terms], q, state[o], rows)
            c, b, before = c + c_extra, b + b_extra, before + before_extra
            inverse = 1.0 / (_positive(before - c * c) + penalty)
            if o == RESIDUALS:
                stored = load_wide(tally, (STORED, j)) + before
                store(tally, (STORED, j), stored)
                rounding = _ROUNDING * (
                    sqrt((stored + 1e-16) * inverse) + 2.0 * before * inverse + 1.0
                )
            for i in range(terms):
                w = load_wide(extra, (p, i, 0)) - to_single(c) * q[rows + i]
                store(extra, (p, i, 0), w)
            g, leverage = to_single(b * inverse), to_single(inverse * (1.0 - 4.0 * rounding))
            score += _project_and_score(
                data[p], state, o + outputs, to_single(c), g, leverage, ahead
            )
            explained += b * b * inverse / residual
        slack = 4.0 * rounding * (sqrt(explained) + 1.0 / math.sqrt(rows)) * current
        bound = where(score < UNSCORED, score * (1.0 - 2e-6) - slack, UNSCORED)
        store(tally, (BOUND, j), where(rounding < 0.01, bound, -UNSCORED))
        p = next_item(counters, thread, p)
    restore_subnormals(flags)


class Screen:
    """Holds the candidates, and writes their norms into `table`."""

    def __init__(self, problem: Problem, table: Array) -> None:
        self.table = table
        panels = table.shape[1] // WIDE
        self.data = aligned_zeros((panels, problem.rows, WIDE), np.float32)
        self.extra = aligned_zeros((panels, 0, WIDE), np.float32)
        self.tally = np.zeros((3, table.shape[1]))
        self.tally[STORED] = 1.0
        self.stale = np.full(table.shape[1], _STALE)  # the κ under which `refresh` is due
        self.scalars = np.zeros(4)
        self.loop: RepeatedLoop | None = None

        def work(part: slice) -> None:
            for p in range(part.start, part.stop):
                lanes = slice(p * WIDE, min((p + 1) * WIDE, problem.count))
                norms, kappa = table[NORM, lanes], self.tally[KAPPA, lanes]
                _pack(problem.columns(lanes), self.data[p], norms, kappa)

        parallel(work, panels, WIDE * problem.rows)

    def _new_loop(self, basis: Basis) -> RepeatedLoop:
        """Make room for all the terms that the basis has room for."""
        self.close()
        panels, held = self.extra.shape[:2]
        extra = aligned_zeros((panels, basis.state.shape[1] - basis.rows, WIDE), np.float32)
        extra[:, :held] = self.extra
        self.extra, self.source = extra, basis.state
        self.state = basis.state.astype(np.float32) if basis.loo else basis.state
        args = self.data, extra, self.state, self.table, self.tally, self.scalars
        cost = (0.1 if basis.loo else 0.05) * len(basis.targets) * WIDE * basis.rows
        return RepeatedLoop(_sweep_loo if basis.loo else _sweep_reduction, args, panels, cost)

    def sweep(self, basis: Basis) -> Array:
        """Take in the basis's latest term, and return an optimistic score for every candidate."""
        if self.loop is None or self.source is not basis.state:
            self.loop = self._new_loop(basis)
        elif basis.loo:
            self.state[:] = basis.state
        ridge_rows = len(basis.chosen) * basis.ridged
        self.scalars[:] = ridge_rows, basis.residual, basis.beta, basis.loo_sum
        self.loop.run()
        return self.tally[BOUND]

    def close(self) -> None:
        if self.loop is not None:
            self.loop.close()

    def refresh(self, basis: Basis, trial: Trial) -> None:
        stale = trial.kappa < self.stale[trial.which]
        if stale.any():
            which, rounded = trial.which[stale], trial.vectors[stale].astype(np.float32)
            panel, lane = np.divmod(which, WIDE)
            terms = len(basis.chosen) * basis.ridged
            self.data[panel, :, lane] = rounded[:, : self.data.shape[1]]
            self.extra[panel, :terms, lane] = rounded[:, basis.rows : basis.rows + terms]
            kappa = np.square(rounded, dtype=np.float64).sum(axis=1)
            self.tally[KAPPA, which] = self.tally[STORED, which] = kappa
            self.stale[which] = _STALE * kappa
