"""Records whose level wanders: the filter for it, and the fits that it allows."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastrbf import NARX
from fastrbf.dynamics.chains.chain import Chain, Response, refined
from fastrbf.dynamics.chains.disturbances import around_its_mean, wandering_rivals
from fastrbf.dynamics.chains.experiment import Experiment
from fastrbf.dynamics.chains.level import LevelFilter, likeliest_drift, steady_gain
from fastrbf.dynamics.chains.shapes import shortlist
from fastrbf.dynamics.scope import Scope
from fastrbf.dynamics.transfer import Transfer
from tests.dynamics.systems import lag, steps_of

DISTURBANCES = {
    "a jump": lambda rng, t: 1.0 * (t > rng.uniform(300, 900)),
    "a load": lambda rng, t: lag(1.0 * (t > rng.uniform(300, 900))),
    "a walk": lambda rng, t: 0.015 * np.cumsum(rng.normal(size=len(t))),
}


def experiment_of(u, y):
    return Experiment.of([(u[:, None], y[:, None])])


@pytest.mark.parametrize("drift", [0.0, 0.05, 10.0])
def test_the_sum_of_squares_gives_the_likelihood_of_the_differences(drift, rng):
    """The differences between measured steps do not depend on the unknown first level."""
    signals, weights = rng.normal(size=(3, 2, 40)), 1.0 * (rng.random((2, 40)) < 0.7)
    squares, determinant, count = np.zeros(3), 0.0, 0
    for piece, times in enumerate(map(np.flatnonzero, weights)):
        D = np.diff(np.eye(len(times)), axis=0)
        covariance = D @ (np.eye(len(times)) + drift * np.minimum.outer(times, times)) @ D.T
        differences = D @ signals[:, piece, times].T
        squares += (differences * np.linalg.solve(covariance, differences)).sum(axis=0)
        determinant, count = determinant + np.linalg.slogdet(covariance)[1], count + len(D)
    found = np.square(LevelFilter.of(weights, drift)(signals)).sum(axis=(1, 2))
    assert_allclose(found, squares * np.exp(determinant / count))


@pytest.mark.parametrize("drift", [0.0, 0.01, 1.0])
def test_the_likeliest_drift_is_the_true_one(drift, rng):
    noise, moves = rng.normal(size=(2, 2, 3000))
    errors = noise + np.sqrt(drift) * np.cumsum(moves, axis=1) + [[5], [-5]]
    assert likeliest_drift(errors, np.ones(errors.shape)) == drift


@pytest.mark.parametrize("drift", [1e-3, 0.1, 10.0])
def test_the_gains_settle_at_the_steady_one(drift):
    assert LevelFilter.of(np.ones((1, 500)), drift).gains[0, -1] == pytest.approx(
        steady_gain(drift)
    )


def test_a_chain_is_fitted_beneath_a_walk_and_then_gets_the_mean_level(rng):
    u = steps_of(rng, 2000, 10)
    y = lag(u, 0.8) + 0.03 * np.cumsum(rng.normal(size=2000))
    experiment = replace(experiment_of(u, y), drift=10.0)
    start = Chain(Transfer(np.array([-0.6]), np.array([[0.1]]), (1,)), 0.5, np.zeros(0))
    fit = refined(Response(start, experiment), 20)
    assert_allclose(fit.chain.last.a, -0.8, atol=0.02)
    assert abs(np.mean(experiment.y - fit.run)) > 1
    assert abs(np.mean(experiment.y - around_its_mean(fit).run)) < 0.02


@pytest.mark.parametrize(
    ("plant", "pole", "has_credit"),
    [
        (lag, 1.0, True),
        (lag, 0.9, False),
        (lambda u: lag(u * (1.5 + lag(u, 0.99))), 0.0, False),
    ],
    ids=["a walk", "coloured noise", "a slow nonlinearity"],
)
def test_only_a_chain_that_explains_a_wandering_level_has_credit(plant, pole, has_credit, rng):
    u, noise = steps_of(rng, 1200, 15), 0.02 * rng.normal(size=1200)
    y = plant(u) + (np.cumsum(noise) if pole == 1 else 3 * lag(noise, pole) * (pole > 0))
    experiment, scope = experiment_of(u, y), Scope(None, None, 0, 100, 32)
    rivals = wandering_rivals(shortlist(experiment, scope, False), experiment, scope, False)
    assert (max((rival.credit for rival in rivals), default=1) > 1) == has_credit


@pytest.mark.slow
@pytest.mark.parametrize("bend", [np.positive, lambda u: np.tanh(2 * u)], ids=["linear", "bent"])
@pytest.mark.parametrize("kind", DISTURBANCES)
def test_a_disturbance_as_large_as_the_response_is_not_taken_for_dynamics(kind, bend, rng):
    u, new = steps_of(rng, 1200, 20), steps_of(rng, 1000, 20)
    y = lag(bend(u), delay=4) + DISTURBANCES[kind](rng, np.arange(1200))
    run = NARX().fit(u, y + 0.02 * rng.normal(size=1200)).predict(new)
    truth = lag(bend(new), delay=4)
    assert np.std((run - truth)[100:]) < 0.15 * truth.std()


@pytest.mark.slow
def test_an_integrator_in_coloured_noise_is_not_taken_for_a_wandering_level(rng):
    u, new = steps_of(rng, 1200, 15), steps_of(rng, 1200, 15)
    y, truth = (0.05 * np.cumsum(lag(own + 0.3)) for own in (u, new))
    model = NARX().fit(u, y + 0.06 * lag(rng.normal(size=1200)))
    assert model.score(new, truth, steps=None) > 0.9999


@pytest.mark.slow
@pytest.mark.parametrize(("pole", "noise", "keeps"), [(0.8, 0.01, True), (0.99, 0.1, False)])
def test_a_run_keeps_its_level_if_its_start_can_show_that(pole, noise, keeps, rng):
    u = steps_of(rng, 3000, 100)
    y = lag(lag(u, pole), 0.9) + 0.4 * (np.arange(3000) > 1300) + noise * rng.normal(size=3000)
    stepper = NARX().fit(u, y).stepper(np.zeros(200), np.full(200, 0.7))
    assert_allclose(stepper.rollout(np.zeros(1500))[-1], 0.7 if keeps else 0.23, atol=0.06)
