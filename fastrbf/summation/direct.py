"""Direct sums from ranges of sources to ranges of targets: the multipole method's near field."""

from typing import NamedTuple

import numpy as np

from .._runtime.compiling import compiled, inline, require_shapes
from .._runtime.simd import (
    LANES,
    WIDE,
    Vec,
    aligned_zeros,
    load,
    load_wide,
    splat,
    splat_wide,
    store,
    store_whole,
    total,
)
from .._runtime.threads import parallel
from .._runtime.types import Array, In2, InIndex1, InIndex2, Out2
from ..basis.kernels import KernelType, curvature, radial, slope

_BLOCK = 640  # sources at a time; their coordinates, weights and kernels fit a 32 KB cache
_GROUP = 32  # targets that share a pass over all the sources
_NANOSECONDS = 0.3  # for one value of a kernel


class Ranges(NamedTuple):
    """The sources in the rows `firsts[g] : firsts[g + 1]` of `sources` act on `targets[g]`.

    A row of either is a start and a stop. No two groups share a target.
    """

    targets: Array
    firsts: Array
    sources: Array
    size: float  # the number of pairs of a source and a target

    @classmethod
    def grouped(cls, targets: Array, group: Array, sources: Array) -> "Ranges":
        """From each row of `sources`, and the row of `targets` that it acts on."""
        counts = np.bincount(group, minlength=len(targets))
        size = float((np.diff(targets)[group] * np.diff(sources)).sum())
        ordered = sources.take(np.argsort(group << 32 | sources[:, 0]), axis=0)
        return cls(targets[counts > 0], np.append(0, counts[counts > 0].cumsum()), ordered, size)

    @classmethod
    def everything(cls, targets: int, sources: int) -> "Ranges":
        starts = np.arange(0, targets, _GROUP)
        spans = np.column_stack([starts, np.minimum(starts + _GROUP, targets)])
        return cls(
            spans,
            np.arange(len(spans) + 1),
            np.tile([0, sources], (len(spans), 1)),
            1.0 * targets * sources,
        )

    def scaled(self, targets: int = 1, sources: int = 1) -> "Ranges":
        """Where each place stands for this many."""
        size = self.size * targets * sources
        return Ranges(self.targets * targets, self.firsts, self.sources * sources, size)


@inline
def _along(x: Array, block: Array, j: int, direction: Array) -> Vec:
    """`direction · (x − c)` for a vector of sources c."""
    result = splat_wide(0.0)
    for k in range(len(x)):
        result += direction[k] * (x[k] - load_wide(block, (k, j)))
    return result


@inline
def fill_distances(x: Array, block: Array, count: int, scale: float, row: Array) -> None:
    """`scale ‖x − c‖²` for the first `count` columns c of `block`, in whole wide vectors."""
    a, b, c = x[0], x[min(1, len(x) - 1)], x[len(x) - 1]
    if len(x) == 2:
        for j in range(0, count, WIDE):
            p, q = load_wide(block, (0, j)) - a, load_wide(block, (1, j)) - b
            store_whole(row, j, (p * p + q * q) * scale)
    elif len(x) == 3:
        for j in range(0, count, WIDE):
            p, q = load_wide(block, (0, j)) - a, load_wide(block, (1, j)) - b
            r = load_wide(block, (2, j)) - c
            store_whole(row, j, (p * p + q * q + r * r) * scale)
    else:
        for j in range(0, count, WIDE):
            u = splat_wide(0.0)
            for k in range(len(x)):
                p = load_wide(block, (k, j)) - x[k]
                u += p * p
            store_whole(row, j, u * scale)


