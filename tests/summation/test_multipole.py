import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastrbf.basis.kernels import KERNELS
from fastrbf.summation import pairs
from fastrbf.summation.multipole import Multipole
from fastrbf.summation.translation import MOST_ORDER
from tests import reference


def fast_sums(sources, weights, X, kernel, epsilon, allowed, derivatives=None):
    multipole = Multipole(sources, KERNELS[kernel], epsilon)
    targets = multipole.targets(X)
    moments = multipole.moments(weights[None, multipole.tree.order], np.array([allowed]))
    derivatives = np.empty((1, 0, X.shape[1])) if derivatives is None else derivatives
    sums = np.empty(len(X))
    sums[targets.tree.order] = multipole.sums(targets, moments, derivatives)[0, :, 0]
    return sums, targets.pairs


def plain_sums(sources, weights, X, kernel, epsilon):
    return reference.basis(X, sources, 0.5**0.5 / epsilon, kernel) @ weights


def uneven(rng, count, axes):
    """Clouds of three sizes, so that boxes of every level meet."""
    sizes = rng.choice([1, 0.1, 0.003], (count, 1))
    return sizes * rng.uniform(-1, 1, (count, axes)) + 0.3 * np.log10(sizes)


@pytest.fixture
def always_translating(monkeypatch):
    monkeypatch.setattr(pairs, "_FEW_SUMS", 0)


@pytest.mark.parametrize("kernel", reference.RADIAL)
@pytest.mark.parametrize("axes", [1, 2, pytest.param(3, marks=pytest.mark.slow)])
def test_every_kernel_near_and_far(kernel, axes, rng, always_translating):
    sources, weights = uneven(rng, 6000, axes), rng.normal(size=6000)
    X = uneven(rng, 6000, axes) * rng.choice([1, 1, 3, 10], (6000, 1))
    allowed = 1e-4 if axes == 3 else 1e-8
    sums, lists = fast_sums(sources, weights, X, kernel, 0.7, allowed)
    expected = plain_sums(sources, weights, X[:300], kernel, 0.7)
    assert lists.translations
    assert np.abs(sums[:300] - expected).max() < 3 * allowed + 1e-13 * np.abs(expected).max()


@pytest.mark.parametrize("order", [1, 2])
def test_derivatives_along_directions(order, rng, always_translating):
    sources, weights, X = uneven(rng, 5000, 2), rng.normal(size=5000), 2 * uneven(rng, 5000, 2)
    directions = rng.normal(size=(order, 2))
    sums, lists = fast_sums(sources, weights, X, "quintic", 1.0, 1e-12, directions[None])
    assert lists.from_nodes and lists.to_nodes

    def along(f, direction):
        return lambda x: reference.gradient(f, x, 1e-4) @ direction

    f = functools.reduce(along, directions, lambda x: plain_sums(sources, weights, x, "quintic", 1))
    expected = f(X[:40])
    assert np.abs(sums[:40] - expected).max() < 1e-5 * np.abs(expected).max()


def test_the_precision_follows_the_weights(rng):
    sources, X = rng.random((2, 20000, 2)) - 0.5
    for size in 1.0, 1e5:
        weights = size * rng.normal(size=20000)
        sums, _ = fast_sums(sources, weights, X, "thin_plate_spline", 1.0, 1e-5)
        error = np.abs(sums[:100] - plain_sums(sources, weights, X[:100], "thin_plate_spline", 1))
        assert 1e-8 < error.max() < 2e-5


@settings(max_examples=25)
@given(st.integers(1, 3), st.integers(1, 900), st.integers(1, 900), st.sampled_from([1, 4, 10**6]))
def test_any_counts_and_repeats(axes, sources, targets, levels):
    rng = np.random.default_rng(sources)
    C, X = (rng.integers(levels, size=(n, axes)) / levels for n in (sources, targets))
    weights = rng.normal(size=sources)
    sums, _ = fast_sums(C, weights, X, "linear", 1.0, 1e-6)
    assert np.abs(sums - plain_sums(C, weights, X, "linear", 1.0)).max() < 1e-5


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_moments_of_the_highest_order(axes, rng):
    multipole, weights = (
        Multipole(rng.random((30, axes)), KERNELS["linear"], 1.0),
        rng.normal(size=(1, 30)),
    )
    order, tree = MOST_ORDER[axes], multipole.tree
    (series,) = multipole.moments(weights, np.ones(1), [order]).series
    t = (tree.points - tree.centers[0]) / multipole.lattice.half_width(0)
    last = np.cos((order - 1) * np.arccos(t)).prod(axis=1) @ weights[0]
    assert series[0, 0, -1] == pytest.approx(last)
