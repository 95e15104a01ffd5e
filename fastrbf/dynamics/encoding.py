"""Training a block's encoder on a made-up run of its own model, where its hidden state is known."""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._runtime.types import Array
from ..model.model import Model
from .block import Block, Encoder
from .curve import Curve
from .known import Known
from .running import continued
from .steps import Predictor, output_units
from .structure import Structure
from .system import System

ENCODER_STEPS = 3000  # of the made-up run
_LEAST_NOISE = 1e-4  # that an encoder allows for, in standard units
_MEAN_HOLD = 8  # steps of a made-up input; its holds then range from one step to some tens


def fitted_encoder(
    block: Block, steps: int, u: Array, y: Array, straight: Array, is_odd: bool
) -> Encoder:
    """For the filter's oldest values, `block.memory` steps before the end of so many `steps`.

    It is a ridge regression along the inputs `u` (length, inputs), less the block's middle. `y`
    (length,) is the noisy output, and `straight` what that would be with no curve and no noise.
    """
    transfer, middle = block.filter, y.mean() * (not is_odd)
    units = output_units(np.column_stack([y, u]))
    y, z = (y - middle) / units[0], transfer.response(u.T)
    inverse = Curve.through(
        y, straight / (straight.std() or 1.0), len(block.curve.centers) | 1, is_odd
    )

    # Only the last steps of the output can tell of the state, and the inputs that led to them.
    ages = steps - np.arange(steps)[:, None] - np.array([0, *transfer.delays])
    is_used = (ages > 0) & (ages <= steps - max(transfer.delays))
    windows = sliding_window_view(np.column_stack([inverse(y), u / units[1:]]), steps, axis=0)
    X = windows.swapaxes(1, 2)[:, is_used]
    oldest = sliding_window_view(z, transfer.order)[steps - block.memory :][: len(X)]
    x_mean, z_mean = (A.mean(axis=0) * (not is_odd) for A in (X, oldest))
    X -= x_mean
    gram = X.T @ X + (len(X) * _LEAST_NOISE**2 + 1e-14 * np.square(X).sum()) * np.eye(X.shape[1])
    solved = np.linalg.solve(gram, X.T @ (oldest - z_mean))

    weights = np.zeros((transfer.order, *is_used.shape))
    weights[:, is_used] = solved.T
    weights[..., 1:] /= units[1:]
    inverse = inverse.unfolded().stretched(units[0])
    return Encoder(0, middle, inverse, weights, z_mean - x_mean @ solved)


def _run_from_rest(predictor: Predictor, structure: Structure, u: Array) -> Array:
    past = structure.at_rest(u[0], structure.middle)[1:]
    return continued(predictor, structure, structure.extended(past, u)[None])[1][0]


def with_new_encoders(structure: Structure, model: Model) -> Structure:
    """For blocks that have changed. The inputs make random steps all over their training range."""
    if structure.input_range is None or not any(block.encoder for block in structure.blocks):
        return structure
    rng, length = np.random.default_rng(0), ENCODER_STEPS + structure.max_lag
    low, high = structure.input_range
    levels = rng.uniform(low, high, (length + 1, structure.channels[0]))
    u = levels[np.cumsum(rng.random(length) < 1 / _MEAN_HOLD)]
    noise = model.noise * rng.normal(size=(length, model.outputs))
    Y = _run_from_rest(model.network, structure, u) + noise

    line = Curve(np.zeros(0), 1.0, np.ones(1))
    lines = tuple(replace(block, curve=line) for block in structure.blocks)
    affine = np.column_stack(model.network.affine_part())
    linear = System.linear(replace(structure, blocks=lines, known=Known()), affine)
    straight = _run_from_rest(linear.network, linear.structure, u)

    def renewed(block: Block) -> Block:
        if (old := block.encoder) is None:
            return block
        signals = u - block.middle, Y[:, old.output], straight[:, old.output]
        new = fitted_encoder(block, old.steps, *signals, structure.known.is_odd)
        return replace(block, encoder=replace(new, output=old.output))

    return replace(structure, blocks=tuple(map(renewed, structure.blocks)))
