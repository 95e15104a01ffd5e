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
    """Euclidean distances from each row of `X` (n, d) to each row of `Y` (m, d), or of `X`.

    Returns an (n, m) array, which is `out` if that is given.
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
    """The radial function `kernel` between each row of `X` (n, d) and each centre (m, d).

    `spread` is σ in `exp(-r² / (2σ²))`: one width, or one for each input. The centres default to
    the rows of `X`. Returns an (n, m) array, which is `out` if that is given.
    """
    labels, X = table_labels(X), points(X, "X")
    if centers is None:
        centers = X
    centers = points(labels.matched(centers, "centers"), "centers", X.shape[1])
    scale = scale_of(widths(labels.matched(spread, "spread"), X.shape[1]))
    return _fill(X, Centers(centers, scale, kernel_named(kernel)), out)
