"""Systems to identify."""

import functools

import numpy as np
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression

from fastrbf import NARX

LAGS = {"y_lags": [1, 2], "u_lags": [0, 1]}


def record(rng, steps):
    u, y = rng.uniform(-1, 1, steps), np.zeros(steps)
    for t in range(2, steps):
        y[t] = 1.2 * y[t - 1] - 0.6 * y[t - 2] - 0.05 * y[t - 1] ** 3 + 0.3 * u[t] + 0.2 * u[t - 1]
    return u, y


def two_by_two(rng, steps):
    u, y = rng.uniform(-1, 1, (steps, 2)), np.zeros((steps, 2))
    for t in range(4, steps):
        y[t, 0] = 0.8 * y[t - 1, 0] - 0.3 * np.tanh(y[t - 2, 1]) + u[t - 1, 0]
        y[t, 1] = 0.85 * y[t - 1, 1] + 0.1 * y[t - 1, 0] + u[t - 4, 1]
    return u, y


def steps_of(rng, count, hold=20):
    return np.repeat(rng.uniform(-1, 1, count // hold + 1), hold)[:count]


def lag(u, pole=0.9, delay=1):
    """A first-order lag of gain 1."""
    return lfilter(np.pad([1 - pole], (delay, 0)), [1, -pole], u)


def resonance(u):
    a = np.poly(0.9 * np.exp([0.4j, -0.4j])).real
    return lfilter([0, a.sum()], a, u)


# Each gives the output for an input.
CHAINS = {
    "before": lambda u: resonance(np.tanh(3 * u)),
    "after": lambda u: np.tanh(2 * lag(u, 0.95, 4)),
    "after, and folding back": lambda u: lag(u, 0.7) + lag(u, 0.7) ** 2,
    "between": lambda u: resonance(np.tanh(3 * lag(u, 0.7))),
}


def loop(rng, setpoint, gain=0.8, late=0, noise=0.02):
    """The input and output of `2 * lag` under PI control that is so many steps `late`."""
    disturbance = lfilter([noise], [1, -0.9], rng.normal(size=len(setpoint)))
    (u, x, y), integral = np.zeros((3, len(setpoint))), 0.0
    for t in range(1, len(u)):
        x[t] = 0.9 * x[t - 1] + 0.2 * u[t - 1]
        y[t] = x[t] + disturbance[t]
        integral += 0.1 * (error := setpoint[t] - y[t - late])
        u[t] = gain * (error + integral)
    return u, y


def noisy(y, rng, level=0.02):
    return y + level * rng.normal(size=np.shape(y))


def run_error(model, u, y):
    """The RMSE of the free run, from as few measured steps as it needs."""
    return np.sqrt(np.mean(np.square(model.simulate(u, y[: model.max_lag_]) - y)))


KINDS = "linear", "before", "after", "between", "network", "several", "another library's"


@functools.cache
def fitted(kind):
    """A model of that kind, and its noisy record."""
    rng, options = np.random.default_rng(5), {}
    u = steps_of(rng, 800, 8)
    if kind == "several":
        u = np.column_stack([u, steps_of(rng, 800, 5)])
        y = np.column_stack(
            [np.tanh(2 * lag(u[:, 0]) - lag(u[:, 1], delay=3)), lag(u[:, 1] ** 3, 0.5)]
        )
    elif kind == "network":
        (u, y), options = record(rng, 800), LAGS
    elif kind == "another library's":
        y, options = lag(u, 0.5), {"estimator": LinearRegression(), **LAGS}
    else:
        y = 3 + CHAINS.get(kind, resonance)(u)
    model = NARX(**options).fit(u, y := y + 0.02 * rng.normal(size=y.shape))
    blocks = model.structure_.blocks
    assert bool(blocks) == (kind in CHAINS or kind == "several")
    assert any(block.encoder for block in blocks) == (kind in ("after", "between", "several"))
    return model, u, y
