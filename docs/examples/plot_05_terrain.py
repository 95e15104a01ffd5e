"""
Terrain with holes
==================

One thin-plate spline passes through all 130,000 known cells of an elevation model, and fills its
holes without a seam. The data are Matplotlib's sample of the Jacksboro fault, in Tennessee.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.cbook import get_sample_data
from matplotlib.colors import LightSource

from fastrbf import RBFInterpolator

heights = get_sample_data("jacksboro_fault_dem.npz")["elevation"].astype(float)
cells = np.moveaxis(np.indices(heights.shape), 0, -1)
middles = np.random.default_rng(0).uniform(0, heights.shape, (60, 2))
is_hole = np.linalg.norm(cells[:, :, None] - middles, axis=3).min(axis=2) < 7

terrain = RBFInterpolator(cells[~is_hole], heights[~is_hole])
filled = terrain(cells)
print(f"RMSE in the holes: {np.sqrt(np.mean((filled - heights)[is_hole] ** 2)):.0f} m")

figure, axes = plt.subplots(1, 2, figsize=(10, 4.5), layout="constrained")
picture = LightSource().shade(filled, plt.cm.gist_earth, vert_exag=0.05, blend_mode="soft")
axes[0].imshow(np.where(is_hole[..., None], 1.0, picture))
axes[1].imshow(picture)
for ax, title in zip(axes, [f"{(~is_hole).sum():,} known cells", "Filled"], strict=True):
    ax.set(title=title, xticks=[], yticks=[])
plt.show()
