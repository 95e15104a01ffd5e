"""The candidate terms of a fit, with its priors built in."""

from dataclasses import dataclass

import numpy as np

from .._runtime.types import Array
from ..basis.centers import Centers, scale_of
from ..data.sample import covering, deviations
from ..gp import Process
from ..network.network import Network
from ..network.nodes import Nodes, PlainNodes
from ..priors.symmetry import Symmetry
from .sampling import Data
from .settings import Settings


@dataclass(frozen=True, eq=False)
class Dictionary:
    """The terms to choose from.

    Attributes
    ----------
    nodes : Nodes
    sizes : (terms,) array
        A typical value of each, before the priors cancel any of it.
    numbers : (terms,) array
        What `Selection.indices` calls each.
    level : (outputs, forced) array
        The first weights of the terms that enter unchosen: the intercept, if there is one.
    """

    nodes: Nodes
    sizes: Array
    numbers: Array
    level: Array

    @property
    def forced(self) -> int:
        return int(self.level.shape[1])

    def baseline(self) -> Network:
        """The model before any term is chosen: the mean, and the known values."""
        return self.nodes.take(np.arange(self.forced)).combine(self.level)


def affine_terms(
    X: Array, symmetry: Symmetry, intercept: bool, linear: bool
) -> tuple[Array, Array, Array]:
    """`PlainNodes`' affine terms and middle, and the input behind each (-1 for the intercept)."""
    intercept = intercept and bool((symmetry.element_signs > 0).all())
    middle = symmetry.origin
    if intercept:  # the mean, moved to where the group leaves it in place
        middle = middle + symmetry.elements.mean(axis=0) @ (X.mean(axis=0) - middle)
    inputs = np.flatnonzero(deviations(X) * linear)
    sizes = np.hypot(deviations(X), X.mean(axis=0) - middle)[inputs]
    inputs = np.append(np.full(int(intercept), -1), inputs)
    affine = np.zeros((len(inputs), 1 + len(middle)))
    affine[np.arange(len(inputs)), 1 + inputs] = 1 / np.append(np.ones(int(intercept)), sizes)
    return affine / symmetry.order, middle, inputs


def dictionary_for(data: Data, process: Process, settings: Settings) -> Dictionary:
    """The affine terms, and a node at each point of the sample, or at some that cover it."""
    sample, kernel, scale = data.sample, settings.kernel, scale_of(process.spread)
    pool = sample[covering(data.folded.X, scale, data.candidates, settings.rng)]
    affine, middle, inputs = affine_terms(
        sample.X, settings.symmetry, settings.intercept, settings.linear
    )
    nodes: Nodes = PlainNodes(affine, middle, pool.X, process.spread, kernel)
    sizes = np.ones(len(affine) + len(pool))
    if not kernel.definite:
        few = sample.X[:: 1 + len(sample) // 200]
        values = Centers(few, scale, kernel).matrix(few)
        sizes[len(affine) :] = np.sqrt(np.square(values).mean()) or 1.0
    for prior in data.priors:
        nodes, sizes = prior.wrap(nodes, sizes, sample.X, data.targets)
    level = (sample.level * data.magnitudes)[:, None][:, : int((inputs < 0).sum())]
    return Dictionary(nodes, sizes, np.concatenate([len(data.rows) + inputs, pool.rows]), level)


def weight_penalty(
    dictionary: Dictionary, which: Array, process: Process, symmetry: Symmetry
) -> Array:
    """`Process.weight_penalty` for these terms."""
    plain = dictionary.nodes.plain.take(which)
    centers = symmetry.fold(plain.centers, scale_of(process.spread))[0]
    return process.weight_penalty(centers, dictionary.sizes[which])
