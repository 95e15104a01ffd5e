"""One width for each input, and the noise level, from a Gaussian process's marginal likelihood."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from .._runtime.progress import progress
from .._runtime.types import Array
from ..basis.kernels import KernelType, covariance_of
from ..data.sample import STEEP, Sample, grouped
from ..gp import Likelihood, Process
from .narrowing import narrowed
from .newton import minimize
from .sampling import Data, folded
from .settings import Settings
from .summary import GRAM_NOISE

IGNORED = 1e100  # the width of an input that never varies
_WIDTHS = (math.log(1e-4), math.log(1e4))  # in standard deviations of the input
_NOISE = (math.log(1e-12), math.log(1e3))  # as a share of the signal's variance
_STARTS = ((0.1, 0.03), (0.4, 0.1), (1.0, 1e-2), (3.0, 1e-4))  # width over √inputs, and noise
_DETAIL = ((0.04, 0.1), (0.01, 0.1), (0.0025, 0.1))
_STAGES = ((150, 25), (400, 12), (1000, 12))  # rows, and the most evaluations on them
_MOST_OUTPUTS = 8


def learn(
    sample: Sample,
    scales: Array,
    labels: Array,
    kernel: KernelType,
    spread: Array | None,
    rng: np.random.Generator,
    on_stage: Callable[[], object],
) -> tuple[Array, float, float]:
    """The widths, unless `spread` fixes them; the ratio of noise to signal variance; and the
    negative log likelihood, up to terms that depend only on the number of rows.

    Several starts compete on a few rows, and the best is refined on more and more.
    """
    used, sizes = scales > 0, sample.deviations
    if spread is None:
        widths = np.where(used, scales * math.sqrt(max(used.sum(), 1)), IGNORED)
    else:
        widths = spread.copy()
    if len(sample) < 3 or not used.any() or not sizes.any():
        return widths, 1e-3, 0.0
    sample = sample[rng.permutation(len(sample))]
    units = (scales if spread is None else spread)[used]
    Z = (sample.X[:, used] - np.median(sample.X[:, used], axis=0)) / units
    outputs = np.flatnonzero(sizes)
    outputs = outputs[np.linspace(0, len(outputs) - 1, min(len(outputs), _MOST_OUTPUTS), dtype=int)]
    Y = (sample.Y - sample.level)[:, outputs] / sizes[outputs]
    sample = replace(sample, X=Z, Y=Y, scatter=sample.scatter[:, outputs] / sizes[outputs] ** 2)

    shared = np.unique(labels[used] * (spread is None), return_inverse=True)[1]
    count = shared.max() + 1
    ties = sparse.eye_array(count + 1, format="csr")[np.append(shared, count)]
    bounds = np.array([_WIDTHS if spread is None else (0.0, 0.0)] * count + [_NOISE])

    # The noise is that of a row of weight 1, and its bounds must allow for the other rows.
    light, heavy = np.log(np.quantile(sample.weights, [0.1, 0.9]))
    bounds[-1] += [min(light, 0.0), max(heavy, 0.0)]

    def start(guess: tuple[float, float]) -> Array:
        return np.log([guess[0] * math.sqrt(Z.shape[1])] * count + [guess[1]])

    starts = list(map(start, _STARTS))
    if spread is not None:  # the noise alone needs little
        starts, sample = starts[-2:], sample[: _STAGES[1][0]]
    if heavy > math.log(STEEP):  # the heavy rows may be the ordinary ones
        starts += [np.append(s[:-1], s[-1] + heavy) for s in starts]
    for rows, evaluations in _STAGES:
        likelihood = Likelihood(sample[:rows], kernel, ties)
        if len(starts) == 1 and spread is None:  # more rows can show detail that looked like noise
            starts = [min([*starts, *map(start, _DETAIL)], key=lambda s: likelihood.at(s).loss)]
        found = sorted(
            (minimize(likelihood.at, s, bounds, evaluations) for s in starts), key=lambda f: f[0]
        )
        starts = [found[0][1]]
        on_stage()
        if rows >= len(sample):
            break
    logs = ties @ starts[0]
    widths[used] = units * np.exp(logs[:-1])
    units_of_y = len(likelihood.sample) * np.log(sizes[outputs]).mean()
    return widths, math.exp(logs[-1]), found[0][0] + units_of_y


def tuned(data: Data, settings: Settings) -> Process:
    """The process that explains the sample best."""
    kernel, rng, weights = covariance_of(settings.kernel), settings.rng, data.seen.weights
    sample, same_rows = data.folded, copy.deepcopy(rng)
    labels, even_noise = settings.symmetry.tied_inputs(), None
    with progress(settings.verbose, "tuning", "stage") as tick:
        given = data.input_scales, labels, kernel, settings.spread
        spread, noise, loss = learn(sample, *given, rng, tick)
        if weights.max() > STEEP**2 * np.quantile(weights, 0.1):
            # Weights this steep may say what matters, and nothing of how noisy a row is.
            alike = data.seen._replace(weights=np.ones(len(weights)))
            even = folded(grouped(data.sample.X, data.sample.rows, alike), settings.symmetry)
            if (found := learn(even, *given, same_rows, tick))[2] < loss:
                (spread, even_noise, _), sample = found, even
                capped = np.minimum(weights, STEEP * np.quantile(weights, 0.9))
                noise = even_noise * np.average(capped, weights=capped)  # Kish's effective weight
        own = Process(kernel, spread, even_noise or noise)
        is_resolved = own.noise >= GRAM_NOISE * np.quantile(sample.weights, 0.9)
        if data.streamed and settings.spread is None and is_resolved:
            spread = narrowed(sample, own, labels, rng)
            tick()
    return Process(kernel, spread, noise, even_noise)
