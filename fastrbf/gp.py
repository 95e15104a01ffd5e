"""The Gaussian process behind the defaults: its likelihood, mean, leave-one-out error and variance.

The targets are `f(x) + noise`, where f has covariance `k(x, x')` with unit variance, and a row of
weight w has noise variance `noise / w`. The overall scale is estimated apart. With
`C = K + diag(noise / w)`, the formulas are those of Rasmussen and Williams, "Gaussian Processes for
Machine Learning" (2006), chapters 2 and 5.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from ._runtime.factorizations import stacked_factor
from ._runtime.threads import parallel
from ._runtime.types import Array
from .basis.centers import Centers, scale_of
from .basis.kernels import Gaussian, KernelType
from .data.sample import Observations, Sample
from .network.nodes import PlainNodes
from .priors.boundary import Boundary
from .priors.symmetry import SymmetricNodes, Symmetry

# The one policy for rounding: a covariance's diagonal grows by this share, which is above what
# rounding takes from its pivots, and then by ten times as much until Cholesky succeeds.
JITTER = 1e-13
_JITTERS = JITTER * 10.0 ** np.arange(14)

_WIDTH_PRECISION = 0.05  # of the prior on each log width: it decides only what the data cannot
_KNOWN_WEIGHT = 100.0  # how many rows a known value is worth
_AFFINE_PRECISION = 1e-3  # the root of that on an affine term's weight, which is left almost free


def upper_cholesky(A: Array) -> Array:
    """`R` with `RᵀR = A`, from the upper triangle of a semidefinite matrix."""
    diagonal = A.diagonal() + 1e-280
    for jitter in _JITTERS:
        shifted = np.array(A, order="F")
        np.fill_diagonal(shifted, diagonal * (1 + jitter))
        root, failed = lapack.dpotrf(shifted, overwrite_a=True)
        if not failed:
            break
    return root


@dataclass(frozen=True, eq=False)
class Process:
    """The hyperparameters. `noise` is a ratio of variances, to the signal's, at weight 1.

    `even_noise` is every row's own, where the weights were found to say nothing of it.
    """

    kernel: KernelType
    spread: Array
    noise: float
    even_noise: float | None = None

    def covariance(self, A: Array, B: Array) -> Array:
        """Between the rows of `A` and of `B`, (len(A), len(B))."""
        return Centers(B, scale_of(self.spread), self.kernel).matrix(A)

    def weight_penalty(self, centers: Array, sizes: Array) -> Array:
        """The triangle `R` for which `‖R θ‖²` is the prior's penalty, beside the squared error, on
        the weights θ of some affine terms and then of nodes at `centers`, of typical `sizes`."""
        affine = len(sizes) - len(centers)
        penalty = _AFFINE_PRECISION * np.eye(len(sizes), order="F")
        penalty[affine:, affine:] = upper_cholesky(self.covariance(centers, centers))
        return penalty * (np.sqrt(self.noise) * sizes)


class Evaluation(NamedTuple):
    """The loss at some parameters, and a call that gives its gradient and Hessian there."""

    parameters: Array
    loss: float
    derivatives: Callable[[], tuple[Array, Array]]


@dataclass(frozen=True)
class Likelihood:
    """The negative log marginal likelihood of a standardised sample, in log widths and log noise.

    With the signal's variance profiled out, it is `½ (n log(yᵀC⁻¹y) + log |C|)`, plus the
    scatter of repeated points and a weak prior on the widths.
    """

    sample: Sample
    kernel: KernelType
    ties: Any  # (inputs + 1, parameters): which parameter each width, and the noise, takes

    def at(self, parameters: Array) -> Evaluation:
        Z, Y = self.sample.X, self.sample.Y
        logs = self.ties @ parameters
        scale, noise = scale_of(np.exp(logs[:-1])), math.exp(logs[-1])
        centers, diagonal = Centers(Z, scale, self.kernel), noise / self.sample.weights
        K = centers.matrix(Z)
        K.flat[:: len(Z) + 1] += diagonal + JITTER
        factor, failed = lapack.dpotrf(K.T, lower=True, overwrite_a=True)
        solved = lapack.dpotrs(factor, Y, lower=True)[0]
        repeats, within = self.sample.repeats.sum(), self.sample.scatter.sum() / noise
        count = len(Z) + repeats
        fit = (solved * Y).sum() + within
        if failed or not fit > 0:
            return Evaluation(
                parameters, math.inf, lambda: (0 * parameters, np.eye(len(parameters)))
            )
        prior = np.append(np.full(len(parameters) - 1, _WIDTH_PRECISION), 0.0)
        offset = parameters - 0.5 * math.log(Z.shape[1])
        loss = 0.5 * (count * math.log(fit) + repeats * logs[-1] + prior @ offset**2)

        def derivatives() -> tuple[Array, Array]:
            # dK / d(log width k) is slopes * (z_k − z_k')² * stretch[k].
            gaussian = self.kernel == Gaussian
            slopes = centers.matrix(Z, derivative=not gaussian)
            stretch = (2.0 if gaussian else -2.0) * scale**2
            powers, d = np.column_stack([np.ones(len(Z)), Z, Z * Z]), Z.shape[1]

            def weighted(sums: Array) -> Array:
                return (Z * Z * sums[:, :1] - 2 * Z * sums[:, 1 : 1 + d] + sums[:, -d:]) * stretch

            pull, information = np.zeros(d + 1), np.zeros((d + 1, d + 1))
            for a in solved.T:
                moved = np.column_stack([weighted(slopes @ (powers * a[:, None])), diagonal * a])
                pull += a @ moved
                information += moved.T @ lapack.dpotrs(factor, moved, lower=True)[0]
            pull[-1] += within
            information[-1, -1] += within
            inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0].T  # one triangle
            slopes *= inverse
            trace = np.append(2 * weighted(slopes @ powers).sum(0), diagonal @ inverse.diagonal())
            trace[-1] += repeats
            gradient = 0.5 * (trace - count / fit * pull)
            # The "average information" stands in for the Hessian, and costs almost nothing.
            hessian = 0.5 * count / fit * (information - np.outer(pull, pull) / fit)
            return (
                self.ties.T @ gradient + prior * offset,
                self.ties.T @ hessian @ self.ties + np.diag(prior),
            )

        return Evaluation(parameters, loss + np.log(factor.diagonal()).sum(), derivatives)


def _fill_covariance(plain: PlainNodes, symmetry: Symmetry, X: Array, K: Array) -> None:
    """Fill `K` with the covariance of a process that has the symmetry and the affine terms."""
    # Unless the widths share the symmetry, it takes a sum over the centres' images as well.
    sides = 1 if symmetry.preserves(plain.spread) else symmetry.order
    centers = np.concatenate([symmetry.image(X, g) for g in range(sides)])
    columns = SymmetricNodes(replace(plain, centers=centers), symmetry).at(X)
    first = len(plain.affine)
    flat = columns(np.arange(first))

    def work(part: slice) -> None:
        for start in range(part.start, part.stop, 32):
            rows = slice(start, min(start + 32, part.stop))
            which = first + np.arange(rows.start, rows.stop)
            np.matmul(flat[:, rows].T, flat, out=K[rows])
            for g in range(sides):
                K[rows] += symmetry.element_signs[g] / sides * columns(which + g * len(X))

    parallel(work, len(X), 2.0 * len(X) * sides * symmetry.order)


def denoised_rows(
    sample: Sample,
    seen: Observations,
    plain: PlainNodes,
    symmetry: Symmetry,
    boundary: Boundary | None,
    noise: float,
) -> tuple[Array, Array]:
    """The mean at each observation, and its weighted leave-one-out error; both (n, outputs).

    `plain` has a node at each of the sample's points. With `a = C⁻¹y`, the residual is `noise / w`
    times `a`, and the leave-one-out error is `aᵢ / (C⁻¹)ᵢᵢ`.
    """
    X, Y, weights = sample.X, sample.Y, sample.weights
    if boundary is not None:
        X, Y = np.concatenate([X, boundary.points]), np.concatenate([Y, boundary.values])
        worth = np.full(len(boundary.points), _KNOWN_WEIGHT / symmetry.order)
        weights = np.concatenate([weights, worth])
    K = np.empty((len(X), len(X)))
    for jitter in _JITTERS:  # in place, as there may be no room for a copy
        _fill_covariance(plain, symmetry, X, K)
        variances = noise / weights + jitter * K.diagonal()
        K.flat[:: len(X) + 1] += variances
        factor, failed = lapack.dpotrf(K.T, lower=True, overwrite_a=True)
        if not failed:
            break
    level = sample.level * symmetry.element_signs.mean()
    solved = lapack.dpotrs(factor, Y - level, lower=True)[0]
    inverse = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    residuals, means = (variances[:, None] * solved)[seen.point], sample.Y[seen.point]

    # Of a point's observations, only one is left out. η is 1 − its leverage.
    share = seen.weights / sample.weights[seen.point]
    eta = (variances * np.einsum("ij,ij->j", inverse, inverse))[seen.point]
    eta = 1 - share + share * eta
    # A heavy row cannot be predicted to within its own noise, so it counts as a typical one would.
    own_variances = variances[seen.point] / share
    counts = np.minimum(seen.weights, eta * noise / own_variances + 1 - eta)
    errors = (seen.Y - means + residuals) * (np.sqrt(counts) / eta)[:, None]
    return means - residuals, errors


def denoised_summary(R: Array, penalty: Array, rows: int) -> tuple[Array, float]:
    """The mean for a summary, with the process confined to the candidates' span.

    `R` is the triangle of the candidates and then the targets, and `penalty` their
    `Process.weight_penalty`. Returns the new targets and the noise's mean square.
    """
    count = len(penalty)
    padded = np.zeros(R.shape, order="F")
    padded[:count, :count] = penalty
    T = stacked_factor(R.copy("F"), padded)
    fitted = R[:, :count] @ solve_triangular(T[:count, :count], T[:count, count:])
    return fitted, float(np.square(R[:, count:] - fitted).sum()) / max(rows - count / 2, 1)


def confined_gcv(process: Process, sample: Sample, centers: Array) -> float:
    """Generalised cross-validation, `‖residual‖² / (n − degrees of freedom)²`, of the process
    confined to the span of nodes at `centers`."""
    roots = np.sqrt(sample.weights)
    design = process.covariance(centers, sample.X)
    design *= roots
    prior = process.noise * process.covariance(centers, centers)
    gram = blas.dsyrk(1.0, design.T, trans=1)
    prior += np.diag(10 * JITTER * gram.diagonal())  # so that jitter is not counted as freedom
    root = upper_cholesky(gram + prior)
    targets = sample.Y * roots[:, None]
    explained = solve_triangular(root, design @ targets, trans="T")
    error = np.square(targets - design.T @ solve_triangular(root, explained)).sum()
    unused = np.square(solve_triangular(root, upper_cholesky(prior).T, trans="T")).sum()
    return float(error / (len(sample) - len(centers) + unused) ** 2)


def quadratic_form(root: Array, columns: Array) -> Array:
    """`pᵀ (RᵀR)⁻¹ p` for each column p. With the `root` of a covariance and columns of covariances,
    it is the variance that knowing those points explains."""
    return np.square(solve_triangular(root, columns, trans="T", check_finite=False)).sum(axis=0)
