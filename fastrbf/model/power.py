"""The part of a Gaussian process that its values at some points leave undetermined."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from .._runtime.types import Array
from ..basis.centers import Centers, scale_of
from ..basis.kernels import KernelType
from ..gp.covariance import covariance_sides, symmetric_covariance
from ..gp.process import Observations
from ..priors.symmetry import Symmetry


def pivoted_cholesky(K: Array, tolerance: float) -> tuple[Array, Array]:
    """`U` (rank, n) and an order of the rows, for which `UᵀU` is `K` in that order but for a
    remainder whose diagonal is below the `tolerance`. `K` is overwritten."""
    if not len(K) or K.diagonal().max() <= tolerance:  # LAPACK would still take a first pivot
        return K[:0], np.arange(len(K))
    factor, pivots, rank, _ = lapack.dpstrf(K.T, tol=tolerance, overwrite_a=True)
    return np.triu(factor[:rank]), pivots - 1


@dataclass(frozen=True, eq=False)
class Power:
    """The covariance `k(x, x′) − k(x, U) K⁻¹ k(U, x′)`, given the values at the inducing `points`
    U, where `K = rootᵀ root`. Its diagonal is the squared power function (Wendland, "Scattered Data
    Approximation", 2005, chapter 11). The kernel k is summed over the `symmetry`.
    """

    kernel: KernelType
    spread: Array
    symmetry: Symmetry
    points: Array
    root: Array

    @classmethod
    def of_prior(cls, kernel: KernelType, spread: Array, symmetry: Symmetry) -> "Power":
        """With no points."""
        return cls(kernel, spread, symmetry, np.empty((0, len(spread))), np.empty((0, 0)))

    def _prior(self, A: Array, B: Array) -> Array:
        """k, as (len(A), len(B))."""
        a, b = Observations.of_points(A), Observations.of_points(B)
        return symmetric_covariance(self.kernel, self.spread, a, b, self.symmetry)

    def _prior_variances(self, X: Array) -> Array | float:
        """The diagonal of `_prior(X, X)`."""
        group, sides = self.symmetry, covariance_sides(self.spread, self.symmetry)
        if group.order == 1:
            return 1.0
        origin, total = Centers(0 * X[:1], scale_of(self.spread), self.kernel), np.zeros(len(X))
        for g, h in np.ndindex(group.order, sides):
            sign = group.element_signs[g] * group.element_signs[h]
            total += sign * origin.matrix(group.image(X, g) - group.image(X, h))[:, 0]
        return total / sides

    def whitened(self, X: Array) -> Array:
        """`root⁻ᵀ k(U, X)`, (points, n)."""
        if not len(self.points):
            return np.empty((0, len(X)))
        K = self._prior(X, self.points).T
        return np.asarray(lapack.dtrtrs(self.root, K, trans=1, overwrite_b=True)[0])

    def __call__(self, X: Array) -> Array:
        """The variances, (n,)."""
        V = self.whitened(X)
        return np.maximum(self._prior_variances(X) - np.einsum("un,un->n", V, V), 0)

    def covariance(self, X: Array) -> Array:
        """(n, n)."""
        V, C = self.whitened(X), self._prior(X, X)
        if len(V):
            C -= V.T @ V
        return C

    def given(self, X: Array, tolerance: float, most: int) -> "Power":
        """With at most so many more points, from among the rows of `X`. Each is the one with the
        greatest variance, until none has more than the `tolerance`."""
        C = self.covariance(X)
        C.flat[:: len(C) + 1] += np.linspace(0, tolerance / 1e6, len(C))  # rounding breaks no ties
        U, order = pivoted_cholesky(C, tolerance)
        old, rank = len(self.points), min(len(U), most)
        if rank < 1:
            return self
        new, root = X[order[:rank]], np.zeros((old + rank, old + rank), order="F")
        root[:old, :old], root[:old, old:] = self.root, self.whitened(new)
        root[old:, old:] = U[:rank, :rank]
        return replace(self, points=np.vstack([self.points, new]), root=root)
