"""Systems for single outputs, joined into one."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._runtime.types import Array
from ..basis.centers import scale_of
from ..basis.kernels import Gaussian
from ..data.scales import IGNORED
from ..network.nodes import PlainNodes
from .scope import Scope
from .structure import Structure, by_channel, pairs
from .system import System


class Part(NamedTuple):
    """A `system` whose outputs stand for these `outputs` of the whole. Only those that it `gives`,
    by their numbers in the whole, are taken from it."""

    system: System
    outputs: list[int]
    gives: list[int]


def _joint_structure(parts: list[Part], blank: Structure, scope: Scope) -> Structure:
    (inputs, outputs), fed, driven, blocks = blank.channels, set(), set(), []
    for (own, _), places, _ in parts:
        fed |= {(lag, places[channel]) for lag, channel in own.feedback.tolist()}
        driven |= set(pairs(own.u_lags, inputs))
        for block in own.blocks:
            encoder = block.encoder and replace(block.encoder, output=places[block.encoder.output])
            blocks.append(replace(block, encoder=encoder))
    structure = blank.with_lags(by_channel(fed, outputs), by_channel(driven, inputs))
    return scope.applied(replace(structure, blocks=tuple(blocks)))


def joined(parts: list[Part], blank: Structure, scope: Scope) -> System:
    """On all their lags, and any that were given. A node ignores the lags that its part lacks."""
    structure, (inputs, outputs) = _joint_structure(parts, blank, scope), blank.channels
    place = {source: k for k, source in enumerate(map(tuple, structure.sources.tolist()))}
    affine, first_block = np.zeros((outputs, 1 + structure.width)), outputs + inputs
    nodes: list[tuple[Array, Array, Array]] = []
    for (own, network), places, gives in parts:
        columns = [*places, *range(outputs, outputs + inputs)]
        columns += range(first_block, first_block + 2 * len(own.blocks))
        first_block += 2 * len(own.blocks)
        axes = np.array([place[lag, columns[column]] for lag, column in own.sources.tolist()], int)
        rows, count = list(map(places.index, gives)), len(network.nodes.points)
        level, slopes = network.affine_part()
        affine[gives, 0], affine[np.ix_(gives, 1 + axes)] = level[rows], slopes[rows]

        centers, widths = (
            np.zeros((count, structure.width)),
            np.full((count, structure.width), IGNORED),
        )
        weights = np.zeros((count, outputs))
        centers[:, axes], weights[:, gives] = network.nodes.points, network.nodes.weights[rows].T
        widths[:, axes] = np.minimum(scale_of(network.nodes.scale), IGNORED)  # its own inverse
        nodes.append((centers, widths, weights))

    centers, widths, weights = map(np.concatenate, zip(*nodes, strict=True))
    spread, width = widths.min(axis=0, initial=IGNORED), structure.width
    own_widths = None if (widths == spread).all() else widths
    plain = PlainNodes(np.eye(1 + width), np.zeros(width), centers, spread, Gaussian, own_widths)
    return System.of(structure, plain, affine, weights.T)
