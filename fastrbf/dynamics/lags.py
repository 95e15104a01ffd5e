"""Finding the lags: several sets are proposed, and quick models compete on each."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from scipy import linalg

from .._runtime.types import Array
from ..data.scales import deviations
from .judging import JUDGED_STEPS, Judge, mean_square
from .networks import Recipe, equal_terms, horizons_for, linear_terms
from .scope import Scope
from .steps import Record, Steps
from .structure import Lags, Structure, by_channel, pairs
from .transfer import stable_radius

_LONGEST = 100  # lag that forward selection looks at, unless the records are short
_HIGH_ORDERS = (4, 8, 16, 32, 64, 96)
_ORDERS = (1, 2, 3, 4, 6, 9, 14)
_SPACED = ([1, 2, 4, 8], [1, 2, 4, 8, 16], [1, 2, 3, 5, 8, 13, 21, 34])
_MOST_SPARSE = 12  # regressors that forward selection may take
_STEPS_A_REGRESSOR = 8  # with fewer, the best of so many sets would win by chance
_TUNED_SETS = 4  # of lags, that are best before their models are tuned
_QUICK_NODES, _QUICK_WIDTHS, _QUICK_DAMPING = 30, (2.0, 0.7), 10.0  # amid those of the contest
_PRICE = 0.01  # in loss, of each regressor


def _sparse(records: list[Record], blank: Structure, least: int, longest: int) -> Array:
    """Rows of `sources`, by forward selection under the BIC. Each regressor brings its square and
    its cube, so that an effect need not be linear to be found."""
    every = blank.with_lags(list(range(1, longest + 1)), list(range(least, longest + 1)))
    ends = np.cumsum([len(y) for _, y in records])
    records = [
        (u[:JUDGED_STEPS], y[:JUDGED_STEPS])
        for u, y in records[: 1 + np.searchsorted(ends, JUDGED_STEPS)]
    ]
    X = np.concatenate([every.regressors(np.hstack([y, u]), longest, len(y)) for u, y in records])
    Y = np.concatenate([y[longest:] for _, y in records])
    X, Y = (_standard(A[~np.isnan(Y).any(axis=1)]) for A in (X, Y))
    powers = np.stack([X.T, X.T**2, X.T**3], axis=1)  # (regressors, 3, steps)
    powers -= powers.mean(axis=2, keepdims=True)
    taken: list[int] = []
    while len(taken) < min(_MOST_SPARSE, len(Y) // _STEPS_A_REGRESSOR):
        left = np.square(Y).sum(axis=0) + 1e-12 * len(Y)
        gram, pulls = powers @ powers.mT + 1e-9 * len(Y) * np.eye(3), powers @ Y
        shares = (pulls * np.linalg.solve(gram, pulls)).sum(axis=1) / left
        gains = -len(Y) * np.log1p(-shares.clip(0, 1 - 1e-12)).sum(axis=1)
        gains[taken] = 0.0
        if gains.max() < 3 * Y.shape[1] * np.log(len(Y)):
            break
        taken.append(int(gains.argmax()))
        basis = linalg.orth(powers[taken[-1]].T, 1e-7)
        Y = Y - basis @ (basis.T @ Y)
        flat = powers.reshape(-1, len(Y))
        flat -= flat @ basis @ basis.T
    return every.sources[taken]


def _standard(A: Array) -> Array:
    """Each column with mean 0 and deviation 1. A gap becomes the mean."""
    known = ~np.isnan(A)
    A = np.where(known, A - np.nansum(A, axis=0) / np.maximum(known.sum(axis=0), 1), 0.0)
    sizes = deviations(A)
    return A / np.where(sizes > 0, sizes, 1.0)


def _delayed(lags: list[int], delays: Sequence[int], least: int) -> Lags:
    """For each input, `lags` and 0 after one step less than its delay, which may be overstated."""
    starts = [max(delay - 1, least) for delay in delays]
    return by_channel(
        [(s + lag, j) for j, s in enumerate(starts) for lag in (0, *lags)], len(starts)
    )


def _proposals(
    records: list[Record], blank: Structure, scope: Scope, delays: Sequence[int]
) -> Iterator[tuple[Lags, Lags]]:
    """The lags of y and of u. An input's delay is the lag at which forward selection first finds
    it, or else that of the linear model."""
    (inputs, outputs), total = blank.channels, sum(len(y) for _, y in records)
    longest = max(min(_LONGEST, total // 10, scope.longest), 1)
    sparse = _sparse(records, blank, scope.least, longest).tolist()
    fed = [(lag, channel) for lag, channel in sparse if channel < outputs]
    driven = [(lag, channel - outputs) for lag, channel in sparse if channel >= outputs]
    delays = delays or [0] * inputs
    firsts = [
        min((lag for lag, own in driven if own == j), default=delays[j]) for j in range(inputs)
    ]
    for y_lags in (*(list(range(1, order + 1)) for order in _ORDERS), *_SPACED):
        yield y_lags, _delayed(y_lags, firsts, scope.least)
    if max(delays, default=0) > longest:
        yield [1, 2, 3], _delayed([1, 2, 3], delays, scope.least)
    yield by_channel(fed, outputs), by_channel(driven, inputs)
    yield (
        by_channel({*fed, *pairs([1, 2], outputs)}, outputs),
        by_channel({*driven, *pairs([scope.least, 1], inputs)}, inputs),
    )


def _has_enough(judge: Judge, steps: Steps) -> bool:
    return len(steps.complete) >= _STEPS_A_REGRESSOR * steps.structure.width and judge.can_hold_out(
        steps
    )


def _quick_loss(steps: Steps, judge: Judge, is_tuned: bool) -> float:
    """The least loss of a linear model and two small networks, with each fold held out."""
    sets = [linear_terms(steps), *(equal_terms(steps, w, _QUICK_NODES) for w in _QUICK_WIDTHS)]
    radius = math.inf if steps.structure.known.is_closed_loop else stable_radius(len(steps))
    losses = []
    for terms in sets:
        horizons = horizons_for(terms, steps)[1:2] if is_tuned else ()
        recipe = Recipe(terms, _QUICK_DAMPING, horizons, radius)
        squares = []
        for is_held in (np.isin(steps.times, fold) for fold in judge.folds):
            stages = recipe.stages(steps[~is_held])
            squares.append([mean_square(f.network, steps[is_held], judge.units) for f in stages])
        losses += np.log(np.mean(squares, axis=0)).tolist()
    return min(losses) + _PRICE * steps.structure.width


def promising_lags(
    judge: Judge, blank: Structure, scope: Scope, delays: Sequence[int]
) -> list[Structure]:
    """From the best, or the plainest if none can be judged.

    `delays` are those of a linear model, if there is one.
    """
    plainest = scope.plainest(blank)
    if scope.y_lags is not None and scope.u_lags is not None:
        return [plainest]
    found = {}
    for y_lags, u_lags in _proposals(judge.records, blank, scope, delays):
        structure = scope.applied(blank.with_lags(y_lags, u_lags))
        is_driven = structure.width > len(structure.feedback) or scope.u_lags is not None
        if structure.width and is_driven and scope.allows(structure):
            found[structure.sources.tobytes()] = structure
    least = len(judge.steps(plainest).complete) / 5
    usable = [
        s
        for s in map(judge.steps, found.values())
        if _has_enough(judge, s) and len(s.complete) >= least
    ]
    first = max((steps.times[0] for steps in usable), default=0)
    rivals = [late for s in usable if judge.can_hold_out(late := s[s.times >= first])]
    for is_tuned in False, True:
        rivals = sorted(rivals, key=partial(_quick_loss, judge=judge, is_tuned=is_tuned))
        rivals = rivals[:_TUNED_SETS]
    return [steps.structure for steps in rivals] or [plainest]


def high_orders(
    judge: Judge, blank: Structure, scope: Scope, delays: Sequence[int]
) -> Iterator[Structure]:
    """Ever longer lags, with which least squares can follow any number of modes (Ljung 1999,
    section 10.4). They end where the records cannot support them, or where a run would need a
    long measured past besides the dead time."""
    longest = max(_LONGEST, max(delays, default=0) + scope.window)
    for order in _HIGH_ORDERS if scope.is_free else ():
        lags = list(range(1, order + 1))
        structure = blank.with_lags(
            lags, _delayed(lags, delays or [0] * blank.channels[0], scope.least)
        )
        is_allowed = scope.allows(structure) and structure.max_lag <= longest
        if not (is_allowed and _has_enough(judge, judge.steps(structure))):
            break
        yield structure
