"""The compiled algebra of small covariances, and LAPACK's of large ones, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastrbf.gp import dense


def covariance(n, rng):
    """With NaN below the diagonal of the kernel's part, which must never be read."""
    B, T, noise = rng.normal(size=(n, n)) / n**0.5, rng.normal(size=(3, n)), rng.uniform(1, 2, n)
    return np.where(np.tri(n, k=-1), np.nan, B @ B.T), T, noise, B @ B.T + T.T @ T


@pytest.mark.parametrize("n", [1, 2, 3, 5, 31, 33, 70, 201, 640])
@pytest.mark.parametrize("outputs", [1, 3, 12])
def test_the_factor_the_weights_the_inverse_and_the_sensitivity(n, outputs, rng):
    (K, T, noise, signal), Y = covariance(n, rng), rng.normal(size=(outputs, n))
    with_jitter = noise + 0.1 * signal.diagonal()
    C = signal + np.diag(with_jitter)

    logdet, A, grown = dense.factorized(K, T, noise, 0.1, Y)
    assert_allclose(grown, with_jitter)
    assert_allclose(grown - noise, 0.1 * signal.diagonal())
    assert logdet == pytest.approx(np.linalg.slogdet(C)[1])
    assert_allclose(np.triu(K), np.linalg.cholesky(C).T, atol=1e-12)
    assert_allclose(A @ C, Y, atol=1e-10)
    M = dense.inverse_root(K)
    assert_allclose(M, np.linalg.inv(np.linalg.cholesky(C)), atol=1e-12)
    expected = outputs * np.linalg.inv(C) - A.T @ A / 0.7
    assert_allclose(np.tril(dense.sensitivity(M, A, 0.7)), np.tril(expected), atol=1e-11)


@pytest.mark.parametrize("n", [1, 6, 70, 640])
def test_an_indefinite_matrix_has_no_determinant(n, rng):
    K, T, noise, _ = covariance(n, rng)
    noise[-1] = -100.0
    assert dense.factorized(K, T, noise, 0.0, np.ones((1, n)))[0] == np.inf
