"""Seeded random problems with a known answer, and the peers that the default fit must match.

A problem draws its design, its function, its noise and its size independently, so that no one
combination can be tuned for. The tests use a few of them, and asv tracks their mean and tail.
"""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.stats import qmc
from sklearn import ensemble, gaussian_process, linear_model
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

KINDS = "one output", "several outputs", "classes"
_QUERIES = 1000
_SIZES = 30, 80, 200, 500
_FLOOR = 0.02  # added to errors, in deviations or nats, so that tiny ones count as equal

# Each gives n rows of d hidden coordinates of about unit size.
DESIGNS = {
    "space-filling": lambda n, d, rng: 3 * qmc.Halton(d, seed=rng).random(n) - 1.5,
    "normal": lambda n, d, rng: rng.normal(size=(n, d)),
    "factorial": lambda n, d, rng: np.c_[rng.normal(size=n), rng.integers(-1, 2, (n, d - 1))],
    "two regimes": lambda n, d, rng: rng.choice([-1, 1], (n, 1)) + rng.normal(0, 0.4, (n, d)),
    "thin shell": lambda n, d, rng: (
        np.cos(rng.uniform(0, 6, (n, 1)) + np.arange(d)) * rng.normal(1.3, 0.2, (n, d))
    ),
}
# Each is a function of two random projections of those coordinates, or of two of them.
FUNCTIONS = {
    "line": lambda a, b: a - b / 2,
    "saddle": lambda a, b: a * b + a / 2,
    "ripple": lambda a, b: np.cos(2.5 * np.hypot(a, b)),
    "front": lambda a, b: special.expit(6 * (a - np.sin(b))),
    "crease": lambda a, b: np.abs(a) + np.maximum(b, 0),
    "resonance": lambda a, b: 1 / (0.2 + (a - 0.3) ** 2) + b / 2,
    "compound": lambda a, b: np.exp(0.8 * a) * (2 + np.tanh(b)),
}
# Each draws an observation whose mean is f, which is positive and has a deviation of 1.
NOISES = {
    "none": lambda f, rng: f,
    "small": lambda f, rng: f + 0.05 * rng.normal(size=f.shape),
    "large": lambda f, rng: f + 0.6 * rng.normal(size=f.shape),
    "laplace": lambda f, rng: f + rng.laplace(0, 0.15, f.shape),
    "rounded": lambda f, rng: np.floor(2 * f + rng.random(f.shape)) / 2,
    "relative": lambda f, rng: f * rng.gamma(25, 1 / 25, f.shape),
    "mostly zero": lambda f, rng: f * (rng.random(f.shape) < 0.3) / 0.3,
    "logger faults": lambda f, rng: f + 0.1 * rng.normal(size=f.shape),
}


class Problem(NamedTuple):
    """`X` and `y` to train on, of which `clean` is `y` without its faults. At the queries `Q`,
    `truth` is the mean of an observation, and `new` is one observation."""

    name: str
    X: np.ndarray
    y: np.ndarray
    clean: np.ndarray
    Q: np.ndarray
    truth: np.ndarray
    new: np.ndarray


def _pick(table, rng):
    return list(table)[rng.integers(len(table))]


def _signal(Z, name, rng):
    axes = np.eye(Z.shape[1])[rng.integers(Z.shape[1], size=2)]
    directions = (
        axes if rng.random() < 0.5 else rng.normal(size=axes.shape) * (np.arange(Z.shape[1]) < 4)
    )
    f = FUNCTIONS[name](*(directions @ Z.T / np.linalg.norm(directions, axis=1)[:, None]))
    return (f - f.min()) / f.std() + 0.3


def problem(seed, kind):
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    rows, design = rng.choice(_SIZES), _pick(DESIGNS, rng)
    inputs = rng.integers(1, 4 if rows < 100 else 9)
    Z = DESIGNS[design](rows + _QUERIES, inputs, rng)
    X = np.where(rng.random(inputs) < 0.2, np.exp(Z), Z + rng.normal(0, 5, inputs))
    X *= 10.0 ** rng.integers(-3, 4, inputs)

    functions = [
        _pick(FUNCTIONS, rng) for _ in range(1 if kind == KINDS[0] else rng.integers(2, 5))
    ]
    truth = np.column_stack([_signal(Z, name, rng) for name in functions])
    noises = [] if kind == "classes" else [_pick(NOISES, rng) for _ in functions]
    if kind == "classes":
        logits = rng.choice([2, 6]) * (truth - truth.mean(axis=0)) + rng.normal(size=len(functions))
        truth, seen = (
            special.softmax(logits, axis=1),
            (logits + rng.gumbel(size=logits.shape)).argmax(axis=1),
        )
        seen[: len(functions)] = range(len(functions))  # so that every class is seen
    else:
        seen = np.column_stack(
            [NOISES[name](f, rng) for name, f in zip(noises, truth.T, strict=True)]
        )
    y = seen[:rows].copy()
    for k in np.flatnonzero(np.array(noises) == "logger faults") if noises else ():
        y[rng.choice(rows, 1 + rows // 60, replace=False), k] = -999
    name = f"{rows} × {inputs}, {design}, {'/'.join(functions)}, {'/'.join(noises) or kind}"
    return Problem(name, X[:rows], y, seen[:rows], X[rows:], truth[rows:], seen[rows:])


def _errors(p, guess):
    """For each output the RMSE against the truth; for classes, the log loss."""
    if p.y.ndim == 2:
        return np.sqrt(np.mean((guess - p.truth) ** 2, axis=0)) + _FLOOR
    labels = range(p.truth.shape[1])
    return np.array([log_loss(p.new, guess, labels=labels) + _FLOOR])


def _peers(p, quick):
    """Their predictions. They are given the clean targets, and fit each output alone."""
    if p.y.ndim == 1:
        models = [
            linear_model.LogisticRegression(C=10),
            ensemble.ExtraTreesClassifier(50, min_samples_leaf=3, random_state=0),
        ]
        models += [] if quick else [SVC(C=10, probability=True, random_state=0)]
        return [
            make_pipeline(StandardScaler(), m).fit(p.X, p.clean).predict_proba(p.Q) for m in models
        ]
    kernel = ConstantKernel() * Matern(np.ones(p.X.shape[1]), nu=2.5) + WhiteKernel(0.1)
    models = [
        linear_model.RidgeCV(),
        ensemble.ExtraTreesRegressor(50, min_samples_leaf=2, random_state=0),
    ]
    models += [] if quick else [gaussian_process.GaussianProcessRegressor(kernel, normalize_y=True)]
    return [
        np.column_stack(
            [make_pipeline(StandardScaler(), m).fit(p.X, y).predict(p.Q) for y in p.clean.T]
        )
        for m in models
    ]


def measured(p, quick=False):
    """For each output, the default fit's error over the best peer's, and the share of new
    observations that its 95% intervals cover. `quick` leaves out the slow kernel peers."""
    from fastrbf import RBFClassifier, RBFRegressor

    with warnings.catch_warnings(action="ignore"):  # the peers' optimisers complain
        best = np.min([_errors(p, guess) for guess in _peers(p, quick)], axis=0)
    if p.y.ndim == 1:
        return _errors(p, RBFClassifier().fit(p.X, p.y).predict_proba(p.Q)) / best, np.empty(0)
    mean, std = RBFRegressor().fit(p.X, p.y).predict(p.Q, return_std=True)
    return _errors(p, mean) / best, np.mean(np.abs(mean - p.new) <= 1.96 * std + 1e-3, axis=0)
