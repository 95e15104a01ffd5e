"""The hyperparameters that are most probable, given some blocks of a sample."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._runtime.types import Array
from ..basis.kernels import KernelType
from ..data.scales import IGNORED, standardized
from .likelihood import Block, Likelihood
from .newton import Evaluation, minimize
from .process import Process, Space
from .tying import tying_prior

NO_NOISE = 1e-14  # as a share of the signal's variance; it is below the jitter
_NOISES = NO_NOISE, 1e6
_WIDTHS = 1e-7, 1e4  # in scales of the input
_TRENDS = 1e-6, 1e6
_WEAK = 0.05  # the precision of a normal prior on a logarithm, which decides what the data cannot
_SCATTER = 0.8  # of the log widths about their mean
_GAP = 50  # times the median gap: more than any among 1e15 uniform values
_FAINT = 5.0  # a faint ripple's noise and trend start at this multiple of its own variance
_ROWS_FOR_FAINT = 2000  # fewer could not show such a ripple
_MOST_EVALUATIONS, _ENOUGH = 25, 0.7  # the search stops once a step promises so few nats
_MANY = 50  # observations; fewer have so flat a likelihood that the search must go on for less


class Tuned(NamedTuple):
    """`freedom` is how many of the hyperparameters the data determined."""

    process: Process
    freedom: float


def usual_spread(space: Space) -> Array:
    """The widths at which two random points are about one width apart."""
    return np.where(space.scales > 0, space.scales * math.sqrt(space.dimension), IGNORED)


def excess_width(process: Process) -> float:
    """How many times the usual width the narrowest one is, or 1 if it is no wider than that."""
    ratios = (process.spread / usual_spread(process.space))[process.space.varying]
    return max(float(ratios.min()), 1.0) if len(ratios) else 1.0


def first_guess(space: Space, kernel: KernelType | None, has_trend: bool) -> Process:
    return Process(space, kernel, usual_spread(space), 0.3 * has_trend, 0.01, 0.01)


@dataclass(frozen=True, eq=False)
class Objective:
    """The negative log posterior of the hyperparameters of processes like `start`.

    Its vector holds a log width, over the usual one, for each set of tied axes; and then the logs
    of the trend, the noise and the slopes' noise.

    Attributes
    ----------
    start : Process
        Gives whatever is not tuned.
    blocks : list of Block
    has_free_widths : bool
    noises : pair of float
        The least and the greatest noise.
    known_noise : float or None
        The noise's variance in the space's units, if the user has given it.
    """

    start: Process
    blocks: list[Block]
    has_free_widths: bool = True
    noises: tuple[float, float] = _NOISES
    known_noise: float | None = None

    @cached_property
    def _is_free(self) -> Array:
        """A mask of the axes whose widths are tuned."""
        has_widths = self.has_free_widths and self.start.kernel is not None
        return (self.start.space.scales > 0) & has_widths

    @cached_property
    def _ties(self) -> Array:
        """(axes + 3, parameters): which of the likelihood's parameters each of these moves."""
        space, is_free = self.start.space, self._is_free
        widths = (space.ties[:, None] == np.unique(space.ties[is_free])) & is_free[:, None]
        ties = np.zeros(np.add(widths.shape, 3))
        ties[:-3, :-3], ties[-3:, -3:] = widths, np.eye(3)
        return ties

    @cached_property
    def _usual_spread(self) -> Array:
        return usual_spread(self.start.space)

    def vector_of(self, process: Process) -> Array:
        widths = process.spread / usual_spread(process.space)
        logs = np.log([*widths, process.trend or 1.0, process.noise, process.slope_noise])
        return logs @ self._ties / self._ties.sum(axis=0)

    def process_at(self, vector: Array) -> Process:
        start, values = self.start, np.exp(self._ties @ vector)
        spread = np.where(self._is_free, values[:-3] * self._usual_spread, start.spread)
        trend, noise, slope_noise = values[-3:].tolist()
        return Process(
            start.space, start.kernel, spread, trend * (start.trend > 0), noise, slope_noise
        )

    @cached_property
    def bounds(self) -> Array:
        """(parameters, 2). A parameter that has no effect is held at 1."""
        trends = _TRENDS if self.start.trend else (1.0, 1.0)
        has_slopes = any(block.seen.has_slopes for block in self.blocks)
        widths = [_WIDTHS] * (self._ties.shape[1] - 3)
        slope_noises = _NOISES if has_slopes else (1.0, 1.0)
        if has_slopes and not any(b.seen.Y[b.seen.is_value].any() for b in self.blocks):
            # The slopes of a level set would all pass for noise, were it not held to a small share.
            slope_noises = (
                NO_NOISE,
                0.01 * np.square(self.start.space.scales / self.start.spread).max(),
            )
        return np.log([*widths, trends, self.noises, slope_noises])

    @cached_property
    def _weak(self) -> Array:
        """The precisions of a weak normal prior, as a matrix. There is none on the noises."""
        return np.diag(np.append(np.full(len(self.bounds) - 2, _WEAK), [0.0, 0.0]))

    def prior(self, vector: Array) -> tuple[float, Array, Array]:
        """The negative log prior, its gradient, and a positive stand-in for its Hessian."""
        gradient, hessian = self._weak @ vector, self._weak.copy()
        loss = gradient @ vector / 2
        if count := len(vector) - 3:
            tying, first, second = tying_prior(vector[:count], _SCATTER)
            loss += tying
            gradient[:count] += first
            hessian[:count, :count] += second
        return float(loss), gradient, hessian

    def at(self, vector: Array) -> Evaluation:
        likelihood = Likelihood(self.process_at(vector), self.blocks, self.known_noise)
        loss, gradient, hessian = self.prior(vector)

        def derivatives() -> tuple[Array, Array]:
            first, second = likelihood.derivatives()
            return first @ self._ties + gradient, self._ties.T @ second @ self._ties + hessian

        return Evaluation(vector, loss + likelihood.loss, derivatives)

    def minimum(self, starts: list[Process]) -> Tuned:
        """By Newton's method, from the best of the `starts`."""
        if not len(self.start.space.outputs):  # constant targets favour no process
            return Tuned(starts[0], 0.0)
        enough = _ENOUGH + (len(self.blocks) - 1) / 2  # each block adds its own chance to the loss
        enough *= min(sum(len(block.seen.Y) for block in self.blocks) / _MANY, 1.0) ** 2
        vectors = list(map(self.vector_of, starts))
        found = minimize(self.at, vectors, self.bounds, _MOST_EVALUATIONS, enough)
        # The effective number of parameters (MacKay 1992): the data's share of the curvature.
        hessian = np.nan_to_num(found.hessian) + 1e-6 * np.eye(len(self.bounds))
        of_data = hessian - self.prior(found.parameters)[2] - 1e-6 * np.eye(len(self.bounds))
        freedom = float(np.clip(np.trace(np.linalg.solve(hessian, of_data)), 0, len(hessian)))
        return Tuned(self.process_at(found.parameters), freedom)


