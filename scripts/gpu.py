"""The GPU path on real hardware, beside the card's bandwidth and CuPy. It needs CuPy too."""

import cupy
import numpy as np
from cupyx.scipy.interpolate import RBFInterpolator as CuPyInterpolator

from fastrbf import RBFInterpolator, RBFRegressor
from scripts.report import best_time, print_table

ROWS = 20_000


def on_card(call):
    call()
    return best_time(lambda: (call(), cupy.cuda.Device().synchronize())[0], 1.0)


def selection(rng):
    X = rng.uniform(-1, 1, (ROWS, 3))
    y = np.sin(4 * X).prod(axis=1) + 0.1 * rng.normal(size=ROWS)

    def fit(terms, device="cuda"):
        options = {"spread": 0.3, "alpha": 0, "regularization": 0, "max_candidates": ROWS}
        return RBFRegressor(n_terms=terms, device=device, **options).fit(X, y).selection_.indices

    (short, _), (long, terms) = on_card(lambda: fit(20)), on_card(lambda: fit(120))
    matrix = cupy.ones((ROWS, ROWS))
    floor = on_card(lambda: cupy.multiply(matrix, 1.0, out=matrix))[0]
    same = np.array_equal(terms, fit(120, "cpu"))
    return {"ms": 10 * (long - short), "reference ms": 1e3 * floor, "agrees": same}


def evaluation(rng):
    y, x = rng.random((2000, 3)), rng.random((10**6, 3))
    d, options = np.sin(4 * y).sum(axis=1), {"kernel": "gaussian", "epsilon": 8.0}
    model = RBFInterpolator(y, d, device="cuda", **options)
    peer = CuPyInterpolator(cupy.asarray(y), cupy.asarray(d), **options)
    ours, values = on_card(lambda: model(x))
    theirs, expected = on_card(lambda: peer(cupy.asarray(x)).get())
    agrees = np.allclose(values, expected, rtol=0, atol=1e-8)
    return {"ms": 1e3 * ours, "reference ms": 1e3 * theirs, "agrees": agrees}


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    rows = {
        "a loo step, beside one read and write": selection(rng),
        "2000 centres at 10⁶ points, beside CuPy": evaluation(rng),
    }
    print_table(cupy.cuda.runtime.getDeviceProperties(0)["name"].decode(), rows)
