"""Known values at given points, and nodes that vanish there.

The model is those nodes' sum plus an interpolant of the values (the grey-box paper's eq. 30), so
selection fits the targets less that interpolant (eq. 36).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from .._inputs.arrays import doubles, finite, points
from .._inputs.options import is_pair
from .._inputs.rounding import precision_of, twin_radius
from .._runtime.types import Array
from ..basis.centers import Centers, scale_of
from ..basis.kernels import Gaussian, KernelType, LogDistance
from ..data.scales import reciprocals
from ..network.network import Expansion, Network
from ..network.nodes import Columns, WrappedNodes
from .symmetry import Symmetry

MAX_POINTS = 5000
_EPS = float(np.finfo(float).eps)
_JOINING = 0.75  # of the spacing: Gaussians of that width sag by under 1% between even points
_HALVINGS = 0.5 ** np.arange(-2, 20)  # a boundary layer may be a millionth of a deviation thick
_LEVEL = 0.03  # a lesser slope counts only in part, as where rounding has roughened a wall


@dataclass(frozen=True, eq=False)
class Boundary:
    """Distinct points, closed under the symmetry, with one column of values for each output."""

    points: Array
    values: Array

    def of_outputs(self, outputs: Array) -> "Boundary":
        return Boundary(self.points, self.values[:, outputs])


def checked_boundary(boundary: Any, symmetry: Symmetry, X: Array, Y: Array) -> Boundary:
    """The estimators' `boundary` argument, with the values that the symmetry implies."""
    if not is_pair(boundary):
        raise ValueError("`boundary` must be a pair (points, values).")
    given, values = (
        points(boundary[0], "boundary[0]", X.shape[1]),
        finite(boundary[1], "boundary[1]"),
    )
    count, outputs = len(given), Y.shape[1]
    if not 0 < count <= MAX_POINTS:
        raise ValueError(f"`boundary` must have 1 to {MAX_POINTS} points; got {count}.")
    if values.shape not in ((), (count, outputs)) and (values.shape, outputs) != ((count,), 1):
        raise ValueError(
            f"`boundary[1]` must hold a value for each of {count} points and {outputs} outputs, "
            f"or one for all; got shape {values.shape}."
        )
    values = np.full((count, outputs), values.reshape(count, -1) if values.ndim else values)
    orbit = np.concatenate([symmetry.image(given, g) for g in range(symmetry.order)])
    values = np.concatenate([sign * values for sign in symmetry.element_signs])

    both = np.concatenate([orbit, X])
    near = twin_radius(both, precision_of(boundary[0])) + 1e-11 * np.ptp(orbit, axis=0) + 1e-300
    pairs = KDTree((orbit - orbit[0]) / near).query_pairs(1.0, p=np.inf, output_type="ndarray")
    size = np.abs(values).max(axis=0) + np.ptp(Y, axis=0)
    rounding = 1e-9 + 8 * max(map(precision_of, boundary))
    clash = (np.abs(values[pairs[:, 0]] - values[pairs[:, 1]]) > rounding * size).any(axis=1)
    if clash.any():
        i, j = min(map(tuple, pairs[clash]), key=max)
        cause = "each other" if j < count else "the symmetry"
        raise ValueError(
            f"`boundary` values contradict {cause}: rows {i % count} and {j % count} require both "
            f"{values[i].squeeze()} and {values[j].squeeze()} at one point, or at two that are a "
            "`period` apart. Correct or drop one."
        )
    distinct = np.delete(np.arange(len(orbit)), pairs[:, 1])
    if len(distinct) > MAX_POINTS:
        raise ValueError(
            f"`boundary` and its images under the symmetry have {len(distinct)} points; the limit "
            f"is {MAX_POINTS}. Thin them out."
        )
    return Boundary(orbit[distinct], values[distinct])


@dataclass(frozen=True, eq=False)
class Interpolant:
    """Interpolation through the boundary points. `root @ root.T` is the truncated inverse of
    their kernel matrix, which is far too ill-conditioned to be formed."""

    boundary: Boundary
    spread: Array
    kernel: KernelType
    root: Array

    @classmethod
    def through(cls, boundary: Boundary, spread: Array, kernel: KernelType) -> "Interpolant":
        K = Centers(boundary.points, scale_of(spread), kernel).matrix(boundary.points)
        values, vectors = eigh(K, overwrite_a=True, check_finite=False, driver="evd")
        keep = values > 4 * _EPS * values[-1]
        return cls(boundary, spread, kernel, doubles(vectors[:, keep] / np.sqrt(values[keep])))

    def centers(self, X: Array) -> Centers:
        return Centers(X, scale_of(self.spread), self.kernel)

    def expansion(self, values: Array) -> Expansion:
        """The interpolant of `values` (points, outputs)."""
        at = self.boundary.points
        weights = doubles(values.T @ self.root @ self.root.T)
        return Expansion(at, scale_of(self.spread), self.kernel, weights)

    def residuals(self, values: Array) -> Array:
        """How far the interpolant of each column of `values` is from them."""
        fit = self.expansion(values)
        return np.abs(fit.centers().evaluate(fit.points, fit.weights) - values).max(axis=0)


