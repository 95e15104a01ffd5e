from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastrbf.data.neighbors import covering, nearest, neighborhoods
from fastrbf.data.sample import Sample
from fastrbf.gp import iterative, posterior
from fastrbf.gp.covariance import own_covariance
from fastrbf.gp.posterior import exact_posterior, power, streamed_posterior
from fastrbf.gp.process import Observations
from fastrbf.gp.summary import Summarizer
from fastrbf.gp.system import System
from fastrbf.priors.symmetry import Symmetry
from tests import reference
from tests.gp.oracle import Dense, process_of, random_sample


def in_two_blocks(sample):
    halves = [sample.take(points) for points in np.array_split(np.arange(len(sample)), 2)]
    return lambda leaf, merge: merge(*map(leaf, halves))


@pytest.mark.parametrize("symmetry", [None, "odd", "even"])
@pytest.mark.parametrize(("kernel", "trend"), [("matern52", 0.4), ("gaussian", 0), (None, 0.4)])
def test_the_exact_posterior_is_the_dense_formula_and_real_refits(symmetry, kernel, trend, rng):
    sample, Q = random_sample(rng), rng.normal(size=(20, 2))
    process = process_of(sample, kernel, symmetry, trend)
    found, dense = exact_posterior(process, sample, np.arange(14), rng), Dense(process, sample)
    assert_allclose(found.mean(Q), dense.mean(Q), atol=1e-9)
    assert_allclose(found.held_out.errors, dense.refit_errors(), atol=1e-9)
    residuals = sample.values.Y - dense.mean(sample.X[sample.values.point])
    assert_allclose(found.held_out.errors * found.held_out.eta[:, None], residuals, atol=1e-9)


@pytest.mark.parametrize("symmetry", [None, "odd"])
def test_with_slopes(symmetry, rng):
    sample, Q = random_sample(rng, repeats=0, slopes=10), rng.uniform(-1, 1, (20, 2))
    process = process_of(sample, "gaussian", symmetry)
    found, dense = exact_posterior(process, sample, np.arange(14), rng), Dense(process, sample)
    assert_allclose(found.held_out.errors, dense.refit_errors(), atol=1e-5)
    assert_allclose(found.mean(Q), dense.mean(Q), atol=0.01)


@pytest.mark.parametrize("symmetry", [None, "odd", "even"])
def test_a_system_and_a_stream_through_every_point_give_the_dense_mean(symmetry, rng):
    sample, Q = random_sample(rng), rng.uniform(-1, 1, (20, 2))
    process = process_of(sample, symmetry=symmetry)
    expected, space = Dense(process, sample).mean(Q), process.space
    system = System(process, Observations.of(sample, space))
    assert_allclose(system.mean(Observations.at(Q, space)), expected, atol=1e-9)
    source = in_two_blocks(sample)
    streamed = streamed_posterior(process, sample.X, source, sample, 1.0, np.arange(14))
    assert_allclose(streamed.mean(Q), expected, atol=1e-7)


@pytest.mark.parametrize("noise", [0.1, 1e-9], ids=["by the Gram matrix", "by QR"])
@pytest.mark.parametrize(("slopes", "repeats"), [(0, 3), (10, 0)])
def test_the_streamed_posterior_is_the_process_projected_on_its_centres(
    slopes, repeats, noise, rng
):
    sample, Q = random_sample(rng, 30, repeats, slopes), rng.uniform(-1, 1, (20, 2))
    process = replace(process_of(sample), noise=noise, slope_noise=3 * noise)
    centers, dense, space = sample.X[::4], Dense(process, sample), process.space
    found = streamed_posterior(process, centers, in_two_blocks(sample), sample, 1.0, np.arange(30))

    root = np.linalg.cholesky(reference.basis(centers, centers, process.spread, "matern52"))

    def features(Z):  # whose weights are independent and standard normal
        trend = np.sqrt(process.trend / 2) * (Z - space.middle) / space.scales
        nodes = np.linalg.solve(root, reference.basis(centers, Z, process.spread, "matern52"))
        return np.column_stack([np.full(len(Z), np.sqrt(1 + process.trend)), trend, nodes.T])

    def fitted(rows):
        roots = dense.noise[rows, None] ** -0.5
        design = np.vstack([A[rows] * roots, np.eye(11)])
        return np.linalg.lstsq(design, np.vstack([dense.Y[rows] * roots, np.zeros((11, 2))]))[0]

    A, each = dense.mix @ features(dense.points), np.arange(len(dense.Y))
    assert_allclose(found.mean(Q), space.level + features(Q) @ fitted(each), atol=1e-4)
    for i, point in enumerate(dense.point):
        refit = fitted((each != i) & (dense.owners != point))
        assert_allclose(found.held_out.errors[i], dense.Y[i] - A[i] @ refit, atol=1e-4)


def test_the_power_function(rng):
    sample, Q = random_sample(rng), rng.normal(size=(20, 2))
    process = process_of(sample)
    K, k = (reference.basis(sample.X, Z, process.spread, "matern52") for Z in (sample.X, Q))
    assert power(process, sample.X, Q) == pytest.approx(
        1 - np.trace(k.T @ np.linalg.solve(K, k)) / 20
    )


def test_inducing_points_reach_a_small_remote_cluster(rng):
    X = np.vstack([rng.normal(size=(5000, 2)), 30 + rng.normal(size=(5, 2))])
    pool = covering(X, np.ones(2), 50, rng)
    assert len(set(pool)) == 50 and pool.max() >= 5000


