"""Interpolation of scattered data, with the interface of SciPy's `RBFInterpolator`."""

import copy
import warnings
from dataclasses import dataclass, replace
from types import GenericAlias
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.arrays import doubles, finite
from .._inputs.coordinates import Coordinates
from .._inputs.labels import require_aligned
from .._inputs.options import is_auto, number
from .._inputs.rounding import precision_of
from .._runtime.types import Array
from ..basis.kernels import KernelType, kernel_named
from ..cuda import checked_device
from .dense import Dense
from .local import Local
from .shape import tuned
from .system import Solver, System, monomial_powers
from .twins import Twins
from .values import Values


def _degree(degree: int | None, kernel: KernelType) -> int:
    least = kernel.least_degree
    degree = max(least, 0) if degree is None else int(degree)
    if degree < -1:
        raise ValueError(f"`degree` must be at least -1, which means no polynomial; got {degree}.")
    if -1 < degree < least:
        warnings.warn(
            f"`degree` should not be below {least} for the {kernel.name} kernel, unless it is -1: "
            "the "
            "system may have no unique solution, and `smoothing` may not smooth.",
            stacklevel=3,
        )
    return degree


def _one_number(epsilon: Any) -> float:
    if (array := finite(epsilon, "epsilon")).size != 1:
        raise ValueError(f"`epsilon` must be one number, or 'auto'; got shape {array.shape}.")
    return float(array.item())


@dataclass(frozen=True, eq=False)
class ScatteredFit:
    """All that defines a fitted scattered interpolant. `solution` is from `solver.solve`."""

    coordinates: Coordinates
    twins: Twins
    values: Values
    solver: Solver
    solution: Array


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
    epsilon : float or "auto", optional
        The kernel is `φ(epsilon · r)`. It defaults to 1 for "linear", "thin_plate_spline", "cubic"
        and "quintic"; the others need it. "auto" minimises the leave-one-out error.
    degree : int, optional
        Of the added polynomial; -1 is none. The default is the least that the kernel needs, or 0.
    device : "cpu" or "cuda"
        Where a dense interpolant is evaluated.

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
        epsilon: float | Literal["auto"] | None = None,
        degree: int | None = None,
        *,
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
        width = 1.0 if epsilon is None or is_auto(epsilon) else abs(_one_number(epsilon))
        number(width, "epsilon", positive=True)
        diagonal = np.zeros(()) if is_auto(smoothing) else finite(smoothing, "smoothing")
        if diagonal.shape not in ((), (count,)):
            raise ValueError(f"Expected `smoothing` to be a scalar or have shape ({count},).")
        diagonal = np.full(count, diagonal)
        if neighbors is not None and not neighbors >= 1:
            raise ValueError(f"`neighbors` must be at least 1, or None; got {neighbors!r}.")
        self.neighbors = None if neighbors is None else int(min(neighbors, count))
        self.device = checked_device(device)

        twins = Twins.among(points, precision, values, diagonal == 0, is_auto(smoothing))
        kept, distinct = twins.kept, twins.distinct(values)
        local = self.neighbors if self.neighbors and self.neighbors < len(kept) else None
        if local and self.device == "cuda":
            raise ValueError("device='cuda' evaluates dense interpolants only. Drop `neighbors`.")
        powers = monomial_powers(inputs, _degree(degree, basis), local or len(kept))
        system = System(points[kept], diagonal[kept], basis, width, powers, precision)
        shapes = is_auto(epsilon) and not basis.scale_free
        if shapes or is_auto(smoothing):
            system = tuned(system, distinct, local, shapes, is_auto(smoothing))
        solver: Solver = Dense(system) if local is None else Local(system, local)
        self._fit = ScatteredFit(coordinates, twins, values, solver, solver.solve(distinct))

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
    def epsilon(self) -> float:
        return self._fit.solver.system.epsilon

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
        """An interpolant of new values on the same points, which shares the factorisation."""
        fit, new = self._fit, copy.copy(self)
        values = Values.checked(d, len(self.y))
        new._fit = replace(
            fit, values=values, solution=fit.solver.solve(fit.twins.distinct(values))
        )
        return new

    def _queries(self, x: ArrayLike) -> Array:
        X = self._fit.coordinates.read_table(x, "x")
        if X.ndim != 2:
            raise ValueError(f"`x` must be a 2-dimensional array. Its shape is {X.shape}.")
        if X.shape[1] != self.y.shape[1]:
            raise ValueError(
                f"Expected the second axis of `x` to have length {self.y.shape[1]}, as that of `y` "
                f"has; got {X.shape[1]}."
            )
        return X

    def __call__(self, x: ArrayLike) -> Array:
        """The interpolant at each row of `x`. A row with a NaN gives NaN."""
        X, fit = self._queries(x), self._fit
        return fit.values.restore(fit.solver.evaluate(X, fit.solution, checked_device(self.device)))

    def gradient(self, x: ArrayLike) -> Array:
        """The gradient at each row of `x`: the shape of a call's result, then the inputs."""
        X, fit = self._queries(x), self._fit
        slopes = doubles(fit.solver.gradient(X, fit.solution).swapaxes(1, 2))
        return np.moveaxis(fit.values.layout.restore(slopes, X.shape), 1, -1)

    def loo_residuals(self) -> Array:
        """`d` less what the other points predict at each, without refitting; shaped as `d`.

        A point is left out together with its repeats.
        """
        fit = self._fit
        residuals = fit.solver.loo_residuals(fit.twins.distinct(fit.values), fit.solution)
        return fit.values.restore(fit.twins.expanded(residuals))

    def __repr__(self) -> str:
        return (
            f"RBFInterpolator({len(self.y)} points in {self.y.shape[1]}-D, kernel={self.kernel!r}, "
            f"epsilon={self.epsilon:.4g}, neighbors={self.neighbors})"
        )
