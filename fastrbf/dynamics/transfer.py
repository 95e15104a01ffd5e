"""Linear dynamics from several signals to one."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.signal import lfilter

from .._runtime.types import Array


def delayed(signals: Array, lag: int) -> Array:
    """Along the last axis. Before its start, each signal is held at its first value."""
    result, kept = np.empty_like(signals), max(signals.shape[-1] - lag, 0)
    result[..., :lag], result[..., lag:] = signals[..., :1], signals[..., :kept]
    return result


def convolved(polynomial: Array, signals: Array) -> Array:
    """`polynomial(q⁻¹) signals`, which are 0 before their start."""
    # Without the needless pole at 0, SciPy would loop over the signals in Python.
    return lfilter(polynomial, [1.0, 0.0], signals) if signals.size else signals


def lagged(signals: Array, lags: Array | range) -> Array:
    """`signals` at each of `lags`, on a new first axis. Before their start they are 0."""
    result = np.zeros((len(lags), *signals.shape))
    for row, lag in zip(result, lags, strict=True):
        row[..., lag:] = signals[..., : max(signals.shape[-1] - lag, 0)]
    return result


def stable_radius(steps: int) -> float:
    """Of poles. In so many steps, a slower decay could not be told from none."""
    return 1 - 0.1 / steps


def within_radius(polynomial: Array, radius: float) -> Array:
    """The monic polynomial whose roots are its own, mirrored into the unit circle and then drawn in
    to `radius`. Mirroring a root changes only the scale of the magnitude response."""
    roots = np.roots(polynomial)
    sizes = np.abs(roots) + 1e-300
    if (sizes <= radius).all():
        return polynomial
    return np.poly(roots / sizes * np.minimum(np.minimum(sizes, 1 / sizes), radius)).real


@dataclass(frozen=True, eq=False)
class Transfer:
    """`A(q) x[t] = Σ b[j, k] s[j][t − delays[j] − k]`, with `b` of shape (signals, taps).

    `A(q) = (1 + a[0] q⁻¹ + a[1] q⁻² + …) (1 − q⁻¹)^integrators`, where q⁻¹ delays by one step.
    Signals have time on their last axis.
    """

    a: Array
    b: Array
    delays: tuple[int, ...]
    integrators: int = 0

    @cached_property
    def differences(self) -> Array:
        """The coefficients of `(1 − q⁻¹)^integrators`."""
        return np.atleast_1d(np.poly(np.ones(self.integrators)))

    @cached_property
    def denominator(self) -> Array:
        """The coefficients of A."""
        return np.convolve(np.append(1.0, self.a), self.differences)

    @property
    def order(self) -> int:
        return len(self.a) + self.integrators

    @property
    def taps(self) -> int:
        return self.b.shape[1]

    @property
    def max_lag(self) -> int:
        """Of the signals."""
        return max(self.delays) + self.taps - 1

    @property
    def size(self) -> int:
        """The number of parameters."""
        return len(self.a) + self.b.size

    @property
    def next_pole(self) -> float:
        """A start for one more pole: twice as fast as the fastest, so that the two differ."""
        return float(np.abs(np.roots(self.denominator)).min(initial=1.0)) ** 2

    def over_denominator(self, signals: Array) -> Array:
        """`signals / A`, from a state of zero."""
        return lfilter([1.0], self.denominator, signals) if self.order else signals

    def drive(self, signals: Array) -> Array:
        """The right-hand side, for `signals` with one on each row."""
        parts = zip(self.b, map(delayed, signals, self.delays), strict=True)
        return np.sum([convolved(b, signal) for b, signal in parts], axis=0)

    def response(self, signals: Array) -> Array:
        return self.over_denominator(self.drive(signals))

    def of_one(self, j: int, signals: Array) -> Array:
        """The response to `signals` in the place of signal j."""
        return lfilter(self.b[j], self.denominator, delayed(signals, self.delays[j]))

    def tap_slopes(self, signals: Array) -> Array:
        """The derivatives of the response by `b.ravel()`, which are linear in `signals`."""
        filtered = self.over_denominator(np.array(list(map(delayed, signals, self.delays))))
        return np.concatenate([lagged(signal, range(self.taps)) for signal in filtered])

    def pole_slopes(self, response: Array) -> Array:
        """The derivatives of the `response` by `a`."""
        filtered = lfilter(-self.differences, self.denominator, response)
        return lagged(filtered, range(1, len(self.a) + 1))

    def free_responses(self, length: int) -> Array:
        """A basis of the responses to no input, (order, length)."""
        return lagged(self.over_denominator(np.eye(1, length)[0]), range(self.order))

    def with_pole(self, pole: float, least: list[int]) -> "Transfer":
        """In series with a lag of gain 1. Each delay is shorter by its mean delay, as far as the
        `least` allow, so that the response changes little."""
        shift = round(pole / (1 - pole))
        delays = tuple(
            max(delay - shift, own) for delay, own in zip(self.delays, least, strict=True)
        )
        a = np.convolve(np.append(1.0, self.a), [1, -pole])[1:]
        return replace(self, a=a, b=self.b * (1 - pole), delays=delays)

    def with_parameters(self, values: Array, radius: float) -> "Transfer":
        """From `a` and then `b.ravel()`, with no pole of the first beyond `radius`."""
        a = within_radius(np.append(1.0, values[: len(self.a)]), radius)[1:]
        return replace(self, a=a, b=values[len(self.a) :].reshape(self.b.shape))

    @property
    def parameters(self) -> Array:
        return np.append(self.a, self.b)
