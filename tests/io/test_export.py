"""Exported C is compiled, called, and compared."""

import ctypes
import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression

from fastrbf import NARX, RBFClassifier, RBFRegressor, export_c, load, save
from fastrbf.basis.kernels import KERNELS, TABLE
from fastrbf.io.c_network import RADIAL
from tests.dynamics.systems import KINDS, fitted, steps_of, two_by_two
from tests.models import MODELS, NEWER_MODELS, NEWEST_MODELS, X, Y

pytestmark = pytest.mark.slow
FLAGS = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O2", "-shared", "-fPIC"]


@pytest.fixture
def built(tmp_path):
    def build(model, dtype="double"):
        (tmp_path / "m.h").write_text(export_c(model, "m", dtype=dtype), "ascii")
        (tmp_path / "m.c").write_text('#include "m.h"\n' * 2)
        flags = [*FLAGS, "-Wdouble-promotion", "-Wfloat-conversion"]
        subprocess.run(["cc", *flags, "m.c", "-o", "m.so", "-lm"], cwd=tmp_path, check=True)
        return ctypes.CDLL(tmp_path / "m.so")

    return build


def called(function, rows, outputs, *first):
    """What it returns for each row, and what it fills in."""
    out = np.empty((len(rows), outputs), rows.dtype)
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
    for name in "", "1a", "a b", "a\n", "é", "int", "a;b", "_m", None:
        with pytest.raises(ValueError, match="C identifier"):
            export_c(model, name)
    with pytest.raises(ValueError, match="not fitted"):
        export_c(NARX(), "m")
    for foreign in LinearRegression(), NARX(LinearRegression(), y_lags=[1], u_lags=[0]).fit(X, Y):
        with pytest.raises(TypeError, match="LinearRegression"):
            export_c(foreign, "m")


def float_errors(model, at, built):
    """The largest for each output, and those that the file states."""
    source, expected = export_c(model, "m", dtype="float"), model.model_(at)
    assert "double" not in source
    found = called(built(model, "float").m_predict, at.astype("f4"), expected.shape[1])[1]
    stated = re.findall(r"\d+: (\S+)", source)[: expected.shape[1]]
    return np.abs(found - expected).max(axis=0), np.array(stated, float)


@pytest.mark.parametrize("name", sorted(set(REGRESSORS) - {"geometric"}))  # which is refused
def test_a_regressor_in_floats_is_as_near_as_its_file_states(name, built):
    errors, stated = float_errors(REGRESSORS[name](), X, built)
    assert (errors <= 2 * stated).all() and (stated <= 30 * errors + 1e-7).all()


@pytest.mark.parametrize("seed", range(4))
def test_very_wide_nodes_keep_to_a_twentieth_of_the_noise_in_floats(seed, built):
    rng = np.random.default_rng(seed)
    Z = rng.uniform(-1, 1, (80, 2))
    model = RBFRegressor(kernel="gaussian").fit(
        Z, 3 * Z.prod(axis=1) + Z[:, 0] + rng.normal(0, 0.05, 80)
    )
    assert float_errors(model, Z, built)[0] < model.noise_ / 20


def test_a_model_that_floats_would_ruin_is_refused_with_advice_that_works(built, rng):
    Z = rng.random((300, 3)) * [100, 1, 5]
    y = np.sin(Z[:, 0] / 30) + Z[:, 1] ** 2 + np.cos(Z[:, 1] * Z[:, 2])
    with pytest.raises(ValueError, match="weights cancel") as refusal:
        export_c(RBFRegressor().fit(Z, y), "m", dtype="float")
    noise = float(re.search(r"noise=(.*?)`", str(refusal.value))[1])
    model = RBFRegressor(refine=True, noise=noise).fit(Z, y)
    assert float_errors(model, Z, built)[0] < noise / 20
    assert np.std(model.predict(Z) - y) < 0.02 * np.std(y)


@pytest.mark.parametrize(("inputs", "targets"), [(X + 1e9, Y), (X, Y + 1e9), (X * 1e60, Y)])
def test_offsets_and_sizes_beyond_floats_are_named(inputs, targets):
    with pytest.raises(ValueError, match="Subtract their offsets or change their units"):
        export_c(RBFRegressor().fit(inputs, targets), "m", dtype="float")


