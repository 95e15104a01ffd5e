import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastrbf import forward_select
from tests import reference

CRITERIA = ["loo", "err", "d-optimality"]
PLAIN = {"alpha": 0, "regularization": 0}


def gaussians(rng, n=150, spread=0.3, noise=0.05):
    X = rng.uniform(-1, 1, (n, 2))
    return reference.basis(X, X, spread), np.sin(3 * X[:, 0]) * X[:, 1] + noise * rng.normal(size=n)


def assert_plain(P, y, criterion, steps, lam=0.0, alpha=0.0, rtol=1e-9):
    """Every choice is the plain algorithm's best, or ties with it."""
    beta = 1e-4 * (criterion == "d-optimality")
    found = forward_select(
        P, y, criterion=criterion, n_terms=steps, regularization=lam, alpha=alpha, beta=beta
    )
    _, coef, path, best = reference.greedy(P, y, criterion, steps, lam, alpha, beta, found.indices)
    assert_allclose(path, best, rtol=rtol)
    assert_allclose(found.path, path, rtol=rtol)
    chosen = P[:, found.indices]
    assert_allclose(chosen @ found.coef, chosen @ coef, atol=100 * rtol * np.abs(y).max())


@given(
    st.integers(0, 10**6),
    st.sampled_from(CRITERIA),
    st.sampled_from([0, 1e-6, 0.1]),
    st.sampled_from([0, 1e-7, 0.3]),
    st.sampled_from([(), (1,), (3,)]),
)
def test_matches_the_plain_algorithm(seed, criterion, lam, alpha, outputs):
    rng = np.random.default_rng(seed)
    n, count = rng.integers(20, 90, 2)
    P = rng.normal(size=(n, count)) * 10.0 ** rng.uniform(-2, 2, count) + rng.normal(size=(n, 1))
    assert_plain(P, rng.normal(size=(n, *outputs)), criterion, 12, lam, alpha)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(("spread", "noise"), [(0.05, 0.05), (0.3, 0.05), (1.0, 0.05), (1.0, 0)])
@pytest.mark.parametrize("alpha", [0, 1e-10])
def test_screening_misses_no_winner_among_gaussians(criterion, spread, noise, alpha, rng):
    assert_plain(*gaussians(rng, 500, spread, noise), criterion, 36, alpha=alpha, rtol=1e-6)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_screening_resolves_what_single_precision_cannot(criterion, rng):
    P = rng.normal(size=(80, 1)) + 1e-8 * rng.normal(size=(80, 60))
    assert_plain(P, rng.normal(size=80), criterion, 10, rtol=1e-6)


@pytest.mark.parametrize("criterion", ["loo", "err"])
def test_many_terms_outgrow_the_first_storage(criterion, rng):
    assert_plain(rng.normal(size=(260, 200)), rng.normal(size=260), criterion, 170, alpha=0.5)


@pytest.mark.parametrize("regularization", [0, 0.05, "evidence"])
@pytest.mark.parametrize("alpha", [0, 0.01])
def test_leave_one_out_is_that_of_real_refits(regularization, alpha, rng):
    P, y = gaussians(rng, 60)
    found = forward_select(P, y, regularization=regularization, alpha=alpha)
    ridge = np.sqrt(alpha) * np.eye(len(found.indices))
    R = np.linalg.qr(np.vstack([P[:, found.indices], ridge]), mode="r")
    penalty = np.vstack([ridge, np.sqrt(found.lambdas)[:, None] * R / R.diagonal()[:, None]])
    assert found.path[-1] == pytest.approx(reference.refitted_loo(P[:, found.indices], y, penalty))


def test_evidence_settles_at_mackays_fixed_point(rng):
    P, y = gaussians(rng, noise=0.2)
    found = forward_select(P, y, alpha=0)
    R = np.linalg.qr(P[:, found.indices], mode="r")
    kappa, g = R.diagonal() ** 2, R @ found.coef / R.diagonal()
    gamma, error = kappa / (kappa + found.lambdas), y - P[:, found.indices] @ found.coef
    update = gamma / (len(y) - gamma.sum()) * (error @ error) / g**2
    alive = gamma > 1e-6
    assert alive.sum() > 5
    assert_allclose(found.lambdas[alive], update[alive], rtol=1e-8)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("alpha", [0, "auto", 1.0])
