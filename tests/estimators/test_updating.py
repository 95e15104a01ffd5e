"""`partial_fit`, against dense least squares."""

import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastrbf import RBFRegressor, load, save
from fastrbf.model.splitting import split
from tests import reference
from tests.reference import rmse


def truth(X):
    return np.sin(3 * X[:, 0]) + X[:, 1] ** 3


@pytest.fixture
def data(rng):
    X = rng.uniform(-1, 1, (900, 2))
    return X, truth(X) + rng.normal(0, 0.1, 900), rng.uniform(0.5, 2, 900)


def in_chunks(model, X, y, weights, ends, **options):
    for rows in np.split(np.arange(len(X)), ends):
        model.partial_fit(X[rows], y[rows], weights[rows], **options)
    return model


@pytest.mark.parametrize("forgetting", [1, 0.99])
@pytest.mark.parametrize("options", [{}, {"max_candidates": 50}, {"alpha": 0.01}, {"linear": True}])
def test_the_weights_are_those_of_least_squares_on_all_the_rows(options, forgetting, data):
    X, y, weights = data
    weights[:200] = 1
    model = RBFRegressor(**{"spread": 0.5, "alpha": 0, "n_terms": 15} | options)
    level = model.fit(X[:200], y[:200]) and y[:200].mean()
    slopes = np.flatnonzero(model.linear_coef_)
    in_chunks(model, X[200:], y[200:], weights[200:], [1, 2, 50], forgetting=forgetting)

    roots = np.sqrt(weights * forgetting ** np.minimum(np.arange(899, -1, -1), 700))
    P = np.column_stack([np.ones(900), X[:, slopes], reference.basis(X, model.centers_, 0.5)])
    stacked = np.vstack([P * roots[:, None], np.sqrt(model.alpha) * np.eye(P.shape[1])])
    expected = np.linalg.lstsq(stacked, np.pad((y - level) * roots, (0, P.shape[1])))[0]
    found = np.r_[model.intercept_ - level, model.linear_coef_[slopes], model.coef_]
    assert_allclose(found, expected, rtol=0, atol=1e-8 * np.abs(expected).max())


@pytest.mark.parametrize("options", [{}, {"refine": True}])
def test_a_default_model_takes_its_own_weights_as_the_prior_for_the_new_rows(options, data):
    X, y, weights = data
    first = RBFRegressor(warp=False, **options).fit(X[:200], y[:200])
    model = in_chunks(copy.deepcopy(first), X[200:], y[200:], weights[200:], [1, 9])
    R, roots = first.model_.error_bars.factor, np.sqrt(weights[200:])
    P = first.model_.terms.at(X[200:])(slice(None)).T * roots[:, None]
    residuals = np.pad((y - first.predict(X))[200:] * roots, (0, len(R)))
    change = np.linalg.lstsq(np.vstack([P, R]), residuals)[0]
    assert_allclose(model.model_.weights[0], first.model_.weights[0] + change, rtol=1e-8, atol=1e-9)
    assert rmse(model.predict(X), truth(X)) < 0.8 * rmse(first.predict(X), truth(X))


@pytest.mark.parametrize("options", [{}, {"alpha": 0, "spread": 0.5}, {"monotonic_cst": [0, 1]}])
def test_neither_chunks_nor_saving_change_the_result(options, data, tmp_path):
    X, y, weights = data
    model = RBFRegressor(**options).fit(X[:200], np.exp(y[:200]), 7 * weights[:200])
    save(model, tmp_path / "m")
    new = X[200:], np.exp(y[200:]), 7 * weights[200:]
    whole = model.partial_fit(*new, forgetting=0.995)
    pieces = in_chunks(load(tmp_path / "m"), *new, [3, 300], forgetting=0.995)
    (mean, std), (same, near) = (m.predict(X, return_std=True) for m in (whole, pieces))
    assert_allclose(mean, same, atol=1e-2 if "monotonic_cst" in options else 1e-8)
    assert_allclose(std, near, rtol=0.15)


