"""Nodes with widths of their own, summed over a symmetry: their matrix, and the sums that give a
gradient by their centres and widths."""

from dataclasses import dataclass

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.compiling import compiled, require_shapes
from .._runtime.simd import WIDE, aligned, aligned_zeros, load_wide, splat_wide, store, to_single
from .._runtime.types import Array, Case, In1, In2, In3, Out1, Out2, Out3, Single2
from .centers import Centers, squared_distances
from .kernels import radial, slope

_RUN = 96  # points at a time, whose values for one tile of centres stay in the first cache
_TINY = 1e-18  # is added to single-precision values, so that no product is subnormal and slow
_NO_SINGLES, _NO_DOUBLES = np.empty((0, 0), np.float32), np.empty((0, 0))


@compiled
def _fill(
    images: In3,
    signs: In1,
    roots: In1,
    tiles: In3,
    ones: In1,
    code: Case,
    count: int,
    run: Out1,
    singles: Single2,
    out: Out2,
) -> None:
    """The first `count` columns of `singles` or, if that is empty, of `out`. `run` is scratch."""
    group = len(signs)
    step = len(run) // (WIDE * group)
    for first in range(0, len(images), step):
        last = min(first + step, len(images))
        for t in range(len(tiles)):
            for i in range(first, last):
                for g in range(group):
                    squares = squared_distances(images[i, g], tiles[t], ones)
                    store(run, ((i - first) * group + g) * WIDE, squares)
            for i in range(first, last):
                sums = splat_wide(0.0)
                for g in range(group):
                    sums += signs[g] * radial(
                        code, load_wide(run, ((i - first) * group + g) * WIDE)
                    )
                if len(singles):
                    store(singles[i, :count], t * WIDE, to_single(sums * roots[i] + _TINY))
                else:
                    store(out[i, :count], t * WIDE, sums * roots[i])


@compiled
def _pull(
    Z: In2, tiles: In3, ones: In1, code: Case, residuals: In2, weights: In2, run: Out1, sums: Out3
) -> None:
    """Adds to `sums`, which is laid out as `tiles` is. `run` is scratch."""
    axes, step = len(ones), len(run) // WIDE
    for first in range(0, len(Z), step):
        count = min(step, len(Z) - first)
        for t in range(len(tiles)):
            for i in range(count):
                store(run, i * WIDE, squared_distances(Z[first + i], tiles[t], ones))
            for i in range(count):
                along = splat_wide(0.0)
                for o in range(len(weights)):
                    along += residuals[first + i, o] * load_wide(weights, (o, t * WIDE))
                store(run, i * WIDE, along * slope(code, load_wide(run, i * WIDE)))
            for k in range(axes):
                centers = load_wide(tiles, (t, k, 0))
                once, twice = load_wide(sums, (t, k, 0)), load_wide(sums, (t, axes + k, 0))
                for i in range(count):
                    offset = centers - Z[first + i, k]
                    pull = load_wide(run, i * WIDE) * offset
                    once += pull
                    twice += pull * offset
                store(sums, (t, k, 0), once)
                store(sums, (t, axes + k, 0), twice)


@dataclass(frozen=True, eq=False)
class MovingNodes:
    """A node's value at a row is `Σ sign · φ` over the row's images, (rows, group, axes)."""

    centers: Centers
    signs: Array

    def __len__(self) -> int:
        return len(self.centers)

    def _basis(self, images: Array) -> tuple[Array, Array, int]:
        require_shapes(self.centers.scales.ndim == 2)
        require_shapes(images.shape[1:] == (len(self.signs), len(self.centers.scale)))
        return self.centers.tiles, self.centers.scale, self.centers.kernel.code

    def fill(self, images: Array, roots: Array, out: Array) -> None:
        """Put the nodes, times each row's entry of `roots`, in the first columns of `out`. That may
        be in single or double precision."""
        require_shapes(len(images) == len(roots) == len(out))
        run = aligned(np.empty, (max(_RUN, len(self.signs)) * WIDE,))
        outs = (out, _NO_DOUBLES) if out.dtype == np.float32 else (_NO_SINGLES, out)
        rows = doubles(images), self.signs, doubles(roots)
        _fill(*rows, *self._basis(images), len(self), run, *outs)

    def pulls(self, images: Array, residuals: Array, weights: Array) -> Array:
        """`Σ g Δ` and `Σ g Δ²` over the images, as (2, nodes, axes).

        Δ is a centre less an image, and `g = sign · φ′ Σ residual · weight` over the outputs, for
        `residuals` (rows, outputs) and `weights` (outputs, nodes).
        """
        require_shapes(residuals.shape == (len(images), len(weights)))
        sums, run = aligned_zeros(self.centers.tiles.shape), aligned(np.empty, (_RUN * WIDE,))
        Z = doubles(images).reshape(-1, images.shape[2])
        signed = (residuals[:, None] * self.signs[:, None]).reshape(len(Z), -1)
        _pull(Z, *self._basis(images), doubles(signed), weights, run, sums)
        return sums.transpose(0, 2, 1).reshape(-1, 2, Z.shape[1])[: len(self)].swapaxes(0, 1)
