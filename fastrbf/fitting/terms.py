"""A model's terms and their weights, and the `Selection` that describes them."""

from dataclasses import dataclass, replace

import numpy as np

from .._runtime.types import Array
from ..basis.centers import scale_of
from ..data.neighbors import nearest
from ..data.sample import Sample
from ..network.network import Network
from ..network.nodes import PlainNodes
from ..selection.result import Selection
from .dictionary import Dictionary


@dataclass(frozen=True, eq=False)
class Terms:
    """The `weights` (outputs, terms) of all of a `dictionary`.

    If one search gave them, `search` is its result, whose indices number these terms.
    `stop_reason` is as in `Selection`.
    """

    dictionary: Dictionary
    weights: Array
    stop_reason: str
    search: Selection | None = None

    @property
    def network(self) -> Network:
        return self.dictionary.nodes.combine(self.weights)

    @property
    def centers(self) -> Array:
        return self.dictionary.nodes.plain.centers

    @property
    def is_cut_short(self) -> bool:
        """Whether a limit on the terms ended the search."""
        return self.stop_reason in ("n_terms", "max_terms")

    @property
    def centers_in_order(self) -> Array:
        """In the order of choice, for terms that one search chose."""
        assert self.search is not None
        order = self.search.indices - self.dictionary.affine
        return self.centers[order[order >= 0]]

    def shifted(self, offsets: Array) -> "Terms":
        """With these added to the weights of its first term, the constant."""
        weights = self.weights.copy()
        weights[:, 0] += offsets
        return replace(self, weights=weights)


def described(
    plain: PlainNodes, weights: Array, root: Array, error: float, units: Array, stop_reason: str
) -> Selection:
    """For terms that no one search gave, with indices that number the radial ones.

    `root` is the triangle of their design, over the root of its rows. The path is the mean squared
    error, were the terms fitted in turn to the whole model, whose own is `error`. Each output is
    measured in its `units`, as `relative_units` gives them.
    """
    order = np.arange(len(plain.affine), len(plain))
    with np.errstate(over="ignore", invalid="ignore"):
        explained = np.square(root @ (weights.T / units)).sum(axis=1)
        path = error + np.append(explained[:0:-1].cumsum()[::-1], 0.0)
    return Selection(
        indices=order,
        coef=weights.T[order],
        lambdas=np.zeros(len(order)),
        criterion="compression",
        path=path[order],
        lookahead=np.empty(0),
        stop_reason=stop_reason,
        factor=root[np.ix_(order, order)],
    )


def numbered(
    found: Selection, plain: PlainNodes, weights: Array, sample: Sample, rows: int
) -> Selection:
    """With the user's numbers for its terms: the row that is nearest to a centre, or `rows + k`
    for the linear term in input k."""
    inputs = np.abs(plain.affine).argmax(axis=1) - 1
    near = nearest(sample.X, plain.centers, scale_of(plain.spread))[:, 0]
    numbers = np.append(rows + inputs, sample.rows[near])
    return replace(found, indices=numbers[found.indices], coef=weights.T[found.indices])


def relative_units(sizes: Array) -> Array:
    """Outputs of these `sizes` count alike once divided by these, and the largest is unchanged."""
    return sizes / sizes.max()
