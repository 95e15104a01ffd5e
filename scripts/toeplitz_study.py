"""The Toeplitz paper's study: the condition number against α and N, and quality against spread."""

import numpy as np
from matplotlib.figure import Figure
from scipy.interpolate import CubicSpline

from fastrbf import GridInterpolator, Toeplitz
from scripts.report import print_table, save_figure

FUNCTIONS = {
    "350 + sin x": lambda x: 350 + np.sin(x),
    "1 / (1 + (x − 4.77)²)": lambda x: 1 / (1 + (x - 4.77) ** 2),
    "sin(x² / 3)": lambda x: np.sin(x**2 / 3),
}


def condition(alpha, n):
    return Toeplitz(np.exp(-alpha * np.arange(n) ** 2.0)).cond(1)


def limit(alpha):
    """As N grows: the ratio of the symbol's largest value to its least."""
    k = np.arange(-100, 101)
    return np.exp(-alpha * k**2).sum() / ((-1.0) ** k * np.exp(-alpha * k**2)).sum()


def conditioning(by_alpha, by_size):
    named = {"α = 1.39": 1.39} | {f"σ = {c} T": 0.5 / c**2 for c in (0.6, 0.947, 2.0613)}
    rows = {
        name: {f"N = {n}": condition(alpha, n) for n in (5, 10, 18, 54, 1000)}
        | {"limit": limit(alpha)}
        for name, alpha in named.items()
    }
    print_table("Condition number in the 1-norm (the paper: 2.9553, 41.7804 and 5.1746e8)", rows)
    alphas, sizes = np.geomspace(0.1, 10, 60), np.unique(np.geomspace(2, 500, 40).astype(int))
    for n in 5, 10, 50, 1000:
        by_alpha.loglog(alphas, [condition(alpha, n) for alpha in alphas], label=f"N = {n}")
    by_alpha.loglog(alphas, [limit(alpha) for alpha in alphas], "k:", label="limit")
    by_alpha.set(xlabel="α = T² / (2σ²)", ylabel="condition number")
    for name, alpha in named.items():
        by_size.loglog(sizes, [condition(alpha, n) for n in sizes], label=name)
    by_size.set(xlabel="N", ylabel="condition number")


def quality(ax):
    x, at = np.linspace(0, 9.54, 54), np.linspace(0, 9.54, 3000)
    spreads, rows = [0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.25, 1.5], {}
    for color, (name, f) in enumerate(FUNCTIONS.items()):
        for ends, style in ("zero", "--"), ("cubic", "-"):
            models = (GridInterpolator(x, f(x), relative_spread=c, ends=ends) for c in spreads)
            errors = [np.abs(model(at) - f(at)).max() for model in models]
            rows[f"{name}, {ends}"] = {
                str(c): f"{e:.1e}" for c, e in zip(spreads, errors, strict=True)
            }
            ax.semilogy(spreads, errors, style, color=f"C{color}", label=f"{name}, {ends}")
        rows[f"{name}, cubic"]["CubicSpline"] = (
            f"{np.abs(CubicSpline(x, f(x))(at) - f(at)).max():.1e}"
        )
    ax.set(xlabel="σ / T", ylabel="largest error")
    print_table('Largest error at each σ / T, 54 samples; "zero" ends are the paper\'s', rows)


if __name__ == "__main__":
    figure = Figure(figsize=(14, 4.5), layout="constrained")
    axes = figure.subplots(1, 3)
    conditioning(*axes[:2])
    quality(axes[2])
    for ax in axes:
        ax.legend(fontsize="small")
    save_figure(figure, "toeplitz_study.png")
