"""What a tuning may choose, and the hypotheses that it starts from."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.types import Array
from ..basis.kernels import KernelType, Matern52
from ..data.sample import STEEP, Sample
from .frames import FEW_AXES, LOOSE, NOISE_BOUNDS, TIGHT, Frame, Parameters, plain_frame
from .hypotheses import Hypothesis, Targets
from .proposals import bends_for, local_scales, output_map_for, principal_frame

_GUESSES = ((0.1, 0.03), (0.4, 0.1), (1.0, 1e-2), (3.0, 1e-4))  # width over √axes, and noise
# The least log noise for labels, which jump: with none, a smooth process would swing wildly.
_LABEL_NOISE = math.log(0.02)
_CLUSTERED = 4  # an input's deviation over its local one, from which both are tried as its unit


class Freedoms(NamedTuple):
    """`kernel`, `spread` and `trend` are None where the data decide, and `noise` (outputs,) where
    it is not known. Inputs with equal `labels` share a width."""

    kernel: KernelType | None
    spread: Array | None
    labels: Array
    trend: bool | None
    map_inputs: bool
    map_targets: bool
    noise: Array | None
    classify: bool


def starts(sample: Sample, scales: Array, free: Freedoms) -> Iterator[list[Hypothesis]]:
    """Groups of rivals. The best of each group goes on to more rows."""
    is_exact = free.noise is not None and not free.noise.any()
    targets = Targets.of(sample, None, None if is_exact else free.noise)
    # The noise is that of a row of weight 1, and its bounds must allow for the other rows.
    light, heavy = np.log(np.quantile(sample.weights, [0.1, 0.9]))
    least = (_LABEL_NOISE if free.classify else NOISE_BOUNDS[0]) + min(light, 0.0)
    bounds = least, least if is_exact else NOISE_BOUNDS[1] + max(heavy, 0.0)
    shifts = [0.0, heavy] if heavy > math.log(STEEP) else [0.0]  # heavy rows may be the usual ones

    def frame_in(units: Array) -> Frame:
        frame = plain_frame(
            sample.X, units, free.labels, free.trend is not False, free.spread is None
        )
        return replace(frame, tie=TIGHT if free.classify else LOOSE)

    def rivals(
        frame: Frame, targets: Targets, guesses: slice, bends: ArrayLike = ()
    ) -> list[Hypothesis]:
        found = []
        for (width, noise), shift in itertools.product(list(_GUESSES)[guesses], shifts):
            start = Parameters(
                bends=np.array(bends),
                shears=np.empty(0),
                widths=np.full(frame.groups.max() + 1, math.log(width * math.sqrt(frame.axes))),
                trend=np.full(int(frame.has_trend), -1.0),
                noise=math.log(noise) + shift,
            )
            found.append(Hypothesis(frame, targets, free.kernel or Matern52, start, bounds))
        return found

    if free.spread is not None:
        yield rivals(frame_in(np.where(scales > 0, free.spread, 0.0)), targets, slice(2, 4))
        return

    local = local_scales(sample.X)
    local = np.array([local[free.labels == label].max() for label in free.labels])
    if (is_clustered := (local > 0) & (_CLUSTERED * local < scales)).any():
        yield rivals(frame_in(np.where(is_clustered, local, scales)), targets, slice(3))

    frame, usual = frame_in(scales), slice(2, 3)
    group = rivals(frame, targets, slice(4) if frame.axes <= FEW_AXES else slice(1, 3))
    bent, bends = frame, np.empty(0)
    if free.map_inputs:
        which, anchors, bends = bends_for(frame.points)
        if len(which):
            bent = replace(frame, bent=which, anchors=anchors)
            group += rivals(bent, targets, usual, bends)
        if (principal := principal_frame(frame)) is not None:
            group += rivals(principal, targets, usual)
    yield group

    if free.map_targets and (mapping := output_map_for(sample.Y)) is not None:
        yield rivals(bent, Targets.of(sample, mapping, None), usual, bends)
