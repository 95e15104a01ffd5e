"""An adaptive tree of boxes over points in Morton's order: binary, a quadtree or an octree."""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.compiling import compiled
from .._runtime.threads import parallel
from .._runtime.types import Array, In1, In2, Index1

# The levels that a 63-bit key holds, beside two bits an axis for the cubes around the sources'.
DEPTH = {1: 40, 2: 29, 3: 19}
OUTSIDE = 2**63 - 1  # the key of a point beyond those cubes, or with a NaN

# The columns of `Tree.boxes`. A box's cell is its place on its level, one integer for each axis.
LEVEL, START, STOP, FIRST_CHILD, CHILDREN, CELL = range(6)


@compiled
def _interleave(X: In2, corner: In1, side: float, depth: int, spaced: Index1, keys: Index1) -> None:
    """`spaced[b]` is the byte b, with as many bits between its own as there are other axes."""
    axes, cells = len(corner), float(1 << depth)
    for i in range(len(X)):
        key = 0
        for k in range(axes):
            place = (X[i, k] - corner[k]) / side + 1.0
            if not 0.0 <= place < 3.0:
                key = OUTSIDE
                break
            cell = int(place * cells)
            for bit in range(0, depth + 2, 8):
                key |= spaced[(cell >> bit) & 255] << (bit * axes + axes - 1 - k)
        keys[i] = key


class Lattice(NamedTuple):
    """The cube that holds the sources. Level l divides it, and each cube around it, 2ˡ ways."""

    corner: Array
    side: float

    @classmethod
    def around(cls, points: Array, leaf: float) -> "Lattice":
        """A cube that, if the points fill their box, has a level with about `leaf` in each cell.

        Its corner and side have few digits, so that the centres of cells are exact.
        """
        columns = points.T.copy()
        low, extents = columns.min(axis=1), np.ptp(columns, axis=1)
        longest = float(extents.max()) or 1.0
        sizes = np.sort(extents / longest)[::-1]
        # An axis thinner than a cell adds nothing to the volume.
        width = max((np.cumprod(sizes) * leaf / len(points)) ** (1 / np.arange(1, len(low) + 1)))
        across = max(1, round(1 / (width or 1.0)))
        side = longest * 2 ** math.ceil(math.log2(across)) / across
        unit = 2.0 ** (math.frexp(longest)[1] - 12)
        return cls(np.floor(low / unit) * unit, (math.floor(side / unit) + 3) * unit)

    def keys(self, X: Array) -> Array:
        """Morton's key of each row: the bits of its finest cell, the axes taking turns."""
        axes, keys = len(self.corner), np.empty(len(X), np.intp)
        bits = np.arange(8)
        spaced = ((np.arange(256)[:, None] >> bits & 1) << bits * axes).sum(axis=1)
        fixed = self.corner, self.side, DEPTH[axes], spaced
        parallel(lambda rows: _interleave(X[rows], *fixed, keys[rows]), len(X), 10)
        return keys

    def half_width(self, level: int) -> float:
        return math.ldexp(self.side, -1 - level)

    def centers(self, boxes: Array) -> Array:
        """Of these rows of `Tree.boxes`."""
        widths = np.ldexp(self.side, -boxes[:, LEVEL, None])
        return self.corner + (boxes[:, CELL:] + 0.5) * widths


class Tree:
    """Boxes that are split while they hold over `most` points. Empty ones are left out.

    The points are `X[order]`, and a box holds those from START to STOP. The last points may be
    `outside` every box. `boxes` has the levels one after another, each in Morton's order, and level
    l is its rows from `starts[l]`.
    """

    def __init__(self, X: Array, lattice: Lattice, most: int) -> None:
        axes = X.shape[1]
        keys = lattice.keys(X)
        self.order = np.argsort(keys)
        self.keys = keys = keys[self.order]
        self.points = X.take(self.order, axis=0)
        self.outside = slice(int(np.searchsorted(keys, OUTSIDE)), len(X))

        digits = np.arange(2**axes)
        bits = digits[:, None] >> np.arange(axes)[::-1] & 1
        prefixes, cells = digits, bits
        levels: list[Array] = []
        splits = np.empty(0, np.intp)
        for level in range(DEPTH[axes] + 1):
            prefixes = (prefixes[:, None] << axes | digits).ravel()
            cells = (2 * cells[:, None] + bits).reshape(-1, axes)
            shift = axes * (DEPTH[axes] - level)
            start = np.searchsorted(keys[: self.outside.start], prefixes << shift)
            last = prefixes << shift | (1 << shift) - 1
            stop = np.searchsorted(keys[: self.outside.start], last, side="right")
            filled = stop > start
            if levels:
                counts = filled.reshape(len(splits), -1).sum(axis=1)
                levels[-1][splits, CHILDREN] = counts
                levels[-1][splits, FIRST_CHILD] = sum(map(len, levels)) + counts.cumsum() - counts
            prefixes, cells = prefixes[filled], cells[filled]
            boxes = np.zeros((len(cells), CELL + axes), np.intp)
            boxes[:, LEVEL], boxes[:, START], boxes[:, STOP] = level, start[filled], stop[filled]
            boxes[:, CELL:] = cells - 2**level
            levels.append(boxes)
            splits = np.flatnonzero(boxes[:, STOP] - boxes[:, START] > most)
            if not len(splits):
                break
            prefixes, cells = prefixes[splits], cells[splits]
        self.boxes = np.concatenate(levels)
        self.centers = lattice.centers(self.boxes)
        self.starts = np.cumsum([0, *map(len, levels)]).tolist()
        leaves = np.flatnonzero(self.boxes[:, CHILDREN] == 0)
        self.leaves = leaves[np.argsort(self.boxes[leaves, START])]  # in the points' order

    @property
    def depth(self) -> int:
        """The number of levels."""
        return len(self.starts) - 1

    def level(self, level: int) -> slice:
        return slice(self.starts[level], self.starts[level + 1])