def test_every_prior_holds_against_rows_that_break_it(data):
    X, y, _ = data
    model = RBFRegressor(
        symmetry="odd", boundary=([[0.5, 1]], 2), monotonic_cst=[0, 1], bounds=(-2.5, 2.5)
    )
    model.fit(X[:200], y[:200]).partial_fit(1.3 * X, 3 - 4 * X[:, 1] ** 3 + 9 * X[:, 0])
    Q = 1.29 * X
    assert_allclose(model.predict(-Q), -model.predict(Q), atol=1e-9)
    assert model.predict([[0.5, 1]]) == pytest.approx(2, abs=1e-6)
    assert model.gradient(Q)[:, 1].min() > -1e-3 and 2 < np.abs(model.predict(Q)).max() <= 2.5


def test_forgetting_follows_a_drift_and_a_stuck_input_does_no_harm(data, rng):
    X, y, _ = data
    model = RBFRegressor().fit(X[:300], y[:300]).partial_fit(X, y + X[:, 0] + 1, forgetting=0.99)
    assert rmse(model.predict(X), truth(X) + X[:, 0] + 1) < 0.08
    stuck = rng.normal(0, 1e-4, (50_000, 2))
    model.partial_fit(stuck, rng.normal(0, 0.1, 50_000), forgetting=0.99)
    assert np.abs(model.predict(X)).max() < 5 and np.isfinite(model.predict(X, True)[1]).all()


@pytest.mark.parametrize(("first", "later"), [(0.1, 0.5), (0.5, 0.1), (0, 0.1)])
@pytest.mark.parametrize("ends", [[], range(1, 600)])
def test_the_bars_follow_the_noise(first, later, ends, data, rng):
    X, errors = data[0], rng.normal(size=900)
    y = truth(X) + errors * np.where(np.arange(900) < 100, first, later)
    model = RBFRegressor().fit(X[:100], y[:100])
    in_chunks(model, X[100:700], y[100:700], np.ones(600), ends, forgetting=0.99)
    mean, std = model.predict(X[700:], return_std=True)
    assert np.median(std) == pytest.approx(rmse(mean, y[700:]), rel=0.35)
    assert model.noise_ == pytest.approx(rmse(mean, y[700:]), rel=0.35)


def test_the_bars_narrow_where_new_rows_arrive_and_the_state_stays_bounded(data, rng, tmp_path):
    X, y, _ = data
    is_old = (np.abs(X[:, 0]) > 0.5) & (np.arange(900) < 200)
    model, Q = RBFRegressor().fit(X[is_old], y[is_old]), [[0, 0], [0.1, 0.5]]
    before = model.predict(Q, True, include_noise=False)[1]
    assert (model.partial_fit(X, y).predict(Q, True, include_noise=False)[1] < before / 2).all()
    sizes = []
    for far in rng.uniform(-99, 99, (2, 2000, 2)):
        save(model.partial_fit(far, far[:, 0]), tmp_path / "m")
        sizes.append((tmp_path / "m").stat().st_size)
    assert sizes[0] == sizes[1]


def test_each_output_takes_the_rows_at_which_it_is_known(data):
    X, y, _ = data
    Y = np.column_stack([y, X[:, 0] - y])
    Y[200::2, 0] = np.nan
    both = RBFRegressor().partial_fit(X[:200], Y[:200]).partial_fit(X[200:], Y[200:])
    alone = RBFRegressor().fit(X[:200], y[:200]).partial_fit(X[201::2], y[201::2])
    assert_allclose(both.predict(X)[:, 0], alone.predict(X), atol=1e-9)


def test_a_first_call_forgets_too(data):
    X, y, _ = data
    model = RBFRegressor().partial_fit(X, y + 5 * (np.arange(900) < 200), forgetting=0.98)
    assert rmse(model.predict(X), truth(X)) < 0.15


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        ([[0, np.nan]], [1], {}, "column 1"),
        ([[0, 0]], [np.nan], {}, "row 0"),
        ([[0, 0]], [1e300], {}, "overflows"),
        ([[0, 0, 0]], [1], {}, "features"),
        ([[0, 0]], [[1, 2]], {}, "outputs"),
        ([[0, 0]], [1], {"sample_weight": [-1]}, "negative"),
        *(([[0, 0]], [1], {"forgetting": bad}, "forgetting") for bad in (0, 1.1, None)),
    ],
)
def test_a_failed_update_leaves_the_model_whole(X, y, options, message, data):
    model = RBFRegressor().fit(data[0][:60], data[1][:60])
    before = copy.deepcopy(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X, y, **options)
    assert np.array_equal(*(m.partial_fit(*data).predict(data[0], True) for m in (model, before)))


