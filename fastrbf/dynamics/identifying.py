"""From records to a fitted estimator, with its lags and the band of its runs."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from .._runtime.compiling import require_shapes
from ..estimators.regressor import RBFRegressor, fit_one_network
from ..fitting.terms import described
from ..model.model import Model, importances
from ..model.stack import first_part
from ..priors.monotonic import Monotonic, checked_signs
from .band import Band
from .judging import FOLDS, Recipe, judging_horizon, mean_square, verdicts
from .search import JUDGED_STEPS, contest, final_fit, horizons_for, output_units, winner
from .steps import Predictor, Record, Steps
from .structure import Structure
from .weights import Fit, Terms

# Maps and moved nodes serve one step ahead, and make a run less safe outside the data.
_PLAIN: dict[str, Any] = {
    "kernel": "gaussian",
    "linear": True,
    "warp": False,
    "robust": False,
    "refine": False,
}
_FEWEST = 4 * FOLDS  # complete steps, from which some can be held out
_FEWEST_REFITTED = 90  # the same for another library's estimator, which may need many rows
_FOREIGN_HORIZON = 200  # each step of its runs is a call from Python
_MOST_CHOSEN = 120  # nodes that the one-step fit offers to the contest
_RIVAL_LAGS = 2  # sets of lags that go on to the full contest


class Identified(NamedTuple):
    estimator: Any
    structure: Structure
    band: Band


def predictor_of(estimator: Any) -> Predictor:
    if type(estimator) is RBFRegressor:
        require_shapes(isinstance(estimator.model_, Model))
        return first_part(estimator.model_).network
    return lambda X: np.reshape(estimator.predict(X), (len(X), -1))


def _fitted(estimator: Any, steps: Steps) -> Any:
    X, Y = steps.X[steps.complete], steps.Y[steps.complete]
    y = Y[:, 0] if Y.shape[1] == 1 else Y
    is_ours = type(estimator) is RBFRegressor
    return fit_one_network(estimator, X, y) if is_ours else estimator.fit(X, y)


def _rebuilt(model: Model, fit: Fit, steps: Steps) -> Model:
    """With the fit's terms and weights. The error bars keep their process, and are scaled anew."""
    plain, few = fit.terms.nodes.plain, steps[steps.complete[:: 1 + len(steps.complete) // 2000]]
    widths = np.tile(plain.spread, (len(plain.centers), 1)) if len(plain.centers) else None
    nodes = replace(plain, spread=model.terms.plain.spread, widths=widths)
    gaps = (few.X - plain.middle) / plain.spread
    rows = [
        np.square(gaps - (c - plain.middle) / plain.spread).sum(axis=1).argmin()
        for c in plain.centers
    ]
    numbers = np.array(rows, np.intp) * (1 + len(steps.complete) // 2000)
    root, unit = fit.factor / math.sqrt(len(steps)), float(fit.sizes.max())
    error = fit.error / len(steps) * unit * unit
    found = described(nodes, fit.weights, root, error, fit.sizes / unit, "criterion")
    selection = replace(found, indices=numbers, criterion="err")
    bars = replace(model.error_bars, nodes=nodes, factor=fit.factor)
    model = replace(model, terms=nodes, error_bars=bars, selection=selection, order=found.indices)
    model = replace(model, history=None).with_weights(fit.weights)
    errors = np.abs(few.Y - model(few.X))
    ratios = errors / (model.std(few.X) + 1e-50 * errors + 1e-300)  # an exact fit has bars of 0
    bars = replace(bars, scale=bars.scale * (np.quantile(ratios, 0.95, axis=0) / 1.96) ** 2)
    return replace(model, error_bars=bars, importances=importances(model.network, few.X[::8]))


def _still_monotone(fit: Fit, estimator: RBFRegressor, steps: Steps) -> Fit:
    """With the nearest weights that obey the estimator's `monotonic_cst`."""
    if (signs := checked_signs(estimator.monotonic_cst, fit.network.inputs)) is None:
        return fit
    X, Y = steps.X[steps.complete], steps.Y[steps.complete]
    prior = Monotonic(signs, np.array([X.min(axis=0), X.max(axis=0)]), X, np.ptp(Y, axis=0))
    return replace(
        fit, weights=prior.nearest(fit.terms.nodes, fit.weights, fit.factor, fit.network)
    )


def _retuned(estimator: RBFRegressor, steps: Steps, tune: bool) -> Band:
    """Keeps the terms and their priors. The weights change only if held-out runs gain by it."""
    model, units = first_part(estimator.model_), output_units(steps)
    terms = Terms(model.terms, units, model.network)
    if len(model.outliers):
        Y = steps.Y.copy()
        Y[steps.complete[model.outliers]] = np.nan
        steps = replace(steps, Y=Y)
    if len(steps.complete) < _FEWEST or not len(terms):
        return Band.unknown(len(units))
    found = verdicts(
        Recipe(terms, 1.0, horizons_for(terms, steps) if tune else ()), steps.thinned(JUDGED_STEPS)
    )
    best = min(found, key=lambda verdict: verdict.loss)
    if best.recipe.horizons:
        fit = _still_monotone(final_fit(best.recipe, steps), estimator, steps)
        new, old = (
            mean_square(n, steps, judging_horizon(steps), units)
            for n in (fit.network, model.network)
        )
        if new < old:
            estimator.model_ = replace(model, history=None).with_weights(fit.weights)
            return Band.of(best.trials, units)
    return Band.of(found[0].trials, units)


def _foreign_band(estimator: Any, steps: Steps) -> Band:
    if len(steps.complete) < _FEWEST_REFITTED:
        return Band.unknown(steps.Y.shape[1])
    seen, unseen = steps.folds(FOLDS)[-1]
    trial = predictor_of(_fitted(clone(estimator), seen)), unseen.thinned(JUDGED_STEPS)
    return Band.of([trial], output_units(steps), _FOREIGN_HORIZON)


def with_given_estimator(
    estimator: Any, records: list[Record], structure: Structure, tune: bool
) -> Identified:
    """None stands for the plain `RBFRegressor`."""
    steps = Steps.of(records, structure)
    estimator = _fitted(RBFRegressor(**_PLAIN) if estimator is None else clone(estimator), steps)
    is_ours = type(estimator) is RBFRegressor
    band = _retuned(estimator, steps, tune) if is_ours else _foreign_band(estimator, steps)
    return Identified(estimator, structure, band)


def best_simulator(
    records: list[Record], structures: list[Structure], on_candidate: Callable[[], object]
) -> Identified:
    """Among the candidates of `search`, on the first few of `structures`."""
    structures = structures[:_RIVAL_LAGS]
    first, rivals = max(structure.max_lag for structure in structures), []
    if len(Steps.of(records, structures[0], first).complete) < _FEWEST:
        return with_given_estimator(None, records, structures[0], False)
    for structure in structures:
        few = Steps.of(records, structure, first).thinned(JUDGED_STEPS)
        estimator = _fitted(RBFRegressor(**_PLAIN, max_terms=_MOST_CHOSEN), few)
        found = contest(few, estimator.model_.terms.plain, on_candidate)
        rivals.append((min(verdict.loss for verdict in found), found, estimator, structure))
    _, found, estimator, structure = min(rivals, key=lambda rival: rival[0])
    fit, verdict = winner(found, steps := Steps.of(records, structure))
    estimator.model_ = _rebuilt(estimator.model_, fit, steps)
    return Identified(estimator, structure, Band.of(verdict.trials, fit.terms.units))
