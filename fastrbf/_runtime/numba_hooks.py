"""Every use of Numba's private parts. Where one is missing, the cost is time and never an error."""

import hashlib
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import cpu

# Kernels allocate nothing, so counting references to their arrays would only cost time.
WITHOUT_REFERENCE_COUNTS = (
    {"_nrt": False} if hasattr(getattr(cpu, "CPUTargetOptions", None), "_nrt") else {}
)


def numba_thread_count() -> int:
    """`numba.get_num_threads()`, without starting a threading layer that `fork` would break."""
    layer = sys.modules.get("numba.np.ufunc.parallel")
    if getattr(layer, "_is_initialized", False):  # as it is after `set_num_threads`
        return int(numba.get_num_threads())
    return int(numba.config.NUMBA_NUM_THREADS)


def pipeline_options(is_inlined: bool) -> dict[str, Any]:
    """For `numba.njit`, so that each function is optimised once.

    Numba would optimise every function alone and then again in its module. If it `is_inlined`, it
    would also make machine code of it, and do all three again in each caller.
    """
    with suppress(Exception):
        from numba.core.codegen import JITCodeLibrary
        from numba.core.compiler import Compiler

        class Library(JITCodeLibrary):
            def _optimize_functions(self, module: Any) -> None:
                module.data_layout = self._final_module.data_layout

            def _optimize_final_module(self) -> None:
                if not is_inlined:
                    super()._optimize_final_module()
                    return
                self._shared_module = self._final_module.clone()  # the one that callers link to
                linkages = {"linkonce_odr": self._shared_module}
                linkages["available_externally"] = self._final_module  # which emits no code
                for linkage, module in linkages.items():
                    for function in module.functions:
                        if not function.is_declaration:
                            function.linkage = linkage

        class Pipeline(Compiler):
            def compile_extra(self, function: Any) -> Any:
                with suppress(Exception):
                    library = Library(self.state.targetctx.codegen(), function.__name__)
                    library.enable_object_caching()
                    self.state.library = library
                return super().compile_extra(function)

        return {"pipeline_class": Pipeline}
    return {}


def attach_cache(
    dispatcher: Any, function: Callable[..., Any], variant: object, open_file: Callable
) -> None:
    """Make `dispatcher` keep its machine code in `open_file(path)`, in Numba's cache folder.

    Each `variant` of a function has its own file. The file object has `read()`, which gives bytes
    or None, and `write(bytes)`.
    """
    with suppress(Exception):  # no folder is writable, or Numba has changed
        from numba.core import caching, serialize

        packer = caching.CompileResultCacheImpl(function)

        def file_for(codegen: Any) -> Any:
            target = repr((codegen.magic_tuple(), numba.config.BOUNDSCHECK, variant)).encode()
            name = f"{function.__module__}.{function.__name__}.{sys.implementation.cache_tag}"
            suffix = hashlib.sha256(target).hexdigest()[:12]
            return open_file(Path(packer.locator.get_cache_path(), f"{name}.{suffix}.nbc"))

        class Cache(caching.NullCache):
            def load_overload(self, signature: Any, context: Any) -> Any:
                """Without first importing all of Numba's library, which kernels don't call."""
                with suppress(Exception):
                    if (payload := file_for(context.codegen()).read()) is not None:
                        return packer.rebuild(context, pickle.loads(payload))
                return None

            def save_overload(self, signature: Any, result: Any) -> None:
                with suppress(Exception):  # such as a full disk
                    if packer.check_cachable(result):
                        file_for(result.codegen).write(serialize.dumps(packer.reduce(result)))

        dispatcher._cache = Cache()
