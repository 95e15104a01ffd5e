"""The entries of a `Selection`."""

from dataclasses import fields

from .._inputs.arrays import doubles
from .._runtime.types import Array
from ..selection.problem import CRITERIA
from ..selection.result import Selection
from .entries import Entries, Reader

_STOP_REASONS = ("criterion", "n_terms", "max_terms", "rank", "exact")


def selection_entries(selection: Selection) -> Entries:
    return {part.name: getattr(selection, part.name) for part in fields(selection)}


def read_selection(reader: Reader, coef: Array | None = None) -> Selection:
    """`coef` is given where a model's weights imply it."""
    indices = reader.integers("indices", None if coef is None else len(coef))
    steps = len(indices)
    if coef is None:
        coef = doubles(reader.array("coef", "f", None))
        reader.require(coef.ndim in (1, 2) and len(coef) == steps, "coef", "has the wrong shape")
    # Squares of large targets may have overflowed, so these need not be finite.
    return Selection(
        indices=indices,
        coef=coef,
        lambdas=doubles(reader.array("lambdas", "f", (steps,))),
        criterion=reader.texts("criterion", among=(*CRITERIA, "gcv", "compression")),
        path=doubles(reader.array("path", "f", (steps,))),
        lookahead=doubles(reader.array("lookahead", "f", (None,))),
        stop_reason=reader.texts("stop_reason", among=_STOP_REASONS),
        factor=doubles(reader.array("factor", "f", (steps, steps))),
    )
