"""New records taken into a fitted system: first its outputs' gains and offsets, then its weights.

The weights follow by the recursive prediction-error method (Ljung, System Identification, 1999,
section 11.4). The cost is that of `tuned`: the errors of the free run, and those one step ahead.
The earlier steps' part of it is kept as the triangle of a quadratic, so an update costs the same
however many there were.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from .._runtime.types import Array
from ..fitting.updating import faded
from ..model.model import Model
from .chains.chain import triangle
from .judging import JUDGED_STEPS, run_horizon
from .linearizing import propagate
from .rescaling import Rescaling, likely_changes
from .steps import Steps
from .structure import Structure
from .transfer import stable_radius
from .weights import ONE_STEP_SHARE, Fit, Terms, radius_of, stabilized

_MOST_FORGOTTEN = 30.0  # times what new steps tell; enough to shed a long first record quickly
_MOST_STEPS, _HALVINGS = 10, 8  # of Gauss-Newton, and of each step until it gains
_LEAST_GAIN = 1e-3  # of the cost, for which another step is taken
_LEAD = 500  # steps that are kept to lead a run in; few plants take longer to settle
_SHORTEST = 100  # steps from which a gain and an offset are judged, if there have been so many
_STIFFNESS = 1.0  # moving a node's weight by the noise costs as much as an error of that size
_LEAST_ERROR = 1e-10  # of an output's deviation, so that exact records get finite weights


class _Errors(NamedTuple):
    """Of runs: the regressors `X` that they saw, their `errors` with 0 for none, their `ages`, and
    the `roots` of the errors' weights. The second and the last are (steps, outputs)."""

    X: Array
    errors: Array
    ages: Array
    roots: Array


def _errors(model: Model, steps: Steps, roots: Array) -> list[_Errors]:
    """Of the free run, and one step ahead. The `roots` (2, steps, outputs) are of their weights."""
    found = []
    for horizon, own in zip((run_horizon(steps.structure), 1), roots, strict=True):
        X, errors, ages = steps.run(model.network, horizon if own.any() else 1)
        X[ages < 0], is_known = 0.0, ~np.isnan(errors)
        found.append(_Errors(X, np.where(is_known, errors, 0.0), ages, own * is_known))
    return found


def _rows(model: Model, runs: list[_Errors], feedback: Array, output: int, used: Array) -> Array:
    """The weighted derivatives of an `output` by its `used` weights, with its errors as the last
    column. What comes back to it through the other outputs is left out."""
    parts, is_own = [], feedback[:, 1] == output
    for X, errors, ages, roots in runs:
        gains = model.network.output_slopes(model.network.unmapped()(X))[:, [output]]
        S = np.ascontiguousarray(model.terms.at(X)(used).T * gains)[:, None]
        slopes = model.gradient(X)[:, [output], : len(feedback)][..., is_own]
        propagate(S, np.ascontiguousarray(slopes), ages, feedback[is_own] * [1, 0])
        parts.append(np.column_stack([S[:, 0], errors[:, output]]) * roots[:, [output]])
    return np.vstack(parts)


def _stacked(*blocks: Array) -> Array:
    """The square QR triangle of these rows."""
    size = blocks[0].shape[1]
    return triangle(np.vstack([*blocks, np.zeros((size, size))]).T)


