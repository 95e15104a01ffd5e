"""The candidate terms of a fit, with its priors built in."""

from dataclasses import dataclass, replace

import numpy as np

from .._runtime.types import Array
from ..basis.centers import Centers, scale_of
from ..basis.kernels import KernelType
from ..data.sample import Sample
from ..gp.posterior import plain_nodes
from ..gp.process import Process
from ..network.network import Network
from ..network.nodes import Nodes
from ..priors.known import Priors


@dataclass(frozen=True, eq=False)
class Dictionary:
    """The `nodes` to choose from, and a typical value of each before the priors cancel any of it,
    as `sizes` (terms,)."""

    nodes: Nodes
    sizes: Array

    @classmethod
    def of(
        cls,
        process: Process,
        kernel: KernelType | None,
        centers: Array,
        priors: Priors,
        sample: Sample,
    ) -> "Dictionary":
        """The affine terms of the `process`, and nodes of its widths at the `centers`. They have
        its kernel, unless another is given."""
        plain = plain_nodes(process, centers)
        plain, sizes = replace(plain, kernel=kernel or plain.kernel), np.ones(len(plain))
        if not plain.kernel.definite:
            few = sample.X[:: 1 + len(sample) // 200]
            values = Centers(few, scale_of(plain.spread), plain.kernel).matrix(few)
            sizes[len(plain.affine) :] = np.sqrt(np.square(values).mean()) or 1.0
        return cls(*priors.wrap(plain, sizes, sample.X, sample.Y))

    @property
    def affine(self) -> int:
        """How many terms are affine."""
        return len(self.nodes.plain.affine)

    @property
    def forced(self) -> int:
        """1 if the first term is a constant, which enters unchosen, and otherwise 0."""
        return int(np.count_nonzero(self.nodes.plain.affine[:, 0]))

    def take(self, which: Array) -> "Dictionary":
        return Dictionary(self.nodes.take(which), self.sizes[which])

    def thinned(self, count: int) -> "Dictionary":
        """With all the affine terms, and about so many of the nodes."""
        terms = len(self.sizes)
        return self.take(np.r_[: self.affine, self.affine : terms : max(terms // count, 1)])

    def baseline(self, weights: Array) -> Network:
        """The known values, and the affine terms with these weights (outputs, affine terms)."""
        return self.nodes.take(np.arange(self.affine)).combine(weights)
