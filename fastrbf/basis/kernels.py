"""The radial functions, each written in `u = (epsilon r)² = r² / (2 spread²)`."""

from .._inputs.options import choice
from .._runtime.compiling import inline
from .._runtime.simd import Vec, sqrt, where
from .elementary import exp_minus, log

KERNELS = (
    "gaussian",
    "inverse_quadratic",
    "inverse_multiquadric",
    "matern32",
    "matern52",
    "multiquadric",
    "linear",
    "thin_plate_spline",
    "cubic",
    "quintic",
)
(
    GAUSSIAN,
    INVERSE_QUADRATIC,
    INVERSE_MULTIQUADRIC,
    MATERN32,
    MATERN52,
    MULTIQUADRIC,
    LINEAR,
    THIN_PLATE_SPLINE,
    CUBIC,
    QUINTIC,
    SQUARED_DISTANCE,
    DISTANCE,
    LOG_DISTANCE,
) = range(13)

_FAR = 1e6  # a Matérn kernel is zero here; further out it could be infinity times zero
_COINCIDENT = 1e-29  # points of size 1 this near differ by rounding alone


def kernel_code(name: str) -> int:
    return KERNELS.index(choice(name, "kernel", KERNELS))


def is_definite(code: int) -> bool:
    """Whether the kernel decays from 1 and is positive definite, so that it is a covariance."""
    return code < MULTIQUADRIC


@inline
def radial(code: int, u: Vec) -> Vec:
    if code == GAUSSIAN:
        return exp_minus(u)
    if code == THIN_PLATE_SPLINE:
        return 0.5 * u * log(u)
    if code == SQUARED_DISTANCE:
        return u
    if code == INVERSE_QUADRATIC:
        return 1.0 / (1.0 + u)
    if code == INVERSE_MULTIQUADRIC:
        return 1.0 / sqrt(1.0 + u)
    if code == MULTIQUADRIC:
        return 0.0 - sqrt(1.0 + u)
    if code == LOG_DISTANCE:
        return where(u > _COINCIDENT, 0.5 * log(u), -1e300)
    if code <= MATERN52:
        u = where(u > _FAR, _FAR, u)
        a = sqrt(u * (6.0 if code == MATERN32 else 10.0))
        return (1.0 + a + u * (0.0 if code == MATERN32 else 10.0 / 3.0)) * exp_minus(a)
    r = sqrt(u)
    if code == DISTANCE:
        return r
    if code == LINEAR:
        return 0.0 - r
    if code == CUBIC:
        return u * r
    return 0.0 - u * u * r


@inline
def slope(code: int, u: Vec) -> Vec:
    """The derivative of `radial` with respect to `u`; zero at a cusp."""
    if code == GAUSSIAN:
        return 0.0 - exp_minus(u)
    if code == THIN_PLATE_SPLINE:
        return 0.5 * log(u) + 0.5
    if code == INVERSE_QUADRATIC:
        return -1.0 / ((1.0 + u) * (1.0 + u))
    if code == INVERSE_MULTIQUADRIC:
        return -0.5 / ((1.0 + u) * sqrt(1.0 + u))
    if code == MULTIQUADRIC:
        return -0.5 / sqrt(1.0 + u)
    if code == LOG_DISTANCE:
        return where(u > _COINCIDENT, 0.5 / u, 0.0)
    if code == MATERN32:
        return -3.0 * exp_minus(sqrt(6.0 * u))
    if code == MATERN52:
        a = sqrt(10.0 * where(u > _FAR, _FAR, u))
        return -5.0 / 3.0 * (1.0 + a) * exp_minus(a)
    r = sqrt(u)
    if code == LINEAR:
        return where(u > 0.0, -0.5 / r, 0.0)
    if code == CUBIC:
        return 1.5 * r
    return -2.5 * u * r
