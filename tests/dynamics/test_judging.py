"""The judge, the probes and the test for feedback, on models and records made by hand."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.signal import chirp, lfilter, max_len_seq

from fastrbf._inputs.labels import ColumnLabels
from fastrbf.dynamics.doubts import chance_of_gain
from fastrbf.dynamics.feedback import Loop, loop_of
from fastrbf.dynamics.judging import Candidate, Judge
from fastrbf.dynamics.known import Known
from fastrbf.dynamics.probing import Probes
from fastrbf.dynamics.structure import Structure
from fastrbf.dynamics.system import System
from tests.dynamics.systems import lag, loop, steps_of


def posed(u, y):
    records = [(np.reshape(u, (len(y), -1)), y[:, None])]
    return records, Structure.blank(records, (ColumnLabels(), ColumnLabels()), True)


def first_order(blank, gain=1.0, pole=0.5):
    return System.linear(blank.with_lags([1], [1]), np.array([[0, pole, gain * (1 - pole)]]))


def judge_with(*shares):
    return Judge([], np.arange(120), np.ones(1), shares)


def test_the_gain_and_its_error_are_the_jackknifes(rng):
    old, new = rng.exponential(size=(2, 2, 126, 2))
    old[:, 7:10], new[:, 50:53] = np.nan, np.nan
    blocks = np.delete(np.arange(126), np.r_[7:10, 50:53]).reshape(12, 10)

    def gain(rows):
        run, one_step = np.log(old[:, rows].mean(axis=1) / new[:, rows].mean(axis=1)).mean(axis=1)
        return 0.9 * run + 0.1 * one_step

    others = np.array([gain(np.delete(blocks, k, axis=0).ravel()) for k in range(12)])
    error = np.sqrt(11 / 12 * np.square(others - others.mean()).sum())
    assert_allclose(judge_with(0.1).gain(old, new), [gain(blocks.ravel()), error])


@pytest.mark.parametrize(
    ("one_step", "expected"), [(0.5, 0.5), (-0.5, -0.5), (0.01, 0.505)], ids=str
)
def test_a_later_share_decides_only_if_the_first_shows_no_clear_gain(one_step, expected, rng):
    new = rng.exponential(size=(2, 120, 1))
    old = new * np.exp([1.0, one_step])[:, None, None]
    assert_allclose(judge_with(1.0, 0.5).gain(old, new)[0], expected)


@pytest.mark.parametrize("is_closed_loop", [False, True])
def test_one_step_ahead_outweighs_the_run_only_under_feedback(is_closed_loop, rng):
    records, blank = posed(*rng.normal(size=(2, 120)))
    judge = Judge.of(records, replace(blank, known=Known(is_closed_loop=is_closed_loop)))
    old = rng.exponential(size=(2, 120, 1))
    new = old * np.array([2.0, 0.8])[:, None, None]
    assert (judge.gain(old, new)[0] > 0) == is_closed_loop


def test_the_squares_are_those_of_runs_that_start_anew_in_each_fold(rng):
    u = rng.normal(size=90)
    records, blank = posed(u, y := lag(u, 0.5) + 0.1 * rng.normal(size=90))
    gains, expected = [1.0, 0.5, 30.0], np.full((2, 90), np.nan)
    for gain, times in zip(gains, np.split(np.arange(1, 90), [30, 60]), strict=True):
        run = lfilter([gain / 2], [1, -0.5], u[times - 1], zi=[y[times[0] - 1] / 2])[0]
        expected[:, times] = y[times] - [run, (y[times - 1] + gain * u[times - 1]) / 2]
    squares = Judge.of(records, blank).squares([first_order(blank, gain) for gain in gains])
    assert_allclose(squares[..., 0], np.minimum(np.square(expected / y.std()), 100))


@pytest.fixture
def contest(rng):
    """The place of the winner among candidates with a size, a gain, and the gain of their refits.

    The plant's gain is 1.
    """
    u = rng.normal(size=600)
    records, blank = posed(u, lag(u, 0.5) + 0.1 * rng.normal(size=600))

    def candidate(size, gain, refitted):
        return Candidate(
            first_order(blank, gain), size, lambda _: first_order(blank, refitted), None
        )

    def winner(*rows, handicap=1.0, credit=1.0):
        candidates = [candidate(*row) for row in rows]
        candidates[0] = candidates[0]._replace(credit=credit)
        verdict = Judge.of(records, blank).winner(
            candidates, lambda system: handicap if system is candidates[-1].system else 1.0
        )
        return [own is verdict.candidate for own in candidates].index(True)

    return winner


def test_a_larger_candidate_must_be_clearly_better(contest):
    assert contest((2, 0.7, 0.7), (3, 1.0, 1.0)) == 1
    assert contest((3, 0.701, 0.701), (2, 0.7, 0.7)) == 1
    assert contest((2, 0.7, 0.7), (2, 0.701, 0.701)) == 1


def test_a_candidate_is_only_as_good_as_the_worse_of_itself_and_its_refits(contest):
    assert contest((2, 0.8, 0.8), (3, 1.0, 0.5)) == 0
    assert contest((2, 0.8, 0.8), (3, 0.5, 1.0)) == 0
    assert contest((2, 0.5, 1.0), (3, 0.8, 0.8)) == 1


def test_a_credit_divides_the_squares(contest):
    assert contest((2, 0.7, 0.7), (3, 1.0, 1.0), credit=2.0) == 1
    assert contest((2, 0.7, 0.7), (3, 1.0, 1.0), credit=8.0) == 0
    assert contest((2, 1.0, 0.7), (3, 1.0, 1.0), credit=8.0) == 0


def test_a_handicap_multiplies_the_squares(contest):
    """A gain of 0.7 leaves about four times the noise's variance."""
    assert contest((2, 0.7, 0.7), (3, 1.0, 1.0), handicap=2.0) == 1
    assert contest((2, 0.7, 0.7), (3, 1.0, 1.0), handicap=8.0) == 0
    assert contest((2, 1.0, 0.7), (3, 1.0, 0.8), handicap=2.5) == 0


