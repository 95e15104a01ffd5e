"""A temporary limit on BLAS's threads, whose idle workers would otherwise spin against ours.

OpenBLAS's own pool belongs to the whole process, so its limit is the least that any thread asks
for, and whichever thread leaves last restores it. Any other BLAS may count for each thread apart,
so there the thread that lowers a limit restores it.
"""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import ThreadpoolController


@functools.cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401 (it brings a BLAS of its own)

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _is_shared(library: Any) -> bool:
    return bool(library.internal_api == "openblas" and library.threading_layer != "openmp")


def _set_threads(library: Any, count: int) -> None:
    if library.num_threads != count:
        library.set_num_threads(count)
        # From version 3.8, threadpoolctl obeys only the thread that last did so, until it lets go.
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()


class _SharedLimit:
    def __init__(self) -> None:
        self.found: dict[Any, int] = {}  # the user's count for each library
        self.left: dict[Any, int] = {}  # and ours
        self.forget_threads()

    def forget_threads(self) -> None:
        self.lock = threading.Lock()
        self.requests: dict[tuple[int, object], int] = {}  # by thread, and by call

    def apply(self) -> None:
        with self.lock:
            innermost = {thread: limit for (thread, _), limit in list(self.requests.items())}
            for library in filter(_is_shared, _libraries()):
                if library.num_threads != self.left.get(library) or library not in self.found:
                    self.found[library] = library.num_threads
                _set_threads(library, min([self.found[library], *innermost.values()]))
                self.left[library] = library.num_threads
                if not self.requests:
                    del self.found[library]


_shared = _SharedLimit()
_outermost = threading.local()  # the counts that a thread had before its first limit
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_shared.forget_threads)


def limiting_threads() -> int:
    """How many threads are inside `blas_threads`, which is to say in the middle of a fit."""
    return len({thread for thread, _ in list(_shared.requests)})


@contextmanager
def blas_threads(limit: int) -> Iterator[None]:
    """Hold BLAS to at most `limit` threads, and leave it as it was found.

    Within one thread the innermost limit holds, so a large product can lift that of its fit.
    """
    request = threading.get_ident(), object()
    own = {lib: lib.num_threads for lib in _libraries() if not _is_shared(lib) and lib.num_threads}
    outer = getattr(_outermost, "counts", None)
    _outermost.counts = found = outer or own
    try:
        _shared.requests[request] = limit
        _shared.apply()
        for library in own:
            _set_threads(library, min(found[library], limit))
        yield
    finally:
        _outermost.counts = outer
        _shared.requests.pop(request, None)
        _shared.apply()
        for library, count in own.items():
            _set_threads(library, count)
