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
_BOX_MARGIN = 0.25  # of its side; six random rows span all but about so much of their region


@dataclass(frozen=True, eq=False)
class Band:
    """It reaches `limits` (outputs,) to each side of the `mean`, a model of the targets under
    the `transforms`. Its methods take samples that have one value at each point.

    Inside the `box` (2, inputs), if there is one, it reaches the `box_limits`.
    """

    transforms: Transforms
    mean: Network
    limits: Array
    box: Array | None = None
    box_limits: Array | float = np.inf

    @classmethod
    def of(
        cls, transforms: Transforms, process: Process, sample: Sample, rng: np.random.Generator
    ) -> "Band":
        """With no width, about the `process` given some of the `sample`."""
        few = transforms(sample.take(sample.some(_POINTS, rng))).without_slopes()
        mean = exact_posterior(process, few, np.arange(0), rng).mean
        return cls(transforms, mean, np.zeros(len(process.space.units)))

    def widened_around(self, X: Array, limits: Array) -> "Band":
        """With these `limits` in a box that holds the rows `X`, and a little more."""
        if not len(X):
            return self
        margin = _BOX_MARGIN * np.ptp(X, axis=0)
        box = np.array([X.min(axis=0) - margin, X.max(axis=0) + margin])
        return replace(self, box=box, box_limits=np.maximum(self.limits, limits))

    def _limits_at(self, X: Array) -> Array:
        if self.box is None:
            return self.limits
        is_inside = (X.clip(*self.box) == X).all(axis=1, keepdims=True)
        return np.where(is_inside, self.box_limits, self.limits)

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
