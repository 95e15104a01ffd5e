"""An estimator that the user chose, fitted one step ahead and perhaps tuned for its runs."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from .._runtime.compiling import require_shapes
from .._runtime.types import Array
from ..estimators.regressor import RBFRegressor, fit_one_network
from ..model.model import Model
from ..model.stack import first_part
from ..priors.monotonic import Monotonic, checked_signs
from .band import Band
from .judging import FOLDS, JUDGED_STEPS, Judge, mean_square
from .networks import Recipe, horizons_for
from .steps import Predictor, Record, Steps, first_times
from .structure import Structure
from .weights import Fit, Terms

# Maps and moved nodes serve one step ahead, and make a run less safe outside the data.
PLAIN: dict[str, Any] = {
    "kernel": "gaussian",
    "linear": True,
    "warp": False,
    "robust": False,
    "refine": False,
}
_FEWEST_REFITTED = 90  # complete steps for a band of another library's estimator, which needs many
_FOREIGN_HORIZON = 200  # each step of its runs is a call from Python


def _predictions(estimator: Any, X: Array) -> Array:
    return np.reshape(estimator.predict(X), (len(X), -1))


def predictor_of(estimator: Any) -> Predictor:
    if type(estimator) is RBFRegressor:
        require_shapes(isinstance(estimator.model_, Model))
        return first_part(estimator.model_).network
    return partial(_predictions, estimator)


def fitted(estimator: Any, steps: Steps) -> Any:
    X, y = steps.rows
    is_ours = type(estimator) is RBFRegressor
    return fit_one_network(estimator, X, y) if is_ours else estimator.fit(X, y)


def _still_monotone(fit: Fit, estimator: RBFRegressor, steps: Steps) -> Fit:
    """With the nearest weights that obey the estimator's `monotonic_cst`."""
    if (signs := checked_signs(estimator.monotonic_cst, fit.network.inputs)) is None:
        return fit
    X, Y = steps.X[steps.complete], steps.Y[steps.complete]
    prior = Monotonic(signs, np.array([X.min(axis=0), X.max(axis=0)]), X, np.ptp(Y, axis=0))
    return replace(
        fit, weights=prior.nearest(fit.terms.nodes, fit.weights, fit.factor, fit.network)
    )


def _without(records: list[Record], times: Array) -> list[Record]:
    """With gaps in the outputs at these times."""
    starts = zip(first_times(records), records, strict=True)
    masks = [np.isin(start + np.arange(len(y)), times)[:, None] for start, (_, y) in starts]
    return [(u, np.where(mask, np.nan, y)) for (u, y), mask in zip(records, masks, strict=True)]


def _retuned(estimator: RBFRegressor, records: list[Record], steps: Steps, tune: bool) -> Band:
    """Keeps the terms and their priors. The weights change only if held-out runs gain by it."""
    model, units, structure = first_part(estimator.model_), steps.units, steps.structure
    terms = Terms(model.terms, units, model.network)
    if len(model.outliers):
        records = _without(records, steps.times[steps.complete[model.outliers]])
        steps = Steps.of(records, structure)
    judge = Judge.of(records, structure)
    if not judge.can_hold_out(few := judge.steps(structure)) or not len(terms):
        return Band.unknown(len(units))
    recipe = Recipe(terms, 1.0, horizons_for(terms, steps) if tune else ())
    untuned, *others = candidates = recipe.candidates(few, judge)
    best = judge.winner(candidates)
    if best.candidate in others:
        recipe = recipe._replace(horizons=recipe.horizons[: candidates.index(best.candidate)])
        fit = _still_monotone(recipe.last_stage(steps), estimator, steps)
        if mean_square(fit.network, steps, units) < mean_square(model.network, steps, units):
            estimator.model_ = replace(model, history=None).with_weights(fit.weights)
            return Band.of(judge.trials(best.refits), units)
    return Band.of(judge.trials([untuned.without(k) for k in range(FOLDS)]), units)


def _foreign_band(estimator: Any, steps: Steps) -> Band:
    if len(steps.complete) < _FEWEST_REFITTED:
        return Band.unknown(steps.Y.shape[1])
    cut = steps.complete[len(steps.complete) * (FOLDS - 1) // FOLDS]
    trial = predictor_of(fitted(clone(estimator), steps[:cut])), steps[cut:].thinned(JUDGED_STEPS)
    return Band.of([trial], steps.units, _FOREIGN_HORIZON)


def with_given_estimator(
    estimator: Any, records: list[Record], structure: Structure, tune: bool
) -> tuple[Any, Band]:
    """A fitted copy, and the band of its runs. None stands for the plain `RBFRegressor`."""
    steps = Steps.of(records, structure)
    plain = RBFRegressor(**PLAIN, **structure.known.options)
    estimator = fitted(plain if estimator is None else clone(estimator), steps)
    if type(estimator) is RBFRegressor:
        return estimator, _retuned(estimator, records, steps, tune)
    return estimator, _foreign_band(estimator, steps)


def updated_copy(estimator: Any, steps: Steps, forgetting: float) -> Any:
    """By the estimator's own `partial_fit`, one step ahead."""
    is_ours = type(estimator) is RBFRegressor
    if not hasattr(estimator, "partial_fit") or not (is_ours or forgetting == 1):
        raise ValueError(
            f"`estimator` is a {type(estimator).__name__}, which cannot be updated"
            f"{' with `forgetting`' * hasattr(estimator, 'partial_fit')}. Use `fit`, or the "
            "default estimator."
        )
    options = {"forgetting": forgetting} if is_ours else {}
    estimator = copy.deepcopy(estimator)
    return estimator.partial_fit(*steps.rows, **options) if len(steps.complete) else estimator
