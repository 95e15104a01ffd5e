"""A static map of one signal."""

from dataclasses import dataclass, replace

import numpy as np

from .._runtime.types import Array

_OVERLAP = 1.2  # a node's width in spacings; narrower nodes ripple, and wider ones cancel
_RIDGE = 1e-7  # for each value, in `through`; it only keeps the weights from cancelling


@dataclass(frozen=True, eq=False)
class Curve:
    """`g(s) = weights[0] s + Σ weights[1 + k] exp(−((s − centers[k]) / width)² / 2)`.

    Beyond its centres it returns to a straight line. If it `is_odd`, each node also has a mirror
    image of the opposite sign.
    """

    centers: Array
    width: float
    weights: Array
    is_odd: bool = False

    @classmethod
    def straight(cls, signal: Array, nodes: int, is_odd: bool) -> "Curve":
        """The identity, with so many `nodes` spread evenly over the range of `signal`."""
        ends = np.abs(signal).max() * np.array([-1, 1]) if is_odd else (signal.min(), signal.max())
        centers, spacing = np.linspace(ends[0], ends[1], nodes, retstep=True)
        centers = centers[(nodes + 1) // 2 :] if is_odd else centers
        return cls(
            centers, _OVERLAP * float(spacing) or 1.0, np.eye(1, 1 + len(centers))[0], is_odd
        )

    @classmethod
    def through(cls, signal: Array, values: Array, nodes: int, is_odd: bool) -> "Curve":
        """By least squares. Unless it is odd, it may differ from the `values` by a constant."""
        curve = cls.straight(signal, nodes, is_odd)
        terms = curve.terms(signal)
        terms -= terms.mean(axis=1, keepdims=True) * (not is_odd)
        gram = terms @ terms.T + _RIDGE * len(signal) * np.eye(len(terms))
        return curve.with_weights(np.linalg.solve(gram, terms @ values))

    @property
    def nodes(self) -> int:
        """As `straight` counts them: an odd curve lacks the one at 0."""
        return 2 * len(self.centers) + 1 if self.is_odd else len(self.centers)

    def with_weights(self, weights: Array) -> "Curve":
        return replace(self, weights=weights)

    def unfolded(self) -> "Curve":
        """The same map, with any mirror images as nodes of their own."""
        if not self.is_odd:
            return self
        weights = np.append(self.weights, -self.weights[1:])
        return Curve(np.append(self.centers, -self.centers), self.width, weights)

    def folded(self) -> "Curve":
        """The odd curve of which this is the `unfolded` form."""
        half = len(self.centers) // 2
        return Curve(self.centers[:half], self.width, self.weights[: 1 + half], True)

    def stretched(self, factor: float) -> "Curve":
        """The same map, of a signal that is so many times as large."""
        centers, weights = (
            self.centers * factor,
            np.append(self.weights[0] / factor, self.weights[1:]),
        )
        return replace(self, centers=centers, width=self.width * factor, weights=weights)

    def _distances(self, s: Array) -> Array:
        return np.subtract.outer(self.centers, s) / self.width

    def terms(self, s: Array) -> Array:
        """The signal and then each node, on a new first axis."""
        nodes = np.exp(-0.5 * np.square(self._distances(s)))
        if self.is_odd:
            nodes -= np.exp(-0.5 * np.square(self._distances(-s)))
        return np.concatenate([s[None], nodes])

    def __call__(self, s: Array) -> Array:
        return np.tensordot(self.weights, self.terms(s), 1)

    def slopes(self, s: Array) -> Array:
        curve = self.unfolded()
        distances = curve._distances(s)
        rises = distances * np.exp(-0.5 * np.square(distances)) / self.width
        return curve.weights[0] + np.tensordot(curve.weights[1:], rises, 1)
