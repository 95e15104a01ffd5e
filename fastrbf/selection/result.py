"""What a selection returns."""

from dataclasses import dataclass, fields

import numpy as np

from .._runtime.types import Array


@dataclass(frozen=True, eq=False)
class Selection:
    """The terms that forward selection kept. It is frozen, and its arrays are read-only.

    Attributes
    ----------
    indices : (terms,) array
        The chosen columns, in order of choice.
    coef : (terms,) or (terms, outputs) array
        Their weights: the fit is `P[:, indices] @ coef`.
    lambdas : (terms,) array
        The final λ on each term's orthogonal weight.
    criterion : str
        `"loo"`, `"err"`, `"d-optimality"`, `"gcv"` for a fit from a summary of the rows, or
        `"compression"` for terms that were matched to a Gaussian process.
    path : (terms,) array
        The criterion after each term. It is what the search minimised, not a test error.
    lookahead : array
        The criterion at the further steps that the search tried and took back.
    stop_reason : str
        `"criterion"`, `"n_terms"`, `"max_terms"`, `"rank"` or `"exact"`.
    factor : (terms, terms) array
        Upper triangular; `factor.T @ factor` is the penalised Gram matrix of the chosen columns.

    Examples
    --------
    >>> from fastrbf import forward_select
    >>> found = forward_select([[1, 0], [0, 1], [0, 1]], [0, 2, 2], alpha=0, regularization=0)
    >>> found.indices, found.stop_reason
    (array([1]), 'exact')
    """

    indices: Array
    coef: Array
    lambdas: Array
    criterion: str
    path: Array
    lookahead: Array
    stop_reason: str
    factor: Array

    def __post_init__(self) -> None:
        for field in fields(self):
            if isinstance(value := getattr(self, field.name), np.ndarray):
                value.flags.writeable = False

    def __repr__(self) -> str:
        score = f", {self.criterion}={self.path[-1]:.4g}" if len(self.path) else ""
        return f"Selection({len(self.indices)} terms{score}, stop_reason={self.stop_reason!r})"
