"""The screen's compiled loops, which bring a candidate up to date and bound its score.

A candidate is a row of `data`, for the data rows, and one of `extra`, for the ridge rows, in single
precision. Candidates and targets have unit norm.

The allowances, with ρ = 1e-7 above single precision's unit roundoff of 6e-8:

Error reduction. The stored column is ŵ = w + δ, with ‖δ‖ ≤ ε = ρ ‖w‖ for its norm when stored, and
all later arithmetic is in doubles. Projections are contractions, so √κ is within ε of √κ̂, and wᵀr
within ε ‖r‖ of ŵᵀr. So the fall in the criterion is at most

    (|ŵᵀr| + ε ‖r‖)² / ((√κ̂ − ε)₊² + ridge + λ) + β log((√κ̂ + ε)² + ridge).

A term q with weight g takes c² from κ̂ and g c from ŵᵀr, where c = ŵᵀq. Both recurrences cancel,
which costs √(2⁻⁵²) = 1.5e-8 in √κ̂ and as much in ‖r‖; the margins cover that.

Leave-one-out. Each term rewrites the column in single precision. The roundings are independent, so
‖δ‖² ≈ ρ² Σ κ over the terms so far. With D = κ̂ + ridge + λ, the relative error of the unit column
is

    t = ρ (√(Σ κ / D) + 2 κ_before / D + 1),

from δ, from the cancellation in κ̂ = κ_before − c², and from rounding the residuals. A row's
leverage w²/D has twice that error, and is lowered by 4t. The fitted part g w has norm √s ‖r‖, for
the share s of the residual that it explains, and an error t in it moves the sum of squares J by
2 t √s J. Errors unrelated to the residuals move it by 2 t J / √n. Both are doubled, and taken off.
A run of 128 sums in single precision has a relative error near √128 · 6e-8; three times that, 2e-6,
is taken off too. These are first-order estimates, so where t exceeds 0.01 the candidate is always
scored exactly.
"""

import math

import numpy as np

from .._runtime.compiling import compiled, inline
from .._runtime.repeated import next_item
from .._runtime.simd import (
    WIDE,
    Vec,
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
    total,
    where,
)
from .._runtime.types import Array, In1, In2, Index2, Out1, Out2, Single2, Strided2
from ..basis.elementary import log
from .orthogonal import ETA, LAMBDA, NORM, RESIDUALS, RIDGE, UNSCORED

_ROUNDING = 1e-7  # above single precision's relative error, 6e-8
_SUM_ROUNDING = 2e-6
_AHEAD = 1024  # entries fetched ahead
_RUN = 128 * WIDE  # entries summed in single precision before a sum moves to double

# The rows of the tally, which has a column for each candidate.
BOUND = 0
SEEN = 1  # how many terms the rest takes account of; -1 before the first sweep
KAPPA = 2
STORED = 3  # the sum of κ over the times that it was rounded to single precision
IN_RIDGE = 4  # the norm of its ridge rows, for leave-one-out
ALONG = 5  # wᵀr, in one row for each output

# The entries of the scalars. A candidate is brought up to date if its bound is under the threshold.
TERMS, RIDGE_ROWS, THRESHOLD, SQUARED_RESIDUAL, BETA, LOO_SUM = range(6)


@compiled
def pack(columns: Strided2, data: Single2, norms: Out1, kappa: Out1) -> None:
    """Store up to `WIDE` `columns` (rows, candidates) at unit norm, a square tile at a time."""
    flags = flush_subnormals()
    for j in range(len(data)):
        norms[j] = kappa[j] = 0.0
    for storing in range(2):
        for i in range(0, len(columns), WIDE):
            for j in range(len(data)):
                entries = gather(columns[i:], j)
                if storing:
                    rounded = to_single(entries * (1.0 / norms[j] if norms[j] > 0.0 else 0.0))
                    store(data, (j, i), rounded)
                    kappa[j] += total(to_double(rounded) * to_double(rounded))
                else:
                    norms[j] += total(entries * entries)
        for j in range(len(data) * (1 - storing)):
            norms[j] = math.sqrt(norms[j])
    restore_subnormals(flags)


@inline
def _is_due(tally: Array, scalars: Array, j: int) -> bool:
    return bool(tally[BOUND, j] < scalars[THRESHOLD] and tally[SEEN, j] < scalars[TERMS])


