"""The teacher: the posterior, of the best process or of a linear model, that a fit compresses."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
from scipy.special import expit, fdtrc

from .._runtime.blas import blas_threads
from .._runtime.memory import require_memory
from .._runtime.threads import cpu_quota
from .._runtime.types import Array
from ..basis.centers import scale_of
from ..data.neighbors import covering, drawn_by_importance
from ..data.sample import Sample
from ..data.scales import limited, reciprocals
from ..gp.posterior import Posterior, exact_posterior, inducing_points, power, streamed_posterior
from ..gp.process import Process, largest_of_tied
from ..gp.summary import Source
from ..gp.transforms import Transforms
from .calibration import ROUNDING, are_precisions
from .candidates import Candidate, known_rows
from .plan import Plan
from .search import PILOT, Search, importance_of
from .training import Training
from .yardstick import MOST_DOUBT, Score, Yardstick

MOST_EXACT = 4096  # observations, by default; the exact posterior's cost is cubic in them
_MOST_INTERPOLATED = 2**15  # the same where `noise` is 0, since only it passes through every row
# Counts of inducing points, each with a factor c. A pool serves if
# `power <= c · noise · nodes / rows`.
# The last three factors are the variance that noise gives the mean, and the pool adds about a fifth
# of its power to that. A streamed row costs the square of the count, so a large pool may add more.
_POOLS = {500: 1.0, 1000: 1.0, 1400: 5.0, 2000: 5.0}
_JUDGED = 2048  # points whose held-out errors are computed
_NEGLIGIBLE = 0.01  # share of the held-out squared error; the rest is the function's own
_UNEXPLAINED_ROWS = 10  # the variance that a noise-free fit may leave, in rows' worth
_SIGNIFICANT = 1e-3  # a chance; it is small since noise is seldom quite normal
_MISJUDGED = 0.5  # nats, or a factor of 1.6 in the error
_USUAL_RANGE = 4.0  # deviations, as of a uniform input or a few dozen normal ones
_THREADED = 1500  # observations from which a factorisation gains from BLAS's threads


@dataclass(frozen=True, eq=False)
class Teacher:
    """The `posterior` of a `candidate`, whose `transforms` gave the `sample`.

    `pool` is the centres that may be selected to match it, and `importance` says how much each
    point of the sample needs one. The `yardstick` judges its held-out `predictions`, which are in
    the user's units, at the `judged` points. New rows will add the `optimism` to that loss.
    A share of what a linear model takes for noise may be `hidden` signal.
    """

    candidate: Candidate
    transforms: Transforms
    posterior: Posterior
    sample: Sample
    pool: Array
    importance: Array
    judged: Array
    yardstick: Yardstick
    predictions: Array
    optimism: float
    margin: float = 0.0
    hidden: float = 0.0

    @cached_property
    def score(self) -> Score:
        return self.yardstick(self.predictions)

    @property
    def risk(self) -> float:
        return self.score.loss + self.optimism + self.margin

    def with_margin(self, linear: "Teacher") -> "Teacher":
        """With the `margin` by which it must beat a linear model.

        A kernel can take noise for signal, and a search can then win by chance. So the more of its
        error a process calls signal, the more clearly it must win. Where it is nearly all trend,
        free widths can bend its kernel to the noise, by about a nat each.
        """
        process, signal = self.posterior.process, float(np.square(1 - self.noise_share).mean())
        rows = len(self.sample) + len(self.sample.slopes.Y)
        trend_share = process.trend / (1 + process.trend)
        bending = signal * trend_share * (process.space.width_count - 1) / rows
        doubt = max(2 * signal, 0.5) * self.score.standard_error(linear.score)
        return replace(self, margin=min(doubt, MOST_DOUBT) + bending)

    def with_hidden(self, process: "Teacher") -> "Teacher":
        """A linear model, with what may be `hidden` from it: the share of its errors that the
        `process` calls signal, times that one's Akaike weight. Few rows cannot tell the two apart.

        This serves only if the linear model wins, so the weight is at most a half.
        """
        weight = expit(len(self.judged) * min(self.risk - process.risk, 0.0))
        return replace(self, hidden=float(weight * (1 - process.noise_share).mean()))

    @property
    def lacks_fit(self) -> bool:
        """Whether repeats at a point agree too well for its errors to be noise.

        This is the F test against pure error (Draper and Smith, "Applied Regression Analysis",
        1998, chapter 2). Labels are too far from normal for it. So are equal values, such as the
        zeros among claims, which do not count as repeats.
        """
        sample, units = self.sample, self.posterior.process.space.units
        point, Y, weights = sample.values
        if self.yardstick.is_for_classes or len(Y) == len(sample):
            return False
        if not (repeats := len(np.unique(np.column_stack([point, Y]), axis=0)) - len(sample)):
            return False
        # A light row may be as quiet as the rest, so only weights above 1 count.
        pure = np.maximum(weights, 1.0) @ np.square((Y - sample.Y[point]) / units) / repeats
        ratio = self.noise.sum() / (pure.sum() + ROUNDING)
        return bool(fdtrc(len(sample), repeats, ratio) < _SIGNIFICANT)

    @cached_property
    def _squares(self) -> tuple[Array, Array, Array]:
        """The squared held-out errors, `eta`, and weights. Of weights that are no precisions, only
        those below the typical one have a say, and they are scaled to a mean of 1."""
        errors, eta = self.posterior.held_out
        weights = self.yardstick.values.weights
        squares = np.square(errors / self.posterior.process.space.units)
        if not are_precisions(squares.sum(axis=1), weights):
            weights = np.minimum(weights, 1.0) / np.minimum(weights, 1.0).mean()
        return squares, eta, weights

    @cached_property
    def noise(self) -> Array:
        """The variance of a typical value's noise, (outputs,), in the units of the space."""
        squares, eta, weights = self._squares
        return (limited(weights) * self.yardstick.factors * eta) @ squares / len(eta)

    @cached_property
    def _excesses(self) -> tuple[Array, Array]:
        """Of each value's squared error over its noise, and how much each counts."""
        squares, eta, weights = self._squares
        votes = np.minimum(weights, 1.0) * self.yardstick.factors
        return squares * np.maximum(1 - eta, 0)[:, None], votes / votes.sum()

    @cached_property
    def excess(self) -> Array:
        """The rest of the mean squared error on a new value, (outputs,), in the same units."""
        excesses, shares = self._excesses
        return shares @ excesses

    @cached_property
    def usual_excess(self) -> Array:
        """The same, without the say of one far input, which any trend would miss."""
        excesses, shares = self._excesses
        return shares @ np.apply_along_axis(limited, 0, excesses)

    @property
    def beyond_span(self) -> float:
        """If the inputs were reduced to the rows' span, the variance of a held-out row's prediction
        over the noise's, and otherwise 0."""
        turn = None if self.transforms.inputs is None else self.transforms.inputs.turn
        if turn is None or not len(turn) > turn.shape[1] >= len(self.sample) - 1:
            return 0.0
        return float(np.mean(1 / self.posterior.held_out.eta - 1))

    @property
    def noise_share(self) -> Array:
        return self.noise / (self.noise + self.excess + 1e-300)

    @property
    def is_noise_free(self) -> bool:
        """Whether the targets can be passed through. They must show hardly any noise, and be well
        predicted too: nodes narrower than the rows' spacing would pass through any noise."""
        is_predicted = self.excess.max() * len(self.sample) <= _UNEXPLAINED_ROWS
        is_quiet = (self.noise_share <= _NEGLIGIBLE).all()
        is_rounding = (self.noise <= ROUNDING).all()
        return bool(self.candidate.is_exact or is_rounding or (is_quiet and is_predicted))


