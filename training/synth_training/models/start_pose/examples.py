"""The start-pose model's inputs and labels."""

from typing import Any

import numpy as np
import torch

from synth_core.clip import Clip
from synth_training.events import inputs
from synth_training.layers.body import POSE_FIELDS, mirrored_pose, pose_labels
from synth_training.recipe import Batch, Fields, Randomness, draws_mirror

_CROP_JITTER = np.array([0.05, 0.05, 0.15])  # the spread of its centre, in sides, and of the log of its side


def fields(config: Any) -> Fields:
    """The fields that it reads."""
    return Fields(
        inputs.CAMERA_FIELDS | POSE_FIELDS | {config.input}, most_intervals=config.intervals, only_bins_events=True
    )


def network_inputs(config: Any, clip: Clip, frames: slice) -> Batch:
    """The images of these frames, under the name of their kind, and their intrinsics."""
    view = inputs.view_of(clip, config.side_px)
    if config.input == "gray":
        images = view.gray(clip.gray[frames])[:, None]
    else:
        images = view.sample(inputs.event_frames(clip, config, frames))
    return {config.input: images, "K": view.K(clip.K[frames])}


def example(config: Any, clip: Clip, randomness: Randomness | None) -> Batch:
    """Some frames in training, and otherwise the first, with their poses and how far to misplace each crop."""
    frames = inputs.pick_intervals(clip, config.intervals if randomness else 1, randomness)
    example = pose_labels(clip, frames) | network_inputs(config, clip, frames)
    if draws_mirror(randomness):
        example = mirrored_pose(inputs.mirrored_images(example, config.side_px))
    shape = len(example["K"]), 3
    jitter = randomness.rng.normal(0, _CROP_JITTER, shape) if randomness else np.zeros(shape)
    return example | {"jitter": torch.tensor(jitter).float()}
