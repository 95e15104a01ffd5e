"""The entries of the regressor, the classifier and `NARX`."""

import copy
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from .._inputs.arrays import doubles
from .._inputs.categories import Categories
from ..dynamics.adjusting import Adjustable
from ..dynamics.band import Band
from ..dynamics.information import Information
from ..dynamics.narx import NARX
from ..dynamics.structure import Lags, Structure, is_nested
from ..estimators.base import RBFEstimator
from ..estimators.classifier import RBFClassifier
from ..model.model import Model
from ..model.stack import Stack, first_part
from .blocks import block_entries, read_blocks
from .entries import Entries, Reader, label_entries, read_labels, under
from .model import model_entries, read_model
from .parameters import parameter_entries, unfitted_estimator


def _rbf_entries(estimator: RBFEstimator) -> Entries:
    model = estimator.model_
    # An array has no labels, so labelled parameters are saved in the order of the inputs.
    ordered = copy.copy(estimator).set_params(**estimator.matched_parameters(model.labels))
    entries = parameter_entries(ordered) | model_entries(model)
    entries |= under("categories", {str(k): texts for k, texts in enumerate(estimator.categories_)})
    entries |= under("targets", label_entries(estimator._target_labels))
    entries["has_feature_names"] = hasattr(estimator, "feature_names_in_")
    if isinstance(estimator, RBFClassifier):
        classes = estimator.classes_
        entries["classes_are_objects"] = are_objects = classes.dtype.kind in "OT"
        entries["classes"] = np.array(classes.tolist()) if are_objects else classes
    return entries


def _read_categories(reader: Reader, model: Model | Stack) -> Categories | None:
    embedding = first_part(model).network.embedding
    if embedding is None or not embedding.indicators:
        return None
    counts = enumerate(embedding.levels.tolist())
    return Categories(tuple(np.array(reader.texts(str(k), n)) if n else None for k, n in counts))


def _restore_rbf(estimator: RBFEstimator, reader: Reader) -> None:
    estimator.model_ = model = read_model(reader)
    estimator.n_features_in_ = model.inputs
    estimator._target_labels = read_labels(reader["targets"], model.outputs)
    estimator._categories = _read_categories(reader["categories"], model)
    if reader.flag("has_feature_names"):
        reader.require(model.labels.names is not None, "inputs/names", "is missing")
        estimator.feature_names_in_ = np.array(model.labels.names, object)
    if isinstance(estimator, RBFClassifier):
        reader.require(isinstance(model, Model), "owners", "is only for a regressor")
        classes = reader.array("classes", "biufSUmM", (2 if model.scalar else model.outputs,))
        reader.require(model.scalar or len(classes) > 2, "classes", "has too few")
        estimator.classes_ = (
            classes.astype(object) if reader.flag("classes_are_objects") else classes
        )


def _linear_entries(estimator: Any) -> Entries:
    """Of one of scikit-learn's linear regressors: its public, numeric attributes."""
    entries = parameter_entries(estimator)
    for name, value in vars(estimator).items():
        is_numeric = isinstance(value, np.ndarray | np.generic | float | int)
        if _is_fitted_attribute(name) and is_numeric and np.asarray(value).dtype.kind in "biuf":
            entries[f"attributes/{name}"] = value
    probe = np.random.default_rng(0).normal(size=(3, estimator.n_features_in_))
    coef, intercept = (entries.get(f"attributes/{name}") for name in ("coef_", "intercept_"))
    if coef is None or not np.allclose(estimator.predict(probe), probe @ coef.T + intercept):
        raise TypeError(
            f"A {type(estimator).__name__} does not predict `X @ coef_.T + intercept_`, so it "
            "cannot be saved without pickle. Pickle the model."
        )
    return entries


