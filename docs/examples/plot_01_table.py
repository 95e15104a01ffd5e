"""
From a table to a small model
=============================

Ten raw measurements of 442 patients predict how their diabetes has progressed a year later. The
data are those of Efron, Hastie, Johnstone and Tibshirani (2004), as scikit-learn ships them.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

from fastrbf import RBFRegressor

table = load_diabetes(scaled=False)
X, X_new, y, y_new = train_test_split(table.data, table.target, random_state=1)

model = RBFRegressor().fit(X, y)
mean, std = model.predict(X_new, return_std=True)
covered = np.mean(np.abs(mean - y_new) < 1.96 * std)
print(f"{len(model.centers_)} centres from {len(X)} rows; R² = {model.score(X_new, y_new):.2f}")

# %%
# Most of the error is the patients' own scatter, and the bars say so.

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
order = np.argsort(mean)
left.errorbar(range(len(mean)), mean[order], 1.96 * std[order], ecolor="0.85", label="predicted")
left.plot(y_new[order], "k.", label="measured")
left.set(xlabel="new patients", ylabel="progression", title=f"The 95% bars cover {covered:.0%}")
left.legend()
right.barh(table.feature_names, model.feature_importances_)
right.set(title="Share of the predictions' variance")
plt.show()
