"""A new process that fits 700 rows, beside one that only imports the dependencies."""

import os
import subprocess
import sys
import tempfile

from scripts.report import best_time, print_table

IMPORTS = "import numba, scipy.linalg, sklearn.base"
FIT = """
import numpy as np, fastrbf
rng = np.random.default_rng(0)
X = rng.normal(size=(700, 8))
y = np.sin(X[:, 0]) + X[:, 1] * X[:, 2] + 0.1 * rng.normal(size=700)
model = fastrbf.RBFRegressor().fit(X, y)
"""

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:

        def seconds(code, budget):
            command, env = [sys.executable, "-c", code], os.environ | {"NUMBA_CACHE_DIR": cache}
            return best_time(lambda: subprocess.run(command, env=env, check=True), budget)[0]

        times = {"imports alone": seconds(IMPORTS, 8)}
        times |= {"first fit ever": seconds(FIT, 1e-9), "cached": seconds(FIT, 10)}
    rows = {k: {"seconds": t, "ratio": t / times["imports alone"]} for k, t in times.items()}
    print_table("Start-up", rows)
