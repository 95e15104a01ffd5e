"""The marginal likelihood of a sample's values and slopes, and its derivatives."""

import math
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from .._runtime.threads import each
from .._runtime.types import Array
from ..data.sample import Sample
from .covariance import width_derivatives
from .dense import sensitivity
from .process import Observations, Process, Space
from .system import System

_PROBES = 4  # outputs from which the curvature is estimated; the gradient uses them all


class Block(NamedTuple):
    """Some observations, of the outputs that vary. `repeats` counts the further values at their
    points, and `scatter` is those values' weighted sum of squares about the points' means."""

    seen: Observations
    repeats: int
    scatter: float

    @classmethod
    def of(cls, sample: Sample, space: Space) -> "Block":
        seen, (point, Y, weights) = Observations.of(sample, space), sample.values
        scatter = weights @ np.square((Y - sample.Y[point]) / space.units)
        seen = replace(seen, Y=seen.Y[:, space.outputs])
        return cls(seen, len(point) - len(sample), float(scatter.sum()))


def _derivatives(system: System, signal: float) -> tuple[Array, Array]:
    """With `a = C⁻¹y` and `W = Σ (C⁻¹ − a aᵀ / signal)` over the outputs: `tr(W ∂C)` and the matrix
    `Σ aᵀ ∂C C⁻¹ ∂C a`.

    Their order is that of `Likelihood.derivatives`, after a first entry for the log signal, by
    which ∂C is C itself.
    """
    process, seen, outputs = system.process, system.seen, len(system.weights)
    A, Y, root = system.weights, seen.Y.T, system.inverse_root
    W = sensitivity(root, A, signal)
    traces = np.zeros(len(process.spread) + 4)
    traces[0] = A.size - np.vdot(A, Y) / signal
    if outputs > _PROBES:  # random sums of the outputs, with the same expected squares
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, outputs)) / _PROBES**0.5
        A, Y = signs @ A, signs @ Y

    products = np.zeros((len(A), len(traces), A.shape[1]))  # ∂C a
    products[:, 0] = Y
    if process.kernel is not None:
        traces[1:-3], products[:, 1:-3] = width_derivatives(
            process.kernel, process.spread, seen, process.space.symmetry, W, A
        )
    if process.trend:
        T = math.sqrt(process.trend) * seen.affine[int(not process.space.has_constant) :]
        along = system.weights @ T.T
        traces[-3] = outputs * np.square(T @ root.T).sum() - np.vdot(along, along) / signal
        products[:, -3] = A @ T.T @ T
    noise, values, slopes = seen.noise(process), slice(seen.points), slice(seen.points, None)
    for place, kind in (-2, values), (-1, slopes):
        traces[place] = noise[kind] @ W.diagonal()[kind]
        products[:, place, kind] = noise[kind] * A[:, kind]
    whitened = products @ root.T
    return traces, (whitened @ whitened.mT).sum(axis=0)


class Likelihood:
    """The negative log marginal likelihood, as `loss`.

    For k outputs and N numbers it is `½ (yᵀC⁻¹y / s² + N log s² + k log |C|)`, with the scatter of
    repeated points added in. The `signal`'s variance s² is profiled out, unless `known_noise`, the
    noise's own variance, fixes it. The `blocks` are taken to be independent. Blocks of neighbours
    see all the fine detail, at a cost linear in the rows.
    """

    def __init__(self, process: Process, blocks: list[Block], known_noise: float | None) -> None:
        size = len(blocks[0].seen.Z)
        self.cost = size**2 * (process.space.symmetry.order + size / 200)  # nanoseconds a block
        self.systems: list[System] = each(lambda b: System(process, b.seen), blocks, self.cost)
        outputs, repeats = blocks[0].seen.Y.shape[1], sum(block.repeats for block in blocks)
        self._repeats = outputs * repeats
        count = self._repeats + sum(block.seen.Y.size for block in blocks)
        self._within = sum(block.scatter for block in blocks) / process.noise
        fit = self._within + sum(np.vdot(s.weights.T, s.seen.Y) for s in self.systems)
        self._is_profiled = known_noise is None
        self.signal = fit / count if known_noise is None else known_noise / process.noise
        logdet = sum(system.logdet for system in self.systems) + repeats * math.log(process.noise)
        self.loss = math.inf
        if fit > 0 and math.isfinite(logdet):
            quadratic = fit / self.signal + count * math.log(self.signal)
            self.loss = (quadratic + outputs * logdet) / 2

    def derivatives(self) -> tuple[Array, Array]:
        """By the logs of the widths, the trend, the noise and the slopes' noise: the gradient, and
        in place of the Hessian the "average information" (Gilmour, Thompson and Cullis 1995)."""
        parts = each(lambda system: _derivatives(system, self.signal), self.systems, 3 * self.cost)
        traces, information = (reduce(np.add, part) for part in zip(*parts, strict=True))
        if self._repeats:
            both = [0, -2]  # the scatter's variance is the signal times the noise
            traces[both] += self._repeats - self._within / self.signal
            information[np.ix_(both, both)] += self._within
        if self._is_profiled:  # the Schur complement
            information -= information[0, :, None] * information[0] / information[0, 0]
        else:  # more noise in the ratio is less signal
            traces[-2] -= traces[0]
            information[-2] -= information[0]
            information[:, -2] -= information[:, 0]
        return traces[1:] / 2, information[1:, 1:] / self.signal / 2
