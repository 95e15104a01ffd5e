import numpy as np
from numpy.testing import assert_allclose

from fastrbf.basis.kernels import Gaussian
from fastrbf.data.sample import Sample
from fastrbf.gp.process import Observations, Process, Space
from fastrbf.gp.system import System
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
