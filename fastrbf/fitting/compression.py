"""One compression for every teacher: few nodes, whose gap from it is small beside its own error."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack

from .._runtime.factorizations import upper_cholesky
from .._runtime.progress import progress
from .._runtime.types import Array
from ..data.neighbors import drawn_order
from ..data.sample import Sample
from ..data.scales import limited
from ..gp.tuning import excess_width
from ..priors.known import Priors
from ..selection.evidence import select
from ..selection.problem import Options, Problem
from ..selection.result import Selection
from ..selection.stopping import Compression, rule_for
from .dictionary import Dictionary
from .matching import ENOUGH_ROWS, matching_points
from .plan import Plan
from .select import LeastSquares
from .teacher import Teacher
from .terms import Terms
from .varpro import Approximation, Layout, Solution

_FIRST_NODES = 6
_SMALL_ALREADY = 24  # nodes; so few stay on their rows, as moving them would gain little
_CHOICES = 10  # candidates for each node, among which a search for the first few chooses
_MOST_NODES = 256  # that move; a step's cost grows as their square
_STEPS, _SIZED_STEPS = 15, 150  # in a round; and in the last, if the size is limited
_LEAST_PRICE = 1e-5  # of a node, so that a million rows do not buy every candidate
_FREE_GAP = 0.04  # of the teacher's excess error, which is 2% of its distance from the truth
_MOST_GAP = 0.06  # of the teacher's whole squared error, which is 3% in its root
_RIDGE = 1e-6  # as a share of the noise; it only keeps the weights bounded
_DENSE_DRAWS = 8  # of matching points; they leave gaps a third as wide as one draw does, in a plane
_FINEST = 4e-7  # of the variance: a smaller gap is one that unmoved nodes close sooner


def _emphasis(values: Array, teacher: Teacher) -> Array:
    """How much a gap from the teacher's `values` (n, outputs) costs by the yardstick, (n,)."""
    if teacher.yardstick.is_for_classes:  # a gap matters where it can change the class
        top = np.sort(np.hstack([values, -values]) if values.shape[1] == 1 else values)[:, -2:]
        return 0.1 + np.exp(-np.square(top[:, 1] - top[:, 0]))
    slopes = teacher.transforms.slopes_back(values)
    squares = np.square(slopes / slopes.max(axis=0))
    return (1 + (squares / squares.mean(axis=0)).mean(axis=1)) / 2


@dataclass(frozen=True, eq=False)
class Match:
    """The task of matching a `teacher` with a `dictionary`. It saw `count` values and slopes.

    If it `is_dense`, the matching points are many more, and all lie within the rows' range.
    """

    teacher: Teacher
    dictionary: Dictionary
    count: int
    rng: np.random.Generator
    is_dense: bool = False

    @cached_property
    def target(self) -> Sample:
        """The teacher's mean at some weighted points."""
        teacher, process = self.teacher, self.teacher.posterior.process
        among = teacher.sample, teacher.importance, process.spread, process.space.categories
        Z, weights = matching_points(*among, self.rng)
        if self.is_dense:
            drawn = [matching_points(*among, self.rng) for _ in range(_DENSE_DRAWS)]
            Z, weights = map(np.concatenate, zip(*drawn, strict=True))
            Z = Z.clip(teacher.sample.X.min(axis=0), teacher.sample.X.max(axis=0))
        values = teacher.posterior.mean(Z)
        return Sample.of(Z, values, weights * _emphasis(values, teacher), np.arange(len(Z)))

    @property
    def units(self) -> Array:
        return self.teacher.posterior.process.space.units

    @cached_property
    def shares(self) -> Array:
        """The weights, with a mean of 1 but for any row that outweighs the rest."""
        weights = self.target.weights
        return weights / limited(weights).mean()

    @property
    def error(self) -> float:
        """The teacher's mean squared error on new values, summed over the outputs."""
        return float((self.teacher.noise + self.teacher.usual_excess).sum())

    @cached_property
    def widths(self) -> Array:
        """Those with which moving nodes start: the teacher's, shrunk until one is no wider than
        usual. Wider nodes are too much alike for any but huge weights to combine."""
        process = self.teacher.posterior.process
        return process.spread / excess_width(process)

    @property
    def price(self) -> float:
        """The share of the teacher's `error` that a selected node must save. It is a quarter of
        Akaike's `2 / count`, since a teacher's mean holds little noise for a node to fit."""
        return 0.5 / self.count

    def tolerance(self, nodes: int) -> float:
        """The gap that is allowed to a model of so many moved nodes: a small share of the teacher's
        own error, or the price of those nodes if that is more. Each costs twice as much as a
        selected one, and more from 100 nodes on, whose moves are slow."""
        price = min(2 * self.price * nodes * max(1, nodes / 100) / len(self.units), _MOST_GAP)
        return max(_FREE_GAP * float(self.teacher.usual_excess.sum()), price * self.error)

    def start(self, with_trend: bool) -> Array:
        """Weights of the affine terms: the targets' level and, if asked for, the teacher's
        trend."""
        posterior, affine = self.teacher.posterior, self.dictionary.affine
        start = posterior.weights[:, :affine] * with_trend
        start[:, : self.dictionary.forced] = posterior.process.space.level[:, None]
        return start


