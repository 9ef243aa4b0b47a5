"""Arrays that will be on a GPU, as a plan knows them: by their place, with no contents."""

import math
from typing import Any, NamedTuple

import numpy as np

ALIGNMENT_BYTES = 256


def aligned(size_bytes: int) -> int:
    """A size, rounded up so that what follows it starts where a GPU reads best."""
    return -(-size_bytes // ALIGNMENT_BYTES) * ALIGNMENT_BYTES


class ArraySpec(NamedTuple):
    """The shape and type of an array."""

    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def nbytes(self) -> int:
        """Its size in bytes."""
        return math.prod(self.shape) * self.dtype.itemsize


class DeviceArray:
    """A contiguous array, at an offset in one of a plan's numbered buffers."""

    def __init__(self, buffer: int, offset_bytes: int, shape: tuple[int, ...], dtype: Any) -> None:
        self.buffer, self.offset_bytes = buffer, offset_bytes
        self.shape, self.dtype = tuple(map(int, shape)), np.dtype(dtype)
        self.size = math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: int | slice) -> "DeviceArray":
        """One row, or a run of rows."""
        row_shape, chosen = self.shape[1:], range(len(self))[rows]
        first, shape = (chosen, row_shape) if isinstance(chosen, int) else (chosen.start, (len(chosen), *row_shape))
        row_bytes = math.prod(row_shape) * self.dtype.itemsize
        return DeviceArray(self.buffer, self.offset_bytes + first * row_bytes, shape, self.dtype)

    def view(self, shape: tuple[int, ...], dtype: Any = None) -> "DeviceArray":
        """The same bytes in another shape, and perhaps as another type."""
        viewed = DeviceArray(self.buffer, self.offset_bytes, shape, dtype or self.dtype)
        if viewed.nbytes != self.nbytes:
            raise ValueError(f"{self.nbytes} bytes cannot be viewed as {shape} of {viewed.dtype}.")
        return viewed
