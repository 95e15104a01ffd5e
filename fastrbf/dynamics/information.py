"""What the steps that a system has seen say of its parameters, as a quadratic cost.

The cost is that of `tuned`: the errors of the free run, and those one step ahead. Its linearisation
is that of the recursive prediction-error method (Ljung, System Identification, 1999, section 11.4).
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from .._runtime.types import Array
from ..model.model import Model
from .adjusting import Adjustable
from .chains.chain import triangle
from .judging import JUDGED_STEPS, run_horizon
from .linearizing import propagate
from .steps import Record, Steps
from .weights import ONE_STEP_SHARE

_MOST_FORGOTTEN = 1000.0  # times what new steps tell; enough to shed a long first record quickly
_LEAST = 1e-10  # of an error in standard units and of a share that is kept, so that both are finite


class _Errors(NamedTuple):
    """Of runs at these `times`: the regressors `X` that they saw, their `errors` with 0 for none,
    their `ages`, and the `roots` of the errors' weights. Errors and roots are (steps, outputs)."""

    times: Array
    X: Array
    errors: Array
    ages: Array
    roots: Array


def _errors(model: Model, steps: Steps, roots: Array) -> list[_Errors]:
    """Of the free run, and one step ahead. The `roots` (2, steps, outputs) are of their weights."""
    found = []
    for horizon, own in zip((run_horizon(steps.structure), 1), roots, strict=True):
        X, errors, ages = steps.run(model.network, horizon if own.any() else 1)
        X[ages < 0], is_known = 0.0, ~np.isnan(errors)
        found.append(_Errors(steps.times, X, np.where(is_known, errors, 0.0), ages, own * is_known))
    return found


def _rows(plant: Adjustable, records: list[Record], runs: list[_Errors], output: int) -> Array:
    """The weighted derivatives of an `output` by its parameters, with its errors as the last
    column. What comes back to it through the other outputs is left out."""
    feedback = plant.structure.feedback
    parts, is_own = [], feedback[:, 1] == output
    for times, X, errors, ages, roots in runs:
        S = np.ascontiguousarray(plant.slopes(output, records, times, X))[:, None]
        slopes = plant.model.gradient(X)[:, [output], : len(feedback)][..., is_own]
        propagate(S, np.ascontiguousarray(slopes), ages, feedback[is_own] * [1, 0])
        parts.append(np.column_stack([S[:, 0], errors[:, output]]) * roots[:, [output]])
    return np.vstack(parts)


def _stacked(*blocks: Array) -> Array:
    """The square QR triangle of these rows."""
    size = blocks[0].shape[1]
    return triangle(np.vstack([*blocks, np.zeros((size, size))]).T)


@dataclass(frozen=True, eq=False)
class Information:
    """If output k's parameters change by Δ, the cost of the earlier steps is `‖R Δ − r‖²` and a
    constant, where `factors[k]` is the triangle of `[R, r]`.

    The parameters are those of an `Adjustable` with the terms `used`, and it gave their
    `stiffnesses`. The `roots` (2, outputs) are those of the weights of an error in the free run and
    one step ahead. There were `count` steps, less what is forgotten. The `recent` ones are those of
    the last updates, as rows of inputs and then outputs. The last `pending` of them are not yet in
    the factors.
    """

    used: tuple[Array, ...]
    factors: tuple[Array, ...]
    stiffnesses: tuple[Array, ...]
    roots: Array
    count: float
    recent: Array
    pending: int

    @classmethod
    def of(cls, model: Model, records: list[Record], steps: Steps) -> "Information":
        """For a default fit to these `steps` of the `records`. An output gets no new terms."""
        few, structure = steps.thinned(JUDGED_STEPS), steps.structure
        has_run = np.array([not structure.known.is_closed_loop, True])
        unit_roots = has_run[:, None, None] * np.ones(few.Y.shape) / steps.units
        runs = _errors(model, few, unit_roots)
        counts = np.array([np.count_nonzero(run.roots, axis=0) for run in runs])
        sums = np.array([np.square(run.errors * run.roots).sum(axis=0) for run in runs])
        shares = (has_run * [1, ONE_STEP_SHARE])[:, None]
        roots = np.sqrt(shares / (sums / np.maximum(counts, 1) + _LEAST**2)) / steps.units

        scaled = roots * math.sqrt(len(steps) / len(few))
        runs = [
            run._replace(roots=(run.roots > 0) * own) for run, own in zip(runs, scaled, strict=True)
        ]
        plant = Adjustable(model, structure, tuple(map(np.flatnonzero, model.weights)))
        factors, stiffnesses = [], []
        for k, root in enumerate(roots[1]):
            rows = np.nan_to_num(_rows(plant, records, runs, k)[:, :-1], posinf=0, neginf=0)
            stiffnesses.append(plant.stiffnesses(k, records, few))
            factors.append(np.pad(_stacked(rows, np.diag(root * stiffnesses[k])), (0, 1)))
        count, recent = float(len(steps)), np.empty((0, sum(structure.channels)))
        return cls(plant.used, tuple(factors), tuple(stiffnesses), roots, count, recent, 0)


