"""Labelled data are matched by name, or refused."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import fastrbf as f

_rng = np.random.default_rng(0)
FRAME = pd.DataFrame(_rng.random((40, 2)) * [1, 3], columns=["a", "b"])
Y = np.sin(3 * FRAME["a"]) + FRAME["b"]
BOTH = pd.DataFrame({"p": Y, "q": FRAME["a"] ** 2})
GRID = np.linspace(0, 1, 6), np.linspace(0, 3, 6)
FIELD = xr.DataArray(np.add.outer(GRID[0], GRID[1] ** 2), {"a": GRID[0], "b": GRID[1]}, ("a", "b"))


def simulation(u):
    return f.NARX(y_lags=[1], u_lags=[0]).fit(FRAME, Y).simulate(u, Y[:1])


# Each takes a table whose columns must be matched to those of FRAME.
USES = {
    "distance": lambda table: f.distance_matrix(FRAME, table),
    "basis": lambda table: f.basis_matrix(FRAME, table, spread=1),
    "spread": lambda table: f.basis_matrix(FRAME, spread=table.max()),
    "the estimator's spread": lambda table: f.RBFRegressor(spread=table.max()).fit(FRAME, Y).coef_,
    "boundary": lambda table: f.RBFRegressor(boundary=(table[:2], 0)).fit(FRAME, Y).coef_,
    "boundary values": lambda table: (
        f.RBFRegressor(boundary=(FRAME[:2], table[:2])).fit(FRAME, FRAME).coef_
    ),
    "simulate": simulation,
    "y_init": lambda table: f.NARX(y_lags=[1], u_lags=[0]).fit(Y, FRAME).simulate(Y[:5], table[:1]),
    "records": lambda table: (
        f.NARX(y_lags=[1], u_lags=[0]).fit([FRAME, table], [Y, Y]).predict(FRAME, Y)
    ),
    "scattered": f.RBFInterpolator(FRAME, Y),
    "gradient": f.RBFInterpolator(FRAME, Y, 12).gradient,
    "grid": f.GridInterpolator((FIELD.a, FIELD.b), FIELD),
}


@pytest.mark.parametrize("use", USES)
def test_columns_are_matched_by_name(use):
    assert_array_equal(USES[use](FRAME[["b", "a"]]), USES[use](FRAME))
    with pytest.raises(ValueError, match=r"\['a', 'c'\], but \['a', 'b'\]"):
        USES[use](FRAME.rename(columns={"b": "c"}))


@pytest.mark.parametrize(
    "make", [f.RBFInterpolator, lambda *data: f.RBFRegressor().fit(*data).predict]
)
def test_numbered_columns_and_data_arrays(make):
    numbered = pd.DataFrame(FRAME.to_numpy())
    model = make(numbered, Y)
    assert_array_equal(model(numbered[[1, 0]]), model(numbered))
    array = xr.DataArray(FRAME.to_numpy(), {"input": ["a", "b"]}, ("row", "input"))
    model = make(array, Y.to_numpy())
    assert_array_equal(model(array.sel(input=["b", "a"])), model(array))
    with pytest.raises(ValueError, match="Transpose"):
        model(array[:2].T)


@pytest.mark.parametrize(
    "fit",
    [
        f.forward_select,
        f.RBFInterpolator,
        f.RBFRegressor().fit,
        f.NARX(y_lags=[1], u_lags=[0]).fit,
        lambda X, y: f.RBFClassifier().fit(X, y > 2),
        lambda X, y: f.RBFRegressor().fit(X, Y, y),
    ],
)
def test_rows_in_another_order_are_refused(fit):
    with pytest.raises(ValueError, match="same row labels in different orders"):
        fit(FRAME, Y.sort_values())


@pytest.mark.parametrize(
    ("points", "values"),
    [
        ((FIELD.a, FIELD.b), FIELD.T),
        ((FIELD.a, FIELD.b), FIELD.T.drop_vars(["a", "b"])),
        (GRID, FIELD.T),
        (GRID, FIELD.to_pandas().T),
    ],
)
def test_a_transposed_square_is_turned_back(points, values):
    assert_allclose(f.GridInterpolator(points, values)([0.5, 2]), 4.5)


def test_grid_coordinates_out_of_order_are_refused():
    with pytest.raises(ValueError, match="different orders"):
        f.GridInterpolator(GRID, FIELD[::-1])
    model, (a, b) = f.GridInterpolator(GRID, FIELD), xr.broadcast(FIELD.a, FIELD.b)
    assert_allclose(model((a, b)), FIELD, atol=1e-12)
    for call in lambda: model.resample((FIELD.b, FIELD.a)), lambda: model((b, a)):
        with pytest.raises(ValueError, match=r"in the order \('a', 'b'\)"):
            call()
    with pytest.raises(ValueError, match="broadcast"):
        model((a, b.T))