@inline
def _positive(x: Vec) -> Vec:
    return where(x > 0.0, x, 0.0)


@inline
def _double_product(w: Array, extra: Array, v: Array) -> float:
    sums = splat_wide(0.0)
    for i in range(0, len(w), WIDE):
        prefetch(w, i + _AHEAD)
        sums += to_double(load_wide(w, i)) * load_wide(v, i)
    for i in range(0, len(extra), WIDE):
        sums += to_double(load_wide(extra, i)) * load_wide(v, len(w) + i)
    return total(sums)


@inline
def _most_fall(tally: Array, table: Array, scalars: Array, j: int) -> Vec:
    """In the criterion, for the candidates from `j` on."""
    along = splat_wide(0.0)
    for o in range(ALONG, len(tally)):
        along += load_wide(tally, (o, j)) * load_wide(tally, (o, j))
    size, ridge = sqrt(_positive(load_wide(tally, (KAPPA, j)))), load_wide(table, (RIDGE, j))
    error = _ROUNDING * sqrt(load_wide(tally, (STORED, j))) + 1e-15
    short, long = _positive(size - error), size + error
    most = sqrt(along) + error * (math.sqrt(scalars[SQUARED_RESIDUAL]) + 3e-8)
    fall = most * most / (short * short + ridge + load_wide(table, (LAMBDA, j)) + 1e-300)
    if scalars[BETA]:
        fall += scalars[BETA] * (log(long * long + ridge) + 2.0 * log(load_wide(table, (NORM, j))))
    return fall


@compiled
def sweep_reduction(
    data: Single2,
    extra: Single2,
    terms: In2,
    weights: In2,
    state: In2,
    table: In2,
    tally: Out2,
    scalars: In1,
    counters: Index2,
    thread: int,
) -> None:
    """Bound the error reduction. Term t is row `t % len(terms)` of `terms`, a power of 2, and has
    the `weights` (terms, outputs). The columns are only read."""
    flags = flush_subnormals()
    assume(data.shape[1] % WIDE == 0)
    item = next_item(counters, thread, -1)
    while item >= 0:
        first, count, outputs = item * WIDE, int(scalars[TERMS]), len(tally) - ALONG
        bounds = load_wide(tally, (BOUND, first))
        is_due = where(load_wide(tally, (SEEN, first)) < count, bounds, np.inf) < scalars[THRESHOLD]
        for j in range(first, min(first + WIDE, len(data))):
            if _is_due(tally, scalars, j):
                w, ridge_rows, seen = data[j], extra[j, : int(scalars[RIDGE_ROWS])], tally[SEEN, j]
                for o in range(outputs if seen < 0 else 0):
                    tally[ALONG + o, j] = _double_product(w, ridge_rows, state[RESIDUALS + o])
                for t in range(max(int(seen), 0), count):
                    c = _double_product(w, ridge_rows, terms[t & (len(terms) - 1)])
                    tally[KAPPA, j] -= c * c
                    for o in range(outputs):
                        tally[ALONG + o, j] -= weights[t, o] * c
                tally[SEEN, j] = count
        fall = _most_fall(tally, table, scalars, first)
        store(tally, (BOUND, first), where(is_due, 0.0 - fall, bounds))
        item = next_item(counters, thread, item)
    restore_subnormals(flags)


@inline
def _single_products(w: Array, q: Array, r: Array, start: int) -> tuple[float, float, float]:
    """`wᵀq`, `wᵀr` and `wᵀw`, with q and r read from `start` on."""
    c = b = kappa = 0.0
    for run in range(0, len(w), _RUN):
        cs = bs = ks = to_single(splat_wide(0.0))
        for i in range(run, min(run + _RUN, len(w)), WIDE):
            entries = load_wide(w, i)
            cs += entries * load_wide(q, start + i)
            bs += entries * load_wide(r, start + i)
            ks += entries * entries
        c, b, kappa = (
            c + total(to_double(cs)),
            b + total(to_double(bs)),
            kappa + total(to_double(ks)),
        )
    return c, b, kappa


@inline
def _products(w: Array, extra: Array, q: Array, r: Array) -> tuple[float, float, float]:
    c, b, kappa = _single_products(w, q, r, 0)
    c_extra, b_extra, kappa_extra = _single_products(extra, q, r, len(w))
    return c + c_extra, b + b_extra, kappa + kappa_extra


