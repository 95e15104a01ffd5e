"""How a variance changes from place to place, as a sparse additive model of its logarithm."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from .._runtime.types import Array

_QUANTILES = np.linspace(0, 1, 5)
# Noise may follow the prediction most steeply in a peak or a trough that few rows are in.
_UPPER = np.array([0.0, 0.8, 0.93, 0.98, 1.0])
_OF_PREDICTION = _QUANTILES, _UPPER, 1 - _UPPER[::-1]
_MOST_CURVES = 5
_FEWEST_ROWS = 20  # a curve's chi-squared score cannot exceed their number, and needs about 15
# Penalties on a curve's steps, in rows' worth of weight: for a trend in noisy squares, and for a
# curve that may jump.
_STIFF, _FLEXIBLE = 3.0, 1e-3
_LARGE = 0.1  # squares above this share of the second largest mark where a peak may be
_MOST_FEATURES = 200  # more could not be told from chance


@dataclass(frozen=True, eq=False)
class Profile:
    """For output o, `exp(Σ interp(feature[features[c]], knots[c], logs[c]))` over the curves c
    with `outputs[c] == o`. The features are the inputs, and last that output's prediction."""

    outputs: Array
    features: Array
    knots: Array
    logs: Array

    @classmethod
    def flat(cls) -> "Profile":
        return cls(*np.empty((2, 0), np.intp), *np.empty((2, 0, len(_QUANTILES))))

    def __call__(self, X: Array, F: Array) -> Array:
        """(n, outputs), at inputs `X` where the predictions are `F`."""
        out = np.zeros(F.shape)
        for o, k, knots, logs in zip(
            self.outputs, self.features, self.knots, self.logs, strict=True
        ):
            out[:, o] += np.interp(X[:, k] if k < X.shape[1] else F[:, o], knots, logs)
        return np.exp(out)

    def of_outputs(self, outputs: Array) -> "Profile":
        curves, places = np.nonzero(self.outputs[:, None] == outputs)
        return Profile(places, self.features[curves], self.knots[curves], self.logs[curves])

    def capped(self, most: Array) -> "Profile":
        """With no curve above the `most` (outputs,)."""
        return replace(self, logs=np.minimum(self.logs, np.log(most[self.outputs, None])))

    @classmethod
    def fitted(cls, X: Array, F: Array, squares: Array, floor: float) -> "Profile":
        """To `squares` (n, outputs), by adding the best curve for as long as chance cannot explain
        it.

        Squares below `floor` times their typical value count as that, or their logs would be wild.
        """
        curves = []
        if len(X) >= _FEWEST_ROWS:
            inputs, stiffness = X.T[:_MOST_FEATURES], _STIFF if floor else _FLEXIBLE
            shared = [_Hats.on(k, x, _QUANTILES, stiffness) for k, x in enumerate(inputs)]
            ranks = stats.rankdata(inputs, "min", axis=1) - 1
            for o in np.flatnonzero(np.ptp(squares, axis=0) > 0):
                hats = [_Hats.on(X.shape[1], F[:, o], q, stiffness) for q in _OF_PREDICTION]
                is_large = squares[:, o] >= _LARGE * np.partition(squares[:, o], -2)[-2]
                for k, own in enumerate(np.sort(ranks[:, is_large], axis=1)):
                    quantiles = _around(own, len(X))
                    if quantiles[0] >= 0 and quantiles[-2] < 1:  # else it is no peak
                        hats.append(_Hats.on(k, inputs[k], quantiles, _FLEXIBLE))
                hats += shared
                for k, logs in _curves(hats, squares[:, o], floor):
                    curves.append((o, hats[k].feature, hats[k].knots, logs))
        return cls(*map(np.array, zip(*curves, strict=True))) if curves else cls.flat()


class _Hats(NamedTuple):
    """The piecewise linear `basis` (knots, n) on some `knots` of a feature. Squared steps between
    the values at those are penalised with this `stiffness`."""

    feature: int
    knots: Array
    basis: Array
    stiffness: float

    @classmethod
    def on(cls, feature: int, x: Array, quantiles: Array, stiffness: float) -> "_Hats":
        knots = np.interp(quantiles * (len(x) - 1), np.arange(len(x)), np.sort(x))
        basis = np.array([np.interp(x, knots, unit) for unit in np.eye(len(knots))])
        return cls(feature, knots, basis, stiffness)


def _around(ranks: Array, count: int) -> Array:
    """Quantiles that close in on most of these sorted `ranks` among `count`, which are those of the
    largest errors, as beside a jump. The outer two are as far out again as the inner are apart."""
    low, high = ranks[len(ranks) // 10], ranks[-1 - len(ranks) // 10]
    reach = max(high - low, 1)
    return np.array([low - reach, low, high, high + reach, count - 1]) / (count - 1)


def _curves(hats: list[_Hats], squares: Array, floor: float) -> list[tuple[int, Array]]:
    """Stagewise regression of the log squares. Each curve comes with its place among the `hats`."""
    bases = np.array([each.basis for each in hats])
    steps = np.diff(np.eye(bases.shape[1]), axis=0)
    penalties = np.multiply.outer([each.stiffness for each in hats], steps.T @ steps)
    grams = bases @ bases.transpose(0, 2, 1) + penalties
    threshold = special.chdtri(bases.shape[1] - 1, 0.02 / len(bases))
    found: dict[int, Array] = {}
    for _ in range(3 * _MOST_CURVES):
        logs = np.log(squares + floor * np.median(squares) + 1e-300)
        logs -= logs.mean()
        moments = bases @ logs
        coefficients = np.linalg.solve(grams, moments[..., None])[..., 0]
        scores = (coefficients * moments).sum(axis=1) / (logs.var() + 1e-12)
        scores[list(found)] *= 4  # a curve that is in needs no more proof
        if not scores[k := int(scores.argmax())] > threshold or (
            len(found) == _MOST_CURVES and k not in found
        ):
            break
        found[k] = found.get(k, 0.0) + coefficients[k]
        squares = squares / np.exp(coefficients[k] @ bases[k])
    return list(found.items())
