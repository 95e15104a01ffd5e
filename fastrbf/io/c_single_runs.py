"""How far the rounding of single precision carries a system's free run."""

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.types import Array
from ..dynamics.block import Block
from ..dynamics.linearizing import propagate
from ..dynamics.running import continued
from ..dynamics.structure import Structure
from ..model.model import Model
from ..network.network import Network
from .c_single import allowed_error, rounded_values

STEPS = 1000  # of the run on which the error is measured
_MARGIN = 5.0  # over that, since other inputs and compilers round in other ways
_HOLDS = 1, 8, 64  # steps for which its inputs stay put, in turn, so that any pole is excited


def _inputs(structure: Structure, rng: np.random.Generator) -> Array:
    """Random steps within the training inputs' usual range."""
    assert structure.input_range is not None
    low, high = structure.input_range
    holds = np.resize(_HOLDS, STEPS)
    return np.repeat(rng.uniform(low, high, (STEPS, len(low))), holds, axis=0)[:STEPS]


def _block_errors(block: Block, u: Array, z: Array) -> Array:
    """Of z, along exact values of the inputs `u` and of `z` from rest."""
    recursion, signals = block.recursion, np.column_stack([u - block.middle, z])
    signals = np.pad(signals, [(len(recursion), 0), (0, 0)], mode="edge")
    exact, rounded = np.zeros(len(z)), np.zeros(len(z), np.float32)
    for lag, column in np.argwhere(recursion):
        values = signals[len(recursion) - lag :, column][: len(z)]
        exact += recursion[lag, column] * values
        rounded += np.float32(recursion[lag, column]) * values.astype(np.float32)
    return block.filter.over_denominator(rounded - exact)


def run_errors(model: Model, exported: Network, structure: Structure) -> Array:
    """The largest error of each output in a free run of the `exported` network in floats.

    Each step's rounding is measured along the exact run, and carried on by that run's slopes.
    Raises `ValueError` if that is more than is allowed.
    """
    first = structure.max_lag
    u = _inputs(structure, np.random.default_rng(0))
    past = structure.at_rest(u.mean(axis=0), structure.middle)[1:]
    signals = structure.extended(past, u)
    X, Y = (run[0] for run in continued(model.network, structure, signals[None]))
    count = int(np.append(structure.is_within_reach(Y), False).argmin())
    moved = np.zeros(signals.shape)
    for block, column in zip(structure.blocks, structure.block_columns, strict=True):
        z = signals[first:, column + 1]
        moved[first:, column] = block.curve.slopes(z) * _block_errors(block, u, z)
    X, Y, moved = X[:count], Y[:count], structure.regressors(moved, first, first + count)
    errors = (rounded_values(exported, X + moved) - Y)[..., None]
    slopes = doubles(model.gradient(X)[..., : len(structure.feedback)])
    propagate(errors, slopes, np.arange(count), structure.feedback)
    # An unstable run magnifies any error, so only the steps near the training outputs count.
    is_near = (np.abs(Y - structure.middle) <= structure.extent).all(axis=1)
    worst = _MARGIN * np.abs(errors[is_near, :, 0]).max(axis=0, initial=0.0)
    excess = worst / allowed_error(model.noise, structure.extent)
    if not (excess <= 1).all():
        k = int(np.argmax(excess))
        raise ValueError(
            f"`model`'s free run would be off by {worst[k]:.2g} in single precision, which is "
            f"{excess[k]:.3g} times what is allowed: its slow poles magnify the rounding. Subtract "
            'the offset of `y` before fitting, sample less often, or use dtype="double".'
        )
    return worst
