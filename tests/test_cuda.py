"""The GPU path against the processor's. With no GPU, these run in Numba's CUDA simulator."""

import os
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastrbf import RBFInterpolator, RBFRegressor, Symmetry
from fastrbf.basis.centers import Centers
from fastrbf.basis.kernels import Gaussian
from fastrbf.cuda import checked_device
from tests import reference


def available():
    try:
        return bool(checked_device("cuda"))
    except RuntimeError:
        return False


on_device = pytest.mark.skipif(not available(), reason="run by test_in_the_simulator")
KNOWN = {"boundary": ([[1, 0.5], [0, 1]], [0.5, 0.2]), "symmetry": Symmetry.odd(2), "linear": True}


@pytest.fixture(autouse=True)
def one_shared_array(monkeypatch):
    """The simulator makes a block's shared array without a lock, so two threads may each get their
    own. Under this wrapper it takes all of a kernel's shared arrays for one."""
    if "NUMBA_ENABLE_CUDASIM" in os.environ:
        from numba.cuda.simulator.kernelapi import FakeCUDAShared

        lock, allocate = threading.Lock(), FakeCUDAShared.array

        def locked(*args):
            with lock:
                return allocate(*args)

        monkeypatch.setattr(FakeCUDAShared, "array", locked)


@pytest.mark.skipif(available(), reason="the tests run directly")
@pytest.mark.slow
def test_in_the_simulator(run_python):
    code = f"""
        import sys, pytest
        sys.setswitchinterval(1e-5)  # the simulator waits for its threads in a busy loop
        sys.exit(pytest.main(["-q", "-k", "on_device", {__file__!r}]))
    """
    summary = run_python(code, NUMBA_ENABLE_CUDASIM="1").splitlines()[-1]
    assert "passed" in summary and "skipped" not in summary


@pytest.mark.skipif("NUMBA_ENABLE_CUDASIM" in os.environ, reason="the simulator is a GPU")
@pytest.mark.slow
def test_no_gpu_is_an_error(run_python):
    code = """
        import numpy as np, pytest, fastrbf
        X, y = np.eye(4, 2), np.arange(4.0)
        moved = fastrbf.RBFRegressor().fit(X, y).set_params(device="cuda")
        for call in (
            lambda: fastrbf.RBFRegressor(device="cuda").fit(X, y),
            lambda: fastrbf.RBFInterpolator(X[:3], y[:3], device="cuda"),
            lambda: moved.predict(X),
        ):
            with pytest.raises(RuntimeError, match="device='cuda' needs"):
                call()
        print("refused")
    """
    assert run_python(code, CUDA_VISIBLE_DEVICES="") == "refused"


@on_device
@pytest.mark.parametrize("criterion", ["loo", "err", "d-optimality"])
@pytest.mark.parametrize("alpha", [0, 0.01])
def test_selection_on_device_is_the_plain_algorithm(criterion, alpha, rng):
    X, Y = rng.uniform(-1, 1, (21, 2)), rng.normal(size=(21, 2))
    Y /= Y.std(axis=0)
    beta = 0.5 * (criterion == "d-optimality")
    options = {"spread": 0.5, "n_terms": 5, "regularization": 0.001, "fit_intercept": False}
    model = RBFRegressor(device="cuda", criterion=criterion, alpha=alpha, beta=beta, **options)
    P = reference.basis(X, X, 0.5)
    indices, coef, *_ = reference.greedy(P, Y, criterion, 5, 0.001, alpha, beta)
    assert_array_equal(model.fit(X, Y).selection_.indices, indices)
    assert_allclose(model.predict(X), P[:, indices] @ coef, atol=1e-12)


@on_device
@pytest.mark.parametrize(
    "options", [{}, KNOWN, KNOWN | {"boundary_method": "geometric"}, {"max_candidates": 12}]
)
def test_prior_knowledge_on_device(options, rng):
    X, weights = rng.uniform(-1, 1, (20, 2)), rng.uniform(1, 3, 20)
    y = np.sin(2 * X[:, 0]) + 0.1 * rng.normal(size=20)
    cpu, gpu = (
        RBFRegressor(device=device, n_terms=4, **options).fit(X, y, weights)
        for device in ("cpu", "cuda")
    )
    assert_array_equal(gpu.selection_.indices, cpu.selection_.indices)
    assert_allclose(gpu.predict(X), cpu.predict(X), atol=1e-7)


