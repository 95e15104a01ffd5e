from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import pdist

from fastrbf.basis.kernels import kernel_named
from fastrbf.data.sample import Sample, covering, merged
from fastrbf.fitting.frames import plain_frame
from fastrbf.fitting.hypotheses import Hypothesis, Targets
from fastrbf.fitting.moving import Approximation, Layout
from fastrbf.gp import Geometry, Likelihood
from tests import reference


def hypothesis(kernel, known_noise, rng, **changes):
    X = np.repeat(rng.lognormal(size=(30, 3)), rng.integers(1, 3, 30), axis=0)
    n = len(X)
    sample = merged(X, rng.normal(size=(n, 2)), rng.uniform(1, 2, n), np.arange(n), X, np.ones(n))[
        0
    ]
    frame = plain_frame(sample.X, np.ones(3), changes.pop("labels", np.arange(3)), True, True)
    frame, targets = replace(frame, **changes), Targets.of(sample, None, known_noise)
    parameters = frame.split(rng.normal(size=len(frame.bounds())) / 2)
    return Hypothesis(frame, targets, kernel_named(kernel), parameters, (-9, 9))


BENT = {"bent": np.array([0, 2]), "anchors": np.array([-1.0, 0.5])}
FRAMES = {
    "tied": {"labels": np.array([0, 1, 0])},
    "bent": BENT,
    "sheared": {"pairs": np.array([[0, 1], [0, 2], [2, 1]])},
    "no trend": BENT | {"has_trend": False},
}


@pytest.mark.parametrize("kernel", ["gaussian", "matern52", "inverse_quadratic"])
@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("known_noise", [None, np.full(2, 0.7)])
def test_the_likelihoods_gradient(kernel, frame, known_noise, rng):
    found, blocks = (
        hypothesis(kernel, known_noise, rng, **FRAMES[frame]),
        np.split(np.arange(30), [12]),
    )
    at = found.parameters.vector()
    expected = reference.gradient(
        lambda p: np.array([found.evaluated(blocks, p[0]).loss]), at[None]
    )
    assert_allclose(found.evaluated(blocks, at).derivatives()[0], expected[0], rtol=1e-5, atol=1e-6)


def test_the_likelihood_and_its_errors_are_the_normal_distributions(rng):
    Z, T, Y = rng.normal(size=(3, 20, 2))
    geometry = Geometry(Z, np.empty(0, np.intp), np.empty((0, 20)), T, np.empty((0, 20)))
    sample = Sample(Z, Y, weights := rng.uniform(1, 2, 20), 0 * Y, np.zeros(20, int), np.arange(20))
    found = Likelihood(kernel_named("matern32"), geometry, sample, [20], 0.1, 1.0, 0.3)
    C = reference.basis(Z, Z, 1.0, "matern32") + T @ T.T + 1 + np.diag(0.1 / weights)
    expected = -stats.multivariate_normal(cov=3 * C).logpdf(Y.T).sum() - 20 * np.log(2 * np.pi)
    assert found.loss == pytest.approx(expected)
    errors, variances = found.blocks[0].errors(np.array([3, 11]))
    for i in range(20):
        rest = np.setdiff1d(np.arange(20), [3, 11, i])
        pulls = np.linalg.solve(C[np.ix_(rest, rest)], C[rest, i])
        assert_allclose(
            [*errors[i], variances[i]], [*(Y[i] - pulls @ Y[rest]), C[i, i] - pulls @ C[rest, i]]
        )


@pytest.mark.parametrize("changes", [BENT, FRAMES["sheared"], BENT | FRAMES["sheared"]])
def test_a_settled_frame_keeps_its_distances(changes, rng):
    found = hypothesis("gaussian", None, rng, **changes)
    input_map, spread = found.frame.settled(found.parameters)
    Z, X = found.frame.geometry(found.parameters, slice(None)).Z, found.targets.sample.X
    assert_allclose(pdist(input_map(X) / spread), pdist(Z))
    assert_allclose(input_map.back(input_map(X)), X)


def test_the_gradient_by_centres_and_widths(rng):
    Z, roots = rng.normal(size=(50, 3)), rng.uniform(0.5, 1, 50)
    targets, affine = rng.normal(size=(50, 2)), roots[:, None]
    problem = Approximation(
        np.array([Z, -Z]),
        np.array([1.0, -1]),
        roots,
        affine,
        targets,
        kernel_named("matern52"),
        1e-3,
        0,
    )

    def loss(vector):
        centers, logs = vector.reshape(2, 4, 3)
        nodes = [
            reference.basis(Z, c[None], w, "matern52") - reference.basis(-Z, c[None], w, "matern52")
            for c, w in zip(centers, np.exp(logs), strict=True)
        ]
        P = np.hstack([*nodes, np.ones((50, 1))]) * roots[:, None]
        weights = np.linalg.solve(P.T @ P + 50e-3 * np.eye(5), P.T @ targets)
        return np.array(
            [np.square(targets - P @ weights).sum() / 50 + 1e-3 * np.square(weights).sum()]
        )

    at = rng.normal(size=(2, 4, 3)) / 2
    assert_allclose(
        problem.gradient(Layout(*at))[1].ravel(),
        reference.gradient(loss, at.reshape(1, -1))[0],
        atol=1e-8,
    )


def test_the_pool_reaches_a_small_remote_cluster(rng):
    X = np.vstack([rng.normal(size=(5000, 2)), 30 + rng.normal(size=(5, 2))])
    pool = covering(X, np.ones(2), 50, rng)
    assert len(set(pool)) == 50 and pool.max() >= 5000
