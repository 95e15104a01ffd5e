"""Every kind of model in a control loop, against `simulate` and finite differences."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import dlsim
from sklearn.linear_model import LinearRegression

from fastrbf import NARX, load, save
from tests import reference
from tests.dynamics.systems import KINDS, fitted

pytestmark = pytest.mark.slow
GIVEN = 60


@pytest.fixture(params=KINDS)
def case(request):
    return fitted(request.param)


def test_the_stepper_follows_the_run(case):
    model, u, y = case
    stepper, run = model.stepper(u[:GIVEN], y[:GIVEN]), model.simulate(u[:100], y[:GIVEN])
    assert_allclose([stepper.step(own) for own in u[GIVEN:80]], run[GIVEN:80], atol=1e-9)
    for each in copy.deepcopy(stepper), pickle.loads(pickle.dumps(stepper)), stepper:
        assert_allclose(each.rollout(u[80:100]), run[80:], atol=1e-9)
        assert_allclose([each.step(own) for own in u[80:100]], run[80:], atol=1e-9)


@pytest.mark.parametrize("steps", [1, 4])
def test_after_observing_a_rollout_is_the_prediction_so_many_steps_ahead(case, steps):
    model, u, y = case
    stepper, ahead = model.stepper(u[:GIVEN], y[:GIVEN]), model.predict(u[:90], y[:90], steps)
    for t in range(GIVEN, 80):
        stepper.observe(u[t], y[t])
        assert_allclose(copy.copy(stepper).step(u[t + 1]), stepper.rollout(u[t + 1 :][:1])[0])
        assert_allclose(stepper.rollout(u[t + 1 :][:steps])[-1], ahead[t + steps], atol=1e-9)


def test_one_step_ahead_is_as_good_as_the_noise_allows(case):
    model, u, y = case
    assert np.std(model.predict(u, y) - y) < 2.2 * 0.02


def test_a_missed_measurement_is_its_prediction(case):
    model, u, y = case
    missed, told = (model.stepper(u[:GIVEN], y[:GIVEN]) for _ in range(2))
    gappy, predicted = np.atleast_1d(y[GIVEN]).copy(), np.atleast_1d(told.rollout(u[[GIVEN]])[0])
    gappy[0] = np.nan
    missed.observe(u[GIVEN], gappy)
    told.step(u[GIVEN]) if len(gappy) == 1 else told.observe(u[GIVEN], [predicted[0], gappy[1]])
    assert_allclose(missed.rollout(u[:5]), told.rollout(u[:5]))


def test_a_batch_and_its_jacobians(case, rng):
    model, u, y = case
    stepper, U = model.stepper(u[:GIVEN], y[:GIVEN]), rng.uniform(-1, 1, (3, 9, *u.shape[1:]))
    runs, jacobians = stepper.rollout(U, return_jacobian=True)
    assert jacobians.shape == (3, 9, *y.shape[1:], 9, *u.shape[1:])
    for own, run, jacobian in zip(U, runs, jacobians, strict=True):

        def simulated(values, own=own):
            inputs = np.concatenate([u[:GIVEN], values.reshape(own.shape)])
            return model.simulate(inputs, y[:GIVEN])[GIVEN:].ravel()

        assert_allclose(run.ravel(), simulated(own), atol=1e-9)
        expected = reference.gradient(simulated, own.reshape(1, -1))
        assert_allclose(jacobian.reshape(run.size, -1), expected, atol=1e-5)
        assert_allclose(stepper.rollout(own, True)[1], jacobian, atol=1e-8)


def test_linear_systems_along_a_run_multiply_to_its_jacobian(case):
    model, u, y = case
    stepper, U = model.stepper(u[:GIVEN], y[:GIVEN]), u[GIVEN:][:9]
    jacobian = stepper.rollout(U, True)[1].reshape(9, y[0].size, 9, u[0].size)
    state = None
    for own, expected in zip(U, jacobian[:, :, 0], strict=True):
        system = stepper.linearize(own)
        assert_allclose(system.D if state is None else system.C @ state, expected, atol=1e-6)
        state = system.B if state is None else system.A @ state
        stepper.step(own)


def test_the_linear_system_at_rest_follows_small_departures(case):
    model, u, y = case
    stepper, level = model.stepper(u[:GIVEN], y[:GIVEN]), 0.2 + 0 * u[0]
    settled = [stepper.step(level) for _ in range(1500)][-1]
    moved = stepper.rollout(level + 1e-6 * u[:40]) - settled
    expected = dlsim(model.linearize(level, settled), 1e-6 * u[:40])[1]
    assert_allclose(moved.reshape(expected.shape), expected, atol=1e-9)


def test_a_saved_model_runs_and_learns_as_it_did(case, tmp_path):
    model, u, y = case
    save(model, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert (loaded.u_lags_, loaded.max_lag_) == (model.u_lags_, model.max_lag_)
    assert_allclose(loaded.simulate(u, y[:GIVEN], True), model.simulate(u, y[:GIVEN], True))
    if model.estimator is None:
        first, second = (m.partial_fit(u, 1.1 * y) for m in (loaded, copy.copy(model)))
        assert_allclose(first.predict(u, y), second.predict(u, y), atol=1e-8)


@pytest.mark.parametrize("kind", ["before", "after", "between"])
def test_the_input_lags_are_those_that_the_input_first_acts_at(kind):
    model, u, y = fitted(kind)
    jacobian = model.stepper(u[:GIVEN], y[:GIVEN]).rollout(u[:9], True)[1]
    assert np.flatnonzero(jacobian[:, 0])[0] == min(model.u_lags_)


def test_a_run_that_diverges_is_infinite_and_the_others_are_not():
    doubling = NARX(LinearRegression(), y_lags=[1], u_lags=[0]).fit([0, 1, 0, 0], [0, 1, 2, 4])
    runs, jacobians = doubling.stepper([0], [0]).rollout([[0] * 20, [1] * 20], True)
    assert np.isfinite(runs[0]).all() and np.isfinite(jacobians[0]).all()
    assert_array_equal(np.isinf(runs[1]), np.arange(1, 21) > np.log2(4000))


def test_a_series_with_no_input():
    stepper = NARX(LinearRegression(), y_lags=[1]).fit(None, [8, 4, 2, 1]).stepper(None, [3])
    stepper.observe(None, 16)
    assert_allclose(stepper.rollout(3), [8, 4, 2])
    assert_allclose(stepper.linearize().A, 0.5)


def test_errors():
    model, u, y = fitted("several")
    stepper = model.stepper(u, y)
    before = stepper.rollout(u[:3])
    for call, message in [
        (lambda: stepper.rollout(np.ones((4, 3))), "`U` must have shape"),
        (lambda: stepper.rollout(np.ones((2, 4, 3))), "`U` must have shape"),
        (lambda: stepper.rollout(np.ones((0, 2))), "at least one step"),
        (lambda: stepper.rollout(np.full((2, 4, 2), np.nan)), "`U`"),
        (lambda: stepper.observe(u[0], [1, 2, 3]), "`y`"),
        (lambda: stepper.observe(u[0], [1, np.inf]), "`y`"),
        (lambda: stepper.observe([np.nan, 0], y[0]), "`u`"),
        (lambda: stepper.linearize(), "`u` is None"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    assert_array_equal(stepper.rollout(u[:3]), before)


def test_differences_hold_at_a_point_that_is_nearly_zero():
    model, _, _ = fitted("another library's")
    assert_allclose(
        model.linearize(1e-17, 5.0).C[0], np.delete(model.estimator_.coef_, 2), atol=1e-6
    )
