"""Compilation of inner loops with numba, and the location of the compiled code."""

import sys
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import numba
import numpy as np
from numba.core import event

from earmark.utils.paths import get_cache_directory
from earmark.utils.progress import log_status

# Sums may be reordered, but NaN and infinity keep their meaning.
_DEFAULT_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "arcp", "nsz"},
    "error_model": "numpy",
    "_nrt": True,
    "no_cfunc_wrapper": True,  # No kernel is called from C, and each wrapper takes time to compile.
}


def njit_cached[F: Callable[..., Any]](function: F, **options: Any) -> F:
    """Compile `function` on first use, and store the code under $NUMBA_CACHE_DIR or else in Earmark's cache."""
    config: Any = numba.config
    configured_directory = config.CACHE_DIR
    root = Path(configured_directory) if configured_directory else get_cache_directory() / "compiled"
    config.CACHE_DIR = str(root / _hash_kernel_module(function.__module__)[:16])
    try:
        return cast(F, numba.njit(cache=True, nogil=True, **_DEFAULT_OPTIONS | options)(function))
    finally:
        config.CACHE_DIR = configured_directory


def njit_no_alloc[F: Callable[..., Any]](function: F) -> F:
    """Compile a function that allocates no arrays without reference counting, which would dominate small fits."""
    return njit_cached(function, _nrt=False)


def njit_inline[F: Callable[..., Any]](function: F) -> F:
    """Compile a few lines of arithmetic, which LLVM inlines into the loops that call them."""
    return njit_cached(function, _nrt=False, forceinline=True, no_cpython_wrapper=True)


def njit_inline_always[F: Callable[..., Any]](function: F) -> F:
    """Inline a function before type inference, so that it can take a function argument and its caller be cached."""
    _hash_kernel_module(function.__module__)  # fixes the hash before the module's later globals exist
    return cast(F, numba.njit(inline="always")(function))


@cache
def _hash_kernel_module(module_name: str) -> str:
    """Hash all that a module's kernels are compiled from: its source, its constants and the kernel modules it imports.

    numba embeds callees and constants in the compiled code, but invalidates it only when the caller's own file changes.
    """
    module = sys.modules[module_name]
    parts = [Path(__file__).read_bytes(), Path(str(module.__file__)).read_bytes()]
    for name, value in vars(module).items():
        origin = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
        if isinstance(value, int | float | tuple | np.generic | np.ndarray):
            parts.append(f"{name}={value.tolist() if isinstance(value, np.ndarray) else value}".encode())
        elif origin != module_name and _defines_kernels(origin, module_name.partition(".")[0]):
            parts.append(_hash_kernel_module(str(origin)).encode())
    return sha256(b"\0".join(parts)).hexdigest()


def _defines_kernels(module_name: str | None, package_name: str) -> bool:
    """Return whether the module belongs to the package and defines a numba function or intrinsic."""
    if not isinstance(module_name, str) or module_name.partition(".")[0] != package_name:
        return False
    return any(
        type(value).__module__.startswith("numba.") and getattr(value, "__module__", None) == module_name
        for value in vars(sys.modules[module_name]).values()
    )


class _CompilationListener(event.Listener):
    """Explains the delay when the first of Earmark's kernels is missing from the cache."""

    has_logged = False

    def on_start(self, compilation: Any) -> None:
        if not self.has_logged and str(compilation.data["dispatcher"].py_func.__module__).startswith("earmark."):
            self.has_logged = True
            log_status("Compiling Earmark's numerical code for this machine. Later runs reuse it.")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompilationListener())
