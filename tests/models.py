"""One small model of each kind, and all that it can answer. The saved fixtures came from these."""

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge

import fastrbf as f

_angles = np.arange(1.0, 41)
X = np.column_stack([np.sin(_angles), np.cos(2.3 * _angles)])
Y = np.sin(2 * X[:, 0]) + 0.05 * np.sin(7.7 * _angles)
FRAME, AXIS = pd.DataFrame(X, columns=["a", "b"]), np.linspace(-1, 1, 5)
KNOWN = {"symmetry": f.Symmetry.odd(2), "boundary": ([[1, 1]], [0.9]), "linear": True}

MODELS = {
    "regressor": lambda: f.RBFRegressor(**KNOWN).fit(FRAME, Y),
    "geometric": lambda: f.RBFRegressor(
        boundary=(X[:2], X[:2]), boundary_method="geometric", n_terms=4
    ).fit(X, X),
    "classifier": lambda: f.RBFClassifier().fit(X, np.where(Y > 0, "up", "down").astype(object)),
    "narx": lambda: f.NARX(f.RBFRegressor(n_terms=3), y_lags=[1], u_lags=range(2)).fit(X, Y),
    "grid": lambda: f.GridInterpolator((AXIS, AXIS), Y[:25].reshape(5, 5) * 1j),
    "scattered": lambda: f.RBFInterpolator(X[np.r_[:40, 0]], Y[np.r_[:40, 0]]),
    "neighbours": lambda: f.RBFInterpolator(X, X, 12, 0.1, "gaussian", 2),
    "selection": lambda: f.forward_select(X, Y),
}


def _with_every_map():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(200, 2))
    y = np.exp(2 * np.sin(3 * (Z[:, 0] + Z[:, 1])) + 0.2 * rng.random(200) * Z[:, 1].clip(0.1))
    return f.RBFRegressor(n_terms=8).fit(
        np.column_stack([np.exp(Z[:, 0]), Z[:, 1]]), y, np.exp(Z[:, 1] / 3)
    )


# Of kinds that format 1 could not hold.
NEWER_MODELS = {
    "mapped": _with_every_map,
    "shaped": lambda: f.RBFRegressor(
        monotonic_cst=[1, 0], bounds=(-0.8, 0.9), period=[None, 3]
    ).fit(X, Y),
    "slopes": lambda: f.RBFRegressor(n_terms=9).fit(X, Y, gradients=2 * np.cos(2 * X) * [1, 0]),
    "simulator": lambda: f.NARX(y_lags=[1], u_lags=range(2)).fit(X, Y),
    "linear_narx": lambda: f.NARX(Ridge(), y_lags=[1], u_lags=[[0], [1, 2]]).fit(X, Y),
    "wrapped_grid": lambda: f.GridInterpolator(
        (AXIS, np.linspace(-1, 1, 8)), Y.reshape(5, 8), ends=("wrap", "damped")
    ),
    "fast": lambda: f.RBFInterpolator(
        X, Y, kernel="wendland_c2", epsilon=[[1, 0.5], [0, 1]], method="fast"
    ),
}


# Of kinds that format 2 could not hold.
NEWEST_MODELS = {
    "categories": lambda: f.RBFRegressor(categorical_features=[1], symmetry="odd").fit(
        np.column_stack([X[:, 0], np.sign(X[:, 1])]), Y * (1 + (X[:, 1] > 0))
    ),
    "updated": lambda: (
        f.RBFRegressor(monotonic_cst=[1, 0])
        .fit(X[:30], Y[:30])
        .partial_fit(X[30:], Y[30:], forgetting=0.9)
    ),
    "stack": lambda: f.RBFRegressor().fit(
        FRAME, np.column_stack([Y, np.exp(2 * X[:, 1]), X[:, 0]])
    ),
    "shifted": lambda: f.RBFRegressor(boundary=(X[:2], Y[:2] + 9), boundary_method="geometric").fit(
        X, Y + 9
    ),
}
ALL_MODELS = MODELS | NEWER_MODELS | NEWEST_MODELS


def answers(model):
    at = 0.9 * X
    if isinstance(model, f.RBFRegressor):
        at = 0.9 * FRAME if hasattr(model, "feature_names_in_") else at
        parts = *model.predict(at, True), model.gradient(at), model.coef_, model.selection_.path
    elif isinstance(model, f.RBFClassifier):
        parts = model.decision_function(at), model.predict(at) == "up"
    elif isinstance(model, f.NARX):
        parts = model.simulate(at, Y[:2]), model.predict(at, Y)
    elif isinstance(model, f.GridInterpolator):
        parts = model(at), model(at, nu=(1, 0)), model.weights, model.condition_number
    elif isinstance(model, f.RBFInterpolator):
        parts = model(at), model.gradient(at), model.loo_residuals(), model.with_values(model.y)(at)
    else:
        parts = model.indices, model.coef, model.lambdas
    return np.concatenate([np.ravel(part) for part in parts])
