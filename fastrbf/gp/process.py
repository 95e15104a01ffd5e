"""A Gaussian process, and the observations that it explains.

An observation is `v f(z) + u · ∇f(z) + noise`. A value has v = 1 and u = 0, and a slope has v = 0.
In units of the signal's variance, which is estimated apart, f has the covariance

    φ(‖z − z′‖² / 2 spread²) + 1 + trend · (1 + t(z) · t(z′)),

where t(z) is z standardised. Under a symmetry, φ is summed with its signs over the images of z.
The constant grows with the trend, or a steep trend would be pinned to the targets' mean, which
knows the row that is held out. The formulas are those of Rasmussen and Williams,
"Gaussian Processes for Machine Learning" (2006), chapters 2 and 5 and section 9.4.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._runtime.factorizations import JITTER
from .._runtime.types import Array
from ..basis.kernels import KernelType
from ..data.sample import Sample
from ..data.scales import input_scales
from ..priors.symmetry import Symmetry

_NO_CATEGORIES = np.empty(0, np.intp)


def largest_of_tied(sizes: Array, ties: Array) -> Array:
    """For each axis, the largest of the `sizes` of those that have its number in `ties`."""
    largest = np.zeros(len(sizes))
    np.maximum.at(largest, ties, sizes)
    return largest[ties]


@dataclass(frozen=True, eq=False)
class Space:
    """Where a process lives, and the sizes of things there.

    Attributes
    ----------
    symmetry : Symmetry
    has_constant : bool
    middle, scales : (axes,) array
        Of the inputs. An input that never varies has the scale 0.
    ties : (axes,) array
        A number for each axis. Axes with the same number share a width.
    level, units : (outputs,) array
        The prior mean of the targets, and their size about it.
    outputs : array
        The numbers of the outputs that differ from their prior mean.
    categories : array
        The last so many axes are indicators, and this gives the category of each, counted from 0.
    """

    symmetry: Symmetry
    has_constant: bool
    middle: Array
    scales: Array
    ties: Array
    level: Array
    units: Array
    outputs: Array
    categories: Array

    @classmethod
    def of(
        cls,
        sample: Sample,
        symmetry: Symmetry,
        intercept: bool,
        ties: Array,
        categories: Array = _NO_CATEGORIES,
    ) -> "Space":
        """For a sample that holds one image of each point. The indicators of one category are tied,
        whatever their `ties`."""
        X, numbers = sample.locations, len(ties) - len(categories)
        ties = np.append(ties[:numbers], numbers + categories)
        has_constant = intercept and bool((symmetry.element_signs > 0).all())
        middle = symmetry.fixed_point(X.mean(axis=0)) if has_constant else symmetry.origin
        scales, slopes = input_scales(X), sample.slopes
        scales[numbers:] *= math.sqrt(2)  # two levels differ in two indicators
        # An input that is constant still matters if there are slopes along it.
        scales = np.where(scales > 0, scales, np.abs(slopes.directions).max(axis=0, initial=0))
        if len(sample) == 1:  # nothing gives a scale, but the error bars need one
            scales = np.where(scales > 0, scales, np.maximum(np.abs(sample.X[0]), 1.0))
        scales = largest_of_tied(scales, ties)
        level = sample.level * has_constant
        units = np.hypot(sample.deviations, sample.level - level)
        units = np.where(units > 0, units, np.abs(slopes.Y).max(axis=0, initial=0))
        outputs = np.flatnonzero(units)
        units = np.where(units > 0, units, np.abs(level) + (level == 0))
        return cls(symmetry, has_constant, middle, scales, ties, level, units, outputs, categories)

    @cached_property
    def varying(self) -> Array:
        """The numbers of the axes that have a scale."""
        return np.flatnonzero(self.scales)

    @property
    def numeric_axes(self) -> int:
        """How many axes come before the indicators."""
        return len(self.scales) - len(self.categories)

    @cached_property
    def dimension(self) -> int:
        """How many of the axes vary. All the indicators of a category count as one."""
        categories = set(self.categories[self.scales[self.numeric_axes :] > 0])
        return int(np.count_nonzero(self.scales[: self.numeric_axes])) + len(categories)

    @property
    def width_count(self) -> int:
        """How many different widths those axes can have."""
        return len(set(self.ties[self.varying]))

    def standardized(self, offsets: Array) -> Array:
        """t(z), from `z − middle` (n, axes): the part that has the symmetry, at about unit size."""
        sizes = self.scales[self.varying] * math.sqrt(self.dimension)
        return self.symmetry.projected(offsets)[:, self.varying] / sizes


@dataclass(frozen=True, eq=False)
class Process:
    """The hyperparameters. A `kernel` of None leaves a linear model: ridge regression.

    `trend`, `noise` and `slope_noise` are variances, as shares of the signal's. An observation of
    weight w has `1 / w` of its kind's noise.
    """

    space: Space
    kernel: KernelType | None
    spread: Array
    trend: float
    noise: float
    slope_noise: float = 1.0

    @cached_property
    def affine_deviations(self) -> Array:
        """The prior's, for the constant and for each entry of t, as a column."""
        variances = np.full((1 + len(self.space.varying), 1), self.trend)
        variances[0] = self.space.has_constant * (1 + self.trend)
        return np.sqrt(variances)

    @property
    def slope_weight(self) -> float:
        """How much a slope counts in least squares, beside a value."""
        return (self.noise + JITTER) / (self.slope_noise + JITTER)


