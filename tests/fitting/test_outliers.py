from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastrbf import RBFRegressor
from fastrbf.data.codes import has_code
from fastrbf.fitting.outliers import (
    are_rare_events,
    beyond_the_tail,
    held_out_errors,
    in_a_region,
    neighbors,
)
from tests.gp.oracle import Dense, process_of, random_sample
from tests.reference import rmse


@pytest.mark.parametrize(("noise", "repeats"), [(0.1, 3), (1e-14, 0)])
def test_held_out_errors_are_real_refits_without_the_absent_rows(noise, repeats, rng):
    sample, absent = random_sample(rng, 17 - repeats, repeats), [1, 9]
    process = replace(process_of(sample), noise=noise)
    dense, found = (
        Dense(process, sample),
        held_out_errors(process, sample, np.isin(range(17), absent)),
    )
    for i in range(17):
        rest = np.setdiff1d(range(17), [*absent, i])
        pulls = np.linalg.solve(dense.C[np.ix_(rest, rest)], dense.C[rest, i])
        assert_allclose(
            found.errors[i], dense.Y[i] - pulls @ dense.Y[rest], atol=1e-7 if repeats else 0.01
        )
        assert_allclose(found.stds[i] ** 2, dense.C[i, i] - pulls @ dense.C[rest, i], 0.01)


@pytest.mark.parametrize("degrees", [2, 4, 1000])
def test_a_tail_alone_is_seldom_suspect_and_gross_errors_always_are(degrees, rng):
    samples = np.abs(rng.standard_t(degrees, (200, 300)))
    samples /= np.median(samples, axis=1, keepdims=True)
    assert np.mean([len(beyond_the_tail(scores, 0.15)) > 0 for scores in samples]) < 0.05
    samples[:, :3] = 1e4
    assert all(sorted(beyond_the_tail(scores, 0.15)) == [0, 1, 2] for scores in samples)


@pytest.mark.parametrize("inputs", [1, 8, 30])
@pytest.mark.parametrize("code", [-999, 9999])
def test_codes_for_missing_targets_with_any_number_of_inputs(inputs, code, rng):
    X, Q = rng.uniform(-1, 1, (2, 150, inputs))
    y = np.sin(2 * X[:, :3]).sum(axis=1) + 0.1 * rng.normal(size=150)
    clean = RBFRegressor().fit(X[2:], y[2:])
    y[:2] = code
    model = RBFRegressor().fit(X, y)
    assert model.outliers_.tolist() == [0, 1] and model.choices_["robust"]
    assert rmse(model.predict(Q), clean.predict(Q)) < 0.1


@pytest.mark.parametrize("rows", [5, 6, 9, 10, 14, 18])
@pytest.mark.parametrize("code", [-999, -999.25, -99.9, 65535, 9.96921e36])
def test_a_code_among_a_few_rows(rows, code, rng):
    X = rng.uniform(-1, 1, (rows, 2))
    y = np.append(code, 1 + X[1:, 0] + 0.1 * rng.normal(size=rows - 1))
    model, clean = RBFRegressor().fit(X, y), RBFRegressor().fit(X[1:], y[1:])
    assert model.outliers_.tolist() == [0]
    assert_allclose(model.predict(X), clean.predict(X), atol=0.1)


@pytest.mark.parametrize(
    ("y", "dropped"),
    [
        ([3, 1, 4, 1, 5, -999, -999], [5, 6]),
        ([0.01, 0.02, 0.01, 0.03, 41.7], []),  # a peak
        ([0, 1, 0, 2, 1, 40], []),  # counts
        ([0, 0, 0, 0, 0, 999], []),  # one claim
        ([0.012, 0.25, 4.61, 92.4, 1850], []),  # growth, to three figures
        ([99.9, 4.2, 1.1, 0.6, 0.3], []),  # percentages
        ([0, 9.7, 9.9, 10.1, 10.2], []),  # a step response
        ([1e21, 3e22, 5e23, 2e25, 1e30], []),
        ([0.3, 0.1, 0.4, 0.2, 0.5, 99912.3], []),
        ([0.5, 3.1, 7.7, 12.4, 20.0], []),
        ([0.5, 0.7, 1.1, 1.5, 10.0], []),  # under ten ranges away
        (np.exp([1, 9, 17, 25, 33, 41]), []),
    ],
)
def test_among_a_few_rows_only_what_looks_like_a_code_is_dropped(y, dropped):
    assert RBFRegressor().fit(np.arange(len(y))[:, None], y).outliers_.tolist() == dropped


