"""The entries of a `Model`, or of a `Stack` of them."""

import json
import math
from dataclasses import fields, replace
from typing import Any

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.types import Array
from ..model.error_bars import ErrorBars
from ..model.history import History
from ..model.model import Model, importances
from ..model.power import Power
from ..model.profile import Profile
from ..model.stack import Stack
from ..network.bounds import Bounds
from ..network.embedding import Embedding
from ..network.maps import InputMap, OutputMap
from ..network.network import Network
from ..network.nodes import Nodes, PlainNodes
from ..priors.boundary import MAX_POINTS, Boundary, GeometricNodes, Interpolant, SmoothNodes
from ..priors.monotonic import Monotonic
from ..priors.symmetry import SymmetricNodes, Symmetry, as_symmetry, symmetric
from .entries import Entries, Reader, label_entries, read_kernel, read_labels, under
from .selection import read_selection, selection_entries


def _prior_entries(nodes: Nodes, network: Network) -> Entries:
    if isinstance(nodes, SymmetricNodes):
        group = nodes.symmetry
        own: Entries = {
            "transforms": group.transforms,
            "signs": group.signs,
            "origin": group.origin,
        }
        return under("symmetry", own) | _prior_entries(nodes.inner, network)
    if isinstance(nodes, SmoothNodes | GeometricNodes):
        interpolant = nodes.interpolant
        own = {
            "points": interpolant.boundary.points,
            "values": interpolant.boundary.values,
            "kernel": interpolant.kernel.name,
            "spread": interpolant.spread,
            "weights": network.offset.weights,
        }
        if isinstance(nodes, SmoothNodes):
            return under("boundary", own | {"method": "smooth", "root": interpolant.root})
        return under("boundary", own | {"method": "geometric", "units": nodes.units})
    if not isinstance(nodes, PlainNodes):
        raise TypeError(f"The saved format has no entries for {type(nodes).__name__}.")
    return {}


def _field_entries(value: Any) -> Entries:
    return {} if value is None else {part.name: getattr(value, part.name) for part in fields(value)}


def _history_entries(history: History | None, bars: ErrorBars) -> Entries:
    """A triangle is left out if it is that of the error bars."""
    if history is None:
        return {}
    own = {key: value for key, value in _field_entries(history).items() if value is not bars.factor}
    return own | {"monotonic": None} | under("monotonic", _field_entries(history.monotonic))


def model_entries(model: Model | Stack) -> Entries:
    if isinstance(model, Model):
        return _part_entries(model)
    entries = {"owners": model.owners, **under("inputs", label_entries(model.labels))}
    for k, part in enumerate(model.parts):
        entries |= under(f"parts/{k}", _part_entries(part))
    return entries


def _part_entries(model: Model) -> Entries:
    plain, bars = model.terms.plain, model.error_bars
    error_bars = {
        "factor": bars.factor,
        "anchors": bars.power.points,
        "kernel": bars.power.kernel.name,
        **under("profile", _field_entries(bars.profile)),
        **under("usual_weight", _field_entries(bars.usual_weight)),
        "root": bars.power.root,
        "misfit": bars.misfit,
        "least_leverage": bars.least_leverage,
        "lost_leverage": bars.lost_leverage,
        "moved": bars.moved,
        "has_priors": bars.has_priors,
        "usual_novelty": bars.usual_power,
        "noise": bars.noise,
        "new_noise": bars.new_noise,
        "scale": bars.scale,
        "far": bars.far,
        "far_slope": bars.far_slope,
        "unit": bars.unit,
        "drift": bars.drift,
    }
    entries = {
        "kernel": plain.kernel.name,
        "spread": plain.spread,
        "centers": plain.centers,
        "widths": plain.widths,
        "middle": plain.middle,
        "affine_terms": plain.affine,
        "weights": model.weights,
        "scalar": model.scalar,
        "noise": model.noise,
        "outliers": model.outliers,
        "importances": model.importances,
        "extent": model.extent,
        "sharpness": model.sharpness,
        "score": model.score,
        "choices": json.dumps(model.choices),
        **under("input_map", _field_entries(model.network.input_map)),
        **under("output_map", _field_entries(model.network.output_map)),
        **under("circles", _field_entries(model.network.embedding)),
        **under("bounds", _field_entries(model.network.bounds)),
        **_prior_entries(model.terms, model.network),
        **under("std", error_bars),
        **under("history", _history_entries(model.history, bars)),
        **under(
            "selection", selection_entries(model.selection) | {"coef": None, "order": model.order}
        ),
        **under("inputs", label_entries(model.labels)),
    }
    return {name: value for name, value in entries.items() if value is not None}


