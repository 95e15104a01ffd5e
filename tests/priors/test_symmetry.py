import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastrbf import RBFRegressor, Symmetry
from tests import reference
from tests.problems import PAPER, lattice, median_fit

GROUPS = {
    "odd": (Symmetry.odd(3), 2),
    "even about a point": (Symmetry.even(3, [0.3, -0.2, 0.1]), 2),
    "mirror": (Symmetry.mirror(3, 1, sign=-1, origin=0.25), 2),
    "swaps": (Symmetry.swap(3, 0, 1) & Symmetry.swap(3, 1, 2), 6),
    "rotation": (Symmetry.rotation(3, 5, (0, 2), origin=[0.1, 0, 0.2]), 5),
    "alternating rotation": (Symmetry.rotation(3, 6, sign=-1) & Symmetry.mirror(3, 2), 12),
    "swap of units": (Symmetry([[0, 2, 0], [0.5, 0, 0], [0, 0, 1]], 1), 2),
}


def symmetrized(group, X):
    """A smooth function with the group's symmetry."""
    images = [(X - group.origin) @ G.T for G in group.elements]
    values = [np.sin(2 * x[:, 0] + 1) * np.cos(x[:, 1] - x[:, 2] + 0.5) for x in images]
    return group.element_signs @ values / group.order


@pytest.mark.parametrize("name", GROUPS)
@pytest.mark.parametrize("spread", ["auto", [0.8, 1.0, 1.3]])
def test_models_have_the_symmetry_and_fit(name, spread, rng):
    (group, order), (X, Q) = GROUPS[name], rng.uniform(-1, 1, (2, 300, 3))
    assert group.order == order
    y = symmetrized(group, X) + 0.01 * rng.normal(size=300)
    model = RBFRegressor(symmetry=group, spread=spread, linear=True).fit(X, y)
    rounding = 1e-14 * (1 + np.abs(model.coef_).sum())
    for G, sign in zip(group.transforms, group.signs, strict=True):
        moved = group.origin + (Q - group.origin) @ G.T
        assert_allclose(model.predict(moved), sign * model.predict(Q), atol=rounding)
    assert reference.rmse(model.predict(Q), symmetrized(group, Q)) < 0.015
    assert_allclose(model.gradient(Q), reference.gradient(model.predict, Q, 1e-4), atol=1e-5)


@pytest.mark.parametrize(("symmetry", "sign"), [("odd", -1), ("even", 1)])
def test_the_nodes_are_the_papers(symmetry, sign, rng):
    X = rng.uniform(-2, 2, (120, 2))
    y = np.sin(X[:, 0] + (sign > 0) * np.pi / 2) + 0.05 * rng.normal(size=120)
    P = reference.basis(X, X, 0.7) + sign * reference.basis(X, -X, 0.7)
    indices, coef, *_ = reference.greedy(P, y, "loo", 10)
    model = RBFRegressor(spread=0.7, symmetry=symmetry, n_terms=10, regularization=0, **PAPER)
    assert_allclose(model.fit(X, y).centers_, X[indices])
    assert_allclose(model.coef_, coef)


def test_mirror_images_and_fixed_points_are_not_chosen(rng):
    X = 0.1 + np.arange(-7, 8)[:, None] / 7
    model = RBFRegressor(spread=0.1, symmetry=Symmetry.odd(1, 0.1), n_terms=15, **PAPER)
    offsets = np.abs(model.fit(X, rng.normal(size=15)).centers_[:, 0] - 0.1)
    assert_allclose(np.sort(offsets), np.arange(1, 8) / 7)


def test_data_given_with_their_mirror_images_do_not_overfit(rng):
    X, Q = rng.uniform(-2, 2, (2, 150, 1))
    y = np.sin(2 * X[:, 0]) + 0.2 * rng.normal(size=150)
    model = RBFRegressor(symmetry="odd").fit(np.vstack([X, -X]), np.append(y, -y))
    assert reference.rmse(model.predict(Q), np.sin(2 * Q[:, 0])) < 0.06


