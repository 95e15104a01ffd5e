import pickle

import numpy as np
import pytest
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal
from scipy import interpolate
from scipy.interpolate import _rbfinterp
from scipy.spatial import KDTree
from scipy.stats.qmc import Halton

from fastrbf import RBFInterpolator, basis_matrix, load, save
from fastrbf.interpolate.nearest import Nearest
from tests import reference

KERNELS = [name for name in reference.RADIAL if name in _rbfinterp._AVAILABLE]
NEIGHBORS = pytest.mark.parametrize("neighbors", [None, 25])


def smooth(x):
    return np.sin(4 * x[:, 0]) * np.cos(3 * x[:, 1])


@pytest.fixture
def data(rng):
    y = Halton(2, scramble=False).random(90)
    return y, smooth(y), rng.random((60, 2))


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("neighbors", [None, 20, 45])
@pytest.mark.parametrize("degree", [None, -1, 3])
@pytest.mark.parametrize("smoothing", [0, np.linspace(0, 0.1, 90)])
def test_matches_scipy(kernel, neighbors, degree, smoothing, data):
    y, d, x = data
    d = np.stack([d, 1j * d + y[:, 0]], axis=1)[:, None]
    args = y, d, neighbors, smoothing, kernel, 7.0, degree
    assert_allclose(RBFInterpolator(*args)(x), interpolate.RBFInterpolator(*args)(x), atol=1e-8)


@pytest.mark.parametrize("smoothing", [np.tile([0, 1e13], 45), -0.3])
def test_smoothing_that_defeats_cholesky(smoothing, data):
    y, d, x = data
    expected = interpolate.RBFInterpolator(y, d, smoothing=smoothing)(x)
    assert_allclose(RBFInterpolator(y, d, smoothing=smoothing)(x), expected, atol=1e-8)


def test_many_outputs(data, rng):
    (y, _, x), d = data, rng.normal(size=(90, 40))
    assert_allclose(RBFInterpolator(y, d)(x), interpolate.RBFInterpolator(y, d)(x), atol=1e-8)


@NEIGHBORS
@pytest.mark.parametrize("kernel", reference.RADIAL)
def test_gradient(kernel, neighbors, data):
    y, d, x = data
    model = RBFInterpolator(y, np.outer(d, [1, 2j]), neighbors, kernel=kernel, epsilon=6, degree=2)
    assert_allclose(model.gradient(x), reference.gradient(model, x), atol=1e-6)
    assert np.isfinite(model.gradient(y)).all()


@NEIGHBORS
@pytest.mark.parametrize(
    "options", [{}, {"smoothing": 0.01}, {"degree": -1}, {"kernel": "gaussian", "epsilon": 7}]
)
def test_loo_residuals_are_those_of_real_refits(options, neighbors, data):
    y, d, _ = data
    others = [np.arange(90) != i for i in range(90)]
    refits = [
        interpolate.RBFInterpolator(y[k], d[k], neighbors, **options)(y[~k])[0] for k in others
    ]
    model = pickle.loads(pickle.dumps(RBFInterpolator(y, d, neighbors, **options)))
    assert_allclose(model.loo_residuals(), d - refits, atol=1e-8)


@NEIGHBORS
@pytest.mark.parametrize("kernel", ["gaussian", "multiquadric", "thin_plate_spline"])
@pytest.mark.parametrize("units", [1e-4, 1e5])
def test_auto_is_near_the_best_by_hand(kernel, neighbors, units, rng):
    y, x = rng.random((2, 200, 2))
    d = smooth(y) + 0.1 * rng.normal(size=200)

    def error(epsilon, smoothing):
        model = RBFInterpolator(units * y, d, neighbors, smoothing, kernel, epsilon)
        return reference.rmse(model(units * x), smooth(x))

    by_hand = min(error(e / units, s) for e in (1, 2, 4) for s in 10.0 ** np.arange(-3, 1))
    assert error("auto", "auto") < 1.3 * by_hand


@NEIGHBORS
def test_auto_epsilon_on_exact_data(neighbors, data):
    y, d, x = data
    model = RBFInterpolator(y, d, neighbors, kernel="gaussian", epsilon="auto")
    assert reference.rmse(model(x), smooth(x)) < 2e-3
    assert_allclose(model(y), d, atol=1e-7)


def test_weights_and_new_values(data, monkeypatch):
    y, d, x = data
    model = RBFInterpolator(y, d, kernel="gaussian", epsilon=8, degree=-1)
    assert_allclose(basis_matrix(x, y, spread=0.5**0.5 / 8) @ model.weights, before := model(x))
    expected = RBFInterpolator(y, y, kernel="gaussian", epsilon=8, degree=-1)(x)
    monkeypatch.setattr("scipy.linalg.lapack.dpotrf", None)
    assert_array_equal(model.with_values(y)(x), expected)
    assert_array_equal(model(x), before)


