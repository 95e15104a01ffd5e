"""Interpolation of scattered data, with the interface of SciPy's `RBFInterpolator`."""

import copy
import math
import warnings
from functools import cached_property
from types import GenericAlias
from typing import Any, Literal

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from .._inputs.arrays import doubles, finite, numeric, require_finite
from .._inputs.coordinates import Coordinates
from .._inputs.labels import require_aligned
from .._inputs.options import is_auto, number
from .._inputs.rounding import first_equal, first_twins, precision_of, twin_radius
from .._runtime.types import Array
from ..basis.kernels import kernel_code
from ..cuda import checked_device
from .dense import Dense
from .local import Local
from .shape import tuned
from .system import MOST_MISS, System, monomial_powers, value_ranges
from .values import as_columns

_SCALE_FREE = ("linear", "thin_plate_spline", "cubic", "quintic")
_LEAST_DEGREE = {"multiquadric": 0, "linear": 0, "thin_plate_spline": 1, "cubic": 1, "quintic": 2}


def _degree(degree: int | None, kernel: str) -> int:
    least = _LEAST_DEGREE.get(kernel, -1)
    degree = max(least, 0) if degree is None else int(degree)
    if degree < -1:
        raise ValueError(f"`degree` must be at least -1, which means no polynomial; got {degree}.")
    if -1 < degree < least:
        warnings.warn(
            f"`degree` should not be below {least} for the {kernel} kernel, unless it is -1: the "
            "system may have no unique solution, and `smoothing` may not smooth.",
            stacklevel=3,
        )
    return degree


def _one_number(epsilon: Any) -> float:
    if (array := finite(epsilon, "epsilon")).size != 1:
        raise ValueError(f"`epsilon` must be one number, or 'auto'; got shape {array.shape}.")
    return float(array.item())


