import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import CubicSpline

from fastrbf import GridInterpolator
from tests import reference

ENDS = ["cubic", "zero", "periodic", "damped", "auto", "wrap"]


@pytest.mark.parametrize("n", [2, 3, 7, 54, 400])
@pytest.mark.parametrize("spread", [0.3, 0.6, 1.2])
def test_the_papers_network(n, spread, rng):
    x, y = 0.18 * np.arange(n), 350 + rng.normal(size=n)
    at = rng.uniform(-1, x[-1] + 1, 200)
    Phi = reference.basis(x[:, None], x[:, None], 0.18 * spread)
    weights = np.linalg.solve(Phi, y)
    options = {"ends": "zero", "bounds_error": False, "fill_value": None}
    model = GridInterpolator(x, y, relative_spread=spread, **options)
    assert_allclose(model.weights, weights, atol=1e-9)
    expected = reference.basis(at[:, None], x[:, None], 0.18 * spread) @ weights
    assert_allclose(model(at), expected, atol=1e-9)
    assert model.condition_number == pytest.approx(np.linalg.cond(Phi, 1))


@pytest.mark.parametrize("n", [54, 200, 5000])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: 350 + np.sin(x),
        lambda x: 1 / (1 + (x - 4.77) ** 2),
        lambda x: np.sin(x**2 / 3),
        lambda x: 20 * x + np.cos(2 * x),
        lambda x: np.exp(x / 3) - 1e4,
        lambda x: (x - 4) ** 3,
    ],
)
def test_no_worse_than_a_cubic_spline(f, n):
    x, at = np.linspace(0, 9.54, n), np.linspace(0, 9.54, 20_011)
    error, spline = (
        np.abs(make(x, f(x))(at) - f(at)).max() for make in (GridInterpolator, CubicSpline)
    )
    assert error <= max(spline, 1e-7 * np.ptp(f(at)))


def test_noisy_series_come_out_as_with_a_spline(rng):
    y = np.cumsum(rng.normal(size=4001)) + rng.normal(size=4001)
    x = np.arange(4001.0)
    ours, spline = (make(x[::2], y[::2])(x[1::2]) for make in (GridInterpolator, CubicSpline))
    assert reference.rmse(ours, y[1::2]) < 1.1 * reference.rmse(spline, y[1::2])


@given(
    st.lists(
        st.tuples(st.sampled_from([2, 3, 4, 5, 16, 17, 40]), st.sampled_from(ENDS)),
        min_size=1,
        max_size=3,
    ),
    st.sampled_from([0.1, 0.3, 0.5, 0.9, 1.0]),
    st.sampled_from([(), (1,), (2, 5)]),
)
def test_it_meets_its_samples_on_any_grid(axes, spread, trailing):
    sizes, ends = zip(*axes, strict=True)
    rng = np.random.default_rng(sum(sizes))
    points, values = tuple(np.linspace(-1, 2, n) for n in sizes), rng.normal(size=sizes + trailing)
    for a in np.flatnonzero(np.array(ends) == "periodic"):
        values.swapaxes(0, a)[-1] = values.swapaxes(0, a)[0]
    model = GridInterpolator(points, values, relative_spread=spread, ends=ends)
    assert_allclose(model(np.stack(np.meshgrid(*points, indexing="ij"), -1)), values, atol=1e-9)
    new = tuple(rng.uniform(-1, 2, 4) for _ in sizes)
    expected = model(np.stack(np.meshgrid(*new, indexing="ij"), -1))
    assert_allclose(model.resample(new), expected, atol=1e-9)


@pytest.mark.parametrize("ends", ENDS)
@pytest.mark.parametrize("spread", [0.1, 0.3, 0.5, 0.9, 1.5])
def test_it_meets_the_samples_of_a_long_axis(ends, spread, rng):
    x, y = np.arange(1500), rng.normal(size=1500)
    y[-1] = y[0]
    assert_allclose(GridInterpolator(x, y, relative_spread=spread, ends=ends)(x), y, atol=1e-9)


