"""The table of priors. Each reads its own parameters, and wraps the nodes so that they obey it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.linalg import LinAlgError

from .._inputs.options import choice, is_auto, number
from .._runtime.types import Array
from ..basis.kernels import covariance_of
from ..network.network import Network
from ..network.nodes import Nodes
from .boundary import (
    Boundary,
    GeometricNodes,
    Interpolant,
    SmoothNodes,
    checked_boundary,
    fixed_interpolant,
    widest_interpolant,
)
from .symmetry import SymmetricNodes, Symmetry

# Of the targets' size: a model further than this from a known value is refused.
_MOST_RESIDUAL = 1e-4


class Prior:
    """A subclass defines `read` and `wrap`. `X` and `Y` are a sample of the training rows."""

    @classmethod
    def read(
        cls, parameters: dict[str, Any], symmetry: Symmetry, X: Array, Y: Array
    ) -> Self | None:
        """From an estimator's parameters, checked; None if they do not ask for this prior."""
        raise NotImplementedError

    def wrap(self, nodes: Nodes, sizes: Array, X: Array, Y: Array) -> tuple[Nodes, Array]:
        """The constrained nodes, and a typical value of each before the constraint cancels it."""
        raise NotImplementedError

    def verify(self, network: Network, Y: Array) -> None:
        """Raise if rounding has made the fitted model break the prior."""


@dataclass(frozen=True, eq=False)
class KnownValues(Prior):
    """`boundary`. A sum over the symmetry follows, so these nodes supply a `share` of the values.

    With `raw_distances`, geometric nodes measure in the inputs' own units, as the paper does.
    """

    boundary: Boundary
    geometric: bool
    tau: float | None
    share: float
    raw_distances: bool

    @classmethod
    def read(
        cls, parameters: dict[str, Any], symmetry: Symmetry, X: Array, Y: Array
    ) -> Self | None:
        method = choice(parameters["boundary_method"], "boundary_method", ("smooth", "geometric"))
        tau = number(parameters["boundary_tau"], "boundary_tau", positive=True, keyword="auto")
        if parameters["boundary"] is None:
            return None
        boundary = checked_boundary(parameters["boundary"], symmetry, X, Y)
        spread = parameters["spread"]
        raw = not is_auto(spread) and np.ptp(np.asarray(spread)) == 0
        return cls(boundary, method == "geometric", tau, 1 / symmetry.order, raw)

    def _size(self, Y: Array) -> Array:
        values = self.boundary.values
        return np.abs(values).max(axis=0) + np.ptp(np.concatenate([values, Y]), axis=0)

    def _interpolant(self, nodes: Nodes, sizes: Array, Y: Array) -> Interpolant:
        if self.tau is not None:
            return fixed_interpolant(self.boundary, self.tau)
        plain, values, tolerance = nodes.plain, self.boundary.values, 1e-8 * self._size(Y)
        if not self.geometric:  # it must also cancel the nodes, of which a few are tried
            probes = np.unique(np.linspace(0, len(sizes) - 1, 32, dtype=int))
            probes = np.union1d(probes, np.arange(len(plain.affine)))
            values = np.hstack([values, nodes.at(self.boundary.points)(probes).T / sizes[probes]])
            tolerance = np.append(tolerance, np.full(len(probes), 1e-7))
        kernel = covariance_of(plain.kernel)
        return widest_interpolant(self.boundary, plain.spread, kernel, values, tolerance)

    def wrap(self, nodes: Nodes, sizes: Array, X: Array, Y: Array) -> tuple[Nodes, Array]:
        interpolant = self._interpolant(nodes, sizes, Y)
        if not self.geometric:
            return SmoothNodes(nodes, interpolant, self.share), sizes
        units = np.ones(X.shape[1]) if self.raw_distances else nodes.plain.spread
        wrapped = GeometricNodes(nodes, units, interpolant, self.share)
        return wrapped, sizes * (wrapped.height(X[:: 1 + len(X) // 200]).max() or 1.0)

    def verify(self, network: Network, Y: Array) -> None:
        residual = np.abs(network(self.boundary.points) - self.boundary.values).max(axis=0)
        if not (residual <= _MOST_RESIDUAL * self._size(Y)).all():
            raise LinAlgError(
                f"The model misses the `boundary` values by {residual.max():.2g}, as the kernel "
                "through them is too wide. Use a smaller `boundary_tau` or 'auto', a smaller "
                "`spread`, or a larger `alpha`."
            )


@dataclass(frozen=True, eq=False)
class KnownSymmetry(Prior):
    """`symmetry`."""

    symmetry: Symmetry

    @classmethod
    def read(
        cls, parameters: dict[str, Any], symmetry: Symmetry, X: Array, Y: Array
    ) -> Self | None:
        return cls(symmetry) if symmetry.order > 1 else None

    def wrap(self, nodes: Nodes, sizes: Array, X: Array, Y: Array) -> tuple[Nodes, Array]:
        return SymmetricNodes(nodes, self.symmetry), sizes


PRIORS: tuple[type[Prior], ...] = KnownValues, KnownSymmetry  # from the innermost out


def read_priors(parameters: dict[str, Any], symmetry: Symmetry, X: Array, Y: Array) -> list[Prior]:
    """Those that the parameters ask for."""
    return [prior for kind in PRIORS if (prior := kind.read(parameters, symmetry, X, Y))]


def known_values(priors: list[Prior]) -> Boundary | None:
    return next((prior.boundary for prior in priors if isinstance(prior, KnownValues)), None)
