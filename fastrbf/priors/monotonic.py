"""`monotonic_cst`: slopes of one sign over a box, by constraints wherever a search finds it broken.

This is the exchange method for semi-infinite programs. Each round's quadratic program is a least
distance problem, which non-negative least squares solves (Lawson and Hanson 1974, chapter 23).
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.linalg import LinAlgError
from scipy.linalg import solve_triangular
from scipy.optimize import nnls

from .._inputs.arrays import numeric
from .._inputs.rounding import first_equal
from .._runtime.types import Array
from ..network.embedding import Embedding, tangents
from ..network.network import Network
from ..network.nodes import Nodes
from .boundary import Boundary
from .symmetry import Symmetry

# A slope against the constraint, in ranges of the targets over the box's width. The constraints
# allow the first, so that a slope that another prior holds at zero stays feasible.
_SLACK, TOLERANCE = 1e-5, 2e-4
# Slopes are compared to so many decimals. Those that constraints hold are equal but for rounding,
# which would otherwise steer the search, and so move its result by as much as the tolerance allows.
_DECIMALS = 8
_MOST_ROUNDS = 200
_CONFIRMATIONS = 2  # thorough searches in a row that must find nothing
_ON_LINE = 10  # points tried along an axis


class Effort(NamedTuple):
    """Of a search: the `points` tried, the `starts` among them, how often each `scans` every
    axis, and the short `steps` that it then takes."""

    points: int
    starts: int
    scans: int
    steps: int


_QUICK, _THOROUGH = Effort(600, 36, 1, 2), Effort(20_000, 160, 1, 5)


def checked_signs(monotonic_cst: Any, inputs: int) -> Array | None:
    if monotonic_cst is None:
        return None
    signs = np.atleast_1d(numeric(monotonic_cst, "monotonic_cst"))
    if signs.shape != (inputs,) or not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(
            f"`monotonic_cst` must give each of the {inputs} inputs 1 (increasing), 0 (free) or -1 "
            f"(decreasing); got {monotonic_cst!r}."
        )
    return signs.astype(float) if signs.any() else None


def require_possible(signs: Array, symmetry: Symmetry, embedding: Embedding | None) -> None:
    """Refuse priors that, with these signs, leave a model no way to vary along some input."""
    which = np.flatnonzero(signs)
    if embedding is not None and len(both := np.intersect1d(which, embedding.periodic)):
        raise ValueError(
            f"`monotonic_cst` and `period` contradict each other: input {both[0]} can't be both "
            "monotone and periodic. Drop one."
        )
    # The mean slope over an orbit is that along the mean image of the direction.
    means = np.tensordot(symmetry.element_signs, symmetry.elements, 1)[:, which] * signs[which]
    means = means / np.maximum(np.linalg.norm(means, axis=0), 1e-3)
    is_lost = (np.diag(cosines := means.T @ means) < 0.5) | (cosines < -1 + 1e-9).any(axis=0)
    if is_lost.any():
        raise ValueError(
            "`monotonic_cst` and `symmetry` contradict each other: the symmetry reverses the slope "
            f"along input {which[is_lost][0]}, so the model could only be flat there. Drop one."
        )


def require_ordered(signs: Array, boundary: Boundary) -> None:
    """Refuse two known values that are in the wrong order. Further coordinates are free."""
    signs = np.pad(signs, (0, boundary.points.shape[1] - len(signs)))
    near, slack = 1e-12 * np.ptp(boundary.points, axis=0), 1e-9 * np.ptp(boundary.values, axis=0)
    for point, value in zip(boundary.points, boundary.values, strict=True):
        steps = boundary.points - point
        is_later = (np.where(signs, signs * steps, -np.abs(steps)) >= -near).all(axis=1)
        if (lower := boundary.values[is_later] < value - slack).any():
            raise ValueError(
                f"`monotonic_cst` and `boundary` contradict each other: from {value.squeeze()} at "
                f"{point}, the values fall to {boundary.values[is_later][lower][0]:g} where they "
                "should rise. Correct one."
            )


def _least_distance(A: Array, b: Array) -> tuple[Array, Array]:
    """The shortest v with `A v ≥ b`, and which constraints hold it."""
    norms = np.linalg.norm(A, axis=1) + 1e-300
    unit = (b / norms).max()
    E = np.vstack([A.T / norms, np.maximum(b / norms / unit, -1e6)])
    multipliers = nnls(E, np.eye(len(E))[-1], maxiter=30 * len(A))[0]
    residual = E @ multipliers - np.eye(len(E))[-1]
    if not residual[-1] < -1e-14:
        raise _impossible()
    return -residual[:-1] / residual[-1] * unit, multipliers > 0


def _impossible() -> LinAlgError:
    return LinAlgError(
        "No model of these terms was found that obeys `monotonic_cst` over the box of the data. It "
        "may contradict `boundary` or `symmetry`. Otherwise, give more terms or a smaller `spread`."
    )


@dataclass(frozen=True, eq=False)
class Monotonic:
    """`signs` (inputs,) hold over the `box` (2, inputs). `rows` are some of the data, and `ranges`
    (outputs,) those of the targets. All are in the user's units."""

    signs: Array
    box: Array
    rows: Array
    ranges: Array

    def around(self, X: Array, embedding: Embedding | None) -> "Monotonic":
        """Over a box that holds the rows `X` too. It takes in whole periods, and every level."""
        both = np.vstack([self.box, X])
        box = np.array([both.min(axis=0), both.max(axis=0)])
        if embedding is not None:
            box[:, embedding.periodic] = np.outer([0, 1], embedding.period[embedding.periodic])
            for k in embedding.indicators:
                box[:, k] = -1, embedding.levels[k] - 1
        return replace(self, box=box)

    def _slopes(self, network: Network, size: float, X: Array) -> Array:
        """(n, constrained inputs), of its one output, whose range is `size`. They are negative
        where they break the constraint."""
        which, units = np.flatnonzero(self.signs), self.signs * np.ptp(self.box, axis=0) / size
        return np.round(network.gradient(X)[:, 0, which] * units[which], _DECIMALS)

    def _scattered(self, count: int, centers: Array, rng: np.random.Generator) -> Array:
        """Points all over the box, on its faces and corners, and among the rows and the centres."""
        (low, high), shape = self.box, (count // 4, len(self.signs))
        shuffled = self.rows[rng.integers(len(self.rows), size=shape), np.arange(shape[1])]
        seen = np.vstack([self.rows[: 1 + len(centers)], centers])
        seen = seen[rng.integers(len(seen), size=len(shuffled))]
        seen += (shuffled - seen) * rng.random((len(seen), 1)) ** 3 * rng.choice([-1, 1], shape)
        beyond = rng.uniform(-0.5, 0.5, shape) * rng.uniform(1, 2, (len(seen), 1)) ** 3 + 0.5
        boxed = low + (high - low) * np.vstack([rng.random(shape), beyond])
        return np.clip(np.vstack([boxed, shuffled, seen]), low, high)

    def _trials(self, X: Array, reach: Array, axis: int | None, rng: np.random.Generator) -> Array:
        """(trials, rows, inputs): all along one `axis` through each row, or else near it."""
        low, high = self.box
        if axis is None:
            moves = rng.normal(size=(3, *X.shape)) * reach * (high - low)
            moves[1:] *= rng.random((2, *X.shape)) < 1.2 / X.shape[1]  # valleys follow the axes
            return np.clip(X + np.concatenate([moves, -moves]), low, high)
        shares = (np.arange(-1, _ON_LINE - 1)[:, None] + rng.random(len(X))) / (_ON_LINE - 2)
        evenly = low[axis] + (high - low)[axis] * shares.clip(0, 1)
        trials = np.tile(X, (_ON_LINE + 3, 1, 1))
        trials[:, :, axis] = np.vstack([evenly, rng.choice(self.rows[:, axis], (3, len(X)))])
        return trials

    def _broken(
        self,
        network: Network,
        size: float,
        X: Array,
        effort: Effort,
        rng: np.random.Generator,
        held: Any = (),
    ) -> tuple[Array, Array, Array]:
        """Where the slopes are least, by descent from some of `X`: the points, the input of each,
        and its slope, the least first. No two are about the same.

        Scanning whole axes crosses the ridges that a local search would stop at. The first rows of
        `X` are starts too, for the inputs that `held` gives as places among the constrained ones.
        """
        slopes, widths = self._slopes(network, size, X), np.ptp(self.box, axis=0)
        share = max(effort.starts // slopes.shape[1], 4)
        # The very worst, and some from further down, so as to reach other valleys.
        ranks = np.geomspace(1, len(X) // 2, share).astype(int) - 1 + np.arange(share)
        rows = np.argsort(slopes, axis=0)[ranks].ravel()
        rows = np.append(rows, np.arange(len(held)))
        columns = np.append(np.tile(np.arange(slopes.shape[1]), share), held).astype(np.intp)
        each = np.arange(len(rows))
        X, least, reach = X[rows], slopes[rows, columns], np.full((len(rows), 1), 0.05)
        axes = [int(k) for _ in range(effort.scans) for k in rng.permutation(len(widths))]
        for axis in [None] * effort.steps + axes + [None] * effort.steps:
            trials = self._trials(X, reach, axis, rng)
            found = self._slopes(network, size, trials.reshape(-1, X.shape[1]))
            found = found.reshape(len(trials), len(X), -1)[:, each, columns]
            best = found.argmin(axis=0)
            is_better = found[best, each] < least
            X[is_better], least = (
                trials[best, each][is_better],
                np.minimum(least, found[best, each]),
            )
            reach *= np.where(is_better | (axis is not None), 1.0, 0.55)[:, None]
        order = np.argsort(least)
        cells = np.column_stack([np.round((X - self.box[0]) / (widths + 1e-300) * 300), columns])
        order = order[first_equal(cells[order]) == each]
        return X[order], np.flatnonzero(self.signs)[columns[order]], least[order]

    def breaches(self, network: Network) -> Array:
        """Points all over the places where some output breaks the signs; none if none does."""
        rng, found = np.random.default_rng(0), [self.rows[:0]]
        X = self._scattered(_QUICK.points, network.inputs_of(network.nodes.points), rng)
        for output in np.flatnonzero(self.ranges).tolist():
            one, size = network.of_outputs([output]), self.ranges[output]
            found.append(X[self._slopes(one, size, X).min(axis=1) < -TOLERANCE])
            if not len(found[-1]):
                more = self._scattered(
                    _THOROUGH.points, network.inputs_of(network.nodes.points), rng
                )
                worst, _, slopes = self._broken(one, size, more, _THOROUGH, rng)
                found.append(worst[slopes < -TOLERANCE])
        return np.vstack(found)

    def _nearest_one(
        self, nodes: Nodes, weights: Array, output: int, factor: Array, like: Network
    ) -> Array:
        """The output's row of `nearest`."""
        rng, size, widths = np.random.default_rng(0), self.ranges[output], np.ptp(self.box, axis=0)
        centers = like.inputs_of(nodes.plain.centers)
        start, trial, clean = nodes.combine(weights), weights.copy(), 0
        A, b, X = np.empty((0, len(factor))), np.empty(0), self.rows[:0]
        places, columns, held = X, np.empty(0, np.intp), 0
        for _ in range(_MOST_ROUNDS):
            network = like.around(nodes.combine(trial)).of_outputs([output])
            effort = _THOROUGH if clean else _QUICK
            # A slope that is held at one point tends to dip beside it.
            count = min(held + 40, len(places)) if effort is _THOROUGH else min(held, 24)
            tried = np.vstack([places, X, self._scattered(effort.points, centers, rng)])
            X, inputs, slopes = self._broken(network, size, tried, effort, rng, columns[:count])
            if not slopes[0] < -TOLERANCE:
                if (clean := clean + 1) > _CONFIRMATIONS:
                    return trial[output]
                continue
            at, inputs, clean = X[slopes < 0], inputs[slopes < 0], 0
            Z = like.mapped(at)
            U = tangents(like.embedded(at), inputs, like.embedding, like.input_map)
            U *= (self.signs * widths)[inputs, None] / size
            U *= network.output_slopes(network.unmapped()(Z))
            rows = solve_triangular(factor, nodes.slopes(Z, U), trans="T", check_finite=False).T
            before = np.einsum("nk,nk->n", start.gradient(Z)[:, output], U)
            A, b = np.vstack([A, rows]), np.append(b, -_SLACK - before)
            change, holds = _least_distance(A, b)
            trial[output] = weights[output] + solve_triangular(factor, change, check_finite=False)
            # Those with the most room to spare are let go, which keeps the programs small.
            room = np.where(holds, -np.inf, np.round(A @ change - b, _DECIMALS))
            held = int(holds.sum())
            columns = np.append(columns, np.searchsorted(np.flatnonzero(self.signs), inputs))
            kept = np.argsort(room)[: 3 * held + 200]
            places, columns = np.vstack([places, at])[kept], columns[kept]
            A, b = A[kept], b[kept]
        raise _impossible()

    def nearest(self, nodes: Nodes, weights: Array, factor: Array, like: Network) -> Array:
        """The weights (outputs, nodes) that obey the signs and change `‖factor Δ‖` the least.

        The nodes act between the maps of `like`.
        """
        like, nearest = replace(like, bounds=None), weights.copy()
        for output in np.flatnonzero(self.ranges).tolist():
            nearest[output] = self._nearest_one(nodes, weights, output, factor, like)
        return nearest
