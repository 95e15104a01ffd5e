"""How kernels are compiled, cached and run on threads.

Kernels are serial and release the GIL; `parallel` spreads calls to them over plain Python threads.
Numba's own threading layers are never entered, so `fork` and concurrent callers are safe on all.
"""

import functools
import hashlib
import os
import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, ParamSpec, TypeAlias, TypeVar, cast, get_type_hints

import numba
from numba import types
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.np.ufunc import parallel as numba_threads
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

Array: TypeAlias = NDArray[Any]


def _array(dtype: Any, ndim: int, readonly: bool = False) -> Any:
    return types.Array(dtype, ndim, "C", readonly=readonly)


# A kernel's annotations are its one signature. Arrays are C-contiguous; `In` also takes read-only.
In1: TypeAlias = Annotated[Array, _array(types.float64, 1, readonly=True)]
In2: TypeAlias = Annotated[Array, _array(types.float64, 2, readonly=True)]
In3: TypeAlias = Annotated[Array, _array(types.float64, 3, readonly=True)]
Out1: TypeAlias = Annotated[Array, _array(types.float64, 1)]
Out2: TypeAlias = Annotated[Array, _array(types.float64, 2)]
Out3: TypeAlias = Annotated[Array, _array(types.float64, 3)]
Strided2: TypeAlias = Annotated[Array, types.Array(types.float64, 2, "A", readonly=True)]
Single2: TypeAlias = Annotated[Array, _array(types.float32, 2)]
Single3: TypeAlias = Annotated[Array, _array(types.float32, 3)]
Index1: TypeAlias = Annotated[Array, _array(types.intp, 1)]
Index2: TypeAlias = Annotated[Array, _array(types.intp, 2)]
_SCALARS = {int: types.intp, float: types.float64, bool: types.boolean}

# Kernels allocate nothing, so reference counting is off. "contract" allows fused multiply-adds
# and nothing else: NaN and infinity keep their meaning.
_OPTIONS = {
    "nogil": True,
    "fastmath": {"contract"},
    "error_model": "numpy",
    "_nrt": False,
    "no_cfunc_wrapper": True,
}

P = ParamSpec("P")
R = TypeVar("R")


@functools.cache
def _source_digest() -> str:
    """A hash of every module that holds compiled code, and of the options it is compiled with."""
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    marks = (b"@kernel", b"@inline", b"@intrinsic")
    compiled = b"".join(text for text in sources if any(mark in text for mark in marks))
    return hashlib.sha256(compiled + repr(numba.config.BOUNDSCHECK).encode()).hexdigest()


class _Cache(FunctionCache):
    """Numba's disk cache, made to notice an edit to a callee in another file."""

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return super()._index_key(sig, codegen), _source_digest()

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Without first importing all of Numba's library, which finished kernels don't call."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def _compile(function: Callable[..., Any]) -> Any:
    hints = get_type_hints(function, include_extras=True)
    del hints["return"]
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # raised when no cache folder is writable
        dispatcher._cache = _Cache(function)
    dispatcher.compile(tuple(_SCALARS.get(h) or h.__metadata__[0] for h in hints.values()))
    dispatcher.disable_compile()
    return dispatcher


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` at its first call, for its annotated signature only, and cache it."""

    compiled = None

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        nonlocal compiled
        if compiled is None:
            with global_compiler_lock:
                compiled = compiled or _compile(function)
        return compiled(*args)

    return cast(Callable[P, R], call)


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a helper that only compiled code calls; it is inlined into its callers."""
    decorate = numba.njit(**_OPTIONS, forceinline=True, no_cpython_wrapper=True)
    return cast(Callable[P, R], decorate(function))


def thread_count() -> int:
    """The threads allowed by `NUMBA_NUM_THREADS` and `numba.set_num_threads`."""
    # Asking Numba would start its threading layer, which `set_num_threads` has done if it ran.
    if numba_threads._is_initialized:
        return int(numba.get_num_threads())
    return int(numba.config.NUMBA_NUM_THREADS)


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
            self.work(part)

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


class _Shared:
    """The process's helper threads and BLAS limit. A forked child starts with its own."""

    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self.helpers = 0
        self.lock = threading.Lock()
        self.blas_users = 0
        self.blas_limit: Any = None

    def share(self, jobs: list[Callable[[], object]], helpers: int) -> None:
        with self.lock:
            while self.helpers < helpers:
                threading.Thread(target=self._serve, name="fastrbf", daemon=True).start()
                self.helpers += 1
        for job in jobs:
            self.jobs.put(job)

    def _serve(self) -> None:
        while True:
            self.jobs.get()()


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Shared.__init__(_shared))

_WORTH_A_THREAD = 60e3  # ns; waking a helper takes about half of this
_LONGEST_SLICE = 10e6  # ns; bounds scratch memory and the wait for Ctrl-C


def parallel(work: Callable[[slice], object], count: int, cost: float) -> None:
    """Call `work` on slices that cover `range(count)`; `cost` is rough nanoseconds per item."""
    total = count * cost
    if total < 2 * _WORTH_A_THREAD or count == 1:
        if count:
            work(slice(0, count))
        return
    threads = min(thread_count(), count, int(total / _WORTH_A_THREAD))
    each = min(max(total / (8 * threads), _WORTH_A_THREAD), _LONGEST_SLICE)
    job = _Job(work, count, max(1, int(each / cost)))
    _shared.share([job.help] * (threads - 1), threads - 1)
    job.finish()


def in_background(work: Callable[[], object], helpers: int) -> None:
    """Have one of this many helpers call `work` when it is free. Nothing waits for it."""
    _shared.share([work], helpers)


_blas = functools.cache(ThreadpoolController)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS on one thread, so that its idle workers don't spin against `parallel`."""
    with _shared.lock:
        if not _shared.blas_users:
            _shared.blas_limit = _blas().limit(limits=1, user_api="blas")
        _shared.blas_users += 1
    try:
        yield
    finally:
        with _shared.lock:
            _shared.blas_users -= 1
            if not _shared.blas_users:
                _shared.blas_limit.restore_original_limits()
