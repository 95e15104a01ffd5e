"""The Fourier transforms that suit an array."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import fft

from .._runtime.types import Array

_COLUMNS = 64  # enough for the vector units, and few enough for a row to fill whole cache lines


def transforms(x: Array) -> tuple[Callable[..., Array], Callable[..., Array]]:
    """The forward and the inverse one, each taking an array and a length."""
    return (fft.fft, fft.ifft) if x.dtype.kind == "c" else (fft.rfft, fft.irfft)


class FourStep(NamedTuple):
    """The transform of one long real vector, laid out as a matrix of so many `rows`: transforms
    down the columns, the `twiddles`, and transforms along the rows (Bailey 1990).

    SciPy vectorises across transforms and not within one, so this is about twice as fast. The
    frequency `j + rows · k` ends at (j, k), an order that a convolution need not undo.
    """

    rows: int
    twiddles: Array
    conjugates: Array

    @classmethod
    def of(cls, length: int) -> "FourStep":
        """For vectors padded with zeros to at least this `length`."""
        rows = fft.next_fast_len(-(-length // _COLUMNS), real=True)
        angles = -2j * np.pi / (rows * _COLUMNS) * np.arange(rows // 2 + 1)[:, None]
        # Column 8 a + b is a product, which saves three quarters of the exponentials.
        coarse, fine = np.exp(angles * np.arange(0, _COLUMNS, 8)), np.exp(angles * np.arange(8))
        twiddles = (coarse[:, :, None] * fine[:, None]).reshape(-1, _COLUMNS)
        return cls(rows, twiddles, twiddles.conj())

    def in_single_precision(self) -> "FourStep":
        return FourStep(self.rows, *(array.astype(np.complex64) for array in self[1:]))

    def forward(self, x: Array) -> Array:
        padded = np.zeros((self.rows, _COLUMNS), x.dtype)
        padded.reshape(-1)[: len(x)] = x
        halfway = fft.rfft(padded, axis=0)
        halfway *= self.twiddles
        return fft.fft(halfway, overwrite_x=True)

    def convolved(self, spectrum: Array, x: Array) -> Array:
        """The first `len(x)` entries of the product with the circulant matrix of this
        `spectrum`."""
        transform = self.forward(x)
        transform *= spectrum
        halfway = fft.ifft(transform, overwrite_x=True)
        halfway *= self.conjugates
        return fft.irfft(halfway, self.rows, axis=0).reshape(-1)[: len(x)]
