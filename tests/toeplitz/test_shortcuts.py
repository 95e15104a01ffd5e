"""Small systems are solved in one call, and long well-conditioned ones by conjugate gradients."""

import numpy as np
import pytest
from numpy.linalg import LinAlgError
from scipy.linalg import matmul_toeplitz

from fastrbf import Toeplitz, solve_toeplitz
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


@pytest.mark.parametrize("n", [40, 5000, 65_536])
@pytest.mark.parametrize("power", [-1.1, -0.5])
def test_no_factorisation_is_made(n, power, rng, monkeypatch):
    monkeypatch.setattr(Toeplitz, "_factorize", None)
    c, b = (1.0 + np.arange(n)) ** power, rng.normal(size=n)
    assert (
        np.abs(matmul_toeplitz(c, solve_toeplitz(c, b)) - b).max()
        < 1e-13 * np.abs(c).sum() * np.abs(b).max()
    )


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
