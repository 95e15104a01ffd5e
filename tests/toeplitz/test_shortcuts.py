"""Small systems are solved in one call, and long well-conditioned ones by conjugate gradients."""

import numpy as np
import pytest
from numpy.linalg import LinAlgError
from scipy.linalg import matmul_toeplitz

from fastrbf import Toeplitz, solve_toeplitz
from fastrbf.toeplitz.circulant import by_gradients
from fastrbf.toeplitz.fourier import FourStep
from fastrbf.toeplitz.matrix import UnitToeplitz
from tests import reference

COLUMNS = {
    "power": lambda k: (1 + k) ** -1.1,
    "slow power": lambda k: 7e30 * (1 + k) ** -0.2,
    "exponential": lambda k: 0.9**k * np.cos(k),
    "sinc": lambda k: np.sinc(k / 2) + 1e-9 * (k == 0),
}


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("n", [1, 2, 9, 32, 600, 3001])
def test_the_promise_holds(column, n, rng):
    c, b = COLUMNS[column](np.arange(float(n))), rng.normal(size=n)
    assert reference.backward_error(c, solve_toeplitz(c, b), b) <= 1e-13


EASY = {
    "power": COLUMNS["power"],
    "root": lambda k: (1 + k) ** -0.5,
    "long memory": lambda k: 0.98**k,
    "rational": lambda k: 1 / (1 + (k / 20) ** 2) + 0.02 * (k == 0),
}


@pytest.mark.parametrize("n", [40, 5000, 65_536])
@pytest.mark.parametrize("column", EASY)
def test_no_factorisation_is_made(n, column, rng, monkeypatch):
    monkeypatch.setattr(Toeplitz, "_factorize", None)
    c, b = EASY[column](np.arange(float(n))), rng.normal(size=n)
    x = solve_toeplitz(c, b)
    assert np.abs(matmul_toeplitz(c, x) - b).max() < 1e-13 * 2 * c.sum() * np.abs(x).max()


def test_an_iteration_that_would_be_too_slow_is_given_up_early(rng, monkeypatch):
    lags, calls, convolved = np.arange(65_536.0), [], FourStep.convolved
    monkeypatch.setattr(FourStep, "convolved", lambda *a: calls.append(1) or convolved(*a))
    c = np.sinc(lags / 4) * np.cos(lags) * (1 - lags / len(lags)) + 1e-3 * (lags == 0)
    assert by_gradients(UnitToeplitz(c), rng.normal(size=len(c))) is None
    assert 0 < len(calls) <= 20


@pytest.mark.parametrize("n", [40, 5000])
def test_bad_systems_are_refused_as_ever(n):
    c, b = COLUMNS["power"](np.arange(float(n))), np.ones(n)
    for bad in -c, np.append(c[:-1], 3.0):
        with pytest.raises(LinAlgError, match="not positive definite"):
            solve_toeplitz(bad, b)
    for place, name in (c, "`c`"), (b, "`b`"):
        before, place[7] = place[7], np.nan
        with pytest.raises(ValueError, match=name):
            solve_toeplitz(c, b)
        place[7] = before
    assert not solve_toeplitz(c, 0 * b).any()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n", [3000, 4096, 65_536])
@pytest.mark.parametrize("constant", [0.001, 0.01])
def test_a_matrix_with_two_eigenvalues_leaves_no_new_direction(n, constant):
    spike = np.eye(1, n)[0]
    for b in spike, np.ones(n):
        expected = b - constant * b.sum() / (1 + n * constant)
        assert np.abs(solve_toeplitz(spike + constant, b) - expected).max() < 1e-10


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("n", [40, 5000])
def test_a_solution_beyond_the_range_of_doubles_is_refused(n, rng):
    c, b = COLUMNS["power"](np.arange(float(n))), rng.normal(size=n)
    for matrix, right in (1e-200, 1e160), (1e200, 1e-300), (1e-250, 1e90):
        with pytest.raises(LinAlgError, match="beyond the range"):
            solve_toeplitz(matrix * c, right * b)
    found = solve_toeplitz(1e-200 * c, 1e-250 * np.column_stack([b, 0 * b]))
    assert np.allclose(1e50 * found, np.column_stack([solve_toeplitz(c, b), 0 * b]), atol=1e-12)
