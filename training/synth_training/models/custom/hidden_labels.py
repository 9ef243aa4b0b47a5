"""What a user's model is shown of a clip: nothing that it is scored on, unless that is asked for."""

import copy
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import torch

from synth_core.clip import PATH_OF_FIELD, Clip
from synth_core.errors import SynthError
from synth_core.events import EventTensors

INPUTS = ("t_us", "events", "gray", "silhouette", "K", "T_camera_world", "distortion", "betas")
_SHOWN_AT_START = ("pose", "transl", "joints3d", "joints2d")
_SHOWN_PARAMS = {"sensor", "body_model"}
LABELS = (*(name for name in PATH_OF_FIELD if name not in INPUTS), "signal", "params")


def check_labels(labels: Collection[str]) -> None:
    """Raise unless each name is that of a label."""
    if unknown := [name for name in labels if name not in LABELS]:
        raise SynthError(f"{unknown[0]!r} is not a label that a model can ask for. Choose from {', '.join(LABELS)}.")


def with_labels_hidden(clip: Clip, shown: Collection[str]) -> Clip:
    """A copy with the inputs, the cameras, the first frame's pose and the labels in `shown`.

    Later poses and the flow are NaN, so that a model can still take its output's shape from them.
    """
    clip = clip.to(None)
    fields: dict[str, Any] = {}
    for name in PATH_OF_FIELD.keys() - {*INPUTS, *shown}:
        fields[name] = None
        if clip[name] is not None and name in (*_SHOWN_AT_START, "flow"):
            fields[name] = torch.full_like(clip[name], torch.nan)
            if name in _SHOWN_AT_START:
                fields[name][0] = clip[name][0]
    if clip.events is not None:
        kept = [name for name in clip.events if name != "signal" or name in shown]
        fields["events"] = EventTensors({name: clip.events[name].clone() for name in kept})
    params = clip.params if "params" in shown else {key: clip.params[key] for key in _SHOWN_PARAMS & clip.params.keys()}
    return replace(clip, params=copy.deepcopy(params), **fields)
