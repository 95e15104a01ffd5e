"""Records as a logger leaves them: short, begun late, coarse, or with readings missing."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastrbf import NARX
from fastrbf.dynamics.baseline import with_baseline
from fastrbf.dynamics.spikes import without_spikes
from fastrbf.dynamics.steps import rounding_variances
from tests.dynamics.systems import lag, noisy, resonance, run_error, steps_of

pytestmark = pytest.mark.filterwarnings("error")
SEEDS = pytest.mark.parametrize("seed", range(3))


def step_test(start, rng, steps=250):
    u = 40 + 10.0 * (np.arange(steps) >= start)
    return u, noisy(20 + 0.5 * lag(u - 40, 0.96, 2), rng, 0.05)


@pytest.mark.slow
@SEEDS
@pytest.mark.parametrize("pole", [0.0, 0.8])
def test_a_short_and_precise_record_of_an_integrator(pole, seed):
    rng = np.random.default_rng(seed)
    u, new = steps_of(rng, 300, 15), steps_of(rng, 300, 15)
    y, truth = (np.cumsum(lag(signal, pole)) for signal in (u, new))
    noise = 0.002 * y.std()
    model = NARX().fit(u, noisy(y, rng, noise))
    run = model.simulate(new, noisy(truth, rng, noise)[: model.max_lag_])
    assert np.sqrt(np.mean(np.square(run - truth))) < 3 * noise


@pytest.mark.slow
@SEEDS
@pytest.mark.parametrize("start", [1, 2, 5])
def test_a_step_that_comes_almost_at_once_gives_the_gain(start, seed):
    rng = np.random.default_rng(seed)
    model, new = NARX().fit(*step_test(start, rng)), 45 + 5 * steps_of(rng, 600, 60)
    assert run_error(model, new, 20 + 0.5 * lag(new - 40, 0.96, 2)) < 0.1


def test_an_early_step_gets_a_baseline_at_the_first_level(rng):
    u, y = (signal[:, None] for signal in step_test(3, rng))
    longer_u, longer_y = with_baseline(u, y)
    assert_array_equal(longer_u[-len(u) :], u)
    assert_array_equal(longer_y[-len(y) :], y)
    assert np.argmax(longer_u > 40) == 50
    assert longer_y[:47] == pytest.approx(y[:3].mean())


@pytest.mark.parametrize("kind", ["late step", "many steps", "glitch", "not at rest"])
def test_other_records_get_no_baseline(kind, rng):
    u, y = step_test(80 if kind == "late step" else 1, rng)
    if kind == "many steps":
        y = noisy(lag(u := steps_of(rng, 250, 10)), rng, 0.05)
    elif kind == "glitch":  # the logger's first row is zeros
        y = noisy(20 + 0.5 * lag(u := 0.2 * steps_of(rng, 250, 20), 0.96, 2), rng, 0.005)
        u += 40
        u[0] = y[0] = 0
    elif kind == "not at rest":
        y += 20 * 0.9 ** np.arange(250) * np.cos(np.arange(250) / 2)
    assert len(with_baseline(*without_spikes(u[:, None], y[:, None]))[1]) == 250


@SEEDS
@pytest.mark.parametrize("level", [3, 20, 300])
def test_dropouts_to_zero_are_gaps(level, seed):
    rng = np.random.default_rng(seed)
    u = steps_of(rng, 500, 30)
    y, where = noisy(level + lag(u), rng, 0.02), [57, 200, 201, 388]
    y[where] = 0
    assert np.flatnonzero(np.isnan(without_spikes(u[:, None], y[:, None])[1])).tolist() == where


@pytest.mark.parametrize("plant", [resonance, lambda u: u - 0.9 * lag(u, 0.3)])
def test_the_overshoot_after_a_rare_step_is_kept(plant, rng):
    u = steps_of(rng, 600, 200)
    y = noisy(plant(u), rng, 0.001)
    assert not np.isnan(without_spikes(u[:, None], y[:, None])[1]).any()


def test_the_variance_that_rounding_adds(rng):
    exact = rng.normal(size=(20_000, 1))
    signals = np.hstack([np.round(exact * 4) / 4, exact, 2.0 * (exact > 0)])
    expected = [np.var(signals[:, :1] - exact), 0, 0]
    assert rounding_variances(signals, 1.5) == pytest.approx(expected, rel=0.03, abs=1e-9)


@pytest.mark.slow
@SEEDS
def test_the_staircase_of_a_coarse_sensor_is_not_learnt(seed):
    rng = np.random.default_rng(seed)
    u = steps_of(rng, 600, 30)
    model = NARX().fit(u, np.round(noisy(2 * lag(u), rng, 0.01) * 2) / 2)
    gains = [model.linearize(level, 2 * level) for level in np.linspace(-0.6, 0.6, 7)]
    gains = [(s.C @ np.linalg.solve(np.eye(len(s.A)) - s.A, s.B) + s.D).item() for s in gains]
    assert gains == pytest.approx([2] * 7, rel=0.1)


@pytest.mark.slow
@SEEDS
def test_an_output_that_is_measured_at_every_step_only_at_the_end(seed):
    rng = np.random.default_rng(seed)
    u, new = steps_of(rng, 900, 30), steps_of(rng, 400, 30)
    y = noisy(lag(u), rng, 0.02)
    y[:750][np.arange(750) % 5 > 0] = np.nan
    assert run_error(NARX().fit(u, y), new, lag(new)) < 0.02
