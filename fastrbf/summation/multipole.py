"""A kernel-independent fast multipole method, whose precision follows from the weights.

The weights of an interpolant are large and cancel, so a sum must be far more precise than its
result. How much more is measured: the series on each level are as long as the size of that level's
moments requires.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.types import Array
from ..basis.centers import radial_values
from ..basis.kernels import KernelType
from . import chebyshev
from .direct import Direct
from .pairs import Pairs
from .translation import LEAST_ORDER, MOST_ORDER, Translator, truncation_errors
from .tree import Lattice, Tree

# Points in a leaf, at which the near and the far field cost about the same. A box is split at a
# number halfway to that of its parent.
_LEAF = {1: 40, 2: 40, 3: 70}
_ACCUMULATION = {
    1: 1.0,
    2: 2.0,
    3: 4.0,
}  # a target's error from all its boxes, over the worst one's
_DROPPED = 0.02  # of the allowed error, for each of the many products that a translation leaves out


class Moments(NamedTuple):
    """The weights in the sources' order, the error `allowed` in each output, and each level's
    `orders` and `series`."""

    weights: Array
    allowed: Array
    orders: list[int]
    series: list[Array]


class Targets(NamedTuple):
    tree: Tree
    pairs: Pairs


class Multipole:
    """Sums of `w φ(epsilon ‖x − c‖)` over the sources c, in time linear in sources and targets.

    `points` (n, axes) should lie around the origin, since the nodes of boxes are rounded to their
    coordinates. Weights (outputs, n) are in the order of `tree.points`. Hold BLAS to one thread.
    """

    def __init__(self, points: Array, kernel: KernelType, epsilon: float) -> None:
        self.axes = axes = points.shape[1]
        self.direct = Direct(kernel, epsilon)
        self.lattice = Lattice.around(points, _LEAF[axes])
        self.most = int(_LEAF[axes] * 2 ** (axes / 2))
        self.tree = Tree(points, self.lattice, self.most)
        self.sources = self.tree.points.T.copy()
        self.support = 1 / epsilon if kernel.compact else math.inf
        self._errors = [
            truncation_errors(kernel, epsilon * self.lattice.half_width(level), axes)
            for level in range(self.tree.depth)
        ]
        self._translators: dict[int, Translator] = {}

    def targets(self, X: Array | None = None) -> Targets:
        """These rows, or the sources themselves."""
        tree = self.tree if X is None else Tree(X, self.lattice, self.most)
        return Targets(tree, Pairs(tree, self.tree, self.support / self.lattice.side))

    def _upward(self, weights: Array, orders: list[int]) -> list[Array]:
        tree = self.tree
        series: list[Array] = []
        for level in reversed(range(tree.depth)):
            rows, order = tree.level(level), orders[level]
            boxes, half = tree.boxes[rows], self.lattice.half_width(level)
            own = np.zeros((len(weights), len(boxes), order**self.axes))
            chebyshev.add_moments(tree.points, weights, boxes, tree.centers[rows], half, order, own)
            if series:
                below = tree.level(level + 1)
                chebyshev.shift(boxes, tree.boxes[below], below.start, own, series[-1], upward=True)
            series.append(own)
        return series[::-1]

    def _orders(self, series: list[Array], allowed: Array) -> list[int]:
        """The least with which each level's largest moment causes no more than the allowed error.

        The order falls by one a level at most, since a box also carries its ancestors' fields.
        """
        orders: list[int] = []
        for errors, moments in zip(self._errors, series, strict=True):
            sizes = np.maximum(moments.max(axis=(1, 2)), -moments.min(axis=(1, 2)))
            needed = int(np.count_nonzero(errors * (sizes / allowed).max() > 1))
            least = max(orders[-1] - 1, LEAST_ORDER) if orders else LEAST_ORDER
            orders.append(min(max(needed, least), MOST_ORDER[self.axes]))
        return orders

    def moments(self, weights: Array, allowed: Array, orders: list[int] | None = None) -> Moments:
        """For sums with an error of about `allowed` (outputs,), and at least these `orders`."""
        allowed = allowed / _ACCUMULATION[self.axes]
        orders = orders or [LEAST_ORDER] * self.tree.depth
        series = self._upward(weights, orders)
        needed = list(map(max, orders, self._orders(series, allowed)))
        if needed != orders:
            del series
            series = self._upward(weights, needed)
        return Moments(weights, allowed, needed, series)

    def _translator(self, level: int, order: int) -> Translator:
        known = self._translators.get(level)
        if known is None or known.order != order:
            half = self.direct.epsilon * self.lattice.half_width(level)
            known = self._translators[level] = Translator(
                self.direct.kernel, half, order, self.axes
            )
        return known

    def _nodes(self, tree: Tree, boxes: Array, level: int, order: int) -> Array:
        around = self.lattice.half_width(level) * chebyshev.nodes(order, self.axes)
        return (tree.centers[boxes, None] + around).reshape(-1, self.axes)

    def _as_sources(self, moments: Moments, boxes: Array, level: int) -> tuple[Array, Array]:
        """The nodes of these boxes, and the weights there that have the boxes' moments."""
        order, series = (
            moments.orders[level],
            moments.series[level][:, boxes - self.tree.starts[level]],
        )
        weights = chebyshev.along_axes(
            series, chebyshev.to_series(order).T, range(self.axes), self.axes
        )
        nodes = self._nodes(self.tree, boxes, level, order)
        return nodes.T.copy(), doubles(weights.reshape(len(weights), -1))

    def _fields(self, targets: Targets, moments: Moments) -> Iterator[tuple[int, int, Array]]:
        """Downward: each level that has a far field, its order, and its boxes' series."""
        (tree, pairs), fields = targets, None
        for level in range(tree.depth):
            if fields is None and level not in pairs.translations and level not in pairs.to_nodes:
                continue
            rows, order = tree.level(level), moments.orders[min(level, self.tree.depth - 1)]
            above, terms = fields, order**self.axes
            fields = np.zeros((len(moments.weights), rows.stop - rows.start, terms))
            if above is not None:
                parents = tree.boxes[tree.level(level - 1)]
                chebyshev.shift(parents, tree.boxes[rows], rows.start, above, fields, upward=False)
            if level in pairs.translations:
                between, series = pairs.translations[level], moments.series[level]
                self._translator(level, order).add(
                    between, series, _DROPPED * moments.allowed, fields
                )
            if level in pairs.to_nodes:
                boxes, ranges = pairs.to_nodes[level]
                nodes = self._nodes(tree, boxes, level, order)
                values = np.zeros((len(nodes), len(fields)))
                plain, ranges = np.empty((0, self.axes)), ranges.scaled(targets=terms)
                self.direct.add(nodes, self.sources, moments.weights, plain, values, ranges)
                series = values.T.reshape(len(fields), len(boxes), terms)
                to_series = chebyshev.to_series(order)
                fields[:, boxes - rows.start] += chebyshev.along_axes(
                    series, to_series, range(self.axes), self.axes
                )
            yield level, order, fields

    def _outside(self, X: Array, moments: Moments, directions: Array) -> Array:
        """At points that are apart from the root, through its nodes wherever the support allows."""
        out = np.zeros((len(X), len(moments.weights)))
        with np.errstate(over="ignore"):
            steps, half = np.abs(X - self.tree.centers[0]), self.lattice.half_width(0)
            is_inside = ~(np.linalg.norm(steps + half, axis=1) > self.support)
            is_near = np.linalg.norm(np.maximum(steps - half, 0), axis=1) < self.support
        root = self._as_sources(moments, np.zeros(1, np.intp), 0)
        for rows, sources in (
            (is_inside, root),
            (is_near & ~is_inside, (self.sources, moments.weights)),
        ):
            part = out[rows]
            self.direct.add(X[rows], *sources, directions, part)
            out[rows] = part
        return out

    def rounding(self, X: Array, weights: Array, order: int) -> Array:
        """(rows, outputs): the rounding error of any sum of derivatives of this order."""
        kernel, epsilon = self.direct
        with np.errstate(over="ignore", invalid="ignore"):
            furthest = np.linalg.norm(
                np.abs(X - self.tree.centers[0]) + self.lattice.side / 2, axis=1
            )
            largest = 1.0 if kernel.definite else np.abs(radial_values(kernel, epsilon * furthest))
            slowest = self.lattice.half_width(min(self.tree.depth, 4)) / 10
            sizes = np.maximum(largest, (epsilon * furthest) ** 2 * (kernel.least_degree > 0))
            return 2e-15 * np.outer(sizes / slowest**order, np.linalg.norm(weights, axis=1))

    def sums(self, targets: Targets, moments: Moments, derivatives: Array) -> Array:
        """(derivatives, targets, outputs), in the order of `targets.tree.points`.

        `derivatives` is (derivatives, order, axes): the directions that each is taken along.
        """
        (tree, pairs), X = targets, targets.tree.points
        result = np.zeros((len(derivatives), len(X), len(moments.weights)))
        for level, order, fields in self._fields(targets, moments):
            rows, half = tree.level(level), self.lattice.half_width(level)
            for directions, out in zip(derivatives, result, strict=True):
                series = fields
                for direction in directions:
                    series = chebyshev.differentiated(series, order, direction / half)
                chebyshev.add_fields(
                    X, series, tree.boxes[rows], tree.centers[rows], half, order, out
                )
        for directions, out in zip(derivatives, result, strict=True):
            self.direct.add(X, self.sources, moments.weights, directions, out, pairs.near)
            for level, (boxes, ranges) in pairs.from_nodes.items():
                ranges = ranges.scaled(sources=moments.orders[level] ** self.axes)
                self.direct.add(
                    X, *self._as_sources(moments, boxes, level), directions, out, ranges
                )
            if len(X[tree.outside]):
                out[tree.outside] = self._outside(X[tree.outside], moments, directions)
        return result
