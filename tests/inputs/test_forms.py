"""Data as people bring them, at every public entry point."""

import dask.array as da
import joblib
import numpy as np
import pandas as pd
import pint
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import fastrbf as f

_rng = np.random.default_rng(0)
# Whole numbers up to 255, which every dtype below holds and in which uint8 would wrap around.
X, Y, Q = (_rng.integers(0, 256, shape).astype(float) for shape in [(40, 3), 40, (40, 3)])
AXIS, COLUMN = np.arange(200.0, 0, -5), np.pad([250.0, 90, 20], (0, 37))


def fixed(result):
    return lambda _: result


def narx(u, y):
    model = f.NARX(y_lags=[1], u_lags=[0]).fit(u, y)
    return lambda q: model.simulate(q, Y[:1])


# Each entry: a fit that returns a function of queries, its two arguments, their names, the queries.
ENTRIES = {
    "distance": (lambda a, b: fixed(f.distance_matrix(a, b)), (X, Q), "X Y", Q),
    "basis": (lambda a, b: fixed(f.basis_matrix(a, b, spread=99)), (X, Q), "X centers", Q),
    "select": (lambda a, b: fixed(f.forward_select(a, b).coef), (X, Y), "P y", Q),
    "regressor": (lambda a, b: f.RBFRegressor(n_terms=5).fit(a, b).predict, (X, Y), "X y", Q),
    "classifier": (
        lambda a, b: f.RBFClassifier(n_terms=5).fit(a, b).decision_function,
        (X, Y % 2),
        "X y",
        Q,
    ),
    "narx": (narx, (X, Y), "u y", Q),
    "toeplitz": (lambda a, b: fixed(f.solve_toeplitz(a, b)), (COLUMN, X), "c b", Q),
    "grid": (f.GridInterpolator, (AXIS, X), "points values", 5 + Q % 190),
    "scattered": (f.RBFInterpolator, (X, Y), "y d", Q),
    "neighbours": (lambda a, b: f.RBFInterpolator(a, b, 15), (X, Y), "y d", Q),
}
FORMS = {
    "int": lambda a: a.astype(int),
    "uint8": lambda a: a.astype(np.uint8),
    "float32": lambda a: a.astype(np.float32),
    "big-endian": lambda a: a.astype(">f8"),
    "list": np.ndarray.tolist,
    "pandas": lambda a: pd.DataFrame(a) if a.ndim == 2 else pd.Series(a),
    "nullable": lambda a: (pd.DataFrame(a) if a.ndim == 2 else pd.Series(a)).astype("Int64"),
    "fortran": np.asfortranarray,
    "slice": lambda a: np.repeat(a[::-1], 2, axis=0)[::-2],
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "unaligned": lambda a: np.frombuffer(b"." + a.tobytes(), offset=1).reshape(a.shape),
    "nothing masked": np.ma.masked_invalid,
    "xarray": xr.DataArray,
    "dask": lambda a: da.from_array(a, 15),
}
entries = pytest.mark.parametrize("entry", ENTRIES)


@entries
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_float64_result(entry, form):
    (fit, data, _, queries), convert = ENTRIES[entry], FORMS[form]
    assert_allclose(fit(*map(convert, data))(convert(queries)), fit(*data)(queries), rtol=1e-11)


@entries
@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize("bad", [np.nan, np.inf, np.ma.masked])
def test_missing_training_data_is_named(entry, which, bad):
    fit, data, names, _ = ENTRIES[entry]
    data = [np.ma.array(a, copy=True) if bad is np.ma.masked else a.copy() for a in data]
    data[which][7] = bad
    if entry == "narx" and bad is not np.inf:  # a gap, whatever a mask hides
        gapped = [np.ma.filled(a, np.nan) for a in data]
        assert_allclose(fit(*data)(Q), fit(*gapped)(Q))
        return
    with pytest.raises(ValueError, match=rf"(`|Input ){names.split()[which]}\b"):
        fit(*data)


HIDDEN = {
    "a list of masked rows": list,
    "nested lists": lambda a: [list(row) for row in a] if a.ndim == 2 else list(a),
    "masked Dask blocks": lambda a: da.from_array(a, 15),
    "pandas' NA": lambda a: (pd.DataFrame if a.ndim == 2 else pd.Series)(a).astype("Int64"),
}


