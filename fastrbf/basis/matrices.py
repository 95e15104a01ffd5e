"""The public distance and basis matrices."""

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.arrays import points, widths
from .._inputs.labels import table_labels
from .._runtime.memory import require_memory
from .._runtime.types import Array
from .centers import Centers, scale_of
from .kernels import Distance, SquaredDistance, kernel_named


def _fill(X: Array, centers: Centers, out: Array | None) -> Array:
    shape = (len(X), len(centers))
    if out is None:
        require_memory(8.0 * shape[0] * shape[1], f"A {shape} matrix", "Pass the rows in blocks.")
        return centers.matrix(X)
    fits = isinstance(out, np.ndarray) and out.shape == shape and out.dtype == np.float64
    if not fits or not out.flags.writeable:
        raise ValueError(f"`out` must be a writable float64 array of shape {shape}.")
    if not out.flags.carray or np.may_share_memory(out, X):
        out[:] = centers.matrix(X)
    else:
        centers.matrix(X, np.asarray(out))
    return out


def distance_matrix(
    X: ArrayLike, Y: ArrayLike | None = None, *, squared: bool = False, out: Array | None = None
) -> Array:
    """Euclidean distances between two sets of points.

    Parameters
    ----------
    X : (n, d) array
    Y : (m, d) array, optional
        The default is `X`.
    squared : bool
        Whether to leave out the square root.
    out : (n, m) float64 array, optional
        Where to put the result.

    Returns
    -------
    (n, m) array

    Examples
    --------
    >>> from fastrbf import distance_matrix
    >>> distance_matrix([[0, 0]], [[3, 4], [0, 1]])
    array([[5., 1.]])
    """
    labels, X = table_labels(X), points(X, "X")
    Y = X if Y is None else points(labels.matched(Y, "Y"), "Y", X.shape[1])
    return _fill(X, Centers(Y, np.ones(X.shape[1]), SquaredDistance if squared else Distance), out)


def basis_matrix(
    X: ArrayLike,
    centers: ArrayLike | None = None,
    *,
    spread: ArrayLike,
    kernel: str = "gaussian",
    out: Array | None = None,
) -> Array:
    """A radial function between each of some points and each of some centres.

    Parameters
    ----------
    X : (n, d) array
    centers : (m, d) array, optional
        The default is `X`.
    spread : float or (d,) array
        σ in `exp(-r² / (2σ²))`: one width, or one for each input.
    kernel : str
        "gaussian", "matern52", "matern32", "matern12", "wendland_c2", "wendland_c4", or another
        of SciPy's `RBFInterpolator`.
    out : (n, m) float64 array, optional
        Where to put the result.

    Returns
    -------
    (n, m) array

    Examples
    --------
    >>> from fastrbf import basis_matrix
    >>> basis_matrix([[0.0]], [[0], [1], [2]], spread=1).round(3)
    array([[1.   , 0.607, 0.135]])
    """
    labels, X = table_labels(X), points(X, "X")
    if centers is None:
        centers = X
    centers = points(labels.matched(centers, "centers"), "centers", X.shape[1])
    scale = scale_of(widths(labels.matched(spread, "spread"), X.shape[1]))
    return _fill(X, Centers(centers, scale, kernel_named(kernel)), out)
