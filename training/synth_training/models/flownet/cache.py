"""Keeping a frozen FlowNet's flow, so that training pays for each event frame once and not in every epoch."""

import hashlib
from typing import Any

import torch
from torch import Tensor

from synth_training.models.flownet.network import FlowNet, resized

_MOST_BYTES = 2**30  # At the small size, this holds 1,800 clips and their mirror images.


class FlowCache:
    """Flow by a hash of its event frame. Once it is full, the flow of further frames is predicted each time."""

    def __init__(self, flownet: FlowNet, most_bytes: int = _MOST_BYTES) -> None:
        self._flownet, self._most_bytes = flownet, most_bytes
        self._flows: dict[bytes, Tensor] = {}
        flownet.register_load_state_dict_post_hook(self._forget)

    def _forget(self, *ignored: Any) -> None:
        self._flows.clear()

    @torch.no_grad()
    def predict(self, events: Tensor) -> Tensor:
        """What `FlowNet.predict` gives, for event frames (B, T, C, S, S) on the CPU."""
        frames = events.flatten(0, 1).contiguous()
        keys = [hashlib.sha256(frame.data).digest() for frame in frames.numpy()]
        unknown = {key: index for index, key in enumerate(keys) if key not in self._flows}
        fresh = dict(zip(unknown, self._flownet(frames[list(unknown.values())])[-1])) if unknown else {}
        flows = torch.stack([fresh[key] if key in fresh else self._flows[key] for key in keys])
        if (len(self._flows) + len(fresh)) * flows[0].nbytes <= self._most_bytes:
            self._flows |= fresh
        return resized(flows, events.shape[-1]).unflatten(0, events.shape[:2])
