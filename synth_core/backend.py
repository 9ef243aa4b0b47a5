"""Where kernels run. CPU buffers are NumPy arrays, and CUDA buffers are torch tensors that kernels share."""

import functools
import importlib.util
import math
import shutil
from typing import Any

import numpy as np

from synth_core.errors import SynthError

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


def gpu_count() -> int:
    """How many GPUs can run our kernels."""
    if importlib.util.find_spec("numba_cuda") is None:
        return 0
    import torch

    return torch.cuda.device_count()


def resolve_device(device: str) -> str:
    """Turn `auto`, `cpu`, `cuda` or `cuda:N` into a device that exists."""
    if device == "auto":
        return "cuda" if shutil.which("nvidia-smi") and gpu_count() else "cpu"
    kind, _, number = device.partition(":")
    if device != "cpu" and (kind != "cuda" or not (number or "0").isdecimal()):
        raise SynthError(f"Unknown device {device!r}. Use auto, cpu, cuda or cuda:N.")
    if kind == "cuda" and int(number or 0) >= gpu_count():
        raise SynthError(
            f"Device {device!r} was asked for, but no such CUDA GPU is usable. It needs an NVIDIA GPU and driver, "
            "a CUDA build of torch, and the `cuda` extra (pip install '.[cuda]'). Or use --device cpu."
        )
    return device


@functools.cache
def get_backend(device: str) -> Backend:
    device = resolve_device(device)
    if device == "cpu":
        return CPU
    from synth_core.cuda_backend import CudaBackend

    return CudaBackend(device)
