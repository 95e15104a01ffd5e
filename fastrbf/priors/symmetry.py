"""Finite symmetry groups, and nodes that have their symmetry."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import connected_components

from .._inputs.arrays import finite
from .._inputs.options import choice, integer
from .._runtime.types import Array
from ..network.network import Network
from ..network.nodes import Columns, WrappedNodes

MAX_ORDER = 1024


def _closure(generators: Array, signs: Array) -> tuple[Array, Array]:
    """Every product of the generators, the identity first, and the sign of each."""
    elements, found = np.eye(generators.shape[1])[None], [1.0]
    done = 0
    while done < len(elements):
        for generator, sign in zip(generators, signs * found[done], strict=True):
            product = generator @ elements[done]
            same = (np.abs(elements - product) <= 1e-11 * (1 + np.abs(product))).all(axis=(1, 2))
            if not same.any():
                elements = np.concatenate([elements, product[None]])
                found.append(sign)
            elif found[same.argmax()] != sign:
                raise ValueError(
                    "`signs` contradict each other: one product of `transforms` gets both +1 and "
                    "-1, so only f = 0 has this symmetry. A transform of odd order needs sign +1."
                )
            if len(elements) > MAX_ORDER or np.abs(product).max() > 1e50:
                raise ValueError(
                    f"`transforms` must generate a finite group of at most {MAX_ORDER} elements. "
                    "Give rotations to full precision, or use `Symmetry.rotation`."
                )
        done += 1
    return elements, np.array(found)


def _axes(inputs: int, *axes: int) -> list[int]:
    integer(inputs, "inputs", 1)
    if max(integer(axis, "axis") for axis in axes) >= inputs or len(set(axes)) < len(axes):
        raise ValueError(f"The axes must be different, and below `inputs` ({inputs}); got {axes}.")
    return list(axes)


class Symmetry:
    """The knowledge that `f(origin + G (x − origin)) = sign · f(x)`.

    `a & b` has both symmetries.

    Parameters
    ----------
    transforms : (generators, inputs, inputs) array, or one matrix
        The matrices G. Their products must form a finite group.
    signs : +1 or -1, for each transform or for all
    origin : (inputs,) array or float, optional
        The point that the transforms leave in place. The default is zero.

    Examples
    --------
    >>> from fastrbf import Symmetry
    >>> (Symmetry.mirror(2, 0) & Symmetry.swap(2, 0, 1)).order  # those of a square
    8
    """

    def __init__(
        self, transforms: ArrayLike, signs: ArrayLike, origin: ArrayLike | None = None
    ) -> None:
        matrices, given = (
            np.array(finite(transforms, "transforms"), ndmin=3),
            finite(signs, "signs"),
        )
        if matrices.ndim != 3 or matrices.shape[1] != matrices.shape[2] or not matrices.size:
            raise ValueError(f"`transforms` must be square matrices; got shape {matrices.shape}.")
        count, inputs = matrices.shape[:2]
        if given.shape not in ((), (count,)) or not np.all(np.abs(given) == 1):
            raise ValueError(f"`signs` must hold +1 or -1 for each of the {count} transforms.")
        point = finite(0.0 if origin is None else origin, "origin")
        if point.shape not in ((), (inputs,)):
            raise ValueError(f"`origin` must have {inputs} coordinates; got shape {point.shape}.")
        if (np.abs(np.abs(np.linalg.det(matrices)) - 1) > 1e-6).any():
            raise ValueError(
                "`transforms` must generate a finite group, so each needs a determinant of 1 or -1."
            )
        self.transforms = np.where(np.abs(matrices) < 1e-15, 0.0, matrices)  # cos(π/2)
        self.signs, self.origin = np.full(count, given), np.full(inputs, point)
        self.elements, self.element_signs = _closure(self.transforms, self.signs)

    @classmethod
    def odd(cls, inputs: int, origin: ArrayLike | None = None) -> "Symmetry":
        """`f(origin − x) = −f(origin + x)`."""
        return cls(-np.eye(integer(inputs, "inputs", 1)), -1, origin)

    @classmethod
    def even(cls, inputs: int, origin: ArrayLike | None = None) -> "Symmetry":
        """`f(origin − x) = f(origin + x)`."""
        return cls(-np.eye(integer(inputs, "inputs", 1)), 1, origin)

    @classmethod
    def mirror(
        cls, inputs: int, axis: int, *, sign: int = 1, origin: ArrayLike | None = None
    ) -> "Symmetry":
        """Reflecting input number `axis`, of `inputs`, multiplies f by `sign`."""
        axes, diagonal = _axes(inputs, axis), np.ones(inputs)
        diagonal[axes] = -1
        return cls(np.diag(diagonal), sign, origin)

    @classmethod
    def swap(
        cls, inputs: int, i: int, j: int, *, sign: int = 1, origin: ArrayLike | None = None
    ) -> "Symmetry":
        """Exchanging inputs `i` and `j`, of `inputs`, multiplies f by `sign`."""
        axes, matrix = _axes(inputs, i, j), np.eye(inputs)
        matrix[axes] = matrix[axes[::-1]]
        return cls(matrix, sign, origin)

    @classmethod
    def rotation(
        cls,
        inputs: int,
        order: int,
        plane: tuple[int, int] = (0, 1),
        *,
        sign: int = 1,
        origin: ArrayLike | None = None,
    ) -> "Symmetry":
        """`1 / order` of a turn in the `plane` of two inputs multiplies f by `sign`."""
        axes, matrix = _axes(inputs, *plane), np.eye(inputs)
        turn = np.exp(2j * np.pi / integer(order, "order", 1))
        matrix[np.ix_(axes, axes)] = [[turn.real, -turn.imag], [turn.imag, turn.real]]
        return cls(matrix, sign, origin)

    def __and__(self, other: "Symmetry") -> "Symmetry":
        if not np.array_equal(self.origin, other.origin):
            raise ValueError("Symmetries combine only with the same inputs and the same `origin`.")
        transforms = np.concatenate([self.transforms, other.transforms])
        return Symmetry(transforms, np.concatenate([self.signs, other.signs]), self.origin)

    def __repr__(self) -> str:
        parts = self.transforms.round(6).tolist(), self.signs.tolist(), self.origin.tolist()
        return "Symmetry({}, signs={}, origin={})".format(*parts)

    @property
    def order(self) -> int:
        """The number of elements in the group."""
        return len(self.elements)

    def image(self, X: Array, element: int) -> Array:
        """The rows of `X` under one element of the group."""
        if element == 0:
            return X
        return np.einsum("ij,nj->ni", self.elements[element], X - self.origin) + self.origin

    def fold_scale(self, X: Array) -> Array:
        """A `scale` for `fold` that gives every input of `X` a say."""
        return 1 / (np.abs(X - self.origin).max(axis=0) + 1e-100)

    def fold(self, X: Array, scale: Array) -> tuple[Array, Array]:
        """One image of each row, the same for a whole orbit, and the sign that it carries."""
        if self.order == 1:
            return X, np.ones(len(X))
        direction = np.sqrt(np.pi + np.arange(len(scale))) * scale  # on no mirror
        pulls = self.elements.transpose(0, 2, 1) @ direction
        best = np.argmax((X - self.origin) @ (pulls - pulls.mean(axis=0)).T, axis=1)
        folded = X.copy()
        for element in np.unique(best):
            folded[best == element] = self.image(X[best == element], element)
        return folded, self.element_signs[best]

    def preserves(self, spread: Array) -> bool:
        """Whether every transform keeps distances that are measured in these widths."""
        scaled = self.transforms * spread / spread[:, None]
        return np.allclose(scaled @ scaled.transpose(0, 2, 1), np.eye(len(spread)))

    def tied_inputs(self) -> Array:
        """A label for each input, shared by those that the group turns into one another."""
        if not self.preserves(np.ones(len(self.origin))):
            return np.arange(len(self.origin))
        return connected_components(self.transforms.any(axis=0), directed=False)[1]


def as_symmetry(symmetry: "str | Symmetry | None", inputs: int) -> Symmetry:
    """The estimators' `symmetry` argument as a group. None is the group of one element."""
    if symmetry is None:
        return Symmetry(np.eye(inputs), 1)
    if not isinstance(symmetry, Symmetry):
        odd = choice(symmetry, "symmetry", ("odd", "even")) == "odd"
        return Symmetry.odd(inputs) if odd else Symmetry.even(inputs)
    if len(symmetry.origin) != inputs:
        raise ValueError(f"`symmetry` is for {len(symmetry.origin)} inputs, but `X` has {inputs}.")
    return symmetry


@dataclass(frozen=True, eq=False)
class SymmetricNodes(WrappedNodes):
    """`Σ sign(G) p(Gx)` over the group, for each inner node p (the paper's eq. 23)."""

    symmetry: Symmetry

    def at(self, X: Array) -> Columns:
        group = self.symmetry
        parts = [
            self.inner.at(group.image(X, g)).times(np.full(len(X), sign))
            for g, sign in enumerate(group.element_signs)
        ]
        return replace(
            parts[0],
            images=tuple(image for part in parts for image in part.images),
            heights=tuple(height for part in parts for height in part.heights),
            right=np.sum([part.right for part in parts], axis=0),
        )

    def slopes(self, X: Array, directions: Array) -> Array:
        group = self.symmetry
        total = self.inner.slopes(X, directions)
        for g in range(1, group.order):
            moved = group.image(X, g), directions @ group.elements[g].T
            total += group.element_signs[g] * self.inner.slopes(*moved)
        return total

    def combine(self, weights: Array) -> Network:
        group = self.symmetry
        inner = self.inner.combine(weights)
        return replace(
            inner, transforms=group.elements, signs=group.element_signs, origin=group.origin
        )
