"""
A deformed mesh
===============

An aerofoil pitches and bends, and the mesh around it must follow. ``reduced`` keeps the few surface
points that matter, and Wendland's kernel leaves the far field where it was.
"""

import matplotlib.pyplot as plt
import numpy as np

from fastrbf import RBFInterpolator

# Joukowski's map of circles gives a mesh whose first ring is the aerofoil.
circles = -0.1 + 1.1 * np.outer(np.geomspace(1, 6, 40), np.exp(2j * np.pi * np.arange(1201) / 1200))
z = circles + 1 / circles
mesh = np.stack([z.real, z.imag], axis=-1)
moved = z[0] * np.exp(-0.2j) - 0.08j * (z[0].real + 2) ** 2 / 2
shifts = np.column_stack([(moved - z[0]).real, (moved - z[0]).imag])

full = RBFInterpolator(mesh[0], shifts, kernel="wendland_c2", epsilon=1 / 5, degree=-1)
small = full.reduced(1e-3)
deformed = mesh + small(mesh)
print(f"{len(small.y)} of {len(full.y)} surface points move {z.size:,} nodes")

figure, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
for ax, nodes, title in zip(
    axes, [mesh, deformed], ["Before, with the points kept", "After"], strict=True
):
    ax.plot(*nodes.T, *np.moveaxis(nodes[:, ::15], -1, 0), color="0.4", linewidth=0.4)
    ax.fill(*nodes[0].T, "C0")
    ax.set(title=title, aspect=1, xlim=(-4.5, 4.5), ylim=(-3, 3), xticks=[], yticks=[])
axes[0].plot(*small.y.T, "C3.")
plt.show()
