"""`NARX` on measured records, beside least squares and fastcan. `docs/accuracy.md` lists the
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
ORDERS = 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64  # of least squares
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
# The row that splits each harder record, and the last row that is tested.
HARDER = {
    "wiener_hammerstein": (12_000, 20_000),
    "f16": (8192, 16_384),
    "steamgen": (3000, 5000),
    "tclab_closed_loop": (599, 1199),
}


def read(folder, name):
    """Its inputs and its outputs."""
    table = np.genfromtxt(next(folder.rglob(f"{name}.csv")), delimiter=",", skip_header=1)
    return np.hsplit(np.vstack(np.hsplit(table, 2)) if name == "cascaded_tanks" else table, 2)


def tested(model, u, y):
    """The run's RMSE, as a geometric mean over the outputs, and the share that its band holds."""
    given = max(GIVEN, model.max_lag_)
    try:
        run, std = model.simulate(u, y[:given], return_std=True)
    except DivergenceError:
        return np.inf, 0.0
    errors = np.abs(run - y)[given:]
    return gmean(np.sqrt(np.mean(errors**2, axis=0))), np.mean(errors <= 1.96 * std[given:])


def linear_error(train, test, lags):
    """Of least squares on the given `lags`, or else of the order that is best on the test."""
    orders = [order for order in ORDERS if 8 * order * train[1].shape[1] < len(train[1])]
    every = [{"y_lags": range(1, n + 1), "u_lags": range(n + 1)} for n in orders]
    options = [lags] if lags else every
    models = (NARX(LinearRegression(), **own, feedthrough=True).fit(*train) for own in options)
    return min(tested(model, *test)[0] for model in models)


def compared(train, test, lags):
    error, cover = tested(NARX(**lags).fit(*train), *test)
    return {"RMSE": error, "÷ linear": error / linear_error(train, test, lags), "95% cover": cover}


def records(folder, are_lags_given):
    rows = {}
    for (name, (middle, order, span)), swapped in itertools.product(RECORDS.items(), (0, 1)):
        halves = list(
            zip(*(np.split(signal, [middle]) for signal in read(folder, name)), strict=True)
        )
        lags = {"y_lags": range(1, order + 1), "u_lags": range(*span)} if are_lags_given else {}
        rows[name + ", swapped" * swapped] = compared(halves[swapped], halves[1 - swapped], lags)
    print_table("Lags given" if are_lags_given else "Lags found", rows)
    ratios, covers = ([row[key] for row in rows.values()] for key in ("÷ linear", "95% cover"))
    typical = gmean([ratio for ratio in ratios if ratio > 0])
    print(
        f"÷ linear: {typical:.2f}, at worst {max(ratios):.2f}. Median cover: "
        f"{np.median(covers):.2f}."
    )


def harder_records(folder):
    rows = {}
    for name, (middle, end) in HARDER.items():
        u, y = read(folder, name)
        rows[name] = compared((u[:middle], y[:middle]), (u[middle:end], y[middle:end]), {})
    print_table("Harder records", rows)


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

    plans = np.random.default_rng(0).choice(values, (1000, 20))
    inputs = [np.append(u[:3], plan) for plan in plans]
    rollout, runs = best_time(lambda: model.stepper(u[:3], y[:3]).rollout(plans))
    simulate, expected = best_time(lambda: model.simulate(inputs, [y[:3, 0]] * len(inputs)))
    assert np.allclose(runs, np.array(expected)[:, 3:])
    print(f"1000 runs of 20 steps: {1e3 * rollout:.1f} ms, {rollout / simulate:.3f} of `simulate`")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the CSV files")
    folder = parser.parse_args().folder
    records(folder, True)
    records(folder, False)
    harder_records(folder)
    silverbox(folder)
    speed(folder)
