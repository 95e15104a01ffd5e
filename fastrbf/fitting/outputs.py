"""Which outputs are fitted together. Each set has a process, transforms and nodes of its own."""

import numpy as np

from .._runtime.types import Array
from .outliers import held_out_errors
from .plan import Plan
from .search import pilot
from .training import Training

_MOST_ALONE = 16  # outputs; the cost of a fit is in proportion to the sets
_FEW = 400  # points from which it is judged how hard each output is to predict


def output_sets(training: Training, plan: Plan, rng: np.random.Generator) -> list[Array]:
    """Each of a few outputs is alone, so that no other can hurt it.

    Many outputs are usually the cells of one field. Those whose held-out errors are within a factor
    of e, as shares of their own sizes, and which lack the same gradients, are fitted together.
    """
    outputs = training.reader.outputs
    if len(outputs) <= _MOST_ALONE:
        return list(outputs[:, None])
    few = training.sample.take(training.sample.some(_FEW, rng)).without_slopes()
    few = plan.priors.symmetry.fold_sample(few)
    plain = pilot(plan, few, rng)
    found = held_out_errors(plain.process, plain.transforms(few), np.zeros(len(few.values.Y), bool))
    sizes = np.median(np.abs(found.errors), axis=0) / plain.process.space.units
    bins = np.floor(np.log(np.maximum(sizes / (sizes.max() + 1e-300), 1e-3)) - 1e-9)
    unknown = np.isnan(training.drawn.gradients).swapaxes(0, 1).reshape(len(outputs), -1)
    keys = np.column_stack([bins, np.packbits(unknown, axis=1)])
    labels = np.unique(keys, axis=0, return_inverse=True)[1]
    groups = [outputs[labels == label] for label in np.unique(labels)]
    # The hardest may be so only because the others' widths do not suit them.
    hardest = outputs[np.argsort(-sizes)[: max(_MOST_ALONE - len(groups), 0)]]
    hardest = hardest[sizes[hardest] > 2 * np.median(sizes)]
    rest = [np.setdiff1d(group, hardest) for group in groups]
    return [*hardest[:, None], *filter(len, rest)]
