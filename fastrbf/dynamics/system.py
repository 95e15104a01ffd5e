"""A network together with the lags that it takes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._runtime.types import Array
from ..basis.kernels import Gaussian
from ..data.scales import IGNORED
from ..network.network import Network
from ..network.nodes import PlainNodes
from .structure import Structure


class System(NamedTuple):
    structure: Structure
    network: Network

    @classmethod
    def of(cls, structure: Structure, plain: PlainNodes, affine: Array, weights: Array) -> "System":
        """With what the structure knows of the plant built in.

        `affine` (outputs, 1 + regressors) is the whole linear part, for which `plain` has one term
        each. The `weights` (outputs, centres) are those of its nodes.
        """
        known = structure.known
        network = known.built_into(plain).combine(np.hstack([affine / known.images, weights]))
        return cls(structure, replace(network, bounds=known.bounds))

    @classmethod
    def linear(cls, structure: Structure, affine: Array) -> "System":
        """`affine @ [1, regressors]`."""
        width = structure.width
        none, spread = np.empty((0, width)), np.full(width, IGNORED)
        plain = PlainNodes(np.eye(1 + width), np.zeros(width), none, spread, Gaussian)
        return cls.of(structure, plain, affine, affine[:, :0])
