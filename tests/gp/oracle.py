"""A Gaussian process in plain NumPy. A slope is a central difference of two values."""

import numpy as np

from fastrbf.basis.kernels import kernel_named
from fastrbf.data.sample import Sample, Slopes, merged
from fastrbf.gp.process import Process, Space
from fastrbf.priors.symmetry import as_symmetry
from tests import reference

STEP = 1e-4


def random_sample(rng, points=14, repeats=3, slopes=0, outputs=2):
    """Of two inputs, with uneven weights. The first few points are seen twice."""
    X = rng.uniform(-1, 1, (points, 2))[np.r_[:points, :repeats]]
    n, at = len(X), rng.integers(0, len(X), slopes)
    rows = Sample.of(X, rng.normal(size=(n, outputs)), rng.uniform(0.5, 2, n), np.arange(n))
    directions, Y = rng.normal(size=(slopes, 2)), rng.normal(size=(slopes, outputs))
    seen = Slopes(at, X[at], directions, Y, rng.uniform(0.5, 2, slopes), at < 0)
    return merged(Sample(X, rows.rows, rows.values, seen), X, np.ones(n))[0]


def process_of(sample, kernel="matern52", symmetry=None, trend=0.4):
    space = Space.of(sample, as_symmetry(symmetry, 2), True, np.arange(2))
    return Process(space, kernel and kernel_named(kernel), np.array([0.5, 0.9]), trend, 0.1, 0.3)


def prior(process, A, B):
    """The covariance of the function's values, for no symmetry or one through the origin."""
    space, sign = process.space, process.space.symmetry.element_signs[1:].sum()
    s, t = ((Z - space.middle) / space.scales / np.sqrt(2) for Z in (A, B))
    C = space.has_constant * (1 + process.trend) + process.trend * (sign <= 0) * s @ t.T
    if process.kernel is not None:
        own, image = (reference.basis(Z, B, process.spread, process.kernel.name) for Z in (A, -A))
        C = C + own + sign * image
    return C


class Dense:
    """Every value, repeated or not, and then every slope, as `mix @ f(points)` plus noise."""

    def __init__(self, process, sample):
        values, slopes, space = sample.values, sample.slopes, process.space
        n, m, step = len(values.Y), len(slopes.Y), STEP * slopes.directions
        self.process = process
        self.points = np.vstack([sample.X[values.point], slopes.X + step, slopes.X - step])
        self.mix = np.zeros((n + m, n + 2 * m))
        self.mix[:n, :n] = np.eye(n)
        self.mix[n:, n:] = np.hstack([np.eye(m), -np.eye(m)]) / (2 * STEP)
        self.noise = np.append(process.noise / values.weights, process.slope_noise / slopes.weights)
        self.Y = np.vstack([values.Y - space.level, slopes.Y])
        self.K = self.mix @ prior(process, self.points, self.points) @ self.mix.T
        self.C = self.K + np.diag(self.noise)
        self.owners = np.append(np.full(n, -1), slopes.point)
        self.point = values.point

    def mean(self, Q):
        cross = prior(self.process, Q, self.points) @ self.mix.T
        return self.process.space.level + cross @ np.linalg.solve(self.C, self.Y)

    def refit_errors(self):
        """Of each value, when it is left out together with the slopes at its point."""
        errors = []
        for i, point in enumerate(self.point):
            rest = (np.arange(len(self.C)) != i) & (self.owners != point)
            weights = np.linalg.solve(self.C[np.ix_(rest, rest)], self.Y[rest])
            errors.append(self.Y[i] - self.C[i, rest] @ weights)
        return np.array(errors)
