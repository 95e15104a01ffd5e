import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastrbf import RBFRegressor
from fastrbf.network.moments import residual_moments


@pytest.mark.parametrize(
    "priors",
    [
        {},
        {"symmetry": "odd"},
        {"boundary": ([[1.0, 0.3], [-1, 0]], [0.5, 0]), "boundary_method": "geometric"},
    ],
)
def test_the_moments_are_the_dense_designs(priors, rng):
    X = rng.uniform(-1, 1, (4500, 2))
    model = RBFRegressor(spread=0.3, linear=True, n_terms=45, **priors).fit(
        X[:200], np.sin(3 * X[:200, 0])
    )
    columns = model.model_.terms.at(X)
    P, Y, weights = columns(slice(None)), rng.normal(size=(4500, 2)), rng.uniform(0, 2, 4500)
    theta = rng.normal(size=(len(P), 2))
    residuals, moments = residual_moments(columns, theta, Y, weights)
    assert_allclose(residuals, Y - P.T @ theta, atol=1e-11)
    assert_allclose(moments, P * weights @ (Y - P.T @ theta), atol=1e-8)
