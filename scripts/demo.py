"""The papers' examples, and a real data set that scikit-learn ships."""

import numpy as np
from scipy.interpolate import CubicSpline
from sklearn.datasets import load_diabetes
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from fastrbf import GridInterpolator, RBFRegressor
from scripts import channel, greybox_tables
from scripts.report import print_table


def interpolation():
    x, at = np.linspace(0, 9.54, 54), np.linspace(0, 9.54, 2000)
    y = 350 + np.sin(x)
    models = {
        "the Toeplitz paper's network": GridInterpolator(x, y, relative_spread=0.6, ends="zero"),
        "GridInterpolator's defaults": GridInterpolator(x, y),
        "CubicSpline": CubicSpline(x, y),
    }
    errors = {name: np.abs(f(at) - 350 - np.sin(at)).max() for name, f in models.items()}
    print_table(
        "350 + sin x, 54 samples", {name: {"largest error": e} for name, e in errors.items()}
    )


def diabetes():
    X, y = load_diabetes(return_X_y=True, scaled=False)
    grid = {"alpha": np.logspace(-3, 1, 5), "gamma": np.logspace(-3, 0, 4)}
    tuned = make_pipeline(StandardScaler(), GridSearchCV(KernelRidge(kernel="rbf"), grid))
    rows = {}
    for name, model in ("RBFRegressor()", RBFRegressor()), ("KernelRidge, tuned", tuned):
        scores = cross_val_score(model, X, y, scoring="neg_root_mean_squared_error")
        centres = len(getattr(model.fit(X, y), "centers_", X))
        rows[name] = {"5-fold RMSE": -scores.mean(), "centres": centres}
    print_table("Diabetes progression (Efron, Hastie, Johnstone and Tibshirani), raw columns", rows)


if __name__ == "__main__":
    print("The first run compiles the kernels, which takes some seconds.")
    greybox_tables.main()
    channel.main()
    interpolation()
    diabetes()
