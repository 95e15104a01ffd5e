"""Rows that were copied inexactly, as when a table is joined with a rounded copy of itself.

Left apart, each would predict its copy to the last digits, and noise would pass for signal.
"""

from dataclasses import replace

import numpy as np

from .._inputs.rounding import first_twins
from ..basis.centers import Centers
from ..basis.kernels import SquaredDistance
from .sample import Sample
from .scales import input_scales, reciprocals

_PROBES, _NEIGHBORS = 32, 8
_CLOSE = (
    0.003  # of the distance to the last of those neighbours; on a curve, 2% of rows are so close
)
_COMMON = 0.4  # share of the rows; with fewer copies, the rest still show the noise
_MARGIN = 4.0  # over the largest gap that the probes have shown


def with_copies_equal(rows: Sample) -> Sample:
    """If many `rows` have another that is far closer than the rest, in inputs and targets alike,
    each becomes equal to its first copy. `rows` has one value at each point."""
    table = np.hstack([rows.X, rows.values.Y])
    sizes = input_scales(table)
    probes = table[:: 1 + len(table) // _PROBES]
    gaps = np.sqrt(Centers(table, reciprocals(sizes), SquaredDistance).matrix(probes))
    gaps[gaps == 0] = np.inf  # rows that are equal already
    if len(table) <= _NEIGHBORS:
        return rows
    near = np.partition(gaps, _NEIGHBORS - 1)[:, :_NEIGHBORS]
    nearest, last = near.min(axis=1), near.max(axis=1)
    is_copied = (nearest < _CLOSE * last) & (last < np.inf)
    if is_copied.mean() < _COMMON:
        return rows
    first = first_twins(table, _MARGIN * np.quantile(nearest[is_copied], 0.9) * sizes)
    return replace(rows, X=rows.X[first], values=rows.values._replace(Y=rows.values.Y[first]))
