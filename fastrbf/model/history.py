"""What a model remembers of its rows, so that it can take in more."""

import math
from dataclasses import dataclass

import numpy as np

from .._runtime.factorizations import stacked_factor
from .._runtime.types import Array
from ..priors.monotonic import Monotonic

FIXED_SHARE = 0.5  # of a fit's own squared error, which no other weights could remove


def mean_leverage(factor: Array, count: float) -> float:
    """Of so many rows, for the terms of this `factor`."""
    return max(len(factor), 1) / count


@dataclass(frozen=True, eq=False)
class History:
    """Up to a constant, the penalised squared error of an output's weights θ on the rows so far is
    `‖factor (θ − optimum)‖²`. What is forgotten of that gives way to
    `‖forgotten (θ − anchor)‖²`, so that no weight is ever left free.

    Attributes
    ----------
    factor, first_factor : (terms, terms) array
        Upper triangles. The second is the `factor` before any update.
    optimum, first_optimum, anchor : (outputs, terms) array
        The model's weights are the `optimum`, or the nearest that are `monotonic`.
    ridge : (terms,) array
        The root of a numeric `alpha`. Otherwise it only keeps the triangle regular.
    deviations : (outputs,) array
        Of the first targets, between the maps.
    lost_leverage : float
        That of the error bars.
    lasting : float
        The share of the first rows' weight that is never forgotten.
    has_constant : bool
        Whether the first term is a constant that no prior holds.
    first_count, count : float
        The rows before any update, and those so far, less what is forgotten.
    mass : float
        Their total weight. Unlike `count`, it takes a heavy row for more than one.
    most_misfit : float
        The `misfit` of the error bars, once endless rows have taken their leverage to 0.
    ordinary : (outputs,) array
        The largest residual, between the maps, that the first fit's errors make likely.
    noise, slope : (outputs,) array
        A typical row's noise between the maps, and the output map's slope at such a row.
    recent_inputs, recent_targets : (rows, axes) and (rows, outputs) array
        If the targets are warped, the last few rows of the updates. Only the inputs are mapped.
    recent_weights : (rows,) array
        Theirs, but at most 1.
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
    first_optimum: Array
    deviations: Array
    lost_leverage: float
    lasting: float
    has_constant: bool
    first_count: float
    count: float
    mass: float
    most_misfit: float
    ordinary: Array
    noise: Array
    slope: Array
    recent_inputs: Array
    recent_targets: Array
    recent_weights: Array
    evidence: float
    typical: float
    even_below: float | None
    most_inducing: int
    monotonic: Monotonic | None

    @property
    def misfit(self) -> float:
        """That of the error bars. It rises as the leverage falls."""
        return max(self.most_misfit - FIXED_SHARE * mean_leverage(self.factor, self.count), 0.0)

    @property
    def movement(self) -> Array:
        """The root mean square (outputs,) of the function's change at the first rows.

        The factor's first row holds the level, if it `has_constant`. That counts only up to the
        `deviations`, or an offset that every row has shown could widen the bars without limit.
        """
        changes = self.first_factor @ (self.optimum - self.first_optimum).T
        changes /= math.sqrt(self.first_count)
        if self.has_constant:
            changes[:1] = np.minimum(np.abs(changes[:1]), self.deviations)
        return np.hypot.reduce(changes, axis=0, initial=0.0)

    def forgotten(self, level_share: float) -> Array:
        """The triangle R with `RᵀR = lasting · first_factorᵀ first_factor + diag(ridge²)`.

        The first row holds the function's level, if it `has_constant`. Any new row shows that, so
        it keeps only the `level_share` of its weight.
        """
        first = math.sqrt(self.lasting) * self.first_factor
        first[: int(self.has_constant)] *= math.sqrt(level_share)
        return stacked_factor(np.asfortranarray(first), np.diag(self.ridge).T)
