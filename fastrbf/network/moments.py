"""The gradient of least squares in the nodes' weights, with each node computed once for each
row."""

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.compiling import compiled, require_shapes
from .._runtime.simd import WIDE, aligned_zeros, load_wide, round_up, store
from .._runtime.threads import each
from .._runtime.types import Array, Case, In1, In2, In3, Out1, Out2
from .._runtime.vectors import subtract, wide_dot
from ..basis.centers import Centers, squared_distances
from ..basis.kernels import radial
from .nodes import Columns

_CHUNK = 2048  # rows summed at a time; it is fixed, so that the threads do not affect the rounding
_RUN = 8  # rows that share each tile of centres while it is in the first cache


@compiled
def _accumulate(
    images: In3,
    heights: In2,
    tiles: In3,
    scale: In1,
    code: Case,
    theta: In2,
    weights: In1,
    run: Out1,
    nodes: Out2,
    residuals: Out2,
    moments: Out2,
) -> None:
    """For `images` (rows, group, inputs) with these `heights`: take the nodes' sum from the
    `residuals` (rows, outputs), and add the nodes times the weighted result to `moments`. `run`
    and `nodes` are scratch."""
    for first in range(0, len(images), len(nodes)):
        count = min(len(nodes), len(images) - first)
        for g in range(images.shape[1]):
            for t in range(len(tiles)):
                for i in range(count):
                    store(run, i * WIDE, squared_distances(images[first + i, g], tiles[t], scale))
                for i in range(count):
                    values = heights[first + i, g] * radial(code, load_wide(run, i * WIDE))
                    values = values + load_wide(nodes, (i, t * WIDE)) if g else values
                    store(nodes, (i, t * WIDE), values)
        for i in range(count):
            for o in range(len(theta)):
                residuals[first + i, o] -= wide_dot(theta[o], nodes[i])
                subtract(moments[o], -weights[first + i] * residuals[first + i, o], nodes[i])


def residual_moments(P: Columns, theta: Array, Y: Array, weights: Array) -> tuple[Array, Array]:
    """`r = Y − Pᵀθ` (rows, outputs) and `P W r` (terms, outputs), for nodes that share their widths
    and the diagonal W of the rows' `weights`."""
    one, own = P.images[0], doubles(theta[P.first :].T)
    require_shapes(P.scales is None and len(theta) == len(P.centers) and len(Y) == len(one))
    centers = Centers(P.centers[P.first :], one.scale, one.kernel)
    images = np.stack([image.points for image in P.images], axis=1)
    heights = np.column_stack([np.ones(len(Y)) if h is None else h for h in P.heights])
    residuals, weights = doubles(Y - P.right.T @ (P.left.T @ theta)), doubles(weights)

    def summed(start: int) -> Array:
        rows, moments = slice(start, start + _CHUNK), aligned_zeros(own.shape)
        given = doubles(images[rows]), heights[rows], centers.tiles, one.scale, one.kernel.code
        scratch = aligned_zeros((_RUN * WIDE,)), aligned_zeros((_RUN, round_up(len(centers), WIDE)))
        _accumulate(*given, own, weights[rows], *scratch, residuals[rows], moments)
        return moments

    parts = each(summed, range(0, len(Y), _CHUNK), _CHUNK * len(centers) * len(P.images))
    moments = P.left @ (P.right @ (residuals * weights[:, None]))
    moments[P.first :] += np.sum(parts, axis=0).T
    return residuals, moments
