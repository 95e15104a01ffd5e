"""The fitted model, apart from any estimator."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._inputs.arrays import doubles
from .._inputs.labels import ColumnLabels
from .._runtime.types import Array
from ..data.scales import deviations
from ..network.network import Network
from ..network.nodes import Nodes
from ..selection.result import Selection
from .error_bars import ErrorBars, Queries
from .history import History


@dataclass(frozen=True, eq=False)
class Model:
    """`f(x) = Σⱼ weightⱼ termⱼ(x)`, plus whatever is known beforehand (the paper's eq. 5 and 30).

    An estimator's `model_`. It is immutable. Its methods take a finite (n, inputs) array with the
    columns in their training order, and keep the axis of outputs even if there is only one.

    Attributes
    ----------
    terms : Nodes
        The affine terms and then the radial ones, with the priors built in.
    weights : (outputs, terms) array
    network : Network
        The same function, compiled.
    error_bars : ErrorBars
    selection : Selection
        The search, with `coef` of shape (steps, outputs).
    order : (steps,) array
        The term that each step of the search chose. The intercept is no step.
    noise : (outputs,) array
        The standard deviation of a typical row's noise.
    outliers : array
        The training rows that were left out as outliers.
    importances : (inputs,) array
    sharpness : float
        For a classifier, the factor that makes its scores logits.
    extent : (inputs,) array
        The largest size of each input in the first fit. It is 0 if an older release made the model.
    score : float
        The R² of its leave-one-out predictions. It is NaN if an older release made the model.
    choices : dict
        What each "auto" came to. It is empty if an older release made the model.
    history : History or None
        What `partial_fit` needs. It is None if an older release or a `NARX` made the model.
    labels : ColumnLabels
        Of the inputs.
    scalar : bool
        Whether the targets were a vector, not a matrix.

    Examples
    --------
    >>> import numpy as np
    >>> from fastrbf import RBFRegressor
    >>> X = np.linspace(0, 3, 30)[:, None]
    >>> model = RBFRegressor().fit(X, np.sin(X[:, 0])).model_
    >>> model(X[:2]).shape, model.gradient(X[:2]).shape
    ((2, 1), (2, 1, 1))
    """

    terms: Nodes
    weights: Array
    network: Network
    error_bars: ErrorBars
    selection: Selection
    order: Array
    noise: Array
    outliers: Array
    importances: Array
    sharpness: float
    extent: Array
    score: float = math.nan
    choices: dict[str, Any] = field(default_factory=dict)
    history: History | None = None
    labels: ColumnLabels = field(default_factory=ColumnLabels)
    scalar: bool = False

    def __call__(self, X: Array) -> Array:
        """The values, (n, outputs)."""
        return self.network(X)

    def gradient(self, X: Array) -> Array:
        """The slopes, (n, outputs, inputs)."""
        return self.network.gradient(X)

    def queries(self, X: Array) -> Queries:
        """These rows, as the error bars take them."""
        Z, output_map = self.network.mapped(doubles(X)), self.network.output_map
        F = self._inner(Z)
        return Queries(Z, F, np.ones(F.shape) if output_map is None else output_map.slopes(F))

    @cached_property
    def _inner(self) -> Network:
        return self.network.unmapped()

    def std(self, X: Array, include_noise: bool = True) -> Array:
        """The standard deviation of a new observation, or else of the function, (n, outputs)."""
        out = np.empty((len(X), self.outputs))
        for start in range(0, len(X), 2**14):
            rows = slice(start, start + 2**14)
            out[rows] = self.error_bars.std(self.queries(X[rows]), include_noise)
        return out

    def covariance(self, X: Array, include_noise: bool = True) -> Array:
        """Between the rows, (n, n, outputs). Its diagonal is the square of `std`."""
        return self.error_bars.covariance(self.queries(X), include_noise)

    def samples(self, X: Array, count: int, rng: np.random.Generator) -> Array:
        """Of the function, (n, outputs, count). They are normal, with its `covariance`."""
        return self(X)[..., None] + self.error_bars.deviates(self.queries(X), count, rng)

    def with_weights(self, weights: Array, **changes: Any) -> "Model":
        """The same terms and priors, with other weights, and any other `changes` of its fields."""
        selection = replace(self.selection, coef=weights.T[self.order])
        network = self.network.around(self.terms.combine(weights))
        return replace(self, weights=weights, network=network, selection=selection, **changes)

    @property
    def inputs(self) -> int:
        return self.network.inputs

    @property
    def outputs(self) -> int:
        return len(self.weights)

    @property
    def spread(self) -> Array:
        """The process's width along each input, (inputs,). Under a map, that in the data's
        middle."""
        plain, input_map = self.terms.plain, self.network.input_map
        spread, embedding = plain.spread.copy(), self.network.embedding
        if input_map is not None:
            middle = input_map.back(plain.middle[None])
            rates = input_map.pulled(np.diag(1 / plain.spread)[None], middle)[0]
            spread = 1 / np.maximum(np.hypot.reduce(rates, axis=0), 1e-100)
        if embedding is None:
            return spread
        for k in embedding.indicators:
            spread[k] = np.inf
        np.minimum.at(spread, embedding.owners, spread.copy())  # the narrowest of its coordinates'
        return spread[: self.inputs]

    @property
    def kernel(self) -> str:
        return self.terms.plain.kernel.name

    @property
    def affine(self) -> Array:
        """The intercept and then the slope along each input, (1 + inputs, outputs).

        Any rotation of the inputs is undone, but they act between the `asinh` maps.
        """
        (intercept, slopes), mapping = self.network.affine_part(), self.network.input_map
        if mapping is not None and mapping.turn is not None:
            slopes = slopes @ mapping.turn.T
            intercept = intercept - slopes @ (mapping.anchor * np.isinf(mapping.bend))
        return np.vstack([intercept, slopes.T])

    @property
    def _radial(self) -> Array:
        """The radial terms, in order of choice."""
        return self.order[self.order >= len(self.terms.plain.affine)]

    @property
    def centers(self) -> Array:
        """In order of choice, (centres, inputs)."""
        plain = self.terms.plain
        return self.network.inputs_of(plain.centers[self._radial - len(plain.affine)])

    @property
    def coef(self) -> Array:
        """The weight of each of `centers`, (centres, outputs)."""
        return self.weights.T[self._radial]


def importances(network: Network, X: Array) -> Array:
    """Each input's share of the variance of the outputs over the rows `X`, interactions included.

    These are Sobol's total indices by Jansen's (1999) estimator, scaled to sum to 1: the mean
    squared change when that input alone is taken from another row.
    """
    changes = np.zeros(network.inputs)
    if len(X):
        # An input moves only its own coordinates, so the others need not be mapped again.
        mapping, inner = network.input_map, replace(network, input_map=None, embedding=None)
        U, Z = network.embedded(X), network.mapped(X)
        U = U if mapping is None else replace(mapping, turn=None)(U)
        owners = (
            np.arange(network.inputs) if network.embedding is None else network.embedding.owners
        )
        values, other = inner(Z), np.random.default_rng(0).permutation(len(X))
        sizes = deviations(values)
        sizes[sizes == 0] = np.inf
        for k in range(network.inputs):
            own, mixed = np.flatnonzero(owners == k), Z.copy()
            if mapping is None or mapping.turn is None:
                mixed[:, own] = Z[:, own][other]
            else:
                mixed += (U[:, own][other] - U[:, own]) @ mapping.turn[own]
            changes[k] = np.square((inner(mixed) - values) / sizes).sum()
    return changes / (changes.sum() or 1.0)
