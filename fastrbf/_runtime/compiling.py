"""How functions are compiled."""

import functools
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, ParamSpec, TypeVar, cast, get_type_hints

import numba
from numba import types

from .cache import CacheFile, source_digest
from .numba_hooks import WITHOUT_REFERENCE_COUNTS, attach_cache, pipeline_options
from .types import COMMON_CASES, COMMON_INDEX, Case

_SCALARS: dict[Any, Any] = {int: types.intp, float: types.float64, bool: types.boolean}

# "contract" allows fused multiply-adds and nothing else: NaN and infinity keep their meaning.
_OPTIONS = {
    "nogil": True,
    "fastmath": {"contract"},
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    **WITHOUT_REFERENCE_COUNTS,
}
_INLINED = {"forceinline": True, "no_cpython_wrapper": True, **pipeline_options(is_inlined=True)}
_CALLED = pipeline_options(is_inlined=False)

P = ParamSpec("P")
R = TypeVar("R")


@contextmanager
def _without_collections() -> Iterator[None]:
    """The compiler makes so many objects that the garbage collector would take a tenth of its time.
    Of several threads, only the one that turned it off turns it on."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def _compile(function: Callable[..., Any], digest: bytes | None, is_common: bool) -> Any:
    if numba.config.DISABLE_JIT:
        raise RuntimeError(
            "fastrbf cannot run with NUMBA_DISABLE_JIT=1: its kernels use vector instructions that "
            "exist only when compiled. Unset NUMBA_DISABLE_JIT."
        )
    hints = get_type_hints(function, include_extras=True)
    del hints["return"]
    plain = _SCALARS | ({Case: COMMON_INDEX} if is_common else {})
    dispatcher = numba.njit(**_OPTIONS, **_CALLED)(function)
    if digest is not None:
        attach_cache(dispatcher, function, is_common, partial(CacheFile, digest=digest))
    with _without_collections():
        dispatcher.compile(tuple(plain.get(h) or h.__metadata__[0] for h in hints.values()))
    dispatcher.disable_compile()
    return dispatcher


def compiled(function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` at its first call, for its annotated signature only, and cache it."""
    digest = source_digest(function.__module__)  # now, while the files are what was imported
    hints = list(function.__annotations__.values())
    place = hints.index(Case) if Case in hints else None
    dispatchers = [None, None]

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        is_common = place is not None and args[place] < COMMON_CASES
        if (dispatcher := dispatchers[is_common]) is None:
            dispatcher = dispatchers[is_common] = _compile(function, digest, is_common)
        return dispatcher(*args)

    return cast(Callable[P, R], call)


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a helper that only compiled code calls; it is inlined into its callers."""
    decorate = numba.njit(**_OPTIONS, **_INLINED)
    return cast(Callable[P, R], decorate(function))


def require_shapes(agree: bool) -> None:
    """The last guard before a kernel, which checks no bounds itself."""
    if not agree:
        raise ValueError(
            "The shapes of the model's arrays and the data disagree, as happens when a fitted "
            "model's attributes or parts are changed by hand. Fit it again."
        )