def selected(
    match: Match, dictionary: Dictionary, plan: Plan, options: Options, by_summary: bool
) -> Terms:
    """By forward selection among the dictionary's nodes. A long search is faster `by_summary`.

    The model takes the teacher's trend as it is, and so extrapolates as the teacher does, unless
    the user has asked for the inputs as candidates.
    """
    process = match.teacher.posterior.process
    has_fixed_trend = not plan.switches["linear"]
    start, ridge = match.start(has_fixed_trend), _RIDGE * process.noise * dictionary.sizes**2
    if has_fixed_trend:
        ridge[dictionary.forced : dictionary.affine] = 1e200
    target = replace(match.target, values=match.target.values._replace(weights=match.shares))
    if by_summary and len(target) > 2 * len(ridge):
        task = LeastSquares.on_summary(
            dictionary, start, match.units, lambda leaf, _: leaf(target), process
        )
    else:
        task = LeastSquares.on_rows(dictionary, start, match.units, target)
    # These targets hold no noise, so leaving one out would say nothing.
    task = replace(task, problem=replace(task.problem, observations=len(target)))
    size = float(match.units.max())
    options = replace(options, beta=options.beta and options.beta / size / size)
    rule = Compression(match.error, max(match.price, _LEAST_PRICE))
    terms = task.selected(options, None if options.beta else rule, ridge, plan.device, plan.verbose)
    return replace(terms, search=terms.search and _in_user_units(terms.search, size))


def _in_user_units(found: Selection, size: float) -> Selection:
    """For a search on targets that were divided by `size`."""
    with np.errstate(over="ignore"):
        path, lookahead = found.path * size * size, found.lookahead * size * size
    criterion = found.criterion.replace("gcv", "compression")
    return replace(found, criterion=criterion, path=path, lookahead=lookahead)


