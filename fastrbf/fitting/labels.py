"""Tuning for class labels, which are not the normal variables that the likelihood takes them
for."""

import itertools
import math
from dataclasses import replace

import numpy as np
from scipy import optimize

from .._runtime.types import Array
from ..data.sample import STEEP
from .frames import LOOSE
from .hypotheses import Hypothesis, finer

_SMOOTHINGS = (0, 0), (0, 2), (0, 4), (1, 0), (1, 2), (-0.5, 2)  # added to log widths and noise


def best_sharpness(Y: Array, scores: Array, weights: Array) -> tuple[float, Array]:
    """The factor on `scores` that gives the labels `Y`, of ±1, the least log loss; and each row's.

    Platt's (1999) smoothing of the labels keeps it finite where the classes are separable.
    """
    if Y.shape[1] == 1:
        Y, scores = np.hstack([-Y, Y]), np.hstack([-scores, scores]) / 2
    smoothing = 1 / (len(Y) + 2)
    labels = (Y > 0) * (1 - smoothing) + smoothing / Y.shape[1]
    margins = scores - scores.max(axis=1, keepdims=True)
    own = (labels * margins).sum(axis=1)

    def losses(log_factor: float) -> Array:
        factor = math.exp(log_factor)
        return np.log(np.exp(factor * margins).sum(axis=1)) - factor * own

    found = optimize.minimize_scalar(
        lambda x: weights @ losses(x), bounds=(-3, 5), options={"xatol": 1e-2}
    )
    return math.exp(found.x), losses(found.x)


def _held_out(found: Hypothesis, rows: Array) -> tuple[Array, Array]:
    """The labels, and their leave-one-out scores."""
    Y = found.targets.sample.Y[rows]
    return found.targets.restored(Y), found.targets.restored(Y - found.loo_errors(rows)[0])


def _mistakes(found: Hypothesis, rows: Array) -> int:
    """How many rows a classifier's leave-one-out scores put in the wrong class."""
    labels, scores = _held_out(found, rows)
    if labels.shape[1] == 1:
        return int(np.count_nonzero(labels * scores < 0))
    return int(np.count_nonzero(labels.argmax(axis=1) != scores.argmax(axis=1)))


def loosened(found: Hypothesis, blocks: list[Array]) -> Hypothesis:
    """The likelihood overrates free widths. So a classifier's widths
    go free only if that mends more mistakes than chance, or the tuning itself, could."""
    if (before := _mistakes(found, blocks[0])) < 8:
        return found
    rival = replace(found, frame=replace(found.frame, tie=LOOSE))
    rival = finer(rival, blocks).improved(blocks, 25, 0.5)
    needed = 1.5 * math.sqrt(before) + (rival.freedom - found.freedom) / 2
    return rival if before - _mistakes(rival, blocks[0]) > needed else found


def smoothed(found: Hypothesis, blocks: list[Array]) -> Hypothesis:
    """The likelihood spends its freedom on the flat tops of the classes, where nothing is at stake.
    So smoother rivals, with and without the bends, are judged by their held-out log loss."""
    blocks = blocks[:2]

    def loss(rival: Hypothesis) -> float:
        labels, scores = map(
            np.concatenate, zip(*(_held_out(rival, rows) for rows in blocks), strict=True)
        )
        weights = np.minimum(rival.targets.sample.weights[np.concatenate(blocks)], STEEP)
        return float(weights @ best_sharpness(labels, scores, weights)[1])

    starts = [found]
    if len(found.frame.bent) and not len(found.frame.pairs):
        frame, parameters = found.frame.unbent(
            found.parameters, np.ones(len(found.frame.bent), bool)
        )
        starts.append(replace(found, frame=frame, parameters=parameters))
    rivals = []
    for start, (wider, noisier) in itertools.product(starts, _SMOOTHINGS):
        widths, noise = start.parameters.widths + wider, start.parameters.noise + noisier
        rivals.append(
            replace(start, parameters=start.parameters._replace(widths=widths, noise=noise))
        )
    losses = np.array([loss(rival) for rival in rivals])
    # What was tuned on these very rows looks better than it is: the bends, and the first rival.
    losses[: len(_SMOOTHINGS)] *= 1 + 4 * len(found.frame.bent) / sum(map(len, blocks))
    losses[0] *= 1.1
    return rivals[int(losses.argmin())]
