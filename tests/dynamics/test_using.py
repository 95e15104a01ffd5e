"""What a fitted model answers, against `simulate`."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import dlsim
from sklearn.linear_model import LinearRegression

from fastrbf import NARX, DivergenceError, RBFRegressor, load, save
from tests.dynamics.systems import LAGS, record, two_by_two

U, Y = two_by_two(np.random.default_rng(1), 150)


@pytest.fixture(
    scope="module", params=[None, RBFRegressor(symmetry="odd", spread=3.0), LinearRegression()]
)
def model(request):
    noisy = Y + 0.05 * np.random.default_rng(2).normal(size=Y.shape)
    lags = {"y_lags": [[1], [2, 1]], "u_lags": [[1, 0], [4]]}
    return NARX(request.param, **lags).fit(pd.DataFrame(U, columns=["a", "b"]), noisy)


def test_lags_by_channel_are_the_estimators_columns(model):
    row = [Y[8, 0], Y[7, 1], Y[8, 1], U[8, 0], U[9, 0], U[5, 1]]
    assert_allclose(model.predict(U, Y)[9], model.estimator_.predict([row])[0])


@pytest.mark.parametrize("steps", [1, 2, 7, 1000, None])
def test_k_steps_ahead_is_the_end_of_a_short_run(model, steps):
    ahead = model.predict(U[:30], Y[:30], steps)
    for t in range(4, 30):
        measured = max(t + 1 - (steps or 1000), 4)
        assert_allclose(ahead[t], model.simulate(U[: t + 1], Y[:measured])[-1], atol=1e-10)


def test_the_stepper_follows_the_run(model):
    stepper, run = model.stepper(U[:9], Y[:9]), model.simulate(U[:40], Y[:9])
    forms = np.array, list, lambda u: pd.Series(u[::-1], ["b", "a"])
    assert_allclose([stepper.step(forms[t % 3](U[t])) for t in range(9, 30)], run[9:30], atol=1e-10)
    twin = copy.deepcopy(stepper)
    for each in stepper, twin:
        assert_allclose([each.step(u) for u in U[30:40]], run[30:], atol=1e-10)


def test_the_stepper_with_numbers_with_no_input_and_diverging(rng):
    u, y = record(rng, 60)
    model = NARX(**LAGS).fit(u, y)
    stepper = model.stepper(u[:2], y[:2])
    assert_array_equal([stepper.step(value) for value in u[2:]], model.simulate(u, y[:2])[2:])
    stepper = NARX(LinearRegression(), y_lags=[1]).fit(None, [1, 2, 4, 8]).stepper(None, [3])
    assert stepper.step() == pytest.approx(6)
    with pytest.raises(DivergenceError):
        [stepper.step() for _ in range(99)]


def test_the_linear_system_follows_small_departures(model):
    rest, small = np.tile([0.1, -0.05], (600, 1)), 1e-5 * U[:40]
    settled = model.simulate(rest, Y[:4])[-1]
    moved = model.simulate(rest[:44] + np.pad(small, ((4, 0), (0, 0))), [settled] * 4)[4:]
    assert_allclose(dlsim(model.linearize(rest[0], settled), small)[1], moved - settled, atol=1e-8)


def test_several_records_are_simulated_each_alone(model):
    runs, stds = model.simulate([U[:20], U[20:]], [Y[:4], Y[20:25]], return_std=True)
    assert_array_equal([runs[1], stds[1]], model.simulate(U[20:], Y[20:25], return_std=True))
    assert_array_equal(model.simulate(U[:20].tolist(), Y[:4].tolist()), runs[0])


def test_a_saved_model_keeps_its_lags_and_band(model, tmp_path):
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert (loaded.u_lags_, loaded.free_run_score_) == ([[1, 0], [4]], model.free_run_score_)
    assert_allclose(loaded.simulate(U, Y[:4], True), model.simulate(U, Y[:4], True), rtol=1e-12)
