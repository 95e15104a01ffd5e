"""The plants and experiments that engineers have, under default options."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression

from fastrbf import NARX, RBFRegressor
from tests.dynamics.systems import CHAINS, lag, loop, noisy, record, resonance, run_error, steps_of

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error")]


@pytest.mark.parametrize("late", [0, 1])
def test_under_feedback_the_plant_is_learnt_and_not_the_controller(late, rng):
    model = NARX().fit(*loop(rng, steps_of(rng, 1000, 50), late=late))
    assert min(model.u_lags_) == 1
    u = steps_of(rng, 500, 5) / 2
    assert model.score(u, 2 * lag(u), steps=None) > 0.95


@pytest.mark.parametrize(("late", "sign"), [(0, 1), (0, -1), (1, 1)])
def test_a_loop_whose_setpoint_never_moved_warns(late, sign, rng):
    u, y = loop(rng, np.zeros(400), late=late)
    with pytest.warns(UserWarning) as caught:
        NARX().fit(u, sign * y)
    assert "setpoint never moves" in str(caught[0].message)


@pytest.mark.parametrize("logged", ["saturated", "rounded"])
def test_a_fixed_setpoint_warns_though_the_law_is_not_exact(logged, rng):
    (u, x, y), load = np.zeros((3, 1000)), lfilter([0.06], [1, -0.98], rng.normal(size=1000))
    limit = 0.3 if logged == "saturated" else np.inf
    for t in range(1, 1000):
        x[t] = 0.9 * x[t - 1] + 0.2 * u[t - 1]
        y[t] = x[t] + load[t]
        u[t] = np.clip(u[t - 1] - 0.66 * y[t] + 0.6 * y[t - 1], -limit, limit)
    with pytest.warns(UserWarning) as caught:
        NARX(y_lags=[1], u_lags=[1]).fit(u if logged == "saturated" else np.round(u * 30) / 30, y)
    assert "setpoint never moves" in str(caught[0].message)


@pytest.mark.parametrize("seed", range(3))
def test_inputs_that_step_one_after_another_get_their_own_gains(seed):
    u = 1.0 * (np.arange(600)[:, None] > [50, 230, 420])
    y = lag(u[:, 0], 0.9, 4) - 2 * lag(u[:, 1], 0.95, 10) + 0.5 * lag(u[:, 2], 0.8, 2)
    model = NARX().fit(u, noisy(y, np.random.default_rng(seed), 0.03))
    stepper = model.stepper(np.zeros((300, 3)), np.zeros(300))
    assert_allclose(
        stepper.rollout(np.eye(3)[:, None].repeat(300, 1))[:, -1], [1, -2, 0.5], atol=0.1
    )


@pytest.mark.parametrize("seed", [0, 1, 8])
@pytest.mark.parametrize("offset", [0.05, 0.2])
def test_offsets_between_records_are_not_an_integrator(offset, seed):
    rng = np.random.default_rng(seed)
    inputs = [steps_of(rng, 400, 25) for _ in range(3)]
    outputs = [noisy(lag(u, delay=5), rng) + offset * k for k, u in enumerate(inputs)]
    stepper = NARX().fit(inputs, outputs).stepper(np.zeros(200), np.zeros(200))
    assert_allclose(stepper.rollout(np.ones(3000))[200:], 1, atol=0.01)


@pytest.mark.parametrize("kind", ["linear", "after"])
def test_gaps_at_the_start_and_at_intervals_cost_little(kind, rng):
    u = steps_of(rng, 600, 8)
    y = noisy(CHAINS.get(kind, resonance)(u), rng)
    model = NARX().fit(u, np.where(np.arange(600) < 60, np.nan, y))
    y[::15] = np.nan
    assert model.score(u, y) > 0.99 < model.score(u, y, steps=None)
    assert not np.isnan(model.predict(u, y)[model.max_lag_ :]).any()


@pytest.mark.parametrize("bounds", [(0, None), (None, 0.1), (5, 10)])
def test_bounds_that_the_records_deny_warn(bounds, rng):
    u = steps_of(rng, 400)
    with pytest.warns(UserWarning) as caught:
        NARX(y_lags=[1], u_lags=[1], bounds=bounds).fit(u, noisy(lag(u), rng))
    assert any("beyond `bounds`" in str(own.message) for own in caught)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("noise", [0, 0.02])
def test_noise_about_a_true_bound_does_not_warn(noise, rng):
    u = steps_of(rng, 600)
    y = np.maximum(lag(u), 0.1) + noise * rng.normal(size=600)
    assert NARX(bounds=(0.1, None)).fit(u, y).predict(u, y, None)[50:].min() >= 0.1


@pytest.mark.parametrize(("third", "named"), [(0.0, r"\[2\]"), (2.0, r"\[0, 2\]")])
def test_inputs_that_do_not_move_apart_warn(third, named, rng):
    u = np.column_stack([first := steps_of(rng, 300, 5), steps_of(rng, 300, 7), third * first + 1])
    with pytest.warns(UserWarning, match=f"inputs {named} of `u` never move"):
        NARX(y_lags=[1], u_lags=[1]).fit(u, noisy(lag(u[:, 0] - u[:, 1]), rng))


def placed_poles(rng, poles, load=0.0, noise=0.0):
    """A record of `A y = 0.1 u[t − 1] + load` under integral control with poles at 0.85."""
    a, (u, x, y) = np.poly(poles), np.zeros((3, 1000))
    gains = 10 * (np.poly([0.85, 0.85, 0.6][: len(a)]) - np.convolve(a, [1, -1]))[1:]
    for t, setpoint in enumerate(steps_of(rng, 996, 50), 4):
        x[t] = 0.1 * u[t - 1] - a[1:] @ x[t - 1 : t - len(a) : -1] + load * rng.normal()
        y[t] = x[t] + noise * rng.normal()
        u[t] = u[t - 1] + gains.sum() * setpoint - gains @ y[t : t - len(gains) : -1]
    return u, y


def response_error(model, poles):
    """The relative error of the frequency response, at 0.1 radians a step."""
    system, z = model.linearize(0, 0), np.exp(0.1j)
    response = system.C @ np.linalg.solve(z * np.eye(len(system.A)) - system.A, system.B)
    return abs(response.item() * np.prod(1 - np.array(poles) / z) * z / 0.1 - 1)


@pytest.mark.parametrize("poles", [[1, 0.7], [0.99, 0.8]])
@pytest.mark.parametrize("disturbance", [{"load": 0.01}, {"noise": 0.05}])
def test_a_slow_plant_under_tight_control(poles, disturbance, rng):
    """A load makes any free run drift, and noise swamps the setpoint's share of the input."""
    assert response_error(NARX().fit(*placed_poles(rng, poles, **disturbance)), poles) < 0.15


