"""Explanations of the data, each tuned and judged on the same blocks of a sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._inputs.rounding import first_twins
from .._runtime.threads import each
from .._runtime.types import Array
from ..basis.kernels import KernelType, Matern32, Matern52, covariance_of
from ..data.sample import Sample, Values
from ..data.scales import input_scales, site_radius
from ..gp.likelihood import Block
from ..gp.process import Observations, Process, Space
from ..gp.system import HeldOut, System
from ..gp.transforms import Transforms, asinh_inputs, row_space, turned
from ..gp.tuning import NO_NOISE, Objective, finer_starts, first_guess
from ..network.maps import InputMap
from .plan import Plan
from .yardstick import Score, Yardstick, optimism

# With more inputs than rows, free widths could fit anything. The process works in the rows' span if
# the inputs are also more than twice the rows, clipped to this range.
_WIDE = 30, 200
_INTERPOLATED = 1e-4  # of the deviation: a row that is missed by less is passed through
_READINGS = 20  # a generous guess at how many a site has, which sets how far apart sites are
_FEWEST_SITES = 4  # in that guess; with fewer, one site would span much of the inputs
_MOST_SLOPES, _MOST_KNOWN = 400, 200  # in a block
_KNOWN_WEIGHT = 100.0  # how many rows a known value is worth
_LABEL_NOISES = 0.03, 10.0  # labels jump: with less noise, a smooth process would swing wildly


@dataclass(frozen=True, eq=False)
class Candidate:
    """A `process` of the transformed sample.

    `freedom` counts the parameters that were tuned, and `angles` those of them that rotated the
    inputs. Its noise is held at zero if it `is_exact`. It is tuned to the boundary's values, as
    well as to the rows, if it `heeds_boundary`.
    """

    transforms: Transforms
    process: Process
    angles: int = 0
    is_exact: bool = False
    heeds_boundary: bool = False
    freedom: float = 0.0


class Scored(NamedTuple):
    """The yardstick's `score` for a `candidate`'s held-out `errors`, and the `optimism` that new
    rows will add to its loss."""

    candidate: Candidate
    errors: Array
    score: Score
    optimism: float

    @property
    def risk(self) -> float:
        return self.score.loss + self.optimism


def known_rows(plan: Plan, transforms: Transforms, like: Sample) -> Sample:
    """The boundary's values as heavy rows, or no rows `like` those of a sample."""
    X, Y = like.X[:0], like.Y[:0]
    if (known := plan.priors.known) and transforms.has_boundary:
        X, Y = known.boundary.points, known.boundary.values
    weights = np.full(len(X), _KNOWN_WEIGHT / plan.priors.symmetry.order)
    return replace(transforms, even_below=None)(Sample.of(X, Y, weights, np.full(len(X), -1)))


