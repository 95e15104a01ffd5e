"""The single-precision screen's score is a bound on the exact one, for every candidate."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastrbf import forward_select
from fastrbf.selection import screen, sketch
from fastrbf.selection.screen import Screen
from fastrbf.selection.sweeps import SEEN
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


def assert_bounds(P, y, criterion, lam, alpha, monkeypatch):
    """Returns the bounds' margins, as shares of the exact scores."""
    bounds, exact, sweep = [], [], Screen.sweep
    y, beta = y / np.linalg.norm(y), 1e-5 * (criterion == "d-optimality")

    def recorded(*args):
        bounds.append((found := sweep(*args)).copy())
        return found

    monkeypatch.setattr(Screen, "sweep", recorded)
    found = forward_select(
        P, y, criterion=criterion, n_terms=25, regularization=lam, alpha=alpha, beta=beta
    )
    reference.greedy(P, y, criterion, 25, lam, alpha, beta, found.indices, exact.append)
    exact = np.array(exact) * (len(y) if criterion == "loo" else 1)
    bounds, live = np.array(bounds)[:, : P.shape[1]], np.isfinite(exact)
    margins = (exact[live] - bounds[live]) / (np.abs(exact[live]) + 1e-6)
    assert margins.min() > -1e-9  # the reference's own rounding
    return margins


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("criterion", ["loo", "err", "d-optimality"])
@pytest.mark.parametrize("alpha", [0, 1e-6])
def test_no_candidate_scores_better_than_its_bound(name, criterion, alpha, rng, monkeypatch):
    margins = assert_bounds(*PROBLEMS[name](rng), criterion, 0, alpha, monkeypatch)
    assert np.median(margins) < 1  # so the bound is not vacuous


@pytest.fixture
def small_sketch(monkeypatch):
    """Even a small problem gets a sketch, of the rank that this is called with."""

    def use(rank):
        monkeypatch.setattr(screen, "_SKETCH_SIZE", 0)
        monkeypatch.setattr(screen, "_SKETCH_TERMS", 0)
        monkeypatch.setattr(sketch, "_MOST_OUTSIDE", 2.0)
        monkeypatch.setattr(sketch, "RANK", rank)

    return use


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("criterion", ["loo", "err", "d-optimality"])
@pytest.mark.parametrize(("lam", "alpha"), [(0, 0), (0, 1e-6), (0.1, 0), (1e-3, 0.3)])
@pytest.mark.parametrize("rank", [30, 60, 200])
def test_nor_than_its_bound_from_a_sketch(
    name, criterion, lam, alpha, rank, rng, small_sketch, monkeypatch
):
    small_sketch(rank)
    assert_bounds(*PROBLEMS[name](rng), criterion, lam, alpha, monkeypatch)


@pytest.mark.parametrize("criterion", ["loo", "err", "d-optimality"])
@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("last", [16, 256], ids=["outgrown", "kept"])
def test_a_sketch_changes_no_choice_and_spares_most_reading(
    criterion, outputs, last, rng, small_sketch, monkeypatch
):
    X = rng.uniform(-1, 1, (600, 2))
    P = reference.basis(X, X, 0.25)
    y = np.sin(4 * X @ rng.normal(size=(2, outputs))) + 0.02 * rng.normal(size=(600, outputs))
    plain, read, sweep = forward_select(P, y, criterion=criterion), [], Screen.sweep

    def recorded(self, basis, closed):
        bounds = sweep(self, basis, closed)
        read.append(np.mean(self.tally[SEEN, :600] == len(basis.chosen)))
        return bounds

    small_sketch(150)
    monkeypatch.setattr(screen, "RANK", last)
    monkeypatch.setattr(Screen, "sweep", recorded)
    found = forward_select(P, y, criterion=criterion)
    assert_array_equal(found.indices, plain.indices)
    assert_allclose(found.coef, plain.coef, rtol=1e-9)
    assert np.mean(read[1:15]) < 0.1
