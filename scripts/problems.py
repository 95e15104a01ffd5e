"""The papers' test problems."""

import numpy as np
from scipy.special import jv

PAPER = {"alpha": 0, "patience": 0, "fit_intercept": False, "linear": False}


def square(low, high, side):
    axis = np.linspace(low, high, side)
    return np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)


def sinc_pair(X):
    """The odd function of the grey-box paper's Table 1."""
    return 10 * (np.sinc((X - 5) / np.pi).prod(axis=1) - np.sinc((X + 5) / np.pi).prod(axis=1))


def membrane(X):
    """The L-shaped membrane's third eigenfunction, with a peak of 1: Table 2."""
    x, y = (2 * X - 1).T
    return jv(2, np.sqrt(2) * np.pi * np.hypot(x, y)) * np.sin(2 * np.arctan2(y, x)) / 0.48649868


def l_shape():
    """On a 31×31 grid: the 616 points inside, the 120 on the outline, and those midway between."""
    grid = square(0, 30, 31)
    grid = grid[(grid >= 15).any(axis=1)]
    on_outline = np.isin(grid, (0, 30)).any(axis=1) | (grid <= 15).all(axis=1)
    outline = grid[on_outline]
    i, j = np.nonzero(np.triu(np.abs(outline[:, None] - outline).sum(axis=2) == 1))
    return grid[~on_outline] / 30, outline / 30, (outline[i] + outline[j]) / 60


def gaussian_column(n, relative_spread=0.6):
    return np.exp(-0.5 * (np.arange(n) / relative_spread) ** 2)


def fractional_noise(n, hurst=0.8):
    """The autocovariance of fractional Gaussian noise, which dies away too slowly to be banded."""
    powers = np.abs(np.arange(-1.0, n + 1)) ** (2 * hurst)
    return 0.5 * np.diff(powers, 2)
