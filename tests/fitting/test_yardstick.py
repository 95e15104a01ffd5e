from functools import partial

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, r2_score

from fastrbf import RBFRegressor
from fastrbf.data.sample import Values
from fastrbf.fitting import rivals
from fastrbf.fitting.candidates import Candidate, Scored
from fastrbf.fitting.probabilities import Labels, fitted_softmax
from fastrbf.fitting.yardstick import Score, Yardstick
from fastrbf.gp.transforms import Transforms
from fastrbf.network.maps import OutputMap


def yardstick(Y, weights, classes=False):
    return Yardstick(Values(np.arange(len(Y)), Y, weights), classes, True)


def test_the_score_is_the_weighted_r2_in_any_units(rng):
    Y, weights = rng.normal(size=(90, 2)) * [1e-9, 1e9], rng.uniform(1, 3, 90)
    guess = Y * rng.normal(1, 0.3, Y.shape)
    each = r2_score(Y, guess, sample_weight=weights, multioutput="raw_values")
    assert yardstick(Y, weights).r2(guess) == pytest.approx(each.mean())
    assert yardstick(Y, weights)(guess).loss == pytest.approx(np.log(1 - each).mean() / 2)
    assert yardstick(Y, weights)(np.nan * guess).loss == np.inf


def test_calibration_is_logistic_regression_on_the_scores(rng):
    scores, weights = rng.normal(size=(4000, 1)), rng.uniform(1, 3, 4000)
    labels = rng.random(4000) < 1 / (1 + np.exp(1 - 2 * scores[:, 0]))
    smoothed = Labels.of(2.0 * labels[:, None] - 1, weights, np.ones(4000))
    loss, sharpness, _, offsets = fitted_softmax(smoothed, scores, True)
    peer = LogisticRegression(C=1e9).fit(scores, labels, weights)
    expected = peer.coef_.item(), peer.intercept_.item()
    assert (sharpness, sharpness * offsets.item()) == pytest.approx(expected, rel=0.01)
    assert loss == pytest.approx(
        log_loss(labels, peer.predict_proba(scores), sample_weight=weights), rel=0.01
    )


@pytest.mark.parametrize("classes", [False, True])
def test_the_standard_error_of_a_difference_is_that_over_fresh_samples(classes, rng):
    differences, doubts = [], []
    for _ in range(150):
        truth, noise, a, b = rng.normal(size=(4, 300, 1))
        judge = yardstick(
            np.sign(truth + noise) if classes else truth + noise, np.ones(300), classes
        )
        first, second = judge(truth + 0.3 * a), judge(truth + 0.6 * b)
        differences.append(first.loss - second.loss)
        doubts.append(first.standard_error(second))
    assert np.mean(doubts) == pytest.approx(np.std(differences), rel=0.2)


def test_a_rival_must_win_by_its_margin():
    def candidate(loss, misses=1.0, targets=None):
        influences, misses = np.full(100, 0.005 * (loss != 0)), np.full(100, misses)
        rival = Candidate(Transforms(targets=targets), None)
        return Scored(rival, misses[:, None], Score(loss, influences), 0)

    values = Values(np.arange(100), np.linspace(0, 1, 100)[:, None], np.ones(100))
    beats = partial(rivals.beats, yardstick=Yardstick(values, False, False))
    best, remapped = candidate(0.0), OutputMap.shift(np.ones(1))  # the standard error is 0.05
    assert beats(candidate(-0.01), best, 0) and not beats(candidate(0.01), best, 0)
    assert beats(candidate(-0.07), best, 1) and not beats(candidate(-0.04), best, 1)
    assert beats(candidate(0.29), best, -np.inf) and not beats(candidate(0.31), best, -np.inf)
    assert beats(candidate(0.04, 0.5, remapped), best, 1)
    assert not beats(candidate(0.04, 0.5), best, 1)
    assert not beats(candidate(0.04, 2.0, remapped), best, 1)


@pytest.mark.parametrize("noise", [0.1, 0.5])
@pytest.mark.parametrize("back", [np.positive, np.exp])
def test_loo_score_is_near_the_score_on_new_rows(back, noise, rng):
    X = rng.uniform(-1, 1, (5600, 2))
    y = back(np.sin(3 * X[:, 0]) + X[:, 1] + noise * rng.normal(size=5600))
    model = RBFRegressor().fit(X[:600], y[:600])
    assert 1 - model.loo_score_ == pytest.approx(1 - model.score(X[600:], y[600:]), rel=0.3)


def test_a_row_that_both_miss_alike_casts_no_doubt_on_which_is_better(rng):
    Y = rng.normal(size=(500, 1))
    yardstick = Yardstick(Values(np.arange(500), Y, np.ones(500)), False, True)
    shared = 5.0 * (np.arange(500) == 0)[:, None]
    good, poor = (
        yardstick(Y + shared + size * rng.normal(size=Y.shape) * (shared == 0))
        for size in (0.1, 0.2)
    )
    assert poor.loss - good.loss > 2 * good.standard_error(poor)


def test_averaging_a_score_with_itself_leaves_its_standard_errors(rng):
    Y, a, b = rng.normal(size=(3, 200, 1))
    good, poor = map(yardstick(Y, np.ones(200)), (Y + 0.1 * a, Y + 0.5 * b))
    assert good.averaged_with(good).standard_error(poor) == pytest.approx(good.standard_error(poor))


def test_log_losses_have_the_standard_error_of_a_paired_test(rng):
    truth, noise = rng.normal(size=(2, 2000, 1))
    Y = np.sign(truth + 0.3 * noise)
    judge, guesses = yardstick(Y, np.ones(2000), True), (truth, truth + noise[::-1])
    good, poor = (
        np.logaddexp(0, -Y[:, 0] * LogisticRegression().fit(F, Y[:, 0]).decision_function(F))
        for F in guesses
    )
    expected = np.std(good - poor) / np.sqrt(2000)
    assert Score.standard_error(*map(judge, guesses)) == pytest.approx(expected, rel=0.03)
