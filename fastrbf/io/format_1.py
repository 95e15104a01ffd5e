"""The migration from format 1, which held the attributes of that release's classes.

It turns arrays into arrays, and knows nothing of today's classes. The result is then checked as any
file of format 2 is. Format 1 is frozen, so only changes to format 2 ever touch this file.
"""

import json
from typing import Any

import numpy as np

from .._runtime.types import Array
from .entries import Entries, under

# Format 1 gave these by their places.
_KERNELS = (
    "gaussian",
    "inverse_quadratic",
    "inverse_multiquadric",
    "matern32",
    "matern52",
    "multiquadric",
    "linear",
    "thin_plate_spline",
    "cubic",
    "quintic",
)
_ENDS = ("cubic", "zero", "periodic")
_RBF_PARAMETERS = (
    "spread kernel symmetry boundary boundary_method boundary_tau fit_intercept linear "
    "max_candidates device random_state verbose criterion regularization beta alpha n_terms "
    "max_terms patience"
)
_NARX_PARAMETERS = "estimator y_lags u_lags free_run"


def _value(node: Any, arrays: Entries) -> Any:
    """A node of the JSON tree. An object becomes a dict of its fields, and its `type`."""
    if isinstance(node, list):
        return [_value(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays[node["array"]]
    if "objects" in node:
        return np.array(_value(node["objects"], arrays), object)
    if "tuple" in node:
        return tuple(_value(node["tuple"], arrays))
    fields = {name: _value(item, arrays) for name, item in node["fields"].items()}
    return fields | {"type": node["type"]}


def _named(code: int, names: tuple[str, ...]) -> str:
    return dict(enumerate(names))[code]


def _parameter(value: Any, name: str, arrays: Entries) -> Any:
    """As format 2's JSON has it."""
    if isinstance(value, list | tuple):
        items = [_parameter(item, f"{name}.{i}", arrays) for i, item in enumerate(value)]
        return {"tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, np.ndarray):
        arrays[name] = value.astype(float) if value.dtype == object else value
        return {"array": name}
    if not isinstance(value, dict):
        return value
    if value["type"] == "Symmetry":
        parts = [value["transforms"], value["signs"], value["origin"]]
        return {"symmetry": _parameter(parts, name, arrays)}
    keys = (_NARX_PARAMETERS if value["type"] == "NARX" else _RBF_PARAMETERS).split()
    parameters = {key: _parameter(value[key], f"{name}.{key}", arrays) for key in keys}
    if value["type"] != "NARX":  # a refit gives the kind of model that was saved
        parameters |= {"warp": False, "robust": False, "refine": False}
    return {"estimator": value["type"], "parameters": parameters}


def _parameters(estimator: Entries) -> Entries:
    arrays: Entries = {}
    return under(
        "parameters", {"json": json.dumps(_parameter(estimator, "model", arrays)), **arrays}
    )


def _selection(old: Entries) -> Entries:
    return {name: value for name, value in old.items() if name != "type"}


def _priors(nodes: Entries, network: Entries) -> tuple[Entries, Entries]:
    """Their entries, and the plain nodes inside."""
    entries: Entries = {}
    if nodes["type"] == "SymmetricNodes":
        group, nodes = nodes["symmetry"], nodes["inner"]
        entries |= under("symmetry", {key: group[key] for key in ("transforms", "signs", "origin")})
    if nodes["type"] != "PlainNodes":
        interpolant, smooth = nodes["interpolant"], nodes["type"] == "SmoothNodes"
        boundary = {
            "method": "smooth" if smooth else "geometric",
            "points": interpolant["boundary"]["points"],
            "values": interpolant["boundary"]["values"],
            "kernel": _named(interpolant["code"], _KERNELS),
            "spread": interpolant["spread"],
            "weights": network["offset"]["weights"],
            "root": interpolant["root"] if smooth else None,
            "units": nodes.get("units"),
        }
        entries, nodes = entries | under("boundary", boundary), nodes["inner"]
    return entries, nodes


def _rbf(old: Entries) -> Entries:
    bars = old["_error_bars"]
    priors, plain = _priors(bars["nodes"], old["_network"])
    noise = np.full(len(bars["scale"]), float(bars["noise"]))
    variances = noise * bars["scale"]
    error_bars = {
        **{key: bars[key] for key in ("factor", "root", "scale", "far")},
        "anchors": bars["centers"],
        "kernel": _named(bars["code"], _KERNELS),
        "usual_novelty": 0.0,
        "noise": noise,
        "new_noise": noise,
        "unit": np.ones(len(bars["scale"])),
    }
    entries = {
        "kernel": _named(plain["code"], _KERNELS),
        "spread": plain["spread"],
        "centers": plain["centers"],
        "middle": plain["middle"],
        "affine_terms": plain["affine"],
        "weights": old["_weights"],
        "scalar": old["_flat"],
        "noise": np.sqrt(variances),
        "outliers": np.empty(0, np.intp),
        # Scores of ±1 with normal errors of that variance have this logit for a score of 1.
        "sharpness": 2 / np.clip(np.nan_to_num(variances).mean(), 0.25, 2.0),
        "has_feature_names": "feature_names_in_" in old,
        **priors,
        **under("std", error_bars),
        **under(
            "selection", _selection(old["selection_"]) | {"coef": None, "order": old["_places"]}
        ),
        **_parameters(old),
    }
    if "feature_names_in_" in old:
        entries["inputs/names"] = old["feature_names_in_"].tolist()
    if "classes_" in old:
        entries["classes_are_objects"] = are_objects = old["classes_"].dtype == object
        entries["classes"] = old["classes_"].tolist() if are_objects else old["classes_"]
    return entries


def _narx(old: Entries) -> Entries:
    return {
        "y_lags": np.array(old["_y_lags"], np.intp),
        "u_lags": np.array(old["_u_lags"], np.intp),
        "channels": old["_channels"],
        "scalar": old["_flat"],
        "middle": old["_middle"],
        "reach": old["_reach"],
        **under("estimator", _rbf(old["estimator_"])),
        **_parameters(old),
    }


def _shaped(columns: Array, layout: Entries) -> Array:
    """Values in their own shape and dtype, from real columns."""
    columns = np.ascontiguousarray(columns, float)
    values = columns.view(complex) if layout["complex"] else columns
    return values.reshape(*columns.shape[:-1], *layout["shape"])


def _grid(old: Entries) -> Entries:
    entries = {
        key: [axis[key] for axis in old["_axes"]] for key in ("start", "step", "size", "slack")
    }
    return entries | {
        "ends": [_named(end, _ENDS) for end in old["_ends"]],
        "relative_spread": old["relative_spread"],
        "weights": _shaped(old["_weights"], old["_layout"]),
        "nested": old["_nested"],
        "bounds_error": bool(old["bounds_error"]),
        "fill_value": None if old["fill_value"] is None else float(old["fill_value"]),
    }


def _scattered(old: Entries) -> Entries:
    system = old["_system"]
    return {
        "points": old["y"],
        "values": _shaped(old["d"], old["_layout"]),
        "first_twin": old["_first"],
        "precision": (system["precision"], 2.0**-52),
        "kernel": _named(system["code"], _KERNELS),
        "tol": 1e-6,
        "method": "dense",
        "is_fast": False,
        "epsilon": float(system["epsilon"]),
        "smoothing": system["smoothing"],
        "degree": system["powers"].sum(axis=1).max(initial=-1),
        "device": old["device"],
        "neighbors": old["neighbors"],
        "coefficients": None if old["_local"] else old["_solution"],
    }


_MIGRATIONS = {
    "RBFRegressor": _rbf,
    "RBFClassifier": _rbf,
    "NARX": _narx,
    "GridInterpolator": _grid,
    "RBFInterpolator": _scattered,
    "Selection": _selection,
}


def migrated(arrays: dict[str, Array]) -> dict[str, Array]:
    """The entries of format 2, from those of format 1."""
    old = _value(json.loads(arrays["fastrbf"].item()), arrays)
    entries = _MIGRATIONS[old["type"]](old) | {"kind": old["type"]}
    return {name: np.asarray(value) for name, value in entries.items() if value is not None}