def test_among_a_few_rows_each_output_may_have_its_own_code():
    Y = np.array([[-999, 0.1, 0.4, 0.2, 0.5, 0.3], [0.3, 0.1, 9999, 0.2, 0.5, 0.4]]).T
    assert np.flatnonzero(has_code(Y)).tolist() == [0, 2]


@pytest.mark.parametrize("outputs", [2, 25, 200])
def test_a_failed_run_with_any_number_of_outputs(outputs, rng):
    def field(U):
        return 2 + np.sin(3 * np.linspace(0.2, 1, outputs) * (1 + U[:, :1])) * (1 + U[:, 1:])

    X, Q = rng.random((2, 80, 2))
    Y = field(X)
    Y[7] = 0
    model = RBFRegressor().fit(X, Y)
    assert model.outliers_.tolist() == [7] and rmse(model.predict(Q), field(Q)) < 1e-3


def test_a_level_seen_once_beside_an_outlier(rng):
    X = np.column_stack([np.arange(300) == 299, rng.random((300, 2))])
    y = np.sin(5 * X[:, 1]) + X[:, 2] + 4 * X[:, 0] + 0.05 * rng.normal(size=300)
    y[5] += 2
    model = RBFRegressor().fit(X, y)
    assert model.outliers_.tolist() == [5] and abs(model.predict(X[-1:])[0] - y[-1]) < 0.5


@pytest.mark.parametrize("options", [{}, {"warp": False, "robust": False}])
@pytest.mark.parametrize("share", [0.03, 0.1, 0.4])
@pytest.mark.parametrize("are_flags", [False, True], ids=["claims", "0 or 1"])
def test_rare_events_are_kept_and_their_mean_is_predicted(are_flags, share, options, rng):
    X = rng.uniform(-1, 1, (600, 3))
    y = (rng.random(600) < share * (1 + X[:, 0] / 2)) * (
        1.0 if are_flags else rng.gamma(2, 500, 600)
    )
    model = RBFRegressor(**options).fit(X, y)
    mean, std = model.predict(rng.uniform(-1, 1, (2000, 3)), return_std=True)
    assert not len(model.outliers_)
    assert mean.mean() == pytest.approx(y.mean(), rel=0.15)
    assert np.sqrt(np.mean(std**2)) > 0.8 * y.std()


@pytest.mark.slow
@pytest.mark.parametrize("rows", [10_000, 40_000])
def test_a_small_region_is_learnt(rows, rng):
    X = rng.uniform(-1, 1, (rows, 3))
    y = np.sin(2 * X[:, 0]) + 20 * (X > [0.2, 0.8, 0.8]).all(axis=1) + 0.1 * rng.normal(size=rows)
    model = RBFRegressor().fit(X, y)
    assert not len(model.outliers_)
    assert np.median(model.predict(rng.uniform([0.3, 0.85, 0.85], 1, (200, 3)))) > 17


@pytest.mark.parametrize("seed", range(6))
def test_the_largest_of_exact_skewed_targets_are_kept(seed):
    X = np.random.default_rng(seed).uniform(-1, 1, (30, 3))
    assert not len(RBFRegressor().fit(X, np.exp(2 * X.sum(axis=1))).outliers_)


@pytest.mark.parametrize("seed", range(3))
def test_wrong_readings_of_any_size_are_dropped_and_claims_of_any_size_are_kept(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (300, 2))
    readings, costs = 20 + np.sin(3 * X[:, 0]) + 0.1 * rng.normal(size=300), rng.gamma(4, 5, 300)
    readings[:8] = costs[:8] = rng.uniform(100, 2000, 8)
    assert RBFRegressor().fit(X, readings).outliers_.tolist() == list(range(8))
    assert not len(RBFRegressor().fit(X, costs).outliers_)


@pytest.mark.parametrize("rows", [3, 4, 6])
@pytest.mark.parametrize("inputs", [1, 2])
def test_a_corner_of_a_few_rows_is_kept(rows, inputs, rng):
    X = rng.uniform(-1, 1, (200, inputs))
    y = X[:, 0] + 0.05 * rng.normal(size=200)
    y[np.argsort(-X.min(axis=1))[:rows]] += 10
    assert not len(RBFRegressor().fit(X, y).outliers_)


@pytest.mark.parametrize("factor", [20, 1e6])
@pytest.mark.parametrize("noise", [0.2, 2, 5])
def test_readings_in_the_wrong_unit_are_dropped_however_noisy_the_rest(noise, factor, rng):
    X = rng.random((300, 3))
    y = 30 + X @ [4, 2, 1] + noise * rng.normal(size=300)
    y[:5] *= factor
    assert RBFRegressor().fit(X, y).outliers_.tolist() == list(range(5))


