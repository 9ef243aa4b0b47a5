"""Where downloads, parsed motions and compiled kernels are kept between runs."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

import platformdirs


def cache_dir(name: str) -> Path:
    return Path(os.environ.get("SYNTH_CACHE") or platformdirs.user_cache_dir("synth-hpe")) / name


def source_digest(files: Iterable[Path]) -> str:
    """A cache key that changes whenever one of these source files does."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(files))).hexdigest()[:16]
