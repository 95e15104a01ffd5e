"""Gaussian interpolation of uniform samples, in linear time."""

import math
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from .._inputs.arrays import doubles, numeric, require_finite
from .._inputs.containers import is_frame
from .._inputs.coordinates import Coordinates
from .._inputs.labels import ColumnLabels, on_grid, require_same_axes, vector_name
from .._inputs.options import choice, derivative_orders, number
from .._inputs.rounding import precision_of
from .._runtime.blas import blas_threads
from .._runtime.memory import require_memory
from .._runtime.types import Array
from ..toeplitz.operator import Toeplitz
from .axis import Axis, automatic_ends, solve_along, uniform_axis
from .stencil import ENDS, Stencil, node_column
from .values import ValueLayout, as_columns

_NARROWEST, _WIDEST = 0.1, 8.0
_THREADED = 2000  # weights; for fewer, BLAS starts no threads
_MOST_RESIDUAL = 1e-7  # of the values' size


def _vectors(points: Any) -> Any:
    """One axis or several, as several."""
    several = isinstance(points, tuple | list) and any(np.ndim(p) for p in points[:1])
    return points if several else [points]


def _checked_ends(ends: str | Sequence[str], axes: list[Axis]) -> list[str]:
    kinds = [ends] * len(axes) if isinstance(ends, str) else list(ends)
    if len(kinds) != len(axes):
        raise ValueError(f"`ends` must be one name, or one for each of the {len(axes)} axes.")
    for a, axis in enumerate(axes):
        kind = choice(kinds[a], "ends", ("auto", *ENDS, "wrap"))
        # One sample is a constant along its axis, and four leave nothing to damp.
        if axis.size == 1 or (kind == "damped" and axis.size < 5):
            kinds[a] = "cubic"
    return kinds


def _lines(columns: Array, a: int) -> Array:
    """A view (before, axis a, after)."""
    return columns.reshape(math.prod(columns.shape[:a]), columns.shape[a], -1)


def checked_spread(value: Any) -> float:
    spread = number(value, "relative_spread") or 0.0
    if not _NARROWEST <= spread <= _WIDEST:
        raise ValueError(
            f"`relative_spread` must be from {_NARROWEST} to {_WIDEST:g} steps of the grid; "
            f"got {value}. Try the default, 0.9."
        )
    return spread


def checked_fill(value: Any, layout: ValueLayout) -> complex | None:
    if value is None:
        return None
    fill = numeric(value, "fill_value", allow_complex=True)
    if fill.size != 1 or (fill.imag.any() and not layout.complex):
        raise ValueError(
            f"`fill_value` must be one number, and real unless `values` are complex; got {value!r}."
        )
    return complex(fill.item()) if fill.imag.any() else float(fill.real.item())


def _samples(values: Array, axes: list[Axis], ends: list[str]) -> Array:
    """Checked, and without the repeated end of a periodic axis."""
    shape = tuple(axis.size for axis in axes)
    if values.shape[: len(shape)] != shape:
        raise ValueError(
            f"`values` must have shape {shape}, or that with more axes after it, to match "
            f"`points`; got {values.shape}."
        )
    require_memory(8.0 * values.size, "The weights", "Interpolate the grid in pieces.")
    require_finite(values, "values")
    for a in (a for a, kind in enumerate(ends) if kind == "periodic"):
        along = np.moveaxis(values, a, 0)
        precision = 1e-9 + 100 * precision_of(values) if values.dtype.kind in "fc" else 0.0
        if np.abs(along[0] * 1.0 - along[-1]).max() > precision * np.abs(values).max():
            raise ValueError(
                f"With periodic `ends`, the last of the `values` along axis {a} must repeat "
                "the first. If it is one step before the repeat, pass ends='wrap'."
            )
        values = np.moveaxis(along[:-1], 0, a)
    return values


@dataclass(frozen=True, eq=False)
class GridFit:
    """All that defines a fitted grid interpolant.

    `weights` is (n₁, …, n_d, real numbers of one value). `ends` holds places in `ENDS`. `nested`
    says whether `points` was a tuple, which decides how a query of one axis is read.
    """

    axes: list[Axis]
    ends: list[int]
    spread: float
    weights: Array
    layout: ValueLayout
    coordinates: Coordinates
    nested: bool


