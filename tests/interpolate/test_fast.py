import pickle

import numpy as np
import pytest
from numpy.linalg import LinAlgError
from numpy.testing import assert_allclose, assert_array_equal
from scipy import interpolate

from fastrbf import RBFInterpolator, load, save
from fastrbf.interpolate import expansion
from fastrbf.interpolate.dense import Dense
from fastrbf.interpolate.fast import Fast
from fastrbf.interpolate.preconditioner import Preconditioner
from fastrbf.summation.multipole import Multipole
from tests import reference

SLOW = pytest.mark.slow
EPSILONS = {
    **dict.fromkeys(["thin_plate_spline", "linear", "cubic"]),
    **{"matern12": 3, "matern32": 5, "matern52": 15, "wendland_c2": 2, "wendland_c4": 5},
}


def smooth(x):
    return np.sin(4 * x[:, 0]) * np.cos(3 * x[:, -1]) + x.sum(axis=1)


def layout(name, count, rng):
    index = np.arange(count)
    if name == "survey lines":
        return np.column_stack([index // 20 / (count // 20), index % 20 / 20]) @ [
            [0.8, 0.6],
            [-0.6, 0.8],
        ]
    if name == "drill holes":
        tops, dips = rng.random((50, 3)) * [1, 1, 0], rng.normal([0, 0, 1], [0.1, 0.1, 0], (50, 3))
        return tops[index % 50] + dips[index % 50] * index[:, None] / count
    if name == "clusters":
        sizes = np.geomspace(0.1, 0.001, 10)[index % 10, None]
        return rng.random((10, 2))[index % 10] + sizes * rng.normal(size=(count, 2))
    if name == "plane and strays":
        return rng.random((count, 3)) * np.where(index < 5, 1, 0)[:, None] ** [0, 0, 1]
    points = rng.normal(size=(count, 3))
    return points / np.linalg.norm(points, axis=1)[:, None]


@pytest.fixture
def count_calls(monkeypatch):
    def count(owner, name):
        calls, original = [], getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: calls.append(1) or original(*args))
        return calls

    return count


@SLOW
@pytest.mark.parametrize("kernel", EPSILONS)
@pytest.mark.parametrize("inputs", [1, 2, 3])
def test_against_the_dense_solver(kernel, inputs, rng):
    y, x = rng.random((2, 4000, inputs))
    if inputs == 1:  # random points in a row are too close for the dense solver
        y = (np.arange(4000)[:, None] + 0.5 * y) / 3999.5
    epsilon = EPSILONS[kernel] and EPSILONS[kernel] * (10 if inputs == 1 else 1)
    fast, dense = (
        RBFInterpolator(y, smooth(y), kernel=kernel, epsilon=epsilon, method=method)
        for method in ("fast", "dense")
    )
    size = np.ptp(smooth(y))
    assert np.abs(fast(y) - smooth(y)).max() <= 1e-6 * size
    assert np.abs(fast(x) - dense(x)).max() <= 1e-5 * size


@pytest.mark.parametrize("smoothing", [0, 1e-3, 10, np.tile([0, 0.1], 400)])
@pytest.mark.parametrize("degree", [1, 3])
def test_matches_scipy(smoothing, degree, rng):
    y, x = rng.random((2, 800, 2))
    d = (
        np.outer(smooth(y), [1, 1e-9, 2j])
        + np.outer(rng.normal(size=800), [0, 0, 0.01])
        + [1e3, 0, 0]
    )
    ours = RBFInterpolator(y, d, smoothing=smoothing, degree=degree, method="fast", tol=1e-8)
    peer = interpolate.RBFInterpolator(y, d, smoothing=smoothing, degree=degree)
    assert (np.abs(ours(x) - peer(x)) < [1e-6, 1e-15, 1e-6]).all()


@SLOW
@pytest.mark.parametrize(
    "name", ["survey lines", "drill holes", "clusters", "sphere", "plane and strays"]
)
def test_field_layouts_in_map_coordinates(name, rng, count_calls):
    unit = layout(name, 20000, rng)
    y, d, steps = (
        1000 * unit + [5e5, 5.4e6, 300][: unit.shape[1]],
        smooth(unit),
        count_calls(Preconditioner, "__call__"),
    )
    model = RBFInterpolator(y, d, kernel="linear" if y.shape[1] == 3 else "thin_plate_spline")
    assert np.abs(model(y) - d).max() <= 1e-6 * np.ptp(d)
    assert 0 < len(steps) < 30


@SLOW
@pytest.mark.parametrize("smoothing", [0, 1e-4, 1e-2, 1, 100])
def test_steps_do_not_grow_with_noise_or_smoothing(smoothing, rng, count_calls):
    y = rng.random((30000, 2))
    d, steps = smooth(y) + 0.1 * rng.normal(size=30000), count_calls(Multipole, "sums")
    model = RBFInterpolator(y, d, smoothing=smoothing)
    assert len(steps) < 35
    kernels = reference.basis(y[:100], y, 0.5**0.5, "thin_plate_spline") @ model.weights
    plane = np.column_stack([np.ones(100), y[:100]])
    rest = d[:100] - kernels - smoothing * model.weights[:100]
    assert np.abs(rest - plane @ np.linalg.lstsq(plane, rest)[0]).max() < 1e-6 * np.ptp(d)


@pytest.mark.parametrize("count", [3, 4, 150, 201, 230])
def test_few_points_and_constant_values(count, rng):
    y = rng.random((count, 2))
    d = np.column_stack([smooth(y), np.full(count, 7.0), np.zeros(count)])
    assert_allclose(RBFInterpolator(y, d, method="fast")(y), d, atol=3e-6)