def _faded(factor: Array, rows: Array, kept: float) -> Array:
    """The rows of a `factor` of earlier steps, of whose information the share `kept` is left.

    More is left in directions that the new `rows` hardly excite, or a plant at rest would make the
    model forget its dynamics (directional forgetting; Kulhavý, Automatica 23, 1987).
    """
    relative = linalg.solve_triangular(factor[:-1, :-1], rows[:, :-1].T, trans="T")
    excitations, directions = np.linalg.eigh(relative @ relative.T)
    shares = np.clip(1 - _MOST_FORGOTTEN * excitations, kept, 1.0)
    return np.sqrt(shares)[:, None] * directions.T @ factor[:-1]


class Estimate(NamedTuple):
    """A system's present parameters, and what earlier steps say of changes to them."""

    plant: Adjustable
    information: Information

    def _runs(self, record: Record, weights: Array) -> list[_Errors]:
        """The `weights` (steps,) are 0 for steps that only lead a run in."""
        steps = Steps.of([record], self.plant.structure)
        roots = self.information.roots[:, None] * np.sqrt(weights[steps.times])[:, None]
        return _errors(self.plant.model, steps, roots)

    def can_run(self, record: Record, weights: Array) -> bool:
        """Whether any step that has weight is both measured and predicted."""
        return any(run.roots.any() for run in self._runs(record, weights))

    def rows(self, record: Record, weights: Array) -> list[Array]:
        """The `_rows` of each output."""
        runs = self._runs(record, weights)
        rows = [_rows(self.plant, [record], runs, k) for k in range(self.plant.model.outputs)]
        if not all(np.isfinite(np.square(own).sum()) for own in rows):
            raise ValueError(
                "The model's run diverges on `u` and `y`, so it cannot learn from them. If a value "
                "stands for a missing one, make it NaN. If the plant is new, or `y` hardly "
                "moved in the records of the first fit, use `fit`."
            )
        return rows

    def cost(self, record: Record, weights: Array) -> float:
        residuals = [run.errors * run.roots for run in self._runs(record, weights)]
        residuals += [factor[:-1, -1] for factor in self.information.factors]
        return float(sum(np.square(own).sum() for own in residuals))

    def with_information(self, **fields: Any) -> "Estimate":
        return Estimate(self.plant, replace(self.information, **fields))

    def _with_factors(self, factors: list[Array]) -> "Estimate":
        return self.with_information(factors=tuple(factors))

    def absorbing(self, rows: list[Array]) -> "Estimate":
        return self._with_factors(list(map(_stacked, self.information.factors, rows)))

    def moved_to(self, plant: Adjustable) -> "Estimate":
        """The same quadratics, about the parameters of another `plant`."""
        factors = [factor.copy() for factor in self.information.factors]
        for k, factor in enumerate(factors):
            factor[:, -1] -= factor[:, :-1] @ (plant.values(k) - self.plant.values(k))
        return Estimate(plant, self.information)._with_factors(factors)

    def forgetting(self, kept: float, new_rows: list[Array]) -> "Estimate":
        """With the share `kept` of the information, where the `new_rows` can replace the rest.

        Each forgotten step gives way to a ridge about the present parameters. Without it, nodes get
        large weights that cancel, and a spare pole drifts to 1 to take up whatever is left over.
        """
        information, factors = self.information, []
        for k, rows in enumerate(new_rows):
            root = information.roots[1, k] * math.sqrt((1 - kept) * information.count)
            ridge = np.pad(np.diag(root * information.stiffnesses[k]), (0, 1))
            factors.append(_stacked(_faded(information.factors[k], rows, max(kept, _LEAST)), ridge))
        return self._with_factors(factors)
