"""A sparse approximate inverse of the kernel matrix (Faul, Goodsell and Powell 2005; Vecchia 1988).

Put the points in order from coarse to fine, and let ζᵢ be the weights of the standardised error in
predicting point i from all before it. Then `K⁻¹ = Σ ζᵢ ζᵢᵀ`. The nearest few of those points screen
off the rest, so each ζᵢ is found from them alone.

Heavy `smoothing` defeats the screening, as many far points then know more than a few near ones.
The smooth functions that this leaves out get a second term: the same inverse for cells' means.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import eigh, null_space

from .._runtime.compiling import compiled, require_shapes
from .._runtime.threads import parallel
from .._runtime.types import Array, In1, In2, Narrow2, Out1
from ..basis.centers import Centers, radial_values
from ..summation.tree import DEPTH
from .cardinal import fill_cardinals
from .nearest import Nearest
from .polynomials import Polynomials
from .system import System, monomial_powers

_CELL = 10  # the fewest points to a cell, on average
_COARSEST = 200  # points that are solved together
# By dimension, for kernels with a cusp of power up to 2, of 3, and smoother. More would cost more
# time than the iterations that they save.
_NEIGHBORS = {1: (11, 11, 15), 2: (25, 45, 71), 3: (55, 87, 127)}


@compiled
def _apply(sets: Narrow2, cardinals: In2, residual: In1, out: Out1) -> None:
    for i in range(len(sets)):
        members, weights, even, odd = sets[i], cardinals[i], 0.0, 0.0
        for j in range(np.uintp(len(members) // 2)):
            k = j + j
            even += weights[k] * residual[np.uint32(members[k])]
            odd += weights[k + np.uintp(1)] * residual[np.uint32(members[k + np.uintp(1)])]
        if len(members) % 2:
            even += weights[-1] * residual[members[-1]]
        for j in range(np.uintp(len(members))):
            out[np.uint32(members[j])] += (even + odd) * weights[j]


def _levels(keys: Array, axes: int) -> Array:
    """For each of these sorted keys, the first level on which it leads its cell."""
    differing = np.frexp((keys[1:] ^ keys[:-1]).astype(float))[1]
    return np.append(0, DEPTH[axes] - (differing - 1) // axes).astype(np.int8)


class _Generation(NamedTuple):
    """The points that join those that are `kept` from the next coarser generation."""

    sets: Array
    cardinals: Array
    kept: Array


def _cell_means(system: System, levels: Array) -> tuple[System, Array, Any] | None:
    """The system for the means of cells, the points that lead those, and the matrix that averages.

    None unless the means' noise still exceeds the variance of a second difference across a cell.
    """
    noise, count = system.smoothing, len(levels) // _CELL
    if count < _CELL or not np.median(noise) or system.kernel.least_degree > 1:
        return None
    leads = levels < np.partition(levels, count)[count]
    cell, shares = leads.cumsum() - 1, 1 / (noise / np.median(noise) + 1e-6)
    if cell[-1] < _CELL:
        return None
    shares /= np.bincount(cell, shares)[cell]
    averaging = sparse.csr_array((shares, (cell, np.arange(len(cell)))))
    means = replace(
        system, points=averaging @ system.points, smoothing=averaging @ (shares * noise)
    )
    r = system.epsilon * np.median(np.linalg.norm(system.points - means.points[cell], axis=1))
    variance = abs([6, -8, 2] @ radial_values(system.kernel, r * np.arange(3)))
    return (means, leads, averaging) if np.median(means.smoothing) > variance else None


def _coarsest_inverse(system: System) -> Array:
    """On the weights that the polynomials allow."""
    K = Centers(system.points, system.scale, system.kernel).matrix(system.points)
    rounding = 1e-14 * np.abs(K).max() + 1e-300
    K += np.diag(system.smoothing)
    allowed = null_space(Polynomials(system).monomials(), rcond=1e-8)
    values, vectors = eigh(allowed.T @ K @ allowed)
    factor = allowed @ vectors / np.sqrt(np.maximum(values, rounding))
    return factor @ factor.T


class Preconditioner:
    """For a `system` whose points are in the order of their Morton `keys`."""

    def __init__(self, system: System, keys: Array, advance: Callable[[], object]) -> None:
        axes = system.points.shape[1]
        system = replace(
            system, powers=monomial_powers(axes, system.kernel.least_degree, len(keys))
        )
        levels, rng = _levels(keys, axes), np.random.default_rng(0)
        self.means: tuple[Any, Preconditioner] | None = None
        if found := _cell_means(system, levels):
            self.means = found[2], Preconditioner(found[0], keys[found[1]], advance)
        self.generations: list[_Generation] = []
        while (count := len(levels)) > _COARSEST:
            order = np.argsort(levels + rng.random(count))  # a sweep through a level is worse
            # A generation is whole levels, where that leaves a fair share to the next.
            old = int(np.count_nonzero(levels < levels[order[count // 2]]))
            old = max(old if old > count // 16 else count // 2, _COARSEST)
            is_kept = np.zeros(count, bool)
            is_kept[order[:old]] = True
            new = np.flatnonzero(~is_kept)
            new = new[levels[new].argsort(kind="stable")]
            kept = np.flatnonzero(is_kept)
            self.generations.append(_Generation(*self._cardinals(system, order, new), kept))
            system = replace(system, points=system.points[kept], smoothing=system.smoothing[kept])
            levels = levels[is_kept]
            advance()
        self.coarsest = _coarsest_inverse(system)

    @staticmethod
    def _cardinals(system: System, order: Array, new: Array) -> tuple[Array, Array]:
        """For each `new` point: its neighbours before it in `order`, itself, and their weights."""
        ranks = np.empty(len(order))
        ranks[order] = np.arange(len(order))
        nearest, kernel, axes = Nearest(system.points, ranks), system.kernel, system.points.shape[1]
        wanted = _NEIGHBORS[axes][(kernel.cusp > 2) + (kernel.cusp > 3)]
        sets, cardinals = (
            np.empty((len(new), wanted + 1), np.int32),
            np.empty((len(new), wanted + 1)),
        )

        def work(rows: slice) -> None:
            own = new[rows]
            sets[rows, :-1] = nearest.query(system.points[own], wanted, ranks[own])
            sets[rows, -1] = own
            require_shapes(sets[rows, -2].min() >= 0)
            fill_cardinals(system, sets[rows], cardinals[rows])

        parallel(work, len(new), 1.5 * wanted**2)
        return sets, cardinals

    def __call__(self, residual: Array) -> Array:
        """The weights (n,) that roughly interpolate `residual` (n,)."""
        weights = self._from(0, residual)
        if self.means is not None:
            averaging, inverse = self.means
            weights += averaging.T @ inverse(averaging @ residual)
        return weights

    def _from(self, generation: int, residual: Array) -> Array:
        if generation == len(self.generations):
            return self.coarsest @ residual
        sets, cardinals, kept = self.generations[generation]
        out = np.zeros(len(residual))
        out[kept] = self._from(generation + 1, residual[kept])
        _apply(sets, cardinals, residual, out)
        return out
