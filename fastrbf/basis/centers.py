"""A set of radial nodes: its matrix, and weighted sums of it that never form the matrix."""

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.compiling import compiled, inline, require_shapes
from .._runtime.simd import (
    WIDE,
    Vec,
    aligned,
    aligned_zeros,
    assume,
    load_wide,
    round_up,
    splat_wide,
    store,
    total,
)
from .._runtime.threads import parallel
from .._runtime.types import Array, Case, In1, In2, In3, Out1, Out2, Out3
from .kernels import KernelType, radial, slope

_L1_DOUBLES = 3072  # three quarters of a 32 KB cache


@inline
def squared_distances(x: Array, tile: Array, scale: Array) -> Vec:
    """From `x` to a tile of centres. Subtracting before scaling keeps far-off points accurate.

    A tile with twice as many rows as inputs holds each centre's own scales, in place of `scale`.
    """
    u = splat_wide(0.0)
    if len(tile) > len(scale):
        for k in range(len(scale)):
            step = (load_wide(tile, (k, 0)) - x[k]) * load_wide(tile, (len(scale) + k, 0))
            u += step * step
        return u
    for k in range(len(scale)):
        step = (load_wide(tile, (k, 0)) - x[k]) * scale[k]
        u += step * step
    return u


@inline
def _isotropic_distances(x: Array, tile: Array, scale: float) -> Vec:
    """The same for one scale, with a third less work for each input."""
    assume(tile.shape[1] == WIDE)
    even = odd = splat_wide(0.0)
    for pair in range(len(x) // 2):
        a = load_wide(tile, (2 * pair, 0)) - x[2 * pair]
        even += a * a
        b = load_wide(tile, (2 * pair + 1, 0)) - x[2 * pair + 1]
        odd += b * b
    if len(x) % 2:
        a = load_wide(tile, (len(x) - 1, 0)) - x[len(x) - 1]
        even += a * a
    return (even + odd) * (scale * scale)


@inline
def expand(
    x: Array, tiles: Array, scale: Array, code: int, weights: Array, at: int, row: Array, out: Array
) -> None:
    """Every output at one point, from the weights that start at column `at`. `row` is scratch."""
    for t in range(len(tiles)):  # two short loops overlap their steps better than one long one
        store(row, t * WIDE, squared_distances(x, tiles[t], scale))
    sums = splat_wide(0.0)
    for t in range(len(tiles)):
        values = radial(code, load_wide(row, t * WIDE))
        store(row, t * WIDE, values)
        sums += values * load_wide(weights, (0, at + t * WIDE))
    out[0] = total(sums)
    for o in range(1, len(weights)):
        sums = splat_wide(0.0)
        for j in range(0, len(tiles) * WIDE, WIDE):
            sums += load_wide(row, j) * load_wide(weights, (o, at + j))
        out[o] = total(sums)


@inline
def differentiate(
    x: Array, tiles: Array, scale: Array, code: int, weights: Array, row: Array, out: Array
) -> None:
    """The gradient (outputs, inputs) of `expand` at one point."""
    for t in range(len(tiles)):
        store(row, t * WIDE, slope(code, squared_distances(x, tiles[t], scale)))
    for o in range(len(weights)):
        for k in range(len(scale)):
            sums = splat_wide(0.0)
            for t in range(len(tiles)):
                pull = load_wide(row, t * WIDE) * load_wide(weights, (o, t * WIDE))
                if tiles.shape[1] > len(scale):
                    own = load_wide(tiles, (t, len(scale) + k, 0))
                    pull *= own * own
                sums += pull * (x[k] - load_wide(tiles, (t, k, 0)))
            out[o, k] = 2.0 * total(sums) * scale[k] * scale[k]


@compiled
def _fill(X: In2, tiles: In3, scale: In1, code: Case, derivative: bool, out: Out2) -> None:
    block = max(1, _L1_DOUBLES // (WIDE * tiles.shape[1])) if len(scale) > 8 else len(tiles)
    isotropic = tiles.shape[1] == len(scale) > 16 and 1e-100 < scale[0] < 1e100
    for k in range(len(scale)):
        isotropic &= scale[k] == scale[0]
    for first in range(0, len(tiles), block):
        for i in range(len(X)):
            for t in range(first, min(first + block, len(tiles))):
                if isotropic:
                    u = _isotropic_distances(X[i], tiles[t], scale[0])
                else:
                    u = squared_distances(X[i], tiles[t], scale)
                store(out, (i, t * WIDE), slope(code, u) if derivative else radial(code, u))


@compiled
def _fill_slopes(X: In2, directions: In2, tiles: In3, scale: In1, code: Case, out: Out2) -> None:
    for i in range(len(X)):
        for t in range(len(tiles)):
            along = splat_wide(0.0)
            for k in range(len(scale)):
                own = splat_wide(scale[k])
                if tiles.shape[1] > len(scale):
                    own = load_wide(tiles, (t, len(scale) + k, 0))
                along += (X[i, k] - load_wide(tiles, (t, k, 0))) * own * (own * directions[i, k])
            rate = slope(code, squared_distances(X[i], tiles[t], scale))
            store(out, (i, t * WIDE), 2.0 * rate * along)


@compiled
def _evaluate(
    X: In2, tiles: In3, scale: In1, code: Case, weights: In2, row: Out1, out: Out2
) -> None:
    for i in range(len(X)):
        expand(X[i], tiles, scale, code, weights, 0, row, out[i])


@compiled
def _differentiate(
    X: In2, tiles: In3, scale: In1, code: Case, weights: In2, row: Out1, out: Out3
) -> None:
    for i in range(len(X)):
        differentiate(X[i], tiles, scale, code, weights, row, out[i])


def radial_values(kernel: KernelType, r: Array) -> Array:
    """`φ(r)`, for an array of any shape."""
    return Centers(r.reshape(-1, 1), np.ones(1), kernel).matrix(np.zeros((1, 1))).reshape(r.shape)


def scale_of(spread: Array) -> Array:
    """SciPy's `epsilon` for each input."""
    return np.sqrt(0.5) / spread


class Centers:
    """The nodes `φ(‖scale · (x − c)‖)`, stored as tiles of one vector for each input.

    `scale` is (inputs,), or (centres, inputs) for nodes with their own widths.
    Queries may have any real dtype and layout; they are converted a slice at a time.
    Weights have one row for each output.
    """

    def __init__(self, points: Array, scale: Array, kernel: KernelType) -> None:
        count, inputs = points.shape
        require_shapes(scale.shape in ((inputs,), points.shape))
        self.points, self.scales, self.kernel = points, scale, kernel
        self.scale = scale if scale.ndim == 1 else np.ones(inputs)
        table = points if scale.ndim == 1 else np.hstack([points, scale])
        padded = table[np.minimum(np.arange(round_up(count, WIDE)), count - 1)]
        self.tiles = aligned_zeros((len(padded) // WIDE, table.shape[1], WIDE))
        self.tiles[:] = padded.reshape(-1, WIDE, table.shape[1]).transpose(0, 2, 1)
        self._cost = 10 + len(padded) * (0.4 + 0.04 * inputs)

    def __len__(self) -> int:
        return len(self.points)

    def matrix(self, X: Array, out: Array | None = None, derivative: bool = False) -> Array:
        """The nodes at `X` or, with `derivative`, their slopes in the squared distance."""
        result = aligned(np.empty, (len(X), len(self))) if out is None else out
        require_shapes(X.shape[1:] == self.scale.shape and len(result) == len(X))

        def work(rows: slice) -> None:
            _fill(
                doubles(X[rows]), self.tiles, self.scale, self.kernel.code, derivative, result[rows]
            )

        if len(self):
            parallel(work, len(X), self._cost)
        return result

    def slopes(self, X: Array, directions: Array) -> Array:
        """The derivative of `matrix`, along one row of `directions` for each of `X`."""
        out = np.empty((len(X), len(self)))
        require_shapes(X.shape[1:] == self.scale.shape and directions.shape == X.shape)

        def work(rows: slice) -> None:
            given = doubles(X[rows]), doubles(directions[rows])
            _fill_slopes(*given, self.tiles, self.scale, self.kernel.code, out[rows])

        if len(self):
            parallel(work, len(X), 2 * self._cost)
        return out

    def _check(self, X: Array, weights: Array) -> None:
        require_shapes(X.shape[1:] == self.scale.shape and weights.shape[1:] == (len(self),))

    def evaluate(self, X: Array, weights: Array) -> Array:
        """`matrix(X) @ weights.T`."""
        self._check(X, weights)
        out = np.empty((len(X), len(weights)))

        def work(rows: slice) -> None:
            row = aligned(np.empty, (len(self),))
            _evaluate(
                doubles(X[rows]), self.tiles, self.scale, self.kernel.code, weights, row, out[rows]
            )

        parallel(work, len(X), self._cost + 0.05 * weights.size)
        return out

    def gradient(self, X: Array, weights: Array) -> Array:
        """The gradient of `evaluate`, with shape (queries, outputs, inputs)."""
        self._check(X, weights)
        out = np.empty((len(X), len(weights), len(self.scale)))

        def work(rows: slice) -> None:
            row, part = np.empty(len(self)), doubles(X[rows])
            _differentiate(part, self.tiles, self.scale, self.kernel.code, weights, row, out[rows])

        parallel(work, len(X), self._cost + 0.1 * weights.size * len(self.scale))
        return out
