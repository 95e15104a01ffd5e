"""Importing, threads, forks and Ctrl-C."""

import threading

import numpy as np
import pytest

from fastrbf._runtime.threads import parallel, thread_count


@pytest.mark.slow
def test_importing_compiles_nothing_and_loads_no_extras(run_python):
    code = """
        import sys
        from numba.core import event
        with event.install_recorder("numba:compile") as compiled:
            import fastrbf
            fastrbf.GridInterpolator, fastrbf.RBFInterpolator, fastrbf.forward_select, fastrbf.load
            assert "sklearn" not in sys.modules
            from fastrbf import *
        assert not compiled.buffer
        print([name for name in ("numba.cuda", "dask", "matplotlib") if name in sys.modules])
    """
    assert run_python(code) == "[]"


@pytest.mark.parametrize("layer", ["workqueue", "omp", "default"])
@pytest.mark.slow
def test_forks_and_threads_on_any_threading_layer(layer, run_python):
    code = """
        import multiprocessing, threading
        from concurrent.futures import ThreadPoolExecutor
        import numba, numpy as np, fastrbf

        try:
            numba.set_num_threads(3)  # starts Numba's own layer
        except ValueError:
            raise SystemExit(print("absent"))
        X = np.random.default_rng(0).random((900, 2))

        def work(_):
            P = fastrbf.basis_matrix(X, spread=0.2)
            return fastrbf.forward_select(P, np.sin(9 * X[:, 0]), n_terms=30).coef

        def threads_after_work(_):
            work(0)
            return threading.active_count()

        expected = work(0)
        with ThreadPoolExecutor(4) as threads:
            results = list(threads.map(work, range(8)))
        with multiprocessing.get_context("fork").Pool(2) as processes:
            results += processes.map(work, range(4))
            assert min(processes.map(threads_after_work, range(2))) > 1  # a child has its own pool
        print(sum(np.array_equal(result, expected) for result in results))
    """
    agreed = run_python(code, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS="3")
    if agreed == "absent":
        pytest.skip(f"this machine lacks the {layer} layer")
    assert agreed == "12"


@pytest.mark.slow
def test_thread_limits_are_honoured(run_python):
    code = """
        import threading, numba, numpy as np, fastrbf
        X = np.random.default_rng(0).random((1500, 2))
        for limit in {}:
            if limit:
                numba.set_num_threads(limit)
            fastrbf.forward_select(fastrbf.basis_matrix(X, spread=0.2), X[:, 0], n_terms=5)
            print(threading.active_count(), end=" ")
    """
    assert run_python(code.format([0]), NUMBA_NUM_THREADS="1") == "1"
    assert run_python(code.format([1, 2, 4]), NUMBA_NUM_THREADS="4") == "1 2 4"


def test_parallel_covers_each_item_once_and_passes_errors_on():
    visits = np.zeros(10_001, int)
    parallel(lambda part: np.add(visits[part], 1, out=visits[part]), len(visits), 1e4)
    assert (visits == 1).all()
    if thread_count() == 1:
        pytest.skip("there is no helper")
    caller, helped = threading.current_thread(), threading.Event()

    def work(_):
        if threading.current_thread() is caller:
            assert helped.wait(30)
        else:
            helped.set()
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        parallel(work, 100, 1e6)


@pytest.mark.slow
def test_ctrl_c_stops_a_fit_and_the_next_one_works(run_python):
    code = """
        import _thread, signal, threading, numpy as np, fastrbf
        from fastrbf.selection.orthogonal import Basis

        X = np.random.default_rng(0).random((3000, 8))
        model = fastrbf.RBFRegressor(spread=0.3, alpha=0, n_terms=2500)
        accept, terms = Basis.accept, []

        def counting(*args):
            terms.append(1)
            if len(terms) == 50:
                threading.Thread(target=_thread.interrupt_main).start()
            return accept(*args)

        Basis.accept = counting
        signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
        try:
            model.fit(X, X[:, 0])
        except KeyboardInterrupt:
            print(len(terms) < 500, len(model.set_params(n_terms=7).fit(X, X[:, 0]).centers_))
    """
    assert run_python(code) == "True 7"


@pytest.mark.slow
def test_ctrl_c_stops_a_query_with_thousands_of_neighbours(run_python):
    """No one compiled call may hold the thread for long, so Python must be seen to run often."""
    code = """
        import sys, time, numpy as np, fastrbf
        y = np.random.default_rng(0).random((4500, 2))
        model, beats = fastrbf.RBFInterpolator(y, y[:, 0], 4000), []
        fastrbf.RBFInterpolator(y[:20], y[:20, 0])(y[:1])
        sys.setprofile(lambda *_: beats.append(time.thread_time()))
        model(y[:1])
        sys.setprofile(None)
        print(np.diff(beats).max())
    """
    assert float(run_python(code)) < 4
