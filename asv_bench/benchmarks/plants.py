"""Seeded random plants with a known answer, and the linear model that the default fit must match.

A plant draws its dynamics, its nonlinearity, its channels, its experiment and its noise
independently. The test is a new input in open loop, with no noise.
"""

import itertools
import warnings
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.signal import lfilter
from scipy.stats import gmean

from .common import public, sizes

STEPS, GIVEN = 2000, 150  # of a record, and of the test's outputs that start its run
_FLOOR = 0.02  # added to errors, in the output's deviations, so that tiny ones count as equal
_HOLD = 25  # steps for which an input stays put, on average


def _backlash(v):
    """The output follows only once the play of ±0.15 is taken up."""
    return np.array(
        list(itertools.accumulate(v, lambda old, new: np.clip(old, new - 0.15, new + 0.15)))
    )


# Each is what happens to the input, what opposes the output, and what the sensor does.
FORMS = {
    "linear": (None, None, None),
    "dead zone": (lambda v: v - np.clip(v, -0.3, 0.3), None, None),
    "valve": (lambda v: np.exp(v) - 1, None, None),
    "backlash": (_backlash, None, None),
    "friction": (None, lambda x: 0.2 * np.tanh(20 * x), None),
    "drag": (None, lambda x: 0.6 * x * np.abs(x), None),
    "clipped sensor": (None, None, lambda x: np.clip(x, -0.5, 0.6)),
    "square-law sensor": (None, None, lambda x: x + 0.5 * x**2),
}
# Each gives the poles for a time constant.
DYNAMICS = {
    "lag": lambda time: np.exp([-1 / time]),
    "three lags": lambda time: np.exp(-np.array([1.5, 4, 7]) / time),
    "underdamped": lambda time: np.exp(np.array([-1 + 2j, -1 - 2j]) / time),
}
EXPERIMENTS = "steps", "smooth", "closed loop"


class Path(NamedTuple):
    """From one input to one output."""

    poles: np.ndarray
    gain: float
    delay: int


class Plant(NamedTuple):
    name: str
    delays: np.ndarray  # (outputs, inputs)
    u: np.ndarray
    y: np.ndarray
    new_u: np.ndarray
    truth: np.ndarray
    new_y: np.ndarray  # the truth, as it would be measured


def _steps(count, rng):
    return np.repeat(rng.uniform(-1, 1, count), rng.integers(1, 2 * _HOLD, count))[:count]


def _state(path, v, opposing):
    """The response to `v`, less what is `opposing` the state."""
    a, v = np.poly(path.poles).real, np.pad(v, (path.delay, 0))[: len(v)]
    if opposing is None:
        return path.gain * lfilter([a.sum()], a, v)
    x = np.zeros(len(v) + len(a))
    for t, drive in enumerate(v):
        past = x[t : t + len(a) - 1][::-1]
        x[t + len(a) - 1] = a.sum() * (drive - opposing(past[0])) - a[1:] @ past
    return path.gain * x[len(a) - 1 : -1]


def _outputs(paths, form, u):
    actuator, opposing, sensor = FORMS[form]
    drives = [signal if actuator is None else actuator(signal) for signal in u.T]
    states = [
        sum(_state(p, v, opposing) for p, v in zip(own, drives, strict=True)) for own in paths
    ]
    return np.transpose(states if sensor is None else sensor(np.array(states)))


def _in_a_loop(path, setpoint, noise, time):
    """The input of a linear plant under proportional and integral control."""
    a = np.poly(path.poles).real
    b = np.pad([path.gain * a.sum()], (path.delay, 0))
    slow = time + 2 * path.delay
    control = 0.5 * np.array([1 + 1 / slow, -1]) / path.gain
    open_loop, forward = np.convolve(a, [1, -1]), np.convolve(b, control)
    loop = np.polynomial.polynomial.polyadd(open_loop, forward)
    return lfilter(np.convolve(a, control), loop, setpoint - noise)


