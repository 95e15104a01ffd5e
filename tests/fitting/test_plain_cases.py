"""Plain data on which a simple baseline must never be clearly better."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics import log_loss
from sklearn.neighbors import KNeighborsRegressor

from fastrbf import RBFClassifier, RBFRegressor, Symmetry
from fastrbf.data.copies import with_copies_equal
from fastrbf.data.rows import Drawn
from fastrbf.fitting import student, teacher
from fastrbf.fitting.compression import Match
from fastrbf.fitting.logistic import penalized_weights
from fastrbf.fitting.yardstick import Score
from tests.reference import rmse


def wave(X):
    return np.sin(3 * X[:, 0]) * np.cos(2 * X[:, 1]) + X[:, 0]


@pytest.mark.parametrize(("inputs", "rows"), [(50, 200), (30, 100)])
def test_a_noisy_plane_in_many_inputs_is_not_passed_through(inputs, rows):
    for rng in map(np.random.default_rng, range(6)):
        X, Q = rng.normal(size=(2, rows, inputs))
        y = X.sum(axis=1) + 0.5 * rng.normal(size=rows)
        ours, ridge = (rmse(m.fit(X, y).predict(Q), Q.sum(1)) for m in (RBFRegressor(), RidgeCV()))
        assert ours < 1.1 * ridge


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_exact_gradients_help_thousands_of_noisy_values(seed):
    def f(X):
        return np.sin(2 * X[:, 0]) * np.cos(X[:, 1]) + X[:, 2] ** 3

    rng = np.random.default_rng(seed)
    X, Q = rng.uniform(-1, 1, (2, 3000, 3))
    y, steps = f(X) + 0.1 * rng.normal(size=3000), 1e-20j * np.eye(3)
    slopes = np.column_stack([f(X + step).imag * 1e20 for step in steps])
    alone, both = (
        rmse(RBFRegressor().fit(X, y, gradients=g).predict(Q), f(Q)) for g in (None, slopes)
    )
    assert both < 0.6 * alone


@pytest.mark.parametrize("rows", [200, 1500])
@pytest.mark.parametrize("copy", [np.float32, lambda A: np.round(A, 5)])
def test_a_table_joined_with_its_rounded_copy_is_the_table(rows, copy, rng):
    X, Q = rng.uniform(-1, 1, (2, rows, 2))
    y = wave(X) + 0.3 * rng.normal(size=rows)
    joined = RBFRegressor().fit(np.vstack([X, copy(X)]), np.append(y, copy(y)))
    assert rmse(joined.predict(Q), RBFRegressor().fit(X, y).predict(Q)) < 0.1 * 0.3
    assert joined.noise_ == pytest.approx(0.3, rel=0.2)


@pytest.mark.parametrize("inputs", [2, 5])
@pytest.mark.parametrize(("copies", "decimals"), [(1, 9), (5, 9), (1, 2), (1, 1)])
def test_a_table_augmented_with_jittered_copies_is_the_table(inputs, copies, decimals, rng):
    X, Q = rng.uniform(-1, 1, (2, 200, inputs))
    y, order = (
        np.round(wave(X) + 0.3 * rng.normal(size=200), decimals),
        np.arange(200 * copies + 200),
    )
    more = np.vstack([X, *(X + rng.normal(0, 0.01, (copies, *X.shape)))])
    model, shuffled = (
        RBFRegressor().fit(more[rows], y[rows % 200]) for rows in (order, rng.permutation(order))
    )
    assert rmse(model.predict(Q), wave(Q)) < 1.3 * rmse(
        RBFRegressor().fit(X, y).predict(Q), wave(Q)
    )
    assert model.noise_ == pytest.approx(0.3, rel=0.25)
    assert_allclose(shuffled.predict(Q), model.predict(Q), atol=1e-6)


def jittered(rng):
    """Five noisy copies of 200 rows' inputs, and their exact targets."""
    X = rng.random((200, 3)) + rng.normal(0, 0.01, (5, 200, 3))
    X, Y = X.reshape(1000, 3), np.tile(rng.normal(size=(200, 1)), (5, 1))
    return Drawn(X=X, Y=Y, weights=np.ones(1000), numbers=np.arange(1000), gradients=X[:, :0])


