"""How each box of sources acts on each box of targets: the four lists of an adaptive multipole
method (Carrier, Greengard and Rokhlin 1988), found by descending both trees together."""

from typing import NamedTuple

import numpy as np

from .._runtime.compiling import compiled
from .._runtime.memory import require_memory
from .._runtime.types import Array, Index1, Index2, InIndex2
from .direct import Ranges
from .tree import CELL, CHILDREN, FIRST_CHILD, LEVEL, START, STOP, Tree

# A pair's sources act through their points or their box's nodes, on points or on nodes.
POINTS_ON_POINTS, NODES_ON_POINTS, POINTS_ON_NODES, NODES_ON_NODES = range(4)
_NODES = {1: 16, 2: 150, 3: 700}  # a box's usual number of Chebyshev nodes
_CHUNK = 64  # target boxes that one thread translates to at a time
_OFFSET_BITS = 12
_FEW_SUMS = 3e6  # kernel values, about a millisecond's: less than making a level's operators


@compiled
def _descend(
    targets: InIndex2,
    sources: InIndex2,
    roots: int,
    support: float,
    nodes: int,
    stack: Index2,
    counts: Index1,
    found: Index2,
) -> None:
    """Count the pairs of each kind and level in `counts`; given room, write each at its count.

    Two boxes are apart if the smaller would fit between them. They must also lie wholly within
    the kernel's `support`, in sides of the root, since the kernel is not smooth at its edge.
    """
    for top in range(roots):
        stack[top, 0], stack[top, 1] = top, 0
    top = roots
    while top:
        top -= 1
        t, s = stack[top, 0], stack[top, 1]
        target, source = targets[t], sources[s]
        level = max(target[LEVEL], source[LEVEL])
        t_side, s_side = 1 << (level - target[LEVEL]), 1 << (level - source[LEVEL])
        gap, nearest, furthest = 0, 0.0, 0.0
        for k in range(CELL, len(target)):
            offset = target[k] * t_side - source[k] * s_side
            between = max(offset - s_side, -offset - t_side, 0)
            gap = max(gap, between)
            nearest += float(between) ** 2
            furthest += float(max(offset + t_side, s_side - offset)) ** 2
        reach = (support * (1 << level)) ** 2
        if nearest >= reach:
            continue
        t_count, s_count = target[STOP] - target[START], source[STOP] - source[START]
        apart = gap >= 1 and furthest <= reach
        t_children, s_children = target[CHILDREN], source[CHILDREN]
        if apart and t_side == s_side and gap < (1 << _OFFSET_BITS) - 1:
            kind = NODES_ON_NODES
        elif apart and s_side == 1 and s_count > nodes:
            kind = NODES_ON_POINTS
        elif apart and t_side == 1 and t_count > nodes:
            kind = POINTS_ON_NODES
        elif (
            apart
            or not (t_children or s_children)
            or (not t_children and s_count <= nodes)
            or (not s_children and t_count <= nodes)
        ):
            kind, level = POINTS_ON_POINTS, 0
        else:
            for i in range(max(t_children, 1)):
                for j in range(max(s_children, 1)):
                    stack[top, 0] = target[FIRST_CHILD] + i if t_children else t
                    stack[top, 1] = source[FIRST_CHILD] + j if s_children else s
                    top += 1
            continue
        place = 4 * level + kind
        if len(found):
            found[counts[place], 0], found[counts[place], 1] = t, s
        counts[place] += 1


@compiled
def _describe(pairs: InIndex2, targets: InIndex2, sources: InIndex2, out: Index2) -> None:
    """For each pair: the sizes of its offset as one number, and its signs as another."""
    for i in range(len(pairs)):
        sizes = signs = 0
        for k in range(CELL, targets.shape[1]):
            offset = targets[pairs[i, 0], k] - sources[pairs[i, 1], k]
            sizes = sizes << _OFFSET_BITS | abs(offset)
            signs = signs << 1 | (offset < 0)
        out[0, i], out[1, i] = sizes, signs


class Translations(NamedTuple):
    """A level's pairs of boxes that meet node to node.

    A row of `pairs` holds the target, the source, a row of `offsets` (their distance on each axis,
    in boxes), and a bit for each axis on which it is negative. Boxes count from the level's first.
    The pairs between two `chunks` share no target with any others, and are sorted by offset.
    """

    pairs: Array
    chunks: Array
    offsets: Array


