"""Saying why a library could not read a file: it is of another format, cut off, left unclosed, in use or damaged."""

import contextlib
import csv
import errno
import io
import os
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from synth_core.errors import SynthError


class _Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    signature: bytes
    cut_off_words: tuple[str, ...] = ()  # what its library says of a file that ends too soon
    repair: str = ""  # a command that saves what such a file holds


_FORMATS = (
    _Format("HDF5", (".h5", ".hdf5"), b"\x89HDF", ("truncated file",)),
    _Format("clip", (), b"synth clip", ("truncated file",)),  # HDF5, after a checksum
    _Format("zip", (".npz", ".zip"), b"PK", ("not a zip file",)),  # A zip's index is at its end.
    _Format("NumPy .npy", (".npy",), b"\x93NUMPY", ("EOF: reading",)),
    _Format("AEDAT4", (".aedat4",), b"#!AER-DAT4", ("failed to fill whole buffer", "Range [4, 8) is out of bounds")),
    _Format("ROS 1 bag", (".bag",), b"#ROSBAG", ("not be read from file", "not read uint32."), "rosbag reindex"),
    _Format("SQLite", (".db3",), b"SQLite format"),
    _Format("MCAP", (".mcap",), b"\x89MCAP", ("end magic is invalid", "Truncated record"), "mcap recover"),
    _Format("Event Stream", (".es",), b"Event Stream", ("failed to fill whole buffer",)),
)
_CAUSE_OF_WORDS = {
    "unable to lock file": "another program has it open for writing. Close it there",
    "already open for write": "the program that wrote it has not closed it. If that has ended, run `h5clear -s` on it",
    "Bag is not indexed": "its recording was never closed, so it has no index. Run `rosbag reindex` on it",
}
# What libraries raise for a file that they cannot read.
_LIBRARY_ERRORS = (
    *(OSError, LookupError, ValueError, TypeError, EOFError, RuntimeError, OverflowError, SyntaxError),
    *(zipfile.BadZipFile, zlib.error, struct.error, csv.Error, tokenize.TokenError),
)
_BYTES_SHOWN = 16
_LONGEST_DETAIL = 160


def _cause_in_file(file: IO[bytes], suffix: str, detail: str) -> str:
    """The cause, from the file's first bytes and from what the library of its format says."""
    start = file.read(_BYTES_SHOWN)
    actual = next((known for known in _FORMATS if start.startswith(known.signature)), None)
    named = next((known for known in _FORMATS if suffix.lower() in known.suffixes), None)
    if named and actual is None:
        return f"its name ends in {suffix}, but it is not {named.name} data: it begins with {start!r}"
    if actual is None:
        return f"its data is damaged ({detail})"
    if any(words in detail for words in actual.cut_off_words):
        repair = f", or save what is there with `{actual.repair}`" if actual.repair else ""
        size_bytes = file.seek(0, os.SEEK_END)
        return f"it is cut off: it ends at byte {size_bytes:,}, inside its {actual.name} data. Copy it again{repair}"
    return f"its {actual.name} data is damaged ({detail}). Copy it again"


def cause_of(error: Exception, path: Path, contents: bytes | None = None) -> str:
    """Why a library failed to read `path`, as a clause that begins in lower case."""
    message = " ".join(str(error).split())
    if known := next((cause for words, cause in _CAUSE_OF_WORDS.items() if words in message), None):
        return known
    if isinstance(error, FileNotFoundError):
        return "it is missing"
    if isinstance(error, PermissionError):
        return "you have no permission to"
    if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):  # That one is a seek to a wild place.
        return f"the system cannot read it ({os.strerror(error.errno or 0)})"
    detail = message[:_LONGEST_DETAIL] or type(error).__name__
    if contents is None and path.is_dir():
        return f"a file in it is damaged ({detail})"
    with path.open("rb") if contents is None else io.BytesIO(contents) as file:
        return _cause_in_file(file, path.suffix, detail)


@contextlib.contextmanager
def naming_the_cause(path: Path, contents: bytes | None = None) -> Iterator[None]:
    """Turn a library's failure to read `path` into a SynthError that says what is wrong with the file.

    With `contents`, as of a member of a zip, `path` is only its name.
    """
    try:
        yield
    except _LIBRARY_ERRORS as error:
        raise SynthError(cause_of(error, path, contents)) from None
