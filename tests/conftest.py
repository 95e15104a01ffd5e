import os
import subprocess
import sys
import textwrap
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

ROOT = Path(__file__).parents[1]
os.environ["MPLBACKEND"] = "Agg"
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption(
        "--quick", action="store_true", help="no slow tests, and 4 cases of each other"
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        cases = {}
        for item in items:
            if not item.get_closest_marker("slow"):
                cases.setdefault(item.nodeid.partition("[")[0], []).append(item)
        kept = {each[i * len(each) // 4] for each in cases.values() for i in range(4)}
        items[:] = [item for item in items if item in kept]


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def run_python():
    """Run code in a new process, with more environment variables; return what it prints."""

    def run(code, cwd=ROOT, **variables):
        command = [sys.executable, "-c", textwrap.dedent(code)]
        env = os.environ | variables
        done = subprocess.run(
            command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    return run


@pytest.fixture
def peak_bytes():
    """The most memory that a call allocates. It is called twice, so that compiling is left out."""

    def measure(call):
        call()
        tracemalloc.start()
        try:
            call()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    return measure
