"""The single-precision screen's score is a bound on the exact one, for every candidate."""

import numpy as np
import pytest

from fastrbf import forward_select
from fastrbf.selection.screen import Screen
from tests import reference


def gaussians(spread):
    def make(rng):
        X = rng.uniform(-1, 1, (200, 2))
        return reference.basis(X, X, spread), np.sin(3 * X[:, 0]) + 0.02 * rng.normal(size=200)

    return make


PROBLEMS = {
    "random": lambda rng: (rng.normal(size=(300, 90)), rng.normal(size=(300, 2))),
    "nearly parallel": lambda rng: (1 + 1e-5 * rng.normal(size=(150, 70)), rng.normal(size=150)),
    "heavy tails": lambda rng: (rng.standard_t(1.5, (120, 100)), rng.standard_t(2, 120)),
    "narrow": gaussians(0.15),
    "wide": gaussians(0.8),
}


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("criterion", ["loo", "err", "d-optimality"])
@pytest.mark.parametrize("alpha", [0, 1e-6])
def test_no_candidate_scores_better_than_its_bound(name, criterion, alpha, rng, monkeypatch):
    (P, y), bounds, exact, sweep = PROBLEMS[name](rng), [], [], Screen.sweep
    y, beta = y / np.linalg.norm(y), 1e-5 * (criterion == "d-optimality")

    def recorded(*args):
        bounds.append(sweep(*args).copy())
        return bounds[-1].copy()

    monkeypatch.setattr(Screen, "sweep", recorded)
    found = forward_select(
        P, y, criterion=criterion, n_terms=25, regularization=0, alpha=alpha, beta=beta
    )
    reference.greedy(P, y, criterion, 25, 0, alpha, beta, found.indices, exact.append)
    exact = np.array(exact) * (len(y) if criterion == "loo" else 1)
    bounds, live = np.array(bounds)[:, : P.shape[1]], np.isfinite(exact)
    margins = (exact[live] - bounds[live]) / np.abs(exact[live])
    assert margins.min() > -1e-9  # the reference's own rounding
    assert np.median(margins) < 1  # so the bound is not vacuous
