"""Pictures of a selection, a fit and a run. They need matplotlib, the `plot` extra."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.signal import correlate

from ._inputs.arrays import points
from ._inputs.containers import unwrapped
from ._runtime.types import Array

_LABELS = {
    "loo": "leave-one-out mean squared error",
    "gcv": "generalised cross-validation error",
    "compression": "estimated mean squared error",
    "err": "penalised squared error",
    "d-optimality": "D-optimality criterion",
}


def _figure() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Plots need matplotlib. Install fastrbf's `plot` extra.") from error
    return pyplot.figure(layout="constrained")


def _axes(ax: Any) -> Any:
    return _figure().subplots() if ax is None else ax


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


def _correlations(a: Array, b: Array, lags: Array) -> Array:
    """Of `a[t]` with `b[t − lag]`. Gaps count as the mean."""
    a, b = (np.nan_to_num((v - np.nanmean(v)) / (np.nanstd(v) or 1.0)) for v in (a, b))
    return correlate(a, b)[len(b) - 1 + lags] / len(a)


def plot_run(model: Any, u: Any, y: Any) -> Any:
    """Draw a `NARX`'s free run on one record, with its 95% band, and test its one-step residuals.

    Residuals that are correlated with the input point to missing lags of it. Those correlated with
    their own past point to missing lags of the output, or to noise on it. White residuals keep
    within the grey strip at 95% of the lags.

    Parameters
    ----------
    model : NARX
    u, y : one record
        As for `NARX.fit`. With gaps in `u` or at the start of `y`, the run has no band.

    Returns
    -------
    matplotlib figure

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.signal import lfilter
    >>> from fastrbf import NARX, plot_run
    >>> u = np.random.default_rng(0).uniform(-1, 1, 100)
    >>> y = lfilter([0, 1], [1, -0.8], u)
    >>> len(plot_run(NARX(y_lags=[1], u_lags=[1]).fit(u, y), u, y).axes)
    3
    """
    from .dynamics.records import checked_records

    if not hasattr(model, "structure_"):
        raise ValueError("`model` must be a fitted `NARX`.")
    structure, first = model.structure_, model.max_lag_
    records = checked_records(u, y, first, structure.labels, structure.channels)
    if len(records) > 1:
        raise ValueError(f"`u` and `y` hold {len(records)} records. Draw one at a time.")
    u, y = records[0]
    run, ahead = (model.predict(u, y, steps).reshape(y.shape) for steps in (None, 1))
    std, residuals = None, (y - ahead)[first:]
    if np.isfinite(u.sum() + y[:first].sum() + model.free_run_score_):
        std = model.simulate(u, y[:first], True)[1].reshape(y.shape)
    inputs, outputs = (
        labels.names or [f"{side}{k if count > 1 else ''}" for k in range(count)]
        for side, labels, count in zip("uy", structure.labels, structure.channels, strict=True)
    )

    figure, steps = _figure(), np.arange(len(y))
    figure.set_size_inches(9, 5 * len(outputs))
    grid = figure.add_gridspec(
        2 * len(outputs), 1 + bool(inputs), height_ratios=[3, 2] * len(outputs)
    )
    most, chance = min(max(25, 2 * first), len(residuals) - 1), 1.96 / np.sqrt(len(residuals))
    for o, name in enumerate(outputs):
        ax = figure.add_subplot(grid[2 * o, :], xlabel="step", ylabel=name)
        ax.plot(steps, y[:, o], color="0.3", linewidth=1, label="measured")
        ax.plot(steps, run[:, o], label="free run")
        if std is not None:
            ax.fill_between(
                steps, *(run[:, o] + k * std[:, o] for k in (-1.96, 1.96)), alpha=0.25, label="95%"
            )
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, frameon=False)
        panels = [("own past", np.arange(1, most + 1), {name: residuals[:, o]})]
        panels += [
            ("input", np.arange(-most, most + 1), dict(zip(inputs, u[first:].T, strict=True)))
        ] * bool(inputs)
        for column, (title, lags, others) in enumerate(panels):
            ax = figure.add_subplot(grid[2 * o + 1, column], xlabel="lag", ylabel="correlation")
            ax.set_title(
                f"one-step residuals with {'their' if not column else 'the'} {title}", size="medium"
            )
            ax.axhspan(-chance, chance, color="0.9")
            for label, other in others.items():
                ax.plot(lags, _correlations(residuals[:, o], other, lags), ".-", label=label)
            if len(others) > 1:
                ax.legend()
    return figure
