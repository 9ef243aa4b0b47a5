"""Compiled kernels on disk.

Numba's own cache misses changes to callees in other files, fails on a damaged file, and passes over a read-only folder
to write into the installed package. We keep its way of serialising a kernel, and replace where and how that is stored.
"""

import contextlib
import functools
import hashlib
import inspect
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numba

from synth_core.cache import versioned_cache_dir
from synth_core.files import written_atomically

_SHARED_SOURCES = ("kernels.py", "rule_compiler.py", "lanes/*.py", "fast_math.py")
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@functools.cache
def _cache_folder(source_folder: Path) -> Path:
    shared = [path for pattern in _SHARED_SOURCES for path in Path(__file__).parent.glob(pattern)]
    # Numba's key for a kernel leaves out whether it was compiled with checks.
    name = "checked-kernels" if numba.config.BOUNDSCHECK else "kernels"
    return versioned_cache_dir(name, [*shared, *source_folder.glob("*.py")])


@dataclass(frozen=True)
class _Locator:
    """Numba's interface for where a function's cache is. Ours is always the same place, writable or not."""

    _py_file: str

    @classmethod
    def from_function(cls, function: Callable[..., Any], source_file: str) -> "_Locator":
        return cls(source_file)

    def get_cache_path(self) -> str:
        return str(_cache_folder(Path(self._py_file).parent))

    def ensure_cache_path(self) -> None:
        """The folder is made with the first file in it."""

    def get_source_stamp(self) -> None:
        """The folder's name already stands for the sources."""

    def get_disambiguator(self) -> str:
        return "kernel"


@dataclass(frozen=True)
class _KernelFiles:
    """A file for each key (argument types and processor), with a checksum: damaged machine code must never run."""

    folder: Path
    name: str
    serialise: Callable[[Any], bytes]

    def _path(self, key: Any) -> Path:
        digest = hashlib.sha256(repr((numba.__version__, key)).encode()).hexdigest()
        return self.folder / f"{self.name}.{digest[:16]}.bin"

    def load(self, key: Any) -> Any:
        """None if it is missing or damaged, which makes Numba compile and save it again."""
        try:
            contents = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, payload = contents[:_CHECKSUM_BYTES], contents[_CHECKSUM_BYTES:]
        if checksum != hashlib.sha256(payload).digest():
            return None
        saved_key, kernel = pickle.loads(payload)
        return kernel if saved_key == key else None

    def save(self, key: Any, kernel: Any) -> None:
        payload = self.serialise((key, kernel))
        # A full or read-only cache only costs time.
        with contextlib.suppress(OSError), written_atomically(self._path(key)) as partial:
            partial.write_bytes(hashlib.sha256(payload).digest() + payload)


@functools.cache
def _with_our_locator(numba_cache_class: Any) -> Any:
    class Implementation(numba_cache_class._impl_class):
        _locator_classes = (_Locator,)

    class Cache(numba_cache_class):
        _impl_class = Implementation

    return Cache


def with_disk_cache(dispatcher: Any, numba_cache_class: Any) -> Any:
    """Give a jitted function our cache, in place of the one that `cache=True` would make from `numba_cache_class`."""
    function = dispatcher.py_func
    cache = _with_our_locator(numba_cache_class)(function)
    folder = _cache_folder(Path(inspect.getfile(function)).parent)
    cache._cache_file = _KernelFiles(folder, cache._impl.filename_base, cache._cache_file._dump)
    dispatcher._cache = cache
    return dispatcher