@dataclass(frozen=True, eq=False)
class Observations:
    """A sample as one list: the mean value at each of its `points`, and then its slopes.

    `Z` and `directions` are (n, axes), and `features` (n, varying axes) is t observed likewise.
    The targets `Y` (n, outputs) are measured from the prior mean, in the space's units.
    """

    points: int
    Z: Array
    directions: Array
    features: Array
    Y: Array
    weights: Array

    @classmethod
    def of(cls, sample: Sample, space: Space) -> "Observations":
        slopes = sample.slopes
        return cls(
            points=len(sample),
            Z=np.vstack([sample.X, slopes.X]),
            directions=np.vstack([np.zeros(sample.X.shape), slopes.directions]),
            features=space.standardized(np.vstack([sample.X - space.middle, slopes.directions])),
            Y=np.vstack([sample.Y - space.level, slopes.Y]) / space.units,
            weights=np.append(sample.weights, slopes.weights),
        )

    @classmethod
    def of_points(cls, Z: Array) -> "Observations":
        """Values, with no more than a kernel needs."""
        return cls(len(Z), Z, np.zeros(Z.shape), Z[:, :0], Z[:, :0], np.ones(len(Z)))

    @classmethod
    def at(cls, Z: Array, space: Space) -> "Observations":
        """Values that are to be predicted."""
        return replace(cls.of_points(Z), features=space.standardized(Z - space.middle))

    def take(self, which: Array) -> "Observations":
        """Only these, given in ascending order."""
        arrays = self.Z, self.directions, self.features, self.Y, self.weights
        return Observations(int(which.searchsorted(self.points)), *(a[which] for a in arrays))

    @cached_property
    def is_value(self) -> Array:
        return np.arange(len(self.Z)) < self.points

    @property
    def has_slopes(self) -> bool:
        return len(self.Z) > self.points

    def noise(self, process: Process) -> Array:
        """The variance of each one's noise."""
        return np.where(self.is_value, process.noise, process.slope_noise) / self.weights

    @cached_property
    def coordinates(self) -> Array:
        """`Z` as (axes, n)."""
        return np.ascontiguousarray(self.Z.T)

    @cached_property
    def affine(self) -> Array:
        """The constant and then the `features`, (1 + varying axes, n)."""
        return np.ascontiguousarray(np.vstack([self.is_value, self.features.T]))

    def affine_terms(self, process: Process) -> Array:
        """T (1 + varying axes, n), for which the constant and the trend have covariance `TᵀT`."""
        return self.affine * process.affine_deviations