@pytest.mark.parametrize("poles", [[1.05], [1.1, 0.9]])
def test_an_unstable_plant_warns_and_the_advice_finds_it(poles, rng):
    record = placed_poles(rng, poles, load=0.002)
    with pytest.warns(UserWarning, match="unstable model.*`free_run=False`"):
        stable = NARX().fit(*record)
    assert np.abs(np.linalg.eigvals(stable.linearize(0, 0).A)).max() <= 1 + 1e-6
    assert response_error(NARX(free_run=False).fit(*record), poles) < 0.05


def test_feedthrough_as_it_is_found_or_given(rng):
    u = steps_of(rng, 400, 3)
    y = noisy(u + lag(u), rng)
    assert_allclose(NARX().fit(u, y).linearize(0, 0).D, 1, atol=0.02)
    assert_allclose(NARX().fit(u, -y).linearize(0, 0).D, -1, atol=0.02)
    assert NARX(feedthrough=False).fit(u, noisy(y, rng, 0.1)).linearize(0, 0).D == 0
    with pytest.warns(UserWarning, match="lag 0 in `u_lags`"):
        NARX(y_lags=[1], u_lags=[0, 1]).fit(*loop(rng, steps_of(rng, 400, 50)))
    NARX(y_lags=[1], u_lags=[0, 1], feedthrough=True).fit(*loop(rng, steps_of(rng, 400, 50)))


