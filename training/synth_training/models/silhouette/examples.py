"""The silhouette model's inputs and labels."""

import math

import numpy as np
import torch

from synth_core.backend import to_numpy
from synth_core.clip import Clip
from synth_motions.body import smpl_to_rotations
from synth_training.models.silhouette.labels import PoseAndCamera
from synth_training.models.silhouette.network import SilhouetteConfig
from synth_training.models.silhouette.virtual_camera import aim_at
from synth_training.recipe import Batch, Randomness, draws_mirror

_ROLL_JITTER_RAD, _SCALE_JITTER = math.radians(6), 0.08


def example(config: SilhouetteConfig, clip: Clip, randomness: Randomness | None) -> Batch:
    """A sequence of masks, warped to a camera that aims at the true pelvis, with the values to regress."""
    count = min(config.frames, len(clip.pose))
    first = int(randomness.rng.integers(len(clip.pose) - count + 1)) if randomness else 0
    frames = slice(first, first + count)
    roll_rad, growth = 0.0, 0.0
    if randomness and randomness.augments:
        roll_rad, growth = randomness.rng.uniform(-1, 1, 2) * (_ROLL_JITTER_RAD, _SCALE_JITTER)
    joints = to_numpy(clip.joints3d[frames])
    lenses = [clip.lens(frame) for frame in range(first, first + count)]
    views = aim_at(to_numpy(clip.silhouette[frames]), lenses, joints[:, 0], roll_rad, 1 + growth)

    R_world_part = smpl_to_rotations(to_numpy(clip.pose[frames]))
    R_camera_part = to_numpy(clip.T_camera_world[frames])[:, None, :3, :3] @ R_world_part
    labels = PoseAndCamera.of_body(joints, R_camera_part, views.R_camera_virtual)
    masks, zoom = views.masks, np.full(count, views.zoom)
    if draws_mirror(randomness):
        masks, labels = masks[..., ::-1].copy(), labels.mirrored()
    targets = torch.tensor(labels.to_outputs(zoom)).float()
    return {"masks": torch.from_numpy(masks), "targets": targets, "zoom": torch.tensor(zoom).float()}
