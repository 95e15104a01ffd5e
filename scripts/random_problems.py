"""The default fit on the random problems that asv tracks, as one table."""

import numpy as np
from scipy.stats import gmean

from asv_bench.benchmarks.problems import KINDS, measured, problem
from scripts.report import print_table

SEEDS = range(100, 160)  # asv and the tests use lower ones


def figures(kind):
    results = [measured(problem(seed, kind)) for seed in SEEDS]
    ratios, covers = map(np.concatenate, zip(*results, strict=True))
    return {
        "cases": len(ratios),
        "geometric mean": gmean(ratios),
        "95th percentile": np.quantile(ratios, 0.95),
        "worst": ratios.max(),
        "covering under 80%": np.count_nonzero(covers < 0.8),
    }


if __name__ == "__main__":
    print_table("Our error over the best peer's", {kind: figures(kind) for kind in KINDS})
