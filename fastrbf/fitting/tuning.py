"""The second stage: the Gaussian process, and the maps, that explain the sample best."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from .._runtime.progress import progress
from .._runtime.types import Array
from ..basis.kernels import Gaussian, covariance_of
from ..data.sample import STEEP, Sample, grouped
from ..gp import Process
from ..network.maps import InputMap, OutputMap
from ..priors.known import known_values
from .frames import IGNORED
from .hypotheses import BLOCK, Hypothesis
from .learning import MOST_BLOCKS, learnt
from .sampling import NO_MAPS, Data, Maps, folded
from .settings import Settings
from .starts import Freedoms

_UNEQUAL = 3.0  # a ratio of two outputs' relative errors from which they are tuned apart
_MOST_GROUPS = 3
_MOST_FIRST = 50  # rows that are put first, so that every round of the tuning sees them


class SlopeTuning(NamedTuple):
    """The `weight` of a slope's row beside a value's, and `Teacher.held_out` if it is known."""

    weight: float
    held_out: Array | None


@dataclass(frozen=True, eq=False)
class Tuning:
    """Each of `processes` serves the outputs that the same entry of `groups` lists.

    `optimism` is how many times larger new errors are than leave-one-out ones, which helped to
    choose the widths. `is_exact` says that the targets have no noise. `rare` lists points of a kind
    that a random few would miss. `hypothesis` explains the sample's points, taken in the `order`
    given, and its `outputs` that vary. It is None if there was nothing to tune.
    """

    processes: list[Process]
    groups: list[Array]
    maps: Maps = NO_MAPS
    optimism: float = 1.0
    is_exact: bool = False
    rare: Array = field(default_factory=lambda: np.empty(0, np.intp))
    hypothesis: Hypothesis | None = None
    order: Array | None = None
    outputs: Array | None = None
    slopes: SlopeTuning | None = None

    @classmethod
    def given(cls, process: Process, data: Data) -> "Tuning":
        return cls([process], [np.arange(len(data.magnitudes))])

    def by_output(self, values: Iterable[float]) -> Array:
        """One value for each output, from one for each process."""
        return np.repeat(list(values), list(map(len, self.groups)))[
            np.argsort(np.concatenate(self.groups))
        ]


def _is_steep(weights: Array) -> bool:
    return bool(weights.max() > STEEP**2 * np.quantile(weights, 0.1))


def _freedoms(data: Data, settings: Settings, outputs: Array) -> Freedoms:
    """A map or a trend stands aside where it would break a prior."""
    symmetry, signs = settings.symmetry, settings.symmetry.element_signs
    keeps_slopes = (symmetry.elements == signs[:, None, None] * np.eye(len(symmetry.origin))).all()
    may_map = settings.warp and settings.intercept and known_values(data.priors) is None
    # Steep weights say how errors count in the user's own units.
    keeps_errors = (signs > 0).all() and not _is_steep(data.seen.weights) and not settings.noise
    noise = None if settings.noise is None else settings.noise / data.magnitudes[outputs]
    return Freedoms(
        kernel=settings.kernel and covariance_of(settings.kernel),
        spread=settings.spread,
        labels=symmetry.tied_inputs(),
        trend=settings.linear if keeps_slopes and settings.spread is None else False,
        map_inputs=may_map and symmetry.order == 1 and settings.spread is None,
        map_targets=bool(may_map and keeps_errors and not settings.classes),
        noise=noise,
        classify=bool(settings.classes),
    )


def _order(sample: Sample, rare: Array, settings: Settings) -> tuple[Array, Array]:
    """Random, but for the points that a few rows would miss: the `rare` rows of the user's data,
    and some at which an almost constant input varies. Also returns those."""
    order = settings.rng.permutation(len(sample))
    if settings.spread is not None:
        return order, order[:0]
    unusual = sample.X[order] != np.median(sample.X, axis=0)
    unusual &= (np.cumsum(unusual, axis=0) <= 4) & (unusual.mean(axis=0) < 0.02)
    first = np.flatnonzero(unusual.any(axis=1) | np.isin(sample.rows[order], rare))[:_MOST_FIRST]
    return np.concatenate([order[first], np.delete(order, first)]), order[first]


def _of_outputs(sample: Sample, outputs: Array) -> Sample:
    return replace(sample, Y=sample.Y[:, outputs], scatter=sample.scatter[:, outputs])


def _process(found: Hypothesis, settings: Settings) -> tuple[Process, InputMap | None]:
    input_map, spread = found.frame.settled(found.parameters)
    trend = float(np.exp(found.parameters.trend).sum()) / found.frame.axes or float(
        bool(settings.linear)
    )
    spread = spread if settings.spread is None else settings.spread
    return Process(found.kernel, spread, math.exp(found.parameters.noise), None, trend), input_map


def _output_map(found: Hypothesis, outputs: Array, magnitudes: Array) -> OutputMap | None:
    """In the user's units, and for all outputs. Its gain is set once the errors are known."""
    if (own := found.targets.mapping) is None:
        return None
    anchor, bend, gain, limit = np.repeat([[0.0], [np.inf], [1.0], [0.0]], len(magnitudes), axis=1)
    anchor[outputs], bend[outputs], gain[outputs] = (
        np.array([own.anchor, own.bend, own.gain]) * magnitudes[outputs]
    )
    limit[outputs] = own.limit
    return OutputMap(anchor, bend, gain, limit)


