"""`Network`'s formula in compiled code, at many points or along a free run."""

import math
from typing import Annotated, TypeAlias

from .._runtime.compiling import compiled, inline
from .._runtime.simd import WIDE
from .._runtime.types import Array, Case, In1, In2, In3, Index1, InIndex2, Out1, Out2, tuple_of
from ..basis.centers import expand
from .bounds import clamp
from .embedding import embed
from .maps import map_input, map_output

# The three expansions: rows of `parts`, of `vectors` (their scales) and of `scratch` (their sums).
_NODES, _ENVELOPE, _OFFSET = range(3)
_ORIGIN, _MIDDLE = 3, 4  # the other rows of `vectors`
_MAPPED, _IMAGE, _RADIAL, _EMBEDDED = 3, 4, 5, 6  # and of `scratch`
SCRATCH_ROWS = 7

# A network in the order of `_point`'s first lines. `parts` holds each expansion's first tile, last
# tile and kernel. It comes with the `largest_code` among those kernels, which says how many are
# compiled.
Packed: TypeAlias = Annotated[
    tuple, tuple_of(In3, In2, InIndex2, In2, In2, In3, In1, In1, In2, In2, In2, In2, In2)
]


@inline
def _point(x: Array, network: tuple, largest_code: int, scratch: Array, out: Array) -> None:
    tiles, weights, parts, vectors, affine, transforms, signs, gain = network[:8]
    embedding, bends, turn, outputs, bounds = network[8:]
    mapped, z, sums, axes = scratch[_MAPPED], scratch[_IMAGE], scratch[:_MAPPED], vectors.shape[1]
    count = embed(x, embedding, scratch[_EMBEDDED])
    map_input(scratch[_EMBEDDED, :count], bends, turn, z[:count], mapped[:])
    for o in range(len(out)):
        out[o] = 0.0
    for g in range(len(signs)):
        for k in range(axes):
            z[k] = mapped[k] if g == 0 else vectors[_ORIGIN, k]
            if g:
                moved = 0.0
                for j in range(axes):
                    moved += transforms[g, k, j] * (mapped[j] - vectors[_ORIGIN, j])
                z[k] += moved
        for p in range(3):
            # The cast gives each code the type that says which version of the switch is compiled.
            first, last, code = parts[p, 0], parts[p, 1], type(largest_code)(parts[p, 2])
            expand(
                z,
                tiles[first:last],
                vectors[p],
                code,
                weights,
                first * WIDE,
                scratch[_RADIAL],
                sums[p],
            )
        enveloped = parts[_ENVELOPE, 1] > parts[_ENVELOPE, 0]
        height = gain[0] * math.exp(sums[_ENVELOPE, 0]) if enveloped else 1.0
        for o in range(len(out)):
            value = affine[o, 0]
            for k in range(axes):
                value += affine[o, 1 + k] * (z[k] - vectors[_MIDDLE, k])
            out[o] += signs[g] * (height * (value + sums[_NODES, o]) + sums[_OFFSET, o])
    map_output(out, outputs)
    clamp(out, bounds)


@compiled
def predict(X: In2, network: Packed, largest_code: Case, scratch: Out2, out: Out2) -> None:
    for i in range(len(X)):
        _point(X[i], network, largest_code, scratch, out[i])


@compiled
def free_run(
    X: Out2,
    network: Packed,
    largest_code: Case,
    scratch: Out2,
    Y: Out2,
    ages: Index1,
    feedback: InIndex2,
) -> None:
    for t in range(len(X)):
        if ages[t] >= 0:
            for k in range(len(feedback)):
                if feedback[k, 0] <= min(ages[t], t):
                    X[t, k] = Y[t - feedback[k, 0], feedback[k, 1]]
            _point(X[t], network, largest_code, scratch, Y[t])


@compiled
def advance(
    past: Out2, sources: InIndex2, x: Out1, network: Packed, largest_code: Case, scratch: Out2
) -> None:
    for k in range(len(x)):
        x[k] = past[sources[k, 0], sources[k, 1]]
    _point(x, network, largest_code, scratch, past[0, : len(network[1])])
    for lag in range(len(past) - 1, 0, -1):
        for channel in range(past.shape[1]):
            past[lag, channel] = past[lag - 1, channel]
