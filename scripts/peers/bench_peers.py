"""Times every case with pytest-benchmark. `python -m scripts.peers` runs it."""

import os
import time
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_limits

from .cases import CASES

SECONDS = 1.0  # for each contender, beyond its first two calls
MOST_PEERS = 2


@pytest.fixture(scope="module", params=CASES)
def case(request):
    work = CASES[request.param]()
    return SimpleNamespace(name=request.param, work=work, answer=work.ours())


def measure(benchmark, case, name, call):
    benchmark.extra_info.update(case=case.name, contender=name)
    time.sleep(0.3)  # until the last contender's BLAS threads stop spinning
    start = time.perf_counter()
    call()
    each = time.perf_counter() - start
    rounds = max(2, min(int(SECONDS / each), 2000))
    return benchmark.pedantic(call, rounds=rounds)


def test_ours(benchmark, case):
    result = measure(benchmark, case, "fastrbf", case.work.ours)
    assert type(result) is type(case.answer)


@pytest.mark.parametrize("threads", sorted({1, os.cpu_count()}))
@pytest.mark.parametrize("number", range(MOST_PEERS))
def test_peer(benchmark, case, number, threads):
    if number >= len(case.work.peers):
        pytest.skip("this case has fewer peers")
    name, call = list(case.work.peers.items())[number]
    with threadpool_limits(threads):
        assert case.work.agree(case.answer, measure(benchmark, case, name, call))
