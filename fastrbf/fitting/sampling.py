"""The first stage: draw the rows that a fit holds in memory, and merge their repeats."""

from dataclasses import dataclass, replace

import numpy as np

from .._inputs.rounding import first_twins, precision_of, twin_radius
from .._runtime.memory import require_memory
from .._runtime.types import Array
from ..data.rows import Rows
from ..data.sample import Observations, Sample, input_scales, merged
from ..priors.known import Prior, known_values, read_priors
from ..priors.symmetry import Symmetry
from .sanity import refuse_wild_inputs
from .settings import Settings

_EVERY_ROW = 4096  # by default, every point is a candidate up to this many
_POOL = 2000  # and above it, this many are
_MOST_SAMPLED = 2**15
CALIBRATION_ROWS = 2000  # they place the 95% quantile of the errors to about 3%


@dataclass(frozen=True, eq=False)
class Data:
    """The training rows, and the sample of them.

    The sample's targets are divided by `magnitudes` (outputs,), and its weights by `typical`.
    `folded` is the sample with one image of each point. If the fit is `streamed`, it has only
    `candidates` of the points as centres, and reads all the rows again.
    """

    rows: Rows
    sample: Sample
    seen: Observations
    folded: Sample
    magnitudes: Array
    typical: float
    input_scales: Array
    priors: list[Prior]
    streamed: bool
    candidates: int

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


def sampled(rows: Rows, settings: Settings) -> Data:
    symmetry, limit = settings.symmetry, settings.max_candidates or _EVERY_ROW
    count = max(2 * limit, CALIBRATION_ROWS, min(len(rows) // 8, _MOST_SAMPLED))
    (X, Y, weights), numbers, is_whole = rows.draw(count, settings.rng)
    refuse_wild_inputs(X, numbers)
    priors = read_priors(settings.parameters, symmetry, X, Y)
    known = known_values(priors)

    # Targets are fitted near unit size, so that squares stay finite. A power of two is exact.
    peaks = np.abs(Y if known is None else np.vstack([Y, known.values])).max(axis=0)
    magnitudes = np.ldexp(1.0, np.frexp(peaks)[1] - 1)
    keys, signs = _keys(X, precision_of(rows.X), settings)
    sample, seen, typical = merged(X, Y / magnitudes, weights, numbers, keys, signs)

    streamed = not is_whole or len(sample) > limit
    candidates = min(settings.max_candidates or _POOL if streamed else limit, len(sample))
    require_memory(
        (48.0 if streamed else 8.0) * candidates**2,
        f"A fit with {candidates:,} candidates",
        "Lower `max_candidates`.",
    )
    one_image = folded(sample, symmetry)
    points = one_image.X if known is None else np.concatenate([one_image.X, known.points])
    scales = input_scales(points, symmetry.tied_inputs())
    return Data(
        rows, sample, seen, one_image, magnitudes, typical, scales, priors, streamed, candidates
    )
