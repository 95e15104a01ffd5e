"""The standard deviation of a new observation."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack, solve_triangular

from .._checks import doubles
from .._jit import Array
from ..basis.centers import Centers, scale_of
from ..priors.nodes import Nodes
from ..priors.symmetry import Symmetry
from .sample import Sample, deviations

_PIECE = 2**20  # entries of a design matrix held at once


@dataclass(frozen=True, eq=False)
class ErrorBars:
    """The variance is `scale · (noise · (1 + leverage) + novelty) + far · novelty²`.

    Leverage is the uncertainty of the weights, and `factor` the root of their precision. Novelty
    is the share of a Gaussian process's variance that the centres leave unexplained, and `root` is
    that of their covariance. `far` brings the variance up to the targets' own, away from the data.
    """

    nodes: Nodes
    factor: Array
    symmetry: Symmetry
    centers: Array
    spread: Array
    code: int
    root: Array
    noise: float
    scale: Array
    far: Array

    def _parts(self, X: Array, training: bool = False) -> tuple[Array, Array]:
        scale = scale_of(self.spread)
        design = self.nodes.at(X)(slice(None))
        near = Centers(self.symmetry.fold(X, scale)[0], scale, self.code).matrix(self.centers)
        leverage, known = (
            np.square(solve_triangular(T, A, trans="T", check_finite=False)).sum(axis=0)
            for T, A in ((self.factor, design), (self.root, near))
        )
        novelty = np.maximum(1 - known, 0)
        if training and len(self.centers):  # a centre would be novel, were it left out
            alone = 1 / np.square(lapack.dtrtri(self.root)[0]).sum(axis=1)
            novelty = np.where(near.max(axis=0) == 1, alone[near.argmax(axis=0)], novelty)
        return leverage, novelty

    def calibrated(self, sample: Sample, errors: Array, optimism: float) -> "ErrorBars":
        """Scaled to the leave-one-out errors, given the training `errors` on the sample."""
        leverage, novelty = self._parts(sample.X, training=True)
        eta = np.maximum(1 - sample.weights * leverage, 1e-3)
        squares = (optimism * errors / eta[:, None]) ** 2 + sample.scatter / sample.weights[:, None]
        shape = self.noise * (1 + leverage / eta) + novelty
        ratios, share = squares / shape[:, None], min(0.95 * (1 + 1 / len(sample)), 1.0)
        # Real errors have heavy tails, so the scale is the one at which ±1.96 covers 95% of them.
        cover = np.quantile(ratios, share, axis=0, weights=sample.weights, method="inverted_cdf")
        mean = np.average(ratios, axis=0, weights=sample.weights)
        scale = np.where(sample.repeats.sum() > len(sample) or len(sample) < 20, mean, cover / 1.96**2)
        return replace(self, scale=scale, far=np.maximum(deviations(sample.Y) ** 2 - scale, 0))

    def __call__(self, X: Array) -> Array:
        out, step = np.empty((len(X), len(self.scale))), max(1, _PIECE // (len(self.factor) + 32))
        for start in range(0, len(X), step):
            leverage, novelty = self._parts(doubles(X[start : start + step]))
            variance = np.outer(self.noise * (1 + leverage) + novelty, self.scale)
            out[start : start + step] = np.sqrt(variance + np.outer(novelty**2, self.far))
        return out
