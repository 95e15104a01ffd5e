"""A single-precision copy of the candidates that finds the few worth scoring exactly.

A sweep is bound by memory traffic, which single precision halves. It gives each candidate a score
that is made optimistic by more than its rounding error, so the exact winner is never passed over.
A column that has shrunk towards its rounding error is stored afresh when it is next scored.

Candidates lie in panels of one wide vector for each row: `data` for the data rows and `extra` for
the ridge rows.
"""

import math
from typing import Annotated, TypeAlias

import numpy as np
from numba import types

from .._jit import Array, In2, Out1, Out2, Single2, Single3, inline, kernel, parallel
from .._simd import (
    WIDE,
    Vec,
    aligned_zeros,
    flush_subnormals,
    load_wide,
    restore_subnormals,
    round_up,
    splat_wide,
    sqrt,
    store,
    to_double,
    to_single,
    where,
)
from ..basis.elementary import log
from .orthogonal import ETA, LAMBDA, LATEST, NORM, RESIDUALS, RIDGE, UNSCORED, Basis, Trial
from .problem import Problem

Strided2: TypeAlias = Annotated[Array, types.Array(types.float64, 2, "A", readonly=True)]

_ROUNDING = 1e-7  # above single precision's relative error, 6e-8
_STALE = 1e-6  # the fall in κ at which a column is stored afresh
_RUN = 128  # rows summed in single precision before a sum moves to double
KAPPA, PEAK, BOUND = range(3)  # rows of `Screen.tally`; PEAK sets the size of the rounding error


@kernel
def _pack(columns: Strided2, lanes: Out1, panel: Single2, norms: Out1, kappa: Out1) -> None:
    """Store up to one vector of columns at unit norm. `lanes` is zeroed scratch."""
    flags = flush_subnormals()
    count, rows = columns.shape
    sums = splat_wide(0.0)
    for i in range(rows):
        for k in range(count):
            lanes[k] = columns[k, i]
        sums += load_wide(lanes, 0) * load_wide(lanes, 0)
    store(norms, 0, sqrt(sums))
    scale = where(sums > 0.0, 1.0 / sqrt(sums), 0.0)
    sums = splat_wide(0.0)
    for i in range(rows):
        for k in range(count):
            lanes[k] = columns[k, i]
        rounded = to_single(load_wide(lanes, 0) * scale)
        store(panel, (i, 0), rounded)
        sums += to_double(rounded) * to_double(rounded)
    store(kappa, 0, sums)
    restore_subnormals(flags)


@inline
def _positive(x: Vec) -> Vec:
    return where(x > 0.0, x, 0.0)


@inline
def _double_products(panel: Array, q: Array, r: Array, start: int) -> tuple[Vec, Vec]:
    c = b = splat_wide(0.0)
    for i in range(len(panel)):
        w = to_double(load_wide(panel, (i, 0)))
        c += w * q[start + i]
        b += w * r[start + i]
    return c, b