def _is_fitted_attribute(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _restore_linear(estimator: Any, reader: Reader, inputs: int, outputs: int) -> None:
    reader = reader["attributes"]
    names = [
        key.removeprefix(reader.prefix) for key in reader.arrays if key.startswith(reader.prefix)
    ]
    for name in filter(_is_fitted_attribute, names):
        setattr(estimator, name, reader.array(name, "biuf", None)[()])
    allowed: dict[str, list[tuple[int, ...]]] = {
        "coef_": [(outputs, inputs), *[(inputs,)] * (outputs == 1)],
        "intercept_": [(), (outputs,)],
        "n_features_in_": [()],
    }
    for name, shapes in allowed.items():
        value = vars(estimator).get(name, np.nan)
        reader.require(
            np.shape(value) in shapes and np.isfinite(value).all(), name, "does not fit the lags"
        )
    reader.require(estimator.n_features_in_ == inputs, "n_features_in_")


def _lag_entries(side: str, lags: Any) -> Entries:
    if not is_nested(lags):
        return {f"{side}_lags": np.array(lags, np.intp)}
    every = np.array([lag for own in lags for lag in own], np.intp)
    return {f"{side}_lags": every, f"{side}_lag_counts": list(map(len, lags))}


def _read_lags(reader: Reader, side: str, least: int, channels: int) -> Lags:
    lags = reader.integers(f"{side}_lags", None, least=least, below=2**31)
    if (name := f"{side}_lag_counts") not in reader:
        return lags.tolist()
    counts = reader.integers(name, channels, below=2**31)
    reader.require(counts.sum() == len(lags), name)
    return [own.tolist() for own in np.split(lags, np.cumsum(counts)[:-1])]


def _read_band(reader: Reader, outputs: int) -> Band:
    if "ages" not in reader:
        return Band.unknown(outputs)
    ages = reader.floats("ages", None, least=0)
    reader.require(len(ages), "ages", "is empty")
    stds, score = reader.floats("stds", len(ages), outputs, least=0), float(reader.floats("score"))
    return Band(ages, stds, score)


def _information_entries(information: Information | None) -> Entries:
    if information is None:
        return {}
    entries = {name: getattr(information, name) for name in ("roots", "count", "recent", "pending")}
    for k, factor in enumerate(information.factors):
        own = {"used": information.used[k], "stiffnesses": information.stiffnesses[k]}
        entries |= under(str(k), own | {"factor": factor[:-1, :-1], "pull": factor[:-1, -1]})
    return entries


def _read_information(reader: Reader, model: Model, structure: Structure) -> Information | None:
    if "roots" not in reader:
        return None
    outputs, terms = model.weights.shape
    used = tuple(reader.integers(f"{k}/used", None, below=terms) for k in range(outputs))
    plant, factors, stiffnesses = Adjustable(model, structure, used), [], []
    for k in range(outputs):
        own, size = reader[str(k)], len(plant.values(k))
        rows = np.column_stack([own.triangle("factor", size), own.floats("pull", size)])
        factors.append(np.pad(rows, [(0, 1), (0, 0)]))
        stiffnesses.append(own.positive("stiffnesses", size))
    roots, count = reader.floats("roots", 2, outputs, least=0), float(reader.positive("count"))
    recent = doubles(reader.array("recent", "f", (None, sum(structure.channels))))
    reader.require(~np.isinf(recent), "recent")
    reader.require(not 0 < len(recent) <= structure.max_lag, "recent", "is shorter than the lags")
    pending = int(reader.integers("pending", below=max(len(recent) - structure.max_lag, 0) + 1))
    return Information(used, tuple(factors), tuple(stiffnesses), roots, count, recent, pending)


def _narx_entries(narx: NARX) -> Entries:
    structure, inner = narx.structure_, narx.estimator_
    own = {
        **_lag_entries("y", structure.y_lags),
        **_lag_entries("u", structure.u_lags),
        **under("band", vars(narx.band_) if np.isfinite(narx.band_.score) else {}),
        "channels": structure.channels,
        "scalar": structure.scalar,
        "middle": structure.middle,
        "reach": structure.reach,
        **under("u", {"range": structure.input_range}),
        **under("information", _information_entries(narx._information)),
        **under("u", label_entries(structure.labels[0])),
        **under("y", label_entries(structure.labels[1])),
    }
    for k, block in enumerate(structure.blocks):
        own |= under(f"blocks/{k}", block_entries(block))
    fitted = _rbf_entries(inner) if isinstance(inner, RBFEstimator) else _linear_entries(inner)
    return parameter_entries(narx) | own | under("estimator", fitted)


def _restore_narx(narx: NARX, reader: Reader) -> None:
    inputs, outputs = reader.integers("channels", 2, below=2**31).tolist()
    scalar = reader.flag("scalar")
    reader.require(outputs == 1 if scalar else outputs > 0, "channels")
    narx.structure_ = structure = Structure(
        y_lags=_read_lags(reader, "y", 1, outputs),
        u_lags=_read_lags(reader, "u", 0, inputs),
        channels=(inputs, outputs),
        labels=(read_labels(reader["u"], inputs), read_labels(reader["y"], outputs)),
        scalar=scalar,
        middle=reader.floats("middle", outputs),
        reach=reader.floats("reach", outputs, least=0),
        input_range=reader.floats("u/range", 2, inputs) if "u/range" in reader else None,
        blocks=read_blocks(reader["blocks"], inputs, outputs),
    )
    narx.band_, narx._information = _read_band(reader["band"], outputs), None
    narx.estimator_ = inner = unfitted_estimator(reader["estimator"])
    if isinstance(inner, RBFEstimator):
        _restore_rbf(inner, reader["estimator"])
        shape = inner.model_.inputs, inner.model_.outputs
        agree = isinstance(inner.model_, Model) and shape == (structure.width, outputs)
        reader.require(agree, "estimator/weights", "does not fit the lags")
        narx._information = _read_information(
            reader["information"], first_part(inner.model_), structure
        )
    else:
        reader.require(isinstance(inner, RegressorMixin), "estimator/parameters/json")
        _restore_linear(inner, reader["estimator"], structure.width, outputs)


def estimator_entries(estimator: RBFEstimator | NARX) -> Entries:
    if not hasattr(estimator, "structure_" if isinstance(estimator, NARX) else "model_"):
        raise ValueError("`model` is not fitted. Call `fit` before `save`.")
    return _narx_entries(estimator) if isinstance(estimator, NARX) else _rbf_entries(estimator)


def read_estimator(reader: Reader) -> RBFEstimator | NARX:
    estimator = unfitted_estimator(reader)
    reader.require(isinstance(estimator, RBFEstimator | NARX), "parameters/json")
    if isinstance(estimator, NARX):
        _restore_narx(estimator, reader)
    else:
        _restore_rbf(estimator, reader)
    return estimator
