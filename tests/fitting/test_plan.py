"""Options that clash, and attributes that say what the fit did."""

import numpy as np
import pytest

from fastrbf import RBFClassifier, RBFRegressor


@pytest.fixture
def data(rng):
    X = rng.uniform(-1, 1, (150, 2))
    return X, np.sin(3 * X[:, 0]) * X[:, 1] + 0.05 * rng.normal(size=150)


@pytest.mark.parametrize(
    ("switch", "options", "cause"),
    [
        ("refine", {"noise": 0}, "`noise` is 0"),
        ("refine", {"alpha": 0.1}, "`alpha` is a number"),
        ("refine", {"boundary": ([[0, 0]], [0])}, "`boundary` is given"),
        ("warp", {"fit_intercept": False}, "`fit_intercept` is False"),
        ("warp", {"spread": 1.0, "noise": 0.1}, "`spread` is given and `noise` is given"),
        ("linear", {"symmetry": "even"}, "`symmetry` allows no slope"),
    ],
)
def test_a_true_that_cannot_be_honoured_warns_and_auto_does_not(switch, options, cause, data):
    with pytest.warns(UserWarning, match=f"`{switch}=True` has no effect, as {cause}") as caught:
        model = RBFRegressor(**{switch: True}, **options).fit(*data)
    assert caught[0].filename == __file__ and not model.choices_[switch]
    RBFRegressor(**options).fit(*data)


def test_a_classifier_cannot_be_robust(data):
    with pytest.warns(UserWarning, match="`robust=True` has no effect, as the targets are classes"):
        RBFClassifier(robust=True).fit(data[0], data[1] > 0)


def test_choices_say_what_happened(rng):
    X = rng.lognormal(size=(300, 2))
    y = np.exp(1.5 * np.sin(2 * np.log(X[:, 0]))) * X[:, 1] * rng.lognormal(0, 0.1, 300)
    found = RBFRegressor().fit(X, y).choices_
    assert found["model"] == "process" and found["warp"][0] == "asinh inputs"
    assert found["max_candidates"] == 300 and not found["noise_free"]
    plain = RBFRegressor(warp=False, refine=False, linear=False, kernel="matern32").fit(X, y)
    assert not any(plain.choices_[key] for key in ("warp", "refine", "linear", "gradients"))
    assert plain.choices_["kernel"] == plain.kernel_ == "matern32"
    assert RBFRegressor().fit(X, X[:, 0] * X[:, 1]).choices_["noise_free"]


@pytest.mark.parametrize("options", [{}, {"refine": False}, {"refine": True}, {"spread": 0.5}])
def test_a_path_is_named_for_what_it_is(options, data):
    X, y = data
    found = RBFRegressor(**options).fit(X, 1000 * y).selection_
    assert found.criterion == "compression"
    assert np.sqrt(found.path[-1]) == pytest.approx(50, rel=0.35)
    assert RBFRegressor(spread=0.5, alpha=0).fit(X, y).selection_.criterion == "loo"


def test_slopes_are_in_the_users_axes_after_a_rotation(rng):
    X = rng.uniform(4, 6, (300, 3))
    y = np.tanh(4 * (X @ [1, 1, -1] - 5)) + 0.01 * rng.normal(size=300)
    model = RBFRegressor(linear=True, refine=False).fit(X, y)
    far = 1e5 * rng.normal(size=(5, 3))
    assert model.choices_["warp"] == ["rotated inputs"]
    np.testing.assert_allclose(model.predict(far), far @ model.linear_coef_ + model.intercept_)


@pytest.mark.parametrize("switch", ["refine", "warp", "linear"])
def test_classes_too_small_to_judge_by_rule_out_every_switch(switch, rng):
    X, labels = rng.normal(size=(8, 2)), np.arange(8) // 2
    with pytest.warns(UserWarning, match=f"`{switch}=True` has no effect, as .*too small"):
        model = RBFClassifier(**{switch: True}).fit(X, labels)
    assert model.score(X, labels) == 1 and not model.choices_[switch]


def test_a_level_set_cannot_be_warped(rng):
    X = rng.normal(size=(30, 2))
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    with pytest.warns(UserWarning, match="`warp=True` has no effect, as only the `gradients` vary"):
        RBFRegressor(warp=True).fit(X, np.zeros(30), gradients=X)


@pytest.mark.parametrize(("switch", "shape"), [("robust", (4, 2)), ("refine", (12, 12))])
def test_a_true_that_too_few_rows_rule_out_warns(switch, shape, rng):
    with pytest.warns(UserWarning, match=f"`{switch}=True` has no effect, as there are"):
        RBFRegressor(**{switch: True}).fit(rng.normal(size=shape), rng.normal(size=shape[0]))


def test_classes_of_one_row_do_not_make_large_ones_interpolate(rng):
    X = rng.normal(size=(110, 2))
    labels = np.append(X[:60, 0] + rng.normal(size=60) > 0, np.arange(2, 52))
    assert not RBFClassifier().fit(X, labels).choices_["noise_free"]


def test_tiny_classes_keep_the_users_ridge(rng):
    X, labels = rng.normal(size=(8, 2)), np.arange(8) // 2
    light, heavy = (RBFClassifier(spread=1, alpha=a, n_terms=4).fit(X, labels) for a in (0.01, 100))
    assert np.abs(heavy.coef_).sum() < np.abs(light.coef_).sum() / 10
