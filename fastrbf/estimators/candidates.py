"""The candidate nodes of a fit, with its prior knowledge built in."""

from dataclasses import dataclass

import numpy as np
from numpy.linalg import LinAlgError

from .._runtime.types import Array
from ..basis.centers import Centers, scale_of
from ..basis.kernels import covariance_of
from ..priors.boundary import (
    Boundary,
    GeometricNodes,
    SmoothNodes,
    fixed_interpolant,
    widest_interpolant,
)
from ..priors.network import Network
from ..priors.nodes import Nodes, PlainNodes
from ..priors.symmetry import SymmetricNodes, Symmetry
from .sample import Sample, deviations

_MOST_MISS = 1e-4  # of the targets' size: a model further than this from a known value is refused


def affine_terms(
    X: Array, symmetry: Symmetry, intercept: bool, linear: bool
) -> tuple[Array, Array, Array]:
    """`PlainNodes`' affine terms and middle, and the input behind each (-1 for the intercept)."""
    intercept = intercept and bool((symmetry.element_signs > 0).all())
    middle = symmetry.origin
    if intercept:  # the mean, moved to where the group leaves it in place
        middle = middle + symmetry.elements.mean(axis=0) @ (X.mean(axis=0) - middle)
    inputs = np.flatnonzero(deviations(X) * linear)
    sizes = np.hypot(deviations(X), X.mean(axis=0) - middle)[inputs]
    inputs = np.append(np.full(int(intercept), -1), inputs)
    affine = np.zeros((len(inputs), 1 + len(middle)))
    affine[np.arange(len(inputs)), 1 + inputs] = 1 / np.append(np.ones(int(intercept)), sizes)
    return affine / symmetry.order, middle, inputs


@dataclass(frozen=True)
class Knowledge:
    """What is known beforehand, and how the boundary values are built in."""

    symmetry: Symmetry
    boundary: Boundary | None
    geometric: bool
    tau: float | None

    def constrain(self, plain: PlainNodes, sample: Sample, units: Array) -> tuple[Nodes, Array]:
        """The constrained nodes, and a typical value of each before the constraints cancel it."""
        nodes: Nodes = plain
        count, share = len(plain.affine) + len(plain.centers), 1 / self.symmetry.order
        few, sizes = sample.X[:: 1 + len(sample) // 200], np.ones(count)
        if not plain.kernel.definite:
            values = Centers(few, scale_of(plain.spread), plain.kernel).matrix(few)
            sizes[len(plain.affine) :] = np.sqrt(np.square(values).mean()) or 1.0
        if (known := self.boundary) is not None:
            if self.tau is None:
                values, tolerance = known.values, 1e-8 * self._size(sample)
                if not self.geometric:  # it must also cancel the nodes
                    probes = np.unique(np.linspace(0, count - 1, 32, dtype=int))
                    probes = np.union1d(probes, np.arange(len(plain.affine)))
                    values = np.hstack([values, plain.at(known.points)(probes).T / sizes[probes]])
                    tolerance = np.append(tolerance, np.full(len(probes), 1e-7))
                kernel = covariance_of(plain.kernel)
                interpolant = widest_interpolant(known, plain.spread, kernel, values, tolerance)
            else:
                interpolant = fixed_interpolant(known, self.tau)
            if self.geometric:
                nodes = GeometricNodes(nodes, units, interpolant, share)
                sizes *= nodes.height(few).max() or 1.0
            else:
                nodes = SmoothNodes(nodes, interpolant, share)
        return (SymmetricNodes(nodes, self.symmetry) if share < 1 else nodes), sizes

    def _size(self, sample: Sample) -> Array:
        assert self.boundary is not None
        both = np.concatenate([self.boundary.values, sample.Y])
        return np.abs(self.boundary.values).max(axis=0) + np.ptp(both, axis=0)

    def verify(self, network: Network, sample: Sample) -> None:
        if self.boundary is not None:
            miss = np.abs(network(self.boundary.points) - self.boundary.values).max(axis=0)
            if not (miss <= _MOST_MISS * self._size(sample)).all():
                raise LinAlgError(
                    f"The model misses the `boundary` values by {miss.max():.2g}, as the kernel "
                    "through them is too wide. Use a smaller `boundary_tau` or 'auto', a smaller "
                    "`spread`, or a larger `alpha`."
                )
