"""Noise-free simulations beside SMT's kriging, and a layered field with its axes turned."""

import time
import warnings

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.stats.qmc import LatinHypercube
from sklearn.metrics import root_mean_squared_error as rmse
from smt.problems import Branin, WaterFlow, WingWeight
from smt.surrogate_models import KRG

from fastrbf import RBFRegressor
from scripts.report import best_time, print_table


def beside_kriging(problem, runs, seed):
    low, high = problem.xlimits.T
    X = low + (high - low) * LatinHypercube(len(low), rng=seed).random(runs)
    Q = np.random.default_rng(seed).uniform(low, high, (2000, len(low)))
    y, expected, peer = problem(X), problem(Q), KRG(print_global=False)
    peer.set_training_values(X, y)
    theirs = best_time(peer.train, 1e-9)[0]
    time.sleep(0.2)  # until its BLAS threads stop spinning
    ours, model = best_time(lambda: RBFRegressor().fit(X, y))
    return rmse(model.predict(Q), expected) / rmse(peer.predict_values(Q), expected), theirs / ours


def turned_over_aligned(seed):
    rng = np.random.default_rng(seed)
    X, Q = rng.uniform(-1, 1, (2, 600, 3))
    y, expected = (np.sin(12 * A[:, 2] + np.sin(A[:, 0])) + 0.3 * A[:, 1] for A in (X, Q))
    y += 0.02 * rng.normal(size=600)
    turns = Rotation.random(rng=rng).as_matrix(), np.eye(3)
    return np.divide(*(rmse(RBFRegressor().fit(X @ T, y).predict(Q @ T), expected) for T in turns))


def summary(ratios):
    return f"{np.exp(np.mean(np.log(ratios))):.3g} ({min(ratios):.3g}–{max(ratios):.3g})"


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the peer's optimiser complains
    print(
        f"Layered field, turned ÷ aligned: {summary([turned_over_aligned(s) for s in range(10)])}"
    )
    rows = {}
    for name, problem in ("Branin", Branin()), ("borehole", WaterFlow()), ("wing", WingWeight()):
        for runs in 100, 300:
            errors, speeds = zip(*(beside_kriging(problem, runs, s) for s in range(2)), strict=True)
            rows[f"{name}, {runs}"] = {
                "RMSE ÷ KRG's": summary(errors),
                "times sooner": summary(speeds),
            }
    print_table("Geometric means of two designs, and the range", rows)
