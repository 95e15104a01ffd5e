"""Pictures of a selection and of a fit. They need matplotlib, the `plot` extra."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._inputs.arrays import points
from ._inputs.containers import unwrapped

_LABELS = {
    "loo": "leave-one-out mean squared error",
    "gcv": "generalised cross-validation error",
    "err": "penalised squared error",
    "d-optimality": "D-optimality criterion",
}


def _axes(ax: Any) -> Any:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib. Install fastrbf's `plot` extra.") from error
    return pyplot.subplots(layout="constrained")[1]


def plot_path(model: Any, ax: Any = None) -> Any:
    """Draw the criterion against the number of terms.

    Parameters
    ----------
    model : Selection, or a fitted model that holds one
    ax : matplotlib axes, optional
        The default is a new figure.

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> from fastrbf import forward_select, plot_path
    >>> plot_path(forward_select([[1, 0], [0, 1], [0, 1]], [0, 2, 2])).get_xlabel()
    'terms'
    """
    selection = getattr(getattr(model, "estimator_", model), "selection_", model)
    if not hasattr(selection, "lookahead"):
        raise ValueError("`model` must be a `Selection`, or a fitted model that holds one.")
    ax, kept = _axes(ax), len(selection.path)
    path = np.append(selection.path, selection.lookahead)
    terms = np.arange(1, len(path) + 1)
    ax.plot(terms[:kept], path[:kept], marker=".", label=f"kept: {kept} terms")
    if len(path) > kept:
        ax.plot(terms[kept:], path[kept:], marker=".", color="0.6", label="tried, and taken back")
    ax.set(xlabel="terms", ylabel=_LABELS.get(selection.criterion, _LABELS["err"]))
    ax.set_yscale("log" if len(path) and (path > 0).all() else "linear")
    ax.locator_params(axis="x", integer=True)
    ax.legend()
    return ax


def plot_fit(model: Any, X: ArrayLike, y: ArrayLike | None = None, ax: Any = None) -> Any:
    """Draw a fitted model of one or two inputs, with its centres.

    A classifier shows its decision function, or its classes if there are more than two. Of several
    outputs, the first is drawn.

    Parameters
    ----------
    model : RBFRegressor or RBFClassifier
    X : (n, 1) or (n, 2) array
        The model is drawn over its range.
    y : (n,) array, optional
        Targets to draw at `X`.
    ax : matplotlib axes, optional
        The default is a new figure.

    Returns
    -------
    matplotlib axes

    Examples
    --------
    >>> import numpy as np
    >>> from fastrbf import RBFRegressor, plot_fit
    >>> X = np.linspace(0, 6, 50)[:, None]
    >>> ax = plot_fit(RBFRegressor().fit(X, np.sin(X)), X, np.sin(X))
    """
    if getattr(model, "n_features_in_", 0) not in (1, 2) or not hasattr(model, "centers_"):
        raise ValueError("`model` must be a fitted regressor or classifier of one or two inputs.")
    data, ax = points(model.model_.labels.matched(X, "X"), "X", model.n_features_in_), _axes(ax)
    names = getattr(model, "feature_names_in_", ["x₀", "x₁"])
    classes = getattr(model, "classes_", ())

    def height(at: Any) -> Any:
        values = model.model_(at)
        return values.argmax(axis=1) if len(classes) > 2 else values[:, 0]

    if y is not None:
        y = np.asarray(unwrapped(y, "y")).reshape(len(data), -1)[:, 0]
        y = np.searchsorted(classes, y) if len(classes) else y
        y = 2 * y - 1 if len(classes) == 2 else y
    sides = [np.linspace(x.min(), x.max(), 400 // len(data.T)) for x in data.T]
    grid = np.stack(np.meshgrid(*sides), axis=-1).reshape(-1, len(sides))
    values = height(grid)
    marks = {"marker": "o", "facecolors": "none", "edgecolors": "C3", "zorder": 3, "s": 60}
    if len(sides) == 1:
        if y is not None:
            ax.plot(data[:, 0], y, ".", color="0.6", label="data")
        ax.plot(sides[0], values, label="fit")
        if not len(classes):
            reach = 1.96 * model.model_.std(grid)[:, 0]
            ax.fill_between(sides[0], values - reach, values + reach, alpha=0.2, label="95%")
        ax.scatter(model.centers_[:, 0], height(model.centers_), label="centres", **marks)
        ax.set(xlabel=names[0], ylabel="y")
    else:
        surface = values.reshape(len(sides[1]), -1)
        filled = ax.contourf(*sides, surface, 16, alpha=0.85)
        ax.figure.colorbar(filled, ax=ax)
        if len(classes) == 2:
            ax.contour(*sides, surface, [0], colors="k")
        colors = {"color": "k"} if y is None else {"c": y, "norm": filled.norm}
        ax.scatter(*data.T, s=12, edgecolors="k", linewidths=0.3, label="data", **colors)
        ax.scatter(*model.centers_.T, label="centres", **marks)
        ax.set(xlabel=names[0], ylabel=names[1])
    ax.legend()
    return ax
