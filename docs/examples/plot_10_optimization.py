"""
Optimising an expensive simulation
==================================

Each run is placed where the surrogate expects the greatest improvement. The finished surrogate then
says, by Sobol's indices, which inputs matter. Branin's function stands in for the simulation, with
a third input that matters little.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

from fastrbf import RBFRegressor


def simulation(X):
    a, b = 15 * X[:, 0] - 5, 15 * X[:, 1]
    return (b - 0.129 * a**2 + 1.592 * a - 6) ** 2 + 9.602 * np.cos(a) + 10 + 5 * X[:, 2]


rng = np.random.default_rng(0)
X = stats.qmc.LatinHypercube(3, rng=rng).random(8)
y = simulation(X)
while len(X) < 40:
    model = RBFRegressor().fit(X, y)
    near_best = rng.normal(X[y.argmin()], 0.03, (1000, 3)).clip(0, 1)
    candidates = np.vstack([rng.random((3000, 3)), near_best])
    mean, std = model.predict(candidates, return_std=True, include_noise=False)
    z = (y.min() - mean) / std
    improvement = std * (z * stats.norm.cdf(z) + stats.norm.pdf(z))
    X = np.vstack([X, candidates[improvement.argmax()]])
    y = np.append(y, simulation(X[-1:]))

model = RBFRegressor().fit(X, y)
figure, (progress, shares) = plt.subplots(1, 2, figsize=(9, 3.7), layout="constrained")
progress.semilogy(np.arange(1, 41), y, ".", label="Each run")
progress.semilogy(np.arange(1, 41), np.minimum.accumulate(y), label=f"The best: {y.min():.3f}")
progress.set(xlabel="Runs", title="The least possible value is 0.398")
progress.legend()
for shift, name, f in (-0.2, "Surrogate", model.predict), (0.2, "Simulation", simulation):
    indices = stats.sobol_indices(
        func=lambda x, f=f: f(x.T), n=4096, dists=[stats.uniform()] * 3, rng=0
    )
    shares.bar(np.arange(3) + shift, indices.total_order, 0.4, label=name)
shares.set(xticks=range(3), xlabel="Input", title="Total Sobol indices")
shares.legend()
plt.show()
