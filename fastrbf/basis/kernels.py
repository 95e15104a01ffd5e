"""The table of radial functions.

Each is written in `u = (epsilon r)² = r² / (2 spread²)`, with SciPy's name and sign. A formula may
use arithmetic, `where`, `sqrt`, `log` and `exp_minus`, which exist for vectors and on the GPU.
"""

from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

from .._inputs.options import choice
from .._runtime.compiling import inline
from .._runtime.simd import Vec, sqrt, switch, where
from .._runtime.types import COMMON_CASES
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
    curvature: ClassVar[Formula]  # the second; anything finite where it is infinite, at u = 0
    cusp = 7  # the lowest power of r in it that is not smooth; 7 stands for any more, or none
    compact = False  # whether it is zero from u = 1 on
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

    def curvature(u: Vec) -> Vec:
        return exp_minus(u)


class ThinPlateSpline(Kernel):
    name, least_degree, scale_free = "thin_plate_spline", 1, True
    cusp = 2

    def value(u: Vec) -> Vec:
        return 0.5 * u * log(u)

    def slope(u: Vec) -> Vec:
        return where(u > 0.0, 0.5 * log(u) + 0.5, 0.0)

    def curvature(u: Vec) -> Vec:
        return where(u > 0.0, 0.5 / u, 0.0)


class Matern52(Kernel):
    name, definite = "matern52", True
    cusp = 5

    def value(u: Vec) -> Vec:
        u = where(u > _FAR, _FAR, u)
        a = sqrt(10.0 * u)
        return (1.0 + a + u * (10.0 / 3.0)) * exp_minus(a)

    def slope(u: Vec) -> Vec:
        a = sqrt(10.0 * where(u > _FAR, _FAR, u))
        return -5.0 / 3.0 * (1.0 + a) * exp_minus(a)

    def curvature(u: Vec) -> Vec:
        return 25.0 / 3.0 * exp_minus(sqrt(10.0 * u))


class Matern32(Kernel):
    name, definite = "matern32", True
    cusp = 3

    def value(u: Vec) -> Vec:
        a = sqrt(6.0 * where(u > _FAR, _FAR, u))
        return (1.0 + a) * exp_minus(a)

    def slope(u: Vec) -> Vec:
        return -3.0 * exp_minus(sqrt(6.0 * u))

    def curvature(u: Vec) -> Vec:
        a = sqrt(6.0 * u)
        return where(u > 0.0, 9.0 * exp_minus(a) / a, 0.0)


class Matern12(Kernel):
    name, definite = "matern12", True
    cusp = 1

    def value(u: Vec) -> Vec:
        return exp_minus(sqrt(2.0 * u))

    def slope(u: Vec) -> Vec:
        a = sqrt(2.0 * u)
        return where(u > 0.0, 0.0 - exp_minus(a) / a, 0.0)

    def curvature(u: Vec) -> Vec:
        a = sqrt(2.0 * where(u > _FAR, _FAR, u))
        return where(u > 0.0, (1.0 + a) * exp_minus(a) / (a * a * a), 0.0)


class WendlandC2(Kernel):
    """Wendland (1995). It and `WendlandC4` are positive definite in up to three dimensions."""

    name, definite, compact = "wendland_c2", True, True
    cusp = 3

    def value(u: Vec) -> Vec:
        r = sqrt(where(u > 1.0, 1.0, u))
        square = (1.0 - r) * (1.0 - r)
        return square * square * (4.0 * r + 1.0)

    def slope(u: Vec) -> Vec:
        rest = 1.0 - sqrt(where(u > 1.0, 1.0, u))
        return -10.0 * rest * rest * rest

    def curvature(u: Vec) -> Vec:
        r = sqrt(where(u > 1.0, 1.0, u))
        return where(u > 0.0, 15.0 * (1.0 - r) * (1.0 - r) / r, 0.0)


class WendlandC4(Kernel):
    name, definite, compact = "wendland_c4", True, True
    cusp = 5

    def value(u: Vec) -> Vec:
        r = sqrt(where(u > 1.0, 1.0, u))
        cube = (1.0 - r) * (1.0 - r) * (1.0 - r)
        return cube * cube * ((35.0 / 3.0 * r + 6.0) * r + 1.0)

    def slope(u: Vec) -> Vec:
        r = sqrt(where(u > 1.0, 1.0, u))
        square = (1.0 - r) * (1.0 - r)
        return -28.0 / 3.0 * square * square * (1.0 - r) * (5.0 * r + 1.0)

    def curvature(u: Vec) -> Vec:
        rest = 1.0 - sqrt(where(u > 1.0, 1.0, u))
        return 140.0 * (rest * rest) * (rest * rest)


