"""Penalised least squares on very many rows, by a few passes over them.

A summary costs `terms²` for each row, and a pass costs `terms`. A random sample has nearly the same
normal equations as all the rows, so with those as the preconditioner, conjugate gradients take
about three steps. This is FALKON (Rudi, Carratino and Rosasco 2017).
"""

import operator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from .._runtime.blas import blas_threads
from .._runtime.types import Array
from ..data.sample import Sample
from ..network.nodes import Nodes
from .summary import Source

_MOST_PASSES = 12  # which cost about as much as a summary of 1000 terms
_UNSOLVED = 0.02  # of the variance that noise gives the fitted values, which is 1% in its root


class Residuals(NamedTuple):
    """For the design P, the weights W and the residuals r of so many `values`: their `moments`
    `PᵀW r` (terms, outputs), and their `squares` `rᵀW r` (outputs,)."""

    moments: Array
    squares: Array
    values: int

    def merged(self, other: "Residuals") -> "Residuals":
        return Residuals(*map(operator.add, self, other))


@dataclass(frozen=True, eq=False)
class _Pass:
    """Of the `nodes` with these `weights` (outputs, terms), over the targets' `units`."""

    nodes: Nodes
    weights: Array
    units: Array

    def __call__(self, sample: Sample) -> Residuals:
        point, Y, weights = sample.values
        X = sample.X[point]
        residuals = (Y - self.nodes.combine(self.weights)(X)) / self.units
        weighted = residuals * weights[:, None]
        squares = (weighted * residuals).sum(axis=0)
        return Residuals(self.nodes.at(X).products(weighted), squares, len(X))


def conjugate_gradients(
    nodes: Nodes,
    level: Array,
    units: Array,
    start: Array,
    roots: tuple[Array, Array],
    source: Source,
) -> Array | None:
    """The θ (terms, outputs) that minimises `‖r‖²_W + ‖penalty θ‖²` over the `source`'s values, for
    the residuals r of the weights `level + units θᵀ`. None if it takes too many passes.

    The `roots` are the triangles of that penalty and of the preconditioner M. For the gradient g,
    `gᵀM⁻¹g` is about what is left to gain, and noise alone would give one squared residual for each
    effective parameter.
    """
    penalty, root = roots

    def descent(theta: Array) -> tuple[Array, Residuals]:
        with blas_threads(1):  # its idle threads would spin against those that sum the nodes
            found = source(_Pass(nodes, level + (theta * units).T, units), Residuals.merged)
        return found.moments - penalty.T @ (penalty @ theta), found

    theta, (gradient, found) = start, descent(start)
    freedom = len(root) - np.square(solve_triangular(root, penalty.T, trans="T")).sum()
    squares = found.squares
    direction = cho_solve((root, False), gradient, check_finite=False)
    left = (gradient * direction).sum(axis=0)
    for _ in range(_MOST_PASSES):
        if (left <= _UNSOLVED * freedom * squares / found.values).all():
            return theta
        curvature = gradient - descent(theta + direction)[0]
        step = left / ((direction * curvature).sum(axis=0) + 1e-300)
        theta, gradient = theta + step * direction, gradient - step * curvature
        squares = squares - step * left
        preconditioned = cho_solve((root, False), gradient, check_finite=False)
        before, left = left, (gradient * preconditioned).sum(axis=0)
        direction = preconditioned + left / (before + 1e-300) * direction
    return None
