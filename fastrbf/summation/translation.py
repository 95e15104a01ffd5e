"""From the moments of one box to the field in another of its size (Fong and Darve 2009).

Seen from afar, most combinations of moments are invisible. So a singular value decomposition of
the kernel, between a box and points around it, gives a short basis, sorted by importance. In that
basis a translation is a small matrix whose entries fall away from the corner, and each product
uses only as much of it as the precision asks.
"""

import itertools
import math

import numpy as np
from scipy.linalg import lapack

from .._runtime.compiling import compiled
from .._runtime.memory import require_memory
from .._runtime.simd import (
    LANES,
    aligned_zeros,
    load_whole,
    round_up,
    splat,
    store_whole,
)
from .._runtime.threads import each, parallel
from .._runtime.types import Array, In2, In3, InIndex2, Out2
from ..basis.centers import Centers, radial_values
from ..basis.kernels import KernelType
from .chebyshev import along_axes, nodes, to_series
from .pairs import Translations

LEAST_ORDER = 6  # above the degree at which any kernel grows, so that far fields converge
MOST_ORDER = {1: 26, 2: 24, 3: 18}  # the first two reach rounding; the last, a second's set-up
_ROUNDING = 4e-16
_UNSEEN = 0.1  # of the truncation error: what the basis may add to it
_BATCH = 8  # pairs that share each load of a matrix


def truncation_errors(kernel: KernelType, half: float, axes: int) -> Array:
    """For each order, the error of a box's series for a unit source in a box that is apart.

    `half` is epsilon times the box's half-width. The series are those along an edge of the box, for
    sources beside it and in line with it. Errors that are lost in rounding are zero.
    """
    t = nodes(32, 1)[:, 0]
    gaps = np.array([2.0, 3.0, 5.0, 8.0])[:, None]
    r = np.vstack(
        [gaps + 1 - t, np.hypot(gaps, t), np.hypot(gaps, t - 0.5)][: 3 if axes > 1 else 1]
    )
    if kernel.compact:
        r = r[half * r.max(axis=1) <= 1]
    values = radial_values(kernel, half * r) if len(r) else r
    sizes = np.abs(values @ to_series(32).T)
    sizes[sizes < 4 * _ROUNDING * np.abs(values).max(axis=1, keepdims=True)] = 0.0
    return np.maximum.accumulate(sizes.max(axis=0, initial=0.0)[::-1])[::-1]


def _surroundings(count: int, axes: int, reach: float) -> Array:
    """Points that a box is apart from, with positive coordinates, most of them at the least gap.

    They are within `reach` of all of the box. The unit is its half-width.
    """
    rng = np.random.default_rng(0)
    points = rng.random((8 * count, axes))
    points[np.arange(len(points)), np.arange(len(points)) % axes] = 1.0
    furthest = 7.0 if math.isinf(reach) else max(reach, 3.0)
    depth = np.maximum(1.5 * rng.random((len(points), 1)) - 0.5, 0.0) ** 2
    points *= 3.0 * (furthest / 3.0) ** depth
    return points[np.linalg.norm(points + 1, axis=1) <= reach][:count]


