"""Decorators that compile rules and CPU loops, and cache the result between runs."""

from collections.abc import Callable
from typing import Any

import numba

from synth_core.kernel_cache import compiled_once
from synth_core.rule_compiler import RuleCompiler

# Rules never allocate, so they can do without reference counting, which otherwise dominates small functions.
_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}, "_nrt": False, "no_cfunc_wrapper": True}
_RULE_OPTIONS = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True, "pipeline_class": RuleCompiler}


def rule(function: Callable[..., Any]) -> Any:
    """A per-vertex, per-triangle or per-pixel rule that both CPU loops and CUDA kernels call."""
    return numba.njit(**_RULE_OPTIONS)(function)


def unfused_rule(function: Callable[..., Any]) -> Any:
    """A rule in which the CPU rounds the product of `a * b + c` before it adds, as NumPy does."""
    return numba.njit(**_RULE_OPTIONS | {"fastmath": False})(function)


def cpu_kernel(function: Callable[..., Any]) -> Any:
    """A loop that Python calls. It releases the GIL, and is compiled once for all runs."""
    return compiled_once(numba.njit(nogil=True, **_OPTIONS)(function))


def cpu_kernel_from(function: Callable[..., Any], source: Callable[..., Any]) -> Any:
    """A loop that was built around the function `source`, and is cached with that. It holds the GIL."""
    return compiled_once(numba.njit(**_OPTIONS)(function), source)
