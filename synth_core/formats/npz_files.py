"""Reading arrays from an `.npz` file that may be far larger unpacked than it looks."""

import io
import math
import tokenize
import zipfile
from collections.abc import Callable, Collection
from pathlib import Path
from typing import IO, Any

import numpy as np

from synth_core.errors import SynthError

LARGEST_FILE_BYTES = 512 << 20
FLOAT_BYTES = 8  # Numbers are worked on as float64, however narrow they are in the file.
_ABSURD_BYTES = 10**9 << 20  # A damaged file may claim a size of hundreds of digits.
_LONGEST_HEADER_BYTES = 1 << 16
_NUMPY_COMPRESSIONS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # zipfile unpacks the others without a bound.


def check_size(size_bytes: int) -> None:
    """Refuse a motion or body model that is past the size limit."""
    if size_bytes > LARGEST_FILE_BYTES:
        size_mib = f"{size_bytes >> 20:,}" if size_bytes < _ABSURD_BYTES else f"over {_ABSURD_BYTES >> 20:,}"
        raise SynthError(f"it takes {size_mib} MiB, more than the limit of {LARGEST_FILE_BYTES >> 20} MiB")


def _parse_header(file: IO[bytes], version: tuple[int, int]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if version == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    length = file.read(4)
    if int.from_bytes(length, "little") > _LONGEST_HEADER_BYTES:  # NumPy would allocate it, and only then refuse it.
        raise SynthError("an array's header is too long")
    return np.lib.format.read_array_header_2_0(io.BytesIO(length + file.read(int.from_bytes(length, "little"))))


def read_npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """The shape that an `.npy` file claims, whether it is in Fortran's order, and its type."""
    version = np.lib.format.read_magic(file)
    try:
        shape, is_fortran_order, dtype = _parse_header(file, version)
    except (ValueError, TypeError, IndexError, SyntaxError, tokenize.TokenError, RecursionError, MemoryError):
        is_cut_off = not file.read(1)
        raise SynthError(f"the header of an array in it is {'cut off' if is_cut_off else 'damaged'}") from None
    if min(shape, default=0) < 0:
        raise SynthError("the header of an array in it is damaged: it gives a negative length")
    return shape, is_fortran_order, dtype


def _read_header(member: IO[bytes]) -> tuple[int, np.dtype]:
    """The number of elements that an `.npy` file claims, and their type."""
    shape, _, dtype = read_npy_header(member)
    return math.prod(shape), dtype


def check_members(members: Collection[zipfile.ZipInfo]) -> None:
    """Refuse members of a zip that are past the size limit once unpacked, or whose size cannot be bounded."""
    check_size(sum(info.file_size for info in members))
    for info in members:
        if info.compress_type not in _NUMPY_COMPRESSIONS:
            raise SynthError(f"its {info.filename} is compressed in a way that NumPy does not write")


def _claimed_bytes(file: IO[bytes]) -> int:
    elements, dtype = _read_header(file)
    return elements * max(dtype.itemsize, FLOAT_BYTES)


def _check_unpacked_size(archive: zipfile.ZipFile, members: Collection[zipfile.ZipInfo]) -> None:
    """Both the zip's index and the arrays' headers must fit, since NumPy allocates what a header claims."""
    check_members(members)
    claimed_bytes = 0
    for info in members:
        with archive.open(info) as member:
            claimed_bytes += _claimed_bytes(member)
    check_size(claimed_bytes)


def read_npy(file: IO[bytes], unpickle: Callable[[IO[bytes]], Any] | None = None) -> Any:
    """The array in an `.npy` file. Pickled objects go to `unpickle`, and are refused without it."""
    elements, dtype = _read_header(file)
    check_size(elements * max(dtype.itemsize, FLOAT_BYTES))
    if dtype.hasobject and unpickle:
        objects = np.asarray(unpickle(file))
        return objects.item() if objects.size == 1 else objects.tolist()
    file.seek(0)
    return np.lib.format.read_array(file, allow_pickle=False)


def read_npz(
    file: Path | IO[bytes], keys: Collection[str], unpickle: Callable[[IO[bytes]], Any] | None = None
) -> dict[str, Any]:
    """Those of `keys` that the file holds, each as `read_npy` gives it."""
    arrays = {}
    with zipfile.ZipFile(file) as archive:
        every_member = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
        members = {key: every_member[key] for key in keys if key in every_member}
        _check_unpacked_size(archive, members.values())
        for key, info in members.items():
            with archive.open(info) as member:
                arrays[key] = read_npy(member, unpickle)
    return arrays
