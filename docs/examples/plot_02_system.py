"""
From a record to C
==================

A pump fills a tank, which drains into a second one. From a simulated record of the pump's voltage
and the lower tank's noisy level, ``NARX`` finds the lags and a simulator.
"""

import matplotlib.pyplot as plt
import numpy as np

from fastrbf import NARX, export_c, plot_run

rng = np.random.default_rng(0)
voltage = rng.uniform(0.3, 1.7, 150).repeat(20)
level, upper, lower = np.empty(len(voltage)), 1.0, 1.0
for t, pump in enumerate(voltage):
    level[t] = lower + 0.02 * rng.normal()
    upper, lower = upper + 0.2 * (pump - upper**0.5), lower + 0.2 * (upper**0.5 - lower**0.5)

model = NARX().fit(voltage[:2200], level[:2200])
print("Lags of the level:", model.y_lags_, "and of the voltage:", model.u_lags_)
print(f"Free run on new data: R² = {model.score(voltage[2200:], level[2200:], steps=None):.4f}")

# %%
# The exported file needs only ``<math.h>``. This is how it begins.

print(export_c(model, "tanks").partition("*/")[0] + "*/")

# %%
# The free run sees the voltage and the first few levels, and nothing more.

plot_run(model, voltage[2200:], level[2200:])
plt.show()