@SLOW
@pytest.mark.parametrize("method", ["dense", "fast"])
def test_many_queries_near_and_far_are_summed_fast(method, rng, count_calls):
    y = rng.random((4000, 2))
    model = RBFInterpolator(y, np.outer(smooth(y), np.arange(1, 6)), method=method, epsilon=[1, 2])
    x = rng.normal(0.5, 0.3, (2 * 10**5, 2)) * rng.choice([1, 1, 5, 100], (2 * 10**5, 1))
    x[7], sums = np.nan, count_calls(Multipole, "sums")
    for call, share in (model, 1), (model.gradient, 100), (lambda x: model(x, nu=(1, 1)), 1000):
        few = call(x[:500])
        assert not sums
        many = call(x)
        assert len(sums) == 2 and np.isnan(many).any(axis=tuple(range(1, many.ndim))).sum() == 1
        assert_allclose(many[:500], few, atol=share * (2e-6 if method == "fast" else 1e-7))
        sums.clear()


def test_a_wrong_fast_sum_is_not_believed(rng, monkeypatch):
    y, x = rng.random((500, 2)), rng.random((3000, 2))
    model = RBFInterpolator(y, smooth(y))
    expected, sums = model(x), Multipole.sums
    monkeypatch.setattr(expansion, "_SET_UP", {2: -1e9})
    monkeypatch.setattr(Multipole, "sums", lambda *args: sums(*args) + 1e-6)
    assert_allclose(model(x), expected, atol=1e-11)


@SLOW
def test_new_values_saving_and_progress(rng, tmp_path, capsys, count_calls):
    y, x = rng.random((2, 12000, 2))
    model, made = (
        RBFInterpolator(y, smooth(y), verbose=True),
        count_calls(Preconditioner, "__init__"),
    )
    assert "residual" in capsys.readouterr().err
    assert np.abs(model.with_values(y**2)(y) - y**2).max() < 1e-6 and not made
    save(model, tmp_path / "model")
    for copy in load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy(x), model(x))
        assert_array_equal(copy.with_values(y)(x), model.with_values(y)(x))
    assert len(pickle.dumps(model)) < 100 * len(y)


def test_loo_residuals_of_a_fast_fit(rng):
    y = rng.random((300, 2))
    fast, dense = (RBFInterpolator(y, smooth(y), method=method) for method in ("fast", "dense"))
    assert_allclose(fast.loo_residuals(), dense.loo_residuals(), atol=1e-9)


def test_a_fit_that_misses_names_the_cause(rng):
    y, d = rng.random((1000, 2)), rng.normal(size=1000)
    y[1] = y[0] + 1e-11
    with pytest.raises(LinAlgError, match=r"misses the data.*near \[0.6369.*smoothing"):
        RBFInterpolator(y, d, kernel="cubic", method="fast")
    with pytest.raises(LinAlgError, match="full column rank"):
        RBFInterpolator(np.outer(d, [1, 2]), d, method="fast")
    with pytest.raises(ValueError, match="serves up to 3"):
        RBFInterpolator(rng.random((1000, 4)), d, method="fast")


@SLOW
def test_auto_turns_to_the_dense_solver(rng, monkeypatch):
    y = rng.random((3000, 2))
    assert isinstance(RBFInterpolator(y, smooth(y))._fit.solver, Fast)
    assert isinstance(RBFInterpolator(y, smooth(y), degree=-1)._fit.solver, Dense)
    monkeypatch.setattr(Preconditioner, "__call__", lambda self, residual: 0 * residual)
    assert_allclose(RBFInterpolator(y, smooth(y))(y), smooth(y), atol=1e-9)


@SLOW
def test_smoothing_is_chosen_for_many_points(rng):
    y, x = rng.random((2, 30000, 2))
    model = RBFInterpolator(y, smooth(y) + 0.1 * rng.normal(size=30000), smoothing="auto")
    assert reference.rmse(model(x), smooth(x)) < 0.012


@SLOW
def test_memory_is_linear(rng, peak_bytes):
    y = rng.random((10**5, 2))
    assert peak_bytes(lambda: RBFInterpolator(y, smooth(y))) < 1000 * len(y)


@pytest.mark.parametrize(
    "options",
    [{}, {"kernel": "wendland_c2", "epsilon": [0.3, 0.3, 0.6], "degree": -1}, {"neighbors": 30}],
)
@pytest.mark.parametrize("count", [300, pytest.param(6000, marks=SLOW)])
def test_reduced(options, count, rng):
    y = layout("sphere", count, rng) * [1, 0.5, 0.1]
    d = np.column_stack([0 * y[:, 0], 1e-3 * y[:, 0] ** 2, np.sin(2 * y[:, 0]) * (1 + y[:, 1])])
    small = RBFInterpolator(y, d, **options).reduced(3e-3)
    assert (np.abs(small(y) - d) <= 3e-3 * np.ptp(d, axis=0)).all()
    assert len(small.y) < 120 and set(map(tuple, small.y)) < set(map(tuple, y))
    assert_allclose(small(small.y), small.d, atol=1e-8)


@SLOW
def test_reducing_rough_data_keeps_the_promise(rng):
    y = rng.random((3000, 2))
    d = smooth(y) + 0.004 * rng.normal(size=3000)
    small = RBFInterpolator(y, d).reduced(3e-3)
    assert np.abs(small(y) - d).max() <= 3e-3 * np.ptp(d) and len(small.y) < 2500