@compiled
def _translate(
    pairs: InIndex2,
    matrices: In3,
    widths: InIndex2,
    signs: In2,
    moments: In2,
    work: Out2,
    fields: Out2,
) -> None:
    """`matrices[offset, i]` is a vector of rows, column after column, and `widths[offset, i]` the
    columns of it that matter. A mirrored offset has the same matrix, between `signs`."""
    given, made, start = work[:_BATCH], work[_BATCH:], 0
    while start < len(pairs):
        offset, stop = pairs[start, 2], start + 1
        while stop < min(start + _BATCH, len(pairs)) and pairs[stop, 2] == offset:
            stop += 1
        for b in range(stop - start):
            source, sign = moments[pairs[start + b, 1]], signs[pairs[start + b, 3]]
            for j in range(0, widths[offset, 0], LANES):
                store_whole(given, (b, j), load_whole(source, j) * load_whole(sign, j))
        rows = 0
        for i in range(widths.shape[1]):
            if widths[offset, i] == 0:
                break
            matrix = matrices[offset, i]
            s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = splat(0.0)
            for j in range(np.uintp(widths[offset, i])):
                column = load_whole(matrix, j * np.uintp(LANES))
                s0 += column * given[0, j]
                s1 += column * given[1, j]
                s2 += column * given[2, j]
                s3 += column * given[3, j]
                s4 += column * given[4, j]
                s5 += column * given[5, j]
                s6 += column * given[6, j]
                s7 += column * given[7, j]
            for b, sums in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                store_whole(made, (b, rows), sums)
            rows += LANES
        for b in range(stop - start):
            field, sign = fields[pairs[start + b, 0]], signs[pairs[start + b, 3]]
            for j in range(0, rows, LANES):
                added = load_whole(made, (b, j)) * load_whole(sign, j)
                store_whole(field, j, load_whole(field, j) + added)
        start = stop


