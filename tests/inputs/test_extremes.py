"""Huge, tiny and ill-chosen numbers give the right result or an error, and never a hang."""

import numpy as np
import pytest
import scipy.signal
from numpy.testing import assert_allclose, assert_array_equal

from fastrbf import NARX, RBFClassifier, RBFRegressor, forward_select
from tests.reference import rmse

X = np.linspace(0, 6, 100)[:, None]
Y = np.sin(X[:, 0]) + 0.05 * np.random.default_rng(0).normal(size=100)
OPTIONS = [{}, {"max_candidates": 30}, {"symmetry": "odd", "linear": True}, {"kernel": "matern32"}]


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("wild", [1e20, -1e100, 1e308])
def test_a_huge_input_is_named(wild, options):
    with pytest.raises(ValueError, match="in row 50 and column 0"):
        RBFRegressor(**options).fit(np.where(np.arange(100)[:, None] == 50, wild, X), Y)


@pytest.mark.parametrize("options", OPTIONS)
def test_a_huge_query(options):
    model = RBFRegressor(**options | {"linear": False}).fit(X, Y)
    assert np.isfinite([*model.predict([[1e200]], True), model.gradient([[1e200]])[0]]).all()


@pytest.mark.parametrize("options", [*OPTIONS, {"boundary": ([[0.0]], 0.0)}])
@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_targets_of_any_size(size, options):
    both = np.column_stack([Y, Y**2])
    tidy, scaled = (RBFRegressor(**options).fit(X, both * [s, 1 / s]) for s in (1, size))
    assert_allclose(
        np.divide(scaled.predict(X, True), [size, 1 / size]), tidy.predict(X, True), atol=1e-5
    )


@pytest.mark.parametrize("size", [1e200, 1e-200])
@pytest.mark.slow
def test_inputs_and_signals_of_any_size(size, rng):
    model = RBFRegressor(linear=True).fit(X * size, Y)
    assert rmse(model.predict(X * size), np.sin(X[:, 0])) < 0.03
    u = rng.normal(size=500)
    y = scipy.signal.lfilter([1], [1, -0.8], u)
    run = NARX(y_lags=[1], u_lags=[0]).fit(u, y * size).simulate(u, y[:1] * size)
    assert_allclose(run / size, y, atol=1e-3)
    with pytest.raises(ValueError, match="to square"):
        forward_select(X * size, Y)


@pytest.mark.parametrize(("spread", "fault"), [(1000, "wide"), (1e9, "wide"), (1e-3, "narrow")])
@pytest.mark.parametrize("options", [{}, {"alpha": 0}, {"max_candidates": 30}])
def test_a_useless_spread_is_named(spread, fault, options):
    with pytest.raises(ValueError, match=f"`spread`.*too {fault}"):
        RBFRegressor(spread=spread, **options).fit(X, Y)


def test_a_wide_spread_that_serves_is_taken():
    assert RBFRegressor(spread=50).fit(X, X[:, 0]).score(X, X[:, 0]) > 0.999


@pytest.mark.parametrize(("classes", "members"), [(2, 1), (3, 1), (7, 1), (2, 2), (4, 2)])
@pytest.mark.parametrize("inputs", [1, 5])
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_a_classifier_of_very_few_samples(classes, members, inputs, rng):
    labels = np.repeat(np.arange(classes), members)
    points = labels[:, None] + 0.1 * rng.normal(size=(len(labels), inputs))
    assert_array_equal(RBFClassifier().fit(points, labels).predict(points), labels)
