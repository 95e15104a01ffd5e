"""One width for each input, and the noise level, from a Gaussian process's marginal likelihood."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from .._runtime.types import Array
from ..basis.centers import Centers, scale_of
from ..basis.kernels import Gaussian, KernelType
from .sample import JITTER, STEEP, Sample, deviations

IGNORED = 1e100  # the width of an input that never varies
_WIDTHS = (math.log(1e-4), math.log(1e4))  # in standard deviations of the input
_NOISE = (math.log(1e-12), math.log(1e3))  # as a share of the signal's variance
_PRIOR = 0.05  # precision of the log widths: it decides only what the data cannot
_STARTS = ((0.1, 0.03), (0.4, 0.1), (1.0, 1e-2), (3.0, 1e-4))  # width over √inputs, and noise
_DETAIL = ((0.04, 0.1), (0.01, 0.1), (0.0025, 0.1))
_STAGES = ((150, 25), (400, 12), (1000, 12))  # rows, and the most evaluations on them
_MOST_OUTPUTS = 8
_MOST_DAMPINGS = 60  # each multiplies the damping by 4


class _Point(NamedTuple):
    """The loss at the log widths and log noise, and a call that gives its gradient and Hessian."""

    parameters: Array
    loss: float
    derivatives: Callable[[], tuple[Array, Array]]


@dataclass(frozen=True)
class _Likelihood:
    """Of a standardised sample, with the signal variance profiled out."""

    sample: Sample
    kernel: KernelType
    ties: Any  # (inputs + 1, parameters): which parameter each width, and the noise, takes
    low: Array
    high: Array

    def at(self, parameters: Array) -> _Point:
        Z, Y = self.sample.X, self.sample.Y
        logs = self.ties @ parameters
        scale, noise = scale_of(np.exp(logs[:-1])), math.exp(logs[-1])
        centers, diagonal = Centers(Z, scale, self.kernel), noise / self.sample.weights
        K = centers.matrix(Z)
        K.flat[:: len(Z) + 1] += diagonal + JITTER
        factor, failed = lapack.dpotrf(K.T, lower=True, overwrite_a=True)
        solved = lapack.dpotrs(factor, Y, lower=True)[0]
        repeats, within = self.sample.repeats.sum(), self.sample.scatter.sum() / noise
        count = len(Z) + repeats
        fit = (solved * Y).sum() + within
        if failed or not fit > 0:
            return _Point(parameters, math.inf, lambda: (0 * parameters, np.eye(len(parameters))))
        prior = np.append(np.full(len(parameters) - 1, _PRIOR), 0.0)
        offset = parameters - 0.5 * math.log(Z.shape[1])
        loss = 0.5 * (count * math.log(fit) + repeats * logs[-1] + prior @ offset**2)

        def derivatives() -> tuple[Array, Array]:
            # dK / d(log width k) is slopes * (z_k − z_k')² * stretch[k].
            gaussian = self.kernel == Gaussian
            slopes = centers.matrix(Z, derivative=not gaussian)
            stretch = (2.0 if gaussian else -2.0) * scale**2
            powers, d = np.column_stack([np.ones(len(Z)), Z, Z * Z]), Z.shape[1]

            def weighted(sums: Array) -> Array:
                return (Z * Z * sums[:, :1] - 2 * Z * sums[:, 1 : 1 + d] + sums[:, -d:]) * stretch

            pull, information = np.zeros(d + 1), np.zeros((d + 1, d + 1))
            for a in solved.T:
                moved = np.column_stack([weighted(slopes @ (powers * a[:, None])), diagonal * a])
                pull += a @ moved
                information += moved.T @ lapack.dpotrs(factor, moved, lower=True)[0]
            pull[-1] += within
            information[-1, -1] += within
            inverse = lapack.dpotri(factor, lower=True, overwrite_c=True)[0].T  # one triangle
            slopes *= inverse
            trace = np.append(2 * weighted(slopes @ powers).sum(0), diagonal @ inverse.diagonal())
            trace[-1] += repeats
            gradient = 0.5 * (trace - count / fit * pull)
            # The "average information" stands in for the Hessian, and costs almost nothing.
            hessian = 0.5 * count / fit * (information - np.outer(pull, pull) / fit)
            return (
                self.ties.T @ gradient + prior * offset,
                self.ties.T @ hessian @ self.ties + np.diag(prior),
            )

        return _Point(parameters, loss + np.log(factor.diagonal()).sum(), derivatives)

    def minimize(self, start: Array, evaluations: int) -> tuple[float, Array]:
        """Damped Newton steps within the bounds."""
        best = self.at(np.clip(start, self.low, self.high))
        while best.loss == math.inf and best.parameters[-1] < 0:
            best = self.at(np.append(best.parameters[:-1], best.parameters[-1] + 2))
        now, loss, damping = best.parameters, best.loss, 0.1
        gradient, hessian = best.derivatives()
        for left in reversed(range(evaluations)):
            free = np.where(gradient > 0, now > self.low, now < self.high)
            step, curvature = np.zeros(len(now)), hessian[np.ix_(free, free)]
            if not (np.isfinite(gradient).all() and np.isfinite(hessian).all()):
                break
            for _ in range(_MOST_DAMPINGS):
                damped = curvature + damping * np.eye(len(curvature))
                step[free] = -np.linalg.solve(damped, gradient[free])
                if np.abs(step).max() <= 2:
                    break
                damping *= 4
            if not -gradient @ step >= 0.2:
                break
            del best  # it holds a factorisation
            best = self.at(np.clip(now + step, self.low, self.high))
            if best.loss < loss:
                now, loss, damping = best.parameters, best.loss, max(damping / 4, 0.01)
                if left:
                    gradient, hessian = best.derivatives()
            else:
                damping = 4 * damping + float(abs(gradient @ step) / (step @ step))
        return loss, now


def input_scales(X: Array, labels: Array) -> Array:
    """Standard deviations, shared by inputs with one label."""
    each, most = deviations(X), np.ptp(np.quantile(X, [0.05, 0.95], axis=0), axis=0)
    each = np.where(most > 0, np.minimum(each, most), each)  # a few wild rows must not set it
    return np.array([each[labels == label].max() for label in labels])


def learn(
    sample: Sample,
    scales: Array,
    labels: Array,
    kernel: KernelType,
    spread: Array | None,
    rng: np.random.Generator,
    on_stage: Callable[[], object],
) -> tuple[Array, float, float]:
    """The widths, unless `spread` fixes them; the ratio of noise to signal variance; and the
    negative log likelihood, up to terms that depend only on the number of rows.

    Several starts compete on a few rows, and the best is refined on more and more.
    """
    used, sizes = scales > 0, sample.deviations
    if spread is None:
        widths = np.where(used, scales * math.sqrt(max(used.sum(), 1)), IGNORED)
    else:
        widths = spread.copy()
    if len(sample) < 3 or not used.any() or not sizes.any():
        return widths, 1e-3, 0.0
    sample = sample[rng.permutation(len(sample))]
    units = (scales if spread is None else spread)[used]
    Z = (sample.X[:, used] - np.median(sample.X[:, used], axis=0)) / units
    outputs = np.flatnonzero(sizes)
    outputs = outputs[np.linspace(0, len(outputs) - 1, min(len(outputs), _MOST_OUTPUTS), dtype=int)]
    Y = (sample.Y - sample.level)[:, outputs] / sizes[outputs]
    sample = replace(sample, X=Z, Y=Y, scatter=sample.scatter[:, outputs] / sizes[outputs] ** 2)

    shared = np.unique(labels[used] * (spread is None), return_inverse=True)[1]
    count = shared.max() + 1
    ties = sparse.eye_array(count + 1, format="csr")[np.append(shared, count)]
    bounds = np.array([_WIDTHS if spread is None else (0.0, 0.0)] * count + [_NOISE])

    # The noise is that of a row of weight 1, and its bounds must allow for the other rows.
    light, heavy = np.log(np.quantile(sample.weights, [0.1, 0.9]))
    bounds[-1] += [min(light, 0.0), max(heavy, 0.0)]

    def start(guess: tuple[float, float]) -> Array:
        return np.log([guess[0] * math.sqrt(Z.shape[1])] * count + [guess[1]])

    starts = list(map(start, _STARTS))
    if spread is not None:  # the noise alone needs little
        starts, sample = starts[-2:], sample[: _STAGES[1][0]]
    if heavy > math.log(STEEP):  # the heavy rows may be the ordinary ones
        starts += [np.append(s[:-1], s[-1] + heavy) for s in starts]
    for rows, evaluations in _STAGES:
        likelihood = _Likelihood(sample[:rows], kernel, ties, *bounds.T)
        if len(starts) == 1 and spread is None:  # more rows can show detail that looked like noise
            starts = [min([*starts, *map(start, _DETAIL)], key=lambda s: likelihood.at(s).loss)]
        found = sorted((likelihood.minimize(s, evaluations) for s in starts), key=lambda f: f[0])
        starts = [found[0][1]]
        on_stage()
        if rows >= len(sample):
            break
    logs = ties @ starts[0]
    widths[used] = units * np.exp(logs[:-1])
    units_of_y = len(likelihood.sample) * np.log(sizes[outputs]).mean()
    return widths, math.exp(logs[-1]), found[0][0] + units_of_y