@dataclass(frozen=True, eq=False)
class Information:
    """If output k's weights of the terms `used[k]` change by Δ, the cost of the earlier steps rises
    by `‖factors[k] Δ‖²`. The `roots` (2, outputs) are those of the weights of an error in the free
    run and one step ahead. There were `count` steps, less what is forgotten. The `recent` ones are
    those of the last updates, as rows of regressors and then outputs."""

    used: tuple[Array, ...]
    factors: tuple[Array, ...]
    roots: Array
    count: float
    recent: Array

    @classmethod
    def of(cls, model: Model, steps: Steps) -> "Information":
        """For a default fit to these `steps`. Each output keeps to the terms that it has."""
        few, structure = steps.thinned(JUDGED_STEPS), steps.structure
        has_run = np.array([not structure.known.is_closed_loop, True])
        unit_roots = has_run[:, None, None] * np.ones(few.Y.shape) / steps.units
        runs = _errors(model, few, unit_roots)
        counts = np.array([np.count_nonzero(run.roots, axis=0) for run in runs])
        sums = np.array([np.square(run.errors * run.roots).sum(axis=0) for run in runs])
        shares = (has_run * [1, ONE_STEP_SHARE])[:, None]
        roots = np.sqrt(shares / (sums / np.maximum(counts, 1) + _LEAST_ERROR**2)) / steps.units

        run_roots = (runs[0].roots > 0) * roots[0] * math.sqrt(len(steps) / len(few))
        run = runs[0]._replace(roots=run_roots)
        used, factors = tuple(map(np.flatnonzero, model.weights)), []
        for k, own in enumerate(used):
            rows = _rows(model, [run], structure.feedback, k, own)[:, :-1]
            one_step = roots[1, k] * model.error_bars.factor[:, own]
            factors.append(_stacked(np.nan_to_num(rows, posinf=0, neginf=0), one_step))
        return cls(used, tuple(factors), roots, float(len(steps)), np.hstack([few.X, few.Y])[:0])


def _faded(factor: Array, rows: Array, kept: float) -> Array:
    """The `factor` of earlier steps, of whose information the share `kept` is left.

    More is left in directions that the new `rows` hardly excite, or a plant at rest would make the
    model forget its dynamics (directional forgetting; Kulhavý, Automatica 23, 1987).
    """
    relative = linalg.solve_triangular(factor, rows.T, trans="T")
    excitations, directions = np.linalg.eigh(relative @ relative.T)
    shares = np.clip(1 - _MOST_FORGOTTEN * excitations, kept, 1.0)
    return _stacked(np.sqrt(shares)[:, None] * directions.T @ factor)


def _led_in(steps: Steps, recent: Array) -> Steps:
    """After the `recent` steps, if they carry on from those.

    A run that started anew with each short record would never show a wrong gain or offset, and
    would reward a false integrator for following them.
    """
    X, Y = np.hsplit(recent, [steps.structure.width])
    lags, channels = steps.structure.feedback.T
    is_held = lags <= len(Y)
    last = Y[-lags[is_held], channels[is_held]]
    if not np.array_equal(steps.X[0, : len(lags)][is_held], last, equal_nan=True):
        return steps
    times = np.append(steps.times[0] + np.arange(-len(Y), 0), steps.times)
    return Steps(np.vstack([X, steps.X]), np.vstack([Y, steps.Y]), times, steps.structure)


def _last_stretch(steps: Steps) -> Array:
    """As `Information.recent`."""
    start = 1 + np.flatnonzero(np.diff(steps.times) != 1).max(initial=-1)
    return np.hstack([steps.X, steps.Y])[start:][-_LEAD:]


