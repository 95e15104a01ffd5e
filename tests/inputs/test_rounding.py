"""Rounding is not information."""

import numpy as np
import pytest
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal

from fastrbf import GridInterpolator, RBFInterpolator, RBFRegressor

STORED = {
    "5 decimals": lambda x: x.round(5),
    "3 decimals": lambda x: x.round(3),
    "3 decimals, in single precision": lambda x: x.round(3).astype(np.float32),
    "7 digits": lambda x: np.array([float(f"{value:.7g}") for value in x]),
    "widened": lambda x: x.astype(np.float32).astype(float),
}


@pytest.mark.parametrize("stored", STORED)
@pytest.mark.parametrize(
    ("start", "step"), [(1990, 1 / 12), (0, 1 / 3), (90.1, -1 / 7), (0.0625, 0.125)]
)
@pytest.mark.parametrize("n", [5, 48, 1001])
def test_axes_as_files_store_them(stored, start, step, n):
    x, values = start + step * np.arange(n), np.arange(n)
    assert_allclose(GridInterpolator(STORED[stored](x), values)(x), values, atol=0.02)
    jitter = 0.05 * step * (-1) ** np.arange(n)
    for uneven in np.delete(x, n // 2), x + jitter:
        with pytest.raises(ValueError, match="not uniform"):
            GridInterpolator(STORED[stored](uneven), uneven)


@pytest.mark.parametrize("x", [[0, 1, 2.1, 3.3], [0, 10, 20, 31], [0, 1, 3], np.r_[:20, 21:40]])
def test_short_or_coarse_axes_get_no_benefit_of_the_doubt(x):
    with pytest.raises(ValueError, match="not uniform"):
        GridInterpolator(x, x)


@pytest.mark.parametrize("edge", [0.3, 0.7, -1e5 / 3])
def test_a_single_precision_query_at_the_edge(edge):
    x, query = np.linspace(edge - 0.3, edge, 7), np.float32([edge - 0.3, edge])
    model = GridInterpolator(x, np.arange(7))
    assert_allclose(model(query), [0, 6], atol=20 * np.spacing(abs(query).max()))
    assert_array_equal(model.resample(query), model(query))
    with pytest.raises(ValueError, match="out of bounds"):
        model(edge + 3e-8 * abs(edge))


@pytest.mark.parametrize("ends", ["cubic", "zero", "periodic"])
def test_an_axis_of_one_sample(ends):
    model = GridInterpolator(([5.0], np.arange(4)), [np.arange(4)], ends=(ends, "cubic"))
    assert_allclose([model([5, 1.5]), model([5, 1.5], nu=(1, 0))], [1.5, 0], atol=1e-12)
    with pytest.raises(ValueError, match="out of bounds"):
        model([5.001, 1])


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("turns", [1, 3])
@pytest.mark.parametrize("neighbors", [None, 10])
def test_twins_by_rounding_count_once(dtype, turns, neighbors):
    t = np.linspace(0, 2 * np.pi * turns, 49 * turns + 1, dtype=dtype)
    points, values = np.column_stack([np.cos(t), np.sin(t)]), np.sin(3 * t)
    model, once = (RBFInterpolator(points[:k], values[:k], neighbors) for k in (None, 49))
    assert_allclose(model(0.99 * points), once(0.99 * points), atol=1e-5)


def test_twins_by_rounding_with_other_values_are_named():
    t = np.linspace(0, 2 * np.pi, 50)
    with pytest.raises(LinAlgError, match="rows 0 and 49"):
        RBFInterpolator(np.column_stack([np.cos(t), np.sin(t)]), t)


def test_a_regression_is_not_misled_by_twins(rng):
    X = rng.uniform(0, 6, (100, 1))
    y = np.sin(X[:, 0]) + 0.2 * rng.normal(size=100)
    twice = RBFRegressor().fit(np.vstack([X, X * 0.1 * 10]), np.tile(y, 2))
    assert_allclose(twice.predict(X), RBFRegressor().fit(X, y).predict(X), atol=1e-6)


@pytest.mark.parametrize("neighbors", [None, 9])
@pytest.mark.parametrize("kernel", ["thin_plate_spline", "quintic"])
def test_a_coarse_lattice_far_from_the_origin(neighbors, kernel, rng):
    lattice, values = np.indices((4, 4)).reshape(2, -1).T, rng.normal(size=16)
    points = (lattice + np.array([5e5, 5.4e6])).astype(np.float32)
    assert_allclose(RBFInterpolator(points, values, neighbors, kernel=kernel)(points), values)
