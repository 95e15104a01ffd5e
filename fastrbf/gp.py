"""The Gaussian process behind the defaults: its likelihood, mean, leave-one-out error and variance.

The targets are `f(x) + noise`, where f has covariance `k(x, x')` with unit variance, and a row of
weight w has noise variance `noise / w`. The overall scale is estimated apart. With
`C = K + diag(noise / w)`, the formulas are those of Rasmussen and Williams, "Gaussian Processes for
Machine Learning" (2006), chapters 2 and 5.
"""

import itertools
import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack, solve_triangular

from ._inputs.arrays import doubles
from ._runtime.compiling import compiled
from ._runtime.factorizations import stacked_factor
from ._runtime.lapack import factorize, invert, solved
from ._runtime.simd import WIDE, load_wide, store
from ._runtime.threads import each, parallel
from ._runtime.types import Array, In2, Index1, Out1, Out3
from ._runtime.vectors import wide_dot
from .basis.centers import Centers, scale_of
from .basis.kernels import KernelType
from .data.sample import Observations, Sample
from .network.network import Network
from .network.nodes import Columns, PlainNodes
from .priors.boundary import Boundary
from .priors.symmetry import SymmetricNodes, Symmetry

# The one policy for rounding: a covariance's diagonal grows by this share, which is above what
# rounding takes from its pivots, and then by ten times as much until Cholesky succeeds.
JITTER = 1e-13
_JITTERS = JITTER * 10.0 ** np.arange(14)

