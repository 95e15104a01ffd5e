"""Which wild rows a boundary excuses."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fastrbf import RBFRegressor
from fastrbf.data.sample import Sample
from fastrbf.fitting.outliers import Rim, find_outliers
from tests.gp.oracle import process_of

WALL = np.column_stack([np.zeros(20), np.linspace(0, 1, 20)])


def layered(X):
    return -np.expm1(-X[:, 0] / 0.01) * (2 + X[:, 1])


@pytest.mark.parametrize("unit", [1.0, 1e4])
def test_a_row_far_from_the_wall_is_not_excused_by_having_its_value(unit):
    rng = np.random.default_rng(0)
    X = rng.uniform([0.1, 0], 1, (150, 2))
    X[0] = 0.7, WALL[9, 1]  # level with a known point, so it seems near in a large second unit
    y = rng.normal(layered(X), 0.02)
    y[0] = 0.0
    model = RBFRegressor(boundary=(WALL * [1, unit], 0.0)).fit(X * [1, unit], y)
    assert model.outliers_.tolist() == [0]


@pytest.mark.parametrize(("second", "is_outlier"), [(0.0, False), (99.0, True)])
def test_a_row_beside_the_wall_is_excused_only_by_all_its_outputs(second, is_outlier):
    rng = np.random.default_rng(0)
    X, Y = rng.random((60, 2)), rng.normal(2, 0.02, (60, 2))
    Y[0] = 0.0, second
    sample = Sample.of(X, Y, np.ones(60), np.arange(60))
    found = find_outliers(sample, process_of, Rim(np.zeros(Y.shape), np.arange(60.0)))
    assert found.is_outlier[0] == is_outlier and found.scores.argmax() == 0


@pytest.mark.parametrize("known", [WALL, [[0, 0]]], ids=["wall", "corner"])
@pytest.mark.parametrize("rank", [8, 20])
def test_a_dropout_near_the_boundary_is_an_outlier_if_no_nearer_row_is_drawn(known, rank, rng):
    X = rng.random((150, 2))
    y = rng.normal(5 * np.sin(3 * X[:, 0]) * (1 + X[:, 1]), 0.02)
    y[row := np.argsort(cdist(X, known).min(axis=1))[rank]] = 0.0
    assert RBFRegressor(boundary=(known, 0.0)).fit(X, y).outliers_.tolist() == [row]