def test_merging_jittered_copies_does_not_shift_the_inputs(rng):
    rows = jittered(rng)
    merged = with_copies_equal(rows, rows.X, rows.Y, False)
    assert len(np.unique(merged.X, axis=0)) < 220
    assert_allclose(merged.X.mean(axis=0), rows.X.mean(axis=0), atol=0.003)


def test_equal_labels_show_no_jittered_copies(rng):
    rows = jittered(rng)
    assert with_copies_equal(rows, rows.X, rows.Y, True) is rows


def test_equal_targets_far_apart_are_no_copies(rng):
    rows = jittered(rng)
    rows = rows._replace(X=rng.random(rows.X.shape))
    assert with_copies_equal(rows, rows.X, rows.Y, False) is rows


def test_with_no_noise_even_rounded_copies_are_passed_through(rng):
    X, y = rng.random((100, 3)), np.tile(rng.normal(size=100), 2)
    X = np.vstack([X, X.round(4)])
    assert_allclose(RBFRegressor(noise=0).fit(X, y).predict(X), y, atol=1e-5)


@pytest.mark.parametrize(
    "design",
    ["curve", "replicates", "wild input", "differences", "stairs", "limit", "ridge", "flat"],
)
def test_rows_that_are_no_copies_stay_apart(design, rng):
    X = rng.uniform(0, 1, (400, 1))
    Y = np.sin(X)
    if design == "replicates":
        X = np.repeat(X[:200], 2, axis=0) + 1e-8 * rng.normal(size=X.shape)
    if design == "wild input":
        X, Y = np.column_stack([X, np.arange(400) // 4]), 0 * Y
        X[0, 0] = 1e9
    if design == "differences":
        X = (rng.random((100, 1, 3)) + 1e-5 * np.eye(4, 3)).reshape(400, 3)
        Y = np.sin(X)
    if design == "stairs":
        Y = np.log(np.round(1 + 100 * X))
    if design == "limit":
        X = rng.random((400, 2))
        Y = np.minimum(X[:, :1] * X[:, 1:], 0.1)
    if design == "ridge":
        X = np.indices((20, 20)).reshape(2, 400).T / 32
        Y = np.sin(9 * X.sum(axis=1, keepdims=True))
    if design == "flat":
        X = (rng.random((200, 1, 3)) + 1e-3 * np.eye(2, 3)).reshape(400, 3)
        Y = np.sin(X[:, 1:2])
    rows = Drawn(X=X, Y=Y, weights=np.ones(400), numbers=np.arange(400), gradients=X[:, :0])
    assert with_copies_equal(rows, X, Y, False) is rows


@pytest.mark.parametrize("options", [{"max_terms": 100}, {"linear": True}, {"n_terms": 12}])
def test_one_far_input_does_not_excuse_a_coarse_student(options, rng):
    X, Q = rng.uniform(-1, 1, (2, 600, 2))
    y = wave(X) + 0.05 * rng.normal(size=600)
    X[0, 0] = 99999
    assert rmse(RBFRegressor(**options).fit(X, y).predict(Q), wave(Q)) < 0.025


@pytest.mark.parametrize("seed", range(6))
def test_the_bars_of_pure_noise_are_its_deviation_near_and_far(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.uniform(-1, 1, (1000, 8)), rng.normal(size=1000)
    model = RBFRegressor(linear=False).fit(X, y)
    for Q in X, X + 100:
        assert np.median(model.predict(Q, return_std=True)[1]) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(("inputs", "classes"), [(30, 2), (30, 5), (10, 12)])
def test_sharp_linear_classes_are_told_as_well_as_by_logistic_regression(inputs, classes, rng):
    X = rng.normal(size=(4000, inputs))
    logits = X @ rng.normal(0, 2, (inputs, classes))
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    ours, peer = RBFClassifier(), LogisticRegression(max_iter=500)
    losses = [
        log_loss(y[800:], m.fit(X[:800], y[:800]).predict_proba(X[800:])) for m in (ours, peer)
    ]
    assert losses[0] < 1.1 * losses[1]
    assert ours.loo_score_ == pytest.approx(
        1 - losses[0] / log_loss(y, np.tile(np.bincount(y) / 4000, (4000, 1))), abs=0.05
    )


@pytest.mark.parametrize("classes", [2, 4])
def test_each_penalized_model_is_scikit_learns(classes, rng):
    X, y, weights = rng.normal(size=(90, 3)), np.arange(90) % classes, rng.uniform(0, 2, (2, 90))
    X[:, 0] += y
    Y = np.where(y[:, None] == np.arange(classes), 1.0, -1.0)[:, int(classes == 2) :]
    found = penalized_weights(X.T, Y, weights, np.full(3, 5.0), np.zeros((2, Y.shape[1], 3)))
    for theta, own in zip(found, weights, strict=True):
        expected = LogisticRegression(C=0.2, fit_intercept=False).fit(X, y, own).coef_
        assert_allclose(theta, expected, atol=0.02)


def test_more_rows_need_a_larger_pool_and_a_few_points_are_all_in_it(monkeypatch, rng):
    monkeypatch.setattr(teacher, "power", lambda process, *_: 0.08 * process.noise)
    X = rng.uniform(-1, 1, (40_000, 2))
    y, repeated = wave(X) + 0.1 * rng.normal(size=len(X)), np.arange(len(X)) % 700
    cases = (
        (X[:5000], y[:5000]),
        (X[:10_000], y[:10_000]),
        (X[repeated], y - wave(X) + wave(X[repeated])),
    )
    pools = [RBFRegressor().fit(*case).choices_["max_candidates"] for case in cases]
    assert pools == [500, 1000, 700]


@pytest.mark.parametrize(
    ("readings", "gap"), [(3, 86400), (4, 3600), (5, 600), (8, 3600), (6, 86400)]
)
def test_detail_inside_short_bursts_of_readings(readings, gap, rng):
    burst, second = np.divmod(np.arange(60 * readings), readings)
    times, truth = 1.7e9 + gap * burst + second, np.sin(burst / 9) + second / readings
    model = RBFRegressor().fit(times[:, None], truth + 0.02 * rng.normal(size=len(times)))
    assert rmse(model.predict(times[:, None]), truth) < 0.04


@pytest.mark.parametrize("gap", [1e-2, 1e-4])
def test_a_plane_in_what_two_inputs_differ_by(gap, rng):
    X = rng.random((800, 3))
    truth = X[:, 1] + (difference := rng.normal(size=800))
    X[:, 2] = X[:, 0] + gap * difference
    model = RBFRegressor().fit(X[:400], truth[:400] + 0.02 * rng.normal(size=400))
    assert rmse(model.predict(X[400:]), truth[400:]) < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("rows", [4500, 9000])
def test_thousands_of_noise_free_rows_need_one_small_teacher(rows, monkeypatch, rng):
    X, Q = rng.uniform(-1, 1, (2, rows, 3))
    of_process, pools = teacher.TeacherFactory.of_process, []

    def recorded(*args):
        pools.append(len((found := of_process(*args)).pool))
        return found

    monkeypatch.setattr(teacher.TeacherFactory, "of_process", recorded)
    model = RBFRegressor().fit(X, wave(X) + X[:, 2] ** 2)
    assert rmse(model.predict(Q), wave(Q) + Q[:, 2] ** 2) < 3e-6
    assert len(pools) == 1 and pools[0] <= 2000 and model.choices_["noise_free"]


@pytest.mark.parametrize(("rows", "flagged"), [(1500, 3), (1500, 10), (6000, 3)])
def test_a_rare_flag_is_an_offset_and_costs_the_other_rows_nothing(rows, flagged):
    errors = []
    for rng in map(np.random.default_rng, range(4)):
        X, Q = rng.uniform(-1, 1, (2, rows, 3))
        X[:, 2] = np.arange(rows) < flagged
        model = RBFRegressor().fit(X, wave(X) + 50 * X[:, 2] + 0.05 * rng.normal(size=rows))
        off, on = (model.predict(Q * [1, 1, 0] + [0, 0, flag]) for flag in (0, 1))
        assert rmse(off, wave(Q)) < 0.025
        errors.append(rmse(on, wave(Q) + 50))
    assert np.median(errors) < 0.2


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_pure_interactions_among_many_inputs(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (7000, 50))
    truth = X[:, 3] * X[:, 30] + 2 * X[:, 7] * X[:, 8]
    model = RBFRegressor().fit(X[:5000], truth[:5000] + 0.3 * rng.normal(size=5000))
    assert rmse(model.predict(X[5000:]), truth[5000:]) < 0.1


@pytest.mark.parametrize("rows", [100, 1000])
@pytest.mark.parametrize("seed", range(4))
def test_a_steep_decay_goes_on_past_the_data_and_is_in_doubt_far_away(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 2))
    y = 100 * np.exp(-3 * X[:, 0] + 0.1 * rng.normal(size=rows))
    mean, std = RBFRegressor().fit(X, y).predict([[1.1, 0], [100, 0]], return_std=True)
    assert mean[0] == pytest.approx(100 * np.exp(-3.3), rel=0.25) and std[0] < 1
    assert std[1] > 0.5 * y.std()


@pytest.mark.parametrize("seed", range(4))
def test_far_bars_of_skewed_targets_are_small_in_no_direction(seed):
    rng = np.random.default_rng(seed)
    X, Q = rng.uniform(-1, 1, (2, 500, 2))
    y = np.exp(2 * X[:, 0] + np.sin(2 * X[:, 1]) + rng.normal(size=500))
    Q *= 50 / np.abs(Q).max(axis=1, keepdims=True)
    assert RBFRegressor().fit(X, y).predict(Q, return_std=True)[1].min() > 0.3 * y.std()


def test_a_planes_bars_are_its_noise_as_far_as_skewed_inputs_reach(rng):
    X = rng.lognormal(size=(5000, 5))
    model = RBFRegressor().fit(X, X.sum(axis=1) + 0.1 * rng.normal(size=5000))
    std = model.predict(rng.lognormal(size=(2000, 5)), return_std=True)[1]
    assert np.quantile(std, 0.99) < 0.15 and model.predict(X + 1e3, return_std=True)[1].min() > 3


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_the_bars_of_a_peak_with_relative_noise(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (6000, 2))
    y = (1 + 100 * np.exp(-np.square(X).sum(axis=1) / 0.05)) * rng.lognormal(0, 0.1, 6000)
    mean, std = RBFRegressor().fit(X[:3000], y[:3000]).predict(X[3000:], return_std=True)
    assert 0.6 < rmse(std, 0) / rmse(mean, y[3000:]) < 1.6


@pytest.mark.parametrize("weight", [1e3, 1e6])
def test_a_heavy_class_is_fitted_and_scored_in_its_weights(weight):
    gains = []
    for rng in map(np.random.default_rng, range(4)):
        X = rng.normal(size=(20_000, 5))
        y = X[:, 0] + rng.logistic(size=len(X)) > 0
        weights = np.where(y, weight, 1.0)
        model = RBFClassifier().fit(X[:400], y[:400], weights[:400])
        constant = np.full(len(y), np.average(y, weights=weights))
        ours, base = (
            log_loss(y, p, sample_weight=weights) for p in (model.predict_proba(X), constant)
        )
        assert model.loo_score_ == pytest.approx(1 - ours / base, abs=0.2)
        gains.append(1 - ours / base)
    assert np.median(gains) > 0


def test_rounded_copies_are_merged_alike_in_any_order(rng):
    X = rng.random((200, 3))
    table, order = np.vstack([X, X.round(5)]), rng.permutation(400)
    first, second = (
        with_copies_equal(
            Drawn(X=A, Y=A[:, :1], weights=order, numbers=order, gradients=A[:, :0]),
            A,
            A[:, :1],
            False,
        ).X
        for A in (table, table[order])
    )
    assert np.array_equal(first[order], second) and len(np.unique(first, axis=0)) == 200


@pytest.mark.parametrize("nodes", [50, 256])
def test_the_price_of_nodes_never_excuses_more_than_three_percent_of_the_error(nodes):
    noisy = SimpleNamespace(noise=np.ones(1), usual_excess=np.zeros(1))
    noisy.posterior = SimpleNamespace(process=SimpleNamespace(space=SimpleNamespace(units=[1.0])))
    few, many = (Match(noisy, None, rows, None).tolerance(nodes) for rows in (300, 300_000))
    assert 100 * many < 5 * few and np.sqrt(1 + few) < 1.03


@pytest.mark.parametrize(("inputs", "sites", "readings"), [(1, 30, 20), (2, 60, 5)])
@pytest.mark.parametrize("jitter", [0, 1e-5])
def test_sites_with_offsets_are_joined_as_well_as_by_neighbors(inputs, sites, readings, jitter):
    ratios = []
    for rng in map(np.random.default_rng, range(5)):
        X = np.repeat(rng.random((sites, inputs)), readings, axis=0)
        X += jitter * rng.normal(size=X.shape)
        Q = rng.uniform(X.min(axis=0), X.max(axis=0), (1000, inputs))
        y = np.sin(6 * X[:, 0]) + 0.05 * rng.normal(size=len(X))
        y += np.repeat(0.2 * rng.normal(size=sites), readings)
        models = RBFRegressor(), KNeighborsRegressor(10)
        ours, peer = (rmse(m.fit(X, y).predict(Q), np.sin(6 * Q[:, 0])) for m in models)
        ratios.append(ours / peer)
    assert np.median(ratios) < 0.95


@pytest.mark.parametrize("seed", range(4))
def test_rows_that_the_survey_set_aside_keep_their_detail(seed):
    X = np.random.default_rng(seed).uniform(-1, 1, (3000, 3))
    truth = 10 * np.sin(60 * X[:, 0]) * (X[:, 0] > 0.8) + X[:, 1]
    y = truth[:1000] + 0.05 * np.random.default_rng(seed).normal(size=1000)
    assert rmse(RBFRegressor().fit(X[:1000], y).predict(X[1000:]), truth[1000:]) < 0.5


@pytest.mark.parametrize("seed", range(6))
def test_a_rare_combination_of_flags_is_no_error(seed):
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.uniform(-1, 1, (1000, 3)), rng.random((1000, 4)) < 0.1])
    y = wave(X) + 10 * (X[:, 3] * X[:, 4] - X[:, 5] * X[:, 6]) + 0.05 * rng.normal(size=1000)
    model = RBFRegressor().fit(X, y)
    assert (
        X[model.outliers_, 3:].sum(axis=1) > 2
    ).all()  # those are too few to bear each other out


