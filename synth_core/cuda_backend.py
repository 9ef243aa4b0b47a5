"""The CUDA backend, and the only module that imports numba-cuda."""

import contextlib
import math
import warnings
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from numba import cuda

from synth_core.backend import Backend, Buffer
from synth_core.kernel_cache import with_disk_cache

__all__ = ["CudaBackend", "cuda", "cuda_kernel", "launch"]

_SIMULATED = bool(numba.config.ENABLE_CUDASIM)
_THREADS_PER_BLOCK = 128
_MOST_BLOCKS = 1 << 16


def _torch_dtype(dtype: Any) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype


class CudaBackend(Backend):
    """One GPU. In Numba's simulator, its tensors are on the CPU."""

    name = "cuda"

    def __init__(self, device: str) -> None:
        self.device = torch.device("cpu" if _SIMULATED else device)

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Buffer:
        """An unfilled tensor on the GPU, of the NumPy type `dtype`."""
        return torch.empty(shape, dtype=_torch_dtype(dtype), device=self.device)

    def put(self, array: Any) -> Buffer:
        """An array or tensor as a contiguous tensor on the GPU."""
        tensor = array.detach() if torch.is_tensor(array) else torch.from_numpy(np.array(array, order="C"))
        return tensor.to(self.device).contiguous()

    def cast(self, buffer: Buffer, dtype: Any) -> Buffer:
        """A tensor as a contiguous one of the NumPy type `dtype`."""
        return buffer.to(_torch_dtype(dtype)).contiguous()

    def matmul(self, left: Buffer, right: Buffer) -> Buffer:
        """The matrix product of two tensors, in their own precision even under autocast."""
        with torch.autocast(self.device.type, enabled=False):
            return left @ right

    def sorted(self, buffers: list[Buffer]) -> Buffer:
        """All the values of some one-dimensional tensors, in ascending order."""
        return torch.cat(buffers).sort().values


def cuda_kernel(function: Callable[..., Any]) -> Any:
    """Compile and cache a kernel. It takes one named tuple, and strides over its items so that any grid is right."""
    if _SIMULATED:
        return cuda.jit(function)
    from numba.cuda.dispatcher import CUDACache  # The simulator has none.

    return with_disk_cache(cuda.jit(function), CUDACache)


def map_tensors(value: Any, convert: Callable[[torch.Tensor], Any]) -> Any:
    """Nested named tuples, with `convert` applied to each tensor in them."""
    if isinstance(value, tuple):
        return type(value)(*(map_tensors(item, convert) for item in value))
    return convert(value) if torch.is_tensor(value) else value


def launch(kernel: Any, items: int, job: Any) -> None:
    """Run `kernel(job)` on the job's GPU, on torch's current stream, with about one thread for each item."""
    if _SIMULATED:
        kernel[1, 3](map_tensors(job, torch.Tensor.numpy))
        return
    tensors: list[torch.Tensor] = []
    map_tensors(job, tensors.append)
    device = tensors[0].device
    blocks = min(max(1, math.ceil(items / _THREADS_PER_BLOCK)), _MOST_BLOCKS)
    with contextlib.ExitStack() as stack:
        stack.enter_context(cuda.gpus[device.index])
        stack.enter_context(warnings.catch_warnings(action="ignore"))  # Numba warns of every small grid.
        stream = cuda.external_stream(torch.cuda.current_stream(device).cuda_stream)
        kernel[blocks, _THREADS_PER_BLOCK, stream](map_tensors(job, lambda t: cuda.as_cuda_array(t, sync=False)))
