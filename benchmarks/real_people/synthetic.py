"""Examples from fresh clips, through synth's public API alone, so that any version of it can be measured."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from tqdm import tqdm

import synth
from benchmarks.real_people import poses
from benchmarks.real_people.examples import Example, Part, mask_example, surface_example

_KEYS_OF_PART: dict[Part, dict[str, Any]] = {
    # DHP19 has a surface every 100 ms.
    "events": {"clip.outputs": ["events"], "clip.joint_rate_hz": 10},
    # As long as a default clip, so that it is framed like one, but with few frames: more clips give more variety.
    "silhouettes": {"clip.outputs": ["silhouette"], "clip.frames": 3, "clip.fps": 1.875},
}
_FEWEST_JOINTS_IN_VIEW = 5


def _clips(config: dict[str, Any], split: str) -> Iterator["synth.Clip"]:
    if split == "train":
        return (clip.numpy() for clip in synth.stream(config))
    return (synth.render(synth.sample_scene(config, index, split), config) for index in itertools.count())


def surface_examples(clip: "synth.Clip", sequence: int) -> Iterator[Example]:
    """A clip's EROS surfaces, made as DHP19's were."""
    size = (clip.height, clip.width)
    keypoints = synth.keypoints(clip, "dhp19", dense=True)
    events = synth.drop_background_activity(synth.drop_hot_pixels(clip.events, size), size)
    # Drawn newest first, each surface shows the pose at its window's start.
    surfaces = synth.eros_surfaces(events, keypoints.t_us[1:], size, newest_first=True)
    for window in range(1, len(surfaces)):  # The first has had no time to fill.
        joints_px, in_view = keypoints.joints2d[window], keypoints.visibility[window] > 0
        if in_view.sum() >= _FEWEST_JOINTS_IN_VIEW and np.isfinite(joints_px).all():
            yield surface_example(surfaces[window], joints_px, in_view, sequence)


def mask_examples(clip: "synth.Clip", sequence: int) -> Iterator[Example]:
    """A clip's masks. An outline cannot tell front from back, so each is labelled as if it faced the camera."""
    keypoints = synth.keypoints(clip, "smpl")
    picked = np.array([keypoints.names.index(name) for name in poses.UTD_JOINTS])
    for frame, mask in enumerate(clip.silhouette):
        joints_px, in_view = keypoints.joints2d[frame, picked], keypoints.visibility[frame, picked] > 0
        directions = poses.limb_directions(keypoints.joints3d[frame, picked])
        if not poses.faces_camera(joints_px):
            swapped = poses.other_side(poses.UTD_JOINTS)
            joints_px, in_view, directions = joints_px[swapped], in_view[swapped], poses.other_reading(directions)
        if in_view.sum() >= _FEWEST_JOINTS_IN_VIEW and mask.any():
            yield mask_example(mask, joints_px, directions, in_view, sequence)


def make_examples(part: Part, keys: dict[str, Any], split: str, clip_count: int) -> Iterator[Example]:
    """The examples of a split's first clips. `keys` are the config's, and win over the part's own."""
    config = {"device": "cpu", "workers": 1} | _KEYS_OF_PART[part] | keys
    examples_of_clip = surface_examples if part == "events" else mask_examples
    clips = itertools.islice(_clips(config, split), clip_count)
    progress = tqdm(clips, f"{part}, {split} clips", total=clip_count, disable=None)
    return (example for index, clip in enumerate(progress) for example in examples_of_clip(clip, index))
