import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg
from scipy.spatial.distance import cdist

from fastrbf import basis_matrix, distance_matrix
from fastrbf.basis.centers import Centers
from fastrbf.basis.kernels import KERNELS
from tests import reference


@pytest.mark.parametrize("kernel", reference.RADIAL)
@pytest.mark.parametrize("shift", [0, 1.7e9])
def test_kernels_are_good_to_a_few_ulp(kernel, shift, rng):
    X, C, spread = shift + rng.random((12, 3)), shift + rng.random((37, 3)), [0.5, 0.7, 1.3]
    found = basis_matrix(X, C, spread=spread, kernel=kernel)
    with mpmath.workdps(40):
        for i, j in np.ndindex(found.shape):
            steps = [(mpmath.mpf(a) - b) / s for a, b, s in zip(X[i], C[j], spread, strict=True)]
            exact = reference.RADIAL[kernel](mpmath.norm(steps) / mpmath.sqrt(2), mpmath)
            # The thin-plate spline and Wendland's reach zero, where only an absolute error counts.
            size = abs(exact) + 0.5 * kernel.startswith(("thin_plate", "wendland"))
            assert abs(found[i, j] - exact) <= 8 * 2.0**-52 * size


def test_exponential_and_logarithm_over_their_range():
    x, zero = np.arange(0, 26.5, 2.0**-10)[:, None], np.zeros((1, 1))
    assert_allclose(basis_matrix(x, zero, spread=0.5**0.5), np.exp(-(x**2)), rtol=5e-16)
    far = basis_matrix([[27.0], [1e3], [1e200]], zero, spread=0.5**0.5)
    assert_array_equal(far, 0)
    x = np.geomspace(1e-100, 1e100, 4000)[:, None]
    found = basis_matrix(x, zero, spread=0.5**0.5, kernel="thin_plate_spline")
    assert_allclose(found, x**2 * np.log(x), rtol=4e-15)


@given(st.integers(0, 70), st.integers(0, 300), st.integers(1, 40), st.booleans())
def test_any_shape(n, m, d, one_width):
    rng = np.random.default_rng(n + m + d)
    X, Y = rng.normal(size=(n, d)), rng.normal(size=(m, d))
    spread = d**0.5 * (1.0 if one_width else rng.uniform(0.5, 2, d))
    assert_allclose(distance_matrix(X, Y), cdist(X, Y), rtol=2e-15)
    assert_allclose(distance_matrix(X, Y, squared=True), cdist(X, Y, "sqeuclidean"), rtol=4e-15)
    assert_allclose(basis_matrix(X, Y, spread=spread), reference.basis(X, Y, spread), rtol=1e-13)


def test_threaded_matrix_is_symmetric_with_a_zero_diagonal(rng):
    D = distance_matrix(X := 5e6 + rng.random((1100, 3)))
    assert_array_equal(D, D.T)
    assert_array_equal(D.diagonal(), 0)
    assert_allclose(D, cdist(X, X), rtol=1e-15)


def test_out_in_any_layout(rng):
    X = rng.random((9, 9))
    expected = distance_matrix(X)
    frame = np.full((11, 9), -1.0)
    for out in frame[1:10], np.empty((9, 9), order="F"), np.empty((9, 18))[:, ::2], X:
        assert distance_matrix(X, out=out) is out
        assert_array_equal(out, expected)
    assert_array_equal(frame[[0, 10]], -1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spread": 0}, "`spread`"),
        ({"spread": np.nan}, "`spread`"),
        ({"spread": [1, 2, 3]}, "`spread`"),
        ({"kernel": "bump"}, "`kernel`"),
        ({"centers": np.ones((2, 3))}, "`centers`"),
        ({"centers": [["a", "b"]]}, "`centers`"),
        ({"out": np.empty((3, 3), np.float32)}, "`out`"),
        ({"out": np.empty((3, 4))}, "`out`"),
    ],
)
def test_errors_name_the_argument(options, message):
    with pytest.raises(ValueError, match=message):
        basis_matrix(np.ones((3, 2)), **{"spread": 1} | options)


def test_a_matrix_beyond_memory_is_refused():
    with pytest.raises(MemoryError, match=r"8,000\.0 GB"):
        distance_matrix(np.zeros((10**6, 1)))


@pytest.mark.parametrize("name", KERNELS)
def test_each_entry_of_the_table_is_what_it_says(name, rng):
    """A new kernel needs its formula in `reference.RADIAL`, and is then tested everywhere."""
    kernel, r = KERNELS[name], np.linspace(0.05, 3, 40)[:, None]
    slopes = Centers(np.zeros((1, 1)), np.ones(1), kernel).matrix(r, derivative=True)
    expected = reference.gradient(lambda u: reference.RADIAL[name](np.sqrt(u[:, 0]), np), r**2)
    assert_allclose(slopes, expected, rtol=1e-6, atol=1e-9)
    X = rng.random((30, 2))
    K = basis_matrix(X, spread=0.1, kernel=name)
    assert kernel.definite == (K[0, 0] == 1 and np.linalg.eigvalsh(K)[0] > 0)
    powers = [p for p in np.ndindex(3, 3) if sum(p) <= kernel.least_degree]
    free = (
        linalg.null_space(np.prod(X ** np.reshape(powers, (-1, 1, 2)), axis=2))
        if powers
        else np.eye(30)
    )
    assert np.linalg.eigvalsh(free.T @ K @ free)[0] > 0
