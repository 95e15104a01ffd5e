"""The small parts of a fit, each against an answer that is known."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastrbf import RBFRegressor
from fastrbf.data.rows import Rows
from fastrbf.data.sample import Sample, Slopes, Values, merged
from fastrbf.fitting import outliers, pipeline, survey, teacher
from fastrbf.fitting.calibration import precision_root
from fastrbf.fitting.candidates import Candidate
from fastrbf.fitting.dictionary import Dictionary
from fastrbf.fitting.matching import matching_points
from fastrbf.fitting.rivals import mean_gradients
from fastrbf.fitting.search import overview
from fastrbf.fitting.terms import Terms
from fastrbf.fitting.training import Reader, Training
from fastrbf.fitting.yardstick import Yardstick
from fastrbf.gp.likelihood import Block
from fastrbf.gp.posterior import plain_nodes
from fastrbf.gp.transforms import Transforms, asinh_targets, turned
from fastrbf.gp.tuning import Objective
from fastrbf.model.stack import Stack
from tests import reference
from tests.gp.oracle import Dense, process_of, random_sample


def sample_of(X, y):
    return Sample.of(X, y[:, None], np.ones(len(X)), np.arange(len(X)))


@pytest.mark.parametrize(
    ("pair", "weights"),
    [((1, 1 + 1e-15), [2]), ((0, 1e-16), [2]), ((1, 1 + 1e-11), [1, 1]), ((0, 1e-11), [1, 1])],
)
@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_targets_at_a_point_are_merged_only_if_they_differ_by_rounding(pair, weights, unit):
    X, y = np.array([[0.0], [0], [1], [2], [3]]), unit * np.r_[pair, 1.0, 1, 1]
    values = merged(sample_of(X, y), X, np.ones(5))[0].values
    assert_array_equal(values.weights[values.point == 0], weights)


def wave(rng, rows, noise=0.1):
    X = rng.uniform(-1, 1, (rows, 2))
    return X, np.sin(4 * X[:, 0]) * X[:, 1] + noise * rng.normal(size=rows)


@pytest.fixture
def searched(monkeypatch, rng):
    """The teacher factory of a small fit."""
    calls, teachers = [], teacher.TeacherFactory.teachers
    monkeypatch.setattr(
        pipeline.TeacherFactory, "teachers", lambda *args: calls.append(args) or teachers(*args)
    )
    RBFRegressor().fit(*wave(rng, 80))
    return calls[0][0]


def test_a_process_must_beat_a_linear_model_by_a_margin(searched):
    factory, found = searched, searched.found
    process, linear = factory.of_process(found.best.candidate), factory.of_linear_models()[0]
    assert process.with_margin(linear).risk > process.risk


@pytest.mark.parametrize(("error", "count"), [(0.0, 1), (1.0, 2)])
def test_the_plain_process_teaches_too_if_the_search_misjudged_the_best(error, count, searched):
    best = searched.found.best
    score = best.score._replace(loss=best.score.loss - error)
    best = best._replace(candidate=replace(best.candidate), score=score)
    teachers = replace(searched, found=searched.found._replace(best=best)).teachers()
    assert sum(each.posterior.process.kernel is not None for each in teachers) == count


@pytest.mark.parametrize(
    ("width", "most", "size"), [(0.05, 30, 30), (0.05, 60, 80), (50.0, 60, 20)]
)
def test_the_pool_grows_only_if_it_cannot_express_the_process(
    width, most, size, searched, monkeypatch
):
    factory, found = searched, searched.found
    monkeypatch.setattr(teacher, "MOST_EXACT", most)
    monkeypatch.setattr(teacher, "_POOLS", {20: 1.0, 25: 5.0})
    process = replace(found.plain.process, spread=np.full(2, width), noise=0.01)
    assert len(factory.of_process(replace(found.plain, process=process)).pool) == size


def test_a_streamed_teacher_sees_the_known_values(monkeypatch, rng):
    teachers, student_of = [], pipeline.student_of
    monkeypatch.setattr(
        pipeline, "student_of", lambda *args: teachers.append(args[0]) or student_of(*args)
    )
    point = np.array([[2.0, 2.0]])
    RBFRegressor(boundary=(point, [3.0]), max_candidates=30, warp=False).fit(*wave(rng, 80))
    assert_allclose(teachers[0].posterior.mean(point), 3.0, atol=0.05)


def test_a_suspect_is_at_a_step_if_two_trusted_neighbours_have_its_value():
    Y, errors = np.array([[5.0], [5], [5], [7], [7], [9], [9], [9]]), np.full((8, 1), 3.0)
    suspects, near = np.array([2, 4, 5, 6]), np.tile(np.arange(8), (4, 1))
    assert_array_equal(outliers._at_a_step(Y, errors, suspects, near), [1, 0, 0, 0])


def test_points_kept_for_their_importance_are_weighted_to_make_up_for_it(rng):
    X = rng.uniform(-1, 1, (30_000, 1))
    importance = np.where(X[:, 0] > 0, 5.0, 1.0)
    Z, weights = matching_points(sample_of(X, X[:, 0]), importance, np.ones(1), np.arange(0), rng)
    assert np.mean(Z > 0) > 0.7
    assert np.average(Z[:, 0] > 0, weights=weights) == pytest.approx(0.5, abs=0.03)


def test_surprises_that_find_no_room_share_the_fate_of_the_most_like_that_did(rng):
    X, y = wave(rng, 50)
    y[-4:] = -999, 8, -999, 9
    rows = Rows(X, y[:, None])
    drawn = rows.draw(50, rng)[0]
    reader = Reader.of(drawn, None, None)
    training = Training.of(rows, drawn, 0.5, reader, None)
    training = training.holding(drawn.take(slice(48)), np.array([46]))
    rest, added = drawn.take(slice(48, 50)), drawn.take(slice(46, 48))
    assert_array_equal(survey._like_the_dropped(rest, added, training), [48])


def test_the_overview_keeps_an_input_that_varies_in_one_row(rng):
    X = np.column_stack([rng.random(100_000), np.arange(100_000) == 7])
    assert np.ptp(overview(sample_of(X, X[:, 0]), rng).X[:, 1]) == 1


def test_the_gradients_that_place_a_rotation_are_those_of_the_mean(rng):
    sample = random_sample(rng, outputs=1)
    process = process_of(sample)
    expected = reference.gradient(lambda Q: Dense(process, sample).mean(Q)[:, 0], sample.X)
    found = mean_gradients(Candidate(Transforms(), process), sample)
    assert_allclose(found * process.space.units, expected, atol=0.01 * expected.max())


def test_targets_with_a_heap_of_zeros_are_not_mapped(rng):
    Y = rng.lognormal(size=(200, 1))
    assert asinh_targets(Y) is not None
    assert asinh_targets(Y * (rng.random((200, 1)) < 0.6)) is None


def test_a_second_turn_follows_the_first(rng):
    X, (first, second) = rng.normal(size=(5, 3)), rng.normal(size=(2, 3, 3))
    mapping = turned(turned(None, X[0], first), np.zeros(3), second)
    assert_allclose(mapping(X), (X - X[0]) @ first @ second, atol=1e-12)


def test_freedom_counts_only_the_parameters_that_the_data_determine(rng):
    def freedom(rows):
        sample = sample_of(*wave(rng, rows))
        start = process_of(sample)
        return Objective(start, [Block.of(sample, start.space)]).minimum([start]).freedom

    assert freedom(4) + 0.5 < freedom(200) < 3.9  # of two widths, the trend and the noise


def test_one_wild_prediction_counts_as_twice_the_range_of_the_targets(rng):
    Y = rng.random((50, 1))
    yardstick, first = Yardstick(Values(np.arange(50), Y, np.ones(50)), False, False), np.eye(50, 1)
    assert yardstick(Y + 1e9 * first).loss == pytest.approx(
        yardstick(Y + 2 * np.ptp(Y) * first).loss
    )


def test_a_stack_gives_weights_in_the_users_order_and_scores_each_output_alike(rng):
    X, y = wave(rng, 60)
    pair = RBFRegressor(spread=0.5).fit(X, np.column_stack([y, X[:, 0] ** 2])).model_
    one = RBFRegressor(spread=0.5).fit(X, y + rng.normal(size=60)).model_
    stack = Stack((pair, one), (np.array([0, 2]), np.array([1])))
    assert_array_equal(stack.coef[: len(pair.centers), [0, 2]], pair.coef)
    assert_array_equal(stack.coef[len(pair.centers) :, [1]], one.coef)
    assert stack.score == pytest.approx((2 * pair.score + one.score) / 3)


def test_the_precision_of_the_weights_grows_with_the_rows_that_a_sample_stands_for(rng):
    sample = sample_of(*wave(rng, 40))
    process = process_of(sample)
    nodes = plain_nodes(process, sample.X[:4])
    terms = Terms(Dictionary(nodes, np.ones(len(nodes))), np.zeros((1, len(nodes))), "criterion")
    once, thrice = (precision_root(terms, process, sample, count) for count in (40, 120))
    design = nodes.at(sample.X)(slice(None))
    assert_allclose(thrice.T @ thrice - once.T @ once, 2 * design @ design.T, atol=1e-6)


def test_a_slope_given_twice_has_twice_the_weight():
    X = np.array([[0.0], [1], [0]])
    slopes = Slopes(np.arange(3), X, np.ones((3, 1)), 1 + X, np.ones(3), np.zeros(3, bool))
    sample = merged(replace(sample_of(X, X[:, 0]), slopes=slopes), X, np.ones(3))[0]
    assert_array_equal(sample.slopes.weights, [2, 1])


def test_a_thinned_dictionary_spans_the_pool(searched):
    process, X = searched.found.plain.process, np.linspace([-1, 0], [1, 0], 100)
    dictionary = Dictionary.of(process, None, X, searched.plan.priors, searched.training.sample)
    thinned = dictionary.thinned(10)
    assert thinned.affine == dictionary.affine
    assert_array_equal(thinned.nodes.plain.centers, X[::10])