def plant(seed):
    rng = np.random.default_rng([24, seed])
    form, dynamics, experiment = (rng.choice(list(c)) for c in (FORMS, DYNAMICS, EXPERIMENTS))
    time, level = rng.choice([3, 8, 20]), rng.choice([0.005, 0.03, 0.1])
    outputs, inputs = [(1, 1), (1, 1), (1, 2), (2, 2)][rng.integers(4)]
    if experiment == "closed loop":
        form, outputs, inputs = "linear", 1, 1
    delays = rng.choice([1, 1, 3, 12, 60], (outputs, inputs))
    paths = [
        [
            Path(DYNAMICS[dynamics](time * rng.uniform(0.7, 1.4)), rng.uniform(0.5, 1), d)
            for d in own
        ]
        for own in delays
    ]

    def noise(pole):
        white = rng.normal(0, level * np.sqrt(1 - pole**2), (STEPS, outputs))
        return lfilter([1], [1, -pole], white, axis=0)

    pole = 0.9 if experiment == "closed loop" else rng.choice([0, 0, 0.9])
    error, u = noise(pole), np.column_stack([_steps(STEPS, rng) for _ in range(inputs)])
    if experiment == "smooth":
        u = np.clip(
            lfilter([0.02], np.poly([0.87, 0.87]), rng.normal(0, 3, u.shape), axis=0), -1, 1
        )
    if experiment == "closed loop":
        u = _in_a_loop(paths[0][0], u[:, 0], error[:, 0], time)[:, None]
    new_u = np.column_stack([_steps(STEPS, rng) for _ in range(inputs)]) * min(1.7 * u.std(), 1)
    y, truth = (5 + _outputs(paths, form, signal) for signal in (u, new_u))
    name = f"{outputs} x {inputs}, {dynamics} of {time}, {form}, {experiment}, noise {level}"
    return Plant(name, delays, u, y + error, new_u, truth, truth + noise(pole))


def _linear_run(u, y, delays, order, new_u):
    """Of an output-error model with one transfer function for each input, which starts at rest."""

    def run(values, u):
        total = values[0]
        for own, signal, delay in zip(
            values[1:].reshape(len(delays), -1), u.T, delays, strict=True
        ):
            a = np.ones(1)
            for k in np.tanh(own[:order]):  # reflection coefficients, so that it is stable
                a = np.append(a, 0) + k * np.append(a, 0)[::-1]
            total = total + lfilter(np.pad(own[order:] * a.sum(), (delay, 0)), a, signal)
        return total

    one = np.concatenate([np.resize([-1.5, 0.5], order), np.eye(1, order)[0] / 2])
    start = np.append(y.mean(), np.tile(one, len(delays)))
    return run(least_squares(lambda values: run(values, u) - y, start, max_nfev=60).x, new_u)


def _error(run, truth, y):
    return np.sqrt(np.mean(np.square(run - truth)[GIVEN:], axis=0)) / y.std(axis=0) + _FLOOR


def measured(p):
    """For each output: the default fit's error over the linear model's, and its band's cover.

    The linear model is told the delays, and has the order from 1 to 3 that is best on the test.
    """
    with warnings.catch_warnings(action="ignore"):
        run, std = public("NARX")().fit(p.u, p.y).simulate(p.new_u, p.truth[:GIVEN], True)
    linear = [
        min(_error(_linear_run(p.u, y, delays, order, p.new_u), truth, y) for order in (1, 2, 3))
        for y, delays, truth in zip(p.y.T, p.delays, p.truth.T, strict=True)
    ]
    covers = np.mean((np.abs(run - p.new_y) <= 1.96 * std)[GIVEN:], axis=0)
    return _error(run, p.truth, p.y) / linear, covers


class RandomPlants:
    timeout = 1200

    def setup_cache(self):
        results = [measured(plant(seed)) for seed in range(sizes(1, 40)[-1])]
        return [np.concatenate(part) for part in zip(*results, strict=True)]

    def track_mean(self, results):
        return float(gmean(results[0]))

    def track_tail(self, results):
        return float(np.quantile(results[0], 0.95))

    def track_worst(self, results):
        return float(results[0].max())

    def track_narrow_bands(self, results):
        return int(np.count_nonzero(results[1] < 0.7))

    track_mean.unit = track_tail.unit = track_worst.unit = "error ÷ the linear model's"
    track_narrow_bands.unit = "outputs whose 95% band covers under 70%"
