"""The default model: the best simulator among a linear model and networks of several widths."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from .._runtime.types import Array
from ..basis.centers import scale_of
from ..basis.kernels import Gaussian
from ..data.neighbors import covering
from ..data.scales import IGNORED, deviations
from ..network.network import Network
from ..network.nodes import PlainNodes, affine_terms
from .judging import Recipe, Verdict, judging_horizon, mean_square, verdicts
from .steps import WHOLE, Steps
from .weights import Fit, Terms, one_step_fit, radius_of

JUDGED_STEPS = 4500  # of a longer record, on which the candidates compete
HORIZONS = (10, 40, 200, 1000)  # each starts the next near its optimum
_MOST_NODES = 60  # of equal width; their tuning costs their square
_MOST_WEIGHTS = 400  # of a candidate that is tuned; the cost grows as their square
_MOST_WORK = 1e9  # steps times outputs times weights squared, in the last tuning
_STEPS_A_NODE = 8  # so that a fold still has five steps for each
_EQUAL_WIDTHS = (4.0, 2.0, 1.0, 0.5)  # in standard deviations, over √regressors
_INPUT_WIDTH = 1.0  # of nodes that see only the inputs; amid those above
_WIDENINGS = (8.0, 3.0, 1.0)  # of the widths that suit one step ahead
_DAMPINGS = (1.0, 100.0)  # the evidence takes errors for independent, and so damps too little
_DAMPED = (0.95, 0.7)  # pole radii, for a plant that drifts unless a controller holds it
_STRESS, _WILD = 0.5, 30.0  # inputs this much larger; errors of so many standard deviations
_MOST_FITTED = 6  # candidates that are fitted to all the steps
_HELD_OUT_SHARE = 0.632  # in a finalist's loss; see `winner`
_HOPELESS = 0.4  # a held-out loss this far behind is never made up
_PRICE_OF_INSTABILITY = 0.5  # in loss: an unstable model must be 1.6 times better
_PRICE_OF_NODES = 0.1  # in loss: what a network must gain on the linear model
_PRICE_OF_TUNING = 0.02  # and each horizon
_DRIFTING = 0.995  # a pole of the one-step linear model; noise draws an integrator's in this far
_PRICE_OF_DETAIL = 0.03  # for each halving of the widths, since wide nodes extrapolate better


def output_units(steps: Steps) -> Array:
    sizes = deviations(steps.Y[steps.complete])
    return np.where(sizes > 0, sizes, 1.0)


def _terms(steps: Steps, centers: Array, widths: Array) -> Terms:
    X = steps.X[steps.complete]
    affine, middle = affine_terms(deviations(X), True), X.mean(axis=0)
    return Terms(PlainNodes(affine, middle, centers, widths, Gaussian), output_units(steps))


def linear_terms(steps: Steps) -> Terms:
    return _terms(steps, steps.X[:0], np.ones(steps.structure.width))


def equal_terms(steps: Steps, width: float, most: int = _MOST_NODES, ignored: int = 0) -> Terms:
    """Nodes that cover the steps, with one width in each regressor's standard deviations.

    They do not vary with the first `ignored` regressors.
    """
    X = steps.X[steps.complete]
    spread = width * math.sqrt(X.shape[1]) * deviations(X)
    spread[spread == 0] = spread[:ignored] = IGNORED
    count = min(most, len(X) // _STEPS_A_NODE)
    return _terms(steps, X[covering(X, scale_of(spread), count, np.random.default_rng(0))], spread)


def _networks(steps: Steps, chosen: PlainNodes) -> Iterator[tuple[Terms, float]]:
    """Each with its price."""
    for width in _EQUAL_WIDTHS:
        yield equal_terms(steps, width), _PRICE_OF_DETAIL * math.log2(_EQUAL_WIDTHS[0] / width)
    if 0 < (fed := len(steps.structure.feedback)) < steps.structure.width:
        # Nodes that ignore the outputs, as in a Hammerstein model, hold however far those drift.
        yield equal_terms(steps, _INPUT_WIDTH, _MOST_NODES // 2, fed), -_PRICE_OF_NODES / 2
    for factor in _WIDENINGS if len(chosen.centers) else ():
        terms = _terms(steps, chosen.centers, np.minimum(factor * chosen.spread, IGNORED))
        yield terms, _PRICE_OF_DETAIL * math.log2(_WIDENINGS[0] / factor)


def stable_radius(steps: Steps) -> float:
    """A slower decay than this could not be told from none."""
    return 1 - 0.1 / len(steps)


def horizons_for(terms: Terms, steps: Steps) -> tuple[int, ...]:
    if not len(steps.structure.feedback) or len(terms) * len(terms.units) > _MOST_WEIGHTS:
        return ()
    # The first that is longer than the steps stands for the whole run, and is the last.
    count = 1 + np.searchsorted(HORIZONS, min(judging_horizon(steps), len(steps)))
    return tuple(HORIZONS[:count])


def _priced(recipe: Recipe, steps: Steps, price: float) -> list[Verdict]:
    return [
        verdict._replace(loss=verdict.loss + price + _PRICE_OF_TUNING * stage, price=price)
        for stage, verdict in enumerate(verdicts(recipe, steps))
    ]


def contest(steps: Steps, chosen: PlainNodes, on_candidate: Callable[[], object]) -> list[Verdict]:
    """`chosen` are the nodes of a one-step fit."""
    linear = linear_terms(steps)
    horizons = horizons_for(linear, steps)
    found = _priced(Recipe(linear, 1.0, horizons, stable_radius(steps)), steps, 0.0)
    if (radius := radius_of(one_step_fit(linear, steps), steps.structure)) > stable_radius(steps):
        found += _priced(Recipe(linear, 1.0, horizons), steps, _PRICE_OF_INSTABILITY)
    for damped in _DAMPED:
        if radius > damped:
            found += _priced(Recipe(linear, 1.0, horizons, damped), steps, _PRICE_OF_NODES)
    if radius > _DRIFTING:  # the outputs will leave the nodes that were placed among them
        chosen = replace(chosen, centers=chosen.centers[:0])
    for (terms, price), damping in itertools.product(_networks(steps, chosen), _DAMPINGS):
        recipe = Recipe(terms, damping, horizons_for(terms, steps), stable_radius(steps))
        found += _priced(recipe, steps, _PRICE_OF_NODES + price)
        on_candidate()
    return found


def final_fit(recipe: Recipe, steps: Steps) -> Fit:
    """The recipe on all the steps, as far as its stages improve the run of the whole record."""
    outputs = len(units := recipe.terms.units)
    most = max(int(_MOST_WORK / outputs / (outputs * len(recipe.terms)) ** 2), JUDGED_STEPS)
    return min(
        recipe.stages(steps, most),
        key=lambda fit: mean_square(fit.network, steps, judging_horizon(steps), units),
    )


def _is_fragile(network: Network, steps: Steps, units: Array) -> bool:
    """Whether a run swings wildly once the inputs are somewhat larger than any seen."""
    X, fed = steps.X.copy(), len(steps.structure.feedback)
    X[:, fed:] += _STRESS * (X[:, fed:] - X[:, fed:].mean(axis=0))
    return bool((np.abs(replace(steps, X=X).run(network, WHOLE)[1] / units) > _WILD).any())


def _gets_lost(fit: Fit, steps: Steps) -> bool:
    """Whether a run on the same inputs in another order has twice the linear model's error, and the
    outputs' whole variance besides. Nodes that vary with the outputs can make a second attractor,
    which the one run that they were tuned on never met."""
    plain, fed = fit.terms.nodes.plain, len(steps.structure.feedback)
    if not len(plain.centers) or (plain.spread[:fed] == IGNORED).all():
        return False
    spliced, horizon, units = steps.spliced(JUDGED_STEPS), judging_horizon(steps), fit.terms.units
    if (excess := mean_square(fit.network, spliced, horizon, units) - 1) <= 0:
        return False
    terms = linear_terms(steps)
    linear = final_fit(Recipe(terms, 1.0, horizons_for(terms, steps), stable_radius(steps)), steps)
    return excess > 4 * mean_square(linear.network, spliced, horizon, units)


def _finalists(found: list[Verdict], steps: Steps) -> Iterator[Verdict]:
    """From the best. A long record cannot be overfitted by tuning, so there it is done in full."""
    seen = set()
    for verdict in sorted(found, key=lambda verdict: verdict.loss):
        recipe = verdict.recipe
        if len(steps) > 2 * JUDGED_STEPS:
            recipe = recipe._replace(horizons=horizons_for(recipe.terms, steps))
        if recipe not in seen:
            seen.add(recipe)
            yield verdict._replace(recipe=recipe)


def winner(found: list[Verdict], steps: Steps) -> tuple[Fit, Verdict]:
    """Of the best few, once they are fitted to all the steps. None that diverges there can win.

    A held-out loss is too high, as its model lacked a third of the data, and the loss on the steps
    that were fitted is too low. They are mixed as in Efron's (1983) .632 estimator. Steps that the
    contest never saw count for the second.
    """
    best: tuple[float, Fit, Verdict] | None = None
    few, sound = steps.thinned(JUDGED_STEPS), 0
    judged = len(few) / len(steps)
    for verdict in _finalists(found, steps):
        if best is not None and (sound >= _MOST_FITTED or verdict.loss > best[2].loss + _HOPELESS):
            break
        fit = final_fit(verdict.recipe, steps)
        network, units = fit.network, fit.terms.units
        if np.isinf(steps.run(network, WHOLE)[1]).any():
            continue
        own = math.log(mean_square(network, steps, judging_horizon(steps), units)) / 2
        optimism = _HELD_OUT_SHARE * max(verdict.loss - own, 0)
        loss = own + judged * optimism + (1 - judged) * verdict.price
        if _is_fragile(network, few, units) or _gets_lost(fit, few):
            loss += _PRICE_OF_INSTABILITY
        else:
            sound += 1
        if best is None or loss < best[0]:
            best = loss, fit, verdict
    if best is None:  # then a model with no feedback is the last resort
        recipe = Recipe(linear_terms(steps), 1.0, (), 0.0)
        return final_fit(recipe, steps), verdicts(recipe, few)[0]
    return best[1:]
