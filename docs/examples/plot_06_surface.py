"""
A surface from points and normals
=================================

A scanner gives points on a surface, and its normals there. A model that is zero at the points, with
the normals as its gradients, is negative inside and positive outside.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial.transform import Rotation

from fastrbf import RBFRegressor

around, across = np.random.default_rng(0).uniform(0, 2 * np.pi, (2, 400))
ring = np.column_stack([np.cos(around), np.sin(around), np.zeros(400)])
normals = ring * np.cos(across)[:, None] + np.outer(np.sin(across), [0, 0, 1])
tilt = Rotation.from_euler("x", -50, degrees=True)
points, normals = tilt.apply(ring + 0.4 * normals), tilt.apply(normals)

model = RBFRegressor().fit(points, np.zeros(len(points)), gradients=normals)

# %%
# Near the surface the model is about the distance to it. So each pixel's ray can step down by the
# model's value until it lands, and the gradient there says how much light it catches.

x, y = np.meshgrid(*[np.linspace(-1.6, 1.6, 300)] * 2)
rays = np.column_stack([x.ravel(), y.ravel(), np.full(x.size, 1.6)])
for _ in range(60):
    rays[:, 2] = np.maximum(rays[:, 2] - 0.8 * model.predict(rays), -1.6)
light = np.where(
    np.abs(model.predict(rays)) < 0.01, model.gradient(rays) @ [-0.4, 0.5, 0.75], np.nan
)
section = model.predict(np.column_stack([x.ravel(), np.zeros(x.size), y.ravel()])).reshape(x.shape)

figure, axes = plt.subplots(1, 3, figsize=(11, 3.9), layout="constrained")
axes[0].quiver(*points[:, :2].T, *normals[:, :2].T, scale=25)
axes[1].pcolormesh(x, y, light.reshape(x.shape), cmap="copper")
axes[2].contourf(x, y, section, np.linspace(-1, 1, 21), cmap="RdBu_r", extend="both")
axes[2].contour(x, y, section, [0], colors="k")
for ax, title in zip(axes, ["Points and normals", "The model's zeros", "A section"], strict=True):
    ax.set(title=title, aspect=1, xlim=(-1.6, 1.6), ylim=(-1.6, 1.6), xticks=[], yticks=[])
plt.show()
