"""The standard deviation of a new observation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.types import Array
from ..basis.centers import scale_of
from ..gp import Process, quadratic_form
from ..network.nodes import Nodes
from ..priors.symmetry import Symmetry

_PIECE = 2**18  # entries of a design matrix held at once


@dataclass(frozen=True, eq=False)
class ErrorBars:
    """The variance is `unit² (scale (new_noise + noise · leverage + novelty) + far · novelty²)`.

    The leverage `pᵀ (factorᵀ factor)⁻¹ p`, for the terms p at a query, is the uncertainty of the
    weights. The novelty `1 − kᵀ (rootᵀ root)⁻¹ k`, for the query's covariances k with the
    `anchors`, is the share of the process's variance that no weight could explain. `far` brings the
    variance up to the targets' own, away from the data. `scale`, `far` and `unit` are (outputs,).
    """

    nodes: Nodes
    factor: Array
    symmetry: Symmetry
    process: Process
    anchors: Array
    root: Array
    new_noise: float
    scale: Array
    far: Array
    unit: Array

    def pieces(self, X: Array) -> Iterator[tuple[slice, Array, Array, Array]]:
        """For a few rows at a time: leverage, novelty, and the anchor that each is, or -1."""
        scale, step = scale_of(self.process.spread), max(64, _PIECE // (len(self.factor) + 32))
        for start in range(0, len(X), step):
            x = doubles(X[start : start + step])
            covariances = self.process.covariance(self.anchors, self.symmetry.fold(x, scale)[0])
            leverage = quadratic_form(self.factor, self.nodes.at(x)(slice(None)))
            novelty = np.maximum(1 - quadratic_form(self.root, covariances), 0)
            own = np.vstack([np.zeros(len(x), bool), covariances == 1]).argmax(axis=0) - 1
            yield slice(start, start + step), leverage, novelty, own

    def __call__(self, X: Array) -> Array:
        """(queries, outputs)."""
        out = np.empty((len(X), len(self.scale)))
        for rows, leverage, novelty, _ in self.pieces(X):
            variance = np.outer(
                self.new_noise + self.process.noise * leverage + novelty, self.scale
            )
            out[rows] = np.sqrt(variance + np.outer(novelty**2, self.far)) * self.unit
        return out
