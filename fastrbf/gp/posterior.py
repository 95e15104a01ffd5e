"""A process given its data: exactly, or through inducing points with the rows streamed."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import blas, cho_solve, solve_triangular

from .._inputs.rounding import first_equal
from .._runtime.factorizations import JITTER, quadratic_form, stacked_factor, upper_cholesky
from .._runtime.lapack import solved
from .._runtime.types import Array
from ..basis.centers import Centers, scale_of
from ..basis.kernels import Gaussian
from ..data.neighbors import covering
from ..data.sample import Sample
from ..network.network import Network
from ..network.nodes import Nodes, PlainNodes, affine_terms
from ..priors.symmetry import symmetric
from .covariance import covariance_sides, mirror_jitter, symmetric_covariance
from .iterative import conjugate_gradients
from .process import Observations, Process
from .summary import Source, Summarizer, Summary
from .system import HeldOut, System

_RILEY_STEPS = 30  # they cut the jitter's effect on a noise-free mean about as many times
_SHORT_STEP = 0.003  # widths; a longer one is less like a derivative, and a shorter loses digits
_ROUNDING = 3e-14  # of a column's norm; under a smaller ridge, rounding decides the leverages
_LEAST_ETA = 1e-8  # rounding leaves a leverage no nearer to 1, at a weight of 1
_PASSES_COST = 400  # terms; the usual four or five passes cost as much as a summary of so many
_PIECE = 1024  # points whose leverages are computed at once


@dataclass(frozen=True, eq=False)
class Posterior:
    """Its mean is the `nodes` with these `weights` (outputs, terms).

    `held_out` is for the values at the points that were asked for.
    """

    process: Process
    nodes: Nodes
    weights: Array
    held_out: HeldOut

    @cached_property
    def mean(self) -> Network:
        return self.nodes.combine(self.weights)


def plain_nodes(process: Process, centers: Array) -> PlainNodes:
    """The constant and the trend, where the process has them, and its kernel at the `centers`."""
    space = process.space
    affine = affine_terms(space.scales * (process.trend > 0), space.has_constant)
    kernel = process.kernel or Gaussian  # a linear model has no centres for it to act on
    return PlainNodes(affine / space.symmetry.order, space.middle, centers, process.spread, kernel)


def _weight_deviations(process: Process) -> Array:
    """The prior's, for the weight of each affine term of `plain_nodes`. Those terms lack the factor
    `1 / √dimension` of `Space.standardized`."""
    deviations = process.affine_deviations[:, 0].copy()
    deviations[1:] /= math.sqrt(process.space.dimension)
    return deviations[deviations > 0]


def weight_penalty(process: Process, centers: Array) -> Array:
    """The matrix Λ for which `θᵀΛθ` is the prior's penalty, beside the squared error, on the
    weights θ of `plain_nodes`."""
    deviations, space = _weight_deviations(process), process.space
    at = Observations.at(centers, space)
    K = symmetric_covariance(process.kernel or Gaussian, process.spread, at, at, space.symmetry)
    K.flat[:: len(K) + 1] += mirror_jitter(space.symmetry, JITTER)
    penalty = np.diag(np.append(deviations**-2, np.zeros(len(centers))))
    penalty[len(deviations) :, len(deviations) :] = K
    penalty *= process.noise
    return penalty.T  # in Fortran's order


def level_weights(process: Process, terms: int) -> Array:
    """The weights (outputs, terms) that give the prior mean."""
    return np.outer(process.space.level, np.arange(terms) < process.space.has_constant)


def _without_jitter(system: System) -> Array:
    """The weights for a system with no noise, by Riley's (1955) iteration `a ← C⁻¹(y + jitter a)`.

    The residual is the jitter times the last step. It stops once that no longer falls, or is as
    small as the rounding in a sum of nodes.
    """
    a, step = system.weights, system.weights
    for _ in range(_RILEY_STEPS):
        residual = np.sqrt(np.mean(np.square(system.noise * step)))
        if residual <= np.finfo(float).eps * np.linalg.norm(a):
            break
        before, step = step, solved(system.factor, system.noise * step)
        if np.linalg.norm(step) >= np.linalg.norm(before):
            break
        a = a + step
    return a


def exact_posterior(
    process: Process, sample: Sample, points: Array, rng: np.random.Generator
) -> Posterior:
    """`f(z) = Σ aᵢ k(z, zᵢ)`, with `a = C⁻¹y` and a node at each point. The cost is cubic.

    Nodes cannot be the derivatives that slopes call for, so those are matched by pairs of nodes.
    """
    symmetry, seen = process.space.symmetry, Observations.of(sample, process.space)
    system = System.stable(process, seen)
    a = system.weights
    if process.noise < JITTER:
        a = _without_jitter(system)
    places = sample.values_at(points)
    held_out = HeldOut(*(array[places] for array in system.leave_one_out(sample)))

    if seen.has_slopes and process.kernel is not None:
        centers = inducing_points(process, sample, sample.candidate_count, rng)
        nodes, weights, _ = _sparse_mean(
            process, centers, lambda leaf, _: leaf(sample), sample, 1.0
        )
        return Posterior(process, nodes, weights, held_out)
    sides = covariance_sides(process.spread, symmetry) * (process.kernel is not None)
    centers = np.vstack([sample.X[:0], *(symmetry.image(sample.X, g) for g in range(sides))])
    affine = a @ system.T[process.affine_deviations[:, 0] > 0].T * _weight_deviations(process)
    weights = np.hstack([affine, *(a * sign / sides for sign in symmetry.element_signs[:sides])])
    nodes = symmetric(plain_nodes(process, centers), process.space.symmetry)
    weights = weights * process.space.units[:, None] + level_weights(process, len(nodes.plain))
    return Posterior(process, nodes, weights, held_out)


def inducing_points(
    process: Process,
    sample: Sample,
    count: int,
    rng: np.random.Generator,
    importance: Array | None = None,
) -> Array:
    """At most `count` centres that cover the sample, the more densely where a point's `importance`
    is large.

    Each slope offers one more, a short step along it. The difference of two such nodes is nearly a
    node's derivative.
    """
    slopes, spread, scale = sample.slopes, process.spread, scale_of(process.spread)
    steps = slopes.directions / spread
    steps *= _SHORT_STEP / (np.linalg.norm(steps, axis=1, keepdims=True) + 1e-300)
    centers = np.vstack([sample.locations, slopes.X + steps * spread])
    importance = np.ones(len(sample)) if importance is None else importance
    importance = np.append(sample.at_locations(importance), importance[slopes.point])
    if len(steps):
        distinct = first_equal(centers) == np.arange(len(centers))
        centers, importance = centers[distinct], importance[distinct]
    folded = process.space.symmetry.fold(centers, scale)[0]
    return centers[covering(folded, scale, count, rng, importance)]


def power(process: Process, centers: Array, X: Array) -> float:
    """The squared power function `1 − kᵀ K⁻¹ k`, as a mean over the rows `X`: the share of the
    kernel's variance there that nodes at the `centers` cannot express. Rounding's share is left
    out. Under a symmetry, the distances between folded points are near enough for this."""
    fold, scale = process.space.symmetry.fold, scale_of(process.spread)
    centers, X = fold(centers, scale)[0], fold(X, scale)[0]
    kernel = process.kernel or Gaussian
    root = upper_cholesky(Centers(centers, scale, kernel).matrix(centers).T)  # Fortran's order
    explained = quadratic_form(root, Centers(centers, scale, kernel).matrix(X).T)
    return float(1 - explained.mean() - 10 * JITTER)


def penalized_solution(summary: Summary, penalty: Array) -> tuple[Array, Array]:
    """The weights (terms, outputs) of least squares with the matrix `penalty`, and the root of
    their precision."""
    terms = len(penalty)
    if summary.is_gram:
        root = upper_cholesky(summary.matrix[:terms, :terms] + penalty)
        return cho_solve((root, False), summary.matrix[:terms, terms:], check_finite=False), root
    padded = np.zeros(summary.matrix.shape, order="F")
    triangle = summary.triangle
    ridge = np.square(_ROUNDING * triangle[:, :terms]).sum(axis=0)
    padded[:terms, :terms] = upper_cholesky(penalty + np.diag(ridge))
    R = stacked_factor(triangle, padded)
    root = np.asfortranarray(R[:terms, :terms])
    return solve_triangular(root, R[:terms, terms:], check_finite=False), root


def _sparse_mean(
    process: Process, centers: Array, source: Source, sample: Sample, share: float
) -> tuple[Nodes, Array, Array]:
    """The nodes, their weights, and the root of the weights' precision over the noise's.

    The random `sample` is a `share` of the `source`'s rows.
    """
    nodes = symmetric(plain_nodes(process, centers), process.space.symmetry)
    terms, level = len(nodes.plain), level_weights(process, len(nodes.plain))
    if not terms:
        return nodes, level, np.empty((0, 0))
    baseline = nodes.take(np.arange(1)).combine(level[:, :1])
    units, penalty, theta = process.space.units, weight_penalty(process, centers), None
    summarizer = Summarizer(nodes, baseline, units, process.slope_weight, process.noise)
    is_cheaper = terms * (1 - share) > _PASSES_COST and not len(sample.slopes.Y)
    if is_cheaper and summarizer.suits_gram(sample):
        own = summarizer(sample)
        start, root = penalized_solution(own._replace(matrix=own.matrix / share), penalty)
        theta = conjugate_gradients(summarizer, start, penalty, root, source)
    if theta is None:
        theta, root = penalized_solution(source(summarizer, Summary.merged), penalty)
    return nodes, level + (theta * units).T, root


def _sparse_leave_one_out(
    nodes: Nodes, weights: Array, root: Array, slope_weight: float, sample: Sample
) -> HeldOut:
    """For the hat matrix H and the weighted residuals r, the weighted errors of the observations b
    are `(I − H_bb)⁻¹ r_b`. A point's slopes are left out with its value."""
    slopes, points = sample.slopes, len(sample)
    design = nodes.at(sample.X)(slice(None))
    if len(slopes.point):
        design = np.hstack([design, nodes.slopes(slopes.X, slopes.directions)])
    roots = np.sqrt(np.append(sample.weights, slope_weight * slopes.weights))
    fitted = blas.dgemm(1.0, design.T, weights.T)  # NumPy's BLAS would spin against SciPy's
    residuals = (np.vstack([sample.Y, slopes.Y]) - fitted) * roots[:, None]
    design *= roots
    G = blas.dtrsm(1.0, root, design.T, side=1, overwrite_b=True).T  # H is GᵀG
    least = _LEAST_ETA * np.maximum(roots[:points], 1.0)
    eta = np.maximum(1 - np.einsum("ij,ij->j", G, G)[:points], least)
    errors = residuals[:points] / eta[:, None]
    for point in np.unique(slopes.point):
        own = np.append(point, points + np.flatnonzero(slopes.point == point))
        sizes, vectors = np.linalg.eigh(np.eye(len(own)) - G[:, own].T @ G[:, own])
        row = vectors[0] / np.maximum(sizes, _LEAST_ETA) @ vectors.T
        errors[point], eta[point] = row @ residuals[own], 1 / row[0]
    return HeldOut.of_values(sample, errors / roots[:points, None], eta)


def streamed_posterior(
    process: Process, centers: Array, source: Source, sample: Sample, share: float, points: Array
) -> Posterior:
    """The process confined to nodes at the `centers`: the "subset of regressors" (Rasmussen and
    Williams, section 8.3.1). Its cost is linear in the rows of the `source`.

    The random `sample` is a `share` of those rows, and its `points` are held out.
    """
    nodes, weights, root = _sparse_mean(process, centers, source, sample, share)
    judged = sample.take(points)
    pieces = np.array_split(np.arange(len(judged)), -(-len(judged) // _PIECE))
    parts = [
        _sparse_leave_one_out(nodes, weights, root, process.slope_weight, judged.take(points))
        for points in pieces
    ]
    return Posterior(
        process, nodes, weights, HeldOut(*map(np.concatenate, zip(*parts, strict=True)))
    )