def test_the_chance_of_a_gain_is_grangers(rng):
    """So few steps have one lag, which reaches neither across a jump in time nor into a gap."""
    y, known, added = rng.normal(size=(3, 100))
    y, times = np.cumsum(y) + 0.3 * added, np.delete(np.arange(101), 40)
    y[70], rows = np.nan, np.delete(np.arange(100), [0, 40, 70, 71])
    X = np.column_stack(
        [np.ones(96), y[rows - 1], *(s[rows - k] for s in (known, added) for k in (0, 1))]
    )
    without, left = (np.linalg.lstsq(own, y[rows])[1][0] for own in (X[:, :4], X))
    expected = stats.f.sf((without - left) / 2 / (left / 90), 2, 90)
    assert_allclose(chance_of_gain(times, y, known[None], added[None]), expected)


def test_the_probes_handicap(rng):
    u = rng.normal(size=2000)
    records, blank = posed(u, y := lag(u, 0.5))
    for unit in y.std(), 3 * y.std():
        handicap = Probes(records, np.array([unit]), first_order(blank)).handicap
        larger = lag(1.4 * u, 0.5)
        expected = np.mean(np.square(4 * larger)) / max(larger.var(), unit**2)
        assert_allclose(handicap(first_order(blank, 5.0)), expected, rtol=0.03)
        assert handicap(first_order(blank, 1.5)) == 1
        assert 1e4 < handicap(first_order(blank, pole=2.0)) < np.inf


def loop_in(u, y, feedthrough=None):
    return loop_of(*posed(u, y), feedthrough)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("late", [0, 1, 3])
def test_feedback_is_found_and_so_is_a_setpoint_that_never_moved(late, sign, rng):
    u, y = loop(rng, steps_of(rng, 1500, 50), late=late)
    assert loop_in(sign * u, y) == Loop(is_closed=True, lacks_setpoint=False)
    u, y = loop(rng, np.zeros(1500), late=late)
    assert loop_in(sign * u, y).lacks_setpoint


@pytest.mark.parametrize("hold", [1, 20])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("delay", [0, 1, 5])
def test_an_open_loop_is_not_taken_for_a_closed_one(delay, sign, hold, rng):
    u = steps_of(rng, 1500, hold)
    assert loop_in(u, sign * lag(u, 0.6, delay) + 0.05 * rng.normal(size=1500)) == Loop()


@pytest.mark.parametrize("hold", [2, 3, 10, 15])
def test_an_input_that_is_held_between_its_steps_is_not_feedback(hold, rng):
    for _ in range(10):
        u, noise = steps_of(rng, 300, hold), 0.02 * rng.normal(size=300)
        for y in lag(u), 0.05 * np.cumsum(lag(u + 0.3)):
            assert loop_in(u, y + noise) == Loop()


def test_where_feedthrough_is_denied_an_effect_at_once_is_a_controllers(rng):
    u = rng.normal(size=1000)
    y = lag(u, 0.5, 0) + 0.2 * rng.normal(size=1000)
    assert loop_in(u, y, feedthrough=False).is_closed
    assert not loop_in(u, y, feedthrough=True).is_closed


def test_one_input_that_is_fed_back_closes_the_loop(rng):
    u, y = loop(rng, steps_of(rng, 1500, 50), late=1)
    assert loop_in(np.column_stack([rng.normal(size=1500), u]), y).is_closed


def test_rare_steps_of_the_setpoint_are_seen_under_a_large_disturbance(rng):
    u, y = loop(rng, steps_of(rng, 1500, 300), noise=1.0)
    assert loop_in(u, y, feedthrough=False) == Loop(is_closed=True, lacks_setpoint=False)


def test_feedback_is_found_under_a_large_disturbance(rng):
    assert loop_in(*loop(rng, steps_of(rng, 1500, 50), noise=0.3)).is_closed


@pytest.mark.parametrize("kind", ["binary sequence", "chirp"])
def test_an_input_that_its_own_past_determines_is_not_feedback(kind, rng):
    if kind == "chirp":
        y = lag(u := chirp(np.arange(2000), 0.001, 2000, 0.2), 0.5, 10)
    else:
        y = lag(u := np.resize(2.0 * max_len_seq(5)[0] - 1, 2000), 0.9, 0)
    assert loop_in(u, y + 0.1 * y.std() * rng.normal(size=2000)) == Loop()
