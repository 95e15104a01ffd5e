"""Times every case with pytest-benchmark. `python -m scripts.peers` runs it."""

import functools
import math
import os
import time

import pytest
from threadpoolctl import threadpool_limits

from scripts.report import best_time

from .cases import CASES

SECONDS = 0.5  # for each contender in each pass
PASSES = 5  # the contenders take turns, so that a busy spell of the machine hits them all
THREADS = sorted({1, os.cpu_count()})
LONG = 2.0  # seconds
SECONDS_TAKEN = {}


def turns():
    for name in CASES:
        for turn in range(PASSES):
            yield name, turn, None
            yield from ((name, turn, threads) for threads in THREADS)


@functools.lru_cache(maxsize=1)
def prepared(name):
    """The work, our answer, and the peer that is fastest at it."""
    work, times = CASES[name](), {}
    for peer, call in work.peers.items():
        for threads in THREADS if len(work.peers) > 1 else []:
            with threadpool_limits(threads):
                times[peer] = min(times.get(peer, math.inf), best_time(call, 1.0)[0])
    return work, work.ours(), min(work.peers, key=lambda peer: times.get(peer, 0))


@pytest.mark.parametrize(("name", "turn", "threads"), list(turns()))
def test_case(benchmark, name, turn, threads):
    """Ours where `threads` is None, and otherwise the peer with that many BLAS threads."""
    work, answer, peer = prepared(name)
    if turn and SECONDS_TAKEN[threads] > LONG:
        pytest.skip("one turn is long enough to even out a busy spell")
    call = work.peers[peer] if threads else work.ours
    benchmark.extra_info.update(case=name, contender=peer if threads else "fastrbf")
    time.sleep(0.2)  # until the last contender's BLAS threads stop spinning
    with threadpool_limits(threads):
        if turn == 0:
            result = benchmark.pedantic(call)
            SECONDS_TAKEN[threads] = benchmark.stats["min"]
        else:
            rounds = max(1, min(int(SECONDS / SECONDS_TAKEN[threads]), 2000))
            result = benchmark.pedantic(call, rounds=rounds)
    assert not threads or work.agree(answer, result)
    if threads and work.note:
        benchmark.extra_info["note"] = work.note(answer, result)
