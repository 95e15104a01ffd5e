"""What defines a scattered interpolant apart from its values, and how its solve can fail."""

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.linalg import LinAlgError

from .._runtime.types import Array
from ..basis.kernels import KernelType

MOST_RESIDUAL = 1e-6  # of the values' range


@functools.lru_cache(maxsize=64)
def monomial_powers(inputs: int, degree: int, points: int) -> Array:
    """One row of exponents for each monomial up to `degree`, the lowest degree first.

    There may be no more of them than `points` to determine them.
    """
    if (terms := math.comb(degree + inputs, inputs)) > points:
        raise ValueError(
            f"At least {terms} data points are required for `degree` {degree} in {inputs} "
            f"dimensions, but there are {points} distinct points or `neighbors`."
        )
    factors = itertools.chain.from_iterable(
        itertools.combinations_with_replacement(range(inputs), total) for total in range(degree + 1)
    )
    powers = [[chosen.count(k) for k in range(inputs)] for chosen in factors]
    return np.array(powers, np.intp).reshape(-1, inputs)


@functools.cache
def no_derivative(inputs: int) -> Array:
    """The `derivatives` that give the values themselves."""
    return np.empty((1, 0, inputs))


def value_ranges(values: Array) -> Array:
    """What a residual in each column is compared with."""
    columns = values.T.copy() if values.shape[1] < 8 else values.T  # reduces far faster
    low, high = columns.min(axis=1), columns.max(axis=1)
    return high - low + 1e-6 * np.maximum(high, -low) + 1e-300


def rank_error(rank: int, terms: int) -> LinAlgError:
    return LinAlgError(
        f"Singular matrix. The matrix of monomials at the points `y` does not have full "
        f"column rank ({rank}/{terms}): they lie on a line or a plane. "
        "Drop a redundant coordinate, add points, or use kernel='linear'."
    )


@dataclass(frozen=True, eq=False)
class System:
    """`precision` is the relative rounding error of the points as they were given, and `tol`
    the most that a solution may miss by, as a share of the values' range."""

    points: Array
    smoothing: Array
    kernel: KernelType
    epsilon: float
    powers: Array
    precision: float
    tol: float = MOST_RESIDUAL

    @property
    def degree(self) -> int:
        return int(self.powers.sum(axis=1).max(initial=-1))

    @property
    def scale(self) -> Array:
        return np.full(self.points.shape[1], self.epsilon)

    def residual_error(self, residual: float, where: str = "") -> LinAlgError:
        cause = (
            f"With `epsilon` = {self.epsilon:g} (a spread of {np.sqrt(0.5) / self.epsilon:g}) the "
            "kernel is too wide, or some points nearly coincide. Try a larger `epsilon`, "
            "epsilon='auto', or some `smoothing`."
        )
        if self.kernel.scale_free:
            cause = (
                "Some points nearly coincide, and their values differ. Try some `smoothing` (or "
                "smoothing='auto'), kernel='linear', or a larger `tol`."
            )
        return LinAlgError(
            f"The system{where} is so ill-conditioned that the interpolant misses its own data by "
            f"{residual:.1e} of their range. {cause}"
        )


class Solver(Protocol):
    """One way to interpolate on a `System`. Values are (points, outputs), queries (n, inputs)."""

    system: System

    def solve(self, values: Array) -> Array:
        """The solution, in the solver's own form, or `LinAlgError` if it would miss the values."""

    def weights(self, solution: Array) -> Array:
        """Of each point's kernel, (points, outputs)."""

    def evaluate(
        self,
        X: Array,
        solution: Array,
        derivatives: Array,
        ranges: Array | None = None,
        device: str = "cpu",
    ) -> Array:
        """(n, outputs, derivatives). `derivatives` is (derivatives, order, inputs): the directions
        that each is taken along. The values' `ranges` allow a fast, inexact sum."""

    def loo_residuals(self, values: Array, solution: Array) -> Array:
        """Each value less its prediction from the others, (points, outputs)."""
