"""Where kernels run. CPU buffers are NumPy arrays, and CUDA buffers are torch tensors that kernels share."""

import math
from typing import Any

import numpy as np

Buffer = Any  # a NumPy array or a torch tensor, whichever the backend has
_CACHE_LINE_BYTES = 64


class Backend:
    """The CPU. Code that serves both backends keeps to operations that arrays and tensors share, and to these."""

    name = "cpu"

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Buffer:
        """An unfilled buffer. It starts on a cache line, as a vector that straddles two costs twice as much."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        spare = np.empty(size + _CACHE_LINE_BYTES, np.uint8)
        start = -spare.ctypes.data % _CACHE_LINE_BYTES
        return spare[start : start + size].view(dtype).reshape(shape)

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Buffer:
        """A buffer of zeros."""
        buffer = self.empty(shape, dtype)
        buffer[...] = 0
        return buffer

    def put(self, array: Any) -> Buffer:
        """An array or tensor as a contiguous buffer of this backend. It may share memory with the original."""
        return np.ascontiguousarray(to_numpy(array))

    def cast(self, buffer: Buffer, dtype: Any) -> Buffer:
        """A buffer as a contiguous one of the NumPy type `dtype`."""
        return np.ascontiguousarray(buffer, dtype)

    def matmul(self, left: Buffer, right: Buffer) -> Buffer:
        """The matrix product of two buffers, in their own precision. On tensors, `@` would obey a caller's autocast."""
        return left @ right

    def sorted(self, buffers: list[Buffer]) -> Buffer:
        """All the values of some one-dimensional buffers, in ascending order."""
        joined = np.concatenate(buffers)
        joined.sort()
        return joined


CPU = Backend()


def is_tensor(value: Any) -> bool:
    """Whether this is a torch tensor. It does not import torch, which takes seconds."""
    return hasattr(value, "detach")


def to_numpy(buffer: Buffer) -> np.ndarray:
    """A tensor from any device, or anything like an array, as a NumPy array."""
    return buffer.detach().cpu().numpy() if is_tensor(buffer) else np.asarray(buffer)
