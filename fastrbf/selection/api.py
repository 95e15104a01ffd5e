"""Forward selection on a design matrix."""

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.arrays import doubles, finite, numeric
from .._inputs.labels import require_aligned
from .._runtime.memory import require_memory
from .evidence import select
from .problem import Options, Problem
from .result import Selection
from .stopping import rule_for


def forward_select(
    P: ArrayLike,
    y: ArrayLike,
    *,
    criterion: str = "loo",
    regularization: float | Literal["evidence"] = "evidence",
    beta: float | Literal["auto"] = "auto",
    alpha: float | Literal["auto"] = "auto",
    n_terms: int | None = None,
    max_terms: int | None = None,
    patience: int = 20,
) -> Selection:
    """Choose columns of `P` one at a time to fit `y`, by regularised orthogonal least squares.

    Dependent, repeated and zero columns are never chosen. No intercept is fitted.

    Parameters
    ----------
    P : (n, candidates) array
    y : (n,) or (n, outputs) array
        Several outputs share their terms, and their squared errors are added.
    criterion : "loo", "d-optimality" or "err"
        Leave-one-out error; penalised error less `beta` times the log-determinant; or penalised
        error alone, which stops by generalised cross-validation.
    regularization : "evidence" or float
        The λ on the orthogonal weights: learnt for each term, or fixed. 0 is plain OLS.
    beta : "auto" or float
        The weight of D-optimality. "auto" is 1e-5 of the mean square of `y`, and stops as "err"
        does.
    alpha : "auto" or float
        A ridge on the weights of the columns. "auto" is 1e-8 of each column's squared norm.
    n_terms : int, optional
        Choose exactly this many, unless the rank runs out. By default the search stops by itself.
    max_terms : int, optional
        The most terms to try.
    patience : int
        Steps to look past the best criterion for a gain of 0.1%. 0 stops at the first rise.

    Returns
    -------
    Selection

    Examples
    --------
    >>> import numpy as np
    >>> from fastrbf import forward_select
    >>> P = np.random.default_rng(0).normal(size=(50, 20))
    >>> found = forward_select(P, 3 * P[:, 7] - P[:, 2], n_terms=2)
    >>> found.indices, found.coef.round(3)
    (array([7, 2]), array([ 3., -1.]))
    """
    options = Options.checked(**locals())
    require_aligned(P, "P", y=y)
    matrix, targets = numeric(P, "P"), finite(y, "y")
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise ValueError(f"`P` must be a matrix with rows and columns; got shape {matrix.shape}.")
    rows, count = matrix.shape
    if targets.ndim not in (1, 2) or len(targets) != rows or not targets.size:
        raise ValueError(
            f"`y` must have shape ({rows},) or ({rows}, outputs), to match the rows of `P`; "
            f"got {targets.shape}."
        )
    require_memory(4.0 * matrix.size, "Screening `P`", "Pass fewer candidates.")
    transposed, direct = matrix.T, matrix.dtype == np.float64 and matrix.flags.aligned
    problem = Problem(
        columns=lambda which: transposed[which] if direct else doubles(transposed[which]),
        count=count,
        targets=targets.reshape(rows, -1).T,
        ridge=None if options.alpha is None else np.full(count, options.alpha),
    )
    selection = select(problem, options, rule_for(options, problem))
    return replace(selection, coef=selection.coef[:, 0]) if targets.ndim == 1 else selection
