"""What a fit may do: every "auto" and every clash of options, resolved once."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._inputs.arrays import widths
from .._inputs.options import flag, integer, is_auto, number
from .._runtime.types import Array
from .._runtime.warning import warn
from ..basis.kernels import Gaussian, KernelType, kernel_named
from ..cuda import checked_device
from ..data.rows import Drawn
from ..data.scales import deviations
from ..priors.known import Priors
from ..selection.problem import Options

FEWEST_FOR_CODES = 5  # values; among fewer, the range of the rest says too little
_HEAVY = 1e3  # times the median weight; moving nodes solves normal equations, which lose that
FEW_POINTS = 20  # more show by themselves whether they have noise
_MOST_LEVELS = 20  # of a setting; an input with more values is a measurement

# Each switch, and the steps that it allows.
SWITCHES = {
    "warp": {"warp inputs", "warp targets"},
    "robust": {"robust"},
    "refine": {"refine"},
    "linear": {"trend", "linear model"},
}
# The steps that have no switch.
_STEPS = {
    "merge images",
    "merge copies",
    "count repeats",
    "outputs apart",
    "tune widths",
    "rivals",
    "other kernels",
    "even noise",
    "no noise",
    "graded model",
    "boundary layer",
}
_LEVEL_SET = "only the `gradients` vary, as for points and normals of a surface"
_NO_RUNS = "the repeated rows may be copies"
_NOISY_RUNS = "repeated runs gave different targets"
_TINY_CLASSES = "the classes are too small for one row to be predicted from the rest"
_NEED_CROSS_VALIDATION = {
    "tune widths",
    "rivals",
    "warp inputs",
    "warp targets",
    "linear model",
    "boundary layer",
}

# Each fact about a fit, and the steps that it rules out.
RULED_OUT = {
    "`spread` is given": {
        "tune widths",
        "warp inputs",
        "linear model",
        "outputs apart",
        "boundary layer",
    },
    "the `kernel` is fixed": {"other kernels"},
    "`alpha` is a number": {
        "refine",
        "linear model",
        "graded model",
        "outputs apart",
        "even noise",
        "boundary layer",
    },
    "`spread` and `alpha` ask for the papers' algorithm": {"merge images", "merge copies"},
    "`n_terms` is given": {"linear model", "outputs apart"},
    "`gradients` are given": {"graded model"},
    "some rows have `gradients` but no value": {"warp targets", "linear model", "refine"},
    "`noise` is 0": {"merge copies", "refine", "linear model", "no noise", "boundary layer"},
    "`noise` is given": {"warp targets", "linear model", "no noise"},
    "`fit_intercept` is False": {"warp inputs", "warp targets"},
    "`boundary` is given": {"refine"},
    "there is no `boundary` whose kernel is free to narrow": {"boundary layer"},
    "`symmetry` reverses the sign": {"warp targets"},
    "`symmetry` allows no slope": {"trend"},
    "the targets are classes": {"warp targets", "robust", "outputs apart", "no noise"},
    "a row has over 1000 times the median `sample_weight`": {"refine"},
    "the outputs must share one network": {"outputs apart"},
    "there are under 5 distinct rows": {"robust"},
    "there are no more distinct rows than a plane could pass through": {"refine"},
    "the targets are not classes on a few cells": {"count repeats"},
    _NO_RUNS: {"no noise"},
    _NOISY_RUNS: {"no noise"},
    _LEVEL_SET: _NEED_CROSS_VALIDATION,
    _TINY_CLASSES: _NEED_CROSS_VALIDATION | {"refine", "trend"},
}
# Where held-out rows can judge nothing, the kernel is Matérn 3/2, at these multiples of the usual
# widths. Wide, it is nearly the cubic spline, which suits a distance. Narrow, it is nearly the
# nearest neighbour.
_FIXED_WIDTHS = {_LEVEL_SET: 30.0, _TINY_CLASSES: 1 / 3}


@dataclass(frozen=True, eq=False)
class Plan:
    """An estimator's checked parameters. None leaves a choice to the data.

    Attributes
    ----------
    facts : set of str
        Those of `RULED_OUT` that hold.
    switches : dict
        For each of `SWITCHES`, True, False, or None for "auto".
    spread : (inputs,) array or None
        On the coordinates of the priors' embedding, if there is one.
    classes : int
        How many there are, or 0 for regression.
    is_graded : bool
        Whether selection judges each node at its own weighted size, as in `graded.py`.
    """

    facts: set[str]
    switches: dict[str, bool | None]
    spread: Array | None
    kernel: KernelType | None
    noise: float | None
    intercept: bool
    priors: Priors
    options: Options
    max_candidates: int | None
    device: str
    verbose: bool
    classes: int
    is_graded: bool = False

    @cached_property
    def steps(self) -> set[str]:
        """Those that the fit may take. "auto" turns a switch on, except that a given `spread` asks
        for the papers' plain model, and that data with no noise have no outliers."""
        is_on = dict.fromkeys(SWITCHES, self.spread is None)
        is_on["robust"] &= self.noise != 0
        is_on |= {name: value for name, value in self.switches.items() if value is not None}
        allowed = _STEPS.union(*(SWITCHES[name] for name in SWITCHES if is_on[name]))
        return allowed.difference(*(RULED_OUT[fact] for fact in self.facts))

    @property
    def is_level_set(self) -> bool:
        return _LEVEL_SET in self.facts

    @property
    def width_factor(self) -> float | None:
        """The multiple of the usual widths that a process must keep, if there is one."""
        return next((factor for fact, factor in _FIXED_WIDTHS.items() if fact in self.facts), None)

    @property
    def has_constant(self) -> bool:
        """Whether a constant can be added to the model without breaking a prior."""
        is_even = (self.priors.symmetry.signs > 0).all()
        return self.intercept and bool(is_even) and self.priors.known is None

    @property
    def has_offsets(self) -> bool:
        """Whether a classifier's scores may be scaled and shifted to calibrate its
        probabilities."""
        return self.has_constant and self.noise != 0 and self.options.alpha is None

    def of_outputs(self, outputs: Array, drawn: Drawn) -> "Plan":
        """For these outputs of the `drawn` rows alone."""
        facts = self.facts - {_LEVEL_SET, _NOISY_RUNS}
        facts |= _facts_of_targets(drawn, outputs, _NO_RUNS not in facts)
        return replace(self, facts=facts, priors=self.priors.of_outputs(outputs))