def test_dependent_repeated_and_zero_columns_never_get_in(criterion, alpha, rng):
    A = rng.normal(size=(40, 6))
    P = np.hstack([np.zeros((40, 2)), A, A, 1e3 * A, A @ rng.normal(size=(6, 20))])
    found = forward_select(P, rng.normal(size=40), criterion=criterion, alpha=alpha, n_terms=15)
    assert len(found.indices) == np.linalg.matrix_rank(P[:, found.indices]) == 6
    assert found.stop_reason == "rank"


@pytest.mark.parametrize("criterion", ["loo", "err"])
@pytest.mark.parametrize("factor", [1e-3, 1e-60, 1e60])
def test_the_scale_of_a_column_does_not_matter(criterion, factor, rng):
    P, y = gaussians(rng)
    before = forward_select(P, y, criterion=criterion, **PLAIN).indices
    P[:, before[::2]] *= factor
    assert_array_equal(forward_select(P, y, criterion=criterion, **PLAIN).indices, before)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("factor", [1e-9, 1e9])
def test_the_scale_of_the_target_does_not_matter(criterion, factor, rng):
    P, y = gaussians(rng)
    a, b = (forward_select(P, scale * y, criterion=criterion) for scale in (1, factor))
    assert_allclose(b.coef, factor * a.coef, rtol=1e-6)


@pytest.mark.parametrize("criterion", ["loo", "d-optimality"])
def test_no_patience_stops_at_the_first_rise(criterion, rng):
    P, y = gaussians(rng)
    beta = 1e-3 * (criterion != "loo")
    indices, _, path, _ = reference.greedy(P, y, criterion, 70, beta=beta)
    found = forward_select(P, y, criterion=criterion, beta=beta, patience=0, **PLAIN)
    assert_array_equal(found.indices, indices[: np.argmax(np.diff(path) >= 0) + 1])
    assert (found.stop_reason, len(found.lookahead)) == ("criterion", 1)


@pytest.mark.parametrize("criterion", CRITERIA)
def test_defaults_stop_by_themselves_near_the_noise(criterion, rng):
    P, truth = gaussians(rng, 300, 0.5, noise=0)
    found = forward_select(P, truth + 0.1 * rng.normal(size=300), criterion=criterion)
    assert len(found.indices) < 100
    assert reference.rmse(P[:, found.indices] @ found.coef, truth) < 0.07


def test_other_reasons_to_stop(rng):
    P = rng.normal(size=(50, 30))
    exact = forward_select(P, P[:, [3, 7]] @ [5.0, 1.0], **PLAIN)
    assert (exact.indices.tolist(), exact.stop_reason) == ([3, 7], "exact")
    assert forward_select(P, P.sum(axis=1), max_terms=3).stop_reason == "max_terms"
    assert forward_select(P, np.zeros(50)).indices.size == 0
    assert forward_select(0 * P, P[:, 0]).indices.size == 0
    assert len(forward_select(np.eye(5), np.arange(5), n_terms=3, **PLAIN).indices) == 3


def test_the_result_is_frozen(rng):
    found = forward_select(*gaussians(rng))
    with pytest.raises(dataclasses.FrozenInstanceError):
        found.coef = None
    with pytest.raises(ValueError, match="read-only"):
        found.coef[0] = 0


@pytest.mark.parametrize(
    "options",
    [
        {"criterion": "aic"},
        {"regularization": -1},
        {"regularization": "bayes"},
        {"alpha": np.nan},
        {"beta": -1},
        {"n_terms": 0},
        {"n_terms": 3, "max_terms": 2},
        {"patience": 1.5},
        {"y": np.ones(4)},
        {"P": np.ones(5)},
        {"P": np.ones((5, 0))},
    ],
)
def test_errors_name_the_argument(options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}`"):
        forward_select(**{"P": np.eye(5), "y": np.ones(5)} | options)
