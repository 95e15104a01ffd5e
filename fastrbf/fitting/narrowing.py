"""Narrower widths where a large sample shows detail that the few rows of the tuning could not."""

import math
from dataclasses import replace

import numpy as np

from .._runtime.types import Array
from ..basis.centers import scale_of
from ..data.sample import Sample, covering, deviations
from ..gp import Process, confined_gcv

_ROWS, _CENTERS = 8192, 400
_MOST_INPUTS = 12
_LEAST_GAIN = 0.02


def narrowed(sample: Sample, process: Process, labels: Array, rng: np.random.Generator) -> Array:
    """Try each input narrower, and then all together. Inputs with one label move as one."""
    sizes, spread = sample.deviations, process.spread
    if len(sample) < 5 * _CENTERS or not sizes.any():
        return spread
    sample = sample[rng.permutation(len(sample))[:_ROWS]]
    sample.Y[:] = (sample.Y - sample.level) / np.where(sizes > 0, sizes, math.inf)
    relevance = deviations(sample.X) / spread
    inputs = np.argsort(-relevance)[: min(_MOST_INPUTS, np.count_nonzero(relevance))]
    moves = [np.where(labels == label, 0.25, 1.0) for label in dict.fromkeys(labels[inputs])]
    moves.append(np.full(len(spread), 0.5))

    def gcv(widths: Array) -> float:
        centers = sample.X[covering(sample.X, scale_of(widths), _CENTERS, np.random.default_rng(0))]
        return confined_gcv(replace(process, spread=widths), sample, centers)

    def along(move: Array) -> tuple[float, Array]:
        """Detail may lie beyond a plateau, so this goes on until the score worsens."""
        found = best, spread
        for steps in range(1, 6):
            score = gcv(spread * move**steps)
            if score > found[0] * (1 + _LEAST_GAIN / 2):
                break
            found = min(found, (score, spread * move**steps), key=lambda pair: pair[0])
        return found

    best = gcv(spread)
    for _ in range(3):
        score, trial = min(map(along, moves), key=lambda pair: pair[0])
        if score >= best * (1 - _LEAST_GAIN):
            break
        best, spread = score, trial
    return spread
