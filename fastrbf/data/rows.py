"""Training rows wherever they lie: in memory, in a mapped file, or on Dask's workers."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from .._inputs.arrays import finite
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

    `gradients` is (n, outputs, inputs), or (n, outputs, 0) where the user gave none.
    """

    X: Array
    Y: Array
    weights: Array
    gradients: Array
    numbers: Array

    def take(self, which: Array | slice) -> "Drawn":
        return Drawn(*(array[which] for array in self))

    def joined(self, other: "Drawn") -> "Drawn":
        return Drawn(*map(np.concatenate, zip(self, other, strict=True)))


def _drawn(numbers: Array, X: Any, Y: Any, weights: Any, gradients: Any) -> Drawn:
    weights = np.ones(len(X)) if weights is None else _checked_weights(weights)
    gradients = np.empty((*Y.shape, 0)) if gradients is None else gradients
    return Drawn(finite(X, "X"), finite(Y, "y"), weights, gradients, numbers)


def _on_block(leaf: Callable[[Drawn], T], start: int, dropped: Array, *parts: Any) -> T:
    block = _drawn(start + np.arange(len(parts[0])), *parts)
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
        return _drawn(which, *parts), len(which) / total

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