def test_a_zero_among_logarithms_does_not_rule_the_update(data, rng):
    X = data[0][:200]
    y = np.exp(X @ [3, 1])
    model = RBFRegressor().fit(X, y * rng.lognormal(0, 0.05, 200))
    assert "asinh targets" in model.choices_["warp"]
    assert rmse(model.partial_fit([[0.9, 0.9]], [0]).predict(X), y) < 0.03 * y.std()


def test_rows_that_the_model_predicts_exactly_leave_it_as_it_is(data):
    X, y, _ = data
    model = RBFRegressor(boundary=([[0.5, 1]], 2)).fit(X[:100], y[:100])
    before = model.predict(X)
    assert_allclose(model.partial_fit(X, before).predict(X), before, atol=1e-7)


def test_the_unit_of_the_weights_has_no_effect(data):
    X, y, weights = data
    models = (in_chunks(RBFRegressor(refine=False), X, y, k * weights, [100]) for k in (1, 64))
    assert_allclose(*(model.predict(X, return_std=True) for model in models), atol=1e-6)


def test_the_noise_of_warped_targets_stays_in_their_own_units(data):
    X, y, _ = data
    y = 100 * np.exp(2 * y)
    model = RBFRegressor().fit(X[:200], y[:200])
    assert model.model_.network.output_map is not None
    typical = 0.2 * np.median(y)
    assert model.noise_ == pytest.approx(typical, rel=0.5)
    model.partial_fit(X[200:], 3 * y[200:], forgetting=0.99)
    assert model.noise_ == pytest.approx(3 * typical, rel=0.5)


def test_a_shift_that_the_nodes_can_follow_is_no_noise(data):
    X, y, _ = data
    model = RBFRegressor(warp=False).fit(X[:100], y[:100])
    assert model.partial_fit(X[100:600], y[100:600] + 1, forgetting=0.98).noise_ < 0.15


def test_a_first_call_multiplies_the_weights_by_what_is_left_of_them(data):
    X, y, weights = (array[:80] for array in data)
    model = RBFRegressor().partial_fit(X, y, weights, forgetting=0.99)
    expected = RBFRegressor().fit(X, y, weights * 0.99 ** np.arange(79.0, -1, -1))
    assert_allclose(model.predict(X), expected.predict(X), atol=1e-9)


def test_an_output_that_is_not_observed_keeps_its_noise_beside_one_that_is(data):
    X, y, _ = data
    model = RBFRegressor(n_terms=12).fit(X[:90], np.column_stack([y, -y])[:90])
    before = model.noise_[1]
    assert model.partial_fit(X, np.column_stack([y, np.nan * y])).noise_[1] == pytest.approx(before)


def test_noise_after_an_exact_fit_has_even_bars(data):
    X, y, _ = data
    model = RBFRegressor().fit(X[:90], 2 * X[:90, 0]).partial_fit(X, y)
    assert_allclose(model.predict(X, return_std=True)[1], model.noise_, rtol=0.2)


@pytest.mark.parametrize("first", [10, 30, 200])
def test_the_functions_bars_allow_for_what_the_first_nodes_cannot_follow(first, rng):
    X = rng.uniform(-1, 1, (20_000, 2))
    y = truth(X) + rng.normal(0, 0.1, len(X))
    model = RBFRegressor().fit(X[:first], y[:first]).partial_fit(X[first:], y[first:])
    mean, std = model.predict(X, return_std=True, include_noise=False)
    assert 0.4 < np.median(std) / rmse(mean, truth(X)) < 2.5


