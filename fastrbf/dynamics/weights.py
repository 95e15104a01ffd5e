"""The weights of given terms: by least squares one step ahead, then tuned for the free run.

Noise on the measured outputs that feed back biases a one-step fit, and a free run amplifies that.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from .._runtime.factorizations import stacked_factor
from .._runtime.types import Array
from ..network.maps import OutputMap
from ..network.network import Network
from ..network.nodes import Nodes, PlainNodes
from .known import Known
from .linearizing import pole_radius, propagate
from .steps import Steps
from .structure import Structure

_BLOCK = 8192  # rows of a design held at once
_RIDGES = np.logspace(-17, 3, 41)  # for each row, among which the evidence chooses
_FREE = 1e-10  # the root of the ridge of an affine term: it only decides between twin columns
_INSIDE = 1 - 1e-6  # so that rounding leaves no pole beyond its limit
_MOST_STEPS = 6  # of Levenberg-Marquardt, at each horizon
_LEAST_GAIN = 0.02  # in the logarithm of the cost, for which another step is taken
ONE_STEP_SHARE = 0.5  # without the one-step error in the cost, tuning often ends in divergence


@dataclass(frozen=True, eq=False)
class Terms:
    """A model without its weights. `units` (outputs,) are the outputs' standard deviations.

    Its maps are those of the network that it is `like`, if any.
    """

    nodes: Nodes
    units: Array
    like: Network | None = None

    @classmethod
    def knowing(cls, plain: PlainNodes, units: Array, known: Known) -> "Terms":
        nodes = known.built_into(plain)
        if known.bounds is None:
            return cls(nodes, units)
        like = nodes.combine(np.zeros((len(units), len(plain))))
        return cls(nodes, units, replace(like, bounds=known.bounds))

    def __len__(self) -> int:
        return len(self.nodes.plain.affine) + len(self.nodes.plain.centers)

    @property
    def output_map(self) -> OutputMap | None:
        return None if self.like is None else self.like.output_map

    def network(self, weights: Array) -> Network:
        inner = self.nodes.combine(weights)
        return inner if self.like is None else self.like.around(inner)


@dataclass(frozen=True, eq=False)
class Fit:
    """With `weights` (outputs, terms) changed by Δ, the penalised one-step error is about
    `error + ‖factor Δᵀ / sizes‖²`. `sizes` (outputs,) are those of the mapped outputs."""

    terms: Terms
    weights: Array
    factor: Array
    error: float
    sizes: Array

    @property
    def network(self) -> Network:
        return self.terms.network(self.weights)


def _likeliest_ridge(R: Array, affine: int, count: int, rows: int) -> float:
    """For the radial terms, by the evidence (MacKay 1992). `R` is the triangle of [design, Y]."""
    U, singular, _ = linalg.svd(
        R[affine:count, affine:count], check_finite=False, lapack_driver="gesvd"
    )
    ratios = singular**2 / (rows * _RIDGES[:, None])
    errors = 1 / (1 + ratios) @ np.square(U.T @ R[affine:count, count:])
    errors += np.square(R[count:, count:]).sum(axis=0) + 1e-300
    losses = rows * np.log(errors).mean(axis=1) + np.log1p(ratios).sum(axis=1)
    return float(rows * _RIDGES[np.argmin(losses)])


def one_step_fit(terms: Terms, steps: Steps, damping: float = 1.0) -> Fit:
    """Ridge regression on the complete steps, with `damping` times the likeliest ridge."""
    count, outputs, affine = len(terms), len(terms.units), len(terms.nodes.plain.affine)
    known, rows = terms.network(np.zeros((outputs, count))), steps.complete
    Y = steps.Y[rows] if terms.output_map is None else terms.output_map(steps.Y[rows])
    sizes = terms.units if terms.output_map is None else Y.std(axis=0) + 1e-100
    R = np.zeros((count + outputs,) * 2, order="F")
    for start in range(0, len(rows), _BLOCK):
        Z = known.mapped(steps.X[rows[start : start + _BLOCK]])
        targets = Y[start : start + _BLOCK] - (
            known.unmapped()(Z) if len(known.offset.points) else 0
        )
        R = stacked_factor(
            R, np.vstack([terms.nodes.at(Z)(slice(None)), (targets / sizes).T]).T, False
        )
    roots = np.r_[np.full(count, _FREE), np.zeros(outputs)]
    if count > affine:
        roots[affine:count] = np.sqrt(damping * _likeliest_ridge(R, affine, count, len(rows)))
    R = stacked_factor(R, np.asfortranarray(np.diag(roots)), False)
    factor = np.asfortranarray(R[:count, :count])
    weights = linalg.solve_triangular(factor, R[:count, count:], check_finite=False)
    return Fit(terms, (weights * sizes).T, factor, float(np.square(R[count:, count:]).sum()), sizes)


def radius_of(fit: Fit, structure: Structure) -> float:
    """Of the affine part's poles. Far from the data nothing else acts, so below 1 no run
    diverges."""
    return pole_radius(fit.network.affine_part()[1], structure)


def stabilized(fit: Fit, structure: Structure, most: float) -> Fit:
    """With its poles drawn in to the radius `most`, at the least cost one step ahead.

    Scaling the slope at lag k by ρᵏ scales every pole by ρ. The other weights make up for it.
    """
    if most == math.inf or (radius := radius_of(fit, structure)) <= most:
        return fit
    lags = structure.feedback[:, 0]
    fed, columns = np.nonzero(fit.terms.nodes.plain.affine[:, 1 : 1 + len(lags)])
    others, weights = np.delete(np.arange(len(fit.terms)), fed), fit.weights.copy()
    change = weights[:, fed] * ((_INSIDE * most / radius) ** lags[columns] - 1)
    Q, R = linalg.qr(fit.factor[:, others], mode="economic", check_finite=False)
    weights[:, fed] += change
    weights[:, others] -= linalg.solve_triangular(R, Q.T @ fit.factor[:, fed] @ change.T).T
    return replace(fit, weights=weights)


def sensitivities(fit: Fit, X: Array, ages: Array, feedback: Array) -> Array:
    """The derivatives of free runs, in `units`, by the coordinates `v = factor Δᵀ / sizes`.

    `S[t] = ∂f / ∂v + Σ (∂f / ∂y[t − lag]) S[t − lag]`, along the regressors `X` that the runs saw.
    The result is (steps, outputs, outputs × terms).
    """
    terms, network, (outputs, count) = fit.terms, fit.network, fit.weights.shape
    Z, gains = network.mapped(X), fit.sizes / terms.units * np.ones((len(X), 1))
    if terms.like is not None:
        gains *= network.output_slopes(network.unmapped()(Z))
    design = blas.dtrsm(1.0, fit.factor, terms.nodes.at(Z)(slice(None)).T, side=1, overwrite_b=True)
    S = np.zeros((len(X), outputs, outputs * count))
    for o in range(outputs):
        np.multiply(design, gains[:, o, None], out=S[:, o, o * count : (o + 1) * count])
    slopes = network.gradient(X)[:, :, : len(feedback)]
    propagate(S, slopes * terms.units[feedback[:, 1]] / terms.units[:, None], ages, feedback)
    return S


def tuned(start: Fit, fit: Fit, steps: Steps, horizon: int, radius: float) -> Fit:
    """From `fit`, lower `log(error of runs of that horizon) + ½ log(one-step error)`.

    The method is Levenberg-Marquardt. `start` is the one-step fit of the same terms and steps.
    No step takes a pole beyond `radius`.
    """

    def judged(fit: Fit) -> tuple[float, Array, Array, Array, Array]:
        X, errors, ages = steps.run(fit.network, horizon)
        errors /= fit.terms.units
        moved = (((fit.weights - start.weights) / fit.sizes[:, None]) @ fit.factor.T).ravel()
        run, one_step = np.nansum(errors**2) + 1e-300, start.error + moved @ moved + 1e-300
        return np.log(run) + ONE_STEP_SHARE * np.log(one_step), X, errors, ages, moved

    now, caution = judged(fit), 0.0
    for _ in range(_MOST_STEPS):
        cost, X, errors, ages, moved = now
        if not (np.isfinite(cost) and start.error > 0):
            break
        X[ages < 0] = 0.0
        S = sensitivities(fit, X, ages, steps.structure.feedback)
        S[np.isnan(errors)] = 0.0
        S, residuals = S.reshape(errors.size, -1), np.nan_to_num(errors).ravel()
        stiffness = ONE_STEP_SHARE * (residuals @ residuals) / (start.error + moved @ moved)
        with np.errstate(over="ignore", invalid="ignore"):
            normal, pull = S.T @ S, S.T @ residuals - stiffness * moved
        if not np.isfinite(normal).all():
            break
        for _ in range(5):
            ridge = stiffness * (1 + caution) + 1e-14 * np.trace(normal) + 1e-300
            step = np.linalg.solve(normal + ridge * np.eye(len(pull)), pull).reshape(
                fit.weights.shape
            )
            change = linalg.solve_triangular(fit.factor, step.T, check_finite=False) * fit.sizes
            trial = stabilized(
                replace(fit, weights=fit.weights + change.T), steps.structure, radius
            )
            if (then := judged(trial))[0] < cost:
                fit, now, caution = trial, then, caution / 10
                break
            caution = 10 * max(caution, 1.0)
        if now[0] > cost - _LEAST_GAIN:
            break
    return fit