@pytest.mark.parametrize("dtype", ["double", "float"])
@pytest.mark.parametrize("kind", KINDS[:-1])
def test_every_kind_of_system_in_a_loop(kind, dtype, built):
    model, *signals = fitted(kind)
    u, y = (signal.reshape(800, -1).astype(dtype[0]) for signal in signals)
    library, state = built(model, dtype), np.full(9999, np.nan, dtype[0]).ctypes
    stated = re.search(r"free run of 1000 steps.*\n.* 0: (.*)", export_c(model, "m", dtype=dtype))
    tolerance = float(stated[1]) if dtype == "float" else 1e-9
    for start in 0, 300:  # the second reuses the state
        given, stop = start + model.max_lag_, start + 500
        for t in range(start, given):
            library.m_observe(state, u[t].ctypes, y[t].ctypes)
        run = called(library.m_step, u[given:stop], y.shape[1], state)[1]
        expected = model.simulate(signals[0][start:stop], signals[1][start:given])[given - start :]
        errors = np.abs(run - expected.reshape(run.shape))
        assert errors[:, 0].max() < tolerance and errors.max() < 0.02 / 20


def test_floats_are_refused_where_slow_poles_would_magnify_their_rounding(rng):
    u, a = steps_of(rng, 3000, 200), np.poly([0.99] * 3)
    y = 3 + lfilter([0, a.sum()], a, u)  # with a larger offset, even one step would be refused
    model = NARX(y_lags=[1, 2, 3], u_lags=[1]).fit(u, y)
    assert not len(model.estimator_.centers_)
    with pytest.raises(ValueError, match="free run would be off by"):
        export_c(model, "m", dtype="float")


def test_a_free_run_in_floats(built, rng):
    u, y = two_by_two(rng, 300)
    model = NARX(y_lags=[1, 2], u_lags=[0, 1]).fit(u, y + 0.01 * rng.normal(size=y.shape))
    library, state = built(model, "float"), np.zeros(99, "f4").ctypes
    for t in range(2):
        library.m_observe(state, u[t].astype("f4").ctypes, y[t].astype("f4").ctypes)
    run = called(library.m_step, u[2:].astype("f4"), 2, state)[1]
    assert np.abs(run - model.simulate(u, y[:2])[2:]).max() < 0.01 / 20


@pytest.mark.parametrize("dtype", ["double", "float"])
@pytest.mark.parametrize("edges", [[0], [-0.5, 0.5]])
def test_a_nan_has_no_class(edges, dtype, built):
    model, at = RBFClassifier().fit(X, np.digitize(Y, edges)), np.vstack([X, [np.nan, 0]])
    best = called(built(model, dtype).m_predict, at.astype(dtype[0]), len(edges) + 1)[0]
    assert best == [*model.predict(X), -1]


