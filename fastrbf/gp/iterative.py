"""Penalised least squares on very many rows, by a few passes over them.

A summary costs `terms²` for each row, and a pass costs `terms`. A random sample has nearly the same
normal equations as all the rows, so with those as the preconditioner, conjugate gradients take
about five steps. This is FALKON (Rudi, Carratino and Rosasco 2017).
"""

import itertools
import operator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_solve

from .._runtime.blas import blas_threads
from .._runtime.types import Array
from ..data.sample import Sample
from ..network.moments import residual_moments
from .summary import Source, Summarizer

_MOST_PASSES = 12  # which cost about as much as a summary of 1000 terms
_UNSOLVED = 0.04  # of the variance that noise gives the fitted values, which is 2% in its root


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
    """For the `problem`'s nodes with the weights `theta` (terms, outputs)."""

    problem: Summarizer
    theta: Array

    def __call__(self, sample: Sample) -> Residuals:
        point, Y, weights = sample.values
        X, problem = sample.X[point], self.problem
        targets = (Y - problem.baseline(X)) / problem.units
        residuals, moments = residual_moments(problem.nodes.at(X), self.theta, targets, weights)
        return Residuals(moments, weights @ np.square(residuals), len(X))


def conjugate_gradients(
    problem: Summarizer, start: Array, penalty: Array, root: Array, source: Source
) -> Array | None:
    """The θ (terms, outputs) that minimises `‖r‖²_W + θᵀ penalty θ` over the `source`'s values, for
    the residuals r of the `problem`. None if it takes too many passes.

    The preconditioner is `M = rootᵀ root`. For the residual g of the normal equations, `gᵀM⁻¹g` is
    about what is left to gain, and noise alone would give one squared residual for each effective
    parameter.
    """

    def descent(theta: Array) -> tuple[Array, Residuals]:
        with blas_threads(1):  # its idle threads would spin against those that sum the nodes
            found = source(_Pass(problem, theta), Residuals.merged)
            return found.moments - penalty @ theta, found

    theta, (residual, found) = start, descent(start)
    freedom = len(root) - np.trace(cho_solve((root, False), penalty, check_finite=False))
    squares, direction, remaining_gain = found.squares, 0 * start, np.ones(start.shape[1])
    for passes in itertools.count():
        preconditioned = cho_solve((root, False), residual, check_finite=False)
        before, remaining_gain = remaining_gain, (residual * preconditioned).sum(axis=0)
        if (remaining_gain <= _UNSOLVED * freedom * squares / found.values).all():
            return theta
        if passes == _MOST_PASSES:
            break
        direction = preconditioned + remaining_gain / (before + 1e-300) * direction
        image = residual - descent(theta + direction)[0]
        step = remaining_gain / ((direction * image).sum(axis=0) + 1e-300)
        theta, residual = theta + step * direction, residual - step * image
        squares = squares - step * remaining_gain
    return None
