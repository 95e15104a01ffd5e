"""What a fit is told."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.types import Array
from ..basis.kernels import KernelType
from ..network.circles import Circles
from ..priors.symmetry import Symmetry
from ..selection.problem import Options


@dataclass(frozen=True)
class Settings:
    """An estimator's checked parameters. None stands for "auto".

    `parameters` holds them all as they were given, for the priors to read. With `circles`, the
    `spread`, the `symmetry` and the boundary are those on the circles. `monotonic` has a sign for
    each input, and `limits` is `bounds` as (2, outputs).
    """

    spread: Array | None
    kernel: KernelType | None
    symmetry: Symmetry
    intercept: bool
    linear: bool | None
    noise: float | None
    warp: bool
    robust: bool
    refine: bool | None
    max_candidates: int | None
    device: str
    rng: np.random.Generator
    verbose: bool
    options: Options
    parameters: dict[str, Any]
    circles: Circles | None = None
    monotonic: Array | None = None
    limits: Array | None = None
    classes: int = 0  # for a classifier
    graded: bool = False  # whether each node is judged by its own weighted size alone
