"""Rows that fall again and again on the few points that their inputs allow."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastrbf import RBFClassifier, RBFRegressor
from fastrbf.fitting import rivals
from fastrbf.fitting.plan import _revisits_cells

CODINGS = {
    "numbers": lambda cells: cells,
    "other units": lambda cells: 0.3 * cells - 7,
    "uneven levels": lambda cells: cells**2,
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
    "the whole table twice": lambda rng: (GRID, np.full(64, 2)),
    "an oversampled corner": lambda rng: (GRID, np.where(GRID.sum(axis=1) > 8, 6, 1)),
    "a wide table of flags": lambda rng: (rng.integers(0, 2, (12, 14)), rng.integers(2, 6, 12)),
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


TABLES = {
    "two thirds of a grid": (GRID[np.arange(64) % 3 != 1], True),
    "20 levels in tenths": (0.1 * np.arange(20)[:, None], True),
    "one-hot columns less the first": (np.eye(8)[:, 1:], True),
    "a few corners of a cube": (np.vstack([np.eye(8), 1 - np.eye(8)]), False),
    "any two of eight flags": (np.eye(8)[np.transpose(np.triu_indices(8, 1))].sum(axis=1), False),
    "one input varied at a time": (np.kron(np.eye(3), np.arange(1, 5)[:, None]), False),
    "a wide table of numbers": (np.random.default_rng(0).random((8, 10)), False),
    "a long line beside a flag": (np.mgrid[:30, :2].reshape(2, -1).T, False),
}


@pytest.mark.parametrize("kind", TABLES)
def test_which_points_are_cells_if_each_is_seen_two_or_three_times(kind):
    X, expected = TABLES[kind]
    counts, priors = np.resize([2, 3], len(X)), SimpleNamespace(embedding=None)
    assert _revisits_cells(X.astype(float), counts, priors) == expected


@pytest.mark.parametrize("outputs", [1, 2])
def test_cells_whose_repeats_differ_are_not_tried_without_noise(outputs, monkeypatch, rng):
    rival = rivals.Rival(lambda cv, best: pytest.fail("The repeats show noise."), "no noise")
    monkeypatch.setattr(rivals, "RIVALS", [rival])
    cells = rng.integers(0, 4, (100, 2))
    RBFRegressor().fit(cells, rng.normal(cells.sum(axis=1), size=(outputs, 100)).T)


@pytest.mark.parametrize("kind", ["values", "labels", "slopes", "flags"])
def test_narrow_widths_are_widened_only_for_values_on_three_levels_or_more(kind, monkeypatch):
    proposed = []

    def from_narrow_widths(cv, best):
        narrow = replace(best, process=replace(best.process, spread=np.full(2, 1e-3)))
        transforms = replace(best.transforms, has_slopes=kind == "slopes")
        proposed.append(list(rivals.across_the_grid(cv, replace(narrow, transforms=transforms))))
        return iter([])

    monkeypatch.setattr(rivals, "RIVALS", [rivals.Rival(from_narrow_widths, "tune widths")])
    X = GRID[GRID.max(axis=1) < (2 if kind == "flags" else 4)].astype(float)
    y = np.sin(X).sum(axis=1)
    if kind == "labels":
        RBFClassifier().fit(X, y > 1)
    else:
        RBFRegressor().fit(X, y, gradients=np.cos(X) if kind == "slopes" else None)
    assert proposed and any(proposed) == (kind == "values")


@pytest.mark.parametrize("levels", [3, 5])
def test_a_balanced_design_with_a_class_for_each_level_is_sure_of_them(levels):
    y = np.repeat(np.arange(levels), 20)
    probabilities = RBFClassifier().fit(y[:, None], y).predict_proba(y[:, None])
    assert probabilities[np.arange(len(y)), y].min() > 0.8


def test_a_noisy_output_does_not_hide_an_exact_table(rng):
    X = rng.integers(0, 4, (100, 2))
    Y = np.column_stack([rng.normal(size=(4, 4))[tuple(X.T)], X[:, 0] + rng.normal(size=100)])
    model = RBFRegressor().fit(X, Y)
    assert_allclose(model.predict(X)[:, 0], Y[:, 0], atol=1e-3)
    assert model.noise_[1] > 0.8


def test_an_exact_function_of_cells_is_followed_between_them(rng):
    X, Q = rng.integers(0, 8, (300, 2)), rng.uniform(0, 7, (100, 2))
    assert_allclose(RBFRegressor().fit(X, X.prod(axis=1)).predict(Q), Q.prod(axis=1), atol=0.01)


def test_a_table_of_values_that_is_given_three_times_is_the_same_table(rng):
    X = np.linspace(0, 1, 15)[:, None]
    for y in rng.normal(np.sin(4 * X[:, 0]), 0.3, (4, 15)):
        thrice = RBFRegressor().fit(X.repeat(3, axis=0), y.repeat(3))
        assert_allclose(thrice.predict(X), RBFRegressor().fit(X, y).predict(X))
