"""The versions, devices and optional parts of this installation, each as rows of a name and a text."""

import functools
import importlib.metadata
import platform
import subprocess
from collections.abc import Callable

import loky
import torch
from llvmlite.binding import get_host_cpu_name

from synth.cluster import import_ray
from synth.release import __version__
from synth_core.devices import has_nvidia_driver, why_kernels_have_no_gpu, why_torch_has_no_gpu
from synth_core.errors import SynthError
from synth_emulators.v2e_adapter import import_v2e
from synth_renderers.filming import check_renderer

_PACKAGES = ("numpy", "numba", "numba-cuda", "cuda-toolkit", "torch", "lightning")
_DRIVER_PATIENCE_S = 20
# Each raises a SynthError that says what to install.
_OPTIONAL_PARTS: dict[str, Callable[[], object]] = {
    "ray": import_ray,
    "pyrender": functools.partial(check_renderer, "pyrender"),
    "blender": functools.partial(check_renderer, "blender"),
    "v2e": import_v2e,
}


def _version_of(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def versions() -> dict[str, str]:
    """Of synth, Python, the system, and the packages that compute."""
    rows = {"synth": __version__, "python": platform.python_version(), "system": platform.platform()}
    rows |= {package: _version_of(package) for package in _PACKAGES}
    rows["torch"] += f", built for CUDA {torch.version.cuda}" if torch.version.cuda else ", built without CUDA"
    return rows


def _driver() -> str:
    """What the driver says of itself and its GPUs, which it knows even where CUDA cannot start."""
    command = ["nvidia-smi", "--query-gpu=driver_version,name", "--format=csv,noheader"]
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=_DRIVER_PATIENCE_S, check=False)
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"nvidia-smi failed: {error}"
    return "; ".join((answer.stdout + answer.stderr).strip().splitlines())


def devices() -> dict[str, str]:
    """The CPU and each GPU, and where clips are made and networks trained, with the reason if that is no GPU."""
    rows = {"cpu": f"{get_host_cpu_name()}, usable cores: {loky.cpu_count()}"}
    if has_nvidia_driver():
        rows["driver"] = _driver()
    why_not_torch = why_torch_has_no_gpu()
    for number in range(0 if why_not_torch else torch.cuda.device_count()):
        gpu = torch.cuda.get_device_properties(number)
        memory_gib = gpu.total_memory / 2**30
        rows[f"cuda:{number}"] = f"{gpu.name}, {memory_gib:.0f} GiB, compute capability {gpu.major}.{gpu.minor}"
    for work, reason in (("clips", why_kernels_have_no_gpu()), ("networks", why_not_torch)):
        rows[work] = f"on the CPU. {reason}" if reason else "on the GPU"
    return rows


def optional_parts() -> dict[str, str]:
    """Whether each is there, or else how to get it."""
    rows = {}
    for name, check in _OPTIONAL_PARTS.items():
        try:
            check()
            rows[name] = "found"
        except SynthError as error:
            rows[name] = f"absent. {error}"
    return rows
