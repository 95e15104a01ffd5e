"""Operations on whole vectors, for compiled code. The second may be longer than the first."""

from .compiling import inline
from .simd import LANES, WIDE, load, load_wide, splat, splat_wide, store, total
from .types import Array


@inline
def dot(a: Array, b: Array) -> float:
    sums = splat(0.0)
    for i in range(0, len(a), LANES):
        sums += load(a, i) * load(b, i)
    return total(sums)


@inline
def subtract(a: Array, factor: float, b: Array) -> None:
    """`a -= factor * b`."""
    for i in range(0, len(a), LANES):
        store(a, i, load(a, i) - factor * load(b, i))


@inline
def wide_dot(a: Array, b: Array) -> float:
    """`dot`, faster on long vectors."""
    sums = splat_wide(0.0)
    for i in range(0, len(a), WIDE):
        sums += load_wide(a, i) * load_wide(b, i)
    return total(sums)
