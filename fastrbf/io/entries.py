"""A file's named arrays, each checked as it is read."""

import math
from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np

from .._inputs.arrays import doubles
from .._inputs.labels import ColumnLabels
from .._runtime.types import Array
from ..basis.kernels import KERNELS, KernelType

Entries: TypeAlias = dict[str, Any]
Shape: TypeAlias = tuple[int | None, ...]  # None stands for any length


def under(prefix: str, entries: Entries) -> Entries:
    """The entries in a folder of that name. Those that are None are left out."""
    return {f"{prefix}/{name}": value for name, value in entries.items() if value is not None}


class Reader:
    """Hands out each array once. Whatever is wrong with one raises `ValueError`, naming it."""

    def __init__(self, arrays: dict[str, Array], prefix: str = "") -> None:
        self.arrays, self.prefix = arrays, prefix

    def __contains__(self, name: str) -> bool:
        return self.prefix + name in self.arrays

    def __getitem__(self, folder: str) -> "Reader":
        return Reader(self.arrays, f"{self.prefix}{folder}/")

    def require(self, holds: Any, name: str, problem: str = "is out of range") -> None:
        if not np.all(holds):
            raise ValueError(f"its entry {self.prefix + name!r} {problem}")

    def array(self, name: str, kinds: str, shape: Shape | None) -> Array:
        """Of one of these dtype `kinds`, and of this shape if one is given."""
        self.require(name in self, name, "is missing")
        array = self.arrays.pop(self.prefix + name)
        self.require(array.dtype.kind in kinds, name, f"has dtype {array.dtype}")
        if shape is not None:
            pairs = zip(shape, array.shape, strict=False)
            agree = array.ndim == len(shape) and all(n in (None, given) for n, given in pairs)
            self.require(agree, name, f"has shape {array.shape}, where the others imply {shape}")
        return array

    def floats(self, name: str, *shape: int | None, least: float = -math.inf) -> Array:
        """Finite doubles, none below `least`."""
        array = doubles(self.array(name, "f", shape))
        self.require(np.isfinite(array) & (array >= least), name)
        return array

    def positive(self, name: str, *shape: int | None) -> Array:
        return self.floats(name, *shape, least=1e-305)  # so that its reciprocal is finite

    def triangle(self, name: str, size: int) -> Array:
        """An upper triangular matrix that can be solved with."""
        matrix = self.floats(name, size, size)
        self.require(matrix.diagonal() != 0, name, "is singular")
        return np.asfortranarray(matrix)

    def integers(self, name: str, *shape: int | None, least: int = 0, below: int = 2**62) -> Array:
        array = self.array(name, "i", shape).astype(np.intp)
        self.require((array >= least) & (array < below), name)
        return array

    def flag(self, name: str) -> bool:
        return bool(self.array(name, "b", ()))

    def texts(self, name: str, *shape: int | None, among: Collection[str] | None = None) -> Any:
        """A string, or a list of them."""
        array = self.array(name, "U", shape)
        self.require(among is None or set(array.flat) <= set(among), name, "is an unknown name")
        return array.tolist()


def label_entries(labels: ColumnLabels) -> Entries:
    return {"names": labels.names, "axis": labels.axis}


def read_labels(reader: Reader, columns: int) -> ColumnLabels:
    names = tuple(reader.texts("names", columns)) if "names" in reader else None
    return ColumnLabels(names, reader.texts("axis") if "axis" in reader else None)


def read_kernel(reader: Reader) -> KernelType:
    return KERNELS[reader.texts("kernel", among=KERNELS)]