@kernel
def _sweep_reduction(
    data: Single3,
    extra: Single3,
    terms: int,
    state: In2,
    table: In2,
    tally: Out2,
    residual: float,
    beta: float,
    first: int,
    last: int,
    step: int,
) -> None:
    """Bound the error reduction. The columns are only read: κ follows from a recurrence."""
    flags = flush_subnormals()
    rows = -(-data.shape[1] // WIDE) * WIDE
    for p in range(first, last, step):
        j = p * WIDE
        c = along = splat_wide(0.0)
        for o in range(RESIDUALS, RESIDUALS + (len(state) - RESIDUALS) // 2):
            c, b = _double_products(data[p], state[LATEST], state[o], 0)
            c_extra, b_extra = _double_products(extra[p, :terms], state[LATEST], state[o], rows)
            c += c_extra
            along += (b + b_extra) * (b + b_extra)
        kappa = _positive(load_wide(tally, (KAPPA, j)) - c * c)
        store(tally, (KAPPA, j), kappa)
        error = _ROUNDING * sqrt(load_wide(tally, (PEAK, j))) + 1e-15
        short, long = _positive(sqrt(kappa) - error), sqrt(kappa) + error
        most = sqrt(along) + error * (math.sqrt(residual) + 1e-8)
        ridge = load_wide(table, (RIDGE, j))
        fall = most * most / (short * short + ridge + load_wide(table, (LAMBDA, j)) + 1e-300)
        if beta:
            fall += beta * (log(long * long + ridge) + 2.0 * log(load_wide(table, (NORM, j))))
        store(tally, (BOUND, j), 0.0 - fall)
    restore_subnormals(flags)


@inline
def _single_products(panel: Array, q: Array, r: Array, start: int) -> tuple[Vec, Vec, Vec]:
    c = b = kappa = splat_wide(0.0)
    for run in range(0, len(panel), _RUN):
        cs = bs = ks = to_single(splat_wide(0.0))
        for i in range(run, min(run + _RUN, len(panel))):
            w = load_wide(panel, (i, 0))
            cs += w * q[start + i]
            bs += w * r[start + i]
            ks += w * w
        c += to_double(cs)
        b += to_double(bs)
        kappa += to_double(ks)
    return c, b, kappa


@inline
def _project_and_score(panel: Array, state: Array, o: int, c: Vec, g: Vec, inverse: Vec) -> Vec:
    sums = splat_wide(0.0)
    for run in range(0, len(panel), _RUN):
        part = to_single(splat_wide(0.0))
        for i in range(run, min(run + _RUN, len(panel))):
            w = load_wide(panel, (i, 0)) - c * state[LATEST, i]
            store(panel, (i, 0), w)
            miss = (state[o, i] - g * w) / (state[ETA, i] - w * inverse * w)
            part += miss * miss
        sums += to_double(part)
    return sums


@kernel
def _sweep_loo(
    data: Single3,
    extra: Single3,
    terms: int,
    state: Single2,
    table: In2,
    tally: Out2,
    residual: float,
    current: float,
    first: int,
    last: int,
    step: int,
) -> None:
    """Project the latest term out of each column and bound its leave-one-out sum."""
    flags = flush_subnormals()
    rows, outputs = -(-data.shape[1] // WIDE) * WIDE, (len(state) - RESIDUALS) // 2
    for p in range(first, last, step):
        j = p * WIDE
        penalty = load_wide(table, (RIDGE, j)) + load_wide(table, (LAMBDA, j)) + 1e-30
        score = share = doubt = splat_wide(0.0)
        for o in range(RESIDUALS, RESIDUALS + outputs):
            q = state[LATEST]
            c, b, before = _single_products(data[p], q, state[o], 0)
            c_extra, b_extra, before_extra = _single_products(extra[p, :terms], q, state[o], rows)
            c, b, before = c + c_extra, b + b_extra, before + before_extra
            inverse = 1.0 / (_positive(before - c * c) + penalty)
            if o == RESIDUALS:
                peak = load_wide(tally, (PEAK, j)) + before
                store(tally, (PEAK, j), peak)
                doubt = _ROUNDING * (sqrt((peak + 1e-16) * inverse) + 2.0 * before * inverse + 1.0)
            for i in range(terms):
                w = load_wide(extra, (p, i, 0)) - to_single(c) * q[rows + i]
                store(extra, (p, i, 0), w)
            g, leverage = to_single(b * inverse), to_single(inverse * (1.0 - 4.0 * doubt))
            score += _project_and_score(data[p], state, o + outputs, to_single(c), g, leverage)
            share += b * b * inverse / residual
        slack = 4.0 * doubt * (sqrt(share) + 1.0 / math.sqrt(rows)) * current
        bound = where(score < UNSCORED, score * (1.0 - 2e-6) - slack, UNSCORED)
        store(tally, (BOUND, j), where(doubt < 0.01, bound, -UNSCORED))
    restore_subnormals(flags)


class Screen:
    """Holds the candidates, and writes their norms into `table`."""

    def __init__(self, problem: Problem, table: Array) -> None:
        self.table = table
        panels = table.shape[1] // WIDE
        self.data = aligned_zeros((panels, problem.rows, WIDE), np.float32)
        self.extra = aligned_zeros((panels, 0, WIDE), np.float32)
        self.tally = np.zeros((3, table.shape[1]))
        self.tally[PEAK] = 1.0

        def work(part: slice) -> None:
            for p in range(part.start, part.stop):
                lanes = slice(p * WIDE, min((p + 1) * WIDE, problem.count))
                norms, kappa = table[NORM, lanes], self.tally[KAPPA, lanes]
                _pack(problem.columns(lanes), np.zeros(WIDE), self.data[p], norms, kappa)

        parallel(work, panels, 2.0 * WIDE * problem.rows)

    def sweep(self, basis: Basis) -> Array:
        """Take in the basis's latest term, and return an optimistic score for every candidate."""
        panels, held = self.extra.shape[:2]
        terms = len(basis.chosen) * basis.ridged
        if terms > held:
            extra = aligned_zeros((panels, round_up(terms * 9 // 8, WIDE), WIDE), np.float32)
            extra[:, :held] = self.extra
            self.extra = extra
        state = basis.state.astype(np.float32) if basis.loo else basis.state
        sweep = _sweep_loo if basis.loo else _sweep_reduction
        scalar = basis.loo_sum if basis.loo else basis.beta
        args = (self.data, self.extra, terms, state, self.table, self.tally, basis.residual, scalar)

        def work(part: slice) -> None:
            # Every other sweep runs backwards, to start on the panels that are still in cache.
            if len(basis.chosen) % 2:
                sweep(*args, part.start, part.stop, 1)
            else:
                sweep(*args, panels - 1 - part.start, panels - 1 - part.stop, -1)

        each = (0.15 if basis.loo else 0.06) * len(basis.targets)
        parallel(work, panels, each * WIDE * (basis.rows + terms))
        return self.tally[BOUND]

    def refresh(self, basis: Basis, trial: Trial) -> None:
        stale = trial.kappa < _STALE * self.tally[PEAK, trial.which]
        if stale.any():
            which, rounded = trial.which[stale], trial.vectors[stale].astype(np.float32)
            panel, lane = np.divmod(which, WIDE)
            terms = len(basis.chosen) * basis.ridged
            self.data[panel, :, lane] = rounded[:, : self.data.shape[1]]
            self.extra[panel, :terms, lane] = rounded[:, basis.rows : basis.rows + terms]
            kappa = np.square(rounded, dtype=np.float64).sum(axis=1)
            self.tally[KAPPA, which] = self.tally[PEAK, which] = kappa
