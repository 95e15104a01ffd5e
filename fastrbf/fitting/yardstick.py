"""The one measure by which explanations of the data are compared: held-out loss, in the user's
own units and weights."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._runtime.types import Array
from ..data.sample import Values
from ..data.scales import deviations, limited
from ..gp.system import HeldOut
from ..network.maps import OutputMap
from .probabilities import Labels, Softmax, as_logits, fitted_softmax

MOST_DOUBT = 0.3  # nats: the benefit of the doubt never costs more than a third in the error
_ROUNDING = 1e-18  # of the variance; smaller errors count as equal
# At this held-out error in mapped targets, the way back goes one unit further before it is
# straight.
_TRUSTED_ERROR = 0.01


def optimism(freedom: float, rows: int, is_for_classes: bool) -> float:
    """How much larger a loss will be on new rows, after so many parameters were tuned on the `rows`
    that were then held out one by one: a nat for each, as in Akaike's criterion. Labels are far
    from the normal variables that the likelihood takes them for, so for them it is half as much
    again."""
    return (1.5 if is_for_classes else 1.0) * freedom / rows


class Score(NamedTuple):
    """The `loss` of some predictions, in nats for each value.

    `influences` (n,) is how much each value adds to that, to first order and less the mean. For
    regression the loss `is_logarithm` of a root mean square.
    """

    loss: float
    influences: Array
    is_logarithm: bool = False

    def averaged_with(self, other: "Score") -> "Score":
        influences = (self.influences + other.influences) / 2
        return self._replace(loss=(self.loss + other.loss) / 2, influences=influences)

    def standard_error(self, other: "Score") -> float:
        """Of the difference between the two losses, which are on the same values.

        For mean squares M₁ and M₂ it is that of `M₁ − M₂`, over `M₁ + M₂`. So, as in a paired
        test, a row that both miss alike casts no doubt on which is better. `1 ± tilt` is each mean
        square over the mean of the two. Several outputs share one tilt, which leaves more doubt.
        """
        tilt = math.tanh(self.loss - other.loss) if self.is_logarithm else 0.0
        return float(np.linalg.norm((1 + tilt) * self.influences - (1 - tilt) * other.influences))


@dataclass(frozen=True, eq=False)
class Yardstick:
    """Judges predictions of the `values`, which are labels of ±1 if it `is_for_classes`.

    A classifier `has_offsets` if its scores may be scaled and shifted. Where the values were drawn
    with unequal chances, each counts in proportion to its entry of `factors`.
    """

    values: Values
    is_for_classes: bool
    has_offsets: bool
    factors: Array | float = 1.0

    @cached_property
    def votes(self) -> Array:
        return limited(self.values.weights) * self.factors

    @cached_property
    def shares(self) -> Array:
        return self.votes / float(self.votes.sum())

    @cached_property
    def _labels(self) -> Labels:
        return Labels.of(self.values.Y, self.votes, self.factors * np.ones(len(self.votes)))

    def __call__(self, predictions: Array) -> Score:
        """For classes the loss is the log loss. Otherwise it is the log of the root mean squared
        error, over the targets' deviation, as a mean over the outputs."""
        Y, shares = self.values.Y, self.shares
        if not np.isfinite(predictions).all():
            return Score(np.inf, 0 * shares)
        if self.is_for_classes:
            softmax, is_own = self.softmax(predictions), Y @ as_logits(Y) > 0
            loss = softmax.loss / self._labels.dilution
            parts = -shares * softmax.log_probabilities(predictions)[is_own] / self._labels.dilution
        else:
            squares = self._squares(predictions)
            unexplained = squares.sum(axis=0) + _ROUNDING
            loss = float(np.log(unexplained).mean()) / 2
            parts = (squares / unexplained).mean(axis=1) / 2
        return Score(loss, parts - shares * parts.sum(), not self.is_for_classes)

    def softmax(self, predictions: Array) -> Softmax:
        return fitted_softmax(self._labels, predictions, self.has_offsets)

    @cached_property
    def _sizes(self) -> tuple[Array, Array]:
        """Each output's deviation, and the most that an error counts as."""
        Y = self.values.Y
        sizes = deviations(Y, self.votes)
        sizes = np.where(sizes > 0, sizes, np.abs(Y[0]) + (Y[0] == 0))
        return sizes, 2 * np.maximum(np.ptp(Y, axis=0), sizes)

    def _squares(self, predictions: Array) -> Array:
        """Each value's part (n, outputs) in 1 − R².

        An error counts as at most twice the targets' range. Otherwise one row with a far input,
        which any trend would miss, could outweigh all the rest.
        """
        sizes, most = self._sizes
        errors = np.minimum(np.abs(self.values.Y - predictions), most)
        return np.square(errors / sizes) * self.shares[:, None]

    def r2(self, predictions: Array, optimism: float = 0.0) -> float:
        """R², once the `optimism` is added to the loss. For classes it is McFadden's, which
        compares log losses. One value has none, as nothing is left to predict it from."""
        if len(predictions) == 1:
            return math.nan
        if self.is_for_classes:
            return 1 - (self(predictions).loss + optimism) / self(0 * predictions).loss
        return 1 - float(self._squares(predictions).sum(axis=0).mean()) * math.exp(2 * optimism)

    def relative_gain(self, errors: Array, others: Array, mapping: OutputMap) -> float:
        """By how many nats the `errors` (n, outputs) are smaller than the `others`, when each is
        scaled as the `mapping` scales it there. Under a logarithm, these are relative errors."""
        rates = mapping.rates(self.values.Y - errors)
        own, other = (self.shares @ np.square(e * rates) + _ROUNDING for e in (errors, others))
        return float(np.log(other / own).mean()) / 2

    def in_user_units(
        self, held_out: HeldOut, mapping: OutputMap | None
    ) -> tuple[Array, OutputMap | None]:
        """The held-out predictions of a model of the mapped targets, and the `mapping` with the
        gain that leaves that model's mean unbiased."""
        Y, (errors, eta) = self.values.Y, held_out
        if mapping is None:
            return Y - errors, None
        # The more exactly the map suits the targets, the further beyond them it can be trusted.
        typical = np.sqrt(np.mean(np.square(errors), axis=0))
        mapping = mapping.widened(_TRUSTED_ERROR / np.fmax(typical, _TRUSTED_ERROR / 3))
        mapping = mapping.unbiased(mapping(Y) - errors * eta[:, None], Y, self.votes)
        return mapping.back(mapping(Y) - errors), mapping
