"""How the finalists' losses and their runs on other inputs decide between them."""

import math
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.signal import lfilter

from fastrbf import NARX, RBFRegressor
from fastrbf.data.scales import IGNORED
from fastrbf.dynamics import search
from fastrbf.dynamics.judging import Recipe, Verdict, mean_square
from fastrbf.dynamics.steps import Steps
from fastrbf.dynamics.weights import one_step_fit
from tests.dynamics.systems import LAGS, record


@pytest.mark.parametrize(
    ("held_out", "own", "expected"),
    [
        ((-2.0, -1.9), (-2.0, -2.1), 0),
        ((-2.0, -1.9), (-2.0, -2.3), 1),
        ((-2.0, -1.99), (-1.0, -2.0), 1),
    ],
    ids=["a little lower", "much lower", "higher"],
)
def test_a_low_loss_on_the_record_itself_counts_in_part_and_a_high_one_in_full(
    held_out, own, expected, monkeypatch, rng
):
    u, y = record(rng, 100)
    narx = NARX(RBFRegressor(n_terms=4), free_run=False, **LAGS).fit(u, y)
    steps = Steps.of(narx._records(u, y), narx.structure_)
    fit = SimpleNamespace(network=narx.estimator_.model_.network, terms=SimpleNamespace(units=1.0))
    found, losses = [Verdict(loss, None, []) for loss in held_out], iter(own)
    monkeypatch.setattr(search, "_finalists", lambda found, _: found)
    monkeypatch.setattr(search, "final_fit", lambda *_: fit)
    monkeypatch.setattr(search, "mean_square", lambda *_: math.exp(2 * next(losses)))
    monkeypatch.setattr(search, "_is_fragile", lambda *_: False)
    monkeypatch.setattr(search, "_gets_lost", lambda *_: False)
    assert search.winner(found, steps)[1] is found[expected]


def with_a_bump(bump, y_lags=(1,)):
    """A slow plant's steps, and its exact model plus a node at outputs that they never reach."""
    u = np.tile(np.repeat([1.0, -1.0], 20), 11)
    y = lfilter([1], [1, -0.98], u)
    narx = NARX(RBFRegressor(n_terms=1), free_run=False, y_lags=list(y_lags), u_lags=[0]).fit(u, y)
    steps = Steps.of(narx._records(u[200:], y[200:]), narx.structure_)
    widths = np.array([6.0, *[IGNORED] * (len(y_lags) - 1), 100.0])
    terms = search._terms(steps, 40.0 * bump * np.eye(1, len(widths)), widths)
    linear = one_step_fit(search.linear_terms(steps), steps)
    return replace(linear, terms=terms, weights=np.append(linear.weights, 30 * bump)[None]), steps


@pytest.mark.parametrize("y_lags", [[1], [1, 2]], ids=["one lag", "and one that the node ignores"])
@pytest.mark.parametrize("bump", [0, 1, -1])
def test_a_second_attractor_is_found_though_the_record_never_meets_it(bump, y_lags):
    fit, steps = with_a_bump(bump, y_lags)
    assert np.abs(steps.run(fit.network, len(steps))[1]).max() < 0.01
    assert search._gets_lost(fit, steps) == bool(bump)


def test_a_run_a_little_worse_than_the_linear_models_is_not_lost():
    fit, steps = with_a_bump(0)
    for shift in -0.01, 0.01:  # one of the two must be worse
        shifted = replace(fit, weights=fit.weights + shift * np.eye(1, fit.weights.size, 3))
        assert not search._gets_lost(shifted, steps)


def test_a_finalist_that_gets_lost_gives_way_to_one_a_little_worse(monkeypatch):
    (lost, steps), (sound, _) = with_a_bump(1), with_a_bump(0)
    found, final_fit = [Verdict(-2.0, lost, []), Verdict(-1.9, sound, [])], search.final_fit
    monkeypatch.setattr(search, "_finalists", lambda found, _: found)
    monkeypatch.setattr(search, "_is_fragile", lambda *_: False)
    monkeypatch.setattr(
        search, "final_fit", lambda r, steps: final_fit(r, steps) if isinstance(r, Recipe) else r
    )
    monkeypatch.setattr(search, "mean_square", lambda *args: max(mean_square(*args), 1e-4))
    assert search.winner(found, steps)[0] is sound


@pytest.mark.parametrize("seed", range(3))
def test_a_good_model_of_a_plant_too_slow_to_forget_the_joins_is_not_lost(seed):
    rng = np.random.default_rng(seed)
    u, y = rng.normal(np.tile(np.repeat([1.0, -1.0], 20), 10), 0.3), np.zeros(400)
    for t in range(1, 400):
        y[t] = 0.98 * y[t - 1] + u[t] * (1 + 0.4 * np.tanh(y[t - 1] / 8))
    model = NARX(y_lags=[1], u_lags=[0]).fit(u, rng.normal(y))
    assert np.std(model.simulate(u, y[:1]) - y) < 0.6
