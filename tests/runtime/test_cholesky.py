import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastrbf._runtime import lapack


@pytest.mark.parametrize("n", [50, 768, 900])
def test_panels_give_lapacks_factor(n, rng, monkeypatch):
    monkeypatch.setattr(lapack, "_ONE_CALL", 100)
    B = rng.normal(size=(n, n + 9))
    A = np.asfortranarray(B @ B.T)
    expected, indefinite = np.linalg.cholesky(A), A.copy("F")
    assert lapack.factorize(A.T)
    assert_allclose(np.tril(A), expected, atol=1e-9)
    indefinite[-1, -1] = 0
    assert not lapack.factorize(indefinite.T)
