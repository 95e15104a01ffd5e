"""Noise with heavy tails on both sides is winsorised, and nothing else is."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastrbf import RBFRegressor
from fastrbf.data.sample import Sample
from fastrbf.fitting.band import Band
from fastrbf.fitting.outliers import Findings
from fastrbf.fitting.tails import heavy_tails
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


def tails_of(X, errors, weights=1.0):
    """For a process that is equally sure of every row, but for its weight."""
    weights, errors = weights * np.ones(len(X)), errors[:, None]
    sizes = np.abs(errors[:, 0]) * np.sqrt(weights)
    found = Findings(np.zeros(len(X), bool), errors, sizes / np.median(sizes), 1.0)
    return heavy_tails(Sample.of(X, errors, weights, np.arange(len(X))), found)


@pytest.mark.parametrize("seed", range(4))
def test_the_limit_is_twelve_median_errors_and_wider_in_a_region(seed):
    rng = np.random.default_rng(seed)
    X, errors = rng.random((3000, 2)), rng.standard_cauchy(3000)
    weights = rng.choice([1e-4, 1.0], 3000)
    assert tails_of(X, errors / np.sqrt(weights), weights).limits == pytest.approx(12, rel=0.1)

    region = np.linalg.norm(X - 0.5, axis=1) < 0.05
    errors[region] = rng.uniform(40, 50, region.sum())
    tails = tails_of(X, errors)
    band = Band(Transforms(), None, tails.limits)
    band = band.widened_around(X, np.flatnonzero(tails.is_real), tails.wide_limits)
    limits = band._limits_at(X)
    assert np.median(limits[region]) > 50 and np.median(limits) < 14


@pytest.mark.parametrize("seed", range(4))
def test_errors_that_gain_little_or_would_be_biased_or_are_uneven_have_no_tails(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((3000, 2))
    claims = (rng.random(3000) < 0.01) * rng.uniform(100, 300, 3000)
    assert tails_of(X, rng.standard_t(4, 3000)) is None
    assert tails_of(X, rng.standard_t(2, 3000) + claims) is None
    assert tails_of(X, np.exp(8 * X[:, 0]) * rng.normal(size=3000)) is None


@pytest.mark.slow
def test_a_small_peak_among_heavy_tails_keeps_its_height():
    heights = []
    for rng in map(np.random.default_rng, range(3)):
        X = rng.uniform(-1, 1, (20_000, 2))
        truth = wave(X) + 5 * np.exp(-np.square(X).sum(axis=1) / 0.06**2)
        model = RBFRegressor().fit(X, truth + 0.1 * rng.standard_t(1.5, len(X)))
        heights.append(model.predict([[0, 0]])[0])
    assert np.median(heights) > 4


@pytest.mark.parametrize(("levels", "rows"), [(2, 400), (5, 5000)])
@pytest.mark.parametrize("noise", ["Cauchy", "shifted"])
def test_repeated_readings_on_a_small_grid(levels, rows, noise, rng):
    X = rng.integers(0, levels, (rows, 2)) / (levels - 1)
    errors = 0.1 * rng.standard_cauchy(rows)
    if noise == "shifted":
        errors = 0.1 * rng.normal(size=rows) - 999 * (rng.random(rows) < 0.03)
    truth = wave(X) + X[:, 1]
    assert rmse(RBFRegressor().fit(X, truth + errors).predict(X), truth) < 0.06


@pytest.mark.slow
def test_each_of_many_outputs_has_a_band_of_its_own(rng):
    X = rng.uniform(-1, 1, (600, 2))
    truth = wave(X)[:, None] + np.arange(18) * X[:, 1:]
    model = RBFRegressor().fit(X, truth + 0.1 * rng.standard_cauchy(truth.shape))
    assert np.median(np.std(model.predict(X) - truth, axis=0)) < 0.1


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


def test_a_band_is_wide_about_each_region_and_not_between_them():
    X = np.arange(100.0)[:, None]
    band = Band(Transforms(), None, np.ones(1)).widened_around(X, np.array([10, 90]), [5.0])
    assert band._limits_at(X[[7, 13, 20, 50, 93]]).ravel().tolist() == [5, 5, 1, 1, 5]


def test_a_row_far_out_along_a_constant_input_is_outside_every_region():
    X = np.column_stack([np.arange(100.0), np.zeros(100)])
    band = Band(Transforms(), None, np.ones(1)).widened_around(X, np.array([10]), [5.0])
    assert band._limits_at(np.array([[10, 0], [10, 1e12]])).ravel().tolist() == [5, 1]


def test_a_single_row_at_a_rare_level_is_not_cut(rng):
    X = np.column_stack([rng.random(3000), np.arange(3000) < 1])
    tails = tails_of(X, np.append(500, rng.standard_cauchy(2999)))
    assert tails.is_real[0] and not tails.is_beyond[0]


def test_only_the_output_with_heavy_tails_is_cut(rng):
    errors = np.column_stack([rng.standard_cauchy(3000), rng.normal(size=3000)])
    sample = Sample.of(rng.random((3000, 2)), errors, np.ones(3000), np.arange(3000))
    tails = heavy_tails(sample, Findings(np.zeros(3000, bool), errors, np.abs(errors[:, 0]), 1.0))
    assert np.isfinite(tails.limits).tolist() == [True, False]


def test_a_rare_flag_among_heavy_tails_keeps_its_offset(rng):
    X = np.column_stack([rng.uniform(-1, 1, (1500, 2)), np.arange(1500) < 3])
    truth = np.sin(3 * X[:, 0]) + 50 * X[:, 2]
    model = RBFRegressor().fit(X, truth + 0.05 * rng.standard_t(1.5, 1500))
    assert model.choices_["robust"]
    assert_allclose(model.predict(X[:3]), truth[:3], atol=1)


@pytest.mark.parametrize("seed", [1, 4])
def test_a_far_tail_that_falls_where_the_pilot_is_poor_is_cut_too(seed):
    def truth(X):
        return np.sin(12 * X[:, 0]) * np.cos(11 * X[:, 1]) * np.sin(9 * X[:, 2])

    rng = np.random.default_rng(seed)
    X, Q = rng.random((8000, 3)), rng.random((2000, 3))
    model = RBFRegressor().fit(X, truth(X) + 0.003 * rng.standard_t(1, 8000))
    assert np.std(model.predict(Q) - truth(Q)) < 0.04


@pytest.mark.parametrize("seed", range(4))
def test_a_region_that_has_many_of_the_suspects_does_not_hide_the_tails(seed):
    rng = np.random.default_rng(seed)
    X, errors = rng.random((1500, 2)), rng.standard_cauchy(1500)
    errors[np.linalg.norm(X - 0.5, axis=1) < 0.15] += 50
    assert tails_of(X, errors).limits < 30


def test_errors_that_all_lie_in_regions_are_no_tails(rng):
    X, errors = np.linspace(0, 1, 1000)[:, None], rng.uniform(-1, 1, 1000)
    errors[200:220], errors[700:720] = 50, -50
    assert tails_of(X, errors) is None


def test_a_band_is_wide_throughout_a_region_that_only_some_inputs_define(rng):
    X, Q = rng.random((2, 3000, 5))
    rows, inside = (np.flatnonzero(np.linalg.norm(A[:, :2] - 0.5, axis=1) < 0.08) for A in (X, Q))
    band = Band(Transforms(), None, np.ones(1)).widened_around(X, rows, [5.0])
    is_wide = band._limits_at(Q) == 5
    assert is_wide[inside].mean() > 0.9 and is_wide.mean() < 0.15


@pytest.mark.parametrize("seed", range(12))
def test_an_exact_peak_on_a_flat_base_is_not_winsorized(seed):
    X = np.random.default_rng(seed).uniform(-1, 1, (60, 1))
    y = np.exp(-50 * X[:, 0] ** 2)
    assert np.abs(RBFRegressor().fit(X, y).predict(X) - y).max() < 1e-4