@NEIGHBORS
def test_repeated_points(neighbors, data):
    (y, d, x), rows = data, np.r_[:90, 3, 3, 40]
    twice = RBFInterpolator(y[rows], d[rows], neighbors)
    assert_array_equal(twice(x), RBFInterpolator(y, d, neighbors)(x))
    assert twice.loo_residuals()[3] == twice.loo_residuals()[91]
    other = d[rows] + (np.arange(93) == 92)
    with pytest.raises(LinAlgError, match="rows 40 and 92"):
        RBFInterpolator(y[rows], other, neighbors)
    for smoothing in 0.01, "auto":
        assert d[40] < RBFInterpolator(y[rows], other, neighbors, smoothing)(y[[40]])[0] < d[40] + 1


@NEIGHBORS
@pytest.mark.parametrize(("shift", "dtype"), [(0, float), (1.7e9, float), (0, np.float32)])
@pytest.mark.parametrize("slope", [0, 0.3])
def test_points_on_a_line(shift, dtype, slope, neighbors, rng):
    t = rng.random(50)
    y = (np.column_stack([t, slope * t + 0.1]) + shift).astype(dtype)
    with pytest.raises(LinAlgError, match=r"full column rank \(2/3\)"):
        RBFInterpolator(y, t, neighbors)(y)


@NEIGHBORS
def test_a_solve_that_misses_its_data(neighbors, rng):
    y = np.arange(54.0)[:, None]
    with pytest.raises(LinAlgError, match=r"misses.*spread of 4.*Try"):
        RBFInterpolator(y, rng.normal(size=54), neighbors, 0, "gaussian", 0.5**0.5 / 4)(y)


@NEIGHBORS
def test_shifts_levels_and_missing_queries(neighbors, data):
    y, d, x = data
    y, x = y + 1.7e9 - 1.7e9, x + 1.7e9 - 1.7e9
    x[3, 1] = np.nan
    expected = RBFInterpolator(y, d, neighbors)(x)
    assert np.flatnonzero(np.isnan(expected)).tolist() == [3]
    assert_allclose(
        RBFInterpolator(y + 1.7e9, d + 1e7, neighbors)(x + 1.7e9) - 1e7, expected, atol=1e-6
    )
    assert_allclose(RBFInterpolator(y, 0 * d + 5, neighbors)(x[:3]), 5)
    assert RBFInterpolator(y, d, neighbors)(x[:0]).shape == (0,)


@pytest.mark.slow
@pytest.mark.parametrize(("inputs", "method"), [(2, "dense"), (4, "auto")])
def test_a_system_beyond_memory_is_refused(inputs, method, rng):
    with pytest.raises(MemoryError, match=r"8,000.0 GB.*method='fast'.*`neighbors`"):
        RBFInterpolator(rng.random((10**6, inputs)), np.zeros(10**6), method=method)


def test_many_neighbours_match_scipy(rng):
    y, x = rng.random((400, 2)), np.repeat(rng.random((3, 2)), 2, axis=0)
    model, peer = (
        make(y, smooth(y), 320) for make in (RBFInterpolator, interpolate.RBFInterpolator)
    )
    assert_allclose(model(x), peer(x), atol=1e-9)
    assert_allclose(model.gradient(x), reference.gradient(peer, x), atol=1e-4)


@NEIGHBORS
@pytest.mark.parametrize("kernel", reference.RADIAL)
@pytest.mark.parametrize("queries", [5, 2000])
def test_second_derivatives(kernel, neighbors, queries, data, rng):
    (y, d, _), x = data, rng.random((queries, 2))
    x = x[KDTree(y).query(x)[0] > 0.01][: 5 if neighbors else None]
    model = RBFInterpolator(y, d, neighbors, kernel=kernel, epsilon=[[5, 1], [-2, 6]], degree=2)
    hessian = reference.gradient(model.gradient, x)
    for nu, expected in ((2, 0), hessian[:, 0, 0]), ((1, 1), hessian[:, 0, 1]):
        assert_allclose(model(x, nu), expected, atol=1e-5 * np.abs(hessian).max())
    assert_allclose(model(x, (0, 1)), reference.gradient(model, x)[:, 1], atol=1e-6)
    assert np.isfinite(model(y, (0, 2))).all()


@NEIGHBORS
@pytest.mark.parametrize("epsilon", [[3, 9], [[5, 1], [-2, 6]]])
def test_anisotropy_is_scipy_in_stretched_coordinates(epsilon, neighbors, data, tmp_path):
    (y, d, x), E = data, np.diag(epsilon) if np.ndim(epsilon) == 1 else np.array(epsilon)
    peer = interpolate.RBFInterpolator(y @ E.T, d, neighbors, kernel="multiquadric", epsilon=1)
    save(RBFInterpolator(y, d, neighbors, kernel="multiquadric", epsilon=epsilon), tmp_path / "f")
    model = load(tmp_path / "f")
    assert_allclose(model(x), peer(x @ E.T), atol=1e-9)
    assert_array_equal(model.epsilon, epsilon)
    assert_array_equal(model.y, y)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epsilon": [1, 0]}, "`epsilon` has a zero"),
        ({"epsilon": [[1, 2], [2, 4]]}, "singular"),
        ({"epsilon": [1, 2, 3]}, "one for each axis"),
        ({"method": "quick"}, "`method`"),
        ({"tol": 0.0}, "`tol`"),
        ({"method": "fast", "neighbors": 9}, "Drop `neighbors`"),
        ({"method": "fast", "degree": -1}, "`degree` of at least 1"),
        ({"method": "fast", "smoothing": -1}, "negative"),
    ],
)
def test_bad_options(options, message, data):
    with pytest.raises(ValueError, match=message):
        RBFInterpolator(*data[:2], **options)


