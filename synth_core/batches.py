"""Clips as torch tensors, alone and in batches."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils.data._utils.collate import default_collate_fn_map

from synth_core.clip import OTHERS_FIELDS, PATH_OF_FIELD, SCENE_FIELDS, Clip

_SAME_FOR_ALL = ("width", "height")
_OF_ANY_LENGTH = ("events", *SCENE_FIELDS, *OTHERS_FIELDS)


def stack_on_one_device(tensors: Sequence[torch.Tensor]) -> torch.Tensor:
    """Stack tensors, on a GPU if any is on one, as when clips from disk are mixed with a stream's."""
    device = next((tensor.device for tensor in tensors if not tensor.is_cpu), "cpu")
    return torch.stack([tensor.to(device) for tensor in tensors])


def collate_clips(clips: Sequence[Clip], **ignored: Any) -> Clip:
    """One `Clip` of tensors with a batch axis. What differs in length from clip to clip becomes a list."""
    clips = [clip.to(None) for clip in clips]
    batch: dict[str, Any] = {}
    for name, first in vars(clips[0]).items():
        values = [clip[name] for clip in clips]
        if all(value is None for value in values) or name in _SAME_FOR_ALL:
            batch[name] = first
        elif name in PATH_OF_FIELD and name not in _OF_ANY_LENGTH:
            batch[name] = stack_on_one_device(values)
        else:
            batch[name] = torch.tensor(values, dtype=torch.float64) if name == "motion_start_s" else values
    return Clip(**batch)


def split_batch(batch: Clip) -> list[Clip]:
    """The clips that a batch was collated from."""
    shared = {name: value for name, value in vars(batch).items() if value is None or name in _SAME_FOR_ALL}
    own = {name: value for name, value in vars(batch).items() if name not in shared}
    return [Clip(**shared, **dict(zip(own, values))) for values in zip(*own.values())]


default_collate_fn_map[Clip] = collate_clips  # torch's documented way to teach `DataLoader` a new type.
