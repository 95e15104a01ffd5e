"""The whole fit, stage by stage."""

import copy
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.blas import blas_threads
from .._runtime.types import Array
from .._runtime.warning import warn
from ..basis.kernels import Gaussian
from ..data.copies import with_copies_equal
from ..data.rows import Drawn, Rows
from ..model.model import Model
from ..model.stack import Stack, as_stack
from ..priors.known import Priors, refuse_miss
from .finishing import finish
from .graded import graded_students
from .logistic import best_linear_student
from .outputs import (
    MOST_ALONE,
    output_sets,
    refuse_unknown_outputs,
    sets_known_alike,
    shared_limits,
)
from .plan import Plan, candidate_limit, make_plan
from .sanity import reach_of, refuse_contradiction, refuse_huge_inputs
from .search import search, without_boundary
from .student import Student, student_of
from .survey import surveyed
from .teacher import TeacherFactory, require_teacher_memory
from .training import Reader, Training

_MOST_SAMPLED = 2**15  # rows that are held in memory
_RANK = attrgetter("miss", "risk")  # a student that misses a boundary's values comes last


def _best_student(factory: TeacherFactory) -> Student:
    """Compression and priors cost accuracy, so a teacher other than the first may yet win."""
    students: list[Student] = []
    for teacher in factory.teachers():
        if not students or (0.0, teacher.risk) < min(map(_RANK, students)):
            students.append(student_of(teacher, factory.training, factory.plan, factory.rng))
    return min(students, key=_RANK)


def _free_students(factory: TeacherFactory, tied: Student) -> list[Student]:
    """One whose teacher ignores the boundary, if that promises to beat the `tied` student."""
    if "boundary layer" not in factory.plan.steps:
        return []
    free = without_boundary(factory.found)
    loss = np.inf if tied.miss else max(tied.risk - tied.teacher.risk, 0)
    if free.best.risk - factory.found.best.risk >= loss:
        return []
    return [_best_student(replace(factory, found=free))]


def fit_together(training: Training, plan: Plan, rng: np.random.Generator) -> Model:
    """For outputs that share one process."""
    training, plain = surveyed(training, plan, rng)
    factory = TeacherFactory.of(training, plan, search(plan, training.sample, plain, rng), rng)
    best = _best_student(factory)
    students = [best, *graded_students(factory), *_free_students(factory, best)]
    best = min(students, key=_RANK)
    refuse_miss(best.miss)
    if best.sags:
        warn(
            "The `boundary` values lie beyond a layer that is thinner than the spacing of their "
            "points, so the model meets them at the points but not between. Give closer points if "
            "that matters."
        )
    model = finish(best_linear_student(best, plan), training, plan)
    refuse_contradiction(model, training.valued, training.reader.outputs, training.reader.steps)
    return model


def _fit_apart(training: Training, plan: Plan, rng: np.random.Generator) -> Stack:
    """Each set of outputs draws the random numbers that it would, were it fitted alone."""

    def part(outputs: Array) -> Model:
        own = plan.of_outputs(outputs, training.drawn)
        return fit_together(training.of_outputs(outputs), own, copy.deepcopy(rng))

    if len(training.reader.outputs) > MOST_ALONE:  # a failed run need not show in every set
        training, _ = surveyed(training, plan, copy.deepcopy(rng))
    sets = output_sets(training, plan, copy.deepcopy(rng))
    return Stack(tuple(map(part, sets)), tuple(sets))


def _with_gaps_filled(training: Training, plan: Plan, rng: np.random.Generator) -> Training:
    """Outputs that share a process must have the same slopes. Where only some have one, each of the
    rest gets that of its own model, which tells it nothing new."""
    if (given := training.rows.gradients) is None:
        return training
    is_gap = np.isnan(given) & ~np.isnan(given).all(axis=1, keepdims=True)
    if not is_gap.any():
        return training
    own = _fit_apart(training, plan, rng).gradient(doubles(training.rows.X))
    return training.with_gradients(np.where(is_gap, own, given))


class _Task(NamedTuple):
    """What `fit_model` was asked for, with the `priors` checked."""

    parameters: dict[str, Any]
    priors: Priors
    classes: int
    together: bool


def _drawn(rows: Rows, parameters: dict[str, Any], rng: np.random.Generator) -> tuple[Drawn, float]:
    return rows.draw(max(_MOST_SAMPLED, 2 * (candidate_limit(parameters) or 0)), rng)


def _fit_alike(
    rows: Rows, drawn: Drawn, share: float, task: _Task, rng: np.random.Generator
) -> Model | Stack:
    """For outputs that are known at the same rows, of which the `drawn` ones are this `share`."""
    plan = make_plan(task.parameters, task.priors, drawn, task.classes, task.together)
    if "merge copies" in plan.steps:
        drawn = with_copies_equal(
            drawn, *plan.priors.folded(drawn.X, drawn.filled), plan.classes > 0
        )
    reader = Reader.of(drawn, plan.priors.embedding, reach_of(drawn.X, plan.kernel or Gaussian))
    reader = replace(reader, counts_repeats="count repeats" in plan.steps)
    symmetry = plan.priors.symmetry if "merge images" in plan.steps else None
    with blas_threads(1):
        training = Training.of(rows, drawn, share, reader, symmetry)
        require_teacher_memory(training, min(plan.max_candidates or 0, len(training.sample)))
        if len(reader.outputs) > 1 and "outputs apart" in plan.steps:
            stack = _fit_apart(training, plan, rng)
            if len(stack.centers) <= (plan.options.max_terms or np.inf):
                return stack
        return fit_together(_with_gaps_filled(training, plan, rng), plan, rng)


def _fit_unlike(rows: Rows, sets: list[Array], task: _Task, rng: np.random.Generator) -> Stack:
    """Each of the `sets` of outputs is fitted to its own rows, as it would be alone."""
    parts: list[Model] = []
    columns: list[Array] = []
    for outputs, limits in zip(sets, shared_limits(task.parameters, len(sets)), strict=True):
        own, random = rows.of_outputs(outputs), copy.deepcopy(rng)
        part = task._replace(
            parameters=task.parameters | limits, priors=task.priors.of_outputs(outputs)
        )
        stack = as_stack(_fit_alike(own, *_drawn(own, task.parameters, random), part, random))
        parts += stack.parts
        columns += [outputs[places] for places in stack.columns]
    return Stack(tuple(parts), tuple(columns))


def fit_model(
    rows: Rows,
    levels: Array,
    parameters: dict[str, Any],
    rng: np.random.Generator,
    classes: int,
    together: bool,
) -> Model | Stack:
    """For an estimator with these `parameters`, and so many `classes`, or 0 for regression.

    Each input has so many `levels`, or 0 if it is a number. With `together`, all the outputs share
    one network.
    """
    before_drawing = copy.deepcopy(rng)
    drawn, share = _drawn(rows, parameters, rng)
    refuse_huge_inputs(drawn.X, drawn.numbers)
    refuse_unknown_outputs(drawn.Y)
    sets = sets_known_alike(drawn.Y)
    priors = Priors.checked(parameters, drawn.X, drawn.filled, levels)
    task = _Task(parameters, priors, classes, together)
    if len(sets) > 1:
        return _fit_unlike(rows, sets, task, before_drawing)
    return _fit_alike(rows, drawn, share, task, rng)
