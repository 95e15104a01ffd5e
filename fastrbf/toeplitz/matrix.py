"""A Toeplitz matrix with a unit diagonal: its norms, and its products."""

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from .._runtime.types import Array
from .banded import band_product, bandwidth
from .centrosymmetric import Centrosymmetric, prefer_dense
from .fourier import transforms

_WIDEST_PRODUCT = 64  # lags; a wider band is multiplied faster by FFT


class UnitToeplitz:
    """The matrix with first column `c / |c[0]|`. `column` holds that as far as the band reaches."""

    def __init__(self, c: Array) -> None:
        self.n, self.unit = len(c), abs(float(c[0].real)) or 1.0
        self.is_real = c.dtype.kind == "f"
        self.band = bandwidth(c, self.unit)
        self.column = c[: self.band + 1] / self.unit

    def padded(self) -> Array:
        """The whole first column."""
        return np.concatenate([self.column, np.zeros(self.n - len(self.column))])

    @cached_property
    def norm(self) -> float:
        """The 1-norm."""
        sums, n = np.cumsum(np.abs(self.column)), min(self.n, 2 * self.band + 1)
        reach = sums[np.minimum(np.arange(n), self.band)]
        return float((reach + reach[::-1]).max() - sums[0])

    def frobenius(self) -> float:
        lengths = self.n - np.arange(self.band + 1)
        return math.sqrt(2 * lengths @ np.abs(self.column) ** 2 - self.n)

    def eigenvalues(self, transform: Callable[[Array], Array]) -> Array:
        """Of a circulant matrix that has this one in its corner, by a Fourier `transform` that pads
        to at least `n + band`."""
        return np.subtract(2 * transform(self.column).real, self.column[0].real)

    @cached_property
    def spectrum(self) -> tuple[int, Array]:
        """The order of such a matrix, and its `eigenvalues` as `transforms` orders them."""
        size = 2 * fft.next_fast_len((self.n + self.band + 1) // 2, real=True)
        return size, self.eigenvalues(partial(transforms(self.column)[0], n=size))

    @cached_property
    def _dense(self) -> Centrosymmetric:
        c, half = self.padded(), (self.n + 1) // 2
        lags = np.concatenate([c[:0:-1], c[:half]])
        return Centrosymmetric(sliding_window_view(lags, half)[::-1])

    def product(self, X: Array) -> Array:
        """For vectors in rows, which must be real if the matrix is."""
        if self.is_real and self.band <= min(_WIDEST_PRODUCT, self.n // 8):
            return band_product(self.column, X)
        if self.is_real and prefer_dense(self.n, len(X)):
            return self._dense.product(X)
        (size, spectrum), (forward, back) = self.spectrum, transforms(self.column)
        return back(forward(X, size) * spectrum, size)[:, : self.n]
