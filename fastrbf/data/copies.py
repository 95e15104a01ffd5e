"""Rows that were copied inexactly: a table joined with a rounded copy of itself, or with copies
whose inputs were jittered to augment it.

Left apart, each would predict its copy to the last digits, and noise would pass for signal.
"""

import numpy as np

from .._inputs.rounding import first_equal, first_twins
from .._runtime.types import Array
from ..basis.centers import Centers
from ..basis.kernels import SquaredDistance
from .rows import Drawn
from .scales import input_scales, reciprocals

_PROBES, _NEIGHBORS = 32, 8
_CLOSE = 0.003  # of the distance to the last of those; on a curve, 2% of the rows are so close
_COMMON = 0.4  # share of the rows; with fewer copies, the rest still show the noise
_MARGIN = 4.0  # over the gap that nine copies in ten are within
_SMALL = 0.05  # share of the rows; a larger clump is a cluster of rows of their own
# For a clump of k other rows, the ratio of gaps must be this to the power 1 / √k. Along one input,
# chance gives that once in 3^√k times, and along more inputs far less often.
_APART = 3.0


def _gaps(table: Array, probes: Array | slice) -> Array:
    """From the `probes` to every row, (probes, n). They are infinite to rows that are equal."""
    gaps = np.sqrt(Centers(table, np.ones(table.shape[1]), SquaredDistance).matrix(table[probes]))
    return np.where(gaps > 0, gaps, np.inf)


def _differ_in_most(own: Array, other: Array) -> Array:
    """Rounding and jitter change most of the inputs that are not whole numbers. A finite difference
    changes one, and says what the slope is, so it is no copy."""
    is_fraction = (own % 1 != 0) | (other % 1 != 0)
    return np.asarray(2 * (is_fraction & (own != other)).sum(axis=1) > is_fraction.sum(axis=1))


def _rounded_copies(X: Array, Y: Array) -> Array | None:
    """Each row's original, if many have another that is far closer than the rest, in inputs and
    targets alike."""
    table, probes = np.hstack([X, Y]), slice(None, None, 1 + len(X) // _PROBES)
    sizes = input_scales(table)
    gaps = _gaps((table - table[0]) * reciprocals(sizes), probes)
    nearest, last = gaps.min(axis=1), np.partition(gaps, _NEIGHBORS - 1)[:, _NEIGHBORS - 1]
    is_copied = (nearest < _CLOSE * last) & (last < np.inf)
    is_copied &= _differ_in_most(X[probes], X[gaps.argmin(axis=1)])
    if is_copied.mean() < _COMMON:
        return None
    return first_twins(table, _MARGIN * np.quantile(nearest[is_copied], 0.9) * sizes)


def _jittered_copies(X: Array, Y: Array) -> Array | None:
    """Each row's original, if many are in small clumps that share their exact targets.

    A row's clump is the rows that are nearer than any with other targets. The nearest with
    other targets must be much further away than the clump's own rows. In a lookup table, or on a
    rounded curve, it is just the next row along.
    """
    kinds, probes = first_equal(Y), slice(None, None, 1 + len(X) // _PROBES)
    if np.mean(np.bincount(kinds)[kinds] > 1) < _COMMON:
        return None
    sizes = input_scales(X)
    gaps = _gaps((X - X[0]) * reciprocals(sizes), probes)
    to_others = gaps.min(axis=1, where=kinds != kinds[probes, None], initial=np.inf)
    is_in_clump = gaps < to_others[:, None]
    counts, reaches = is_in_clump.sum(axis=1), gaps.max(axis=1, where=is_in_clump, initial=0.0)
    is_apart = reaches * _APART ** (1 / np.sqrt(np.maximum(counts, 1))) < to_others
    is_copied = is_apart & (counts > 0) & (counts < _SMALL * len(X))
    is_copied &= _differ_in_most(X[probes], X[gaps.argmin(axis=1)])
    if is_copied.mean() < _COMMON:
        return None
    radius = _MARGIN * np.quantile(reaches[is_copied], 0.9) * sizes
    # The rows are sorted, so always to keep the first copy would shift the inputs.
    first, order = np.empty(len(X), np.intp), np.random.default_rng(0).permutation(len(X))
    first[order] = order[first_twins(np.column_stack([X, kinds])[order], np.append(radius, 0.5))]
    return first


def with_copies_equal(rows: Drawn, X: Array, Y: Array, are_labels: bool) -> Drawn:
    """Each of the `rows` that has copies becomes equal to one of them. They are compared as `X`
    and `Y`, in which a row's images under a symmetry are alike. Class labels are equal by chance,
    so if the targets `are_labels`, only rounded copies are sought."""
    if len(rows.X) <= _NEIGHBORS:
        return rows
    order = np.lexsort(np.hstack([X, Y]).T)  # so that the rows' own order has no effect
    first = _rounded_copies(X[order], Y[order])
    if first is None and not are_labels:
        first = _jittered_copies(X[order], Y[order])
    if first is None:
        return rows
    first = order[first][np.argsort(order)]
    return rows._replace(X=rows.X[first], Y=rows.Y[first], gradients=rows.gradients[first])
