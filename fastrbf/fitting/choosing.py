"""Running the selection, and reading the terms and their weights from it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._runtime.factorizations import stacked_factor
from .._runtime.progress import progress
from .._runtime.types import Array
from ..network.nodes import Nodes
from ..priors.known import known_values
from ..selection.evidence import select
from ..selection.result import Selection
from ..selection.stopping import Interpolation
from .candidates import Dictionary
from .posing import Posed
from .sampling import Data
from .settings import Settings

_STRAIGHT = 1e-5  # of the targets' deviation: nodes that add less only correct the trend


class Chosen(NamedTuple):
    """The model's terms, with their `sizes` as in `Dictionary`, and their `weights` (outputs,
    terms). `selection` and `order` are as in `Model`. If the search saw the rows as they are, then
    `factor.T @ factor` is the terms' penalised Gram matrix, and otherwise it is None."""

    nodes: Nodes
    sizes: Array
    weights: Array
    factor: Array | None
    selection: Selection
    order: Array


def chosen(task: Posed, dictionary: Dictionary, settings: Settings) -> Chosen:
    unit, forced = task.unit, dictionary.forced
    with progress(settings.verbose, "selecting", "term") as tick:

        def on_term(criterion: float) -> None:
            tick(f"criterion {criterion * unit * unit:.4g}")

        problem = replace(task.problem, on_term=on_term if settings.verbose else None)
        found = select(problem, task.options, task.rule)

    started = np.flatnonzero(task.start.any(axis=0))
    which = np.union1d(found.indices, np.union1d(started, np.arange(forced)))
    order = np.searchsorted(which, found.indices)
    weights = np.zeros((len(task.units), len(which)))
    weights[:, order] = (found.coef * task.units).T
    weights[:, np.searchsorted(which, started)] += task.start[:, started]
    factor = np.zeros((len(order), len(which)), order="F")
    factor[:, order] = found.factor

    steps = slice(int((found.indices < forced).sum()), None)  # the intercept is no step
    with np.errstate(over="ignore"):
        shown = replace(
            found,
            indices=dictionary.numbers[found.indices[steps]],
            coef=weights.T[order[steps]],
            lambdas=found.lambdas[steps],
            path=found.path[steps] * unit * unit,
            lookahead=found.lookahead * unit * unit,
            factor=found.factor[steps, steps],
        )
    has_all = not (dictionary.inputs[started] >= 0).any()
    nodes, sizes = dictionary.nodes.take(which), dictionary.sizes[which]
    return Chosen(nodes, sizes, weights, factor if has_all else None, shown, order[steps])


def criterion_path(root: Array, weights: Array, last: float, unit: float) -> Array:
    """The squared error after each term, were the terms fitted in turn, given the `last`.

    `root` is the triangle of their design, and `weights` is (terms, outputs).
    """
    explained = np.square(root @ weights).sum(axis=1)
    with np.errstate(over="ignore"):
        return (last + explained[::-1].cumsum()[::-1] - explained) * unit * unit


def unsearched(
    nodes: Nodes,
    sizes: Array,
    weights: Array,
    numbers: Array,
    root: Array,
    path: Array,
    criterion: str,
    reason: str,
) -> Chosen:
    """Terms whose weights no one search gave. The radial ones came from the rows `numbers`."""
    order = np.arange(len(nodes.plain.affine), len(sizes))
    selection = Selection(
        indices=numbers,
        coef=weights.T[order],
        lambdas=np.zeros(len(order)),
        criterion=criterion,
        path=path[order],
        lookahead=np.empty(0),
        stop_reason=reason,
        factor=root[np.ix_(order, order)],
    )
    return Chosen(nodes, sizes, weights, None, selection, order)


def kriged(data: Data, task: Posed, dictionary: Dictionary, settings: Settings) -> Chosen | None:
    """The process's own mean, with a node at every point; None where the dictionary cannot give it.

    Between noise-free rows it is up to 30 times nearer the truth than a subset of its nodes that
    meets them as closely.
    """
    teacher, plain, sample = task.teacher, dictionary.nodes.plain, data.sample
    if (
        teacher is None
        or len(teacher.networks) > 1
        or task.options.max_terms
        or task.options.n_terms
    ):
        return None
    mean, affine = teacher.networks[0], len(plain.affine)
    is_plain = (
        settings.intercept
        and known_values(data.priors) is None
        and mean.nodes.kernel is plain.kernel
    )
    if not (is_plain and np.array_equal(mean.nodes.points, plain.centers)):
        return None
    curved = mean.nodes.centers().evaluate(sample.X, mean.nodes.weights)
    if (np.ptp(curved, axis=0) <= _STRAIGHT * sample.deviations).all():
        return None
    weights = np.hstack(
        [
            mean.affine @ np.linalg.pinv(np.sign(plain.affine)) / plain.affine.sum(axis=1),
            mean.nodes.weights,
        ]
    )
    design = dictionary.nodes.at(sample.X)(slice(None)).T
    root = stacked_factor(
        np.asfortranarray(1e-10 * np.eye(len(weights.T))), np.asfortranarray(design), False
    )
    weights *= data.magnitudes[:, None]
    path = criterion_path(root, (weights / task.units[:, None]).T, 0.0, task.unit)
    return unsearched(
        dictionary.nodes,
        dictionary.sizes,
        weights,
        dictionary.numbers[affine:],
        root,
        path,
        "err",
        "exact",
    )


def whole_teacher(data: Data, task: Posed, dictionary: Dictionary) -> Chosen | None:
    """As `kriged`, for noise-free values and slopes: the teacher on every candidate."""
    teacher, options, affine = task.teacher, task.options, len(dictionary.inputs)
    is_free = isinstance(task.rule, Interpolation) and not (options.max_terms or options.n_terms)
    if teacher is None or teacher.weights is None or not is_free:
        return None
    root = task.problem.columns(slice(None)).T[: len(dictionary.sizes)]
    weights = teacher.weights * data.magnitudes[:, None]
    path = criterion_path(root, (weights / task.units[:, None]).T, 0.0, task.unit)
    weights[:, :affine] += task.start
    numbers = dictionary.numbers[affine:]
    return unsearched(
        dictionary.nodes, dictionary.sizes, weights, numbers, root, path, "err", "exact"
    )
