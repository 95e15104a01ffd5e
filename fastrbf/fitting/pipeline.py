"""The whole fit, stage by stage."""

import copy
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.blas import blas_threads
from .._runtime.types import Array
from ..basis.kernels import Gaussian
from ..data.copies import with_copies_equal
from ..data.rows import Rows
from ..model.model import Model
from ..model.stack import Stack
from .finishing import finish
from .graded import graded_students
from .logistic import best_linear_student
from .outputs import MOST_ALONE, output_sets
from .plan import Plan, candidate_limit, make_plan
from .sanity import reach_of, refuse_contradiction, refuse_huge_inputs, warn_of_sparse_boundary
from .search import search, without_boundary
from .student import Student, student_of
from .survey import surveyed
from .teacher import TeacherFactory, require_teacher_memory
from .training import Reader, Training

_MOST_SAMPLED = 2**15  # rows that are held in memory
_RISK = attrgetter("risk")


def _best_student(factory: TeacherFactory) -> Student:
    """Compression and priors cost accuracy, so a teacher other than the first may yet win."""
    students: list[Student] = []
    for teacher in factory.teachers():
        if not students or teacher.risk < min(student.risk for student in students):
            students.append(student_of(teacher, factory.training, factory.plan, factory.rng))
    return min(students, key=_RISK)


def _free_students(factory: TeacherFactory, tied: Student) -> list[Student]:
    """One whose teacher ignores the boundary, if that promises to beat the `tied` student."""
    if "boundary layer" not in factory.plan.steps:
        return []
    free = without_boundary(factory.found)
    if free.best.risk - factory.found.best.risk >= max(tied.risk - tied.teacher.risk, 0):
        return []
    return [_best_student(replace(factory, found=free))]


def fit_together(training: Training, plan: Plan, rng: np.random.Generator) -> Model:
    """For outputs that share one process."""
    training, plain = surveyed(training, plan, rng)
    factory = TeacherFactory.of(training, plan, search(plan, training.sample, plain, rng), rng)
    best = _best_student(factory)
    best = min([best, *graded_students(factory), *_free_students(factory, best)], key=_RISK)
    if best.sags:
        warn_of_sparse_boundary()
    model = finish(best_linear_student(best, plan), training, plan)
    refuse_contradiction(model, training.drawn, training.reader.outputs, training.reader.steps)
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


def fit_model(
    rows: Rows, parameters: dict[str, Any], rng: np.random.Generator, classes: int, together: bool
) -> Model | Stack:
    """For an estimator with these `parameters`, and so many `classes`, or 0 for regression.

    With `together`, all the outputs share one network.
    """
    drawn, share = rows.draw(max(_MOST_SAMPLED, 2 * (candidate_limit(parameters) or 0)), rng)
    refuse_huge_inputs(drawn.X, drawn.numbers)
    plan = make_plan(parameters, drawn, classes, together)
    if "merge copies" in plan.steps:
        drawn = with_copies_equal(drawn, *plan.priors.folded(drawn.X, drawn.Y))
    reader = Reader.of(drawn, plan.priors.circles, reach_of(drawn.X, plan.kernel or Gaussian))
    symmetry = plan.priors.symmetry if "merge images" in plan.steps else None
    with blas_threads(1):
        training = Training.of(rows, drawn, share, reader, symmetry)
        require_teacher_memory(training, min(plan.max_candidates or 0, len(training.sample)))
        if len(reader.outputs) > 1 and "outputs apart" in plan.steps:
            stack = _fit_apart(training, plan, rng)
            if len(stack.centers) <= (plan.options.max_terms or np.inf):
                return stack
        return fit_together(_with_gaps_filled(training, plan, rng), plan, rng)
