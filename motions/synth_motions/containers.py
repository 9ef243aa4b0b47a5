"""The files in a folder or a zip, seen alike."""

import functools
import hashlib
import os
import unicodedata
import zipfile
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from synth_core.errors import SynthError
from synth_core.formats.failures import cause_of
from synth_core.formats.npz_files import check_size

# zipfile raises RuntimeError for a member that is encrypted, or packed in a way that it lacks.
READ_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)
_ZIP_NAME_IS_UTF8 = 0x800


@dataclass(frozen=True)
class Member:
    """One file in a folder or zip."""

    key: str  # what opens it
    path: PurePosixPath  # below the container, spelled the same on every system
    size_bytes: int


def _portable_path(raw_path: bytes) -> PurePosixPath:
    """The path in one Unicode form, so that it is the same on every system."""
    return PurePosixPath(unicodedata.normalize("NFC", raw_path.decode(errors="replace")))


def _open_zip(path: Path) -> zipfile.ZipFile:
    return _cached_zip(path, path.stat().st_mtime_ns, os.getpid())


@functools.lru_cache(maxsize=4)
def _cached_zip(path: Path, modified_ns: int, process_id: int) -> zipfile.ZipFile:
    """Keyed by process too, since a forked child would share its parent's file position."""
    return zipfile.ZipFile(path)


def _list_folder(folder: Path, suffixes: Collection[str], recursive: bool) -> list[Member]:
    members = []
    for file in folder.rglob("*") if recursive else folder.iterdir():
        if file.suffix.lower() in suffixes and file.is_file():
            key = file.relative_to(folder).as_posix()
            members.append(Member(key, _portable_path(os.fsencode(key)), file.stat().st_size))
    return members


def _list_zip(path: Path, suffixes: Collection[str]) -> list[Member]:
    try:
        infos = {info.filename: info for info in _open_zip(path).infolist() if not info.is_dir()}
    except zipfile.BadZipFile as error:
        raise SynthError(f"Cannot read {path}: {cause_of(error, path)}.") from None
    members = []
    for key, info in infos.items():
        raw_path = key.encode("utf-8" if info.flag_bits & _ZIP_NAME_IS_UTF8 else "cp437")  # as zipfile decoded it
        members.append(Member(key, _portable_path(raw_path), info.file_size))
    return [member for member in members if member.path.suffix.lower() in suffixes]


def list_members(container: Path, suffixes: Collection[str], recursive: bool) -> list[Member]:
    """The files with one of these lower-case suffixes, in order of path."""
    members = _list_folder(container, suffixes, recursive) if container.is_dir() else _list_zip(container, suffixes)
    return sorted(members, key=lambda member: member.path.parts)


def unpacked_folder(container: Path, members: Collection[Member]) -> PurePosixPath:
    """The folder that the members' paths start from. A zip counts as unpacked in place, into a folder of its name."""
    if container.is_dir():
        return _portable_path(os.fsencode(container.resolve()))
    folder = _portable_path(os.fsencode(container.parent.resolve() / container.stem))
    holds_that_folder = any(member.path.parts[0] == folder.name for member in members)
    return folder.parent if holds_that_folder else folder


def open_member(container: Path, key: str) -> IO[bytes]:
    """Open one file of a folder or zip for reading."""
    return (container / key).open("rb") if container.is_dir() else _open_zip(container).open(key)


def read_member(container: Path, key: str) -> bytes:
    """All of one file, unless it is past the size limit."""
    size_bytes = (container / key).stat().st_size if container.is_dir() else _open_zip(container).getinfo(key).file_size
    check_size(size_bytes)
    with open_member(container, key) as file:
        return file.read(size_bytes)  # With no size, zipfile unpacks all that there is, whatever its index says.


def fingerprint(container: Path, key: str) -> bytes:
    """What changes when a file does. A zip's index has a checksum of each, which saves unpacking it."""
    if container.is_dir():
        return hashlib.sha256(read_member(container, key)).digest()
    info = _open_zip(container).getinfo(key)
    check_size(info.file_size)
    return ascii((str(container.absolute()), key, info.CRC, info.file_size, info.compress_size)).encode()
