"""The standard deviation of a new observation."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.factorizations import quadratic_form
from .._runtime.types import Array
from ..basis.centers import Centers, scale_of
from ..basis.kernels import KernelType
from ..network.nodes import Nodes
from ..priors.symmetry import Symmetry
from .profile import Profile

_PIECE = 2**18  # entries of a design matrix held at once


@dataclass(frozen=True, eq=False)
class ErrorBars:
    """Between the model's maps, the variance is `unit²` times

        scale · profile · (new_noise / usual_weight + noise · leverage + power) + far · beyond².

    The leverage `pᵀ (factorᵀ factor)⁻¹ p`, for the terms p at a query, is the uncertainty of the
    weights. The squared power function `1 − kᵀ (rootᵀ root)⁻¹ k`, for the query's covariances k
    with the `inducing` points, is the share of a process's variance that no weight could explain.
    `beyond` rises from 0 to 1 as that power does from `usual_power`, so that `far` brings the
    variance up to the targets' own away from the data. `profile` is how the errors vary beyond all
    that, and `usual_weight` how the rows' weights do.

    The output map's slope brings that to the user's units. As `beyond` rises, that slope
    rises to at least `far_slope`, since far from the data a prediction may be small by mistake.
    The last six fields are (outputs,).
    """

    nodes: Nodes
    factor: Array
    symmetry: Symmetry
    kernel: KernelType
    inducing: Array
    root: Array
    profile: Profile
    usual_weight: Profile
    usual_power: float
    noise: Array
    new_noise: Array
    scale: Array
    far: Array
    far_slope: Array
    unit: Array

    def folded(self, X: Array) -> tuple[Array, Array]:
        """One image of each row, and its sign, so that the bars have the model's symmetry."""
        return self.symmetry.fold(X, scale_of(self.nodes.plain.spread))

    def covariance(self, A: Array, B: Array) -> Array:
        return Centers(B, scale_of(self.nodes.plain.spread), self.kernel).matrix(A)

    def pieces(self, X: Array) -> Iterator[tuple[slice, Array, Array, Array]]:
        """For a few rows at a time: leverage, power, and which inducing point each is, or -1."""
        step = max(64, _PIECE // (len(self.factor) + 32))
        for start in range(0, len(X), step):
            x = doubles(X[start : start + step])
            covariances = self.covariance(self.inducing, self.folded(x)[0])
            leverage = quadratic_form(self.factor, self.nodes.at(x)(slice(None)))
            power = np.maximum(1 - quadratic_form(self.root, covariances), 0)
            own = np.vstack([np.zeros(len(x), bool), covariances == 1]).argmax(axis=0) - 1
            yield slice(start, start + step), leverage, power, own

    def __call__(self, X: Array, F: Array, slopes: Array) -> Array:
        """(n, outputs), at mapped inputs `X` where the mapped predictions are `F` and the output
        map has these `slopes`."""
        out = np.empty(F.shape)
        for rows, leverage, power, _ in self.pieces(X):
            x, signs = self.folded(X[rows])
            place = x, F[rows] * signs[:, None]
            variance = self.new_noise / self.usual_weight(*place) + np.outer(leverage, self.noise)
            variance = self.scale * self.profile(*place) * (variance + power[:, None])
            beyond = np.maximum(power - self.usual_power, 0) / (1 - self.usual_power)
            rises = np.maximum(self.far_slope / slopes[rows], 1.0) ** beyond[:, None]
            variance += np.outer(beyond**2, self.far)
            out[rows] = np.sqrt(variance) * self.unit * slopes[rows] * rises
        return out
