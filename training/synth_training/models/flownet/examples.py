"""FlowNet's inputs and labels, and the fields that a model with a FlowNet reads."""

from collections.abc import Set
from typing import Any

import torch

from synth_core.clip import Clip
from synth_training.events import inputs
from synth_training.models.flownet.model import FlowConfig
from synth_training.recipe import Batch, Fields, Randomness, draws_mirror

_LABELS = {"supervised": {"flow"}, "unsupervised": {"gray"}, "both": {"flow", "gray"}}


def fields(config: FlowConfig) -> Fields:
    """The fields that FlowNet reads."""
    labels = _LABELS[config.supervision]
    return Fields(
        inputs.CAMERA_FIELDS | {"events"},
        needed_to_train=labels,
        optional=labels | {"flow", "silhouette"},
        only_bins_events=True,
        most_intervals=config.intervals,
    )


def wants_true_flow(config: Any, randomness: Randomness | None) -> bool:
    """Whether an example needs the true flow. A model that trains on a FlowNet's is only scored on it."""
    return config.flow == "oracle" or (config.flow == "predicted" and randomness is None)


def fields_with_flow(config: Any, labels: Set[str], most_intervals: int | None = None) -> Fields:
    """The fields that a `FlowNetUser` with these labels reads."""
    return Fields(
        needed={*inputs.CAMERA_FIELDS, "events", *labels},
        needed_to_train={"flow"} if config.flow == "oracle" else set(),
        optional_to_evaluate=set() if config.flow == "none" else {"flow"},
        most_intervals=most_intervals,
        only_bins_events=True,
    )


def example(config: FlowConfig, clip: Clip, randomness: Randomness | None) -> Batch:
    """Event frames, with the flow, silhouettes and gray frames that the clip has."""
    intervals = inputs.pick_intervals(clip, config.intervals if randomness else len(clip.t_us), randomness)
    view = inputs.view_of(clip, config.side_px)
    example = {"events": view.sample(inputs.event_frames(clip, config, intervals)), "scale": torch.tensor(view.scale)}
    if clip.flow is not None:
        example["flow"] = view.flow(clip.flow[intervals])
    if clip.silhouette is not None:
        example["body"] = view.sample(clip.silhouette[intervals])
    if clip.gray is not None:
        example["gray"] = view.gray(clip.gray[inputs.frames_around(intervals)])
    return inputs.mirrored_images(example, view.side_px) if draws_mirror(randomness) else example