@pytest.mark.parametrize("lags", [{}, {"y_lags": [1], "u_lags": [8]}])
@pytest.mark.parametrize("start", [3, 30])
def test_one_step_test_gives_the_plant_and_a_true_score_and_band(start, lags, rng):
    u, new = 4.0 * (np.arange(250) >= start), 2 + 2 * steps_of(rng, 600, 60)
    y, truth = (15 + 3 * lag(signal, 0.97, 8) for signal in (u, new))
    model = NARX(**lags).fit(u, noisy(y, rng, 0.05))
    run, std = model.simulate(new, truth[: model.max_lag_], return_std=True)
    assert model.score(new, truth, steps=None) > 0.99 < model.free_run_score_
    assert np.abs(run - truth).mean() < 3 * std.max() < 1


@pytest.mark.parametrize("delay", [40, 220])
def test_a_long_dead_time_is_found(delay, rng):
    u = steps_of(rng, 2000)
    model = NARX().fit(u[:1200], noisy(lag(u, delay=delay), rng)[:1200])
    assert min(model.u_lags_) == delay
    assert run_error(model, u[1200:], lag(u, delay=delay)[1200:]) < 0.005


def test_no_lag_exceeds_max_lag(rng):
    u = steps_of(rng, 600)
    model = NARX(max_lag=6).fit(u, noisy(CHAINS["after"](u), rng))
    assert model.max_lag_ <= 6 and model.free_run_score_ > 0.98


@pytest.mark.parametrize("lags", [{}, {"y_lags": [1, 2], "u_lags": [1]}])
def test_an_integrator_does_not_leak(lags, rng):
    u = steps_of(rng, 1000)
    model = NARX(**lags).fit(u, noisy(np.cumsum(lag(u, 0.6)) / 10, rng))
    assert np.abs(np.linalg.eigvals(model.linearize(0, 0).A)).max() == pytest.approx(1, abs=1e-9)
    new = steps_of(rng, 3000) + 0.3  # its level goes far beyond the record's
    y = np.cumsum(lag(new, 0.6)) / 10
    assert run_error(model, new, y) < 0.01 * y.std()


def test_the_band_of_a_linear_plant_is_about_its_error(rng):
    u, new = steps_of(rng, 600), 1.2 * rng.uniform(-1, 1, 600)
    model, y = NARX().fit(u, noisy(resonance(u), rng)), noisy(resonance(new), rng)
    run, std = model.simulate(new, y[:50], return_std=True)
    assert 0.7 < std[50:].mean() / np.std((run - y)[50:]) < 3


@pytest.mark.parametrize("lags", [{}, {"y_lags": [], "u_lags": [0]}])
def test_an_exact_gain_has_a_band_of_next_to_nothing(lags, rng):
    u = rng.uniform(-1, 1, 200)
    model = NARX(**lags).fit(u, 2 * u)
    run, std = model.simulate(u[::-1], 2 * u[::-1][: model.max_lag_], return_std=True)
    assert_allclose(run, 2 * u[::-1], atol=1e-8)
    assert std.max() < 1e-6


def test_many_lightly_damped_modes(rng):
    def plant(u):
        poles = 0.99 * np.exp(1j * np.linspace(0.2, 2.6, 10))
        return sum(lfilter([0, 0.1], np.poly([p, p.conjugate()]).real, u) for p in poles)

    u, new = rng.normal(size=(2, 2500))
    y, lags = noisy(plant(u), rng, 0.01), range(1, 61)
    peer = NARX(LinearRegression(), y_lags=lags, u_lags=lags).fit(u, y)
    assert run_error(NARX().fit(u, y), new, plant(new)) < 1.2 * run_error(peer, new, plant(new))