@dataclass(frozen=True, eq=False)
class SmoothNodes(WrappedNodes):
    """Each inner node p less its own interpolant through the boundary points B.

    That is `p(x) − k(x, B) K⁺ p(B)`, which vanishes at the points and is small between them.
    `share` is the part of the known values that this model supplies, as a sum over a group may
    follow.
    """

    interpolant: Interpolant
    share: float

    def at(self, X: Array) -> Columns:
        fit, at = self.interpolant, self.interpolant.boundary.points
        inner, on_boundary = self.inner.at(X), self.inner.at(at)(slice(None)) @ fit.root
        spanning = fit.root.T @ fit.centers(X).matrix(at)
        left, right = np.hstack([inner.left, -on_boundary]), np.vstack([inner.right, spanning])
        return replace(inner, left=left, right=right)

    def slopes(self, X: Array, directions: Array) -> Array:
        fit, at = self.interpolant, self.interpolant.boundary.points
        spanning = fit.centers(at).slopes(X, directions) @ fit.root
        on_boundary = self.inner.at(at)(slice(None)) @ fit.root
        return self.inner.slopes(X, directions) - on_boundary @ spanning.T

    def combine(self, weights: Array) -> Network:
        network, boundary = self.inner.combine(weights), self.interpolant.boundary
        missing = self.share * boundary.values - network(boundary.points)
        return replace(network, offset=self.interpolant.expansion(missing))


@dataclass(frozen=True, eq=False)
class GeometricNodes(WrappedNodes):
    """Each inner node times `h(x) = (Π ‖x − b‖)^(1/L)`, over the L boundary points (eq. 31 and 32).

    Distances are measured in `units`, one for each input. `share` is as for `SmoothNodes`.
    """

    units: Array
    interpolant: Interpolant
    share: float

    def _envelope(self, outputs: int) -> tuple[Expansion, float]:
        at = self.interpolant.boundary.points
        gain = float(np.abs(at / self.units).max()) or 1.0  # LogDistance takes points of size 1
        weights = np.full((outputs, len(at)), 1 / len(at))
        return Expansion(at, 1 / (gain * self.units), LogDistance, weights), gain

    def height(self, X: Array) -> Array:
        envelope, gain = self._envelope(1)
        return gain * np.exp(envelope.centers().evaluate(X, envelope.weights)[:, 0])

    def at(self, X: Array) -> Columns:
        return self.inner.at(X).times(self.height(X))

    def slopes(self, X: Array, directions: Array) -> Array:
        envelope = self._envelope(1)[0]
        rates = envelope.centers().slopes(X, directions) @ envelope.weights[0]
        values = self.inner.at(X)(slice(None))
        return self.height(X) * (self.inner.slopes(X, directions) + rates * values)

    def combine(self, weights: Array) -> Network:
        envelope, gain = self._envelope(len(weights))
        offset = self.interpolant.expansion(self.share * self.interpolant.boundary.values)
        return replace(self.inner.combine(weights), envelope=envelope, gain=gain, offset=offset)


def _spacings(points: Array, scales: Array) -> Array:
    """For each axis, the longest edge that runs along it in the points' minimum spanning tree, in
    standard deviations (`scales`). It is 0 across a wall along the axes, and for lone points.

    Points are taken to sample a curve or a surface if they are within one deviation of each other,
    or all on one wall.
    """
    Z = points * reciprocals(scales)
    distances = cdist(Z, Z)
    if np.ptp(Z[:, scales > 0], axis=0).all():
        distances[distances > 1] = 0.0  # no edge
    edges = minimum_spanning_tree(csr_array(distances)).tocoo()
    steps = np.abs(Z[edges.row] - Z[edges.col])
    return np.asarray(np.minimum(edges.data[:, None], steps / _LEVEL).max(axis=0, initial=0))


def layer_widths(points: Array, spread: Array, scales: Array) -> Array:
    """Ever thinner widths (steps, axes), from `spread`, of a Gaussian whose interpolant holds
    between the `points`. Across a wall along the axes, only the widths across it shrink."""
    spacings = _spacings(points, scales)
    least = _JOINING * spacings * scales
    if (is_across := (spacings <= _LEVEL * spacings.max()) & (scales > 0)).any():
        least = np.where(is_across, least, spread)
    widths = np.minimum(np.maximum(np.outer(_HALVINGS, scales), least), spread)
    return np.unique(np.where(scales > 0, widths, spread), axis=0)[::-1]


def fixed_interpolant(boundary: Boundary, tau: float) -> Interpolant:
    """For the paper's offset function q, whose kernel is `exp(-r² / τ)` (eq. 33 to 35)."""
    spread = np.full(boundary.points.shape[1], np.sqrt(tau / 2))
    return Interpolant.through(boundary, spread, Gaussian)


def widest_interpolant(
    boundary: Boundary, spread: Array, kernel: KernelType, values: Array, tolerance: Array
) -> Interpolant:
    """Narrow the kernel from `spread` until it meets each column of `values` to its tolerance."""
    for step in range(80):
        interpolant = Interpolant.through(boundary, spread * 0.7**step, kernel)
        if (interpolant.residuals(values) <= tolerance).all():
            break
    return interpolant
