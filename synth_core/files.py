"""Writing files so that nobody ever sees half of one.

A file is written under a partial name and then renamed. Its writer holds a lock beside it, which the system releases
if the writer is killed. That is how the next run tells an abandoned partial file from one that is being written.
"""

import errno
import functools
import os
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from synth_core.errors import SynthError

PARTIAL_PREFIX = ".partial-"
_PARTIAL_STEM = re.compile(rf"{re.escape(PARTIAL_PREFIX)}[0-9a-f]{{12}}\b")
_LOCK_SUFFIX = "-lock"
_TIDYING_INTERVAL_S = 600  # A process lists a folder this often at most, however many files it writes there.
_PROBE_BYTES = 1 << 16
_NO_ROOM = {
    errno.ENOSPC: "the disk is full",
    errno.EDQUOT: "the disk is full (your quota is used up)",
    errno.EFBIG: "the disk is full, or takes no file this large",
}


class DiskFullError(SynthError, OSError):
    """There is no room for a file. It is an `OSError` too, so that optional writes can ignore both alike."""


def refuse_to_replace(path: Path, overwrite: bool) -> None:
    """Raise if `path` exists and may not be replaced."""
    if not overwrite and path.exists():
        raise SynthError(f"{path} already exists. Choose another name, or pass --overwrite to replace it.")


def remove_abandoned_partials(folder: Path) -> None:
    """Remove the partial files that killed runs left in `folder`. Those of live writers stay."""
    for name in os.listdir(folder):
        if stem := _PARTIAL_STEM.match(name):
            lock_path = folder / f"{stem[0]}{_LOCK_SUFFIX}"
            # A lock that is held raises an OSError, and so does another user's file.
            with suppress(OSError), FileLock(lock_path, timeout=0):
                (folder / name).unlink(missing_ok=True)
                lock_path.unlink(missing_ok=True)


@functools.lru_cache(maxsize=4096)
def _make_or_tidy(folder: Path, period: int) -> None:
    """The cache makes this happen once for each folder in each period."""
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        with suppress(PermissionError):  # One may be allowed to write to a folder, and not to list it.
            remove_abandoned_partials(folder)


@contextmanager
def _locked_partial(path: Path) -> Iterator[Path]:
    """A new partial name beside `path`, which no other run removes while the block lasts."""
    folder = path.parent.absolute()
    _make_or_tidy(folder, int(time.monotonic() // _TIDYING_INTERVAL_S))
    folder.mkdir(parents=True, exist_ok=True)
    while True:
        stem = f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}"
        partial, lock_path = path.with_name(stem + path.suffix), folder / (stem + _LOCK_SUFFIX)
        with FileLock(lock_path):
            if not lock_path.exists():
                continue  # Another run tidied it away in the instant before we locked it.
            try:
                yield partial
            finally:
                partial.unlink(missing_ok=True)
                with suppress(OSError):
                    lock_path.unlink()
            return


def raise_if_no_room(partial: Path) -> None:
    """Raise the system's own error if this file cannot grow.

    Libraries report a failed write each in their own way: without its cause, or not at all. So ask the disk itself.
    """
    try:
        with partial.open("ab") as file:
            size_bytes = file.tell()
            file.write(os.urandom(_PROBE_BYTES))  # Zeros take no room on a disk that compresses.
            file.truncate(size_bytes)
    except OSError as error:
        if error.errno in _NO_ROOM:
            raise


@contextmanager
def written_atomically(path: Path, overwrite: bool = True) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that becomes `path` if the block succeeds.

    A full disk raises `DiskFullError`, whichever library does the writing, and leaves `path` as it was.
    """
    refuse_to_replace(path, overwrite)
    try:
        with _locked_partial(path) as partial:
            try:
                yield partial
            except Exception as error:
                if not isinstance(error, SynthError):
                    raise_if_no_room(partial)
                raise
            refuse_to_replace(path, overwrite)
            os.replace(partial, path)
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise DiskFullError(
            f"Cannot write {path}: {_NO_ROOM[error.errno]}. "
            "Every finished file is kept: make room, and run the same command again."
        ) from None
