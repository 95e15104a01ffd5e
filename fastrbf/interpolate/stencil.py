"""Evaluation on a grid from the few nodes nearest to each query.

Within one cell, the value of each nearby node is a polynomial in the position, fitted to rounding
error. One run of Horner's rule on vectors then gives them all, with no exponential.
"""

import functools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev, hermite_e

from .._inputs.arrays import doubles
from .._runtime.compiling import compiled, inline, require_shapes
from .._runtime.simd import LANES, aligned_zeros, load, load_whole, round_up, splat, store, total
from .._runtime.threads import parallel
from .._runtime.types import Array, In1, In2, In3, Index2, Out2

ENDS = ("cubic", "zero", "periodic", "damped")
CUBIC, ZERO, PERIODIC, DAMPED = range(4)
# Columns of `frames`. A position from LOW to HIGH is in bounds, and is clipped to FIRST and LAST.
_START, _STEP, _LOW, _HIGH, _FIRST, _LAST = range(6)
_PIECE = 2**17  # queries sorted at a time
_CACHE = 2**20  # bytes of weights beyond which sorting the queries pays
_SIZE, _ENDS, _STRIDE = range(3)  # columns of `layout`


def _reach(spread: float) -> int:
    """The nodes on each side of a cell that are above rounding error in it."""
    return round_up(math.ceil(8.5 * spread), LANES)


def _nodes(t: Array, spread: float, ends: int) -> Array:
    """The nodes from `1 − reach` to `reach`, at each position `t` in [0, 1]."""
    z = (np.arange(1 - _reach(spread), 1 + _reach(spread)) - t[:, None]) / spread
    nodes = np.exp(-0.5 * z * z)
    if ends == ZERO or spread < 0.5:
        return nodes
    # A sum of Gaussians ripples by 2 exp(-2π² spread²) of its level, which swamps derivatives on a
    # fine grid. A cubic factor, that near to 1, gives the sums the moments of the integral.
    H = hermite_e.hermevander(z, 3)
    moments = np.einsum("tk,tki,tkj->tij", nodes, H, H)
    factor = np.linalg.solve(moments, np.eye(4, 1) * spread * math.sqrt(2 * math.pi))
    return nodes * (H @ factor)[..., 0]


def node_column(spread: float, ends: int) -> Array:
    """The first column of the interpolation matrix, as far as it is above rounding error."""
    column = _nodes(np.zeros(1), spread, ends)[0, _reach(spread) - 1 :: -1]
    return column[: np.flatnonzero(np.abs(column) > 1e-17)[-1] + 1]


@functools.lru_cache(maxsize=64)
def _polynomials(spread: float, ends: int, nu: int) -> Array:
    """Coefficients in `2t − 1`, the highest first, of each node's derivative of order `nu`."""
    degree = 17 if spread >= 0.85 else 47
    s = chebyshev.chebpts1(2 * degree)
    series = chebyshev.chebfit(s, _nodes((s + 1) / 2, spread, ends), degree)
    series = np.pad(chebyshev.chebder(series, nu, scl=2), ((0, nu), (0, 0)))[: degree + 1]
    if nu and ends != ZERO and spread >= 0.5:  # a constant's derivative is zero to the last digit
        series[:, _reach(spread)] -= series.sum(axis=1)
    powers = [
        np.pad(chebyshev.cheb2poly(row), (0, degree))[: degree + 1] for row in np.eye(degree + 1)
    ]
    return (np.transpose(powers) @ series)[::-1]


@inline
def _horner(table: Array, s: float, k: int) -> Any:
    """Two vectors of nodes."""
    a, b = load(table, (0, k)), load(table, (0, k + LANES))
    for j in range(1, len(table)):
        a, b = a * s + load(table, (j, k)), b * s + load(table, (j, k + LANES))
    return a, b


@inline
def _continue(taps: Array, distance: int, step: int, ends: int, nodes: Array) -> None:
    """Add to `nodes`, which start at an end, the taps of those `distance` or more beyond it.

    The weights there continue as the cubic through the last four. Where the end is DAMPED, it is
    the least-squares cubic of the last five, which is that through four once their fourth
    difference is taken out. The moments are in Newton's basis.
    """
    m0 = m1 = m2 = m3 = 0.0
    for k in range(len(taps)):
        tap, x = taps[k], -float(distance + step * k)
        m0, m1 = m0 + tap, m1 + tap * x
        m2, m3 = m2 + tap * (x * (x - 1)), m3 + tap * (x * (x - 1) * (x - 2))
    m1, m2, m3 = m1 * (len(nodes) > 1), m2 / 2 * (len(nodes) > 2), m3 * (len(nodes) > 3) / 6
    shares = m0 - m1 + m2 - m3, m1 - 2 * m2 + 3 * m3, m2 - 3 * m3, m3, 0.0
    rough = (shares[0] - 4 * shares[1] + 6 * shares[2] - 4 * shares[3]) / 70 * (ends == DAMPED)
    for k in range(min(len(nodes), 5)):
        nodes[k] += shares[k] - rough * (1.0, -4.0, 6.0, -4.0, 1.0)[k]


