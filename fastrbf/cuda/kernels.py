"""The GPU's kernels, all in double precision. Only this module imports CUDA."""

import math
from types import FunctionType
from typing import Any

from numba import config, cuda, float64

from ..basis import kernels
from ..selection.orthogonal import ETA, LAMBDA, LATEST, NORM, RESIDUALS, RIDGE, UNSCORED

# The simulator runs a Python thread for each of the GPU's.
THREADS = 4 if config.ENABLE_CUDASIM else 256
SWEEP_THREADS = 4 if config.ENABLE_CUDASIM else 512

_LEAST_BLOCKS = 1 if config.ENABLE_CUDASIM else 128  # Numba warns of a launch with fewer

_device = cuda.jit(device=True)


def launch(kernel: Any, blocks: int, threads: int) -> Any:
    """`kernel` on at least this many blocks, along the grid's x axis, the only long one."""
    return kernel[max(blocks, _LEAST_BLOCKS), threads]


@_device
def _where(condition: bool, a: float, b: float) -> float:
    return a if condition else b


@_device
def _exp_minus(x: float) -> float:
    return 0.0 if x > 708.0 else math.exp(-x)


@_device
def _log(x: float) -> float:
    return -709.0 if x == 0.0 else math.log(x)


# The processor's own formulas, bound to scalar functions.
_scalar = {"where": _where, "exp_minus": _exp_minus, "log": _log, "sqrt": math.sqrt}


def _radial_from(code: int) -> Any:
    """The device function `(code, u) -> value`, for the table's entries from this one on."""
    formula: Any = kernels.TABLE[code].value
    own = _device(FunctionType(formula.__code__, vars(kernels) | _scalar))
    if code + 1 == len(kernels.TABLE):
        return _device(lambda asked, u: own(u))
    later = _radial_from(code + 1)
    return _device(lambda asked, u: own(u) if asked == code else later(asked, u))


_radial = _radial_from(0)


@_device
def _node(rows: Any, i: int, centers: Any, j: int, scale: Any, code: int) -> float:
    """`rows` has one row for each input, so that neighbouring threads read neighbouring numbers.
    `scale` has one row, or one for each centre."""
    u, own = 0.0, min(j, len(scale) - 1)
    for k in range(scale.shape[1]):
        step = (rows[k, i] - centers[j, k]) * scale[own, k]
        u += step * step
    return float(_radial(code, u))


@cuda.jit
def evaluate(rows: Any, centers: Any, scale: Any, code: int, weights: Any, out: Any) -> None:
    """A thread for each query and output."""
    entry = cuda.blockIdx.x * cuda.blockDim.x + cuda.threadIdx.x
    o, i = entry // len(out), entry % len(out)
    if o < len(weights):
        value = 0.0
        for j in range(len(centers)):
            value += weights[o, j] * _node(rows, i, centers, j, scale, code)
        out[i, o] = value


@cuda.jit
def fill(
    images: Any,
    heights: Any,
    centers: Any,
    first: int,
    scale: Any,
    code: int,
    left: Any,
    right: Any,
    W: Any,
) -> None:
    """The matrix that a `Columns` describes, then zeros; a block for each candidate."""
    j = cuda.blockIdx.x
    if j >= len(W):
        return
    for i in range(cuda.threadIdx.x, W.shape[1], cuda.blockDim.x):
        value = 0.0
        if i < heights.shape[1]:
            for r in range(len(right)):
                value += left[j, r] * right[r, i]
            for g in range(len(images) if j >= first else 0):
                value += heights[g, i] * _node(images[g], i, centers, j, scale, code)
        W[j, i] = value


@_device
def _block_sum(value: float, shared: Any) -> float:
    thread, half = cuda.threadIdx.x, cuda.blockDim.x // 2
    cuda.syncthreads()
    shared[thread] = value
    cuda.syncthreads()
    while half:
        if thread < half:
            shared[thread] += shared[thread + half]
        cuda.syncthreads()
        half //= 2
    return float(shared[0])


@cuda.jit
def normalize(W: Any, norms: Any) -> None:
    shared, j, size = cuda.shared.array(THREADS, float64), cuda.blockIdx.x, 0.0
    if j >= len(W):
        return
    for i in range(cuda.threadIdx.x, W.shape[1], cuda.blockDim.x):
        size += W[j, i] * W[j, i]
    size = math.sqrt(_block_sum(size, shared))
    if size > 0.0:
        for i in range(cuda.threadIdx.x, W.shape[1], cuda.blockDim.x):
            W[j, i] /= size
    if cuda.threadIdx.x == 0:
        norms[j] = size


@cuda.jit
def sweep(
    W: Any, rows: int, state: Any, table: Any, loo: bool, beta: float, size: float, bounds: Any
) -> None:
    """Project the latest term out of each candidate and bound its score; a block for each.

    `size` is the present score, to which the allowance for rounding is relative.
    """
    shared = cuda.shared.array(SWEEP_THREADS, float64)
    j, thread, step = cuda.blockIdx.x, cuda.threadIdx.x, cuda.blockDim.x
    if j >= len(W):
        return
    outputs, penalty = (len(state) - RESIDUALS) // 2, table[RIDGE, j] + table[LAMBDA, j]
    score = rounding = kappa = 0.0
    for o in range(RESIDUALS, RESIDUALS + outputs):
        c = b = before = 0.0
        for i in range(thread, state.shape[1], step):
            w = W[j, i]
            c += w * state[LATEST, i]
            b += w * state[o, i]
            before += w * w
        c, b, before = _block_sum(c, shared), _block_sum(b, shared), _block_sum(before, shared)
        kappa = max(before - c * c, 0.0)
        inverse, part = 1.0 / (kappa + penalty + 1e-100), 0.0
        rounding = max(rounding, 1e-13 * (math.sqrt(inverse) + before * inverse + 1.0))
        for i in range(thread, state.shape[1], step):
            w = W[j, i] - c * state[LATEST, i]
            W[j, i] = w
            if loo and i < rows:
                eta = state[ETA, i] - w * w * inverse * (1.0 - rounding)
                loo_error = (state[o + outputs, i] - b * inverse * w) / max(eta, 1e-14)
                part += loo_error * loo_error
        score += _block_sum(part, shared) if loo else -b * b * inverse
    if thread == 0:
        score -= beta * (_log(kappa + table[RIDGE, j]) + 2.0 * math.log(table[NORM, j]) + rounding)
        bounds[j] = min(score - rounding * size, UNSCORED) if rounding < 0.01 else -UNSCORED