@pytest.mark.parametrize("kind", CHAINS)
def test_static_maps_around_linear_dynamics(kind, rng):
    u, new = steps_of(rng, 1200, 12), steps_of(rng, 900, 7)
    model = NARX().fit(u, noisy(CHAINS[kind](u), rng))
    assert model.structure_.blocks
    # The test starts in mid-run, so any hidden state must be found from the first steps.
    assert run_error(model, new[300:], CHAINS[kind](new)[300:]) < 0.012


def test_each_output_is_as_good_as_it_is_alone(rng):
    def plant(u):
        return np.column_stack([CHAINS["after"](u), 100 * lag(u, 0.5, 30), CHAINS["before"](u)])

    u, new = steps_of(rng, 700, 10), steps_of(rng, 500, 10)
    y, truth = plant(u) + rng.normal(0, [0.02, 20, 0.005], (700, 3)), plant(new)
    together = NARX().fit(u, y).simulate(new, truth[:100])
    for k in range(3):
        alone = NARX().fit(u, y[:, k]).simulate(new, truth[:100, k])
        assert np.std(together[:, k] - truth[:, k]) <= 1.01 * np.std(alone - truth[:, k])


@pytest.mark.parametrize("plant", [CHAINS["before"], lambda u: lag(u) + 0.3 * lag(u, 0.5) ** 3])
def test_a_little_outside_the_data_it_is_no_worse_than_a_linear_model(plant, rng):
    u, new = 0.7 * steps_of(rng, 800, 10), steps_of(rng, 800, 10)
    y, lags = noisy(plant(u), rng, 0.01), range(1, 11)
    linear = NARX(LinearRegression(), y_lags=lags, u_lags=lags).fit(u, y)
    assert run_error(NARX().fit(u, y), new, plant(new)) < run_error(linear, new, plant(new))


@pytest.mark.parametrize("kind", ["before", "after", "feedback"])
def test_an_odd_plant_is_learnt_from_one_side(kind, rng):
    def plant(u):
        if kind != "feedback":
            return CHAINS[kind](u)
        y = np.zeros(len(u))
        for t in range(1, len(u)):
            y[t] = 0.9 * y[t - 1] - 0.2 * y[t - 1] ** 3 + 0.3 * u[t - 1]
        return y

    u, new = 0.45 + 0.55 * steps_of(rng, 600, 10), steps_of(rng, 600, 10)
    y = noisy(plant(u), rng, 0.01)
    free, odd = (NARX(symmetry=symmetry).fit(u, y) for symmetry in (None, "odd"))
    assert run_error(odd, new, plant(new)) < 0.6 * run_error(free, new, plant(new))
    start = plant(new)[: odd.max_lag_]
    assert_allclose(odd.simulate(-new, -start), -odd.simulate(new, start), atol=1e-9)


@pytest.mark.parametrize("options", [{}, {"free_run": False}])
def test_bounds_hold_and_help(options, rng):
    def tank(u):
        y = np.zeros(len(u))
        for t in range(1, len(u)):
            y[t] = np.clip(0.9 * y[t - 1] + 0.1 * (1 + u[t - 1]), 0.4, 1.5)
        return y

    u, new = 0.7 * steps_of(rng, 500), 1.5 * steps_of(rng, 500)
    y, lags = noisy(tank(u), rng, 0.01)[1:], {"y_lags": [1], "u_lags": [1]} | options
    free, bounded = (NARX(bounds=b, **lags).fit(u[1:], y) for b in (None, (0.4, 1.5)))
    run = bounded.simulate(new, [1.0])
    assert run.min() >= 0.4 and run.max() <= 1.5
    assert run_error(bounded, new[1:], tank(new)[1:]) < 0.5 * run_error(
        free, new[1:], tank(new)[1:]
    )


@pytest.mark.parametrize("kind", ["noise", "drift", "constant input"])
def test_an_input_that_does_not_matter_warns(kind, rng):
    u, y = steps_of(rng, 500) * (kind != "constant input"), rng.normal(size=500)
    with pytest.warns(UserWarning, match="`u` has no effect on `y`"):
        NARX().fit(u, y if kind == "noise" else lag(y, 0.98))


