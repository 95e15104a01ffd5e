"""NaN in the targets, and the estimators inside other tools."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.feature_selection import RFE, SelectFromModel

from fastrbf import RBFClassifier, RBFRegressor
from tests.reference import rmse


@pytest.fixture
def data(rng):
    X = rng.uniform(-1, 1, (120, 2))
    Y = np.column_stack([np.sin(3 * X[:, 0]), X.prod(axis=1), np.exp(X[:, 1])])
    Y += rng.normal(0, 0.05, Y.shape)
    Y[::3, 0] = Y[1::3, 1] = Y[::3, 2] = np.nan
    return X, Y


@pytest.mark.parametrize("form", [np.asarray, np.ma.masked_invalid, lambda Y: da.from_array(Y, 50)])
def test_each_output_gets_the_model_of_the_rows_at_which_it_is_known(form, data):
    X, Y = data
    Y[7, 1] = -999
    Y[8, 1] = -999
    options = {"bounds": ([-1.2, -1.2, 0], None)}
    model = RBFRegressor(**options).fit(
        da.asarray(X) if isinstance(form(Y), da.Array) else X, form(Y)
    )
    for k, y in enumerate(Y.T):
        rows = ~np.isnan(y)
        alone = RBFRegressor(bounds=(options["bounds"][0][k], None)).fit(X[rows], y[rows])
        assert_allclose(np.array(model.predict(X, True))[..., k], alone.predict(X, True), atol=1e-9)
    assert list(model.outliers_) == [7, 8]


def test_a_limit_on_the_terms_is_shared(data):
    assert len(RBFRegressor(n_terms=11).fit(*data).centers_) == 11
    with pytest.raises(ValueError, match="2 different sets of rows"):
        RBFRegressor(max_terms=1).fit(*data)


@pytest.mark.parametrize("values", [1, 3, 8, 30])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_gradients_count_at_rows_that_have_no_value(values, noise, rng):
    X, Q = rng.uniform(-1, 1, (2, 50, 2))
    y, truth = (np.sin(3 * A[:, 0]) + A[:, 1] for A in (X, Q))
    gradients = np.column_stack([3 * np.cos(3 * X[:, 0]), np.ones(50)])
    y[values:] = np.nan
    y, gradients = (a + rng.normal(0, noise, a.shape) for a in (y, gradients))
    mean, std = RBFRegressor().fit(X, y, gradients=gradients).predict(Q, return_std=True)
    assert rmse(mean, truth) < 0.03 and np.mean(np.abs(mean - truth) < 3 * std) > 0.7


def test_streamed_rows_may_lack_an_output_or_a_value(rng):
    X = rng.uniform(-1, 1, (40_000, 1))
    Y = np.hstack([np.sin(3 * X), X**2]) + rng.normal(0, 0.1, (40_000, 2))
    gradients = np.full((40_000, 2, 1), np.nan)
    gradients[::9, 0] = 3 * np.cos(3 * X[::9])
    Y[200:, 0] = np.nan
    found = RBFRegressor(max_candidates=50).fit(X, Y, gradients=gradients).predict(X)
    assert rmse(found, np.hstack([np.sin(3 * X), X**2])) < 0.015


def test_a_row_or_an_output_with_nothing_known_is_refused(data):
    X, Y = data
    with pytest.raises(ValueError, match="output 3"):
        RBFRegressor().fit(X, np.pad(Y, [(0, 0), (0, 1)], constant_values=np.nan))
    for bad in [np.nan] * 3, [1, np.inf, 1]:
        Y[5] = bad
        with pytest.raises(ValueError, match="row 5"):
            RBFRegressor().fit(X, Y)


@pytest.mark.parametrize("options", [{}, {"max_terms": 3}, {"spread": 0.5}])
@pytest.mark.parametrize("kind", [RBFRegressor, RBFClassifier])
def test_selectors_keep_the_columns_that_matter(kind, options, rng):
    X = rng.random((150, 4))
    y = np.sin(4 * X[:, 2]) + 2 * X[:, 3]
    model, y = kind(**options), y > 1.3 if kind is RBFClassifier else y
    by_rank = SelectFromModel(model, max_features=2, threshold=-np.inf)
    for selector in RFE(model, n_features_to_select=2), by_rank:
        assert selector.fit(X, y).get_support(True).tolist() == [2, 3]
        assert len(selector.estimator_.coef_) == len(selector.estimator_.centers_)


def test_a_subclass_may_have_parameters_of_its_own(data):
    class Wide(RBFRegressor):
        def __init__(self, factor=2.0):
            super().__init__(spread=0.4 * factor)
            self.factor = factor

    assert_allclose(Wide().fit(*data).spread_, 0.8)


def test_the_score_skips_unknown_entries(data):
    X, Y = data
    model = RBFRegressor().fit(X, Y)
    shares = np.nanmean(np.square(Y - model.predict(X)), axis=0) / np.nanvar(Y, axis=0)
    assert model.score(X, Y) == pytest.approx(1 - shares.mean())


def test_each_output_keeps_the_weights_of_its_rows(data, rng):
    X, Y = data
    weights = rng.integers(3, size=120)
    rows = ~np.isnan(Y[:, 1])
    alone = RBFRegressor().fit(X[rows], Y[rows, 1], weights[rows])
    assert_allclose(RBFRegressor().fit(X, Y, weights).predict(X)[:, 1], alone.predict(X), atol=1e-9)


def test_an_update_passes_over_a_row_with_nothing_known_if_it_has_no_weight(data):
    X, y = data[0], data[1][:, 0]
    rows = ~np.isnan(y)
    found, expected = (RBFRegressor().fit(X[rows], y[rows]) for _ in range(2))
    found.partial_fit(X, y + 1, 1.0 * rows)
    assert_allclose(found.predict(X), expected.partial_fit(X[rows], y[rows] + 1).predict(X))
