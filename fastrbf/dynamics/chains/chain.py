"""Linear dynamics and static maps in series, fitted by the prediction-error method.

The source is Ljung, System Identification (1999), chapters 7 and 10.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from ..._runtime.types import Array
from ..curve import Curve
from ..transfer import Transfer, convolved, lagged
from .experiment import Experiment, correlation_time

EXACT = 1e-20  # a mean square error, in standard units, below which all is rounding
# The largest of a fitted pole. Any tighter bound would be a leak that precise records can show, and
# a curve would then gain by making up for it.
RADIUS = 1 - 1e-7
_LEAST_GAIN = 0.5  # in the criterion, for which another step is taken; a parameter costs about 7
_TRANSIENT_RIDGE = 1e-3  # of the state of `first`, which the output may hardly show
_DECAYED = 1e-6  # a free response that starts at 1 and is this small where it counts is gone
MOST_STEPS = 20  # of Levenberg-Marquardt, in a full fit
_REFITTING_STEPS = 4  # of it, from a fit to much the same steps
_TRIALS = 6  # of a step, each with ten times the damping of the last


@dataclass(frozen=True, eq=False)
class Chain:
    """`y = last(curves(first(u))) + offset / A + e / D`, with white errors e.

    A is the denominator of `last`, and `D(q) = 1 + noise[0] q⁻¹ + …`. With no `noise` this is an
    output-error model. With no `curves` it is linear. With no `first`, each input has a curve, as
    in a Hammerstein model. With a `last` that has no dynamics, it is a Wiener model.

    The `transient` (pieces, length) is the free response of `first` in an experiment.
    """

    last: Transfer
    offset: float
    noise: Array
    curves: tuple[Curve, ...] = ()
    first: Transfer | None = None
    transient: Array | float = 0.0

    @property
    def parameters(self) -> Array:
        first = np.zeros(0) if self.first is None else self.first.parameters
        weights = [curve.weights for curve in self.curves]
        return np.concatenate([self.last.parameters, [self.offset], *weights, first, self.noise])

    def with_parameters(self, values: Array, radius: float) -> "Chain":
        sizes = [self.last.size, 1, *(len(curve.weights) for curve in self.curves)]
        sizes.append(0 if self.first is None else self.first.size)
        last, offset, *weights, first, noise = np.split(values, np.cumsum(sizes))
        return replace(
            self,
            last=self.last.with_parameters(last, radius),
            offset=float(offset[0]),
            noise=noise,
            curves=tuple(map(Curve.with_weights, self.curves, weights)),
            first=self.first and self.first.with_parameters(first, radius),
        )

    @property
    def are_nodes(self) -> Array:
        """Which of the `parameters` are the weights of nodes."""
        before = np.zeros(self.last.size + 1, bool)
        mask = np.concatenate([before, *(np.arange(len(c.weights)) > 0 for c in self.curves)])
        return np.pad(mask, (0, len(self.parameters) - len(mask)))

    @property
    def entry(self) -> Transfer:
        """The dynamics that the inputs meet first, which hold their delays."""
        return self.first or self.last

    @property
    def size(self) -> int:
        """The number of its parameters and states."""
        return len(self.parameters) + self.last.order + (self.first.order if self.first else 0)

    @property
    def max_lag(self) -> int:
        """Of the inputs."""
        return self.last.max_lag + (0 if self.first is None else self.first.max_lag)

    def with_delays(self, delays: tuple[int, ...]) -> "Chain":
        entry = replace(self.entry, delays=delays)
        return replace(self, first=entry) if self.first else replace(self, last=entry)

    def with_lag(self, allowed: list[range]) -> "Chain":
        """With one more pole in its `entry`, in the place of half its spare delay or a step."""
        least = [own[0] for own in allowed]
        time = max(min(np.subtract(self.entry.delays, least)) / 2, 1.0)
        entry = self.entry.with_pole(pole := min(time / (1 + time), self.entry.next_pole), least)
        if self.first:
            return replace(self, first=entry)
        return replace(self, last=entry, offset=self.offset * (1 - pole))

    def mapped(self, signals: Array) -> Array:
        """Each of `signals` through its curve, if there are any."""
        if not self.curves:
            return signals
        return np.array([curve(s) for curve, s in zip(self.curves, signals, strict=True)])

    def weighted(self, signals: Array, experiment: Experiment) -> Array:
        """Errors of the output, as they count: whitened, and times the weights."""
        if len(self.noise):
            signals = convolved(np.append(1.0, self.noise), signals)
        return experiment.weighted(signals)


class Span:
    """Ridge regression on a few `columns` (columns, pieces, length), in each piece on its own.

    `ridges` (columns,) are the roots of the penalties.
    """

    def __init__(self, columns: Array, ridges: Array) -> None:
        count, pieces, self._length = columns.shape
        penalties = np.broadcast_to(np.diag(ridges), (pieces, count, count))
        design = np.concatenate([columns.transpose(1, 2, 0), penalties], axis=1)
        left, sizes, right = np.linalg.svd(design, full_matrices=False)
        is_kept = sizes > np.maximum(1e-12 * sizes[:, :1], _DECAYED)
        self._ridges, self._basis = ridges, left * is_kept[:, None]
        self._inverse = right.mT / np.where(is_kept, sizes, np.inf)[:, None]

    def weights(self, signal: Array, held: Array) -> Array:
        """(pieces, columns), for a `signal` (pieces, length). The penalties are on their sums with
        the weights that are `held` already."""
        target = np.hstack([signal, -self._ridges * held])
        return (self._inverse @ (target[:, None] @ self._basis).mT)[..., 0]

    def rest(self, signals: Array) -> Array:
        """What the columns leave of `signals` (signals, pieces, length)."""
        signals, basis = signals.swapaxes(0, 1), self._basis[:, : self._length]
        return (signals - signals @ basis @ basis.mT).swapaxes(0, 1)


def _combined(weights: Array, columns: Array) -> Array:
    """Of `columns` (columns, pieces, length), with each piece's own `weights` (pieces, columns)."""
    return np.einsum("pk,kpt->pt", weights, columns)


