"""Compiled kernels on disk.

Numba's own cache misses changes to callees in other files, fails on a damaged file, and passes over a read-only folder
to write into the installed package. We keep its way of serialising a kernel, and replace where and how that is stored.
"""

import contextlib
import functools
import hashlib
import inspect
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numba
from filelock import FileLock
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from synth_core.cache import versioned_cache_dir
from synth_core.files import written_atomically
from synth_core.garbage import collector_paused

_SHARED_SOURCES = ("kernels.py", "rule_compiler.py", "lanes/*.py", "fast_math.py")
# What a kernel in a folder named `gpu` may use too, beside the rules in the folder above it.
_GPU_SOURCES: tuple[str, ...] = ("gpu/kernel.py", "gpu/job_type.py", "gpu/packing.py", "gpu/atomics.py")
_GPU_SOURCES += ("cuda_backend.py", "color.py", "rounding.py", "tiles.py")
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_LONGEST_WAIT_S = 120  # for another process that compiles the same kernel. It may have been suspended.


@functools.cache
def _cache_folder(source_folder: Path) -> Path:
    is_for_gpu = source_folder.name == "gpu"
    patterns = _SHARED_SOURCES + _GPU_SOURCES if is_for_gpu else _SHARED_SOURCES
    shared = [path for pattern in patterns for path in Path(__file__).parent.glob(pattern)]
    shared += source_folder.parent.glob("*.py") if is_for_gpu else ()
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


def _read(path: Path) -> tuple[Any, Any]:
    """The key and the kernel in a file. Both are None if it is missing or damaged."""
    try:
        contents = path.read_bytes()
    except OSError:
        return None, None
    checksum, payload = contents[:_CHECKSUM_BYTES], contents[_CHECKSUM_BYTES:]
    return pickle.loads(payload) if checksum == hashlib.sha256(payload).digest() else (None, None)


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
        saved_key, kernel = _read(self._path(key))
        return kernel if saved_key == key else None

    def load_all(self) -> list[Any]:
        """The kernel for every key that has been saved."""
        kernels = [_read(path)[1] for path in sorted(self.folder.glob(f"{self.name}.*.bin"))]
        return [kernel for kernel in kernels if kernel is not None]

    @contextlib.contextmanager
    def turn_to_compile(self, key: Any) -> Iterator[None]:
        """If the kernel is missing, wait for any process that is compiling it, and make the others wait for us."""
        path = self._path(key)
        with contextlib.ExitStack() as held:
            with contextlib.suppress(OSError, NotImplementedError):  # Read-only, timed out, or a disk with no locks.
                if not path.exists():
                    held.enter_context(FileLock(path.with_suffix(".lock"), timeout=_LONGEST_WAIT_S))
            yield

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


def with_disk_cache(dispatcher: Any, numba_cache_class: Any, source: Callable[..., Any] | None = None) -> Any:
    """Give a jitted function our cache, in place of the one that `cache=True` would make from `numba_cache_class`.

    A function that was built around another one, `source`, is cached with that, under its own name.
    """
    function = source or dispatcher.py_func
    cache = _with_our_locator(numba_cache_class)(function)
    folder = _cache_folder(Path(inspect.getfile(function)).parent)
    name = cache._impl.filename_base + (f".{dispatcher.py_func.__name__}" if source else "")
    cache._cache_file = _KernelFiles(folder, name, cache._cache_file._dump)
    dispatcher._cache = cache
    return dispatcher


class _CpuCache(FunctionCache):
    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Numba's own first imports all that it can compile, though a cached kernel needs only the runtime."""
        rtsys.initialize(target_context)
        return self._load_overload(signature, target_context)


def compiled_once(dispatcher: Any, source: Callable[..., Any] | None = None) -> Any:
    """Cache a CPU function on disk. Of the processes that need it at once, one compiles it and the rest load that."""
    cache = with_disk_cache(dispatcher, _CpuCache, source)._cache
    load_or_compile = dispatcher.compile

    def in_turn(signature: Any) -> Any:
        key = cache._index_key(signature, dispatcher.targetctx.codegen())
        with cache._cache_file.turn_to_compile(key), collector_paused():
            return load_or_compile(signature)

    dispatcher.compile = in_turn
    return dispatcher


def cached_bitcode(dispatcher: Any) -> list[bytes]:
    """A CPU kernel's optimised LLVM bitcode, for each signature that the cache holds."""
    libraries = [library for library, *_ in dispatcher._cache._cache_file.load_all()]
    return [bitcode for _name, _kind, (_machine_code, bitcode) in libraries]
