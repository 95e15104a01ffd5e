"""Which wild rows a boundary excuses."""

import numpy as np
import pytest

from fastrbf import RBFRegressor
from fastrbf.data.sample import Sample
from fastrbf.fitting.outliers import find_outliers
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
    found = find_outliers(sample, process_of, np.zeros(Y.shape))
    assert found.is_outlier[0] == is_outlier and found.scores.argmax() == 0
