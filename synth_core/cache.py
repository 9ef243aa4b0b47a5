"""Where downloads, parsed motions and compiled kernels are kept between runs."""

import contextlib
import hashlib
import os
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

import platformdirs

_DIGEST_LENGTH = 16
_KEPT_UNUSED_S = 30 * 24 * 3600


def cache_dir(name: str) -> Path:
    """The folder for one kind of cached file. It may not exist yet."""
    return Path(os.environ.get("SYNTH_CACHE") or platformdirs.user_cache_dir("synth-hpe")) / name


def source_digest(files: Iterable[Path]) -> str:
    """A cache key that changes whenever one of these source files does."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(files))).hexdigest()[:_DIGEST_LENGTH]


def versioned_cache_dir(name: str, sources: Iterable[Path]) -> Path:
    """The folder for what this state of `sources` computes. Those of other states go once unused for 30 days.

    Other installs may share the cache, so a folder is judged by its last use alone. Whoever reads from one must take
    a missing file as a miss, and then a removal can only cost time.
    """
    folder = cache_dir(name) / source_digest(sources)
    with contextlib.suppress(OSError):  # It is new, or read-only.
        os.utime(folder)
    for other in folder.parent.glob("[0-9a-f]" * _DIGEST_LENGTH):
        with contextlib.suppress(OSError):  # Another process is removing it, or it is not ours to remove.
            if other != folder and time.time() - other.stat().st_mtime > _KEPT_UNUSED_S:
                shutil.rmtree(other)
    return folder
