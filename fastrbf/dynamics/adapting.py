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
from .doubts import warn_of_false_bounds
from .encoding import with_new_encoders
from .feedback import Loop, loop_of
from .information import Estimate, Information
from .judging import JUDGED_STEPS
from .rescaling import Rescaling, likely_changes
from .steps import Record, Steps, are_known
from .structure import Structure
from .system import System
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
        u, y = _split(signals[-fitted - _lead(structure) :], structure)
        return cls((u, y), faded(len(y), forgetting) * (np.arange(len(y)) >= len(y) - fitted), new)

    def of_last(self, count: int) -> Array:
        """The weights, with 0 for all but so many steps."""
        return self.weights * (np.arange(len(self.weights))[::-1] < count)


def _lead(structure: Structure) -> int:
    return structure.max_lag + _SHORTEST


def _split(signals: Array, structure: Structure) -> Record:
    """The inputs and the outputs in `signals` (steps, inputs + outputs)."""
    u, y = np.hsplit(signals, [structure.channels[0]])
    return u, y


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
    state = state.absorbing(state.rows(window.record, older)) if older.any() else state
    return state.with_information(pending=min(state.information.pending + window.new, left))


def _updated(
    state: Estimate, window: _Window, kept: float, radius: float
) -> tuple[Estimate, _Window]:
    """Of the earlier steps' information, the share `kept` is left."""
    (u, y), fresh = window.record, window.of_last(window.new)
    if not state.can_run(window.record, fresh):
        if np.any((fresh > 0) & are_known(u) & ~np.isnan(y).all(axis=1)):
            warn(
                "The model has learnt nothing from some steps of `u` and `y`, since gaps leave no "
                f"{state.plant.structure.max_lag} complete steps in a row from which a run could "
                "start. Use `fit`, which chooses lags that suit the gaps."
            )
        return state, window
    count = kept * state.information.count + float(fresh.sum())
    state, window = _rescaled(state, window, fresh.sum() / count)
    state = state.forgetting(kept, state.rows(window.record, fresh))
    state = _refitted(state, window.record, window.weights, radius)
    return state.with_information(count=count), window


def _with_signals(
    state: Estimate, signals: Array, first: int, forgetting: float, radius: float
) -> Estimate:
    """Those from `first` on are new. They go in pieces half as long as the model remembers."""
    memory = int(np.clip(1 / max(1 - forgetting, 1e-9), _SHORTEST, 2 * JUDGED_STEPS))
    for start in range(first, len(signals), memory // 2):
        new = min(memory // 2, len(signals) - start)
        window = _Window.of(state, signals[: start + new], new, forgetting)
        state, window = _updated(state, window, forgetting**new, radius)
        state = _summarized(state, window, min(memory, _LONGEST))
    return state


def _with_record(
    state: Estimate, record: Record, forgetting: float, radius: float, feedthrough: bool | None
) -> Estimate:
    """Under feedback only the errors one step ahead count, as in `fit`. With no change of setpoint
    they too would teach the controller, so then nothing counts."""
    blank, roots = replace(state.plant.structure, blocks=()), state.information.roots

    def loop_in(signals: Array) -> Loop:
        return loop_of([_split(signals, blank)], blank, feedthrough)

    def suited(state: Estimate, loop: Loop) -> Estimate:
        return state.with_information(roots=roots * [[not loop.is_closed], [True]])

    signals, recent = np.hstack(record), state.information.recent
    first = overlap = state.plant.structure.max_lag
    if np.array_equal(recent[-overlap:], signals[:overlap], equal_nan=True):
        signals, first = np.vstack([recent, signals[overlap:]]), len(recent)
    elif len(recent):
        state = suited(state, loop_in(recent))
        _, last = _rescaled(state, _Window.of(state, recent, 0, forgetting), 0.0)
        state = _summarized(state, last, 0)

    if (loop := loop_in(signals)).lacks_setpoint and not feedthrough:
        warn(
            "`u` follows exactly from `y`, as it does under feedback whose setpoint never moves. "
            "Such a record shows only the controller, so the model has learnt nothing from it. If "
            "this is a plant without noise, set `feedthrough=True`."
        )
        state = state.with_information(pending=0)
    else:
        state = _with_signals(suited(state, loop), signals, first, forgetting, radius)
    recent = signals[-_LONGEST - _lead(state.plant.structure) :].copy()
    return state.with_information(roots=roots, recent=recent)


def adapted(
    model: Model,
    structure: Structure,
    information: Information,
    records: list[Record],
    forgetting: float,
    feedthrough: bool | None,
) -> tuple[Model, Structure, Information]:
    """With these `records`, each step of which multiplies the weight of all before by `forgetting`.

    No pole of the affine part leaves the unit circle.
    """
    old = Adjustable(model, structure, information.used)
    state, radius = Estimate(old, information), max(old.radius + 1e-6, stable_radius(JUDGED_STEPS))
    with np.errstate(all="ignore"):
        for record in records:
            state = _with_record(state, record, forgetting, radius, feedthrough)
    new, information = state
    if structure.known.bounds is not None and len(information.recent) >= _lead(structure):
        latest = Steps.of([_split(information.recent, structure)], new.structure)
        warn_of_false_bounds(System(new.structure, new.model.network), latest)
    structure = structure if new is old else with_new_encoders(new.structure, new.model)
    return new.model, structure, information
