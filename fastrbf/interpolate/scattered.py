"""Interpolation of scattered data, with the interface of SciPy's `RBFInterpolator`."""

import copy
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from types import GenericAlias
from typing import Any, Literal

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from .._inputs.arrays import doubles, finite
from .._inputs.coordinates import Coordinates
from .._inputs.labels import require_aligned
from .._inputs.options import choice, derivative_orders, flag, is_auto
from .._inputs.rounding import precision_of
from .._runtime.types import Array
from .._runtime.warning import warn
from ..basis.kernels import KernelType, kernel_named
from ..cuda import checked_device
from .dense import Dense
from .fast import Fast, fast_obstacle, is_faster_than_dense
from .local import Local
from .metric import checked_epsilon, stretched
from .reducing import reduce_points
from .shape import tuned
from .system import MOST_RESIDUAL, Solver, System, monomial_powers, no_derivative, value_ranges
from .twins import Twins
from .values import Values

METHODS = ("auto", "dense", "fast")


def _checked_tol(tol: Any) -> float:
    if not (isinstance(tol, float | np.floating) and 0 < tol < 1):
        raise ValueError(
            f"`tol` must be a share of the values' range, between 0 and 1; got {tol!r}."
        )
    return float(tol)


def _diagonal(smoothing: Any, count: int) -> Array:
    if is_auto(smoothing) or (type(smoothing) is float and smoothing == 0):
        return np.zeros(count)
    diagonal = finite(smoothing, "smoothing")
    if diagonal.shape not in ((), (count,)):
        raise ValueError(f"Expected `smoothing` to be a scalar or have shape ({count},).")
    return np.full(count, diagonal)


def _derivative(nu: Any, inputs: int) -> Array:
    """As `Solver.evaluate` takes it."""
    if type(nu) is int and nu == 0:
        return no_derivative(inputs)
    orders = derivative_orders(nu, inputs)
    if sum(orders) > 2:
        raise ValueError(f"`nu` may ask for derivatives up to the second order; got {nu!r}.")
    return np.repeat(np.eye(inputs), orders, axis=0)[None]


def _degree(degree: int | None, kernel: KernelType) -> int:
    least = kernel.least_degree
    degree = max(least, 0) if degree is None else int(degree)
    if degree < -1:
        raise ValueError(f"`degree` must be at least -1, which means no polynomial; got {degree}.")
    if -1 < degree < least:
        warn(
            f"`degree` should not be below {least} for the {kernel.name} kernel, unless it is -1: "
            "the system may have no unique solution, and `smoothing` may not smooth."
        )
    return degree


def _solved(solver: Solver, values: Array, method: str) -> tuple[Solver, Array]:
    """Where the fast solver fails, "auto" tries the dense one, if that fits in memory."""
    try:
        return solver, solver.solve(values)
    except LinAlgError:
        if method == "auto" and isinstance(solver, Fast):
            with suppress(MemoryError):
                return (dense := Dense(solver.system)), dense.solve(values)
        raise


def _solver_for(system: System, outputs: int, method: str, verbose: bool) -> Solver:
    count, axes = system.points.shape
    is_faster = is_faster_than_dense(count, axes, outputs, system.kernel)
    if method == "fast" or (method == "auto" and is_faster):
        if (obstacle := fast_obstacle(system)) is None:
            return Fast(system, verbose)
        if method == "fast":
            raise ValueError(f"method='fast' can't be used: {obstacle}. Use method='auto'.")
    return Dense(system)


@dataclass(frozen=True, eq=False)
class ScatteredFit:
    """All that defines a fitted scattered interpolant. `solution` is from `solver.solve`.

    With a `metric`, the solver's points and queries are `stretched` by it.
    """

    coordinates: Coordinates
    twins: Twins
    values: Values
    solver: Solver
    solution: Array
    metric: Array | None = None

    @cached_property
    def ranges(self) -> Array:
        return value_ranges(self.values.columns)