def _interpolation_penalty(found: HeldOut, process: Process) -> float:
    """A charge, in nats, on a process with no noise that misses its rows. A kernel that is too
    smooth for them uses the jitter as noise, and would otherwise win by smoothing."""
    residuals = np.nan_to_num(found.errors) * found.eta[:, None] / process.space.units
    return 2 * float(np.log1p(np.abs(residuals).max() / _INTERPOLATED))


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """Tunes and scores candidates. `sample` holds one image of each point, and `blocks` numbers
    some sets of those points.

    `overview` is a few thousand of the points, from which scales and transforms are taken.
    """

    plan: Plan
    sample: Sample
    overview: Sample
    blocks: list[Array]

    @cached_property
    def samples(self) -> list[Sample]:
        """Of the blocks."""
        return [self.sample.take(points).with_fewer_slopes(_MOST_SLOPES) for points in self.blocks]

    @cached_property
    def yardstick(self) -> Yardstick:
        values = Values(*map(np.concatenate, zip(*(s.values for s in self.samples), strict=True)))
        return Yardstick(values, self.plan.classes > 0, self.plan.has_offsets)

    @cached_property
    def sites(self) -> list[Array]:
        """For each block, a number that each point shares with those that are far nearer than is
        usual. The list is empty unless a site has two values or more, on average."""
        # Along a skewed input, as of doses, all the low levels would pass for one site.
        straighten = Transforms(asinh_inputs(self.overview.X)).points
        count = max(len(self.sample) / _READINGS, _FEWEST_SITES)
        radius = site_radius(input_scales(straighten(self.overview.X)), count)
        first = self.samples[0]
        if 2 * len(np.unique(first_twins(straighten(first.X), radius))) > len(first.values.Y):
            return []
        return [first_twins(straighten(sample.X), radius) for sample in self.samples]

    def reduced(self, inputs: InputMap | None) -> tuple[InputMap | None, Array | None]:
        """For a wide table, the map `inputs` followed by `row_space`, and the ties of its axes."""
        count, rows = self.overview.X.shape[1] - len(self.plan.priors.categories), len(self.sample)
        most = max(rows, np.clip(2 * rows, *_WIDE))
        is_wide = count > most and not len(self.sample.slopes.Y)
        if not (
            is_wide and "warp inputs" in self.plan.steps and self.plan.priors.symmetry.order == 1
        ):
            return inputs, None
        Z = Transforms(inputs).points(self.overview.X)
        turn, singles = row_space(Z[:, :count], input_scales(Z[:, :count]), self.overview.Y)
        if not turn.size:
            return inputs, None
        axes = np.arange(turn.shape[1] + Z.shape[1] - count)
        return turned(inputs, Z.mean(axis=0), turn), np.minimum(axes, singles)

    def space(self, transforms: Transforms, ties: Array | None = None) -> Space | None:
        """None if the transforms break the symmetry."""
        symmetry = self.plan.priors.symmetry.through(transforms.inputs, self.overview.X)
        if symmetry is None:
            return None
        ties = symmetry.tied_inputs() if ties is None else ties
        categories = self.plan.priors.categories
        return Space.of(transforms(self.overview), symmetry, self.plan.intercept, ties, categories)

    def first_guess(self, space: Space) -> Process:
        plan = self.plan
        kernel: KernelType = covariance_of(plan.kernel or Matern52)
        is_too_rough = len(self.sample.slopes.Y) and kernel.cusp <= 2
        if is_too_rough or (plan.width_factor and plan.kernel is None):
            kernel = Matern32  # the roughest that has slopes
        process = first_guess(space, kernel, "trend" in plan.steps and len(space.varying) > 0)
        spread = process.spread * (plan.width_factor or 1.0)
        return replace(process, spread=spread if plan.spread is None else plan.spread)

    def seen(self, transforms: Transforms, block: int) -> Sample:
        """A block as a process sees it. The last has the boundary's values after its own."""
        sample = transforms(self.samples[block])
        if self.plan.priors.known is None or block < len(self.blocks) - 1:
            return sample
        known = known_rows(self.plan, transforms, self.sample)
        return sample.joined(known.take(known.some(_MOST_KNOWN, np.random.default_rng(0))))

    def objective(self, candidate: Candidate) -> Objective:
        process, noise = candidate.process, self.plan.noise
        samples = list(map(candidate.transforms, self.samples))
        if candidate.heeds_boundary:
            samples[-1] = self.seen(candidate.transforms, len(samples) - 1)
        blocks = [Block.of(sample, process.space) for sample in samples]
        objective = Objective(process, blocks, "tune widths" in self.plan.steps)
        if candidate.is_exact or noise == 0:
            return replace(objective, noises=(NO_NOISE, NO_NOISE))
        if noise is not None:
            ratios = np.clip(noise / process.space.units, 1e-100, 1e100)
            return replace(objective, known_noise=float(np.mean(np.square(ratios))))
        return replace(objective, noises=_LABEL_NOISES) if self.plan.classes else objective

    def finer(self, candidate: Candidate) -> list[Process]:
        """Other starts for the candidate's tuning."""
        if "tune widths" not in self.plan.steps:
            return []
        seen = candidate.transforms(self.overview)
        return list(finer_starts(candidate.process, seen.X, seen.Y))

    def tuned(
        self, candidate: Candidate, other_starts: Sequence[Process] = (), keeps_widths: bool = False
    ) -> Candidate:
        objective = self.objective(candidate)
        objective = replace(objective, has_free_widths=False) if keeps_widths else objective
        process, freedom = objective.minimum([candidate.process, *other_starts])
        return replace(candidate, process=process, freedom=freedom + candidate.angles)

    def optimism(self, candidate: Candidate) -> float:
        rows = min(len(self.yardstick.votes), len(self.sample.values.Y))
        rows += candidate.transforms.has_slopes * sum(len(s.slopes.Y) for s in self.samples)
        return optimism(candidate.freedom, rows, self.plan.classes > 0)

    def scored(self, candidate: Candidate) -> Scored:
        """By leave-one-out predictions within each block.

        A reading is predicted well by others at its site, under any widths. So where sites have
        several, half of the loss is that of leaving out whole sites.
        """
        transforms, process = candidate.transforms, candidate.process

        def held_out(block: int) -> tuple[Array, Array, Array]:
            """The two parts of a `HeldOut`, and the errors when whole sites are left out."""
            sample, count = self.seen(transforms, block), len(self.samples[block].values.Y)
            point, Y, weights = sample.values.take(slice(count))
            system = System(process, Observations.of(sample, process.space))
            if system.logdet == np.inf:
                return np.nan * Y, weights, np.nan * Y
            errors, eta = system.leave_one_out(sample)
            own = HeldOut(errors[:count], eta[:count])
            if not self.sites:
                return *own, own.errors
            sites = np.append(self.sites[block], np.arange(len(self.sites[block]), len(sample)))
            sites = np.append(sites, sites[sample.slopes.point])
            return *own, Y - sample.Y[point] + system.leave_out(sites)[0][point]

        parts = each(held_out, range(len(self.blocks)), len(self.blocks[0]) ** 3 / 50)
        errors, eta, site_errors = map(np.concatenate, zip(*parts, strict=True))
        yardstick, found = self.yardstick, HeldOut(errors, eta)
        predictions, mapping = yardstick.in_user_units(found, transforms.targets)
        score, Y = yardstick(predictions), yardstick.values.Y
        if self.sites:
            others = mapping.back(mapping(Y) - site_errors) if mapping else Y - site_errors
            score = score.averaged_with(yardstick(others))
        penalty = candidate.is_exact * _interpolation_penalty(found, process)
        score = score._replace(loss=score.loss + penalty)
        return Scored(candidate, Y - predictions, score, self.optimism(candidate))
