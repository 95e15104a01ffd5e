"""The table of radial functions.

Each is written in `u = (epsilon r)² = r² / (2 spread²)`, with SciPy's name and sign. A formula may
use arithmetic, `where`, `sqrt`, `log` and `exp_minus`, which exist for vectors and on the GPU.
"""

from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

from .._inputs.options import choice
from .._runtime.compiling import inline
from .._runtime.simd import Vec, sqrt, switch, where
from .elementary import exp_minus, log

Formula: TypeAlias = Callable[[Vec], Vec]

_FAR = 1e6  # a Matérn kernel is zero here; further out it could be infinity times zero
_COINCIDENT = 1e-29  # points of size 1 this near differ by rounding alone


class Kernel:
    """A radial function and its properties. Each subclass is an entry of the table, never made
    into an instance."""

    name: ClassVar[str]
    value: ClassVar[Formula]
    slope: ClassVar[Formula]  # the derivative with respect to u; zero at a cusp
    definite = False  # whether it decays from 1 and is positive definite, as a covariance is
    least_degree = -1  # of the polynomial with which interpolation has one solution
    scale_free = False  # whether `epsilon` leaves an interpolant unchanged
    covariance = "matern52"  # if it is not definite, the kernel of the process that tunes it
    public = True  # whether users can ask for it
    code: ClassVar[int]  # its place in the table, which is how compiled code is told of it


KernelType: TypeAlias = type[Kernel]


class Gaussian(Kernel):
    name, definite = "gaussian", True

    def value(u: Vec) -> Vec:
        return exp_minus(u)

    def slope(u: Vec) -> Vec:
        return 0.0 - exp_minus(u)


class ThinPlateSpline(Kernel):
    name, least_degree, scale_free = "thin_plate_spline", 1, True

    def value(u: Vec) -> Vec:
        return 0.5 * u * log(u)

    def slope(u: Vec) -> Vec:
        return 0.5 * log(u) + 0.5


class Matern52(Kernel):
    name, definite = "matern52", True

    def value(u: Vec) -> Vec:
        u = where(u > _FAR, _FAR, u)
        a = sqrt(10.0 * u)
        return (1.0 + a + u * (10.0 / 3.0)) * exp_minus(a)

    def slope(u: Vec) -> Vec:
        a = sqrt(10.0 * where(u > _FAR, _FAR, u))
        return -5.0 / 3.0 * (1.0 + a) * exp_minus(a)


class Matern32(Kernel):
    name, definite = "matern32", True

    def value(u: Vec) -> Vec:
        a = sqrt(6.0 * where(u > _FAR, _FAR, u))
        return (1.0 + a) * exp_minus(a)

    def slope(u: Vec) -> Vec:
        return -3.0 * exp_minus(sqrt(6.0 * u))


class InverseQuadratic(Kernel):
    name, definite = "inverse_quadratic", True

    def value(u: Vec) -> Vec:
        return 1.0 / (1.0 + u)

    def slope(u: Vec) -> Vec:
        return -1.0 / ((1.0 + u) * (1.0 + u))


class InverseMultiquadric(Kernel):
    name, definite = "inverse_multiquadric", True

    def value(u: Vec) -> Vec:
        return 1.0 / sqrt(1.0 + u)

    def slope(u: Vec) -> Vec:
        return -0.5 / ((1.0 + u) * sqrt(1.0 + u))


class Multiquadric(Kernel):
    name, least_degree, covariance = "multiquadric", 0, "gaussian"

    def value(u: Vec) -> Vec:
        return 0.0 - sqrt(1.0 + u)

    def slope(u: Vec) -> Vec:
        return -0.5 / sqrt(1.0 + u)


class Linear(Kernel):
    name, least_degree, scale_free = "linear", 0, True

    def value(u: Vec) -> Vec:
        return 0.0 - sqrt(u)

    def slope(u: Vec) -> Vec:
        return where(u > 0.0, -0.5 / sqrt(u), 0.0)


class Cubic(Kernel):
    name, least_degree, scale_free = "cubic", 1, True

    def value(u: Vec) -> Vec:
        return u * sqrt(u)

    def slope(u: Vec) -> Vec:
        return 1.5 * sqrt(u)


class Quintic(Kernel):
    name, least_degree, scale_free = "quintic", 2, True

    def value(u: Vec) -> Vec:
        return 0.0 - u * u * sqrt(u)

    def slope(u: Vec) -> Vec:
        return -2.5 * u * sqrt(u)


class SquaredDistance(Kernel):
    name, public = "squared_distance", False

    def value(u: Vec) -> Vec:
        return u

    def slope(u: Vec) -> Vec:
        return 0.0 * u + 1.0


class Distance(Kernel):
    name, public = "distance", False

    def value(u: Vec) -> Vec:
        return sqrt(u)

    def slope(u: Vec) -> Vec:
        return where(u > 0.0, 0.5 / sqrt(u), 0.0)


class LogDistance(Kernel):
    name, public = "log_distance", False

    def value(u: Vec) -> Vec:
        return where(u > _COINCIDENT, 0.5 * log(u), -1e300)

    def slope(u: Vec) -> Vec:
        return where(u > _COINCIDENT, 0.5 / u, 0.0)


TABLE = tuple(Kernel.__subclasses__())
for _code, _entry in enumerate(TABLE):
    _entry.code = _code
KERNELS = {entry.name: entry for entry in TABLE if entry.public}


def kernel_named(name: Any) -> KernelType:
    return KERNELS[choice(name, "kernel", KERNELS)]


def covariance_of(kernel: KernelType) -> KernelType:
    """The kernel of the Gaussian process that goes with nodes of this kernel."""
    return kernel if kernel.definite else KERNELS[kernel.covariance]


# For compiled code: `radial(code, u)` and `slope(code, u)`.
radial = switch([inline(entry.value) for entry in TABLE])
slope = switch([inline(entry.slope) for entry in TABLE])