@inline
def add_block(
    x: Array, block: Array, count: int, code: int, scale: float, directions: Array, out: Array
) -> None:
    """`block` holds the sources' coordinates, then their weights, then a row of scratch."""
    axes, row = len(x), block[len(block) - 1]
    fill_distances(x, block, count, scale, row)
    if len(directions) == 0:
        sums = splat_wide(0.0)
        for j in range(0, count, WIDE):
            values = radial(code, load_wide(row, j))
            store_whole(row, j, values)
            sums += values * load_wide(block, (axes, j))
        out[0] += total(sums)
    else:
        a, b = directions[0], directions[len(directions) - 1]
        cosine = 0.0
        for k in range(axes):
            cosine += a[k] * b[k]
        for j in range(0, count, WIDE):
            u, along = load_wide(row, j), 2.0 * scale * _along(x, block, j, a)
            values = slope(code, u)
            if len(directions) == 1:
                values *= along
            else:
                values *= 2.0 * scale * cosine
                values += curvature(code, u) * along * (2.0 * scale) * _along(x, block, j, b)
            store_whole(row, j, values)
    for o in range(0 if len(directions) else 1, len(out)):
        sums = splat_wide(0.0)
        for j in range(0, count, WIDE):
            sums += load_wide(row, j) * load_wide(block, (axes + o, j))
        out[o] += total(sums)


@compiled
def _add(
    X: In2,
    targets: InIndex2,
    firsts: InIndex1,
    ranges: InIndex2,
    sources: In2,
    weights: In2,
    code: int,
    scale: float,
    directions: In2,
    block: Out2,
    out: Out2,
) -> None:
    axes = len(sources)
    for g in range(len(targets)):
        r, at = firsts[g], ranges[firsts[g], 0]
        while r < firsts[g + 1]:
            count = 0
            while r < firsts[g + 1] and count < _BLOCK:
                taken = min(ranges[r, 1] - at, _BLOCK - count)
                for k in range(axes + len(weights)):
                    given = sources[k] if k < axes else weights[k - axes]
                    for j in range(0, taken, LANES):
                        store(block, (k, count + j), load(given, at + j))
                count, at = count + taken, at + taken
                if at == ranges[r, 1]:
                    r += 1
                    at = ranges[min(r, len(ranges) - 1), 0]
            for k in range(axes + len(weights)):  # the last vector's spare lanes weigh nothing
                for j in range(count, count + WIDE, LANES):
                    store(block, (k, j), splat(block[k, 0] if k < axes else 0.0))
            for i in range(targets[g, 0], targets[g, 1]):
                add_block(X[i], block, count, code, scale, directions, out[i])


class Direct(NamedTuple):
    """Sums of the nodes `φ(epsilon ‖x − c‖)`, in any dimension."""

    kernel: KernelType
    epsilon: float

    def add(
        self,
        X: Array,
        sources: Array,
        weights: Array,
        directions: Array,
        out: Array,
        ranges: Ranges | None = None,
    ) -> None:
        """Add the sums at the rows of `X` to `out` (rows, outputs); by default, of every source.

        `sources` is (axes, n) and `weights` (outputs, n). The sum is differentiated along each of
        up to two `directions`. Sources are added a block at a time, so the large and opposite
        weights of close neighbours cancel before they round the total.
        """
        require_shapes(out.shape == (len(X), len(weights)) and X.shape[1] == len(sources))
        require_shapes(weights.shape[1] == sources.shape[1] and directions.shape[1] == len(sources))
        targets, firsts, spans, size = ranges or Ranges.everything(len(X), sources.shape[1])
        fixed = spans, sources, weights, self.kernel.code, self.epsilon**2, directions

        def work(part: slice) -> None:
            block = aligned_zeros((len(sources) + len(weights) + 1, _BLOCK + WIDE))
            _add(X, targets[part], firsts[part.start : part.stop + 1], *fixed, block, out)

        parallel(work, len(targets), _NANOSECONDS * size / max(len(targets), 1))

    def sums(self, X: Array, sources: Array, weights: Array, derivatives: Array) -> Array:
        """(derivatives, rows, outputs), for the directions of each derivative."""
        result = np.zeros((len(derivatives), len(X), len(weights)))
        for directions, out in zip(derivatives, result, strict=True):
            self.add(X, sources, weights, directions, out)
        return result