def _read_symmetry(reader: Reader, inputs: int) -> Symmetry:
    if "transforms" not in reader:
        return as_symmetry(None, inputs)
    transforms = reader.floats("transforms", None, inputs, inputs)
    signs, origin = reader.floats("signs", len(transforms)), reader.floats("origin", inputs)
    return Symmetry(transforms, signs, origin)


def _read_boundary(reader: Reader, plain: PlainNodes, outputs: int, order: int) -> Nodes:
    inputs = len(plain.middle)
    points = reader.floats("points", None, inputs)
    reader.require(0 < len(points) <= MAX_POINTS, "points")
    boundary = Boundary(points, reader.floats("values", len(points), outputs))
    parts = boundary, reader.positive("spread", inputs), read_kernel(reader)
    if reader.texts("method", among=("smooth", "geometric")) == "smooth":
        root = reader.floats("root", len(points), None)
        return SmoothNodes(plain, Interpolant(*parts, root), 1 / order)
    unused = np.empty((len(points), 0))
    return GeometricNodes(
        plain, reader.positive("units", inputs), Interpolant(*parts, unused), 1 / order
    )


def _read_bends(reader: Reader, count: int | None, name: str = "bend") -> Array:
    bend = doubles(reader.array(name, "f", (count,)))
    reader.require(bend > 0, name)  # infinite where there is none
    return bend


def _read_embedding(reader: Reader, coordinates: int) -> Embedding | None:
    if "period" not in reader:
        return None
    period = _read_bends(reader, None, "period")
    levels = np.zeros(len(period), np.intp)  # as in format 2
    if "levels" in reader:
        levels = reader.integers("levels", len(period), below=coordinates)
    reader.require(np.isinf(period) | (levels == 0), "levels", "does not fit the periods")
    embedding = Embedding(period, reader.floats("origin", len(period)), levels)
    reader.require(len(embedding.owners) == coordinates, "period", "does not fit the centres")
    return embedding


def _read_bounds(reader: Reader, outputs: int) -> Bounds | None:
    if "width" not in reader:
        return None
    low, high = (doubles(reader.array(name, "f", (outputs,))) for name in ("low", "high"))
    reader.require(low < high, "low")
    return Bounds(low, high, reader.positive("width", outputs))


def _read_input_map(reader: Reader, axes: int) -> InputMap | None:
    if "anchor" not in reader:
        return None
    turn = reader.floats("turn", None, axes) if "turn" in reader else None
    anchor = reader.floats("anchor", axes if turn is None else len(turn))
    reader.require(len(anchor), "anchor", "is empty")
    return InputMap(anchor, _read_bends(reader, len(anchor)), turn)


def _read_output_map(reader: Reader, outputs: int) -> OutputMap | None:
    if "anchor" not in reader:
        return None
    gain, limit = reader.positive("gain", outputs), reader.floats("limit", outputs, least=0)
    low = reader.floats("low_limit", outputs) if "low_limit" in reader else -limit
    reader.require(low <= 0, "low_limit")
    anchor, bend = reader.floats("anchor", outputs), _read_bends(reader, outputs)
    return OutputMap(anchor, bend, gain, low, limit)


def _read_profile(reader: Reader, axes: int, outputs: int) -> Profile:
    if "outputs" not in reader:
        return Profile.flat()
    which = reader.integers("outputs", None, below=outputs)
    features, knots = (
        reader.integers("features", len(which), below=axes + 1),
        reader.floats("knots", len(which), None),
    )
    reader.require(knots.shape[1], "knots", "is empty")
    return Profile(which, features, knots, reader.floats("logs", *knots.shape))


