"""Shuffle + gzip datasets, which any HDF5 reads with no plugin, several times faster than its own filters go."""

import contextlib
import io
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np
from isal import isal_zlib

FILTERS: dict[str, Any] = {"shuffle": True, "compression": "gzip", "compression_opts": 1}


class DeferredErrorFile(io.FileIO):
    """A file for h5py to write to, which keeps a failure to itself until `raise_if_failed`.

    HDF5 cannot recover from a write that fails, as on a full disk: it crashes the process at some later call.
    """

    _error: OSError | None = None

    @contextlib.contextmanager
    def _deferring(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._error = self._error or error.with_traceback(None)

    def write(self, data: Any) -> int:
        """Write all of `data`, and report success whatever happens."""
        rest = memoryview(data)
        with self._deferring():
            while rest:
                rest = rest[super().write(rest) :]
        return len(data)

    def truncate(self, size: int | None = None) -> int:
        """Set the file's size, and report success whatever happens."""
        with self._deferring():
            super().truncate(size)
        return self.tell() if size is None else size

    def raise_if_failed(self) -> None:
        """Raise the first error that was kept back, if there was one."""
        if self._error:
            raise self._error


def _byte_planes(chunk: np.ndarray) -> np.ndarray:
    """A view with a row for each byte of an element, which is the order that HDF5's shuffle filter stores."""
    return chunk.reshape(-1).view(np.uint8).reshape(-1, chunk.itemsize).T


def write_chunks(dataset: h5py.Dataset, first_row: int, rows: np.ndarray) -> None:
    """Compress and write `rows`. `first_row` starts a chunk, and chunks span all axes but the first."""
    chunk_rows, corner = dataset.chunks[0], (0,) * (rows.ndim - 1)
    rows = np.ascontiguousarray(rows, dataset.dtype)
    for start in range(0, len(rows), chunk_rows):
        chunk = rows[start : start + chunk_rows]
        planes = np.zeros((rows.itemsize, chunk_rows * rows[0].size), np.uint8)
        for plane, byte in zip(planes, _byte_planes(chunk)):
            plane[: len(byte)] = byte
        dataset.id.write_direct_chunk((first_row + start, *corner), isal_zlib.compress(planes.data.cast("B"), 1))


def write_compressed(group: h5py.Group, name: str, array: np.ndarray, chunk_rows: int) -> None:
    """Store an array as a new dataset, in chunks of `chunk_rows` along its first axis."""
    if not len(array):
        group[name] = array
        return
    chunks = (min(chunk_rows, len(array)), *array.shape[1:])
    write_chunks(group.create_dataset(name, array.shape, array.dtype, chunks=chunks, **FILTERS), 0, array)


def write_small(group: h5py.Group, name: str, array: np.ndarray) -> None:
    """`group[name] = array`, at a third of the cost, which counts where a file is mostly small arrays."""
    links, options = h5py.h5p.create(h5py.h5p.LINK_CREATE), h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    links.set_create_intermediate_group(True)
    options.set_obj_track_times(False)  # So that the same contents give the same bytes.
    datatype, space = h5py.h5t.py_create(array.dtype), h5py.h5s.create_simple(array.shape)
    dataset = h5py.h5d.create(group.id, name.encode(), datatype, space, dcpl=options, lcpl=links)
    dataset.write(h5py.h5s.ALL, h5py.h5s.ALL, np.ascontiguousarray(array))


def read_small(group: h5py.Group, name: str) -> np.ndarray:
    """`group[name][()]`, likewise."""
    dataset = h5py.h5d.open(group.id, name.encode())
    array = np.empty(dataset.shape, dataset.dtype)
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, array)
    return array


def read_rows(dataset: h5py.Dataset, rows: slice = slice(None)) -> np.ndarray:
    """`dataset[rows]`, but faster where the chunks are as `write_chunks` makes them."""
    chunks = dataset.chunks
    first, last, _ = rows.indices(len(dataset))
    if not chunks or chunks[1:] != dataset.shape[1:] or dataset._filters.keys() != {"shuffle", "gzip"} or first >= last:
        return dataset[rows]
    starts = range(first - first % chunks[0], last, chunks[0])
    corner = (0,) * (len(chunks) - 1)
    array = np.empty((len(starts), *chunks), dataset.dtype)
    for start, chunk in zip(starts, array):
        skipped_filters, data = dataset.id.read_direct_chunk((start, *corner))
        if skipped_filters:
            return dataset[rows]
        try:
            inflated = isal_zlib.decompress(data, bufsize=chunk.nbytes)
        except isal_zlib.error as error:  # type: ignore[misc]
            raise OSError(f"{dataset.name} does not inflate: {error}") from None
        planes = np.frombuffer(inflated, np.uint8).reshape(chunk.itemsize, -1)
        for plane, byte in zip(planes, _byte_planes(chunk)):
            byte[:] = plane
    return array.reshape(-1, *chunks[1:])[first - starts[0] : last - starts[0]]
