"""A model in a control loop: one step at a time, and runs from the present state."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from .._inputs.options import flag
from .._runtime.memory import require_memory
from .._runtime.types import Array
from ..network.network import Network
from .linearizing import jacobians, linearized, slopes_at
from .records import checked_runs, one_step
from .running import DivergenceError, continued
from .steps import Predictor
from .structure import Structure

if TYPE_CHECKING:
    from scipy.signal import StateSpace


class Stepper:
    """What `NARX.stepper` returns. It holds the recent past, so give each thread its own.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.signal import lfilter
    >>> from fastrbf import NARX
    >>> u = np.random.default_rng(0).uniform(-1, 1, 300)
    >>> y = lfilter([0, 1], [1, -0.5], u)
    >>> stepper = NARX(y_lags=[1], u_lags=[1]).fit(u, y).stepper([0.0], [0.0])
    >>> stepper.observe(0.0, 8.0)
    >>> stepper.rollout([0.0, 1.0, 0.0]).round(3)
    array([4., 2., 2.])
    """

    def __init__(self, predictor: Predictor, structure: Structure, past: Array) -> None:
        """`past` is as `Structure.past` gives it."""
        self._predictor, self._structure, self._count = predictor, structure, 0
        self._inputs, self._outputs = structure.channels
        # Row k holds the signals of k steps ago.
        self._past = np.vstack([np.zeros(structure.columns), past[::-1]])
        self._y, self._u = np.split(self._past[0, : sum(structure.channels)], [self._outputs])
        self._was_measured = False  # if so, the blocks' signals are yet to be estimated
        blocks = zip(structure.blocks, structure.block_columns, strict=True)
        self._stages = [block.stepper(self._past, self._outputs, k) for block, k in blocks]
        if isinstance(predictor, Network):
            self._stages.append(predictor.stepper(self._past, structure.sources))
        else:
            self._stages.append(self._advance)
        self._bounds = list(zip(structure.middle.tolist(), structure.reach.tolist(), strict=True))

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has a past of its own."""
        return Stepper, (self._predictor, self._structure, self._recent()), {"_count": self._count}

    def _recent(self) -> Array:
        """The signals from the oldest step, with those of the blocks brought up to date."""
        recent = self._past[:0:-1]
        if self._was_measured:
            y, u, _ = np.hsplit(recent, [self._outputs, self._outputs + self._inputs])
            recent[:], self._was_measured = self._structure.past(u, y), False
        return recent

    def _advance(self) -> None:
        x = self._past[tuple(self._structure.sources.T)]
        self._y[:] = self._predictor(x[None])[0]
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
            self._u[0] = u  # the full checks take far longer than a step
        else:
            self._u[:] = self._checked(u)
        if self._was_measured:
            self._recent()
        for stage in self._stages:
            stage()
        values = self._y.tolist()
        for value, (middle, reach) in zip(values, self._bounds):  # noqa: B905, as `strict` is slow
            if not abs(value - middle) <= reach:
                raise DivergenceError(self._count, np.empty(0))
        self._count += 1
        return values[0] if self._structure.scalar else self._y.copy()

    def observe(self, u: Any, y: Any) -> None:
        """Take one step whose output `y` was measured, in the place of a call to `step`.

        An output that is NaN was not measured, and its prediction stands in for it.
        """
        u = self._checked(u)
        y = one_step(y, "y", self._structure.labels[1], self._outputs, gaps=True)
        if (is_gap := np.isnan(y)).all():
            self.step(u)
            return
        if is_gap.any():
            y = np.where(is_gap, self.rollout(u[None] if self._inputs else 1)[0], y)
        self._u[:], self._y[:] = u, y
        self._past[1:] = self._past[:-1]
        self._count += 1
        self._was_measured = bool(self._structure.blocks)

    def rollout(self, U: Any, return_jacobian: bool = False) -> Any:
        """Free runs from the present state, which stays as it is.

        Parameters
        ----------
        U : array
            The inputs of one run, (steps,) or (steps, inputs), or a batch of those on a leading
            axis. With no input, it is the number of steps.
        return_jacobian : bool

        Returns
        -------
        runs : array
            Shaped as those of `NARX.simulate`, with any batch in front. A run that diverges is
            infinite from there on.
        jacobian : array
            The derivatives of each run by its inputs, (batch, steps, outputs, steps, inputs). It
            lacks the axis of the batch if `U` does, and any axis of a single channel.
        """
        structure, recent = self._structure, self._recent()
        U, is_batch = checked_runs(U, structure.labels[0], self._inputs)
        signals = structure.extended(np.broadcast_to(recent, (len(U), *recent.shape)), U)
        X, Y = continued(self._predictor, structure, signals)
        is_lost = np.logical_or.accumulate(~structure.is_within_reach(Y), axis=1)
        Y[is_lost], X[is_lost], which = np.inf, 0.0, slice(None) if is_batch else 0
        runs = (Y[..., 0] if structure.scalar else Y)[which]
        if not flag(return_jacobian, "return_jacobian"):
            return runs
        require_memory(8 * Y.size * U[0].size, "The Jacobian of `U`", "Pass fewer runs or steps.")
        J = jacobians(slopes_at(self._predictor, structure, X, signals), structure)
        J[is_lost] = np.nan
        return runs, J.squeeze(tuple(axis for axis in (2, 4) if J.shape[axis] == 1))[which]

    def linearize(self, u: Any = None) -> "StateSpace":
        """How small departures behave at the next step, if its input is `u`.

        The state is as in `NARX.linearize`, and the stepper stays as it is.
        """
        signals = self._structure.extended(self._recent(), self._checked(u)[None])
        return linearized(self._predictor, self._structure, signals)
