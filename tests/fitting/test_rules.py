"""Rules of the fit, each against an oracle or a property."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

from fastrbf import RBFClassifier, RBFRegressor
from fastrbf.data.rows import Rows
from fastrbf.data.sample import Sample, Slopes
from fastrbf.fitting import student
from fastrbf.fitting.candidates import CrossValidation
from fastrbf.gp import posterior
from fastrbf.model.stack import Stack
from tests.gp.oracle import process_of


def test_tiny_classes_that_share_a_point_are_not_passed_through():
    counts = [41, 10, 10, 40]
    X, labels = np.repeat([0.0, 0, 1, 1], counts)[:, None], np.repeat([0, 1, 0, 1], counts)
    model = RBFClassifier().fit(X, labels)
    assert not model.choices_["noise_free"]
    assert_allclose(model.predict_proba([[0], [1]])[:, 1], [0.2, 0.8], atol=0.05)


def test_a_level_set_beside_another_output_is_fitted_as_if_alone(rng):
    X = rng.normal(size=(30, 2))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    Y, gradients = X * [0, 1], np.stack([X, np.tile([0.0, 1.0], (30, 1))], axis=1)
    both = RBFRegressor().fit(X, Y, gradients=gradients)
    alone = RBFRegressor().fit(X, Y[:, 0], gradients=X)
    assert_allclose(both.predict(1.3 * X)[:, 0], alone.predict(1.3 * X), rtol=1e-6)


def test_no_noise_keeps_even_a_gross_value(rng):
    X = rng.uniform(-1, 1, (80, 2))
    y = np.sin(2 * X[:, 0]) + 50 * (np.arange(80) == 7)
    model = RBFRegressor(noise=0).fit(X, y)
    assert not len(model.outliers_)
    assert_allclose(model.predict(X), y, atol=1e-3)


@pytest.mark.parametrize(("noise", "has_slopes"), [(0.05, False), (500.0, False), (0.05, True)])
def test_passes_give_the_summarys_mean_and_leverages(noise, has_slopes, monkeypatch, rng):
    X, weights = rng.uniform(-1, 1, (6000, 2)), rng.lognormal(0, 0.7, 6000)
    Y = np.sin(3 * X[:, :1]) + 0.2 * rng.normal(size=(6000, 1))
    rows = Sample.of(X, Y, weights, np.arange(6000))
    if has_slopes:  # they disagree with the values, so it shows if they are ignored
        along = np.tile([0.0, 1.0], (6000, 1))
        rows = replace(
            rows, slopes=Slopes(np.arange(6000), X, along, 1 + 0 * Y, weights, weights < 0)
        )
    process, few = replace(process_of(rows), noise=noise), rows.take(np.arange(600))

    def solved(passes_cost):
        monkeypatch.setattr(posterior, "_PASSES_COST", passes_cost)
        return posterior.streamed_posterior(
            process, X[:30], lambda leaf, _: leaf(rows), few, 0.1, np.arange(200)
        )

    direct, found = solved(np.inf), solved(0)
    assert_allclose(found.mean(X), direct.mean(X), atol=0.02)
    leverages = [np.mean(1 - each.held_out.eta) for each in (found, direct)]
    assert leverages[0] == pytest.approx(leverages[1], rel=0.3)


def test_the_noise_of_mapped_targets_is_in_the_users_units(rng):
    X = rng.uniform(-1, 1, (300, 2))
    truth = 1000 * np.exp(2 * np.sin(3 * X[:, 0]) + 2 * X[:, 1])
    model = RBFRegressor().fit(X, truth * rng.lognormal(0, 0.05, 300))
    assert "asinh targets" in model.choices_["warp"]
    assert model.noise_ == pytest.approx(0.05 * np.median(truth), rel=0.4)


def test_loo_score_is_that_of_the_bounded_model(rng):
    X = rng.uniform(-1, 1, (2200, 2))
    y = X[:, 0] + 0.05 * rng.normal(size=2200)
    model = RBFRegressor(bounds=(-0.7, 0.7)).fit(X[:200], y[:200])
    expected = r2_score(y[200:], model.predict(X[200:]))
    assert 1 - model.loo_score_ == pytest.approx(1 - expected, rel=0.3)


def test_a_bias_that_monotonicity_brings_is_taken_out(monkeypatch, rng):
    monotone = student.monotone
    monkeypatch.setattr(student, "monotone", lambda *args: monotone(*args).shifted(0.2))
    X = rng.uniform(-1, 1, (150, 2))
    y = np.tanh(5 * X[:, 0]) + 0.05 * rng.normal(size=150)
    model = RBFRegressor(monotonic_cst=[1, 0], max_terms=30).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean(), abs=0.01)


def test_a_pass_skips_dropped_rows_and_those_of_no_weight(rng):
    count, dropped = 40_000, np.array([3, 16_384, 39_999])
    weights = np.where(np.arange(count) % 7 == 1, 0.0, 1.0)
    rows = Rows(np.zeros((count, 1)), np.zeros((count, 1)), weights, None, dropped)
    seen = rows.reduce(lambda block: block.numbers, np.append, lambda: None)
    assert_array_equal(seen, np.setdiff1d(np.flatnonzero(weights), dropped))


def test_a_stack_gives_error_bars_in_the_users_order(rng):
    X = rng.uniform(-1, 1, (40, 1))
    a, b = (RBFRegressor().fit(X, size * rng.normal(size=40)).model_ for size in (1, 100))
    stack = Stack((a, b), (np.array([1]), np.array([0])))
    assert_array_equal(stack.std(X), np.hstack([b.std(X), a.std(X)]))


@pytest.mark.parametrize("seed", range(3))
def test_far_queries_of_a_positive_power_law_are_not_hugely_negative(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 1, (150, 2))
    model = RBFRegressor().fit(X, np.exp(30 * (X[:, 0] - 1) + np.sin(3 * X[:, 1])))
    assert "asinh targets" in model.choices_["warp"]
    assert model.predict([[-2.0, 0.5], [-5.0, 0.5]]) == pytest.approx(0, abs=0.25)


def test_widths_are_tied_only_where_the_rows_are_few_for_them(monkeypatch, rng):
    scored, has_ties = CrossValidation.scored, []

    def recorded(cv, candidate):
        has_ties.append(not candidate.process.space.ties.any())
        return scored(cv, candidate)

    monkeypatch.setattr(CrossValidation, "scored", recorded)
    for rows in 700, 500:
        X = rng.normal(size=(rows, 3))
        RBFRegressor().fit(X, np.sin(X).sum(axis=1) + 0.1 * rng.normal(size=rows))
        assert any(has_ties) == (rows == 500)


@pytest.mark.parametrize(("frequency", "least", "most"), [(1, 500, 500), (25, 1000, 2000)])
def test_the_pool_is_no_larger_than_the_function_needs(frequency, least, most, rng):
    X = rng.uniform(-1, 1, (9000, 2))
    y = np.sin(frequency * X[:, 0]) * np.cos(frequency * X[:, 1]) + 0.1 * rng.normal(size=9000)
    assert least <= RBFRegressor().fit(X, y).choices_["max_candidates"] <= most
