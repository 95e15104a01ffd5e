"""Tuning on values and slopes together, by their marginal likelihood."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from .._runtime.progress import progress
from .._runtime.threads import each
from .._runtime.types import Array
from ..basis.kernels import Gaussian, KernelType, Matern32, Matern52, covariance_of
from ..data.sample import deviations
from ..gp import JITTER, Process
from .frames import FEW_AXES, Frame, Parameters, plain_frame
from .hermite import JointBlock
from .hypotheses import BLOCK
from .measured import Measured, measured, patterns
from .newton import Evaluation, minimize
from .sampling import NO_MAPS, Data, Maps
from .settings import Settings
from .tuning import SlopeTuning, Tuning

_ONE_BLOCK, _BLOCK, _BLOCKS = 600, 360, 4  # observations, all together or in each of these
_MOST_HELD_OUT = 3000  # observations up to which leaving rows out is exact
_LOG_NOISES = math.log(1e-14), math.log(1e12)
_EXACT = 1e-6  # a noise ratio under which data count as noise-free
_KNOWN = 1e4  # the precision that holds the log noise to a given `noise`


def _of_outputs(seen: Measured, outputs: Array) -> Measured:
    own = seen._replace(targets=seen.targets[:, outputs])
    return own.take(~np.isnan(own.targets[:, 0]))


def _blocks(seen: Measured, spread: Array, rng: np.random.Generator) -> list[Array]:
    """All the observations or, if they are many, random rows and neighbourhoods by turns."""
    if len(seen.rows) <= _ONE_BLOCK:
        return [np.arange(len(seen.rows))]
    rows, Z = seen.rows[seen.is_value], seen.Z[seen.is_value] / spread
    size = max(_BLOCK * len(rows) // len(seen.rows), 15)
    # Rows with slopes come first, in case they are few.
    order = np.argsort(
        rng.random(len(rows)) ** np.where(np.isin(rows, seen.rows[~seen.is_value]), 20, 1)
    )
    blocks: list[Array] = []
    while len(blocks) < _BLOCKS and len(order) >= size // 2:
        if len(blocks) % 2 and len(rows) > _BLOCKS * size:
            order = order[np.argsort(np.square(Z[order] - Z[order[0]]).sum(axis=1))]
            taken, order = order[:size], rng.permutation(order[size:])
        else:
            taken, order = order[:size], order[size:]
        block = np.flatnonzero(np.isin(seen.rows, rows[taken]))
        extra = rng.permutation(block[len(taken) :])[: _ONE_BLOCK - len(taken)]
        blocks.append(np.union1d(block[: len(taken)], extra))
    return blocks


@dataclass(frozen=True, eq=False)
class _Rival:
    """One way to explain the `blocks`, whose targets were divided by `units`. Its `vector` holds
    the log widths in the `frame`, and then the log noises of a slope and of a value."""

    maps: Maps
    frame: Frame
    blocks: list[Measured]
    units: Array
    log_slopes: float
    known_noise: float | None
    kernel: KernelType
    vector: Array
    loss: float = math.inf

    def spread(self, vector: Array) -> Array:
        return self.frame.units * np.exp(vector[:-2])[self.frame.groups]

    def evaluated(self, vector: Array) -> Evaluation:
        """The negative log of the marginal likelihood, with the signal's variance profiled out."""
        cost = len(self.blocks[0].rows) ** 3 / 50
        given = self.spread(vector), np.exp(vector[-2:])
        blocks = each(lambda seen: JointBlock(self.kernel, seen, *given), self.blocks, cost)
        count, fit = sum(b.solved.size for b in blocks), sum(b.fit for b in blocks)
        none = np.empty(0)
        loss, pull, stiffness = self.frame.prior(Parameters(none, none, vector[:-2], none, 0.0))
        if not fit > 0:
            return Evaluation(vector, math.inf, lambda: (pull, stiffness))
        loss += (
            count * math.log(fit / count) + sum(b.logdet for b in blocks)
        ) / 2 - self.log_slopes
        miss = math.log(fit / count / self.known_noise) + vector[-1] if self.known_noise else 0.0

        def derivatives() -> tuple[Array, Array]:
            parts = each(JointBlock.derivatives, blocks, 3 * cost)
            traces, pulls, information = (np.sum(p, axis=0) for p in zip(*parts, strict=True))
            gradient = (traces - pulls * count / fit) / 2
            hessian = (information - np.outer(pulls, pulls) / fit) * count / fit / 2
            if self.known_noise:
                rates = np.eye(len(pulls))[-1] - pulls / fit
                gradient += _KNOWN * miss * rates
                hessian += _KNOWN * np.outer(rates, rates)
            ties = np.eye(len(vector))[np.append(self.frame.groups, [-2, -1])]
            return gradient @ ties + np.append(pull, 0.0), ties.T @ hessian @ ties + np.pad(
                stiffness, (0, 1)
            )

        return Evaluation(vector, loss + _KNOWN * miss**2 / 2, derivatives)

    def judged(self) -> "_Rival":
        return replace(self, loss=self.evaluated(self.vector).loss)

    def improved(self, evaluations: int) -> "_Rival":
        bounds = np.array([*self.frame.bounds()[:-1], _LOG_NOISES, _LOG_NOISES])
        if self.known_noise == 0:
            bounds[-1, 1] = _LOG_NOISES[0]
        if self.blocks[0].is_value.sum() < 3:  # too few to tell noise from signal
            bounds[-2:, 1] = _LOG_NOISES[0]
        found = minimize(self.evaluated, self.vector, bounds, evaluations, 0.5)
        return replace(self, vector=found.parameters, loss=found.loss)


