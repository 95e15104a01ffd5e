"""Fused evaluation on the GPU."""

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.types import Array
from ..basis.centers import Centers
from ..network.network import Network
from .kernels import THREADS, cuda, evaluate, launch

_PIECE = 2**22  # numbers sent to the card at a time
# Nothing can stop a launch, so its threads and the centres that each sums are both bounded. By its
# count of operations, a launch should then take under a second even on a card for graphics.
_MOST_THREADS, _MOST_CENTERS = 2**18, 2**14


class DeviceCenters:
    """`Centers.evaluate`, on the card."""

    def __init__(self, centers: Centers) -> None:
        self.centers = centers

    def evaluate(self, X: Array, weights: Array) -> Array:
        out = np.zeros((len(X), len(weights)))
        if not len(self.centers):
            return out
        centers, pieces = self.centers, []
        for first in range(0, len(centers), _MOST_CENTERS):
            some = slice(first, first + _MOST_CENTERS)
            scales = centers.scales[some] if centers.scales.ndim == 2 else centers.scales[None]
            arrays = centers.points[some], scales, weights[:, some]
            pieces.append([cuda.to_device(np.array(array, order="C")) for array in arrays])
        step = max(1, min(_PIECE // X.shape[1], _MOST_THREADS // len(weights)))
        for start in range(0, len(X), step):
            part = out[start : start + step]
            rows = cuda.to_device(np.array(X[start : start + step].T, float, order="C"))
            result, blocks = cuda.device_array(part.shape), -(-part.size // THREADS)
            for points, scale, held in pieces:
                launch(evaluate, blocks, THREADS)(
                    rows, points, scale, centers.kernel.code, held, result
                )
                part += result.copy_to_host()
        return out


def network_values(network: Network, X: Array) -> Array:
    """`network(X)`, with its sums over centres on the card."""
    out = np.zeros((len(X), network.outputs))
    parts = network.nodes, network.envelope, network.offset
    devices = [(DeviceCenters(part.centers()), part.weights) for part in parts]
    for start in range(0, len(X), 2**20):
        rows = slice(start, start + 2**20)
        for z, _, sign in network.images(network.mapped(doubles(X[rows]))):
            nodes, envelope, offset = (on.evaluate(z, weights) for on, weights in devices)
            height = network.gain * np.exp(envelope)
            out[rows] += sign * (height * (nodes + network.affine_values(z)) + offset)
        if network.output_map is not None:
            out[rows] = network.output_map.back(out[rows])
        if network.bounds is not None:
            out[rows] = network.bounds(out[rows])
    return out
