"""Reusing freed memory between training steps on a CPU.

glibc maps each large tensor afresh and unmaps it when it is freed. Faulting those pages in can take a third of a step.
"""

import contextlib
import ctypes
import platform
from collections.abc import Iterator

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4  # from malloc.h
_NEVER_UNMAPPING = {_M_MMAP_MAX: 0, _M_TRIM_THRESHOLD: 2**31 - 1}
# glibc's settings cannot be read back. These are where its own adjustment takes them, in a program with large arrays.
_USUAL = {_M_MMAP_MAX: 65536, _M_MMAP_THRESHOLD: 32 << 20, _M_TRIM_THRESHOLD: 64 << 20}


@contextlib.contextmanager
def reusing_freed_memory() -> Iterator[None]:
    """Keep freed memory in this process, and give it back at the end. With another C library, do nothing."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for setting in _NEVER_UNMAPPING.items():
        libc.mallopt(*setting)
    try:
        yield
    finally:
        for setting in _USUAL.items():
            libc.mallopt(*setting)
        libc.malloc_trim(0)
