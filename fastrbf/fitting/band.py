"""A band about a quick model, which says how far off a target lies before any fit is made."""

from dataclasses import dataclass, replace

import numpy as np

from .._runtime.types import Array
from ..data.sample import Sample
from ..gp.posterior import exact_posterior
from ..gp.process import Process
from ..gp.transforms import Transforms
from ..network.network import Network

_POINTS = 1500  # of the model, which is then made in a few hundredths of a second


@dataclass(frozen=True, eq=False)
class Band:
    """It reaches `limits` (outputs,) to each side of the `mean`, which lies between the
    `transforms`. Its methods take samples that have one value at each point."""

    transforms: Transforms
    mean: Network
    limits: Array

    @classmethod
    def of(
        cls, transforms: Transforms, process: Process, sample: Sample, rng: np.random.Generator
    ) -> "Band":
        """With no width, about the `process` given some of the `sample`."""
        few = transforms(sample.take(sample.some(_POINTS, rng))).without_slopes()
        mean = exact_posterior(process, few, np.arange(0), rng).mean
        return cls(transforms, mean, np.zeros(len(process.space.units)))

    def middle(self, rows: Sample) -> Array:
        return self.transforms.back(self.mean(self.transforms.points(rows.X)))

    def distances(self, rows: Sample) -> Array:
        return np.abs(rows.values.Y - self.middle(rows))

    def winsorized(self, rows: Sample, typical: float) -> Sample:
        """With each target outside the band moved to its edge, as in Huber's (1964) estimator.
        The band is wider for a row that has less than the `typical` weight."""
        _, Y, weights = rows.values
        middle = self.middle(rows)
        reach = np.outer(np.clip(weights / typical, 1e-100, 1.0) ** -0.5, self.limits)
        Y = np.clip(Y, middle - reach, middle + reach)
        return replace(rows, values=rows.values._replace(Y=Y))
