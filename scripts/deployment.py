"""The regressor after its fit: the function's error bars, updates, and C in single precision.

The last needs a C compiler, as `cc`.
"""

import ctypes
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy.stats import gmean

from asv_bench.benchmarks.problems import problem
from fastrbf import NARX, RBFRegressor, basis_matrix, export_c
from scripts.report import best_time, print_table

FLAGS = "-std=c99 -Wall -Wextra -Wdouble-promotion -Wfloat-conversion -Werror -O2 -shared -fPIC"


def noisy_fits():
    """Those of the random problems that have normal noise, each with its default fit."""
    problems = (problem(seed, "one output") for seed in range(1000, 1400))
    normal = [p for p in problems if p.name.endswith(("small", "large"))]
    return [(p, RBFRegressor().fit(p.X, p.y[:, 0])) for p in normal]


def spread_of(values):
    shares = {"least": 0, "a tenth": 0.1, "median": 0.5, "nine tenths": 0.9, "most": 1}
    return {name: float(f"{np.quantile(values, q):.3g}") for name, q in shares.items()}


def function_bars(fits):
    covers, ratios = [], []
    for p, model in fits:
        mean, std = model.predict(p.Q, return_std=True, include_noise=False)
        errors = mean - p.truth[:, 0]
        covers.append(np.mean(np.abs(errors) <= 1.96 * std))
        ratios.append(np.linalg.norm(std) / np.linalg.norm(errors))
    return {
        "95% intervals cover": {"mean": np.mean(covers).round(3), **spread_of(covers)},
        "deviation ÷ error": {"mean": gmean(ratios).round(3), **spread_of(ratios)},
    }


def updates():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (3000, 4))
    y = np.sin(3 * X[:, 0] * X[:, 1]) + np.cos(4 * X[:, 2]) * X[:, 3] + rng.normal(0, 0.05, 3000)
    model, rows = RBFRegressor(spread=0.6, alpha=0, n_terms=100).fit(X[:2000], y[:2000]), {}
    for i in range(2000, 3000):
        model.partial_fit(X[i : i + 1], y[i : i + 1])
    design = np.insert(basis_matrix(X, model.centers_, spread=0.6), 0, 1, axis=1)
    expected = np.linalg.lstsq(design, y)[0]
    gap = np.abs(np.append(model.intercept_, model.coef_) - expected).max() / np.abs(expected).max()
    print(f"\nAfter 1000 updates, the weights are within {gap:.1g} of least squares on all rows.")

    for name, options in {"defaults": {}, "n_terms=100": {"n_terms": 100}}.items():
        refit, model = best_time(lambda o=options: RBFRegressor(**o).fit(X[:2000], y[:2000]), 3)
        rows[name] = {"nodes": len(model.centers_), "refit, s": round(refit, 2)}
        for forgetting in 1, 0.999:

            def stream(model=model, forgetting=forgetting):
                for i in range(2000, 3000):
                    model.partial_fit(X[i : i + 1], y[i : i + 1], forgetting=forgetting)

            seconds = best_time(stream, 1)[0] / 1000
            rows[name][f"forgetting={forgetting}"] = (
                f"{1e6 * seconds:.0f} µs, {refit / seconds:.0f}×"
            )
    return rows


def compiled(source):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "m.c").write_text(source, "ascii")
        subprocess.run(["cc", *FLAGS.split(), "m.c", "-o", "m.so", "-lm"], cwd=folder, check=True)
        return ctypes.CDLL(str(Path(folder, "m.so")))


def float_errors(p, model):
    """The largest error at the training rows: over the noise, and over the one that is stated."""
    source, out = export_c(model, "m", dtype="float"), np.empty((len(p.X), 1), np.float32)
    library = compiled(source)
    for x, y in zip(p.X.astype(np.float32, "C"), out, strict=True):
        library.m_predict(x.ctypes, y.ctypes)
    error = np.abs(out[:, 0] - model.predict(p.X)).max()
    return error / model.noise_, error / float(re.search(r"0: (\S+)", source)[1])


def run_error(seed):
    """For a random resonance between two saturations: the free run's largest error, over the
    noise."""
    rng = np.random.default_rng(seed)
    u, y = np.repeat(rng.normal(size=300), 5), np.zeros(1500)
    radius, angle, noise = rng.uniform(0.7, 0.98), rng.uniform(0.1, 1), 10 ** rng.uniform(-2.5, -1)
    for t in range(2, len(y)):
        swing = 2 * radius * np.cos(angle) * y[t - 1] - radius**2 * y[t - 2]
        y[t] = swing + 0.3 * np.tanh(u[t - 1]) - 0.05 * np.tanh(y[t - 1])
    noise *= y.std()
    model = NARX(y_lags=[1, 2], u_lags=[1]).fit(u[:1000], y[:1000] + rng.normal(0, noise, 1000))
    library, state = compiled(export_c(model, "m", dtype="float")), np.zeros(99, np.float32)
    inputs, run = (a[1000:, None].astype(np.float32) for a in (u, y))
    for t in range(len(run)):
        (library.m_step if t >= 2 else library.m_observe)(
            state.ctypes, inputs[t].ctypes, run[t].ctypes
        )
    return np.abs(run[:, 0] - model.simulate(u[1000:], y[1000:1002])).max() / noise


def single_precision(fits):
    errors, refused = [], 0
    for fit in fits:
        try:
            errors.append(float_errors(*fit))
        except ValueError:
            refused += 1
    print(f"\n{refused} of the {len(fits)} regressors were refused in single precision.")
    of_noise, of_stated = np.transpose(errors)
    return {
        "regressors: error ÷ noise": spread_of(of_noise),
        "regressors: error ÷ that stated": spread_of(of_stated),
        "20 free runs: error ÷ noise": spread_of([run_error(seed) for seed in range(20)]),
    }


if __name__ == "__main__":
    fits = noisy_fits()
    print_table(f"include_noise=False on {len(fits)} problems", function_bars(fits))
    print_table("One row's update, and how many times faster than a refit", updates())
    print_table("C in single precision", single_precision(fits))
