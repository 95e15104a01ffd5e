"""A free run, one step at a time."""

import math
from typing import Any

import numpy as np

from .._runtime.types import Array
from ..network.network import Network
from .records import one_step
from .running import DivergenceError
from .steps import Predictor
from .structure import Structure


class Stepper:
    """What `NARX.stepper` returns. It holds the recent past, so give each thread its own."""

    def __init__(self, predictor: Predictor, structure: Structure, u: Array, y: Array) -> None:
        self._predictor, self._structure, self._count = predictor, structure, 0
        self._inputs, self._outputs = structure.channels
        # Row k holds the outputs and then the inputs of k steps ago.
        self._past = np.zeros((structure.max_lag + 1, sum(structure.channels)))
        for columns, values in (slice(self._outputs), y), (slice(self._outputs, None), u):
            recent = values[::-1][: structure.max_lag]
            self._past[1 : 1 + len(recent), columns] = recent
        self._now = self._past[0]
        self._compiled = (
            predictor.stepper(self._past, structure.sources)
            if isinstance(predictor, Network)
            else None
        )
        self._bounds = list(zip(structure.middle.tolist(), structure.reach.tolist(), strict=True))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has a past of its own."""
        y, u = np.split(self._past[:0:-1], [self._outputs], axis=1)
        return Stepper, (self._predictor, self._structure, u, y), {"_count": self._count}

    def _advance(self) -> None:
        x = self._past[tuple(self._structure.sources.T)]
        self._now[: self._outputs] = self._predictor(x[None])[0]
        self._past[1:] = self._past[:-1]

    def _checked(self, u: Any) -> Array:
        if (
            type(u) is np.ndarray
            and u.shape == (self._inputs,)
            and u.dtype.kind == "f"
            and math.isfinite(sum(u.tolist()))
        ):
            return u
        return one_step(u, "u", self._structure.labels[0], self._inputs)

    def step(self, u: Any = None) -> Any:
        """The output at the step whose input is `u`: a number, or one for each channel."""
        if isinstance(u, float) and self._inputs == 1 and math.isfinite(u):
            self._now[-1] = u  # the full checks take far longer than a step
        else:
            self._now[self._outputs :] = self._checked(u)
        (self._compiled or self._advance)()
        values = self._now.tolist()
        for value, (middle, reach) in zip(values, self._bounds):  # noqa: B905, as `strict` is slow
            if not abs(value - middle) <= reach:
                raise DivergenceError(self._count, np.empty(0))
        self._count += 1
        return values[0] if self._structure.scalar else self._now[: self._outputs].copy()
