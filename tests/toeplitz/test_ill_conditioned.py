"""Matrices on which the fast recursions lose many digits."""

import math

import mpmath
import numpy as np
import pytest
from numpy.linalg import LinAlgError
from scipy import linalg

from fastrbf import Toeplitz, solve_toeplitz
from fastrbf.toeplitz import extended
from tests.reference import backward_error


def with_nugget(column, n, nugget):
    c = column(np.arange(n))
    c[0] += nugget
    return c


def wide(k):
    return np.exp(-0.5 * (k / 100) ** 2)


def sinc(k):
    return np.sinc(k / 2)


def turning(k):
    return sinc(k) * np.exp(0.7j * k)


def exact(c):
    """The log-determinant and the inverse, in 50 digits."""
    with mpmath.workdps(50):
        T = mpmath.matrix(linalg.toeplitz(c).tolist())
        return float(mpmath.log(mpmath.det(T)).real), np.array((T**-1).tolist(), c.dtype)


@pytest.mark.parametrize("column", [wide, sinc, turning])
@pytest.mark.parametrize("scale", [1, 3e-7])
@pytest.mark.slow
def test_logdet_and_cond_are_right_to_many_digits(column, scale):
    c = scale * with_nugget(column, 27, 1e-13)
    (logdet, inverse), A, T = exact(c), Toeplitz(c), linalg.toeplitz(c)
    assert A.logdet() == pytest.approx(logdet, abs=1e-10)
    for p in 1, "fro", 2:
        expected = np.linalg.norm(T, p) * np.linalg.norm(inverse, p)
        assert A.cond(p) == pytest.approx(expected, rel=1e-3 if p == 2 else 1e-9)


def test_logdet_has_choleskys_accuracy_whatever_was_solved():
    A = Toeplitz(c := with_nugget(wide, 2500, 1e-10))
    before = A.logdet()
    assert before == pytest.approx(
        2 * np.log(np.diag(linalg.cholesky(A.toarray()))).sum(), abs=5e-3
    )
    for method in "auto", "banded":
        A.solve(c, method)
    assert A.logdet() == before


def test_the_second_difference_matrix_has_determinant_n_plus_one():
    assert Toeplitz(np.pad([2.0, -1], (0, 10**6 - 2))).logdet() == pytest.approx(
        math.log(10**6 + 1)
    )


def test_cond_at_the_edge_of_double_precision():
    A = Toeplitz(with_nugget(sinc, 600, 1e-13))
    assert A.cond(2) == pytest.approx(np.linalg.cond(A.toarray()), rel=0.03)  # LAPACK's own error


@pytest.mark.parametrize(("column", "nugget"), [(sinc, 1e-12), (wide, 1e-11), (turning, 1e-11)])
@pytest.mark.slow
def test_auto_solves_what_the_fast_routes_cannot(column, nugget, rng):
    c, b = with_nugget(column, 2500, nugget), rng.normal(size=2500)
    assert backward_error(c, solve_toeplitz(c, b), b) <= 1e-13


def test_what_is_beyond_reach_is_refused(monkeypatch):
    monkeypatch.setattr(extended, "MOST_WORK", 1e4)
    A = Toeplitz(with_nugget(wide, 1000, 1e-10))
    for call in A.logdet, A.cond:
        with pytest.raises(LinAlgError, match="too large and ill-conditioned"):
            call()


@pytest.mark.slow
def test_auto_weighs_memory(rng, peak_bytes):
    c, b = np.maximum(1 - np.arange(10**5) / 1000, 0), rng.normal(size=10**5)
    assert peak_bytes(lambda: solve_toeplitz(c, b)) < 40e6
