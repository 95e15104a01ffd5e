import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_diabetes, make_friedman1, make_friedman2
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastrbf import RBFClassifier, RBFRegressor, basis_matrix
from tests import reference
from tests.reference import rmse


def truth(X):
    return np.sin(3 * X[:, 0]) + X[:, 1] ** 2


@pytest.fixture
def data(rng):
    X, Q = rng.uniform(-1, 1, (2, 300, 2))
    return X, truth(X) + 0.05 * rng.normal(size=300), Q


@parametrize_with_checks([RBFRegressor(), RBFClassifier()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "problem",
    [
        lambda: make_friedman1(600, noise=1, random_state=1),
        lambda: make_friedman2(600, noise=20, random_state=1),
        lambda: load_diabetes(return_X_y=True, scaled=False),
    ],
)
@pytest.mark.slow
def test_raw_columns_give_a_small_model_as_good_as_a_gaussian_process(problem):
    X, y = problem()
    kernel = ConstantKernel() * RBF(np.ones(X.shape[1])) + WhiteKernel(0.1)
    peer = make_pipeline(StandardScaler(), GaussianProcessRegressor(kernel, normalize_y=True))
    model = RBFRegressor().fit(X[:300], y[:300])
    mean, std = model.predict(X[300:], return_std=True)
    assert rmse(mean, y[300:]) < 1.1 * rmse(peer.fit(X[:300], y[:300]).predict(X[300:]), y[300:])
    assert len(model.centers_) < 90
    assert 0.9 <= np.mean(np.abs(mean - y[300:]) < 1.96 * std) <= 0.99


@pytest.mark.parametrize("kernel", reference.RADIAL)
def test_the_attributes_are_the_model_and_the_gradient_is_its_own(kernel, data):
    X, y, Q = data
    model = RBFRegressor(kernel=kernel, linear=True, warp=False, refine=False).fit(X, y)
    nodes = basis_matrix(Q, model.centers_, spread=model.spread_, kernel=kernel)
    by_hand = nodes @ model.coef_ + Q @ model.linear_coef_ + model.intercept_
    assert_allclose(model.predict(Q), by_hand, atol=1e-7)
    assert_array_equal(model.centers_, X[[i for i in model.selection_.indices if i < len(X)]])
    assert_allclose(model.gradient(Q), reference.gradient(model.predict, Q, 1e-5), atol=1e-3)
    assert rmse(by_hand, truth(Q)) < 0.045


@pytest.mark.parametrize("inputs", range(1, 41))
def test_any_number_of_inputs_with_symmetry(inputs, rng):
    X = rng.normal(size=(12, inputs))
    model = RBFRegressor(symmetry="odd").fit(X, X[:, 0])
    assert_array_equal(model.predict(-X), -model.predict(X))


@pytest.mark.parametrize(
    ("shift", "units", "level", "size"),
    [(1.7e9, 1, 0, 1), (5e6, 1, 1e6, 1), (0, [1e5, 1], 0, 1e-9), (0, [1e-30, 1e30], 0, 1e9)],
)
def test_units_and_offsets_do_not_matter(shift, units, level, size, data):
    X, y, Q = data
    X, Q = X + shift - shift, Q + shift - shift  # rounded as the shifted ones are
    tidy = RBFRegressor().fit(X, y).predict(Q)
    model = RBFRegressor().fit(X * units + shift, size * y + level)
    assert_allclose((model.predict(Q * units + shift) - level) / size, tidy, atol=1e-5)


@pytest.mark.parametrize("noise", [0, 1e-4, 1e-2, 1])
@pytest.mark.slow
def test_the_noise_level_and_irrelevant_inputs_are_learnt(noise, rng):
    X, Q = rng.uniform(-1, 1, (2, 400, 6))
    model = RBFRegressor().fit(X, truth(X) + noise * rng.normal(size=400))
    assert rmse(model.predict(0.9 * Q), truth(0.9 * Q)) < 0.5 * noise + 1e-4
    assert model.spread_[2:].min() > 2 * model.spread_[0]


@pytest.mark.parametrize("options", [{}, {"spread": 0.3, "alpha": 0}])
def test_repeats_weights_and_row_order(options, data, rng):
    X, y, Q = data

    def fitted(rows, weights=None):
        return RBFRegressor(**options).fit(X[rows], y[rows], weights).predict(Q)

    rows, counts = np.arange(300), rng.integers(0, 4, 300)
    assert_array_equal(fitted(np.tile(rows, 2)), fitted(rows))
    assert_array_equal(fitted(rows, np.full(300, 2)), fitted(rows))
    assert_array_equal(fitted(rows, counts), fitted(rng.permutation(np.repeat(rows, counts))))


def test_weights_give_weighted_least_squares(data, rng):
    (X, y, _), weights = data, rng.uniform(0.1, 5, 300)
    model = RBFRegressor(spread=0.4, alpha=0, regularization=0, n_terms=15).fit(X, y, weights)
    A = np.column_stack([np.ones(300), reference.basis(X, model.centers_, 0.4)])
    best = np.linalg.lstsq(A * np.sqrt(weights)[:, None], y * np.sqrt(weights))[0]
    assert_allclose(np.append(model.intercept_, model.coef_), best)


def test_few_points_measured_many_times(rng):
    X = np.repeat(np.linspace(-1, 1, 6), 100)[:, None]
    model = RBFRegressor().fit(X, np.sin(4 * X[:, 0]) + 0.3 * rng.normal(size=600))
    mean, std = model.predict(X, return_std=True)
    assert rmse(mean, np.sin(4 * X[:, 0])) < 0.1
    assert_allclose(std, 0.3, rtol=0.5)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("level", [0, 0.1, -3e9])
@pytest.mark.parametrize("options", [{}, {"max_candidates": 20}, {"alpha": 0}])
def test_a_constant_target(level, options, data):
    X, _, Q = data
    model = RBFRegressor(**options).fit(X, np.full(300, level))
    mean, std = model.predict(5 * Q, return_std=True)
    assert_allclose(mean, level, rtol=1e-14)
    assert_allclose(std, 0, atol=1e-12 * abs(level))
    assert len(model.centers_) == 0


@pytest.mark.filterwarnings("error")
def test_a_constant_column_is_ignored(data):
    X, y, Q = data
    model = RBFRegressor(linear=True).fit(np.insert(X, 1, 0.1, axis=1), y)
    without = RBFRegressor(linear=True).fit(X, y).predict(Q)
    assert_allclose(model.predict(np.insert(Q, 1, 50, axis=1)), without, atol=1e-6)


@pytest.mark.parametrize("rows", [1, 2, 3, 4])
@pytest.mark.parametrize(
    "options", [{}, {"symmetry": "odd"}, {"fit_intercept": False}, {"alpha": 0}]
)
def test_very_few_rows(rows, options, data):
    X, y, Q = data
    mean, std = RBFRegressor(**options).fit(X[:rows], y[:rows]).predict(Q, return_std=True)
    assert np.abs(mean).max() <= 5 * np.abs(y[:rows]).max()
    assert np.isfinite(std).all()


def test_several_outputs_of_any_size_share_centres(data, rng):
    X, y, Q = data
    other = 1e6 * (np.cos(2 * X[:, 1]) + 0.05 * rng.normal(size=300))
    model = RBFRegressor().fit(X, np.column_stack([y, other, np.full(300, 7.0)]))
    mean, std = model.predict(Q, return_std=True)
    assert rmse(mean[:, 0], truth(Q)) < 0.03
    assert rmse(mean[:, 1] / 1e6, np.cos(2 * Q[:, 1])) < 0.03
    assert_allclose(mean[:, 2], 7)
    assert_allclose(np.median(std[:, :2], axis=0), [0.05, 5e4], rtol=0.3)
    assert model.coef_.shape == (len(model.centers_), 3)
    assert_allclose(model.gradient(Q), reference.gradient(model.predict, Q, 1e-4), 1e-4, 1e-1)


@pytest.mark.parametrize("options", [{}, {"spread": 0.5, "alpha": 1e-6}, {"max_candidates": 80}])
def test_error_bars_cover_and_widen(options, data, rng):
    (X, y, _), Q = data, rng.uniform(-1, 1, (4000, 2))
    model = RBFRegressor(**options).fit(X, y)
    mean, std = model.predict(Q, return_std=True)
    assert 0.9 < np.mean(np.abs(mean - truth(Q) - 0.05 * rng.normal(size=4000)) < 1.96 * std) < 0.99
    near, outside, far = model.predict([[0, 0], [2, 0], [50, 50]], return_std=True)[1]
    assert 2 * near < outside and far >= 0.99 * y.std()


@pytest.mark.slow
def test_pipelines_searches_frames_and_pickle(data):
    X, y, _ = data
    frame = pd.DataFrame(X, columns=["a", "b"])
    grid = {"rbfregressor__max_terms": [1, 40]}
    search = GridSearchCV(make_pipeline(StandardScaler(), RBFRegressor()), grid, cv=2, n_jobs=2)
    assert search.fit(frame, y).best_params_ == {"rbfregressor__max_terms": 40}
    model = RBFRegressor().fit(frame, pd.Series(y))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(frame), model.predict(frame))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["b", "a"]])


