import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression

from fastrbf import NARX, RBFClassifier, RBFRegressor, plot_fit, plot_path, plot_run
from tests.models import X, Y


def test_the_path_is_the_criterion():
    model = RBFRegressor().fit(X, Y)
    ax = plot_path(model, Figure().subplots())
    assert_array_equal(ax.lines[0].get_ydata(), model.selection_.path)


def test_a_curve_is_the_prediction():
    model = RBFRegressor().fit(X[:, :1], Y)
    x, drawn = plot_fit(model, X[:, :1], Y, Figure().subplots()).lines[-1].get_data()
    assert_allclose(drawn, model.predict(x[:, None]))


@pytest.mark.parametrize(
    ("model", "y"),
    [(RBFRegressor(), Y), (RBFClassifier(), Y > 0), (RBFClassifier(), np.digitize(Y, [-0.5, 0.5]))],
)
def test_a_surface_shows_the_centres(model, y):
    ax = plot_fit(model.fit(X, y), X, y, Figure().subplots())
    assert_array_equal(ax.collections[-1].get_offsets(), model.centers_)


def test_unfitted_models_are_refused():
    with pytest.raises(ValueError, match="fitted"):
        plot_path(RBFRegressor())
    with pytest.raises(ValueError, match="one or two inputs"):
        plot_fit(RBFRegressor(), X)


@pytest.mark.parametrize("gap", [0.0, np.nan])
def test_the_run_and_its_residuals_show_a_missing_lag(gap, rng):
    u = rng.normal(size=400)
    y = lfilter([0, 1, 0, 0, 0, 0.5], [1, -0.5], u)
    model = NARX(LinearRegression(), y_lags=[1], u_lags=[1]).fit(u, y)
    u[200] += gap
    run, _, cross = plot_run(model, u, y).axes
    assert_allclose(run.lines[1].get_ydata()[:200], model.simulate(u[:200], y[:1]))
    assert len(run.collections) == (gap == 0)
    lags, correlations = cross.lines[0].get_data()
    assert lags[correlations.argmax()] == 5 and correlations.max() > 0.9