def test_a_very_heavy_rare_class_is_never_ruled_out():
    for rng in map(np.random.default_rng, range(8)):
        X = rng.normal(size=(20_000, 4))
        y = 1.5 * X[:, 0] + X[:, 1] + rng.logistic(size=len(X)) > 3
        weights = np.where(y, 1e4, 1.0)
        chances = RBFClassifier().fit(X[:500], y[:500], weights[:500]).predict_proba(X)
        constant = np.full(len(y), np.average(y, weights=weights))
        ours, base = (log_loss(y, p, sample_weight=weights) for p in (chances, constant))
        assert ours < 1.2 * base


def test_a_linear_models_widths_have_its_symmetry(rng):
    X = rng.lognormal(size=(300, 2))
    model = RBFRegressor(symmetry=Symmetry.swap(2, 0, 1))
    model.fit(X, X.sum(axis=1) + 0.1 * rng.normal(size=300))
    assert model.choices_["model"] == "linear" and model.spread_[0] == model.spread_[1]


def test_a_correction_on_every_row_is_undone_if_it_is_worse(monkeypatch, rng):
    solve, calls = student.penalized_solution, []

    def spoilt(*args):
        calls.append(args)
        return solve(*args)[0] + 0.1, None

    monkeypatch.setattr(student, "penalized_solution", spoilt)
    X = rng.uniform(-1, 1, (40_000, 2))
    model = RBFRegressor(refine=True).fit(X, wave(X) + 0.1 * rng.normal(size=len(X)))
    assert calls and rmse(model.predict(X), wave(X)) < 0.01


