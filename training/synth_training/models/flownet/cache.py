"""Keeping a frozen FlowNet's flow, so that training pays for each event frame once and not in every epoch."""

import hashlib
import weakref

import torch
from torch import Tensor

from synth_training.layers.digests import weights_digest
from synth_training.models.flownet.network import FlowNet, resized


class FlowCache:
    """One FlowNet's flow, by a hash of its event frame. Once it is full, further frames are predicted each time."""

    def __init__(self) -> None:
        self._flows: dict[bytes, Tensor] = {}

    @torch.no_grad()
    def predict(self, flownet: FlowNet, events: Tensor, most_bytes: int) -> Tensor:
        """What `flownet.predict` gives, for event frames (B, T, C, S, S) on the CPU."""
        frames = events.flatten(0, 1).contiguous()
        keys = [hashlib.sha256(frame.data).digest() for frame in frames.numpy()]
        unknown = {key: index for index, key in enumerate(keys) if key not in self._flows}
        fresh = dict(zip(unknown, flownet(frames[list(unknown.values())])[-1].contiguous())) if unknown else {}
        flows = torch.stack([fresh[key] if key in fresh else self._flows[key] for key in keys])
        if (len(self._flows) + len(fresh)) * flows[0].nbytes <= most_bytes:
            self._flows |= fresh
        return resized(flows, events.shape[-1]).unflatten(0, events.shape[:2])


_IN_USE: weakref.WeakValueDictionary[str, FlowCache] = weakref.WeakValueDictionary()


def cache_of(flownet: FlowNet) -> FlowCache:
    """The cache for these weights. It lasts while anyone holds it, so runs that follow one another can share it."""
    return _IN_USE.setdefault(weights_digest(flownet), FlowCache())
