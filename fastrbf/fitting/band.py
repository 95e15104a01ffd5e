"""A band about a quick model, which says how far off a target lies before any fit is made."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from .._runtime.types import Array
from ..data.sample import Sample
from ..gp.posterior import exact_posterior
from ..gp.process import Process
from ..gp.transforms import Transforms
from ..network.network import Network
from .outliers import neighbors

_POINTS = 1500  # of the model, which is then made in a few hundredths of a second


@dataclass(frozen=True, eq=False)
class Band:
    """It reaches `limits` (outputs,) to each side of the `mean`, a model of the targets under
    the `transforms`. Its methods take samples that have one value at each point.

    Within the `radius` (inputs,) of any of the `centers`, it reaches the `wide_limits`.
    """

    transforms: Transforms
    mean: Network
    limits: Array
    centers: Array | None = None
    radius: Array | float = 1.0
    wide_limits: Array | float = np.inf

    @classmethod
    def of(
        cls, transforms: Transforms, process: Process, sample: Sample, rng: np.random.Generator
    ) -> "Band":
        """With no width, about the `process` given some of the `sample`."""
        few = transforms(sample.take(sample.some(_POINTS, rng))).without_slopes()
        mean = exact_posterior(process, few, np.arange(0), rng).mean
        return cls(transforms, mean, np.zeros(len(process.space.units)))

    def widened_around(self, X: Array, rows: Array, limits: Array) -> "Band":
        """With these `limits` about some `rows` of `X`, as far out as their neighbours lie."""
        if not len(rows):
            return self
        radius = np.median(np.abs(X[neighbors(X, rows)] - X[rows, None]).max(axis=1), axis=0)
        radius = np.maximum(radius, 1e-9 * np.abs(X).max(axis=0) + 1e-300)
        return replace(self, centers=X[rows], radius=radius, wide_limits=limits)

    def _limits_at(self, X: Array) -> Array:
        if self.centers is None:
            return self.limits
        tree, margin = KDTree(self.centers / self.radius), 2 * self.radius
        # A radius can be tiny, so a far row would overflow.
        X = X.clip(self.centers.min(axis=0) - margin, self.centers.max(axis=0) + margin)
        # The next level of a discrete input lies at the radius, and is outside however it rounds.
        gaps = tree.query(X / self.radius, p=np.inf, distance_upper_bound=1 - 1e-6)[0]
        return np.where(np.isfinite(gaps)[:, None], self.wide_limits, self.limits)

    def middle(self, rows: Sample) -> Array:
        return self.transforms.back(self.mean(self.transforms.points(rows.X)))

    def distances(self, rows: Sample) -> Array:
        return np.abs(rows.values.Y - self.middle(rows))

    def winsorized(self, rows: Sample, typical: float) -> Sample:
        """With each target outside the band moved to its edge, as in Huber's (1964) estimator.
        The band is wider for a row that has less than the `typical` weight."""
        _, Y, weights = rows.values
        middle = self.middle(rows)
        reach = self._limits_at(rows.X) / np.sqrt(np.clip(weights / typical, 1e-100, 1.0))[:, None]
        Y = np.clip(Y, middle - reach, middle + reach)
        return replace(rows, values=rows.values._replace(Y=Y))
