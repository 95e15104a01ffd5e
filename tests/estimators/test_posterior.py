"""Covariances and samples: against a dense Gaussian process, each other, and the priors."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastrbf import RBFRegressor, Symmetry, load, save
from tests import models, reference
from tests.reference import rmse

EDGE = np.column_stack([np.ones(12), np.linspace(-1, 1, 12)])
OPTIONS = {
    "defaults": {},
    "moved": {"refine": True},
    "papers": {"spread": 0.7, "alpha": 0, "n_terms": 12},
    "odd": {"symmetry": "odd"},
    "unequal widths": {"symmetry": Symmetry.swap(2, 0, 1), "spread": [0.5, 0.9]},
    "boundary": {"boundary": (EDGE, np.sin(3 * EDGE.sum(axis=1)))},
    "period": {"period": [2 * np.pi / 3, None]},
}


@pytest.fixture
def data(rng):
    X = rng.uniform(-1, 1, (90, 2))
    return X, np.sin(3 * X.sum(axis=1)) + rng.normal(0, 0.1, 90), rng.uniform(-2, 2, (30, 2))


@pytest.mark.parametrize("is_skewed", [False, True])
@pytest.mark.parametrize("name", OPTIONS)
def test_deviations_covariances_and_samples_agree_and_are_saved(name, is_skewed, data, tmp_path):
    X, y, Q = data
    model = RBFRegressor(**OPTIONS[name]).fit(X, np.exp(2 * y) if is_skewed else y)
    save(model, tmp_path / "m")
    matrices = []
    for include_noise in True, False:
        mean, std = model.predict(Q, return_std=True, include_noise=include_noise)
        same, C = load(tmp_path / "m").predict(Q, return_cov=True, include_noise=include_noise)
        assert np.array_equal(mean, same)
        assert_allclose(np.sqrt(C.diagonal()), std, rtol=1e-6)
        matrices.append(C)
    noise = np.subtract(*matrices)
    assert np.array_equal(noise > 0, np.eye(30)) and np.linalg.eigvalsh(C)[0] > -1e-9 * C.max()
    standard = (model.sample_y(Q, 20_000) - mean[:, None]) / std[:, None]
    assert_allclose(standard @ standard.T / 20_000, C / np.outer(std, std), atol=0.05)
    assert np.array_equal(model.sample_y(Q, 2, 5), load(tmp_path / "m").sample_y(Q, 2, 5))


def test_a_whole_teacher_has_the_correlations_of_the_dense_process(rng):
    X, Q = rng.uniform(-1, 1, (2, 20, 2))
    model = RBFRegressor(kernel="gaussian", linear=False, warp=False, fit_intercept=False)
    model.fit(X, np.sin(3 * X[:, 0]) * X[:, 1] + rng.normal(0, 0.05, 20))
    K = reference.basis(both := np.vstack([X, Q]), both, model.spread_)
    noise = model.model_.error_bars.noise * np.eye(20)
    expected = K[20:, 20:] - K[20:, :20] @ np.linalg.solve(K[:20, :20] + noise, K[:20, 20:])
    found = model.predict(Q, return_cov=True, include_noise=False)[1]
    assert_allclose(
        *(C / np.sqrt(np.outer(*[C.diagonal()] * 2)) for C in (found, expected)), atol=0.15
    )


@pytest.mark.parametrize(
    "group",
    [Symmetry.odd(2), Symmetry.rotation(2, 3), Symmetry.swap(2, 0, 1, sign=-1) & Symmetry.even(2)],
)
def test_samples_have_the_symmetry_and_no_seam(group, data):
    X, y, Q = data
    model = RBFRegressor(symmetry=group, kernel="gaussian").fit(X, y)
    images = np.vstack(Q @ group.elements.mT)
    samples = model.sample_y(images, 3).reshape(group.order, -1) * group.element_signs[:, None]
    assert_allclose(samples, samples[[0] * group.order], atol=1e-5)
    angles = np.linspace(0, 2 * np.pi, 1500)
    ring = model.sample_y(1.8 * np.column_stack([np.cos(angles), np.sin(angles)]), 3)
    assert np.abs(np.diff(ring, axis=0)).max() < 0.1 * np.ptp(ring)


@pytest.mark.parametrize("method", ["smooth", "geometric"])
def test_samples_meet_the_boundary_and_repeat_with_the_period(method, data):
    X, y, Q = data
    period, known = [2 * np.pi / 3, 0], np.sin(3 * EDGE.sum(axis=1))
    model = RBFRegressor(boundary=(EDGE, known), boundary_method=method, period=[period[0], None])
    samples = model.fit(X, y).sample_y(np.vstack([EDGE, Q, Q + period]), 4)
    assert_allclose(samples[:12].T, [known] * 4, atol=2e-5)
    assert_allclose(samples[12:42], samples[42:], atol=1e-5)
    assert samples[12:].std(axis=1).mean() > 0.02


@pytest.mark.parametrize("options", [{}, {"n_terms": 9}])
def test_several_outputs_have_scikit_learns_shapes_and_are_independent(options, data):
    X, y, Q = data
    model = RBFRegressor(**options).fit(X, np.column_stack([y, 1e3 * y]))
    C, samples = model.predict(Q, return_cov=True, include_noise=False)[1], model.sample_y(Q, 3000)
    assert C.shape == (30, 30, 2) and samples.shape == (30, 2, 3000)
    assert_allclose(samples.var(axis=2), C.diagonal().T, rtol=0.15)
    assert abs(np.corrcoef(samples[0])[0, 1]) < 0.1


def test_the_bars_of_the_function_cover_it_and_are_about_its_error():
    covers, ratios = [], []
    for rng in map(np.random.default_rng, range(10)):
        X, Q = rng.uniform(-1, 1, (2, 200, 2))
        y, truth = (np.sin(3 * A[:, 0]) * np.exp(A[:, 1]) for A in (X, Q))
        model = RBFRegressor().fit(X, y + rng.normal(0, 0.2, 200))
        mean, std = model.predict(Q, return_std=True, include_noise=False)
        covers.append(np.mean(np.abs(mean - truth) < 1.96 * std))
        ratios.append(np.linalg.norm(std) / np.linalg.norm(mean - truth))
    assert 0.85 < np.mean(covers) < 0.99 and 0.5 < min(ratios) < max(ratios) < 2


def test_refusals(data):
    X, y, Q = data
    model, many = RBFRegressor().fit(X, y), np.zeros((10**6, 2))
    for call in lambda: model.predict(many, return_cov=True), lambda: model.sample_y(many):
        with pytest.raises(MemoryError, match="1,000,000 rows"):
            call()
    with pytest.raises(MemoryError):
        model.sample_y(Q, 10**12)
    with pytest.raises(ValueError, match="cannot both"):
        model.predict(Q, True, True)
    with pytest.raises(ValueError, match="n_samples"):
        model.sample_y(Q, 0)


@pytest.mark.parametrize("name", ["format_1/regressor", "format_2/regressor", "format_2/mapped"])
def test_an_older_file_gives_what_it_can_and_otherwise_says_to_refit(name, tmp_path):
    save(load(Path(__file__).parents[1] / f"{name}.npz"), tmp_path / "m")
    model = load(tmp_path / "m")
    X = models.FRAME if hasattr(model, "feature_names_in_") else models.X
    whole, own = (model.predict(X, True, include_noise=flag)[1] for flag in (True, False))
    assert (own < whole).all()
    with pytest.raises(ValueError, match="Refit"):
        model.partial_fit(X, model.predict(X))
    if model.boundary is None:
        assert_allclose(model.predict(X, return_cov=True)[1].diagonal(), whole**2)
    else:
        with pytest.raises(ValueError, match="Refit"):
            model.sample_y(X)


@pytest.mark.parametrize("seed", range(3))
def test_repeats_that_agree_show_that_what_a_plane_misses_is_no_noise(seed):
    rng = np.random.default_rng(seed)
    X = np.vstack([rng.random((9, 2)), [[1, 0]] * 8])
    truth = 50 * np.sin(9 * X[:, 0]) * np.cos(7 * X[:, 1]) + 100 * X[:, 1]
    model = RBFRegressor().fit(X, truth + rng.normal(size=17))
    assert model.noise_ < 3 and np.abs(model.predict(X) - truth).max() < 4


def test_repeats_as_noisy_as_a_planes_errors_do_not_refute_it():
    chosen = []
    for rng in map(np.random.default_rng, range(6)):
        X = rng.random((40, 3))[np.arange(48) % 40]
        chosen.append(RBFRegressor().fit(X, rng.normal(X @ [1, 2, 3], 0.3)).choices_["model"])
    assert chosen.count("linear") >= 4


def test_a_plane_through_few_exact_runs_admits_that_its_misses_may_be_the_function():
    ratios = []
    for rng in map(np.random.default_rng, range(30)):
        X = rng.random((508, 2))
        y = np.sin(7 * X[:, 0]) * np.cos(5 * X[:, 1]) + X[:, 1]
        if (model := RBFRegressor().fit(X[:8], y[:8])).choices_["model"] == "linear":
            mean, std = model.predict(X[8:], return_std=True, include_noise=False)
            ratios.append(rmse(std, 0) / rmse(mean, y[8:]))
    assert len(ratios) > 5 and 0.6 < np.median(ratios) < 2


@pytest.mark.parametrize("seed", [4, 37, 38])
def test_a_plane_that_wins_narrowly_keeps_its_noise_at_its_own_rows(seed):
    rng = np.random.default_rng([seed, 60, 10])
    slopes, X = rng.normal(size=10), rng.uniform(-1, 1, (60, 10))
    model = RBFRegressor().fit(X, X @ slopes + rng.normal(1, 0.2, 60))
    assert rmse(model.predict(X, return_std=True)[1], 0) > 0.13


@pytest.mark.parametrize("repeats", [0, 5])
def test_runs_of_zeros_among_claims_are_no_sign_of_a_signal(repeats):
    for rng in map(np.random.default_rng, range(12)):
        X, Q = rng.random((100, 4)), rng.random((500, 4))
        X = np.vstack([X, X[:repeats]])
        y = 10 * (rng.random(len(X)) < 0.1) * rng.exponential(size=len(X))
        assert rmse(RBFRegressor(warp=False).fit(X, y).predict(Q), y.mean()) < 0.4 * y.std()


@pytest.mark.parametrize("sign", [1, -1])
def test_the_power_is_the_diagonal_of_its_covariance_under_unequal_widths(sign, data):
    X, y, Q = data
    model = RBFRegressor(symmetry=Symmetry.swap(2, 0, 1, sign=sign), spread=[0.5, 0.9]).fit(X, y)
    power = model.model_.error_bars.power
    assert_allclose(power(Q), power.covariance(Q).diagonal(), atol=1e-9)


def test_at_its_own_rows_a_narrow_winners_bars_of_the_function_are_about_its_misses():
    ratios = []
    for rng in map(np.random.default_rng, range(12)):
        X = rng.random((12, 2))
        y = np.sin(7 * X[:, 0]) * np.cos(5 * X[:, 1]) + X[:, 1]
        if (model := RBFRegressor().fit(X, y)).choices_["model"] == "linear":
            mean, std = model.predict(X, return_std=True, include_noise=False)
            ratios.append(rmse(std, 0) / rmse(mean, y))
    assert len(ratios) > 5 and np.median(ratios) == pytest.approx(1.1, abs=0.12)
