"""Updates of warped targets to which something has been added."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastrbf import RBFRegressor, load, save
from fastrbf.fitting.offsets import _AROUND, running_offsets
from fastrbf.fitting.window import _PRIORS, RECENT, held_out_residuals
from tests.reference import rmse

ROWS = 500


def growth(X):
    return np.exp(X @ [6, 2] - 8)


@pytest.fixture
def data(rng):
    X = rng.uniform(0, 1, (200 + ROWS, 2))
    y = growth(X) * rng.lognormal(0, 0.05, len(X))
    model = RBFRegressor().fit(X[:200], y[:200])
    assert "asinh targets" in model.choices_["warp"]
    return model, X[200:], y[200:]


def updated(model, X, y, chunk, forgetting=0.99):
    for start in range(0, len(X), chunk):
        rows = slice(start, start + chunk)
        model.partial_fit(X[rows], y[rows], forgetting=forgetting)
    return model


@pytest.mark.parametrize(("chunk", "forgetting"), [(3, 0.99), (50, 0.99), (ROWS, 0.99), (50, 1)])
@pytest.mark.parametrize(
    "offsets",
    [0.2, -0.2, 5, np.linspace(0, 0.3, ROWS), 0.2 * (np.arange(ROWS) > 320)],
    ids=["up", "down", "far", "ramp", "late"],
)
def test_the_offset_is_its_mean_over_the_remembered_rows(offsets, chunk, forgetting, data):
    model, X, y = data
    shares, offsets = forgetting ** np.arange(ROWS)[::-1], offsets * np.ones(ROWS)
    expected = shares @ offsets / (shares.sum() + 200 * forgetting**ROWS)
    mean, std = updated(model, X, y + offsets, chunk, forgetting).predict(X, return_std=True)
    assert rmse(mean, growth(X) + expected) < 0.1 * np.abs(offsets).max()
    assert np.mean(np.abs(mean - y - offsets[-1]) < 2 * std) > 0.85


@pytest.mark.parametrize("chunk", [3, 50])
def test_wild_rows_do_not_hide_an_offset(chunk, data):
    model, X, y = data
    y = np.where(np.arange(ROWS) % 40 == 17, -999, y + 0.2)
    assert rmse(updated(model, X, y, chunk).predict(X), growth(X) + 0.2) < 0.01


@pytest.mark.parametrize("chunk", [3, 50, ROWS])
@pytest.mark.parametrize("change", [lambda y: y, lambda y: 3 * y, lambda y: y**1.3])
def test_a_drift_that_the_weights_can_follow_keeps_the_small_targets_digits(change, chunk, data):
    model, X, y = data
    ratios = updated(model, X, change(y), chunk).predict(X) / change(growth(X))
    assert rmse(ratios, 1) < 0.05


@pytest.mark.parametrize("chunk", [3, 50, ROWS])
def test_a_drift_that_the_nodes_cannot_follow_is_better_than_no_update(chunk, data):
    model, X, y = data
    bump = 0.2 * np.exp(-30 * (X[:, 0] - 0.7) ** 2)
    assert rmse(updated(model, X, y + bump, chunk).predict(X), growth(X) + bump) < rmse(bump, 0)


def test_an_offset_does_not_move_a_boundarys_value(data):
    _, X, y = data
    model = RBFRegressor(boundary=([[0, 0]], growth(np.zeros((1, 2))))).fit(X[:200], y[:200])
    assert "asinh targets" in model.choices_["warp"]
    assert updated(model, X, y + 0.2, 50).predict([[0, 0]]) == pytest.approx(np.exp(-8), abs=1e-6)


def test_only_the_output_that_has_an_offset_moves(data):
    _, X, y = data
    Y = np.column_stack([y, 2 * y**1.1])
    model = RBFRegressor(n_terms=5).fit(X[:200], Y[:200])
    before = model.predict(X)
    changes = updated(model, X, Y + np.array([0, 0.5]), 50).predict(X) - before
    assert rmse(changes, [0, 0.5]) < 0.02


def test_an_unwarped_output_beside_a_warped_one_keeps_its_anchor(data, rng):
    _, X, y = data
    Y = np.column_stack([y, X[:, 0] + 0.1 * rng.normal(size=ROWS)])
    model = RBFRegressor(n_terms=5).fit(X[:200], Y[:200])
    before = model.model_.network.output_map
    assert np.isfinite(before.bend).tolist() == [True, False]
    after = updated(model, X, Y + np.linspace(0, 20, ROWS)[:, None], 50).model_.network.output_map
    assert (after.anchor != before.anchor).tolist() == [True, False]


def test_an_offset_of_four_deviations_at_the_small_targets_is_followed(data):
    model, X, _ = data
    X = 0.1 + 0.02 * X[:50]
    history, mapping = model.model_.history, model.model_.network.output_map
    clean = model.predict(X)
    offset = 0.8 * history.ordinary[0] * mapping.slopes(mapping(clean[:, None])).min()
    after = model.partial_fit(X, clean + offset).model_.network.output_map
    assert after.anchor - mapping.anchor == pytest.approx(offset * 50 / 250, rel=0.05)


def test_light_rows_move_the_offset_in_proportion(data):
    model, X, y = data
    model.partial_fit(X, y + 0.2, sample_weight=np.full(ROWS, 0.1))
    assert np.median(model.predict(X) - growth(X)) == pytest.approx(0.2 * 50 / 250, rel=0.05)


def test_the_bars_cover_an_offset_that_is_newer_than_most_recent_rows(data):
    model, X, y = data
    model.partial_fit(X[:100], y[:100] + 0.2 * (np.arange(100) >= 90))
    mean, std = model.predict(X, return_std=True)
    assert np.mean(np.abs(mean - y - 0.2) < 2 * std) > 0.9


def test_only_the_recent_rows_are_kept(data):
    model, X, y = data
    assert_array_equal(updated(model, X, y, 50).model_.history.recent_targets[:, 0], y[-RECENT:])


def test_saving_in_the_midst_of_a_drift_changes_nothing(data, tmp_path):
    model, X, y = data
    save(updated(model, X[:30], y[:30] + 0.2, 3), tmp_path / "m")
    a, b = (updated(m, X[30:90], y[30:90] + 0.2, 3) for m in (model, load(tmp_path / "m")))
    assert_allclose(a.predict(X, return_std=True), b.predict(X, return_std=True), rtol=1e-9)


def test_held_out_residuals_are_those_of_real_refits(rng):
    P, residuals = rng.normal(size=(12, 3)), rng.normal(size=12)
    factor = np.triu(rng.normal(size=(3, 3))) + 20 * np.eye(3)
    found = held_out_residuals(P, factor, residuals, (roots := rng.uniform(0.1, 1, 12)) ** 2)
    assert_array_equal(_PRIORS[0], 0)
    assert_allclose(found[0], residuals)
    for prior, left in zip(_PRIORS[1:], found[1:], strict=True):
        for i in range(12):
            A = np.vstack([np.delete(P * roots[:, None], i, axis=0), factor / np.sqrt(prior)])
            change = np.linalg.lstsq(A, np.pad(np.delete(residuals * roots, i), (0, 3)))[0]
            assert left[i] == pytest.approx(residuals[i] - P[i] @ change, rel=1e-6)


def test_a_running_offset_is_nearest_to_the_other_errors_over_their_slopes(rng):
    errors, slopes = rng.normal(size=30), rng.lognormal(size=30)
    for i, found in enumerate(running_offsets(errors, 1 / slopes)):
        near = [j for j in range(30) if 0 < abs(i - j) <= _AROUND]
        weights = 1 / np.maximum(slopes[near], np.sort(slopes[near])[2])
        assert found == min(errors[near], key=lambda c: abs(errors[near] - c) @ weights)


@pytest.mark.parametrize("chunk", [1, 50])
@pytest.mark.parametrize(("code", "length"), [(-999, 4), (9999, 7), (-999, 10)])
def test_a_burst_of_codes_is_no_offset(code, length, chunk, data):
    model, X, y = data
    y[100 : 100 + length] = code
    assert rmse(updated(model, X[:200], y[:200], chunk).predict(X), growth(X)) < 0.03


@pytest.mark.parametrize("factor", [1.3, 3])
def test_a_drift_in_proportion_is_no_offset_where_the_inputs_move_smoothly(factor, data, rng):
    model, Q, _ = data
    X = 0.5 + 0.5 * np.sin(np.arange(ROWS)[:, None] / [15, 23.7])
    updated(model, X, factor * growth(X) * rng.lognormal(0, 0.05, ROWS), 50)
    assert rmse(model.predict(Q) / growth(Q), factor) < 0.1 * factor


def test_an_offset_is_followed_where_the_inputs_move_smoothly(data, rng):
    model, Q, _ = data
    X = 0.5 + 0.5 * np.sin(np.arange(ROWS)[:, None] / [15, 23.7])
    updated(model, X, growth(X) * rng.lognormal(0, 0.05, ROWS) - 0.2, 50)
    assert rmse(model.predict(Q), growth(Q) - 0.2) < 0.02


def test_rows_of_no_weight_to_speak_of_show_no_offset(data):
    model, X, y = data
    is_light = np.arange(ROWS) % 3 > 0
    model.partial_fit(X, y + 0.2 * is_light, np.where(is_light, 1e-9, 1), forgetting=0.99)
    assert rmse(model.predict(X), growth(X)) < 0.01


@pytest.mark.parametrize(("repeats", "weight"), [(5, 1), (1, 5), (1, 100)])
def test_an_offset_counts_by_its_rows_weight(repeats, weight, data):
    model, X, y = data
    rows, total = np.arange(100).repeat(repeats), 100 * repeats * weight
    model.partial_fit(X[rows], y[rows] + 0.2, np.full(len(rows), weight))
    assert rmse(model.predict(X), growth(X) + 0.2 * total / (total + 200)) < 0.01


def test_an_input_that_overflows_during_a_drift_is_named(data):
    model, X, y = data
    X[20] = 1e308
    with pytest.raises(ValueError, match="the update overflows"):
        model.partial_fit(X[:50], y[:50] + 0.2)


def test_an_offset_that_was_followed_does_not_widen_the_bars(data):
    model, X, y = data
    assert (
        model.partial_fit(X, y + 0.2, forgetting=0.98).predict(X, return_std=True)[1].min() < 0.02
    )


def test_an_offset_is_told_from_a_drift_in_proportion_that_comes_with_it(data):
    model, X, y = data
    before = model.model_.network.output_map
    after = model.partial_fit(X, 3 * y + 0.2, forgetting=0.98).model_.network.output_map
    assert after.anchor - before.anchor == pytest.approx(0.2, rel=0.01)


def test_the_recent_rows_keep_their_weights(data):
    model, X, y = data
    model.partial_fit(X[:2], y[:2], [0.1, 5]).partial_fit(X[2:3], y[2:3], [0.5])
    assert_allclose(model.model_.history.recent_weights, [0.1, 1, 0.5])


def test_a_short_span_seldom_takes_a_drift_in_proportion_for_an_offset(data):
    model, X, y = data
    anchors = [model.model_.network.output_map.anchor[0]]
    for rows in np.arange(210).reshape(70, 3):
        model.partial_fit(X[rows], 1.3 * y[rows], forgetting=0.99)
        anchors.append(model.model_.network.output_map.anchor[0])
    assert np.count_nonzero(np.diff(anchors)) <= 2


@pytest.mark.parametrize("chunk", [5, ROWS])
@pytest.mark.parametrize(("code", "rows", "most"), [(-999, slice(300, 310), 0.2), (1e20, -5, 0.01)])
def test_codes_during_an_offset_do_not_pass_for_it(code, rows, most, chunk, data):
    model, X, y = data
    y += 0.2
    y[rows] = code
    assert rmse(updated(model, X, y, chunk).predict(X), growth(X) + 0.2) < most


def test_an_offset_that_ends_within_one_call_counts(data):
    model, X, y = data
    model.partial_fit(X, y + 0.2 * (np.arange(ROWS) < 420))
    assert np.median(model.predict(X) - growth(X)) == pytest.approx(0.2 * 420 / 700, rel=0.1)


def test_forgetting_every_row_leaves_a_finite_model(data):
    model, X, y = data
    model.partial_fit(X, y, np.arange(ROWS) < 5, forgetting=1e-9)
    assert np.isfinite(model.predict(X, return_std=True)).all()


def test_a_drift_in_rows_of_no_weight_to_speak_of_leaves_the_bars(data):
    model, X, y = data
    before = model.predict(X, return_std=True)[1]
    model.partial_fit(X[:50], y[:50] + 0.2, np.full(50, 1e-30))
    assert_allclose(model.predict(X, return_std=True)[1], before, rtol=0.1)


@pytest.mark.parametrize("seed", [2, 34])
def test_an_offset_that_the_weights_have_followed_is_not_added_again(seed):
    rng = np.random.default_rng(seed)

    def rows():
        X = rng.uniform(-1, 1, (200, 2))
        f = 1 / (0.05 + np.square(X).sum(axis=1))
        return X, f, f * rng.lognormal(0, 0.1, 200)

    (X, f, y), (more, _, later) = rows(), rows()
    model = RBFRegressor().fit(X, y)
    assert "asinh targets" in model.choices_["warp"]
    assert rmse(updated(model, more, later + 14, 1, 0.95).predict(X), f + 14) < 1.5
