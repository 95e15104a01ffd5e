"""The stages of a fit: sample the rows, learn the widths, pose the problem, select."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._inputs.arrays import doubles
from .._inputs.labels import ColumnLabels
from .._inputs.rounding import first_twins, precision_of, twin_radius
from .._runtime.blas import blas_threads
from .._runtime.memory import require_memory
from .._runtime.threads import cpu_quota
from .._runtime.types import Array
from ..basis.centers import Centers, scale_of
from ..basis.kernels import KernelType, covariance_of
from ..cuda import screen_on
from ..model.error_bars import ErrorBars
from ..model.model import Model
from ..priors.boundary import checked_boundary
from ..priors.nodes import PlainNodes
from ..priors.symmetry import Symmetry
from ..selection.evidence import select
from ..selection.problem import Options, Problem
from ..selection.result import Selection
from ..selection.stopping import DENOISED_TRUST, Denoised, rule_for
from .candidates import Knowledge, affine_terms
from .denoise import denoised_rows, denoised_summary
from .narrowing import narrowed
from .rows import Rows
from .sample import STEEP, Observations, covering, grouped, merged
from .sanity import refuse_unusable_spread, refuse_wild_inputs
from .summary import Summarizer, stacked, upper_root
from .widths import IGNORED, input_scales, learn

_EVERY_ROW = 4096  # by default, every point is a candidate up to this many
_POOL = 2000  # and above it, this many are
_MOST_SAMPLED = 2**15
_MOST_DENOISED = 6000  # rows; the cost is cubic
_CALIBRATION_ROWS = 2000
_FEWEST_MEMBERS = 2.5  # rows in each class, on average, for leave-one-out to judge by
_TOO_STEEP = 1e8  # a ratio of the heavy rows' weight to the light ones'
_RIDGE = 1e-6  # `alpha="auto"`, as a share of the noise ratio
_GRAM_NOISE = 1e-4  # below this noise ratio, a Gram matrix's rounding would show in the fit


@dataclass(frozen=True)
class Settings:
    """An estimator's checked parameters. None stands for "auto"."""

    spread: Array | None
    kernel: KernelType
    symmetry: Symmetry
    boundary: Any
    labels: ColumnLabels
    geometric: bool
    tau: float | None
    intercept: bool
    linear: bool
    max_candidates: int | None
    device: str
    rng: np.random.Generator
    verbose: bool
    options: Options
    classes: int = 0  # for a classifier
    local_sizes: bool = False  # whether each node is judged by its own weighted size alone