_EXACT_STEPS = 30  # without noise, they cut the jitter's effect on the mean about as many times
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

    `even_noise` is every row's own, where the weights were found to say nothing of it. `trend` is
    the variance of the slope along each standardised input, if one was tuned.
    """

    kernel: KernelType
    spread: Array
    noise: float
    even_noise: float | None = None
    trend: float = 0.0

    def covariance(self, A: Array, B: Array) -> Array:
        """Between the rows of `A` and of `B`, (len(A), len(B))."""
        return Centers(B, scale_of(self.spread), self.kernel).matrix(A)

    def weight_penalty(self, centers: Array, sizes: Array, is_slope: Array) -> Array:
        """The triangle `R` for which `‖R θ‖²` is the prior's penalty, beside the squared error, on
        the weights θ of some affine terms and then of nodes at `centers`, of typical `sizes`.
        `is_slope` marks the affine terms that are not the intercept."""
        affine = len(sizes) - len(centers)
        penalty = _AFFINE_PRECISION * np.eye(len(sizes), order="F")
        if self.trend:
            slopes = np.flatnonzero(is_slope)
            penalty[slopes, slopes] = self.trend**-0.5
        penalty[affine:, affine:] = upper_cholesky(self.covariance(centers, centers))
        return penalty * (np.sqrt(self.noise) * sizes)


class Geometry(NamedTuple):
    """Where n points lie for some parameters, and how they move with each of p of those.

    `Z` (n, axes) is in widths. Parameter i moves its column `axis[i]` at the rate `rates[i]`
    (p, n). `T` (n, features) gives a trend the covariance `T Tᵀ`, and may have no columns. The
    first `len(trend_rates)` parameters move its column `axis[i]` too.
    """

    Z: Array
    axis: Array
    rates: Array
    T: Array
    trend_rates: Array

    def at(self, rows: slice) -> "Geometry":
        rates, trend_rates = (doubles(part[:, rows]) for part in (self.rates, self.trend_rates))
        return Geometry(self.Z[rows], self.axis, rates, self.T[rows], trend_rates)


@compiled
def _contract(
    slopes: In2,
    inverse: In2,
    Z: In2,
    axis: Index1,
    rates: In2,
    solved: In2,
    row: Out1,
    traces: Out1,
    products: Out3,
) -> None:
    """For each parameter's `D = slopes ∘ Δz ∘ Δrate`, which is its ∂K: add `tr(C⁻¹ D)` to `traces`,
    and put `D a` for each output's `a` in `products` (outputs, p, n). `Z` is (axes, n) here.

    Differences are taken first, so clusters that lie far apart lose no digits.
    """
    for i in range(len(slopes)):
        for p in range(len(axis)):
            z, rate = Z[axis[p]], rates[p]
            for j in range(0, len(row), WIDE):
                change = (load_wide(z, j) - z[i]) * (load_wide(rate, j) - rate[i])
                store(row, j, load_wide(slopes, (i, j)) * change)
            traces[p] += 2.0 * wide_dot(inverse[i, :i], row)
            for o in range(len(solved)):
                products[o, p, i] = wide_dot(solved[o], row)


class Block:
    """The covariance C of some rows, factorised. `solved` (outputs, n) is `C⁻¹y`, `fit` is `yᵀC⁻¹y`
    summed over the outputs, and `logdet` is infinite if the factorisation failed.

    `variances` (n,) is the noise's, and `level` the variance of a constant.
    """

    def __init__(
        self, kernel: KernelType, geometry: Geometry, Y: Array, variances: Array, level: float
    ) -> None:
        self.geometry, self.variances, T = geometry, variances, geometry.T
        self.centers = Centers(geometry.Z, scale_of(np.ones(geometry.Z.shape[1])), kernel)
        C = self.centers.matrix(geometry.Z)
        if T.size:
            features = np.column_stack([T, np.full(len(T), math.sqrt(level))])
            blas.dgemm(1.0, features, features, 1.0, C.T, trans_b=True, overwrite_c=True)
        elif level:
            C += level
        diagonal = C.reshape(-1)[:: len(C) + 1]
        self._jitter = JITTER * diagonal
        diagonal += variances + self._jitter
        self.logdet = 2 * np.log(diagonal).sum() if factorize(C) else math.inf
        self.factor, self.solved = C, solved(C, Y.T)
        self.fit = float(np.einsum("on,no->", self.solved, Y))

    def _inverse(self) -> Array:
        inverse = self.factor.copy()
        invert(inverse)
        return inverse

    def derivatives(self) -> tuple[Array, Array, Array]:
        """By the geometry's parameters, then the trend's log variance, and then the log noise:
        `tr(C⁻¹ ∂C)`, `aᵀ ∂C a`, and the matrix `aᵀ ∂C C⁻¹ ∂C a`, each summed over `a` in
        `solved`."""
        (Z, axis, rates, T, trend_rates), A, inverse = self.geometry, self.solved, self._inverse()
        slopes = self.centers.matrix(Z, derivative=True)
        traces, products = np.zeros(len(axis) + 2), np.zeros((len(A), len(axis) + 2, len(Z)))
        _contract(slopes, inverse, doubles(Z.T), axis, rates, A, np.empty(len(Z)), traces, products)
        if T.size:
            pulled, along = solved(self.factor, T.T), A @ T
            traces[-2], products[:, -2] = np.einsum("fn,nf->", pulled, T), along @ T.T
            for p, rate in enumerate(trend_rates):
                traces[p] += 2 * pulled[axis[p]] @ rate
                products[:, p] += np.outer(along[:, axis[p]], rate) + np.outer(
                    A @ rate, T[:, axis[p]]
                )
        traces[-1], products[:, -1] = self.variances @ inverse.diagonal(), self.variances * A
        again = solved(self.factor, products.reshape(-1, len(Z))).reshape(products.shape)
        information = np.tensordot(products, again, ((0, 2), (0, 2)))
        return traces, np.einsum("on,opn->p", A, products), information

    def persistence(self) -> float:
        """The share of the residual that outlasts `_EXACT_STEPS` of Riley's iteration.

        Noise does, even where the jitter has stood in for it. A smooth function's remainder does
        not.
        """
        A, variances = self.solved, self.variances + self._jitter
        change = A
        for _ in range(_EXACT_STEPS):
            change = solved(self.factor, variances * change)
        return float(np.linalg.norm(change) / np.linalg.norm(A))

    def errors(self, absent: Array) -> tuple[Array, Array]:
        """Each row's error (n, outputs), and its variance (n,), when it is predicted from the other
        rows but for those numbered in `absent`."""
        inverse = self._inverse()
        A, precisions = self.solved.T, inverse.diagonal()
        if not len(absent):
            return A / precisions[:, None], 1 / precisions
        lower = np.arange(len(A))[:, None] >= absent
        cross = np.where(lower, inverse[:, absent], inverse[absent].T)
        covariance = np.linalg.pinv(cross[absent], hermitian=True)
        own = covariance @ A[absent]
        precisions = precisions - np.einsum("ns,ns->n", cross @ covariance, cross)
        precisions = np.maximum(precisions, 1e-300)
        precisions[absent] = 1 / np.maximum(covariance.diagonal(), 1e-300)
        errors = (A - cross @ own) / precisions[:, None]
        errors[absent] = own
        return errors, 1 / precisions


class Likelihood:
    """The negative log marginal likelihood of a sample, as `loss`.

    For k outputs and N numbers it is `½ (yᵀC⁻¹y / s² + N log s² + k log |C|)`, with the scatter of
    repeated points added in. The signal's variance s² is profiled out, unless `known_noise`, the
    noise's own variance, fixes it. The rows come in blocks of these `sizes`, taken to be
    independent. Blocks of neighbours see all the fine detail, at a cost linear in the rows.
    """

    def __init__(
        self,
        kernel: KernelType,
        geometry: Geometry,
        sample: Sample,
        sizes: list[int],
        noise: float,
        level: float,
        known_noise: float | None,
    ) -> None:
        def factorized(rows: slice) -> Block:
            return Block(
                kernel, geometry.at(rows), sample.Y[rows], noise / sample.weights[rows], level
            )

        blocks = list(itertools.starmap(slice, itertools.pairwise(np.cumsum([0, *sizes]))))
        self._cost = sizes[0] ** 2 * (2 + sizes[0] / 100)
        self.blocks: list[Block] = each(factorized, blocks, self._cost)
        self._outputs = sample.Y.shape[1]
        self._repeats, self._within = sample.repeats.sum(), sample.scatter.sum() / noise
        self._count = self._outputs * (len(sample) + self._repeats)
        self._fit = sum(block.fit for block in self.blocks) + self._within
        self._is_profiled = known_noise is None
        self.signal = self._fit / self._count if known_noise is None else known_noise / noise
        logdet = sum(block.logdet for block in self.blocks) + self._repeats * math.log(noise)
        self.loss = math.inf
        if self._fit > 0 and math.isfinite(logdet):
            self.loss = (self._fit / self.signal + self._count * math.log(self.signal)) / 2
            self.loss += self._outputs * logdet / 2

    def derivatives(self) -> tuple[Array, Array]:
        """The gradient, in the order of `Block.derivatives`, and in place of the Hessian the
        "average information" (Gilmour, Thompson and Cullis 1995), which costs almost nothing."""
        parts = each(Block.derivatives, self.blocks, 3 * self._cost)
        traces, pulls, information = (np.sum(part, axis=0) for part in zip(*parts, strict=True))
        traces[-1] += self._repeats
        pulls[-1] += self._within
        information[-1, -1] += self._within
        gradient = (self._outputs * traces - pulls / self.signal) / 2
        if self._is_profiled:
            information -= np.outer(pulls, pulls) / self._fit
        else:  # more noise in the ratio is less signal, which has the derivative −C
            gradient[-1] += (self._fit / self.signal - self._count) / 2
            information[-1] -= pulls
            information[:, -1] -= pulls
            information[-1, -1] += self._fit
        return gradient, information / self.signal / 2


class Posterior(NamedTuple):
    """The mean as a function, and at each observation: its value, and its leave-one-out error,
    both (n, outputs); and 1 − its leverage, and how many rows that error counts as, both (n,)."""

    network: Network
    mean: Array
    errors: Array
    eta: Array
    counts: Array


def _fill_covariance(columns: Columns, signs: Array, K: Array) -> None:
    """From nodes at the rows, whose centres are those rows' images with these `signs`."""
    flat, n = columns(np.arange(columns.first)), len(K)

    def work(part: slice) -> None:
        for start in range(part.start, part.stop, 32):
            rows = slice(start, min(start + 32, part.stop))
            which = columns.first + np.arange(rows.start, rows.stop)
            np.matmul(flat[:, rows].T, flat, out=K[rows])
            for g, sign in enumerate(signs):
                K[rows] += sign * columns(which + g * n)

    parallel(work, n, 2.0 * n * len(signs) * len(columns.images))


