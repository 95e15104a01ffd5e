"""The first stage: draw the rows that a fit holds in memory, and merge their repeats."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._inputs.rounding import first_twins, precision_of, twin_radius
from .._runtime.memory import require_memory
from .._runtime.types import Array
from ..basis.kernels import Gaussian
from ..data.rows import Drawn, Rows
from ..data.sample import Observations, Sample, grouped, input_scales, merged
from ..network.maps import InputMap, OutputMap
from ..priors.bounds import require_within
from ..priors.known import Prior, known_values, read_priors
from ..priors.monotonic import require_ordered
from ..priors.symmetry import Symmetry
from .sanity import reach_of, refuse_outside, refuse_wild_inputs
from .settings import Settings

_EVERY_ROW = 4096  # by default, every point is a candidate up to this many
_POOL = 2000  # and above it, this many are
_MOVING_POOL = 1400  # or this many, if they need only teach nodes that will move
_MOST_SAMPLED = 2**15
CALIBRATION_ROWS = 2000  # they place the 95% quantile of the errors to about 3%


class Maps(NamedTuple):
    inputs: InputMap | None = None
    targets: OutputMap | None = None

    def applied(self, drawn: Drawn) -> Drawn:
        X = drawn.X if self.inputs is None else self.inputs(drawn.X)
        return drawn._replace(X=X, Y=drawn.Y if self.targets is None else self.targets(drawn.Y))


NO_MAPS = Maps()


@dataclass(frozen=True, eq=False)
class Data:
    """The training rows, and the sample of them.

    `drawn` is the rows in memory, and `observation` each one's place in `seen`. The sample is
    made from their images under `maps`. Its targets are divided by `magnitudes` (outputs,), and its
    weights by `typical`. `folded` is the sample with one image of each point. If the fit is
    `streamed`, it has only `candidates` of the points as centres, and reads all the rows again.
    """

    rows: Rows
    drawn: Drawn
    observation: Array
    sample: Sample
    seen: Observations
    folded: Sample
    magnitudes: Array
    typical: float
    input_scales: Array
    priors: list[Prior]
    is_whole: bool
    streamed: bool
    candidates: int
    maps: Maps = NO_MAPS

    @property
    def targets(self) -> Array:
        """The sample's, in the user's units."""
        return self.sample.Y * self.magnitudes


def folded(sample: Sample, symmetry: Symmetry) -> Sample:
    """With each point moved to the one image that stands for its orbit."""
    X, signs = symmetry.fold(sample.X, symmetry.fold_scale(sample.X))
    return replace(sample, X=X, Y=sample.Y * signs[:, None])


def _keys(X: Array, precision: float, settings: Settings) -> tuple[Array, Array]:
    """A point that each row shares with its twins, and the sign that its target takes there."""
    symmetry, signs, radius = settings.symmetry, np.ones(len(X)), twin_radius(X, precision)
    if symmetry.order > 1 and (settings.spread is None or settings.options.alpha is None):
        # A row's mirror image is its twin, and would mislead the tuning as a repeat does.
        X, signs = symmetry.fold(X, symmetry.fold_scale(X))
        radius += 1e-14 * np.abs(symmetry.origin)
        radius = np.abs(symmetry.elements).max(axis=0) @ radius
    return X[first_twins(X, radius)], signs


def draw(rows: Rows, settings: Settings) -> tuple[Drawn, bool]:
    """The rows to hold in memory, and whether they are all that have weight."""
    limit = settings.max_candidates or (_MOST_SAMPLED if settings.noise == 0 else _EVERY_ROW)
    if settings.spread is None and settings.max_candidates is None:
        return rows.draw(_MOST_SAMPLED, settings.rng)
    return rows.draw(
        max(2 * limit, CALIBRATION_ROWS, min(len(rows) // 8, _MOST_SAMPLED)), settings.rng
    )


def sampled(rows: Rows, drawn: Drawn, is_whole: bool, settings: Settings) -> Data:
    symmetry, limit = (
        settings.symmetry,
        settings.max_candidates or (_MOST_SAMPLED if settings.noise == 0 else _EVERY_ROW),
    )
    X, Y, weights, numbers = drawn
    refuse_wild_inputs(X, numbers)
    if (box := reach_of(X, settings.kernel or Gaussian)) is not None:
        refuse_outside(drawn, box)
    priors = read_priors(settings.parameters, symmetry, X, Y)
    known = known_values(priors)
    if known is not None and settings.limits is not None:
        require_within(settings.limits, known)
    if known is not None and settings.monotonic is not None:
        require_ordered(settings.monotonic, known)

    # Targets are fitted near unit size, so that squares stay finite. A power of two is exact.
    peaks = np.abs(Y if known is None else np.vstack([Y, known.values])).max(axis=0)
    if rows.gradients is not None:
        changes = np.abs(rows.gradients[numbers]) * np.ptp(X, axis=0)[: rows.X.shape[1]]
        peaks = np.fmax(peaks, np.fmax.reduce(changes, axis=(0, 2)))
    magnitudes = np.ldexp(1.0, np.frexp(peaks)[1] - 1)
    keys, signs = _keys(X, precision_of(rows.X), settings)
    sample, seen, typical, observation = merged(X, Y / magnitudes, weights, numbers, keys, signs)

    streamed = not is_whole or len(sample) > limit
    pool = _MOVING_POOL if settings.refine is not False and is_whole else _POOL
    candidates = min(settings.max_candidates or pool if streamed else limit, len(sample))
    require_memory(
        (48.0 if streamed else 8.0) * candidates**2,
        f"A fit with {candidates:,} candidates",
        "Lower `max_candidates`.",
    )
    one_image = folded(sample, symmetry)
    points = one_image.X if known is None else np.concatenate([one_image.X, known.points])
    return Data(
        rows=rows,
        drawn=drawn,
        observation=observation,
        sample=sample,
        seen=seen,
        folded=one_image,
        magnitudes=magnitudes,
        typical=typical,
        input_scales=input_scales(points, symmetry.tied_inputs()),
        priors=priors,
        is_whole=is_whole,
        streamed=streamed,
        candidates=candidates,
    )


def mapped(data: Data, maps: Maps, symmetry: Symmetry) -> Data:
    """The same sample, through the maps."""
    X, seen, magnitudes = data.sample.X, data.seen, data.magnitudes
    if maps.inputs is not None:
        X = maps.inputs(X)
    if maps.targets is not None:
        Y, magnitudes = (
            maps.targets(seen.Y * magnitudes),
            np.where(np.isinf(maps.targets.bend), magnitudes, 1.0),
        )
        seen = seen._replace(Y=Y / magnitudes)
    sample = grouped(X, data.sample.rows, seen)
    one_image = folded(sample, symmetry)
    return replace(
        data, sample=sample, seen=seen, folded=one_image, magnitudes=magnitudes, maps=maps
    )
