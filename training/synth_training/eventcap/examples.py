"""EventCap's inputs and labels. Points in the image are x / z and y / z of their rays, whatever the resolution."""

from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from synth_core.backend import Buffer, to_numpy
from synth_core.clip import Clip
from synth_core.errors import SynthError
from synth_core.projection import normalised
from synth_emulators.representations import count_frames
from synth_training.eventcap.trajectories import trajectories
from synth_training.events import inputs
from synth_training.layers.body import POSE_FIELDS, pose_labels
from synth_training.models.eventhpe.steps import step_bounds
from synth_training.recipe import Batch, Fields, Randomness

GRAY_EVERY = 4  # poses from one gray frame to the next
SEQUENCE_INTERVALS = 16  # that are fitted together
FIELDS = Fields(inputs.CAMERA_FIELDS | POSE_FIELDS | {"events", "gray"})
_LARGEST_SIDE_PX = 256
_OUTLINE_POINTS = 512
_OUTLINE_REACH = 1 / 3  # of an interval, before and after each pose


def gray_bounds(intervals: int) -> list[int]:
    """The moments of a sequence that have a gray frame."""
    return step_bounds(intervals, GRAY_EVERY)


def _outline(has_events: np.ndarray) -> np.ndarray:
    """(_OUTLINE_POINTS, 2): pixels with events, evenly thinned and filled up with NaN. Lone ones are noise."""
    in_neighbourhood = cv2.boxFilter(has_events.astype(np.uint8), -1, (3, 3), normalize=False)
    pixels = np.argwhere(has_events & (in_neighbourhood > 1))[:, ::-1]
    pixels = pixels[:: 1 + len(pixels) // _OUTLINE_POINTS].astype(np.float32)
    return np.pad(pixels, ((0, _OUTLINE_POINTS - len(pixels)), (0, 0)), constant_values=np.nan)


def sequence_inputs(config: Any, clip: Clip, frames: slice, gray: Buffer) -> Batch:
    """What EventCap sees of these frames of a clip, given the gray frames at their `gray_bounds`."""
    if clip.events is None:
        raise SynthError("EventCap needs each event with its polarity, and this input has none.")
    t_us, size = to_numpy(clip.t_us)[frames], (clip.height, clip.width)
    bounds = gray_bounds(len(t_us) - 1)
    network_view, view = inputs.view_of(clip, config.side_px), inputs.view_of(clip, min(max(size), _LARGEST_SIDE_PX))
    K = view.K(clip.K[frames])

    def counts_between(edges_us: np.ndarray) -> np.ndarray:
        return to_numpy(view.sample(count_frames(clip.events, edges_us, size)))

    def on_plane(pixels: np.ndarray, own_K: Tensor) -> Tensor:
        return normalised(torch.from_numpy(pixels), own_K)

    pieces = trajectories(to_numpy(view.gray(gray)), bounds, counts_between(t_us))
    reach_us = int(_OUTLINE_REACH * np.diff(t_us).min())
    near_poses = counts_between((t_us[:, None] + [-reach_us, reach_us]).ravel())[::2].sum(1) > 0
    return {
        "gray": network_view.gray(gray)[:, None],
        "gray_K": network_view.K(clip.K[frames])[bounds],
        "feature_starts": on_plane(pieces[:, :, 0], K[:-1]),
        "feature_ends": on_plane(pieces[:, :, 1], K[1:]),
        "outline": on_plane(np.stack([_outline(own) for own in near_poses]), K),
        "events": torch.from_numpy(near_poses[:, None]),
        "K": K,
    }


def clip_inputs(config: Any, clip: Clip, intervals: slice) -> Batch:
    """The inputs for these intervals of a clip that has a gray frame at each label time."""
    frames = inputs.frames_around(intervals)
    return sequence_inputs(config, clip, frames, clip.gray[frames][gray_bounds(intervals.stop - intervals.start)])


def example(config: Any, clip: Clip, randomness: Randomness | None) -> Batch:
    """A clip's first sequence, with its true poses."""
    intervals = inputs.pick_intervals(clip, SEQUENCE_INTERVALS, None)
    return clip_inputs(config, clip, intervals) | pose_labels(clip, inputs.frames_around(intervals))
