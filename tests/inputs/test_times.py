"""Dates and durations: coordinates to an interpolator, and an error to an estimator."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from fastrbf import (
    NARX,
    GridInterpolator,
    RBFClassifier,
    RBFInterpolator,
    RBFRegressor,
    forward_select,
)

DAYS = pd.date_range("2024-03-20", periods=30, freq="24h")
VALUES = np.sin(np.arange(30) / 5)
FORMS = {
    "index": lambda t: t,
    "series": pd.Series,
    "hours": lambda t: t.to_numpy().astype("M8[h]"),
    "nanoseconds": lambda t: t.to_numpy().astype("M8[ns]"),
    "python": lambda t: list(t.to_pydatetime()),
    "timestamps": list,
    "xarray": xr.DataArray,
    "zoned": lambda t: t.tz_localize("UTC").tz_convert("Europe/Paris"),  # over a change of clocks
    "durations": lambda t: t - DAYS[0],
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("make", [GridInterpolator, RBFInterpolator])
def test_times_count_as_seconds(form, make):
    noons, seconds = DAYS[:-1] + pd.Timedelta("12h"), 86400.0 * np.arange(30)
    column = slice(None) if make is GridInterpolator else (slice(None), None)
    expected = make(seconds[column], VALUES)(seconds[:-1][column] + 43200)
    assert_allclose(make(FORMS[form](DAYS), VALUES)(FORMS[form](noons)), expected, atol=1e-12)


def test_a_time_axis_beside_another():
    x = np.arange(4.0)
    model = GridInterpolator((DAYS, x), np.outer(np.arange(30), x))
    assert_allclose(model((DAYS[3], 2.0)), 6)
    assert_allclose(model([[DAYS[3], 2.0], [pd.NaT, 1.0]], nu=(1, 0)), [2 / 86400, np.nan])
    assert_allclose(model.resample((DAYS[4:6], [1])), [[4], [5]])
    frame = pd.DataFrame({"when": DAYS, "x": 1e6 * VALUES})
    assert_allclose(RBFInterpolator(frame, VALUES)(frame[["x", "when"]]), VALUES, atol=1e-9)


def test_nanoseconds_keep_their_digits():
    t = np.datetime64("2024-01-01", "ns") + np.arange(50)
    assert_allclose(GridInterpolator(t, np.arange(50))(t[::7]), np.arange(0, 50, 7), atol=1e-9)


def test_kinds_of_coordinate_do_not_mix():
    model = GridInterpolator(DAYS, VALUES)
    for query in 3.0, DAYS.tz_localize("UTC"), DAYS - DAYS[0]:
        with pytest.raises(ValueError, match="held dates without a time zone"):
            model(query)
    with pytest.raises(ValueError, match="`xi` holds dates"):
        GridInterpolator(np.arange(30), VALUES)(DAYS)
    with pytest.raises(ValueError, match="not uniform"):
        GridInterpolator(pd.date_range("2024", periods=30, freq="MS"), VALUES)


@pytest.mark.parametrize("form", ["index", "python", "zoned", "durations"])
@pytest.mark.parametrize(
    "fit",
    [RBFRegressor().fit, RBFClassifier().fit, NARX(y_lags=[1], u_lags=[0]).fit, forward_select],
)
def test_an_estimator_names_the_date_column(form, fit):
    with pytest.raises(ValueError, match=r"Column 'when' of `[XuP]` holds dates"):
        fit(pd.DataFrame({"x": VALUES, "when": FORMS[form](DAYS)}), VALUES > 0)
