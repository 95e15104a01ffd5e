"""The search for the hypothesis that explains a sample best, by the marginal likelihood.

Rivals compete on a few rows. The best is then tried with other kernels, sheared axes and finer
detail, on more and more rows. Each addition must pay for itself. Losses are in nats.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from .._runtime.types import Array
from ..basis.kernels import Gaussian, KernelType, Matern32, Matern52
from ..data.sample import Sample
from ..gp import JITTER
from .frames import STRAIGHT
from .hypotheses import BLOCK, Hypothesis, best, finer
from .labels import loosened, smoothed
from .starts import Freedoms, starts

MOST_BLOCKS = 10  # on which the tuning ends
_FEW = 150  # rows on which the starts compete
_MOST_SHEARED = 8  # axes; the shears grow as their square
_DECISIVE = 0.75  # nats for each row: the map halves the typical error
_PERSISTENT = 0.5  # a `Block.persistence` from which the residual is noise
_NEGLIGIBLE = 3e-6  # an error so small that, were it noise, passing through it would do no harm
_WELL_PREDICTED = 0.02  # a leave-one-out error, in the targets' standard deviations
# From the smoothest: each kernel, and the width at which it is like a Gaussian of width 1.
_KERNELS: dict[KernelType, float] = {Gaussian: 1.0, Matern52: 1.6, Matern32: 2.5}

Blocks: TypeAlias = list[Array]


def _with_kernel(found: Hypothesis, kernel: KernelType, blocks: Blocks) -> Hypothesis:
    """A rough kernel mimics a smooth one with huge widths and variance, which must be undone."""
    parameters = found.parameters
    widths = parameters.widths + math.log(_KERNELS[kernel] / _KERNELS[found.kernel])
    rival = replace(found, kernel=kernel, parameters=parameters._replace(widths=widths))
    if _KERNELS[kernel] > _KERNELS[found.kernel] or (excess := widths.min() - math.log(2)) <= 0:
        return rival
    noise = math.log((math.exp(parameters.noise) + JITTER) * found.likelihood(blocks).signal / 4)
    noise = float(np.clip(noise, *found.noise_bounds))
    narrow = rival.judged(
        blocks, widths=widths - excess, noise=noise, trend=np.minimum(parameters.trend, 0)
    )
    return best([rival.judged(blocks), narrow])


def _with_best_kernel(
    found: Hypothesis, blocks: Blocks, others: list[KernelType], enough: float
) -> Hypothesis:
    """The first of `others` that is better. Within a nat the rougher wins, as it errs less
    badly."""
    for kernel in others:
        is_smoother = _KERNELS[kernel] < _KERNELS[found.kernel]
        rival = _with_kernel(found, kernel, blocks).improved(blocks, 2, enough)
        # With little noise, a smoother kernel's optimum is many steps away.
        if rival.loss < found.loss + 5 or (is_smoother and found.parameters.noise < -9):
            rival = rival.improved(blocks, 25, enough)
        if rival.loss + (1 if is_smoother else -1) < found.loss:
            return rival
    return found


def _sheared(found: Hypothesis, blocks: Blocks) -> Hypothesis:
    """With each narrow axis free to lean towards the wider ones, if that pays as the BIC asks."""
    frame = found.frame
    if frame.basis is not None or not 2 <= frame.axes <= _MOST_SHEARED:
        return found
    pairs = np.array(list(itertools.combinations(np.argsort(found.parameters.widths), 2)))
    price = len(pairs) * math.log(sum(map(len, blocks))) / 2 + 3
    parameters = found.parameters._replace(shears=np.zeros(len(pairs)))
    rival = replace(found, frame=replace(frame, pairs=pairs), parameters=parameters)
    rival = rival.improved(blocks, 2)
    if rival.loss < found.loss - price / 3:
        rival = rival.improved(blocks, 30)
    return rival if rival.loss < found.loss - price else found


def _simplified(found: Hypothesis, blocks: Blocks, may_drop_trend: bool) -> Hypothesis:
    """Without the bends and the trend that the data do not ask for."""
    if (straight := found.parameters.bends > STRAIGHT).any() and not len(found.frame.pairs):
        frame, parameters = found.frame.unbent(found.parameters, straight)
        rival = replace(found, frame=frame, parameters=parameters).judged(blocks)
        found = rival if rival.loss < found.loss + 1 else found
    if may_drop_trend:
        rival = replace(found, frame=replace(found.frame, has_trend=False))
        found = best([found, rival.judged(blocks, trend=np.empty(0))])
    return found


def _squared_error(found: Hypothesis, rows: Array, Y: Array) -> float:
    """Of the leave-one-out predictions of the unmapped targets `Y`."""
    errors, mapping = found.loo_errors(rows)[0] * found.targets.units, found.targets.mapping
    if mapping is not None:
        errors = Y[rows] - mapping.smeared(errors).back(mapping(Y[rows]) - errors)
    return float(np.square(errors).sum())


def _best_map(rivals: list[Hypothesis], rows: Array, Y: Array) -> Hypothesis:
    """The likelihood favours any map that evens out the noise, so it must also predict better.

    A few rows in the tail decide that, and a decisive gain in likelihood may overrule them.
    """
    found, plain = best(rivals), best(h for h in rivals if h.targets.mapping is None)
    if found is plain or Y.shape[1] != found.targets.sample.Y.shape[1]:
        return plain
    allowed = math.exp(4 * max((plain.loss - found.loss) / len(rows) - _DECISIVE, 0))
    is_better = _squared_error(found, rows, Y) <= allowed * _squared_error(plain, rows, Y)
    return found if is_better else plain


def _exact_if_so(found: Hypothesis, blocks: Blocks, may_roughen: bool) -> Hypothesis:
    """Without noise, if the targets are well predicted, and little worse for that.

    A Gaussian takes some noise to stand for a function's finer detail, so a rougher is tried too.
    """

    def error(errors: Array) -> float:
        return math.sqrt(np.mean(errors**2))

    errors, noise_shares = found.loo_errors(blocks[0])
    is_noisy = error(errors) > _WELL_PREDICTED or np.median(noise_shares) > 0.75
    if is_noisy or found.targets.sample.repeats.any():
        return found
    rivals = [replace(found, noise_bounds=(found.noise_bounds[0],) * 2)]
    if may_roughen and found.kernel is Gaussian:
        rivals.append(_with_kernel(rivals[0], Matern52, blocks))
    for start in rivals:
        rival = start.improved(blocks, 8)
        if rival.loss == math.inf:
            continue
        is_tiny = np.median(np.abs(errors)) < _NEGLIGIBLE
        if not is_tiny and rival.likelihood(blocks[:1]).blocks[0].persistence() > _PERSISTENT:
            continue
        if rival.loss < found.loss + 2 or error(rival.loo_errors(blocks[0])[0]) < 1.25 * error(
            errors
        ):
            return rival
    return found


def learnt(
    sample: Sample, scales: Array, free: Freedoms, on_round: Callable[[], object]
) -> Hypothesis:
    """For a sample in random order, some of whose inputs and all of whose outputs vary.

    `scales` (inputs,) are the inputs' standard deviations.
    """
    few, blocks = ([np.arange(min(len(sample), count))] for count in (_FEW, BLOCK))
    rivals = [
        best(h.improved(few, 25, 0.5) for h in group) for group in starts(sample, scales, free)
    ]
    on_round()
    if len(sample) > _FEW:
        rivals = [
            (finer(h, blocks) if h.frame.is_tuned else h).improved(blocks, 12) for h in rivals
        ]
    found = _best_map(rivals, blocks[0], sample.Y)
    if free.spread is not None:
        return found

    if free.classify:
        found = loosened(found, blocks)
    if free.kernel is None:
        found = _with_best_kernel(found, blocks, [Gaussian, Matern32], 0.2)
    if free.map_inputs:
        found = _sheared(found, blocks)
    on_round()

    if len(sample) > BLOCK:
        blocks = found.blocks(MOST_BLOCKS)
        enough = 0.2 + len(blocks) / 2
        found = finer(found, blocks).improved(blocks, 12, enough)
        if free.kernel is None:
            rougher = [kernel for kernel in _KERNELS if _KERNELS[kernel] > _KERNELS[found.kernel]]
            found = _with_best_kernel(found, blocks, rougher[:1], enough)
        on_round()
    found = _simplified(found, blocks, free.trend is None)
    if free.classify:
        return smoothed(found, blocks)
    if free.noise is None:
        found = _exact_if_so(found, blocks, free.kernel is None)
    return found