def test_a_few_large_errors_cannot_make_a_plane_win_by_doubt_alone(monkeypatch, rng):
    monkeypatch.setattr(Score, "standard_error", lambda *_: 100.0)
    X = rng.uniform(-1, 1, (300, 2))
    model = RBFRegressor().fit(X, wave(X) + 0.05 * rng.normal(size=300))
    assert model.choices_["model"] == "process"


@pytest.mark.parametrize("difference", [1e-3, 1e-6])
def test_a_plane_in_the_difference_of_two_nearly_equal_inputs(difference, rng):
    Z = rng.normal(size=(1200, 3))
    X, truth = Z @ [[1, 1, 0], [0, difference, 0], [0, 0, 1]], Z[:, 1] + Z[:, 2]
    model = RBFRegressor().fit(X[:200], truth[:200] + 0.1 * rng.normal(size=200))
    assert np.std(model.predict(X[200:]) - truth[200:]) < 0.05


@pytest.mark.parametrize("noise", [0, 0.01])
def test_the_rows_beside_a_step_are_kept(noise, rng):
    tables = rng.random((4, 1200, 2))
    targets = (tables[..., 0] > 0.5) + 0.3 * tables[..., 1] + noise * rng.normal(size=(4, 1200))
    models = map(RBFRegressor().fit, tables, targets)
    assert sum(len(model.outliers_) for model in models) < targets.size / 1000


