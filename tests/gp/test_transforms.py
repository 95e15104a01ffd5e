import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import pdist

from fastrbf.data.sample import Sample, Slopes
from fastrbf.gp.transforms import (
    Transforms,
    active_subspace,
    asinh_inputs,
    asinh_targets,
    row_space,
    turned,
    whitening,
)


def test_only_skewed_columns_are_bent_and_they_become_about_normal(rng):
    Z = rng.normal(size=(500, 4))
    X = np.column_stack([np.exp(Z[:, 0]), Z[:, 1], -np.exp(Z[:, 2]), Z[:, 3] > 1.5])
    mapping = asinh_inputs(X)
    assert np.isfinite(mapping.bend).tolist() == [True, False, True, False]
    assert abs(stats.skew(mapping(X)[:, 0])) < 0.4
    assert abs(stats.skew(mapping(X)[:, 2])) < abs(stats.skew(X[:, 2])) / 2
    assert_allclose(mapping.back(mapping(X)), X, atol=1e-12)
    assert asinh_inputs(X[:, 1::2]) is None and asinh_targets(X[:, 1::2]) is None


def test_slopes_go_through_the_maps_by_the_chain_rule(rng):
    def f(X):
        return np.exp(np.sqrt(X[:, :1])) * X[:, 1:]

    X, U = rng.lognormal(size=(200, 2)), rng.normal(size=(200, 2))
    inputs = turned(asinh_inputs(X), X[0], rng.normal(size=(2, 2)))
    targets, rows, ones = asinh_targets(f(X)), np.arange(200), np.ones(200)
    slopes = Slopes(rows, X, U, (f(X + 1e-6 * U) - f(X - 1e-6 * U)) / 2e-6, ones, ones < 0)
    sample = Sample(X, rows, Sample.of(X, f(X), ones, rows).values, slopes)
    seen = Transforms(inputs, targets, has_slopes=True)(sample).slopes
    up, down = (targets(f(inputs.back(seen.X + h * seen.directions))) for h in (1e-6, -1e-6))
    assert_allclose(seen.Y, (up - down) / 2e-6, rtol=1e-4, atol=1e-6)


def test_the_gain_makes_the_mean_of_lognormal_targets_right(rng):
    median = np.exp(rng.normal(size=(20_000, 1)))
    Y = median * rng.lognormal(0, 0.7, median.shape)
    mapping = asinh_targets(Y)
    unbiased = mapping.unbiased(mapping(median), Y, np.ones(len(Y)))
    assert_allclose(unbiased.back(mapping(median)), median * np.exp(0.7**2 / 2), rtol=0.03)
    far = np.linspace(-30, 30, 7)[:, None]
    assert_allclose(unbiased.inverse_of_back(unbiased.back(far)), far, atol=1e-9)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("decades", [2, 15])
def test_the_way_back_grows_exponentially_only_where_the_targets_did(sign, decades, rng):
    Y = sign * 10 ** rng.uniform(-decades, 0, (300, 1))
    mapping = asinh_targets(Y).widened(4.5)
    F = mapping(Y)
    mirrored = mapping.back(-2 * F)  # as a trend might give far from the rows
    assert np.abs(mirrored).max() < np.ptp(Y) / 4
    assert_allclose(mapping.back(F), Y, atol=1e-15)
    assert sign * mapping.back(sign * np.abs(F).max(keepdims=True) + sign * 3) > 15


def test_the_active_subspace_of_a_ridge_is_its_direction(rng):
    direction, scales = np.array([3.0, -0.1, 2.0]), np.array([1.0, 20.0, 0.5])
    turn, angles = active_subspace(rng.normal(size=(50, 1)) * direction, scales)
    assert angles == 2
    assert_allclose(turn[:, 0] / turn[0, 0], direction / 3)


def test_whitening_is_only_for_collinear_inputs(rng):
    X = rng.normal(size=(200, 6)) * np.geomspace(1, 1e-3, 6) @ rng.normal(size=(6, 30))
    Z = X @ whitening(X, X.std(axis=0))
    assert_allclose(np.cov(Z.T, bias=True), np.eye(6), atol=1e-8)
    assert whitening(Z, np.ones(6)) is None


@pytest.mark.parametrize("relevant", [[], [7, 300]])
def test_the_row_space_keeps_distances_and_singles_out_relevant_inputs(relevant, rng):
    X = rng.normal(size=(60, 500))
    Y = X[:, relevant].sum(axis=1, keepdims=True) + 0.1 * rng.normal(size=(60, 1))
    turn, singles = row_space(X, X.std(axis=0), Y)
    assert sorted(np.abs(turn[:, :singles]).argmax(axis=0)) == relevant
    assert_allclose(pdist(X @ turn), pdist(X / X.std(axis=0)))


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("seed", range(6))
def test_a_query_past_the_short_tail_meets_no_cliff(sign, seed):
    X = sign * (np.random.default_rng(seed).lognormal(size=(25, 1)) - 3)
    mapping = asinh_inputs(X)
    steepest = mapping.slopes(np.linspace(-20, 20, 4001)[:, None]).max()
    assert steepest < 1.5 * mapping.slopes(X).max()


def test_the_slopes_of_the_way_back_inside_and_beyond_both_limits(rng):
    mapping, F = asinh_targets(rng.lognormal(0, 2, (300, 1))), np.linspace(-20, 20, 40)[:, None]
    assert_allclose(
        mapping.slopes(F), (mapping.back(F + 1e-5) - mapping.back(F - 1e-5)) / 2e-5, 1e-4
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_no_map_is_offered_for_a_heap_of_ties_at_either_end(sign, rng):
    assert asinh_targets(sign * rng.lognormal(size=(200, 1)) * (rng.random((200, 1)) < 0.6)) is None


@pytest.mark.parametrize("spread", [2, 5])
def test_positive_targets_over_many_decades_are_mapped_to_their_logarithm(spread, rng):
    Y = rng.lognormal(0, spread, (100, 1))
    assert np.ptp(asinh_targets(Y)(Y) - np.log(Y)) < 1e-3
