"""A file is the mathematical model, and no file can make an inconsistent one."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model

from fastrbf import (
    NARX,
    DivergenceError,
    GridInterpolator,
    RBFInterpolator,
    RBFRegressor,
    load,
    save,
)
from fastrbf.io.archive import checksum
from tests import reference
from tests.models import ALL_MODELS, X, Y, answers

FORMAT_1 = Path(__file__).parents[1] / "format_1"


def test_a_plain_model_evaluates_in_numpy_alone(tmp_path):
    model = RBFRegressor(spread=[0.8, 2.0], linear=True).fit(X, Y)
    save(model, tmp_path / "model.npz")
    file = np.load(tmp_path / "model.npz")
    affine = np.insert(X - file["middle"], 0, 1, axis=1) @ file["affine_terms"].T
    radial = reference.basis(X, file["centers"], file["spread"], str(file["kernel"]))
    assert_allclose(np.hstack([affine, radial]) @ file["weights"][0], model.predict(X), atol=1e-9)


def forgeries(array):
    """Wrong shapes and dtypes, and values that no index, name or size should have."""
    yield from (array[None], np.array("cubic"), np.array([["x"]]))
    if array.ndim and array.size:
        yield from (array[1:], array[..., :0], np.concatenate([array, array], axis=-1))
    if array.dtype.kind == "i":
        yield from (array + 1, array - 10**6, array + 10**12, 0 * array, array + 0.5)
    if array.dtype.kind == "f":
        yield from (array * np.nan, 0 * array, -array, array.astype(int))
    if array.dtype.kind == "b":
        yield ~array


def forge(path, arrays):
    with path.open("wb") as file:
        np.savez(file, **arrays, sha256=checksum(arrays))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ALL_MODELS)
def test_forged_files_are_refused_or_harmless(name, tmp_path):
    """`make test-bounds` runs this with every index checked."""
    save(ALL_MODELS[name](), path := tmp_path / "model")
    arrays = dict(np.load(path))
    del arrays["sha256"]
    for key, array in arrays.items():
        for forged in None, *forgeries(array):
            forge(path, {k: v for k, v in (arrays | {key: forged}).items() if v is not None})
            try:
                model = load(path)
            except ValueError as error:
                assert re.search("damaged|newer", str(error))
                continue
            is_free = re.search("parameters/|lookahead|boundary/root|^coef|outliers|/rows", key)
            is_free = is_free or (
                name == "neighbours" and key in ("points", "values")
            )  # rows alone tie them
            assert (
                is_free or "/attributes/" in key or forged is None or forged.shape == array.shape
            ), key
            with suppress(ValueError, DivergenceError):
                answers(model)


def test_a_forged_file_of_format_1_is_checked_too(tmp_path):
    arrays = dict(np.load(FORMAT_1 / "regressor.npz"))
    del arrays["sha256"]
    forge(tmp_path / "model", arrays | {"model._weights": np.ones((1, 500))})
    with pytest.raises(ValueError, match="'weights' has shape"):
        load(tmp_path / "model")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    [
        "LinearRegression",
        "Ridge",
        "RidgeCV",
        "LassoCV",
        "BayesianRidge",
        "HuberRegressor",
        "SGDRegressor",
        "MultiTaskLasso",
    ],
)
def test_narx_around_a_linear_regressor(name, tmp_path):
    y = X[::-1] if name.startswith(("Multi", "Linear")) else Y
    model = NARX(getattr(linear_model, name)(), y_lags=[1], u_lags=[0, 1]).fit(X, y)
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert type(loaded.estimator_) is type(loaded.estimator) is type(model.estimator)
    assert_array_equal(loaded.simulate(X, y[:1]), model.simulate(X, y[:1]))


def test_a_regressor_with_a_link_is_not_taken_for_linear(tmp_path):
    model = NARX(linear_model.PoissonRegressor(), y_lags=[1], u_lags=[0]).fit(X, Y + 2)
    with pytest.raises(TypeError, match="PoissonRegressor"):
        save(model, tmp_path / "model")


def test_labels_and_dates_are_kept(tmp_path):
    table = pd.DataFrame({"when": pd.date_range("2024", periods=40, freq="s", tz="UTC"), "x": Y})
    numbers = pd.DataFrame(X, columns=["a", "b"])
    narx = NARX(y_lags=[1], u_lags=[0]).fit(numbers, Y)
    for model, use, frame in [
        (RBFInterpolator(table, Y), lambda m, t: m(t), table),
        (
            GridInterpolator((table["when"], pd.Series([-2, 2], name="x")), X),
            lambda m, t: m(t),
            table,
        ),
        (narx, lambda m, t: m.predict(t, Y), numbers),
    ]:
        save(model, tmp_path / "model")
        assert_array_equal(use(load(tmp_path / "model"), frame.iloc[:, ::-1]), use(model, frame))
