"""Transforms of a sample, under which a stationary process with even noise may suit it better.

They are only proposed here. Held-out error decides whether one is used.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag, svd

from .._runtime.types import Array
from ..data.sample import Sample
from ..data.scales import deviations, reciprocals, standardized
from ..network.maps import InputMap, OutputMap

_SKEWED = 0.5  # a skewness; the exponential distribution's is 2
_HEAVY_TAILED = 10.0  # a kurtosis; the normal distribution's is 3
_BENDS = np.exp(np.linspace(-4.0, 2.0, 13))  # in standard deviations
_MARGIN = 0.5  # past the mapped targets, the way back is straight: a factor of 1.6
_BELOW_LEAST = 30.0  # with a scale so far below the least target, asinh is its logarithm to 3e-4
_MOST_TIED = 0.25  # share of the targets that may equal the least or the greatest
_COLLINEAR = 0.06  # of the largest component: a quarter of them must be smaller than this
_MOST_COMPONENTS = 20
_FEW = 500  # rows that show the shape of a column's distribution


@dataclass(frozen=True, eq=False)
class Transforms:
    """Maps of the `inputs` and the `targets`, and how much of the rest of a sample is believed.

    Weights up to `even_below` are taken to say nothing of the noise, so they all become 1. Heavier
    ones are measured against a tenth of that. Slopes are kept if it `has_slopes`, and the
    boundary's values join the rows if it `has_boundary`.
    """

    inputs: InputMap | None = None
    targets: OutputMap | None = None
    even_below: float | None = None
    has_slopes: bool = False
    has_boundary: bool = True

    def has_maps_of(self, other: "Transforms") -> bool:
        return self.inputs is other.inputs and self.targets is other.targets

    def points(self, X: Array) -> Array:
        return X if self.inputs is None else self.inputs(X)

    def back(self, F: Array) -> Array:
        """Predictions in the user's units, from those of the mapped targets."""
        return F if self.targets is None else self.targets.back(F)

    def slopes_back(self, F: Array) -> Array:
        return np.ones(F.shape) if self.targets is None else self.targets.slopes(F)

    def weights(self, weights: Array) -> Array:
        if self.even_below is None:
            return weights
        return np.where(weights > self.even_below, 10 * weights / self.even_below, 1.0)

    def __call__(self, sample: Sample) -> Sample:
        values, slopes = sample.values, sample.slopes.take(slice(None if self.has_slopes else 0))
        if self.inputs is not None:
            directions = self.inputs.pushed(slopes.directions, slopes.X)
            slopes = slopes._replace(X=self.inputs(slopes.X), directions=directions)
        if self.targets is not None:
            slopes = slopes._replace(Y=slopes.Y * self.targets.rates(sample.Y[slopes.point]))
            values = values._replace(Y=self.targets(values.Y))
        values = values._replace(weights=self.weights(values.weights))
        slopes = slopes._replace(weights=self.weights(slopes.weights))
        return Sample(self.points(sample.X), sample.rows, values, slopes)


def _moments(A: Array) -> tuple[Array, Array]:
    """The skewness and kurtosis along the first axis."""
    A = A - A.mean(axis=0)
    A = A / (np.abs(A).max(axis=0) + 1e-300)
    squares = A * A
    variance = squares.mean(axis=0) + 1e-100
    skewness = (squares * A).mean(axis=0) / variance**1.5
    return skewness, (squares * squares).mean(axis=0) / variance**2


