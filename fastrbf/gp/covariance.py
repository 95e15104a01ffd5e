"""The kernel's covariance between observations, and its derivatives by the log widths.

Let an observation be `v f(z) + u · ∇f(z)`, with z and u measured in widths. Where the covariance
of f is `φ(s)`, with `Δ = z − z′` and `s = ‖Δ‖²`, that of two observations is

    v v′ φ + 2 φ′ (v′ u·Δ − v u′·Δ − u·u′) − 4 φ″ (u·Δ) (u′·Δ).

Between values only the first term is left, which has faster loops of its own.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.compiling import compiled, inline
from .._runtime.simd import LANES, WIDE, Vec, load_wide, splat_wide, store, total, where
from .._runtime.threads import parallel
from .._runtime.types import Array, Case, In1, In2, Out1, Out2, Out3
from .._runtime.vectors import wide_dot
from ..basis.centers import Centers, scale_of
from ..basis.kernels import KernelType, curvature, radial, slope
from ..priors.symmetry import Symmetry
from .process import Observations

_STEP = 1e-4  # relative, of the central difference that gives φ‴
_STRIP = 256  # rows of a covariance that are summed over a symmetry at once


@inline
def _products(z: Array, u: Array, Z: Array, U: Array, j: int) -> tuple[Vec, Vec, Vec, Vec]:
    """`s`, `u·Δ`, `u′·Δ` and `u·u′`, for one observation and a vector of others from j on."""
    s = mine = theirs = both = splat_wide(0.0)
    for k in range(len(Z)):
        step, other = z[k] - load_wide(Z, (k, j)), load_wide(U, (k, j))
        s, mine = s + step * step, mine + u[k] * step
        theirs, both = theirs + other * step, both + u[k] * other
    return s, mine, theirs, both


@compiled
def _fill(z: In2, u: In2, v: In1, Z: In2, U: In2, V: In1, code: Case, C: Out2) -> None:
    """Between the observations `z`, `u` (m, axes) and `Z`, `U` (axes, n)."""
    for i in range(len(z)):
        for j in range(0, len(V), WIDE):
            s, mine, theirs, both = _products(z[i], u[i], Z, U, j)
            other = load_wide(V, j)
            entry = v[i] * other * radial(code, s) - 4.0 * curvature(code, s) * mine * theirs
            store(C, (i, j), entry + 2.0 * slope(code, s) * (other * mine - v[i] * theirs - both))


def _in_widths(seen: Observations, origin: Array, spread: Array) -> tuple[Array, Array, Array]:
    scale = scale_of(spread)
    return (seen.Z - origin) * scale, seen.directions * scale, seen.is_value.astype(float)


def covariance(kernel: KernelType, spread: Array, a: Observations, b: Observations) -> Array:
    """Between the observations `a` and `b`, (len(a), len(b))."""
    if not (a.has_slopes or b.has_slopes):
        return Centers(b.Z, scale_of(spread), kernel).matrix(a.Z)
    z, u, v = map(doubles, _in_widths(a, b.Z[0], spread))
    Z, U, V = (doubles(array.T) for array in _in_widths(b, b.Z[0], spread))
    C = np.empty((len(a.Z), len(b.Z)))

    def work(rows: slice) -> None:
        _fill(z[rows], u[rows], v[rows], Z, U, V, kernel.code, C[rows])

    parallel(work, len(C), len(b.Z) * (2 + 0.3 * len(spread)))
    return C


@inline
def _squared_distances(Z: Array, scale: Array, i: int, j: int) -> Vec:
    """From column i of `Z` (axes, n) to a vector of them from j on, in widths. Differences are
    taken first, so clusters that lie far apart lose no digits."""
    s = splat_wide(0.0)
    for k in range(len(Z)):
        step = (load_wide(Z, (k, j)) - Z[k, i]) * scale[k]
        s += step * step
    return s


@compiled
def _fill_upper(Z: In2, scale: In1, code: Case, first: int, rows: Out2) -> None:
    """The `rows` from `first` on of the covariance between values, from about the diagonal."""
    for r in range(len(rows)):
        i = first + r
        for j in range(i - i % LANES, Z.shape[1], WIDE):
            store(rows, (r, j), _squared_distances(Z, scale, i, j))
        for j in range(i - i % LANES, Z.shape[1], WIDE):
            store(rows, (r, j), radial(code, load_wide(rows, (r, j))))


def _upper_covariance(kernel: KernelType, spread: Array, seen: Observations) -> Array:
    n, scale = len(seen.Z), scale_of(spread)
    C = np.empty((n, n))

    def work(rows: slice) -> None:
        _fill_upper(seen.coordinates, scale, kernel.code, rows.start, C[rows])

    parallel(work, n, n * (0.2 + 0.02 * len(spread)))
    return C


def _image(seen: Observations, symmetry: Symmetry, element: int) -> Observations:
    directions = seen.directions @ symmetry.elements[element].T
    return replace(seen, Z=symmetry.image(seen.Z, element), directions=directions)


def covariance_sides(spread: Array, symmetry: Symmetry) -> int:
    """How many images of the second argument `symmetric_covariance` needs."""
    return 1 if symmetry.preserves(spread) else symmetry.order


def _image_pairs(
    spread: Array, symmetry: Symmetry, a: Observations, b: Observations
) -> Iterator[tuple[float, Observations, Observations]]:
    """The terms of `symmetric_covariance` after the first: a sign, and images of `a` and `b`."""
    signs, sides = symmetry.element_signs, covariance_sides(spread, symmetry)
    for g, h in list(np.ndindex(symmetry.order, sides))[1:]:
        yield float(signs[g] * signs[h]), _image(a, symmetry, g), _image(b, symmetry, h)


def symmetric_covariance(
    kernel: KernelType, spread: Array, a: Observations, b: Observations, symmetry: Symmetry
) -> Array:
    """`Σ sign(G) k(G z, z′)` over the group, for z in `a` and z′ in `b`, (len(a), len(b)).

    Unless the widths share the symmetry, it is averaged over the images of z′ as well.
    """
    C = covariance(kernel, spread, a, b)
    for sign, left, right in _image_pairs(spread, symmetry, a, b):
        for start in range(0, len(C), _STRIP):  # there may be no room for a second matrix
            rows = slice(start, start + _STRIP)
            C[rows] += sign * covariance(kernel, spread, left.take(np.arange(len(C))[rows]), right)
    if (sides := covariance_sides(spread, symmetry)) > 1:
        C /= sides
    return C


def mirror_jitter(symmetry: Symmetry, jitter: float) -> float:
    """A further jitter for the diagonal of a `symmetric_covariance`, which covers the rounding of
    the other images. The usual one is a share of the diagonal, but on a mirror of sign −1 the
    images cancel, and that is zero."""
    return jitter * (symmetry.order - 1)


def own_covariance(
    kernel: KernelType, spread: Array, seen: Observations, symmetry: Symmetry
) -> Array:
    """The `symmetric_covariance` of some observations with themselves, (n, n). Only its upper
    triangle is defined."""
    if symmetry.order == 1 and not seen.has_slopes:
        return _upper_covariance(kernel, spread, seen)
    return symmetric_covariance(kernel, spread, seen, seen, symmetry)


@compiled
def _contract_values(
    Z: In2, scale: In1, code: Case, W: In2, A: In2, rows: Out2, traces: Out1, products: Out3
) -> None:
    """`width_derivatives`, where `∂C = −2 φ′ Δₖ²`. Each entry below the diagonal serves its mirror
    image too. The first of the scratch `rows` takes φ′, and the second a row of ∂C."""
    for i in range(len(W)):
        slopes, row = rows[0, :i], rows[1, :i]
        for j in range(0, i, WIDE):
            store(slopes, j, _squared_distances(Z, scale, i, j))
        for j in range(0, i, WIDE):
            store(slopes, j, -2.0 * slope(code, load_wide(slopes, j)))
        for k in range(len(Z)):
            trace = splat_wide(0.0)
            for j in range(0, i, WIDE):
                step = (load_wide(Z, (k, j)) - Z[k, i]) * scale[k]
                entries = load_wide(slopes, j) * step * step
                trace += entries * load_wide(W, (i, j))
                store(row, j, entries)
            traces[k] += 2.0 * total(trace)
            for o in range(len(A)):
                own = splat_wide(0.0)
                for j in range(0, i, WIDE):
                    entries = load_wide(row, j)
                    own += entries * load_wide(A, (o, j))
                    store(products, (o, k, j), load_wide(products, (o, k, j)) + A[o, i] * entries)
                products[o, k, i] += total(own)


@compiled
def _contract(
    Z: In2, U: In2, V: In1, code: Case, W: In2, A: In2, rows: Out2, traces: Out1, products: Out3
) -> None:
    """`width_derivatives`, by the chain rule through the four `_products`.

    The first four of the scratch `rows` take a row of C's derivatives by those, and the fifth its
    derivative by one width.
    """
    for i in range(len(V)):
        for j in range(0, len(V), WIDE):
            s, mine, theirs, both = _products(Z[:, i], U[:, i], Z, U, j)
            other, first, second = load_wide(V, j), slope(code, s), curvature(code, s)
            change = curvature(code, s * (1 + _STEP)) - curvature(code, s * (1 - _STEP))
            third = where(s > 0.0, change / (2 * _STEP * s), 0.0)
            by_s = V[i] * other * first + 2.0 * second * (other * mine - V[i] * theirs - both)
            store(rows, (0, j), by_s - 4.0 * third * mine * theirs)
            store(rows, (1, j), 2.0 * first * other - 4.0 * second * theirs)
            store(rows, (2, j), -2.0 * first * V[i] - 4.0 * second * mine)
            store(rows, (3, j), -2.0 * first)
        for k in range(len(Z)):
            for j in range(0, len(V), WIDE):
                step, other = Z[k, i] - load_wide(Z, (k, j)), load_wide(U, (k, j))
                along = load_wide(rows, (0, j)) * step + load_wide(rows, (1, j)) * U[k, i]
                along += load_wide(rows, (2, j)) * other
                across = load_wide(rows, (3, j)) * U[k, i] * other
                store(rows, (4, j), -2.0 * (along * step + across))
            traces[k] += 2.0 * wide_dot(W[i, :i], rows[4]) + W[i, i] * rows[4, i]
            for o in range(len(A)):
                products[o, k, i] = wide_dot(A[o], rows[4])


def _width_derivatives(
    kernel: KernelType, spread: Array, parts: list[Observations], W: Array, A: Array
) -> tuple[Array, Array]:
    """`width_derivatives` with no symmetry, for the observations of the `parts` in turn."""
    traces, products = np.zeros(len(spread)), np.zeros((len(A), len(spread), len(W)))
    results = W, A, np.empty((5, len(W))), traces, products
    if parts[0].has_slopes:
        arrays = zip(*(_in_widths(part, parts[0].Z[0], spread) for part in parts), strict=True)
        Z, U, V = (doubles(np.concatenate(array).T) for array in arrays)
        _contract(Z, U, V, kernel.code, *results)
    else:
        Z = np.hstack([part.coordinates for part in parts])
        _contract_values(Z, scale_of(spread), kernel.code, *results)
    return traces, products


def width_derivatives(
    kernel: KernelType, spread: Array, seen: Observations, symmetry: Symmetry, W: Array, A: Array
) -> tuple[Array, Array]:
    """For the derivative ∂C of `own_covariance` by each log width: `tr(W ∂C)`, (axes,), and `∂C a`
    for each row a of `A`, (len(A), axes, n). The symmetric `W` is given by its lower triangle.

    The term of two images is the off-diagonal block of the covariance of both together. Where the
    symmetry ties axes, only the sum over those has a meaning.
    """
    traces, products = _width_derivatives(kernel, spread, [seen], W, A)
    if symmetry.order == 1:
        return traces, products
    n, across = len(W), np.zeros((2 * len(W), 2 * len(W)))
    across[n:, :n] = (np.tril(W) + np.tril(W, -1).T) / 2  # its mirror image is the other half
    of_right = np.hstack([np.zeros(A.shape), A])
    for sign, *pair in _image_pairs(spread, symmetry, seen, seen):
        more_traces, more_products = _width_derivatives(kernel, spread, pair, across, of_right)
        traces += sign * more_traces
        products += sign * more_products[..., :n]
    sides = covariance_sides(spread, symmetry)
    return traces / sides, products / sides
