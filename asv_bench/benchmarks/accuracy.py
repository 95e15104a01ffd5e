"""The default fit on random problems, beside the best of scikit-learn's models on each."""

import numpy as np
from scipy.stats import gmean

from .common import public, sizes
from .problems import KINDS, measured, problem


class RandomProblems:
    params = [list(KINDS)]
    param_names = ["kind"]
    timeout = 1200

    def setup_cache(self):
        public("RBFRegressor")
        seeds = range(sizes(2, 100)[-1])
        results = {kind: [measured(problem(seed, kind)) for seed in seeds] for kind in KINDS}
        return {
            kind: [np.concatenate(part) for part in zip(*each, strict=True)]
            for kind, each in results.items()
        }

    def track_mean(self, results, kind):
        return float(gmean(results[kind][0]))

    def track_tail(self, results, kind):
        return float(np.quantile(results[kind][0], 0.95))

    def track_worst(self, results, kind):
        return float(results[kind][0].max())

    def track_narrow_bars(self, results, kind):
        return int(np.count_nonzero(results[kind][1] < 0.8))

    track_mean.unit = track_tail.unit = track_worst.unit = "error ÷ the best peer's"
    track_narrow_bars.unit = "outputs whose 95% intervals cover under 80%"
