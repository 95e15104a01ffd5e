"""Moving nodes: least squares in their centres and widths, with the weights solved out.

This is variable projection (Golub and Pereyra 1973). At the best weights, the error's gradient by
the other parameters is its partial derivative with those weights held fixed.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize
from scipy.linalg import lapack

from .._inputs.arrays import doubles
from .._runtime.compiling import compiled, inline
from .._runtime.factorizations import upper_cholesky
from .._runtime.simd import WIDE, aligned, aligned_zeros, load_wide, splat_wide, store
from .._runtime.threads import each
from .._runtime.types import Array, In1, In2, In3, Out1, Out3
from ..basis.centers import Centers, scale_of, squared_distances
from ..basis.kernels import KernelType, slope

_CHUNK = 1024  # rows summed at a time; it is fixed, so that the threads do not affect the rounding
_WIDTH_RANGE = 4.0  # a node's log widths stay within this of the process's
_REACH = 1.6  # times the error that is wanted: further steps seldom gain more
_CURVATURE_ROWS, _ROWS_PER_NODE = 500, 4  # from which the curvature is estimated
_DAMPING = 0.02  # of the error, added to each curvature, so that no step is over about 7 widths
_MEMORY = 15  # steps that L-BFGS remembers


@inline
def _pulls(
    Z: In2, tiles: In3, ones: In1, code: int, residuals: In2, weights: In2, row: Out1, sums: Out3
) -> None:
    """With `g = φ′(u) Σ residual · weight` and `Δ = centre − z`, add `g Δ` and then `g Δ²` over
    the rows of `Z` to `sums`, which is laid out as `tiles` is. `row` is scratch, of `WIDE` per
    row."""
    axes = len(ones)
    for t in range(len(tiles)):
        for i in range(len(Z)):
            store(row, i * WIDE, squared_distances(Z[i], tiles[t], ones))
        for i in range(len(Z)):
            along = splat_wide(0.0)
            for o in range(len(weights)):
                along += residuals[i, o] * load_wide(weights, (o, t * WIDE))
            store(row, i * WIDE, along * slope(code, load_wide(row, i * WIDE)))
        for k in range(axes):
            centers = load_wide(tiles, (t, k, 0))
            first, second = load_wide(sums, (t, k, 0)), load_wide(sums, (t, axes + k, 0))
            for i in range(len(Z)):
                step = centers - Z[i, k]
                pull = load_wide(row, i * WIDE) * step
                first += pull
                second += pull * step
            store(sums, (t, k, 0), first)
            store(sums, (t, axes + k, 0), second)


@compiled
def _pull_in_runs(
    Z: In2, tiles: In3, ones: In1, code: int, residuals: In2, weights: In2, row: Out1, sums: Out3
) -> None:
    """As many rows at a time as `row` has room for, which keeps them in the first cache."""
    run = len(row) // WIDE
    for i in range(0, len(Z), run):
        _pulls(Z[i : i + run], tiles, ones, code, residuals[i : i + run], weights, row, sums)


class Layout(NamedTuple):
    """Nodes' centres and log widths, both (nodes, axes), in units of the process's widths."""

    centers: Array
    log_widths: Array

    def joined(self, other: "Layout") -> "Layout":
        return Layout(*map(np.concatenate, zip(self, other, strict=True)))


class Solution(NamedTuple):
    """`weights` is (terms, outputs), the nodes first. `error` is the mean squared residual,
    and `root` the Cholesky factor of the penalised Gram matrix."""

    layout: Layout
    weights: Array
    residuals: Array
    error: float
    root: Array


@dataclass(frozen=True, eq=False)
class Approximation:
    """Fit `targets` (n, outputs) by the `affine` terms (n, a) and by nodes.

    A node's value at a row is its sum over the row's `images` (group, n, axes), with their `signs`.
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

    @cached_property
    def _chunks(self) -> list[slice]:
        n = len(self.roots)
        ends = np.linspace(0, n, 1 + 2 * -(-n // (2 * _CHUNK))).astype(int)
        return list(itertools.starmap(slice, itertools.pairwise(ends)))

    def nodes(self, layout: Layout) -> Centers:
        return Centers(layout.centers, scale_of(np.exp(layout.log_widths)), self.kernel)

    def design(self, nodes: Centers, rows: slice, memory: Array | None = None) -> Array:
        """(rows, terms), with the nodes first."""
        shape = len(self.roots[rows]), len(nodes) + self.affine.shape[1]
        out = np.empty(shape) if memory is None else memory[: math.prod(shape)].reshape(shape)
        nodes.matrix(self.images[0, rows], out)
        for image, sign in zip(self.images[1:], self.signs[1:], strict=True):
            out[:, : len(nodes)] += sign * nodes.matrix(image[rows])
        if self._is_weighted:
            out[:, : len(nodes)] *= self.roots[rows, None]
        out[:, len(nodes) :] = self.affine[rows]
        return out

    @cached_property
    def _is_weighted(self) -> bool:
        return bool((self.roots != 1).any())

    @cached_property
    def _memory(self) -> Callable[[int], Array]:
        """Room for a design of so many terms. It is kept, as fresh pages cost more than filling
        them."""
        n = len(self.roots)
        return functools.lru_cache(1)(lambda terms: np.empty(n * terms))

    def _solved(self, layout: Layout, nodes: Centers) -> Solution:
        def normal_equations(rows: slice) -> tuple[Array, Array, Array]:
            P = self.design(nodes, rows, memory[rows.start * size :])
            return P, P.T @ P, P.T @ self.targets[rows]

        n, size = len(self.roots), len(nodes) + self.affine.shape[1]
        memory = self._memory(size)
        cost = n / len(self._chunks) * size * (1 + size / 40)
        designs, grams, moments = zip(*each(normal_equations, self._chunks, cost), strict=True)
        gram = functools.reduce(operator.iadd, grams)
        gram.flat[:: size + 1] += n * self.ridge
        root = upper_cholesky(gram)
        weights = lapack.dpotrs(root, sum(moments))[0]
        residuals = self.targets - np.concatenate([P @ weights for P in designs])
        return Solution(layout, weights, residuals, float(np.square(residuals).sum()) / n, root)

    def solved(self, layout: Layout) -> Solution:
        return self._solved(layout, self.nodes(layout))

    def gradient(self, layout: Layout) -> tuple[Solution, Array]:
        """And the gradient (2, nodes, axes) of the penalised error, by the layout."""
        nodes, (count, axes) = self.nodes(layout), layout.centers.shape
        found = self._solved(layout, nodes)
        weights, residuals = doubles(found.weights[:count].T), found.residuals * self.roots[:, None]

        def pulls(rows: slice) -> Array:
            sums, row = aligned_zeros(nodes.tiles.shape), aligned(np.empty, (96 * WIDE,))
            for image, sign in zip(self.images, self.signs, strict=True):
                _pull_in_runs(
                    image[rows],
                    nodes.tiles,
                    nodes.scale,
                    self.kernel.code,
                    sign * residuals[rows],
                    weights,
                    row,
                    sums,
                )
            return sums

        cost = len(residuals) / len(self._chunks) * nodes.tiles.size / 20
        tiled = np.sum(each(pulls, self._chunks, cost), axis=0)
        sums = tiled.transpose(0, 2, 1).reshape(-1, 2, axes)[:count]
        return found, 4 / len(residuals) * nodes.scales**2 * np.array([-sums[:, 0], sums[:, 1]])

    def _whitening(self, found: Solution) -> Array:
        """For each node and axis, `H^(−1/2)` (nodes, axes, 2, 2). H is the Gauss-Newton curvature
        of the error by that centre and log width, once the weights have followed (Kaufman 1975)."""
        nodes, (count, axes) = self.nodes(found.layout), found.layout.centers.shape
        step = 1 + len(self.roots) // max(_CURVATURE_ROWS, _ROWS_PER_NODE * count)
        rows = slice(None, None, step)
        P, images = self.design(nodes, rows), self.images[:, rows]
        Q = P @ lapack.dtrtri(upper_cholesky(P.T @ P + len(P) * self.ridge * np.eye(P.shape[1])))[0]
        slopes = np.array([nodes.matrix(image, derivative=True).T for image in images])
        slopes *= 2 * self.signs[:, None, None] * self.roots[rows]
        H = np.empty((count, axes, 2, 2))
        for k, scales in enumerate(nodes.scales.T[..., None]):
            steps = (images[:, None, :, k] - nodes.points[:, k, None]) * scales
            pulls = slopes * steps
            J = np.stack([pulls.sum(axis=0) * scales, (pulls * steps).sum(axis=0)], axis=1)
            followed = (J.reshape(-1, len(P)) @ Q).reshape(count, 2, -1)
            H[:, k] = J @ J.mT - followed @ followed.mT
        H *= np.square(found.weights[:count]).sum(axis=1)[:, None, None, None] / len(P)
        sizes, vectors = np.linalg.eigh(H)
        sizes = np.maximum(sizes, 0) + _DAMPING * found.error + self.stiffness + 1e-300
        return vectors * np.sqrt(found.error / sizes)[..., None, :]

    def moved(self, start: Layout, steps: int, enough: float) -> Solution:
        """After this many steps of L-BFGS. While an error of `enough` is within reach but not yet
        reached, it takes up to three times as many."""
        first, origin = self.solved(start), np.array(start)
        whitening = self._whitening(first)
        least, best, taken = math.inf, first, itertools.count(1)

        def objective(vector: Array) -> tuple[float, Array]:
            nonlocal least, best
            place = origin + np.einsum("cakm,mca->kca", whitening, vector.reshape(origin.shape))
            place[1] = np.clip(place[1], -_WIDTH_RANGE, _WIDTH_RANGE)
            found, gradient = self.gradient(Layout(*place))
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

        limits = {"maxfun": 3 * steps, "ftol": 1e-5, "gtol": 0, "maxcor": _MEMORY}
        optimize.minimize(
            objective,
            np.zeros(origin.size),
            jac=True,
            method="L-BFGS-B",
            callback=check,
            options=limits,
        )
        return best
