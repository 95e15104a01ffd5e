"""The student: a small model that follows a teacher, obeys the priors, and has no bias."""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter

import numpy as np

from .._runtime.blas import blas_threads
from .._runtime.threads import cpu_quota
from .._runtime.types import Array
from ..data.sample import Sample, Values
from ..gp.posterior import level_weights, penalized_solution
from ..gp.summary import Summarizer, Summary
from ..model.error_bars import ErrorBars
from ..network.network import Network
from ..priors.boundary import layer_widths
from ..priors.known import Layer, Priors
from ..priors.monotonic import Monotonic
from ..selection.stopping import Interpolation
from .calibration import leverage_and_power, precision_root, student_errors, uncalibrated_bars
from .compression import Match, compressions, uncompressed
from .constraints import monotone, monotonic_prior
from .dictionary import Dictionary
from .plan import Plan
from .sanity import refuse_unusable_spread
from .select import LeastSquares
from .teacher import Teacher
from .terms import Terms, relative_units
from .training import Training

# A student may lose so many nats, or 28% in the error. The next one has several times the nodes.
_MOST_LOSS = 0.25
_UNSEEN = 0.01  # nats; a few thousand judged rows cannot tell a smaller loss from a gain
_SPIKE = 1e-4  # of the thinnest layer that joins its points, so that it is likely to reach no row
_SMALL_MOVE = 0.1  # of the function's squared error, which adds a twentieth to its error
_NEWTON_STEPS = 3  # on a constant inside an output map


def _price_of_sagging(teacher: Teacher) -> float:
    """In nats: what it would add to the loss to double the function's squared error."""
    return float(np.log(2 - teacher.noise_share).mean()) / 2


@dataclass(frozen=True, eq=False)
class Student:
    """`terms` between the `teacher`'s transforms, for `count` values.

    If it `is_on_targets`, they were selected on the noisy targets and not matched to the teacher.
    `held_out` is their predictions of the `judged` values, if real refits have given those.
    It `sags` if a boundary's values hold at its points, but not between them. Rounding may make it
    `miss` them. Its weights obey the `monotonic` prior, if there is one.
    """

    teacher: Teacher
    terms: Terms
    count: int
    is_on_targets: bool
    held_out: Array | None = None
    sags: bool = False
    miss: float = 0.0
    monotonic: Monotonic | None = None

    @cached_property
    def judged(self) -> Sample:
        return self.teacher.sample.take(self.teacher.judged)

    @cached_property
    def fitted(self) -> Array:
        """At the `judged` values, between the transforms."""
        return self.terms.network(self.judged.X)[self.judged.values.point]

    @cached_property
    def typical_slope(self) -> Array:
        """Of the way back to the user's units, (outputs,)."""
        return np.asarray(np.median(self.teacher.transforms.slopes_back(self.fitted), axis=0))

    @cached_property
    def bars(self) -> ErrorBars:
        """Not yet calibrated."""
        process, sample = self.teacher.posterior.process, self.teacher.sample
        root = precision_root(self.terms, process, sample, self.count)
        known = self.terms.network.offset.points
        bars = uncalibrated_bars(self.terms, root, process, sample.locations, known)
        return replace(bars, misfit=self.teacher.hidden, least_leverage=1 / self.count)

    @cached_property
    def errors(self) -> Array:
        """Of the `judged` values between the transforms, were each left out of the fit."""
        _, Y, weights = self.judged.values
        if self.held_out is not None:
            return Y - self.held_out
        posterior, residuals = self.teacher.posterior, Y - self.fitted
        if not self.is_on_targets:
            return student_errors(posterior.held_out, residuals, posterior.process.space.units)
        eta = np.maximum(1 - weights * leverage_and_power(self.bars, self.judged)[0], 1e-3)
        # A search on noisy targets flatters its error, by about its terms' share of the rows.
        return residuals * ((1 + len(self.terms.centers) / self.count) / eta)[:, None]

    @cached_property
    def predictions(self) -> Array:
        """The held-out ones, in the user's units."""
        return self.teacher.transforms.back(self.judged.values.Y - self.errors)

    @property
    def linearized_errors(self) -> Array:
        """The held-out errors in the user's units, over the slope of the way back. A bar is carried
        back by that slope, but a map can bend within an error."""
        teacher = self.teacher
        if teacher.transforms.targets is None:
            return self.errors
        slopes = teacher.transforms.slopes_back(self.judged.values.Y - self.errors)
        return np.divide(teacher.yardstick.values.Y - self.predictions, slopes)

    @cached_property
    def risk(self) -> float:
        teacher = self.teacher
        margin = teacher.margin + self.sags * _price_of_sagging(teacher)
        return teacher.yardstick(self.predictions).loss + teacher.optimism + margin