@inline
def _subtract(w: Array, c: float, q: Array, start: int) -> None:
    for i in range(0, len(w), WIDE):
        store(w, i, load_wide(w, i) - c * load_wide(q, start + i))


@inline
def _project_and_score(
    w: Array, q: Array, errors: Array, eta: Array, c: float, g: float, inverse: float, ahead: int
) -> float:
    """Division bounds this loop, so meanwhile it fetches the column `ahead` entries away."""
    sums = 0.0
    for run in range(0, len(w), _RUN):
        part = to_single(splat_wide(0.0))
        for i in range(run, min(run + _RUN, len(w)), WIDE):
            prefetch(w, ahead + i)
            entries = load_wide(w, i) - c * load_wide(q, i)
            store(w, i, entries)
            left = load_wide(eta, i) - entries * inverse * entries
            loo_error = (load_wide(errors, i) - g * entries) / left
            part += loo_error * loo_error
        sums += total(to_double(part))
    return sums


@inline
def _loo_bound(
    w: Array,
    extra: Array,
    q: Array,
    state: Array,
    penalty: float,
    tally: Array,
    scalars: Array,
    j: int,
) -> float:
    """For candidate `j`, out of which the latest term `q` is projected on the way."""
    outputs, score, explained, rounding = len(tally) - ALONG, 0.0, 0.0, 0.0
    ahead = len(w) if j + 1 < tally.shape[1] and _is_due(tally, scalars, j + 1) else 0
    for o in range(outputs):
        c, b, before = _products(w, extra, q, state[RESIDUALS + o])
        inverse = 1.0 / (max(before - c * c, 0.0) + penalty)
        if o == 0:
            tally[STORED, j] += before
            tally[KAPPA, j] = before * (1.0 - _SUM_ROUNDING) - c * c
            spread = math.sqrt((tally[STORED, j] + 1e-16) * inverse)
            rounding = _ROUNDING * (spread + 2.0 * before * inverse + 1.0)
        _subtract(extra, c, q, len(w))
        errors, leverage = state[RESIDUALS + outputs + o], inverse * (1.0 - 4.0 * rounding)
        score += _project_and_score(w, q, errors, state[ETA], c, b * inverse, leverage, ahead)
        explained += b * b * inverse / scalars[SQUARED_RESIDUAL]
        tally[ALONG + o, j] = b
    slack = 4.0 * rounding * (math.sqrt(explained) + 1.0 / math.sqrt(len(w))) * scalars[LOO_SUM]
    bound = score * (1.0 - _SUM_ROUNDING) - slack if score < UNSCORED else UNSCORED
    return bound if rounding < 0.01 else -UNSCORED


@compiled
def sweep_loo(
    data: Single2,
    extra: Single2,
    terms: Single2,
    weights: In2,
    state: Single2,
    table: In2,
    tally: Out2,
    scalars: In1,
    counters: Index2,
    thread: int,
) -> None:
    """Project the terms out of each column, and bound its leave-one-out sum. The arguments are
    those of `sweep_reduction`."""
    flags = flush_subnormals()
    assume(data.shape[1] % WIDE == 0)
    item = next_item(counters, thread, -1)
    while item >= 0:
        count, mask = int(scalars[TERMS]), len(terms) - 1
        for j in range(item * WIDE, min((item + 1) * WIDE, len(data))):
            if _is_due(tally, scalars, j):
                w, ridge_rows = data[j], extra[j, : int(scalars[RIDGE_ROWS])]
                for t in range(max(int(tally[SEEN, j]), 0), count - 1):
                    q = terms[t & mask]
                    c, _, before = _products(w, ridge_rows, q, q)
                    _subtract(w, c, q, 0)
                    _subtract(ridge_rows, c, q, len(w))
                    tally[STORED, j] += before
                penalty, q = table[RIDGE, j] + table[LAMBDA, j] + 1e-30, terms[(count - 1) & mask]
                tally[BOUND, j] = _loo_bound(w, ridge_rows, q, state, penalty, tally, scalars, j)
                tally[IN_RIDGE, j] = math.sqrt(_single_products(ridge_rows, q, q, 0)[2])
                tally[SEEN, j] = count
        item = next_item(counters, thread, item)
    restore_subnormals(flags)
