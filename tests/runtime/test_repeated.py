"""The threads that wait inside a kernel."""

import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastrbf._runtime import repeated
from fastrbf._runtime.compiling import compiled
from fastrbf._runtime.repeated import RepeatedLoop, next_item
from fastrbf._runtime.types import Index2, Out2


@compiled
def count_visits(visits: Out2, counters: Index2, thread: int) -> None:
    item = next_item(counters, thread, -1)
    while item >= 0:
        for _ in range(2000):
            visits[thread, item] = visits[thread, item] * 1.0000001 / 1.0000001
        visits[thread, item] = round(visits[thread, item]) + 1.0
        item = next_item(counters, thread, item)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_each_round_does_each_item_once(threads, monkeypatch):
    for limit in "thread_count", "cpu_quota":
        monkeypatch.setattr(repeated, limit, lambda: threads)
    team = RepeatedLoop(count_visits, (visits := np.zeros((threads, 23)),), 23, 1e6)
    for done in range(1, 301):
        team.run()
        assert_array_equal(visits.sum(axis=0).round(), done)
    assert threads == 1 or visits[1:].any()
    deadline = time.monotonic() + 30  # with no more rounds, the helpers go back to sleep
    while len(team.asleep) < threads - 1 and time.monotonic() < deadline:
        time.sleep(0.01)
    assert len(team.asleep) == threads - 1
