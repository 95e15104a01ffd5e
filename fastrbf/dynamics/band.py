"""How far a free run may be from the truth, as held-out runs showed."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.types import Array
from ..estimators.regressor import RBFRegressor
from .steps import WHOLE, Predictor, Steps
from .structure import DIVERGED

_HORIZONS = (1, 4, 16, 64, WHOLE)
_USUAL = 2.0  # times the one-step error: the held-out runs met error bars up to about this size


@dataclass(frozen=True, eq=False)
class Band:
    """`stds` (ages, outputs) is the error of a run at each of `ages`, such that ±1.96 times it held
    95% of the held-out errors. `score` is the R² of the whole held-out runs. Nothing was held out
    of a very short record, and all are NaN."""

    ages: Array
    stds: Array
    score: float

    @classmethod
    def unknown(cls, outputs: int) -> "Band":
        return cls(np.zeros(1), np.full((1, outputs), np.nan), np.nan)

    @classmethod
    def of(
        cls, trials: list[tuple[Predictor, Steps]], units: Array, longest: int = WHOLE
    ) -> "Band":
        ages, stds = [], []
        for horizon in np.unique(np.minimum(_HORIZONS, longest)).tolist():
            runs = [steps.run(predictor, horizon)[1:] for predictor, steps in trials]
            runs = [
                (np.abs(e[known] / units), a[known])
                for e, a in runs
                if (known := ~np.isnan(e).any(axis=1)).any()
            ]
            if not runs:
                return cls.unknown(len(units))
            errors = [np.minimum(e, DIVERGED) for e, _ in runs]
            ages.append(np.median(np.concatenate([a for _, a in runs])))
            # The pooled quantile would be the worst fold's, whose model lacked the very data that
            # the final one has.
            stds.append(
                np.mean([np.quantile(e, 0.95, axis=0) for e in errors], axis=0) / 1.96 * units
            )
        score = 1 - np.square(np.concatenate(errors)).mean()
        return cls(np.maximum.accumulate(ages), np.maximum.accumulate(stds), float(score))

    def around(self, estimator: Any, X: Array) -> Array:
        """For a run with the regressors `X`, (steps, outputs).

        Where the run leaves the data, the excess of an `RBFRegressor`'s own error bar is added.
        """
        if np.isnan(self.score):
            raise ValueError(
                "`return_std` needs held-out runs, and this model has none: its records were too "
                "short, or an earlier release saved it. Fit it again, on longer records."
            )
        stds = np.column_stack(
            [np.interp(np.arange(len(X)), self.ages, own) for own in self.stds.T]
        )
        if type(estimator) is not RBFRegressor:
            return stds
        own = estimator.model_.std(X)
        sizes = np.maximum(own, np.maximum(self.stds[0], 1e-300))  # so that the squares are finite
        beyond = (own / sizes) ** 2 - (_USUAL * self.stds[0] / sizes) ** 2
        return np.hypot(stds, sizes * np.sqrt(np.maximum(beyond, 0)))
