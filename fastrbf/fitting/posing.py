"""The least-squares problem that selection solves: on the rows, or on a summary of them.

A greedy search fits whatever it is given, and among thousands of candidates some fit the noise.
Given the Gaussian process's mean as targets, it can only approach that, and stops when near enough.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.blas import blas_threads
from .._runtime.progress import progress
from .._runtime.threads import cpu_quota
from .._runtime.types import Array
from ..cuda import screen_on
from ..data.sample import STEEP
from ..gp import Posterior, Process, confined_weights
from ..priors.boundary import Boundary
from ..priors.known import known_values
from ..priors.symmetry import SymmetricNodes
from ..selection.problem import Options, Problem
from ..selection.stopping import DENOISED_TRUST, Denoised, Interpolation, StoppingRule, rule_for
from .candidates import Dictionary, posterior, weight_penalty
from .hypotheses import BLOCK
from .sampling import Data
from .sanity import reach_of
from .settings import Settings
from .slope_rows import with_slopes
from .summary import GRAM_NOISE, Summarizer
from .teacher import Teacher
from .tuning import Tuning

_MOST_DENOISED = 6000  # rows; the cost is cubic
_MOST_INTERPOLATED = 1500
_MOST_RETRIES = 8
_THREADED = 1500  # rows from which a factorisation gains from BLAS's threads
_RIDGE = 1e-6  # `alpha="auto"`, as a share of the noise ratio: it only keeps the weights bounded


class Posed(NamedTuple):
    """The problem's targets are what `Dictionary.baseline(start)` leaves, over `units` (outputs,).
    `unit` is that of the criterion. `rule` says when to stop."""

    problem: Problem
    start: Array
    units: Array
    unit: float
    options: Options
    rule: StoppingRule
    teacher: Teacher | None


def interpolates(data: Data, tuning: Tuning, settings: Settings) -> bool:
    """Whether the model must pass through the rows. With many, it need only be as near to them as
    it is to the truth between them."""
    is_found = (
        tuning.is_exact and len(data.sample) <= _MOST_INTERPOLATED and settings.refine is None
    )
    is_free = settings.options.alpha is None and not settings.options.n_terms
    if tuning.slopes is not None:  # with more rows than candidates, fewer terms will do as well
        return tuning.is_exact and is_free and tuning.slopes.held_out is not None
    return settings.noise == 0 or (is_free and is_found and not data.streamed)


def _slopes(teacher: Teacher, tuning: Tuning, dictionary: Dictionary) -> Array:
    """The teacher's trend, as weights (outputs, affine terms) with none on the intercept."""
    weights, affine = (
        np.zeros((len(teacher.errors), len(dictionary.inputs))),
        dictionary.nodes.plain.affine,
    )
    terms = np.flatnonzero(dictionary.inputs >= 0)
    columns = 1 + dictionary.inputs[terms]
    for network, group in zip(teacher.networks, tuning.groups, strict=True):
        weights[np.ix_(group, terms)] = network.affine[:, columns] / affine[terms, columns]
    return weights


def _sound_posterior(
    data: Data,
    process: Process,
    outputs: Array,
    known: Boundary | None,
    interpolate: bool,
    settings: Settings,
) -> Posterior:
    """Rows that the tuning never saw together can make a process worse than the targets' mean. Its
    noise is then raised until it is not."""
    variance = np.square(data.sample.deviations[outputs])
    for _ in range(_MOST_RETRIES):
        found = posterior(
            data.sample, data.seen, process, outputs, settings.symmetry, known, interpolate
        )
        errors = found.counts @ found.errors**2 / len(found.counts)
        is_fixed = interpolate or settings.noise is not None or process.noise > 0.1
        if (
            is_fixed
            or len(data.sample) <= BLOCK
            or not (errors > 1.5 * variance)[variance > 0].any()
        ):
            break
        process = replace(process, noise=100 * process.noise)
    return found


def _on_rows(
    data: Data, tuning: Tuning, dictionary: Dictionary, settings: Settings, level: Array
) -> tuple[Problem, Teacher | None]:
    sample, seen, known = data.sample, data.seen, known_values(data.priors)
    X, Y, teacher = sample.X[seen.point], seen.Y.copy(), None
    size = len(sample) + (0 if known is None else len(known.points))
    if (
        settings.options.alpha is None
        and (len(X) > 2 or settings.noise == 0)
        and size <= _MOST_DENOISED
    ):
        known = known and replace(known, values=known.values / data.magnitudes)
        teacher = Teacher(
            [], np.empty(Y.shape[1]), np.empty(Y.shape[1]), held_out := np.empty((2, *Y.shape))
        )
        for process, group in zip(tuning.processes, tuning.groups, strict=True):
            with blas_threads(1 if size < _THREADED else cpu_quota()):
                found = _sound_posterior(
                    data, process, group, known, interpolates(data, tuning, settings), settings
                )
            squares = found.errors**2 * found.counts[:, None]
            teacher.networks.append(found.network)
            teacher.errors[group] = squares.mean(axis=0)
            teacher.excess[group] = (1 - found.eta) @ squares / len(X)
            held_out[..., group] = found.errors, found.errors * (1 - found.eta)[:, None]
            if not interpolates(data, tuning, settings):
                Y[:, group] = found.mean
    roots = np.sqrt(seen.weights)
    with blas_threads(1):
        columns, baseline = dictionary.nodes.at(X).times(roots), dictionary.baseline(level)
    targets = (Y - baseline(X) / data.magnitudes) * roots[:, None]
    # Leaving out a row that outweighs the rest would leave nothing to judge by but its error.
    left_in = np.clip(seen.weights / np.quantile(seen.weights, 0.9) / STEEP - 1, 0, 1)
    left_in += 0.0 if teacher is None else DENOISED_TRUST
    return Problem(columns, len(dictionary.sizes), targets.T, None, left_in=left_in), teacher


