"""The denoising and the error bars, against dense algebra and real refits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastrbf import RBFRegressor
from fastrbf.basis.kernels import kernel_named
from fastrbf.data.sample import merged
from fastrbf.gp import confined_weights, denoised_rows
from fastrbf.network.nodes import PlainNodes
from fastrbf.priors.boundary import Boundary
from fastrbf.priors.symmetry import as_symmetry
from tests import reference


def process_mean(covariance, X, y, noise, at):
    return covariance(at, X) @ np.linalg.solve(covariance(X, X) + np.diag(noise), y)


@pytest.mark.parametrize("sign", [None, -1, 1])
@pytest.mark.parametrize("known", [False, True])
def test_denoised_rows_are_the_processs_mean_and_real_refits(sign, known, rng):
    X = rng.uniform(-1, 1, (25, 2))[np.r_[:25, 3, 3, 9]]  # with repeated points
    Y, weights, spread = rng.normal(size=(28, 2)), rng.uniform(0.3, 1, 28), np.array([0.5, 0.9])
    sample, seen, *_ = merged(
        X, Y, np.minimum(weights, np.sort(weights)[14]), np.arange(28), X, np.ones(28)
    )
    group = as_symmetry({None: None, -1: "odd", 1: "even"}[sign], 2)
    boundary = Boundary(
        np.array([[1.0, 1], [-1, -1]]), np.array([[0.5, 2], [0.5, 2]]) * [[1], [sign or 1]]
    )
    nodes = PlainNodes(np.empty((0, 3)), np.zeros(2), sample.X, spread, kernel_named("matern52"))
    found = denoised_rows(sample, seen, nodes, group, boundary if known else None, 0.1)

    def covariance(A, B):
        images = (reference.basis(s * A, B, spread, "matern52") for s in (1, -1))
        return next(images) + (sign or 0) * next(images)

    X, level = sample.X[seen.point], sample.level * (sign != -1)
    rows = np.vstack([X, boundary.points[: 2 * known]])
    targets = np.vstack([seen.Y, boundary.values[: 2 * known]]) - level
    noise = 0.1 / np.append(seen.weights, [100 / group.order] * 2 * known)
    assert_allclose(found.network(X), found.mean, atol=1e-9)
    assert_allclose(
        found.mean, level + process_mean(covariance, rows, targets, noise, X), atol=1e-9
    )
    for i in range(len(X)):
        rest = np.arange(len(rows)) != i
        refit = process_mean(covariance, rows[rest], targets[rest], noise[rest], X[[i]])[0]
        assert_allclose(found.errors[i], targets[i] - refit, atol=1e-8)


@pytest.mark.parametrize("by_gram", [False, True])
def test_a_confined_process_is_a_ridge_regression(by_gram, rng):
    A, Y, penalty = (
        rng.normal(size=(60, 8)),
        rng.normal(size=(60, 2)),
        np.triu(rng.normal(size=(8, 8))),
    )
    R, normal = np.linalg.qr(np.hstack([A, Y]), mode="r"), A.T @ A + penalty.T @ penalty
    gram = np.triu(A.T @ A) if by_gram else None
    weights, freedom = confined_weights(R[:, :8], R[:, 8:], np.asfortranarray(penalty), gram)
    assert_allclose(weights, np.linalg.solve(normal, A.T @ Y), atol=1e-12)
    assert freedom == pytest.approx(np.trace(np.linalg.solve(normal, A.T @ A)), abs=0.2)


def test_error_bars_are_those_of_bayesian_regression_scaled_to_real_refits(rng):
    X, Q = rng.uniform(-1, 1, (2, 80, 2))
    y = np.sin(3 * X[:, 0]) + 0.1 * rng.normal(size=80)
    model = RBFRegressor(
        spread=0.6, alpha=0, regularization=0, n_terms=12, fit_intercept=False
    ).fit(X, y)
    bars, centers = model.model_.error_bars, model.centers_
    P, prior = (
        reference.basis(X, centers, 0.6),
        bars.noise * reference.basis(centers, centers, 0.6),
    )

    def variance(at, P, anchors):
        p, k = reference.basis(at, centers, 0.6), reference.basis(at, anchors, 0.6)
        leverage = np.sum(p * np.linalg.solve(P.T @ P + prior, p.T).T, axis=1)
        novelty = 1 - np.sum(
            k * np.linalg.solve(reference.basis(anchors, anchors, 0.6), k.T).T, axis=1
        )
        return bars.noise * (1 + leverage) + novelty, novelty

    shape, novelty = variance(1.5 * Q, P, bars.anchors)
    beyond = np.maximum(novelty - bars.usual_novelty, 0) / (1 - bars.usual_novelty)
    expected = np.sqrt(bars.scale * shape + bars.far * beyond**2) * bars.unit
    assert_allclose(model.predict(1.5 * Q, return_std=True)[1], expected, rtol=1e-5)
    covered = []
    for i, rest in enumerate(~np.eye(80, dtype=bool)):
        error = y[i] - P[i] @ np.linalg.lstsq(P[rest], y[rest])[0]
        shape = variance(X[[i]], P[rest], bars.anchors[(bars.anchors != X[i]).any(axis=1)])[0]
        covered.append(abs(error) * (1 + 12 / 80) <= 1.96 * np.sqrt(bars.scale * shape) * bars.unit)
    assert 0.92 <= np.mean(covered) <= 0.975
