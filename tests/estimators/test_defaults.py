"""The default fit on data that defeat a plain tuning, and what each of its parts adds."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation
from sklearn.datasets import load_digits, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from fastrbf import RBFClassifier, RBFRegressor
from tests import reference
from tests.reference import rmse


def truth(X):
    return np.sin(3 * X[:, 0]) + X[:, 1] ** 2


def problem(rng, rows=400, inputs=2, noise=0.05):
    X, Q = rng.uniform(-1, 1, (rows, inputs)), rng.uniform(-1, 1, (1000, inputs))
    return X, truth(X) + noise * rng.normal(size=rows), Q


def coverage(model, Q, observed):
    mean, std = model.predict(Q, return_std=True)
    return np.mean(np.abs(mean - observed) < 1.96 * std, axis=0)


@pytest.mark.slow
def test_twenty_classes(rng):
    labels = rng.integers(0, 20, 1600)
    X = np.eye(20)[labels] + 0.15 * rng.normal(size=(1600, 20))
    assert RBFClassifier().fit(X[:800], labels[:800]).score(X[800:], labels[800:]) > 0.99


@pytest.mark.parametrize("place", [0, 4, 8])
def test_one_output_of_nine_that_alone_needs_an_input(place, rng):
    def outputs(X):
        return np.insert(
            np.sin(X[:, :1] * np.linspace(1, 3, 8)), place, np.sin(3 * X[:, 2]), axis=1
        )

    X, Q = rng.uniform(-1, 1, (2, 300, 3))
    model = RBFRegressor().fit(X, outputs(X) + 0.05 * rng.normal(size=(300, 9)))
    assert np.std(model.predict(Q) - outputs(Q), axis=0).max() < 0.035


@pytest.mark.parametrize(("rows", "options"), [(400, {}), (1500, {"max_candidates": 400})])
@pytest.mark.slow
def test_outputs_of_unequal_noise(rows, options, rng):
    def outputs(X):
        return np.column_stack([truth(X), 3 * np.sin(2 * X[:, 2])])

    X, Q = rng.uniform(-1, 1, (2, rows, 3))
    Y = outputs(X) + [0.001, 1] * rng.normal(size=(rows, 2))
    model = RBFRegressor(**options).fit(X, Y)
    for k in range(2):
        alone = RBFRegressor(**options).fit(X, Y[:, k]).predict(Q)
        assert rmse(model.predict(Q)[:, k], outputs(Q)[:, k]) < 2 * rmse(alone, outputs(Q)[:, k])
    assert_allclose(model.noise_, [0.001, 1], rtol=0.3)


def test_a_code_for_missing_values_in_an_input(rng):
    X, y, Q = problem(rng, 800)
    X[:60, 1] = -9999
    assert RBFRegressor().fit(X, y).score(Q, truth(Q)) > 0.995


@pytest.mark.parametrize(("clusters", "apart", "start"), [(2, 1000, 0), (8, 9e4, 1.7e9)])
@pytest.mark.slow
def test_clusters_far_apart(clusters, apart, start, rng):
    X, y, Q = problem(rng, 1000)
    offsets = start + apart * (np.arange(1000) % clusters)[:, None] * [1, 0]
    assert RBFRegressor().fit(X + offsets, y).score(Q + offsets, truth(Q)) > 0.99


@pytest.mark.parametrize(("share", "wild"), [(0.01, -999), (0.1, -999), (0.01, 9e36), (0.02, 5)])
@pytest.mark.parametrize(("rows", "options"), [(500, {}), (12_000, {"max_candidates": 100})])
@pytest.mark.slow
def test_wild_targets(share, wild, rows, options, rng):
    X, y, Q = problem(rng, rows)
    bad = np.sort(rng.choice(rows, int(share * rows), replace=False))
    clean = RBFRegressor(**options).fit(X, y)
    y[bad] = wild
    model = RBFRegressor(**options).fit(X, y)
    assert_array_equal(model.outliers_, bad)
    assert not len(clean.outliers_)
    assert rmse(model.predict(Q), truth(Q)) < 1.6 * rmse(clean.predict(Q), truth(Q))


def test_wild_targets_among_repeats_with_symmetry_and_with_robustness_off(rng):
    X = np.repeat(np.linspace(-1, 1, 11), 20)[:, None]
    y = np.sin(3 * X[:, 0]) + 0.1 * rng.normal(size=220)
    y[[5, 100]] = 40
    for options, rows in ({}, [5, 100]), ({"symmetry": "odd"}, [5, 100]), ({"robust": False}, []):
        assert RBFRegressor(**options).fit(X, y).outliers_.tolist() == rows


def test_a_sharp_peak_is_no_outlier(rng):
    X = np.linspace(-1, 1, 601)[:, None]
    y = np.sin(2 * X[:, 0]) + 5 * np.exp(-((X[:, 0] / 0.008) ** 2)) + 0.05 * rng.normal(size=601)
    model = RBFRegressor().fit(X, y)
    assert not len(model.outliers_) and model.predict([[0]])[0] > 4.5


@pytest.mark.slow
def test_three_relevant_inputs_of_a_hundred(rng):
    X, Q = rng.normal(size=(200, 100)), rng.normal(size=(1000, 100))
    y, observed = (
        np.sin(A[:, 0]) + A[:, 1] * A[:, 2] / 2 + 0.1 * rng.normal(size=len(A)) for A in (X, Q)
    )
    model = RBFRegressor().fit(X, y)
    assert coverage(model, Q, observed) >= 0.9
    assert model.feature_importances_[:3].sum() > 0.95
    assert model.feature_importances_.sum() == pytest.approx(1)


@pytest.mark.slow
def test_a_flag_that_the_sample_misses(rng):
    X, y, Q = problem(rng, 50_000, 3)
    X[:, 2], Q[:, 2] = np.arange(50_000) < 3, 1
    model = RBFRegressor(max_candidates=200).fit(X, y + 50 * X[:, 2])
    assert rmse(model.predict(Q), truth(Q) + 50) < 1 and not len(model.outliers_)


@pytest.mark.parametrize("spread", ["auto", 1.0])
@pytest.mark.parametrize("row", [0, 1, 2, 3])
def test_a_far_input_under_a_growing_kernel_is_refused(spread, row, rng):
    X, y, _ = problem(rng, 9000)
    X[row, 0] = 1e9
    with pytest.raises(ValueError, match=f"row {row} and column 0"):
        RBFRegressor(kernel="cubic", spread=spread, max_candidates=30).fit(X, y)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_thin_wing_in_a_far_field(seed):
    rng = np.random.default_rng(seed)
    angle, span, far = (
        rng.uniform(0, 2 * np.pi, 4000),
        rng.uniform(0, 3, 4000),
        rng.normal(size=(600, 3)),
    )
    wing = np.column_stack([np.cos(angle) / 2, np.sin(angle) / 20, span])
    X = np.vstack([wing, 15 * far / np.linalg.norm(far, axis=1)[:, None]])
    y = np.append(span**2 / 90 + 0.03 * np.sin(3 * wing[:, 0]) * span, np.zeros(600))
    assert np.abs(RBFRegressor().fit(X, y).predict(X) - y).max() < 1e-4


@pytest.mark.parametrize(
    "options", [{}, {"spread": 1.0}, {"fit_intercept": False}, {"symmetry": "even"}]
)
def test_no_noise_passes_through(options):
    X, y = np.arange(5.0)[:, None], [0, 1, 1.5, 0.9, 1]
    model = RBFRegressor(noise=0, **options).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-7)
    assert model.noise_ == 0


def test_a_known_noise_level_is_believed(rng):
    X, y, Q = problem(rng, 60, noise=0.1)
    right, large = (RBFRegressor(noise=s).fit(X, y).predict(Q) for s in (0.1, 3))
    assert rmse(right, truth(Q)) < 0.09 and large.std() < 0.7 * right.std()


def test_a_noise_free_simulation_is_recognised(rng):
    def branin(U):
        a, b = 15 * U[:, 0] - 5, 15 * U[:, 1]
        return (b - 0.129 * a**2 + 1.59 * a - 6) ** 2 + 9.6 * np.cos(a) + 10

    X, Q = rng.random((100, 2)), rng.uniform(0.05, 0.95, (1000, 2))
    model = RBFRegressor().fit(X, branin(X))
    assert (model.kernel_, model.selection_.stop_reason) == ("gaussian", "exact")
    assert rmse(model.predict(Q), branin(Q)) < 2e-5 * branin(Q).std()


def test_a_rough_function_gets_a_rough_kernel(rng):
    X = np.linspace(0, 1, 400)[:, None]
    assert RBFRegressor().fit(X, np.cumsum(rng.normal(size=400))).kernel_ == "matern32"


def test_a_trend_extrapolates(rng):
    X, y, _ = problem(rng)
    y = y - X[:, 1] ** 2 + 3 * X[:, 1]
    assert RBFRegressor().fit(X, y).predict([[0, 20]])[0] == pytest.approx(60, rel=0.1)


def skewed(rng, rows):
    X = rng.lognormal(size=(rows, 2))
    mean = np.exp(1.5 * np.sin(2 * np.log(X[:, 0]))) * X[:, 1]
    return X, mean * rng.lognormal(0, 0.1, rows), mean


@pytest.mark.parametrize(("rows", "options"), [(300, {}), (3000, {"max_candidates": 150})])
@pytest.mark.slow
def test_skewed_data_are_mapped_and_answered_in_their_own_units(rows, options, rng):
    (X, y, _), (Q, observed, mean) = skewed(rng, rows), skewed(rng, 1000)
    model, plain = (RBFRegressor(warp=warp, **options).fit(X, y) for warp in ("auto", False))
    assert np.median(np.abs(model.predict(Q) / mean - 1)) < 0.75 * np.median(
        np.abs(plain.predict(Q) / mean - 1)
    )
    assert 0.9 < coverage(model, Q, observed) < 0.99
    assert_allclose(model.gradient(Q), reference.gradient(model.predict, Q), rtol=1e-4, atol=1e-5)
    assert 0.2 < np.median(model.centers_) < 5


def test_turned_axes_cost_little(rng):
    X, Q = rng.uniform(-1, 1, (2, 500, 3))
    y, expected = (np.sin(12 * A[:, 2] + A[:, 0] / 2) + 0.3 * A[:, 1] for A in (X, Q))
    y, turn = y + 0.02 * rng.normal(size=500), Rotation.from_rotvec([0.5, 0.7, 0.2]).as_matrix()
    model = RBFRegressor().fit(X @ turn, y)
    assert rmse(model.predict(Q @ turn), expected) < 0.012
    assert_allclose(model.gradient(Q), reference.gradient(model.predict, Q), atol=1e-5)


def test_collinear_inputs_that_differ_in_their_smallest_components(rng):
    hidden = rng.normal(size=(400, 6))
    X = hidden * np.geomspace(1, 1e-3, 6) @ rng.normal(size=(6, 40))
    y = np.sin(hidden[:, 5]) + 0.02 * rng.normal(size=400)
    model = RBFRegressor().fit(X[:150], y[:150])
    assert model.score(X[150:], y[150:]) > 0.97 and model.centers_.shape[
        1:
    ] == model.spread_.shape == (40,)


@pytest.mark.parametrize("symmetry", [None, "odd"])
@pytest.mark.slow
def test_moved_nodes_make_a_smaller_model(symmetry, rng):
    X, Q = rng.uniform(-1, 1, (2, 600, 4))
    y, expected = (np.tanh(4 * A[:, 0] * A[:, 1] * A[:, 2]) + np.sin(2 * A[:, 3]) for A in (X, Q))
    y = y + 0.1 * rng.normal(size=600)
    moved, still = (RBFRegressor(refine=r, symmetry=symmetry).fit(X, y) for r in ("auto", False))
    assert len(moved.centers_) < 0.5 * len(still.centers_)
    assert rmse(moved.predict(Q), expected) < 1.1 * rmse(still.predict(Q), expected)
    assert len(RBFRegressor(n_terms=9, symmetry=symmetry).fit(X, y).centers_) == 9
    assert (
        len(moved.selection_.indices) == len(moved.centers_)
        and moved.selection_.indices.max() < 600
    )


def test_error_bars_follow_the_noise(rng):
    X, Q = rng.uniform(-1, 1, (2, 1500, 2))
    y, observed = (
        truth(A) + (0.02 + 0.3 * A[:, 0].clip(0)) * rng.normal(size=1500) for A in (X, Q)
    )
    model = RBFRegressor().fit(X, y)
    for part in Q[:, 0] > 0.6, Q[:, 0] < 0:
        assert 0.89 < coverage(model, Q[part], observed[part]) < 0.99
    assert np.median(model.predict(Q[Q[:, 0] < 0], return_std=True)[1]) < 0.035


def test_with_a_given_spread_the_model_is_plain(rng):
    X, y, _ = skewed(rng, 200)
    y[0] = 1e4
    model = RBFRegressor(spread=1.0).fit(X, y)
    assert_array_equal(model.centers_, X[model.selection_.indices])
    by_hand = reference.basis(X, model.centers_, 1.0) @ model.coef_ + model.intercept_
    assert_allclose(model.predict(X), by_hand, atol=1e-6)
    assert model.kernel_ == "gaussian" and not len(model.outliers_)


@pytest.mark.parametrize(
    "data",
    [
        lambda: make_classification(
            2000, 8, n_informative=4, flip_y=0.1, weights=[0.7], random_state=0
        ),
        lambda: load_digits(n_class=5, return_X_y=True),
    ],
)
@pytest.mark.slow
def test_probabilities_are_calibrated(data):
    (X, y), losses = data(), []
    for fifth in range(5):
        train = np.arange(len(y)) % 5 == fifth
        fits = [
            m.fit(X[train], y[train]) for m in (RBFClassifier(), LogisticRegression(max_iter=999))
        ]
        losses.append([log_loss(y[~train], m.predict_proba(X[~train])) for m in fits])
    assert np.less(*np.mean(losses, axis=0))
    model, X, y = fits[0], X[~train], y[~train]
    probabilities = model.predict_proba(X)
    assert probabilities.max(axis=1).mean() == pytest.approx(model.score(X, y), abs=0.04)
    assert_array_equal(model.predict_proba(da.from_array(X, (300, 3))).compute(), probabilities)
