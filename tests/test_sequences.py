"""Random sequences of calls on every public class. `make test-bounds` checks every index in them.

Each model has a twin that has had only the last successful fit, and the two must always agree.
"""

import copy
import faulthandler
import pickle
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)
from numpy.testing import assert_array_equal
from sklearn.base import clone

import fastrbf as f

SHAPES = st.tuples(st.integers(12, 45), st.integers(1, 4), st.sampled_from([(), (2,)]))
PARAMETERS = st.sampled_from(
    [{}, {"n_terms": 3}, {"symmetry": "even"}, {"kernel": "cubic"}, {"max_candidates": 9}]
)


def data(shape):
    rows, inputs, outputs = shape
    rng = np.random.default_rng([rows, inputs])
    return rng.normal(size=(rows, inputs)), rng.normal(size=(rows, *outputs))


def round_trip(model):
    with tempfile.TemporaryDirectory() as folder:
        f.save(model, Path(folder, "model"))
        return f.load(Path(folder, "model"))


class Machine(RuleBasedStateMachine):
    """A subclass has a `model`, its `expected` answers at `queries`, and `answers`."""

    model = expected = None

    def __init__(self):
        super().__init__()
        faulthandler.dump_traceback_later(300, exit=True, file=sys.__stderr__)  # a hang

    def teardown(self):
        faulthandler.cancel_dump_traceback_later()

    @rule(copy=st.sampled_from([copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]))
    def duplicate(self, copy):
        self.model = copy(self.model)

    @rule()
    def save_and_load(self):
        if self.expected is not None and not isinstance(self.model, f.Toeplitz):
            self.model = round_trip(self.model)

    @rule(more=st.sampled_from([1, 400]))
    def ask_in_the_wrong_shape(self, more):
        with pytest.raises(ValueError):
            self.answers(self.model, np.pad(self.queries, ((0, 0), (0, more))))

    @invariant()
    def is_whole(self):
        if self.expected is not None:
            assert_array_equal(self.answers(self.model, self.queries), self.expected)


class Regressor(Machine):
    def __init__(self):
        super().__init__()
        self.model, self.queries = self.make(), np.ones((5, 1))

    def make(self):
        return f.RBFRegressor()

    def targets(self, y):
        return y

    def configure(self, **parameters):
        self.model.set_params(**f.RBFRegressor().get_params() | parameters)

    def answers(self, model, X):
        return np.concatenate([*model.predict(X, True), model.gradient(X), model.coef_], None)

    @rule(shape=SHAPES, named=st.booleans())
    def fit(self, shape, named):
        X, y = data(shape)
        X = pd.DataFrame(X).add_prefix("x") if named else X
        self.model.fit(X, self.targets(y))
        self.queries = 0.9 * X[:8]
        self.expected = self.answers(clone(self.model).fit(X, self.targets(y)), self.queries)

    @rule(shape=SHAPES, fault=st.sampled_from(["parameter", "infinity", "Ctrl-C"]))
    def fail_to_fit(self, shape, fault):
        X, y = data(shape)
        y = self.targets(y)
        if fault == "parameter":
            self.configure(boundary=([[np.nan]], 0))
        X[0] = np.inf if fault == "infinity" else X[0]
        interrupt = mock.patch.object(f.Selection, "__post_init__", side_effect=KeyboardInterrupt)
        with interrupt, pytest.raises(KeyboardInterrupt if fault == "Ctrl-C" else ValueError):
            self.model.fit(X, y)
        self.configure()

    @rule(parameters=PARAMETERS)
    def set_params(self, parameters):
        self.configure(**parameters)


class Classifier(Regressor):
    def make(self):
        return f.RBFClassifier()

    def targets(self, y):
        return np.arange(len(y)) % (1 + y.ndim) + len(y)

    def answers(self, model, X):
        return np.concatenate([model.decision_function(X), model.predict(X)], None)


class Dynamic(Regressor):
    def make(self):
        return f.NARX(f.RBFRegressor(), y_lags=[1], u_lags=[0])

    def configure(self, **parameters):
        lags = [1, 2] if parameters else [1]
        self.model.set_params(estimator=f.RBFRegressor(**parameters), y_lags=lags)

    def answers(self, model, u):
        outputs = np.size(getattr(getattr(model, "estimator_", None), "intercept_", 0))
        y = np.zeros((len(u), outputs))
        return np.concatenate([model.simulate(u, y[:2]), model.predict(u, y)], None)


class Scattered(Machine):
    def answers(self, model, X):
        return np.concatenate([model(X), model.gradient(X), model.loo_residuals()], None)

    @initialize(shape=SHAPES, neighbors=st.sampled_from([None, 9]))
    def fit(self, shape, neighbors):
        (self.points, values), self.neighbors = data(shape), neighbors
        self.model, self.queries = (
            f.RBFInterpolator(self.points, values, neighbors),
            self.points / 2,
        )
        self.expected = self.answers(self.model, self.queries)

    @rule(outputs=st.integers(1, 30))
    def new_values(self, outputs):
        values = np.sin(np.outer(self.points[:, 0], np.arange(outputs)))
        for bad in values[1:], values * np.nan:
            with pytest.raises(ValueError):
                self.model.with_values(bad)
        self.is_whole()
        self.model = self.model.with_values(values)
        twin = f.RBFInterpolator(self.points, values, self.neighbors)
        self.expected = self.answers(twin, self.queries)


class Grid(Machine):
    def answers(self, model, X):
        return np.concatenate([model(X), model.resample(tuple(X.T))], None)

    @initialize(
        sizes=st.lists(st.integers(1, 20), min_size=2, max_size=3),
        ends=st.sampled_from(["cubic", "zero"]),
    )
    def fit(self, sizes, ends):
        rng, axes = np.random.default_rng(sizes), [np.arange(n) for n in sizes]
        self.model = f.GridInterpolator(axes, rng.normal(size=sizes), ends=ends)
        self.queries = rng.random((5, len(sizes))) * (np.array(sizes) - 1)
        self.expected = self.answers(self.model, self.queries)


class Operator(Machine):
    def answers(self, model, B):
        return np.concatenate([model.solve(B.T), model @ B.T, model.logdet(), model.cond()], None)

    @initialize(n=st.integers(1, 90), ratio=st.sampled_from([0.01, 0.9, 0.9999, 0.5j]))
    def fit(self, n, ratio):
        c, self.queries = ratio ** np.arange(n), np.ones((2, n))
        self.model, self.expected = f.Toeplitz(c), self.answers(f.Toeplitz(c), self.queries)

    @rule(method=st.sampled_from(["levinson", "banded", "superfast"]))
    def solve(self, method):
        self.model.solve(self.queries.T, method)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.parametrize("machine", [Regressor, Classifier, Dynamic, Scattered, Grid, Operator])
def test_no_crash_no_hang_and_no_mixed_state(machine):
    run_state_machine_as_test(machine, settings=settings(max_examples=15, stateful_step_count=12))


def test_parts_changed_by_hand_cannot_reach_a_kernel():
    X, y = data((30, 2, ()))
    model = f.NARX(y_lags=[1], u_lags=[0]).fit(X, y)
    for shape in (30, 400, ()), (30, 3, (2,)):
        model.estimator_.fit(*data(shape))
        with pytest.raises(ValueError, match="disagree"):
            model.simulate(X, y[:1])
