"""The coordinates in which a process is tuned, and their parameters: bends, shears and widths."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._runtime.types import Array
from ..data.sample import deviations
from ..gp import Geometry
from ..network.maps import InputMap

IGNORED = 1e100  # the width of an input that never varies
STRAIGHT = 2.0  # a log bend, in standard deviations, from which an input may do without it
FEW_AXES = 3  # up to this many, rows can be dense enough to show fine detail along them all

_WIDTHS = (math.log(1e-4), math.log(1e4))  # in standard deviations of the input
_TREND = (-12.0, 14.0)  # log variance, beside the kernel's
NOISE_BOUNDS = (math.log(1e-14), math.log(1e3))  # as a share of the signal's variance
_WEAK = 0.05  # the precision of a prior that decides only what the data cannot
# Log widths scatter about their mean as Student's t does. Its peak ties widths that few rows
# cannot tell apart, and its tails let an irrelevant input go.
LOOSE, TIGHT = (4.0, 0.8), (30.0, 0.1)  # degrees of freedom, and scale


class Parameters(NamedTuple):
    """All but the shears are logarithms. `trend` has one entry if there is a trend, or none."""

    bends: Array
    shears: Array
    widths: Array
    trend: Array
    noise: float

    def vector(self) -> Array:
        return np.concatenate([*self[:-1], [self.noise]])


@dataclass(frozen=True, eq=False)
class Frame:
    """From inputs x to coordinates in widths, in four steps.

    1. `(x − center)[used] / units` is standardised, and times `basis` (used, axes) if there is one.
    2. Each of the `bent` axes goes through `asinh((· − anchor) / bend)`, and is standardised again.
    3. For each row (k, l) of `pairs`, a shear adds some of axis l to axis k.
    4. Each axis is divided by a width. `groups` says which, as axes may share one.

    `points` (n, axes) is the sample after the first step. `is_tuned` is false for given widths.
    """

    center: Array
    used: Array
    units: Array
    basis: Array | None
    points: Array
    groups: Array
    bent: Array
    anchors: Array
    pairs: Array
    has_trend: bool
    is_tuned: bool
    tie: tuple[float, float] = LOOSE

    @property
    def axes(self) -> int:
        return int(self.points.shape[1])

    def split(self, vector: Array) -> Parameters:
        ends = np.cumsum([len(self.bent), len(self.pairs), self.groups.max() + 1, self.has_trend])
        bends, shears, widths, trend, noise = np.split(vector, ends)
        return Parameters(bends, shears, widths, trend, float(noise[0]))

    def bounds(self) -> Array:
        """(parameters, 2)."""
        bounds = [(-6.0, 5.0)] * len(self.bent) + [(-30.0, 30.0)] * len(self.pairs)
        bounds += [_WIDTHS if self.is_tuned else (0.0, 0.0)] * (self.groups.max() + 1)
        return np.array([*bounds, *[_TREND] * self.has_trend, NOISE_BOUNDS])

    def _bent(self, bends: Array, rows: Array | slice) -> tuple[Array, Array, Array]:
        """The bent axes at these rows, their rates of change with the log bends, and the
        deviations that they were divided by. Some rows of the sample set the standard."""
        few = self.points[:256, self.bent]
        V = (np.concatenate([few, self.points[rows][:, self.bent]]) - self.anchors) / np.exp(bends)
        U, rates = np.arcsinh(V), -V / np.hypot(1.0, V)
        U, rates = U - U[: len(few)].mean(axis=0), rates - rates[: len(few)].mean(axis=0)
        sizes = np.sqrt(np.square(U[: len(few)]).mean(axis=0)) + 1e-100
        U, rates = U / sizes, rates / sizes
        rates -= U * (U * rates)[: len(few)].mean(axis=0)
        return U[len(few) :], rates[len(few) :], sizes

    def _shear(self, shears: Array) -> Array:
        matrix = np.eye(self.axes)
        matrix[self.pairs[:, 1], self.pairs[:, 0]] = shears
        return matrix

    @cached_property
    def _trend_standard(self) -> tuple[Array, Array]:
        means, sizes = self.points.mean(axis=0), deviations(self.points)
        means[self.bent], sizes[self.bent] = 0.0, 1.0
        return means, np.where(sizes > 0, sizes, 1.0) * math.sqrt(self.axes)

    def geometry(self, parameters: Parameters, rows: Array | slice) -> Geometry:
        """Its parameters are the bends, the shears, and one width for each axis."""
        U, widths = self.points[rows].copy(), np.exp(parameters.widths)[self.groups]
        bend_rates = np.empty((len(U), 0))
        if len(self.bent):
            U[:, self.bent], bend_rates, _ = self._bent(parameters.bends, rows)
        Z = (U @ self._shear(parameters.shears) if len(self.pairs) else U) / widths
        moved, source = self.pairs.T
        rates = np.hstack([bend_rates / widths[self.bent], U[:, source] / widths[moved], -Z]).T
        axis = np.concatenate([self.bent, moved, np.arange(self.axes)]).astype(np.intp)
        if not self.has_trend:
            return Geometry(Z, axis, rates, U[:, :0], rates[:0])
        means, sizes = self._trend_standard
        sizes = sizes / math.exp(parameters.trend[0] / 2)
        return Geometry(Z, axis, rates, (U - means) / sizes, (bend_rates / sizes[self.bent]).T)

    def gathered(self, gradient: Array, hessian: Array) -> tuple[Array, Array]:
        """Derivatives by this frame's parameters, from those of `Likelihood`."""
        first, count = len(self.bent) + len(self.pairs), self.groups.max() + 1
        if count < self.axes:
            places = np.r_[:first, first + self.groups, first + count, first + count + 1]
            ties = sparse.eye_array(first + count + 2, format="csr")[places]
            gradient, hessian = ties.T @ gradient, ties.T @ hessian @ ties
        if not self.has_trend:
            kept = np.r_[: len(gradient) - 2, -1]
            gradient, hessian = gradient[kept], hessian[np.ix_(kept, kept)]
        return gradient, hessian

    def prior(self, parameters: Parameters) -> tuple[float, Array, Array]:
        """The negative log prior, its gradient, and a positive stand-in for its Hessian."""
        bends, shears, widths, trend, _ = parameters
        offsets = np.concatenate([bends, shears, widths - math.log(self.axes) / 2, trend, [0.0]])
        weak = np.append(np.full(len(offsets) - 1, _WEAK), 0.0)
        loss, gradient, hessian = weak @ offsets**2 / 2, weak * offsets, np.diag(weak)

        own = slice(len(bends) + len(shears), len(bends) + len(shears) + len(widths))
        apart, (freedom, scale) = widths - widths.mean(), self.tie
        spread = freedom * scale**2 + apart**2
        loss += (freedom + 1) / 2 * np.log(spread / (freedom * scale**2)).sum()
        pull = (freedom + 1) / spread
        gradient[own] += pull * apart - np.mean(pull * apart)
        hessian[own, own] += np.diag(pull) + (pull.mean() - pull - pull[:, None]) / len(widths)
        return float(loss), gradient, hessian

    def unbent(self, parameters: Parameters, which: Array) -> tuple["Frame", Parameters]:
        """Without the bends in the mask `which`, and with the widths that keep the distances."""
        widths = parameters.widths.copy()
        widths[self.groups[self.bent[which]]] += np.log(
            deviations(self.points[:256, self.bent[which]]) + 1e-100
        )
        frame = replace(self, bent=self.bent[~which], anchors=self.anchors[~which])
        return frame, parameters._replace(bends=parameters.bends[~which], widths=widths)

    def settled(self, parameters: Parameters) -> tuple[InputMap | None, Array]:
        """The map from the user's inputs, if one is needed, and the widths of its axes."""
        inputs, widths = len(self.center), np.exp(parameters.widths)[self.groups]
        anchor, bend, units = self.center.copy(), np.full(inputs, np.inf), self.units.copy()
        if len(self.bent):
            which, bends = self.used[self.bent], np.exp(parameters.bends)
            anchor[which] += self.anchors * self.units[self.bent]
            bend[which] = bends * self.units[self.bent]
            units[self.bent] = bend[which] * self._bent(parameters.bends, slice(0))[2]
        if self.basis is None and not len(self.pairs):
            spread = np.full(inputs, IGNORED)
            spread[self.used] = units * widths
            return InputMap(anchor, bend, None) if len(self.bent) else None, spread
        turn = np.zeros((inputs, self.axes))
        basis = self._shear(parameters.shears) if self.basis is None else self.basis
        turn[self.used] = basis / units[:, None]
        return InputMap(anchor, bend, turn), widths


def plain_frame(X: Array, units: Array, labels: Array, has_trend: bool, is_tuned: bool) -> Frame:
    """One axis for each input whose unit is not zero. Inputs with one label share a width."""
    used, center = np.flatnonzero(units), np.median(X, axis=0)
    groups = np.unique(labels[used] * is_tuned, return_inverse=True)[1]
    points, none = (X - center)[:, used] / units[used], np.empty(0, np.intp)
    return Frame(
        center,
        used,
        units[used],
        None,
        points,
        groups,
        none,
        np.empty(0),
        none.reshape(0, 2),
        has_trend,
        is_tuned,
    )