@NEIGHBORS
def test_queries_of_any_leading_shape(neighbors, data):
    y, d, x = data
    model, block = RBFInterpolator(y, np.outer(d, [1, 2, 3j]), neighbors), x.reshape(3, 4, 5, 2)
    assert_array_equal(model(block), model(x).reshape(3, 4, 5, 3))
    assert_array_equal(model.gradient(block), model.gradient(x).reshape(3, 4, 5, 3, 2))
    assert_array_equal(model(x[0]), model(x[:1])[0])
    with pytest.raises(ValueError, match="second order"):
        model(x, nu=(2, 1))


@pytest.mark.parametrize("neighbors", [12, 210])
@pytest.mark.parametrize("angle", [0, 0.6, np.pi / 2, 1.57])
@pytest.mark.parametrize("decimals", [2, 12])
def test_neighbours_on_one_survey_line(neighbors, angle, decimals, rng):
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    along, across = (a.ravel() for a in np.meshgrid(np.arange(600) * 5.0, [0, 3000, 6000]))
    points = np.round(np.column_stack([along, across]) @ turn + [5e5, 5.4e6], decimals)
    model = RBFInterpolator(points, np.sin(along / 300), neighbors)
    near = rng.uniform([500, -5], [2500, 5], (10, 2))
    assert_allclose(model(near @ turn + [5e5, 5.4e6]), np.sin(near[:, 0] / 300), atol=2e-3)


@pytest.mark.parametrize("options", [{}, {"neighbors": 40}, {"method": "fast"}])
def test_a_quintic_on_a_sphere(options, rng):
    y, x = (p / np.linalg.norm(p, axis=1)[:, None] for p in rng.normal(size=(2, 400, 3)))
    model = RBFInterpolator(y, np.exp(y[:, 0]) * y[:, 2], kernel="quintic", **options)
    assert_allclose(model(x), np.exp(x[:, 0]) * x[:, 2], atol=1e-3)


@pytest.mark.parametrize("inputs", [1, 2, 3, 7])
@pytest.mark.parametrize("kind", ["random", "lattice", "scales", "repeats"])
def test_nearest_points_are_those_of_sorting(kind, inputs, rng):
    points, X = rng.random((700, inputs)), rng.normal(size=(50, inputs))
    if kind == "scales":
        points *= 10.0 ** rng.integers(-8, 8, (700, 1))
    elif kind != "random":
        points = np.round(points * (9 if kind == "lattice" else 1))
    X = np.vstack([X, points[:50], 1e9 * X[:3]])
    distances = np.square(X[:, None] - points).sum(axis=2)
    found = Nearest(points).query(X, 20)
    assert_allclose(np.take_along_axis(distances, found, 1), np.sort(distances)[:, :20], 1e-14)
    assert (np.diff(np.sort(found)) > 0).all()


@pytest.mark.parametrize("limit", [5, 40, 300, 5000])
def test_nearest_points_among_a_sparse_few(limit, rng):
    points, ranks, X = (
        np.sort(rng.random((5000, 3)), axis=0),
        rng.permutation(5000),
        rng.random((40, 3)),
    )
    found = Nearest(points, ranks).query(X, 30, np.full(40, float(limit)))
    distances = np.where(ranks < limit, np.square(X[:, None] - points).sum(axis=2), np.inf)
    assert_array_equal(found, np.where(np.arange(30) < limit, distances.argsort()[:, :30], -1))


@pytest.mark.parametrize("size", [0.3, 0.03, 0.01])
@pytest.mark.parametrize("options", [{"kernel": "quintic"}, {"degree": 2}, {"degree": 3}])
def test_queries_just_off_a_small_cap_of_a_sphere(size, options, rng):
    u, v = rng.uniform(-size, size, (2, 700))
    X = np.column_stack(
        [np.cos(u + 0.7) * np.cos(v + 0.5), np.sin(u + 0.7) * np.cos(v + 0.5), np.sin(v + 0.5)]
    )
    y = np.sin(2 * u / size) * np.cos(v / size)
    found = RBFInterpolator(X[:500], y[:500], **options)(X[500:].astype(np.float32))
    assert_allclose(found, y[500:], atol=0.05)


@pytest.mark.parametrize("tilt", [0.1, 0.01, 1e-4])
def test_a_rounded_plane_is_refused_and_a_thin_slab_is_not(tilt, rng):
    u, v, w = rng.uniform(-1, 1, (3, 500))
    X = np.column_stack([u, u + tilt * v, v])
    with pytest.raises(LinAlgError):
        RBFInterpolator(X.astype(np.float32), u)
    X[:, 1] += 1e-6 * w
    assert_allclose(RBFInterpolator(X, X[:, 1])([[0, 0.1, 0]]), 0.1, atol=1e-6)