@pytest.mark.parametrize("chunk", [7, 500])
@pytest.mark.parametrize(
    ("factor", "shift", "bump", "most"),
    [(2, 0, 0, 0.1), (0.2, 0, 0, 0.1), (1, -2, 0, 1), (1, 1, 0, 1.1), (1, 5, 0, 1), (1, 0, 8, 1.1)],
)
def test_no_drift_leaves_logarithms_worse_than_no_update(factor, shift, bump, most, chunk, rng):
    X = rng.uniform(-1, 1, (3000, 2))
    f, errors = np.exp(X @ [3, 1]), rng.lognormal(0, 0.05, 3000)
    model = RBFRegressor().fit(X[:200], (f * errors)[:200])
    added = shift + bump * np.exp(-8 * np.square(X + 0.5).sum(axis=1))
    y, stale = factor * f * errors + added, model.predict(X)
    ends = range(chunk, 1500, chunk)
    in_chunks(model, X[200:1700], y[200:1700], np.ones(1500), ends, forgetting=0.995)
    mean, std = model.predict(X, return_std=True)
    assert rmse(mean, factor * f + added) < most * rmse(stale, factor * f + added)
    assert np.mean(np.abs(mean - y) < 2 * std) > 0.85 and rmse(std, 0) < 2.5 * rmse(mean, y)


@pytest.mark.parametrize(
    "options",
    [
        {"spread": 0.6, "alpha": 1e-3, "n_terms": 12},
        {"n_terms": 12, "symmetry": "odd", "boundary": ([[0.5, 1]], [[2, 1, -2]])},
        {"n_terms": 12, "bounds": ([-9, -1, -9], [1.5, 9, 9]), "monotonic_cst": [0, 1]},
    ],
)
def test_outputs_that_share_nodes_each_take_only_their_own_rows(options, data, tmp_path):
    X, y = (array[:450] for array in data[:2])
    Y = np.column_stack([y, X[:, 1] + y * X[:, 0] ** 2, np.exp(y)])
    first = RBFRegressor(warp=False, **options).fit(X[:100], Y[:100])
    gappy = np.where((np.arange(450) % 3 > 0)[:, None] & [False, True, False], np.nan, Y)
    save(copy.deepcopy(first).partial_fit(X, gappy), tmp_path / "m")
    found = np.array(load(tmp_path / "m").predict(X, return_std=True))
    for outputs, rows in ([0, 2], slice(None)), ([1], slice(None, None, 3)):
        whole = copy.deepcopy(first).partial_fit(X[rows], Y[rows])
        mean, std = whole.predict(X, return_std=True)
        assert_allclose(found[0][:, outputs], mean[:, outputs], atol=1e-7)
        assert_allclose(found[1][:, outputs], std[:, outputs], rtol=0.05)


@pytest.mark.parametrize("inputs", [1, 2, 4])
def test_forgetting_follows_any_drift_that_the_nodes_can_and_ends_at_the_targets_spread(
    inputs, rng
):
    X = rng.uniform(-1, 1, (1750, inputs))
    f = np.sin(3 * X[:, 0]) * (1 + X[:, -1]) + X.sum(axis=1)
    errors = rng.normal(0, 0.05, len(X))
    model = RBFRegressor(warp=False).fit(X[:250], (f + errors)[:250])
    model.partial_fit(X, 2 * f + errors, forgetting=0.99)
    assert rmse(model.predict(X), 2 * f) < 0.05
    model.partial_fit(X, f, np.zeros(len(X)), forgetting=0.99)
    assert rmse(model.predict(X, return_std=True)[1], 0) == pytest.approx(f.std(), rel=0.25)


