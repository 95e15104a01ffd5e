"""The entries of the two interpolators."""

import numpy as np

from .._inputs.arrays import doubles
from .._inputs.coordinates import Coordinates
from .._inputs.times import TIME_KINDS, Clock
from .._runtime.types import Array
from ..interpolate.axis import Axis
from ..interpolate.dense import Dense
from ..interpolate.fast import Fast, fast_obstacle
from ..interpolate.grid import GridFit, GridInterpolator, checked_fill, checked_spread
from ..interpolate.local import Local
from ..interpolate.metric import is_singular, stretched
from ..interpolate.scattered import METHODS, RBFInterpolator, ScatteredFit
from ..interpolate.stencil import DAMPED, ENDS, PERIODIC
from ..interpolate.system import Solver, System, monomial_powers
from ..interpolate.twins import Twins
from ..interpolate.values import Values, as_columns
from .entries import Entries, Reader, label_entries, read_kernel, read_labels, under


def _coordinate_entries(coordinates: Coordinates) -> Entries:
    entries = label_entries(coordinates.labels)
    if coordinates.clocks:
        entries["kinds"], entries["origins"] = zip(*coordinates.clocks, strict=True)
    return under("coordinates", entries)


def _read_coordinates(reader: Reader, count: int) -> Coordinates:
    reader = reader["coordinates"]
    clocks: tuple[Clock, ...] = ()
    if "kinds" in reader:
        kinds = reader.texts("kinds", count, among=TIME_KINDS)
        clocks = tuple(
            map(Clock, kinds, reader.integers("origins", count, least=-(2**62)).tolist())
        )
    return Coordinates(read_labels(reader, count), clocks)


def _read_values(reader: Reader, name: str, leading: tuple[int, ...]) -> Array:
    """Real or complex, with these axes first."""
    values = reader.array(name, "fc", None)
    reader.require(values.shape[: len(leading)] == leading, name, "does not fit the points")
    reader.require(np.isfinite(values), name)
    return values


def grid_entries(grid: GridInterpolator) -> Entries:
    fit = grid._fit
    start, step, size, slack = zip(*fit.axes, strict=True)
    entries = {
        "start": start,
        "step": step,
        "size": size,
        "slack": slack,
        "ends": [ENDS[end] for end in fit.ends],
        "relative_spread": fit.spread,
        "weights": grid.weights,
        "nested": fit.nested,
        "bounds_error": bool(grid.bounds_error),
    }
    if grid.fill_value is not None:
        entries["fill_value"] = checked_fill(grid.fill_value, fit.layout)
    return entries | _coordinate_entries(fit.coordinates)


def read_grid(reader: Reader) -> GridInterpolator:
    sizes = reader.integers("size", None, least=1).tolist()
    reader.require(count := len(sizes), "size", "is empty")
    start, step = reader.floats("start", count), reader.floats("step", count)
    reader.require(step != 0, "step")
    slack = reader.floats("slack", count, least=0)
    axes = list(map(Axis, start.tolist(), step.tolist(), sizes, slack.tolist()))
    ends = [ENDS.index(name) for name in reader.texts("ends", count, among=ENDS)]
    nodes = tuple(size - (end == PERIODIC) for size, end in zip(sizes, ends, strict=True))
    reader.require(nodes, "size")
    reader.require([end != DAMPED or n >= 5 for end, n in zip(ends, nodes, strict=True)], "ends")
    weights, layout = as_columns(_read_values(reader, "weights", nodes), count, "weights")
    spread = checked_spread(float(reader.floats("relative_spread")))
    coordinates, nested = _read_coordinates(reader, count), reader.flag("nested")

    grid = object.__new__(GridInterpolator)
    grid._fit = GridFit(axes, ends, spread, weights, layout, coordinates, nested)
    grid.bounds_error = reader.flag("bounds_error")
    fill = reader.array("fill_value", "fc", ()) if "fill_value" in reader else None
    grid.fill_value = checked_fill(fill, layout)
    return grid


def scattered_entries(interpolator: RBFInterpolator) -> Entries:
    fit = interpolator._fit
    system = fit.solver.system
    entries = {
        "points": fit.twins.points,
        "values": fit.values.restore(fit.values.columns),
        "first_twin": fit.twins.first,
        "precision": (system.precision, fit.values.precision),
        "kernel": interpolator.kernel,
        "epsilon": system.epsilon,
        "smoothing": system.smoothing,
        "degree": system.degree,
        "tol": system.tol,
        "method": interpolator.method,
        "is_fast": isinstance(fit.solver, Fast),
        "device": interpolator.device,
    }
    if fit.metric is not None:
        entries["metric"] = fit.metric
    if interpolator.neighbors is not None:
        entries["neighbors"] = interpolator.neighbors
    if not isinstance(fit.solver, Local):
        entries["coefficients"] = fit.solution
    return entries | _coordinate_entries(fit.coordinates)


def read_scattered(reader: Reader) -> RBFInterpolator:
    points = reader.floats("points", None, None)
    reader.require(points.size, "points", "is empty")
    count, inputs = points.shape
    precision, value_precision = reader.positive("precision", 2).tolist()
    values = Values(
        *as_columns(_read_values(reader, "values", (count,)), 1, "values"), value_precision
    )
    first = reader.integers("first_twin", count, below=count)
    reader.require((first <= np.arange(count)) & (first[first] == first), "first_twin")
    twins = Twins(points, precision, first)
    distinct = len(twins.kept)

    neighbors = int(reader.integers("neighbors", least=1)) if "neighbors" in reader else None
    degree = int(reader.integers("degree", least=-1, below=distinct))
    metric = doubles(reader.array("metric", "f", None)) if "metric" in reader else None
    if metric is not None:
        reader.require(
            metric.shape in ((inputs,), (inputs, inputs)), "metric", "has the wrong shape"
        )
        reader.require(np.isfinite(metric).all() and not is_singular(metric), "metric")
    system = System(
        points=stretched(points[twins.kept], metric),
        smoothing=reader.floats("smoothing", distinct),
        kernel=read_kernel(reader),
        epsilon=float(reader.positive("epsilon")),
        powers=monomial_powers(inputs, degree, min(neighbors or distinct, distinct)),
        precision=precision,
        tol=float(reader.positive("tol")),
    )
    is_fast = reader.flag("is_fast")
    reader.require(not is_fast or fast_obstacle(system) is None, "is_fast")
    solver: Solver
    if neighbors and neighbors < distinct:
        solver, solution = Local(system, neighbors), twins.distinct(values)
    else:
        shape = values.columns.shape[1], distinct + len(system.powers)
        solver = Fast(system) if is_fast else Dense(system)
        solution = reader.floats("coefficients", *shape)

    interpolator = object.__new__(RBFInterpolator)
    interpolator._fit = ScatteredFit(
        _read_coordinates(reader, inputs), twins, values, solver, solution, metric
    )
    interpolator.neighbors = neighbors
    interpolator.method = reader.texts("method", among=METHODS)
    interpolator.device = reader.texts("device", among=("cpu", "cuda"))
    return interpolator
