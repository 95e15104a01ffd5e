"""Exported C is compiled, called, and compared."""

import ctypes
import subprocess

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression

from fastrbf import NARX, RBFClassifier, RBFRegressor, export_c
from fastrbf.basis.kernels import KERNELS, TABLE
from fastrbf.io.c_network import RADIAL
from tests.dynamics.systems import two_by_two
from tests.models import MODELS, NEWER_MODELS, NEWEST_MODELS, X, Y

pytestmark = pytest.mark.slow
FLAGS = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O2", "-shared", "-fPIC"]


@pytest.fixture
def built(tmp_path):
    def build(model):
        (tmp_path / "m.c").write_text(export_c(model, "m"), "ascii")
        subprocess.run(["cc", *FLAGS, "m.c", "-o", "m.so", "-lm"], cwd=tmp_path, check=True)
        return ctypes.CDLL(tmp_path / "m.so")

    return build


def called(function, rows, outputs, *first):
    """What it returns for each row, and what it fills in."""
    out = np.empty((len(rows), outputs))
    returned = [
        function(*first, *[np.array(x).ctypes] * bool(len(x)), y.ctypes)
        for x, y in zip(rows, out, strict=True)
    ]
    return returned, out


def assert_same(found, expected):
    assert_allclose(found, expected.reshape(found.shape), rtol=0, atol=1e-9 * np.ptp(expected))


def turned():
    Z = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    model = RBFRegressor(n_terms=9).fit(Z, np.sin(6 * Z.sum(axis=1)) + 0.01 * np.cos(1e4 * Z[:, 0]))
    assert model.model_.network.input_map.turn is not None
    return model


REGRESSORS = {
    "symmetric, with a boundary": MODELS["regressor"],
    "geometric": lambda: RBFRegressor(
        boundary=(X[:2], np.sin(3 * X[:2])), boundary_method="geometric"
    ).fit(X, np.sin(3 * X)),
    **{name: NEWER_MODELS[name] for name in ("mapped", "shaped", "slopes")},
    **NEWEST_MODELS,
    "turned": turned,
    "constant": lambda: RBFRegressor().fit(X, np.ones((40, 2)) * [1, 2]),
    **{k: lambda k=k: RBFRegressor(kernel=k, spread=1.0, n_terms=6).fit(X, Y) for k in KERNELS},
}


def test_every_kernel_has_its_c():
    assert set(RADIAL) == {kernel.name for kernel in TABLE}


@pytest.mark.parametrize("name", REGRESSORS)
def test_a_regressor(name, built):
    model, at = REGRESSORS[name](), np.vstack([X, 3 * X])
    assert_same(called(built(model).m_predict, at, model.model_.outputs)[1], model.model_(at))


@pytest.mark.parametrize("edges", [[0], [-0.5, 0.5]])
def test_a_classifier(edges, built):
    model = RBFClassifier().fit(X, np.digitize(Y, edges))
    best, probabilities = called(built(model).m_predict, X, len(edges) + 1)
    assert best == model.predict(X).tolist()
    assert_same(probabilities, model.predict_proba(X))


@pytest.mark.parametrize("u_lags", [[[0, 1], [4]], []])
def test_a_free_run(u_lags, built, rng):
    u, y = two_by_two(rng, 300)
    u = u[:, : len(u_lags)]
    model = NARX(y_lags=[1, 2], u_lags=u_lags).fit(u, y + 0.01 * rng.normal(size=y.shape))
    library, state = built(model), np.full(99, np.nan).ctypes
    for t in range(4):
        library.m_observe(state, *[u[t].copy().ctypes] * len(u_lags[:1]), y[t].ctypes)
    assert_same(called(library.m_step, u[4:], 2, state)[1], model.simulate(u, y[:4])[4:])


@pytest.mark.parametrize(
    "label", ["a */ int b; /*", "a *\\\n/ b", "*??/\n/ b", "/* °C", "a\n#error"]
)
def test_no_label_leaves_its_comment(label, built):
    table = pd.DataFrame(X, columns=[label, "b"])
    model = RBFClassifier().fit(table, np.where(Y > 0, label, "other"))
    assert_same(called(built(model).m_scores, X, 1)[1], model.decision_function(table))


def test_refusals():
    model = RBFRegressor().fit(X, Y)
    for name in "", "1a", "a b", "a\n", "é", "int", "a;b", None:
        with pytest.raises(ValueError, match="C identifier"):
            export_c(model, name)
    with pytest.raises(ValueError, match="not fitted"):
        export_c(NARX(), "m")
    for foreign in LinearRegression(), NARX(LinearRegression(), y_lags=[1], u_lags=[0]).fit(X, Y):
        with pytest.raises(TypeError, match="LinearRegression"):
            export_c(foreign, "m")