@on_device
@pytest.mark.parametrize("kernel", reference.RADIAL)
def test_interpolation_on_device(kernel, rng):
    y, d = rng.random((15, 2)), rng.normal(size=(15, 2))
    x = np.vstack([y[:2], rng.random((6, 2)), [np.nan, 0]])
    cpu, gpu = (
        RBFInterpolator(y, d, kernel=kernel, epsilon=4, device=on) for on in ("cpu", "cuda")
    )
    assert_allclose(gpu(x), cpu(x), atol=1e-9)


@pytest.mark.slow
def test_launches_fit_the_grid_and_are_never_small(run_python):
    """The simulator has no limits on a launch, so this records what would be launched."""
    code = """
        import numpy as np
        from fastrbf.basis.centers import Centers
        from fastrbf.basis.kernels import Gaussian
        from fastrbf.cuda import centers, kernels

        class Recorder:
            def __getitem__(self, shape):
                print(shape[0], end=" ")
                return lambda *args: None

        centers.evaluate, kernels._LEAST_BLOCKS = Recorder(), 128
        nodes = centers.DeviceCenters(Centers(np.eye(2), np.ones(2), Gaussian))
        for outputs in 1, 70_000:
            nodes.evaluate(np.eye(2), np.ones((outputs, 2)))
    """
    assert run_python(code, NUMBA_ENABLE_CUDASIM="1") == "128 35000"


@on_device
def test_spare_blocks_on_device_touch_nothing(rng, monkeypatch):
    monkeypatch.setattr("fastrbf.cuda.kernels._LEAST_BLOCKS", 14)
    X = rng.uniform(-1, 1, (9, 2))
    cpu, gpu = (RBFRegressor(device=on, n_terms=2).fit(X, X) for on in ("cpu", "cuda"))
    assert_allclose(gpu.predict(X), cpu.predict(X), atol=1e-7)


@on_device
@pytest.mark.parametrize("own_widths", [False, True])
def test_a_launch_on_device_sums_a_bounded_number_of_centres(own_widths, rng, monkeypatch):
    from fastrbf.cuda import centers

    X, C, weights = rng.normal(size=(5, 2)), rng.normal(size=(11, 2)), rng.normal(size=(2, 11))
    scale, sizes, launch = rng.uniform(0.5, 2, C.shape if own_widths else 2), [], centers.launch

    def recorded(*shape):
        return lambda *args: sizes.append((args[-1].size, len(args[1]))) or launch(*shape)(*args)

    monkeypatch.setattr(centers, "_MOST_THREADS", 6)
    monkeypatch.setattr(centers, "_MOST_CENTERS", 4)
    monkeypatch.setattr(centers, "launch", recorded)
    found = centers.DeviceCenters(Centers(C, scale, Gaussian)).evaluate(X, weights)
    assert_allclose(found, np.exp(-np.square((X[:, None] - C) * scale).sum(axis=2)) @ weights.T)
    assert np.max(sizes, axis=0).tolist() == [6, 4]


@on_device
def test_candidates_that_do_not_fit_on_device_are_refused(rng, monkeypatch):
    from fastrbf.cuda.kernels import cuda

    X, context = rng.normal(size=(20, 2)), cuda.current_context()
    full = context.get_memory_info()._replace(free=5000)  # 20 rows of 35 doubles need 5600
    monkeypatch.setattr(type(context), "get_memory_info", lambda _: full)
    with pytest.raises(MemoryError, match=r"GPU's memory.*`max_candidates`"):
        RBFRegressor(device="cuda", n_terms=3).fit(X, X[:, 0])


@pytest.mark.skipif("NUMBA_ENABLE_CUDASIM" in os.environ, reason="the simulator needs no extra")
def test_a_missing_extra_is_not_blamed_on_the_gpu(monkeypatch):
    monkeypatch.setattr("fastrbf.cuda.find_spec", lambda _: None)
    with pytest.raises(RuntimeError, match="numba-cuda, which is not installed"):
        checked_device("cuda")
