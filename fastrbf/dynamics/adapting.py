"""New records taken into a fitted system: first its outputs' gains and offsets, then all else.

The method is moving-horizon estimation (Rao, Rawlings and Mayne, IEEE Transactions on Automatic
Control 48, 2003). The latest steps are fitted as they are, and the older ones through their
`Information`, so an update costs the same however many there were. A step is thus linearised only
after the model has had time to follow it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from .._runtime.types import Array
from .._runtime.warning import warn
from ..fitting.updating import faded
from ..model.model import Model
from .adjusting import Adjustable
from .encoding import with_new_encoders
from .information import Estimate, Information
from .judging import JUDGED_STEPS
from .rescaling import Rescaling, likely_changes
from .steps import Record, Steps, are_known
from .structure import Structure
from .transfer import stable_radius

_MOST_STEPS, _HALVINGS = 10, 8  # of Gauss-Newton, and of each step until it gains
_LEAST_GAIN = 1e-3  # of the cost, for which another step is taken
_SHORTEST = 100  # steps that show a gain and an offset; as many lead a run in
_LONGEST = 500  # steps that are fitted anew in each update, which bounds its time


class _Window(NamedTuple):
    """A `record` whose last steps are `new`. Its `weights` (steps,) are 0 for those that are in the
    information already. They lead the run in, since one that started anew would hide a wrong gain.
    """

    record: Record
    weights: Array
    new: int

    @classmethod
    def of(cls, state: Estimate, signals: Array, new: int, forgetting: float) -> "_Window":
        """At the end of these `signals` (steps, inputs + outputs)."""
        structure, fitted = state.plant.structure, state.information.pending + new
        u, y = np.hsplit(signals[-fitted - _lead(structure) :], [structure.channels[0]])
        return cls((u, y), faded(len(y), forgetting) * (np.arange(len(y)) >= len(y) - fitted), new)

    def of_last(self, count: int) -> Array:
        """The weights, with 0 for all but so many steps."""
        return self.weights * (np.arange(len(self.weights))[::-1] < count)


def _lead(structure: Structure) -> int:
    return structure.max_lag + _SHORTEST


def _rescaled(state: Estimate, window: _Window, share: float) -> tuple[Estimate, _Window]:
    """The model takes this `share` of the likely change in its outputs' gains and offsets.

    The rest is taken out of the record, or a refit would serve the old and the new plant at once.
    Both need free runs that inputs drive.
    """
    plant, (u, y), structure = state.plant, window.record, state.plant.structure
    judged = window.of_last(max(window.new, _SHORTEST))
    if not (u.size and state.information.roots[0].any() and state.can_run(window.record, judged)):
        return state, window
    steps = Steps.of([window.record], structure)
    changes = likely_changes(plant.model, steps, judged[steps.times])
    taken, rest = (Rescaling.by(changes * own, structure) for own in (share, 1 - share))
    model = taken.of_model(plant.model, structure)
    plant = Adjustable(model, taken.of_structure(structure), plant.used)
    return state._replace(plant=plant), window._replace(record=(u, (y - rest.offsets) / rest.gains))


def _refitted(state: Estimate, record: Record, weights: Array, radius: float) -> Estimate:
    """By Gauss-Newton, with each step halved until it gains. No pole goes beyond `radius`."""
    cost = state.cost(record, weights)
    for _ in range(_MOST_STEPS):
        triangles = state.absorbing(state.rows(record, weights)).information.factors
        moves = [linalg.solve_triangular(R[:-1, :-1], R[:-1, -1]) for R in triangles]
        plant, before = state.plant, cost
        for halvings in range(_HALVINGS):
            values = [plant.values(k) + move / 2**halvings for k, move in enumerate(moves)]
            trial = state.moved_to(plant.with_values(values).within(radius))
            if (lower := trial.cost(record, weights)) < cost:
                state, cost = trial, lower
                break
        if cost >= (1 - _LEAST_GAIN) * before:
            break
    return state


def _summarized(state: Estimate, window: _Window, left: int) -> Estimate:
    """With the window's steps in the information, but for the last `left`, which stay pending."""
    older = window.weights - window.of_last(left)
    plant, information = state.absorbing(state.rows(window.record, older)) if older.any() else state
    pending = min(information.pending + window.new, left)
    return Estimate(plant, replace(information, pending=pending))


def _updated(
    state: Estimate, window: _Window, kept: float, radius: float
) -> tuple[Estimate, _Window]:
    """Of the earlier steps' information, the share `kept` is left."""
    fresh = window.of_last(window.new)
    if not state.can_run(window.record, fresh):
        return state, window
    count = kept * state.information.count + float(fresh.sum())
    state, window = _rescaled(state, window, fresh.sum() / count)
    state = state.forgetting(kept, state.rows(window.record, fresh))
    plant, information = _refitted(state, window.record, window.weights, radius)
    return Estimate(plant, replace(information, count=count)), window


def _with_record(state: Estimate, record: Record, forgetting: float, radius: float) -> Estimate:
    """It is taken in pieces that are half as long as the model remembers."""
    memory = int(np.clip(1 / max(1 - forgetting, 1e-9), _SHORTEST, 2 * JUDGED_STEPS))
    signals, recent = np.hstack(record), state.information.recent
    first = overlap = state.plant.structure.max_lag
    if np.array_equal(recent[-overlap:], signals[:overlap], equal_nan=True):
        signals, first = np.vstack([recent, signals[overlap:]]), len(recent)
    elif len(recent):
        _, last = _rescaled(state, _Window.of(state, recent, 0, forgetting), 0.0)
        state = _summarized(state, last, 0)
    for start in range(first, len(signals), memory // 2):
        new = min(memory // 2, len(signals) - start)
        window = _Window.of(state, signals[: start + new], new, forgetting)
        state, window = _updated(state, window, forgetting**new, radius)
        state = _summarized(state, window, min(memory, _LONGEST))
    plant, information = state
    recent = signals[-information.pending - _lead(plant.structure) :].copy()
    return Estimate(plant, replace(information, recent=recent))


def adapted(
    model: Model,
    structure: Structure,
    information: Information,
    records: list[Record],
    forgetting: float,
) -> tuple[Model, Structure, Information]:
    """With these `records`, each step of which multiplies the weight of all before by `forgetting`.

    No pole of the affine part leaves the unit circle.
    """
    old = Adjustable(model, structure, information.used)
    state, radius = Estimate(old, information), max(old.radius + 1e-6, stable_radius(JUDGED_STEPS))
    with np.errstate(all="ignore"):
        for record in records:
            state = _with_record(state, record, forgetting, radius)
    new, information = state
    if new is not old:
        structure = with_new_encoders(new.structure, new.model)
    elif any(are_known(np.hstack(record)[structure.max_lag :]).any() for record in records):
        warn(
            "The model has learnt nothing from `u` and `y`, since their gaps leave no "
            f"{structure.max_lag} steps in a row from which a run could start. Use `fit`, which "
            "chooses lags that suit the gaps."
        )
    return new.model, structure, information
