"""Loops spread over plain Python threads.

Kernels are serial and release the GIL. Numba's own threading layers are never entered, so `fork`
and concurrent callers are safe on all of them. A thread with nothing to do sleeps.
"""

import functools
import os
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numba

from .blas import limiting_threads
from .numba_hooks import numba_thread_count


@functools.cache
def cpu_quota() -> int:
    """The processors that this process may use, by its affinity and its container's quota."""
    import joblib  # slow to import, and short loops never ask

    return int(joblib.cpu_count())


def thread_count() -> int:
    """What `NUMBA_NUM_THREADS` or `numba.set_num_threads` asks for; by default, the quota.

    Fits that run at once share that number.
    """
    count = numba_thread_count()
    if count == numba.config.NUMBA_DEFAULT_NUM_THREADS:
        count = min(count, cpu_quota())
    return max(1, count // max(1, limiting_threads()))


_nesting = threading.local()  # a loop inside another's slice runs on that slice's thread


class _Job:
    """Slices of one loop, handed out to whichever thread is free."""

    def __init__(self, work: Callable[[slice], object], count: int, step: int) -> None:
        self.work: Callable[[slice], object] | None = work
        self.slices = [slice(i, min(i + step, count)) for i in range(0, count, step)][::-1]
        self.errors: list[BaseException] = []
        self.helping: list[threading.Lock] = []

    def drain(self) -> None:
        while True:
            try:
                part = self.slices.pop()
            except IndexError:
                return
            assert self.work is not None
            _nesting.is_inside = True
            try:
                self.work(part)
            finally:
                _nesting.is_inside = False

    def help(self) -> None:
        busy = threading.Lock()
        with busy:
            self.helping.append(busy)
            try:
                self.drain()
            except BaseException as error:
                self.slices.clear()
                self.errors.append(error)

    def finish(self) -> None:
        """Work alongside the helpers, then wait for those that took part."""
        try:
            self.drain()
        finally:
            self.slices.clear()
            for busy in self.helping:
                busy.acquire()
            self.work = None  # an idle helper must not keep the caller's arrays alive
        if self.errors:
            raise self.errors[0]


class _Pool:
    """The process's helper threads. A forked child starts with its own."""

    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self.helpers = 0
        self.lock = threading.Lock()
        self.turn = threading.RLock()

    def offer(self, jobs: list[Callable[[], object]], helpers: int) -> None:
        """Queue the jobs, for a pool of at least this many helpers."""
        with self.lock:
            while self.helpers < helpers:
                threading.Thread(target=self._serve, name="fastrbf", daemon=True).start()
                self.helpers += 1
        for job in jobs:
            self.jobs.put(job)

    def _serve(self) -> None:
        while True:
            self.jobs.get()()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Pool.__init__(_pool))

_WORTH_A_THREAD = 60e3  # ns; waking a helper takes about half of this
_LONGEST_SLICE = 10e6  # ns; bounds scratch memory and the wait for Ctrl-C


def parallel(work: Callable[[slice], object], count: int, cost: float) -> None:
    """Call `work` on slices that cover `range(count)`; `cost` is rough nanoseconds per item."""
    total = count * cost
    if total < 2 * _WORTH_A_THREAD or count == 1 or getattr(_nesting, "is_inside", False):
        if count:
            work(slice(0, count))
        return
    threads = min(thread_count(), count, int(total / _WORTH_A_THREAD))
    length = min(max(total / (8 * threads), _WORTH_A_THREAD), _LONGEST_SLICE)
    job = _Job(work, count, max(1, int(length / cost)))
    _pool.offer([job.help] * (threads - 1), threads - 1)
    job.finish()


def in_background(work: Callable[[], object], helpers: int) -> None:
    """Have one of this many helpers call `work` when it is free. Nothing waits for it."""
    _pool.offer([work], helpers)


@contextmanager
def taking_turns() -> Iterator[None]:
    """For short work that is mostly Python. Threads doing it at once would finish no sooner, and
    spend twice the processor time on handing the interpreter's lock to and fro."""
    with _pool.turn:
        yield


def each(work: Callable[[Any], Any], items: Sequence[Any], cost: float) -> list[Any]:
    """`work(item)` for each item, in order, on as many threads as `cost` nanoseconds each merit."""
    results: list[Any] = [None] * len(items)

    def some(part: slice) -> None:
        results[part] = map(work, items[part])

    parallel(some, len(items), cost)
    return results
