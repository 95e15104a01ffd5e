"""The parts of a chain, each against an oracle of its own."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import toeplitz
from scipy.optimize import least_squares
from scipy.signal import freqz, lfilter

from fastrbf._inputs.labels import ColumnLabels
from fastrbf.dynamics.chains.chain import Chain, Response, refined
from fastrbf.dynamics.chains.criterion import ranked
from fastrbf.dynamics.chains.delays import likely_delays
from fastrbf.dynamics.chains.experiment import Experiment, correlation_time
from fastrbf.dynamics.chains.realizing import realized, whitening
from fastrbf.dynamics.curve import Curve
from fastrbf.dynamics.running import simulated, whole_run
from fastrbf.dynamics.scope import Scope
from fastrbf.dynamics.structure import Structure
from fastrbf.dynamics.transfer import Transfer, within_radius
from tests.dynamics.systems import lag, steps_of

NONE = np.zeros(0)
LAG = Transfer(np.array([-0.8]), np.array([[0.2]]), (1,))
TWO = Transfer(np.array([-1.1, 0.4]), np.array([[0.3, -0.1], [0.2, 0.15]]), (1, 3))
BEND = Curve(np.array([-1.0, 0.2, 1.0]), 0.8, np.array([1.0, 0.3, -0.2, -0.4]))
ONE = Transfer(np.array([-0.5]), np.array([[0.6, 0.2]]), (0,))
CHAINS = {
    "linear": Chain(TWO, 0.1, NONE),
    "integrating": Chain(replace(TWO, b=TWO.b / 10, integrators=1), 0.01, NONE),
    "with a model of the noise": Chain(TWO, 0.1, np.array([-0.5, 0.1])),
    "maps before": Chain(TWO, 0.1, NONE, (BEND, BEND.stretched(1.5))),
    "a map between": Chain(ONE, 0.1, NONE, (BEND,), TWO),
}


def differences(function, values, step=1e-6):
    moves = step * np.eye(len(values))
    return np.array([function(values + h) - function(values - h) for h in moves]) / (2 * step)


def filtered(transfer, signals):
    """By SciPy, for signals that start at 0."""
    a = np.polymul([1, *transfer.a], np.poly([1] * transfer.integrators))
    parts = zip(transfer.b, transfer.delays, signals, strict=True)
    return sum(lfilter(np.pad(b, (delay, 0)), a, signal) for b, delay, signal in parts)


def bent(curve, s):
    nodes = zip(curve.weights[1:], curve.centers, strict=True)
    return curve.weights[0] * s + sum(
        w * np.exp(-(((s - c) / curve.width) ** 2) / 2) for w, c in nodes
    )


def output_of(chain, u):
    signals = u if chain.first is None else [filtered(chain.first, u)]
    signals = list(map(bent, chain.curves, signals)) or signals
    level = replace(chain.last, b=np.array([[chain.offset]]), delays=(0,))
    return filtered(chain.last, signals) + filtered(level, [np.ones(u.shape[-1])])


def experiment_of(u, y):
    """One piece, whose standard units are those given."""
    times, count = np.arange(len(y))[None], 1 + len(u)
    return Experiment(
        u[:, None], y[None], np.ones(times.shape), times, np.zeros(count), np.ones(count), True
    )


def from_rest(rng, steps):
    return np.pad(rng.normal(size=(2, steps - 1)), [(0, 0), (1, 0)])


@pytest.mark.parametrize("integrators", [0, 1, 2])
def test_a_transfer_and_its_slopes(integrators, rng):
    transfer, u = replace(TWO, integrators=integrators), from_rest(rng, 40)
    response = transfer.response(u)
    assert_allclose(response, filtered(transfer, u), atol=1e-9)
    expected = differences(
        lambda values: filtered(transfer.with_parameters(values, 1.0), u), transfer.parameters
    )
    slopes = np.vstack([transfer.pole_slopes(response), transfer.tap_slopes(u)])
    assert_allclose(slopes, expected, rtol=1e-5, atol=1e-5)


def test_a_delayed_input_is_held_at_its_first_value():
    delay = Transfer(NONE, np.ones((1, 1)), (2,))
    assert_array_equal(delay.response(np.array([[3.0, 4, 5, 6]])), [3, 3, 3, 4])


def test_another_pole_keeps_the_gain_and_the_mean_delay():
    old = replace(LAG, delays=(7,))
    impulse, times = np.eye(1, 400), np.arange(400)
    before, after = (filtered(own, impulse) for own in (old, old.with_pole(0.75, [0])))
    assert_allclose([after.sum(), after @ times], [before.sum(), before @ times])
    assert old.with_pole(0.75, [6]).delays == (6,)


def test_unstable_poles_are_mirrored_and_slow_ones_drawn_in():
    unstable = np.poly([1.25 * np.exp(0.5j), 1.25 * np.exp(-0.5j), 0.3]).real
    stable = within_radius(unstable, 0.9)
    assert_allclose(np.abs(freqz(unstable)[1] / freqz(stable)[1]), 1.25**2)
    assert_allclose(within_radius(np.poly([0.99, -0.5]), 0.9), np.poly([0.9, -0.5]))


@pytest.mark.parametrize("is_odd", [False, True])
def test_a_curve_in_all_its_forms(is_odd):
    curve, s = replace(BEND, is_odd=is_odd), np.linspace(-3, 3, 41)
    expected = bent(BEND, s) - is_odd * (bent(BEND, -s) + s)
    assert_allclose(curve(s), expected, atol=1e-12)
    assert_allclose(curve.unfolded()(s), expected, atol=1e-12)
    assert_allclose(curve.stretched(7.0)(7 * s), expected, atol=1e-12)
    assert_allclose(curve.slopes(s), (curve(s + 1e-6) - curve(s - 1e-6)) / 2e-6, atol=1e-7)


@pytest.mark.parametrize("is_odd", [False, True])
def test_a_curve_through_a_saturation(is_odd):
    s = np.linspace(-1, 2, 200)
    curve = Curve.through(s, np.tanh(2 * s) + 5 * (not is_odd), 15, is_odd)
    assert curve.nodes == 15
    assert np.ptp(curve(s) - np.tanh(2 * s)) < 0.01


@pytest.mark.parametrize("drift", [None, 0.1])
@pytest.mark.parametrize("kind", CHAINS)
def test_the_slopes_of_a_response_are_its_derivatives(kind, drift, rng):
    """Where the errors are 0, the projection of the state adds no term of its own."""
    chain, u = CHAINS[kind], from_rest(rng, 120)
    experiment = (
        experiment_of(u, output_of(chain, u)).after(chain.max_lag).with_past(len(chain.noise))
    )
    response = Response(chain, experiment := replace(experiment, drift=drift))
    assert_allclose(response.errors, 0, atol=1e-6)
    expected = differences(
        lambda values: -Response(chain.with_parameters(values, 1.0), experiment).errors.ravel(),
        chain.parameters,
    )
    expected[chain.last.size] *= drift is None  # a level that wanders leaves the offset alone
    assert_allclose(response.slopes(), expected, atol=1e-4)


def test_a_fit_with_a_model_of_the_noise_reaches_scipys_optimum(rng):
    u = from_rest(rng, 600)
    y = filtered(TWO, u) + lfilter([0.2], [1, -0.7], rng.normal(size=600))
    start, experiment = Chain(replace(TWO, b=0.7 * TWO.b), 0.0, np.zeros(1)), experiment_of(u, y)

    def errors(values):
        chain = start.with_parameters(values[:-2], 1.0)
        free = lfilter(values[-2:], chain.last.denominator, np.eye(1, 600)[0])
        return lfilter([1, *chain.noise], 1, y - output_of(chain, u) - free)

    best = least_squares(errors, np.append(start.parameters, [0, 0]))
    found = refined(Response(start, experiment), 20)
    assert_allclose(found.mean_square, np.mean(best.fun**2), rtol=1e-3)
    assert_allclose(found.chain.parameters, best.x[:-2], atol=0.01)


def test_each_piece_starts_from_a_state_of_its_own(rng):
    u = from_rest(rng, 200)
    whole = experiment_of(u, y := filtered(TWO, u))
    pieces = replace(whole, u=u.reshape(2, 4, 50), y=y.reshape(4, 50), weights=np.ones((4, 50)))
    response = Response(Chain(TWO, 0.0, NONE), pieces.after(TWO.max_lag))
    assert_allclose(response.run[:, 4:], pieces.y[:, 4:], atol=1e-10)


def test_a_parameter_or_a_delay_that_gains_nothing_ranks_lower(rng):
    u = np.tile(rng.normal(size=(1, 10)), 40)
    experiment = experiment_of(u, lag(u[0], 0.8) + 0.1 * rng.normal(size=400)).after(100)
    plain, late, large = (
        Response(Chain(last, 0.0, NONE), experiment)
        for last in (LAG, replace(LAG, delays=(11,)), replace(LAG, b=np.array([[0.2, 0.0]])))
    )
    for other in late, refined(large, 1):
        assert ranked([other, plain])[0] is plain


@pytest.mark.parametrize("disturbance", [[1.0], [1, -0.6], [1, -1.2, 0.7]])
def test_whitening_finds_the_disturbances_own_polynomial(disturbance, rng):
    u = rng.normal(size=(1, 3000))
    noise = lfilter([0.1], np.convolve(disturbance, LAG.denominator), rng.normal(size=3000))
    response = Response(Chain(LAG, 0.0, NONE), experiment_of(u, lag(u[0], 0.8) + noise))
    assert_allclose(whitening(response, 10), disturbance, atol=0.05)
    assert len(whitening(response, 1)) <= 2


@pytest.mark.parametrize("pole", [0.8, 0.97])
def test_whitening_of_a_sensors_noise_is_near_the_best_predictor(pole, rng):
    plant, u = Transfer(np.array([-pole]), np.array([[1 - pole]]), (1,)), rng.normal(size=(1, 300))
    y = lag(u[0], pole) + 0.01 * rng.normal(size=300)
    F = whitening(Response(Chain(plant, 0.0, NONE), experiment_of(u, y)), 20)
    # The Yule-Walker equations of the noise through 1 − pole q⁻¹.
    covariance = toeplitz(np.pad([1 + pole**2, -pole], (0, 19)))
    least = 1 / np.linalg.inv(covariance)[0, 0]
    assert np.square(np.convolve(F, [1, -pole])).sum() < 1.04 * least


def test_whitening_adds_no_integrator(rng):
    u = rng.normal(size=(1, 3000))
    noise = lfilter([0.1], np.poly([1, 0.8]), rng.normal(size=3000))
    response = Response(Chain(LAG, 0.0, NONE), experiment_of(u, lag(u[0], 0.8) + noise))
    assert 0.9 < np.abs(np.roots(whitening(response, 4))).max() < 0.9901


@pytest.mark.parametrize("kind", ["linear", "integrating", "maps before", "a map between"])
def test_a_realized_chain_runs_as_the_chain_does_in_the_users_units(kind, rng):
    chain, u = CHAINS[kind], from_rest(rng, 500)
    exact, middle, unit = output_of(chain, u), np.array([50, -3, 0.2]), np.array([7, 0.1, 20])
    experiment = experiment_of(u, exact + 0.001 * rng.normal(size=500))
    response = Response(chain, replace(experiment, middle=middle, unit=unit).after(10))
    y, u = np.hsplit(middle + unit * np.column_stack([exact, u.T]), [1])
    blank = Structure.blank([(u, y)], (ColumnLabels(), ColumnLabels()), True)
    structure, network = realized(response, blank, Scope(None, None, 0, 20, 12))
    assert len(structure.y_lags) > chain.last.order  # so the whitening is tested too
    assert structure.max_lag <= 20
    run = simulated(network, structure, u[100:], y[100:120])[:, :1]
    assert_allclose(run, y[100:], atol=0.01 * unit[0])


def test_a_hidden_filter_starts_once_the_output_is_measured(rng):
    chain, u = CHAINS["a map between"], from_rest(rng, 300)
    response = Response(chain, experiment_of(u, y := output_of(chain, u)))
    blank = Structure.blank([(u.T, y[:, None])], (ColumnLabels(), ColumnLabels()), True)
    structure, network = realized(response, blank, Scope(None, None, 0, 20, 12))
    late = np.where(np.arange(300) < 30, np.nan, y)[:, None]
    assert_allclose(whole_run(network, structure, u.T, late)[100:, 0], y[100:], atol=0.01)


@pytest.mark.parametrize("delays", [(0,), (37,), (60,), (25, 4)])
def test_the_likely_delays_include_the_true_ones(delays, rng):
    u = np.array([steps_of(rng, 1500, 3) for _ in delays])
    u[1:] += u[0]  # so that one input could be taken for the other
    y = sum(lag(own, 0.7, delay) for own, delay in zip(u, delays, strict=True))
    experiment = experiment_of(u, y + 0.02 * rng.normal(size=1500))
    assert delays in likely_delays(experiment, [range(61)] * len(u))
    for found in likely_delays(experiment, [range(40, 50)] * len(u)):
        assert set(found) <= set(range(40, 50))


@pytest.mark.parametrize("pole", [0.0, 0.5, 0.8])
def test_the_correlation_time_of_a_first_order_process(pole, rng):
    errors = lfilter([1], [1, -pole], rng.normal(size=(2, 20000)))
    assert_allclose(correlation_time(errors), (1 + pole**2) / (1 - pole**2), rtol=0.06)


def test_an_experiment_holds_each_measured_step_once(rng):
    records = [(rng.normal(3, 2, (n, 1)), rng.normal(-9, 5, (n, 1))) for n in (50, 23, 31)]
    records[0][0][20], records[2][1][5:8] = np.nan, np.nan
    experiment = Experiment.of(records)
    table = np.vstack([np.vstack([np.hstack([y, u]), [np.nan] * 2]) for u, y in records])
    times, has_weight = np.flatnonzero(~np.isnan(table).any(axis=1)), experiment.weights > 0
    assert_array_equal(experiment.times[has_weight], times)
    signals = np.column_stack([experiment.y[has_weight], experiment.u[0, has_weight]])
    assert_allclose(experiment.middle + experiment.unit * signals, table[times])


@pytest.mark.parametrize("lags", [0, 1, 2, 5])
def test_a_step_keeps_its_weight_only_if_its_past_has_some(lags, rng):
    weights = 1.0 * (rng.random(80) > 0.1)
    experiment = replace(experiment_of(np.zeros((1, 80)), np.zeros(80)), weights=weights[None])
    expected = [t >= lags and weights[t - lags : t + 1].all() for t in range(80)]
    assert_array_equal(experiment.with_past(lags).weights[0], expected)


def test_the_busiest_part_is_where_the_output_moves(rng):
    y = rng.normal(size=1000) * np.where(np.arange(1000) // 200 == 3, 1.0, 0.1)
    part = experiment_of(2 * y[None], y).busiest(200)
    assert_array_equal(part.times, [np.arange(600, 800)])
    assert_array_equal([part.y[0], part.u[0, 0] / 2], [y[600:800]] * 2)


@pytest.mark.parametrize("start", [0, 20, 40])
def test_holding_out_scales_those_weights_and_counts_each_step_once(start, rng):
    whole, expected = experiment_of(rng.normal(size=(1, 60)), rng.normal(size=60)), np.ones(60)
    expected[start : start + 20] = 0.1
    held, pieces = whole.holding_out(np.arange(start, start + 20), 0.1)
    assert_array_equal(np.bincount(held.times.ravel(), held.weights.ravel()), expected)
    assert_array_equal(held.y, whole.y[pieces])


def test_an_integrator_learns_nothing_from_a_drift_that_is_held_out(rng):
    u, integrator = rng.normal(size=(1, 90)), Transfer(NONE, np.ones((1, 1)), (0,), 1)
    y = np.cumsum(u[0] + (np.arange(90) // 30 == 1))
    held, _ = experiment_of(u, y).holding_out(np.arange(30, 60), 0.0)
    assert_allclose(Response(Chain(integrator, 0.0, NONE), held).errors, 0, atol=1e-10)