def test_progress_and_repr(data, capsys):
    X, y, _ = data
    model = RBFRegressor().fit(X, y)
    assert capsys.readouterr().err == ""
    assert f"{len(model.centers_)} centres" in repr(model)
    RBFRegressor(verbose=True, max_candidates=50).fit(X, y)
    shown = capsys.readouterr().err
    assert all(stage in shown for stage in ("tuning", "summarising", "selecting"))


@pytest.mark.parametrize("options", [{}, {"spread": 0.2, "alpha": 0, "symmetry": "even"}])
@pytest.mark.slow
def test_a_fit_holds_at_most_a_candidate_matrix_and_a_quarter(options, rng, peak_bytes):
    X = rng.uniform(-1, 1, (2500, 2))
    y = truth(X) + 0.05 * rng.normal(size=2500)
    assert peak_bytes(lambda: RBFRegressor(**options).fit(X, y)) < 1.25 * 8 * 2500**2


@pytest.mark.parametrize(
    "options",
    [
        {"spread": -1},
        {"spread": "wide"},
        {"kernel": "bump"},
        {"boundary_method": "exact"},
        {"boundary_tau": 0},
        {"max_candidates": 0},
        {"device": "gpu"},
        {"linear": "yes"},
        {"random_state": "seed"},
        {"criterion": "aic"},
    ],
)
def test_errors_name_the_parameter(options, data):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}`"):
        RBFRegressor(**options).fit(*data[:2])


@pytest.mark.parametrize(
    "weights", [-np.ones(300), np.zeros(300), np.ones(5), np.full(300, np.nan)]
)
def test_bad_weights(weights, data):
    with pytest.raises(ValueError, match="`sample_weight`"):
        RBFRegressor().fit(*data[:2], weights)


@pytest.mark.parametrize("periods", [20, 80, 150])
@pytest.mark.slow
def test_detail_that_a_few_rows_would_take_for_noise(periods, rng):
    X = rng.uniform(0, 2 * np.pi * periods, (1500, 1))
    model = RBFRegressor().fit(X, np.sin(X[:, 0]) + 0.1 * rng.normal(size=1500))
    assert rmse(model.predict(X), np.sin(X[:, 0])) < 0.1


@pytest.mark.parametrize("wild", [-999, 1e6])
def test_a_wild_row_does_not_set_the_widths(wild, data):
    X, y, Q = data
    X[0, 0] = X[1, 1] = wild
    assert rmse(RBFRegressor().fit(X, y).predict(Q), truth(Q)) < 0.05
