"""The exponential and the logarithm on vectors, each good to about an ulp."""

from .._runtime.compiling import inline
from .._runtime.simd import Vec, bits_add, bits_and, bits_left, bits_right, where

_LOG2_E = 1.4426950408889634
_LN2_HIGH = 0.693145751953125  # few bits, so its product with an exponent is exact
_LN2_LOW = 1.4286068203094173e-06
_ROUNDER = 1.5 * 2.0**52 + 1023  # a sum with this holds a biased exponent in its low bits
_ONE = 0x3FF0000000000000
_ROOT_HALF = 0x3FE6A09E667F3BCD
_TWO_TO_52 = 0x4330000000000000
_FRACTION = 2**52 - 1


@inline
def exp_minus(x: Vec) -> Vec:
    """`exp(-x)` for `x >= 0`. A result that would be subnormal is zero; NaN stays NaN."""
    x = where(x > 708.0, 709.0, x)  # whose biased exponent is zero
    shifted = _ROUNDER - x * _LOG2_E
    power = shifted - _ROUNDER
    r = (power * -_LN2_HIGH - x) - power * _LN2_LOW
    # A Chebyshev fit of (exp(r) - 1 - r) / r² on |r| <= log(2) / 2.
    p = (r * 2.510038549551032e-08 + 2.7620088445409746e-07) * r + 2.7557268459997064e-06
    p = (p * r + 2.4801521295954376e-05) * r + 0.00019841269863053618
    p = (p * r + 0.0013888888917213717) * r + 0.008333333333330062
    p = (p * r + 0.04166666666662413) * r + 0.16666666666666669
    p = p * r + 0.5000000000000001
    return ((p * r + 1.0) * r + 1.0) * bits_left(shifted, 52)


@inline
def log(x: Vec) -> Vec:
    """The logarithm of a positive, normal `x`. Zero gives about -709, so `x * log(x)` is zero."""
    moved = bits_add(x, _ONE - _ROOT_HALF)
    power = bits_add(bits_right(moved, 52), _TWO_TO_52) - (2.0**52 + 1023)
    f = bits_add(bits_and(moved, _FRACTION), _ROOT_HALF) - 1.0  # x = (1 + f) 2^power
    s = f / (f + 2.0)
    z = s * s
    # A Chebyshev fit of (2 atanh(s) / s - 2) / z.
    p = (z * 0.14616585424888623 + 0.15331710618210773) * z + 0.18182889455674947
    p = (p * z + 0.22222211130259878) * z + 0.2857142862600327
    p = (p * z + 0.39999999999899444) * z + 0.666666666666667
    return power * (_LN2_HIGH + _LN2_LOW) + (f - s * (f - p * z))