def _more_nodes(
    problem: Approximation, found: Solution, count: int, rng: np.random.Generator
) -> Layout:
    """By forward selection, among nodes at points drawn where the residual is large. Each has the
    shape of a random node that has already moved, and from a third to 1.6 times its size."""
    squares = np.square(found.residuals).sum(axis=1)
    pool = drawn_order(squares + 0.1 * squares.mean() + 1e-300, rng)[: max(4 * count, 64)]
    Z, widths = problem.images[:, 0], rng.choice(found.layout.log_widths, len(pool))
    layout = Layout(Z[pool], widths + rng.uniform(-1, 0.5, (len(pool), 1)))

    some = slice(None, None, 1 + len(Z) // ENOUGH_ROWS)
    old = problem.design(problem.nodes(found.layout), some)
    new = problem.design(problem.nodes(layout), some)[:, : len(pool)]
    new = new - old @ lapack.dpotrs(upper_cholesky(old.T @ old), old.T @ new)[0]
    ridge, sizes = np.full(len(pool), problem.ridge * len(new)), np.zeros(len(pool))
    task = Problem(new.T.__getitem__, len(pool), found.residuals[some].T, ridge, sizes)
    options = Options("err", regularization=0.0, n_terms=count)
    which = select(task, options, rule_for(options, task)).indices
    return Layout(layout.centers[which], layout.log_widths[which])


def _approximation(match: Match, start: Array) -> Approximation:
    dictionary, symmetry = match.dictionary, match.teacher.posterior.process.space.symmetry
    plain, Z, roots = dictionary.nodes.plain, match.target.X, np.sqrt(match.shares)
    affine = dictionary.nodes.take(np.arange(dictionary.affine)).at(Z).times(roots)
    noise = min(match.error, 3 * float(match.teacher.usual_excess.sum())) / len(match.units)
    images = [symmetry.image(Z, g) for g in range(symmetry.order)]
    return Approximation(
        images=(np.stack(images, axis=1) - plain.middle) / match.widths,
        signs=symmetry.element_signs,
        roots=roots,
        affine=affine(slice(None)).T,
        targets=(match.target.Y - dictionary.baseline(start)(Z)) / match.units * roots[:, None],
        kernel=plain.kernel,
        # As if each weight were about as large as the targets, and were seen through that noise.
        ridge=0.5 * noise / match.count / dictionary.sizes[-1] ** 2,
        stiffness=2e-3 * match.tolerance(0),  # 500 moves of one width cost as much as the whole gap
    )


def moved(match: Match, centers: Array, plan: Plan) -> Terms:
    """Nodes start at the `centers`. They move and change their widths, and more are added, in turn,
    until the gap is within the tolerance.

    The ridge suits a gap below the teacher's own error. With a larger one, a node can slip between
    the points and touch one with its tail, at a huge weight. The weights are then solved anew at
    many more points, which the moves never saw.
    """
    dictionary, options, start = match.dictionary, plan.options, match.start(False)
    plain, problem = dictionary.nodes.plain, _approximation(match, start)
    layout = Layout((centers - plain.middle) / match.widths, np.zeros(centers.shape))
    most = min(
        options.n_terms or min(options.max_terms or _MOST_NODES, _MOST_NODES), len(plain.centers)
    )
    with progress(plan.verbose, "refining", "round") as tick:
        while True:
            count = len(layout.centers)
            enough = 0.0 if options.n_terms else match.tolerance(count)
            steps = _SIZED_STEPS if count == options.limit else _STEPS
            found = problem.moved(layout, steps, enough)
            tick(f"{count} centres")
            if not found.error > enough or count >= most:
                break
            # The gap falls about as the third power of the nodes.
            growth = np.clip((found.error / (enough + 1e-300)) ** 0.3, 1.25, 2.0)
            added = _more_nodes(
                problem, found, min(math.ceil(count * (growth - 1)), most - count), match.rng
            )
            if not len(added.centers):
                break
            layout = found.layout.joined(added)
    if found.error > match.error:
        unseen = _approximation(replace(match, is_dense=True), start)
        found = unseen.gradient(found.layout, unseen.table(count))[0]

    centers = plain.middle + found.layout.centers * match.widths
    widths = np.exp(found.layout.log_widths) * match.widths
    nodes = dictionary.nodes.around(replace(plain, centers=centers, widths=widths))
    sizes = np.append(dictionary.sizes[: dictionary.affine], np.full(count, dictionary.sizes[-1]))
    weights = np.roll(found.weights, dictionary.affine, axis=0).T * match.units[:, None]
    weights[:, : dictionary.affine] += start
    reason = (
        "n_terms" if options.n_terms else "max_terms" if count == options.max_terms else "criterion"
    )
    return Terms(Dictionary(nodes, sizes), weights, reason)


def uncompressed(teacher: Teacher, plan: Plan, priors: Priors) -> Terms | None:
    """The teacher itself, or None if the plan asks for nodes of another kind, or for fewer."""
    posterior, options = teacher.posterior, plan.options
    plain, weights = posterior.nodes.plain, posterior.weights
    kept = np.flatnonzero(weights.any(axis=0) | (np.arange(len(plain)) < len(plain.affine)))
    plain, weights = plain.take(kept), weights[:, kept]
    is_other = plan.kernel not in (None, plain.kernel) and len(plain.centers)
    is_geometric = priors.known is not None and priors.known.geometric
    if (
        is_other
        or is_geometric
        or options.n_terms
        or len(plain.centers) > (options.max_terms or math.inf)
    ):
        return None
    dictionary = Dictionary.of(
        posterior.process, plan.kernel, plain.centers, priors, teacher.sample
    )
    return Terms(dictionary, weights, "exact" if len(plain.centers) else "criterion")


def compressions(match: Match, plan: Plan, itself: Terms | None) -> Iterator[Terms]:
    """Ever larger models: a few nodes; some that move; as many of the teacher's own
    as selection wants; and the teacher `itself`, if that is allowed."""
    teacher, options = match.teacher, plan.options
    may_move = "refine" in plan.steps
    must_move = may_move and plan.switches["refine"]
    is_small = plan.spread is None and len(teacher.posterior.nodes.plain.centers) <= _SMALL_ALREADY
    is_whole = teacher.is_noise_free or is_small
    if itself and (not len(itself.centers) or (is_whole and not must_move)):
        yield itself
        return

    is_asked = bool(must_move or options.limit)
    if moves := may_move and (is_asked or match.tolerance(_SMALL_ALREADY) >= _FINEST):
        few = _FIRST_NODES if must_move else _SMALL_ALREADY + options.patience
        few = options.n_terms or min(few, options.max_terms or few)
        choices = match.dictionary if options.limit else match.dictionary.thinned(_CHOICES * few)
        first = selected(match, choices, plan, replace(options, max_terms=few), by_summary=False)
        centers = first.centers_in_order[: options.n_terms or _FIRST_NODES]
        if not (first.is_cut_short or options.n_terms) or not len(centers):
            yield first
        if len(centers):
            yield moved(match, centers, plan)
    is_long = moves or len(teacher.pool) < len(teacher.sample)
    yield selected(match, match.dictionary, plan, options, by_summary=is_long)
    if itself:
        yield itself
