"""Rows that fall again and again on the few points that their inputs allow."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastrbf import RBFClassifier, RBFRegressor

CODINGS = {
    "numbers": lambda cells: cells,
    "other units": lambda cells: 0.3 * cells - 7,
    "strings": lambda cells: "level " + pd.DataFrame(cells).astype(str),
}


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize(("levels", "inputs"), [(10, 1), (5, 2), (2, 4)])
def test_a_checkerboard_of_labels_is_learnt(levels, inputs, coding, rng):
    cells = rng.integers(0, levels, (5 * levels**inputs, inputs))
    X, y = CODINGS[coding](cells), cells.sum(axis=1) % 2
    assert RBFClassifier().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("coding", [CODINGS["strings"], lambda cells: np.eye(40)[cells[:, 0]]])
def test_one_category_of_many_levels_may_decide_the_class(coding, rng):
    cells = rng.integers(0, 40, (240, 1))
    X, y = coding(cells), rng.integers(0, 3, 40)[cells[:, 0]]
    assert RBFClassifier().fit(X, y).score(X, y) == 1


@pytest.mark.parametrize("coding", CODINGS)
def test_a_table_of_prices_is_met(coding, rng):
    cells = rng.integers(0, 4, (100, 2))
    X, y = CODINGS[coding](cells), rng.normal(size=(4, 4))[tuple(cells.T)]
    assert_allclose(RBFRegressor().fit(X, y).predict(X), y, atol=1e-3)


GRID = np.mgrid[:8, :8].reshape(2, -1).T
COPIES = {
    "a bootstrap sample": lambda rng: (GRID, np.bincount(rng.integers(0, 64, 64), minlength=64)),
    "the whole table": lambda rng: (GRID, np.full(64, 3)),
    "scattered points": lambda rng: (rng.uniform(0, 7, (64, 2)), rng.integers(1, 6, 64)),
    "a sparse grid": lambda rng: (GRID[::3], rng.integers(1, 6, 22)),
    "a long line": lambda rng: (np.linspace(0, 14, 64)[:, None], rng.integers(1, 6, 64)),
}


@pytest.mark.parametrize("kind", COPIES)
def test_other_repeats_are_still_weights(kind, rng):
    X, counts = COPIES[kind](rng)
    y = X.sum(axis=1) + 2 * rng.logistic(size=len(X)) > 7
    repeated = RBFClassifier().fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(repeated.predict_proba(X), RBFClassifier().fit(X, y, counts).predict_proba(X))
