"""Choosing the device that kernels run on."""

import functools
import importlib.util
import shutil

from synth_core.backend import CPU, Backend
from synth_core.errors import SynthError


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
    """The backend of `auto`, `cpu`, `cuda` or `cuda:N`."""
    device = resolve_device(device)
    if device == "cpu":
        return CPU
    from synth_core.cuda_backend import CudaBackend

    return CudaBackend(device)
