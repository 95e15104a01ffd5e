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


FIELD_LAYOUTS = [
    ("straight survey lines", 2),
    ("wavy survey lines", 2),
    ("clusters", 2),
    ("map coordinates", 2),
    ("drill holes", 3),
    ("clusters", 3),
    ("a sphere", 3),
]


def field(X):
    """A smooth function on the unit cube."""
    return np.sin(4 * X[:, 0]) * np.cos(3 * X[:, -1]) + np.exp(-20 * ((X - 0.5) ** 2).sum(axis=1))


def field_points(layout, count, axes):
    """Points as surveys leave them. The clusters' densities span four decades."""
    rng, index = np.random.default_rng(0), np.arange(count)
    if layout.endswith("survey lines"):
        along, line = index // 50 / (count // 50), index % 50
        across = line / 50 + 0.003 * np.sin(40 * along + line) * layout.startswith("wavy")
        return np.column_stack([along, across]) @ [[0.8, 0.6], [-0.6, 0.8]]
    if layout == "drill holes":
        tops = rng.random((200, 3)) * [1, 1, 0]
        dips = rng.normal([0, 0, 0.5], [0.05, 0.05, 0], (200, 3))
        return tops[index % 200] + dips[index % 200] * index[:, None] / count
    if layout == "clusters":
        sizes = 0.1 * np.logspace(0, -4 / axes, 20)[index % 20, None]
        return rng.random((20, axes))[index % 20] + sizes * rng.normal(size=(count, axes))
    if layout == "a sphere":
        points = rng.normal(size=(count, axes))
        return points / np.linalg.norm(points, axis=1)[:, None]
    points = rng.random((count, axes))
    return 1e4 * points + [5e5, 5.4e6] if layout == "map coordinates" else points


def terrain_with_holes():
    """Matplotlib's sample of the Jacksboro fault: the known cells and heights, then the holes'."""
    from matplotlib.cbook import get_sample_data

    heights = get_sample_data("jacksboro_fault_dem.npz")["elevation"].astype(float)
    cells = np.indices(heights.shape, float).reshape(2, -1).T
    centers = np.random.default_rng(0).uniform(20, np.subtract(heights.shape, 20), (12, 2))
    cut = np.linalg.norm(cells[:, None] - centers, axis=2).min(axis=1) < 15
    return cells[~cut], heights.ravel()[~cut], cells[cut], heights.ravel()[cut]


def torus(count, rng):
    """Points on the torus of radii 1 and 0.4, and its outward normals there."""
    around, across = rng.uniform(0, 2 * np.pi, (2, count))
    ring = np.column_stack([np.cos(around), np.sin(around), np.zeros(count)])
    normals = ring * np.cos(across)[:, None] + np.outer(np.sin(across), [0, 0, 1])
    return ring + 0.4 * normals, normals


def torus_distance(X):
    """Signed, and positive outside."""
    return np.hypot(np.hypot(X[:, 0], X[:, 1]) - 1, X[:, 2]) - 0.4
