"""`NARX` on random plants with a known answer, beside a linear model that is told the delays.

Two arguments, such as `0 40`, give another range of seeds.
"""

import sys

import numpy as np
from scipy.stats import gmean

from asv_bench.benchmarks.plants import FORMS, measured, plant
from scripts.report import print_table

SEEDS = range(1000, 1100)


def summary(results):
    ratios, covers = map(np.concatenate, zip(*results, strict=True))
    return {
        "outputs": len(ratios),
        "geometric mean": f"{gmean(ratios):.2f}",
        "worst": f"{ratios.max():.2f}",
        "bands that cover under 70%": np.count_nonzero(covers < 0.7),
    }


if __name__ == "__main__":
    seeds = range(*map(int, sys.argv[1:])) if sys.argv[1:] else SEEDS
    results = [(p.name, measured(p)) for p in map(plant, seeds)]
    kinds = {kind: [r for name, r in results if kind in name] for kind in (*FORMS, "closed loop")}
    kinds["all"] = [result for _, result in results]
    rows = {kind: summary(own) for kind, own in kinds.items() if own}
    print_table("Error ÷ the linear model's", rows)