def candidate_limit(parameters: dict[str, Any]) -> int | None:
    limit = parameters["max_candidates"]
    return None if is_auto(limit) else integer(limit, "max_candidates", 1)


def _distinct(keys: Array, Y: Array) -> Array:
    """The different rows. Their `keys` are their inputs, or the numbers of their points."""
    return np.unique(np.column_stack([keys, Y]), axis=0)


def _repeats_agree(keys: Array, Y: Array) -> bool:
    return len(_distinct(keys, Y)) == len(np.unique(keys, axis=0))


def _facts_of_targets(rows: Drawn, outputs: Array | slice, has_runs: bool) -> set[str]:
    """Those that may hold for some `outputs` and not for others."""
    valued = rows.valued()
    Y, has_slopes = valued.Y[:, outputs], not np.isnan(rows.gradients[:, outputs]).all()
    holds = {
        _LEVEL_SET: has_slopes and not deviations(Y).any(),
        _NOISY_RUNS: has_runs and not _repeats_agree(valued.X, Y),
    }
    return {fact for fact, is_true in holds.items() if is_true}


def _has_tiny_classes(point: Array, Y: Array) -> bool:
    """Whether most points are in classes of one or two, and no point has two labels."""
    rows = _distinct(point, Y)
    sizes = np.unique(rows[:, 1:], axis=0, return_counts=True)[1]
    return bool(2 * sizes[sizes <= 2].sum() > len(rows) and _repeats_agree(point, Y))


def _revisits_cells(X: Array, counts: Array, priors: Priors) -> bool:
    """Whether distinct points `X`, seen `counts` times, look like many draws from the few that the
    inputs allow. Repeats are then no copies, and new rows will fall on the same points.

    The cells are the combinations of the inputs' levels, and the points must fill half of them.
    Flags of which no row sets two are one-hot, and have no other cells than their own points.
    """
    # A bootstrap sample, or one with a rare class oversampled, has most of its points once.
    # A table that was given twice has them all twice.
    if np.median(counts) < 2 or counts.mean() <= 2:
        return False
    levels = np.array([len(np.unique(column)) for column in X.T])
    is_category = priors.embedding is not None and priors.embedding.levels > 0
    is_one_hot = levels.max() == 2 and (X.min(axis=0) < X).sum(axis=1).max() == 1
    is_filled = is_one_hot or math.prod(levels.tolist()) <= 2 * len(X)
    return bool(is_filled and ((levels <= _MOST_LEVELS) | is_category).all())


def _repeats_a_run(counts: Array) -> bool:
    """Whether one of a few runs was made three times or more. Where many are repeated, as in a
    bootstrap sample, the repeats are copies."""
    return bool(len(counts) <= FEW_POINTS and counts.max() >= 3 and np.mean(counts > 1) <= 0.25)


