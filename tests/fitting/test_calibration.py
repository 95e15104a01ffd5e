"""The error bars, against dense algebra and real refits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastrbf import RBFRegressor
from fastrbf.fitting.calibration import _prior_at_centers, are_precisions, student_errors
from fastrbf.gp.posterior import plain_nodes
from fastrbf.gp.system import HeldOut
from fastrbf.model.profile import Profile, _around
from tests import reference
from tests.gp.oracle import prior, process_of, random_sample


def test_error_bars_are_those_of_bayesian_regression_scaled_to_real_refits(rng):
    X, Q = rng.uniform(-1, 1, (2, 80, 2))
    y = np.sin(3 * X[:, 0]) + 0.1 * rng.normal(size=80)
    model = RBFRegressor(
        spread=0.6, alpha=0, regularization=0, n_terms=12, fit_intercept=False
    ).fit(X, y)
    bars, centers = model.model_.error_bars, model.centers_
    P, prior = (
        reference.basis(X, centers, 0.6),
        bars.noise * reference.basis(centers, centers, 0.6),
    )

    def variance(at, P, inducing):
        p, k = reference.basis(at, centers, 0.6), reference.basis(at, inducing, 0.6)
        leverage = np.sum(p * np.linalg.solve(P.T @ P + prior, p.T).T, axis=1)
        power = 1 - np.sum(
            k * np.linalg.solve(reference.basis(inducing, inducing, 0.6), k.T).T, axis=1
        )
        return bars.noise * (1 + leverage) + power, power

    shape, power = variance(1.5 * Q, P, bars.power.points)
    beyond = np.maximum(power - bars.usual_power, 0) / (1 - bars.usual_power)
    expected = np.sqrt(bars.scale * shape + bars.far * beyond**2) * bars.unit
    assert_allclose(model.predict(1.5 * Q, return_std=True)[1], expected, rtol=1e-5)
    covered = []
    for i, rest in enumerate(~np.eye(80, dtype=bool)):
        error = y[i] - P[i] @ np.linalg.lstsq(P[rest], y[rest])[0]
        shape = variance(
            X[[i]], P[rest], bars.power.points[(bars.power.points != X[i]).any(axis=1)]
        )[0]
        covered.append(abs(error) * (1 + 12 / 80) <= 1.96 * np.sqrt(bars.scale * shape) * bars.unit)
    assert 0.92 <= np.mean(covered) <= 0.975


@pytest.mark.parametrize("followed", [0.0, 0.4, 1.0])
def test_a_student_gives_back_the_share_of_each_pull_that_it_followed(followed, rng):
    errors, eta = rng.normal(size=(50, 2)), rng.uniform(0.1, 0.9, 50)
    residuals = errors - followed * errors * (1 - eta)[:, None]
    assert_allclose(student_errors(HeldOut(errors, eta), residuals, np.array([1.0, 7.0])), errors)


def test_weights_count_as_precisions_only_if_the_errors_bear_that_out(rng):
    weights, squares = rng.lognormal(0, 1, 300), rng.normal(size=300) ** 2
    assert are_precisions(squares / weights, weights)
    assert not are_precisions(squares, weights)


@pytest.mark.parametrize("options", [{}, {"n_terms": 5}])
@pytest.mark.parametrize("seed", range(4))
def test_errors_that_are_all_rounding_give_finite_bars(seed, options):
    X = np.random.default_rng(seed).random((200, 2))
    mean, std = RBFRegressor(**options).fit(X, X[:, 1]).predict(X, return_std=True)
    assert_allclose(mean, X[:, 1], atol=1e-3)
    assert (std < 1e-2).all()


@pytest.mark.parametrize("seed", [0, 4, 9, 13, 16])
def test_bars_stay_bounded_where_narrow_nodes_have_moved_between_the_rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0.02, 1, (80, 2))
    y = X[:, 0] / X[:, 1] + 0.05 * rng.normal(size=80)
    model = RBFRegressor(refine=True).fit(X, y)
    assert model.predict(rng.uniform(0.02, 1, (1500, 2)), return_std=True)[1].max() < np.ptp(y)


@pytest.mark.parametrize("seed", range(3))
def test_rows_of_negligible_weight_add_nothing_to_the_noise(seed):
    rng = np.random.default_rng(seed)
    X, is_light = rng.random((600, 2)), rng.random(600) < 0.4
    truth = np.exp(4 * X[:, 0])
    y = truth * np.exp(np.where(is_light, 1.0, 0.05) * rng.normal(size=600))
    model = RBFRegressor().fit(X, y, sample_weight=np.where(is_light, 1e-9, 1.0))
    assert model.noise_ < 1.3 * reference.rmse(y[~is_light], truth[~is_light])


@pytest.mark.parametrize("seed", range(4))
def test_a_few_heavy_rows_take_nothing_from_the_noise(seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.random((400, 2)), np.where(rng.random(400) < 0.02, 1e4, 1.0)
    y = np.sin(4 * X).prod(axis=1) + 0.1 * rng.normal(size=400)
    assert RBFRegressor().fit(X, y, sample_weight=weights).noise_ == pytest.approx(0.1, rel=0.3)


def test_the_prior_at_the_centres_is_the_processs_penalty_on_the_values_there(rng):
    process, centers = process_of(random_sample(rng)), rng.uniform(-1, 1, (6, 2))
    nodes = plain_nodes(process, centers)
    values = nodes.combine(np.eye(len(nodes)))(centers)
    C = prior(process, centers, centers) + process.noise * np.eye(6)
    B = _prior_at_centers(nodes, process)
    assert_allclose(B.T @ B, process.noise * values.T @ np.linalg.solve(C, values), atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("factors", [0, 5])
@pytest.mark.parametrize("shape", [(30, 61), (40, 200)])
def test_the_bars_of_a_wide_table_suit_rows_outside_the_span_of_the_first(shape, factors, seed):
    (rows, inputs), rng = shape, np.random.default_rng(seed)
    Z = rng.normal(size=(rows + 1000, factors))
    X = rng.normal(Z @ rng.normal(size=(factors, inputs)))
    y = rng.normal((Z if factors else X).sum(axis=1), 0.3)
    mean, std = RBFRegressor().fit(X[:rows], y[:rows]).predict(X[rows:], return_std=True)
    assert 0.6 < np.median(std) / np.std(mean - y[rows:]) < 3


@pytest.mark.parametrize("inputs", [2, 3, 4])
@pytest.mark.parametrize("levels", [3, 4])
def test_a_factorial_design_keeps_its_curvature_and_bars_between_the_levels(levels, inputs, rng):
    axes = np.meshgrid(*[np.linspace(-1, 1, levels)] * inputs)
    X, Q = np.reshape(axes, (inputs, -1)).T, rng.uniform(-1, 1, (1000, inputs))
    slopes = rng.normal(size=inputs)
    model = RBFRegressor().fit(X, X @ slopes + X[:, 0] ** 2)
    mean, std = model.predict(Q, return_std=True)
    error = np.std(mean - Q @ slopes - Q[:, 0] ** 2)
    assert error < 0.07 and np.median(std) > error / 2


@pytest.mark.parametrize(("rows", "inputs"), [(30, 1), (200, 1), (500, 2)])
@pytest.mark.parametrize("jump", [np.sign, lambda x: np.arcsinh(2e4 * x) / 5])
def test_the_bars_are_wide_at_a_jump_and_not_elsewhere(rows, inputs, jump, rng):
    X, Q = rng.uniform(-1, 1, (rows, inputs)), rng.uniform(-1, 1, (2000, inputs))
    X[:, 0] = np.linspace(-1, 1, rows)
    y, new = (jump(A[:, 0] - 0.13) + A[:, -1] + rng.normal(0, 0.02, len(A)) for A in (X, Q))
    mean, std = RBFRegressor().fit(X, y).predict(Q, return_std=True)
    far = np.abs(Q[:, 0] - 0.13) > 0.3
    assert np.median(std[far]) < 3 * reference.rmse(mean[far], new[far])
    assert np.mean(np.abs(mean - new) < 1.96 * std) > 0.88


def test_twenty_rows_can_show_a_clear_trend_in_the_errors():
    X = np.linspace(0, 1, 20)[:, None]
    squares = np.exp(5 * X)
    ratios = squares / Profile.fitted(X, 0 * X, squares, 0.0)(X, 0 * X)
    assert ratios.max() < 1.1 * ratios.min()


def test_the_outer_knots_are_as_far_out_as_the_worst_rows_are_apart():
    assert_allclose(_around(np.array([50, 53]), 101), [0.47, 0.5, 0.53, 0.56, 1])


@pytest.mark.parametrize(("rows", "inputs"), [(40, 1), (100, 2), (400, 2)])
@pytest.mark.parametrize("seed", range(3))
def test_the_bars_at_an_exact_jump_are_no_wider_than_the_jump(rows, inputs, seed):
    rng = np.random.default_rng(seed)
    X, Q = rng.random((rows, inputs)), rng.random((2000, inputs))
    model = RBFRegressor().fit(X, np.sin(4 * X[:, 0]) + X[:, -1] + 3 * (X[:, 0] > 0.5))
    assert model.predict(Q, return_std=True)[1].max() < 3


def test_the_knots_ignore_a_stray_large_error_on_either_side():
    assert_allclose(_around(np.r_[2, 45:55, 97], 101), [0.36, 0.45, 0.54, 0.63, 1])


def test_each_outputs_curves_have_its_own_cap():
    knots = np.tile(np.arange(5.0), (2, 1))
    profile = Profile(np.array([1, 0]), np.array([0, 0]), knots, knots).capped(np.array([2, 9]))
    assert_allclose(profile(np.array([[0.0], [4.0]]), np.zeros((2, 2))), [[1, 1], [2, 9]])