@pytest.mark.slow
@pytest.mark.parametrize(("symmetry", "terms", "error"), [(None, 105, 0.0294), ("odd", 68, 0.0093)])
def test_the_papers_table_1(symmetry, terms, error):
    def truth(X):
        return 10 * sum(s * np.prod(np.sinc((X - 5 * s) / np.pi), axis=1) for s in (1, -1))

    model = RBFRegressor(spread=8**0.5, symmetry=symmetry, **PAPER)
    X, Q = (lattice(np.linspace(-10, 10, side)) for side in (31, 101))
    assert (median_fit(model, X, truth, 0.4, Q) <= [terms, error]).all()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Symmetry([[1, 1], [0, 1]], 1), "finite group"),
        (lambda: Symmetry(2 * np.eye(2), 1), "finite group"),
        (lambda: Symmetry([[0.5, -0.866], [0.866, 0.5]], 1), "finite group"),
        (lambda: Symmetry.rotation(2, 3, sign=-1), "contradict"),
        (lambda: Symmetry(-np.eye(2), 2), "`signs`"),
        (lambda: Symmetry(np.ones((2, 3)), 1), "`transforms`"),
        (lambda: Symmetry.odd(2, [1, 2, 3]), "`origin`"),
        (lambda: Symmetry.odd(2) & Symmetry.even(2, 1), "`origin`"),
        (lambda: Symmetry.swap(2, 0, 2), "axes"),
        (lambda: RBFRegressor(symmetry=Symmetry.odd(3)).fit(np.eye(2), [0, 1]), "3 inputs"),
        (lambda: RBFRegressor(symmetry="round").fit(np.eye(2), [0, 1]), "`symmetry`"),
    ],
)
def test_errors(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    ("symmetry", "truth", "low"),
    [
        ("odd", lambda x: np.sign(x) + 0.3 * x, -1),
        ("odd", lambda x: np.tanh(5 * x) + 0.1 * x, 1),
        ("even", np.abs, -1),
    ],
)
def test_a_symmetry_does_as_well_as_mirrored_rows_whatever_lies_at_the_mirror(symmetry, truth, low):
    ratios = []
    for rng in map(np.random.default_rng, range(4)):
        X, Q = rng.uniform(low, low + 2, (2, 150, 1))
        y = truth(X[:, 0]) + 0.02 * rng.normal(size=150)
        mirrored = RBFRegressor().fit(np.r_[X, -X], np.r_[y, y if symmetry == "even" else -y])
        ours, theirs = (
            reference.rmse(model.predict(Q), truth(Q[:, 0]))
            for model in (RBFRegressor(symmetry=symmetry).fit(X, y), mirrored)
        )
        ratios.append(ours / theirs)
    assert np.median(ratios) < 1.4


@pytest.mark.parametrize(("side", "has_slopes", "noise"), [(5, True, 0.05), (21, False, 0.1)])
def test_rows_on_a_mirror_where_the_function_vanishes_do_no_harm(side, has_slopes, noise, rng):
    X = np.stack(np.meshgrid(*[np.linspace(-1, 1, side)] * 3), axis=-1).reshape(-1, 3)
    Q, factors = rng.uniform(-1, 1, (500, 3)), np.array([1.0, -1.0, 0.0])
    y = np.sin(2 * X) @ factors + noise * rng.normal(size=len(X))
    G = 2 * np.cos(2 * X) * factors + noise * rng.normal(size=X.shape) if has_slopes else None
    model = RBFRegressor(symmetry=Symmetry.swap(3, 0, 1, sign=-1)).fit(X, y, gradients=G)
    assert reference.rmse(model.predict(Q), np.sin(2 * Q) @ factors) < 0.2 * noise


@pytest.mark.parametrize("side", [13, 21])
def test_images_that_agree_but_for_rounding_are_held_out_together(side, rng):
    X = np.stack(np.meshgrid(*[np.linspace(-1, 1, side)] * 2), axis=-1).reshape(-1, 2)
    Q = rng.uniform(-1, 1, (300, 2))
    y, truth = (np.sin(3 * Z[:, 0]) * np.cos(2 * Z[:, 1]) for Z in (X, Q))
    model = RBFRegressor(symmetry=Symmetry.mirror(2, 0, sign=-1)).fit(X, y)
    assert np.abs(model.predict(Q) - truth).max() < 1e-4


@pytest.mark.parametrize("sign", [1, -1])
def test_rounded_images_of_the_rows_do_not_hide_their_noise(sign, rng):
    X = rng.uniform(-1, 1, (80, 2))
    y = np.sin(3 * X[:, 0] + (sign > 0) * np.pi / 2) + rng.normal(0, 0.1, 80)
    model = RBFRegressor(symmetry=Symmetry(-np.eye(2), sign))
    model.fit(np.vstack([X, -X.round(5)]), np.append(y, sign * y))
    assert model.noise_ == pytest.approx(0.1, rel=0.3)


@pytest.mark.parametrize(
    "symmetry",
    [Symmetry.swap(4, 0, 1), Symmetry.swap(4, 0, 1) & Symmetry.swap(4, 1, 2) & Symmetry.odd(4)],
)
def test_the_axes_turn_under_a_symmetry_and_keep_it(symmetry, rng):
    X, Q = rng.uniform(-1, 1, (2, 200, 4)) * [1, 1, 1, 1e6]
    y, truth = (np.sin(A @ [2, 2, 2, 2e-6]) for A in (X, Q))
    model = RBFRegressor(symmetry=symmetry).fit(X, y + rng.normal(0, 0.02, 200))
    assert np.std(model.predict(Q) - truth) < 0.04
    for G, sign in zip(symmetry.elements, symmetry.element_signs, strict=True):
        assert np.allclose(sign * model.predict(Q @ G.T), model.predict(Q), rtol=0, atol=1e-9)


def test_images_that_agree_in_single_precision_are_one_run():
    axis = np.float32(-1) + np.arange(13, dtype="f4") * np.float32(1 / 6)
    X, Q = np.dstack(np.meshgrid(axis, axis)).reshape(-1, 2), np.linspace([-1, 1], [1, -0.5])
    y, truth = (np.sin(3 * A[:, 0]) * np.cos(2 * A[:, 1]) for A in (X, Q))
    model = RBFRegressor(symmetry=Symmetry.mirror(2, 0, sign=-1)).fit(X, y)
    assert np.abs(model.predict(Q) - truth).max() < 1e-4
