import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from fastrbf import RBFRegressor, Symmetry
from tests import reference
from tests.problems import PAPER, lattice, median_fit

METHODS = ["smooth", "geometric"]


def ring(count):
    angle = 2 * np.pi * np.arange(count) / count
    return np.column_stack([np.cos(angle), np.sin(angle)])


def truth(X):
    return np.cos(2 * np.hypot(*X.T)) * (X[:, 0] ** 3 - 3 * X[:, 0] * X[:, 1] ** 2) + 2


@pytest.mark.parametrize("method", METHODS)
def test_the_nodes_are_as_defined(method, rng):
    X, B, values = rng.uniform(-1, 1, (80, 2)), ring(5), rng.normal(size=5)
    y, k = truth(X), lambda A: reference.basis(A, B, 0.1**0.5)
    if method == "geometric":
        P = reference.basis(X, X, 0.4)
        P *= np.linalg.norm(X[:, None] - B, axis=2).prod(axis=1, keepdims=True) ** (1 / 5)
    else:
        P = reference.basis(X, X, 0.4) - k(X) @ np.linalg.solve(k(B), reference.basis(B, X, 0.4))
    offset = k(X) @ np.linalg.solve(k(B), values)
    indices, coef, *_ = reference.greedy(P, y - offset, "loo", 12, lam=1e-3)
    known = {"boundary": (B, values), "boundary_method": method, "boundary_tau": 0.2}
    model = RBFRegressor(spread=0.4, n_terms=12, regularization=1e-3, **known, **PAPER).fit(X, y)
    assert_allclose(model.predict(X), P[:, indices] @ coef + offset, atol=1e-10)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("symmetry", [None, Symmetry.rotation(2, 3) & Symmetry.mirror(2, 1)])
@pytest.mark.parametrize("options", [{}, {"kernel": "cubic"}, {"max_candidates": 100}])
def test_values_hold_with_every_other_option(method, symmetry, options, rng):
    (X, Q), B = rng.uniform(-0.7, 0.7, (2, 300, 2)), ring(14)
    model = RBFRegressor(
        boundary=(B, truth(B)), boundary_method=method, symmetry=symmetry, linear=True, **options
    ).fit(X, truth(X) + 0.01 * rng.normal(size=300))
    assert_allclose(model.predict(B), truth(B), atol=1e-6)
    assert reference.rmse(model.predict(Q), truth(Q)) < 0.02
    assert_allclose(model.gradient(Q), reference.gradient(model.predict, Q, 1e-5), atol=2e-3)
    if symmetry:
        turned = B @ symmetry.transforms[0].T
        assert_allclose(model.predict(turned), truth(B), atol=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_rough_values_several_outputs_and_odd_units(method, rng):
    X, B, units = rng.uniform(-0.7, 0.7, (200, 2)), ring(60), np.array([1e5, 1e-2])
    values = np.column_stack([rng.normal(size=60), 1e6 * truth(B)])
    Y = np.column_stack([X[:, 0], 1e6 * truth(X)]) + [0.01, 1e4] * rng.normal(size=(200, 2))
    model = RBFRegressor(boundary=(B * units, values), boundary_method=method).fit(X * units, Y)
    assert_allclose(model.predict(B * units) / [1, 1e6], values / [1, 1e6], atol=1e-6)


def test_the_model_predicts_what_the_selection_fitted(rng):
    """The ill-conditioned kernel through the points must act alike on the nodes and the model."""
    X, B = rng.uniform(-0.7, 0.7, (300, 2)), ring(100)
    y = truth(X) + 0.01 * rng.normal(size=300)
    options = {"spread": 0.5, "alpha": 1e-12, "criterion": "err", "regularization": 0}
    model = RBFRegressor(boundary=(B, truth(B)), **options).fit(X, y)
    error = np.square(model.predict(X) - y).sum() + 1e-12 * np.square(model.coef_).sum()
    assert error == pytest.approx(model.selection_.path[-1], rel=1e-3)


@pytest.mark.slow
def test_the_papers_table_2():
    def membrane(X):
        z = (2 * X - 1) @ [1, 1j]
        return special.jv(2, 2**0.5 * np.pi * abs(z)) * np.sin(2 * np.angle(z)) / 0.48649868

    halves = lattice(range(61))  # an L-shape, in half steps of the paper's grid
    halves = halves[halves.max(axis=1) >= 30]
    edge = np.isin(halves, (0, 60)).any(axis=1) | (halves.max(axis=1) == 30)
    node = (halves % 2 == 0).all(axis=1)
    inside, outline, midway = (halves[m] / 60 for m in (node & ~edge, node & edge, edge & ~node))
    known = {"boundary": (outline, membrane(outline))}
    paper = {"spread": 0.2**0.5, "criterion": "d-optimality", "beta": 1e-6, "regularization": 0}
    paper |= {"boundary_method": "geometric", "boundary_tau": 0.2} | PAPER
    for options, most in (paper, [1.82e-5, 5.1e-11, np.inf]), ({}, [7e-6, 1e-12, 1e-10]):
        model = RBFRegressor(**known, **options)
        assert (
            median_fit(model, inside, membrane, 0.01, inside, outline, midway)[1:] <= most
        ).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"boundary": ([[1, 1], [0, 1], [1, 1]], [1, 2, 3])}, "each other: rows 0 and 2"),
        ({"boundary": ([[1, 1], [-1, -1]], [1, 1]), "symmetry": "odd"}, "the symmetry"),
        ({"boundary": ([[0, 0]], [1]), "symmetry": "odd"}, "the symmetry"),
        ({"boundary": ([[0, 0]], [1, 2])}, r"`boundary\[1\]`"),
        ({"boundary": ([[0, 0]], [np.nan])}, r"`boundary\[1\]`"),
        ({"boundary": ([0, 0], [1])}, r"`boundary\[0\]`"),
        ({"boundary": np.ones((2, 2))}, "pair"),
        ({"boundary": (ring(6000), 0)}, "5000"),
        ({"boundary": (ring(80), np.arange(80) % 2), "boundary_tau": 9}, "`boundary_tau`"),
    ],
)
def test_errors(options, message, rng):
    with pytest.raises(ValueError, match=message):
        RBFRegressor(**options).fit(rng.normal(size=(20, 2)), rng.normal(size=20))


