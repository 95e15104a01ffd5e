"""A model of several outputs, made of one `Model` for each set of them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import block_diag

from .._inputs.labels import ColumnLabels
from .._runtime.types import Array
from ..selection.result import Selection
from .model import Model


@dataclass(frozen=True, eq=False)
class Stack:
    """Each of the `parts` predicts the outputs that its entry of `columns` numbers.

    It is an estimator's `model_` where outputs were fitted apart, and it is read as a `Model` is.
    The parts' centres follow one another, and each has the weight 0 in the other parts' outputs.

    Examples
    --------
    >>> import numpy as np
    >>> from fastrbf import RBFRegressor
    >>> X = np.linspace(0, 3, 30)[:, None]
    >>> model = RBFRegressor().fit(X, np.hstack([np.sin(X), np.exp(X)])).model_
    >>> len(model.parts), model(X[:5]).shape
    (2, (5, 2))
    """

    parts: tuple[Model, ...]
    columns: tuple[Array, ...]
    labels: ColumnLabels = field(default_factory=ColumnLabels)
    scalar: bool = False

    def gathered(self, arrays: Iterable[Array], axis: int = 1) -> Array:
        """One array from each part, joined along their `axis` of outputs in the user's order."""
        order = np.argsort(np.concatenate(self.columns))
        return np.concatenate(list(arrays), axis).take(order, axis)

    @property
    def owners(self) -> Array:
        """The part that predicts each output."""
        return self.gathered((np.full(len(own), k) for k, own in enumerate(self.columns)), axis=0)

    def _diagonal(self, blocks: Iterable[Array]) -> Array:
        return block_diag(*blocks)[:, np.argsort(np.concatenate(self.columns))]

    def _mean(self, values: list[Array] | list[float]) -> Array:
        return np.average(values, axis=0, weights=[part.outputs for part in self.parts])

    def __call__(self, X: Array) -> Array:
        """The values, (n, outputs)."""
        return self.gathered(part(X) for part in self.parts)

    def gradient(self, X: Array) -> Array:
        """The slopes, (n, outputs, inputs)."""
        return self.gathered(part.gradient(X) for part in self.parts)

    def std(self, X: Array, include_noise: bool = True) -> Array:
        """The standard deviation of a new observation, or else of the function, (n, outputs)."""
        return self.gathered(part.std(X, include_noise) for part in self.parts)

    def covariance(self, X: Array, include_noise: bool = True) -> Array:
        """Between the rows, (n, n, outputs)."""
        return self.gathered((part.covariance(X, include_noise) for part in self.parts), axis=2)

    def samples(self, X: Array, count: int, rng: np.random.Generator) -> Array:
        """Of the function, (n, outputs, count)."""
        return self.gathered(part.samples(X, count, rng) for part in self.parts)

    @property
    def inputs(self) -> int:
        return self.parts[0].inputs

    @property
    def outputs(self) -> int:
        return sum(part.outputs for part in self.parts)

    @property
    def centers(self) -> Array:
        return np.vstack([part.centers for part in self.parts])

    @property
    def coef(self) -> Array:
        return self._diagonal(part.coef for part in self.parts)

    @property
    def affine(self) -> Array:
        return self.gathered(part.affine for part in self.parts)

    @property
    def spread(self) -> Array:
        """The least of the parts' widths along each input."""
        return np.min([part.spread for part in self.parts], axis=0)

    @property
    def kernel(self) -> str:
        """The one that most of the parts have."""
        return Counter(part.kernel for part in self.parts).most_common(1)[0][0]

    @property
    def noise(self) -> Array:
        return self.gathered((part.noise for part in self.parts), axis=0)

    @property
    def outliers(self) -> Array:
        """The rows that any part left out."""
        return np.unique(np.concatenate([part.outliers for part in self.parts]))

    @property
    def importances(self) -> Array:
        shares = self._mean([part.importances for part in self.parts])
        return shares / (shares.sum() or 1.0)

    @property
    def score(self) -> float:
        return float(self._mean([part.score for part in self.parts]))

    @property
    def selection(self) -> Selection:
        """The parts' steps, one after another."""
        each = [part.selection for part in self.parts]
        largest = max(each, key=lambda selection: len(selection.indices))
        return Selection(
            indices=np.concatenate([selection.indices for selection in each]),
            coef=self._diagonal(selection.coef for selection in each),
            lambdas=np.concatenate([selection.lambdas for selection in each]),
            criterion=largest.criterion,
            path=np.concatenate([selection.path for selection in each]),
            lookahead=np.empty(0),
            stop_reason=largest.stop_reason,
            factor=block_diag(*(selection.factor for selection in each)),
        )


def as_stack(model: Model | Stack) -> Stack:
    """A `Model` is a stack of one part."""
    if isinstance(model, Stack):
        return model
    return Stack((model,), (np.arange(model.outputs),), model.labels, model.scalar)


def first_part(model: Model | Stack) -> Model:
    """For a classifier or a `NARX`, whose outputs share one network, it is the whole model."""
    return as_stack(model).parts[0]
