"""What ShapeNet's guides share: a pose as a network's input, and each part's turn as a change of pose."""

import torch
from torch import Tensor

from synth_core.joints import JOINT, PARENTS
from synth_training.layers.body import Pose, Skeleton

POSE_FEATURES = 24 * (6 + 3 + 3) + 3  # a rotation and two positions for each joint, and the pelvis
_AXES_SCALE, _OFFSET_SCALE, _USUAL_DISTANCE_M = 2, 3, 3  # Each input is scaled to a spread of about one.


def _bone_ends() -> list[int]:
    """The joint at the far end of the part that each joint turns. Hands, feet and the head have none but their own."""
    spine_first = (JOINT["spine1"], JOINT["neck"], *range(24))
    return [next((child for child in spine_first if PARENTS[child] == joint), joint) for joint in range(24)]


BONE_ENDS = _bone_ends()


def pose_features(pose: Pose, skeleton: Skeleton) -> Tensor:
    """A pose of one moment, as a network's input (B, POSE_FEATURES)."""
    offsets = skeleton.joints - pose.pelvis[:, :, None]
    features = [
        _AXES_SCALE * pose.rotations[..., :2],
        _OFFSET_SCALE * offsets,
        _OFFSET_SCALE * offsets @ skeleton.R_camera_part[:, :, 0],  # in the pelvis's frame
        pose.pelvis / _USUAL_DISTANCE_M,
    ]
    return torch.cat([values.flatten(1) for values in features], 1)


def as_deltas(R_camera_part: Tensor, turns_rad: Tensor, move_m: Tensor) -> Tensor:
    """ShapeNet's changes of pose (B, 147), from the pelvis's move and each part's turn in the camera's frame."""
    identity = torch.eye(3, device=move_m.device).expand(len(move_m), 1, 3, 3)  # The pelvis's parent is the camera.
    R_camera_parent = torch.cat([identity, R_camera_part[:, PARENTS[1:]]], 1)
    against_parent = torch.cat([turns_rad[:, :1], turns_rad[:, 1:] - turns_rad[:, PARENTS[1:]]], 1)
    x, y, z = (R_camera_parent * against_parent[..., None]).sum(-2).unbind(-1)
    zero = torch.zeros_like(x)
    first_two_columns = torch.stack([zero, z, -y, -z, zero, x], -1)  # of each small rotation, less the identity
    return torch.cat([move_m, first_two_columns.flatten(1)], 1)