@pytest.mark.parametrize("narrowing", ["#define double float", "#define DBL_MANT_DIG 24"])
def test_a_double_of_32_bits_is_a_compile_error_that_says_so(narrowing, tmp_path):
    head = f"#include <float.h>\n#include <math.h>\n#undef DBL_MANT_DIG\n{narrowing}\n"
    head += "#ifndef DBL_MANT_DIG\n#define DBL_MANT_DIG 53\n#endif\n"
    (tmp_path / "m.c").write_text(head + export_c(RBFRegressor().fit(X, Y), "m"))
    done = subprocess.run(["cc", "-c", "m.c"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode and re.search("needs.a.double.of.64.bits", done.stderr)


def test_a_level_is_its_number_in_the_legend_and_any_other_number_is_none(built):
    table = pd.DataFrame({"kind": np.resize(["oak", "ash", None], 40), "x": X[:, 0]})
    model = RBFRegressor().fit(table, Y + np.resize([0, 1, 3], 40))
    assert re.search(r"0: \(missing\)\n.*1: ash\n.*2: oak", export_c(model, "m"))
    numbers = np.column_stack([[0, 1, 2, -1, 3, 1e30, np.nan], X[:7, 0]])
    asked = pd.DataFrame({"kind": [None, "ash", "oak", *["elm"] * 4], "x": X[:7, 0]})
    assert_same(called(built(model).m_predict, numbers, 1)[1], model.predict(asked))


@pytest.mark.parametrize("method", ["smooth", "geometric"])
def test_close_boundary_points_keep_to_a_twentieth_of_the_noise_in_floats(method, built, rng):
    Z, wall = rng.random((200, 2)), np.linspace([0, 0], [0, 1], 20)
    y, known = (np.sin(3 * A[:, 0]) + np.cos(2 * A[:, 1]) for A in (Z, wall))
    model = RBFRegressor(boundary=(wall, known), boundary_method=method)
    model.fit(Z, y + rng.normal(0, 0.02, 200))
    assert float_errors(model, np.vstack([Z, wall]), built)[0] < 0.02 / 20


@pytest.mark.parametrize("days", [0, 30, 3000])
def test_the_stated_error_holds_as_many_periods_out_as_the_rows_were(days, built, rng):
    hours = rng.uniform(0, 72, (300, 1)) + 24.1 * days
    y = np.sin(hours[:, 0] * 2 * np.pi / 24.1) + rng.normal(0, 0.2, 300)
    errors, stated = float_errors(RBFRegressor(period=[24.1]).fit(hours, y), hours, built)
    assert stated / 20 < errors <= stated


def test_a_clock_too_far_from_zero_for_floats_is_refused(rng, tmp_path):
    seconds = 1.7e9 + rng.uniform(0, 9999, (100, 1))
    y = np.sin(seconds[:, 0] * 2 * np.pi / 3600) + rng.normal(0, 0.1, 100)
    save(RBFRegressor(period=[3600]).fit(seconds, y), tmp_path / "m")
    with pytest.raises(ValueError, match="whole periods"):
        export_c(load(tmp_path / "m"), "m", dtype="float")


@pytest.mark.parametrize(("hours", "reach"), [(10, 24), (500, 500)])
def test_the_file_says_how_far_out_a_periodic_input_was_tried(hours, reach, rng):
    t = np.linspace(-hours, 0, 99)[:, None]
    y = np.sin(t[:, 0] * 2 * np.pi / 24) + rng.normal(0, 0.2, 99)
    source = export_c(RBFRegressor(period=[24]).fit(t, y), "m", dtype="float")
    assert f"x[0] is within {reach} of 0" in source


def test_the_stated_error_holds_for_an_output_that_was_known_only_near_zero(built, rng):
    hours = rng.uniform(0, 72, (200, 1)) + 24.1 * 3000 * (np.arange(200) >= 100)[:, None]
    Y = np.sin(hours * 2 * np.pi / 24.1) + rng.normal(0, 0.2, (200, 2))
    Y[100:, 0] = np.nan
    errors, stated = float_errors(RBFRegressor(period=[24.1]).fit(hours, Y), hours, built)
    assert (errors <= stated).all()


@pytest.mark.parametrize("seed", range(4))
def test_the_stated_error_holds_among_the_largest_of_skewed_targets(seed, built):
    rng = np.random.default_rng(seed)
    rows = rng.uniform(-1, 1, (150, 2))
    y = np.exp(2 * (1 - rows[:, 0]) * (1 + 0.3 * rows[:, 1]) + rng.normal(0, 0.1, 150))
    model = RBFRegressor(boundary=(np.c_[np.ones(15), np.linspace(-1, 1, 15)], 1.0)).fit(rows, y)
    between = rng.dirichlet(np.full(6, 0.3), 20_000) @ rows[np.argsort(y)[-6:]]
    errors, stated = float_errors(model, between, built)
    assert (errors <= stated).all()


@pytest.mark.parametrize("seed", [0, 2])
@pytest.mark.parametrize("kind", ["skewed", "quadratic"])
def test_quiet_fits_of_wide_nodes_are_exported_on_narrower_ones(kind, seed, built):
    rng = np.random.default_rng(seed)
    rows = rng.uniform(-1, 1, (300, 2 if kind == "skewed" else 4))
    if kind == "skewed":
        y = np.exp(rng.normal(2 * np.sin(2 * rows[:, 0]) + 2 * rows[:, 1] ** 2, 0.04))
    else:
        y = rng.normal(rows[:, 0] * rows[:, 1] + rows[:, 2] ** 2 + rows[:, 3], 0.01)
    model = RBFRegressor().fit(rows, y)
    found = called(built(model, "float").m_predict, rows.astype("f4"), 1)[1][:, 0]
    noise = 0.04 * np.maximum(y, np.median(y)) if kind == "skewed" else 0.01
    assert (np.abs(found - model.predict(rows)) < noise / 20).all()


def test_the_weights_of_a_model_with_levels_can_be_damped(built):
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.uniform(-1, 1, (200, 2)), rng.integers(0, 3, 200)])
    y = rng.normal(rows[:, 0] * (rows[:, 1] + rows[:, 2]), 0.01)
    model = RBFRegressor(categorical_features=[2], kernel="gaussian", refine=False).fit(rows, y)
    assert np.abs(model.coef_).max() > 1e3  # which floats cannot cancel to so little noise
    errors, stated = float_errors(model, rows, built)
    assert errors <= stated <= model.noise_ / 20


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("folder", ["format_1", "format_2"])
def test_an_older_model_that_floats_would_ruin_is_refused_too(folder):
    model = load(Path(__file__).parents[1] / folder / "geometric.npz")
    with pytest.raises(ValueError, match="single precision"):
        export_c(model, "m", dtype="float")