class GridInterpolator:
    """Interpolates samples on a uniform grid of any dimension with one Gaussian for each.

    Fitting and evaluation take constant time for each point.

    Parameters
    ----------
    points : (n,) array, or a tuple of them
        Uniform axes, ascending or descending. Dates and durations are counted in seconds.
    values : (n₁, …, n_d, ...) array
        Real or complex, with any trailing axes.
    relative_spread : float
        The Gaussians' σ in steps of the grid, from 0.1 to 8. Above about 2 the system is too
        ill-conditioned for rough data.
    ends : "auto", "cubic", "damped", "zero", "periodic" or "wrap", or one for each axis
        "cubic" continues the weights past the ends as the cubic through the last four, and
        "damped" as the least-squares cubic of the last five. "auto" takes the second where the
        data are rough. "zero" adds nothing, and with `relative_spread=0.6` is the Toeplitz paper's
        network. "periodic" needs the last sample to repeat the first, as
        `scipy.interpolate.CubicSpline` does; "wrap" is periodic without the repeat.
    bounds_error : bool
        Whether a query outside the grid raises `ValueError`.
    fill_value : float, complex or None
        Otherwise, the value there. None extrapolates.

    Examples
    --------
    >>> import numpy as np
    >>> from fastrbf import GridInterpolator
    >>> x = np.linspace(0, 3, 31)
    >>> f = GridInterpolator(x, np.sin(x))
    >>> print(f(np.pi / 6).round(5), f(np.pi / 3, nu=1).round(5))
    0.5 0.5
    """

    def __init__(
        self,
        points: ArrayLike | Sequence[ArrayLike],
        values: ArrayLike,
        *,
        relative_spread: float = 0.9,
        ends: str | Sequence[str] = "auto",
        bounds_error: bool = True,
        fill_value: complex | None = math.nan,
    ) -> None:
        given = _vectors(points)
        nested = given is points
        places, labels = on_grid(values, given)
        coordinates = Coordinates.of_columns(ColumnLabels(labels), given, "points")
        names = [f"points[{a}]" if nested else "points" for a in range(len(given))]
        axes = [
            uniform_axis(coordinates.read_column(a, given[a], name), name)
            for a, name in enumerate(names)
        ]
        kinds, spread = _checked_ends(ends, axes), checked_spread(relative_spread)
        samples = numeric(values, "values", allow_complex=True)
        if samples.ndim >= len(given) and list(places) != list(range(len(given))):
            samples = np.moveaxis(samples, places, range(len(given)))
        samples = _samples(samples, axes, kinds)
        weights, layout = as_columns(samples, len(given), "values")
        codes = []
        for a, kind in enumerate(kinds):
            if kind == "wrap":
                axes[a], kind = axes[a]._replace(size=axes[a].size + 1), "periodic"
            codes.append(automatic_ends(_lines(weights, a)) if kind == "auto" else ENDS.index(kind))
        self._fit = GridFit(axes, codes, spread, weights, layout, coordinates, nested)
        self.bounds_error = bool(bounds_error)
        self.fill_value = checked_fill(fill_value, layout)
        self._solve(samples)

    @property
    def relative_spread(self) -> float:
        """The Gaussians' σ in steps of the grid. It is read-only, as the weights depend on it."""
        return self._fit.spread

    def _solve(self, samples: Array) -> None:
        spread, weights = self.relative_spread, self._fit.weights
        too_wide = LinAlgError(
            f"`relative_spread` = {spread:g} is too wide: the system is so ill-conditioned that "
            "the interpolant would miss its own data. Try a smaller one, such as the default 0.9."
        )
        try:  # BLAS's threads, once woken, would spin against those of the first queries
            with blas_threads(1) if weights.size > _THREADED else nullcontext():
                for a, ends in enumerate(self._fit.ends):  # the matrix is a Kronecker product
                    solve_along(_lines(weights, a), spread, ends)
        except LinAlgError as error:
            raise too_wide from error
        # The condition number is about exp(π² spread² / 2) for each axis.
        if len(self._fit.axes) * (math.pi * spread) ** 2 / 2 > math.log(1e6):
            whole = [axis._replace(start=0.0, step=1.0) for axis in self._fit.axes]
            fitted = self._resample(whole, [np.arange(n) for n in weights.shape[:-1]], 0)
            residual = np.abs(fitted - samples).max(axis=tuple(range(len(whole))))
            size = np.abs(samples * 1.0).max(axis=tuple(range(len(whole))))
            if not (residual <= _MOST_RESIDUAL * size).all():
                raise too_wide

    @property
    def weights(self) -> Array:
        """Each sample's Gaussian's weight, read-only. A periodic axis omits its repeated end."""
        weights = self._fit.layout.restore(self._fit.weights, self._fit.weights.shape[:-1])
        weights.flags.writeable = False
        return weights

    @cached_property
    def condition_number(self) -> float:
        """In the 1-norm, of the Toeplitz matrix or the Kronecker product of one for each axis."""
        columns = (
            np.pad(node_column(self.relative_spread, ends), (0, min(n, 10**4)))[: min(n, 10**4)]
            for ends, n in zip(self._fit.ends, self._fit.weights.shape, strict=False)
        )  # it has stopped changing long before 10⁴ samples
        return math.prod(Toeplitz(column).cond(1) for column in columns)

    def _evaluate(
        self, axes: Any, ends: Any, orders: Any, X: Array, weights: Array, precision: float
    ) -> Array:
        """NaN out of bounds, unless that is an error or extrapolated."""
        bounded = self.bounds_error or self.fill_value is not None
        stencil = Stencil(axes, self.relative_spread, ends, orders, bounded, precision)
        out, outside = stencil.evaluate(X, weights)
        if self.bounds_error and outside is not None:
            limits = [sorted([a.start, a.start + a.step * (a.size - 1)]) for a in axes]
            times = (
                ", with times in seconds from the grid's" if self._fit.coordinates.clocks else ""
            )
            raise ValueError(
                f"`xi` is out of bounds: {X[outside].tolist()} lies outside {limits}{times}. Pass "
                "`bounds_error=False` to get `fill_value` there, or also `fill_value=None` to "
                "extrapolate."
            )
        return out

    def _finish(self, out: Array, leading: tuple[int, ...], coordinates: Iterable[Array]) -> Array:
        """Put `fill_value` wherever the result is NaN and the query is not."""
        result = self._fit.layout.restore(doubles(out), leading)
        if not self.bounds_error and self.fill_value is not None:
            outside = np.isnan(out[..., 0]).reshape(leading)
            for x in coordinates:
                outside = outside & ~np.isnan(x)
            result[outside] = self.fill_value
        return result

    def _read_each(self, vectors: Sequence[Any], name: str) -> list[Array]:
        """One array for each axis. Named ones must be in the grid's order."""
        given, names = tuple(map(vector_name, vectors)), self._fit.coordinates.labels.names or ()
        if any(each in names and each != own for each, own in zip(given, names, strict=False)):
            raise ValueError(f"`{name}` has the axes {given}. Give them in the order {names}.")
        return [self._fit.coordinates.read_column(a, x, name) for a, x in enumerate(vectors)]

    def _queries(self, xi: Any) -> tuple[Array, float]:
        """With shape (..., axes), and their precision."""
        count = len(self._fit.axes)
        if count > 1 and isinstance(xi, tuple) and len(xi) == count:  # as from `np.meshgrid`
            require_same_axes(xi, "xi")
            columns = self._read_each(xi, "xi")
            return np.stack(np.broadcast_arrays(*columns), axis=-1), max(map(precision_of, columns))
        if count > 1 or (self._fit.nested and is_frame(xi)):
            X = self._fit.coordinates.read_table(xi, "xi")
        else:
            X = self._fit.coordinates.read_column(0, xi, "xi")
            X = X if self._fit.nested and X.ndim > 1 and X.shape[-1] == 1 else X[..., None]
        if X.shape[-1:] != (count,):
            raise ValueError(f"`xi` must have shape (..., {count}); got {X.shape}.")
        return X, max(precision_of(X), precision_of(xi))

    def __call__(self, xi: ArrayLike, nu: int | Sequence[int] = 0) -> Array:
        """Values or derivatives at `xi`: any shape for one axis, and `(..., ndim)` for several.

        `nu` is the order of the derivative along each axis. A query with a NaN gives NaN.
        """
        X, precision = self._queries(xi)
        rows, weights = (
            X.reshape(-1, X.shape[-1]),
            self._fit.weights.reshape(-1, self._fit.weights.shape[-1]),
        )
        out = self._evaluate(
            self._fit.axes,
            self._fit.ends,
            derivative_orders(nu, len(self._fit.axes)),
            rows,
            weights,
            precision,
        )
        return self._finish(out, X.shape[:-1], np.moveaxis(X, -1, 0))

    def resample(
        self, points: ArrayLike | Sequence[ArrayLike], nu: int | Sequence[int] = 0
    ) -> Array:
        """Values on the grid of `points`, one axis at a time, which is far faster than a call.

        `points` is a vector or a tuple of them, as in the constructor, but need not be uniform.
        """
        given = _vectors(points)
        if len(given) != len(self._fit.axes) or any(np.ndim(x) != 1 for x in given):
            raise ValueError(f"`points` must be {len(self._fit.axes)} vectors, one for each axis.")
        new = self._read_each(given, "points")
        size = 16.0 * math.prod(map(len, new)) * self._fit.weights.shape[-1]
        require_memory(size, "The resampled grid", "Resample it in pieces.")
        return self._resample(self._fit.axes, new, nu)

    def _resample(self, axes: Sequence[Any], new: list[Array], nu: Any) -> Array:
        orders, result = derivative_orders(nu, len(self._fit.axes)), self._fit.weights
        # Axes that shrink go first, so that no step is larger than the input or the output.
        for a in np.argsort([len(x) / n for x, n in zip(new, result.shape, strict=False)]):
            lines = doubles(np.moveaxis(result, a, 0))
            flat = lines.reshape(len(lines), lines[0].size)
            out = self._evaluate(
                [axes[a]],
                [self._fit.ends[a]],
                [orders[a]],
                new[a][:, None],
                flat,
                precision_of(new[a]),
            )
            result = np.moveaxis(out.reshape(len(out), *lines.shape[1:]), 0, a)
        return self._finish(result, result.shape[:-1], np.ix_(*map(doubles, new)))

    def __repr__(self) -> str:
        shape, ends = (
            tuple(axis.size for axis in self._fit.axes),
            [ENDS[end] for end in self._fit.ends],
        )
        return f"GridInterpolator({shape} samples, relative_spread={self.relative_spread}, {ends=})"
