"""Systems to identify."""

import numpy as np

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
