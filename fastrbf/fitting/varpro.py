"""Moving nodes: least squares in their centres and widths, with the weights solved out.

This is variable projection (Golub and Pereyra 1973). At the best weights, the error's gradient by
the other parameters is its partial derivative with those weights held fixed.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize
from scipy.linalg import lapack

from .._inputs.arrays import doubles
from .._runtime.factorizations import upper_cholesky
from .._runtime.simd import WIDE, round_up
from .._runtime.threads import each
from .._runtime.types import Array
from ..basis.centers import Centers, scale_of
from ..basis.kernels import KernelType
from ..basis.moving import MovingNodes

_CHUNK = 2**17  # entries summed at a time; it is fixed, so the threads do not affect the rounding
_WIDTH_RANGE = 4.0  # a node's log widths stay within this of the process's
_REACH = 1.6  # times the error that is wanted: further steps seldom gain more
_CURVATURE_ROWS, _ROWS_PER_NODE = 500, 4  # from which the curvature is estimated
_DAMPING = 0.02  # of the error, added to each curvature, so that no step is over about 7 widths
_FIRST_STEP = 0.2  # L-BFGS begins with a step of length 1, which would about double the error
_MEMORY = 15  # steps that L-BFGS remembers


class Layout(NamedTuple):
    """Nodes' centres and log widths, both (nodes, axes), in units of the process's widths."""

    centers: Array
    log_widths: Array

    def joined(self, other: "Layout") -> "Layout":
        return Layout(*map(np.concatenate, zip(self, other, strict=True)))


class Solution(NamedTuple):
    """`weights` is (terms, outputs), the nodes first. `error` is the mean squared residual."""

    layout: Layout
    weights: Array
    residuals: Array
    error: float


def _chunks(rows: int, columns: int) -> list[slice]:
    """An even number of them, which two threads can share."""
    count = 2 * math.ceil(rows * columns / (2 * _CHUNK))
    return [slice(rows * k // count, rows * (k + 1) // count) for k in range(count)]


@dataclass(frozen=True, eq=False)
class Approximation:
    """Fit `targets` (n, outputs) by the `affine` terms (n, a) and by nodes.

    A node's value at a row is its sum over the row's `images` (n, group, axes), with their `signs`.
    `roots` (n,) are the square roots of the rows' weights, by which `targets` and `affine` have
    been multiplied already. `ridge` is the penalty on each weight, beside the mean squared error,
    and `stiffness` that on each node's move.
    """

    images: Array
    signs: Array
    roots: Array
    affine: Array
    targets: Array
    kernel: KernelType
    ridge: float
    stiffness: float

    def nodes(self, layout: Layout) -> MovingNodes:
        scales = scale_of(np.exp(layout.log_widths))
        return MovingNodes(Centers(layout.centers, scales, self.kernel), self.signs)

    def _with_columns(self, count: int, rest: Array, dtype: type = np.float64) -> Array:
        """So many empty columns, followed by the columns `rest`."""
        table: Array = np.empty((len(rest), count + rest.shape[1]), dtype)
        table[:, count:] = rest
        return table

    def design(self, nodes: MovingNodes, rows: slice) -> Array:
        """(rows, terms), with the nodes first."""
        P = self._with_columns(len(nodes), self.affine[rows])
        nodes.fill(self.images[rows], self.roots[rows], P)
        return P

    def table(self, count: int) -> Array:
        """Room for so many nodes at each row, followed by its affine terms and its targets.

        It is in single precision, whose products are three times as fast, if the ridge exceeds the
        rounding of the Gram matrix's entries. A definite kernel is at most 1.
        """
        rounding = np.finfo(np.float32).eps * np.square(self.roots).mean() * len(self.signs) ** 2
        dtype = np.float32 if self.kernel.definite and self.ridge > rounding else np.float64
        return self._with_columns(count, np.hstack([self.affine, self.targets]), dtype)

    def gradient(self, layout: Layout, table: Array) -> tuple[Solution, Array]:
        """The best weights, and the gradient (2, nodes, axes) of the penalised error by the layout.
        The `table` is overwritten."""
        nodes, (n, outputs) = self.nodes(layout), self.targets.shape
        terms, chunks = table.shape[1] - outputs, _chunks(n, round_up(len(nodes), WIDE))
        cost = n / len(chunks) * nodes.centers.tiles.size / 15

        def normal_equations(rows: slice) -> tuple[Array, Array]:
            nodes.fill(self.images[rows], self.roots[rows], table[rows])
            P = table[rows, :terms]
            return P.T @ P, P.T @ table[rows, terms:]

        parts = zip(*each(normal_equations, chunks, 2 * cost), strict=True)
        gram, moments = (np.sum(part, axis=0, dtype=float) for part in parts)
        gram.flat[:: terms + 1] += n * self.ridge
        weights = lapack.dpotrs(upper_cholesky(gram), moments)[0]
        own, residuals = doubles(weights[: len(nodes)].T), np.empty(self.targets.shape)

        def pulls(rows: slice) -> Array:
            residuals[rows] = self.targets[rows] - table[rows, :terms] @ weights.astype(table.dtype)
            return nodes.pulls(self.images[rows], residuals[rows] * self.roots[rows, None], own)

        by_center, by_width = np.sum(each(pulls, chunks, cost), axis=0)
        found = Solution(layout, weights, residuals, float(np.vdot(residuals, residuals)) / n)
        return found, 4 / n * nodes.centers.scales**2 * np.array([-by_center, by_width])

    def _whitening(self, found: Solution) -> Array:
        """For each node and axis, `H^(−1/2)` (nodes, axes, 2, 2). H is the Gauss-Newton curvature
        of the error by that centre and log width, once the weights have followed (Kaufman 1975)."""
        nodes, (count, axes) = self.nodes(found.layout), found.layout.centers.shape
        step = 1 + len(self.roots) // max(_CURVATURE_ROWS, _ROWS_PER_NODE * count)
        rows = slice(None, None, step)
        P, images = self.design(nodes, rows), self.images[rows].swapaxes(0, 1)
        Q = P @ lapack.dtrtri(upper_cholesky(P.T @ P + len(P) * self.ridge * np.eye(P.shape[1])))[0]
        centers = nodes.centers
        slopes = np.array([centers.matrix(image, derivative=True).T for image in images])
        slopes *= 2 * self.signs[:, None, None] * self.roots[rows]

        def curvature(k: int) -> Array:
            scales = centers.scales[:, k, None]
            steps = (images[:, None, :, k] - centers.points[:, k, None]) * scales
            pulls = slopes * steps
            J = np.stack([pulls.sum(axis=0) * scales, (pulls * steps).sum(axis=0)], axis=1)
            followed = (J.reshape(-1, len(P)) @ Q).reshape(count, 2, -1)
            return np.subtract(J @ J.mT, followed @ followed.mT)

        H = np.stack(each(curvature, range(axes), 10 * slopes.size), axis=1)
        H *= np.square(found.weights[:count]).sum(axis=1)[:, None, None, None] / len(P)
        sizes, vectors = np.linalg.eigh(H)
        sizes = np.maximum(sizes, 0) + _DAMPING * found.error + self.stiffness + 1e-300
        return vectors * np.sqrt(found.error / sizes)[..., None, :]

    def moved(self, start: Layout, steps: int, enough: float) -> Solution:
        """After this many steps of L-BFGS. While an error of `enough` is within reach but not yet
        reached, it takes up to three times as many."""
        table, origin = self.table(len(start.centers)), np.array(start)
        first = self.gradient(start, table)
        whitening = _FIRST_STEP * self._whitening(first[0])
        least, best, taken = math.inf, first[0], itertools.count(1)

        def objective(vector: Array) -> tuple[float, Array]:
            nonlocal least, best
            place = origin + np.einsum("cakm,mca->kca", whitening, vector.reshape(origin.shape))
            place[1] = np.clip(place[1], -_WIDTH_RANGE, _WIDTH_RANGE)
            found, gradient = self.gradient(Layout(*place), table) if vector.any() else first
            away = place - [origin[0], np.zeros(origin.shape[1:])]
            loss = (
                found.error
                + self.ridge * np.square(found.weights).sum()
                + self.stiffness * np.square(away).sum()
            )
            if loss < least:
                least, best = loss, found
            gradient = np.einsum("cakm,kca->mca", whitening, gradient + 2 * self.stiffness * away)
            return math.log(loss := loss + 1e-300), gradient.ravel() / loss

        def check(_: Any) -> None:
            if next(taken) >= steps and not enough < best.error <= _REACH * enough:
                raise StopIteration

        limits = {"maxfun": 3 * steps, "ftol": 1e-5, "gtol": 0, "maxcor": _MEMORY, "maxls": 3}
        optimize.minimize(
            objective,
            np.zeros(origin.size),
            jac=True,
            method="L-BFGS-B",
            callback=check,
            options=limits,
        )
        return best
