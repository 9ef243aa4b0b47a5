"""Choosing where torch computes."""

import torch

from synth_core.errors import SynthError


def torch_device(device: str) -> torch.device:
    """Turn `auto`, `cpu`, `cuda` or `cuda:N` into a device that exists."""
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    gpus = [f"cuda:{number}" for number in range(torch.cuda.device_count())]
    if device != "cpu" and ("cuda:0" if device == "cuda" else device) not in gpus:
        raise SynthError(f"Device {device!r} is not available to torch. Use auto or cpu, or cuda where there is a GPU.")
    return torch.device(device)
