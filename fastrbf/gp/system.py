"""The covariance of some observations, factorised: what both the likelihood and the exact
posterior are made from."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from .._runtime.factorizations import JITTER, JITTERS
from .._runtime.lapack import factorize, invert, invert_triangle, solved
from .._runtime.types import Array
from ..data.sample import Sample
from ..priors.symmetry import Symmetry
from .covariance import covariance, symmetric_covariance
from .process import Observations, Process


class HeldOut(NamedTuple):
    """For each of some values: its `errors` (n, outputs) when it is predicted from all the rest,
    and `eta` (n,), which is 1 − its leverage. Its residual in the fit is their product.

    `eta` is also the share of that error's variance that is noise.
    """

    errors: Array
    eta: Array

    @classmethod
    def of_values(cls, sample: Sample, errors: Array, eta: Array) -> "HeldOut":
        """From the same for each point's mean. Of the values at a point, one is left out."""
        point, Y, weights = sample.values
        share = weights / sample.weights[point]
        residuals = Y - sample.Y[point] + (errors * eta[:, None])[point]
        eta = np.maximum(1 - share + share * eta[point], 1e-300)
        return cls(residuals / eta[:, None], eta)


def own_slopes(sample: Sample) -> list[Array]:
    """For each point with slopes, the places in `Observations` of its value and then of those."""
    points, starts = np.unique(sample.slopes.point, return_index=True)
    runs = np.split(len(sample) + np.arange(len(sample.slopes.point)), starts[1:])
    return [np.append(point, run) for point, run in zip(points, runs, strict=False)]


class System:
    """`C = K + T Tᵀ + diag(noise)`, for the kernel's covariance K and the affine terms T.

    K is summed over the `symmetry` if one is given. `jitter` is added to the noise, as a share of
    the diagonal.

    Attributes
    ----------
    noise : (n,) array
        With the jitter.
    factor : (n, n) array
        Cholesky's, in the lower triangle.
    logdet : float
        Infinite if the factorisation failed.
    weights : (outputs, n) array
        `C⁻¹ Y`.
    """

    def __init__(
        self,
        process: Process,
        seen: Observations,
        symmetry: Symmetry | None = None,
        jitter: float = JITTER,
    ) -> None:
        if process.kernel is None:
            C = np.zeros((len(seen.Z), len(seen.Z)))
        elif symmetry is None:
            C = covariance(process.kernel, process.spread, seen, seen)
        else:
            C = symmetric_covariance(process.kernel, process.spread, seen, symmetry)
        self.process, self.seen, self.T = process, seen, seen.affine_terms(process)
        blas.dsyrk(1.0, self.T.T, 1.0, C.T, trans=1, overwrite_c=True)
        diagonal = C.reshape(-1)[:: len(C) + 1]
        self.noise = seen.noise(process) + jitter * diagonal
        diagonal += self.noise
        self.logdet = 2 * np.log(diagonal).sum() if factorize(C) else math.inf
        self.factor, self.weights = C, solved(C, seen.Y.T)

    def inverse(self) -> Array:
        """The lower triangle of `C⁻¹`."""
        inverse = self.factor.copy()
        invert(inverse)
        return inverse

    @classmethod
    def stable(
        cls, process: Process, seen: Observations, symmetry: Symmetry | None = None
    ) -> "System":
        """With the least jitter that lets it be factorised."""
        for jitter in JITTERS[:-1]:
            if (system := cls(process, seen, symmetry, jitter)).logdet < math.inf:
                return system
            del system  # there may be no room for two
        return cls(process, seen, symmetry, JITTERS[-1])

    def _cross(self, queries: Observations) -> Array:
        process = self.process
        K = queries.affine_terms(process) @ self.T.T
        if process.kernel is not None:
            K += covariance(process.kernel, process.spread, queries, self.seen)
        return K

    def mean(self, queries: Observations) -> Array:
        """The posterior's of some values, (n, outputs). This and `variance` are for a system with
        no symmetry."""
        space = self.process.space
        return np.add(space.level, self._cross(queries) @ self.weights.T * space.units)

    def variance(self, queries: Observations) -> Array:
        """The posterior's of some values, (n,), as a share of the signal's and without noise."""
        K, T = self._cross(queries), queries.affine_terms(self.process)
        prior = np.square(T).sum(axis=1) + (self.process.kernel is not None)
        return np.maximum(prior - np.einsum("qn,qn->q", K, solved(self.factor, K)), 0)

    def leave_one_out(self, sample: Sample) -> HeldOut:
        """For the values of the `sample` that was observed. It uses up the factor.

        The errors of the observations b are `((C⁻¹)_bb)⁻¹ (C⁻¹y)_b` (Rasmussen and Williams,
        eq. 5.12). A point's slopes are left out with its value.
        """
        root, points = invert_triangle(self.factor), len(sample)
        del self.factor
        variances = 1 / np.einsum("ij,ij->j", root[:, :points], root[:, :points])
        errors = self.weights.T[:points] * variances[:, None]
        for own in own_slopes(sample):
            row = np.linalg.inv(np.linalg.qr(root[:, own], mode="r"))
            row = row @ row[0]
            errors[own[0]], variances[own[0]] = self.weights[:, own] @ row, row[0]
        errors *= self.process.space.units
        return HeldOut.of_values(sample, errors, self.noise[:points] / variances)
