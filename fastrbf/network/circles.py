"""Periodic inputs, as points on circles. Any smooth function of those is smooth and periodic."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.compiling import inline
from .._runtime.types import Array
from .maps import InputMap


@dataclass(frozen=True, eq=False)
class Circles:
    """An input with a finite `period` becomes `R sin θ`, and `R cos θ` follows all the inputs.

    θ is `(x − origin) / R`, and R is `period / 2π`, so short distances keep the input's own units.
    """

    period: Array
    origin: Array

    @cached_property
    def which(self) -> Array:
        return np.flatnonzero(np.isfinite(self.period))

    @cached_property
    def radius(self) -> Array:
        return self.period[self.which] / math.tau

    @cached_property
    def owners(self) -> Array:
        """The input behind each coordinate."""
        return np.append(np.arange(len(self.period)), self.which)

    def __call__(self, X: Array) -> Array:
        E, which = doubles(X.take(self.owners, axis=1)), self.which
        angles = (np.fmod(E[:, which], self.period[which]) - self.origin[which]) / self.radius
        E[:, which], E[:, X.shape[1] :] = self.radius * np.sin(angles), self.radius * np.cos(angles)
        return E

    def back(self, E: Array) -> Array:
        """The inputs, from 0 to their periods, whose images are nearest to `E`."""
        X, which = E[:, : len(self.period)].copy(), self.which
        angles = np.arctan2(E[:, which], E[:, len(self.period) :])
        X[:, which] = (self.origin[which] + self.radius * angles) % self.period[which]
        return X

    def _rates(self, E: Array) -> Array:
        """Of each coordinate, with its own input."""
        rates, inputs = np.ones(E.shape), len(self.period)
        rates[:, self.which] = E[:, inputs:] / self.radius
        rates[:, inputs:] = -E[:, self.which] / self.radius
        return rates

    def tangents(self, E: Array, inputs: Array) -> Array:
        """How each row of `E` moves with its entry of `inputs`."""
        return self._rates(E) * (self.owners == inputs[:, None])

    def pulled(self, gradient: Array, E: Array) -> Array:
        """A gradient (n, outputs, coordinates) at `E`, as one in the inputs."""
        slopes = gradient * self._rates(E)[:, None]
        slopes[:, :, self.which] += slopes[:, :, len(self.period) :]
        return slopes[:, :, : len(self.period)]


def tangents(E: Array, inputs: Array, circles: Circles | None, mapping: InputMap | None) -> Array:
    """How the mapped image of each row of `E`, which is on its circles, moves with one input."""
    U = (
        1.0 * (np.arange(E.shape[1]) == inputs[:, None])
        if circles is None
        else circles.tangents(E, inputs)
    )
    return U if mapping is None else mapping.pushed(U, E)


@inline
def map_circles(x: Array, table: Array, e: Array) -> int:
    """`Circles` at one point, from its two fields as rows, if any. Returns the length of `e`."""
    count = len(x)
    for k in range(len(x)):
        e[k] = x[k]
        if len(table) and table[0, k] < np.inf:
            radius = table[0, k] / (2 * math.pi)
            angle = (np.fmod(x[k], table[0, k]) - table[1, k]) / radius
            e[k], e[count] = radius * math.sin(angle), radius * math.cos(angle)
            count += 1
    return count
