"""Targets with the noise taken out by a Gaussian process.

A greedy search fits whatever it is given, and among thousands of candidates some fit the noise.
Given denoised targets, it can only approach the process, and it stops when it is near enough.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack, solve_triangular

from .._runtime.threads import parallel
from .._runtime.types import Array
from ..priors.boundary import Boundary
from ..priors.nodes import PlainNodes
from ..priors.symmetry import SymmetricNodes, Symmetry
from .sample import JITTER, Observations, Sample
from .summary import stacked

_BOUNDARY_WEIGHT = 100.0  # how many rows a known value is worth


def _covariance(plain: PlainNodes, symmetry: Symmetry, X: Array, K: Array) -> None:
    """Fill `K` with the covariance of a process that has the symmetry and the affine terms."""
    # Unless the widths share the symmetry, it takes a sum over the centres' images as well.
    sides = 1 if symmetry.preserves(plain.spread) else symmetry.order
    centers = np.concatenate([symmetry.image(X, g) for g in range(sides)])
    columns = SymmetricNodes(replace(plain, centers=centers), symmetry).at(X)
    first = len(plain.affine)
    flat = columns(np.arange(first))

    def work(part: slice) -> None:
        for start in range(part.start, part.stop, 32):
            rows = slice(start, min(start + 32, part.stop))
            which = first + np.arange(rows.start, rows.stop)
            np.matmul(flat[:, rows].T, flat, out=K[rows])
            for g in range(sides):
                K[rows] += symmetry.element_signs[g] / sides * columns(which + g * len(X))

    parallel(work, len(X), 2.0 * len(X) * sides * symmetry.order)


def denoised_rows(
    sample: Sample,
    seen: Observations,
    plain: PlainNodes,
    symmetry: Symmetry,
    boundary: Boundary | None,
    noise: float,
) -> tuple[Array, Array]:
    """The process's mean at each observation, and its weighted leave-one-out error there."""
    X, Y, weights = sample.X, sample.Y, sample.weights
    if boundary is not None:
        X, Y = np.concatenate([X, boundary.points]), np.concatenate([Y, boundary.values])
        worth = np.full(len(boundary.points), _BOUNDARY_WEIGHT / symmetry.order)
        weights = np.concatenate([weights, worth])
    K = np.empty((len(X), len(X)))
    for jitter in JITTER * 10.0 ** np.arange(14):
        _covariance(plain, symmetry, X, K)
        diagonal = noise / weights + jitter * K.diagonal()
        K.flat[:: len(X) + 1] += diagonal
        factor, failed = lapack.dpotrf(K.T, lower=True, overwrite_a=True)
        if not failed:
            break
    level = sample.level * symmetry.element_signs.mean()
    solved = lapack.dpotrs(factor, Y - level, lower=True)[0]
    inverse = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    eta = (diagonal * np.einsum("ij,ij->j", inverse, inverse))[seen.point]
    residuals, means = (diagonal[:, None] * solved)[seen.point], sample.Y[seen.point]
    share = seen.weights / sample.weights[seen.point]
    eta = 1 - share + share * eta
    # A heavy row cannot be predicted to within its own noise, so it counts as a typical one would.
    own = diagonal[seen.point] / share
    counts = np.minimum(seen.weights, eta * noise / own + 1 - eta)
    return means - residuals, (seen.Y - means + residuals) * (np.sqrt(counts) / eta)[:, None]


def denoised_summary(R: Array, penalty: Array, rows: int) -> tuple[Array, float]:
    """The same for a summary, with the process confined to the candidates' span.

    `penalty` is the triangular root of the prior on their weights. Returns the new targets and the
    noise's mean square.
    """
    count = len(penalty)
    padded = np.zeros(R.shape, order="F")
    padded[:count, :count] = penalty
    T = stacked(R.copy("F"), padded)
    fitted = R[:, :count] @ solve_triangular(T[:count, :count], T[:count, count:])
    return fitted, float(np.square(R[:, count:] - fitted).sum()) / max(rows - count / 2, 1)
