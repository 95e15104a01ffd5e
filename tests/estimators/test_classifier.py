import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_wine

from fastrbf import RBFClassifier
from tests import reference


def test_an_odd_detector_comes_near_the_best_possible(rng):
    channel, symbols = np.array([[0.5, 0], [1, 0.5], [0, 1]]), rng.choice([-1, 1], (50_600, 3))
    X, Q = np.split(symbols @ channel + 0.3 * rng.normal(size=(50_600, 2)), [600])
    symbols, sent = np.split(symbols[:, 1], [600])
    states = np.array(list(itertools.product([-1, 1], repeat=3)))
    bayes = np.sign(reference.basis(Q, states @ channel, 0.3) @ states[:, 1])
    model = RBFClassifier(symmetry="odd").fit(X, symbols)
    assert_array_equal(model.decision_function(-Q), -model.decision_function(Q))
    assert 1 - model.score(Q, sent) < 1.5 * np.mean(bayes != sent)


def test_several_named_classes_on_raw_columns():
    X, y = load_wine(return_X_y=True)
    names = np.array(["red", "white", "rosé"])[y]
    model = RBFClassifier().fit(X[::2], names[::2])
    assert model.score(X[1::2], names[1::2]) > 0.92
    assert model.decision_function(X).shape == (len(X), 3)


def test_symmetry_with_several_classes(rng):
    X = rng.normal(size=(300, 2))
    rings = np.digitize(np.hypot(*X.T), [0.8, 1.5])
    assert RBFClassifier(symmetry="even").fit(X, rings).score(-X, rings) > 0.93
    with pytest.raises(ValueError, match="exchanges two classes"):
        RBFClassifier(symmetry="odd").fit(X, rings)
    with pytest.raises(ValueError, match="one class"):
        RBFClassifier().fit(X, 0 * rings)
