"""The dense algebra of a covariance. Small ones are factorised in compiled loops, others by LAPACK.

Arrays are C-ordered, with a column for each observation. A factor is U, where `C = UᵀU`, and what
lies below its diagonal is undefined.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas

from .._runtime import lapack, triangles
from .._runtime.compiling import compiled, require_shapes
from .._runtime.simd import LANES, WIDE
from .._runtime.triangles import PANEL, add_products
from .._runtime.types import Array, In2, Out1, Out2

# Up to so many observations and outputs, the compiled loops are faster than LAPACK.
_SMALL, _FEW_OUTPUTS = 600, 8


@compiled
def _factorize_small(C: Out2, T: In2, noise: Out1, jitter: float, A: Out2) -> float:
    for i in range(0, len(C), PANEL):
        for j in range(i - i % LANES, len(C), WIDE):
            add_products(C, i, j, 1.0, T, T, 0, len(T))
    for i in range(len(C)):
        noise[i] += jitter * C[i, i]
        C[i, i] += noise[i]
    if not triangles.factorize(C):
        return math.inf
    for o in range(len(A)):
        triangles.solve(C, A[o])
    logdet = 0.0
    for i in range(len(C)):
        logdet += 2 * math.log(C[i, i])
    return logdet


class Factorized(NamedTuple):
    """`logdet` is infinite if there is no factor. `noise` includes the jitter."""

    logdet: float
    weights: Array
    noise: Array


def factorized(K: Array, T: Array, noise: Array, jitter: float, Y: Array) -> Factorized:
    """Overwrite `K` with the factor of `C = K + TᵀT + diag(noise)`, where the noise has grown by
    `jitter` times the rest of the diagonal. The weights are `C⁻¹y` for each row y of `Y`."""
    require_shapes(len(K) == T.shape[1] == len(noise) == Y.shape[1])
    if len(K) <= _SMALL and len(Y) <= _FEW_OUTPUTS:
        A, noise = np.array(Y, order="C"), noise.copy()
        return Factorized(_factorize_small(K, T, noise, jitter, A), A, noise)
    blas.dsyrk(1.0, T.T, 1.0, K.T, lower=True, overwrite_c=True)
    diagonal = K.reshape(-1)[:: len(K) + 1]
    noise = noise + jitter * diagonal
    diagonal += noise
    logdet = 2 * np.log(diagonal).sum() if lapack.factorize(K) else math.inf
    return Factorized(logdet, lapack.solved(K, Y), noise)


@compiled
def _invert_small(U: In2, M: Out2) -> None:
    triangles.invert_transposed(U, M)


def inverse_root(U: Array) -> Array:
    """The lower triangle `M = U⁻ᵀ`, for which `C⁻¹ = MᵀM`. A large `U` is overwritten."""
    if len(U) <= _SMALL:
        M = np.zeros(U.shape)
        _invert_small(U, M)
        return M
    lapack.invert_triangle(U)
    for i in range(len(U)):
        U[i, :i] = 0.0
    return U.T


@compiled
def _subtract_squares(M: In2, A: In2, signal: float, W: Out2) -> None:
    for i in range(0, len(W), PANEL):
        for j in range(0, min(i + PANEL, len(W)), WIDE):
            add_products(W, i, j, float(len(A)), M, M, i, len(M))
            add_products(W, i, j, -1 / signal, A, A, 0, len(A))


def sensitivity(M: Array, A: Array, signal: float) -> Array:
    """The lower triangle of `Σ (C⁻¹ − a aᵀ / signal)` over the rows a of `A`, from the
    `inverse_root` M. It is twice the derivative by C of the negative log likelihood."""
    require_shapes(A.shape[1] == len(M))
    W = np.zeros(M.shape)
    _subtract_squares(np.ascontiguousarray(M), A, signal, W)
    return W
