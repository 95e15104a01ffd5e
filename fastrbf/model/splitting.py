"""A model of several outputs, taken apart into models of some of them."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._runtime.types import Array
from ..network.nodes import Nodes
from ..priors.boundary import GeometricNodes, SmoothNodes
from ..priors.symmetry import SymmetricNodes
from .model import Model
from .stack import Stack, as_stack

_OF_BARS = "noise", "new_noise", "scale", "far", "moved", "far_slope", "unit", "drift"
_OF_HISTORY = "deviations", "ordinary", "noise", "slope", "recent_targets"
_WEIGHTS = "optimum", "first_optimum", "anchor"  # of a history; their first axis is the outputs


def _taken(value: Any, outputs: Array, *names: str, **changes: Any) -> Any:
    """With only these `outputs` along the last axis of each of the named fields."""
    return replace(value, **{name: getattr(value, name)[..., outputs] for name in names}, **changes)


def _terms_of(terms: Nodes, outputs: Array) -> Nodes:
    """Only a boundary's values differ between outputs."""
    if isinstance(terms, SymmetricNodes):
        return replace(terms, inner=_terms_of(terms.inner, outputs))
    if isinstance(terms, SmoothNodes | GeometricNodes):
        boundary = terms.interpolant.boundary.of_outputs(outputs)
        return replace(terms, interpolant=replace(terms.interpolant, boundary=boundary))
    return terms


def _model_of(model: Model, outputs: Array) -> Model:
    terms, bars, history = _terms_of(model.terms, outputs), model.error_bars, model.history
    profile, usual_weight = bars.profile.of_outputs(outputs), bars.usual_weight.of_outputs(outputs)
    if history is not None:
        prior = history.monotonic and _taken(history.monotonic, outputs, "ranges")
        rows = {name: getattr(history, name)[outputs] for name in _WEIGHTS}
        history = _taken(history, outputs, *_OF_HISTORY, monotonic=prior, **rows)
    return replace(
        model,
        terms=terms,
        weights=model.weights[outputs],
        network=model.network.of_outputs(outputs),
        error_bars=_taken(
            bars, outputs, *_OF_BARS, nodes=terms, profile=profile, usual_weight=usual_weight
        ),
        selection=replace(model.selection, coef=model.selection.coef[:, outputs]),
        noise=model.noise[outputs],
        history=history,
    )


def split(model: Model | Stack, sets: list[Array]) -> Stack:
    """The same function, with the outputs of each part within one of the `sets`.

    A part that is split gives each of its pieces all of its nodes.
    """
    stack, parts, columns = as_stack(model), [], []
    labels = np.empty(stack.outputs, np.intp)
    for label, outputs in enumerate(sets):
        labels[outputs] = label
    for part, own in zip(stack.parts, stack.columns, strict=True):
        for label in np.unique(labels[own]):
            places = np.flatnonzero(labels[own] == label)
            parts.append(part if len(places) == len(own) else _model_of(part, places))
            columns.append(own[places])
    return replace(stack, parts=tuple(parts), columns=tuple(columns))