def denoised_rows(
    sample: Sample,
    seen: Observations,
    plain: PlainNodes,
    symmetry: Symmetry,
    boundary: Boundary | None,
    noise: float,
    interpolate: bool = False,
) -> Posterior:
    """The process with the kernel and the affine terms of `plain`, and with the priors.

    With `interpolate`, its network is taken on towards that of no noise at all.

    With `a = C⁻¹y`, the residual is `noise / w`
    times `a`, and the leave-one-out error is `aᵢ / (C⁻¹)ᵢᵢ`.
    """
    X, Y, weights = sample.X, sample.Y, sample.weights
    if boundary is not None:
        X, Y = np.concatenate([X, boundary.points]), np.concatenate([Y, boundary.values])
        worth = np.full(len(boundary.points), _KNOWN_WEIGHT / symmetry.order)
        weights = np.concatenate([weights, worth])
    # Unless the widths share the symmetry, it takes a sum over the centres' images as well.
    sides = 1 if symmetry.preserves(plain.spread) else symmetry.order
    signs = symmetry.element_signs[:sides] / sides
    centers = np.concatenate([symmetry.image(X, g) for g in range(sides)])
    nodes = SymmetricNodes(replace(plain, centers=centers), symmetry)
    columns, K = nodes.at(X), np.empty((len(X), len(X)))
    for jitter in _JITTERS:  # in place, as there may be no room for a copy
        _fill_covariance(columns, signs, K)
        variances = noise / weights + jitter * K.diagonal()
        K.flat[:: len(X) + 1] += variances
        factor, failed = lapack.dpotrf(K.T, lower=True, overwrite_a=True)
        if not failed:
            break
    level = sample.level * symmetry.element_signs.mean()
    a = lapack.dpotrs(factor, Y - level, lower=True)[0]
    exact = a
    for _ in range(_EXACT_STEPS * interpolate):  # Riley's (1955) iteration
        exact = lapack.dpotrs(factor, Y - level + variances[:, None] * exact, lower=True)[0]
    network = nodes.combine(
        np.vstack([columns(np.arange(columns.first)) @ exact, *(s * exact for s in signs)]).T
    )
    network.affine[:, 0] += level / symmetry.order
    inverse = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
    residuals, means = (variances[:, None] * a)[seen.point], sample.Y[seen.point]

    # Of a point's observations, only one is left out. η is 1 − its leverage.
    share = seen.weights / sample.weights[seen.point]
    eta = (variances * np.einsum("ij,ij->j", inverse, inverse))[seen.point]
    eta = 1 - share + share * eta
    # A heavy row cannot be predicted to within its own noise, so it counts as a typical one would.
    own_variances = variances[seen.point] / share
    counts = np.minimum(seen.weights, eta * noise / own_variances + 1 - eta)
    errors = (seen.Y - means + residuals) / eta[:, None]
    return Posterior(network, means - residuals, errors, eta, counts)


