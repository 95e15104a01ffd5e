"""Which outputs are fitted together. Each set has a process, transforms and nodes of its own."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._inputs.options import integer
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


def sets_known_alike(Y: Array) -> list[Array]:
    """The outputs, in sets that are NaN at the same rows of `Y`."""
    is_unknown = np.isnan(Y)
    if not is_unknown.any():
        return [np.arange(Y.shape[1])]
    return _equal_rows(np.packbits(is_unknown.T, axis=1))


def refuse_unknown_outputs(Y: Array) -> None:
    if len(empty := np.flatnonzero(np.isnan(Y).all(axis=0))):
        raise ValueError(
            f"`y` is NaN for output {empty[0]} in all of the {len(Y):,} rows that were read. Drop "
            "that output, or give it a value in some: gradients alone leave its level open."
        )


def _equal_rows(keys: Array) -> list[Array]:
    """The numbers of the rows, in sets that have equal `keys`."""
    sets = np.unique(keys, axis=0, return_inverse=True)[1]
    return [np.flatnonzero(sets == k) for k in np.unique(sets)]


def shared_limits(parameters: dict[str, Any], sets: int) -> list[dict[str, int]]:
    """For each of so many `sets` of outputs, its even share of `n_terms` and `max_terms`."""
    given = {
        name: integer(parameters[name], name, 1)
        for name in ("n_terms", "max_terms")
        if parameters[name] is not None
    }
    for name, limit in given.items():
        if limit < sets:
            raise ValueError(
                f"`{name}` is {limit}, but the outputs are known at {sets} different sets of rows, "
                "and each of those needs terms of its own. Raise it."
            )
    return [{name: (limit + k) // sets for name, limit in given.items()} for k in range(sets)]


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
    return [outputs[own] for own in _equal_rows(keys)]
