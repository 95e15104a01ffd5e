"""A hypothesis is one way to explain a sample: a frame, a map of the targets and a kernel."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import svd

from .._runtime.types import Array
from ..basis.kernels import KernelType
from ..data.sample import Sample
from ..gp import Likelihood
from ..network.maps import OutputMap
from .frames import FEW_AXES, LOOSE, Frame, Parameters
from .newton import Evaluation, minimize
from .proposals import blocks_of

BLOCK = 400  # rows whose covariance is factorised together
_NEIGHBORHOOD = 320  # and those of each block, where there are several
_DETAIL = (0.04, 0.01, 0.0025)  # widths over √axes that only many rows can tell from noise
_MOST_OUTPUTS = 24  # beyond this, their principal components stand for them


@dataclass(frozen=True, eq=False)
class Targets:
    """A sample with its varying outputs mapped, centred, and divided by `units`.

    `log_slopes` (n,) is the log of that change's Jacobian, which makes likelihoods comparable.
    `known_noise` is the noise's variance in the new units, if the user has given it.
    """

    sample: Sample
    mapping: OutputMap | None
    units: Array
    log_slopes: Array
    known_noise: float | None
    level: Array
    components: Array | None

    def restored(self, Y: Array) -> Array:
        """Standardised values as mapped ones."""
        return (Y if self.components is None else Y @ self.components) * self.units + self.level

    @classmethod
    def of(cls, sample: Sample, mapping: OutputMap | None, noise: Array | None) -> "Targets":
        slopes = np.ones(sample.Y.shape)
        if mapping is not None:
            slopes = 1 / np.hypot(mapping.bend, sample.Y - mapping.anchor)
            slopes[:, np.isinf(mapping.bend)] = 1.0
            sample = replace(sample, Y=mapping(sample.Y), scatter=sample.scatter * slopes**2)
        units = sample.deviations if noise is None else noise
        Y, scatter = (sample.Y - sample.level) / units, sample.scatter / units**2
        directions = None
        if Y.shape[1] > _MOST_OUTPUTS and not scatter.any():
            directions = svd(Y[:2000], full_matrices=False)[2][:_MOST_OUTPUTS]
            Y, scatter = Y @ directions.T, scatter[:, : len(directions)]
        log_slopes = np.log(slopes / units).mean(axis=1) * Y.shape[1] * (1 + sample.repeats)
        return cls(
            replace(sample, Y=Y, scatter=scatter),
            mapping,
            units,
            log_slopes,
            None if noise is None else 1.0,
            sample.level,
            directions,
        )


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """`loss` is that of the last rows on which it was judged, and `freedom` the number of
    parameters that those rows determined. `noise_bounds` are those of the log noise."""

    frame: Frame
    targets: Targets
    kernel: KernelType
    parameters: Parameters
    noise_bounds: tuple[float, float]
    loss: float = math.inf
    freedom: float = 0.0

    @property
    def is_exact(self) -> bool:
        return self.noise_bounds[0] == self.noise_bounds[1]

    def likelihood(self, blocks: list[Array], parameters: Parameters | None = None) -> Likelihood:
        parameters = parameters or self.parameters
        rows, known = np.concatenate(blocks), self.targets.known_noise
        geometry, sample = self.frame.geometry(parameters, rows), self.targets.sample[rows]
        noise, level = math.exp(parameters.noise), float(self.frame.is_tuned)
        return Likelihood(
            self.kernel, geometry, sample, list(map(len, blocks)), noise, level, known
        )

    def evaluated(self, blocks: list[Array], vector: Array) -> Evaluation:
        parameters = self.frame.split(vector)
        likelihood, (loss, gradient, hessian) = (
            self.likelihood(blocks, parameters),
            self.frame.prior(parameters),
        )
        loss += likelihood.loss - self.targets.log_slopes[np.concatenate(blocks)].sum()

        def derivatives() -> tuple[Array, Array]:
            first, second = self.frame.gathered(*likelihood.derivatives())
            return first + gradient, second + hessian

        return Evaluation(vector, loss, derivatives)

    def judged(self, blocks: list[Array], **changes: Any) -> "Hypothesis":
        """With these changes to its parameters, and its loss there."""
        parameters = self.parameters._replace(**changes)
        return replace(
            self, parameters=parameters, loss=self.evaluated(blocks, parameters.vector()).loss
        )

    def improved(self, blocks: list[Array], evaluations: int, enough: float = 0.2) -> "Hypothesis":
        bounds = self.frame.bounds()
        bounds[-1] = self.noise_bounds
        if len(self.frame.pairs):  # a bend would move the sheared axes too
            bounds[: len(self.frame.bent)] = self.parameters.bends[:, None]
        found = minimize(
            partial(self.evaluated, blocks), self.parameters.vector(), bounds, evaluations, enough
        )
        parameters = self.frame.split(found.parameters)
        hessian = np.nan_to_num(found.hessian) + 1e-6 * np.eye(len(bounds))
        freedom = len(bounds) - np.trace(np.linalg.solve(hessian, self.frame.prior(parameters)[2]))
        return replace(
            self,
            parameters=parameters,
            loss=found.loss,
            freedom=float(np.clip(freedom, 0, len(bounds))),
        )

    def loo_errors(self, rows: Array) -> tuple[Array, Array]:
        """Within one block: the errors in `targets`' units, and the share of each row's variance
        that is noise."""
        (block,) = self.likelihood([rows]).blocks
        errors, variances = block.errors(np.empty(0, np.intp))
        return errors, block.variances / variances

    def blocks(self, most: int) -> list[Array]:
        """At most this many blocks of neighbours, spread over the sample and as dense as it is.

        Those that hold the sample's first rows come first, as the rare rows are among them.
        """
        blocks = blocks_of(self.frame.geometry(self.parameters, slice(None)).Z, _NEIGHBORHOOD)
        return sorted(blocks, key=lambda rows: rows[0])[:most]


def best(hypotheses: Iterable[Hypothesis]) -> Hypothesis:
    return min(hypotheses, key=lambda hypothesis: hypothesis.loss)


def finer(found: Hypothesis, blocks: list[Array]) -> Hypothesis:
    """More rows can show detail that looked like noise, beyond a plateau of the likelihood.

    It is looked for along all of a few axes, and along those that matter most of many.
    """
    frame, widths, noise = found.frame, found.parameters.widths, found.parameters.noise
    trials, some_noise = [found.judged(blocks)], math.log(0.1)
    if noise < math.log(1e-3):
        return trials[0]
    if frame.axes <= FEW_AXES:
        for width in _DETAIL:
            narrow = np.full(len(widths), math.log(width * math.sqrt(frame.axes)))
            trials.append(found.judged(blocks, widths=narrow, noise=some_noise))
    if 1 < len(widths) == frame.axes and frame.tie == LOOSE:
        points, Y = frame.points[:2000], found.targets.sample.Y[:2000]
        covariances = (points - points.mean(axis=0)).T @ Y
        explained = np.square(covariances).sum(axis=1) / points.var(axis=0).clip(1e-100)
        ignored = np.maximum(widths, math.log(3 * math.sqrt(frame.axes)))
        probes = (np.argsort(widths)[:1], widths), (np.argsort(-explained)[:2], ignored)
        for (axes, others), width in itertools.product(probes, (0.0, -2.0)):
            narrow = others.copy()
            narrow[axes] = np.minimum(widths[axes] - 1, width)
            trials.append(found.judged(blocks, widths=narrow, noise=max(noise, some_noise)))
    return best(trials)
