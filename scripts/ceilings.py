"""The machine's ceilings, each hot kernel against its own, and the gain from a second thread."""

import numba
import numpy as np

import fastrbf
from fastrbf._runtime.compiling import compiled
from fastrbf._runtime.simd import WIDE, aligned_zeros, load_wide, prefetch, splat_wide, store, total
from fastrbf._runtime.threads import parallel
from fastrbf._runtime.types import In1, Out1
from scripts.problems import fractional_noise
from scripts.report import best_time, print_table


@compiled
def _multiply_add(x: float, count: int) -> float:
    a, b, c = splat_wide(x), splat_wide(2 * x), splat_wide(3 * x)
    for _ in range(count):
        a, b, c = a * x + x, b * x + x, c * x + x
    return total(a + b + c)


@compiled
def _read(a: In1) -> float:
    sums = splat_wide(0.0)
    for i in range(0, len(a), WIDE):
        prefetch(a, i + 32 * WIDE)
        sums += load_wide(a, i)
    return total(sums)


@compiled
def _update(a: Out1) -> None:
    for i in range(0, len(a), WIDE):
        prefetch(a, i + 32 * WIDE)
        store(a, i, load_wide(a, i) + 1.0)


def on_threads(call):
    """Seconds on one thread and on two."""
    times = np.full(2, np.inf)
    for threads in [1, 2] * 8:  # in turn, so that a busy spell of the machine hits both
        numba.set_num_threads(threads)
        times[threads - 1] = min(times[threads - 1], best_time(call, 0.25)[0])
    return times


def ceilings():
    """Work in a second, on one thread and on two. The array is the size of the largest sweep's."""
    a = aligned_zeros((8_000_000,)) + 1

    def arithmetic():
        parallel(lambda s: _multiply_add(0.5, s.stop - s.start), 10**7, 2)

    return {
        "multiply-adds": 3e7 * WIDE / on_threads(arithmetic),
        "bytes read": a.nbytes / on_threads(lambda: parallel(lambda s: _read(a[s]), len(a), 0.3)),
        "bytes updated": a.nbytes
        / on_threads(lambda: parallel(lambda s: _update(a[s]), len(a), 0.3)),
    }


def kernels(rng):
    """Each: a call, its ceiling, and its work. A multiply or a multiply-add counts as one."""
    X, Z, out = rng.random((4000, 2)), rng.normal(size=(4000, 32)), np.ones((4000, 4000))
    P, y = fastrbf.basis_matrix(X, spread=0.05), rng.normal(size=4000)
    points, queries = rng.random((2000, 3)), rng.random((50_000, 3))
    scattered = fastrbf.RBFInterpolator(points, y[:2000], kernel="gaussian", epsilon=12)
    local = fastrbf.RBFInterpolator(points, y[:2000], neighbors=30)
    grid, at = fastrbf.GridInterpolator(np.arange(4000), y), np.linspace(0, 3999, 2 * 10**6)
    c = fractional_noise(4000)

    def select(criterion):
        options = {"criterion": criterion, "alpha": 0, "regularization": 0, "n_terms": 100}
        return lambda: fastrbf.forward_select(P, y, **options)

    return {
        "basis, d = 2": (
            lambda: fastrbf.basis_matrix(X, spread=1, out=out),
            "bytes updated",
            out.nbytes,
        ),
        "basis, d = 32": (
            lambda: fastrbf.basis_matrix(Z, spread=6, out=out),
            "multiply-adds",
            48 * out.size,
        ),
        "fused evaluation, d = 3": (lambda: scattered(queries), "multiply-adds", 22 * 1e8),
        "selection, err": (select("err"), "bytes read", 100 * 4 * P.size),
        "selection, loo": (select("loo"), "bytes updated", 100 * 4 * P.size),
        "grid evaluation": (lambda: grid(at), "multiply-adds", 18 * 16 * len(at)),
        "30 neighbours": (lambda: local(queries), "multiply-adds", 34**3 / 3 * len(queries)),
        "Levinson (serial)": (
            lambda: fastrbf.solve_toeplitz(c, y, method="levinson"),
            "multiply-adds",
            4000**2,
        ),
    }


if __name__ == "__main__":
    limits = ceilings()
    rows = {
        k: {"1 thread": f"{v[0] / 1e9:.0f}", "2 threads": f"{v[1] / 1e9:.0f}"}
        for k, v in limits.items()
    }
    print_table("Ceilings, in billions a second", rows)
    rows = {}
    for name, (call, ceiling, work) in kernels(np.random.default_rng(0)).items():
        times = on_threads(call)
        one, two = work / times / limits[ceiling]
        shares = {"1 thread": f"{one:.0%}", "2 threads": f"{two:.0%}"}
        rows[name] = {"ceiling": ceiling, **shares, "gain": f"{times[0] / times[1]:.2f}×"}
    print_table("The share of its ceiling that each whole call reaches", rows)
