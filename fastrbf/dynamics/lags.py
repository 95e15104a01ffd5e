"""Finding the lags: several sets are proposed, and quick models compete on each."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import linalg

from .._runtime.types import Array
from ..data.scales import deviations
from .judging import Recipe, verdicts
from .search import JUDGED_STEPS, equal_terms, horizons_for, linear_terms, stable_radius
from .steps import Record, Steps
from .structure import Lags, Structure, by_channel, pairs

_LONGEST = 100  # lag that is looked at, unless the records are short
_ORDERS = (1, 2, 3, 4, 6, 9, 14)
_SPACED = ([1, 2, 4, 8], [1, 2, 4, 8, 16], [1, 2, 3, 5, 8, 13, 21, 34])
_MOST_SPARSE = 12  # regressors that forward selection may take
_STEPS_A_REGRESSOR = 8  # with fewer, the best of so many sets would win by chance
_QUICK_NODES, _QUICK_WIDTHS, _QUICK_DAMPING = 30, (2.0, 0.7), 10.0  # amid those of the contest
_PRICE = 0.005  # in loss, of each regressor


def _sparse(records: list[Record], blank: Structure, longest: int) -> Array:
    """Rows of `sources`, by forward selection under the BIC. Each regressor brings its square and
    its cube, so that an effect need not be linear to be found."""
    every = blank.with_lags(list(range(1, longest + 1)), list(range(longest + 1)))
    ends = np.cumsum([len(y) for _, y in records])
    records = [
        (u[:JUDGED_STEPS], y[:JUDGED_STEPS])
        for u, y in records[: 1 + np.searchsorted(ends, JUDGED_STEPS)]
    ]
    X = np.concatenate([every.regressors(u, y, longest, len(y)) for u, y in records])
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


def _proposals(
    records: list[Record], blank: Structure, longest: int
) -> Iterator[tuple[Lags, Lags]]:
    """The lags of y and of u. An input's delay is the lag at which it first matters, less one."""
    (inputs, outputs), sparse = blank.channels, _sparse(records, blank, longest).tolist()
    fed = [(lag, channel) for lag, channel in sparse if channel < outputs]
    driven = [(lag, channel - outputs) for lag, channel in sparse if channel >= outputs]
    delays = [
        max(min((lag for lag, own in driven if own == k), default=0) - 1, 0) for k in range(inputs)
    ]
    for y_lags in (*(list(range(1, order + 1)) for order in _ORDERS), *_SPACED):
        delayed = [(delay + lag, k) for k, delay in enumerate(delays) for lag in (0, *y_lags)]
        yield y_lags, by_channel(delayed, inputs)
    yield by_channel(fed, outputs), by_channel(driven, inputs)
    recent = pairs([1, 2], outputs)
    yield (
        by_channel({*fed, *recent}, outputs),
        by_channel({*driven, *pairs([0, 1], inputs)}, inputs),
    )


def _quick_loss(steps: Steps) -> float:
    linear = linear_terms(steps)
    recipes = [Recipe(linear, 1.0, horizons_for(linear, steps)[1:2], stable_radius(steps))]
    for width in _QUICK_WIDTHS:
        terms = equal_terms(steps, width, _QUICK_NODES)
        recipes.append(
            Recipe(terms, _QUICK_DAMPING, horizons_for(terms, steps)[1:2], stable_radius(steps))
        )
    return min(verdict.loss for recipe in recipes for verdict in verdicts(recipe, steps))


def promising_lags(
    records: list[Record],
    plainest: Structure,
    y_lags: Lags | None,
    u_lags: Lags | None,
    on_candidate: Callable[[], object],
) -> list[Structure]:
    """From the best; `plainest` if no others can be judged. Lags that are given are kept, and None
    stands for those to be found."""
    lengths = [len(y) for _, y in records]
    longest = max(
        min(_LONGEST, sum(lengths) // 10, int(np.median(lengths)) // 3, min(lengths) - 1), 1
    )
    plain = Steps.of(records, plainest)
    found: dict[bytes, Structure] = {}
    for fed, driven in _proposals(records, plainest, longest):
        structure = plainest.with_lags(
            fed if y_lags is None else y_lags, driven if u_lags is None else u_lags
        )
        if structure.width and structure.max_lag <= max(longest, plainest.max_lag):
            found[structure.sources.tobytes()] = structure
    first, losses = max((s.max_lag for s in found.values()), default=0), {}
    for structure in found.values():
        steps = Steps.of(records, structure, first)  # all on the same steps
        if len(steps.complete) >= max(
            _STEPS_A_REGRESSOR * structure.width, len(plain.complete) / 5
        ):
            losses[structure] = _quick_loss(steps.thinned(JUDGED_STEPS)) + _PRICE * structure.width
        on_candidate()
    return sorted(losses, key=losses.__getitem__) or [plainest]