def _standardized(seen: Measured) -> tuple[Measured, Array]:
    level = np.average(
        seen.targets[seen.is_value], axis=0, weights=np.minimum(seen.weights[seen.is_value], 1)
    )
    targets = seen.targets - np.outer(seen.is_value, level)
    units = np.sqrt(np.nanmean(np.square(targets), axis=0)) + 1e-100
    return seen._replace(targets=targets / units), units


def _starts(
    data: Data, values: Tuning, maps: Maps, blocks: list[Array], settings: Settings
) -> tuple[_Rival, list[_Rival]]:
    """The best of a few that trust the slopes; and the values' own process, with more and more
    noise on them.

    Equal values are a level set, of which the two sides are wanted. Away from the data a smooth
    process would swing back through the level, so that starts from a rough one.
    """
    seen, units = _standardized(measured(data.drawn, data, maps))
    lengths = np.abs(seen.directions).max(axis=0)
    scales = np.where(
        deviations(seen.Z) > 0, deviations(seen.Z), np.where(lengths > 0, lengths, 1.0)
    )
    labels = settings.symmetry.tied_inputs() if maps.inputs is None else np.arange(len(scales))
    scales = np.array([scales[labels == label].max() for label in labels])
    is_tuned = settings.spread is None
    frame = plain_frame(
        seen.Z[:2], scales if settings.spread is None else settings.spread, labels, False, is_tuned
    )

    used, groups = np.concatenate(blocks), patterns(cast(Array, data.rows.gradients))
    logs = -np.log(units * data.magnitudes) * np.ones((len(data.drawn.Y), 1))
    if (mapping := maps.targets) is not None:
        bent = -np.log(units * np.hypot(mapping.bend, data.drawn.Y - mapping.anchor))
        logs = np.where(np.isfinite(mapping.bend), bent, logs)
    order = np.argsort(data.drawn.numbers)
    logs = logs[order[np.searchsorted(data.drawn.numbers, seen.rows[used], sorter=order)]]
    noise = settings.noise and float(np.mean(np.square(settings.noise / data.magnitudes / units)))

    usual = np.full(frame.groups.max() + 1, math.log(len(scales)) / 2)
    is_level_set = not data.sample.deviations.any()
    kernel = covariance_of(settings.kernel or (Matern32 if is_level_set else Matern52))
    rival = _Rival(
        maps=maps,
        frame=frame,
        blocks=[_of_outputs(seen.take(block), group) for block in blocks for group in groups],
        units=units,
        log_slopes=float(logs[~np.isnan(seen.targets[used])].sum()),
        known_noise=noise,
        kernel=kernel if kernel.cusp > 2 else Matern32,  # a rougher process has no slopes
        vector=usual,
    )
    guesses = [usual + 0.5] + [usual - 1.5] * (len(scales) <= FEW_AXES)
    rivals = [
        replace(rival, vector=np.append(widths * is_tuned, [-7.0, -7.0])) for widths in guesses
    ]
    doubting = []
    if not is_level_set and (maps is values.maps or not any(values.maps)):
        process = values.processes[0]
        learnt = np.log(process.spread / scales) * is_tuned
        learnt = np.bincount(frame.groups, learnt) / np.bincount(frame.groups)
        rivals.append(replace(rival, vector=np.append(learnt.clip(-6, 3), [-7.0, -7.0])))
        rival = replace(rival, kernel=process.kernel) if process.kernel.cusp > 2 else rival
        noise = max(math.log(process.noise), _LOG_NOISES[0])
        for slope_noise in -7.0, 0.0, 7.0:
            doubting.append(
                replace(rival, vector=np.append(learnt.clip(-9, 9), [slope_noise, noise]))
            )
    return _best(each.judged() for each in rivals), doubting


