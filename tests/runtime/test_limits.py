"""A good guest: BLAS is left as found, and quotas of processors and memory are kept."""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from fastrbf import RBFRegressor, distance_matrix
from fastrbf._runtime import memory
from fastrbf._runtime.blas import blas_threads


def blas_counts():
    return {lib["num_threads"] for lib in threadpool_info() if lib["user_api"] == "blas"}


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_blas_is_restored_whichever_thread_leaves_last(order):
    with threadpool_limits(2):
        blas_counts()
    before, threads = blas_counts(), [ThreadPoolExecutor(1) for _ in range(3)]
    limits = [blas_threads(1) for _ in threads]
    for thread, limit in zip(threads, limits, strict=True):
        thread.submit(limit.__enter__).result()
    assert blas_counts() == {1}
    for i in order:
        threads[i].submit(limits[i].__exit__, None, None, None).result()
    assert blas_counts() == before
    for count in 1, 2:  # the threads are alive, and none of them is still in control
        with threadpool_limits(count):
            assert blas_counts() == {count}


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.slow
def test_fits_in_a_pool_keep_the_users_limit(count, rng):
    X = rng.random((200, 2))
    with threadpool_limits(count), ThreadPoolExecutor(3) as pool:
        fits = [pool.submit(RBFRegressor().fit, X, X[:, 0] ** k) for k in range(2, 8)]
        RBFRegressor().fit(X, X[:, 1])
        assert all(fit.result().centers_.size for fit in fits)
        assert blas_counts() == {count}


@pytest.mark.slow
def test_threads_keep_to_the_quota(run_python):
    code = """
        import threading, joblib, numpy as np, fastrbf
        joblib.cpu_count = lambda: 1
        X = np.random.default_rng(0).random((1500, 2))
        fastrbf.RBFRegressor(n_terms=5).fit(X, X[:, 0])
        print(threading.active_count())
    """
    assert run_python(code) == "1"


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/", {"memory.max": 10**9}),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": 10**9}),
        ("5:cpu:/\n4:memory:/job\n0::/", {"memory/job/memory.limit_in_bytes": 10**9}),
        ("4:memory:/hidden/by/docker", {"memory/memory.limit_in_bytes": 10**9}),
    ],
)
def test_a_control_groups_limit(membership, files, tmp_path, monkeypatch):
    for name, contents in (files | {"self": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{contents}\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "self")
    with pytest.raises(MemoryError, match=r"needs 1\.2 GB"):
        distance_matrix(np.zeros((12_000, 1)))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_a_limit_on_the_address_space(run_python):
    code = """
        import resource, numpy as np, psutil, fastrbf
        make = fastrbf.RBFInterpolator
        limit = psutil.Process().memory_info().vms + 10**9
        resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
        make(np.random.default_rng(0).random((12_000, 4)), np.zeros(12_000))
    """
    with pytest.raises(AssertionError, match=r"MemoryError: .* needs 1\.2 GB"):
        run_python(code)


def test_the_innermost_limit_holds_but_never_above_the_users():
    with threadpool_limits(2):
        users = blas_counts()
        with blas_threads(1):
            with blas_threads(64):
                assert blas_counts() == users
            assert blas_counts() == {1}
