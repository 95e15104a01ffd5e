"""Default options on public data sets, beside the peers. `docs/accuracy.md` lists the files."""

import argparse
import time
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import root_mean_squared_error as rmse

from fastrbf import GridInterpolator, RBFClassifier, RBFRegressor
from scripts.report import best_time, print_table


def split(table, seed):
    order = np.random.default_rng(seed).permutation(len(table))
    train, test = np.split(table[order], [int(0.8 * len(table))])
    return train[:, :-1], train[:, -1], test[:, :-1], test[:, -1]


def timed_fit(model, *data):
    time.sleep(0.2)  # until the last contender's BLAS threads stop spinning
    return best_time(lambda: model.fit(*data), 0.5)


def one_split(X, y, Q, expected):
    theirs, boosting = timed_fit(HistGradientBoostingRegressor(), X, y)
    ours, model = timed_fit(RBFRegressor(), X, y)
    mean, std = model.predict(Q, return_std=True)
    return {
        "RMSE": (error := rmse(mean, expected)),
        "÷ boosting's": error / rmse(boosting.predict(Q), expected),
        "centres": len(model.centers_),
        "÷ rows": len(model.centers_) / len(X),
        "95% cover": np.mean(np.abs(mean - expected) <= 1.96 * std),
        "seconds": ours,
        "÷ boosting's time": ours / theirs,
    }


def tables(read):
    RBFRegressor().fit(*split(read("concrete"), 0)[:2]).predict(
        read("concrete")[:, :-1]
    )  # compiles
    rows = {}
    for name in "airfoil", "concrete", "yacht", "energy", "power_plant", "kin8nm":
        results = [one_split(*split(read(name), seed)) for seed in range(5)]
        columns = {key: [result[key] for result in results] for key in results[0]}
        rows[name] = {
            k: f"{np.mean(v):.3g} ({min(v):.3g}–{max(v):.3g})" for k, v in columns.items()
        }
    print_table("Five splits: the mean, and the range", rows)
    rows = {}
    for name, size, count in (
        ("concrete", 25, None),
        ("airfoil", 45, None),
        ("kin8nm", 100, None),
        ("power_plant", None, 4000),
    ):
        X, y, Q, expected = split(read(name), 0)
        model = RBFRegressor(n_terms=size).fit(X[:count], y[:count])
        rows[name] = {
            "rows": len(y[:count]),
            "centres": len(model.centers_),
            "RMSE": rmse(model.predict(Q), expected),
        }
    train, test = read("ripley_train"), read("ripley_test")
    model = RBFClassifier().fit(train[:, :-1], train[:, -1])
    rows["ripley"] = {
        "centres": len(model.centers_),
        "errors": 1 - model.score(test[:, :-1], test[:, -1]),
    }
    print_table("One split, with a set size or fewer rows", rows)


def series(read):
    rows = {}
    wanted = {"gas_furnace": (0, 1), "sunspots_yearly": (1,), "co2_weekly": (2,)}
    for name, columns in (wanted | {"cascaded_tanks": (0, 1, 2, 3), "silverbox": (0, 1)}).items():
        ratios = []
        for y in read(name).T[list(columns)]:
            y = max(np.split(y, np.flatnonzero(np.isnan(y))), key=len)  # the longest without a gap
            y = y[np.isfinite(y)]
            x = np.arange(len(y) - 1 + len(y) % 2)
            fits = (make(x[::2], y[x[::2]]) for make in (GridInterpolator, CubicSpline))
            ours, spline = (rmse(fit(x[1::2]), y[x[1::2]]) for fit in fits)
            ratios.append(f"{ours / spline:.3f}")
        rows[name] = {"each column": ", ".join(ratios)}
    print_table("Every second sample dropped: GridInterpolator's RMSE ÷ CubicSpline's", rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the CSV files")
    folder = parser.parse_args().folder
    for part in tables, series:
        part(lambda name: np.genfromtxt(folder / f"{name}.csv", delimiter=",", skip_header=1))