def _warn_of_idle_switches(plan: Plan) -> None:
    """Those that are True, but whose steps are all ruled out."""
    for name, steps in SWITCHES.items():
        if plan.switches[name] and not steps & plan.steps - {"linear model"}:
            against = [fact for fact in RULED_OUT if fact in plan.facts and RULED_OUT[fact] & steps]
            message = f"`{name}=True` has no effect, as {' and '.join(against)}."
            warn(f"{message} Pass {name}='auto'.")


def _require_fit_for_classes(priors: Priors, classes: int) -> None:
    if classes and priors.limits is not None:
        raise ValueError("`bounds` are for `RBFRegressor`. Probabilities are bounded already.")
    if classes > 2 and priors.monotonic is not None:
        raise ValueError(f"`monotonic_cst` needs two classes, but `y` has {classes}.")
    if classes > 2 and (priors.symmetry.signs < 0).any():
        raise ValueError(
            f"A `symmetry` with sign -1 exchanges two classes, but `y` has {classes}. "
            "Use signs of +1, which keep each class."
        )


def make_plan(
    parameters: dict[str, Any], priors: Priors, rows: Drawn, classes: int, together: bool
) -> Plan:
    """For some of the training `rows`. With `together`, the outputs share one network."""
    drawn, options = rows.valued(), Options.checked(**parameters)
    _require_fit_for_classes(priors, classes)
    spread, symmetry = None, priors.symmetry
    if not is_auto(parameters["spread"]):
        spread = widths(parameters["spread"], drawn.X.shape[1])
        spread = spread if priors.embedding is None else spread[priors.embedding.owners]
    kernel: KernelType | None = None if spread is None else Gaussian
    if not is_auto(parameters["kernel"]):
        kernel = kernel_named(parameters["kernel"])
    noise = number(parameters["noise"], "noise", keyword="auto")
    X, point, counts = np.unique(drawn.X, axis=0, return_inverse=True, return_counts=True)
    point, points, inputs = point.ravel(), len(X), np.count_nonzero(np.ptp(X, axis=0))
    has_cells = _revisits_cells(X, counts, priors)
    # Equal numbers at every point may as well be a table that was copied whole.
    has_runs = (has_cells and bool(np.ptp(counts))) or _repeats_a_run(counts)
    is_free = noise is None and options.alpha is None
    has_tiny_classes = classes and is_free and _has_tiny_classes(point, drawn.Y)
    intercept = flag(parameters["fit_intercept"], "fit_intercept")

    holds = {
        "`spread` is given": spread is not None,
        "the `kernel` is fixed": kernel,
        "`alpha` is a number": options.alpha is not None,
        "`spread` and `alpha` ask for the papers' algorithm": (
            spread is not None and options.alpha is not None
        ),
        "`n_terms` is given": options.n_terms,
        "`gradients` are given": drawn.gradients.size,
        "some rows have `gradients` but no value": len(drawn.X) < len(rows.X),
        "`noise` is 0": noise == 0,
        "`noise` is given": noise,
        "`fit_intercept` is False": not intercept,
        "`boundary` is given": priors.known,
        "there is no `boundary` whose kernel is free to narrow": not (
            priors.known and priors.known.may_narrow
        ),
        "`symmetry` reverses the sign": (symmetry.signs < 0).any(),
        "`symmetry` allows no slope": not symmetry.allows_slope,
        "the targets are classes": classes,
        "a row has over 1000 times the median `sample_weight`": (
            drawn.weights.max() / _HEAVY > np.median(drawn.weights)
        ),
        "the outputs must share one network": together,
        "there are under 5 distinct rows": (  # the first test usually saves a sort
            points < FEWEST_FOR_CODES and len(_distinct(point, drawn.Y)) < FEWEST_FOR_CODES
        ),
        "there are no more distinct rows than a plane could pass through": points <= inputs + 1,
        "the targets are not classes on a few cells": not (classes and has_cells),
        _NO_RUNS: not has_runs,
        _TINY_CLASSES: has_tiny_classes,
    }
    facts = {fact for fact, is_true in holds.items() if is_true}
    plan = Plan(
        facts=facts | _facts_of_targets(rows, slice(None), has_runs),
        switches={
            name: None if is_auto(parameters[name]) else flag(parameters[name], name)
            for name in SWITCHES
        },
        spread=spread,
        kernel=kernel,
        noise=0.0 if has_tiny_classes else noise,
        intercept=intercept,
        priors=priors,
        options=options,
        max_candidates=candidate_limit(parameters),
        device=checked_device(parameters["device"]),
        verbose=flag(parameters["verbose"], "verbose"),
        classes=classes,
    )
    _warn_of_idle_switches(plan)
    return plan
