"""Rows that were copied inexactly, as when a table is joined with a rounded copy of itself.

Left apart, each would predict its copy to the last digits, and noise would pass for signal.
"""

import numpy as np

from .._inputs.rounding import first_twins
from .._runtime.types import Array
from ..basis.centers import Centers
from ..basis.kernels import SquaredDistance
from .rows import Drawn
from .scales import input_scales, reciprocals

_PROBES, _NEIGHBORS = 32, 8
_CLOSE = 0.003  # of the distance to the last of those; on a curve, 2% of the rows are so close
_COMMON = 0.4  # share of the rows; with fewer copies, the rest still show the noise
_MARGIN = 4.0  # over the gap that nine copies in ten are within


def with_copies_equal(rows: Drawn, X: Array, Y: Array) -> Drawn:
    """If many `rows` have another that is far closer than the rest, in inputs and targets alike,
    each becomes equal to one of its copies. They are compared as `X` and `Y`, in which a row's
    images under a symmetry are alike.

    Rounding changes most of the inputs that are not whole numbers. A finite difference changes one,
    and says what the slope is, so it is no copy.
    """
    if len(rows.X) <= _NEIGHBORS:
        return rows
    table = np.hstack([X, Y])
    order = np.lexsort(table.T)  # so that the rows' own order has no effect
    X, table = X[order], table[order]
    sizes, probes = input_scales(table), slice(None, None, 1 + len(table) // _PROBES)
    gaps = np.sqrt(Centers(table, reciprocals(sizes), SquaredDistance).matrix(table[probes]))
    gaps[gaps == 0] = np.inf  # rows that are equal already
    nearest, last = gaps.min(axis=1), np.partition(gaps, _NEIGHBORS - 1)[:, _NEIGHBORS - 1]
    own, other = X[probes], X[gaps.argmin(axis=1)]
    is_fraction = (own % 1 != 0) | (other % 1 != 0)
    is_rounding = 2 * (is_fraction & (own != other)).sum(axis=1) > is_fraction.sum(axis=1)
    is_copied = is_rounding & (nearest < _CLOSE * last) & (last < np.inf)
    if is_copied.mean() < _COMMON:
        return rows
    first = first_twins(table, _MARGIN * np.quantile(nearest[is_copied], 0.9) * sizes)
    first = order[first][np.argsort(order)]
    return rows._replace(X=rows.X[first], Y=rows.Y[first], gradients=rows.gradients[first])
