"""The nearest points to each query, from a tree whose nodes are tested a vector at a time."""

import functools
import math

import numpy as np

from .._runtime.compiling import compiled, inline, require_shapes
from .._runtime.simd import LANES, aligned, load_whole, round_up, splat, store_whole, where
from .._runtime.types import Array, In1, In2, In3, Index1, Index2, Out2


@inline
def _within(
    x: Array,
    limit: float,
    radius: float,
    most: int,
    boxes: Array,
    starts: Array,
    found: Array,
    distances: Array,
) -> int:
    """Put the points with a rank under `limit` and a squared distance under `radius` in `found[0]`.

    Returns their number, or -1 as soon as a level of the tree has over `most` nodes in reach.
    """
    axes, count = len(x), 1
    found[(len(starts) - 1) % 2, 0] = 0
    for level in range(len(starts) - 2, -1, -1):
        parents, children, kept = found[(level + 1) % 2], found[level % 2], np.uintp(0)
        for parent in parents[:count]:
            node, squares = boxes[np.uintp(starts[level] + parent)], splat(0.0)
            for k in range(axes):
                gap = load_whole(node, (k, 0)) - x[k]
                if level:
                    beyond = x[k] - load_whole(node, (axes + k, 0))
                    gap = where(gap > 0.0, gap, where(beyond > 0.0, beyond, 0.0))
                squares += gap * gap
            squares = where(load_whole(node, (2 * axes, 0)) < limit, squares, np.inf)
            store_whole(distances, (1, 0), squares)
            for lane in range(LANES):  # without a branch, which would often be mispredicted
                children[kept], distances[0, kept] = parent * LANES + lane, distances[1, lane]
                kept += np.uintp(distances[1, lane] < radius)
        count = int(np.intp(kept))
        if count > most:
            return -1
    return count


@compiled
def _search(
    X: In2,
    limits: In1,
    boxes: In3,
    starts: Index1,
    radius: float,
    found: Index2,
    distances: Out2,
    out: Index2,
) -> None:
    """Each query starts from the radius of the one before, and adjusts it until it holds enough
    points but not too many. Those are then ranked by counting."""
    wanted, axes = out.shape[1], X.shape[1]
    margin = 1.35 ** (2 / axes)
    for q in range(len(X)):
        small, large, count, most, step = 0.0, np.inf, 0, 4 * wanted + 32 << axes // 4, margin
        while True:
            count = _within(X[q], limits[q], radius, most, boxes, starts, found, distances)
            if count >= wanted or (count >= 0 and radius == np.inf):
                break
            small, large = (small, radius) if count < 0 else (radius, large)
            step *= step
            if large == np.inf:
                radius, most = radius * step, found.shape[1] if radius * step == np.inf else most
            elif large <= max(1.05 * small, 1e-300):  # no radius has enough without too many
                radius, large, most, step = large, np.inf, found.shape[1], margin
            else:
                radius = (
                    math.sqrt(small) * math.sqrt(large) if small else max(radius / step, 1e-300)
                )
        own, ranks = distances[0], distances[1]
        for i in range(0, count, LANES):
            these, rank = load_whole(own, i), splat(0.0)
            for j in range(np.uintp(count)):
                rank += where(these > own[j], 1.0, 0.0)
            store_whole(ranks, i, rank)
        ties = found[1]
        for i in range(max(count, wanted)):
            ties[i] = 0
        for i in range(wanted):
            out[q, i] = -1
        for i in range(count):
            first = np.uintp(ranks[i])
            place = np.intp(first) + ties[first]
            ties[first] += 1
            if place < wanted:
                out[q, place] = found[0, i]
            if place == wanted - 1:
                radius = max(margin * own[i], 1e-300)


class Nearest:
    """For `points` (n, axes) in an order that keeps neighbours together, as Morton's does.

    Each node of the tree holds the boxes of a vector of consecutive nodes, or of points, and the
    least of the `ranks` in each.
    """

    def __init__(self, points: Array, ranks: Array | None = None) -> None:
        count, axes = points.shape
        table = np.vstack([points.T, points.T, np.zeros(count) if ranks is None else ranks])
        levels: list[Array] = []
        while not levels or table.shape[1] > 1:
            padded = np.full((len(table), round_up(table.shape[1], LANES)), np.inf)
            padded[axes:-1] = -np.inf
            padded[:, : table.shape[1]] = table
            nodes = padded.reshape(len(table), -1, LANES)
            levels.append(nodes.swapaxes(0, 1))
            lanes = np.moveaxis(nodes, 2, 0)
            table = functools.reduce(np.minimum, lanes)
            table[axes:-1] = functools.reduce(np.maximum, lanes[:, axes:-1])
        self.starts = np.cumsum([0, *map(len, levels)])
        self.boxes = aligned(np.empty, (self.starts[-1], len(table), LANES))
        np.concatenate(levels, out=self.boxes)
        with np.errstate(over="ignore"):
            self.radius = np.square(table[axes:-1] - table[:axes]).sum() / count ** (2 / axes)
        self.count = count

    def query(self, X: Array, wanted: int, limits: Array | None = None) -> Array:
        """(queries, wanted) places in `points`, the nearest first, among those ranked under each
        query's limit. -1 fills in where there are too few. Queries too should be in order."""
        require_shapes(2 * X.shape[1] + 1 == self.boxes.shape[1])
        out, room = np.empty((len(X), wanted), np.intp), max(self.count, wanted) + 2 * LANES
        scratch = np.empty((2, room), np.intp), np.empty((2, room))
        limits = np.ones(len(X)) if limits is None else limits
        _search(
            X, limits, self.boxes, self.starts, min(max(self.radius, 1e-300), 1e300), *scratch, out
        )
        return out
