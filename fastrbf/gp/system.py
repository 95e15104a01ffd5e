"""The covariance of some observations, factorised: what both the likelihood and the exact
posterior are made from."""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.factorizations import JITTER, JITTERS
from .._runtime.types import Array
from ..data.sample import Sample
from .covariance import mirror_jitter, own_covariance, symmetric_covariance
from .dense import factorized, inverse_root
from .process import Observations, Process

_PIECE = 512  # columns of the inverse root that are copied at a time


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


class System:
    """`C = K + TᵀT + diag(noise)`, for the kernel's covariance K and the affine terms T.

    K is summed over the process's symmetry. `jitter` is added to the noise, as a share of
    the diagonal.

    Attributes
    ----------
    noise : (n,) array
        With the jitter.
    factor : (n, n) array
        Cholesky's, in the upper triangle. Reading `inverse_root` deletes it.
    logdet : float
        Infinite if the factorisation failed.
    weights : (outputs, n) array
        `C⁻¹ Y`.
    """

    def __init__(self, process: Process, seen: Observations, jitter: float = JITTER) -> None:
        if process.kernel is None:
            C = np.zeros((len(seen.Z), len(seen.Z)))
        else:
            C = own_covariance(process.kernel, process.spread, seen, process.space.symmetry)
        self.process, self.seen, self.T = process, seen, seen.affine_terms(process)
        noise = seen.noise(process) + mirror_jitter(process.space.symmetry, jitter)
        found = factorized(C, self.T, noise, jitter, seen.Y.T)
        self.factor, (self.logdet, self.weights, self.noise) = C, found
        self._inverse_root: Array | None = None

    @property  # before Python 3.12, a `cached_property` would make all threads take turns here
    def inverse_root(self) -> Array:
        """The lower triangle M, for which `C⁻¹ = MᵀM`. It uses up the factor."""
        if self._inverse_root is None:
            self._inverse_root = inverse_root(self.factor)
            del self.factor
        return self._inverse_root

    @classmethod
    def stable(cls, process: Process, seen: Observations) -> "System":
        """With the least jitter that lets it be factorised."""
        for jitter in JITTERS[:-1]:
            if (system := cls(process, seen, jitter)).logdet < math.inf:
                return system
            del system  # there may be no room for two
        return cls(process, seen, JITTERS[-1])

    def mean(self, queries: Observations) -> Array:
        """The posterior's of some values, (n, outputs)."""
        process, A = self.process, self.weights.T
        means = queries.affine_terms(process).T @ (self.T @ A)
        if process.kernel is not None:
            symmetry = process.space.symmetry
            K = symmetric_covariance(process.kernel, process.spread, queries, self.seen, symmetry)
            means += K @ A
        return np.add(process.space.level, means * process.space.units)

    def leave_out(self, sites: Array) -> tuple[Array, Array]:
        """The error (points, outputs) of each point's mean, and that error's variance, when all the
        observations that have its number in `sites` (n,) are predicted from the rest.

        The errors of the observations b are `((C⁻¹)_bb)⁻¹ (C⁻¹y)_b` (Rasmussen and Williams,
        eq. 5.12). This uses up the factor.
        """
        root, A, points = self.inverse_root, self.weights.T, self.seen.points
        variances = 1 / np.einsum("ij,ij->j", root, root)
        errors, counts = A * variances[:, None], np.bincount(sites)[sites]
        for count in np.unique(counts[counts > 1]):  # sites of one size are solved together
            members = np.flatnonzero(counts == count)
            groups = members[np.argsort(sites[members], kind="stable")].reshape(-1, count)
            for own in np.array_split(groups, 1 + groups.size // _PIECE):
                inverse = np.linalg.inv(np.linalg.qr(root.T[own].mT, mode="r"))
                errors[own] = inverse @ (inverse.mT @ A[own])
                variances[own] = np.square(inverse).sum(axis=2)
        return errors[:points] * self.process.space.units, variances[:points]

    def leave_one_out(self, sample: Sample) -> HeldOut:
        """For the values of the `sample` that was observed. A point's slopes leave with its
        value."""
        errors, variances = self.leave_out(np.append(np.arange(len(sample)), sample.slopes.point))
        return HeldOut.of_values(sample, errors, self.noise[: len(sample)] / variances)
