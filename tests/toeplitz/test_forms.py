"""SciPy's forms: pairs, Hermitian matrices and batches."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg

from fastrbf import Toeplitz, solve_toeplitz


def hermitian(n, rng, nugget=0.01):
    """The autocovariance of a complex moving average."""
    taps = rng.normal(size=40) + 1j * rng.normal(size=40)
    c = np.pad(np.correlate(taps, taps, "full")[39:], (0, n))[:n]
    c[0] = c[0].real * (1 + nugget)
    return c


@pytest.mark.parametrize("n", [1, 2, 5, 300, 700])
def test_a_hermitian_matrix(n, rng):
    c, b = hermitian(n, rng), rng.normal(size=(n, 2)) + 1j * rng.normal(size=(n, 2))
    T, A = linalg.toeplitz(c), Toeplitz(c)
    for method in "auto", "levinson", "banded", "superfast":
        assert_allclose(A.solve(b, method), np.linalg.solve(T, b), atol=1e-11)
    assert_allclose(solve_toeplitz((c, c.conj()), b.real), np.linalg.solve(T, b.real), atol=1e-11)
    for ours, dense in (A, T), (A.T, T.T), (A.H, T):
        assert_allclose(ours @ b, dense @ b, atol=1e-10)
    assert A.logdet() == pytest.approx(np.log(np.linalg.eigvalsh(T)).sum())
    for p in 1, "fro", 2:
        assert A.cond(p) == pytest.approx(np.linalg.cond(T, p), rel=1e-3 if p == 2 else 1e-9)


def test_a_pair_ignores_the_rows_first_entry():
    c, b = np.array([3.0, 1, 0.5]), np.arange(3)
    assert_array_equal(solve_toeplitz((c, [np.nan, 1, 0.5]), b, False), solve_toeplitz(c, b))
    assert_allclose(solve_toeplitz((3, 1), [4, 4]), [1, 1])


@pytest.mark.parametrize("pair", [False, True])
@pytest.mark.parametrize(
    ("c_batch", "b_shape"),
    [((3,), (6,)), ((3,), (6, 2)), ((), (4, 6, 1)), ((2,), (2, 6, 3)), ((2, 1), (3, 6, 2))],
)
def test_batches_broadcast_as_in_scipy(c_batch, b_shape, pair, rng):
    c, b = rng.uniform(0.1, 0.9, (*c_batch, 1)) ** np.arange(6), rng.normal(size=b_shape)
    given = (c, c) if pair else c
    assert_allclose(solve_toeplitz(given, b), linalg.solve_toeplitz(given, b), strict=True)
