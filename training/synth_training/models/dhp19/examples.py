"""DHP19's inputs and labels. An interval's events are labelled with the joints at its end."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from synth_core.backend import to_numpy
from synth_core.clip import Clip
from synth_core.joints import MIRRORED
from synth_core.metrics.keypoints import in_view
from synth_core.projection import project
from synth_emulators.representations import count_frames
from synth_training.events import inputs
from synth_training.models.flownet.examples import wants_true_flow
from synth_training.recipe import Batch, Randomness, draws_mirror

_SIGMAS_TO_WHITE = 3


def scaled_counts(clip: Clip, intervals: slice) -> Tensor:
    """(T, H, W): event counts over three times their spread, cut at 1, as DHP19 has them."""
    if isinstance(clip, inputs.FramedClip) and clip.event_counts is not None:
        return torch.as_tensor(clip.event_counts[intervals])
    if isinstance(clip, inputs.FramedClip):
        channels = clip.event_frames[intervals]
    else:
        t_us = to_numpy(clip.t_us)[inputs.frames_around(intervals)]
        channels = count_frames(clip.events, t_us, (clip.height, clip.width))
    counts = torch.as_tensor(channels).sum(1).float()
    fired = counts.count_nonzero((1, 2)).clamp(1)
    mean = counts.sum((1, 2)) / fired
    sigma = (counts.square().sum((1, 2)) / fired - mean.square()).clamp(0.1).sqrt()
    return (counts / (_SIGMAS_TO_WHITE * sigma)[:, None, None]).clamp(max=1)


def network_inputs(config: Any, clip: Clip, intervals: slice, view: inputs.View) -> Batch:
    """The counts, and for a FlowNet the binned events."""
    images = {"counts": view.sample(scaled_counts(clip, intervals))}
    if config.flow != "none":
        images["events"] = view.sample(inputs.event_frames(clip, config, intervals))
    return images


def _in_source_image(clip: Clip, frames: slice) -> np.ndarray:
    """(F, 24). The view pads the image to a square, and a joint in that padding is out of view too."""
    joints = to_numpy(clip.joints3d)
    pixels = np.stack([clip.lens(frame).to_pixels(joints[frame]) for frame in range(frames.start, frames.stop)])
    return in_view(pixels, joints[frames], clip.width, clip.height)


def example(config: Any, clip: Clip, randomness: Randomness | None) -> Batch:
    """The inputs, with the joints in 3D and in the view, and whether the input shows each."""
    intervals = inputs.pick_intervals(clip, config.intervals if randomness else len(clip.t_us), randomness)
    view, frames = inputs.view_of(clip, config.side_px), inputs.frames_around(intervals)
    example = network_inputs(config, clip, intervals, view) | {"K": view.K(clip.K[frames][1:])}
    if clip.flow is not None and wants_true_flow(config, randomness):
        example["flow"] = view.flow(clip.flow[intervals])
    joints = torch.as_tensor(clip.joints3d[frames]).float()
    shown = _in_source_image(clip, frames)[1:]
    if draws_mirror(randomness):
        shown = shown[:, MIRRORED]
        example = inputs.mirrored_images(example, view.side_px)
        joints = joints[:, MIRRORED] * joints.new_tensor([-1, 1, 1])
    joints2d = project(joints[1:], example["K"].to(joints.device))
    example["in_view"] = torch.from_numpy(shown & in_view(joints2d, joints[1:], view.side_px, view.side_px))
    return example | {"start": joints[0], "joints": joints[1:], "joints2d": joints2d}