def _reweighted(
    model: Model, information: Information, steps: Steps, fading: Array, kept: float
) -> tuple[Model, Information]:
    """The last of the `steps` have the weights `fading`, and the others only lead their run in.

    Of the earlier steps' information, the share `kept` is left.
    """
    first, feedback = model.weights, steps.structure.feedback
    weights = np.pad(fading, (len(steps) - len(fading), 0))
    roots = information.roots[:, None] * np.sqrt(weights)[:, None]

    def linearized(model: Model, runs: list[_Errors]) -> list[Array]:
        rows = [_rows(model, runs, feedback, *own) for own in enumerate(information.used)]
        if not all(np.isfinite(np.square(own).sum()) for own in rows):
            raise ValueError(
                "The model's run diverges on `u` and `y`, so it cannot learn from them. If a value "
                "stands for a missing one, make it NaN. For a new plant, use `fit`."
            )
        return rows

    def pulls(model: Model) -> list[Array]:
        each = zip(priors, information.used, first - model.weights, strict=True)
        return [prior @ change[used] for prior, used, change in each]

    def cost_of(model: Model, runs: list[_Errors]) -> float:
        residuals = [*(run.errors * run.roots for run in runs), *pulls(model)]
        return float(sum(np.square(own).sum() for own in residuals))

    rows = linearized(model, runs := _errors(model, steps, roots))
    # What is forgotten gives way to a ridge on the nodes, whose weights could otherwise cancel.
    is_node, priors = np.arange(first.shape[1]) >= len(model.terms.plain.affine), []
    stiffnesses = information.roots[1] * math.sqrt(_STIFFNESS * (1 - kept) * information.count)
    for k, (factor, used) in enumerate(zip(information.factors, information.used, strict=True)):
        ridge = stiffnesses[k] * np.diag(is_node[used])
        priors.append(_stacked(_faded(factor, rows[k][:, :-1], max(kept, _LEAST_ERROR)), ridge))
    cost = cost_of(model, runs)
    for _ in range(_MOST_STEPS):
        each = zip(priors, pulls(model), rows, strict=True)
        triangles = [_stacked(np.column_stack([prior, pull]), own) for prior, pull, own in each]
        step, before = np.zeros(first.shape), cost
        for own, used, R in zip(step, information.used, triangles, strict=True):
            own[used] = linalg.solve_triangular(R[:-1, :-1], R[:-1, -1])
        for halvings in range(_HALVINGS):
            trial = model.with_weights(model.weights + step / 2**halvings)
            if (lower := cost_of(trial, runs := _errors(trial, steps, roots))) < cost:
                model, cost = trial, lower
                break
        if cost >= (1 - _LEAST_GAIN) * before:
            break
        rows = linearized(model, runs)
    return model, replace(information, factors=tuple(R[:-1, :-1] for R in triangles))


class Adapted(NamedTuple):
    model: Model
    structure: Structure
    information: Information


def _with_piece(old: Adapted, new: Steps, forgetting: float) -> Adapted:
    (model, structure, information), fading = old, faded(len(new), forgetting)
    kept = forgetting ** len(new)
    count = kept * information.count + float(fading.sum())
    steps = _led_in(replace(new, structure=structure), information.recent)
    recent, share = _last_stretch(steps), fading.sum() / count
    if structure.channels[0] and information.roots[0].any():
        is_judged = np.arange(len(steps))[::-1] < max(len(new), _SHORTEST)
        changes = likely_changes(model, steps, faded(len(steps), forgetting) * is_judged)
        taken, rest = (Rescaling.by(changes * own, structure) for own in (share, 1 - share))
        model, structure = taken.of_model(model, structure), taken.of_structure(structure)
        # The weights must not see the rest, or they would serve the old and the new plant at once.
        steps = rest.undone(replace(steps, structure=structure))
    model, information = _reweighted(model, information, steps, fading, kept)
    return Adapted(model, structure, replace(information, count=count, recent=recent))


def _fit_of(model: Model, units: Array) -> Fit:
    terms = Terms(model.terms, units, model.network)
    return Fit(terms, model.weights, model.error_bars.factor, 0.0, np.ones(model.outputs))


def adapted(model: Model, information: Information, steps: Steps, forgetting: float) -> Adapted:
    """With these `steps`, each of which multiplies the weight of all before it by `forgetting`.

    They are taken in pieces that are half as long as the model remembers. No pole of the affine
    part leaves the unit circle.
    """
    state, ones = Adapted(model, steps.structure, information), np.ones(model.outputs)
    own = radius_of(_fit_of(model, ones), steps.structure)
    radius = max(own + 1e-6, stable_radius(JUDGED_STEPS))
    length = max(int(0.5 / max(1 - forgetting, 0.5 / JUDGED_STEPS)), _SHORTEST // 2)
    for start in range(0, len(steps), length):
        if not len((piece := steps[start : start + length]).complete):
            continue
        with np.errstate(all="ignore"):
            state = _with_piece(state, piece, forgetting)
        fit = stabilized(_fit_of(state.model, ones), state.structure, radius)
        state = state._replace(model=state.model.with_weights(fit.weights))
    return state
