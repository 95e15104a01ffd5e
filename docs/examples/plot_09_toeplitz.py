"""
The Toeplitz paper: how wide a Gaussian?
========================================

Gaussians on uniform samples have a Toeplitz matrix. Romyaldy and Ang show that its condition number
soon stops growing with the samples, and depends on the width alone. They advise σ = 0.6 steps.
"""

import matplotlib.pyplot as plt
import numpy as np

from fastrbf import GridInterpolator, Toeplitz

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
sizes = np.unique(np.geomspace(2, 300, 40).astype(int))
for spread in 0.6, 0.947, 1.5, 2.0613:
    column = np.exp(-0.5 * (np.arange(300) / spread) ** 2)
    left.loglog(sizes, [Toeplitz(column[:n]).cond(1) for n in sizes], label=f"σ = {spread} steps")
left.set(xlabel="samples", ylabel="condition number")
left.legend()

# That network ripples between samples and sags at the ends. The defaults mend both.
x, fine = np.linspace(0, 9.54, 54), np.linspace(0, 9.54, 1500)
for name, options in ("The paper's", {"relative_spread": 0.6, "ends": "zero"}), ("Default", {}):
    f = GridInterpolator(x, 350 + np.sin(x), **options)
    right.semilogy(fine, np.abs(f(fine) - 350 - np.sin(fine)) + 1e-13, linewidth=0.8, label=name)
right.set(xlabel="x", ylabel="error on 350 + sin x")
right.legend()
plt.show()
