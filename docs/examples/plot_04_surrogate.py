"""
A surrogate with gradients
==========================

An adjoint solver gives a run's gradient almost free. Here Branin's function stands in for the
solver, and twelve runs are all that we can afford.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats.qmc import LatinHypercube

from fastrbf import RBFRegressor


def solver(X):
    """The values and the gradients."""
    a, b = X.T
    valley = b - 0.129 * a**2 + 1.592 * a - 6
    slope = 2 * valley * (1.592 - 0.258 * a) - 9.602 * np.sin(a)
    return valley**2 + 9.602 * np.cos(a) + 10, np.column_stack([slope, 2 * valley])


X = 15 * LatinHypercube(2, rng=0).random(12) - [5, 0]
y, gradients = solver(X)
models = {
    "Values alone": RBFRegressor().fit(X, y),
    "With gradients": RBFRegressor().fit(X, y, gradients=gradients),
}

a, b = np.meshgrid(np.linspace(-5, 10, 120), np.linspace(0, 15, 120))
grid = np.column_stack([a.ravel(), b.ravel()])
truth = solver(grid)[0]
maps = {"The function": truth}
for name, model in models.items():
    values = model.predict(grid)
    maps[f"{name}: RMSE {np.sqrt(np.mean((values - truth) ** 2)):.2g}"] = values

figure, axes = plt.subplots(1, 3, figsize=(11, 3.7), layout="constrained")
for ax, (title, values) in zip(axes, maps.items(), strict=True):
    ax.contourf(a, b, np.log(values.clip(1, 300)).reshape(a.shape), np.linspace(-0.1, 5.8, 14))
    ax.plot(*X.T, "wo", markeredgecolor="k")
    ax.set(title=title)
plt.show()
