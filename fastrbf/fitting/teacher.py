"""The Gaussian process that a fit learns from."""

from typing import NamedTuple

from .._runtime.types import Array
from ..network.network import Network


class Teacher(NamedTuple):
    """The process that denoised the targets, in the units of the sample.

    Attributes
    ----------
    networks : list of Network
        Its mean, for each group of outputs.
    errors : (outputs,) array
        The mean square of its error on a new observation.
    excess : (outputs,) array
        The part of that which is not noise.
    held_out : (2, observations, outputs) array or None
        Its leave-one-out errors, and how far each row pulls its mean. For a summary, None.
    weights : (outputs, terms) array or None
        With slopes, its mean as weights on the whole dictionary.
    """

    networks: list[Network]
    errors: Array
    excess: Array
    held_out: Array | None
    weights: Array | None = None
