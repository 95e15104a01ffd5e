import subprocess
import sys

from .common import public

FIT = """
import numpy as np, fastrbf
X = np.random.default_rng(0).normal(size=(700, 4))
fastrbf.RBFRegressor().fit(X, np.sin(X[:, 0]) + 0.1 * np.sin(1e4 * X[:, 1]))
"""
EMPTY_CACHE = """
import os, tempfile
cache = tempfile.TemporaryDirectory()
os.environ["NUMBA_CACHE_DIR"] = cache.name
"""


class Startup:
    rounds = 1
    repeat = 2
    number = 1

    def setup(self):
        public("RBFRegressor")
        subprocess.run([sys.executable, "-c", FIT], check=True)  # fills the cache

    def timeraw_import(self):
        return "from fastrbf import RBFRegressor"

    def timeraw_first_fit_cold(self):
        return FIT, EMPTY_CACHE

    def timeraw_first_fit_cached(self):
        return FIT