def _twins(points: Array, precision: float, eligible: Array) -> Array:
    """For each row, the first eligible row that is its twin; or itself, if it is not eligible."""
    first, rows = np.arange(len(points)), np.flatnonzero(eligible)
    radius = twin_radius(points, precision)
    # Distances mix the axes, so an axis of nothing but rounding error counts for nothing.
    radius = np.maximum(radius, min(radius.max(), 1e-14 * np.ptp(points, axis=0).max()))
    first[rows] = rows[first_twins(points[rows], radius)]
    return first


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
        self._coordinates = Coordinates.of_table(y, "y")
        given = self._coordinates.read_table(y, "y")
        precision = max(precision_of(given), precision_of(y))
        if given.ndim != 2 or 0 in given.shape:
            raise ValueError(
                f"`y` must be a 2-dimensional array. Give one point in each row, and at least one; "
                f"got shape {given.shape}."
            )
        self.y = finite(given, "y").copy()
        count, inputs = self.y.shape
        self._set_values(d)
        self.kernel = kernel.lower() if isinstance(kernel, str) else kernel
        code = kernel_code(self.kernel)
        if epsilon is None and self.kernel not in _SCALE_FREE:
            raise ValueError(
                f"`epsilon` must be specified for the {self.kernel} kernel: a number, or 'auto'."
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

        # Twins are one point. Twins with other values need smoothing, unless doubles can tell
        # them apart, as they can neighbours in single precision.
        self._first = _twins(self.y, precision, diagonal == 0)
        if (clash := self._clashes(precision)).any():
            if is_auto(smoothing):
                apart = first_equal(np.column_stack([self._first, self.d]))
            else:
                apart = _twins(self.y, 2.0**-52, diagonal == 0)
            self._first = np.where(np.isin(self._first, self._first[clash]), apart, self._first)
        kept = self._kept
        local = self.neighbors if self.neighbors and self.neighbors < len(kept) else None
        degree = _degree(degree, self.kernel)
        if (terms := math.comb(degree + inputs, inputs)) > (local or len(kept)):
            raise ValueError(
                f"At least {terms} data points are required for `degree` {degree} in {inputs} "
                f"dimensions, but there are {local or len(kept)} distinct points or `neighbors`."
            )
        if local and self.device == "cuda":
            raise ValueError("device='cuda' evaluates dense interpolants only. Drop `neighbors`.")
        powers = monomial_powers(inputs, degree)
        self._system = system = System(self.y[kept], diagonal[kept], code, width, powers, precision)
        shapes = is_auto(epsilon) and self.kernel not in _SCALE_FREE
        if shapes or is_auto(smoothing):
            system = tuned(system, self._distinct_values(), local, shapes, is_auto(smoothing))
        self._system, self._local = system, local
        self._solve()

    def _set_values(self, d: ArrayLike) -> None:
        values = numeric(d, "d", allow_complex=True)
        if values.shape[:1] != self.y.shape[:1]:
            raise ValueError(
                f"Expected the first axis of `d` to have length {len(self.y)}, as `y` has; got "
                f"shape {values.shape}."
            )
        require_finite(values, "d")
        self.d, self._layout = as_columns(values, 1, "d")
        self._value_precision = precision_of(values)

    @cached_property
    def _kept(self) -> Array:
        return np.flatnonzero(self._first == np.arange(len(self.y)))

    @cached_property
    def _solver(self) -> Dense | Local:
        return Dense(self._system) if self._local is None else Local(self._system, self._local)

    def _clashes(self, precision: float) -> Array:
        """The rows whose values differ from their twin's by more than rounding explains."""
        clash, rows = (
            np.zeros(len(self.y), bool),
            np.flatnonzero(self._first != np.arange(len(self.y))),
        )
        if len(rows):
            # A function may cross its range in a thousandth of the points' extent.
            moved = precision * np.abs(self.y).max() / (np.ptp(self.y, axis=0).max() + 1e-300)
            allowed = min(1e3 * moved + 1e-12, MOST_MISS) * value_ranges(self.d)
            allowed += 64 * self._value_precision * np.abs(self.d).max(axis=0)
            clash[rows] = (np.abs(self.d[rows] - self.d[self._first[rows]]) > allowed).any(axis=1)
        return clash

    def _distinct_values(self) -> Array:
        if len(self._kept) == len(self.d):
            return self.d
        if (clash := self._clashes(self._system.precision)).any():
            row = int(clash.argmax())
            raise LinAlgError(
                f"Singular matrix. `y` repeats a point in rows {self._first[row]} and {row}, with "
                "different values of `d`. Average them, or pass some `smoothing`."
            )
        return self.d[self._kept]

    def _solve(self) -> None:
        """A dense interpolant is its coefficients; a local one, its values."""
        values = self._distinct_values()
        self._solution = self._solver.solve(values) if isinstance(self._solver, Dense) else values

    @property
    def epsilon(self) -> float:
        return self._system.epsilon

    @property
    def smoothing(self) -> Array:
        return self._system.smoothing[np.searchsorted(self._kept, self._first)]

    @property
    def powers(self) -> Array:
        """The exponents of each monomial."""
        return self._system.powers.copy()

    @property
    def weights(self) -> Array:
        """Each point's kernel's weight, shaped as `d`. A repeat of an earlier point has 0."""
        if self._local:
            raise AttributeError("With `neighbors`, each query has its own `weights`.")
        weights = np.zeros(self.d.shape)
        weights[self._kept] = self._solution[:, : len(self._kept)].T
        return self._layout.restore(weights, (len(weights),))

    def with_values(self, d: ArrayLike) -> "RBFInterpolator":
        """An interpolant of new values on the same points, which shares the factorisation."""
        self._solver  # noqa: B018 (made now, so that the copy shares it)
        new = copy.copy(self)
        new._set_values(d)
        new._solve()
        return new

    def _queries(self, x: ArrayLike) -> Array:
        X = self._coordinates.read_table(x, "x")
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
        X, solver = self._queries(x), self._solver
        if isinstance(solver, Local):
            out = solver.evaluate(X, self._solution)[..., 0]
        elif checked_device(self.device) == "cuda":
            from ..cuda.centers import DeviceCenters

            out = solver.evaluate(X, self._solution, DeviceCenters(solver.centers))
        else:
            out = solver.evaluate(X, self._solution)
        return self._layout.restore(out, (len(X),))

    def gradient(self, x: ArrayLike) -> Array:
        """The gradient at each row of `x`: the shape of a call's result, then the inputs."""
        X, solver = self._queries(x), self._solver
        if isinstance(solver, Local):
            out = solver.evaluate(X, self._solution, slopes=True)
        else:
            out = solver.gradient(X, self._solution)
        return np.moveaxis(self._layout.restore(doubles(out.swapaxes(1, 2)), X.shape), 1, -1)

    def loo_residuals(self) -> Array:
        """`d` less what the other points predict at each, without refitting; shaped as `d`.

        A point is left out together with its repeats.
        """
        values, solver = self._distinct_values(), self._solver
        if isinstance(solver, Local):
            rows = np.arange(len(values))
            out = values - solver.evaluate(solver.system.points, values, False, rows)[..., 0]
        else:
            out = solver.loo_residuals(values, self._solution)
        out = doubles(out[np.searchsorted(self._kept, self._first)])
        return self._layout.restore(out, (len(out),))

    def __repr__(self) -> str:
        return (
            f"RBFInterpolator({len(self.y)} points in {self.y.shape[1]}-D, kernel={self.kernel!r}, "
            f"epsilon={self.epsilon:.4g}, neighbors={self.neighbors})"
        )
