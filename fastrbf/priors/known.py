"""All that is known of a model beforehand, in one place."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError

from .._inputs.arrays import numeric
from .._inputs.options import choice, is_auto, number
from .._runtime.types import Array
from ..basis.kernels import Gaussian, covariance_of
from ..network.embedding import Embedding
from ..network.network import Network
from ..network.nodes import Nodes, PlainNodes
from .boundary import (
    Boundary,
    GeometricNodes,
    Interpolant,
    SmoothNodes,
    checked_boundary,
    fixed_interpolant,
    widest_interpolant,
)
from .bounds import checked_limits, require_within
from .coordinates import (
    boundary_on,
    checked_embedding,
    refuse_on_categories,
    symmetry_of_numbers,
    symmetry_on,
)
from .monotonic import checked_signs, require_ordered, require_possible
from .symmetry import Symmetry, symmetric

# Of the targets' size: a model further than this from a known value is refused.
_MOST_RESIDUAL = 1e-4


class Layer(NamedTuple):
    """The `widths` of a Gaussian interpolant, and the `misses` (points, outputs) of a fit that it
    is to make up. That kernel dies away soonest, for how well it joins the points."""

    widths: Array
    misses: Array


@dataclass(frozen=True, eq=False)
class KnownValues:
    """`boundary`, with its method and τ.

    With `raw_distances`, geometric nodes measure in the inputs' own units, as the paper does.
    The kernel through the values starts from that of the nodes, or from that of a `layer`.
    """

    boundary: Boundary
    geometric: bool
    tau: float | None
    raw_distances: bool
    layer: Layer | None = None

    @property
    def may_narrow(self) -> bool:
        return not self.geometric and self.tau is None

    def _size(self, Y: Array) -> Array:
        values = self.boundary.values
        return np.abs(values).max(axis=0) + np.ptp(np.concatenate([values, Y]), axis=0)

    def _interpolant(self, plain: PlainNodes, sizes: Array, Y: Array) -> Interpolant:
        if self.tau is not None:
            return fixed_interpolant(self.boundary, self.tau)
        values, tolerance = self.boundary.values, 1e-8 * self._size(Y)
        spread, kernel = plain.spread, covariance_of(plain.kernel)
        if self.layer is not None:
            spread, kernel, values = self.layer.widths, Gaussian, self.layer.misses
            tolerance = 100 * tolerance  # a Gaussian that met them closer would sag between them
        if not self.geometric and len(plain):  # it must also cancel the nodes; a few are tried
            probes = np.unique(np.linspace(0, len(sizes) - 1, 32, dtype=int))
            probes = np.union1d(probes, np.arange(len(plain.affine)))
            values = np.hstack([values, plain.at(self.boundary.points)(probes).T / sizes[probes]])
            tolerance = np.append(tolerance, np.full(len(probes), 1e-7))
        return widest_interpolant(self.boundary, spread, kernel, values, tolerance)

    def wrap(
        self, plain: PlainNodes, sizes: Array, X: Array, Y: Array, share: float
    ) -> tuple[Nodes, Array]:
        """As `Priors.wrap`, for nodes that supply this `share` of the values."""
        interpolant = self._interpolant(plain, sizes, Y)
        if not self.geometric:
            return SmoothNodes(plain, interpolant, share), sizes
        units = np.ones(X.shape[1]) if self.raw_distances else plain.spread
        wrapped = GeometricNodes(plain, units, interpolant, share)
        return wrapped, sizes * (wrapped.height(X[:: 1 + len(X) // 200]).max() or 1.0)

    def miss(self, network: Network, Y: Array) -> float:
        """How far rounding has left a fitted `network` from the values, as a share of their size.
        It is 0 if that is negligible."""
        residual = np.abs(network(self.boundary.points) - self.boundary.values).max(axis=0)
        if (residual <= _MOST_RESIDUAL * self._size(Y)).all():
            return 0.0
        return float(np.nan_to_num((residual / self._size(Y)).max(), nan=np.inf))


def refuse_miss(miss: float) -> None:
    if miss:
        raise LinAlgError(
            f"The model misses the `boundary` values by {miss:.2g} of their size, as the kernel "
            "through them is too wide. Use a smaller `boundary_tau` or 'auto', a smaller `spread`, "
            "or a larger `alpha`."
        )


@dataclass(frozen=True, eq=False)
class Priors:
    """Each is None where the user gave none, and acts on one part of a model.

    | Attribute   | Parameter       | Acts                                                     |
    |-------------|-----------------|----------------------------------------------------------|
    | `embedding` | `period`        | On the inputs, before all else. Categories have one too  |
    | `known`     | `boundary`      | On the nodes, which vanish at its points                 |
    | `symmetry`  | `symmetry`      | On the nodes, which are summed over it; else it is trivial |
    | `monotonic` | `monotonic_cst` | On the weights. It has a sign for each input             |
    | `limits`    | `bounds`        | On the outputs, after all else. It is (2, outputs)       |

    The symmetry and the known points are the embedded ones. Gradients are data, not a prior.
    """

    embedding: Embedding | None
    known: KnownValues | None
    symmetry: Symmetry
    monotonic: Array | None
    limits: Array | None

    @classmethod
    def checked(cls, parameters: dict[str, Any], X: Array, Y: Array, levels: Array) -> "Priors":
        """From an estimator's parameters, for some of its training rows, whose inputs have so many
        `levels`. Refuses any two that contradict each other."""
        symmetry, boundary = (
            symmetry_of_numbers(parameters["symmetry"], levels),
            parameters["boundary"],
        )
        embedding = checked_embedding(parameters["period"], levels, symmetry)
        if (signs := checked_signs(parameters["monotonic_cst"], X.shape[1])) is not None:
            refuse_on_categories(signs != 0, "monotonic_cst", levels)
            require_possible(signs, symmetry, embedding)
        if embedding is not None:
            symmetry, boundary = symmetry_on(embedding, symmetry), boundary_on(embedding, boundary)
            X = embedding(X)
        limits = checked_limits(parameters["bounds"], Y.shape[1], symmetry)
        method = choice(parameters["boundary_method"], "boundary_method", ("smooth", "geometric"))
        tau = number(parameters["boundary_tau"], "boundary_tau", positive=True, keyword="auto")
        if boundary is None:
            return cls(embedding, None, symmetry, signs, limits)

        boundary, spread = checked_boundary(boundary, symmetry, X, Y), parameters["spread"]
        if limits is not None:
            require_within(limits, boundary)
        if signs is not None:
            require_ordered(signs, boundary)
        raw_distances = not is_auto(spread) and np.ptp(numeric(spread, "spread")) == 0
        known = KnownValues(boundary, method == "geometric", tau, bool(raw_distances))
        return cls(embedding, known, symmetry, signs, limits)

    @property
    def categories(self) -> Array:
        """For each of the embedding's indicators, the number of its category, counted from 0."""
        if self.embedding is None:
            return np.empty(0, np.intp)
        owners = self.embedding.owners[self.embedding.cosines.stop :]
        return np.unique(owners, return_inverse=True)[1]

    def folded(self, X: Array, Y: Array) -> tuple[Array, Array]:
        """Rows of the user's, each as the one image that stands for all that are like it."""
        X = X if self.embedding is None else self.embedding(X)
        X, signs = self.symmetry.fold(X, self.symmetry.fold_scale(X))
        return X, Y * signs[:, None]

    def with_boundary(self, points: Any, values: Any) -> "Priors":
        """With these two functions applied to the known points and to their values."""
        if self.known is None:
            return self
        old = self.known.boundary
        boundary = Boundary(points(old.points), values(old.values))
        return replace(self, known=replace(self.known, boundary=boundary))

    def of_outputs(self, outputs: Array) -> "Priors":
        known = self.known and replace(self.known, boundary=self.known.boundary.of_outputs(outputs))
        limits = None if self.limits is None else self.limits[:, outputs]
        return replace(self, known=known, limits=limits)

    def wrap(self, plain: PlainNodes, sizes: Array, X: Array, Y: Array) -> tuple[Nodes, Array]:
        """The nodes with the priors built in, and a typical value of each before a prior cancels
        any of it. `sizes` gives that for the `plain` ones, and `X` and `Y` are some rows.

        Plain, symmetric and boundary models differ in nothing else.
        """
        nodes: Nodes = plain
        if self.known is not None:
            nodes, sizes = self.known.wrap(plain, sizes, X, Y, 1 / self.symmetry.order)
        return symmetric(nodes, self.symmetry), sizes
