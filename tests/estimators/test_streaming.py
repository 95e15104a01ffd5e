import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastrbf import RBFRegressor
from tests import reference


def problem(rng, n):
    X = rng.uniform(-1, 1, (n, 2))
    return X, np.sin(3 * X[:, 0]) * X[:, 1]


def test_every_row_counts_with_its_weight(rng):
    X, y = problem(rng, 40_000)
    y, weights = y + 0.3 * rng.normal(size=len(y)), rng.integers(0, 4, len(y))
    options = {"spread": 0.4, "alpha": 0, "regularization": 0, "n_terms": 25}
    model = RBFRegressor(max_candidates=60, **options).fit(X, y, weights)
    A = np.column_stack([np.ones(len(y)), reference.basis(X, model.centers_, 0.4)])
    best = np.linalg.lstsq(A * np.sqrt(weights)[:, None], y * np.sqrt(weights))[0]
    assert_allclose(np.append(model.intercept_, model.coef_), best, rtol=1e-7)
    assert model.selection_.criterion == "gcv"
    assert_array_equal(model.centers_, X[model.selection_.indices])


@pytest.mark.parametrize(("noise", "bound"), [(0.3, 0.02), (0, 1e-5)])
@pytest.mark.slow
def test_defaults_on_many_rows(noise, bound, rng):
    (X, y), (Q, expected) = problem(rng, 20_000), problem(rng, 1000)
    model = RBFRegressor(max_candidates=300).fit(X, y + noise * rng.normal(size=len(y)))
    assert reference.rmse(model.predict(Q), expected) < bound


@pytest.mark.slow
def test_detail_that_only_many_rows_show(rng):
    errors = []
    for X, Q in rng.uniform(-1, 1, (5, 2, 12_000, 2)):
        y, truth = (3 * A[:, 1] + np.sin(2 * A[:, 0]) + 0.4 * np.sin(40 * A[:, 0]) for A in (X, Q))
        model = RBFRegressor(max_candidates=400).fit(X, y + rng.normal(size=len(y)))
        errors.append(reference.rmse(model.predict(Q), truth))
    assert np.median(errors) < 0.14  # the ripple alone is 0.28


@pytest.mark.slow
def test_a_mapped_file_is_not_loaded(rng, tmp_path, peak_bytes):
    def peak(n):
        X = np.lib.format.open_memmap(tmp_path / f"{n}.npy", "w+", np.float32, (n, 4))
        X[:] = rng.random((n, 4))
        X = np.load(X.filename, mmap_mode="r")
        return peak_bytes(lambda: RBFRegressor(spread=1, max_candidates=30).fit(X, X[:, 0]))

    assert peak(2_000_000) < peak(400_000) + 2e6


@pytest.mark.slow
def test_too_many_candidates_are_refused_at_once(rng, monkeypatch):
    monkeypatch.setattr("fastrbf.fitting.pipeline.surveyed", None)  # the first costly stage
    with pytest.raises(MemoryError, match=r"GB.*`max_candidates`"):
        RBFRegressor(max_candidates=10**6).fit(*problem(rng, 10**6))


@pytest.mark.slow
def test_moved_nodes_have_the_weights_that_every_row_asks_for(rng):
    X, y = problem(rng, 100_000)
    y += 0.1 * rng.normal(size=len(y))
    model = RBFRegressor(max_candidates=40, warp=False, refine=True).fit(X, y)
    P = model.model_.terms.at(X)(slice(None)).T
    gain = P @ np.linalg.lstsq(P, y - model.predict(X))[0]
    # The ridge leaves some gain, but less than the error that the noise gives those weights.
    assert model.choices_["refine"] and gain.std() < 0.1 * np.sqrt(P.shape[1] / len(X))
