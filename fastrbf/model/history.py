"""What a model remembers of its rows, so that it can take in more."""

import math
from dataclasses import dataclass

import numpy as np

from .._runtime.factorizations import stacked_factor
from .._runtime.types import Array
from ..priors.monotonic import Monotonic

FIXED_SHARE = 0.5  # of a fit's own squared error, which no other weights could remove


@dataclass(frozen=True, eq=False)
class History:
    """Up to a constant, the penalised squared error of an output's weights θ on the rows so far is
    `‖factor (θ − optimum)‖²`. What is forgotten of that gives way to `‖prior (θ − anchor)‖²`, so
    that no weight is ever left free.

    Attributes
    ----------
    factor, first_factor : (terms, terms) array
        Upper triangles. The second is the `factor` before any update.
    optimum, anchor : (outputs, terms) array
        The model's weights are the `optimum`, or the nearest that are `monotonic`.
    ridge : (terms,) array
    lasting : float
        The share of the first rows' weight that the `prior` keeps.
    count : float
        The rows so far, less what is forgotten.
    most_misfit : float
        The `misfit` of the error bars, once endless rows have taken their leverage to 0.
    ordinary : (outputs,) array
        The largest residual, between the maps, that the first fit's errors make likely.
    noise, slope : (outputs,) array
        A typical row's noise between the maps, and the output map's slope at such a row.
    recent : (2, rows, outputs) array
        For warped targets, the errors of the last few rows, and the map's slopes at them.
    evidence : float
        The nats by which the updates show that light rows are noisy in proportion.
    typical, even_below : float
        How a row's weight is read, as in `Reader` and `Transforms`. The second may be None.
    most_inducing : int
        The error bars take no more inducing points than this.
    monotonic : Monotonic or None
    """

    factor: Array
    optimum: Array
    anchor: Array
    ridge: Array
    first_factor: Array
    lasting: float
    count: float
    most_misfit: float
    ordinary: Array
    noise: Array
    slope: Array
    recent: Array
    evidence: float
    typical: float
    even_below: float | None
    most_inducing: int
    monotonic: Monotonic | None

    def prior(self) -> Array:
        """The triangle whose square is that of `√lasting · first_factor` plus `diag(ridge²)`."""
        first = math.sqrt(self.lasting) * self.first_factor
        return stacked_factor(np.asfortranarray(first), np.diag(self.ridge).T)
