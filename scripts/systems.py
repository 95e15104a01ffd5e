"""`NARX` on measured records, beside a linear model and fastcan. `docs/accuracy.md` lists the
files."""

import argparse
import itertools
import time
import warnings
from pathlib import Path

import numpy as np
from fastcan.narx import make_narx
from scipy.stats import gmean
from sklearn.linear_model import LinearRegression

from fastrbf import NARX, DivergenceError
from scripts.report import best_time, print_table

GIVEN = 50  # samples that start each run
# The row that splits each record in two, the largest lag of y, and the range of those of u.
RECORDS = {
    "actuator": (512, 4, (1, 5)),
    "ballbeam": (500, 4, (1, 5)),
    "damper": (2000, 3, (1, 4)),
    "dryer": (500, 3, (1, 6)),
    "exchanger": (3000, 4, (0, 6)),
    "robot_arm": (512, 6, (0, 7)),
    "buck": (1001, 4, (1, 5)),
    "cd_arm": (1024, 3, (1, 4)),
    "cascaded_tanks": (1024, 3, (1, 4)),
}


def read(folder, name):
    """Its inputs and its outputs."""
    place = folder / "systems" if name not in ("cascaded_tanks", "silverbox") else folder
    table = np.genfromtxt(place / f"{name}.csv", delimiter=",", skip_header=1)
    return np.hsplit(np.vstack(np.hsplit(table, 2)) if name == "cascaded_tanks" else table, 2)


def tested(model, u, y):
    """The run's RMSE, and the share of the outputs that its 95% band holds."""
    given = max(GIVEN, model.max_lag_)
    try:
        run, std = model.simulate(u, y[:given], return_std=True)
    except DivergenceError:
        return np.inf, 0.0
    errors = np.abs(run - y)[given:]
    return np.sqrt(np.mean(errors**2)), np.mean(errors <= 1.96 * std[given:])


def records(folder, are_lags_given):
    rows = {}
    for (name, (middle, order, span)), swapped in itertools.product(RECORDS.items(), (0, 1)):
        halves = list(
            zip(*(np.split(signal, [middle]) for signal in read(folder, name)), strict=True)
        )
        train, test = halves[swapped], halves[1 - swapped]
        lags = {"y_lags": range(1, order + 1), "u_lags": range(*span)} if are_lags_given else {}
        model = NARX(**lags).fit(*train)
        linear = NARX(LinearRegression(), y_lags=model.y_lags_, u_lags=model.u_lags_).fit(*train)
        error, cover = tested(model, *test)
        rows[name + ", swapped" * swapped] = {
            "RMSE": error,
            "÷ linear": error / tested(linear, *test)[0],
            "95% cover": cover,
        }
    print_table("Lags given" if are_lags_given else "Lags found", rows)
    ratios, covers = ([row[key] for row in rows.values()] for key in ("÷ linear", "95% cover"))
    typical = gmean([ratio for ratio in ratios if ratio > 0])
    print(
        f"÷ linear: {typical:.2f}, at worst {max(ratios):.2f}. Median cover: "
        f"{np.median(covers):.2f}."
    )


def silverbox(folder):
    (u, y), rows, lags = read(folder, "silverbox"), {}, {"y_lags": [1, 2], "u_lags": [0, 1, 2]}
    for kind, model, count in [
        ("lags given", NARX(**lags), 10_000),
        ("lags given", NARX(**lags), 65_062),
        ("lags found", NARX(), 10_000),
        ("one step only", NARX(**lags, free_run=False), 10_000),
        ("linear", NARX(LinearRegression(), **lags), 10_000),
    ]:
        model.fit(u[40_650:][:count], y[40_650:][:count])
        tests = {"multisine": slice(105_712, 127_400), "arrow": slice(100, 40_575)}
        rows[f"{kind}, {count:,}"] = {
            k: 1e3 * tested(model, u[t], y[t])[0] for k, t in tests.items()
        }
    print_table("Silverbox, RMSE in mV", rows)


def fastcans_search(u, y):
    """The best of twelve polynomial models, each tuned for its run, by the last quarter's run."""
    split, errors = 3 * len(y) // 4, []
    for degree, terms in itertools.product((1, 2, 3), (5, 10, 20, 30)):
        count = min(terms, 7) if degree == 1 else terms
        with warnings.catch_warnings(action="ignore"):  # of runs that overflow
            model = make_narx(
                u[:split],
                y[:split],
                n_terms_to_select=count,
                max_delay=3,
                poly_degree=degree,
                verbose=0,
            )
            run = model.fit(u[:split], y[:split], coef_init="one_step_ahead").predict(
                u[split:], y_init=y[split : split + 3]
            )
            errors.append(np.sqrt(np.mean((run - y[split:]) ** 2)))
    return np.nanmin(errors)


def speed(folder):
    rows = {}
    for name in "damper", "exchanger":
        (u, y), rows[name] = (signal[:2000] for signal in read(folder, name)), {}
        for kind, fit in {
            "lags given": NARX(y_lags=[1, 2, 3], u_lags=[0, 1, 2, 3]).fit,
            "lags found": NARX().fit,
            "fastcan": fastcans_search,
        }.items():
            start = time.perf_counter()
            fit(u, y[:, 0])
            rows[name][kind] = time.perf_counter() - start
    print_table("Seconds to fit 2000 samples", rows)
    model, values = NARX(y_lags=[1, 2, 3], u_lags=[1, 2, 3]).fit(u, y[:, 0]), u[:, 0].tolist()
    step = model.stepper(u[:3], y[:3]).step
    print(f"One step: {1e6 * best_time(lambda: list(map(step, values)), 0.2)[0] / len(u):.2f} µs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the CSV files")
    folder = parser.parse_args().folder
    records(folder, True)
    records(folder, False)
    silverbox(folder)
    speed(folder)
