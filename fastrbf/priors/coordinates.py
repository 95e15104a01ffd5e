"""The embedding that periods and categories ask for, and the other priors as they act on it."""

from typing import Any

import numpy as np

from .._inputs.arrays import numeric, points
from .._inputs.options import is_pair
from .._runtime.types import Array
from ..network.embedding import Embedding
from .symmetry import Symmetry, as_symmetry


def symmetry_of_numbers(symmetry: Any, levels: Array) -> Symmetry:
    """The estimators' `symmetry`, for inputs with so many `levels`. "odd" and "even" reverse those
    that have none, and no transform may move a category."""
    group = as_symmetry(symmetry, len(levels))
    if isinstance(symmetry, str):
        return Symmetry(np.diag(np.where(levels, 1.0, -1.0)), group.signs)
    for k in np.flatnonzero(levels) if symmetry is not None else ():
        unit = np.arange(len(levels)) == k
        if (group.transforms[:, k] != unit).any() or (group.transforms[:, :, k] != unit).any():
            raise ValueError(
                f"`symmetry` moves input {k}, which is categorical. Leave that input in place, or "
                "pass it as a number."
            )
    return group


def checked_embedding(period: Any, levels: Array, symmetry: Symmetry) -> Embedding | None:
    """Angles count from the symmetry's origin, so that a mirror only changes the sine's sign."""
    given: Any = [None] * len(levels) if period is None else period
    entries = list(given) if np.ndim(given) else [given]
    periods = numeric([np.nan if entry is None else entry for entry in entries], "period")
    if periods.shape != levels.shape or (periods <= 1e-300).any():
        raise ValueError(
            f"`period` must give each of the {len(levels)} inputs a positive period, or None; got "
            f"{period!r}."
        )
    is_periodic = np.isfinite(periods)
    refuse_on_categories(is_periodic, "period", levels)
    if not (is_periodic.any() or levels.any()):
        return None
    return Embedding(np.where(is_periodic, periods, np.inf), symmetry.origin, levels)


def refuse_on_categories(is_used: Array, name: str, levels: Array) -> None:
    """For a parameter that `is_used` on some inputs, and needs them to be numbers."""
    if len(both := np.flatnonzero(is_used & (levels > 0))):
        raise ValueError(
            f"`{name}` is given for input {both[0]}, which is categorical and so has no order. "
            "Pass that input as a number."
        )


def symmetry_on(embedding: Embedding, symmetry: Symmetry) -> Symmetry:
    """A transform must take each periodic input to one of the same period, reversed or not."""
    inputs, which, size = len(embedding.period), embedding.periodic, len(embedding.owners)
    if symmetry.order == 1:
        return as_symmetry(None, size)
    transforms, cosines = np.tile(np.eye(size), (len(symmetry.transforms), 1, 1)), embedding.cosines
    transforms[:, :inputs, :inputs] = symmetry.transforms
    transforms[:, cosines, cosines] = np.abs(symmetry.transforms[:, which][:, :, which])
    for G in symmetry.transforms:
        for i, k in np.argwhere(G):
            is_kept = np.isclose(abs(G[i, k]), 1) and np.count_nonzero(G[i]) == 1
            if embedding.period[i] != embedding.period[k] or (i in which and not is_kept):
                raise ValueError(
                    f"`period` and `symmetry` contradict each other: a transform mixes inputs {i} "
                    f"and {k}. It may only reverse a periodic input, or swap two of one period."
                )
    is_plain = np.isinf(embedding.period) & (embedding.levels == 0)
    origin = np.pad(symmetry.origin * is_plain, (0, size - inputs))
    return Symmetry(transforms, symmetry.signs, origin)


def boundary_on(embedding: Embedding, boundary: Any) -> Any:
    if not is_pair(boundary):
        return boundary  # None, or something for `checked_boundary` to refuse
    return embedding(points(boundary[0], "boundary[0]", len(embedding.period))), boundary[1]
