import numpy as np
from numpy.testing import assert_allclose

from fastrbf.basis.kernels import kernel_named
from fastrbf.fitting.varpro import Approximation, Layout
from tests import reference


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