def _best(rivals: Iterable[_Rival]) -> _Rival:
    return min(rivals, key=lambda rival: rival.loss)


def _with_best_kernel(found: _Rival) -> _Rival:
    """A smoother or a rougher one than Matérn 5/2, from the widths at which it is like that."""
    widths, noises = found.vector[:-2], found.vector[-2:]
    narrower = widths - 0.5 - max(widths.min() - 1, 0)
    rival = replace(found, kernel=Gaussian, vector=np.append(narrower, noises)).improved(4)
    if rival.loss < found.loss + sum(len(block.rows) for block in found.blocks) / 8:
        rival = rival.improved(15)
    if rival.loss >= found.loss:
        rival = replace(found, kernel=Matern32, vector=np.append(widths + 0.4, noises)).improved(3)
    return _best([found, rival])


def _refuse_contradiction(data: Data, values: Tuning, found: _Rival) -> None:
    """Slopes of the wrong sign or units agree with each other, so the likelihood would believe
    them, and take the values for noise."""
    alone, count = values.hypothesis, min(len(data.sample), BLOCK)
    if alone is None or count < 10 + 3 * alone.frame.axes:
        return
    expected = math.sqrt(
        np.mean(alone.loo_errors(np.arange(count))[0] ** 2) / np.mean(alone.targets.sample.Y**2)
    )
    seen = found.blocks[0]
    block = JointBlock(found.kernel, seen, found.spread(found.vector), np.exp(found.vector[-2:]))
    misses = (block.variances * block.solved).T[seen.is_value].std(axis=0)
    sizes = seen.targets[seen.is_value].std(axis=0)
    if ((share := misses[sizes > 0] / sizes[sizes > 0]) > max(5 * expected, 0.3)).any():
        raise ValueError(
            "`gradients` contradict `y`: a model with those slopes misses the values by "
            f"{share.max():.0%} of their deviation, and one without by {expected:.1%}. Check the "
            "slopes' signs, units and column order, and mark unknown ones with NaN."
        )


def _held_out(data: Data, found: _Rival, process: Process, noises: Array) -> Array | None:
    """As `Teacher` has it."""
    seen = _standardized(measured(data.drawn, data, found.maps))[0]
    if len(seen.rows) > _MOST_HELD_OUT or not data.is_whole:
        return None
    out = np.empty((2, *data.seen.Y.shape))
    for group in patterns(cast(Array, data.rows.gradients)):
        block = JointBlock(process.kernel, _of_outputs(seen, group), process.spread, noises)
        if block.logdet == math.inf:
            return None
        out[:, data.observation[:, None], group] = block.held_out() * found.units[group]
    return out


def tuned_with_slopes(data: Data, values: Tuning, settings: Settings) -> Tuning:
    """From the tuning on the `values` alone, whose maps are kept if the slopes bear them out."""
    seen = measured(data.drawn, data, NO_MAPS)
    blocks = _blocks(seen, deviations(seen.Z) + 1e-100, settings.rng)
    with progress(settings.verbose, "tuning with slopes", "round") as tick:
        each_maps = [NO_MAPS, values.maps] if any(values.maps) else [NO_MAPS]
        starts = [_starts(data, values, maps, blocks, settings) for maps in each_maps]
        found = _best(start.improved(4) for start, _ in starts).improved(6)
        tick()
        if settings.kernel is None and found.kernel is Matern52:
            found = _with_best_kernel(found)
        if doubting := starts[-1][1]:  # noisy or wrong slopes must not spoil what the values give
            rival = _best(each.judged() for each in doubting)
            found = _best([found, rival.improved(10) if rival.loss < found.loss + 30 else rival])
        tick()
        found = found.improved(10)
    _refuse_contradiction(data, values, found)
    noises = np.exp(found.vector[-2:]) + JITTER
    spread = found.spread(found.vector) if settings.spread is None else settings.spread
    process = Process(found.kernel, spread, noises[1], None, float(bool(settings.linear)))
    slopes = SlopeTuning(noises[1] / noises[0], _held_out(data, found, process, noises))
    optimism = 1 + 1.5 * len(found.vector) / sum(map(len, blocks))
    is_exact = bool(noises.max() < _EXACT) or settings.noise == 0
    return Tuning(
        [process], [np.arange(len(data.magnitudes))], found.maps, optimism, is_exact, slopes=slopes
    )
