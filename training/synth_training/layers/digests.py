"""Telling networks apart by their weights."""

import hashlib

import torch
from torch import nn


def weights_digest(network: nn.Module, settings: str = "") -> str:
    """A SHA-256 of any settings and then of all the weights, wherever they are."""
    digest = hashlib.sha256(settings.encode())
    for value in network.state_dict().values():
        digest.update(value.cpu().flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()
