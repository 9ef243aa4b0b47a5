"""Choosing the device that kernels run on, and saying why a GPU cannot be used."""

import functools
import importlib.util
import logging
import os
import shutil

from synth_core.backend import CPU, Backend
from synth_core.errors import SynthError

log = logging.getLogger("synth")

_INSTALL_EXTRA = "pip install '.[cuda]'"
_INSTALL_FOR_CUDA_12 = "install a CUDA 12 build of torch and then pip install '.[cuda12]' (see docs/gpu.md)"


def has_nvidia_driver() -> bool:
    """Whether this machine seems meant to have a GPU. It does not import torch, which takes seconds."""
    are_gpus_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return shutil.which("nvidia-smi") is not None and not are_gpus_hidden


def is_simulated() -> bool:
    """Whether Numba's simulator stands in for one GPU, which `cuda` then means."""
    return os.environ.get("NUMBA_ENABLE_CUDASIM", "0") != "0"


def why_torch_has_no_gpu() -> str | None:
    """What keeps torch from computing on a GPU, and what to do about it. None if nothing does."""
    import torch

    # `device_count` would not do: it asks NVML, which also lists GPUs that CUDA cannot start.
    if torch.cuda.is_available():
        return _why_gpus_are_too_old() if torch.version.cuda else None
    if not has_nvidia_driver():
        return "No NVIDIA driver was found, or CUDA_VISIBLE_DEVICES hides every GPU."
    if torch.version.cuda is None:
        return f"torch {torch.__version__} is built without CUDA. Install a CUDA build of it (see docs/gpu.md)."
    return (
        f"torch is built for CUDA {torch.version.cuda}, which cannot start a GPU here. Check that nvidia-smi lists "
        f"one. If it shows an older CUDA version, update the driver, or {_INSTALL_FOR_CUDA_12}."
    )


def _why_gpus_are_too_old() -> str | None:
    """CUDA starts on a GPU that torch has no code for, and then fails at the first operation."""
    import torch

    torch.cuda.init()  # From here on, `device_count` asks CUDA.
    newest = max(torch.cuda.get_device_capability(gpu) for gpu in range(torch.cuda.device_count()))
    # An architecture is named like sm_75, sm_90a or compute_120, and its last digit is the minor version.
    built_for = [divmod(int(name.split("_")[1].rstrip("af")), 10) for name in torch.cuda.get_arch_list()]
    if not built_for or newest >= min(built_for):
        return None
    has, needs = (f"{major}.{minor}" for major, minor in (newest, min(built_for)))
    return f"The GPU has compute capability {has}, and this torch needs {needs}. For it, {_INSTALL_FOR_CUDA_12}."


def why_kernels_have_no_gpu() -> str | None:
    """What keeps our kernels from running on a GPU, and what to do about it. None if nothing does."""
    if is_simulated():
        return None
    if reason := why_torch_has_no_gpu():
        return reason
    if importlib.util.find_spec("numba_cuda") is None:
        return f"The `cuda` extra is not installed: {_INSTALL_EXTRA}."
    remedy = f"Run {_INSTALL_EXTRA}, or '.[cuda12]' if torch is built for CUDA 12."
    try:
        from synth_core.cuda_backend import cuda
    except Exception as error:  # Beside a NumPy or a toolkit that it does not suit, it raises all kinds.
        return f"numba-cuda cannot be imported ({error}). {remedy}"
    return None if cuda.is_available() else f"numba-cuda cannot find the driver or its compiler, NVVM. {remedy}"


@functools.cache
def warn_of_unused_gpu(reason: str) -> None:
    """Say, once for each reason, why `auto` took the CPU where there seems to be a GPU."""
    log.warning("Using the CPU, and not the GPU. %s With --device cpu, this is not shown.", reason)


def gpu_count() -> int:
    """How many GPUs can run our kernels."""
    import torch

    if is_simulated():
        return 1
    return 0 if why_kernels_have_no_gpu() else torch.cuda.device_count()


def resolve_device(device: str) -> str:
    """Turn `auto`, `cpu`, `cuda` or `cuda:N` into a device that exists."""
    if device == "cpu" or (device == "auto" and not has_nvidia_driver()):
        return "cpu"
    if device == "auto":
        if reason := why_kernels_have_no_gpu():
            warn_of_unused_gpu(reason)
        return "cpu" if reason else "cuda"
    kind, _, number = device.partition(":")
    if kind != "cuda" or not (number or "0").isdecimal():
        raise SynthError(f"Unknown device {device!r}. Use auto, cpu, cuda or cuda:N.")
    if int(number or 0) >= gpu_count():
        reason = why_kernels_have_no_gpu() or f"The last GPU is cuda:{gpu_count() - 1}."
        raise SynthError(f"Device {device!r} cannot be used. {reason} Or use --device cpu.")
    return device


def device_of_rank(device: str) -> str:
    """As `resolve_device`, but a GPU has its number, so that it means the same in a child process.

    That is the GPU which the program has made current, or else the one of this process's rank on its machine.
    """
    device = resolve_device(device)
    if device != "cuda" or is_simulated():
        return device
    import torch

    local_rank = int(os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_LOCALID") or 0)
    # A launcher may show each rank its own GPU alone, which is then number 0.
    return f"cuda:{torch.cuda.current_device() or local_rank % gpu_count()}"


@functools.cache
def get_backend(device: str) -> Backend:
    """The backend of `auto`, `cpu`, `cuda` or `cuda:N`."""
    device = resolve_device(device)
    if device == "cpu":
        return CPU
    from synth_core.cuda_backend import CudaBackend

    return CudaBackend(device)
