"""Tables 1 and 2 of the grey-box paper, as medians of 10 noise seeds, and their error surfaces."""

import numpy as np
from matplotlib.figure import Figure

from fastrbf import RBFRegressor
from scripts.problems import PAPER, l_shape, membrane, sinc_pair, square
from scripts.report import print_table, save_figure

INSIDE, OUTLINE, MIDWAY = l_shape()
KNOWN = OUTLINE, membrane(OUTLINE)
D_OPTIMAL = {"spread": 0.2**0.5, "criterion": "d-optimality", "beta": 1e-6, "regularization": 0}

SYMMETRY_MODELS = {
    "RBF": RBFRegressor(spread=8**0.5, **PAPER),
    "SRBF": RBFRegressor(spread=8**0.5, symmetry="odd", **PAPER),
    "defaults, odd": RBFRegressor(symmetry="odd"),
}
BOUNDARY_MODELS = {
    "RBF": RBFRegressor(**D_OPTIMAL, **PAPER),
    "BVC-RBF": RBFRegressor(
        boundary=KNOWN, boundary_method="geometric", boundary_tau=0.2, **D_OPTIMAL, **PAPER
    ),
    "defaults": RBFRegressor(boundary=KNOWN),
}
PRINTED_1 = {
    "paper's RBF": {"terms": 105, "test MSE": 0.2047, "MME": 0.0294},
    "paper's SRBF": {"terms": 68, "test MSE": 0.1839, "MME": 0.0093},
}
PRINTED_2 = {
    "paper's RBF": {"terms": 42, "inside": 4.6043e-5, "at the points": 8.5540e-5},
    "paper's BVC-RBF": {"terms": 34, "inside": 1.8230e-5, "at the points": 5.1462e-11},
}


def medians(models, X, truth, noise, tests):
    """`tests` maps a column's name to its points, and the noise on the values there."""
    rows = {}
    for name, model in models.items():
        results = []
        for rng in map(np.random.default_rng, range(10)):
            model.fit(X, truth(X) + noise * rng.normal(size=len(X)))
            results.append([len(model.centers_)])
            for at, added in tests.values():
                errors = model.predict(at) - truth(at) - added * rng.normal(size=len(at))
                results[-1].append(np.mean(errors**2))
        rows[name] = dict(zip(["terms", *tests], np.median(results, axis=0), strict=True))
    return rows


def table_1():
    X = square(-10, 10, 31)
    tests = {"test MSE": (X, 0.4), "MME": (square(-10, 10, 301), 0)}
    return medians(SYMMETRY_MODELS, X, sinc_pair, 0.4, tests)


def table_2():
    tests = {"inside": (INSIDE, 0), "at the points": (OUTLINE, 0), "midway": (MIDWAY, 0)}
    return medians(BOUNDARY_MODELS, INSIDE, membrane, 0.01, tests)


def error_surfaces():
    """Of the models as the last seed left them."""
    figure = Figure(figsize=(12, 7), layout="constrained")
    problems = (SYMMETRY_MODELS, sinc_pair, -10, 10, 0.5), (BOUNDARY_MODELS, membrane, 0, 1, 0.015)
    for row, (models, truth, low, high, reach) in zip(figure.subplots(2, 3), problems, strict=True):
        at = square(low, high, 301)
        outside = (at < 0.5).all(axis=1) & (truth is membrane)
        for ax, (name, model) in zip(row, models.items(), strict=True):
            errors = np.where(outside, np.nan, truth(at) - model.predict(at)).reshape(301, 301)
            style = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach, "origin": "lower"}
            image = ax.imshow(errors, extent=(low, high, low, high), **style)
            ax.set(title=f"{name}, {len(model.centers_)} terms", xlabel="x₁", ylabel="x₂")
        figure.colorbar(image, ax=row, label="modelling error")
    return figure


def main():
    print_table("Table 1: an odd function", PRINTED_1 | table_1())
    print_table("Table 2: boundary values (mean squared errors)", PRINTED_2 | table_2())
    save_figure(error_surfaces(), "greybox_errors.png")


if __name__ == "__main__":
    main()
