"""Inputs that are no plain numbers, as coordinates between which distances have a meaning."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.compiling import inline
from .._runtime.types import Array
from .maps import InputMap

_PERIOD, _ORIGIN, _LEVELS = range(3)  # the rows of its table in compiled code


@dataclass(frozen=True, eq=False)
class Embedding:
    """The coordinates are the inputs, then the periodic ones' cosines, then the indicators.

    An input with a finite `period` becomes `R sin θ`, and has the cosine `R cos θ`. θ is
    `(x − origin) / R`, and R is `period / 2π`, so short distances keep the input's own units. Any
    smooth function of those two is smooth and periodic.

    An input with L > 0 `levels` is a category, whose nearest whole number says which level it has.
    It becomes 0, and has L + 1 indicators, of which one is 1. The first stands for no level, which
    is any number outside 0 to L − 1. So it is as far from each level as they are from one another.

    All three fields are (inputs,).
    """

    period: Array
    origin: Array
    levels: Array

    @cached_property
    def periodic(self) -> Array:
        return np.flatnonzero(np.isfinite(self.period))

    @cached_property
    def radius(self) -> Array:
        return self.period[self.periodic] / math.tau

    @cached_property
    def cosines(self) -> slice:
        return slice(len(self.period), len(self.period) + len(self.periodic))

    @cached_property
    def indicators(self) -> dict[int, slice]:
        """The coordinates of each categorical input."""
        inputs = np.flatnonzero(self.levels)
        ends = self.cosines.stop + np.cumsum([0, *self.levels[inputs] + 1])
        return dict(zip(inputs.tolist(), map(slice, ends[:-1], ends[1:]), strict=True))

    @cached_property
    def owners(self) -> Array:
        """The input behind each coordinate."""
        inputs = np.arange(len(self.period))
        indicated = np.repeat(inputs, self.levels + (self.levels > 0))
        return np.concatenate([inputs, self.periodic, indicated])

    def __call__(self, X: Array) -> Array:
        E, which = doubles(X.take(self.owners, axis=1)), self.periodic
        angles = (np.fmod(E[:, which], self.period[which]) - self.origin[which]) / self.radius
        E[:, which], E[:, self.cosines] = self.radius * np.sin(angles), self.radius * np.cos(angles)
        for k, own in self.indicators.items():
            level = np.floor(E[:, k] + 0.5)
            level[level >= self.levels[k]] = -1
            E[:, own], E[:, k] = level.clip(min=-1)[:, None] == np.arange(-1, self.levels[k]), 0.0
        return E

    def back(self, E: Array) -> Array:
        """The inputs whose images are nearest to `E`. They lie from 0 to their periods, and each
        category has a level."""
        X, which = E[:, : len(self.period)].copy(), self.periodic
        angles = np.arctan2(E[:, which], E[:, self.cosines])
        X[:, which] = (self.origin[which] + self.radius * angles) % self.period[which]
        for k, own in self.indicators.items():
            X[:, k] = E[:, own][:, 1:].argmax(axis=1)
        return X

    def _rates(self, E: Array) -> Array:
        """Of each coordinate, with its own input."""
        rates = np.ones(E.shape) * (self.levels == 0)[self.owners]
        rates[:, self.periodic] = E[:, self.cosines] / self.radius
        rates[:, self.cosines] = -E[:, self.periodic] / self.radius
        return rates

    def tangents(self, E: Array, inputs: Array) -> Array:
        """How each row of `E` moves with its entry of `inputs`."""
        return self._rates(E) * (self.owners == inputs[:, None])

    def pulled(self, gradient: Array, E: Array) -> Array:
        """A gradient (n, outputs, coordinates) at `E`, as one in the inputs."""
        slopes = gradient * self._rates(E)[:, None]
        slopes[:, :, self.periodic] += slopes[:, :, self.cosines]
        return slopes[:, :, : len(self.period)]


def tangents(
    E: Array, inputs: Array, embedding: Embedding | None, mapping: InputMap | None
) -> Array:
    """How the mapped image of each embedded row of `E` moves with one input."""
    U = (
        1.0 * (np.arange(E.shape[1]) == inputs[:, None])
        if embedding is None
        else embedding.tangents(E, inputs)
    )
    return U if mapping is None else mapping.pushed(U, E)


@inline
def embed(x: Array, table: Array, e: Array) -> int:
    """`Embedding` at one point, from its fields as rows, if any. Returns the length of `e`."""
    count = len(x)
    for k in range(len(x)):
        e[k] = x[k]
        if len(table) and table[_PERIOD, k] < np.inf:
            radius = table[_PERIOD, k] / (2 * math.pi)
            angle = (np.fmod(x[k], table[_PERIOD, k]) - table[_ORIGIN, k]) / radius
            e[k], e[count] = radius * math.sin(angle), radius * math.cos(angle)
            count += 1
    for k in range(table.shape[1]):
        levels = int(table[_LEVELS, k])
        if levels > 0:
            for i in range(levels + 1):
                e[count + i] = 0.0
            place = x[k] + 1.5
            e[k] = 0.0
            e[count + int(place if 1 <= place < levels + 1 else 0.0)] = 1.0
            count += levels + 1
    return count
