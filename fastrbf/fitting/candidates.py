"""Explanations of the data, each tuned and judged on the same blocks of a sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._runtime.threads import each
from .._runtime.types import Array
from ..basis.kernels import KernelType, Matern32, Matern52, covariance_of
from ..data.sample import Sample, Values
from ..data.scales import input_scales
from ..gp.likelihood import Block
from ..gp.process import Observations, Process, Space
from ..gp.system import HeldOut, System
from ..gp.transforms import Transforms, row_space, turned
from ..gp.tuning import NO_NOISE, Objective, finer_starts, first_guess
from ..network.maps import InputMap
from .plan import Plan
from .yardstick import Yardstick, optimism

# With more inputs than rows, free widths could fit anything. The process works in the rows' span if
# the inputs are also more than twice the rows, clipped to this range.
_WIDE = 30, 200
_NO_DETAIL = 1e-3  # a share of noise so small that no finer detail can be hiding in it
_MET = 1e-4  # of the deviation: a row that is missed by less is passed through
_SPLINE_LIKE = 30.0  # times the usual widths; Matérn 3/2 is then nearly the cubic spline
_MOST_SLOPES = 400  # in a block
_LABEL_NOISES = 0.03, 10.0  # labels jump: with less noise, a smooth process would swing wildly


@dataclass(frozen=True, eq=False)
class Candidate:
    """A `process` of the transformed sample.

    `freedom` counts the parameters that were tuned, and `angles` those of them that turned the
    inputs. Its noise is held at zero if it `is_exact`. `loss`, `influences` and the squared
    `misses` are the yardstick's, for leave-one-out predictions within the blocks. `optimism` is
    what new rows will add to that loss.
    """

    transforms: Transforms
    process: Process
    angles: int = 0
    is_exact: bool = False
    freedom: float = 0.0
    optimism: float = 0.0
    loss: float = np.inf
    influences: Array | float = 0.0
    misses: Array | float = 0.0

    @property
    def risk(self) -> float:
        return self.loss + self.optimism


def _unmet(found: HeldOut, process: Process) -> float:
    """A charge, in nats, on a process with no noise that misses its rows. A kernel that is too
    smooth for them uses the jitter as noise, and would otherwise win by smoothing."""
    residuals = np.nan_to_num(found.errors) * found.eta[:, None] / process.space.units
    return 2 * float(np.log1p(np.abs(residuals).max() / _MET))


@dataclass(frozen=True, eq=False)
class Contest:
    """`sample` holds one image of each point, and `blocks` numbers some sets of those points.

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

    def reduced(self, inputs: InputMap | None) -> tuple[InputMap | None, Array | None]:
        """For a wide table, the map `inputs` followed by `row_space`, and the ties of its axes."""
        count, rows = self.overview.X.shape[1], len(self.sample)
        most = max(rows, np.clip(2 * rows, *_WIDE))
        is_wide = count > most and not len(self.sample.slopes.Y)
        if not (
            is_wide and "warp inputs" in self.plan.steps and self.plan.priors.symmetry.order == 1
        ):
            return inputs, None
        Z = Transforms(inputs).points(self.overview.X)
        turn, singles = row_space(Z, input_scales(Z), self.overview.Y)
        if not turn.size:
            return inputs, None
        return turned(inputs, Z.mean(axis=0), turn), np.minimum(np.arange(turn.shape[1]), singles)

    def space(self, transforms: Transforms, ties: Array | None = None) -> Space | None:
        """None if the transforms break the symmetry."""
        symmetry = self.plan.priors.symmetry.through(transforms.inputs, self.overview.X)
        if symmetry is None:
            return None
        ties = symmetry.tied_inputs() if ties is None else ties
        return Space.of(transforms(self.overview), symmetry, self.plan.intercept, ties)

    def first_guess(self, space: Space) -> Process:
        plan = self.plan
        kernel: KernelType = covariance_of(plan.kernel or Matern52)
        is_too_rough = len(self.sample.slopes.Y) and kernel.cusp <= 2
        if is_too_rough or (self.is_level_set and plan.kernel is None):
            kernel = Matern32  # the roughest that has slopes, and the best for a distance
        process = first_guess(space, kernel, "trend" in plan.steps and len(space.varying) > 0)
        spread = process.spread * (_SPLINE_LIKE if self.is_level_set else 1.0)
        return replace(process, spread=spread if plan.spread is None else plan.spread)

    @property
    def has_free_widths(self) -> bool:
        """The likelihood of a level set would shrink them until the function is flat."""
        return self.plan.spread is None and not self.is_level_set

    @property
    def is_level_set(self) -> bool:
        """Whether only the slopes vary, as with points and normals of a surface."""
        return len(self.sample.slopes.Y) > 0 and not self.overview.deviations.any()

    def objective(self, candidate: Candidate) -> Objective:
        process, noise = candidate.process, self.plan.noise
        blocks = [Block.of(candidate.transforms(sample), process.space) for sample in self.samples]
        objective = Objective(process, blocks, self.has_free_widths)
        if candidate.is_exact or noise == 0:
            return replace(objective, noises=(NO_NOISE, NO_NOISE))
        if noise is not None:
            ratios = np.clip(noise / process.space.units, 1e-100, 1e100)
            return replace(objective, known_noise=float(np.mean(np.square(ratios))))
        return replace(objective, noises=_LABEL_NOISES) if self.plan.classes else objective

    def finer(self, candidate: Candidate) -> list[Process]:
        """Other starts for the candidate's tuning."""
        has_no_detail = candidate.process.noise < _NO_DETAIL and not candidate.is_exact
        if has_no_detail or not self.has_free_widths:
            return []
        seen = candidate.transforms(self.overview)
        return list(finer_starts(candidate.process, seen.X, seen.Y))

    def tuned(self, candidate: Candidate, other_starts: Sequence[Process] = ()) -> Candidate:
        process, _, freedom = self.objective(candidate).minimum([candidate.process, *other_starts])
        return replace(candidate, process=process, freedom=freedom + candidate.angles)

    def judged(self, candidate: Candidate) -> Candidate:
        transforms, process = candidate.transforms, candidate.process

        def held_out(sample: Sample) -> HeldOut:
            sample = transforms(sample)
            system = System(process, Observations.of(sample, process.space))
            if system.logdet == np.inf:
                return HeldOut(np.full(sample.values.Y.shape, np.nan), sample.values.weights)
            return system.leave_one_out(sample)

        parts = each(held_out, self.samples, len(self.blocks[0]) ** 3 / 50)
        found = HeldOut(*map(np.concatenate, zip(*parts, strict=True)))
        predictions = self.yardstick.in_user_units(found, transforms.targets)[0]
        rows = min(len(predictions), len(self.sample.values.Y))
        rows += transforms.has_slopes * sum(len(s.slopes.Y) for s in self.samples)
        return replace(
            candidate,
            optimism=optimism(candidate.freedom, rows, self.plan.classes > 0),
            loss=self.yardstick.loss(predictions) + candidate.is_exact * _unmet(found, process),
            misses=self.yardstick.squares(predictions).sum(axis=1),
            influences=self.yardstick.influences(predictions),
        )