def test_repeats_at_the_limit_of_their_precision_keep_their_mean_and_noise(rng):
    X = np.repeat(np.arange(5.0), 400)[:, None]
    model = RBFRegressor().fit(X, 1.7e9 + 0.01 * X[:, 0] + rng.normal(0, 1e-3, 2000))
    assert np.abs(model.predict(X) - 1.7e9 - 0.01 * X[:, 0]).max() < 2e-4
    assert model.noise_ == pytest.approx(1e-3, rel=0.1)


@pytest.mark.parametrize("jitter", [0, 0.01])
@pytest.mark.parametrize("doses", [[0, 0.1, 0.3, 1, 3, 10, 30, 100], 10.0 ** np.arange(-3, 4)])
@pytest.mark.parametrize("replicates", [2, 6])
def test_replicates_of_doses_are_as_good_as_their_means(replicates, doses, jitter):
    Q = np.geomspace(0.1, 100, 100)
    for rng in map(np.random.default_rng, range(4)):
        x = np.repeat(doses, replicates)
        x *= 1 + jitter * rng.normal(size=len(x))
        model = RBFRegressor().fit(x[:, None], 100 * x / (x + 2) + 2 * rng.normal(size=len(x)))
        assert rmse(model.predict(Q[:, None]), 100 * Q / (Q + 2)) < 4


