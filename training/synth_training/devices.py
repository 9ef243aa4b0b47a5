"""Choosing where torch computes."""

import torch

from synth_core.devices import has_nvidia_driver, warn_of_unused_gpu, why_torch_has_no_gpu
from synth_core.errors import SynthError


def torch_device(device: str) -> torch.device:
    """Turn `auto`, `cpu`, `cuda` or `cuda:N` into a device that exists."""
    if device == "cpu":
        return torch.device("cpu")
    reason = why_torch_has_no_gpu()
    if device == "auto":
        if reason and has_nvidia_driver():
            warn_of_unused_gpu(reason)
        return torch.device("cpu" if reason else "cuda")
    gpus = [] if reason else ["cuda", *(f"cuda:{number}" for number in range(torch.cuda.device_count()))]
    if device not in gpus:
        choices = ", ".join(["auto", "cpu", *gpus])
        raise SynthError(f"Device {device!r} is not available to torch. Use one of {choices}. {reason or ''}".strip())
    return torch.device(device)
