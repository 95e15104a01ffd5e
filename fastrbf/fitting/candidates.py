"""The candidate terms of a fit, with its priors built in."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from .._inputs.rounding import first_equal
from .._runtime.types import Array
from ..basis.centers import Centers, scale_of
from ..data.sample import Observations, Sample, covering, deviations
from ..gp import Posterior, Process, denoised_rows
from ..network.network import Network
from ..network.nodes import Nodes, PlainNodes
from ..priors.boundary import Boundary
from ..priors.symmetry import Symmetry
from .measured import measured
from .sampling import Data
from .settings import Settings
from .tuning import Tuning

_SHORT_STEP = 0.003  # widths; a longer one is less like a derivative, and a shorter loses digits
_SLOPE_POOL = 1200  # candidates, by default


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
    inputs : (affine terms,) array
        The input behind each affine term, or -1 for the intercept, which enters unchosen.
    owners : (terms,) array
        The process whose widths each node has, or -1 for an affine term.
    """

    nodes: Nodes
    sizes: Array
    numbers: Array
    inputs: Array
    owners: Array

    @property
    def forced(self) -> int:
        return int(np.count_nonzero(self.inputs < 0))

    def baseline(self, weights: Array) -> Network:
        """The known values, and the affine terms with these weights (outputs, affine terms)."""
        return self.nodes.take(np.arange(len(self.inputs))).combine(weights)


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


def _beside_slopes(data: Data, spread: Array, settings: Settings) -> Sample:
    """A point at each row, and one a short step away along each of its slopes. The difference of
    their nodes is nearly a node's derivative, which is what the process would use."""
    seen = measured(data.drawn, data, data.maps)
    steps = seen.directions / spread
    steps /= np.linalg.norm(steps, axis=1, keepdims=True) + 1e-300
    scale, count = scale_of(spread), min(settings.max_candidates or _SLOPE_POOL, len(steps))
    length, rows = _SHORT_STEP, data.sample.X[:: 1 + len(data.sample) // count] / spread
    if count < len(steps) and len(rows) > 1:  # too few for pairs, so they must spread out instead
        length = max(length, min(float(np.median(KDTree(rows).query(rows, 2)[0][:, 1])), 0.5))
    Z = seen.Z + length * steps * spread
    distinct = np.flatnonzero(first_equal(Z) == np.arange(len(Z)))
    which = distinct[covering(Z[distinct], scale, count, settings.rng)]
    return replace(data.sample[np.zeros(len(which), np.intp)], X=Z[which], rows=seen.rows[which])


def dictionary_for(data: Data, tuning: Tuning, settings: Settings) -> Dictionary:
    """The affine terms and, with each process's widths, a node at each point of the sample or at
    some that cover it."""
    sample, processes = data.sample, tuning.processes
    kernel, count = settings.kernel or processes[0].kernel, data.candidates
    count = max(count // len(processes), 1) if data.streamed or count > 2000 else count
    pools = [covering(data.folded.X, scale_of(p.spread), count, settings.rng) for p in processes]
    pool, owners = sample[np.concatenate(pools)], np.repeat(np.arange(len(pools)), count)
    if tuning.slopes is not None:
        pool = _beside_slopes(data, processes[0].spread, settings)
        owners = np.zeros(len(pool), np.intp)
    spreads, has_trend = np.array([p.spread for p in processes]), any(p.trend for p in processes)
    affine, middle, inputs = affine_terms(
        sample.X, settings.symmetry, settings.intercept, has_trend
    )
    widths = spreads[owners] if len(processes) > 1 else None
    nodes: Nodes = PlainNodes(affine, middle, pool.X, spreads.min(axis=0), kernel, widths)
    sizes = np.ones(len(affine) + len(pool))
    if not kernel.definite:
        few = sample.X[:: 1 + len(sample) // 200]
        values = Centers(few, scale_of(nodes.plain.spread), kernel).matrix(few)
        sizes[len(affine) :] = np.sqrt(np.square(values).mean()) or 1.0
    for prior in data.priors:
        nodes, sizes = prior.wrap(nodes, sizes, sample.X, data.targets)
    numbers = np.concatenate([len(data.rows) + inputs, pool.rows])
    return Dictionary(nodes, sizes, numbers, inputs, np.append(np.full(len(inputs), -1), owners))


def weight_penalty(plain: PlainNodes, sizes: Array, process: Process, symmetry: Symmetry) -> Array:
    """`Process.weight_penalty` for these terms."""
    centers = symmetry.fold(plain.centers, scale_of(process.spread))[0]
    return process.weight_penalty(centers, sizes, plain.affine[:, 0] == 0)


def posterior(
    sample: Sample,
    seen: Observations,
    process: Process,
    outputs: Array,
    symmetry: Symmetry,
    known: Boundary | None,
    interpolate: bool = False,
) -> Posterior:
    """`denoised_rows` for some of the outputs."""
    affine, middle, inputs = affine_terms(sample.X, symmetry, True, process.trend > 0)
    affine[inputs >= 0] *= math.sqrt(process.trend)
    plain = PlainNodes(affine, middle, sample.X, process.spread, process.kernel)
    sample, seen = replace(sample, Y=sample.Y[:, outputs]), seen._replace(Y=seen.Y[:, outputs])
    known = known and replace(known, values=known.values[:, outputs])
    return denoised_rows(sample, seen, plain, symmetry, known, process.noise, interpolate)
