"""The fitted model, apart from any estimator."""

from dataclasses import dataclass, field, replace

from .._inputs.labels import ColumnLabels
from .._runtime.types import Array
from ..network.network import Network
from ..network.nodes import Nodes
from ..selection.result import Selection
from .error_bars import ErrorBars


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
    labels: ColumnLabels = field(default_factory=ColumnLabels)
    scalar: bool = False

    def __call__(self, X: Array) -> Array:
        """The values, (n, outputs)."""
        return self.network(X)

    def gradient(self, X: Array) -> Array:
        """The slopes, (n, outputs, inputs)."""
        return self.network.gradient(X)

    def std(self, X: Array) -> Array:
        """The standard deviation of a new observation, (n, outputs)."""
        return self.error_bars(X)

    def with_weights(self, weights: Array) -> "Model":
        """The same terms and priors, with other weights."""
        selection = replace(self.selection, coef=weights.T[self.order])
        network = self.terms.combine(weights)
        return replace(self, weights=weights, network=network, selection=selection)

    @property
    def inputs(self) -> int:
        return len(self.terms.plain.middle)

    @property
    def outputs(self) -> int:
        return len(self.weights)

    @property
    def spread(self) -> Array:
        """The width in each input, (inputs,)."""
        return self.terms.plain.spread.copy()

    @property
    def _radial(self) -> Array:
        """The radial terms, in order of choice."""
        return self.order[self.order >= len(self.terms.plain.affine)]

    @property
    def centers(self) -> Array:
        """In order of choice, (centres, inputs)."""
        plain = self.terms.plain
        return plain.centers[self._radial - len(plain.affine)]

    @property
    def coef(self) -> Array:
        """The weight of each of `centers`, (centres, outputs)."""
        return self.weights.T[self._radial]