def _dependence(Z: Array, Y: Array) -> Array:
    """For each axis, its squared correlations with the targets, summed with those of the two's
    distances from their means. A bowl or an interaction shows only in those."""

    def features(A: Array) -> Array:
        A = standardized(A)
        return np.stack([A, standardized(np.abs(A))])

    return np.square(features(Z).mT[:, None] @ features(Y)).sum(axis=(0, 1, 3))


def finer_starts(process: Process, Z: Array, Y: Array) -> Iterator[Process]:
    """Processes with narrower widths, down to the spacing of the points `Z` with targets `Y`.

    Detail that is finer than the widths looks like noise, beyond a plateau of the likelihood that
    Newton's method cannot cross. It is looked for along all the axes together, along the narrowest,
    and along the two that follow the targets most closely.
    """
    space, usual = process.space, usual_spread(process.space)
    if not len(varying := space.varying[space.varying < space.numeric_axes]):
        return
    noisy = replace(process, noise=max(process.noise, 0.1))
    focuses = [(varying, usual)]
    if len(varying) > 1:
        focuses.append((varying[np.argsort((process.spread / usual)[varying])[:1]], process.spread))
    if len(varying) > 2:
        following = np.argsort(-_dependence(Z[:, varying], Y))[:2]
        focuses.append((varying[following], np.maximum(process.spread, 3 * usual)))
    for axes, others in focuses:
        width = 1.0
        while width > len(Z) ** (-1 / len(axes)):
            spread = others.copy()
            spread[axes] = width * math.sqrt(len(axes)) * space.scales[axes]
            yield replace(noisy, spread=spread)
            if len(axes) == 1 and len(Z) >= _ROWS_FOR_FAINT:
                trend = _FAINT if process.trend else 0.0
                yield replace(process, spread=spread, noise=_FAINT, trend=trend)
            width /= 4
    yield from cluster_starts(noisy, Z)


def cluster_starts(process: Process, Z: Array) -> Iterator[Process]:
    """Ever narrower processes, if the points `Z` lie in clusters with a scale of their own."""
    axes, usual = process.space.dimension, usual_spread(process.space)
    local = np.minimum(usual, local_scales(Z) * math.sqrt(axes))
    local[process.space.numeric_axes :] = 0.0  # levels are no clusters
    if (is_clustered := (local > 0) & (4 * local < usual)).any():
        finest = _GAP * len(Z) ** (1 / axes)  # closed gaps may still be most of that scale
        for factor in 4 ** np.arange(math.log(finest, 4)):
            yield replace(process, spread=np.where(is_clustered, local / factor, usual))


def local_scales(X: Array) -> Array:
    """Each column's standard deviation once the gaps between its clusters are closed."""
    scales = np.zeros(X.shape[1])
    for k, gaps in enumerate(np.diff(np.sort(X, axis=0), axis=0).T):
        if gaps.any():
            unit = np.median(gaps[gaps > 0])
            scales[k] = np.cumsum(np.minimum(gaps / unit, _GAP)).std() * unit
    return scales
