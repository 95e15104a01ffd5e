"""Weights over many decades."""

import numpy as np
import pytest

from fastrbf import RBFRegressor
from tests.reference import rmse

SIZES = pytest.mark.parametrize(("rows", "options"), [(100, {}), (2500, {"max_candidates": 100})])


def check_curve(model, rng, error):
    Q = np.linspace(0, 6, 2000)[:, None]
    mean, std = model.predict(Q, return_std=True)
    assert rmse(mean, np.sin(Q[:, 0])) < error
    assert (
        np.mean(np.abs(mean - np.sin(Q[:, 0]) - 0.05 * rng.normal(size=2000)) < 1.96 * std) > 0.88
    )
    assert np.median(std) < 0.12


def curve(rows, rng):
    x = rng.uniform(0, 6, rows)
    return x[:, None], np.sin(x) + 0.05 * rng.normal(size=rows)


@SIZES
@pytest.mark.parametrize("heavy", [1e4, 1e8, 1e300])
@pytest.mark.parametrize("alpha", ["auto", 1e-8])
def test_one_heavy_row(heavy, alpha, rows, options, rng):
    X, y = curve(rows, rng)
    model = RBFRegressor(alpha=alpha, **options).fit(X, y, np.append(heavy, np.ones(rows - 1)))
    assert abs(model.predict(X[:1])[0] - y[0]) < 0.1 * rows / heavy + 1e-6
    check_curve(model, rng, 0.05)


@SIZES
@pytest.mark.parametrize(
    "weigh",
    [
        lambda n: np.geomspace(1e-4, 1, n),
        lambda n: np.where(np.arange(n) % 3, 1e-12, 1),
        lambda n: np.where(np.arange(n) % 3, 1e200, 1e190),
    ],
    ids=["forgetting", "most rows light", "some rows light"],
)
@pytest.mark.slow
def test_weights_that_say_nothing_of_the_noise(weigh, rows, options, rng):
    check_curve(RBFRegressor(**options).fit(*curve(rows, rng), weigh(rows)), rng, 0.05)


@SIZES
def test_light_rows_may_be_wild(rows, options, rng):
    (X, y), wild = curve(rows, rng), np.arange(rows) % 15 == 0
    model = RBFRegressor(**options).fit(X, np.where(wild, -999, y), np.where(wild, 1e-12, 1))
    check_curve(model, rng, 0.03)


@SIZES
@pytest.mark.parametrize("end", [3, 12])
@pytest.mark.parametrize("frequency", [0, 3])
@pytest.mark.slow
def test_relative_errors_down_a_decay(end, frequency, rows, options, rng):
    def envelope(t):
        return 100 * np.exp(-2 * t)

    t, at = np.linspace(0, end, rows), np.linspace(0, end, 999)
    y = envelope(t) * (np.cos(frequency * t) + 0.01 * rng.normal(size=rows))
    model = RBFRegressor(**options).fit(t[:, None], y, 1 / (envelope(t) if frequency else y) ** 2)
    assert rmse(model.predict(at[:, None]) / envelope(at), np.cos(frequency * at)) < 0.015
