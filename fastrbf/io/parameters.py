"""An estimator's parameters as JSON, with their arrays beside it. They serve only to refit."""

import inspect
import json
from typing import Any, cast

import numpy as np
from sklearn.base import RegressorMixin

from .._inputs.arrays import numeric
from ..dynamics.narx import NARX
from ..estimators.classifier import RBFClassifier
from ..estimators.regressor import RBFRegressor
from ..priors.symmetry import Symmetry
from .entries import Entries, Reader, under


def _encoded(value: Any, name: str, arrays: Entries) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple | range):
        items = [_encoded(item, f"{name}.{i}", arrays) for i, item in enumerate(value)]
        return {"tuple": items} if isinstance(value, tuple) else items
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    if isinstance(value, Symmetry):
        parts = value.transforms, value.signs, value.origin
        return {"symmetry": _encoded(list(parts), name, arrays)}
    if estimator_class(type(value).__name__) is type(value):
        given = cast(Any, value).get_params(deep=False).items()
        parameters = {key: _encoded(item, f"{name}.{key}", arrays) for key, item in given}
        return {"estimator": type(value).__name__, "parameters": parameters}
    if not hasattr(value, "__array__"):
        raise TypeError(
            f"`{name}` is a {type(value).__name__}, which cannot be saved without pickle. Use "
            "fastrbf's own estimators or scikit-learn's linear regressors, or pickle the model."
        )
    if any(isinstance(item, str) for item in np.asarray(value).flat):  # names or levels
        return _encoded(np.asarray(value).tolist(), name, arrays)
    arrays[name] = numeric(value, name)
    return {"array": name}


def _decoded(node: Any, reader: Reader) -> Any:
    if isinstance(node, list):
        return [_decoded(item, reader) for item in node]
    if not isinstance(node, dict):
        return node
    if "array" in node:
        return reader.array(node["array"], "biuf", None)
    if "tuple" in node:
        return tuple(_decoded(node["tuple"], reader))
    if "symmetry" in node:
        return Symmetry(*_decoded(node["symmetry"], reader))
    kind = estimator_class(node["estimator"])
    reader.require(kind is not None, "json", "names an unknown estimator")
    assert kind is not None
    known = inspect.signature(kind).parameters  # scikit-learn retires parameters
    given = dict(node["parameters"]).items()
    values = {key: _decoded(item, reader) for key, item in given}
    return kind(**{key: value for key, value in values.items() if key in known})


def estimator_class(name: str) -> type | None:
    """The only classes that a file can name."""
    ours = {kind.__name__: kind for kind in (RBFRegressor, RBFClassifier, NARX)}
    if name in ours:
        return ours[name]
    from sklearn import linear_model

    kind = getattr(linear_model, name) if name in linear_model.__all__ else None
    return kind if isinstance(kind, type) and issubclass(kind, RegressorMixin) else None


def parameter_entries(estimator: Any) -> Entries:
    arrays: Entries = {}
    return under("parameters", {"json": json.dumps(_encoded(estimator, "model", arrays)), **arrays})


def unfitted_estimator(reader: Reader) -> Any:
    return _decoded(json.loads(reader["parameters"].texts("json")), reader["parameters"])
