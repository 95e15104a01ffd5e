"""Forward selection among a dictionary's terms, on rows or on a summary of them."""

from dataclasses import dataclass, replace

import numpy as np

from .._inputs.arrays import doubles
from .._runtime.progress import progress
from .._runtime.types import Array
from ..cuda import screen_on
from ..data.sample import Sample
from ..data.scales import vote_limit
from ..gp.process import Process
from ..gp.summary import Source, Summarizer, Summary
from ..selection.evidence import select
from ..selection.problem import Options, Problem
from ..selection.stopping import StoppingRule, rule_for
from .dictionary import Dictionary
from .terms import Terms


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """The `problem` of fitting what the `dictionary`'s baseline leaves of the targets, when its
    affine terms have the weights `start`. The problem's targets are divided by `units`."""

    dictionary: Dictionary
    start: Array
    units: Array
    problem: Problem

    @classmethod
    def on_rows(
        cls, dictionary: Dictionary, start: Array, units: Array, sample: Sample
    ) -> "LeastSquares":
        point, Y, weights = sample.values
        X, roots = sample.X[point], np.sqrt(weights)
        targets = (Y - dictionary.baseline(start)(X)) * roots[:, None] / units
        # Leaving out a row that outweighs the rest would leave nothing to judge by but its error.
        left_in = np.clip(weights / vote_limit(weights) - 1, 0, 1)
        columns = dictionary.nodes.at(X).times(roots)
        problem = Problem(columns, len(dictionary.sizes), targets.T, None, left_in=left_in)
        return cls(dictionary, start, units, problem)

    @classmethod
    def on_summary(
        cls, dictionary: Dictionary, start: Array, units: Array, source: Source, process: Process
    ) -> "LeastSquares":
        sizes, count = process.space.units, len(dictionary.sizes)
        summarizer = Summarizer(
            dictionary.nodes, dictionary.baseline(start), sizes, process.slope_weight, 0.0
        )
        summary = source(summarizer, Summary.merged)
        columns, targets = (
            doubles(summary.matrix[:, :count].T),
            summary.matrix[:, count:] * (sizes / units),
        )
        problem = Problem(
            columns.__getitem__, count, targets.T, None, observations=summary.observations
        )
        return cls(dictionary, start, units, problem)

    def selected(
        self,
        options: Options,
        rule: StoppingRule | None,
        ridge: Array | None,
        device: str,
        verbose: bool,
    ) -> Terms:
        """`rule` is None for the criterion's own. `ridge` is (terms,); with None each node is
        judged by its own weighted size, which lets a fit follow weights over many decades."""
        dictionary, rows = self.dictionary, self.problem.observations or self.problem.rows
        with progress(verbose, "selecting", "term") as tick:
            problem = replace(
                self.problem,
                ridge=ridge,
                sizes=dictionary.sizes * (0.0 if ridge is None else np.sqrt(rows)),
                forced=dictionary.forced,
                screen=screen_on(device, options),
                on_term=(lambda value: tick(f"criterion {value:.4g}")) if verbose else None,
            )
            found = select(problem, options, rule or rule_for(options, problem))

        kept = np.union1d(found.indices, np.arange(dictionary.affine))
        order = np.searchsorted(kept, found.indices)
        weights = np.zeros((len(self.units), len(kept)))
        weights[:, order] = (found.coef * self.units).T
        weights[:, : dictionary.affine] += self.start
        # A constant is no step.
        steps = slice(int(np.count_nonzero(order < dictionary.forced)), None)
        found = replace(
            found,
            indices=order[steps],
            coef=found.coef[steps],
            lambdas=found.lambdas[steps],
            path=found.path[steps],
            factor=found.factor[steps, steps],
        )
        return Terms(dictionary.take(kept), weights, found.stop_reason, found)