class Response:
    """A chain's run along an experiment, from the state that suits each piece best.

    The errors are linear in the state of `last`, so that is solved for (variable projection). The
    state of `first` takes one Gauss-Newton step, which the chain's `transient` keeps.
    """

    def __init__(self, chain: Chain, experiment: Experiment) -> None:
        self.experiment, last, first = experiment, chain.last, chain.first
        pieces, length = experiment.y.shape
        lead, self.signals, own = len(chain.noise), experiment.u, np.empty((0, length))
        free = experiment.from_starts(last.free_responses(length), lead)
        unpenalized = len(free)
        if first is not None:
            own = np.linalg.qr(first.free_responses(length).T)[0].T
        own = experiment.from_starts(own, lead)
        held = (own * chain.transient).sum(axis=2).T
        if first is not None:
            self._inner_taps = first.tap_slopes(experiment.u)
            forced = np.tensordot(first.b.ravel(), self._inner_taps, 1)
            self.signals = (forced + _combined(held, own))[None]
            self._gains = chain.curves[0].slopes(self.signals[0])
            free = np.concatenate([free, last.of_one(0, self._gains * own)])

        self._terms = list(map(Curve.terms, chain.curves, self.signals))
        mapped = [
            np.tensordot(c.weights, t, 1) for c, t in zip(chain.curves, self._terms, strict=True)
        ]
        self._taps = last.tap_slopes(np.array(mapped) if mapped else self.signals)
        self._level = last.over_denominator(np.ones((1, pieces, length)))
        forced = np.tensordot(last.b.ravel(), self._taps, 1) + chain.offset * self._level[0]

        ridges = _TRANSIENT_RIDGE * (np.arange(len(free)) >= unpenalized)
        self._span = Span(chain.weighted(free, experiment), ridges)
        missed = chain.weighted(experiment.y - forced, experiment)
        states = self._span.weights(missed, np.hstack([np.zeros((pieces, unpenalized)), held]))
        self.run = forced + _combined(states, free)
        self.errors = chain.weighted(experiment.y - self.run, experiment)
        self.mean_square = float(np.square(self.errors).sum()) / experiment.count + EXACT
        self.chain = replace(chain, transient=_combined(held + states[:, unpenalized:], own))

    def map_slopes(self) -> Array:
        """The derivatives of the run by the offset and the curves' weights."""
        responses = map(self.chain.last.of_one, range(len(self._terms)), self._terms)
        return np.concatenate([self._level * self.experiment.shows_offset, *responses])

    def as_rows(self, slopes: Array) -> Array:
        """Weighted `slopes`, less what a change of state does as well, as (parameters, steps)."""
        return self._span.rest(slopes).reshape(-1, self.experiment.y.size)

    def slopes(self) -> Array:
        """The derivatives of the weighted predictions by the parameters, (parameters, steps)."""
        chain, last, experiment = self.chain, self.chain.last, self.experiment
        parts = [last.pole_slopes(self.run), self._taps, self.map_slopes()]
        if chain.first is not None:
            inner = np.concatenate([chain.first.pole_slopes(self.signals[0]), self._inner_taps])
            parts.append(last.of_one(0, self._gains * inner))
        past_errors = lagged(self.run - experiment.y, range(1, len(chain.noise) + 1))
        slopes = [
            chain.weighted(np.concatenate(parts), experiment),
            experiment.weighted(past_errors),
        ]
        return self.as_rows(np.concatenate(slopes))

    @property
    def is_exact(self) -> bool:
        return self.mean_square < 2 * EXACT

    @cached_property
    def independent(self) -> float:
        """The number of independent errors that these are worth."""
        return self.experiment.count / correlation_time(self.errors)

    def misfit(self, count: float) -> float:
        """Twice the negative logarithm of the posterior, if the errors are worth `count`
        independent ones. The nodes' weights have a standard normal prior."""
        weights = self.chain.parameters[self.chain.are_nodes]
        return count * math.log(self.mean_square) + float(weights @ weights)


