"""The Fourier transforms that suit an array."""

from collections.abc import Callable

from scipy import fft

from .._runtime.types import Array


def transforms(x: Array) -> tuple[Callable[..., Array], Callable[..., Array]]:
    """The forward and the inverse one, each taking an array and a length."""
    return (fft.fft, fft.ifft) if x.dtype.kind == "c" else (fft.rfft, fft.irfft)