@inline
def _fold(taps: Array, first: int, n: int, ends: int, folded: Array) -> tuple[int, int]:
    """Move the taps of nodes beyond the ends to the real nodes whose weights they continue.

    Returns the first real node and the number of them; periodic ones wrap around.
    """
    count = min(len(taps), n)
    start = first % n if ends == PERIODIC else max(min(first, n - count), 0)
    for k in range(count):
        folded[k] = 0.0
    if ends == PERIODIC:
        for k in range(len(taps)):
            folded[k % n if n < len(taps) else k] += taps[k]
        return start, count
    low, high = min(max(-first, 0), len(taps)), min(max(n - first, 0), len(taps))
    for k in range(low, high):
        folded[first + k - start] = taps[k]
    if ends != ZERO and low:
        _continue(taps[:low], -first, -1, ends, folded[:count])
    if ends != ZERO and high < len(taps):
        _continue(taps[high:], first + high - (n - 1), 1, ends, folded[:count][::-1])
    return start, count


@inline
def _plane(flat: Array, at: int, stride: int, down: Array, across: Array) -> Any:
    """A vector whose lanes sum to `downᵀ W across`, for the weights W from `flat[at]` on."""
    sums = splat(0.0)
    for k in range(0, len(across), 2 * LANES):
        a = b = c = d = splat(0.0)
        place, step, lanes = np.uintp(at + k), np.uintp(stride), np.uintp(LANES)
        for i in range(np.uintp(len(down) // 2)):
            upper, lower = down[i + i], down[i + i + np.uintp(1)]
            a += upper * load_whole(flat, place)
            b += upper * load_whole(flat, place + lanes)
            c += lower * load_whole(flat, place + step)
            d += lower * load_whole(flat, place + step + lanes)
            place += step + step
        sums += (a + c) * load_whole(across, k) + (b + d) * load_whole(across, k + LANES)
    return sums


@compiled
def _evaluate(
    X: In2,
    weights: In2,
    flat: In1,
    tables: In3,
    frames: In2,
    layout: Index2,
    taps: Out2,
    spans: Index2,
    out: Out2,
) -> int:
    """Returns the first row that is out of bounds, or -1. `taps` and `spans` are scratch; a span
    is an axis's first node, its number of nodes, and the one being visited."""
    axes, width, outputs = len(frames), tables.shape[2], weights.shape[1]
    last, outside = axes - 1, -1
    table, signal = tables[0], axes == 1 and outputs == 1
    for i in range(len(X)):
        t = (X[i, 0] - frames[0, _START]) / frames[0, _STEP]
        if signal and width <= t < len(flat) - width:  # the commonest case, kept short
            cell, sums = int(t), splat(0.0)
            for k in range(0, width, 2 * LANES):
                low, high = _horner(table, 2.0 * (t - cell) - 1.0, k)
                node = cell + 1 - width // 2 + k
                sums += low * load(flat, node) + high * load(flat, node + LANES)
            out[i, 0] = total(sums)
            continue
        missing = False
        for a in range(axes):
            t, n = (X[i, a] - frames[a, _START]) / frames[a, _STEP], layout[a, _SIZE]
            if not frames[a, _LOW] <= t <= frames[a, _HIGH]:
                outside = i if outside < 0 and t == t else outside
                missing = True
                continue
            t = min(max(t, frames[a, _FIRST]), frames[a, _LAST])
            cell = math.floor(t)
            first, s = cell + 1 - width // 2, 2.0 * (t - cell) - 1.0
            inside = 0 <= first <= n - width
            for k in range(0, width, 2 * LANES):
                low, high = _horner(tables[a], s, k)
                store(taps, (a if inside else axes, k), low)
                store(taps, (a if inside else axes, k + LANES), high)
            spans[a, 0], spans[a, 1], spans[a, 2] = first, width, 0
            if not inside:
                spans[a, 0], spans[a, 1] = _fold(taps[axes], first, n, layout[a, _ENDS], taps[a])
        if missing:
            for o in range(outputs):
                out[i, o] = np.nan
            continue
        start, count, n = spans[last, 0], spans[last, 1], layout[last, _SIZE]
        contiguous = outputs == 1 and start + count <= n
        # Whole planes, where the last two axes are as long as the stencil and do not wrap here.
        planes = contiguous and count == width and last > 0 and spans[last - 1, 1] == width
        planes = planes and spans[last - 1, 0] + width <= layout[last - 1, _SIZE]
        outer = last - 1 if planes else last
        for o in range(0, outputs, LANES):
            sums, a = splat(0.0), 0
            while a >= 0:
                line, height = 0, 1.0
                for a in range(outer):
                    node = spans[a, 0] + spans[a, 2]
                    node -= layout[a, _SIZE] if node >= layout[a, _SIZE] else 0
                    line += node * layout[a, _STRIDE]
                    height *= taps[a, spans[a, 2]]
                if planes:
                    line += spans[outer, 0] * n + start
                    sums += height * _plane(flat, line, n, taps[outer], taps[last])
                elif contiguous:
                    near, own = flat[line + start : line + start + count], taps[last, :count]
                    for k in range(0, count, LANES):
                        sums += height * load(own, k) * load(near, k)
                else:
                    for k in range(count):
                        node = start + k - (n if start + k >= n else 0)
                        sums += height * taps[last, k] * load(weights, (line + node, o))
                a = outer - 1
                while a >= 0:  # step the outer axes like an odometer
                    spans[a, 2] += 1
                    if spans[a, 2] < spans[a, 1]:
                        break
                    spans[a, 2] = 0
                    a -= 1
            if outputs == 1:
                out[i, 0] = total(sums)
            else:
                store(out, (i, o), sums)
    return outside


class Stencil:
    """Derivatives of order `nu` along some axes. Beyond them, if `bounded`, the value is NaN.

    `precision` is the queries' relative rounding error. One that near to an end is at the end.
    """

    def __init__(
        self,
        axes: Sequence[Any],
        spread: float,
        ends: Sequence[int],
        nu: Sequence[int],
        bounded: bool = False,
        precision: float = 0.0,
    ) -> None:
        each = [
            _polynomials(spread, end, order) / axis.step**order
            for axis, end, order in zip(axes, ends, nu, strict=True)
        ]
        self.tables = aligned_zeros((len(each), *each[0].shape))
        self.tables[:] = each
        self.frames, self.layout = np.empty((len(axes), 6)), np.empty((len(axes), 3), np.intp)
        stride = 1
        for a, (axis, end) in reversed(list(enumerate(zip(axes, ends, strict=True)))):
            last = axis.size - 1
            limits = (-1e15, 1e15) * 2
            if bounded and end != PERIODIC:
                low = axis.slack + 1e-9 + precision * abs(axis.start / axis.step)
                high = axis.slack + 1e-9 + precision * abs(axis.start / axis.step + last)
                limits = -low, last + high, 0, last
            self.frames[a] = axis.start, axis.step, *limits
            self.layout[a] = axis.size - (end == PERIODIC), end, stride
            stride *= self.layout[a, _SIZE]

    def _by_blocks(self, X: Array) -> Array:
        """An order of the queries in which consecutive ones share most of their nodes."""
        keys = np.zeros(len(X), np.uint16)
        with np.errstate(all="ignore"):
            for a in 0, 2, 1:
                start, step = self.frames[a, _START], self.frames[a, _STEP]
                blocks = (X[:, a] - start) * (40 / (step * self.layout[a, _SIZE]))
                keys = 40 * keys + blocks.astype(np.uint16)
        return np.argsort(keys, kind="stable")

    def evaluate(self, X: Array, weights: Array) -> tuple[Array, int | None]:
        """At the rows of `X`, for weights (nodes, outputs); and a row that is out of bounds."""
        out, outside = np.empty((len(X), weights.shape[1])), []
        axes, _, width = self.tables.shape
        require_shapes(X.shape[1] == axes and len(weights) == math.prod(self.layout[:, _SIZE]))
        fixed = weights, weights.reshape(-1), self.tables, self.frames, self.layout

        nodes = np.minimum(self.layout[:, _SIZE], width).prod(dtype=float)
        cost = 15 + 0.1 * nodes * weights.shape[1]

        def work(x: Array, results: Array, places: Any, rows: slice) -> None:
            taps, spans = aligned_zeros((axes + 1, width)), aligned_zeros((axes, 8), np.intp)
            if (row := _evaluate(doubles(x[rows]), *fixed, taps, spans, results[rows])) >= 0:
                outside.append(int(places[rows.start + row]))

        if axes < 3 or weights.nbytes < _CACHE or len(X) < 500:
            parallel(partial(work, X, out, range(len(X))), len(X), cost)
        else:
            for start in range(0, len(X), _PIECE):
                order = start + self._by_blocks(X[start : start + _PIECE])
                results = np.empty((len(order), weights.shape[1]))
                parallel(partial(work, X[order], results, order), len(order), cost)
                out[order] = results
        return out, min(outside, default=None)
