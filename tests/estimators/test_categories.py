"""Columns of categories, in each form that users hold them."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_selection import RFE, SelectFromModel

from fastrbf import RBFClassifier, RBFRegressor, Symmetry, load, save
from tests import reference
from tests.reference import rmse

NAMES = np.array(["ash", "birch", "cedar", "fir", "oak"])
OFFSETS = np.array([0.0, 3, -2, 1, -1])


def truth(x, level):
    return np.sin(2 * x) * (1 + 0.2 * OFFSETS[level]) + OFFSETS[level]


@pytest.fixture
def data(rng):
    x, level = rng.uniform(-1, 1, 300), rng.integers(5, size=300)
    table = pd.DataFrame({"wood": NAMES[level], "x": x, "day": rng.choice(["mon", "tue"], 300)})
    return table, truth(x, level) + rng.normal(0, 0.05, 300), level


def test_strings_fit_as_they_come_with_one_width_for_each_column(data):
    table, y, level = data
    model = RBFRegressor(warp=False).fit(table, y)
    assert rmse(model.predict(table), truth(table.x, level)) < 0.03
    assert [None if c is None else list(c) for c in model.categories_] == [
        list(NAMES),
        None,
        ["mon", "tue"],
    ]
    widths = model.model_.terms.plain.spread
    assert set(widths[3:9]) == {model.spread_[0]} and set(widths[9:]) == {model.spread_[2]}
    assert model.spread_[2] > 2 * model.spread_[0]
    assert model.feature_importances_[0] > 0.7 and model.feature_importances_[2] < 0.01
    assert set(model.centers_[:, 0]) <= set(range(5))
    step = table.assign(x=table.x + 1e-6)
    slopes = (model.predict(step) - model.predict(table)) / 1e-6
    assert_allclose(model.gradient(table), np.outer(slopes, [0, 1, 0]), atol=1e-3)


def test_with_a_given_spread_the_nodes_are_gaussians_of_one_hot_columns(data):
    table, y, level = data
    model = RBFRegressor(spread=[2, 0.7]).fit(table[["wood", "x"]], y)
    rows, centers = (
        np.column_stack([np.eye(5)[np.intp(k)], x]) for k, x in [(level, table.x), model.centers_.T]
    )
    expected = (
        reference.basis(rows, centers, np.array([2] * 5 + [0.7])) @ model.coef_ + model.intercept_
    )
    assert_allclose(model.predict(table[["wood", "x"]]), expected, atol=1e-7)


FORMS = {
    "categorical": lambda t, k: (
        t.astype({"wood": pd.CategoricalDtype([*NAMES[::-1], "yew"])}),
        {},
    ),
    "categorical integers": lambda t, k: (t.assign(wood=pd.Categorical(10**k)), {}),
    "objects": lambda t, k: (t.astype(object), {}),
    "named numbers": lambda t, k: (t.assign(wood=k / 4), {"categorical_features": ["day", "wood"]}),
    "array": lambda t, k: (t.to_numpy(), {"categorical_features": [0, 2]}),
    "lists": lambda t, k: (t.to_numpy().tolist(), {"categorical_features": [True, False, True]}),
    "Dask": lambda t, k: (
        da.from_array(np.column_stack([k, t.x, t.day == "tue"]), (70, 2)),
        {"categorical_features": np.array([0, 2])},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_model_and_is_saved(form, data, tmp_path):
    table, y, level = data
    X, options = FORMS[form](table, level)
    save(RBFRegressor(**options).fit(X, y), tmp_path / "m")
    expected = RBFRegressor().fit(table, y).predict(table, True)
    assert_allclose(np.array(load(tmp_path / "m").predict(X, True)), expected, atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"refine": True}, {"refine": False}])
def test_a_new_level_is_predicted_as_none_with_bars_that_show_the_levels_scatter(options, data):
    table, y, _ = data
    model = RBFRegressor(**options).fit(table, y)
    each = np.array([model.predict(table.assign(wood=name)) for name in NAMES])
    mean, std = model.predict(table.assign(wood="elm"), return_std=True)
    assert np.array_equal(mean, model.predict(table.assign(wood=None)))
    assert rmse(mean, each.mean(axis=0)) < 0.5 * OFFSETS.std()
    assert 0.4 * OFFSETS.std() < np.median(std) < 3 * OFFSETS.std()


def test_missing_entries_are_a_level_of_their_own(data):
    table, y, level = data
    gaps = np.resize(np.array([None, np.nan, pd.NA, ""], object), 300)
    table = table.assign(wood=np.where(level == 1, gaps, NAMES[level]))
    model = RBFRegressor().fit(table, y)
    assert len(model.categories_[0]) == 5 and rmse(model.predict(table), y) < 0.06


def test_the_numbers_are_turned_and_the_categories_are_left(rng):
    X, level = rng.uniform(-1, 1, (600, 4)), rng.integers(5, size=600)
    table, y = (
        pd.DataFrame(X, columns=list("abcd")).assign(wood=NAMES[level]),
        truth(X.sum(1), level),
    )
    model = RBFRegressor().fit(table[:300], y[:300] + rng.normal(0, 0.02, 300))
    assert "rotated inputs" in model.choices_["warp"]
    assert rmse(model.predict(table[300:]), y[300:]) < 0.06


def test_the_other_priors_act_on_the_numbers(data):
    table, y, level = data
    y, known = y - OFFSETS[level], table[:1].assign(x=0.6)
    model = RBFRegressor(symmetry="odd", boundary=(known, 1.0), monotonic_cst={"x": 1}).fit(
        table, y
    )
    assert_allclose(model.predict(table.assign(x=-table.x)), -model.predict(table), atol=1e-9)
    assert model.predict(known) == pytest.approx(1) and rmse(model.predict(table), y) < 0.15
    assert (
        min(model.gradient(table.assign(wood=name))[:, 1].min() for name in [*NAMES, "elm"]) > -1e-3
    )
    slopes = np.outer(2 * np.cos(2 * table.x) * (1 + 0.2 * OFFSETS[level]), [99, 1, 99])
    model = RBFRegressor(period={"x": np.pi}).fit(table[:30], y[:30], gradients=slopes[:30])
    assert rmse(model.predict(table.assign(x=table.x + np.pi)), y) < 0.07


def test_a_classifier_and_an_update_take_them(data):
    table, y, _ = data
    assert RBFClassifier().fit(table[:200], y[:200] > 0).score(table[200:], y[200:] > 0) > 0.93
    model = RBFRegressor().fit(table, y).partial_fit(table, y + 2 * (table.wood == "oak"))
    assert np.mean((model.predict(table) - y)[table.wood == "oak"]) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (
            {"wood": np.arange(300).astype(str).astype(object) + "a"},
            {},
            "'wood' of `X` has 300 levels",
        ),
        ({"x": [*np.arange(299.0), "n/a"]}, {}, "'x' of `X` holds numbers.*'n/a'"),
        ({"x": [*np.arange(299).astype(str), "?"]}, {}, r"'x' of `X` holds numbers.*'\?'"),
        ({"x": np.nan}, {}, "column 'x'.*SimpleImputer"),
        ({}, {"categorical_features": None}, "'wood' of `X` holds strings"),
        ({}, {"categorical_features": ["wood"]}, "'day'"),
        *(
            ({}, {"categorical_features": bad}, "categorical_features")
            for bad in ("day", [3], ["z"], [True])
        ),
        ({}, {"monotonic_cst": {"wood": 1}}, "input 0, which is categorical"),
        ({}, {"period": {"day": 7}}, "input 2, which is categorical"),
        ({}, {"symmetry": Symmetry.swap(3, 0, 1)}, "moves input 0"),
    ],
)
def test_refusals_name_the_column(change, options, message, data):
    with pytest.raises(ValueError, match=message):
        RBFRegressor(**options).fit(data[0].assign(**change), data[1])


def test_intervals_keep_their_levels_whether_or_not_one_is_missing(rng):
    x = rng.uniform(0, 10, 60)
    model = RBFRegressor().fit(pd.DataFrame({"bin": pd.cut(x, [0, 5, 10])}), 1.0 * (x > 5))
    found = model.predict(pd.DataFrame({"bin": pd.cut([2, 7, 30], [0, 5, 10])}))
    assert_allclose(found, [0, 1, 0.5], atol=0.1)


def test_measurements_that_are_named_as_a_category_are_refused(rng):
    with pytest.raises(ValueError, match="Column 1 of `X` is taken for a category"):
        RBFRegressor(categorical_features=[1]).fit(rng.random((90, 2)), rng.random(90))


@pytest.mark.parametrize(
    "forms", [(np.arange(5), np.arange(5.0), list("01234")), (np.arange(5) / 10,) * 3]
)
def test_a_level_is_the_same_in_any_type(forms, data):
    table, y, level = data
    tables = [table.assign(wood=np.array(form)[level]) for form in forms]
    model = RBFRegressor(categorical_features=["wood", "day"]).fit(tables[0], y)
    for other in *tables[1:], tables[0].astype({"wood": np.float32}):
        assert np.array_equal(model.predict(other), model.predict(tables[0]))


def test_any_number_beyond_the_levels_has_the_bars_and_slopes_of_no_level(data):
    model = RBFRegressor().fit(*data[:2]).model_
    rows = np.array([[number, 0.3, 1] for number in (-1, -7, 5, 1e30)])
    for found in model.std(rows), model.gradient(rows):
        assert_allclose(found, found[[0] * 4], atol=1e-9)


@pytest.mark.parametrize(("first", "later"), [("f4", "f8"), ("M8[s]", "M8[ns]")])
def test_a_change_of_precision_keeps_the_levels(first, later, data):
    _, y, level = data
    table = pd.DataFrame({"k": (level / 10 if first == "f4" else level).astype(first)})
    model = RBFRegressor(categorical_features=["k"]).fit(table, y)
    assert np.array_equal(model.predict(table.astype(later)), model.predict(table))


def test_selectors_keep_a_category_that_matters(rng):
    X = pd.DataFrame({name: pd.Categorical(rng.integers(5, size=200)) for name in "ab"})
    X = X.assign(c=rng.uniform(-1, 1, 200), d=rng.normal(size=200))
    y = X.c + X.b.isin([1, 3]) + rng.normal(0, 0.05, 200)
    by_rank = SelectFromModel(RBFRegressor(), max_features=2, threshold=-np.inf)
    by_rank.fit(X.astype({"a": str, "b": str}), y)
    for selector in by_rank, RFE(RBFRegressor(), n_features_to_select=2).fit(X, y):
        assert selector.get_feature_names_out().tolist() == ["b", "c"]


@pytest.mark.parametrize("form", ["${:,.0f}", "{:.1f}%", "run {:.3f}"])
def test_a_column_with_a_level_for_each_row_is_named_in_a_warning(form, rng):
    x = rng.uniform(1000, 9000, 40)
    with pytest.warns(UserWarning, match="'price' of `X` is taken for a category.*in 40 rows"):
        RBFRegressor().fit(pd.DataFrame({"price": list(map(form.format, x))}), x)
