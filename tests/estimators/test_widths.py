import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastrbf.basis.kernels import kernel_named
from fastrbf.data.sample import covering, merged
from fastrbf.gp import Likelihood
from tests import reference


@pytest.mark.parametrize("kernel", ["gaussian", "matern52", "inverse_quadratic"])
def test_the_likelihoods_gradient(kernel, rng):
    X = np.repeat(rng.normal(size=(30, 3)), rng.integers(1, 3, 30), axis=0)
    n = len(X)
    sample = merged(X, rng.normal(size=(n, 2)), rng.uniform(1, 2, n), np.arange(n), X, np.ones(n))[
        0
    ]
    likelihood = Likelihood(sample, kernel_named(kernel), np.eye(3)[[0, 1, 0, 2]])
    at = np.array([0.2, -0.3, -1.0])
    expected = reference.gradient(lambda p: np.array([likelihood.at(p[0]).loss]), at[None])
    assert_allclose(likelihood.at(at).derivatives()[0], expected[0], rtol=1e-6)


def test_the_pool_reaches_a_small_remote_cluster(rng):
    X = np.vstack([rng.normal(size=(5000, 2)), 30 + rng.normal(size=(5, 2))])
    pool = covering(X, np.ones(2), 50, rng)
    assert len(set(pool)) == 50 and pool.max() >= 5000
