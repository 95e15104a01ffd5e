"""Rounding is not information: how precise numbers are, and which points differ by no more."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from .._runtime.types import Array
from .containers import is_frame, is_pandas

ARITHMETIC = 1e-14  # the relative error of a short computation in doubles, such as sin(2πk)
_ROUNDINGS = 16  # and as many units in the last place, for one in a lower precision
_LEAST_SPACING = 1e-3  # twins are this much nearer than points that fill their box evenly


def precision_of(value: Any) -> float:
    """The relative rounding error of an array's entries, or of a table's least precise column."""
    if type(value) is np.ndarray and value.dtype.char == "d":
        return 2.0**-52
    dtypes = (
        set(value.dtypes)
        if is_frame(value) and is_pandas(value)
        else [getattr(value, "dtype", None)]
    )
    floats = [d for d in dtypes if isinstance(d, np.dtype) and d.kind in "fc"]
    return max([2.0**-52, *(float(np.finfo(dtype).eps) for dtype in floats)])


def twin_radius(points: Array, precision: float) -> Array:
    """For each column, the distance within which `points` (n, d) differ by rounding alone.

    Sizes are those of the bulk, so that one wild row does not make twins of the rest.
    """
    ordered = np.sort(points[:: 1 + len(points) // 200], axis=0)
    low, high = ordered[len(ordered) // 10], ordered[-1 - len(ordered) // 10]
    size = np.maximum(np.abs(low), np.abs(high))
    spacing = (high - low) / len(points) ** (1 / points.shape[1])
    radius = np.minimum((_ROUNDINGS * precision + ARITHMETIC) * size, _LEAST_SPACING * spacing)
    return np.maximum(radius, 4 * 2.0**-52 * size)


def first_equal(table: Array) -> Array:
    """For each row, the first that equals it."""
    order = np.lexsort(table.T)
    starts = np.append(True, (table[order[1:]] != table[order[:-1]]).any(axis=1))
    first = np.empty(len(table), np.intp)
    first[order] = order[starts][np.cumsum(starts) - 1]
    return first


def _first_near(Z: Array) -> Array:
    """For each of these distinct rows, the first of its group; a group lies in a unit cube.

    A longer chain of near points is data at the limit of its precision, and is left alone.
    """
    distances, near = KDTree(Z).query(Z, 8, p=np.inf, distance_upper_bound=1.0)
    i, k = np.nonzero(np.isfinite(distances))
    links = sparse.coo_array((np.ones(len(i)), (i, near[i, k])), shape=(len(Z), len(Z)))
    count, group = connected_components(links, directed=False)
    first = np.unique(group, return_index=True)[1][group]
    reach = np.zeros(count)
    np.maximum.at(reach, group, np.abs(Z - Z[first]).max(axis=1))
    return np.where(reach[group] <= 1, first, np.arange(len(Z)))


def first_twins(points: Array, radius: Array) -> Array:
    """For each row of `points` (n, d), the first row within `radius` (d,) of it in every column."""
    first = np.arange(len(points))
    if len(points) < 2:
        return first
    Z = points / np.maximum(
        radius, 1e-140 * np.abs(points.T.copy()).max(axis=1) + 1e-300
    )  # no overflow
    # Twins are neighbours along any direction, so one sort clears almost every point.
    direction = np.sqrt(np.pi + np.arange(points.shape[1]))
    heights = np.einsum("nk,k->n", Z, direction / direction.sum())
    close = np.diff(np.sort(heights)) <= 2
    if close.any():
        order = np.argsort(heights)
        suspects = np.sort(order[np.append(close, False) | np.append(False, close)])
        first[suspects] = suspects[first_equal(points[suspects])]
        distinct = suspects[first[suspects] == suspects]
        first[distinct] = distinct[_first_near(Z[distinct])]
    return first[first]


def decimal_units(x: Array) -> Iterator[float]:
    """If `x` was written with few decimals, the last one's unit; then, if it was written with few
    significant digits, the unit of the last in the largest entries."""
    x, noise = x.astype(float), 2 * (2.0**-23 if is_single(x) else 2.0**-52)
    exponents = np.floor(np.log10(np.abs(x[x != 0])))
    if not len(exponents):
        return
    for scaled in x[x != 0] / 10.0 ** exponents.max(), x[x != 0] / 10.0**exponents:
        for digits in range(13):
            if (np.abs(np.round(scaled, digits) - scaled) <= noise * np.abs(scaled)).all():
                yield float(10.0 ** (exponents.max() - digits))
                break


def is_single(x: Array) -> bool:
    """Whether every entry is a single-precision number, in whatever float type it now is."""
    with np.errstate(over="ignore"):
        return x.dtype.kind == "f" and bool((x.astype(np.float32) == x).all())
