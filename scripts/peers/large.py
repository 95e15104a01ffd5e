"""Scattered interpolation of many points, beside ferreus_rbf.

Each contender runs in a process of its own, so that its peak memory is its own.
"""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np
import psutil

from scripts.problems import FIELD_LAYOUTS, field, field_points, terrain_with_holes

KERNELS = {2: "thin_plate_spline", 3: "linear"}
SIZES = 8000, 20_000, 10**5, 10**6


class Result(NamedTuple):
    fit: float
    queries: float
    peak: float
    miss: float  # at the data, as a share of their range
    answer: np.ndarray


def ours(points, values):
    from fastrbf import RBFInterpolator

    return RBFInterpolator(points, values, kernel=KERNELS[points.shape[1]])


def ferreus(points, values):
    from ferreus_rbf import RBFInterpolator
    from ferreus_rbf import interpolant_config as config

    kinds = config.RBFKernelType
    accuracy = config.FittingAccuracy(1e-6, config.FittingAccuracyType.Relative)
    kernel = kinds.ThinPlateSpline if points.shape[1] == 2 else kinds.Linear
    model = RBFInterpolator(
        points, values, config.InterpolantSettings(kernel, fitting_accuracy=accuracy)
    )
    return lambda x: model.evaluate(x).ravel()


def peak_memory():
    with open("/proc/self/status") as status:
        return next(1024 * int(line.split()[1]) for line in status if line.startswith("VmHWM"))


def measure(fit, points, values, queries):
    """The least times of three runs, or of one if it is long."""
    warm = field_points("uniform", 20_000, points.shape[1])
    fit(warm, field(warm))(warm.repeat(5, axis=0))
    times = []
    while len(times) < 3 and np.sum(times) < 10:
        model, start = None, time.perf_counter()
        model = fit(points, values)
        fitted = time.perf_counter()
        answer = model(queries)
        times.append((fitted - start, time.perf_counter() - fitted))
    peak = peak_memory() if psutil.LINUX else np.nan
    miss = np.abs(model(points) - values).max() / np.ptp(values)
    return Result(*np.min(times, axis=0), peak, miss, answer)


def apart(*arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def row(name, a, b, truth):
    errors = [np.sqrt(np.mean(np.square(each.answer - truth))) for each in (a, b)]
    assert a.miss <= 1e-6 and errors[0] <= 1.02 * errors[1], (name, a.miss, errors)
    cells = [
        f"{x:.3g} / {y:.3g} = **{y / x:.1f}×**" for x, y in ((a.fit, b.fit), (a.queries, b.queries))
    ]
    cells += [f"{a.peak / 1e9:.2f} / {b.peak / 1e9:.2f}", f"{a.miss:.0e} / {b.miss:.0e}"]
    return f"| {name} | {' | '.join(cells)} | {errors[0]:.3g} / {errors[1]:.3g} |"


def lines():
    yield "| fastrbf / ferreus_rbf | Fit, s | Queries, s | Peak, GB | Largest miss | RMSE |"
    yield "|---|--:|--:|--:|--:|--:|"
    uniform = {}
    for axes, kernel in KERNELS.items():
        for count in SIZES:
            points, queries = np.split(field_points("uniform", 2 * count, axes), 2)
            a, b = (apart(fit, points, field(points), queries) for fit in (ours, ferreus))
            uniform[axes, count] = a.fit
            yield row(f"`{kernel}`, {axes}-D, {count:,} points", a, b, field(queries))
    points, heights, holes, truth = terrain_with_holes()
    a, b = (apart(fit, points, heights, holes) for fit in (ours, ferreus))
    yield row(f"Terrain, {len(points):,} cells, {len(holes):,} in holes", a, b, truth)
    yield ""
    yield f"In the holes, the two differ by at most {np.abs(a.answer - b.answer).max():.1g} m."
    yield ""
    yield "| 100,000 points | Fit, s | Over that of uniform points | Largest miss |"
    yield "|---|--:|--:|--:|"
    for name, axes in FIELD_LAYOUTS:
        points = field_points(name, 10**5, axes)
        values = field((points - points.min(axis=0)) / np.ptp(points, axis=0).max())
        a = apart(ours, points, values, points[:1])
        ratio = a.fit / uniform[axes, 10**5]
        yield f"| {name.capitalize()}, {axes}-D | {a.fit:.3g} | {ratio:.1f}× | {a.miss:.0e} |"


if __name__ == "__main__":
    for line in lines():
        print(line, flush=True)
