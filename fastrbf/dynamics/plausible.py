"""Whether a quick linear model bears out a doubtful part of a record."""

import numpy as np

from .._runtime.types import Array
from .chains.experiment import Experiment
from .chains.orders import linear_fits
from .steps import are_known

LONGEST_DELAY = 100  # steps within which an input may explain an output
_WORSE = 2.0  # times the mean square error; less does a fit little harm
_SLIGHT = 0.002  # of an output's variance, which a model of the second order may miss in any plant


def _misfit(u: Array, y: Array) -> float:
    """The least mean square error of the models up to the second order, or else of a constant."""
    experiment = Experiment.of([(u, y[:, None])])
    delays = [range(min(LONGEST_DELAY, len(y) // 3) + 1)] * u.shape[1]
    errors = [fit.mean_square for fit in linear_fits(experiment, delays, highest=2, noise=0)]
    return float(min(errors, default=experiment.y.var()) * experiment.unit[0] ** 2)


def is_plausible(doubtful: tuple[Array, Array], safe: tuple[Array, Array]) -> bool:
    """Whether the `doubtful` version of a record is fitted about as well as the `safe` one.

    Each has inputs (steps, channels) and one output (steps,).
    """
    u, y = safe
    if not np.any(are_known(u) & ~np.isnan(y)):
        return False
    return bool(_misfit(*doubtful) <= _WORSE * _misfit(u, y) + _SLIGHT * np.nanvar(y))
