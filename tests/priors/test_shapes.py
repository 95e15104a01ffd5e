"""Monotonicity, bounds and periods: alone, together, and with the other priors."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import isotonic_regression, minimize

from fastrbf import NARX, RBFClassifier, RBFRegressor, Symmetry, load, save
from fastrbf.priors.monotonic import _least_distance
from tests import reference

SLOW = pytest.mark.slow
EDGE = np.column_stack([np.zeros(9), np.linspace(0, 1, 9)])


def worst_slope(model, X, y, signs, rng):
    """Against the signs, in ranges over the box's width."""
    Q = rng.uniform(X.min(axis=0), X.max(axis=0), (10**5, X.shape[1]))
    slopes = model.gradient(Q).reshape(len(Q), -1, X.shape[1]) * signs * np.ptp(X, axis=0)
    return -(slopes / np.reshape(np.ptp(y, axis=0), (-1, 1))).min()


def test_the_quadratic_program(rng):
    A, b = rng.normal(size=(12, 20)), rng.normal(size=12)
    constraint = {"type": "ineq", "fun": lambda v: A @ v - b}
    expected = minimize(lambda v: v @ v, np.zeros(20), constraints=constraint, tol=1e-12).x
    assert_allclose(_least_distance(A, b)[0], expected, atol=1e-5)


@pytest.mark.parametrize("inputs", [1, 2, pytest.param(6, marks=SLOW)])
def test_monotone_over_the_box_and_no_worse(inputs, rng):
    signs, (X, Q) = np.resize([1, -1], inputs), rng.random((2, 200, inputs))
    y, truth = (np.tanh(12 * A - 6) @ signs for A in (X, Q))
    y += 0.2 * rng.normal(size=200)
    model, free = (RBFRegressor(monotonic_cst=c).fit(X, y) for c in (signs, None))
    assert worst_slope(model, X, y, signs, rng) < 1e-3 < worst_slope(free, X, y, signs, rng)
    assert reference.rmse(model.predict(Q), truth) < reference.rmse(free.predict(Q), truth)
    mean, std = model.predict(Q, return_std=True)
    assert np.mean(np.abs(mean - truth - 0.2 * rng.normal(size=200)) < 1.96 * std) > 0.88


@SLOW
@pytest.mark.parametrize(
    "options",
    [
        {"spread": 0.15},
        {"n_terms": 8},
        {"max_terms": 12},
        {"max_candidates": 40},
        {"noise": 0},
        {"kernel": "cubic"},
        {"alpha": 1e-3},
        {"boundary": (EDGE, 0.0)},
        {"boundary": (EDGE[:2], 0.0), "boundary_method": "geometric"},
        {"symmetry": Symmetry.mirror(2, 0, sign=-1)},
        {"period": [None, 1.0], "bounds": (0, 1.5)},
    ],
)
def test_monotone_with_other_options(options, rng):
    X = rng.random((120, 2))
    y = (X[:, 0] + 0.2 * np.sin(9 * X[:, 0])) * (1.2 + 0.3 * np.sin(2 * np.pi * X[:, 1]))
    y += 0.02 * rng.normal(size=120)
    model = RBFRegressor(monotonic_cst=[1, 0], **options).fit(X, y)
    assert worst_slope(model, X, y, [1, 0], rng) < 1e-3
    assert model.score(X, y) > 0.75
    assert len(model.centers_) <= options.get("n_terms", options.get("max_terms", 999))


@SLOW
def test_skewed_inputs_and_several_outputs(rng):
    X = np.exp(2 * rng.normal(size=(300, 2)))
    Y = np.column_stack(
        [X[:, 0] ** 0.5 / (1 + X[:, 1]), 1e6 * np.log(X[:, 0] / X[:, 1]), np.ones(300)]
    )
    Y[:, :2] *= 1 + 0.1 * rng.normal(size=(300, 2))
    model = RBFRegressor(monotonic_cst=[1, -1]).fit(X, Y)
    assert worst_slope(model, X, Y + np.outer(X[:, 0], [0, 0, 1]), [1, -1], rng) < 1e-3
    assert model.score(X, Y) > 0.9


