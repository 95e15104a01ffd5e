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
from ..gp import Process, denoised_rows, denoised_summary
from ..network.nodes import PlainNodes
from ..priors.known import known_values
from ..selection.problem import Problem
from ..selection.stopping import DENOISED_TRUST
from .candidates import Dictionary, affine_terms, weight_penalty
from .sampling import Data
from .settings import Settings
from .summary import GRAM_NOISE, Summarizer

_MOST_DENOISED = 6000  # rows; the cost is cubic
_THREADED = 1500  # rows from which a factorisation gains from BLAS's threads
_RIDGE = 1e-6  # `alpha="auto"`, as a share of the noise ratio: it only keeps the weights bounded


class Posed(NamedTuple):
    """The problem's targets are what the baseline leaves, over `units` (outputs,), which gives the
    outputs equal variances. `unit` is that of the output that varies most, and of the criterion.
    `noise` is the mean square that denoising took out, or None."""

    problem: Problem
    units: Array
    unit: float
    noise: float | None


def _on_rows(
    data: Data, process: Process, dictionary: Dictionary, settings: Settings, units: Array
) -> tuple[Problem, float | None]:
    sample, seen, known = data.sample, data.seen, known_values(data.priors)
    X, Y, noise = sample.X[seen.point], seen.Y, None
    size = len(sample) + (0 if known is None else len(known.points))
    if settings.options.alpha is None and len(X) > 2 and size <= _MOST_DENOISED:
        affine, middle, _ = affine_terms(sample.X, settings.symmetry, True, settings.linear)
        plain = PlainNodes(affine, middle, sample.X, process.spread, process.kernel)
        known = known and replace(known, values=known.values / data.magnitudes)
        with blas_threads(1 if size < _THREADED else cpu_quota()):
            Y, errors = denoised_rows(sample, seen, plain, settings.symmetry, known, process.noise)
        noise = float(np.square(errors * (data.magnitudes / units)).sum()) / len(Y)
    roots = np.sqrt(seen.weights)
    with blas_threads(1):
        columns, baseline = dictionary.nodes.at(X).times(roots), dictionary.baseline()
    targets = (Y * data.magnitudes - baseline(X)) / units * roots[:, None]
    # Leaving out a row that outweighs the rest would leave nothing to judge by but its error.
    left_in = np.clip(seen.weights / np.quantile(seen.weights, 0.9) / STEEP - 1, 0, 1)
    left_in += 0.0 if noise is None else DENOISED_TRUST
    return Problem(columns, len(dictionary.sizes), targets.T, None, left_in=left_in), noise


def _on_summary(
    data: Data, process: Process, dictionary: Dictionary, settings: Settings, units: Array
) -> tuple[Problem, float | None]:
    count, denoise, rows = len(dictionary.sizes), settings.options.alpha is None, data.rows
    heavy = max(rows.heaviest() / data.typical / len(rows), np.quantile(data.seen.weights, 0.9))
    gram = denoise and process.noise >= GRAM_NOISE * heavy
    with blas_threads(1):
        baseline = dictionary.baseline()
    summarize = Summarizer(dictionary.nodes, count, baseline, units, gram, data.typical)
    with blas_threads(cpu_quota()):
        with progress(settings.verbose, "summarising", "block", rows.blocks) as tick:
            R, observations = summarize(rows, tick)
        targets, noise = R[:, count:], None
        if denoise:
            penalty = weight_penalty(dictionary, np.arange(count), process, settings.symmetry)
            targets, noise = denoised_summary(R, penalty, observations)
    columns = doubles(R[:, :count].T).__getitem__
    return Problem(columns, count, targets.T, None, observations=observations), noise


def posed(data: Data, process: Process, dictionary: Dictionary, settings: Settings) -> Posed:
    deviations, sizes, alpha = data.sample.deviations, dictionary.sizes, settings.options.alpha
    largest = np.argmax(deviations * data.magnitudes)
    units = np.where(deviations > 0, deviations / (deviations[largest] or 1.0), 1.0)
    units *= data.magnitudes
    pose = _on_summary if data.streamed else _on_rows
    problem, noise = pose(data, process, dictionary, settings, units)
    ridge = _RIDGE * process.noise * sizes**2 if alpha is None else np.full(len(sizes), alpha)
    problem = replace(
        problem,
        ridge=None if settings.graded else ridge,
        sizes=sizes * (0.0 if settings.graded else np.sqrt(problem.observations or problem.rows)),
        forced=dictionary.forced,
        screen=screen_on(settings.device, settings.options),
    )
    return Posed(problem, units, float(data.magnitudes[largest]), noise)
