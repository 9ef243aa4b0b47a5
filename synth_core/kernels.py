"""Decorators that compile rules and CPU loops, and cache the result between runs."""

from collections.abc import Callable
from typing import Any

import numba

from synth_core.kernel_cache import compiled_once
from synth_core.rule_compiler import RuleCompiler

# Rules never allocate, so they can do without reference counting, which otherwise dominates small functions.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False, "no_cfunc_wrapper": True}


def rule(function: Callable[..., Any]) -> Any:
    """A per-vertex, per-triangle or per-pixel rule that both CPU loops and CUDA kernels call."""
    if numba.config.ENABLE_CUDASIM:  # The simulator calls rules from Python.
        return numba.njit(forceinline=True, **_OPTIONS)(function)
    return numba.njit(forceinline=True, no_cpython_wrapper=True, pipeline_class=RuleCompiler, **_OPTIONS)(function)


def cpu_kernel(function: Callable[..., Any]) -> Any:
    """A loop that Python calls. It releases the GIL, and is compiled once for all runs."""
    return compiled_once(numba.njit(nogil=True, **_OPTIONS)(function))