class Fit:
    """Runs a fit, and holds what the estimators keep of it."""

    def __init__(self, rows: Rows, settings: Settings) -> None:
        self.rows, self.settings = rows, settings
        with blas_threads(1):
            self._draw_sample()
            self._learn_widths()
            self._build_nodes()
        problem = self._summary_problem() if self.pooled else self._row_problem()
        with blas_threads(1), self._progress("selecting", "term") as tick:
            on_term = (
                (lambda score: tick(f"criterion {score * self.unit * self.unit:.4g}"))
                if settings.verbose
                else None
            )
            rule = rule_for(self.options, problem)
            rule = rule if self.floor is None else Denoised(rule, self.floor)
            selection = select(replace(problem, on_term=on_term), self.options, rule)
            self._assemble(selection, denoised=self.floor is not None)
            self.criterion = selection.path[-1] if len(selection.path) else np.inf

    @contextmanager
    def _progress(self, stage: str, unit: str, total: int | None = None) -> Iterator[Callable]:
        if not self.settings.verbose:
            yield lambda: None
            return
        from tqdm.auto import tqdm

        with tqdm(desc=stage, unit=f" {unit}s", total=total) as bar:
            yield lambda note="": (bar.set_postfix_str(note, refresh=False), bar.update())

    def _draw_sample(self) -> None:
        settings, symmetry = self.settings, self.settings.symmetry
        limit = settings.max_candidates or _EVERY_ROW
        count = max(2 * limit, _CALIBRATION_ROWS, min(len(self.rows) // 8, _MOST_SAMPLED))
        (X, Y, weights), numbers, whole = self.rows.draw(count, settings.rng)
        refuse_wild_inputs(X, numbers)
        given = settings.boundary
        boundary = None if given is None else checked_boundary(given, symmetry, X, Y)
        # Targets are fitted near unit size, so that squares stay finite. A power of two is exact.
        peaks = np.abs(Y if boundary is None else np.vstack([Y, boundary.values])).max(axis=0)
        self.magnitudes = np.ldexp(1.0, np.frexp(peaks)[1] - 1)
        Y = Y / self.magnitudes
        keys, signs, radius = X, np.ones(len(X)), twin_radius(X, precision_of(self.rows.X))
        if symmetry.order > 1 and (settings.spread is None or settings.options.alpha is None):
            # A row's mirror image is its twin, and would mislead the tuning as a repeat does.
            keys, signs = symmetry.fold(X, symmetry.fold_scale(X))
            radius = np.abs(symmetry.elements).max(axis=0) @ (
                radius + 1e-14 * np.abs(symmetry.origin)
            )
        keys = keys[first_twins(keys, radius)]
        self.sample, self.seen, self.typical = merged(X, Y, weights, numbers, keys, signs)
        self.folded = self.sample.folded(symmetry)
        self.pooled = not whole or len(self.sample) > limit
        size = min(settings.max_candidates or _POOL if self.pooled else limit, len(self.sample))
        require_memory(
            (48.0 if self.pooled else 8.0) * size**2,
            f"A fit with {size:,} candidates",
            "Lower `max_candidates`.",
        )
        self.pool_size = size
        self.knowledge = Knowledge(symmetry, boundary, settings.geometric, settings.tau)

    def _learn_widths(self) -> None:
        settings, folded, known = self.settings, self.folded, self.knowledge.boundary
        X, labels = folded.X, settings.symmetry.tied_inputs()
        scales = input_scales(X if known is None else np.concatenate([X, known.points]), labels)
        self.process_kernel = kernel = covariance_of(settings.kernel)
        self.options = options = settings.options
        self.even_noise: float | None = None
        if settings.local_sizes:
            assert settings.spread is not None
            self.spread, self.noise, self.options = (
                settings.spread,
                1.0,
                replace(options, alpha=0.0),
            )
            return
        if len(self.seen.Y) < _FEWEST_MEMBERS * settings.classes:
            # No row can be predicted from the rest of its class, so the model goes through them.
            self.spread = (
                np.where(scales > 0, scales, IGNORED)
                if settings.spread is None
                else settings.spread
            )
            self.noise, size = 1e-3, options.n_terms or options.max_terms or len(X)
            self.options = replace(
                options,
                criterion="err",
                regularization=0.0,
                alpha=options.alpha or 1e-6,
                n_terms=size,
            )
            return
        with self._progress("tuning", "stage") as tick:
            tune = partial(
                learn,
                scales=scales,
                labels=labels,
                kernel=kernel,
                spread=settings.spread,
                on_stage=tick,
            )
            weights, same_rows = self.seen.weights, copy.deepcopy(settings.rng)
            self.spread, self.noise, loss = tune(folded, rng=settings.rng)
            if weights.max() > STEEP**2 * np.quantile(weights, 0.1):
                # Weights this steep may say what matters, and nothing of how noisy a row is.
                alike = self.seen._replace(weights=np.ones(len(weights)))
                even = grouped(self.sample.X, self.sample.rows, alike).folded(settings.symmetry)
                spread, noise, even_loss = tune(even, rng=same_rows)
                if even_loss < loss:
                    capped = np.minimum(weights, STEEP * np.quantile(weights, 0.9))
                    self.spread, self.even_noise, folded = spread, noise, even
                    self.noise = noise * np.average(capped, weights=capped)
            noise = self.even_noise or self.noise
            resolved = noise >= _GRAM_NOISE * np.quantile(folded.weights, 0.9)
            if self.pooled and settings.spread is None and resolved:
                self.spread = narrowed(folded, self.spread, noise, labels, kernel, settings.rng)
                tick()

    def _build_nodes(self) -> None:
        settings, sample = self.settings, self.sample
        pool = covering(self.folded.X, scale_of(self.spread), self.pool_size, settings.rng)
        self.pool = sample[pool]
        affine, middle, self.inputs = affine_terms(
            sample.X, settings.symmetry, settings.intercept, settings.linear
        )
        self.plain = PlainNodes(affine, middle, self.pool.X, self.spread, settings.kernel)
        raw = settings.spread is not None and np.ptp(self.spread) == 0  # the paper's distances
        units = np.ones_like(self.spread) if raw else self.spread
        self.nodes, self.sizes = self.knowledge.constrain(
            self.plain, replace(sample, Y=sample.Y * self.magnitudes), units
        )
        self.forced = int((self.inputs < 0).sum())

        # Selection fits what is left after the mean and the known values, in comparable units.
        self.level = (sample.level * self.magnitudes)[:, None][:, : self.forced]
        self.baseline = self.nodes.take(np.arange(self.forced)).combine(self.level)
        units = sample.deviations
        largest = np.argmax(units * self.magnitudes)
        self.units = np.where(units > 0, units / (units[largest] or 1.0), 1.0) * self.magnitudes
        self.unit = float(self.magnitudes[largest])
        if self.options.beta:
            self.options = replace(self.options, beta=self.options.beta / self.unit / self.unit)

    def _problem(self, columns: Callable, targets: Array, rows: int, **rest: Any) -> Problem:
        alpha = self.options.alpha
        auto = _RIDGE * self.noise * self.sizes**2
        if self.settings.local_sizes:
            return Problem(
                columns,
                len(auto),
                targets.T,
                None,
                0 * auto,
                forced=self.forced,
                screen=screen_on(self.settings.device, self.options),
                **rest,
            )
        return Problem(
            columns=columns,
            count=len(self.sizes),
            targets=targets.T,
            ridge=auto if alpha is None else np.full(len(auto), alpha),
            sizes=self.sizes * np.sqrt(rows),
            forced=self.forced,
            screen=screen_on(self.settings.device, self.options),
            **rest,
        )

    def _row_problem(self) -> Problem:
        sample, symmetry, known = self.sample, self.settings.symmetry, self.knowledge.boundary
        X, Y, floor = sample.X[self.seen.point], self.seen.Y, None
        roots = np.sqrt(self.seen.weights)
        rows = len(sample) + (0 if known is None else len(known.points))
        if self.options.alpha is None and len(X) > 2 and rows <= _MOST_DENOISED:
            affine, middle, _ = affine_terms(sample.X, symmetry, True, self.settings.linear)
            process = PlainNodes(affine, middle, sample.X, self.spread, self.process_kernel)
            with blas_threads(1 if rows < 1500 else cpu_quota()):
                known = known and replace(known, values=known.values / self.magnitudes)
                Y, errors = denoised_rows(sample, self.seen, process, symmetry, known, self.noise)
            floor = float(np.square(errors * (self.magnitudes / self.units)).sum()) / len(Y)
        with blas_threads(1):
            columns = self.nodes.at(X).times(roots)
        targets = (Y * self.magnitudes - self.baseline(X)) / self.units * roots[:, None]
        # Leaving out a row that outweighs the rest would leave nothing to judge by but its error.
        kept = np.clip(self.seen.weights / np.quantile(self.seen.weights, 0.9) / STEEP - 1, 0, 1)
        self.floor = floor
        return self._problem(
            columns, targets, len(X), left_in=kept + DENOISED_TRUST * (floor is not None)
        )

    def _summary_problem(self) -> Problem:
        count, auto = len(self.sizes), self.options.alpha is None
        heaviest = max(
            self.rows.heaviest() / self.typical / len(self.rows),
            np.quantile(self.seen.weights, 0.9),
        )
        gram = auto and self.noise >= _GRAM_NOISE * heaviest
        with (
            blas_threads(cpu_quota()),
            self._progress("summarising", "block", self.rows.blocks) as tick,
        ):
            summarize = Summarizer(self.nodes, count, self.baseline, self.units, gram, self.typical)
            R, rows = summarize(self.rows, tick)
        targets, floor = R[:, count:], None
        if auto:
            targets, floor = denoised_summary(R, self._prior(np.arange(count))[2], rows)
        columns = doubles(R[:, :count].T).__getitem__
        self.floor = floor
        return self._problem(columns, targets, rows, observations=rows)

    def _prior(self, which: Array) -> tuple[Array, Array, Array]:
        """For these nodes: their folded centres, the root of those centres' covariance, and the
        root of the Gaussian process's penalty on their weights."""
        scale = scale_of(self.spread)
        centers = self.settings.symmetry.fold(self.plain.take(which).centers, scale)[0]
        root = upper_root(Centers(centers, scale, self.process_kernel).matrix(centers))
        penalty, first = 1e-3 * np.eye(len(which), order="F"), len(which) - len(centers)
        penalty[first:, first:] = root
        return (
            centers,
            root,
            penalty
            * (np.sqrt(self.noise) * self.sizes[which])
            * (1e-50 if self.settings.local_sizes else 1),
        )

    def _assemble(self, selection: Selection, denoised: bool) -> None:
        chosen, coef = selection.indices, selection.coef * self.units
        which = np.union1d(chosen, np.arange(self.forced))
        places = np.searchsorted(which, chosen)
        weights = np.zeros((len(self.units), len(which)))
        weights[:, places] = coef.T
        weights[:, : self.forced] += self.level
        nodes = self.nodes.take(which)
        network = nodes.combine(weights)
        self.knowledge.verify(network, replace(self.sample, Y=self.sample.Y * self.magnitudes))
        self.network = network
        if (
            self.settings.spread is not None
            and not self.settings.local_sizes
            and selection.stop_reason
            not in (
                "n_terms",
                "max_terms",
            )
        ):
            fitted = network(self.folded.X) / self.magnitudes
            refuse_unusable_spread(self.folded, fitted, self.spread, self.settings.kernel)

        centers, root, penalty = self._prior(which)
        factor = np.zeros((len(chosen), len(which)), order="F")
        factor[:, places] = selection.factor
        factor = stacked(penalty, factor, triangular=False) if len(chosen) else penalty
        unset, symmetry = np.zeros(len(self.units)), self.settings.symmetry
        bars = ErrorBars(
            nodes, factor, symmetry, centers, self.spread, self.process_kernel, root, self.noise,
            new_noise=self.even_noise or self.noise, scale=unset, far=unset, unit=self.magnitudes,
        )  # fmt: skip
        few = self.settings.rng.permutation(len(self.seen.Y))[:_CALIBRATION_ROWS]
        seen = Observations(*(array[few] for array in self.seen))
        # A search on noisy targets flatters its leave-one-out error, by about its share of rows.
        rows = len(self.rows) if self.pooled else len(self.seen.Y)
        optimism = 1.0 if denoised else 1 + len(chosen) / rows
        bars = bars.anchored(self.sample.X[np.unique(seen.point)])
        bars = bars.calibrated(self.sample, seen, network, optimism, self.even_noise is not None)

        numbers = np.concatenate([len(self.rows) + self.inputs, self.pool.rows])
        shown = slice(int((chosen < self.forced).sum()), None)
        with np.errstate(over="ignore"):
            path, lookahead = (
                p * self.unit * self.unit for p in (selection.path, selection.lookahead)
            )
        selection = replace(
            selection,
            indices=numbers[chosen[shown]],
            coef=weights.T[places[shown]],
            lambdas=selection.lambdas[shown],
            path=path[shown],
            lookahead=lookahead,
            factor=selection.factor[shown, shown],
        )
        self.model = Model(nodes, weights, network, bars, selection, places[shown])


def best_fit(rows: Rows, settings: Settings) -> Fit:
    """The default fit, unless the weights are too steep for it and another does better.

    Weights such as `1 / y²` can ask for more digits than a stationary process can give. Narrower
    nodes, each selected at its own size, then follow the targets down through the decades.
    """
    fit = Fit(rows, settings)
    light, heavy = np.quantile(fit.seen.weights, [0.1, 0.9])
    if heavy < _TOO_STEEP * light or settings.options.alpha is not None or fit.even_noise:
        return fit
    seen = Observations(*(array[:: 1 + len(fit.seen.Y) // 1000] for array in fit.seen))
    few = Rows(fit.sample.X[seen.point], seen.Y * fit.magnitudes, seen.weights)

    def error(other: Fit) -> float:
        misses = (few.Y - other.network(few.X)) / fit.units
        return float(np.minimum(few.weights, STEEP * heavy) @ np.square(misses).sum(axis=1))

    local = replace(settings, local_sizes=True)
    if settings.spread is None:
        start = Fit(replace(few, weights=None), replace(settings, verbose=False)).spread
        ladder = [
            replace(local, spread=np.minimum(start * 2 ** (-k / 2), IGNORED)) for k in range(-1, 9)
        ]
        local = min(ladder, key=lambda rung: Fit(few, replace(rung, verbose=False)).criterion)
    other = Fit(rows, local)
    return other if STEEP * error(other) < error(fit) else fit
