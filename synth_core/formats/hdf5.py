"""Shuffle + gzip datasets, which any HDF5 reads with no plugin, several times faster than its own filters go."""

import contextlib
import io
import itertools
import math
from collections.abc import Iterator
from typing import Any

import cv2
import h5py
import numpy as np
from isal import isal_zlib

FILTERS: dict[str, Any] = {"shuffle": True, "compression": "gzip", "compression_opts": 1}
_DEFLATE = [h5py.h5z.FILTER_DEFLATE]
_SHUFFLE_AND_DEFLATE = [h5py.h5z.FILTER_SHUFFLE, *_DEFLATE]
_ISAL_LEVEL = 2  # As fast as 1, and a little smaller. 3 takes up to four times as long, and gains nothing.

Shape = tuple[int, ...]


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


def _shuffled(values: np.ndarray) -> np.ndarray:
    """HDF5's shuffle filter: the first byte of every element, then the second, and so on."""
    elements = values.reshape(1, -1, 1).view(np.uint8)
    planes = np.empty((values.itemsize, 1, values.size), np.uint8)
    cv2.split(elements, list(planes))  # With vector instructions, unlike a transpose in NumPy.
    return planes


def _unshuffled(data: bytes, dtype: np.dtype) -> np.ndarray:
    """The elements that `_shuffled` gave these bytes for."""
    planes = np.frombuffer(data, np.uint8).reshape(dtype.itemsize, 1, -1)
    return cv2.merge(list(planes)).view(dtype)


def _chunks_of(array: np.ndarray, chunk_shape: Shape) -> Iterator[tuple[Shape, np.ndarray]]:
    """The corner of each chunk, and a view of it. Those at the array's far edges may be smaller."""
    starts = [range(0, length, step) for length, step in zip(array.shape, chunk_shape)]
    slices = [[slice(start, start + axis.step) for start in axis] for axis in starts]
    for corner, region in zip(itertools.product(*starts), itertools.product(*slices)):
        yield corner, array[region]


def write_chunks(dataset: h5py.Dataset, first_row: int, rows: np.ndarray) -> None:
    """Compress and write `rows`. `first_row` starts a chunk."""
    chunk_shape, dtype = dataset.chunks, dataset.dtype
    shuffle = dataset.shuffle and dtype.itemsize > 1
    for (row, *corner), values in _chunks_of(rows, chunk_shape):
        if values.shape == chunk_shape:
            chunk = np.ascontiguousarray(values, dtype)
        else:
            chunk = np.zeros(chunk_shape, dtype)
            chunk[tuple(map(slice, values.shape))] = values
        data = (_shuffled(chunk) if shuffle else chunk).reshape(-1).view(np.uint8).data
        dataset.id.write_direct_chunk((first_row + row, *corner), isal_zlib.compress(data, _ISAL_LEVEL))


def write_compressed(group: h5py.Group, name: str, array: np.ndarray, chunk_shape: Shape, shuffle: bool = True) -> None:
    """Store an array as a new dataset, in chunks no larger than `chunk_shape`."""
    if not len(array):
        group[name] = array
        return
    chunks = tuple(map(min, chunk_shape, array.shape))
    filters = FILTERS | {"shuffle": shuffle}
    write_chunks(group.create_dataset(name, array.shape, array.dtype, chunks=chunks, **filters), 0, array)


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


def read_rows(group: h5py.Group, name: str, rows: slice = slice(None)) -> np.ndarray:
    """`group[name][rows]`, but faster where the chunks are as `write_chunks` makes them."""
    dataset = h5py.h5d.open(group.id, name.encode())
    options, shape, dtype = dataset.get_create_plist(), dataset.shape, dataset.dtype
    filters = [options.get_filter(number)[0] for number in range(options.get_nfilters())]
    first, last, _ = rows.indices(shape[0])
    if filters not in (_DEFLATE, _SHUFFLE_AND_DEFLATE) or first >= last:
        return group[name][rows]

    chunk_shape = options.get_chunk()
    chunk_bytes = math.prod(chunk_shape) * dtype.itemsize
    shuffle = filters == _SHUFFLE_AND_DEFLATE and dtype.itemsize > 1
    start = first - first % chunk_shape[0]
    array = np.empty((last - start, *shape[1:]), dtype)
    for (row, *corner), values in _chunks_of(array, chunk_shape):
        skipped_filters, compressed = dataset.read_direct_chunk((start + row, *corner))
        if skipped_filters:
            return group[name][rows]
        try:
            data = isal_zlib.decompress(compressed, bufsize=chunk_bytes)
        except isal_zlib.error as error:  # type: ignore[misc]
            raise OSError(f"/{name} does not inflate: {error}") from None
        chunk = _unshuffled(data, dtype) if shuffle else np.frombuffer(data, dtype)
        values[...] = chunk.reshape(chunk_shape)[tuple(map(slice, values.shape))]
    return array[first - start :]
