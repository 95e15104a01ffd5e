"""Evaluating one expansion over all the points: directly, or by fast summation where that pays."""

from functools import cached_property
from typing import Any

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.blas import blas_threads
from .._runtime.types import Array
from ..basis.centers import Centers
from ..cuda import centers_on
from ..summation.direct import Direct
from ..summation.multipole import Multipole, Targets
from .polynomials import Polynomials
from .small import evaluated_in_one_call
from .system import System

_ONE_CALL = 10**5  # kernel values; so few take less time than the Python around them
_MANY_OUTPUTS = 24  # from here, a matrix product beats the fused sums
_PIECE = 2**18  # queries at a time, or twice the points if that is more
_CHECKS = 64  # queries at which each fast sum is compared with the direct one
OUTPUTS_AT_ONCE = 4  # they share the near field's kernel values, and each takes its own memory
# What a fast sum costs in each dimension, in kernel values: to set up, and for each point.
_SET_UP = {1: 3e7, 2: 8e7, 3: 8e8}
_EACH = {1: 800, 2: 1000, 3: 4000}


class Expansion:
    """`Σ wⱼ φ(ε ‖x − xⱼ‖) + Σ cₖ pₖ(x)`: the part of a `Solver` that is the same for every method.

    A solution is (outputs, points + monomials): the weights w, and then c. A fast sum's error is
    about the share `summation_error` of the values' range.
    """

    summation_error: float

    def __init__(self, system: System, thinnest: float | None = None) -> None:
        self.system, self.thinnest = system, thinnest

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.system,)  # the rest is made again if it is needed

    @cached_property
    def polynomials(self) -> Polynomials:
        return Polynomials(self.system, self.thinnest)

    @cached_property
    def centers(self) -> Centers:
        return Centers(self.system.points, self.system.scale, self.system.kernel)

    @cached_property
    def origin(self) -> Array:
        """Amid the points, so that subtracting it loses none of their digits."""
        points = self.system.points
        return np.median(points[:: 1 + len(points) // 100], axis=0)

    @cached_property
    def multipole(self) -> Multipole:
        return Multipole(self.system.points - self.origin, self.system.kernel, self.system.epsilon)

    def weights(self, solution: Array) -> Array:
        return solution[:, : len(self.system.points)].T

    def evaluate(
        self,
        X: Array,
        solution: Array,
        derivatives: Array,
        ranges: Array | None = None,
        device: str = "cpu",
    ) -> Array:
        count, axes = self.system.points.shape
        if count * (len(X) + 8) < _ONE_CALL and device == "cpu" and self.thinnest is None:
            return evaluated_in_one_call(self.system, doubles(X), solution, derivatives)
        weights, tail = solution[:, :count], solution[:, count:]
        far_fields = 1 + (len(weights) - 1) / 3
        if device == "cuda" and not derivatives.shape[1]:
            out = centers_on(device, self.centers).evaluate(X, doubles(weights))[..., None]
        elif (
            ranges is not None
            and axes in _EACH
            and len(X) * count > _SET_UP[axes] + _EACH[axes] * (len(X) + count) * far_fields
        ):
            out = self._fast_sums(X, weights, derivatives, ranges)
        else:
            out = self._direct_sums(X, weights, derivatives)
        self.polynomials.add(X, tail, derivatives, out)
        return out

    def _direct_sums(self, X: Array, weights: Array, derivatives: Array) -> Array:
        weights, order = doubles(weights), derivatives.shape[1]
        if order == 0 and len(weights) < _MANY_OUTPUTS:
            return self.centers.evaluate(X, weights)[..., None]
        out = np.empty((len(X), len(weights), len(derivatives)))
        step = 1 + 2**22 // len(self.centers) if order == 0 else _PIECE
        for start in range(0, len(X), step):
            x, part = X[start : start + step], out[start : start + step]
            if order == 0:
                part[..., 0] = self.centers.matrix(x) @ weights.T
            elif order == 1:
                part[:] = np.einsum(
                    "nok,dk->nod", self.centers.gradient(x, weights), derivatives[:, 0]
                )
            else:
                direct = Direct(self.system.kernel, self.system.epsilon)
                sums = direct.sums(doubles(x), self.system.points.T.copy(), weights, derivatives)
                part[:] = np.moveaxis(sums, 0, -1)
        return out

    def _fast_sums(self, X: Array, weights: Array, derivatives: Array, ranges: Array) -> Array:
        out = np.empty((len(X), len(weights), len(derivatives)))
        pieces = -(-len(X) // max(_PIECE, 2 * weights.shape[1]))
        with blas_threads(1):
            for x, part in zip(np.array_split(X, pieces), np.array_split(out, pieces), strict=True):
                targets = self.multipole.targets(doubles(x - self.origin))
                for first in range(0, len(weights), OUTPUTS_AT_ONCE):
                    some = slice(first, first + OUTPUTS_AT_ONCE)
                    ordered = weights[some].take(self.multipole.tree.order, axis=1)
                    sums = self.checked_sums(targets, ordered, derivatives, ranges[some])
                    part[targets.tree.order, some] = np.moveaxis(sums, 0, -1)
        return out

    def checked_sums(
        self, targets: Targets, weights: Array, derivatives: Array, ranges: Array
    ) -> Array:
        """`Multipole.sums`, made more precise until it agrees with direct sums at some targets.

        A derivative's error is judged against the largest among those.
        """
        multipole, order, X = self.multipole, derivatives.shape[1], targets.tree.points
        some = np.linspace(0, len(X) - 1, _CHECKS).astype(np.intp)
        some = some[np.isfinite(X[some]).all(axis=1)]
        exact = multipole.direct.sums(X[some], multipole.sources, weights, derivatives)
        lengths = np.linalg.norm(derivatives, axis=2).prod(axis=1)[:, None, None]
        sizes = ranges * lengths / multipole.lattice.side**order
        if order:
            sizes = 30 * np.maximum(sizes, np.abs(exact).max(axis=1, keepdims=True, initial=0.0))
        tolerance = 2 * self.summation_error * sizes + lengths * multipole.rounding(
            X[some], weights, order
        )
        allowed = self.summation_error * ranges / 30**order
        for _ in range(4):
            sums = multipole.sums(targets, multipole.moments(weights, allowed), derivatives)
            with np.errstate(invalid="ignore"):
                if not (np.abs(sums[:, some] - exact) > tolerance).any():
                    return sums
            allowed = allowed / 10
        return multipole.direct.sums(X, multipole.sources, weights, derivatives)