class Translator:
    """The translations of one level, for series of one `order`.

    `half` is epsilon times the boxes' half-width. Each row of the basis is even or odd along each
    axis, so only offsets that are not negative need a matrix.
    """

    def __init__(self, kernel: KernelType, half: float, order: int, axes: int) -> None:
        self.kernel, self.half, self.order, self.axes = kernel, half, order, axes
        basis, parities = self._basis()
        size = round_up(len(basis), LANES)
        self.size, self.blocks = size, []  # a parity's rows of the basis are zero on the others
        for parity in np.unique(parities, axis=0):
            rows = np.flatnonzero((parities == parity).all(axis=1))
            columns = np.flatnonzero(basis[rows].any(axis=0))
            self.blocks.append((rows, columns, basis[np.ix_(rows, columns)]))
        mirrors = np.array(list(itertools.product((0, 1), repeat=axes)))
        self.signs = np.ones((len(mirrors), size))
        self.signs[:, : len(basis)] = (-1.0) ** (mirrors @ parities.T)

        # A field in the basis's span follows from its values at as many well-chosen nodes.
        vander = np.polynomial.chebyshev.chebvander(nodes(order, 1)[:, 0], order - 1)
        values = along_axes(basis, vander, range(axes), axes)
        rows = np.arange(order**axes)
        for i, pivot in enumerate(lapack.dgetrf(values.T)[1]):
            rows[i], rows[pivot] = rows[pivot], rows[i]
        self.skeleton = nodes(order, axes)[rows[: len(basis)]]
        self.from_skeleton = np.linalg.inv(values[:, rows[: len(basis)]].T)
        self._made: tuple[Array, Array, Array] | None = None

    def _basis(self) -> tuple[Array, Array]:
        """(rank, order ** axes) with orthonormal rows; and (rank, axes), 1 where a row is odd."""
        order, axes = self.order, self.axes
        reach = 1 / self.half if self.kernel.compact else math.inf
        around = _surroundings(max(48, 2 * order ** (axes - 1)), axes, reach)
        box = Centers(nodes(order, axes), np.full(axes, self.half), self.kernel)
        values = box.matrix(around)
        series = along_axes(values, to_series(order), range(axes), axes)
        error = truncation_errors(self.kernel, self.half, axes)[order]
        least = max(_UNSEEN * error, _ROUNDING * np.abs(values).max(initial=0.0))
        odd = np.indices((order,) * axes).reshape(axes, -1).T % 2
        seen = np.abs(series).max(axis=0, initial=0.0) > 0.1 * least
        seen[0] = True

        def of_parity(parity: tuple[int, ...]) -> tuple[Array, Array, Array]:
            columns = np.flatnonzero((odd == parity).all(axis=1) & seen)
            U, sizes, V = np.linalg.svd(series[:, columns], full_matrices=False)
            sizes = sizes * np.abs(U).max(axis=0, initial=0.0)
            kept = (sizes > least) | (np.arange(len(sizes)) == 0)
            rows = np.zeros((kept.sum(), len(odd)))
            rows[:, columns] = V[kept]
            return rows, sizes[kept], np.tile(parity, (len(rows), 1))

        classes = list(itertools.product((0, 1), repeat=axes))
        found = each(of_parity, classes, 3.0 * series.size)
        rows, sizes, parities = map(np.concatenate, zip(*found, strict=True))
        ranking = np.argsort(-sizes, kind="stable")
        return rows[ranking], parities[ranking]

    def _matrices(self, offsets: Array) -> tuple[Array, Array]:
        """As `_translate` takes them; and their largest entry in each vector of rows."""
        made = self._made
        if made is None or not np.array_equal(made[0], offsets):
            rank, size = len(self.skeleton), self.size
            way_out = "Loosen `tol`, or narrow the kernel with a larger `epsilon`."
            require_memory(9.0 * len(offsets) * size**2, "The fast summation", way_out)
            matrices = aligned_zeros((len(offsets), size // LANES, size, LANES))
            largest = np.zeros((len(offsets), size // LANES, size))
            box = Centers(self.skeleton, np.full(self.axes, self.half), self.kernel)

            def make(i: int) -> None:
                kernels, matrix = box.matrix(self.skeleton + 2 * offsets[i]), np.zeros((size, size))
                matrix[:rank, :rank] = self.from_skeleton @ kernels @ self.from_skeleton.T
                blocks = matrix.reshape(-1, LANES, size)
                matrices[i], largest[i] = blocks.swapaxes(1, 2), np.abs(blocks).max(axis=1)

            each(make, range(len(offsets)), 2e4 + 0.08 * size**3)
            made = self._made = offsets, matrices.reshape(*matrices.shape[:2], -1), largest
        return made[1:]

    def add(self, between: Translations, moments: Array, allowed: Array, fields: Array) -> None:
        """Add to `fields` (outputs, targets, terms) those of `moments` (outputs, sources, terms).

        A product of an entry and a moment is left out if it is under its output's `allowed`.
        """
        matrices, largest = self._matrices(between.offsets)
        for output in range(len(moments)):
            short = aligned_zeros((moments.shape[1], self.size))
            self._change_basis(moments[output], short, shorten=True)
            matters = largest * np.abs(short).max(axis=0) > allowed[output]
            widths = (matters * np.arange(1, short.shape[1] + 1)).max(axis=2)
            widths = np.maximum.accumulate(widths[:, ::-1], axis=1)[:, ::-1].copy()
            short = self._translated(between, matrices, widths, short, fields.shape[1])
            self._change_basis(short, fields[output], shorten=False)

    def _translated(
        self, between: Translations, matrices: Array, widths: Array, short: Array, boxes: int
    ) -> Array:
        fields = aligned_zeros((boxes, short.shape[1]))

        def work(part: slice) -> None:
            pairs = between.pairs[between.chunks[part.start] : between.chunks[part.stop]]
            scratch = aligned_zeros((2 * _BATCH, short.shape[1]))
            _translate(pairs, matrices, widths, self.signs, short, scratch, fields)

        chunks = len(between.chunks) - 1
        parallel(work, chunks, (20 + 0.2 * widths.sum(axis=1).mean()) * len(between.pairs) / chunks)
        return fields

    def _change_basis(self, given: Array, out: Array, shorten: bool) -> None:
        """Add the rows of `given` to `out`, from whole series to the short basis or back."""

        def work(boxes: slice) -> None:
            old, new = given[boxes].T.copy(), np.zeros(out[boxes].shape[::-1])
            for rows, columns, block in self.blocks:
                if shorten:
                    new[rows] = block @ old[columns]
                else:
                    new[columns] = block.T @ old[rows]
            out[boxes] += new.T

        step = 2**16 // self.order**self.axes
        each(work, [slice(i, i + step) for i in range(0, len(out), step)], 2e5)
