"""One interpolant through very many points: preconditioned conjugate gradients on fast sums."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.linalg import LinAlgError

from .._inputs.arrays import doubles
from .._runtime.blas import blas_threads
from .._runtime.memory import require_memory
from .._runtime.progress import progress
from .._runtime.types import Array
from ..basis.centers import radial_values
from ..basis.kernels import KernelType
from ..summation.multipole import Targets
from .dense import Dense
from .expansion import OUTPUTS_AT_ONCE, Expansion
from .preconditioner import Preconditioner
from .system import System, no_derivative, value_ranges

_AIM = 0.3  # of `tol`: where the iteration stops
_ACCEPTED = 0.75  # and the most that a fresh sum may find; the rest is for that sum's own error
_MOST_STEPS = 1000
_PATIENCE = 40  # steps without a halving of the residual
_RESTARTS = 4
_CHECKS = 64  # points of each of three kinds at which the fit is summed directly
_DIRECT = {1: 2500, 2: 3500, 3: 16000}  # points up to which direct sums are the faster
_BYTES = 1200  # for each point, at the peak
_RIDGE = 4e-15  # of the kernel's size
# A step's sum may be off by a share of `tol`, and by a smaller one of the residual: the
# preconditioner takes its errors for data, and amplifies them as it does all that is rough.
_OF_TOL, _OF_RESIDUAL = 0.1, 2e-4


def is_faster_than_dense(count: int, axes: int, outputs: int, kernel: KernelType) -> bool:
    """Smooth kernels take more steps, and each output its own, where a factorisation serves all."""
    least = (3000 if axes == 3 else 2500) * {3: 1.3, 5: 2, 7: 4}.get(kernel.cusp, 1)
    return count > least * max(1, outputs / 3) ** 0.5


def fast_obstacle(system: System) -> str | None:
    """Why the fast solver can't serve this system, if it can't."""
    (count, axes), kernel = system.points.shape, system.kernel
    if axes > 3:
        return f"`y` has {axes} columns, and it serves up to 3"
    if system.degree < kernel.least_degree:
        return f"it needs a `degree` of at least {kernel.least_degree} for the {kernel.name} kernel"
    if (system.smoothing < 0).any():
        return "`smoothing` is negative"
    with np.errstate(over="ignore"):
        extent = max(np.ptp(column) for column in system.points.T)
        if not all(1e-50 < size < 1e50 for size in (extent, extent * system.epsilon)):
            return (
                f"`y` spans {extent:.1e}, and it serves 1e-50 to 1e50, with `epsilon` and without"
            )
    return "it takes up to 2³¹ points" if count >= 2**31 else None


class Fast(Expansion):
    """A `Solver` for the system of `Dense`, in O(n log n) time and O(n) memory.

    With Π the projection off the polynomials, it solves `Π (K + diag(smoothing)) w = Π values` for
    weights `w = Π w`, which is positive definite. The polynomial then takes what is left. Inside,
    the points are in the order of the multipole method's tree, and each output is a row.
    """

    def __init__(self, system: System, verbose: bool = False) -> None:
        super().__init__(system)
        self.verbose, self.summation_error = verbose, 0.1 * system.tol

    @cached_property
    def _ordered(self) -> System:
        """What the iteration solves. A ridge of the size of a sum's rounding error keeps that from
        being amplified; restarts take its effect out again."""
        system, multipole = self.system, self.multipole
        r = system.epsilon * multipole.lattice.side * np.linspace(0, 1.5, 7)
        ridge = _RIDGE * np.abs(radial_values(system.kernel, r)).max()
        return replace(
            system,
            points=multipole.tree.points,
            smoothing=system.smoothing[multipole.tree.order] + ridge,
        )

    @cached_property
    def _preconditioner(self) -> Preconditioner:
        with progress(self.verbose, "Preconditioning", "level") as advance:
            return Preconditioner(self._ordered, self.multipole.tree.keys, advance)

    @cached_property
    def _own_targets(self) -> Targets:
        return self.multipole.targets()

    @cached_property
    def _basis(self) -> Array:
        """Orthonormal polynomials, one in each row."""
        return self.polynomials.basis[0].T.take(self.multipole.tree.order, axis=1)

    @property
    def _is_small(self) -> bool:
        count, axes = self.system.points.shape
        return count <= _DIRECT[axes]

    def _own_direct_sums(self, weights: Array, rows: Array | slice = slice(None)) -> Array:
        multipole = self.multipole
        X, plain = multipole.tree.points[rows], no_derivative(multipole.axes)
        return multipole.direct.sums(X, multipole.sources, weights, plain)[0].T

    def _projected(self, rows: Array) -> Array:
        return rows - (rows @ self._basis.T) @ self._basis

    def _iterate(self, residual: Array, allowed: float, advance: Callable) -> Array:
        """Conjugate gradients, for residuals that are shares of the range.

        The sums are inexact, so each direction is made conjugate to the last one explicitly. As
        the steps shrink, the same `allowed` error takes shorter translations.
        """
        multipole, aim = self.multipole, _AIM * self.system.tol
        plain, orders = no_derivative(multipole.axes), None
        weights, direction, image = np.zeros((3, *residual.shape))
        energy, least, since = np.ones((len(residual), 1)), np.inf, 0
        for _ in range(_MOST_STEPS):
            sizes = np.abs(residual).max(axis=1, keepdims=True)
            least, since = (sizes.max(), 0) if sizes.max() < least / 2 else (least, since + 1)
            if not sizes.max() > aim or since > _PATIENCE:
                break
            step = self._projected(np.array([self._preconditioner(row) for row in residual]))
            direction = (sizes > aim) * (step - _dots(step, image) / energy * direction)
            if self._is_small:
                image = self._own_direct_sums(direction)
            else:
                error = np.minimum(allowed, _OF_RESIDUAL * np.maximum(sizes[:, 0], aim))
                moments = multipole.moments(direction, error, orders)
                image, orders = (
                    multipole.sums(self._own_targets, moments, plain)[0].T,
                    moments.orders,
                )
            image = self._projected(image + self._ordered.smoothing * direction)
            energy = np.where(sizes > aim, _dots(direction, image), 1.0)
            if not (energy > 0).all():  # the sums' errors have taken over
                break
            length = _dots(direction, residual) / energy
            weights += length * direction
            residual = residual - length * image
            advance(f"residual {sizes.max():.0e}")
        return self._projected(weights)

    def _remainder(self, values: Array, weights: Array) -> tuple[Array, float]:
        """`values − (K + diag(smoothing)) w` by a fresh sum, and the most that the fit misses by.

        Direct sums confirm that at the worst points, the heaviest, and some all over.
        """
        multipole, plain = self.multipole, no_derivative(self.multipole.axes)
        if self._is_small:
            sums = self._own_direct_sums(weights)
        else:
            sums = self.checked_sums(self._own_targets, weights, plain, np.ones(len(values)))[0].T
        remainder = values - sums - self.system.smoothing[multipole.tree.order] * weights
        misses, count = self._projected(remainder), min(_CHECKS, values.shape[1])
        some = [np.linspace(0, values.shape[1] - 1, count).astype(np.intp)]
        some += [
            np.abs(each).max(axis=0).argpartition(-count)[-count:] for each in (misses, weights)
        ]
        rows = np.concatenate(some)
        direct_misses = misses[:, rows] + (sums[:, rows] - self._own_direct_sums(weights, rows))
        return remainder, float(np.maximum(np.abs(misses).max(), np.abs(direct_misses).max()))

    def _solve_some(self, values: Array, advance: Callable) -> Array:
        """The solution for rows of values with a range of 1. A restart corrects the drift of the
        iteration's own residual."""
        tol, weights, remainder, miss = self.system.tol, np.zeros_like(values), values, np.inf
        for restart in range(_RESTARTS):
            allowed = _OF_TOL * tol / 10**restart
            weights += self._iterate(self._projected(remainder), allowed, advance)
            before, (remainder, miss) = miss, self._remainder(values, weights)
            if miss <= _ACCEPTED * tol or not miss < before / 2:
                break
        if not miss <= _ACCEPTED * tol:
            raise self._error(miss, weights)
        tail = remainder @ self._basis.T @ self.polynomials.basis[1].T
        solution = np.empty_like(weights)
        solution[:, self.multipole.tree.order] = weights
        return np.hstack([solution, tail])

    def _error(self, miss: float, weights: Array) -> LinAlgError:
        system, heaviest = self.system, np.abs(weights).max(axis=0).argmax()
        where = self.multipole.tree.points[heaviest] + self.origin
        way_out = (
            'a rougher kernel, such as "linear"'
            if system.kernel.scale_free
            else f"a larger `epsilon` than {system.epsilon:g}"
        )
        return LinAlgError(
            f"The fast solver misses the data by {miss:.1e} of their range, and `tol` is "
            f"{system.tol:g}. The system is too ill-conditioned: the {system.kernel.name} kernel "
            f"is too smooth for these values at points so close together, most of all near "
            f"{where.tolist()}. Try some `smoothing` (or smoothing='auto'), {way_out}, or a larger "
            "`tol`. Scale axes of unlike units by one `epsilon` each, and drop far-off points."
        )

    def solve(self, values: Array) -> Array:
        count, ranges = len(values), value_ranges(values)
        size = count * (_BYTES + 32.0 * values.shape[1])
        require_memory(
            size, f"The fast solver for {count:,} points", "Pass `neighbors`, such as 50."
        )
        level = values[0] if len(self.system.powers) else 0.0  # which would cost digits
        with blas_threads(1):
            rows = ((values - level) / ranges).T.take(self.multipole.tree.order, axis=1)
            _ = self._basis, self._preconditioner  # so that a refusal comes first, and bars in turn
            with progress(self.verbose, "Solving", "step") as advance:
                groups = np.split(rows, range(OUTPUTS_AT_ONCE, len(rows), OUTPUTS_AT_ONCE))
                solution = np.vstack([self._solve_some(some, advance) for some in groups])
        solution *= ranges[:, None]
        if len(self.system.powers):
            solution[:, count] += level
        return solution

    def _direct_sums(self, X: Array, weights: Array, derivatives: Array) -> Array:
        """In the tree's order, in which the weights of neighbours cancel early."""
        multipole = self.multipole
        ordered = weights.take(multipole.tree.order, axis=1)
        sums = multipole.direct.sums(
            doubles(X - self.origin), multipole.sources, ordered, derivatives
        )
        return doubles(np.moveaxis(sums, 0, -1))

    def loo_residuals(self, values: Array, solution: Array) -> Array:
        """They take the inverse's diagonal, which only a factorisation gives."""
        what = f"`loo_residuals` for {len(values):,} points"
        require_memory(16.0 * len(values) ** 2, what, "Hold out some points and fit the rest.")
        dense = Dense(self.system)
        return dense.loo_residuals(values, dense.solve(values))


def _dots(a: Array, b: Array) -> Array:
    return np.einsum("on,on->o", a, b)[:, None]
