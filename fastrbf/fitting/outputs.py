"""Which outputs are fitted together. Each set has a process, transforms and nodes of its own."""

from dataclasses import replace

import numpy as np

from .._runtime.types import Array
from ..data.sample import Sample
from .outliers import held_out_errors
from .plan import Plan
from .rivals import mean_gradients
from .search import pilot
from .training import Training

MOST_ALONE = 16  # outputs; the cost of a fit is in proportion to the sets
_LEAST_ERROR, _LEAST_CHANGE = 1e-3, 0.2  # smaller ones count as equal
_FEW = 400  # points from which it is judged how hard each output is to predict


def _traits(sample: Sample, plan: Plan, rng: np.random.Generator) -> Array:
    """For each output, under one process for all: the logs of its typical held-out error, and of
    its change over each input's scale. Both are shares of its own size."""
    plain = pilot(plan, sample, rng)
    space = plain.process.space
    errors = held_out_errors(plain.process, plain.transforms(sample)).errors
    sizes = np.maximum(np.median(np.abs(errors), axis=0) / space.units, _LEAST_ERROR)
    slopes = mean_gradients(plain, sample).reshape(-1, len(sizes), len(space.scales))
    changes = np.sqrt(np.square(slopes * space.scales).mean(axis=0))
    return np.log(np.column_stack([sizes, np.fmax(changes, _LEAST_CHANGE)]))


def output_sets(training: Training, plan: Plan, rng: np.random.Generator) -> list[Array]:
    """Each of a few outputs is alone, so that no other can hurt it.

    Many outputs are usually the cells of one field. Those that are about as hard to predict, vary
    about as fast along each input, and lack the same gradients are fitted together.
    """
    outputs = training.reader.outputs
    if len(outputs) <= MOST_ALONE:
        return list(outputs[:, None])
    few = training.sample.take(training.sample.some(_FEW, rng)).without_slopes()
    traits = _traits(plan.priors.symmetry.fold_sample(few), replace(plan, kernel=None), rng)
    # Farthest-point clustering (Gonzalez 1985), until all are within a factor of e of their leader.
    labels, distances = np.zeros(len(outputs), np.intp), np.abs(traits - traits[0]).max(axis=1)
    for label in range(1, MOST_ALONE):
        if distances.max() > 1:
            new = np.abs(traits - traits[distances.argmax()]).max(axis=1)
            labels[new < distances], distances = label, np.minimum(new, distances)
    unknown = np.isnan(training.drawn.gradients).swapaxes(0, 1).reshape(len(outputs), -1)
    keys = np.column_stack([labels, np.packbits(unknown, axis=1)])
    sets = np.unique(keys, axis=0, return_inverse=True)[1]
    return [outputs[sets == k] for k in np.unique(sets)]
