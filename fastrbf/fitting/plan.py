"""What a fit may do: every "auto" and every clash of options, resolved once."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._inputs.arrays import widths
from .._inputs.options import flag, integer, is_auto, number
from .._runtime.types import Array
from ..basis.kernels import Gaussian, KernelType, kernel_named
from ..cuda import checked_device
from ..data.rows import Drawn
from ..data.scales import IGNORED, input_scales
from ..priors.known import Priors
from ..selection.problem import Options

_HEAVY = 1e3  # times the median weight; moving nodes solves normal equations, which lose that
_FEWEST_MEMBERS = 2.5  # rows in each class, on average, for leave-one-out to judge by

# Each fact about a fit, and the steps that it rules out.
RULED_OUT = {
    "`spread` is given": {"warp inputs", "linear model", "outputs apart"},
    "`alpha` is a number": {
        "refine",
        "linear model",
        "graded model",
        "outputs apart",
        "even noise",
    },
    "`n_terms` is given": {"linear model", "outputs apart"},
    "`gradients` are given": {"graded model"},
    "`noise` is 0": {"refine", "linear model"},
    "`noise` is given": {"warp targets", "linear model"},
    "`fit_intercept` is False": {"warp inputs", "warp targets"},
    "`boundary` is given": {"refine"},
    "`symmetry` reverses the sign": {"warp targets"},
    "`symmetry` allows no slope": {"trend"},
    "the targets are classes": {"warp targets", "robust", "outputs apart"},
    "a row has over 1000 times the median `sample_weight`": {"refine"},
    "the outputs must share one network": {"outputs apart"},
}
# Each switch, and the steps that it allows.
SWITCHES = {
    "warp": {"warp inputs", "warp targets"},
    "robust": {"robust"},
    "refine": {"refine"},
    "linear": {"trend", "linear model"},
}


@dataclass(frozen=True, eq=False)
class Plan:
    """An estimator's checked parameters. None leaves a choice to the data.

    Attributes
    ----------
    steps : set of str
        Those of `RULED_OUT` that the fit may take.
    insisted : set of str
        The switches that were True, and not "auto".
    spread : (inputs,) array or None
        On the priors' circles, if there are any.
    classes : int
        How many there are, or 0 for regression.
    is_graded : bool
        Whether selection judges each node at its own weighted size, as in `graded.py`.
    """

    steps: set[str]
    insisted: set[str]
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

    @property
    def has_constant(self) -> bool:
        """Whether a constant can be added to the model without breaking a prior."""
        is_even = (self.priors.symmetry.signs > 0).all()
        return self.intercept and bool(is_even) and self.priors.known is None

    @property
    def has_offsets(self) -> bool:
        """Whether a classifier's scores may be shifted to calibrate its probabilities."""
        return self.has_constant and self.noise != 0 and self.options.alpha is None


def candidate_limit(parameters: dict[str, Any]) -> int | None:
    limit = parameters["max_candidates"]
    return None if is_auto(limit) else integer(limit, "max_candidates", 1)


def _steps(parameters: dict[str, Any], facts: list[str]) -> set[str]:
    """Warns of any switch that is True, but whose steps are all ruled out."""
    is_plain = not is_auto(parameters["spread"])  # then "auto" means the papers' model
    steps = {"outputs apart", "graded model", "even noise"}
    for name, own in SWITCHES.items():
        if is_auto(value := parameters[name]):
            is_on = not is_plain and not (name == "robust" and parameters["noise"] == 0)
        elif is_on := flag(value, name):
            against = [fact for fact in facts if RULED_OUT[fact] & own]
            if own - {"linear model"} <= set().union(*(RULED_OUT[fact] for fact in against)):
                message = f"`{name}=True` has no effect, as {' and '.join(against)}."
                warnings.warn(f"{message} Pass {name}='auto'.", stacklevel=7)
        steps |= own if is_on else set()
    return steps.difference(*(RULED_OUT[fact] for fact in facts))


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


def _through_every_row(parameters: dict[str, Any], X: Array) -> dict[str, Any]:
    """For classes so small that no row can be predicted from the rest of its own. Held-out rows
    can then choose nothing, so the model interpolates, with a third of the usual widths."""
    scales = input_scales(X)
    usual = np.where(scales > 0, scales * np.sqrt(np.count_nonzero(scales)) / 3, IGNORED)
    fixed = {"spread": usual, "noise": 0.0, "kernel": "matern32"}
    fixed = {name: value for name, value in fixed.items() if is_auto(parameters[name])}
    return parameters | fixed | {"refine": False}


def make_plan(parameters: dict[str, Any], drawn: Drawn, classes: int, together: bool) -> Plan:
    """`drawn` is some of the training rows. With `together`, the outputs share one network."""
    if classes and len(points := np.unique(drawn.X, axis=0)) < _FEWEST_MEMBERS * classes:
        is_consistent = len(np.unique(np.hstack([drawn.X, drawn.Y]), axis=0)) == len(points)
        parameters = _through_every_row(parameters, points) if is_consistent else parameters
    priors, options = Priors.checked(parameters, drawn.X, drawn.Y), Options.checked(**parameters)
    _require_fit_for_classes(priors, classes)
    spread, symmetry = None, priors.symmetry
    if not is_auto(parameters["spread"]):
        spread = widths(parameters["spread"], drawn.X.shape[1])
        spread = spread if priors.circles is None else spread[priors.circles.owners]
    kernel: KernelType | None = None if spread is None else Gaussian
    if not is_auto(parameters["kernel"]):
        kernel = kernel_named(parameters["kernel"])
    noise = number(parameters["noise"], "noise", keyword="auto")
    intercept = flag(parameters["fit_intercept"], "fit_intercept")

    holds = {
        "`spread` is given": spread is not None,
        "`alpha` is a number": options.alpha is not None,
        "`n_terms` is given": options.n_terms,
        "`gradients` are given": drawn.gradients.size,
        "`noise` is 0": noise == 0,
        "`noise` is given": noise,
        "`fit_intercept` is False": not intercept,
        "`boundary` is given": priors.known,
        "`symmetry` reverses the sign": (symmetry.signs < 0).any(),
        "`symmetry` allows no slope": not symmetry.allows_slope,
        "the targets are classes": classes,
        "a row has over 1000 times the median `sample_weight`": (
            drawn.weights.max() / _HEAVY > np.median(drawn.weights)
        ),
        "the outputs must share one network": together,
    }
    return Plan(
        steps=_steps(parameters, [fact for fact in RULED_OUT if holds[fact]]),
        insisted={name for name in SWITCHES if not is_auto(parameters[name]) and parameters[name]},
        spread=spread,
        kernel=kernel,
        noise=noise,
        intercept=intercept,
        priors=priors,
        options=options,
        max_candidates=candidate_limit(parameters),
        device=checked_device(parameters["device"]),
        verbose=flag(parameters["verbose"], "verbose"),
        classes=classes,
    )