def _normalizing_asinh(A: Array, below_least: float) -> tuple[Array, Array]:
    """For each column, the anchor and the scale with which `asinh((x − anchor) / scale)` is most
    nearly normal. The scale is infinite unless the column is skewed or heavy-tailed. For a
    logarithm, it is the least value divided by `below_least`."""
    ordered, sizes = np.sort(A, axis=0), deviations(A)
    middle, tenth = np.median(A, axis=0), len(A) // 10
    anchors, bends = middle.copy(), np.full(len(sizes), np.inf)
    skewness, kurtosis = _moments(ordered)
    has_levels = np.count_nonzero(np.diff(ordered, axis=0), axis=0) > 3
    is_abnormal = (np.abs(skewness) > _SKEWED) | (kurtosis > _HEAVY_TAILED)
    for k in np.flatnonzero(is_abnormal & has_levels & (sizes > 0)):
        column = ordered[:, k]
        end, inside = column[[0, tenth] if skewness[k] > 0 else [-1, -1 - tenth]]
        # Positive values that span a decade are anchored at 0, for about their logarithm. Others
        # are anchored past the short tail's end, or a query there would meet the steepest part.
        is_positive = 0 < 10 * column[0] < column[-1] and skewness[k] > 0
        choices = np.array([0.0 if is_positive else end - 2 * (inside - end), middle[k]])
        offsets = (column[:: 1 + len(column) // _FEW, None] - choices) / sizes[k]
        skews, peaks = _moments(np.arcsinh(offsets[..., None] / _BENDS))
        # Jarque and Bera's statistic. A two-sided map must be clearly better.
        abnormal = skews**2 + np.maximum(peaks - 3, 0) ** 2 / 4 + [[0.0], [0.5]]
        side, bend = np.unravel_index(abnormal.argmin(), abnormal.shape)
        anchors[k], bends[k] = choices[side], _BENDS[bend] * sizes[k]
        if side == 0:  # a smaller scale is no more like a logarithm, but is a cliff at the anchor
            gap = abs(end - anchors[k])
            is_logarithm = is_positive and (bends[k] < middle[k] or bend == 0)
            bends[k] = gap / below_least if is_logarithm else max(bends[k], gap)
    return anchors, bends


def asinh_inputs(X: Array) -> InputMap | None:
    """None if no column is skewed."""
    anchors, bends = _normalizing_asinh(X, 1.0)
    return InputMap(anchors, bends, None) if np.isfinite(bends).any() else None


def asinh_targets(Y: Array) -> OutputMap | None:
    """None if no column is skewed. No map can spread out a heap of ties, such as zero claims."""
    anchors, bends = _normalizing_asinh(Y, _BELOW_LEAST)
    is_at_an_end = (Y.min(axis=0) == Y) | (Y.max(axis=0) == Y)
    bends[is_at_an_end.sum(axis=0) - 1 > _MOST_TIED * len(Y)] = np.inf
    if not (is_bent := np.isfinite(bends)).any():
        return None
    mapping = replace(OutputMap.shift(anchors * is_bent), bend=bends)
    F = mapping(Y) * is_bent
    low, high = F.min(axis=0, initial=0), F.max(axis=0, initial=0)
    gain = np.where(is_bent, bends, 1.0)
    return replace(mapping, gain=gain, low_limit=low, limit=high).widened(_MARGIN)


def turned(mapping: InputMap | None, middle: Array, turn: Array) -> InputMap:
    """The `mapping`, followed by the linear map `turn` (first axes, new axes). Any further axes,
    which are indicators, are kept as they are.

    With no mapping, inputs are measured from their `middle`, so that they keep their digits.
    """
    kept = len(middle) - len(turn)
    middle, turn = np.pad(middle[: len(turn)], (0, kept)), block_diag(turn, np.eye(kept))
    if mapping is None:
        return InputMap(middle, np.full(len(middle), np.inf), turn)
    return replace(mapping, turn=turn if mapping.turn is None else mapping.turn @ turn)


def _scaled(Z: Array, scales: Array) -> tuple[Array, Array]:
    """The points about their mean, in these `scales`; and the factor on each column."""
    factors = reciprocals(scales)
    return (Z - Z.mean(axis=0)) * factors, factors


def whitening(Z: Array, scales: Array) -> Array | None:
    """For inputs that nearly repeat one another, as a spectrum's do: the turn (inputs, components)
    to their principal components. What tells rows apart may lie in the smallest of them."""
    U, factors = _scaled(Z, scales)
    _, sizes, directions = svd(U, full_matrices=False)
    rank = int(np.count_nonzero(sizes > 1e-7 * sizes[0]))
    count = min(rank, _MOST_COMPONENTS, len(Z) // 5)
    if count < 4 or sizes[3 * (count - 1) // 4] > _COLLINEAR * sizes[0]:
        return None
    return factors[:, None] * directions[:count].T / sizes[:count] * math.sqrt(len(Z))


def active_subspace(gradients: Array, scales: Array) -> tuple[Array, int]:
    """The turn (axes, varying axes) to the eigenvectors of `Σ g gᵀ` over the standardised
    `gradients` g (n, axes), from Constantine's "Active Subspaces" (2015).

    Also returns how many angles it takes to place the directions that hold 1% of that sum or more.
    """
    varying = np.flatnonzero(scales)
    G = gradients[:, varying] * scales[varying]
    sizes, directions = np.linalg.eigh(G.T @ G)
    turn = np.zeros((len(scales), len(varying)))
    turn[varying] = directions[:, ::-1] / scales[varying, None]
    active = int(np.count_nonzero(sizes > 0.01 * sizes.sum()))
    return turn, active * (2 * len(varying) - active - 1) // 2


def row_space(Z: Array, scales: Array, Y: Array) -> tuple[Array, int]:
    """For more inputs than rows: a turn (inputs, axes) to the rows' span, and a few single inputs.

    The first axes are single inputs, which forward selection finds to explain more of `Y` than the
    best of so many would by chance. Their number is returned too. The rest are the principal
    components of the other inputs, which keep the rows' distances.
    """
    U, factors = _scaled(Z, scales)
    left, rest, taken = standardized(Y), U.copy(), []
    for _ in range(len(Z) // 5):
        explained = np.square(rest.T @ left).sum(axis=1) / (np.square(rest).sum(axis=0) + 1e-9)
        best = int(explained.argmax())
        # The risk inflation criterion (Foster and George 1994), with a margin for chance.
        if len(Z) * explained[best] <= (2 * math.log(len(scales)) + 3) * (
            np.square(left).sum() + 1e-9
        ):
            break
        taken.append(best)
        unit = rest[:, best] / np.linalg.norm(rest[:, best])
        left, rest = left - np.outer(unit, unit @ left), rest - np.outer(unit, unit @ rest)
    U[:, taken] = 0.0
    _, sizes, directions = svd(U, full_matrices=False)
    singles = np.arange(len(scales))[:, None] == np.array(taken, np.intp)
    return factors[:, None] * np.hstack([singles, directions[sizes > 1e-7 * sizes[0]].T]), len(
        taken
    )
