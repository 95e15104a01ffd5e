"""O(N²) against O(N³), and the routes beyond: times, residuals and fitted exponents over N.

The last table shows where `method="auto"` should leave the banded route.
"""

from functools import partial

import numpy as np
from matplotlib.figure import Figure
from scipy import linalg

from fastrbf import solve_toeplitz
from scripts.problems import fractional_noise, gaussian_column
from scripts.report import best_time, print_table, save_figure


def ours(method):
    return lambda c: partial(solve_toeplitz, c, method=method)


def lapack_banded(c):
    return partial(linalg.solveh_banded, np.repeat(c[:6, None], len(c), axis=1), lower=True)


def dense(kind):
    return lambda c: partial(linalg.solve, linalg.toeplitz(c), assume_a=kind)


# Each solver: what prepares it for a column, outside the timing, and the log2 of its largest N.
ANY_COLUMN = {
    "dense LU": (dense("gen"), 12),
    "dense Cholesky": (dense("pos"), 12),
    "SciPy's Levinson": (lambda c: partial(linalg.solve_toeplitz, c), 14),
    "levinson": (ours("levinson"), 15),
    "superfast": (ours("superfast"), 18),
    "auto": (ours("auto"), 18),
}
BANDED = {"solveh_banded": (lapack_banded, 20), "banded": (ours("banded"), 20)}


def study(title, column, solvers, ax):
    rows = {}
    for name, (prepare, largest) in solvers.items():
        sizes, times, worst = 2 ** np.arange(7, largest + 1), [], 0.0
        for n in sizes:
            c, b = column(n), np.random.default_rng(0).normal(size=n)
            solve = partial(prepare(c), b)
            x = solve()
            times.append(best_time(solve, 0.15)[0])
            worst = max(worst, np.abs(linalg.matmul_toeplitz(c, x) - b).max())
        exponent = np.polyfit(np.log(sizes[-3:]), np.log(times[-3:]), 1)[0]
        rows[name] = {"exponent": f"{exponent:.2f}", "residual": f"{worst:.0e}"}
        rows[name] |= {str(n): f"{1e3 * t:.3g}" for n, t in zip(sizes, times, strict=True)}
        ax.loglog(
            sizes, times, ":" if name == "auto" else "o-", ms=3, label=f"{name}, {exponent:.1f}"
        )
    ax.set(title=title, xlabel="N", ylabel="seconds")
    ax.legend(title="solver, exponent", loc="lower right", fontsize="small", ncols=2)
    print_table(f"{title}: milliseconds at each N; the exponent is of the last three", rows)


def band_crossover():
    rows = {}
    for n in 2**9, 2**12, 2**16:
        for method in "banded", "superfast", "auto":
            rows[f"N = {n}, {method}"] = cells = {}
            for band in 8, 32, 128, 512, 2048:
                c = np.exp(-40 * (np.arange(n) / band) ** 1.5)
                time = best_time(partial(solve_toeplitz, c, np.ones(n), method=method), 0.15)[0]
                cells[str(band)] = f"{1e3 * time:.3g}"
    print_table("Milliseconds for each width of band", rows)


if __name__ == "__main__":
    figure = Figure(figsize=(12, 5), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    study("Gaussian column at 0.6 T", gaussian_column, ANY_COLUMN | BANDED, left)
    study("Fractional Gaussian noise", fractional_noise, ANY_COLUMN, right)
    band_crossover()
    save_figure(figure, "toeplitz_scaling.png")
