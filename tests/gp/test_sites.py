from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastrbf import RBFRegressor
from fastrbf.basis.kernels import Gaussian
from fastrbf.data.sample import Sample
from fastrbf.fitting import search
from fastrbf.fitting.yardstick import Score
from fastrbf.gp.process import Observations, Process, Space
from fastrbf.gp.system import System
from fastrbf.gp.transforms import Transforms, asinh_targets
from fastrbf.priors.symmetry import as_symmetry


def test_leaving_sites_out_is_refitting_without_them(rng):
    X, Y, sites = rng.random((30, 2)), rng.normal(size=(30, 2)), rng.integers(0, 12, 30)
    sample = Sample.of(X, Y, rng.uniform(1, 2, 30), np.arange(30))
    space = Space.of(sample, as_symmetry(None, 2), True, np.arange(2))
    process, seen = (
        Process(space, Gaussian, np.full(2, 0.3), 0.5, 0.1),
        Observations.of(sample, space),
    )
    errors, _ = System(process, seen).leave_out(sites)
    for own in sites == np.unique(sites)[:, None]:
        refit = System(process, seen.take(np.flatnonzero(~own)))
        assert_allclose(errors[own], Y[own] - refit.mean(Observations.at(X[own], space)), atol=1e-9)


def searched(monkeypatch, model, *args, **kwargs):
    """The cross-validation of a fit, and its plain candidate."""
    calls, best_process = [], search.best_process
    monkeypatch.setattr(search, "best_process", lambda *a: calls.append(a) or best_process(*a))
    model.fit(*args, **kwargs)
    return calls[0][:2]


@pytest.mark.parametrize("mapped", [False, True])
def test_half_the_loss_is_that_of_refits_without_each_site(mapped, monkeypatch, rng):
    X = np.repeat((np.mgrid[:4, :3].reshape(2, -1).T + 0.5) / 4, 4, axis=0)
    y = np.exp(3 * X[:, 0] + 0.3 * rng.normal(size=48))
    known = {"boundary": ([[0.0, 0.0], [1.0, 1.0]], [1.0, 20.0]), "robust": False}
    gradients = y[:, None] * [3, 0]
    cv, plain = searched(monkeypatch, RBFRegressor(**known), X, y, gradients=gradients)
    transforms = Transforms(targets=asinh_targets(y[:, None]) if mapped else None, has_slopes=True)
    process = cv.first_guess(cv.space(transforms))
    scored = cv.scored(replace(plain, transforms=transforms, process=process))

    pairs = []
    monkeypatch.setattr(Score, "averaged_with", lambda *both: pairs.append(both) or both[0])
    monkeypatch.setattr(type(cv.yardstick), "in_user_units", lambda s, f, m: (s.values.Y, m))
    cv.scored(scored.candidate)
    seen, space, means = cv.seen(transforms, 0), process.space, []
    for point in range(12):
        rest = Observations.of(seen.take(np.delete(np.arange(14), point)), space)
        means.append(System(process, rest).mean(Observations.at(seen.X[[point]], space))[0])
    expected = transforms.back(np.array(means))[cv.yardstick.values.point]
    assert pairs[0][1].loss == pytest.approx(cv.yardstick(expected).loss, abs=1e-6)


def test_known_values_join_one_block_of_a_large_sample(monkeypatch, rng):
    X, B = rng.random((600, 2)), np.array([[0.0, 0.0], [1.0, 1.0]])
    model = RBFRegressor(boundary=(B, B[:, 0]))
    cv, plain = searched(monkeypatch, model, X, X[:, 0] + 0.1 * rng.normal(size=600))
    added = [len(cv.seen(plain.transforms, b)) - len(own) for b, own in enumerate(cv.blocks)]
    assert len(added) > 1 and sum(added) == 2


def test_the_variance_of_a_left_out_site_is_the_refits(rng):
    sample = Sample.of(rng.random((12, 2)), rng.normal(size=(12, 1)), np.ones(12), np.arange(12))
    space, sites = Space.of(sample, as_symmetry(None, 2), True, np.arange(2)), np.arange(12) % 4
    process = Process(space, Gaussian, np.full(2, 0.3), 0.5, 0.1)
    system = System(process, Observations.of(sample, space))
    precision, variances = system.inverse_root.T @ system.inverse_root, system.leave_out(sites)[1]
    for own in sites == np.arange(4)[:, None]:
        assert_allclose(variances[own], np.linalg.inv(precision[own][:, own]).diagonal())


def test_each_level_of_a_small_replicated_design_is_a_site(monkeypatch, rng):
    x = np.repeat([0.0, 1, 4, 5, 8, 9, 12, 13], 3)
    cv, _ = searched(monkeypatch, RBFRegressor(), x[:, None], rng.normal(x))
    assert len(np.unique(cv.sites[0])) == 8