def between_maps(terms: Terms, teacher: Teacher, priors: Priors) -> Network:
    inputs, targets = teacher.transforms.inputs, teacher.transforms.targets
    return replace(terms.network, input_map=inputs, output_map=targets, embedding=priors.embedding)


def _mapped_priors(priors: Priors, teacher: Teacher) -> Priors:
    transforms = teacher.transforms
    values = (lambda Y: Y) if transforms.targets is None else transforms.targets.inverse_of_back
    priors = priors.with_boundary(transforms.points, values)
    return replace(priors, symmetry=teacher.posterior.process.space.symmetry)


def _on_targets(dictionary: Dictionary, teacher: Teacher, training: Training, plan: Plan) -> Terms:
    """The papers' algorithm: selection on the targets as they are."""
    process, sample, options = teacher.posterior.process, teacher.sample, plan.options
    start = level_weights(process, dictionary.affine)
    units = relative_units(np.where(sample.deviations > 0, sample.deviations, process.space.units))
    if training.is_whole and len(teacher.pool) == len(sample) and not len(sample.slopes.Y):
        task = LeastSquares.on_rows(dictionary, start, units, sample)
    else:
        source = training.source(teacher.transforms, plan.verbose)
        with blas_threads(cpu_quota()):
            task = LeastSquares.on_summary(dictionary, start, units, source, process)
    ridge, rule = np.full(len(dictionary.sizes), options.alpha or 0.0), None
    if plan.noise == 0:
        ridge, rule = 0 * ridge, Interpolation()
        options = replace(options, criterion="err", regularization=0.0)
    return task.selected(
        options, rule, None if plan.is_graded else ridge, plan.device, plan.verbose
    )


def bias(teacher: Teacher, fitted: Array, values: Values) -> Array:
    """The constant (outputs,) to take from the `fitted` values, between the teacher's transforms,
    so that they have the mean of the `values` in the user's units.

    It is zero where the two means are within two standard errors already.
    """
    transforms, shares = teacher.transforms, values.weights / values.weights.sum()
    residuals = transforms.back(fitted) - values.Y
    pulls = residuals / (np.abs(residuals).max(axis=0) + 1e-300) * shares[:, None]
    is_biased = np.abs(pulls.sum(axis=0)) > 2 * np.linalg.norm(pulls, axis=0)
    offsets = np.zeros(len(is_biased))
    for _ in range(_NEWTON_STEPS):
        gap = shares @ (transforms.back(fitted - offsets) - values.Y)
        offsets += is_biased * gap / (shares @ transforms.slopes_back(fitted - offsets))
    return offsets


def _unbiased(terms: Terms, teacher: Teacher, training: Training, plan: Plan) -> Terms:
    if not plan.has_constant:
        return terms
    values = training.sample.values
    return terms.shifted(-bias(teacher, terms.network(teacher.sample.X)[values.point], values))


def _on_every_row(student: Student, training: Training, plan: Plan) -> Student:
    """Moved nodes, with their weights corrected by least squares on all of very many rows.

    Those show more than a teacher's pool can express. It is done only where the squared error of
    the values is the yardstick's own loss, and the values are all that the teacher saw. It is
    undone if the yardstick finds it clearly worse.
    """
    terms, teacher = student.terms, student.teacher
    nodes, process = terms.dictionary.nodes, teacher.posterior.process
    is_plain = not (plan.classes or teacher.transforms.targets or len(teacher.sample.slopes.Y))
    if training.is_whole or nodes.plain.widths is None or not is_plain:
        return student
    noise, units = float(teacher.noise.mean()), process.space.units
    summarizer = Summarizer(nodes, terms.network, units, 0.0, noise)
    with blas_threads(cpu_quota()):
        summary = training.source(teacher.transforms, plan.verbose)(summarizer, Summary.merged)
    # As if each correction were about as large as the targets.
    corrections, _ = penalized_solution(summary, np.diag(noise * terms.dictionary.sizes**2))
    terms = replace(terms, weights=terms.weights + (corrections * units).T)
    corrected = replace(student, terms=terms)
    return corrected if corrected.risk < student.risk + _UNSEEN else student


def _compressed(match: Match, itself: Terms | None, training: Training, plan: Plan) -> Student:
    """The first compression whose held-out error is near the teacher's, or else the best."""
    teacher, students = match.teacher, []
    for terms in compressions(match, plan, itself):
        terms = terms if terms is itself else _unbiased(terms, teacher, training, plan)
        students.append(Student(teacher, terms, training.count, False))
        if students[-1].risk <= teacher.risk + _MOST_LOSS:
            break
    return _on_every_row(min(students, key=attrgetter("risk")), training, plan)


