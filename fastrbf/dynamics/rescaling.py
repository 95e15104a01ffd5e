"""A change of the outputs' gains and offsets, which is how a plant most often drifts.

A model follows it exactly if its nodes move with the outputs. Changing only the weights would need
large ones that cancel, and could make its runs unstable.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._runtime.types import Array
from ..data.scales import IGNORED
from ..model.model import Model
from .block import Block
from .steps import WHOLE, Steps
from .structure import Structure

_STEP = 1e-4  # of a gain's logarithm or an output's range, for differences
_RIDGE = 0.003  # for each step; a plant at rest cannot tell its gain from its offset
_MOST_CHANGE = 1.0  # of a gain's logarithm or in an output's range, for which differences hold


class Rescaling(NamedTuple):
    """Each output y becomes `gains · y + offsets`. Both are (outputs,)."""

    gains: Array
    offsets: Array

    @classmethod
    def by(cls, changes: Array, structure: Structure) -> "Rescaling":
        """`changes` (2, outputs) are the logarithms of the gains, and the shifts of the outputs'
        middles in their ranges. Without that second row, zero stays where it is."""
        gains = np.exp(changes[0])
        if len(changes) == 1:
            return cls(gains, 0 * gains)
        return cls(gains, (1 - gains) * structure.middle + changes[1] * structure.extent)

    def _of_regressors(self, structure: Structure) -> tuple[Array, Array]:
        fed, rest = structure.feedback[:, 1], (0, structure.width - len(structure.feedback))
        return np.pad(self.gains[fed], rest, constant_values=1), np.pad(self.offsets[fed], rest)

    def undone(self, steps: Steps) -> Steps:
        """As they would have been without it."""
        gains, offsets = self._of_regressors(steps.structure)
        X, Y = (steps.X - offsets) / gains, (steps.Y - self.offsets) / self.gains
        return replace(steps, X=X, Y=Y)

    def of_structure(self, structure: Structure) -> Structure:
        def of_block(block: Block) -> Block:
            if (old := block.encoder) is None:
                return block
            gain, offset = self.gains[old.output], self.offsets[old.output]
            middle, inverse = gain * old.middle + offset, old.inverse.stretched(gain)
            return replace(block, encoder=replace(old, middle=middle, inverse=inverse))

        middle, reach = self.gains * structure.middle + self.offsets, self.gains * structure.reach
        blocks = tuple(map(of_block, structure.blocks))
        return replace(structure, middle=middle, reach=reach, blocks=blocks)

    def of_model(self, model: Model, structure: Structure) -> Model:
        """Each term has the same value at the new regressors as it had at the old."""
        gains, offsets = self._of_regressors(structure)

        def stretched(widths: Array) -> Array:
            return np.where(widths < IGNORED, gains * widths, widths)

        old, power = model.terms.plain, model.error_bars.power
        plain = replace(
            old,
            affine=old.affine / np.append(1.0, gains),
            middle=gains * old.middle + offsets,
            centers=gains * old.centers + offsets,
            spread=stretched(old.spread),
            widths=None if old.widths is None else stretched(old.widths),
        )
        terms = model.terms.around(plain)
        power = replace(
            power, points=gains * power.points + offsets, spread=stretched(power.spread)
        )
        bars = replace(model.error_bars, nodes=terms, power=power)
        weights = self.gains[:, None] * model.weights
        weights[:, 0] += self.offsets
        return replace(model, terms=terms, error_bars=bars).with_weights(weights)


def likely_changes(model: Model, steps: Steps, weights: Array) -> Array:
    """As `Rescaling.by` takes them, for which the model's run would best follow the `steps`.

    It is one step of Gauss-Newton, with these `weights` (steps,) on the errors. A model with no
    constant term is odd, and keeps its zero.
    """
    structure, has_constant = steps.structure, bool(model.terms.plain.affine[:, 0].any())
    shape = 1 + has_constant, model.outputs
    roots = np.sqrt(weights / weights.sum())[:, None] / np.maximum(structure.extent, 1e-300)

    def errors(changes: Array) -> Array:
        rescaling = Rescaling.by(changes.reshape(shape), structure)
        misses = rescaling.gains * rescaling.undone(steps).run(model.network, WHOLE)[1]
        return np.nan_to_num(misses * roots, posinf=0, neginf=0).ravel()

    moves = np.eye(shape[0] * shape[1])
    now = errors(0 * moves[0])
    slopes = np.array([now - errors(_STEP * move) for move in moves]) / _STEP
    changes = np.linalg.solve(slopes @ slopes.T + _RIDGE * moves, slopes @ now)
    changes = np.clip(changes, -_MOST_CHANGE, _MOST_CHANGE)
    return changes.reshape(shape) * (np.linalg.norm(errors(changes)) < np.linalg.norm(now))
