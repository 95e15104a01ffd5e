"""A small model: a few nodes, moved and reshaped until they match the Gaussian process.

The process is matched at the rows and at points between them, or so many parameters would bend to
the rows alone. Nodes are added until the gap is small beside the process's own error.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from .._runtime.progress import progress
from .._runtime.types import Array
from ..basis.kernels import Gaussian, KernelType, Matern52
from ..data.sample import STEEP
from ..gp import upper_cholesky
from ..network.network import Network
from ..priors.known import known_values
from ..selection.evidence import select
from ..selection.problem import Options, Problem
from ..selection.stopping import rule_for
from .candidates import Dictionary
from .choosing import Chosen, chosen, criterion_path, unsearched
from .matching import ENOUGH_ROWS, matching_points
from .moving import Approximation, Layout, Solution
from .posing import Posed
from .sampling import Data
from .settings import Settings
from .teacher import Teacher
from .tuning import Tuning

_FIRST_NODES = 6
_SMALL_ALREADY = 24  # nodes; so few stay on their rows, as moving them would gain little
_MOST_NODES = 256  # a step's cost grows as their square
_FINEST = 1e-5  # of the variance: a smaller gap is one that unmoved nodes close sooner
_TOO_FAR = 4.0  # times the tolerance: beyond this, many unmoved nodes are tried instead
_MATERIAL = 0.5  # of a rough process's error: a smaller gap is never worth so many
_STEPS, _LAST_STEPS, _SIZED_STEPS = 35, 80, 300  # in a round; when nearly there; for `n_terms`

# The gap allowed, as a share of the process's error beyond the noise. Much of what a rough process
# adds to a smooth fit is itself error, so there a wider gap costs as little on new rows.
_TOLERANCES: dict[KernelType, float] = {Gaussian: 0.06, Matern52: 0.225}
_ROUGH_TOLERANCE = 0.5


def can_refine(data: Data, task: Posed, settings: Settings) -> bool:
    """It stands aside for known values, which nodes cancel only at the widths they were made for,
    and for rows so heavy that the model must pass through them."""
    teacher, variances = task.teacher, np.square(data.sample.deviations)
    if settings.refine is False or teacher is None or len(teacher.networks) > 1:
        return False
    if known_values(data.priors) is not None or data.seen.weights.max() > STEEP**3:
        return False
    if len(data.sample) < 2 * _FIRST_NODES or not variances.any():
        return False
    is_asked = settings.refine or settings.options.n_terms or settings.options.max_terms
    return bool(is_asked or (teacher.excess >= _FINEST * variances).all())


def _closeness(scores: Array) -> Array:
    """A weight for each row of a classifier's scores: a gap matters where it can change the
    class."""
    top = np.sort(np.hstack([scores, -scores]) if scores.shape[1] == 1 else scores)[:, -2:]
    weights = 0.1 + np.exp(-np.square(top[:, 1] - top[:, 0]))
    return 2 * weights / weights.mean()


def _more_nodes(
    problem: Approximation, found: Solution, rows: int, count: int, rng: np.random.Generator
) -> tuple[Layout, Array]:
    """By forward selection, among nodes of random widths at some of the first `rows` points, drawn
    where the residual is large. Also returns those points."""
    squares = np.square(found.residuals).sum(axis=1)
    draws = rng.exponential(size=rows) / (squares[:rows] + 0.1 * squares.mean() + 1e-300)
    pool, Z = np.argsort(draws)[: max(4 * count, 64)], problem.images[0]
    layout = Layout(Z[pool], np.repeat(rng.uniform(-1.5, 0, (len(pool), 1)), Z.shape[1], axis=1))

    some = slice(None, None, 1 + len(Z) // ENOUGH_ROWS)
    old = problem.design(problem.nodes(found.layout), some)
    new = problem.design(problem.nodes(layout), some)[:, : len(pool)]
    new = new - old @ lapack.dpotrs(upper_cholesky(old.T @ old), old.T @ new)[0]
    ridge, sizes = np.full(len(pool), problem.ridge * len(new)), np.zeros(len(pool))
    task = Problem(new.T.__getitem__, len(pool), found.residuals[some].T, ridge, sizes)
    options = Options("err", regularization=0.0, n_terms=count)
    which = select(task, options, rule_for(options, task)).indices
    return Layout(layout.centers[which], layout.log_widths[which]), pool[which]


def refined(
    data: Data, tuning: Tuning, task: Posed, dictionary: Dictionary, settings: Settings
) -> Chosen:
    teacher, plain, options = cast(Teacher, task.teacher), dictionary.nodes.plain, task.options
    few = options.max_terms or (
        _FIRST_NODES if settings.refine else _SMALL_ALREADY + options.patience
    )
    trial = replace(
        options, max_terms=None if options.n_terms else min(few, _SMALL_ALREADY + options.patience)
    )
    start = chosen(task._replace(options=trial), dictionary, settings)
    if start.selection.stop_reason not in ("n_terms", "max_terms") or not len(
        start.nodes.plain.centers
    ):
        return start

    # The sizes that matter, as mean squares in the units of the task.
    scaled, symmetry = (data.magnitudes / task.units) ** 2, settings.symmetry
    error, excess = float(teacher.errors @ scaled), float(teacher.excess @ scaled)
    variance = float(np.square(data.sample.deviations) @ scaled)
    observations = len(data.sample) if data.is_whole else len(data.rows)
    share = _TOLERANCES.get(tuning.processes[0].kernel, _ROUGH_TOLERANCE)

    def tolerance(nodes: int) -> float:
        """A larger model must also pay for its nodes, as in `Denoised`, and ever more dearly."""
        price = max(2.5 * share, nodes / 100)
        return max(
            share * min(excess, error / 3), price * error * nodes / (observations * len(scaled))
        )

    X, weights, rows = matching_points(data, tuning.rare, plain.spread, settings.rng)
    values = teacher.networks[0](X) * data.magnitudes
    roots = np.sqrt(weights * _closeness(values) if settings.classes else weights)

    def gaps(network: Network) -> Array:
        return (values - network(X)) / task.units * roots[:, None]

    affine = dictionary.nodes.take(np.arange(len(dictionary.inputs))).at(X).times(roots)
    problem = Approximation(
        images=np.array(
            [(symmetry.image(X, g) - plain.middle) / plain.spread for g in range(symmetry.order)]
        ),
        signs=symmetry.element_signs,
        roots=roots,
        affine=affine(slice(None)).T,
        targets=gaps(dictionary.baseline(task.start)),
        kernel=plain.kernel,
        # As if each weight were about as large as the targets' deviation, and were seen through
        # noise.
        ridge=0.5 * min(error, 3 * excess) / variance / observations / dictionary.sizes[-1] ** 2,
        stiffness=2e-3 * tolerance(0),  # 500 moves of one width cost as much as the whole gap
    )
    steps = np.flatnonzero(start.order >= len(start.nodes.plain.affine))[
        : options.n_terms or _FIRST_NODES
    ]
    centers = start.nodes.plain.centers[start.order[steps] - len(start.nodes.plain.affine)]
    layout = Layout((centers - plain.middle) / plain.spread, np.zeros(centers.shape))
    numbers = start.selection.indices[steps]

    if options.n_terms:
        found = problem.moved(layout, _SIZED_STEPS, 0.0)
    else:
        most = min(options.max_terms or _MOST_NODES, _MOST_NODES, len(data.sample) // 2)
        found, added = _grown(problem, layout, most, tolerance, len(rows), settings)
        numbers = np.append(numbers, rows[added])
        least = 0.0 if tuning.processes[0].kernel in _TOLERANCES else _MATERIAL * error
        paid = (
            len(numbers) if len(numbers) < _MOST_NODES else 0
        )  # at the limit, size excuses no gap
        is_far = found.error > max(_TOO_FAR * tolerance(paid), least)
        if is_far and (options.max_terms or math.inf) > most:
            many = chosen(task, dictionary, settings)
            if 2 * np.square(gaps(many.nodes.combine(many.weights))).sum() / len(X) < found.error:
                return many
    return _as_chosen(found, numbers, task, dictionary, start.selection.criterion, error)


def _grown(
    problem: Approximation,
    layout: Layout,
    most: int,
    tolerance: Callable[[int], float],
    rows: int,
    settings: Settings,
) -> tuple[Solution, Array]:
    """Move the nodes and add more, in turn. Also returns the points at which nodes were added."""
    points = np.empty(0, np.intp)
    with progress(settings.verbose, "refining", "round") as tick:
        for _ in range(most):
            count = len(layout.centers)
            found = problem.moved(layout, _STEPS, enough := tolerance(count))
            if enough < found.error < 2 * enough:
                found = problem.moved(found.layout, _LAST_STEPS, enough)
            tick(f"{count} centres")
            if not found.error > enough or count >= most:
                break
            # The gap falls about as the third power of the nodes.
            growth = np.clip((found.error / (enough + 1e-300)) ** 0.3, 1.25, 2.0)
            more = min(math.ceil(count * (growth - 1)), most - count)
            added, places = _more_nodes(problem, found, rows, more, settings.rng)
            if not len(places):
                break
            layout, points = found.layout.joined(added), np.append(points, places)
    return found, points


def _as_chosen(
    found: Solution,
    numbers: Array,
    task: Posed,
    dictionary: Dictionary,
    criterion: str,
    error: float,
) -> Chosen:
    plain, affine = dictionary.nodes.plain, len(dictionary.inputs)
    centers = plain.middle + found.layout.centers * plain.spread
    widths = np.exp(found.layout.log_widths) * plain.spread
    nodes = dictionary.nodes.around(replace(plain, centers=centers, widths=widths))
    sizes = np.append(dictionary.sizes[:affine], np.full(len(centers), dictionary.sizes[-1]))

    weights = np.roll(found.weights, affine, axis=0)  # with the affine terms first
    root = linalg.qr(np.roll(found.root, affine, axis=1), mode="r", check_finite=False)[0]
    path = criterion_path(
        root / math.sqrt(len(found.residuals)), weights, error + found.error, task.unit
    )
    weights = weights.T * task.units[:, None]
    weights[:, :affine] += task.start
    reason = "max_terms" if len(centers) == task.options.max_terms else "criterion"
    return unsearched(
        nodes,
        sizes,
        weights,
        numbers,
        root,
        path,
        criterion,
        "n_terms" if task.options.n_terms else reason,
    )