def _with_layer(free: Student, priors: Priors, layer: Layer) -> Student:
    """A `free` student, plus an interpolant of its errors at the known points."""
    assert priors.known is not None
    plain, sizes = free.terms.dictionary.nodes.plain, free.terms.dictionary.sizes
    priors = replace(priors, known=replace(priors.known, layer=layer))
    dictionary = Dictionary(*priors.wrap(plain, sizes, free.judged.X, free.judged.Y))
    return replace(free, terms=replace(free.terms, dictionary=dictionary))


def _is_harmless(layered: Student, free: Student, priors: Priors) -> bool:
    """Whether a layer leaves the fit at the rows as it was, beside its own error. One from outside
    the box of a monotone fit must not turn the slopes in there either."""
    teacher, prior = free.teacher, free.monotonic
    moves = np.square((layered.fitted - free.fitted) / teacher.posterior.process.space.units)
    if (moves.mean(axis=0) > _SMALL_MOVE * teacher.excess).any():
        return False
    if prior is None:
        return True
    network = between_maps(layered.terms, teacher, priors)
    points = network.inputs_of(network.offset.points)
    is_in_box = (points.clip(*prior.box) == points).all(axis=1).any()
    return bool(is_in_box) or not len(prior.breaches(network))


def _meeting_the_boundary(free: Student, priors: Priors) -> Student:
    """With the widest layer that is harmless.

    If none that holds between the known points does, the last has a rival that is only spikes.
    """
    assert priors.known is not None
    process, boundary = free.teacher.posterior.process, priors.known.boundary
    unsummed = free.terms.dictionary.nodes.plain.combine(free.terms.weights)
    misses = boundary.values / priors.symmetry.order - unsummed(boundary.points)
    layers = layer_widths(boundary.points, process.spread, process.space.scales)
    for widths in layers:
        joined = _with_layer(free, priors, Layer(widths, misses))
        if _is_harmless(joined, free, priors):
            return joined
    spikes = replace(_with_layer(free, priors, Layer(layers[-1] * _SPIKE, misses)), sags=True)
    return min(joined, spikes, key=attrgetter("risk"))


def _made_monotone(student: Student, match: Match, training: Training, plan: Plan) -> Student:
    if plan.priors.monotonic is None:
        return student
    teacher, terms, limit = student.teacher, student.terms, plan.options.limit
    prior, room = monotonic_prior(plan.priors, training), limit and limit - len(terms.centers)
    terms = monotone(terms, prior, between_maps(terms, teacher, plan.priors), match, room)
    return replace(student, terms=_unbiased(terms, teacher, training, plan), monotonic=prior)


def student_of(
    teacher: Teacher, training: Training, plan: Plan, rng: np.random.Generator
) -> Student:
    process, sample, options = teacher.posterior.process, teacher.sample, plan.options
    priors, is_on_targets = _mapped_priors(plan.priors, teacher), options.alpha is not None
    built_in = priors if teacher.transforms.has_boundary else replace(priors, known=None)
    dictionary = Dictionary.of(process, plan.kernel, teacher.pool, built_in, sample)
    match = Match(teacher, dictionary, training.count + len(sample.slopes.Y), rng)
    itself = None if is_on_targets else uncompressed(teacher, plan, built_in)
    # Where the teacher's own nodes are not wanted, only selection on the targets meets every row.
    if is_on_targets or (plan.noise == 0 and not options.limit and itself is None):
        terms = _on_targets(dictionary, teacher, training, plan)
        student = Student(teacher, terms, training.count, is_on_targets and plan.noise != 0)
    else:
        student = _compressed(match, itself, training, plan)

    terms = student.terms
    is_free = not (terms.is_cut_short or plan.is_graded or len(sample.slopes.Y))
    if plan.spread is not None and is_free:
        folded, kernel = priors.symmetry.fold_sample(sample), dictionary.nodes.plain.kernel
        refuse_unusable_spread(folded, terms.network(folded.X), plan.spread, kernel)
    student = _made_monotone(student, match, training, plan)
    if not teacher.transforms.has_boundary:  # a layer may bend the slopes that it reaches
        student = _made_monotone(_meeting_the_boundary(student, priors), match, training, plan)
    if priors.known is not None:
        student = replace(student, miss=priors.known.miss(student.terms.network, sample.Y))
    return student
