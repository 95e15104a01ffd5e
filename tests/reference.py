"""Slow, obvious versions of the algorithms: the tests' oracle. It imports no fastrbf."""

import numpy as np
from scipy.linalg import toeplitz

# In r = distance / (spread √2); `m` is NumPy or mpmath.
RADIAL = {
    "gaussian": lambda r, m: m.exp(-(r**2)),
    "inverse_quadratic": lambda r, m: 1 / (1 + r**2),
    "inverse_multiquadric": lambda r, m: 1 / m.sqrt(1 + r**2),
    "wendland_c2": lambda r, m: (r < 1) * (1 - r) ** 4 * (4 * r + 1),
    "wendland_c4": lambda r, m: (r < 1) * (1 - r) ** 6 * (35 * r**2 + 18 * r + 3) / 3,
    "matern12": lambda r, m: m.exp(-m.sqrt(2) * r),
    "matern32": lambda r, m: (1 + m.sqrt(6) * r) * m.exp(-m.sqrt(6) * r),
    "matern52": lambda r, m: (1 + m.sqrt(10) * r + 10 * r**2 / 3) * m.exp(-m.sqrt(10) * r),
    "multiquadric": lambda r, m: -m.sqrt(1 + r**2),
    "linear": lambda r, m: -r,
    "thin_plate_spline": lambda r, m: r**2 * m.log(r + (r == 0)),
    "cubic": lambda r, m: r**3,
    "quintic": lambda r, m: -(r**5),
}


def basis(X, centers, spread, kernel="gaussian"):
    r = np.linalg.norm((X[:, None] - centers[None]) / spread, axis=2) / np.sqrt(2)
    return RADIAL[kernel](r, np)


def greedy(P, y, criterion, steps, lam=0.0, alpha=0.0, beta=0.0, follow=None, on_scores=None):
    """The paper's modified Gram-Schmidt loop: (indices, coef, path, best possible path).

    With `follow` it takes those columns, so that a tie can be told from a wrong choice.
    `on_scores` is given every candidate's leave-one-out error, or change of criterion.
    """
    n, count = P.shape
    W = np.vstack([P, np.sqrt(alpha) * np.eye(count if alpha else 0, count)])
    e = np.pad(y.reshape(n, -1), ((0, len(W) - n), (0, 0)))
    floor = 1e-20 * (P**2).sum(axis=0)
    eta, J = np.ones(n), (e**2).sum()
    chosen, weights, rows, path, best = [], [], [], [], []
    for step in range(steps):
        kappa = (W**2).sum(axis=0)
        live = kappa > floor
        live[chosen] = False
        with np.errstate(all="ignore"):
            g = e.T @ W / (kappa + lam)
            if criterion == "loo":
                left = eta[:, None] - W[:n] ** 2 / (kappa + lam)
                misses = ((e[:n, o, None] - W[:n] * g[o]) / left for o in range(len(g)))
                scores = sum((miss**2).mean(axis=0) for miss in misses)
            else:
                scores = J - (g**2).sum(axis=0) * (kappa + lam) - beta * np.log(kappa)
        scores = np.where(live, scores, np.inf)
        if on_scores:
            on_scores(scores if criterion == "loo" else scores - J)
        j = np.argmin(scores) if follow is None else follow[step]
        w, J = W[:, j].copy(), scores[j]
        weights.append(w @ e / (kappa[j] + lam))
        e = e - np.outer(w, weights[-1])
        eta = eta - w[:n] ** 2 / (kappa[j] + lam)
        rows.append(w @ W / kappa[j])
        W = W - np.outer(w, rows[-1])
        chosen.append(j)
        path.append(J)
        best.append(scores.min())
    coef = np.linalg.solve(np.triu(np.array(rows)[:, chosen]), np.array(weights))
    return np.array(chosen), coef.reshape(steps, *y.shape[1:]), np.array(path), np.array(best)


def refitted_loo(P, y, penalty):
    """The mean squared error of really refitting without each row; `penalty` is a square root."""
    misses = []
    for i in range(len(y)):
        keep = np.arange(len(y)) != i
        system = np.vstack([P[keep], penalty]), np.concatenate([y[keep], np.zeros(len(penalty))])
        misses.append(y[i] - P[i] @ np.linalg.lstsq(*system)[0])
    return np.mean(np.square(misses))


def gradient(f, X, step=1e-6):
    """Central differences, with the inputs as the last axis."""
    moves = step * np.eye(X.shape[1])
    return np.stack([(f(X + move) - f(X - move)) / (2 * step) for move in moves], axis=-1)


def rmse(a, b):
    return float(np.sqrt(np.mean(np.abs(a - b) ** 2)))


def backward_error(c, x, b):
    """Of a solution of the Toeplitz system with first column `c`, in the maximum norm."""
    T = toeplitz(c)
    sizes = np.abs(T).sum(axis=0).max() * np.abs(x).max(axis=0) + np.abs(b).max(axis=0)
    return np.max(np.abs(b - T @ x).max(axis=0) / sizes)