@pytest.mark.parametrize("seed", range(3))
def test_events_far_above_a_base_that_is_mostly_near_zero_are_kept(seed):
    rng = np.random.default_rng(seed)
    y = 0.01 * rng.gamma(0.2, 1, 300)
    y[:5] = rng.uniform(10, 20, 5)
    assert not len(RBFRegressor().fit(rng.random((300, 2)), y).outliers_)


@pytest.mark.parametrize(("explained", "dropped"), [(0.2, 0), (0.9, 5)])
def test_spikes_are_events_only_if_the_other_targets_are_mostly_chance(explained, dropped, rng):
    X, noise = rng.normal(size=(400, 2)), rng.normal(size=400)
    y = np.sqrt(explained) * X[:, 0] + np.sqrt(1 - explained) * noise
    y[:5] = [25, 35, 50, 70, 100]
    assert len(RBFRegressor().fit(X, y).outliers_) == dropped


@pytest.mark.parametrize(("rows", "inputs", "count"), [(80, 2, 6), (200, 4, 7), (500, 10, 12)])
@pytest.mark.parametrize("place", [1.0, 0.4])
def test_a_thin_layer_along_one_input_is_kept_and_as_many_scattered_errors_are_not(
    rows, inputs, count, place, rng
):
    X = rng.random((rows, inputs))
    y = 0.1 * X[:, 1] + 0.01 * rng.normal(size=rows)
    in_layer = np.isin(np.arange(rows), np.argsort(np.abs(X[:, 0] - place))[:count])
    assert not len(RBFRegressor().fit(X, y + in_layer).outliers_)
    assert list(RBFRegressor().fit(X, y + (np.arange(rows) < count)).outliers_) == [*range(count)]


@pytest.mark.parametrize("worse", [[-99999.0], [3e4, 4e4]])
def test_a_greater_error_does_not_make_lesser_ones_pass_for_events(worse, rng):
    X = rng.random((300, 3))
    y = 30 + X @ [4, 2, 1] + 2 * rng.normal(size=300)
    y[:5] *= 20
    y[5 : 5 + len(worse)] = worse
    assert list(RBFRegressor().fit(X, y).outliers_) == [*range(5 + len(worse))]


@pytest.mark.parametrize(
    ("inputs", "count", "are_flags"),
    [(1, 3, False), (3, 3, False), (5, 6, False), (60, 4, False), (60, 4, True)],
)
def test_scattered_errors_seldom_pass_for_a_region(inputs, count, are_flags, rng):
    suspects, regions = np.arange(count), 0
    for X in rng.random((400, 150, inputs)):
        X = 1.0 * (X < 0.3) if are_flags else X
        scores = np.abs(rng.normal(size=150)) + 100 * (np.arange(150) < count)
        regions += in_a_region(scores[:, None], scores, suspects, neighbors(X, suspects)).any()
    assert regions < 0.03 * 400


@pytest.mark.parametrize(("least", "expected"), [(11.0, True), (13.0, False)])
def test_events_lie_within_the_gap_that_the_manual_gives(least, expected):
    """The others span 1 and the middle event is twice the least, which may then be 3 · 2²."""
    Y = np.r_[least * np.array([1, 2, 50]), np.linspace(-0.5, 0.5, 301)][:, None]
    assert are_rare_events(Y, Y, np.arange(3), np.arange(3, 304)) == expected


@pytest.mark.parametrize("seed", [0, 4])
def test_codes_elsewhere_do_not_hide_a_region(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (1500, 3))
    y = np.sin(2 * X[:, 0]) + 0.05 * rng.normal(size=1500)
    region = np.argsort(np.linalg.norm(X, axis=1))[:5]
    codes = np.setdiff1d(np.arange(50), region)
    y[region] += 5
    y[codes] = -999
    assert list(RBFRegressor().fit(X, y).outliers_) == list(codes)


@pytest.mark.parametrize("seed", range(4, 8))
def test_three_rows_bear_out_a_combination_of_flags_however_scattered(seed):
    rng = np.random.default_rng(seed)
    X = np.hstack([rng.random((300, 3)) < 0.25, rng.random((300, 6))])
    X[X[:, :3].all(axis=1), 0] = 0
    X[:3, :3] = 1
    y = X[:, 3] + 0.05 * rng.normal(size=300) + 5 * X[:, :3].prod(axis=1)
    assert not len(RBFRegressor().fit(X, y).outliers_)


