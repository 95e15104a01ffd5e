import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose
from scipy import linalg
from scipy.sparse.linalg import cg

from fastrbf import Toeplitz, solve_toeplitz
from fastrbf.toeplitz.matrix import UnitToeplitz
from fastrbf.toeplitz.refinement import peaks, refined
from tests.problems import fractional_noise, gaussian_column
from tests.reference import backward_error

METHODS = ["auto", "levinson", "banded", "superfast"]
COLUMNS = {
    "diagonal": lambda n: 3.0 * (np.arange(n) == 0),
    "gaussian": gaussian_column,
    "wide gaussian": lambda n: gaussian_column(n, 2.5),
    "second difference": lambda n: np.pad([2.0, -1.0], (0, n))[:n],
    "autoregressive": lambda n: 1e-7 * (-0.8) ** np.arange(n),
    "fractional": fractional_noise,
    "cauchy": lambda n: 1 / (1 + (np.arange(n) / 9) ** 2),
    "nugget": lambda n: gaussian_column(n, n / 5) + 1e-9 * (np.arange(n) == 0),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("n", [1, 2, 3, 18, 257, 2100])
def test_backward_error(method, name, n, rng):
    c, b = COLUMNS[name](n), rng.normal(size=(n, 3)) * [1, 1e-200, 1e200]
    assert backward_error(c, solve_toeplitz(c, b, method=method), b) <= 1e-13


@given(st.integers(1, 200), st.integers(0, 10**6), st.sampled_from(METHODS), st.integers(1, 40))
def test_any_autocovariance_matches_lapack(n, seed, method, sides):
    rng = np.random.default_rng(seed)
    taps = rng.normal(size=rng.integers(1, 60))
    c = np.pad(np.correlate(taps, taps, "full")[len(taps) - 1 :], (0, n))[:n]
    c[0] *= 1.01
    T, A, b = linalg.toeplitz(c), Toeplitz(c), rng.normal(size=(n, sides))
    assert_allclose(A.solve(b, method), np.linalg.solve(T, b), atol=1e-10 / c[0])
    assert_allclose(A @ b, T @ b, atol=1e-13 * c[0] * n)
    assert_allclose(A.toarray(), T)
    assert A.logdet() == pytest.approx(np.linalg.slogdet(T)[1], abs=1e-9)
    for p in 1, np.inf, "fro", 2:
        assert A.cond(p) == pytest.approx(np.linalg.cond(T, p), rel=1e-3 if p == 2 else 1e-10)


@pytest.mark.parametrize("name", ["gaussian", "fractional", "autoregressive"])
@pytest.mark.slow
def test_large_determinant_and_condition_number(name):
    A = Toeplitz(c := COLUMNS[name](3100))
    T = linalg.toeplitz(c)
    assert A.logdet() == pytest.approx(np.linalg.slogdet(T)[1])
    inverse = np.linalg.inv(T)
    for p in 1, "fro":
        assert A.cond(p) == pytest.approx(np.linalg.norm(T, p) * np.linalg.norm(inverse, p))


def test_the_papers_condition_numbers():
    assert Toeplitz(np.exp(-1.39 * np.arange(54.0) ** 2)).cond() == pytest.approx(2.9553, abs=5e-5)
    k = np.arange(-20, 21)
    terms = np.exp(-(k**2) / 0.72)
    limit = terms.sum() / ((-1.0) ** k * terms).sum()
    assert Toeplitz(gaussian_column(10**6)).cond() == pytest.approx(limit, rel=1e-13)
    assert Toeplitz(gaussian_column(10**4)).cond() == pytest.approx(2.9595, abs=5e-5)


@pytest.mark.parametrize("column", [gaussian_column, fractional_noise])
@pytest.mark.slow
def test_large_systems_in_linear_memory(column, rng, peak_bytes):
    c, x = column(70_001), rng.normal(size=70_001)
    b = linalg.matmul_toeplitz(c, x)
    assert_allclose(solve_toeplitz(c, b), x, atol=1e-10)
    assert peak_bytes(lambda: solve_toeplitz(c, b)) < 50 * b.nbytes


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("c", "order"),
    [
        ([1, 1 - 1e-15, 0.2, 0.5], "3"),
        (np.cos(0.3 * np.arange(50)), "[34]"),
        ([0.0, 1], "1"),
        ([-1.0], "1"),
        (np.ones(5), "2"),
        (np.append(fractional_noise(2500), 5.0), "2501"),
        (gaussian_column(200, 4), r"\d+"),
    ],
)
def test_not_positive_definite(method, c, order):
    with pytest.raises(LinAlgError, match=f"not positive definite.*order {order} "):
        solve_toeplitz(c, np.ones(len(c)), method=method)


@pytest.mark.parametrize("method", METHODS)
def test_near_singular_is_solved_and_singular_is_refused(method, rng):
    b = rng.normal(size=300)
    for c in (gaussian_column(300, spread) for spread in (2.4, 2.5)):
        assert backward_error(c, solve_toeplitz(c, b, method=method), b) <= 1e-13
    for spread in 2.9, 3.2:  # the condition number is exp(π² spread² / 2) / 2
        with pytest.raises(LinAlgError, match="numerically singular"):
            solve_toeplitz(gaussian_column(300, spread), b, method=method)


def test_a_wrong_factor_is_mended_or_refused(rng):
    """The routes are so good on these tests that the check behind the promise needs its own."""
    matrix, B = UnitToeplitz(c := fractional_noise(200)), rng.normal(size=(2, 200))
    rough = np.linalg.inv(linalg.toeplitz(c) + 0.05 * np.eye(200))
    assert backward_error(c, refined(matrix, lambda R: R @ rough, B, peaks(B)).T, B.T) <= 1e-14
    with pytest.raises(LinAlgError, match="stops at a backward error"):
        refined(matrix, lambda R: R * (np.arange(200) > 0), B, peaks(B))


def test_complex_zero_and_empty_sides_and_scipys_solvers(rng):
    A, b = Toeplitz(fractional_noise(100)), rng.normal(size=100) + 1j * rng.normal(size=100)
    assert_allclose(A @ A.solve(b), b)
    assert_allclose(A.T @ b, A @ b)
    assert not A.solve(np.zeros(100)).any()
    assert A.solve(np.zeros((100, 0))).shape == (100, 0)
    assert_allclose(cg(A, b.real, rtol=1e-12)[0], A.solve(b.real), atol=1e-9)


def test_errors():
    for call, message in [
        (lambda: Toeplitz([]), "`c`"),
        (lambda: Toeplitz(([2, 1], [2, 0])), "scipy.linalg.solve_toeplitz"),
        (lambda: Toeplitz([2j, 1]), "scipy.linalg.solve_toeplitz"),
        (lambda: Toeplitz(np.eye(2)), "`c`"),
        (lambda: solve_toeplitz(np.ones((2, 1)), np.ones((3, 1, 1))), "batches"),
        (lambda: solve_toeplitz([2, 1], [1, 2, 3]), "`b`"),
        (lambda: solve_toeplitz([2, 1], [1, 2], method="lu"), "`method`"),
        (lambda: Toeplitz([2, 1]).cond(3), "`p`"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
