"""First guesses at the inputs' delays, by trying them all at once."""

import math

import numpy as np
from scipy import linalg
from scipy.signal import fftconvolve, lfilter

from ..._runtime.types import Array
from .experiment import Experiment

_TIME_CONSTANTS = 0.3, 3.0, 10.0, 30.0  # in steps, of the filters that take out the noise
_LEAD = 300  # steps in which the slowest of them settles


def _smoothed(signals: Array, pole: float, lead: int) -> Array:
    """Through two first-order lags, with `lead` steps of their first values in front."""
    held = np.pad(signals, [(0, 0)] * (signals.ndim - 1) + [(lead, 0)], mode="edge")
    return lfilter([(1 - pole) ** 2], [1, -2 * pole, pole**2], held)


def _explained(target: Array, known: Array, signal: Array, weights: Array, longest: int) -> Array:
    """For each delay up to `longest`, the share of the `target` that the delayed `signal` explains,
    beyond what the `known` regressors do.

    `target` and `weights` are (pieces, length), and `known` holds several such. `signal` starts
    `longest` steps sooner.
    """
    basis = linalg.orth((known * weights).reshape(len(known), -1).T, 1e-10).T
    rest = (target * weights).ravel()
    rest = rest - basis @ rest @ basis

    def products(columns: Array, values: Array) -> Array:
        columns = columns.reshape(-1, *weights.shape) * weights
        return fftconvolve(values[None], columns[..., ::-1], "valid", axes=2).sum(axis=1)[:, ::-1]

    pull, *shared = products(np.vstack([rest, basis]), signal)
    whole = products(weights, signal**2)[0]
    own = np.maximum(whole - np.square(shared).sum(axis=0), 0.0) + 1e-10 * whole + 1e-100
    return pull**2 / own / (rest @ rest + 1e-100)


def likely_delays(experiment: Experiment, allowed: list[range]) -> list[tuple[int, ...]]:
    """One of the `allowed` delays for each input, from each of a few least-squares models.

    Noise on the output swamps such a model unless both signals are first smoothed about as much as
    the plant smooths (Steiglitz and McBride 1965), so several degrees are tried.
    """
    longest = max(own[-1] for own in allowed)
    found, lead, length = [], longest + _LEAD, experiment.y.shape[1]
    for time in _TIME_CONSTANTS:
        y, u = (_smoothed(s, math.exp(-1 / time), lead) for s in (experiment.y, experiment.u))
        known = [np.ones(experiment.y.shape), y[:, lead - 1 : -1], y[:, lead - 2 : -2]]
        delays: dict[int, int] = {}
        for j in [*range(len(u))] * min(len(u), 2):  # each again, once the others are known
            others = [u[k, :, lead - d :][:, :length] for k, d in delays.items() if k != j]
            shares = _explained(
                y[:, lead:], np.array(known + others), u[j, :, _LEAD:], experiment.weights, longest
            )
            delays[j] = allowed[j][np.argmax(shares[allowed[j]])]
        found.append(tuple(delays.values()))
    return list(dict.fromkeys(found))
