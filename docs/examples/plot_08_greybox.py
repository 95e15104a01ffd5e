"""
The grey-box paper: a known symmetry
====================================

Chen, Hong and Harris (2011) fit an odd function from 961 noisy samples. Nodes that are odd
themselves make the model smaller and more accurate. These are the errors of their algorithm,
without the symmetry and with it.
"""

import matplotlib.pyplot as plt
import numpy as np

from fastrbf import RBFRegressor


def square(side):
    axis = np.linspace(-10, 10, side)
    return np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)


def truth(X):
    return 10 * (np.sinc((X - 5) / np.pi).prod(axis=1) - np.sinc((X + 5) / np.pi).prod(axis=1))


X, fine = square(31), square(200)
y = truth(X) + 0.4 * np.random.default_rng(0).normal(size=len(X))
paper = {"spread": 8**0.5, "alpha": 0, "patience": 0, "fit_intercept": False}

figure, axes = plt.subplots(1, 3, figsize=(12, 3.7), layout="constrained")
style = {"extent": (-10, 10, -10, 10), "origin": "lower", "cmap": "RdBu_r"}
figure.colorbar(axes[0].imshow(truth(fine).reshape(200, 200), **style))
axes[0].set(title="The function")
for ax, symmetry in zip(axes[1:], [None, "odd"], strict=True):
    model = RBFRegressor(symmetry=symmetry, **paper).fit(X, y)
    errors = model.predict(fine) - truth(fine)
    image = ax.imshow(errors.reshape(200, 200), vmin=-0.5, vmax=0.5, **style)
    name = "Odd" if symmetry else "Plain"
    ax.set(title=f"{name}: {len(model.centers_)} terms, MSE {np.mean(errors**2):.3f}")
figure.colorbar(image, ax=axes[1:], label="error")
plt.show()