def _read_error_bars(reader: Reader, terms: Nodes, symmetry: Symmetry, weights: Array) -> ErrorBars:
    (outputs, count), spread = weights.shape, terms.plain.spread
    usual_novelty = float(reader.floats("usual_novelty", least=0))
    reader.require(usual_novelty < 1, "usual_novelty")
    anchors = reader.floats("anchors", None, len(spread))
    is_new = "far_slope" in reader  # format 2 has none
    far_slope = reader.floats("far_slope", outputs, least=0) if is_new else np.zeros(outputs)
    has_priors = reader.flag("has_priors") if "has_priors" in reader else terms is terms.plain
    group = symmetry if has_priors else as_symmetry(None, len(spread))
    return ErrorBars(
        nodes=terms,
        factor=reader.triangle("factor", count),
        symmetry=symmetry,
        power=Power(
            read_kernel(reader), spread, group, anchors, reader.triangle("root", len(anchors))
        ),
        profile=_read_profile(reader["profile"], len(spread), outputs),
        usual_weight=_read_profile(reader["usual_weight"], len(spread), outputs),
        usual_power=usual_novelty,
        noise=reader.floats("noise", outputs, least=0),
        new_noise=reader.floats("new_noise", outputs, least=0),
        # A format 1 model of targets beyond 1e154 has variances that overflowed.
        scale=doubles(reader.array("scale", "f", (outputs,))),
        far=doubles(reader.array("far", "f", (outputs,))),
        moved=reader.floats("moved", outputs, least=0) if is_new else np.zeros(outputs),
        far_slope=far_slope,
        unit=reader.floats("unit", outputs, least=0),
        drift=reader.floats("drift", 2, outputs, least=0) if is_new else np.zeros((2, outputs)),
        has_priors=has_priors,
        misfit=float(reader.floats("misfit", least=0)) if is_new else 0.0,
        least_leverage=float(reader.positive("least_leverage")) if is_new else 1.0,
        lost_leverage=float(reader.positive("lost_leverage")) if is_new else 1.0,
    )


def _read_history(reader: Reader, bars: ErrorBars, inputs: int) -> History | None:
    if "optimum" not in reader:
        return None
    outputs, count, prior, monotonic = len(bars.unit), len(bars.factor), reader["monotonic"], None
    if "signs" in prior:
        signs, rows = prior.floats("signs", inputs), prior.floats("rows", None, inputs)
        prior.require(signs.any() and np.isin(signs, (-1, 0, 1)).all(), "signs")
        prior.require(len(rows), "rows", "is empty")
        box, ranges = prior.floats("box", 2, inputs), prior.floats("ranges", outputs, least=0)
        monotonic = Monotonic(signs, box, rows, ranges)
    factor, first_factor = (
        reader.triangle(key, count) if key in reader else bars.factor
        for key in ("factor", "first_factor")
    )
    recent_inputs = reader.floats("recent_inputs", None, len(bars.power.spread))
    return History(
        factor=factor,
        optimum=reader.floats("optimum", outputs, count),
        anchor=reader.floats("anchor", outputs, count),
        ridge=reader.floats("ridge", count, least=0),
        first_factor=first_factor,
        first_optimum=reader.floats("first_optimum", outputs, count),
        deviations=reader.floats("deviations", outputs, least=0),
        lost_leverage=float(reader.positive("lost_leverage")),
        lasting=float(reader.floats("lasting", least=0)),
        has_constant=reader.flag("has_constant"),
        first_count=float(reader.positive("first_count")),
        count=float(reader.floats("count", least=0)),
        mass=float(reader.floats("mass", least=0)),
        most_misfit=float(reader.positive("most_misfit")),
        ordinary=reader.floats("ordinary", outputs, least=0),
        noise=reader.floats("noise", outputs, least=0),
        slope=reader.positive("slope", outputs),
        recent_inputs=recent_inputs,
        recent_weights=reader.positive("recent_weights", len(recent_inputs)),
        recent_targets=reader.floats("recent_targets", len(recent_inputs), outputs),
        evidence=float(reader.floats("evidence")),
        typical=float(reader.floats("typical", least=math.ulp(0.0))),
        even_below=float(reader.positive("even_below")) if "even_below" in reader else None,
        most_inducing=int(reader.integers("most_inducing")),
        monotonic=monotonic,
    )


