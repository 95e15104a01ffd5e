"""Other ways to look at a sample, which its marginals suggest and the likelihood then judges."""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import svd

from .._runtime.types import Array
from ..data.sample import deviations
from ..network.maps import OutputMap
from .frames import Frame

_SKEWED = 0.5
_HEAVY_TAILED = 10.0  # a kurtosis; the normal distribution's is 3
_BENDS = np.linspace(-4.0, 2.0, 13)  # logarithms, in standard deviations
_GAP = 50  # times the median gap: more than any among 1e15 uniform values
_MARGIN = 0.5  # past the largest mapped target, the way back is straight: a factor of 1.6
_COLLINEAR = 0.06  # of the largest component: a quarter of them must be smaller than this
_MOST_COMPONENTS = 20


def _moments(A: Array) -> tuple[Array, Array]:
    """The skewness and kurtosis along the first axis."""
    A = A - A.mean(axis=0)
    A = A / (np.abs(A).max(axis=0) + 1e-300)
    squares = A * A
    variance = squares.mean(axis=0) + 1e-100
    return (squares * A).mean(axis=0) / variance**1.5, (squares * squares).mean(
        axis=0
    ) / variance**2


def bends_for(A: Array) -> tuple[Array, Array, Array]:
    """The standardised columns of `A` that are skewed or heavy-tailed. For each, an anchor and a
    log bend with which `asinh` makes it about normal. The anchor is at its short tail's end."""
    ordered = np.sort(A[:2000], axis=0)
    skew, kurtosis = _moments(ordered)
    has_levels = np.count_nonzero(np.diff(ordered, axis=0), axis=0) > 3
    which = np.flatnonzero(((np.abs(skew) > _SKEWED) | (kurtosis > _HEAVY_TAILED)) & has_levels)
    anchors, bends = np.empty((2, len(which)))
    for i, column in enumerate(ordered[:: 1 + len(ordered) // 500].T[which]):
        # A little past the end, or a query just beyond it would meet the steepest part.
        end, inside = ordered[:: 1 if skew[which[i]] > 0 else -1][[0, len(ordered) // 10], which[i]]
        short = end - 2 * (inside - end)
        choices = np.array([short, np.median(column)])
        shapes = _moments(np.arcsinh((column[:, None] - choices)[..., None] / np.exp(_BENDS)))
        abnormal = shapes[0] ** 2 + np.maximum(shapes[1] - 3, 0) ** 2 / 4 + [[0.0], [0.5]]
        best = np.unravel_index(abnormal.argmin(), abnormal.shape)
        anchors[i], bends[i] = choices[best[0]], _BENDS[best[1]]
    return which, anchors, bends


def output_map_for(Y: Array) -> OutputMap | None:
    """One that makes the skewed columns of `Y` about normal, if there are any."""
    center, sizes = np.median(Y, axis=0), deviations(Y)
    which, anchors, bends = bends_for((Y - center) / np.where(sizes > 0, sizes, 1.0))
    if not len(which):
        return None
    anchor, bend = np.zeros(len(center)), np.full(len(center), np.inf)
    anchor[which], bend[which] = (
        center[which] + anchors * sizes[which],
        np.exp(bends) * sizes[which],
    )
    for k in which:  # positive values over a decade or more have a natural anchor
        if 0 < (least := Y[:, k].min()) < Y[:, k].max() / 10 and anchor[k] < center[k]:
            anchor[k], bend[k] = 0.0, least if bend[k] < center[k] else bend[k]
    mapping = OutputMap(anchor, bend, np.where(np.isfinite(bend), bend, 1.0), np.zeros(len(bend)))
    return replace(
        mapping,
        limit=np.where(np.isfinite(bend), np.abs(mapping(Y)).max(axis=0), 0.0) + _MARGIN,
    )


def local_scales(X: Array) -> Array:
    """Each column's standard deviation once the gaps between its clusters are closed."""
    scales = np.zeros(X.shape[1])
    for k, gaps in enumerate(np.diff(np.sort(X[:4000], axis=0), axis=0).T):
        if gaps.any():
            closed = np.minimum(gaps, _GAP * np.median(gaps[gaps > 0]))
            scales[k] = deviations(np.append(0.0, np.cumsum(closed))[:, None])[0]
    return scales


def principal_frame(frame: Frame) -> Frame | None:
    """For inputs that nearly repeat one another, as a spectrum's do: their principal components,
    each at unit variance. What tells rows apart may lie in the smallest of them."""
    points = frame.points[:2000] - frame.points[:2000].mean(axis=0)
    if frame.axes < 4 or len(points) < 20:
        return None
    _, sizes, directions = svd(points, full_matrices=False)
    rank = int(np.count_nonzero(sizes > 1e-7 * sizes[0]))
    count = min(rank, _MOST_COMPONENTS, len(points) // 5)
    if count < 2 or sizes[3 * (count - 1) // 4] > _COLLINEAR * sizes[0]:
        return None
    basis = directions[:count].T / sizes[:count] * math.sqrt(len(points))
    return replace(frame, basis=basis, points=frame.points @ basis, groups=np.arange(count))


def blocks_of(Z: Array, size: int) -> list[Array]:
    """The rows of `Z` in groups of neighbours, of about equal sizes and none above `size`."""

    def divided(rows: Array, count: int) -> list[Array]:
        if count == 1:
            return [np.sort(rows)]
        low, high = np.quantile(Z[rows], [0.1, 0.9], axis=0)
        rows = rows[np.argsort(Z[rows, np.argmax(high - low)], kind="stable")]
        middle = len(rows) * (count // 2) // count
        return divided(rows[:middle], count // 2) + divided(rows[middle:], count - count // 2)

    return divided(np.arange(len(Z)), -(-len(Z) // size))