def test_the_bars_of_ten_noisy_readings_cover_new_ones_but_exact_runs_have_none():
    X = np.array([[0, 0.25, 0.5, 1, 2, 4, 6, 8, 12, 24]]).T
    truth = 10 * (np.exp(-0.2 * X[:, 0]) - np.exp(-2 * X[:, 0]))
    covers = []
    for rng in map(np.random.default_rng, range(20)):
        Y = rng.normal(truth, 0.02 + 0.05 * truth, (100, 10))
        mean, std = RBFRegressor().fit(X, Y[0]).predict(X, return_std=True)
        covers.append(np.mean(np.abs(Y[1:] - mean) < 1.96 * std))
    assert np.mean(covers) > 0.82
    assert RBFRegressor(noise=0).fit(X, truth).predict(X, return_std=True)[1].max() < 1e-3


@pytest.mark.parametrize(
    ("rows", "cells"), [(100, [24]), (200, [30]), (150, [6, 6]), (500, [10, 10])]
)
@pytest.mark.parametrize("seed", range(5))
def test_the_rows_of_a_lookup_table_are_no_copies(rows, cells, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((rows, len(cells)))
    Y = rng.normal(size=cells)[tuple((X * cells).astype(int).T)][:, None]
    drawn = Drawn(X=X, Y=Y, weights=np.ones(rows), numbers=np.arange(rows), gradients=X[:, :0])
    assert with_copies_equal(drawn, X, Y, False) is drawn