class RBFInterpolator:
    """Radial basis function interpolation of scattered data: SciPy's, faster and checked.

    Parameters
    ----------
    y : (points, inputs) array
        Where the data are. Dates and durations are counted in seconds.
    d : (points, ...) array
        The data, real or complex.
    neighbors : int, optional
        Interpolate each query from only this many nearest points.
    smoothing : float, (points,) array or "auto"
        Added to the kernel matrix's diagonal; 0 interpolates exactly.
    kernel : str
        Any kernel of `basis_matrix`.
    epsilon : float, (inputs,) array, (inputs, inputs) array or "auto", optional
        The kernel is `φ(‖epsilon (x − c)‖)`, so a vector or a matrix makes it anisotropic. It
        defaults to 1 for "linear", "thin_plate_spline", "cubic" and "quintic"; the others need it.
        "auto" is the one number with the least leave-one-out error.
    degree : int, optional
        Of the added polynomial; -1 is none. The default is the least that the kernel needs, or 0.
    method : "auto", "dense" or "fast"
        A factorisation, or conjugate gradients on fast sums, for up to three inputs. "auto" takes
        the faster, and turns to the dense one where the fast one fails.
    tol : float
        The most that the fit may miss its data by, as a share of their range.
    verbose : bool
        Whether the fast solver shows its progress.
    device : "cpu" or "cuda"
        Where the interpolant is evaluated, by direct sums on a GPU. Not with `neighbors`.

    Attributes
    ----------
    epsilon, smoothing
        The values in use.

    Examples
    --------
    >>> import numpy as np
    >>> from fastrbf import RBFInterpolator
    >>> points = np.random.default_rng(0).random((200, 2))
    >>> f = RBFInterpolator(points, points.prod(axis=1))
    >>> f([[0.5, 0.5]]).round(3), f.gradient([[0.5, 0.5]]).round(2)
    (array([0.25]), array([[0.5, 0.5]]))
    """

    __class_getitem__: Any = classmethod(GenericAlias)

    def __init__(
        self,
        y: ArrayLike,
        d: ArrayLike,
        neighbors: int | None = None,
        smoothing: ArrayLike | Literal["auto"] = 0.0,
        kernel: str = "thin_plate_spline",
        epsilon: ArrayLike | Literal["auto"] | None = None,
        degree: int | None = None,
        *,
        method: Literal["auto", "dense", "fast"] = "auto",
        tol: float = MOST_RESIDUAL,
        verbose: bool = False,
        device: Literal["cpu", "cuda"] = "cpu",
    ) -> None:
        require_aligned(y, "y", d=d, smoothing=smoothing)
        coordinates = Coordinates.of_table(y, "y")
        given = coordinates.read_table(y, "y")
        if given.ndim != 2 or 0 in given.shape:
            raise ValueError(
                f"`y` must be a 2-dimensional array. Give one point in each row, and at least one; "
                f"got shape {given.shape}."
            )
        points, precision = finite(given, "y").copy(), max(precision_of(given), precision_of(y))
        count, inputs = points.shape
        values = Values.checked(d, count)
        basis = kernel_named(kernel.lower() if isinstance(kernel, str) else kernel)
        if epsilon is None and not basis.scale_free:
            raise ValueError(
                f"`epsilon` must be specified for the {basis.name} kernel: a number, or 'auto'."
            )
        is_given = epsilon is not None and not is_auto(epsilon)
        width, metric = checked_epsilon(epsilon, inputs) if is_given else (1.0, None)
        diagonal = _diagonal(smoothing, count)
        if neighbors is not None and not neighbors >= 1:
            raise ValueError(f"`neighbors` must be at least 1, or None; got {neighbors!r}.")
        self.neighbors = None if neighbors is None else int(min(neighbors, count))
        self.device, self.method = checked_device(device), choice(method, "method", METHODS)
        tol, verbose = _checked_tol(tol), flag(verbose, "verbose")

        twins = Twins.among(points, precision, values, diagonal == 0, is_auto(smoothing))
        kept, distinct = twins.kept, twins.distinct(values)
        local = self.neighbors if self.neighbors and self.neighbors < len(kept) else None
        if local and self.device == "cuda":
            raise ValueError("device='cuda' evaluates dense interpolants only. Drop `neighbors`.")
        if local and method == "fast":
            raise ValueError("method='fast' fits all the points at once. Drop `neighbors`.")
        powers = monomial_powers(inputs, _degree(degree, basis), local or len(kept))
        system = System(
            stretched(twins.of_kept(points), metric),
            twins.of_kept(diagonal),
            basis,
            width,
            powers,
            precision,
            tol,
        )
        shapes = is_auto(epsilon) and not basis.scale_free
        if shapes or is_auto(smoothing):
            system = tuned(system, distinct, local, shapes, is_auto(smoothing))
        solver = (
            Local(system, local)
            if local
            else _solver_for(system, distinct.shape[1], method, verbose)
        )
        self._fit = ScatteredFit(
            coordinates, twins, values, *_solved(solver, distinct, method), metric
        )

    @property
    def y(self) -> Array:
        """The points, read-only."""
        return np.broadcast_to(self._fit.twins.points, self._fit.twins.points.shape)

    @property
    def d(self) -> Array:
        """The values as real columns, as SciPy has them; read-only."""
        return np.broadcast_to(self._fit.values.columns, self._fit.values.columns.shape)

    @property
    def kernel(self) -> str:
        return self._fit.solver.system.kernel.name

    @property
    def epsilon(self) -> Any:
        metric = self._fit.metric
        return self._fit.solver.system.epsilon if metric is None else metric.copy()

    @property
    def tol(self) -> float:
        return self._fit.solver.system.tol

    @property
    def smoothing(self) -> Array:
        return self._fit.twins.expanded(self._fit.solver.system.smoothing)

    @property
    def powers(self) -> Array:
        """The exponents of each monomial."""
        return self._fit.solver.system.powers.copy()

    @property
    def weights(self) -> Array:
        """Each point's kernel's weight, shaped as `d`. A repeat of an earlier point has 0."""
        fit = self._fit
        weights = np.zeros(fit.values.columns.shape)
        weights[fit.twins.kept] = fit.solver.weights(fit.solution)
        return fit.values.restore(weights)

    def with_values(self, d: ArrayLike) -> "RBFInterpolator":
        """An interpolant of new values on the same points, which shares the factorisation or
        the preconditioner."""
        fit, new = self._fit, copy.copy(self)
        values = Values.checked(d, len(self.y))
        solver, solution = _solved(fit.solver, fit.twins.distinct(values), self.method)
        new._fit = replace(fit, values=values, solver=solver, solution=solution)
        return new

    def reduced(self, tol: float) -> "RBFInterpolator":
        """An interpolant on few of the points that misses none by more than `tol` of the range.

        Forward selection picks the points, and fits the data by least squares. So the new
        interpolant's `d` is within `tol` of the data, not always equal to them. With `smoothing`,
        the data are the smoothed values.
        """
        fit, tol = self._fit, _checked_tol(tol)
        system, values = fit.solver.system, fit.twins.distinct(fit.values)
        plain = no_derivative(system.points.shape[1])
        if system.smoothing.any():
            values = fit.solver.evaluate(system.points, fit.solution, plain, fit.ranges)[..., 0]
        level = values[0] if len(system.powers) else 0.0
        new = copy.copy(self)
        new.neighbors = None

        def misses(rows: Array, shares: Array) -> Array:
            """Makes `new` the interpolant of these."""
            own = fit.values._replace(columns=doubles(level + shares * fit.ranges))
            part = replace(
                system,
                points=system.points[rows],
                smoothing=np.zeros(len(rows)),
                tol=min(system.tol, tol / 10),
            )
            solver, solution = _solved(
                _solver_for(part, shares.shape[1], "auto", False), own.columns, "auto"
            )
            twins = Twins(fit.twins.points[fit.twins.kept[rows]], system.precision)
            new._fit = replace(fit, twins=twins, values=own, solver=solver, solution=solution)
            fitted = solver.evaluate(system.points, solution, plain, fit.ranges)[..., 0]
            return (np.abs(fitted - values) / fit.ranges).max(axis=1)

        reduce_points(system, (values - level) / fit.ranges, tol, misses)
        return new

    def _evaluate(self, x: ArrayLike, derivatives: Array) -> tuple[Array, tuple[int, ...]]:
        """(rows, real numbers of a value, derivatives), and the leading shape of `x`."""
        fit = self._fit
        X, inputs = fit.coordinates.read_table(x, "x"), fit.twins.points.shape[1]
        if X.ndim < 2 and (inputs == 1 or X.shape != (inputs,)):
            raise ValueError(
                f"`x` must be a 2-dimensional array. Give it the shape (..., {inputs}), with a "
                f"point's coordinates last; got {X.shape}."
            )
        if X.shape[-1] != inputs:
            raise ValueError(
                f"Expected the {'second' if X.ndim == 2 else 'last'} axis of `x` to have length "
                f"{inputs}, as the second of `y` has; got {X.shape[-1]}."
            )
        rows, device = X.reshape(-1, inputs), checked_device(self.device)
        options = fit.solution, stretched(derivatives, fit.metric), fit.ranges, device
        if fit.metric is None:
            return fit.solver.evaluate(rows, *options), X.shape[:-1]
        out = np.empty((len(rows), len(fit.ranges), len(derivatives)))
        step = max(2**18, 2 * len(fit.twins.points))
        for start in range(0, len(rows), step):
            some = slice(start, start + step)
            out[some] = fit.solver.evaluate(stretched(rows[some], fit.metric), *options)
        return out, X.shape[:-1]

    def __call__(self, x: ArrayLike, nu: int | Sequence[int] = 0) -> Array:
        """Values or derivatives at `x` (..., inputs). A point with a NaN gives NaN.

        `nu` is the order of the derivative along each axis, up to 2 in all.
        """
        out, leading = self._evaluate(x, _derivative(nu, self._fit.twins.points.shape[1]))
        return self._fit.values.layout.restore(doubles(out[..., 0]), leading)

    def gradient(self, x: ArrayLike) -> Array:
        """The gradient at `x` (..., inputs): the shape of a call's result, then the inputs."""
        inputs = self._fit.twins.points.shape[1]
        out, leading = self._evaluate(x, np.eye(inputs)[:, None])
        slopes = self._fit.values.layout.restore(doubles(out.swapaxes(1, 2)), (*leading, inputs))
        return np.moveaxis(slopes, len(leading), -1)

    def loo_residuals(self) -> Array:
        """`d` less what the other points predict at each, without refitting; shaped as `d`.

        A point is left out together with its repeats.
        """
        fit = self._fit
        residuals = fit.solver.loo_residuals(fit.twins.distinct(fit.values), fit.solution)
        return fit.values.restore(fit.twins.expanded(residuals))

    def __repr__(self) -> str:
        epsilon = f"{self.epsilon:.4g}" if self._fit.metric is None else self.epsilon.tolist()
        return (
            f"RBFInterpolator({len(self.y)} points in {self.y.shape[1]}-D, kernel={self.kernel!r}, "
            f"epsilon={epsilon}, neighbors={self.neighbors})"
        )
