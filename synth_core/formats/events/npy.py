"""Events in NumPy's `.npy`: a structured array, as tonic has them, or a plain one with a row for each."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from synth_core.errors import SynthError
from synth_core.events import EVENT_DTYPE, LABELLED_EVENT_DTYPE
from synth_core.formats.events.options import ReadOptions
from synth_core.formats.events.stream import EventStream, Origin
from synth_core.formats.events.table import WIDTHS, Block, Table, as_stream, split_rows
from synth_core.formats.npz_files import read_npy_header

_ROWS_AT_ONCE = 1 << 18
_WIDEST_ROW_BYTES = 256


class StoredArray:
    """An array in a `.npy` file or in a member of an `.npz`, which is read a block at a time."""

    def __init__(self, open_file: Callable[[], AbstractContextManager[IO[bytes]]]) -> None:
        self._open_file = open_file
        with open_file() as file:
            self.shape, self._is_fortran_order, self.dtype = read_npy_header(file)
            self._start = file.tell()

    def __str__(self) -> str:
        return f"{self.shape} of {'pickled objects, which are never loaded' if self.dtype.hasobject else self.dtype}"

    @property
    def is_column(self) -> bool:
        """Whether it is a list of numbers."""
        return self.dtype.kind in "iubf" and len(self.shape) > 0 and self.shape[1:] in ((), (1,))

    @property
    def is_table(self) -> bool:
        """Whether its shape and type may be those of events."""
        if self.dtype.names:
            has_numbers = all(self.dtype[name].kind in "iubf" for name in self.dtype.names)
            return has_numbers and self.shape[1:] in ((), (1,)) and len(self.shape) > 0 and self._has_narrow_rows
        return self.dtype.kind in "iuf" and len(self.shape) == 2 and any(side in WIDTHS for side in self.shape)

    @property
    def _has_narrow_rows(self) -> bool:
        return self.dtype.itemsize <= _WIDEST_ROW_BYTES

    def _elements(self, first: int, count: int, at_once: int) -> Iterator[np.ndarray]:
        with self._open_file() as file:
            file.seek(self._start + first * self.dtype.itemsize)
            for done in range(0, count, at_once):
                size_bytes = min(at_once, count - done) * self.dtype.itemsize
                data = file.read(size_bytes)
                if len(data) < size_bytes:
                    raise SynthError(f"it is cut off: an array has less than its shape of {self.shape}")
                yield np.frombuffer(data, self.dtype)

    def value(self) -> Any:
        """Its first element."""
        return next(self._elements(0, 1, 1)).item()

    def blocks(self) -> Iterator[np.ndarray]:
        """The elements of a list."""
        return self._elements(0, self.shape[0], _ROWS_AT_ONCE)

    def as_table(self, origin: Origin) -> Table:
        """The columns of a structured array, or of one of shape (N, columns) or (columns, N)."""
        if self.dtype.names:
            unit = "us" if self.dtype in (EVENT_DTYPE, LABELLED_EVENT_DTYPE) else None
            return Table(self.dtype.names, map(split_rows, self.blocks()), origin, whole_time_unit=unit)
        is_transposed = self.shape[1] not in WIDTHS
        count, width = self.shape[::-1] if is_transposed else self.shape
        blocks: Iterator[Block]
        if is_transposed != self._is_fortran_order:  # One column follows another in the file.
            blocks = zip(*(self._elements(place * count, count, _ROWS_AT_ONCE) for place in range(width)))
        else:
            runs = self._elements(0, count * width, _ROWS_AT_ONCE * width)
            blocks = (split_rows(run.reshape(-1, width)) for run in runs)
        return Table([""] * width, blocks, origin)


def holds_events(path: Path) -> bool:
    """Whether a `.npy` file is a table, and not a stack of images."""
    try:
        return StoredArray(lambda: path.open("rb")).is_table
    except (ValueError, SynthError):
        return False


def read(path: Path, options: ReadOptions) -> EventStream:
    """Open a `.npy` file of events as a stream."""
    array = StoredArray(lambda: path.open("rb"))
    if not array.is_table:
        raise SynthError(f"it needs the fields t, x, y and p, or the shape (N, 4), and is {array}")
    return as_stream(array.as_table(Origin("NumPy .npy")), options)


def write(path: Path, stream: EventStream) -> None:
    """Write a stream to a new `.npy` file, as one structured array. It has no room for the sensor's size."""

    def write_header(dtype: np.dtype, count: int) -> None:
        npy.write_array_header_1_0(file, {"descr": dtype.descr, "fortran_order": False, "shape": (count,)})

    with path.open("wb") as file:
        count = 0
        for events in stream.blocks:
            if not file.tell():
                write_header(events.dtype, 0)  # NumPy leaves room in it for any length.
            file.write(np.ascontiguousarray(events).view(np.uint8).data)
            count += len(events)
        file.seek(0)
        write_header(events.dtype, count)
