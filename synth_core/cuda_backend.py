"""The CUDA backend, and the only module that imports numba-cuda."""

import contextlib
import functools
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
import torch
from numba import cuda

from synth_core.backend import Backend, Buffer
from synth_core.gpu.kernel import GpuKernel, thread_function
from synth_core.gpu.plan import Plan
from synth_core.gpu.running import Launcher, Runner
from synth_core.kernel_cache import with_disk_cache
from synth_core.kernels import cpu_kernel_from, rule

__all__ = ["CudaBackend", "compiled", "cuda"]

_SIMULATED = bool(numba.config.ENABLE_CUDASIM)
_SIMULATED_THREADS, _SIMULATED_MEMORY_BYTES = 3, 8 << 30
_THREADS_PER_BLOCK = 128
_MOST_BLOCKS = 1 << 16


@functools.cache
def _torch_dtype(dtype: Any) -> torch.dtype:
    return torch.from_numpy(np.empty(0, dtype)).dtype


@functools.cache
def compiled(kernel: GpuKernel, layout: str) -> Any:
    """A kernel for jobs of one layout, which Numba compiles or takes from our cache when it is first launched.

    In the simulator, a thread's work is compiled for the CPU. As Python, one standard clip would take hours.
    """
    function = thread_function(kernel, layout, _SIMULATED_THREADS if _SIMULATED else _MOST_BLOCKS * _THREADS_PER_BLOCK)
    run_thread = cpu_kernel_from(function, kernel.function) if _SIMULATED else rule(function)

    def entry(table: int, rows: int) -> None:
        run_thread(table, rows, cuda.grid(1))

    entry.__name__ = entry.__qualname__ = function.__name__
    if _SIMULATED:
        return cuda.jit(entry)
    from numba.cuda.dispatcher import CUDACache  # The simulator has none.

    return with_disk_cache(cuda.jit(entry), CUDACache, kernel.function)


def _simulate(kernel: GpuKernel, layout: str, table: int, rows: int, items: int) -> None:
    compiled(kernel, layout)[1, _SIMULATED_THREADS](table, rows)


class CudaBackend(Backend):
    """One GPU, on which all work goes to torch's current stream. In Numba's simulator, its tensors are on the CPU."""

    name = "cuda"

    def __init__(self, device: str) -> None:
        self.device = torch.device("cpu" if _SIMULATED else device)
        if self.device.type == "cuda" and self.device.index is None:
            self.device = torch.device("cuda", torch.cuda.current_device())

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
        return (torch.cat(buffers) if len(buffers) > 1 else buffers[0]).sort().values

    def free_bytes(self) -> int:
        """The memory that is left on the GPU, with what torch holds and does not use."""
        if _SIMULATED:
            return _SIMULATED_MEMORY_BYTES
        unused_bytes = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return torch.cuda.mem_get_info(self.device)[0] + unused_bytes

    def pinned(self, size_bytes: int) -> torch.Tensor:
        """Unfilled bytes on the host, for `upload`. torch uses them again only once that is done."""
        return torch.empty(size_bytes, dtype=torch.uint8, device="cpu", pin_memory=not _SIMULATED)

    def upload(self, pinned: torch.Tensor, on_device: torch.Tensor) -> None:
        """Queue a copy from pinned memory."""
        on_device.copy_(pinned, non_blocking=True)

    def download(self, on_device: torch.Tensor) -> np.ndarray:
        """Queue a copy to the host. The array is filled once a later `mark` has been waited for."""
        on_host = self.pinned(on_device.nbytes).view(on_device.dtype).view(on_device.shape)
        return on_host.copy_(on_device, non_blocking=True).numpy()

    def mark(self) -> Callable[[], None]:
        """A function that waits for all that has been queued so far, and not for what is queued later."""
        if _SIMULATED:
            return lambda: None
        event = torch.cuda.Event(blocking=True)  # The thread sleeps, and leaves its core to the other processes.
        event.record(torch.cuda.current_stream(self.device))
        return event.synchronize

    def stream_handle(self) -> int:
        """The driver's name for the current stream."""
        return torch.cuda.current_stream(self.device).cuda_stream

    @contextlib.contextmanager
    def launcher(self) -> Iterator[Launcher]:
        """Gives the function that queues a launch."""
        if _SIMULATED:
            yield _simulate
            return
        with cuda.gpus[self.device.index or 0], warnings.catch_warnings(action="ignore"):  # Numba warns of small grids.
            stream = cuda.external_stream(self.stream_handle())

            def launch(kernel: GpuKernel, layout: str, table: int, rows: int, items: int) -> None:
                blocks = min(math.ceil(items / _THREADS_PER_BLOCK), _MOST_BLOCKS)
                compiled(kernel, layout)[blocks, _THREADS_PER_BLOCK, stream](table, rows)

            yield launch

    def run(self, kernel: GpuKernel, jobs: list[tuple[int, Any]]) -> None:
        """Queue one launch of some jobs, each with its items, whose arrays are tensors on this GPU."""
        plan = Plan()
        plan.steps.add_all(kernel, jobs)
        Runner(self).run([plan.finish()], [{}])
