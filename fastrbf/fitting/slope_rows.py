"""The least-squares problem of values and slopes together."""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.factorizations import stacked_factor
from .._runtime.progress import progress
from .._runtime.types import Array
from ..data.rows import Drawn
from ..gp import confined_weights
from ..network.network import Network
from ..selection.problem import Problem
from .candidates import Dictionary, weight_penalty
from .matching import matching_points
from .measured import measured, patterns
from .sampling import Data
from .settings import Settings
from .summary import Summarizer
from .teacher import Teacher
from .tuning import SlopeTuning, Tuning


def _slope_rows(
    data: Data, dictionary: Dictionary, baseline: Network, group: Array, drawn: Drawn
) -> Array:
    """The triangle of these rows' slopes, of those that any output in the `group` has."""
    seen, size = measured(drawn, data, data.maps), len(dictionary.sizes) + len(data.magnitudes)
    which = np.flatnonzero(~seen.is_value & ~np.isnan(seen.targets[:, group]).all(axis=1))
    R = np.zeros((size, size), order="F")
    for some in np.array_split(which, 1 + len(which) * size // 2**22)[: len(which)]:
        Z, U, _, targets, weights, _ = seen.take(some)
        targets = targets - np.einsum("nok,nk->no", baseline.gradient(Z), U) / data.magnitudes
        piece = np.vstack([dictionary.nodes.slopes(Z, U), np.nan_to_num(targets.T)])
        R = stacked_factor(R, (piece * np.sqrt(weights)).T, triangular=False)
    return R


def with_slopes(
    data: Data, tuning: Tuning, dictionary: Dictionary, settings: Settings, level: Array
) -> tuple[Problem, Teacher | None]:
    """Slopes are further rows of the summary. An output takes the teacher's slope wherever another
    has one that it lacks."""
    rows, count, (process,) = data.rows, len(dictionary.sizes), tuning.processes
    gradients, (weight, held_out) = cast(Array, rows.gradients), cast(SlopeTuning, tuning.slopes)
    baseline, outputs = dictionary.baseline(level), np.arange(len(data.magnitudes))
    summarize = Summarizer(
        dictionary.nodes, count, baseline, data.magnitudes, False, data.typical, data.maps, None
    )

    def merged(a: Array, b: Array) -> Array:
        return stacked_factor(a.copy("F"), b.copy("F"))

    def summary(group: Array) -> Array:
        local = replace(data, rows=replace(rows, X=None, Y=None, weights=None))
        leaf = partial(_slope_rows, local, dictionary, baseline, group)
        return rows.reduce(leaf, merged, lambda: None)

    with progress(settings.verbose, "summarising", "block", rows.blocks) as tick:
        of_values, _, values = summarize(rows, tick)
    of_slopes, groups = summary(outputs), patterns(gradients)
    R = merged(of_values, weight**0.5 * of_slopes)
    penalty = weight_penalty(dictionary.nodes.plain, dictionary.sizes, process, settings.symmetry)
    weights, (errors, excess) = np.empty((count, len(outputs))), np.empty((2, len(outputs)))
    for group in groups:
        own = R if len(groups) == 1 else merged(of_values, weight**0.5 * summary(group))
        design, targets = own[:, :count], own[:, count + group]
        weights[:, group], freedom = confined_weights(design, targets, penalty, None)
        left = max(values + np.count_nonzero(~np.isnan(gradients[:, group[0]])) - freedom, 1)
        noise = np.square(targets - design @ weights[:, group]).sum(axis=0) / left
        excess[group] = noise * min(freedom / left, 1e3)
        errors[group] = noise + excess[group]
    if held_out is not None:
        errors, excess = np.square(held_out[0]).mean(axis=0), held_out.prod(axis=0).mean(axis=0)
    denoise = settings.options.alpha is None
    observations = values + int(np.count_nonzero(~np.isnan(gradients).all(axis=1)))
    is_whole = (
        tuning.is_exact
        and held_out is not None
        and not (settings.options.n_terms or settings.options.max_terms)
    )
    if denoise and not is_whole:  # the teacher's values are what counts, and between few rows too
        R = merged(of_values, min(weight, 1.0) ** 0.5 * of_slopes)
        X, shares, seen = matching_points(data, tuning.rare, process.spread, settings.rng)
        if len(X := X[len(seen) :]):
            roots = np.sqrt(shares[len(seen) :] * values / len(X))
            design = np.pad(
                dictionary.nodes.at(X).times(roots)(slice(None)), ((0, len(outputs)), (0, 0))
            )
            R, observations = stacked_factor(R, design.T, False), observations + len(X)
    targets = R[:, :count] @ weights if denoise or len(groups) > 1 else R[:, count:]
    problem = Problem(
        doubles(R[:, :count].T).__getitem__, count, targets.T, None, observations=observations
    )
    mean = dictionary.nodes.plain.combine(weights.T)
    return problem, Teacher([mean], errors, excess, held_out, weights.T) if denoise else None
