"""Models as one `.npz` file, without pickle. `docs/saving.md` describes the format."""

import hashlib
import importlib
import json
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from ._runtime.files import replacing
from ._runtime.types import Array

FORMAT_VERSION = 1

# How zipfile, NumPy and json complain of bytes that are not what they should be.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,
    KeyError,
    TypeError,
    ValueError,
)

_PARAMETERS = (
    "spread kernel symmetry boundary boundary_method boundary_tau fit_intercept linear "
    "max_candidates device random_state verbose criterion regularization beta alpha n_terms "
    "max_terms patience"
)
_FITTED = (
    f"{_PARAMETERS} n_features_in_ feature_names_in_? centers_ coef_ intercept_ linear_coef_ "
    "spread_ selection_ _network _error_bars _flat _weights _places _radial"
)
# The format: each type's module and fields, of which those marked ? may be absent. A change to a
# type's name or fields needs a new FORMAT_VERSION, and a migration in `load`.
_MODELS = {
    "RBFRegressor": ("estimators.regressor", _FITTED),
    "RBFClassifier": ("estimators.classifier", f"{_FITTED} classes_"),
    "NARX": (
        "estimators.narx",
        "estimator y_lags u_lags free_run estimator_ max_lag_ _y_lags _u_lags _channels _flat "
        "_middle _reach",
    ),
    "GridInterpolator": (
        "interpolate.grid",
        "relative_spread bounds_error fill_value _nested _axes _ends _weights _layout",
    ),
    "RBFInterpolator": (
        "interpolate.scattered",
        "y d kernel neighbors device _layout _first _system _local _solution",
    ),
    "Selection": (
        "selection.result",
        "indices coef lambdas criterion path lookahead stop_reason factor",
    ),
}
_TYPES = _MODELS | {
    "Symmetry": ("priors.symmetry", "transforms signs origin elements element_signs"),
    "Network": (
        "priors.network",
        "nodes affine middle envelope gain offset transforms signs origin",
    ),
    "Expansion": ("priors.network", "points scale code weights"),
    "ErrorBars": (
        "estimators.error_bars",
        "nodes factor symmetry centers spread code root noise scale far",
    ),
    "PlainNodes": ("priors.nodes", "affine middle centers spread code"),
    "SymmetricNodes": ("priors.symmetry", "inner symmetry"),
    "SmoothNodes": ("priors.boundary", "inner interpolant share"),
    "GeometricNodes": ("priors.boundary", "inner units interpolant share"),
    "Interpolant": ("priors.boundary", "boundary spread code root"),
    "Boundary": ("priors.boundary", "points values"),
    "Axis": ("interpolate.axis", "start step size slack"),
    "ValueLayout": ("interpolate.values", "shape complex"),
    "System": ("interpolate.system", "points smoothing code epsilon powers precision"),
}


def _is_ours(value: Any) -> bool:
    kind = type(value)
    return kind.__name__ in _TYPES and kind.__module__ == f"fastrbf.{_TYPES[kind.__name__][0]}"


def _encode(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    """`value` as JSON. Its arrays go into `arrays`, under their paths from `name`."""
    if _is_ours(value):
        kind = type(value).__name__
        fields = [f.rstrip("?") for f in _TYPES[kind][1].split() if hasattr(value, f.rstrip("?"))]
        encoded = {f: _encode(getattr(value, f), f"{name}.{f}", arrays) for f in fields}
        return {"type": kind, "fields": encoded}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple | range):
        items = [_encode(item, f"{name}.{i}", arrays) for i, item in enumerate(value)]
        return {"tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    if not hasattr(value, "__array__"):
        raise TypeError(
            f"`{name}` is a {type(value).__name__}, which cannot be saved without pickle. Use "
            "fastrbf's own estimators, or pickle the model."
        )
    if (array := np.asarray(value)).dtype.kind == "O":
        return {"objects": _encode(array.tolist(), name, arrays)}
    arrays[name] = array
    return {"array": name}


def _decode(node: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(node, list):
        return [_decode(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return arrays[node["array"]]
    if "objects" in node:
        return np.array(_decode(node["objects"], arrays), dtype=object)
    if "tuple" in node:
        return tuple(_decode(node["tuple"], arrays))
    module, names = _TYPES[node["type"]]
    kind = getattr(importlib.import_module(f"fastrbf.{module}"), node["type"])
    known = [name for name in names.replace("?", "").split() if name in node["fields"]]
    fields = {name: _decode(node["fields"][name], arrays) for name in known}
    if hasattr(kind, "__match_args__"):  # a dataclass or a named tuple
        return kind(**fields)
    instance = kind.__new__(kind)
    vars(instance).update(fields)
    return instance


def _digest(arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted model or an interpolator to exactly `path`.

    The file is replaced in one step, so a failure leaves any old one whole.
    """
    if not _is_ours(model) or type(model).__name__ not in _MODELS:
        raise TypeError(f"`model` must be one of {', '.join(_MODELS)}; got {type(model).__name__}.")
    fields = _MODELS[type(model).__name__][1].split()
    if not all(field.endswith("?") or hasattr(model, field) for field in fields):
        raise ValueError("`model` is not fitted. Call `fit` before `save`.")
    arrays: dict[str, Any] = {"format_version": np.array(FORMAT_VERSION)}
    arrays["fastrbf"] = np.array(json.dumps(_encode(model, "model", arrays)).encode())
    arrays["sha256"] = np.array(_digest(arrays))
    with replacing(Path(path).resolve()) as file:
        np.savez(file, **arrays)
        file.flush()
        os.fsync(file.fileno())


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, in this release or an earlier one."""
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                version = int(archive["format_version"])
                arrays = dict(archive) if version == FORMAT_VERSION else {}
                description = json.loads(archive["fastrbf"].item()) if arrays else None
            if arrays and str(arrays.pop("sha256")) != _digest(arrays):
                raise ValueError("its contents do not match its checksum")
            model = _decode(description, arrays)
        except _DAMAGE as error:
            raise ValueError(
                f"{path} is not a fastrbf model file, or is truncated or damaged ({error}). Save "
                "the model again."
            ) from error
    if version != FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, from a newer release than this one, which reads "
            f"version {FORMAT_VERSION}. Upgrade fastrbf."
        )
    return model
