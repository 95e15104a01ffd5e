"""Training rows wherever they lie: in memory, in a mapped file, or on Dask's workers."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._inputs.arrays import doubles, finite, numeric
from .._inputs.containers import is_dask
from .._runtime.types import Array

T = TypeVar("T")

# One machine and a cluster cut the rows and merge the results alike, so they round alike.
BLOCK_ROWS = 2**14


def _checked_weights(weights: Any) -> Array:
    weights = finite(weights, "sample_weight")
    if (weights < 0).any():
        raise ValueError("`sample_weight` has negative entries. Weights must be zero or more.")
    return weights


class Drawn(NamedTuple):
    """Some rows, checked and in memory, and their numbers.

    `gradients` is (n, outputs, inputs), or (n, outputs, 0) where the user gave none. It and `Y`
    are NaN where they are unknown.
    """

    X: Array
    Y: Array
    weights: Array
    gradients: Array
    numbers: Array

    def take(self, which: Array | slice) -> "Drawn":
        return Drawn(*(array[which] for array in self))

    @property
    def filled(self) -> Array:
        """`Y`, with each output's median in place of its unknown entries."""
        is_unknown = np.isnan(self.Y)
        return (
            np.where(is_unknown, np.nanmedian(self.Y, axis=0), self.Y)
            if is_unknown.any()
            else self.Y
        )

    def is_valued(self, outputs: Array | slice) -> Array:
        """A mask of the rows at which all these outputs are known."""
        return np.asarray(~np.isnan(self.Y[:, outputs]).any(axis=1))

    def valued(self, outputs: Array | slice = slice(None)) -> "Drawn":
        """Only the rows at which all these outputs are known."""
        is_valued = self.is_valued(outputs)
        return self if is_valued.all() else self.take(is_valued)

    def joined(self, other: "Drawn") -> "Drawn":
        return Drawn(*map(np.concatenate, zip(self, other, strict=True)))


def checked_block(numbers: Array, X: Any, Y: Any, weights: Any, gradients: Any) -> Drawn:
    weights = np.ones(len(X)) if weights is None else _checked_weights(weights)
    gradients = np.empty((*Y.shape, 0)) if gradients is None else gradients
    Y = doubles(numeric(Y, "y"))
    if not np.isfinite(Y).all():
        is_empty = np.isnan(Y).all(axis=1) & np.isnan(gradients).all(axis=(1, 2)) & (weights > 0)
        if len(bad := numbers[is_empty | np.isinf(Y).any(axis=1)]):
            raise ValueError(
                f"`y` has NaN, infinite or masked entries in row {bad[0]}. NaN marks an unknown "
                "entry, but the row must have another output or a gradient. Remove the row."
            )
    return Drawn(finite(X, "X"), Y, weights, gradients, numbers)


def _on_block(leaf: Callable[[Drawn], T], start: int, dropped: Array, *parts: Any) -> T:
    block = checked_block(start + np.arange(len(parts[0])), *parts)
    return leaf(block.take((block.weights > 0) & ~np.isin(block.numbers, dropped)))


@dataclass(frozen=True)
class Rows:
    """Inputs (n, d), targets (n, outputs) and optional weights, read a block at a time.

    `gradients` is (n, outputs, d), in memory. `dropped` numbers the rows that `reduce` skips, as
    it does those of no weight.
    """

    X: Any
    Y: Any
    weights: Any = None
    gradients: Array | None = None
    dropped: Array = field(default_factory=lambda: np.empty(0, np.intp))

    def __len__(self) -> int:
        return int(self.X.shape[0])

    @property
    def _arrays(self) -> list[Any]:
        return [self.X, self.Y, self.weights, self.gradients]

    def _at(self, which: Array | slice) -> list[Any]:
        return [None if array is None else array[which] for array in self._arrays]

    def of_outputs(self, outputs: Array) -> "Rows":
        """With only these outputs. A row that knows nothing of them has no weight."""
        Y, gradients = self.Y[:, outputs], self.gradients
        is_known = np.equal(Y, Y).all(axis=1)
        if gradients is not None:
            gradients = gradients[:, outputs]
            is_known = is_known | ~np.isnan(gradients).all(axis=(1, 2))
        weights = is_known * (1.0 if self.weights is None else self.weights)
        return Rows(self.X, Y, weights, gradients, self.dropped)

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Drawn, float]:
        """Up to `count` random rows that have weight, and their share of all those."""
        eligible = None
        if self.weights is not None and not np.all(self.weights):
            eligible = np.asarray(np.flatnonzero(self.weights))
        total = len(self) if eligible is None else len(eligible)
        if not total:
            raise ValueError("`sample_weight` is zero for every row. Some must be positive.")
        which = np.sort(rng.choice(total, count, False)) if total > count else np.arange(total)
        which = which if eligible is None else eligible[which]
        parts: Any = self._at(which)
        if any(map(is_dask, parts)):
            import dask

            parts = dask.compute(*parts)
        return checked_block(which, *parts), len(which) / total

    def reduce(
        self, leaf: Callable[[Drawn], T], merge: Callable[[T, T], T], on_block: Callable[[], object]
    ) -> T:
        """Call `leaf` on each block, and merge the results in a binary tree."""

        def place(i: int) -> tuple[int, Array]:
            return i * BLOCK_ROWS, self.dropped[self.dropped // BLOCK_ROWS == i]

        if not any(map(is_dask, self._arrays)):

            def local(i: int) -> T:
                on_block()
                rows = slice(i * BLOCK_ROWS, (i + 1) * BLOCK_ROWS)
                return _on_block(leaf, *place(i), *self._at(rows))

            return _tree(range(self.blocks), local, merge)

        import dask
        import dask.array as da

        def cut(array: Any) -> Any:
            if array is None:
                return [None] * self.blocks
            return da.asarray(array).rechunk((BLOCK_ROWS, -1, -1)[: array.ndim]).to_delayed().flat

        parts = list(zip(*map(cut, self._arrays), strict=True))
        job = dask.delayed(leaf, pure=False)
        remote = functools.partial(dask.delayed(_on_block), job)
        return _tree(
            range(self.blocks), lambda i: remote(*place(i), *parts[i]), dask.delayed(merge)
        ).compute()

    @property
    def blocks(self) -> int:
        return -(-len(self) // BLOCK_ROWS)


def _tree(blocks: range, leaf: Callable[[int], T], merge: Callable[[T, T], T]) -> T:
    if len(blocks) == 1:
        return leaf(blocks[0])
    half = len(blocks) // 2
    return merge(_tree(blocks[:half], leaf, merge), _tree(blocks[half:], leaf, merge))
