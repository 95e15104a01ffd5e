"""SciPy's own tests of its `RBFInterpolator`, run on ours."""

import numpy as np
import pytest
from scipy.interpolate.tests import test_rbfinterp as scipy_tests

from fastrbf import RBFInterpolator


@pytest.fixture
def xp():
    return np


class Ours:
    options = ()
    test_chunking = None  # it patches a private method of SciPy's class

    def build(self, *args, **kwargs):
        return RBFInterpolator(*args, **kwargs, **dict(self.options))


class TestDense(Ours, scipy_tests.TestRBFInterpolatorNeighborsNone):
    pass


class TestNeighbors20(Ours, scipy_tests.TestRBFInterpolatorNeighbors20):
    options = (("neighbors", 20),)


class TestNeighborsInf(Ours, scipy_tests.TestRBFInterpolatorNeighborsInf):
    options = (("neighbors", np.inf),)