def _read_choices(reader: Reader) -> dict[str, Any]:
    choices = json.loads(reader.texts("choices")) if "choices" in reader else {}
    reader.require(isinstance(choices, dict), "choices", "is no JSON object")
    return dict(choices)


def read_model(reader: Reader) -> Model | Stack:
    if "owners" not in reader:
        return _read_part(reader)
    owners = reader.integers("owners", None)
    columns = tuple(np.flatnonzero(owners == k) for k in np.unique(owners))
    reader.require(len(columns) > 0 and owners.max() < len(columns), "owners")
    parts = tuple(_read_part(reader[f"parts/{k}"]) for k in range(len(columns)))
    shapes = [(part.inputs, part.outputs) for part in parts]
    agree = shapes == [(parts[0].inputs, len(own)) for own in columns]
    reader.require(agree, "owners", "does not fit the parts")
    return Stack(parts, columns, read_labels(reader["inputs"], parts[0].inputs))


def _read_part(reader: Reader) -> Model:
    spread = reader.positive("spread", None)
    reader.require(inputs := len(spread), "spread", "is empty")
    plain = PlainNodes(
        affine=reader.floats("affine_terms", None, 1 + inputs),
        middle=reader.floats("middle", inputs),
        centers=reader.floats("centers", None, inputs),
        spread=spread,
        kernel=read_kernel(reader),
    )
    if "widths" in reader:
        plain = replace(plain, widths=reader.positive("widths", *plain.centers.shape))
    weights = reader.floats("weights", None, len(plain.affine) + len(plain.centers))
    (outputs, count), scalar = weights.shape, reader.flag("scalar")
    reader.require(outputs == 1 if scalar else outputs > 0, "weights", "has the wrong outputs")

    symmetry, known = _read_symmetry(reader["symmetry"], inputs), reader["boundary"]
    terms: Nodes = plain
    if "method" in known:
        terms = _read_boundary(known, plain, outputs, symmetry.order)
    terms = symmetric(terms, symmetry)
    network = terms.combine(weights)
    if points := len(network.offset.points):  # these are ill-conditioned, so they are not derived
        offset = replace(network.offset, weights=known.floats("weights", outputs, points))
        network = replace(network, offset=offset)

    input_map = _read_input_map(reader["input_map"], inputs)
    network = replace(
        network, input_map=input_map, output_map=_read_output_map(reader["output_map"], outputs)
    )
    network = replace(
        network,
        embedding=_read_embedding(reader["circles"], network.inputs),
        bounds=_read_bounds(reader["bounds"], outputs),
    )

    order = reader["selection"].integers("order", None, below=count)
    radial = np.sort(order[order >= len(plain.affine)])
    is_whole = np.array_equal(radial, np.arange(len(plain.affine), count))
    reader["selection"].require(is_whole, "order", "does not list each centre once")
    selection = read_selection(reader["selection"], weights.T[order])
    if "importances" in reader:
        shares = reader.floats("importances", network.inputs, least=0)
    else:  # format 1 kept no rows but the centres
        shares = importances(network, plain.centers[:256])
    extent = np.zeros(network.inputs)
    if "extent" in reader:
        extent = reader.floats("extent", network.inputs, least=0)
    bars = _read_error_bars(reader["std"], terms, symmetry, weights)
    return Model(
        terms=terms,
        weights=weights,
        network=network,
        error_bars=bars,
        selection=selection,
        order=order,
        noise=doubles(reader.array("noise", "f", (outputs,))),
        outliers=reader.integers("outliers", None),
        importances=shares,
        sharpness=float(reader.positive("sharpness")),
        score=float(reader.array("score", "f", ())) if "score" in reader else math.nan,
        choices=_read_choices(reader),
        history=_read_history(reader["history"], bars, network.inputs),
        extent=extent,
        labels=read_labels(reader["inputs"], network.inputs),
        scalar=scalar,
    )
