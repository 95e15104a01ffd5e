"""A few of the random problems whose mean and tail asv tracks."""

import numpy as np
import pytest
from scipy.stats import gmean

from asv_bench.benchmarks.problems import KINDS, measured, problem


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_the_default_matches_the_better_of_a_linear_model_and_trees(kind):
    results = [measured(problem(seed, kind), quick=True) for seed in range(12)]
    ratios, covers = map(np.concatenate, zip(*results, strict=True))
    assert gmean(ratios) < (1.0 if kind == "classes" else 0.7) and ratios.max() < 2.5
    assert covers.min(initial=1) > 0.7
