"""Several outputs: none hurts another, and the stack of their models reads as one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastrbf import RBFRegressor
from tests import reference
from tests.reference import rmse


def test_each_of_a_few_outputs_is_fitted_as_if_it_were_alone(rng):
    X, Q = rng.lognormal(size=(2, 120, 2))
    Y = np.column_stack([X[:, 0] * X[:, 1], np.sin(X[:, 0]), X[:, 1]])
    Y += [0, 0.05, 3] * rng.normal(size=Y.shape)
    Y[4, 1] = -999
    model, alone = RBFRegressor().fit(X, Y), [RBFRegressor().fit(X, y) for y in Y.T]
    for k, one in enumerate(alone):
        assert_allclose(np.array(model.predict(Q, True))[..., k], one.predict(Q, True), atol=1e-9)
        assert_allclose(model.gradient(Q)[:, k], one.gradient(Q), atol=1e-9)
        assert_allclose(model.coef_[model.coef_[:, k] != 0, k], one.coef_)
        assert_allclose(model.centers_[model.coef_[:, k] != 0], one.centers_)
        assert_allclose(model.linear_coef_[:, k], one.linear_coef_)
        assert (model.noise_[k], model.intercept_[k]) == pytest.approx((one.noise_, one.intercept_))
        assert {key: each[k] for key, each in model.choices_.items()} == one.choices_
    assert model.outliers_.tolist() == [4]
    assert model.loo_score_ == pytest.approx(np.mean([one.loo_score_ for one in alone]))
    assert_array_equal(model.selection_.coef[model.selection_.indices < 120], model.coef_)


def test_many_outputs_are_sorted_by_how_hard_they_are(rng):
    def field(U):
        return np.sin(np.linspace(1, 3, 40) * U[:, :1]) + U[:, 1:]

    X, Q = rng.uniform(-1, 1, (2, 200, 2))
    noise = np.resize([0.001, 0.3, 0.3], 40)
    model = RBFRegressor().fit(X, field(X) + noise * rng.normal(size=(200, 40)))
    assert 2 <= len(model.model_.parts) <= 16
    assert (np.std(model.predict(Q) - field(Q), axis=0) < 0.6 * noise).all()
    assert_allclose(model.noise_, noise, rtol=0.3)
    assert_allclose(model.gradient(Q), reference.gradient(model.predict, Q), atol=1e-4)


@pytest.mark.slow
def test_thousands_of_outputs_take_few_fits(rng):
    X = rng.uniform(-1, 1, (300, 2))
    truth = np.sin(X @ rng.normal(size=(2, 3000)) + rng.uniform(0, 6, 3000))
    model = RBFRegressor().fit(X, truth + 0.1 * rng.normal(size=truth.shape))
    assert len(model.model_.parts) <= 16 and reference.rmse(model.predict(X), truth) < 0.04


@pytest.mark.parametrize("limit", [{"n_terms": 7}, {"max_terms": 7}])
def test_a_limit_on_the_terms_is_for_all_the_outputs_together(limit, rng):
    X = rng.uniform(-1, 1, (150, 2))
    Y = np.sin(3 * X) * X[:, ::-1] + 0.02 * rng.normal(size=X.shape)
    assert len(RBFRegressor(**limit).fit(X, Y).centers_) == 7


def test_each_output_gets_its_own_known_values_and_bounds(rng):
    X = rng.uniform(-1, 1, (100, 2))
    options = {"boundary": ([[0, 0]], [[0, 10]]), "bounds": ([-0.5, 9.8], [0.5, None])}
    model = RBFRegressor(**options).fit(X, np.sin(X) + np.array([0, 10]))
    assert_allclose(model.predict([[0, 0]]), [[0, 10]], atol=1e-5)
    assert_allclose(model.predict([[-1, -1]]), [[-0.5, 9.8]], atol=0.05)


def test_a_few_hard_outputs_among_many_get_models_of_their_own(rng):
    def field(U):
        return np.hstack([np.sin(8 * U[:, :2]), np.sin(np.linspace(0.5, 1, 20) * U[:, 2:])])

    X, Q = rng.uniform(-1, 1, (2, 150, 3))
    model = RBFRegressor().fit(X, field(X) + 0.03 * rng.normal(size=(150, 22)))
    assert np.std(model.predict(Q) - field(Q), axis=0).max() < 0.04


@pytest.mark.parametrize("options", [{"spread": 0.8}, {"n_terms": 25}, {"alpha": 1e-10}])
def test_outputs_that_share_a_network_keep_the_slopes_that_only_one_has(options, rng):
    X, Q = rng.uniform(-1, 1, (14, 2)), rng.uniform(-1, 1, (300, 2))
    Y = np.column_stack([np.sin(3 * X).sum(axis=1), np.square(X).sum(axis=1)])
    gradients = np.stack([3 * np.cos(3 * X), np.full(X.shape, np.nan)], axis=1)
    errors = [
        rmse(model.fit(X, Y, gradients=given).predict(Q)[:, 0], np.sin(3 * Q).sum(axis=1))
        for model, given in [(RBFRegressor(**options), gradients), (RBFRegressor(**options), None)]
    ]
    assert errors[0] < 0.7 * errors[1]
