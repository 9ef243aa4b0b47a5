"""Where kernels run. CPU buffers are NumPy arrays, and CUDA buffers are torch tensors that kernels share."""

import math
from typing import Any

import numpy as np

Buffer = Any
_CACHE_LINE_BYTES = 64


class Backend:
    """The CPU. Code that serves both backends keeps to operations that arrays and tensors share, and to these."""

    name = "cpu"

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Buffer:
        """Starts on a cache line: a vector that straddles two costs twice as much to load or store."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        spare = np.empty(size + _CACHE_LINE_BYTES, np.uint8)
        return spare[-spare.ctypes.data % _CACHE_LINE_BYTES :][:size].view(dtype).reshape(shape)

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Buffer:
        buffer = self.empty(shape, dtype)
        buffer[...] = 0
        return buffer

    def put(self, array: Any) -> Buffer:
        return np.ascontiguousarray(to_numpy(array))

    def cast(self, buffer: Buffer, dtype: Any) -> Buffer:
        return np.ascontiguousarray(buffer, dtype)

    def sorted(self, buffers: list[Buffer]) -> Buffer:
        joined = np.concatenate(buffers)
        joined.sort()
        return joined


CPU = Backend()


def is_tensor(value: Any) -> bool:
    """Without importing torch, which takes seconds and which the CPU path never needs."""
    return hasattr(value, "detach")


def to_numpy(buffer: Buffer) -> np.ndarray:
    return buffer.detach().cpu().numpy() if is_tensor(buffer) else np.asarray(buffer)
