"""What `fit` finds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit

from fastrbf import NARX, RBFRegressor
from fastrbf.dynamics.spikes import without_spikes
from fastrbf.dynamics.steps import Steps
from fastrbf.dynamics.weights import Terms, one_step_fit, sensitivities, stabilized
from tests import reference
from tests.dynamics.systems import LAGS, record, two_by_two
from tests.reference import rmse


def run_error(model, u, y):
    return rmse(model.simulate(u, y[: model.max_lag_]), y)


def one_step_model(options, u, y, **lags):
    narx = NARX(RBFRegressor(n_terms=8, linear=True, **options), **lags).fit(u, y)
    model, steps = narx.estimator_.model_, Steps.of(narx._records(u, y), narx.structure_)
    return one_step_fit(Terms(model.terms, steps.Y.std(axis=0), model.network), steps, 1e3), steps


@pytest.mark.parametrize(
    "options",
    [{}, {"symmetry": "odd", "spread": 1.0}, {"boundary": ([[1] * 4], [[0.5, 0]]), "spread": 1.0}],
)
def test_sensitivities_are_the_runs_derivatives(options, rng):
    u, y = two_by_two(rng, 80)
    y = y * [1, 30] if options else np.exp(y) + 0.01 * rng.normal(size=y.shape)
    fit, steps = one_step_model(options, u, y, y_lags=[[1], [2]], u_lags=[1])
    X, _, ages = steps.run(fit.network, 20)

    def run_at(v):
        change = np.linalg.solve(fit.factor, v.reshape(2, -1).T) * fit.sizes
        errors = steps.run(fit.terms.network(fit.weights + change.T), 20)[1]
        return -(errors / fit.terms.units).ravel()

    found = sensitivities(fit, X, ages, steps.structure.feedback).reshape(2 * len(X), -1)
    assert_allclose(found, reference.gradient(run_at, np.zeros((1, fit.weights.size))), atol=1e-4)


def test_poles_are_drawn_in_together(rng):
    fit, steps = one_step_model({"spread": 0.1}, *record(rng, 100), **LAGS)
    before, after = (
        np.roots([1, *-f.network.affine_part()[1][0, :2]])
        for f in (fit, stabilized(fit, steps.structure, 0.3))
    )
    assert_allclose(after, before * 0.3 / np.abs(before).max(), rtol=1e-5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:`u` has no effect")
@pytest.mark.parametrize("plant", ["slow", "integrator", "held by feedback", "noise"])
def test_no_default_model_diverges_and_it_does_as_well_as_the_linear_one(plant):
    ratios = []
    for rng in map(np.random.default_rng, range(5)):
        u, y = lfilter([0.3], [1, -0.9], rng.normal(size=800)), rng.normal(size=800)
        if plant == "held by feedback":
            for t in range(1, 800):
                u[t - 1] -= 0.5 * y[t - 1]
                y[t] = 1.05 * y[t - 1] + u[t - 1] + 0.05 * y[t]
        elif plant != "noise":
            y = 0.05 * y + lfilter([0, 0.1], [1, -0.98 if plant == "slow" else -1], np.tanh(u))
        model, linear = (NARX(e, **LAGS).fit(u[:400], y[:400]) for e in (None, LinearRegression()))
        assert np.isfinite(model.simulate(3 * u, y[:2])).all()
        # The linear model of an unstable plant diverges, so there the baseline is a constant.
        limit = 2 * y.std() if plant == "held by feedback" else run_error(linear, u[400:], y[400:])
        ratios.append(run_error(model, u[400:], y[400:]) / limit)
    assert np.mean(ratios) < 1.05 and max(ratios) < 1.5


@pytest.mark.slow
@pytest.mark.parametrize("steps", [250, 1500])
def test_tuning_serves_several_outputs_and_short_records(steps, rng):
    (u, y), test = two_by_two(rng, steps), two_by_two(rng, 500)
    y, lags = y + 0.4 * rng.normal(size=y.shape), {"y_lags": [1, 2], "u_lags": [[1], [4]]}
    plain, tuned = (NARX(**lags, free_run=free).fit(u, y) for free in (False, "auto"))
    assert run_error(tuned, *test) < 0.7 * run_error(plain, *test)


@pytest.mark.slow
def test_priors_hold_through_the_tuning(rng):
    (u, y), test, point = record(rng, 1500), record(rng, 500), [[0.2, 0.1, 0.5, 0.5]]
    estimator = RBFRegressor(symmetry="odd", boundary=(point, [0.4296]))
    y = y + 0.1 * rng.normal(size=1500)
    plain, tuned = (NARX(estimator, **LAGS, free_run=free).fit(u, y) for free in (False, True))
    assert run_error(tuned, *test) < 0.7 * run_error(plain, *test)
    assert_allclose(tuned.estimator_.predict(point), 0.4296)
    assert_allclose(tuned.simulate(-u, -y[:2]), -tuned.simulate(u, y[:2]), atol=1e-9)


@pytest.mark.slow
def test_each_inputs_delay_is_found_even_if_its_effect_is_even(rng):
    u = rng.uniform(-1, 1, (1500, 3))
    y = lfilter([1], [1, -0.7], np.roll(u[:, 0], 3) + np.roll(u[:, 1], 27) ** 2)
    model = NARX().fit(u[:1000], y[:1000] + 0.02 * rng.normal(size=1000))
    assert 3 in model.u_lags_[0] and 27 in model.u_lags_[1]
    assert run_error(model, u[1000:], y[1000:]) < 0.02


@pytest.mark.slow
def test_a_chaotic_series_with_no_input(rng):
    y = rng.uniform(0.5, 1, 900)
    for t in range(17, 900):
        y[t] = 0.9 * y[t - 1] + 0.2 * y[t - 17] / (1 + y[t - 17] ** 10)
    model = NARX().fit(None, y[:700])
    assert model.u_lags_ == [] and max(model.y_lags_) >= 16
    assert_allclose(model.simulate(100, y[700:750]), y[700:800], atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("lags", [LAGS, {}])
def test_gaps_cost_only_their_own_steps(lags, rng):
    (u, y), test = record(rng, 900), record(rng, 300)
    y[rng.random(900) < 0.1], y[300:380], u[600:605] = np.nan, np.nan, np.nan
    model = NARX(**lags).fit(u, y)
    assert run_error(model, *test) < 1e-3
    # Only the few steps after a start, where a straight line bridges a gap, are not exact.
    assert np.nanquantile(np.abs(model.predict(u, y) - y), 0.95) < 1e-3
    assert model.score(u, y) > 0.999 and model.score(u, y, steps=None) > 0.9999
    assert np.isfinite(model.predict(u, y, steps=None)[300:380]).all()


@pytest.mark.slow
@pytest.mark.parametrize("estimator", [None, RBFRegressor(symmetry="odd"), LinearRegression()])
def test_the_held_out_score_and_band_hold_on_new_data(estimator, rng):
    (u, y), (v, z) = record(rng, 1500), record(rng, 3000)
    y, z = (s + lfilter([0.06], [1, -0.8], rng.normal(size=len(s))) for s in (y, z))
    model = NARX(estimator, **LAGS).fit(u, y)
    run, std = model.simulate(v, z[:2], return_std=True)
    assert 0.9 < np.mean(np.abs(run - z) <= 1.96 * std) < 0.985
    assert 1 - model.free_run_score_ == pytest.approx(1 - model.score(v, z, None), rel=0.4)


@pytest.mark.slow
def test_scikit_learns_search_finds_the_lags(rng):
    search = GridSearchCV(
        NARX(u_lags=[0, 1]),
        {"y_lags": [[1], [1, 2]]},
        scoring="neg_mean_squared_error",
        cv=TimeSeriesSplit(2),
        error_score="raise",
    ).fit(*record(rng, 600))
    assert search.best_params_ == {"y_lags": [1, 2]} and search.best_score_ > -0.05


def test_a_progress_bar_on_request(rng, capsys):
    for verbose in False, True:
        NARX(**LAGS, verbose=verbose).fit(*record(rng, 40))
        assert ("candidates" in capsys.readouterr().err) == verbose


@pytest.mark.slow
def test_wild_readings_are_gaps_and_a_response_to_pulses_is_not(rng):
    (u, y), test = record(rng, 400), record(rng, 200)
    y[[0, 99, 250, 251]] = -999
    assert run_error(NARX(**LAGS).fit(u, y), *test) < 1e-3
    u = 1.0 * (np.arange(400) % 50 == 9)
    y = np.roll(u, 1) + 0.01 * rng.normal(size=400)
    assert run_error(NARX(**LAGS).fit(u, y), u, y) < 0.02


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:`u` has no effect")
@pytest.mark.parametrize("steps", [5, 14, 200])
@pytest.mark.parametrize("level", [0.0, 3.0])
def test_a_constant_output(steps, level, rng):
    u, y = rng.normal(size=steps), np.full(steps, level)
    assert_allclose(NARX().fit(u, y).predict(u, y, steps=None), y, atol=1e-9)


@pytest.mark.parametrize("trigger", [lambda u: u > 2, lambda u: np.abs(u) > 2.3])
@pytest.mark.parametrize("lag", [1, 30])
def test_rare_events_that_an_input_triggers_are_not_gaps(trigger, lag, rng):
    u = rng.normal(size=(2000, 1))
    y = np.roll(trigger(u), lag, axis=0) + 0.01 * rng.normal(size=u.shape)
    assert not np.isnan(without_spikes(u, y)[1]).any()
    shuffled = rng.permutation(y)
    assert (np.isnan(without_spikes(u, shuffled)[1]) == (shuffled > 0.5)).mean() > 0.999


@pytest.mark.parametrize("where", [[200, 800], [200, 400, 555, 800]])
def test_wild_readings_that_meet_an_inputs_steps_by_chance_are_gaps(where, rng):
    u = rng.uniform(-1, 1, (40, 1)).repeat(25, axis=0)
    y = u + 0.01 * rng.normal(size=u.shape)
    y[where] = -999
    assert np.flatnonzero(np.isnan(without_spikes(u, y)[1])).tolist() == where