def test_data_that_contradict_a_prior_give_the_best_that_obeys(rng):
    X = np.linspace(0, 1, 100)[:, None]
    y = np.sin(np.pi * X[:, 0])
    rising = RBFRegressor(monotonic_cst=[1]).fit(X, y).predict(X)
    best = isotonic_regression(y).x
    assert reference.rmse(rising, y) < 1.02 * reference.rmse(best, y)
    assert_allclose(RBFRegressor(monotonic_cst=[-1]).fit(X, X[:, 0]).predict(X), 0.5, atol=0.01)
    capped = RBFRegressor(bounds=(None, 0.7)).fit(X, y)
    assert_allclose(capped.predict(X), np.minimum(y, 0.7), atol=0.01)


@settings(max_examples=15)
@given(st.floats(-2, 0.5), st.floats(0.01, 3), st.sampled_from([1e-8, 1, 1e8]), st.integers(0, 99))
def test_bounds_hold_everywhere(low, width, unit, seed):
    rng, bounds = np.random.default_rng(seed), (unit * low, unit * (low + width))
    X = rng.normal(size=(40, 2))
    model = RBFRegressor(bounds=bounds, linear=True).fit(X, unit * (X[:, 0] + np.sin(X[:, 1])))
    values = model.predict(rng.normal(size=(500, 2)) * 10.0 ** rng.integers(-1, 9, (500, 1)))
    assert bounds[0] <= values.min() <= values.max() <= bounds[1]


def test_a_bounded_model_is_smooth_and_loses_nothing(rng):
    X, Q = rng.uniform(-1, 1, (150, 1)), np.linspace(-1.5, 1.5, 30001)[:, None]
    y = np.maximum(X[:, 0], 0) ** 2 + 0.05 * rng.normal(size=150)
    model, free = (RBFRegressor(bounds=b).fit(X, y) for b in ((0, None), None))
    slopes = model.gradient(Q)[:, 0]
    assert_allclose(slopes[1:-1], np.gradient(model.predict(Q), Q[:, 0])[1:-1], atol=1e-3)
    assert np.abs(np.diff(slopes)).max() < 0.01
    errors = [reference.rmse(m.predict(X), np.maximum(X[:, 0], 0) ** 2) for m in (model, free)]
    assert errors[0] <= errors[1] and model.predict(X, True)[1].min() > 0.03


@settings(max_examples=15)
@given(st.floats(1e-3, 1e5), st.integers(-1000, 1000), st.integers(0, 99))
def test_periods_hold_to_rounding(period, turns, seed):
    rng = np.random.default_rng(seed)
    X, Q = rng.random((2, 40, 2)) * [period, 1]
    y = np.sin(2 * np.pi * X[:, 0] / period) * X[:, 1] + 0.05 * rng.normal(size=40)
    model, moved = RBFRegressor(period=[period, None]).fit(X, y), Q + np.array([turns * period, 0])
    assert_allclose(model.predict(moved, True), model.predict(Q, True), atol=1e-9)
    assert_allclose(model.gradient(moved) * [period, 1], model.gradient(Q) * [period, 1], atol=1e-8)
    assert_allclose(model.gradient(Q)[:, 1], reference.gradient(model.predict, Q)[:, 1], atol=1e-6)


def test_a_period_bridges_the_seam(rng):
    hours = rng.uniform(3, 21, (80, 1))
    y = np.cos(hours[:, 0] * np.pi / 12) + 0.02 * rng.normal(size=80)
    model = RBFRegressor(period=[24]).fit(hours, y)
    assert abs(model.predict([[0.0]])[0] - 1) < 0.05
    assert_allclose(
        model.gradient([[24.0]]), reference.gradient(model.predict, np.zeros((1, 1))), atol=1e-7
    )
    assert (
        model.centers_.shape[1:] == model.spread_.shape == model.feature_importances_.shape == (1,)
    )


@SLOW
def test_every_prior_at_once(rng, tmp_path):
    def f(X):
        return np.tanh(3 * X[:, 0]) * (2 + np.cos(X[:, 1] - 1)) / 3

    X, Q = rng.uniform([-1, 0], [1, 2 * np.pi], (2, 40, 2))
    frame, y = pd.DataFrame(X, columns=["x", "angle"]), f(X) + 0.05 * rng.normal(size=40)
    known = np.array([[1.0, 1.0], [0.5, 4.0]])
    model = RBFRegressor(
        symmetry=Symmetry.mirror(2, 0, sign=-1, origin=[0, 1])
        & Symmetry.mirror(2, 1, origin=[0, 1]),
        boundary=(known, f(known)),
        monotonic_cst={"x": 1},
        bounds=(-2, 1),
        period={"angle": 2 * np.pi},
    ).fit(frame, y, gradients=reference.gradient(f, X) + 0.05 * rng.normal(size=X.shape))
    save(model, tmp_path / "model")
    copy, inner = load(tmp_path / "model"), model.model_
    assert_array_equal(copy.predict(frame, True), model.predict(frame, True))
    assert copy.period == [None, 2 * np.pi]
    assert_allclose(inner(Q), -inner([0, 2 + 2 * np.pi] - Q), atol=1e-9)
    assert_allclose(inner(known)[:, 0], f(known), atol=1e-6)
    assert np.abs(inner(10 * Q)).max() <= 1 and worst_slope(inner, X, y, [1, 0], rng) < 1e-3
    assert reference.rmse(inner(Q)[:, 0], f(Q)) < 0.02