def with_a_masked_row(a):
    masked = np.ma.array(a)
    masked[7] = np.ma.masked
    return masked


@entries
@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize("form", HIDDEN)
def test_a_mask_is_seen_through_any_wrapping(entry, which, form):
    fit, data, names, _ = ENTRIES[entry]
    gapped = [
        with_a_masked_row(1.0 * a).filled(np.nan) if i == which else a for i, a in enumerate(data)
    ]
    data = [HIDDEN[form](with_a_masked_row(a)) if i == which else a for i, a in enumerate(data)]
    if entry == "narx":
        assert_allclose(fit(*data)(Q), fit(*gapped)(Q))
        return
    with pytest.raises(ValueError, match=rf"(`|Input ){names.split()[which]}\b"):
        fit(*data)


@pytest.mark.parametrize("entry", ["regressor", "classifier", "narx"])
@pytest.mark.parametrize("form", HIDDEN)
def test_a_masked_query_to_an_estimator_is_refused(entry, form):
    fit, data, _, queries = ENTRIES[entry]
    with pytest.raises(ValueError, match="NaN"):
        np.asarray(fit(*data)(HIDDEN[form](with_a_masked_row(queries))))


@entries
@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize("wrap", [lambda q: q, list, xr.DataArray], ids=["bare", "list", "xarray"])
def test_units_are_never_stripped(entry, which, wrap):
    fit, data, names, _ = ENTRIES[entry]
    data = [wrap(pint.Quantity(a, "m")) if i == which else a for i, a in enumerate(data)]
    with pytest.raises(ValueError, match=rf"`{names.split()[which]}` carries units \(meter\)"):
        fit(*data)


@entries
@pytest.mark.parametrize("which", [0, 1])
def test_an_imaginary_part_is_never_dropped(entry, which):
    fit, data, _, queries = ENTRIES[entry]
    turned = [a * (1 + 2j) if i == which else a for i, a in enumerate(data)]
    if which and entry in ("toeplitz", "grid", "scattered", "neighbours"):
        assert_allclose(fit(*turned)(queries), (1 + 2j) * fit(*data)(queries))
    else:
        with pytest.raises(ValueError, match=r"[Cc]omplex|must be real"):
            fit(*turned)


@entries
def test_arguments_are_neither_changed_nor_kept(entry):
    fit, data, _, queries = ENTRIES[entry]
    copies = [a.copy() for a in (*data, queries)]
    model = fit(*copies[:2])
    before = model(copies[2])
    for copy, original in zip(copies, (*data, queries), strict=True):
        assert_array_equal(copy, original)
        copy[:] = 0
    assert_array_equal(model(queries), before)


@pytest.mark.parametrize("entry", ["grid", "scattered", "neighbours"])
@pytest.mark.parametrize("form", ["as it is", *HIDDEN])
def test_a_masked_query_is_missing(entry, form):
    fit, data, _, queries = ENTRIES[entry]
    masked = HIDDEN.get(form, np.ma.asarray)(with_a_masked_row(queries))
    assert set(np.argwhere(np.isnan(fit(*data)(masked)))[:, 0]) == {7}


@pytest.mark.parametrize(
    ("entry", "count"),
    [("regressor", 10**7), ("grid", 10**7), ("scattered", 10**7), ("neighbours", 4 * 10**5)],
)
@pytest.mark.slow
def test_memory_is_flat_in_the_queries(entry, count, peak_bytes):
    fit, (points, _), _, queries = ENTRIES[entry]
    model = fit(points, Y)
    many = np.full((count, *points.shape[1:]), queries.mean(), np.float32)
    assert peak_bytes(lambda: model(many)) < 8 * count + 20e6


@pytest.mark.slow
def test_classes_take_flat_memory(peak_bytes):
    model, many = f.RBFClassifier(n_terms=5).fit(X, np.arange(40) % 10), np.zeros((10**6, 3))
    assert peak_bytes(lambda: model.predict(many)) < 8 * len(many) + 6e6


@pytest.mark.parametrize("entry", ["regressor", "classifier", "grid", "scattered", "neighbours"])
def test_a_model_in_read_only_memory(entry, tmp_path):
    fit, data, _, queries = ENTRIES[entry]
    expected = (model := fit(*data))(queries)
    joblib.dump(model, tmp_path / "model")
    assert_array_equal(joblib.load(tmp_path / "model", mmap_mode="r")(queries), expected)
