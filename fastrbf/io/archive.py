"""`save` and `load`: one `.npz` file, without pickle."""

import hashlib
import importlib
import os
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .._runtime.files import replacing
from .._runtime.types import Array
from .entries import Entries, Reader
from .format_1 import migrated

FORMAT_VERSION = 3  # it only adds entries to format 2, so one reader serves both

# For each kind of model: the module with its entries, and the functions that write and read them.
# They are imported on demand, as the estimators bring in scikit-learn.
_KINDS = {
    "RBFRegressor": ("estimators", "estimator_entries", "read_estimator"),
    "RBFClassifier": ("estimators", "estimator_entries", "read_estimator"),
    "NARX": ("estimators", "estimator_entries", "read_estimator"),
    "GridInterpolator": ("interpolators", "grid_entries", "read_grid"),
    "RBFInterpolator": ("interpolators", "scattered_entries", "read_scattered"),
    "Selection": ("selection", "selection_entries", "read_selection"),
}

# How zipfile, NumPy and json complain of contents that are not what they should be.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def _functions(kind: str) -> tuple[Callable[[Any], Entries], Callable[[Reader], Any]]:
    name, write, read = _KINDS[kind]
    module = importlib.import_module(f".{name}", __package__)
    return getattr(module, write), getattr(module, read)


def checksum(arrays: dict[str, Array]) -> str:
    """Over the names, dtypes, shapes and contents."""
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a model to one `.npz` file, which every later release opens.

    The file is replaced in one step, so a failure leaves any old one whole.

    Parameters
    ----------
    model : estimator, interpolator or Selection
        A fitted `RBFRegressor`, `RBFClassifier` or `NARX`, either interpolator, or a `Selection`.
    path : path
        Used exactly as given; no suffix is added.

    Examples
    --------
    >>> from fastrbf import GridInterpolator, load, save
    >>> save(GridInterpolator([0, 1, 2], [0, 10, 20]), "ramp.npz")
    >>> print(load("ramp.npz")(1.5).round(6))
    15.0
    """
    kind = type(model).__name__
    if kind not in _KINDS or not type(model).__module__.startswith("fastrbf."):
        raise TypeError(f"`model` must be one of {', '.join(_KINDS)}; got {kind}.")
    entries = {"format_version": FORMAT_VERSION, "kind": kind, **_functions(kind)[0](model)}
    arrays: dict[str, Any] = {name: np.asarray(value) for name, value in entries.items()}
    arrays["sha256"] = np.array(checksum(arrays))
    with replacing(Path(path).resolve()) as file:
        np.savez(file, **arrays)
        file.flush()
        os.fsync(file.fileno())


def _model(arrays: dict[str, Array]) -> Any:
    if str(arrays.pop("sha256")) != checksum(arrays):
        raise ValueError("its contents do not match its checksum")
    version = int(arrays.pop("format_version"))
    reader = Reader(migrated(arrays) if version == 1 else arrays)
    reader.require(version > 0, "format_version")
    kind = reader.texts("kind", among=_KINDS)
    with np.errstate(all="ignore"):
        model = _functions(kind)[1](reader)
    reader.require(type(model).__name__ == kind, "kind", "does not fit the others")
    for name in reader.arrays:
        reader.require(False, name, "does not fit the others")
    return model


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote, in this release or an earlier one.

    No code from the file is run, and every array is checked against the others.

    Parameters
    ----------
    path : path

    Raises
    ------
    ValueError
        If the file is damaged, inconsistent, of another kind, or from a newer release.

    Examples
    --------
    >>> from fastrbf import forward_select, load, save
    >>> save(forward_select([[1, 0], [0, 1], [0, 1]], [0, 2, 2]), "terms.npz")
    >>> load("terms.npz").indices
    array([1])
    """
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                if (version := int(archive["format_version"])) <= FORMAT_VERSION:
                    return _model(dict(archive))
        except _DAMAGE as error:
            raise ValueError(
                f"{path} is not a fastrbf model file, or is truncated or damaged ({error}). Save "
                "the model again."
            ) from error
    raise ValueError(
        f"{path} has format version {version}, from a newer release than this one, which reads "
        f"versions up to {FORMAT_VERSION}. Upgrade fastrbf."
    )