def test_known_values_at_a_bound_are_kept(rng):
    X = rng.random((80, 2))
    boundary = np.vstack([EDGE, [0.05, 0.5]]), [*np.zeros(9), 0.01]
    model = RBFRegressor(boundary=boundary, bounds=(0, None)).fit(
        X, X[:, 0] ** 2 + 0.05 * rng.normal(size=80)
    )
    assert_allclose(model.predict(boundary[0]), boundary[1], atol=1e-7)


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"monotonic_cst": [1, 0], "symmetry": "even"}, "`monotonic_cst` and `symmetry`"),
        (
            {"monotonic_cst": [1, -1], "symmetry": Symmetry.swap(2, 0, 1)},
            "`monotonic_cst` and `symmetry`",
        ),
        (
            {"monotonic_cst": [1, 0], "symmetry": Symmetry.rotation(2, 3)},
            "`monotonic_cst` and `symmetry`",
        ),
        ({"monotonic_cst": [0, 1], "period": [None, 1]}, "`monotonic_cst` and `period`"),
        (
            {"monotonic_cst": [0, 1], "boundary": (EDGE, -EDGE[:, 1])},
            "`monotonic_cst` and `boundary`",
        ),
        ({"bounds": (0, 1), "boundary": (EDGE, 2.0)}, "`boundary` and `bounds`"),
        ({"bounds": (0, 1), "symmetry": "odd"}, "`bounds` and `symmetry`"),
        ({"period": [1, 2], "symmetry": Symmetry.swap(2, 0, 1)}, "`period` and `symmetry`"),
        ({"period": [None, 1], "boundary": (EDGE, EDGE[:, 1])}, "`boundary`.*`period`"),
        ({"period": [0, 1]}, "`period` must"),
        ({"period": {"a": 1}}, "not columns"),
        ({"monotonic_cst": [2, 0]}, "`monotonic_cst` must"),
        ({"bounds": (1, 0)}, "low < high"),
        ({"bounds": 1}, "pair"),
    ],
)
def test_contradictions_name_the_pair(options, names, rng):
    with pytest.raises(ValueError, match=names):
        RBFRegressor(**options).fit(rng.random((20, 2)), rng.random(20))


@SLOW
def test_a_classifier(rng):
    X = rng.random((200, 2))
    labels = X[:, 0] + 0.3 * np.sin(2 * np.pi * X[:, 1]) + 0.1 * rng.normal(size=200) > 0.5
    model = RBFClassifier(monotonic_cst=[1, 0], period=[None, 1]).fit(X, labels)
    line = np.column_stack([np.linspace(0.02, 0.98, 50), np.full(50, 1.3)])
    assert np.diff(model.decision_function(line)).min() > -1e-4 and model.score(X, labels) > 0.85


@SLOW
@pytest.mark.parametrize("free_run", [False, True])
def test_in_a_narx(free_run, rng):
    u, y = rng.uniform(0, 6, 600), np.zeros(600)
    for t in range(1, 600):
        y[t] = np.clip(0.8 * y[t - 1] + 0.5 * np.sin(2 * np.pi * u[t - 1] / 3) + 0.1, 0, 1)
    y += 0.03 * rng.normal(size=600)
    estimator = RBFRegressor(monotonic_cst=[1, 0], bounds=(0, 1), period=[None, 3])
    model = NARX(estimator, y_lags=[1], u_lags=[1], free_run=free_run).fit(u, y)
    run = model.simulate(u, y[:1])
    assert 0 <= run[1:].min() <= run.max() <= 1 and reference.rmse(run, y) < 0.07
    assert_allclose(model.simulate(u + 30, y[:1]), run, atol=1e-9)
    assert worst_slope(model.estimator_, np.column_stack([y, u])[:-1], y, [1, 0], rng) < 1e-3
