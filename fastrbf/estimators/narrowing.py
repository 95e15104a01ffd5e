"""Narrower widths where a large sample shows detail that the few rows of the tuning could not."""

import math

import numpy as np
from scipy.linalg import blas, solve_triangular

from .._runtime.types import Array
from ..basis.centers import Centers, scale_of
from ..basis.kernels import KernelType
from .sample import JITTER, Sample, covering, deviations
from .summary import upper_root

_ROWS, _CENTERS = 8192, 400
_MOST_INPUTS = 12
_LEAST_GAIN = 0.02


def _score(sample: Sample, spread: Array, noise: float, kernel: KernelType) -> float:
    """Generalised cross-validation of a Gaussian process confined to a few centres."""
    scale, roots = scale_of(spread), np.sqrt(sample.weights)
    centers = sample.X[covering(sample.X, scale, _CENTERS, np.random.default_rng(0))]
    design = Centers(sample.X, scale, kernel).matrix(centers)
    design *= roots
    prior = noise * Centers(centers, scale, kernel).matrix(centers)
    gram = blas.dsyrk(1.0, design.T, trans=1)
    prior += np.diag(10 * JITTER * gram.diagonal())  # so that rounding is not counted as freedom
    root = upper_root(gram + prior)
    targets = sample.Y * roots[:, None]
    explained = solve_triangular(root, design @ targets, trans="T")
    error = np.square(targets - design.T @ solve_triangular(root, explained)).sum()
    shrunk = np.square(solve_triangular(root, upper_root(prior).T, trans="T")).sum()
    return float(error / (len(sample) - len(centers) + shrunk) ** 2)


def narrowed(
    sample: Sample,
    spread: Array,
    noise: float,
    labels: Array,
    kernel: KernelType,
    rng: np.random.Generator,
) -> Array:
    """Try each input narrower, and then all together. Inputs with one label move as one."""
    sizes = sample.deviations
    if len(sample) < 5 * _CENTERS or not sizes.any():
        return spread
    sample = sample[rng.permutation(len(sample))[:_ROWS]]
    sample.Y[:] = (sample.Y - sample.level) / np.where(sizes > 0, sizes, math.inf)
    relevance = deviations(sample.X) / spread
    inputs = np.argsort(-relevance)[: min(_MOST_INPUTS, np.count_nonzero(relevance))]
    moves = [np.where(labels == label, 0.25, 1.0) for label in dict.fromkeys(labels[inputs])]
    moves.append(np.full(len(spread), 0.5))

    def along(move: Array) -> tuple[float, Array]:
        """Detail may lie beyond a plateau, so this goes on until the score worsens."""
        found = best, spread
        for steps in range(1, 6):
            score = _score(sample, spread * move**steps, noise, kernel)
            if score > found[0] * (1 + _LEAST_GAIN / 2):
                break
            found = min(found, (score, spread * move**steps), key=lambda pair: pair[0])
        return found

    best = _score(sample, spread, noise, kernel)
    for _ in range(3):
        score, trial = min(map(along, moves), key=lambda pair: pair[0])
        if score >= best * (1 - _LEAST_GAIN):
            break
        best, spread = score, trial
    return spread