def _on_summary(
    data: Data, tuning: Tuning, dictionary: Dictionary, settings: Settings, level: Array
) -> tuple[Problem, Teacher | None]:
    count, denoise, rows = len(dictionary.sizes), settings.options.alpha is None, data.rows
    heavy = max(rows.heaviest() / data.typical / len(rows), np.quantile(data.seen.weights, 0.9))
    gram = denoise and min(p.noise for p in tuning.processes) >= GRAM_NOISE * heavy
    with blas_threads(1):
        baseline = dictionary.baseline(level)
    box = reach_of(data.drawn.X, dictionary.nodes.plain.kernel)
    summarize = Summarizer(
        dictionary.nodes, count, baseline, data.magnitudes, gram, data.typical, data.maps, box
    )
    with (
        blas_threads(cpu_quota()),
        progress(settings.verbose, "summarising", "block", rows.blocks) as tick,
    ):
        R, products, observations = summarize(rows, tick)
        targets, teacher = R[:, count:].copy(), None
        if denoise:
            teacher = Teacher([], np.empty(targets.shape[1]), np.empty(targets.shape[1]), None)
            for owner, (process, group) in enumerate(
                zip(tuning.processes, tuning.groups, strict=True)
            ):
                which = np.flatnonzero(np.isin(dictionary.owners, (-1, owner)))
                own = slice(count) if len(which) == count else which
                nodes, design = dictionary.nodes.take(which), R[:, own]
                penalty = weight_penalty(
                    nodes.plain, dictionary.sizes[which], process, settings.symmetry
                )
                weights, freedom = confined_weights(
                    design,
                    targets[:, group],
                    penalty,
                    None if products is None else products[own][:, own],
                )
                fitted = np.einsum("nt,to->no", design, weights)
                noise = np.square(targets[:, group] - fitted).sum(axis=0) / max(
                    observations - freedom, 1
                )
                teacher.excess[group] = noise * min(freedom / max(observations - freedom, 1), 1e3)
                teacher.errors[group] = noise + teacher.excess[group]
                weights[: level.shape[1]] += (level / data.magnitudes[:, None])[group].T
                plain = dictionary.nodes.plain.take(which)
                teacher.networks.append(SymmetricNodes(plain, settings.symmetry).combine(weights.T))
                targets[:, group] = fitted
    columns = doubles(R[:, :count].T).__getitem__
    return Problem(columns, count, targets.T, None, observations=observations), teacher


def posed(data: Data, tuning: Tuning, dictionary: Dictionary, settings: Settings) -> Posed:
    sizes, alpha, magnitudes = dictionary.sizes, settings.options.alpha, data.magnitudes
    start = np.outer(data.sample.level * magnitudes, dictionary.inputs < 0)
    pose = with_slopes if tuning.slopes else _on_summary if data.streamed else _on_rows
    problem, teacher = pose(data, tuning, dictionary, settings, start)
    least_noise = min(process.noise for process in tuning.processes)
    ridge = _RIDGE * least_noise * sizes**2 if alpha is None else np.full(len(sizes), alpha)
    targets = problem.targets
    if teacher is not None and settings.linear is None and (dictionary.inputs >= 0).any():
        # The model takes the teacher's trend as it is, and so extrapolates as the teacher does.
        slopes = _slopes(teacher, tuning, dictionary)
        targets = targets - slopes @ problem.columns(np.arange(len(dictionary.inputs)))
        start = start + slopes * magnitudes[:, None]
        ridge[np.flatnonzero(dictionary.inputs >= 0)] = 1e200

    # Outputs count alike by their variances or, if they were tuned apart, by their errors.
    deviations = data.sample.deviations
    largest = np.argmax(deviations * magnitudes)
    if teacher is not None and len(tuning.groups) > 1:
        deviations = np.sqrt(teacher.errors) * (deviations > 0)
    units = np.where(deviations > 0, deviations / (deviations[largest] or 1.0), 1.0)
    problem = replace(
        problem,
        targets=targets / units[:, None],
        ridge=None if settings.graded else ridge,
        sizes=sizes * (0.0 if settings.graded else np.sqrt(problem.observations or problem.rows)),
        forced=dictionary.forced,
        screen=screen_on(settings.device, settings.options),
    )
    options, unit = settings.options, float(magnitudes[largest])
    if options.beta:
        options = replace(options, beta=options.beta / unit / unit)
    rule = rule_for(options, problem)
    if interpolates(data, tuning, settings):
        problem = replace(problem, ridge=np.where(ridge > 1e100, ridge, 0.0))
        options, rule = replace(options, criterion="err", regularization=0.0), Interpolation()
    elif teacher is not None:
        rule = Denoised(rule, float((teacher.errors / units**2).sum()))
    return Posed(problem, start, units * magnitudes, unit, options, rule, teacher)
