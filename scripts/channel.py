"""Detecting binary symbols after a noisy channel, where the best detector is an odd function."""

import itertools

import numpy as np

from fastrbf import RBFClassifier, basis_matrix, plot_fit
from scripts.report import print_table, save_figure

TAPS, NOISE = (0.5, 1.0), 0.3


def received(symbols):
    """The last two noiseless samples, from each row of the last three symbols."""
    return np.column_stack([symbols[:, :2] @ TAPS, symbols[:, 1:] @ TAPS])


def transmit(count, rng):
    """Noisy pairs of samples, and the symbol to detect from each: the one before the latest."""
    symbols = rng.choice([-1, 1], (count, 3))
    return received(symbols) + NOISE * rng.normal(size=(count, 2)), symbols[:, 1]


def best_detector(X):
    """Bayes's rule, which knows the channel."""
    states = np.array(list(itertools.product([-1, 1], repeat=3)))
    return np.sign(basis_matrix(X, received(states), spread=NOISE) @ states[:, 1])


def main():
    Q, sent = transmit(200_000, np.random.default_rng(100))
    rows = {"best possible": {"error rate": np.mean(best_detector(Q) != sent)}}
    for name, symmetry in ("plain", None), ("odd", "odd"):
        results = []
        for rng in map(np.random.default_rng, range(10)):
            model = RBFClassifier(symmetry=symmetry).fit(*(data := transmit(200, rng)))
            results.append([1 - model.score(Q, sent), len(model.centers_)])
        rows[name] = dict(zip(["error rate", "terms"], np.median(results, axis=0), strict=True))
    print_table("Symbol detection from 200 examples, medians of 10 seeds", rows)
    save_figure(plot_fit(model, *data).figure, "channel.png")


if __name__ == "__main__":
    main()