@pytest.mark.parametrize(("doses", "repeats"), [(10, 5), (10, 10), (12, 4)])
def test_no_outcome_of_a_replicated_trial_is_an_outlier_but_a_code_is(doses, repeats):
    X = np.repeat(np.linspace(-4, 4, doses), repeats)[:, None]
    for rng in map(np.random.default_rng, range(15, 30)):
        y = 1.0 * (rng.logistic(size=len(X)) < X[:, 0])
        assert not len(RBFRegressor().fit(X, y).outliers_)
    y[3] = 99
    assert RBFRegressor().fit(X, y).outliers_.tolist() == [3]


@pytest.mark.parametrize("rows", [20, 40])
def test_small_tables_of_counts_keep_their_larger_ones(rows):
    for rng in map(np.random.default_rng, range(45)):
        X = rng.integers(0, 4, (rows, 2))
        y = rng.poisson(0.2 + 0.3 * X[:, 0])
        assert (y[RBFRegressor().fit(X, y).outliers_] > 3).all()


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_knee_at_the_end_of_a_sweep_is_kept_but_two_codes_there_are_not(sign):
    x = np.arange(20.0)
    for rng in map(np.random.default_rng, range(10)):
        y = np.minimum(200 * x, 350 + 5 * x) + 3 * rng.normal(size=20)
        assert not len(RBFRegressor().fit(sign * x[:, None], y).outliers_)
    y[:2] = -999
    assert RBFRegressor().fit(sign * x[:, None], y).outliers_.tolist() == [0, 1]


def test_a_rounded_target_one_step_from_an_exact_plane_is_kept(rng):
    X = rng.integers(0, 3, (60, 2))
    y = X @ [1, 2] + (np.arange(60) < 2)
    assert not len(RBFRegressor().fit(X, y).outliers_)


@pytest.mark.parametrize("rows", [7, 10, 13, 30, 300])
@pytest.mark.parametrize("codes", [[-999], [-999, -9999], [1e30, -99999999]])
def test_a_quarter_of_the_targets_may_be_codes_at_any_number_of_rows(rows, codes, rng):
    X, count = rng.uniform(-1, 1, (rows, 1)), -(-rows // 4)
    y = np.append(np.resize(codes, count), X[count:, 0] + 0.1 * rng.normal(size=rows - count))
    assert RBFRegressor().fit(X, y).outliers_.tolist() == list(range(count))
    assert not len(RBFRegressor(robust=False).fit(X, y).outliers_)


@pytest.mark.parametrize(
    ("value", "is_code"),
    [(-999, True), (np.float32(-999.9), True), (-99, False), (1e20, True)],
)
def test_a_code_lies_over_ten_ranges_away_and_may_be_in_single_precision(value, is_code):
    Y = np.array([[value, 0, 3, 7, 12, 20]], float).T
    assert has_code(Y).tolist() == [is_code] + 5 * [False]


def test_a_huge_target_among_large_ones_is_not_a_code():
    assert not has_code(np.array([[1e21, 1e11, 1e12, 1e13, 1e14, 1e15]]).T).any()


def test_a_code_in_most_rows_leaves_them_all():
    Y = np.where(np.eye(6, 4), -999.0, np.arange(6)[:, None])
    assert has_code(Y[:, :2]).sum() == 2 and not has_code(Y).any()


@pytest.mark.parametrize("inputs", [1, 2, 6])
@pytest.mark.parametrize("edge", [0.6, 0.9])
def test_codes_that_fill_a_region_are_a_penalty_and_are_learnt(inputs, edge, rng):
    X = rng.random((300, inputs))
    y = np.where(X[:, 0] > edge, 999, X.sum(axis=1) + 0.1 * rng.normal(size=300))
    assert np.median(RBFRegressor().fit(X, y).predict(X[X[:, 0] > edge])) > 900


def test_an_error_of_another_kind_does_not_hide_many_codes(rng):
    X = rng.random((300, 2))
    y = X.sum(axis=1) + 0.1 * rng.normal(size=300)
    y[:75], y[100] = -999, 500
    assert RBFRegressor().fit(X, y).outliers_.tolist() == [*range(75), 100]


def test_claims_that_are_capped_at_a_run_of_nines_are_kept(rng):
    assert not has_code(np.minimum(rng.lognormal(4, 2, (3000, 1)), 9999)).any()


def test_codes_scattered_over_many_outputs_are_dropped(rng):
    X = rng.random((300, 2))
    F = X @ rng.normal(size=(2, 30))
    Y = np.where(rng.random(F.shape) < 0.03, -999, F + 0.1 * rng.normal(size=F.shape))
    assert rmse(RBFRegressor().fit(X, Y).predict(X), F) < 0.05
