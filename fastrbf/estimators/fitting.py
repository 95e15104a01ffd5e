"""The stages of a fit: sample the rows, learn the widths, pose the problem, select."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.blas import blas_threads
from .._runtime.memory import require_memory
from .._runtime.threads import cpu_quota
from .._runtime.types import Array
from ..basis.centers import Centers, scale_of
from ..priors.boundary import checked_boundary
from ..priors.nodes import PlainNodes
from ..priors.symmetry import Symmetry
from ..selection.evidence import select
from ..selection.problem import Options, Problem
from ..selection.result import Selection
from .candidates import Knowledge, affine_terms, covariance_code
from .denoise import denoised_rows, denoised_summary
from .error_bars import ErrorBars
from .narrowing import narrowed
from .rows import Rows
from .sample import Observations, covering, deviations, merged
from .summary import Summarizer, stacked, upper_root
from .widths import input_scales, learn

_EVERY_ROW = 4096  # by default, every point is a candidate up to this many
_POOL = 2000  # and above it, this many are
_MOST_SAMPLED = 2**15
_MOST_DENOISED = 6000  # rows; the cost is cubic
_CALIBRATION_ROWS = 2000
_RIDGE = 1e-6  # `alpha="auto"`, as a share of the noise ratio
_GRAM_NOISE = 1e-4  # below this noise ratio, a Gram matrix's rounding would show in the fit


@dataclass(frozen=True)
class Settings:
    """An estimator's checked parameters. None stands for "auto"."""

    spread: Array | None
    code: int
    symmetry: Symmetry
    boundary: Any
    geometric: bool
    tau: float | None
    intercept: bool
    linear: bool
    max_candidates: int | None
    device: str
    rng: np.random.Generator
    verbose: bool
    options: Options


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
            on_term = (lambda score: tick(f"criterion {score:.4g}")) if settings.verbose else None
            selection = select(replace(problem, on_term=on_term), settings.options)
            self._assemble(selection, denoised=problem.floor is not None)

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
        keys, signs = X, np.ones(len(X))
        fold_scale = 1 / (np.abs(X - symmetry.origin).max(axis=0) + 1e-100)
        if symmetry.order > 1 and (settings.spread is None or settings.options.alpha is None):
            # A row's mirror image is its twin, and would mislead the tuning as a repeat does.
            keys, signs = symmetry.fold(X, fold_scale)
            keys = np.round((keys - keys[0]) / (np.ptp(keys, axis=0) + 1e-100) * 2.0**36)
        self.sample, self.seen = merged(X, Y, weights, numbers, keys, signs)
        X_folded, signs = symmetry.fold(self.sample.X, fold_scale)
        self.folded = replace(self.sample, X=X_folded, Y=self.sample.Y * signs[:, None])
        self.pooled = not whole or len(self.sample) > limit
        size = min(settings.max_candidates or _POOL if self.pooled else limit, len(self.sample))
        require_memory(
            (48.0 if self.pooled else 8.0) * size**2,
            f"A fit with {size:,} candidates",
            "Lower `max_candidates`.",
        )
        self.pool_size = size
        given = settings.boundary
        boundary = None if given is None else checked_boundary(given, symmetry, X, Y)
        self.knowledge = Knowledge(symmetry, boundary, settings.geometric, settings.tau)

    def _learn_widths(self) -> None:
        settings, folded, known = self.settings, self.folded, self.knowledge.boundary
        X, labels = folded.X, settings.symmetry.tied_inputs()
        scales = input_scales(X if known is None else np.concatenate([X, known.points]), labels)
        self.process_code = code = covariance_code(settings.code)
        with self._progress("tuning", "stage") as tick:
            found = learn(folded, scales, labels, code, settings.spread, settings.rng, tick)
            self.spread, self.noise = found
            if self.pooled and settings.spread is None and self.noise >= _GRAM_NOISE:
                self.spread = narrowed(folded, *found, labels, code, settings.rng)
                tick()

    def _build_nodes(self) -> None:
        settings, sample = self.settings, self.sample
        pool = covering(self.folded.X, scale_of(self.spread), self.pool_size, settings.rng)
        self.pool = sample[pool]
        affine, middle, self.inputs = affine_terms(
            sample.X, settings.symmetry, settings.intercept, settings.linear
        )
        self.plain = PlainNodes(affine, middle, self.pool.X, self.spread, settings.code)
        raw = settings.spread is not None and np.ptp(self.spread) == 0  # the paper's distances
        units = np.ones_like(self.spread) if raw else self.spread
        self.nodes, self.sizes = self.knowledge.constrain(self.plain, sample, units)
        self.forced = int((self.inputs < 0).sum())

        # Selection fits what is left after the mean and the known values, in comparable units.
        self.level = np.average(sample.Y, axis=0, weights=sample.weights)[:, None]
        self.level = self.level[:, : self.forced]
        self.baseline = self.nodes.take(np.arange(self.forced)).combine(self.level)
        units = deviations(sample.Y)
        self.units = np.where(units > 0, units / (units.max() or 1.0), 1.0)

    def _problem(self, columns: Callable, targets: Array, rows: int, **rest: Any) -> Problem:
        alpha = self.settings.options.alpha
        auto = _RIDGE * self.noise * self.sizes**2
        return Problem(
            columns=columns,
            count=len(self.sizes),
            targets=targets.T,
            ridge=auto if alpha is None else np.full(len(auto), alpha),
            sizes=self.sizes * np.sqrt(rows),
            forced=self.forced,
            device=self.settings.device,
            **rest,
        )

    def _row_problem(self) -> Problem:
        sample, symmetry, known = self.sample, self.settings.symmetry, self.knowledge.boundary
        X, Y, floor = sample.X[self.seen.point], self.seen.Y, None
        roots = np.sqrt(self.seen.weights)
        rows = len(sample) + (0 if known is None else len(known.points))
        if self.settings.options.alpha is None and len(X) > 2 and rows <= _MOST_DENOISED:
            affine, middle, _ = affine_terms(sample.X, symmetry, True, self.settings.linear)
            process = PlainNodes(affine, middle, sample.X, self.spread, self.process_code)
            with blas_threads(1 if rows < 1500 else cpu_quota()):
                Y, errors = denoised_rows(sample, self.seen, process, symmetry, known, self.noise)
            floor = float(np.square(errors * roots[:, None] / self.units).sum()) / len(Y)
        with blas_threads(1):
            columns = self.nodes.at(X).times(roots)
        targets = (Y - self.baseline(X)) / self.units * roots[:, None]
        return self._problem(columns, targets, len(X), floor=floor)

    def _summary_problem(self) -> Problem:
        count, auto = len(self.sizes), self.settings.options.alpha is None
        gram = auto and self.noise >= _GRAM_NOISE
        with (
            blas_threads(cpu_quota()),
            self._progress("summarising", "block", self.rows.blocks) as tick,
        ):
            summarize = Summarizer(self.nodes, count, self.baseline, self.units, gram)
            R, rows = summarize(self.rows, tick)
        targets, floor = R[:, count:], None
        if auto:
            targets, floor = denoised_summary(R, self._prior(np.arange(count))[2], rows)
        columns = doubles(R[:, :count].T).__getitem__
        return self._problem(columns, targets, rows, floor=floor, observations=rows)

    def _prior(self, which: Array) -> tuple[Array, Array, Array]:
        """For these nodes: their folded centres, the root of those centres' covariance, and the
        root of the Gaussian process's penalty on their weights."""
        scale = scale_of(self.spread)
        centers = self.settings.symmetry.fold(self.plain.take(which).centers, scale)[0]
        root = upper_root(Centers(centers, scale, self.process_code).matrix(centers))
        penalty, first = 1e-3 * np.eye(len(which), order="F"), len(which) - len(centers)
        penalty[first:, first:] = root
        return centers, root, penalty * (np.sqrt(self.noise) * self.sizes[which])

    def _assemble(self, selection: Selection, denoised: bool) -> None:
        chosen, coef = selection.indices, selection.coef * self.units
        which = np.union1d(chosen, np.arange(self.forced))
        places = np.searchsorted(which, chosen)
        weights = np.zeros((len(self.units), len(which)))
        weights[:, places] = coef.T
        weights[:, : self.forced] += self.level
        nodes = self.nodes.take(which)
        network = nodes.combine(weights)
        self.knowledge.verify(network, self.sample)

        centers, root, penalty = self._prior(which)
        factor = np.zeros((len(chosen), len(which)), order="F")
        factor[:, places] = selection.factor
        factor = stacked(penalty, factor, triangular=False) if len(chosen) else penalty
        unset, symmetry = np.zeros(len(self.units)), self.settings.symmetry
        bars = ErrorBars(
            nodes, factor, symmetry, centers, self.spread, self.process_code, root, self.noise,
            scale=unset, far=unset,
        )  # fmt: skip
        few = self.settings.rng.permutation(len(self.seen.Y))[:_CALIBRATION_ROWS]
        seen = Observations(*(array[few] for array in self.seen))
        # A search on noisy targets flatters its leave-one-out error, by about its share of rows.
        rows = len(self.rows) if self.pooled else len(self.seen.Y)
        optimism = 1.0 if denoised else 1 + len(chosen) / rows
        bars = bars.anchored(self.sample.X[np.unique(seen.point)])
        self.error_bars = bars.calibrated(self.sample, seen, network, optimism)

        radial = chosen >= len(self.inputs)
        self.centers = self.pool.X[chosen[radial] - len(self.inputs)]
        numbers = np.concatenate([len(self.rows) + self.inputs, self.pool.rows])
        shown = slice(int((chosen < self.forced).sum()), None)
        self.weights, self.places = weights, places[shown]
        self.selection = replace(
            selection,
            indices=numbers[chosen[shown]],
            coef=coef[shown],
            lambdas=selection.lambdas[shown],
            path=selection.path[shown],
            factor=selection.factor[shown, shown],
        )