def _groups(found: Hypothesis) -> list[Array]:
    """The outputs in groups of like noise, the cleanest first."""
    errors = found.loo_errors(np.arange(min(len(found.targets.sample), BLOCK)))[0]
    errors = np.log(np.median(np.abs(errors), axis=0) + 1e-100)
    order = np.argsort(errors, kind="stable")
    gaps = np.diff(errors[order])
    widest = np.argsort(-gaps)[: _MOST_GROUPS - 1]
    return np.split(order, 1 + np.sort(widest[gaps[widest] > math.log(_UNEQUAL)]))


def tuned(data: Data, settings: Settings, rare: Array) -> Tuning:
    """`rare` numbers rows that the tuning must see."""
    scales, outputs, weights = (
        data.input_scales,
        np.flatnonzero(data.folded.deviations),
        data.seen.weights,
    )
    if len(data.sample) < 3 or not scales.any() or not len(outputs):
        spread = np.where(
            scales > 0, scales * math.sqrt(int(np.count_nonzero(scales)) or 1), IGNORED
        )
        spread = spread if settings.spread is None else settings.spread
        noise, trend = 1e-14 if settings.noise == 0 else 1e-3, float(bool(settings.linear))
        return Tuning.given(
            Process(covariance_of(settings.kernel or Gaussian), spread, noise, None, trend), data
        )
    (order, rare), free = _order(data.sample, rare, settings), _freedoms(data, settings, outputs)
    sample, effective_weight = _of_outputs(data.folded[order], outputs), None
    with progress(settings.verbose, "tuning", "round") as tick:
        found = learnt(sample, scales, free, tick)
        if _is_steep(weights) and settings.noise is None:
            # Weights this steep may say what matters, and nothing of how noisy a row is.
            alike = data.seen._replace(weights=np.ones(len(weights)))
            even = folded(grouped(data.sample.X, data.sample.rows, alike), settings.symmetry)
            even = _of_outputs(even[order], outputs)
            if (rival := learnt(even, scales, free, tick)).loss < found.loss:
                capped = np.minimum(weights, STEEP * np.quantile(weights, 0.9))
                found, sample, effective_weight = rival, even, np.average(capped, weights=capped)

        each_group, groups = [found], [np.arange(len(outputs))]
        may_split = settings.spread is None and not settings.classes and settings.noise is None
        if may_split and 1 < len(outputs) == found.targets.sample.Y.shape[1]:
            groups = _groups(found)
        if len(groups) > 1:  # they share their nodes' kernel and coordinates
            free, each_group = free._replace(map_inputs=False, map_targets=False), []
            for group in groups:
                each_group.append(learnt(_of_outputs(sample, group), scales, free, tick))
                free = free._replace(kernel=each_group[0].kernel)

    processes, input_maps = zip(*(_process(one, settings) for one in each_group), strict=True)
    if effective_weight:  # Kish's
        processes = tuple(
            replace(p, noise=p.noise * effective_weight, even_noise=p.noise) for p in processes
        )
    groups = [outputs[group] for group in groups]
    groups[-1] = np.union1d(groups[-1], np.setdiff1d(np.arange(len(data.magnitudes)), outputs))
    maps = Maps(input_maps[0], _output_map(each_group[0], outputs, data.magnitudes))
    optimism = 1 + 1.5 * found.freedom / min(len(sample), MOST_BLOCKS * BLOCK) * (
        settings.spread is None
    )
    return Tuning(
        list(processes),
        groups,
        maps,
        optimism,
        all(one.is_exact for one in each_group),
        rare,
        found,
        order,
        outputs,
    )