@pytest.mark.parametrize("seed", [0, 3, 9, 10, 19])
def test_a_random_walk_that_a_run_follows_by_luck_warns(seed):
    rng = np.random.default_rng(seed)
    y, u = np.cumsum(rng.normal(size=(2, 400)), axis=1)
    with pytest.warns(UserWarning, match="`u` has no effect on `y`"):
        NARX().fit(u if seed % 2 else steps_of(rng, 400, 30), y)


def test_the_warning_names_the_outputs(rng):
    u = steps_of(rng, 300, 5)
    y = noisy(np.column_stack([lag(u), 0 * u]), rng)
    with pytest.warns(UserWarning, match=r"no effect on the outputs \[1\]"):
        NARX(y_lags=[1], u_lags=[1]).fit(u, y)


@pytest.mark.parametrize("kind", ["linear", "network"])
def test_the_estimators_attributes_rebuild_its_predictions(kind, rng):
    u, y = record(rng, 400)
    y = noisy(y if kind == "network" else lfilter([0.3, 0.2], [1, -1.2, 0.6], u), rng, 0.005)
    estimator = NARX(y_lags=[1, 2], u_lags=[0, 1]).fit(u, y).estimator_
    X = np.column_stack([y[1:-1], y[:-2], u[2:], u[1:-1]])
    distances = np.square((X[:, None] - estimator.centers_) / estimator.spread_).sum(axis=2)
    rebuilt = (
        estimator.intercept_ + X @ estimator.linear_coef_ + np.exp(-distances / 2) @ estimator.coef_
    )
    assert bool(len(estimator.centers_)) == (kind == "network")
    assert_allclose(rebuilt, estimator.predict(X), atol=1e-7)
    assert estimator.noise_ == pytest.approx(np.sqrt(np.mean((rebuilt - y[2:]) ** 2)))
    assert 1 - estimator.loo_score_ == pytest.approx(estimator.noise_**2 / y.var(), rel=0.3)


@pytest.mark.parametrize("layout", ["short records", "uneven records", "gaps", "a long record"])
def test_a_chain_is_found_however_the_records_are_laid_out(layout, rng):
    u, new = steps_of(rng, 9000 if layout == "a long record" else 1500, 8), steps_of(rng, 400, 8)
    y = noisy(CHAINS["before"](u), rng)
    if layout == "gaps":
        y[rng.random(1500) < 0.05], y[200:260], u[700:705] = np.nan, np.nan, np.nan
    elif layout != "a long record":
        cuts = range(50, 1500, 50) if layout == "short records" else [40, 1300, 1345, 1400]
        u, y = np.split(u, cuts), np.split(y, cuts)
    assert run_error(NARX().fit(u, y), new, CHAINS["before"](new)) < 0.015


def test_the_fit_does_not_depend_on_units(rng):
    u = steps_of(rng, 500, 10)
    y = noisy(CHAINS["after"](u), rng)
    run = NARX().fit(u, y).predict(u, y, steps=None)
    v, z = 3e5 - 1e4 * u, 1e-6 * y + 2e-5
    assert_allclose((NARX().fit(v, z).predict(v, z, steps=None) - 2e-5) * 1e6, run, atol=2e-3)


def test_errors(rng):
    u, y = record(rng, 50)
    for options, message in [
        ({"symmetry": "even"}, "`symmetry` must be"),
        ({"bounds": (1, 0)}, "`bounds`"),
        ({"bounds": (0, 1), "symmetry": "odd"}, "contradict"),
        ({"bounds": (0, 1), "estimator": RBFRegressor()}, "give them to that"),
        ({"feedthrough": False, "u_lags": [0, 1]}, "denies"),
        ({"feedthrough": "yes"}, "`feedthrough`"),
        ({"max_lag": 0}, "`max_lag`"),
    ]:
        with pytest.raises(ValueError, match=message), warnings.catch_warnings(action="ignore"):
            NARX(**options).fit(u, y)
    with pytest.raises(ValueError, match="`u` has a channel that is all NaN"):
        NARX().fit(u * np.nan, y)
