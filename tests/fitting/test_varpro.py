from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastrbf.basis.kernels import kernel_named
from fastrbf.fitting import varpro
from fastrbf.fitting.varpro import Approximation, Layout
from tests import reference


@pytest.mark.parametrize(("ridge", "dtype"), [(1e-3, np.float32), (1e-8, np.float64)])
def test_the_gradient_by_centres_and_widths(ridge, dtype, rng):
    Z, roots = rng.normal(size=(250, 3)), rng.uniform(0.5, 1, 250)
    targets, affine = rng.normal(size=(250, 2)), roots[:, None]
    problem = Approximation(
        np.stack([Z, -Z], axis=1),
        np.array([1.0, -1]),
        roots,
        affine,
        targets,
        kernel_named("matern52"),
        ridge,
        0,
    )

    def loss(vector):
        centers, logs = vector.reshape(2, 4, 3)
        nodes = [
            reference.basis(Z, c[None], w, "matern52") - reference.basis(-Z, c[None], w, "matern52")
            for c, w in zip(centers, np.exp(logs), strict=True)
        ]
        P = np.hstack([*nodes, np.ones((250, 1))]) * roots[:, None]
        weights = np.linalg.solve(P.T @ P + 250 * ridge * np.eye(5), P.T @ targets)
        return np.array(
            [np.square(targets - P @ weights).sum() / 250 + ridge * np.square(weights).sum()]
        )

    at = rng.normal(size=(2, 4, 3)) / 2
    assert problem.table(4).dtype == dtype
    assert_allclose(
        problem.gradient(Layout(*at), problem.table(4))[1].ravel(),
        reference.gradient(loss, at.reshape(1, -1))[0],
        atol=1e-8 + 10 * np.finfo(dtype).eps,
    )


@pytest.mark.parametrize("signs", [[1.0], [1.0, -1.0]])
def test_the_preconditioner_whitens_the_curvature_of_each_centre_and_width(signs, rng):
    Z, roots = rng.normal(size=(80, 2)), rng.uniform(0.5, 2, 80)
    images, targets = np.multiply.outer(signs, Z).swapaxes(0, 1), np.sin(Z[:, :1]) * roots[:, None]
    kernel = kernel_named("gaussian")
    problem = Approximation(images, np.array(signs), roots, roots[:, None], targets, kernel, 0, 0)
    place = np.array([rng.normal(size=(4, 2)), rng.uniform(-0.5, 0.5, (4, 2))])
    found = problem.gradient(Layout(*place), problem.table(4))[0]

    def design(place):
        return problem.design(problem.nodes(Layout(*place)), slice(None))

    steps = 1e-6 * np.eye(16).reshape(16, 2, 4, 2)
    J = np.hstack([(design(place + s) - design(place - s)) @ found.weights for s in steps]) / 2e-6
    J = (J - design(place) @ np.linalg.lstsq(design(place), J)[0]).reshape(80, 2, 4, 2)
    H = np.einsum("nkca,nmca->cakm", J, J) / 80 / found.error + varpro._DAMPING * np.eye(2)
    W = problem._whitening(found)
    assert_allclose(W.mT @ H @ W, np.broadcast_to(np.eye(2), H.shape), atol=1e-5)


def test_stiff_nodes_stop_where_the_pull_of_the_error_balances_their_stiffness(rng):
    Z, ones = rng.normal(size=(200, 1, 1)), np.ones(200)
    problem = Approximation(
        Z, ones[:1], ones, ones[:, None], np.sin(Z[:, 0]), kernel_named("gaussian"), 1e-9, 0.05
    )
    start = Layout(np.array([[0.5]]), np.zeros((1, 1)))
    found = problem.moved(start, 50, 0.0).layout
    pull = problem.gradient(found, problem.table(1))[1]
    assert np.abs(pull).max() > 0.01
    assert_allclose(pull, -0.1 * (np.array(found) - start), atol=1e-3)
    assert replace(problem, kernel=kernel_named("cubic"), ridge=1.0).table(1).dtype == float