def test_the_first_inducing_points_are_a_covering_too(rng):
    X = np.sort(rng.uniform(0, 1, (3000, 1)), axis=0)
    drawn = covering(X, np.ones(1), 1000, rng)
    assert len(set(drawn)) == 1000
    assert np.diff(np.sort(X[drawn[:100], 0]), prepend=0, append=1).max() < 0.04


def test_neighbours(rng):
    X, scale = rng.normal(size=(200, 2)) * [9, 1], np.array([0.5, 2])
    distances = np.linalg.norm((X[:7, None] - X) * scale, axis=2)
    assert (nearest(X, X[:7], scale, 3) == np.sort(distances.argsort()[:, :3])).all()
    groups = neighborhoods(X, 70)
    assert sorted(np.concatenate(groups)) == list(range(200)) and max(map(len, groups)) <= 70
    assert X[groups[0], 0].max() < X[groups[-1], 0].min()


@pytest.mark.parametrize("symmetry", [None, "odd"])
@pytest.mark.parametrize(("most", "least", "passes"), [(12, 2, 14), (1, 3, 3)])
@pytest.mark.parametrize("heaviest", [1, 1e9])
def test_passes_come_far_nearer_to_the_summarys_mean_than_its_noise_or_give_way_to_it(
    most, least, passes, heaviest, symmetry, monkeypatch, rng
):
    X, weights = rng.uniform(-1, 1, (8000, 2)), rng.uniform(0.5, 2, 8000)
    truth = np.sin(3 * X) * [1, 1e4]
    Y = truth + [0.2, 3e3] * rng.normal(size=X.shape) / np.sqrt(weights)[:, None]
    weights[-1] *= heaviest
    rows, calls = Sample.of(X, Y, weights, np.arange(8000)), []
    process, few = (
        replace(process_of(rows, symmetry=symmetry), noise=0.05),
        rows.take(np.arange(800)),
    )

    def source(leaf, merge):
        calls.append(leaf)
        return in_two_blocks(rows)(leaf, merge)

    direct = streamed_posterior(process, X[:60], source, few, 1.0, np.arange(9)).mean(X)
    monkeypatch.setattr(posterior, "_PASSES_COST", 10)
    monkeypatch.setattr(iterative, "_MOST_PASSES", most)
    found = streamed_posterior(process, X[:60], source, few, 0.1, np.arange(9)).mean(X)
    assert least <= len(calls) - 1 <= passes
    # The passes stop at 0.2 of the expected error, and one draw of the noise may give less.
    assert ((found - direct).std(axis=0) < 0.25 * (direct - truth).std(axis=0)).all()


@pytest.mark.parametrize("heavy", [1e4, 1e7, 1e12])
@pytest.mark.parametrize("seed", range(4))
def test_rounding_never_blows_up_a_heavy_rows_streamed_held_out_error(heavy, seed):
    rng = np.random.default_rng(seed)
    X, weights = rng.uniform(-1, 1, (2000, 2)), np.append(heavy, np.ones(1999))
    rows = Sample.of(X, X[:, :1] + 0.05 * rng.normal(size=(2000, 1)), weights, np.arange(2000))
    process = replace(process_of(rows, "gaussian"), spread=np.ones(2), noise=0.005)
    found = streamed_posterior(process, X[:300], in_two_blocks(rows), rows, 1.0, np.arange(1))
    assert abs(found.held_out.errors.item()) < 0.5


def test_gradients_are_conjugate_and_every_output_is_solved(monkeypatch, rng):
    """With no preconditioning, k terms take k steps. The first output starts at its solution."""
    X = rng.uniform(-1, 1, (300, 2))
    rows = Sample.of(X, rng.normal(size=(300, 2)), np.ones(300), np.arange(300))
    nodes = posterior.plain_nodes(process_of(rows), X[:2])
    P, penalty = nodes.at(X)(slice(None)), np.eye(5)
    problem = Summarizer(nodes, nodes.combine(np.zeros((2, 5))), np.ones(2), 1.0, 1.0)
    expected = np.linalg.solve(P @ P.T + penalty, P @ rows.Y)
    monkeypatch.setattr(iterative, "_MOST_PASSES", 5)
    monkeypatch.setattr(iterative, "_UNSOLVED", 1e-12)
    source, start = in_two_blocks(rows), expected * [1, 0]
    found = iterative.conjugate_gradients(problem, start, penalty, 2 * np.eye(5), source)
    assert_allclose(found, expected, atol=1e-6)


def test_the_covariance_is_averaged_over_a_symmetry_that_its_widths_lack(rng):
    X, swap = (
        rng.uniform(-1, 1, (300, 2)),
        Symmetry(np.array([[[0.0, 1], [1, 0]]]), np.ones(1), np.zeros(2)),
    )
    rows = Sample.of(X, X, np.ones(300), np.arange(300))
    process = process_of(rows)
    found = own_covariance(
        process.kernel, process.spread, Observations.of(rows, process.space), swap
    )
    images = X, X[:, ::-1]
    expected = sum(
        reference.basis(A, B, process.spread, "matern52") for A in images for B in images
    )
    assert_allclose(np.triu(found), np.triu(expected) / 2, atol=1e-12)


def test_exact_rows_on_a_mirror_of_sign_minus_one_need_no_more_jitter(rng):
    X = rng.uniform(-1, 1, (60, 2))
    X[:20, 1] = X[:20, 0]
    sample = Sample.of(X, X[:, :1] - X[:, 1:], np.ones(60), np.arange(60))
    process = process_of(sample)
    space = replace(process.space, symmetry=Symmetry.swap(2, 0, 1, sign=-1), has_constant=False)
    process = replace(process, space=space, spread=np.ones(2), trend=0.0, noise=0.0)
    assert np.isfinite(System(process, Observations.at(X, space)).logdet)