@pytest.mark.parametrize("n", [2, 3, 4, 10, 1000])
def test_constants_and_ramps_everywhere(n):
    x, at = np.linspace(2, 5, n), np.linspace(0, 7, 999)
    for slope in 0, 3:
        model = GridInterpolator(x, 100 + slope * x, bounds_error=False, fill_value=None)
        inside = np.clip(at, 2, 5)
        assert_allclose(model(inside), 100 + slope * inside, rtol=1e-12)
        assert_allclose(model(inside, nu=1), slope, atol=1e-7)
        assert_allclose(model(at), 100 + slope * at, rtol=1e-5)


@pytest.mark.parametrize("n", [400, 100_000])
def test_derivatives_even_on_fine_grids(n, rng):
    x, at = np.linspace(0, 6, n), rng.uniform(0, 6, 500)
    model = GridInterpolator(x, 10 + np.sin(x))
    assert_allclose(model(at, nu=1), np.cos(at), atol=1e-6)
    assert_allclose(model(at, nu=2), -np.sin(at), atol=1e-3)


def test_a_complex_field_and_its_mixed_derivative(rng):
    x, y, at = np.linspace(0, 1, 60), np.linspace(2 * np.pi, 0, 45), rng.random((7, 5, 2))
    model = GridInterpolator((x, y), np.exp(x[:, None] + 1j * y), ends=("cubic", "periodic"))
    expected = np.exp(at[..., 0] + 1j * at[..., 1])
    assert_allclose(model(at), expected, atol=1e-6)
    assert_allclose(model(at + np.array([0, 20 * np.pi]), nu=(1, 1)), 1j * expected, atol=1e-4)
    assert_array_equal(model((at[..., 0], at[..., 1])), model(at))


def test_a_descending_axis(rng):
    x, y, at = np.linspace(0, 3, 300), rng.normal(size=300), rng.uniform(0, 3, (4, 9))
    up, down = GridInterpolator(x, y), GridInterpolator(x[::-1], y[::-1])
    assert_allclose(down(at), up(at), atol=1e-11)
    assert_allclose(down(at, nu=1), up(at, nu=1), atol=1e-9)
    assert up(1.0).shape == ()


@pytest.mark.parametrize(
    "x",
    [
        np.linspace(100, 110, 1001, dtype=np.float32),
        1.7e9 + 0.01 * np.arange(1000),
        1e-9 * np.arange(1000),
        np.arange(255, -1, -1, dtype=np.uint8),
        1_700_000_000_000_000_000 + 10**6 * np.arange(1000),
        np.cumsum(np.full(70_000, 0.1)),
    ],
)
def test_axes_that_are_uniform_to_their_own_precision(x):
    y = np.sin(np.linspace(0, 3, len(x)))
    assert_allclose(GridInterpolator(x, y)(x), y, atol=1e-5)


@pytest.mark.parametrize(
    ("x", "index"),
    [
        (1e-9 * (np.arange(50) + 0.3 * (np.arange(50) == 20)), "(19|20)"),
        (np.delete(np.arange(90_000.0), 70_000), "69999"),
        (np.delete(1.7e9 + 0.01 * np.arange(1000), 500), "499"),
        (np.zeros(5), "0"),
    ],
)
def test_uneven_axes_are_refused(x, index):
    with pytest.raises(ValueError, match=f"from index {index} .*RBFInterpolator"):
        GridInterpolator(x, np.ones(len(x)))


def test_queries_outside_and_missing():
    x, at = np.arange(5.0), [2, np.nan, 4.01, -np.inf]
    with pytest.raises(ValueError, match=r"4\.01.*bounds_error"):
        GridInterpolator(x, x)(at)
    assert_allclose(GridInterpolator(x, x)(at[:2]), [2, np.nan])
    assert_allclose(GridInterpolator(x, x, bounds_error=False)(at), [2, np.nan, np.nan, np.nan])
    filled = GridInterpolator((x, x), x + 0j * x[:, None], bounds_error=False, fill_value=7)
    assert_allclose(filled([[1, 2], [np.nan, 9], [9, 1]]), [2, np.nan, 7])
    assert_allclose(filled.resample(([1, 9], at)), [[2, np.nan, 7, 7], [7, np.nan, 7, 7]])


@pytest.mark.parametrize("ends", ENDS)
def test_too_wide_a_spread_is_refused(ends, rng):
    y = rng.normal(size=54)
    with pytest.raises(LinAlgError, match=r"`relative_spread` = 4 .*Try"):
        GridInterpolator(np.arange(55), np.append(y, y[0]), relative_spread=4, ends=ends)


