"""The finished model, against its teacher and against simple baselines."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import rosen
from scipy.spatial import KDTree
from scipy.stats import qmc
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

from fastrbf import RBFClassifier, RBFInterpolator, RBFRegressor
from fastrbf.fitting import compression, student, varpro
from tests import reference
from tests.reference import rmse


def branin(U):
    a, b = 15 * U[:, 0] - 5, 15 * U[:, 1]
    return (b - 0.129 * a**2 + 1.59 * a - 6) ** 2 + 9.6 * np.cos(a) + 10


def wavy(rng, rows=300):
    X, Q = rng.uniform(-1, 1, (2, rows, 3))
    y, truth = (np.sin(4 * A[:, 0]) * np.cos(3 * A[:, 1]) + A[:, 2] for A in (X, Q))
    return X, y + 0.05 * rng.normal(size=rows), Q, truth


@pytest.mark.parametrize("options", [{"n_terms": 8}, {"n_terms": 14}, {"max_terms": 12}])
@pytest.mark.parametrize("seed", range(2))
def test_a_node_that_hides_between_the_matching_points_makes_no_spike(options, seed, monkeypatch):
    moved = varpro.Approximation.moved

    def hiding(problem, *args):
        """Its last node goes to the widest hole, and the nearest point is four widths away."""
        centers, log_widths = map(np.copy, moved(problem, *args).layout)
        points = problem.images[:, 0]
        inside = rng.uniform(points[: len(X)].min(axis=0), points[: len(X)].max(axis=0), (999, 2))
        holes = KDTree(points).query(inside)[0]
        centers[-1], log_widths[-1] = inside[holes.argmax()], np.log(holes.max() / 4)
        layout = varpro.Layout(centers, log_widths)
        return problem.gradient(layout, problem.table(len(centers)))[0]

    rng = np.random.default_rng(seed)
    X, Q = rng.random((40, 2)), rng.uniform(0.05, 0.95, (20_000, 2))
    y, truth = (np.sin(3 * A[:, 0]) * np.exp(A[:, 1]) for A in (X, Q))
    monkeypatch.setattr(varpro.Approximation, "moved", hiding)
    assert np.abs(RBFRegressor(**options).fit(X, y).predict(Q) - truth).max() < 0.15


@pytest.mark.parametrize("broken", [["moved"], ["moved", "selected"]])
def test_a_compression_that_fails_gives_way_to_a_larger_model(broken, monkeypatch, rng):
    def spoilt(function):
        def call(*args, **options):
            terms = function(*args, **options)
            return replace(terms, weights=terms.weights / 2)

        return call

    X, y, Q, truth = wavy(rng)
    good = RBFRegressor().fit(X, y)
    for name in broken:
        monkeypatch.setattr(compression, name, spoilt(getattr(compression, name)))
    model = RBFRegressor().fit(X, y)
    assert good.choices_["refine"] and not model.choices_["refine"]
    assert (len(model.centers_) == 300) == ("selected" in broken)
    assert rmse(model.predict(Q), truth) < 1.2 * rmse(good.predict(Q), truth)


def spoil_compressions(monkeypatch, spoil):
    monkeypatch.setattr(
        student, "compressions", lambda *args: map(spoil, compression.compressions(*args))
    )


@pytest.mark.parametrize("back", [np.positive, np.exp])
def test_a_bias_in_the_mean_is_taken_out(back, monkeypatch, rng):
    X, y, _, _ = wavy(rng)
    spoil_compressions(monkeypatch, lambda terms: terms.shifted(0.2))
    assert RBFRegressor(max_terms=40).fit(X, back(y)).predict(X).mean() == pytest.approx(
        back(y).mean(), abs=1e-5
    )


def test_a_student_that_a_linear_model_beats_gives_way_to_it(monkeypatch, rng):
    def useless(terms):
        terms.weights[:, terms.dictionary.affine :] *= -1
        return terms

    X, y, Q, truth = wavy(rng)
    spoil_compressions(monkeypatch, useless)
    model = RBFRegressor(max_terms=40).fit(X, y)
    assert model.choices_["model"] == "linear" and rmse(model.predict(Q), truth) < 0.6


@pytest.mark.parametrize("noise", [0.5, 0.02, 0.001])
@pytest.mark.parametrize(("rows", "inputs"), [(100, 3), (500, 2), (300, 10)])
def test_a_noisy_plane_gives_least_squares_and_its_noise(rows, inputs, noise):
    for rng in map(np.random.default_rng, range(4)):
        X, Q = rng.uniform(-1, 1, (2, rows, inputs))
        y = X[:, 0] + noise * rng.normal(size=rows)
        model, line = RBFRegressor().fit(X, y), np.linalg.lstsq(np.c_[X, np.ones(rows)], y)[0]
        mean, std = model.predict(Q, return_std=True)
        assert rmse(mean, Q[:, 0]) < rmse(Q @ line[:-1] + line[-1], Q[:, 0]) + 0.2 * noise
        assert_allclose([model.noise_, np.median(std)], noise, rtol=0.35)
        assert len(model.centers_) <= 12


@pytest.mark.parametrize("seed", range(4))
def test_a_map_of_skewed_targets_is_no_worse_than_none(seed):
    def shower(X):
        return np.maximum(0, 30 * np.exp(-np.square(X - 0.45).sum(axis=1) / 0.02) - 3).round(1)

    Q = np.random.default_rng(9).random((1000, 2))
    for f, rows in (shower, 200), (lambda U: rosen(4 * U.T - 2), 12):
        X = qmc.LatinHypercube(2, rng=seed).random(rows)
        mapped, plain = (
            RBFRegressor(warp=warp).fit(X, f(X)).predict(Q) for warp in ("auto", False)
        )
        assert rmse(mapped, f(Q)) < 1.3 * rmse(plain, f(Q))


@pytest.mark.parametrize("rows", [10, 40])
def test_no_noise_passes_through_skewed_targets(rows, rng):
    X = rng.random((rows, 2))
    y = np.exp(4 * np.sin(5 * X[:, 0]) * X[:, 1])
    assert_allclose(RBFRegressor(noise=0).fit(X, y).predict(X), y, atol=1e-4)


@pytest.mark.parametrize("repeats", [3, 5])
def test_runs_that_repeat_exactly_are_met(repeats, rng):
    X = rng.random((8, 2))[np.r_[1:8, [0] * repeats]]
    mean, std = RBFRegressor().fit(X, branin(X)).predict(X[-1:], return_std=True)
    assert abs(mean - branin(X[-1:])) < 0.01 and std < 0.1


def test_a_bootstrap_sample_of_noisy_rows_is_not_taken_for_exact(rng):
    X, y, _, _ = wavy(rng, 100)
    rows = rng.integers(0, 100, 100)
    assert RBFRegressor().fit(X[rows], (y + 0.3 * rng.normal(size=100))[rows]).noise_ > 0.1


def test_runs_that_crowd_round_an_optimum_are_met(rng):
    near = rng.normal(size=(60, 3)) * np.geomspace(0.1, 1e-6, 60)[:, None]
    X = np.vstack([rng.uniform(-1.5, 1.5, (80, 3)), near - 0.4273])
    y = (np.sin(3 * X) + X**2).sum(axis=1)
    assert_allclose(RBFRegressor().fit(X, y).predict(X), y, atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"refine": False}])
def test_more_exact_runs_never_hurt(options, rng):
    X, Q, errors = rng.random((1500, 2)), rng.uniform(0.02, 0.98, (1000, 2)), [1.0]
    for rows in 50, 100, 700, 1500:
        mean, std = RBFRegressor(**options).fit(X[:rows], branin(X[:rows])).predict(Q, True)
        errors.append(rmse(mean, branin(Q)))
        assert errors[-1] < max(errors[-2], 2e-5)  # which is rounding
        assert np.mean(np.abs(mean - branin(Q)) < 1.96 * std) > 0.8


@pytest.mark.parametrize("seed", range(4))
def test_a_kink_is_fitted_about_as_well_as_by_a_thin_plate_spline(seed):
    X, Q = np.random.default_rng(seed).uniform(-1, 1, (2, 500, 2))
    y, truth = np.abs(X).sum(axis=1), np.abs(Q).sum(axis=1)
    spline = rmse(RBFInterpolator(X, y)(Q), truth)
    assert rmse(RBFRegressor().fit(X, y).predict(Q), truth) < 1.5 * spline


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_the_first_few_rows_give_wide_bars_that_grow_with_distance(rows):
    X, y = np.array([[0.5, 0.5], [1, 0], [0, 0.2]])[:rows], np.array([-7.0, -3, -4])[:rows]
    std = RBFRegressor().fit(X, y).predict([[3, 3], [30, 30]], return_std=True)[1]
    assert 1 < std[0] < std[1] and std[1] > 20


def test_a_true_boundary_value_costs_nothing(rng):
    def f(A):
        return np.exp(1.5 * np.sin(2 * np.log(A[:, 0]))) * A[:, 1]

    X, Q = rng.lognormal(size=(2, 300, 2))
    y = f(X) * rng.lognormal(0, 0.1, 300)
    free, known = (RBFRegressor(boundary=b).fit(X, y).predict(Q) for b in (None, ([[1, 1]], [1])))
    assert np.median(np.abs(known / f(Q) - 1)) < 1.25 * np.median(np.abs(free / f(Q) - 1))


@pytest.mark.parametrize(
    ("f", "low"),
    [(lambda x: x**0.2, 0), (lambda x: np.tanh(5 * x) + 0.1 * x, 1), (lambda x: np.sign(x) + x, 0)],
)
def test_a_boundary_value_beyond_a_layer_costs_the_rows_little(f, low):
    ratios = []
    for rng in map(np.random.default_rng, range(5)):
        X = rng.uniform(low, low + 1, (150, 1))
        y, Q = f(X[:, 0]) + rng.normal(0, 0.01, 150), np.linspace(X.min(0), X.max(0), 500)
        free, known = (RBFRegressor(boundary=b).fit(X, y) for b in (None, ([[0]], 0)))
        ratios.append(rmse(known.predict(Q), f(Q[:, 0])) / rmse(free.predict(Q), f(Q[:, 0])))
        assert abs(known.predict([[0]])[0]) < 1e-7
    assert np.mean(ratios) < 1.3


def beyond_a_gap(rng):
    """Rows of a line that starts near 0, but far from the value 0 there."""
    X = rng.uniform(0.05, 1, (150, 1))
    return X, 5 + X[:, 0] + rng.normal(0, 0.01, 150)


@pytest.mark.parametrize("unit", [1e-6, 1.0, 1e6])
def test_a_layer_is_as_thick_as_the_rows_allow_in_any_units(unit, rng):
    """A third of the step is still to come a fifth of the way to the first row."""
    X, y = beyond_a_gap(rng)
    model = RBFRegressor(boundary=([[0]], 0)).fit(X, unit * y)
    assert model.predict([[0.01]])[0] / unit < 5 * 2 / 3
    assert rmse(model.predict(X) / unit, 5 + X[:, 0]) < 0.004


@pytest.mark.parametrize(
    "options",
    [{"boundary_tau": 0.1}, {"boundary_method": "geometric"}, {"spread": 0.03}, {"alpha": 1e-3}],
    ids=str,
)
def test_the_options_that_the_manual_names_rule_out_a_layer(options, monkeypatch, rng):
    monkeypatch.delattr(student, "_with_layer")
    model = RBFRegressor(boundary=([[0]], 0), **options).fit(*beyond_a_gap(rng))
    assert abs(model.predict([[0]])[0]) < 1e-7


def test_each_end_of_an_interval_may_have_a_layer(rng):
    X = rng.uniform(0.02, 0.98, (150, 1))
    y = 2 + np.sin(3 * X[:, 0])
    model = RBFRegressor(boundary=([[0], [1]], 0)).fit(X, y + rng.normal(0, 0.01, 150))
    assert rmse(model.predict(X), y) < 0.004


def test_the_values_on_a_wall_hold_between_its_points_however_thin_the_layer(rng):
    X, wall = rng.random((150, 2)), np.linspace([0, 0], [0, 1], 20)
    y = 1 + X[:, 0] + np.sin(2 * X[:, 1])
    model = RBFRegressor(boundary=(wall, 0)).fit(X, y + rng.normal(0, 0.02, 150))
    assert np.abs(model.predict((wall[1:] + wall[:-1]) / 2)).max() < 0.02
    assert rmse(model.predict(X), y) < 0.015


@pytest.mark.parametrize("method", ["smooth", "geometric"])
def test_a_constant_added_to_the_targets_and_the_boundary_shifts_the_model(method, rng):
    X, y, Q, truth = wavy(rng, 60)
    plain, shifted = (
        RBFRegressor(boundary=(Q[:3], truth[:3] + c), boundary_method=method).fit(X, y + c)
        for c in (0, 1000)
    )
    assert_allclose(shifted.predict(Q), plain.predict(Q) + 1000, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("inputs", "noise", "options"), [(30, 0.1, {}), (45, 0, {}), (8, 0.02, {"max_terms": 30})]
)
def test_exact_gradients_never_hurt(inputs, noise, options, rng):
    def f(X):
        return np.sin(3 * X[:, 0]) * np.cos(2 * X[:, 1]) + X[:, -1]

    X, Q = rng.uniform(-1, 1, (2, 100, inputs))
    y = f(X) + noise * rng.normal(size=100)
    plain, model = (
        RBFRegressor(**options).fit(X, y, gradients=g) for g in (None, reference.gradient(f, X))
    )
    assert model.choices_["gradients"]
    assert rmse(model.predict(Q), f(Q)) < rmse(plain.predict(Q), f(Q))


@pytest.mark.parametrize(("count", "dip"), [(20, 0.3), (20, 0.0), (3, 0.3)])
def test_a_flat_layer_with_normals_gives_the_signed_distance(count, dip, rng):
    plan, normal = rng.uniform(0, 1000, (count, 2)), np.array([-dip, 0, 1]) / np.hypot(dip, 1)
    X, heights = np.column_stack([plan, dip * plan[:, 0] - 100]), [-10, -1, 1, 10]
    model = RBFRegressor().fit(X, np.zeros(count), gradients=np.tile(normal, (count, 1)))
    assert_allclose(model.predict(X[0] + np.outer(heights, normal)), heights, rtol=0.05)


@pytest.mark.parametrize("prior", ["monotonic_cst", "gradients"])
def test_the_order_of_the_rows_does_not_matter(prior, rng):
    X, order = rng.uniform(-1, 1, (100, 2)), rng.permutation(100)
    y = np.tanh(4 * X[:, 0]) + 0.1 * rng.normal(size=100)
    slopes = np.column_stack([4 / np.cosh(4 * X[:, 0]) ** 2, np.zeros(100)])

    def fitted(rows):
        if prior == "gradients":
            return RBFRegressor().fit(X[rows], y[rows], gradients=slopes[rows])
        return RBFRegressor(monotonic_cst=[1, 0]).fit(X[rows], y[rows])

    assert_allclose(fitted(order).predict(X), fitted(slice(None)).predict(X), atol=1e-9)


@pytest.mark.slow
def test_a_wide_table_costs_in_proportion_to_its_inputs(rng, peak_bytes):
    X, Q = rng.uniform(-1, 1, (2, 100, 10_000))
    y, model = X[:, 17] + 0.1 * rng.normal(size=100), RBFRegressor()
    assert peak_bytes(lambda: model.fit(X, y)) < 25 * X.nbytes
    assert rmse(model.predict(Q), Q[:, 17]) < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.01, 0.03])
def test_rare_positives_are_ranked_as_well_as_by_logistic_regression(share, rng):
    y = rng.random(22_000) < share
    X = rng.normal(size=(22_000, 8)) + y[:, None]
    ours, peer = (
        roc_auc_score(y[2000:], m.fit(X[:2000], y[:2000]).predict_proba(X[2000:])[:, 1])
        for m in (RBFClassifier(), LogisticRegression())
    )
    assert ours > peer - 0.015


@pytest.mark.parametrize("members", [2, 3])
def test_small_classes_are_told_apart_as_well_as_by_the_nearest_neighbour(members):
    y, rows, scores = np.arange(1000) % 12, 12 * members, []
    for rng in map(np.random.default_rng, range(8)):
        X = 2 * rng.normal(size=(12, 3))[y] + rng.normal(size=(1000, 3))
        models = RBFClassifier(), KNeighborsClassifier(1)
        scores.append([m.fit(X[:rows], y[:rows]).score(X[rows:], y[rows:]) for m in models])
    ours, peer = np.mean(scores, axis=0)
    assert ours > peer - 0.02


@pytest.mark.parametrize("levels", [2, 5])
@pytest.mark.parametrize("kind", ["flags", "counts", "rounded", "labels"])
@pytest.mark.parametrize("as_weights", [False, True])
def test_few_inputs_with_discrete_targets_give_each_groups_mean(levels, kind, as_weights, rng):
    x = rng.integers(0, levels, 6000)
    rate = 0.1 + 0.2 * x / (levels - 1)
    y = {"counts": rng.poisson(10 * rate), "rounded": rng.normal(5 * rate).round()}
    y = y.get(kind, rng.random(6000) < rate)
    table, weights = np.column_stack([x, y]).astype(float), None
    if as_weights:
        table, counts = np.unique(table, axis=0, return_counts=True)
        weights = counts / 6000
    model = (RBFClassifier if kind == "labels" else RBFRegressor)()
    model.fit(table[:, :1], table[:, 1], weights)
    Q, means = np.arange(levels)[:, None], np.bincount(x, y) / np.bincount(x)
    found = model.predict_proba(Q)[:, 1] if kind == "labels" else model.predict(Q)
    assert_allclose(found, means, atol=0.2 * np.ptp(means))


@pytest.mark.parametrize(("rows", "inputs"), [(100, 1), (400, 1), (200, 2)])
def test_no_noise_passes_through_noisy_targets_too(rows, inputs, rng):
    X = rng.uniform(-1, 1, (rows, inputs))
    y = np.sin(3 * X[:, 0]) + 0.1 * rng.normal(size=rows)
    assert_allclose(RBFRegressor(noise=0).fit(X, y).predict(X), y, atol=2e-3)


@pytest.mark.parametrize("slope", [0, 0.3])
def test_the_true_slopes_beside_a_step_are_not_refused(slope, rng):
    X = rng.uniform(-1, 1, (150, 1))
    y = (X[:, 0] > 0) + slope * X[:, 0] + 0.05 * rng.normal(size=150)
    assert RBFRegressor().fit(X, y, gradients=np.full(X.shape, slope)).score(X, y) > 0.9


def test_an_exact_plane_needs_no_nodes(rng):
    X = rng.normal(size=(30, 3))
    model = RBFRegressor().fit(X, X @ [1, -2, 3] + 4)
    assert not len(model.centers_)
    assert_allclose([*model.linear_coef_, model.intercept_], [1, -2, 3, 4])


@pytest.mark.parametrize("seed", range(3))
def test_a_wide_table_with_heavy_tails_or_a_gross_error(seed):
    rng = np.random.default_rng(seed)
    X, Q = rng.normal(size=(2, 210, 400))
    y = 3 * X[:, 0] + rng.standard_t(3, size=210)
    y[:seed] = -9999
    assert rmse(RBFRegressor().fit(X, y).predict(Q), 3 * Q[:, 0]) < 1


@pytest.mark.parametrize("shape", [(2, 1), (3, 2), (40, 200)])
def test_pure_noise_never_scores_as_if_it_were_explained(shape):
    for rng in map(np.random.default_rng, range(10)):
        model = RBFRegressor().fit(rng.normal(size=shape), rng.normal(size=shape[0]))
        assert model.loo_score_ < (0.9 if shape[0] == 3 else 0.3)


def test_which_image_of_a_row_comes_first_does_not_matter(rng):
    X = rng.uniform(-1, 1, (40, 2))
    X, y = np.vstack([X, -X]), np.tile(np.cos(3 * X[:, 0]) + 0.1 * rng.normal(size=40), 2)
    forward, back = (RBFRegressor(symmetry="even").fit(X[::k], y[::k]) for k in (1, -1))
    assert_allclose(forward.predict(X), back.predict(X), atol=1e-9)


def test_noisy_rows_said_to_be_exact_and_monotone_give_a_monotone_model(rng):
    X = rng.random((300, 1))
    y = np.sin(3 * X[:, 0]) + 0.1 * rng.normal(size=300)
    assert RBFRegressor(noise=0, monotonic_cst=[1]).fit(X, y).gradient(X).min() > -1e-3


@pytest.mark.parametrize("share", [0.02, 0.06, 0.3])
def test_weights_that_balance_the_classes_balance_the_probabilities(share, rng):
    X = rng.normal(size=(1000, 3))
    labels = np.argsort(np.argsort(-X[:, 0] - rng.normal(size=1000))) < 1000 * share
    weights = np.where(labels, 1 / share, 1 / (1 - share))
    found = RBFClassifier().fit(X, labels, weights).predict_proba(X)[:, 1]
    assert np.average(found, weights=weights) == pytest.approx(0.5, abs=0.06)


@pytest.mark.parametrize("counts", [[400, 100], [401, 100], [120, 30]])
def test_round_counts_of_equal_rows_are_as_many_observations(counts):
    X = np.repeat([[0.0], [1]], sum(counts), axis=0)
    labels = np.repeat([0, 1, 1, 0], counts + counts)
    assert_allclose(RBFRegressor().fit(X, labels).predict([[0], [1]]), [0.2, 0.8], atol=0.02)
    found = RBFClassifier().fit(X, labels).predict_proba([[0], [1]])[:, 1]
    assert_allclose(found, [0.2, 0.8], atol=0.02)


@pytest.mark.parametrize("weight", [2, 3, 5])
def test_a_weight_is_no_evidence_that_there_is_no_noise(weight):
    for rng in map(np.random.default_rng, range(4)):
        X = rng.uniform(-1, 1, (16, 2))
        y, weights = X @ [2, 1] + 0.3 * rng.normal(size=16), np.append(weight, np.ones(15))
        assert not RBFRegressor().fit(X, y, weights).choices_["noise_free"]


@pytest.mark.parametrize("rows", [1000, 6000, pytest.param(40_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("seed", range(3))
def test_a_small_clear_class_beside_noisy_ones_is_predicted(rows, seed):
    rng = np.random.default_rng(seed)
    X, blob = rng.normal(size=(rows, 2)), rng.normal(6, 0.5, (220, 2))
    labels = (X[:, 0] + rng.normal(size=rows) > 0).astype(int)
    X[:20], labels[:20] = blob[:20], 2
    assert RBFClassifier().fit(X, labels).predict_proba(blob[20:])[:, 2].mean() > 0.8


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "logit"), [(10_000, 6.5), (30_000, 7.5)])
def test_very_rare_events_get_probabilities_near_those_of_logistic_regression(rows, logit, rng):
    X = rng.normal(size=(rows + 100_000, 3))
    labels = rng.logistic(size=len(X)) < 1.5 * X[:, 0] - logit
    ours, peer = (
        log_loss(labels[rows:], model.fit(X[:rows], labels[:rows]).predict_proba(X[rows:]))
        for model in (RBFClassifier(), LogisticRegression())
    )
    assert ours < 1.07 * peer


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_the_tail_of_the_noise_does_not_mislead_a_large_fit(seed):
    rng = np.random.default_rng(seed)
    X, Q = rng.uniform(-1, 1, (2, 40_000, 3))
    y = np.sin(3 * X[:, 0]) + rng.standard_t(2.5, len(X))
    assert rmse(RBFRegressor(warp=False).fit(X, y).predict(Q), np.sin(3 * Q[:, 0])) < 0.12


@pytest.mark.parametrize("limit", ["n_terms", "max_terms"])
@pytest.mark.parametrize("seed", [0, 1, 18])
def test_nodes_move_where_exact_slopes_make_the_widths_too_wide_to_select_with(limit, seed):
    rng = np.random.default_rng(seed)
    X, Q = rng.uniform(-1, 1, (60, 2)), rng.uniform(-1, 1, (2000, 2))
    y, truth = (np.sin(3 * A[:, 0]) + A[:, 1] ** 2 for A in (X, Q))
    slopes = np.column_stack([3 * np.cos(3 * X[:, 0]), 2 * X[:, 1]])
    model = RBFRegressor(**{limit: 25}).fit(X, y + 0.1 * rng.normal(size=60), gradients=slopes)
    assert rmse(model.predict(Q), truth) < 0.04
    assert limit == "max_terms" or len(model.centers_) == 25


@pytest.mark.parametrize("seed", range(6))
def test_nodes_narrower_than_the_rows_spacing_do_not_take_a_lines_noise_for_signal(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (100, 3))
    assert RBFRegressor().fit(X, X[:, 0] + 0.5 * rng.normal(size=100)).noise_ > 0.35


def test_one_row_has_no_held_out_score():
    assert np.isnan(RBFRegressor().fit([[1.0, 2.0]], [3.0]).loo_score_)
