"""Finite symmetry groups, and nodes that have their symmetry."""

import copy
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import connected_components

from .._inputs.arrays import finite
from .._inputs.options import choice, integer
from .._runtime.types import Array
from ..data.sample import Sample
from ..network.maps import InputMap
from ..network.network import Network
from ..network.nodes import Columns, Nodes, WrappedNodes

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


def _conjugates(matrices: Array, turn: Array) -> Array:
    """For each of the `matrices` G, the H that acts on `x @ turn` as G does on x, if there is one.
    It solves `turn Hᵀ = Gᵀ turn`. Entries that are whole numbers but for rounding are made so."""
    sizes = np.abs(turn).max(axis=1, keepdims=True) + 1e-300  # the inputs' units may differ
    H = (np.linalg.pinv(turn / sizes) @ (matrices.mT @ turn / sizes)).mT
    return np.where(np.abs(H - H.round()) < 1e-10, H.round(), H)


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

    @classmethod
    def _trivial(cls, inputs: int) -> "Symmetry":
        """The group of one element. Its identity matrix is a view of one vector, as a wide table
        has no room for the square of its inputs."""
        group, spike = object.__new__(cls), np.arange(1.0 - inputs, inputs) == 0
        identity = np.lib.stride_tricks.sliding_window_view(spike * 1.0, inputs)[None, ::-1]
        group.transforms = group.elements = identity
        group.signs, group.element_signs, group.origin = np.ones(1), np.ones(1), np.zeros(inputs)
        return group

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

    @property
    def allows_slope(self) -> bool:
        """Whether any linear function but zero has the symmetry."""
        return bool(abs(self.element_signs @ np.trace(self.elements, axis1=1, axis2=2)) > 0.5)

    def image(self, X: Array, element: int) -> Array:
        """The rows of `X` under one element of the group."""
        if element == 0:
            return X
        return np.einsum("ij,nj->ni", self.elements[element], X - self.origin) + self.origin

    def fixed_point(self, x: Array) -> Array:
        """The mean of the images of the point `x`, which the group leaves in place."""
        return np.mean([self.image(x[None], g)[0] for g in range(self.order)], axis=0)

    def projected(self, offsets: Array) -> Array:
        """`mean(sign · G x)` for each row x: the linear functions that have the symmetry."""
        if self.order == 1:
            return offsets
        return offsets @ np.tensordot(self.element_signs, self.elements, 1).T / self.order

    def fold_scale(self, X: Array) -> Array:
        """A `scale` for `fold` that gives every input of `X` a say."""
        return 1 / (np.abs(X - self.origin).max(axis=0) + 1e-100)

    def _folding(self, X: Array, scale: Array) -> Array:
        """The element that takes each row to the one image that stands for its orbit."""
        direction = np.sqrt(np.pi + np.arange(len(scale))) * scale  # on no mirror
        pulls = self.elements.transpose(0, 2, 1) @ direction
        return np.argmax((X - self.origin) @ (pulls - pulls.mean(axis=0)).T, axis=1)

    def fold(self, X: Array, scale: Array) -> tuple[Array, Array]:
        """One image of each row, the same for a whole orbit, and the sign that it carries."""
        if self.order == 1:
            return X, np.ones(len(X))
        best, folded = self._folding(X, scale), X.copy()
        for element in np.unique(best):
            folded[best == element] = self.image(X[best == element], element)
        return folded, self.element_signs[best]

    def fold_sample(self, sample: Sample) -> Sample:
        """The same observations, each at the image that `fold` gives."""
        if self.order == 1:
            return sample
        values, slopes, scale = sample.values, sample.slopes, self.fold_scale(sample.X)
        X, signs = self.fold(sample.X, scale)
        values = values._replace(Y=values.Y * signs[values.point, None])
        turns, (at, signs) = (
            self.elements[self._folding(slopes.X, scale)],
            self.fold(slopes.X, scale),
        )
        directions = np.einsum("nij,nj->ni", turns, slopes.directions)
        slopes = slopes._replace(X=at, directions=directions, Y=slopes.Y * signs[:, None])
        return Sample(X, sample.rows, values, slopes)

    def through(self, mapping: InputMap | None, X: Array) -> "Symmetry | None":
        """The same group on the mapped inputs, or None if the map breaks it at the rows `X`."""
        if mapping is None:
            return self
        origin = mapping(self.origin[None])[0]
        if self.order == 1:
            return Symmetry._trivial(len(origin))
        Z, turn = mapping(X), mapping.turn
        turned = self.transforms if turn is None else _conjugates(self.transforms, turn)
        for G, H in zip(self.transforms, turned, strict=True):
            found = mapping((X - self.origin) @ G.T + self.origin) - origin
            if (np.abs(found - (Z - origin) @ H.T) > 1e-9 * np.abs(Z - origin).max(axis=0)).any():
                return None
        moved = copy.copy(self)
        moved.transforms, moved.origin = turned, origin
        moved.elements = self.elements if turn is None else _conjugates(self.elements, turn)
        return moved

    def preserves(self, spread: Array) -> bool:
        """Whether every transform keeps distances that are measured in these widths."""
        if self.order == 1:
            return True
        scaled = self.transforms * spread / spread[:, None]
        return np.allclose(scaled @ scaled.transpose(0, 2, 1), np.eye(len(spread)))

    def tied_inputs(self) -> Array:
        """A label for each input, shared by those that the group turns into one another."""
        if self.order == 1 or not self.preserves(np.ones(len(self.origin))):
            return np.arange(len(self.origin))
        return connected_components(self.transforms.any(axis=0), directed=False)[1]


def as_symmetry(symmetry: "str | Symmetry | None", inputs: int) -> Symmetry:
    """The estimators' `symmetry` argument as a group. None is the group of one element."""
    if symmetry is None:
        return Symmetry._trivial(inputs)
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


def symmetric(nodes: Nodes, symmetry: Symmetry) -> Nodes:
    return SymmetricNodes(nodes, symmetry) if symmetry.order > 1 else nodes
