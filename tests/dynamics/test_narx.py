import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LinearRegression

from fastrbf import NARX, DivergenceError, RBFRegressor
from tests.dynamics.systems import LAGS, record
from tests.reference import rmse


@pytest.mark.parametrize("estimator", [None, RBFRegressor(symmetry="odd"), LinearRegression()])
def test_the_free_run_feeds_predictions_back(estimator, rng):
    model = NARX(estimator, **LAGS).fit(*record(rng, 600))
    u, y = record(rng, 200)
    expected = y.copy()
    for t in range(5, 200):
        row = [expected[t - 1], expected[t - 2], u[t], u[t - 1]]
        expected[t] = model.estimator_.predict([row])[0]
    run = model.simulate(u, y[:5])
    assert_allclose(run, expected, atol=1e-9)
    assert_array_equal(run[:5], y[:5])
    assert rmse(run, y) < (0.2 if isinstance(estimator, LinearRegression) else 1e-3)


@pytest.mark.slow
def test_long_runs_are_continuous(rng):
    model = NARX(**LAGS).fit(*record(rng, 400))
    u, y = record(rng, 9000)
    run = model.simulate(u, y[:2])
    assert_array_equal(model.predict(u, run), run)
    assert model.score(u, y) > 0.9999


@pytest.mark.slow
def test_tuning_for_the_free_run_undoes_the_bias_of_output_noise(rng):
    (u, y), (v, z) = record(rng, 3000), record(rng, 2000)
    y = y + 0.1 * rng.normal(size=3000)
    plain, tuned = (NARX(**LAGS, free_run=free).fit(u, y) for free in (False, "auto"))
    assert rmse(tuned.simulate(v, z[:2]), z) < 0.7 * rmse(plain.simulate(v, z[:2]), z)


def test_no_lag_crosses_between_records_and_channels_keep_their_places(rng):
    A, B = np.array([[0.5, 0.2], [-0.3, 0.4]]), rng.normal(size=(3, 2))
    us, ys = [rng.normal(size=(n, 3)) for n in (60, 45, 80)], []
    for u in us:
        ys.append(y := 3 * rng.normal(size=(len(u), 2)))
        for t in range(3, len(u)):
            y[t] = y[t - 3] @ A + u[t - 1] @ B
    for estimator, tolerance in (LinearRegression(), 1e-10), (None, 1e-4):
        model = NARX(estimator, y_lags=[3], u_lags=[1]).fit(us, ys)
        assert_allclose(model.simulate(us[0], ys[0][:3]), ys[0], atol=tolerance)
        assert_allclose(model.predict(us, ys)[1], ys[1], atol=tolerance)


@pytest.mark.parametrize(
    "estimator", [RBFRegressor(linear=True, n_terms=2, alpha=0), LinearRegression()]
)
def test_a_run_that_diverges_says_so(estimator, rng):
    u, y = rng.normal(size=40), np.ones(40)
    for t in range(1, 40):
        y[t] = 1.1 * y[t - 1] + u[t]
    model = NARX(estimator, y_lags=[1], u_lags=[0]).fit(u, y)
    with pytest.raises(DivergenceError, match="diverged at step") as caught:
        model.simulate(np.ones(10_000), [1.0])
    assert len(caught.value.partial) == caught.value.step > 40
    assert np.isfinite(caught.value.partial).all()


def test_errors(rng):
    u, y = record(rng, 50)
    model = NARX(**LAGS).fit(u, y)
    for call, message in [
        (lambda: NARX(y_lags=[0], u_lags=[0]).fit(u, y), "`y_lags`"),
        (lambda: NARX(y_lags=2, u_lags=[0]).fit(u, y), "`y_lags`"),
        (lambda: NARX(y_lags=[1], u_lags=[1, 1]).fit(u, y), "`u_lags`"),
        (lambda: NARX(y_lags=[], u_lags=[]).fit(u, y), "empty"),
        (lambda: NARX(LinearRegression(), **LAGS, free_run=True).fit(u, y), "free_run"),
        (lambda: NARX(y_lags=[[1], [2]]).fit(u, y), "2 lists of lags"),
        (lambda: NARX(y_lags="all").fit(u, y), "`y_lags`"),
        (lambda: NARX(y_lags=[50]).fit(u, y), "largest lag"),
        (lambda: NARX(**LAGS).fit(u, np.where(np.arange(50) % 2, y, np.nan)), "gaps"),
        (lambda: NARX(**LAGS).fit(u, y * np.nan), "all NaN"),
        (lambda: NARX(**LAGS).fit(u + np.inf, y), "`u`"),
        (lambda: model.simulate(None, y[:2]), "has inputs"),
        (lambda: model.predict(u, y, steps=0), "`steps`"),
        (lambda: model.stepper(u[:1], y[:1]), "`u_past`"),
        (lambda: model.stepper(u, y).step(np.nan), "`u`"),
        (lambda: model.linearize([0, 0], 0), "`u`"),
        (lambda: NARX(**LAGS).fit(u[:9], y[:9]).simulate(u, y[:2], True), "too short"),
        (lambda: NARX(**LAGS).fit(u[1:], y), "same length"),
        (lambda: NARX(**LAGS).fit([u], [y, y]), "records"),
        (lambda: NARX(**LAGS).simulate(u, y), "not fitted"),
        (lambda: model.simulate(u, y[:1]), "`y_init`"),
        (lambda: model.simulate(np.ones((50, 2)), y[:2]), "`u`"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_run_needs_something_to_simulate(rng):
    u, y = record(rng, 50)
    with pytest.raises(ValueError, match=r"first values, such as `y\[:2\]`"):
        NARX(**LAGS).fit(u, y).simulate(u, y)


def test_a_list_of_steps_is_never_taken_for_records(rng):
    u, y = rng.normal(size=(2, 80, 2))
    model = NARX(LinearRegression(), y_lags=[1], u_lags=[0])
    with pytest.raises(ValueError, match="80 vectors of length 2, which is ambiguous"):
        model.fit(list(u), list(y))
    for steps in (u.tolist(), y.tolist()), (list(u[:, 0]), list(y)):
        assert model.fit(*steps).estimator_.coef_.shape[0] == 2
    assert model.fit(list(u[..., None]), list(y[..., None])).estimator_.coef_.shape == (2,)