def triangle(columns: Array) -> Array:
    """The R of the QR factors of `columns` (columns, rows), which are overwritten."""
    return linalg.qr(columns.T, overwrite_a=True, mode="raw", check_finite=False)[1]


def column_sizes(A: Array) -> Array:
    """Their norms, or the largest for one that is only rounding and must stay so."""
    norms = np.linalg.norm(A, axis=0)
    return np.where(norms > 1e-14 * norms.max(), norms, max(norms.max(), 1.0))


def _linearized(
    response: Response, slopes: Array, values: Array, are_nodes: Array
) -> tuple[Array, Array]:
    """A small design and a target. A step in the parameters `values` changes the `misfit` by about
    as much as it changes `‖design @ step − target‖²`."""
    unit = math.sqrt(response.mean_square * response.experiment.count / response.independent)
    R = triangle(np.vstack([slopes, response.errors.ravel()])) / unit
    prior = np.diag(1.0 * are_nodes)
    return np.vstack([R[:, :-1], prior]), np.append(R[:, -1], -prior @ values)


def with_best_curves(response: Response) -> Response:
    """With the best curves and offset for its linear dynamics, by least squares."""
    chain, experiment = response.chain, response.experiment
    slopes = response.as_rows(chain.weighted(response.map_slopes(), experiment))
    values, own = chain.parameters, slice(chain.last.size, chain.last.size + len(slopes))
    design, target = _linearized(response, slopes, values[own], chain.are_nodes[own])
    values[own] += linalg.lstsq(design, target, 1e-10)[0]
    return Response(chain.with_parameters(values, 1.0), experiment)


def refined(response: Response, most_steps: int) -> Response:
    """After at most so many steps of Levenberg-Marquardt on the `misfit`."""
    experiment, damping = response.experiment, 1e-6
    for _ in range(most_steps):
        count, values = response.independent, response.chain.parameters
        design, target = _linearized(response, response.slopes(), values, response.chain.are_nodes)
        scales = column_sizes(design)
        left, sizes, right = linalg.svd(design / scales, False, lapack_driver="gesvd")
        pulls, before = left.T @ target, response.misfit(count)
        for _ in range(_TRIALS):
            step = right.T @ (pulls * sizes / (sizes**2 + damping**2)) / scales
            trial = Response(response.chain.with_parameters(values + step, RADIUS), experiment)
            if trial.misfit(count) < before:
                response, damping = trial, max(damping / 10, 1e-12)
                break
            damping = min(max(10 * damping, sizes[sizes > 1e-12].min()), 10.0)
        if response.misfit(count) > before - _LEAST_GAIN:
            break
    return response


def refitted(chain: Chain, experiment: Experiment) -> Response:
    return refined(Response(chain, experiment), _REFITTING_STEPS)