@pytest.mark.parametrize("shape", [(10**7,), (2000, 2000)])
@pytest.mark.slow
def test_large_grids_fit_in_little_memory(shape, peak_bytes):
    points, values = tuple(np.arange(n) for n in shape), np.ones(shape)
    assert peak_bytes(lambda: GridInterpolator(points, values)) < 2 * values.nbytes


def test_errors():
    x = np.arange(6.0)
    square = GridInterpolator((x, x), np.eye(6))
    for call, message in [
        (lambda: GridInterpolator([], []), "`points`"),
        (lambda: GridInterpolator(x, x[1:]), "`values`"),
        (lambda: GridInterpolator(x, x, ends="flat"), "`ends`"),
        (lambda: GridInterpolator(x, x, ends="periodic"), "repeat"),
        (lambda: GridInterpolator(x, x, relative_spread=0), "`relative_spread`"),
        (lambda: square([1, 2, 3]), "`xi`"),
        (lambda: square([1, 2], nu=1), "`nu`"),
        (lambda: square.resample(x), "`points`"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_complex_fill_value():
    x = np.arange(5.0)
    assert GridInterpolator(x, 1j * x, bounds_error=False, fill_value=1j)(9) == 1j
    with pytest.raises(ValueError, match="`fill_value`"):
        GridInterpolator(x, x, fill_value=1j)


@pytest.mark.parametrize("power", [1.2, 1.6, 2.0])
def test_rough_data_have_a_splines_error_at_the_edges(power, rng):
    spectrum = (np.arange(513) + 5.0)[:, None] ** -power * np.exp(
        2j * np.pi * rng.random((513, 2000))
    )
    fine, x = np.fft.irfft(spectrum, axis=0)[:121], np.arange(121.0)
    ours, spline = (make(x[::3], fine[::3]) for make in (GridInterpolator, CubicSpline))
    edges = np.r_[1:6, 115:120]
    for nu, truth in enumerate([fine, np.gradient(fine, axis=0)]):
        errors = [reference.rmse(f(x[edges], nu), truth[edges]) for f in (ours, spline)]
        assert errors[0] < 1.05 * errors[1]


@pytest.mark.parametrize("frequency", [0.02, 0.3, 1.0])
def test_smooth_data_keep_the_cubic_ends(frequency):
    x, at = np.arange(40.0), np.linspace(0, 39, 500)
    y = np.sin(frequency * x + 1)
    assert_array_equal(GridInterpolator(x, y)(at), GridInterpolator(x, y, ends="cubic")(at))


@pytest.mark.parametrize("n", [5, 9, 40])
def test_damped_ends_reproduce_cubics(n):
    x, at, f = (
        np.linspace(-1, 2, n),
        np.linspace(-3, 4, 99),
        np.polynomial.Polynomial([1, -2, 3, 1]),
    )
    model = GridInterpolator(x, f(x), ends="damped", bounds_error=False, fill_value=None)
    assert_allclose(model(at), f(at), atol=1e-7)


def test_wrap_is_periodic_without_the_repeat(rng):
    x, y, at = np.arange(24.0), rng.normal(size=(24, 30)), rng.uniform([-50, 0], [50, 29], (99, 2))
    wrapped = GridInterpolator((x, np.arange(30)), y, ends=("wrap", "auto"))
    repeated = GridInterpolator(
        (np.arange(25), np.arange(30)), y[np.r_[:24, 0]], ends=("periodic", "auto")
    )
    assert_allclose(wrapped(at), repeated(at), atol=1e-12)
    assert_allclose(wrapped(at + np.array([24, 0])), wrapped(at), atol=1e-12)


def test_many_queries_of_a_large_grid_keep_their_order(rng):
    x, at = np.linspace(0, 1, 56), rng.random((2000, 3))
    model = GridInterpolator((x, x[::-1], x), rng.normal(size=(56, 56, 56)))
    at[5] = np.nan
    assert_array_equal(model(at)[:400], model(at[:400]))
    at[77] = 2.5
    with pytest.raises(ValueError, match=r"2.5, 2.5, 2.5"):
        model(at)
