"""Decorators that compile rules and CPU loops, and cache the result between runs."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

from synth_core.cache import cache_dir, source_digest

# Rules never allocate, so they can do without reference counting, which otherwise dominates small functions.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False}
_SHARED_SOURCES = ("kernels.py", "lanes.py", "fast_math.py")


def rule(function: Callable[..., Any]) -> Any:
    """A per-vertex, per-triangle or per-pixel rule that both CPU loops and CUDA kernels call."""
    return numba.njit(forceinline=True, no_cpython_wrapper=not numba.config.ENABLE_CUDASIM, **_OPTIONS)(function)


@functools.cache
def _kernel_cache(folder: Path) -> str:
    shared = [Path(__file__).with_name(name) for name in _SHARED_SOURCES]
    return str(cache_dir("kernels") / source_digest([*shared, *folder.glob("*.py")]))


def compile_cached(compiler: Callable[..., Any], function: Callable[..., Any], **options: Any) -> Any:
    """Numba's cache misses changes to callees in other files, so each state of the sources gets its own folder."""
    previous = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = _kernel_cache(Path(inspect.getfile(function)).parent)
    try:
        return compiler(cache=True, **options)(function)
    finally:
        numba.config.CACHE_DIR = previous


def cpu_kernel(function: Callable[..., Any]) -> Any:
    return compile_cached(numba.njit, function, nogil=True, **_OPTIONS)
