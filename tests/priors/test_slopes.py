import dask.array as da
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastrbf import RBFRegressor
from tests import reference

SLOW = pytest.mark.slow


def f(X):
    return np.sin(3 * X[:, 0]) * np.exp(X[:, 1]) + X[:, 2:].sum(axis=1) ** 2 / 4


def error(model, rng, truth=f):
    Q = rng.random((1000, model.n_features_in_))
    return reference.rmse(model.predict(Q), truth(Q))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"symmetry": "odd", "linear": True},
        {"boundary": ([[0, 0], [1, 1]], [0, 1]), "symmetry": "even"},
        {"boundary": ([[0, 0], [1, 1]], [0, 1]), "boundary_method": "geometric"},
    ],
)
def test_every_kind_of_node_knows_its_slopes(options, rng):
    X, Q, U = rng.random((3, 60, 2))
    nodes = RBFRegressor(n_terms=6, **options).fit(X, f(X)).model_.terms
    differences = (nodes.at(Q + 1e-5 * U)(slice(None)) - nodes.at(Q - 1e-5 * U)(slice(None))) / 2e-5
    assert_allclose(nodes.slopes(Q, U), differences, atol=1e-6 * np.abs(differences).max())


@pytest.mark.parametrize(("noise", "missing"), [(0, 0), (0, 0.5), (0.1, 0), (0.1, 0.5)])
def test_slopes_cut_the_error(noise, missing, rng):
    X = rng.random((25, 4))
    y, slopes = f(X) + noise * rng.normal(size=25), reference.gradient(f, X)
    slopes += noise * rng.normal(size=X.shape)
    slopes[rng.random(X.shape) < missing] = np.nan
    model = RBFRegressor().fit(X, y, gradients=slopes)
    assert error(model, rng) < error(RBFRegressor().fit(X, y), rng) / 2.5
    Q = rng.random((1000, 4))
    mean, std = model.predict(Q, return_std=True)
    assert np.mean(np.abs(mean - f(Q) - noise * rng.normal(size=1000)) < 1.96 * std) > 0.85
    assert std.mean() < 8 * (error(model, rng) + noise)


@pytest.mark.parametrize("factor", [-1, 0, 1000])
def test_slopes_of_the_wrong_sign_or_size_are_refused(factor, rng):
    X = rng.random((80, 3))
    y = f(X) + 0.02 * rng.normal(size=80)
    with pytest.raises(ValueError, match="`gradients` contradict `y`"):
        RBFRegressor().fit(X, y, gradients=factor * reference.gradient(f, X))


def test_useless_slopes_do_not_spoil_the_values(rng):
    X = rng.random((80, 3))
    y = f(X) + 0.02 * rng.normal(size=80)
    model = RBFRegressor().fit(X, y, gradients=50 * rng.normal(size=X.shape))
    assert error(model, rng) < 1.5 * error(RBFRegressor().fit(X, y), rng)


@SLOW
def test_outputs_in_any_units_that_lack_different_slopes(rng):
    def both(X):
        return np.column_stack([1e9 * f(X), 1e-9 * np.cos(2 * X.sum(axis=1))])

    X, Q, units = rng.random((20, 3)), rng.random((500, 3)), np.array([1e-6, 1, 1e6])
    slopes = reference.gradient(both, X) / units
    slopes[:10, 0], slopes[10:, 1] = np.nan, np.nan
    model = RBFRegressor().fit(X * units, both(X), gradients=slopes)
    assert ((model.predict(Q * units) - both(Q)).std(axis=0) < 0.04 * both(Q).std(axis=0)).all()


@SLOW
@pytest.mark.parametrize(
    "options",
    [
        {"spread": 0.7},
        {"alpha": 1e-9},
        {"n_terms": 22},
        {"noise": 0},
        {"noise": 1e-3},
        {"kernel": "cubic"},
        {"kernel": "matern12"},
    ],
)
def test_other_options(options, rng):
    X = rng.random((15, 2))
    model = RBFRegressor(**options).fit(X, f(X), gradients=reference.gradient(f, X))
    assert error(model, rng) < (0.3 if {"kernel", "alpha"} & set(options) else 0.02)
    assert len(model.centers_) == options.get("n_terms", len(model.centers_))


@SLOW
def test_many_rows_in_dask_and_weights(rng):
    X, weights = rng.random((20000, 2)), np.arange(20000) % 2
    y, slopes = (
        f(X) + 0.5 * rng.normal(size=20000),
        reference.gradient(f, X) + 99 * (1 - weights[:, None]),
    )
    slopes += 0.01 * rng.normal(size=X.shape)
    fits = [
        RBFRegressor(max_candidates=80).fit(A, y, weights, slopes) for A in (X, da.from_array(X))
    ]
    assert_allclose(fits[0].predict(X), fits[1].predict(X), atol=1e-8)
    assert error(fits[0], rng) < 0.015


@SLOW
@pytest.mark.parametrize("noise", [0, 0.03])
def test_a_surface_from_points_and_normals(noise, rng):
    around, across = rng.uniform(0, 2 * np.pi, (2, 500))
    ring = np.column_stack([np.cos(around), np.sin(around), 0 * around])
    normals = ring * np.cos(across)[:, None] + np.outer(np.sin(across), [0, 0, 1])
    measured = normals + noise * rng.normal(size=ring.shape)
    model = RBFRegressor().fit(ring + 0.4 * normals, np.zeros(500), gradients=measured)
    Q = rng.uniform(-2.5, 2.5, (50000, 3))
    distance = np.hypot(np.hypot(Q[:, 0], Q[:, 1]) - 1, Q[:, 2]) - 0.4
    assert (model.predict(Q) * distance > 0)[np.abs(distance) > 0.03].all()


@pytest.mark.parametrize("count", [1, 2, 3])
def test_very_few_rows(count):
    X = np.arange(count)[:, None] * [1.0, 0.5]
    model = RBFRegressor().fit(X, X @ [2, -1], gradients=np.tile([2, -1], (count, 1)))
    assert_allclose(model.gradient(X), np.tile([2, -1], (count, 1)), atol=0.1)


def test_forms_of_gradients(rng):
    X = pd.DataFrame(rng.random((12, 2)), columns=["a", "b"])
    y, slopes = (
        f(X.to_numpy()),
        pd.DataFrame(reference.gradient(f, X.to_numpy()), columns=["a", "b"]),
    )
    predictions = [
        RBFRegressor().fit(X, y, gradients=g).predict(X) for g in (slopes, slopes[["b", "a"]])
    ]
    assert_array_equal(*predictions)
    assert_array_equal(
        RBFRegressor().fit(X, y, gradients=np.nan * slopes).predict(X),
        RBFRegressor().fit(X, y).predict(X),
    )
    for bad in slopes["a"], slopes + np.inf:
        with pytest.raises(ValueError, match="`gradients`"):
            RBFRegressor().fit(X, y, gradients=bad)
