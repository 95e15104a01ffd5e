"""Noise with heavy tails on both sides is winsorised, and nothing else is."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastrbf import RBFRegressor
from fastrbf.data.sample import Sample
from fastrbf.fitting.band import Band
from fastrbf.fitting.outliers import Scale, _winsorizing_limits
from fastrbf.gp.transforms import Transforms
from tests.reference import rmse


def wave(X):
    return np.sin(3 * X[:, 0])


@pytest.mark.parametrize("degrees", [1.0, 1.5])
@pytest.mark.parametrize("seed", range(4))
def test_the_function_shows_through_and_the_bars_cover(degrees, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (6000, 2))
    y = wave(X) + 0.1 * rng.standard_t(degrees, 6000)
    model = RBFRegressor().fit(X[:2000], y[:2000])
    mean, std = model.predict(X[2000:], return_std=True)
    assert rmse(mean, wave(X[2000:])) < 0.05 and len(model.outliers_) <= 3
    assert 0.92 < np.mean(np.abs(mean - y[2000:]) < 1.96 * std) < 0.99


@pytest.mark.slow
def test_rows_outside_the_sample_are_winsorised_too(rng):
    X = rng.uniform(-1, 1, (100_000, 2))
    model = RBFRegressor().fit(X, wave(X) + 0.1 * rng.standard_cauchy(len(X)))
    assert rmse(model.predict(X), wave(X)) < 0.01 and model.choices_["robust"]


@pytest.mark.parametrize("seed", range(4))
def test_the_limit_is_twelve_median_errors_unless_a_region_is_further(seed):
    rng = np.random.default_rng(seed)
    X, errors = rng.random((3000, 2)), rng.standard_cauchy((3000, 1))

    def limit():
        scale = Scale(np.zeros(1), 0.15)
        return _winsorizing_limits(X, errors, errors, scale.scores(errors), scale)[0]

    assert limit() == pytest.approx(12, rel=0.1)
    region = np.linalg.norm(X - 0.5, axis=1) < 0.04
    errors[region] = rng.uniform(40, 50, (region.sum(), 1))
    assert limit() > 50


NOT_HEAVY_ON_BOTH_SIDES = {
    "normal": lambda X, rng: wave(X) + 0.1 * rng.normal(size=len(X)),
    "one side": lambda X, rng: wave(X) + 0.1 * rng.pareto(2.0, len(X)),
    "uneven": lambda X, rng: np.exp(5 * X[:, 0]) * rng.normal(size=len(X)),
    "step": lambda X, rng: np.sign(X.sum(axis=1)) + 0.01 * rng.normal(size=len(X)),
}


@pytest.mark.parametrize("kind", NOT_HEAVY_ON_BOTH_SIDES)
@pytest.mark.parametrize("rows", [150, 1000])
def test_other_data_are_left_as_they_are(kind, rows, rng, monkeypatch):
    monkeypatch.setattr(Band, "winsorized", None)
    X = rng.uniform(-1, 1, (rows, 2))
    y = NOT_HEAVY_ON_BOTH_SIDES[kind](X, rng)
    assert abs(RBFRegressor().fit(X, y).predict(X).mean() - y.mean()) < 0.1 * y.std()


def test_without_robustness_the_mean_is_that_of_every_value(rng):
    X, y = rng.uniform(-1, 1, (1000, 1)), rng.standard_cauchy(1000)
    assert not RBFRegressor(robust=False).fit(X, y).choices_["robust"]
    assert RBFRegressor().fit(X, y).choices_["robust"]


def test_a_band_is_wider_for_light_rows_and_leaves_an_unlimited_output():
    X, Y = np.arange(4.0)[:, None], np.array([[0.5, 9], [9, 9], [-9, 9], [9, 9]])
    rows = Sample.of(X, Y, np.array([2, 200, 2, 0.5]), np.arange(4))
    band = Band(Transforms(), lambda X: X * [1, 1], np.array([1.0, np.inf]))
    assert_allclose(band.winsorized(rows, 2.0).values.Y, [[0.5, 9], [2, 9], [1, 9], [5, 9]])
