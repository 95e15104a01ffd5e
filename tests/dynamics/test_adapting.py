"""`NARX.partial_fit`."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression, SGDRegressor

from fastrbf import NARX, RBFRegressor
from fastrbf.dynamics.adjusting import Adjustable
from fastrbf.dynamics.rescaling import Rescaling
from fastrbf.dynamics.steps import Steps
from tests.dynamics.systems import (
    CHAINS,
    LAGS,
    fitted,
    lag,
    loop,
    record,
    resonance,
    run_error,
    steps_of,
)

pytestmark = pytest.mark.slow
FIRST_ORDER = {"y_lags": [1], "u_lags": [1]}


def measured(plant, rng, steps, noise=0.05):
    u = steps_of(rng, steps, 8)
    return u, plant(u) + noise * rng.normal(size=steps)


def in_chunks(model, u, y, size, **options):
    for start in range(0, len(y) - model.max_lag_, size):
        rows = slice(start, start + size + model.max_lag_)
        model.partial_fit(u[rows], y[rows], **options)
    return model


@pytest.mark.parametrize("size", [50, 2000])
@pytest.mark.parametrize(
    ("old", "new", "lags"),
    [
        (lag, lambda u: 0.3 + 1.5 * lag(u, 0.8), {}),
        (lag, lambda u: 0.3 + 1.5 * lag(u, 0.8), FIRST_ORDER),
        (CHAINS["before"], lambda u: 0.6 * CHAINS["before"](u) - 0.5, {}),
        (CHAINS["after"], lambda u: 1.3 * CHAINS["after"](u) + 0.2, {}),
    ],
    ids=["linear", "too few lags to average the noise", "a map before", "a map after"],
)
def test_with_forgetting_it_follows_a_drift(old, new, lags, size, rng):
    model, u = NARX(**lags).fit(*measured(old, rng, 800)), steps_of(rng, 500, 8)
    before = run_error(model, u, new(u))
    in_chunks(model, *measured(new, rng, 2000), size, forgetting=0.995)
    assert run_error(model, u, new(u)) < 0.03 < before / 5


@pytest.mark.parametrize("size", [50, 2000])
@pytest.mark.parametrize(
    ("kind", "new"),
    [
        ("before", lambda u: resonance(np.tanh(3 * u + 1))),
        ("before", lambda u: resonance(np.tanh(1.2 * u))),
        ("after", lambda u: np.tanh(2 * lag(u, 0.9, 4))),
        ("after", lambda u: np.tanh(2 * lag(u, 0.95, 4) + 0.6)),
        ("between", lambda u: resonance(np.tanh(3 * lag(u, 0.85)))),
        ("between", lambda u: resonance(np.tanh(3 * lag(u, 0.7) + 0.7))),
    ],
)
def test_it_follows_a_drift_in_a_blocks_filter_or_curve(kind, new, size, rng):
    model, (u, y) = copy.copy(fitted(kind)[0]), measured(new, rng, 2000, 0.02)
    test = steps_of(rng, 500, 8)
    before = run_error(model, test, 3 + new(test))
    in_chunks(model, u, 3 + y, size, forgetting=0.995)
    assert run_error(model, test, 3 + new(test)) < before / 4


@pytest.mark.parametrize("seed", range(3))
def test_short_records_follow_a_sudden_gain_after_a_saturation(seed):
    def plant(u):
        return np.tanh(2.5 * lag(u, 0.8))

    rng = np.random.default_rng(seed)
    model, (u, y) = NARX().fit(*measured(plant, rng, 800, 0.02)), measured(plant, rng, 1000, 0.02)
    in_chunks(model, u, 1.5 * y, 20, forgetting=0.99)
    assert run_error(model, u, 1.5 * plant(u)) < 0.05


@pytest.mark.parametrize("kind", ["linear", "before", "between", "network", "several"])
def test_the_slopes_by_the_parameters_are_those_of_differences(kind, rng):
    model, u, y = fitted(kind)
    records = model._records(u, y)
    plant = Adjustable(model.estimator_.model_, model.structure_, model._information.used)
    values = list(map(plant.values, range(plant.model.outputs)))
    moves = [1e-7 * rng.normal(size=len(own)) for own in values]
    moved = plant.with_values(list(map(np.add, values, moves)))
    old, new = (Steps.of(records, own.structure) for own in (plant, moved))
    changes = moved.model.network(new.X) - plant.model.network(old.X)
    for k, move in enumerate(moves):
        found = plant.slopes(k, records, old.times, old.X) @ move
        assert_allclose(found[400:], changes[400:, k], atol=1e-3 * np.abs(changes[:, k]).max())


@pytest.mark.parametrize("kind", ["linear", "after"])
def test_updates_do_not_depend_on_the_units(kind, rng):
    plant, runs = CHAINS.get(kind, resonance), []
    (u, y), (v, z) = measured(plant, rng, 600), measured(lambda u: plant(1.4 * u), rng, 600)
    for of_u, of_y, level in (1, 1, 0), (1e-6, 1e5, 1e7):
        model = NARX().fit(of_u * u, of_y * y + level)
        in_chunks(model, of_u * v, of_y * z + level, 100, forgetting=0.99)
        runs.append((model.predict(of_u * v, of_y * z + level, None) - level) / of_y)
    assert_allclose(*runs, atol=0.01)


@pytest.mark.parametrize("overlaps", [True, False])
def test_short_records_count_as_much_as_one_long_one(overlaps, rng):
    old = NARX(**FIRST_ORDER).fit(*measured(lambda u: lag(u, 0.6), rng, 900, 0.02))
    (u, y), test = measured(lambda u: lag(u, 0.7), rng, 900, 0.02), steps_of(rng, 500, 8)
    whole, pieces = copy.copy(old).partial_fit(u, y), copy.copy(old)
    for start in range(0, 900, 60):
        pieces.partial_fit(u[start : start + 60 + overlaps], y[start : start + 60 + overlaps])
    run = whole.simulate(test, [0.0])
    assert run_error(pieces, test, run) < 0.2 * run_error(old, test, run)


def test_an_odd_block_stays_odd(rng):
    model = NARX(symmetry="odd").fit(*measured(CHAINS["between"], rng, 800, 0.02))
    u, y = measured(lambda u: CHAINS["between"](u + 0.1), rng, 400)
    model.partial_fit(u, y, forgetting=0.99)
    assert model.structure_.blocks
    assert_allclose(model.predict(-u, -y, None), -model.predict(u, y, None), atol=1e-9)


@pytest.mark.parametrize("size", [10, 50])
@pytest.mark.parametrize(
    "plant", [lag, lambda u: lag(u * (1.5 + lag(u, 0.7)))], ids=["linear", "network"]
)
def test_short_records_follow_a_slow_drift_of_gain_and_offset(plant, size, rng):
    model, (u, y) = NARX().fit(*measured(plant, rng, 1000, 0.01)), measured(plant, rng, 1600, 0.01)
    ramp, test = np.minimum(np.arange(1600) / 600, 1), steps_of(rng, 600, 8)
    truth = 1.3 * plant(test) + 0.4
    before = run_error(model, test, truth)
    in_chunks(model, u, y * (1 + 0.3 * ramp) + 0.4 * ramp, size, forgetting=0.995)
    assert run_error(model, test, truth) < before / 10


@pytest.mark.parametrize("kind", ["linear", "between", "network", "several"])
def test_a_rescaled_model_gives_the_rescaled_runs(kind):
    old, u, y = fitted(kind)
    new, outputs = copy.deepcopy(old), old.structure_.channels[1]
    change = Rescaling(np.array([1.7, 0.5])[:outputs], np.array([-2.0, 3.0])[:outputs])
    new.estimator_.model_ = change.of_model(old.estimator_.model_, old.structure_)
    new.structure_ = change.of_structure(old.structure_)
    expected = change.gains * old.predict(u, y, steps=None) + change.offsets
    assert_allclose(new.predict(u, change.gains * y + change.offsets, None), expected, atol=1e-6)


def test_a_record_with_no_measurement_changes_nothing():
    model, u, y = fitted("after")
    for record_ in (u, y * np.nan), (u * np.nan, y):
        assert_array_equal(
            copy.copy(model).partial_fit(*record_).predict(u, y), model.predict(u, y)
        )


@pytest.mark.filterwarnings("error")
def test_a_run_carries_on_through_gaps():
    old, u, y = fitted("linear")
    model, new = copy.copy(old).partial_fit(u[:100], y[:100]), 3 + resonance(1.5 * u)
    first = 100 - model.max_lag_
    gappy = np.append(y[first:100], np.where(np.arange(100) % 2, new[100:200], np.nan))
    model.partial_fit(u[first:200], gappy, forgetting=0.95)
    assert run_error(model, u, new) < 0.7 * run_error(old, u, new)


def test_gaps_from_which_no_run_can_start_warn():
    model, u, y = fitted("linear")
    with pytest.warns(UserWarning, match="learnt nothing.*gaps"):
        copy.copy(model).partial_fit(u, np.where(np.arange(len(y)) % 2, y, np.nan))


@pytest.mark.parametrize("noise", [0.003, 0.05])
def test_a_series_follows_a_change_of_frequency(noise, rng):
    old, new = np.sin(np.outer([0.3, 0.36], np.arange(900))) + noise * rng.normal(size=(2, 900))
    model = NARX(y_lags=range(1, 9)).fit(None, old).partial_fit(None, new, forgetting=0.99)
    assert model.score(None, new, steps=10) > 0.95


def test_without_forgetting_it_is_near_one_fit_to_all_the_records(rng):
    first, second = measured(lag, rng, 600), measured(lambda u: 1.2 * lag(u), rng, 600)
    updated = NARX(**FIRST_ORDER).partial_fit(*first).partial_fit(*second)
    u = steps_of(rng, 500, 8)
    assert run_error(updated, u, 1.1 * lag(u)) < 0.3 * run_error(updated, u, lag(u))


@pytest.mark.parametrize("kind", ["linear", "after", "network", "several"])
def test_the_same_plant_again_changes_little(kind):
    model, u, y = fitted(kind)
    before = model.predict(u, y, steps=None)
    updated = in_chunks(copy.copy(model), u, y, 200)
    assert 0 < np.std(updated.predict(u, y, steps=None) - before) < 0.01
    assert_array_equal(model.predict(u, y, steps=None), before)


@pytest.mark.parametrize("plant", [lag, CHAINS["between"]], ids=["linear", "between"])
@pytest.mark.parametrize("level", [0, 0.3])
def test_a_long_rest_does_not_make_it_forget_the_dynamics(plant, level, rng):
    model, u = NARX().fit(*measured(plant, rng, 600, 0.01)), steps_of(rng, 300, 8)
    rest = np.full(3000, level)
    in_chunks(model, rest, plant(rest)[-1] + 0.01 * rng.normal(size=3000), 100, forgetting=0.99)
    assert run_error(model, u, plant(u)) < 0.05


def test_under_feedback_it_is_not_drawn_to_the_controller(rng):
    model = NARX().fit(*loop(rng, steps_of(rng, 800, 40)))
    model.partial_fit(*loop(rng, 0.1 * steps_of(rng, 4000, 40)))
    u = steps_of(rng, 500, 5) / 2
    assert model.score(u, 2 * lag(u), steps=None) > 0.95


@pytest.mark.parametrize("size", [20, 1500])
def test_a_model_from_open_loop_is_not_drawn_to_a_later_controller(size, rng):
    model = NARX().fit(*measured(lambda u: 2 * lag(u), rng, 800, 0.02))
    in_chunks(model, *loop(rng, 0.5 * steps_of(rng, 1500, 30), noise=0.03), size, forgetting=0.995)
    u = steps_of(rng, 500, 8)
    assert model.score(u, 2 * lag(u), steps=None) > 0.9


@pytest.mark.parametrize("size", [20, 1500])
def test_a_loop_whose_setpoint_never_moves_warns_and_teaches_nothing(size, rng):
    model = NARX().fit(*measured(lambda u: 2 * lag(u), rng, 800, 0.02))
    with pytest.warns(UserWarning, match="setpoint never moves"):
        in_chunks(model, *loop(rng, np.zeros(1500)), size, forgetting=0.995)
    u = steps_of(rng, 500, 8)
    assert model.score(u, 2 * lag(u), steps=None) > 0.99


@pytest.mark.parametrize("last", [0, 50])
def test_a_dead_sensor_warns(last):
    model, u, y = fitted("several")
    y = np.where(np.arange(len(y))[:, None] >= [len(y), last], np.nan, y)
    with pytest.warns(UserWarning, match="learnt nothing.*gaps"):
        copy.copy(model).partial_fit(u, y, forgetting=0.99)


def test_priors_and_stability_are_kept(rng):
    model = NARX(**FIRST_ORDER, symmetry="odd", bounds=(-2, 2)).fit(*measured(lag, rng, 300))
    model.partial_fit(np.zeros(60), 0.01 * 1.08 ** np.arange(60), forgetting=0.8)
    run = model.simulate(np.zeros(3000), [1.0])
    assert np.abs(run).max() <= 1
    assert_allclose(model.simulate(np.zeros(3000), [-1.0]), -run)


@pytest.mark.parametrize("size", [5, 600])
def test_a_drift_beyond_the_bounds_is_warned_of_and_noise_at_them_is_not(size, rng, recwarn):
    def tank(u):
        return np.minimum(lag(u), 0.3)

    model = NARX(bounds=(None, 0.3)).fit(*measured(tank, rng, 600, 0.02))
    u, y = measured(tank, rng, 600, 0.02)
    in_chunks(model, u, y, size, forgetting=0.99)
    assert not [each for each in recwarn if "`bounds`" in str(each.message)]
    with pytest.warns(UserWarning, match="beyond `bounds`"):
        in_chunks(model, u, y + 0.3, size, forgetting=0.99)


def test_a_fit_to_a_plant_at_rest_is_named_as_the_cause_of_a_failed_update(rng):
    u, y = measured(lag, rng, 300)
    with pytest.warns(UserWarning, match="no effect"):
        model = NARX().fit(u, np.full(300, 3.0))
    with pytest.raises(ValueError, match="`y` hardly moved"):
        model.partial_fit(u, 3 + y)


def test_a_given_estimator_updates_itself(rng):
    (u, y), (v, z) = record(rng, 200), record(rng, 50)
    model = NARX(RBFRegressor(n_terms=10), **LAGS).fit(u, y)
    X = np.column_stack([z[1:-1], z[:-2], v[2:], v[1:-1]])
    expected = copy.deepcopy(model.estimator_).partial_fit(X, z[2:], forgetting=0.9).predict(X)
    assert_allclose(model.partial_fit(v, z, forgetting=0.9).predict(v, z)[2:], expected)


def test_errors_leave_the_model_as_it_was(rng):
    u, y = record(rng, 100)
    for estimator, arguments, forgetting, message in [
        (None, (u, y), 0, "`forgetting`"),
        (None, (u[:2], y[:2]), 1, "largest lag"),
        (None, (1e200 * u, y), 1, "diverges"),
        (LinearRegression(), (u, y), 1, "cannot be updated"),
        (SGDRegressor(random_state=0), (u, y), 0.9, "with `forgetting`"),
    ]:
        model = NARX(estimator, **LAGS).fit(u, y)
        before = model.predict(u, y)
        with pytest.raises(ValueError, match=message):
            model.partial_fit(*arguments, forgetting=forgetting)
        assert_array_equal(model.predict(u, y), before)