@pytest.mark.parametrize("wild", [1e6, 9999, -999])
@pytest.mark.parametrize("others", [0, 30])
def test_a_wild_row_does_not_change_how_warped_targets_are_extrapolated(wild, others, rng):
    X = rng.uniform(-1, 1, (201 + others, 2))
    y = np.exp(X @ [3, 1] + rng.normal(0, 0.05, len(X)))
    clean, hit = (RBFRegressor().fit(X[:200], y[:200]) for _ in range(2))
    clean.partial_fit(X[200:], y[200:])
    hit.partial_fit(X[200:], np.append(y[200:-1], wild))
    far = [[3, 1], [-3, -1], [2, 2]]
    assert_allclose(hit.predict(far), clean.predict(far), rtol=0.1, atol=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_rounding_in_the_targets_does_not_steer_a_monotone_update(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (450, 2 + seed % 2))
    y = np.sin(3 * X[:, 0]) + X[:, 1] ** 2 + rng.normal(0, 0.1, len(X))
    signs = np.eye(X.shape[1])[1]
    first = RBFRegressor(warp=False, n_terms=12, monotonic_cst=signs).fit(X[:100], y[:100])
    rounded = y * (1 + rng.normal(0, 3e-16, len(y)))
    a, b = (copy.deepcopy(first).partial_fit(X, targets).predict(X) for targets in (y, rounded))
    assert_allclose(a, b, atol=1e-9)


def test_a_split_model_is_the_same_function(data):
    X, y, _ = data
    Y = np.exp(X @ [[3, 1, -4], [1, 3, 2]] + np.outer(y - truth(X), [1, 2, 3]))
    whole = RBFRegressor(n_terms=15, bounds=(0, [200, 9, 30])).fit(X[:300], Y[:300]).model_
    parts = split(whole, [np.array([2, 0]), np.array([1])])
    assert len(parts.parts) == 2 and whole.network.output_map is not None
    assert_allclose(parts(X), whole(X), atol=1e-9)
    assert_allclose(parts.std(X), whole.std(X))


def test_named_outputs_are_matched_by_name_even_after_saving(data, tmp_path):
    X, y, _ = data
    Y = pd.DataFrame({"a": y, "b": y + 10})
    save(RBFRegressor().fit(X[:90], Y[:90]), tmp_path / "m")
    model = load(tmp_path / "m").partial_fit(X, Y[["b", "a"]])
    assert rmse(model.predict(X), Y.to_numpy()) < 0.15
    assert model.score(X, Y[["b", "a"]]) == model.score(X, Y) > 0.9
    with pytest.raises(ValueError, match="labels"):
        model.partial_fit(X, Y.rename(columns={"a": "c"}))


def test_rows_of_no_weight_neither_split_outputs_nor_widen_the_box_nor_count(data):
    X, y = (array[:200] for array in data[:2])
    Y = np.column_stack([y, X[:, 1] - y])
    first = RBFRegressor(n_terms=12, monotonic_cst=[0, 1]).fit(X[:90], Y[:90])
    expected = copy.deepcopy(first).partial_fit(X, Y)
    weights, gappy = np.repeat([1.0, 0.0], 200), Y * [1, np.nan]
    found = first.partial_fit(np.vstack([X, 9 * X]), np.vstack([Y, gappy]), weights)
    assert found.centers_.shape == expected.centers_.shape
    assert_allclose(found.predict(X, True), expected.predict(X, True), atol=1e-9)


def test_a_model_that_is_split_twice_keeps_each_outputs_noise_and_bars(data, rng):
    X = data[0][:200]
    sizes = 0.1 * np.exp(2 * X[:, 0])
    Y = (truth(X) + sizes * rng.normal(size=200))[:, None] * [1, 2, 3]
    whole = RBFRegressor(n_terms=12, warp=False).fit(X, Y, sizes**-2).model_
    assert len(whole.error_bars.usual_weight.outputs)
    once = split(whole, [np.array([2]), np.array([0, 1])])
    twice = split(once, [np.array([0]), np.array([1, 2])])
    assert len(twice.parts) == 3
    assert_allclose(twice.noise, whole.noise)
    assert_allclose(twice.std(X), whole.std(X))


def test_the_covariance_has_the_bars_on_its_diagonal_after_an_update(data):
    X, y, _ = data
    model = RBFRegressor().fit(X[:30], y[:30]).partial_fit(X, y)
    std = model.predict(X[:99], return_std=True, include_noise=False)[1]
    covariance = model.predict(X[:99], return_cov=True, include_noise=False)[1]
    assert_allclose(covariance.diagonal(), std**2)


def test_weights_that_said_nothing_of_the_noise_say_nothing_in_an_update(data, rng):
    X, y, _ = data
    weights = 10 ** rng.uniform(-2, 0, 900)
    first = RBFRegressor().fit(X[:200], y[:200], weights[:200])
    expected = copy.deepcopy(first).partial_fit(X, y)
    found = first.partial_fit(X, y, weights)
    assert_allclose(found.predict(X, True), expected.predict(X, True), atol=1e-9)


def test_a_wild_value_among_logarithms_does_no_harm_beside_an_ordinary_output(data, rng):
    X = data[0][:200]
    F = np.exp(X @ [[3, 1], [1, 3]])
    model = RBFRegressor(n_terms=12).fit(X, F * rng.lognormal(0, 0.05, F.shape))
    model.partial_fit([[0.9, 0.9]], [[0, np.exp(3.6)]])
    assert rmse(model.predict(X), F) < 0.03 * F.std()


@pytest.mark.parametrize("ends", [[], range(1, 800)])
@pytest.mark.parametrize(("weight", "noise"), [(0.3, 1), (1e-6, 1), (5, 1), (0.25, 2), (0.01, 10)])
def test_the_noise_is_a_typical_rows_whatever_the_weights_mean(weight, noise, ends, data):
    X, y, _ = data
    model, noisy = RBFRegressor().fit(X[:100], y[:100]), truth(X) + noise * (y - truth(X))
    in_chunks(model, X[100:], noisy[100:], np.full(800, weight), ends)
    assert model.noise_ == pytest.approx(0.11, rel=0.25)
    assert np.mean(np.abs(model.predict(X) - y) < 2 * model.predict(X, True)[1]) > 0.9


def test_a_long_idle_stream_and_a_very_short_memory_leave_a_sound_model(data, tmp_path):
    X, y, _ = data
    model = RBFRegressor().fit(X[:100], y[:100])
    model.partial_fit(np.zeros((9000, 2)), np.zeros(9000), forgetting=0.9)
    model.partial_fit(X, y, np.arange(900) == 512, forgetting=0.1)
    save(model.partial_fit(X, y), tmp_path / "m")
    mean, std = load(tmp_path / "m").predict(X, return_std=True)
    assert rmse(mean, truth(X)) < 0.1 and np.median(std) == pytest.approx(0.12, rel=0.3)


def test_what_a_constraint_keeps_it_from_following_counts_as_noise(data):
    X, y, _ = data
    model = RBFRegressor(monotonic_cst=[0, 1]).fit(X[:200], y[:200])
    y = y - 2 * X[:, 1] ** 3
    mean, std = model.partial_fit(X, y, forgetting=0.99).predict(X, return_std=True)
    assert np.median(std) == pytest.approx(rmse(mean, y), rel=0.3) and rmse(mean, y) > 0.3


@pytest.mark.parametrize(("factor", "noise"), [(10, 0.02), (1, 0.2)])
def test_large_and_small_targets_keep_true_bars_as_they_or_their_noise_grow(factor, noise, rng):
    X = rng.uniform(-1, 1, (2200, 2))
    f = np.exp(X @ [3, 1])
    model = RBFRegressor().fit(X[:200], (f * rng.lognormal(0, 0.01, 2200))[:200])
    model.partial_fit(X, factor * f * rng.lognormal(0, noise, 2200), forgetting=0.99)
    mean, std = np.divide(model.predict(X, return_std=True), factor * f)
    for rows in f < 0.3, f > 8:
        assert np.median(std[rows]) == pytest.approx(noise, rel=0.5)
        assert rmse(mean[rows], 1) < noise


@pytest.mark.parametrize("rows", [1, 3])
def test_a_few_wild_rows_among_logarithms_are_no_drift(rows, data, rng):
    X = data[0][:200]
    model = RBFRegressor().fit(X, np.exp(X @ [3, 1] + rng.normal(0, 0.05, 200)))
    before = model.predict(X, return_std=True)
    assert_allclose(model.partial_fit(X[:rows], [999] * rows).predict(X, True), before, rtol=0.05)


def test_a_noisy_output_does_not_hold_back_a_quiet_one_on_the_same_nodes(data, rng):
    X = data[0]
    Y = truth(X)[:, None] + rng.normal(0, [0.01, 1], (900, 2))
    model = RBFRegressor(n_terms=25, warp=False).fit(X[:200], Y[:200])
    model.partial_fit(X, Y + 9, forgetting=0.99)
    assert rmse(model.predict(X)[:, 0], truth(X) + 9) < 0.15


def test_a_model_of_one_row_learns_from_rows_that_it_forgets(data):
    X = data[0]
    model = RBFRegressor().fit(X[:1], [1.0]).partial_fit(X, 2 + X[:, 0], forgetting=0.99)
    assert rmse(model.predict(X), 2 + X[:, 0]) < 0.1


@pytest.mark.parametrize("options", [{}, {"alpha": 0.01, "spread": 0.5}])
def test_a_model_that_is_saved_between_updates_forgets_in_the_same_way(options, data, tmp_path):
    X, y, _ = data
    model = RBFRegressor(**options).fit(X[:200], y[:200])
    save(model.partial_fit(X, y + 1, forgetting=0.98), tmp_path / "m")
    models = model, load(tmp_path / "m")
    idle = (m.partial_fit(X, y, np.zeros(900), forgetting=0.98) for m in models)
    assert_allclose(*(m.predict(X, return_std=True) for m in idle), atol=1e-9)


def test_a_warp_that_reaches_further_leaves_the_boundarys_values(rng):
    X = rng.uniform(-1, 1, (600, 2)) * np.repeat([1, 2], [200, 400])[:, None]
    y = np.exp(X @ [3, 1] + rng.normal(0, 0.05, 600))
    model = RBFRegressor(boundary=([[2, -2]], 300)).fit(X[:200], y[:200])
    assert "asinh targets" in model.choices_["warp"]
    assert model.partial_fit(X, y).predict([[2, -2]]) == pytest.approx(300, rel=1e-6)


def test_a_warp_that_reaches_further_for_one_output_stays_for_the_other(data, rng):
    X, slopes = data[0][:200], np.array([[3, -3], [1, 1]])
    model = RBFRegressor(n_terms=12).fit(X, np.exp(X @ slopes + rng.normal(0, 0.05, (200, 2))))
    before, far = model.model_.network.output_map, np.array([[1.5, 1]])
    after = model.partial_fit(far, np.exp(far @ slopes)).model_.network.output_map
    assert after.limit[0] > before.limit[0] and after.limit[1] == before.limit[1]


def test_a_warp_reaches_targets_that_have_all_grown_a_thousandfold(data, rng):
    X = data[0]
    f = np.exp(X @ [3, 1])
    y = f * rng.lognormal(0, 0.05, 900)
    model = RBFRegressor().fit(X[:200], y[:200])
    model.partial_fit(X[:500], 1e3 * y[:500], forgetting=0.97)
    assert rmse(model.predict(X) / f, 1e3) < 100


@pytest.mark.parametrize("slope", [0.3, 3])
def test_forgetting_follows_an_offset_of_any_size_equally_well(slope, data, rng):
    X = data[0]
    y = rng.normal(slope * X[:, 0], 0.1)
    small, large = (
        RBFRegressor().fit(X[:200], y[:200]).partial_fit(X, y + offset, forgetting=0.95).predict(X)
        for offset in (0, 100)
    )
    assert_allclose(large - 100, small, atol=1e-6)


@pytest.mark.parametrize(("noise", "second"), [(0.0, None), (0.1, 0.0)], ids=["exact", "constant"])
def test_a_first_fit_with_no_noise_in_some_output_does_not_wind_up(noise, second, data, rng):
    X, stuck = data[0][:200], rng.normal(0, 0.01, (5000, 2))
    y, later = rng.normal(truth(X), noise), rng.normal(0, 0.1, 5000)
    model = RBFRegressor(n_terms=None if second is None else 20)
    if second is not None:
        y, later = (np.column_stack([a, second * a]) for a in (y, later))
    assert np.abs(model.fit(X, y).partial_fit(stuck, later, forgetting=0.99).predict(X)).max() < 8


@pytest.mark.parametrize("gain", [1.3, 1.5, 1.7, 2])
def test_the_bars_cover_after_one_large_update_of_warped_targets(gain, rng):
    X = rng.uniform(-1, 1, (2000, 2))
    y = np.exp(rng.normal(X @ [2, 1], 0.1))
    model = RBFRegressor().fit(X[:150], y[:150])
    model.partial_fit(X[150:650], gain * y[150:650], forgetting=0.99)
    mean, std = model.predict(X, return_std=True)
    assert 0.88 < np.mean(np.abs(mean - gain * y) < 1.96 * std) < 0.995


@pytest.mark.parametrize(("noise", "options"), [(0, {}), (0.05, {}), (0.05, {"alpha": 1e-3})])
def test_the_bars_doubt_a_change_that_was_seen_at_one_spot(noise, options, data, rng, tmp_path):
    X, Q, spot = data[0][:150], data[0][150:], np.tile([0.5, 0.3], (600, 1))
    model = RBFRegressor(**options).fit(X, truth(X) + noise * rng.normal(size=150))
    in_chunks(model, spot, truth(spot) + 0.5, np.ones(600), range(50, 600, 50), forgetting=0.95)
    save(model, tmp_path / "model.npz")
    mean, std = load(tmp_path / "model.npz").predict(Q, return_std=True)
    assert np.mean(np.abs(mean - truth(Q)) < 1.96 * std) > 0.75
    assert np.median(std) < 2 * rmse(mean, truth(Q))
    assert model.predict(spot[:1], return_std=True)[1] < 0.02


def test_forgetting_leaves_the_bars_of_an_exact_function_that_never_changes(data):
    X = data[0]
    model = RBFRegressor().fit(X[:150], truth(X[:150])).partial_fit(X, truth(X), forgetting=0.95)
    assert np.median(model.predict(X, return_std=True)[1]) < 1e-4


@pytest.mark.parametrize(("noise", "widest"), [(0.0, 0.05), (1.0, 1.5)])
def test_the_bars_hardly_doubt_a_small_change_that_was_seen_everywhere(noise, widest, data, rng):
    X = data[0]
    y = rng.normal(truth(X), noise)
    model = RBFRegressor().fit(X[:150], y[:150])
    model.partial_fit(X, y + 3, forgetting=0.95)
    assert np.median(model.predict(X, return_std=True)[1]) < widest


def test_an_offset_that_was_seen_everywhere_hardly_widens_the_bars(data):
    X, y, _ = data
    model = RBFRegressor().fit(X[:200], y[:200])
    updates = (copy.copy(model).partial_fit(X, y + shift, forgetting=0.95) for shift in (0, 1e3))
    plain, shifted = (update.predict(X, return_std=True)[1] for update in updates)
    assert np.median(shifted / plain) < 1.1
    assert (shifted < np.hypot(plain, 1.2 * y.std())).all()


def test_a_first_call_with_too_few_rows_warns(data):
    with pytest.warns(UserWarning, match="chooses the nodes for good.*only 5 rows"):
        RBFRegressor().partial_fit(data[0][:5], data[1][:5])
    with pytest.warns(UserWarning, match="only 10 rows of `X` have weight"):
        RBFRegressor().partial_fit(data[0], data[1], forgetting=0.5)


def test_a_first_call_with_enough_rows_does_not_warn(data, recwarn):
    RBFRegressor().partial_fit(data[0][:20], data[1][:20])
    assert not [warning for warning in recwarn if "partial_fit" in str(warning.message)]


@pytest.mark.parametrize("unit", [1, 1e3])
@pytest.mark.parametrize("shift", [0.2, 50])
def test_far_from_any_remembered_row_the_bars_are_as_wide_as_the_movement(shift, unit, data):
    """Or as the targets' deviation, if the level has moved by more."""
    X, spot = data[0][:150], np.tile([0.5, 0.3], (600, 1))
    y = unit * truth(X)
    model = RBFRegressor().fit(X, y)
    model.partial_fit(spot, unit * (truth(spot) + shift), forgetting=0.95)
    widest = model.predict(X, return_std=True)[1].max()
    assert widest == pytest.approx(min(unit * shift, y.std()), rel=0.1)


def test_without_a_constant_the_movement_is_the_whole_change_at_the_first_rows(data):
    X, y = data[0][:150], data[1][:150]
    model = RBFRegressor(fit_intercept=False, spread=0.5, alpha=0, n_terms=15).fit(X, y)
    before = model.predict(X)
    model.partial_fit(X, 50 * y, forgetting=0.95)
    assert_allclose(model.model_.history.movement, rmse(model.predict(X), before), rtol=1e-3)