def require_teacher_memory(training: Training, count: int) -> None:
    """For a teacher with so many candidates: one matrix of them if it is exact, and else six."""
    matrices = 1 if training.is_whole and count >= len(training.sample) else 6
    what = f"A fit with {count:,} candidates"
    require_memory(8.0 * matrices * count**2, what, "Lower `max_candidates`.")


@dataclass(frozen=True, eq=False)
class TeacherFactory:
    """Makes teachers for these rows. All are judged at the same points, by the `yardstick`."""

    training: Training
    plan: Plan
    found: Search
    judged: Array
    yardstick: Yardstick
    rng: np.random.Generator

    @classmethod
    def of(
        cls, training: Training, plan: Plan, found: Search, rng: np.random.Generator
    ) -> "TeacherFactory":
        """Rare targets, such as those of a small class, are the likeliest to be judged."""
        sample = training.sample
        offsets = (sample.Y - sample.level) * reciprocals(sample.deviations)
        importance = np.maximum(found.importance, importance_of(np.square(offsets).sum(axis=1)))
        judged, factors = drawn_by_importance(importance, _JUDGED, rng)
        values = sample.take(judged).values
        yardstick = Yardstick(values, plan.classes > 0, plan.has_offsets, factors[values.point])
        return cls(training, plan, found, judged, yardstick, rng)

    def pool(self, process: Process, sample: Sample, count: int) -> Array:
        count = min(count, sample.candidate_count)
        require_teacher_memory(self.training, count)
        return inducing_points(process, sample, count, self.rng, self.found.importance)

    def teacher(self, candidate: Candidate, pool: Array, source: Source | None) -> Teacher:
        """Exact, or streamed from a `source` through nodes at the `pool`."""
        transforms, process = candidate.transforms, candidate.process
        sample = transforms(self.training.sample)
        known = known_rows(self.plan, transforms, self.training.sample)
        is_large = len(pool) * len(sample) >= _THREADED**2
        with blas_threads(cpu_quota() if is_large else 1):
            if source is None:
                posterior = exact_posterior(process, sample.joined(known), self.judged, self.rng)
            else:
                more = covering(known.X, scale_of(process.spread), len(pool), self.rng)
                centers = np.vstack([pool, known.X[more]])

                def with_known(
                    leaf: Callable[[Sample], Any], merge: Callable[[Any, Any], Any]
                ) -> Any:
                    found = source(leaf, merge)
                    return merge(found, leaf(known)) if len(known) else found

                share = self.training.share
                posterior = streamed_posterior(
                    process, centers, with_known, sample, share, self.judged
                )
        predictions, targets = self.yardstick.in_user_units(posterior.held_out, transforms.targets)
        transforms = replace(transforms, targets=targets)
        return Teacher(
            candidate,
            transforms,
            posterior,
            sample,
            pool,
            self.found.importance,
            self.judged,
            self.yardstick,
            predictions,
            self.found.cv.optimism(candidate),
        )

    def of_process(self, candidate: Candidate) -> Teacher:
        """Exact if the observations are few enough, and otherwise streamed.

        A few points with very many slopes keep as many of those as the exact posterior can take.
        The pool is the first that expresses enough of the process.
        """
        training, plan, process = self.training, self.plan, candidate.process
        sample = candidate.transforms(training.sample)
        count = sample.candidate_count
        limit = plan.max_candidates or (_MOST_INTERPOLATED if plan.noise == 0 else MOST_EXACT)
        if training.is_whole and count <= limit:
            return self.teacher(candidate, self.pool(process, sample, count), None)
        locations = len(sample.locations)
        is_mostly_slopes = 5 * locations < count and 2 * locations <= limit
        if training.is_whole and is_mostly_slopes and not plan.max_candidates:
            fewer = training.sample.with_fewer_slopes(limit - locations)
            return replace(self, training=replace(training, sample=fewer)).of_process(candidate)

        source = training.source(candidate.transforms, plan.verbose)
        if plan.max_candidates:
            return self.teacher(candidate, self.pool(process, sample, limit), source)
        pool = self.pool(process, sample, max(_POOLS))
        has_every_point = len(pool) < max(_POOLS)
        pools = {len(pool): max(_POOLS.values())} if has_every_point else _POOLS
        for size, allowed in pools.items():
            with blas_threads(cpu_quota()):
                left = power(process, pool[:size], sample.X[self.judged[::8]])
            if left <= allowed * process.noise * size / training.count:
                return self.teacher(candidate, pool[:size], source)
        if not training.is_whole or count > len(sample):  # slopes need a second solve
            return self.teacher(candidate, pool, source)
        if count <= 2 * MOST_EXACT:  # which costs no more than a pool of half as many
            return self.teacher(candidate, self.pool(process, sample, count), None)
        return self.teacher(candidate, self.pool(process, sample, MOST_EXACT), source)

    def _of_linear_model(self, like: Candidate) -> Teacher:
        cv, space = self.found.cv, like.process.space
        start, sample = replace(cv.first_guess(space), kernel=None), cv.sample
        # Its widths only say where its error bars grow, which should be past the ends of the data.
        ranges = np.ptp(like.transforms.points(sample.X), axis=0)
        ranges = largest_of_tied(ranges * reciprocals(space.scales), space.ties)
        start = replace(start, spread=start.spread * np.maximum(ranges / _USUAL_RANGE, 1.0))
        few = replace(cv, blocks=[sample.some(PILOT, self.rng)])
        # What nearly equal inputs differ by lies beyond a plateau, where there is hardly a ridge.
        unridged = replace(start, trend=start.trend * 1e6, noise=1e-6)
        linear = few.tuned(Candidate(like.transforms, start, like.angles), [unridged])
        is_wide = self.training.is_whole and len(sample) + len(sample.slopes.Y) < len(space.varying)
        source = None if is_wide else self.training.source(like.transforms, False)
        return self.teacher(linear, np.empty((0, len(space.scales))), source)

    def of_linear_models(self) -> list[Teacher]:
        """Ridge regressions, under the transforms of the plain process and of the best."""
        plain, best = self.found.plain, self.found.best.candidate
        if "linear model" not in self.plan.steps or best.is_exact:
            return []
        likes = [best] if best.transforms.has_maps_of(plain.transforms) else [plain, best]
        return list(map(self._of_linear_model, likes))

    def teachers(self) -> list[Teacher]:
        """The best process and the linear models, the least risk first.

        If all the rows judge the best process far worse than the search's blocks did, those
        may have misled the search, so the plain process is a teacher too.
        """
        plain, best = self.found.plain, self.found.best
        processes = [self.of_process(best.candidate)]
        was_misjudged = processes[0].score.loss > best.score.loss + _MISJUDGED
        if was_misjudged and best.candidate is not plain:
            processes.append(self.of_process(plain))
        linear = [teacher.with_hidden(processes[0]) for teacher in self.of_linear_models()]
        linear.sort(key=attrgetter("risk"))
        if linear and linear[0].lacks_fit:  # then the doubt favours the process
            linear = [replace(teacher, margin=MOST_DOUBT) for teacher in linear]
        elif linear:
            processes = [teacher.with_margin(linear[0]) for teacher in processes]
        return sorted(linear + processes, key=attrgetter("risk"))