def test_known_values_show_a_detail_that_few_rows_would_miss(rng):
    def layer(X):
        return (1 - np.exp(-15 * X[:, 0])) * np.cos(2 * X[:, 1])

    grid = np.mgrid[:21, :21].reshape(2, -1).T / 20
    outline, errors = grid[np.isin(grid, (0, 1)).any(axis=1)], []
    for X in rng.random((7, 30, 2)):
        model = RBFRegressor(boundary=(outline, layer(outline)))
        model.fit(X, layer(X) + 0.1 * rng.normal(size=30))
        errors.append(np.std(model.predict(grid) - layer(grid)))
    assert np.median(errors) < 0.07  # widths from the rows alone give about 0.1


@pytest.mark.parametrize("seed", range(5))
def test_bars_cover_in_the_users_units_where_a_map_bends_within_an_error(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((2100, 1))
    y = 1 - (2 * X[:, 0] - 1) ** 20 + 0.05 * rng.normal(size=2100)
    model = RBFRegressor(boundary=([[0], [1]], 0.0)).fit(X[:100], y[:100])
    mean, std = model.predict(X[100:], return_std=True)
    assert np.mean(np.abs(mean - y[100:]) < 1.96 * std) > 0.85
    assert model.noise_ == pytest.approx(0.05, rel=0.4)


@pytest.mark.parametrize("seed", range(3))
def test_a_layer_thinner_than_a_curves_spacing_warns_and_spares_the_rows(seed):
    rng, angles = np.random.default_rng(seed), np.linspace(0, 2 * np.pi, 40, endpoint=False)
    X, wall = rng.uniform(-0.67, 0.67, (200, 2)), np.column_stack([np.cos(angles), np.sin(angles)])
    y = 1 + 0.2 * X[:, 0]
    with pytest.warns(UserWarning, match="Give closer points"):
        model = RBFRegressor(boundary=(0.95 * wall, 0.0)).fit(X, y + rng.normal(0, 0.005, 200))
    assert np.abs(model.predict(X) - y).max() < 0.01
    assert np.abs(model.predict(0.95 * wall)).max() < 1e-7


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("bend", [0.0, 0.5])
def test_a_layer_well_clear_of_the_rows_holds_between_its_points_and_spares_them(bend, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-0.35, 0.35, (200, 2))
    y = 1 + 0.2 * X[:, 0] + bend * np.abs(X[:, 0])
    noisy = y + rng.normal(0, 0.02, 200)
    model, free = (RBFRegressor(boundary=b).fit(X, noisy) for b in ((ring(40), 0.0), None))
    assert reference.rmse(model.predict(X), y) < 1.5 * reference.rmse(free.predict(X), y)
    assert np.abs(model.predict(ring(333))).max() < 0.01


@pytest.mark.parametrize("counts", [(12, 12), (40, 6)])
def test_a_thin_layer_holds_all_over_a_wall_that_a_grid_samples(counts, rng):
    X = rng.uniform([0.05, 0, 0], 1, (200, 3))
    wall = np.reshape(np.meshgrid(0.0, *(np.linspace(0, 1, n) for n in counts)), (3, -1)).T
    model = RBFRegressor(boundary=(wall, 0.0)).fit(X, X @ [0.1, 1, 1] + rng.normal(1, 0.02, 200))
    assert reference.rmse(model.predict(X), X @ [0.1, 1, 1] + 1) < 0.01
    assert np.abs(model.predict(X * [0, 1, 1])).max() < 0.03


WALL = np.column_stack([np.zeros(20), np.linspace(0, 1, 20)])


@pytest.mark.filterwarnings("ignore:The `boundary` values lie beyond")
@pytest.mark.parametrize(
    ("function", "points", "signs"),
    [
        (lambda X: X[:, 0] ** 0.2, np.zeros((1, 1)), [1]),
        (lambda X: (1 - X[:, 0]) ** 0.15, np.ones((1, 1)), [-1]),
        (lambda X: X[:, 0] ** 0.15 * (1 + X[:, 1]), WALL, [1, 1]),
        (lambda X: X.prod(axis=1) ** 0.3, np.vstack([WALL, WALL[1:, ::-1]]), [1, 1]),
    ],
)
def test_a_true_value_beyond_a_layer_costs_a_monotone_fit_nothing(function, points, signs, rng):
    ratios = []
    for X in rng.random((4, 120, len(signs))):
        y, Q = function(X) + rng.normal(0, 0.02, 120), rng.uniform(X.min(0), X.max(0), X.shape)
        free = RBFRegressor(monotonic_cst=signs).fit(X, y)
        model = RBFRegressor(monotonic_cst=signs, boundary=(points, 0.0)).fit(X, y)
        errors = [reference.rmse(m.predict(X), function(X)) for m in (model, free)]
        ratios.append(errors[0] / errors[1])
        assert np.abs(model.predict(points)).max() < 1e-5
        assert (model.gradient(Q) * signs).min() > -1e-3
    assert np.mean(ratios) < 1.35


def test_a_constant_input_leaves_a_layer_along_a_curve_as_it_was(rng):
    X, y = rng.uniform(-0.35, 0.35, (200, 2)), rng.normal(1, 0.02, 200)
    X, wall, between = (np.insert(A, 1, 7.0, axis=1) for A in (X, ring(40), ring(333)))
    model = RBFRegressor(boundary=(wall, 0.0)).fit(X, y + 0.2 * X[:, 0])
    assert reference.rmse(model.predict(X), 1 + 0.2 * X[:, 0]) < 0.005
    assert np.abs(model.predict(between)).max() < 0.01


@pytest.mark.filterwarnings("error")
def test_far_apart_points_beyond_layers_are_no_curve_to_warn_of(rng):
    X = rng.uniform(0.02, 0.98, (150, 1))
    model = RBFRegressor(boundary=([[0], [1]], 0.0)).fit(X, rng.normal(1 + X[:, 0], 0.02))
    assert reference.rmse(model.predict(X), 1 + X[:, 0]) < 0.005


@pytest.mark.parametrize("seed", range(2))
def test_the_dip_round_a_lone_point_keeps_the_slopes_of_the_box(seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform([0.05, 0], 1, (100, 2))
    model = RBFRegressor(monotonic_cst=[0, 1], boundary=([[0, 0.5]], 0.0))
    model.fit(X, rng.normal(1 + X @ [1, 0.3], 0.02))
    edge = np.linspace(X.min(axis=0), [X[:, 0].min(), X[:, 1].max()], 200)
    assert np.diff(model.predict(edge)).min() > -1e-5


def layered(X):
    return X[:, 0] ** 0.2 * (1 + X[:, 1])


@pytest.mark.parametrize(("rows", "seed"), [(150, 3), (150, 10), (60, 13)])
def test_exact_rows_beside_a_layer_meet_the_values(rows, seed):
    X = np.random.default_rng(seed).random((rows, 2))
    model = RBFRegressor(boundary=(WALL, 0.0)).fit(X, layered(X))
    assert np.abs(model.predict(WALL)).max() < 1e-5
    assert reference.rmse(model.predict(X), layered(X)) < 0.01


@pytest.mark.parametrize("points", [WALL[::6], WALL + np.outer(np.arange(20) % 2, [1e-5, 0])])
def test_a_layer_holds_along_a_wall_of_few_or_roughened_points(points, rng):
    X = rng.uniform([0.03, 0], 1, (150, 2))
    model = RBFRegressor(boundary=(points, 0.0)).fit(X, layered(X) + rng.normal(0, 0.02, 150))
    assert np.abs(model.predict(X * [0, 0.9])).max() < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_a_lone_point_beside_a_monotone_fits_box_does_it_no_harm(seed):
    rng = np.random.default_rng(seed)
    X = rng.random((150, 2))
    model = RBFRegressor(boundary=([[0, 1]], 0.0), monotonic_cst=[1, 1])
    model.fit(X, layered(X) + rng.normal(0, 0.02, 150))
    assert reference.rmse(model.predict(X), layered(X)) < 0.025


@pytest.mark.filterwarnings("ignore:The `boundary` values lie beyond")
@pytest.mark.parametrize("seed", [1, 2, 6])
def test_rows_in_a_curved_layer_are_kept_but_gross_errors_are_not(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(150, 2))
    X *= (np.sqrt(rng.random(150)) / np.hypot(*X.T))[:, None]
    y = -np.expm1((np.hypot(*X.T) - 1) / 0.01) * (2 + X[:, 0]) + rng.normal(0, 0.02, 150)
    wild = np.argsort(np.hypot(*X.T))[[60, 61, 62, -1]]
    y[wild] = 999, -999, 800, 900
    found = set(RBFRegressor(boundary=(ring(200), 0.0)).fit(X, y).outliers_)
    assert set(wild) <= found and len(found) <= 5  # the layer holds about seven more


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", [0, 1, 2, 6])  # in which the rows favour no separate layer
def test_between_known_points_a_rough_fit_is_better_than_inside_and_its_bars_cover(seed):
    def circle(count):
        angles = np.arange(count) * 2 * np.pi / count
        return np.column_stack([np.cos(angles), np.sin(angles)])

    def disc(count):
        X = rng.normal(size=(count, 2))
        return X / np.linalg.norm(X, axis=1)[:, None] * np.sqrt(rng.uniform(size=(count, 1)))

    def f(X):
        return -np.expm1((np.linalg.norm(X, axis=1) - 1) / 0.03) * (2 + X[:, 0])

    rng = np.random.default_rng(seed)
    X = disc(150)
    model = RBFRegressor(boundary=(circle(60), 0.0)).fit(X, f(X) + 0.02 * rng.normal(size=150))
    mean, std = model.predict(circle(333), return_std=True, include_noise=False)
    Q = disc(3000)
    assert np.std(mean) < 0.5 * np.std(model.predict(Q) - f(Q))
    assert np.mean(np.abs(mean) <= 1.96 * std + 1e-6) > 0.9