def confined_weights(
    design: Array, targets: Array, penalty: Array, gram: Array | None
) -> tuple[Array, float]:
    """The weights (terms, outputs) of the process confined to the span of `design`'s columns, and
    its degrees of freedom, which are estimated from a few random probes (Hutchinson 1989).

    `penalty` is their `Process.weight_penalty`. `gram` is the upper triangle of `designᵀ design`,
    if that is precise enough to use.
    """
    count = len(penalty)
    if gram is None:
        T = np.zeros((count + targets.shape[1],) * 2, order="F")
        T[:count, :count] = penalty
        both = np.asfortranarray(np.hstack([design, targets]))
        T = stacked_factor(T, both, both.shape == T.shape)
        root, along = np.asfortranarray(T[:count, :count]), T[:count, count:]
    else:
        root = upper_cholesky(gram + blas.dsyrk(1.0, penalty, trans=1))
        along = solve_triangular(
            root, np.einsum("nt,no->to", design, targets), trans="T", check_finite=False
        )
    probes = blas.dtrmm(
        1.0, penalty, np.random.default_rng(0).choice([-1.0, 1.0], (count, 32)), trans_a=1
    )
    freedom = max(count - quadratic_form(root, probes).mean(), 1.0)
    return solve_triangular(root, along, check_finite=False), float(freedom)


def quadratic_form(root: Array, columns: Array) -> Array:
    """`pᵀ (RᵀR)⁻¹ p` for each column p. With the `root` of a covariance and columns of covariances,
    it is the variance that knowing those points explains."""
    return np.square(solve_triangular(root, columns, trans="T", check_finite=False)).sum(axis=0)
