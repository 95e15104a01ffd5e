"""One short loop, repeated many times on several threads.

Waking a thread takes as long as a small sweep of the selection, which makes a selection about a
third slower. So between rounds the helpers wait inside the kernel, for a few hundred microseconds,
and offer their processor to any other thread as they do. The caller takes whatever items they
leave, and never depends on their being there.
"""

import ctypes
import functools
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .compiling import inline
from .threads import cpu_quota, in_background, thread_count
from .types import Array

# The counters have a cache line for each row: first the shared one, then one for each thread.
_UNFINISHED, _ITEMS, _BACKWARDS, _CLOSED, _YIELD = range(5)
_LEFT = 0
_PATIENCE = 1000  # yields, each a system call of 0.1 to 1 µs, before a helper goes to sleep
_WORTH_A_THREAD = 8e3  # ns


def _atomic(operation: str) -> Any:
    @intrinsic
    def apply(_: Any, row: Any, column: Any, value: Any) -> Any:
        def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
            entry = builder.gep(context.make_array(row)(context, builder, args[0]).data, [args[1]])
            if operation == "load":
                return builder.load_atomic(entry, "acquire", 8)
            return builder.atomic_rmw(operation, entry, args[2], "acq_rel")

        return types.intp(row, types.intp, types.intp), lower

    return apply


_read, _add, _set = map(_atomic, ("load", "add", "xchg"))


@functools.cache
def _yield_address() -> int:
    """Of the system's function that offers the processor to another thread."""
    if sys.platform == "win32":
        function = ctypes.WinDLL("kernel32").SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return cast(int, ctypes.cast(function, ctypes.c_void_p).value)


@intrinsic
def _call(_: Any, address: Any) -> Any:
    """Call the C function `int f(void)` at `address`."""

    def lower(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        signature = ir.FunctionType(ir.IntType(32), [])
        return builder.call(builder.inttoptr(args[0], signature.as_pointer()), [])

    return types.int32(types.intp), lower


@inline
def next_item(counters: Array, thread: int, finished: int) -> int:
    """Report the item `finished`, or -1 at first; return the next, or -1 when it is time to go.

    Thread 0 starts a round, and leaves when it is complete. Each thread takes the same items in
    every round, in alternate directions, so as to start on what is still in its cache.
    """
    shared, threads = counters[0], len(counters) - 1
    items = shared[_ITEMS]
    if finished >= 0:
        _add(shared, _UNFINISHED, -1)
    elif thread == 0:
        shared[_BACKWARDS] ^= 1
        _set(shared, _UNFINISHED, items)
        for m in range(threads):
            _set(counters[1 + m], _LEFT, (m + 1) * items // threads - m * items // threads)
    m, waits = thread, 0
    while True:
        left = _add(counters[1 + m], _LEFT, -1) if _read(counters[1 + m], _LEFT, 0) > 0 else 0
        if left > 0:
            if shared[_BACKWARDS]:
                return m * items // threads + left - 1
            return (m + 1) * items // threads - left
        m = m + 1 if m + 1 < threads else 0
        if m != thread:
            continue
        if thread == 0:
            if _read(shared, _UNFINISHED, 0) == 0:
                return -1
        elif waits > _PATIENCE or _read(shared, _CLOSED, 0):
            return -1
        _call(shared[_YIELD])
        waits += 1


@inline
def direction(counters: Array) -> int:
    """The step, 1 or -1, from a thread's item to the one that it is likely to take next."""
    return -1 if counters[0, _BACKWARDS] else 1


class RepeatedLoop:
    """Runs `loop(*args, counters, thread)`, a kernel that takes its items from `next_item`.

    The arguments are arrays, whose contents may change between rounds. `cost` is rough nanoseconds
    for each item.
    """

    def __init__(self, loop: Callable[..., None], args: tuple, items: int, cost: float) -> None:
        self.loop, self.args = loop, args
        threads = max(1, min(items, int(items * cost / _WORTH_A_THREAD)))
        if threads > 1:  # beyond the quota, a waiting helper would use up a working one's time
            threads = min(threads, thread_count(), cpu_quota())
        self.counters = np.zeros((1 + threads, 16), np.intp)
        self.counters[0, _ITEMS] = items
        self.counters[0, _YIELD] = _yield_address()
        self.asleep = list(range(1, threads))

    def _serve(self, thread: int) -> None:
        try:
            self.loop(*self.args, self.counters, thread)
        finally:
            self.asleep.append(thread)

    def run(self) -> None:
        """One round."""
        while self.asleep:
            in_background(partial(self._serve, self.asleep.pop()), len(self.counters) - 2)
        self.loop(*self.args, self.counters, 0)

    def close(self) -> None:
        self.counters[0, _CLOSED] = 1