class InverseQuadratic(Kernel):
    name, definite = "inverse_quadratic", True

    def value(u: Vec) -> Vec:
        return 1.0 / (1.0 + u)

    def slope(u: Vec) -> Vec:
        return -1.0 / ((1.0 + u) * (1.0 + u))

    def curvature(u: Vec) -> Vec:
        return 2.0 / ((1.0 + u) * (1.0 + u) * (1.0 + u))


class InverseMultiquadric(Kernel):
    name, definite = "inverse_multiquadric", True

    def value(u: Vec) -> Vec:
        return 1.0 / sqrt(1.0 + u)

    def slope(u: Vec) -> Vec:
        return -0.5 / ((1.0 + u) * sqrt(1.0 + u))

    def curvature(u: Vec) -> Vec:
        return 0.75 / ((1.0 + u) * (1.0 + u) * sqrt(1.0 + u))


class Multiquadric(Kernel):
    name, least_degree, covariance = "multiquadric", 0, "gaussian"

    def value(u: Vec) -> Vec:
        return 0.0 - sqrt(1.0 + u)

    def slope(u: Vec) -> Vec:
        return -0.5 / sqrt(1.0 + u)

    def curvature(u: Vec) -> Vec:
        return 0.25 / ((1.0 + u) * sqrt(1.0 + u))


class Linear(Kernel):
    name, least_degree, scale_free = "linear", 0, True
    cusp = 1

    def value(u: Vec) -> Vec:
        return 0.0 - sqrt(u)

    def slope(u: Vec) -> Vec:
        return where(u > 0.0, -0.5 / sqrt(u), 0.0)

    def curvature(u: Vec) -> Vec:
        return where(u > 0.0, 0.25 / (u * sqrt(u)), 0.0)


class Cubic(Kernel):
    name, least_degree, scale_free = "cubic", 1, True
    cusp = 3

    def value(u: Vec) -> Vec:
        return u * sqrt(u)

    def slope(u: Vec) -> Vec:
        return 1.5 * sqrt(u)

    def curvature(u: Vec) -> Vec:
        return where(u > 0.0, 0.75 / sqrt(u), 0.0)


class Quintic(Kernel):
    name, least_degree, scale_free = "quintic", 2, True
    cusp = 5

    def value(u: Vec) -> Vec:
        return 0.0 - u * u * sqrt(u)

    def slope(u: Vec) -> Vec:
        return -2.5 * u * sqrt(u)

    def curvature(u: Vec) -> Vec:
        return -3.75 * sqrt(u)


class SquaredDistance(Kernel):
    name, public = "squared_distance", False

    def value(u: Vec) -> Vec:
        return u

    def slope(u: Vec) -> Vec:
        return 0.0 * u + 1.0

    def curvature(u: Vec) -> Vec:
        return 0.0 * u  # unused, but every common kernel has a case in each switch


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


_COMMON = Gaussian, Matern52, Matern32, SquaredDistance  # all that a default fit needs
assert len(_COMMON) == COMMON_CASES
# Those with a `curvature` come first, so that its switch can end with them.
_OTHERS = (entry for entry in Kernel.__subclasses__() if entry not in _COMMON)
TABLE: tuple[KernelType, ...] = (*_COMMON, *sorted(_OTHERS, key=lambda entry: not entry.public))
for _code, _entry in enumerate(TABLE):
    _entry.code = _code
KERNELS = {entry.name: entry for entry in Kernel.__subclasses__() if entry.public}


def kernel_named(name: Any) -> KernelType:
    return KERNELS[choice(name, "kernel", KERNELS)]


def covariance_of(kernel: KernelType) -> KernelType:
    """The kernel of the Gaussian process that goes with nodes of this kernel."""
    return kernel if kernel.definite else KERNELS[kernel.covariance]


# For compiled code: `radial(code, u)`, `slope(code, u)` and, for a public kernel, `curvature`.
radial = switch([inline(entry.value) for entry in TABLE])
slope = switch([inline(entry.slope) for entry in TABLE])
curvature = switch([inline(entry.curvature) for entry in TABLE if entry in _COMMON or entry.public])