def _translations(pairs: Array, targets: Tree, sources: Tree, level: int) -> Translations:
    described = np.empty((2, len(pairs)), np.intp)
    _describe(pairs, targets.boxes, sources.boxes, described)
    sizes = np.unique(described[0])
    first = targets.starts[level], sources.starts[level]
    table = np.column_stack([pairs - first, np.searchsorted(sizes, described[0]), described[1]])
    chunk = table[:, 0] // _CHUNK
    table = table.take(np.argsort(chunk * len(sizes) + table[:, 2]), axis=0)
    shifts = _OFFSET_BITS * np.arange(targets.points.shape[1])[::-1]
    offsets = sizes[:, None] >> shifts & 2**_OFFSET_BITS - 1
    return Translations(table, np.append(0, np.bincount(chunk).cumsum()), offsets)


def _on_leaves(targets: Tree, t: Array, source_ranges: Array) -> Ranges:
    """The pairs of the boxes `t` and these ranges, for each leaf under those boxes."""
    spans = targets.boxes[targets.leaves, START : STOP + 1]
    if targets.boxes[t, CHILDREN].any():
        first, last = np.searchsorted(spans[:, 0], targets.boxes[t, START : STOP + 1].T)
        pair = np.repeat(np.arange(len(t)), last - first)
        leaf = np.arange(len(pair)) + (last - (last - first).cumsum())[pair]
        source_ranges = source_ranges[pair]
    else:
        place = np.empty(len(targets.boxes), np.intp)
        place[targets.leaves] = np.arange(len(spans))
        leaf = place[t]
    return Ranges.grouped(spans, leaf, source_ranges)


def _one_each(count: int) -> Array:
    return np.arange(count)[:, None] + np.arange(2)


class Pairs:
    """The lists between two trees on one lattice. All but `near` are keyed by level.

    `from_nodes` and `to_nodes` hold the boxes whose nodes take part, and ranges that count in them.
    """

    def __init__(self, targets: Tree, sources: Tree, support: float) -> None:
        axes, depth = targets.points.shape[1], max(targets.depth, sources.depth)
        stack = np.empty((3**axes + 4**axes * depth, 2), np.intp)
        fixed = targets.boxes, sources.boxes, targets.starts[1], support, _NODES[axes], stack
        counts = np.zeros(4 * depth, np.intp)
        _descend(*fixed, counts, np.empty((0, 2), np.intp))
        way_out = "Narrow the kernel's support with a larger `epsilon`."
        require_memory(80.0 * counts.sum(), "The fast summation's list of boxes", way_out)
        found = np.empty((counts.sum(), 2), np.intp)
        _descend(*fixed, counts.cumsum() - counts, found)
        lists = np.split(found, counts.cumsum())

        self.translations: dict[int, Translations] = {}
        self.from_nodes: dict[int, tuple[Array, Ranges]] = {}
        self.to_nodes: dict[int, tuple[Array, Ranges]] = {}
        near = [lists[POINTS_ON_POINTS]]
        t_counts = targets.boxes[:, STOP] - targets.boxes[:, START]
        s_counts = sources.boxes[:, STOP] - sources.boxes[:, START]
        for level in range(depth):
            from_nodes, to_nodes, between = lists[4 * level + 1 : 4 * level + 4]
            t, s = t_counts[between[:, 0]], s_counts[between[:, 1]]
            costs = np.array([t * s, t * _NODES[axes], s * _NODES[axes]])
            if costs.min(axis=0).sum() > _FEW_SUMS:
                self.translations[level] = _translations(between, targets, sources, level)
            else:
                kind = costs.argmin(axis=0)
                near.append(between[kind == POINTS_ON_POINTS])
                from_nodes = np.concatenate([from_nodes, between[kind == NODES_ON_POINTS]])
                to_nodes = np.concatenate([to_nodes, between[kind == POINTS_ON_NODES]])
            if len(from_nodes):
                boxes, which = np.unique(from_nodes[:, 1], return_inverse=True)
                ranges = _on_leaves(targets, from_nodes[:, 0], _one_each(len(boxes))[which])
                self.from_nodes[level] = boxes, ranges
            if len(to_nodes):
                boxes, which = np.unique(to_nodes[:, 0], return_inverse=True)
                spans = sources.boxes[to_nodes[:, 1], START : STOP + 1]
                self.to_nodes[level] = boxes, Ranges.grouped(_one_each(len(boxes)), which, spans)
        t, s = np.concatenate(near).T
        self.near = _on_leaves(targets, t, sources.boxes[s, START : STOP + 1])
