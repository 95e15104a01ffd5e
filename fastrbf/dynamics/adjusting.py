"""What an update may change of a fitted system, and how its runs change with that.

An output's parameters are the weights of the terms that it has, and then those of its own blocks:
for each, its filter's `a`, its filter's taps that are not 0, and its curve's weights.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._runtime.types import Array
from ..model.model import Model
from .block import Block
from .curve import Curve
from .judging import JUDGED_STEPS
from .steps import Record, Steps, filled
from .structure import Structure
from .transfer import stable_radius
from .weights import Fit, Terms, radius_of, stabilized

# A change in a parameter costs as much as an error of this share of the deviation that it adds to
# the output. A curve gives way first, or a sudden gain could leave it with too small an input.
_LINEAR_STIFFNESS, _CURVE_STIFFNESS = 0.3, 0.1
_NODE_STIFFNESS = 1.0  # a network's node counts by its peak, as it may add much where few steps lie
_LEAST_STIFFNESS = 1e-6  # of the most that it adds; this only decides between twin columns


@dataclass(frozen=True, eq=False)
class Adjustable:
    """Output k has the terms `used[k]` of the `model`."""

    model: Model
    structure: Structure
    used: tuple[Array, ...]

    @cached_property
    def _block_regressors(self) -> list[Array]:
        sources = self.structure.sources[:, 1]
        return [np.flatnonzero(sources == column) for column in self.structure.block_columns]

    @cached_property
    def _owners(self) -> list[int]:
        """The one output that each block drives."""
        affine = self.model.terms.plain.affine[:, 1:]
        takes = np.array([affine[used[used < len(affine)]].any(axis=0) for used in self.used])
        return [int(takes[:, own].any(axis=1).argmax()) for own in self._block_regressors]

    def _blocks_of(self, output: int) -> dict[int, Block]:
        each = enumerate(zip(self.structure.blocks, self._owners, strict=True))
        return {j: block for j, (block, owner) in each if owner == output}

    def _curve(self, block: Block) -> Curve:
        return block.curve.folded() if self.structure.known.is_odd else block.curve

    def _sizes(self, block: Block) -> tuple[int, int, int]:
        """The numbers of its parameters: in its filter's `a`, in its taps and in its curve."""
        taps = int(np.count_nonzero(block.filter.b))
        return len(block.filter.a), taps, len(self._curve(block).weights)

    def values(self, output: int) -> Array:
        parts = [self.model.weights[output, self.used[output]]]
        for block in self._blocks_of(output).values():
            a, b = block.filter.a, block.filter.b
            parts += [a, b[b != 0], self._curve(block).weights]
        return np.concatenate(parts)

    def stiffnesses(self, output: int, records: list[Record], steps: Steps) -> Array:
        """The roots of a ridge on changes to the parameters, for these `steps` of the `records`."""
        slopes = self.slopes(output, records, steps.times[steps.complete], steps.X[steps.complete])
        shares = [_LINEAR_STIFFNESS] * len(self.used[output])
        for block in self._blocks_of(output).values():
            poles, taps, heights = self._sizes(block)
            shares += [_LINEAR_STIFFNESS] * (poles + taps) + [_CURVE_STIFFNESS] * heights
        roots = shares * slopes.std(axis=0)
        nodes = np.flatnonzero(self.used[output] >= len(self.model.terms.plain.affine))
        roots[nodes] = _NODE_STIFFNESS
        return roots + _LEAST_STIFFNESS * np.abs(slopes).max(axis=0) + 1e-100

    def with_values(self, every: list[Array]) -> "Adjustable":
        """One array for each output. The filters are kept stable."""
        weights, blocks = self.model.weights.copy(), list(self.structure.blocks)
        for output, (used, values) in enumerate(zip(self.used, every, strict=True)):
            weights[output, used], rest = np.split(values, [len(used)])
            for j, block in self._blocks_of(output).items():
                curve, b = self._curve(block), block.filter.b.copy()
                a, b[b != 0], heights, rest = np.split(rest, np.cumsum(self._sizes(block)))
                own = block.filter.with_parameters(np.append(a, b), stable_radius(JUDGED_STEPS))
                blocks[j] = replace(block, filter=own, curve=curve.with_weights(heights).unfolded())
        structure = replace(self.structure, blocks=tuple(blocks))
        return Adjustable(self.model.with_weights(weights), structure, self.used)

    def _fit(self) -> Fit:
        model, ones = self.model, np.ones(self.model.outputs)
        terms = Terms(model.terms, ones, model.network)
        return Fit(terms, model.weights, model.error_bars.factor, 0.0, ones)

    @property
    def radius(self) -> float:
        """Of the affine part's poles."""
        return radius_of(self._fit(), self.structure)

    def within(self, radius: float) -> "Adjustable":
        weights = stabilized(self._fit(), self.structure, radius).weights
        return replace(self, model=self.model.with_weights(weights))

    def _block_slopes(self, j: int, records: list[Record]) -> Array:
        """Of block j's v by its parameters, as (times, parameters) on the records' clock."""
        structure, first = self.structure, self.structure.max_lag
        block, column = structure.blocks[j], structure.block_columns[j]
        parts, curve = [], self._curve(block)
        for u, y in (map(filled, record) for record in records):
            z = structure.extended(structure.past(u[:first], y[:first]), u[first:])[:, column + 1]
            taps = block.filter.tap_slopes((u - block.middle).T)[block.filter.b.ravel() != 0]
            inner = np.vstack([block.filter.pole_slopes(z), taps])
            own = np.vstack([curve.slopes(z) * inner, curve.terms(z)])
            parts.append(np.pad(np.nan_to_num(own.T), [(0, 1), (0, 0)]))
        return np.vstack(parts)

    def slopes(self, output: int, records: list[Record], times: Array, X: Array) -> Array:
        """Of the `output` by its parameters, (steps, parameters), with its own past held fixed.

        `X` are the regressors at these `times` of the `records`.
        """
        network = self.model.network
        gains = network.output_slopes(network.unmapped()(X))[:, [output]]
        parts = [self.model.terms.at(X)(self.used[output]).T * gains]
        for j, block in self._blocks_of(output).items():
            weights = network.affine_part()[1][output, self._block_regressors[j]]
            own = self._block_slopes(j, records)[np.subtract.outer(times, block.lags).astype(int)]
            parts.append(weights @ own * gains)
        return np.hstack(parts)
