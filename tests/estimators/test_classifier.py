import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_wine

from fastrbf import RBFClassifier
from scripts.channel import best_detector, transmit


def test_an_odd_detector_comes_near_the_best_possible(rng):
    X, symbols = transmit(600, rng)
    Q, sent = transmit(50_000, rng)
    model = RBFClassifier(symmetry="odd").fit(X, symbols)
    assert_array_equal(model.decision_function(-Q), -model.decision_function(Q))
    assert 1 - model.score(Q, sent) < 1.5 * np.mean(best_detector(Q) != sent)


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
