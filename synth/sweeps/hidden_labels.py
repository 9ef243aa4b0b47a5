"""What a user's model is shown of a test clip: nothing that it is scored on, unless that is asked for."""

import copy
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from synth_core.clip import PATH_OF_FIELD, Clip
from synth_core.errors import SynthError
from synth_core.events import make_events

_INPUTS = ("t_us", "events", "gray", "silhouette", "K", "T_camera_world", "distortion", "betas")
_SHOWN_AT_START = ("pose", "transl", "joints3d", "joints2d")
LABELS = (*(name for name in PATH_OF_FIELD if name not in _INPUTS), "signal", "params")


def check_labels(labels: Collection[str]) -> None:
    """Raise unless each name is that of a label."""
    if unknown := [name for name in labels if name not in LABELS]:
        raise SynthError(f"{unknown[0]!r} is not a label that a model can ask for. Choose from {', '.join(LABELS)}.")


def with_labels_hidden(clip: Clip, shown: Collection[str]) -> Clip:
    """A copy with the inputs, the cameras, the first frame's pose and the labels in `shown`.

    Later poses and the flow are NaN, so that a model can still take its output's shape from them.
    """
    hidden: dict[str, np.ndarray | None] = {}
    for name in PATH_OF_FIELD.keys() - {*_INPUTS, *shown}:
        hidden[name] = None
        if clip[name] is not None and name in (*_SHOWN_AT_START, "flow"):
            hidden[name] = unknown = np.full_like(clip[name], np.nan)
            if name in _SHOWN_AT_START:
                unknown[0] = clip[name][0]
    if clip.events is not None:
        hidden["events"] = clip.events.copy() if "signal" in shown else make_events({n: clip.events[n] for n in "xytp"})
    params = clip.params if "params" in shown else {"sensor": clip.params.get("sensor", {})}
    return replace(clip, params=copy.deepcopy(params), **hidden)
