"""Guidance for ShapeNet: what the input shows along the bones of the pose so far.

The published network has to find the person and their pose anew in every frame, which is slow to learn.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, pad

from synth_core.joints import JOINT, PARENTS
from synth_core.projection import project
from synth_training.events.inputs import sample_at
from synth_training.layers.backbones import conv_unit
from synth_training.layers.body import BodyLayer, Pose, Skeleton
from synth_training.layers.precision import full_precision

_MAP_CHANNELS = 16  # of the feature maps that are read along the bones
_CONTEXT_WIDTH, _PART_WIDTH = 16, 64
_PART_INPUTS = 2 * _MAP_CHANNELS + 3 * 2 + 3 + 3 + 3  # two readings, three moves, a rotation, a bone and a position
POSE_FEATURES = 24 * (6 + 3 + 3) + 3  # a rotation and two positions for each joint, and the pelvis
_POSE_INPUTS = POSE_FEATURES + 2  # and the trunk's move
_TRUNK = [JOINT[name] for name in ("pelvis", "left_hip", "right_hip", "spine1", "spine2", "spine3")]

# Each input is scaled to a spread of about one.
_SCALES = {"move": 30, "rotation_step": 15, "bone": 4, "part_offset": 2, "axes": 2, "offset": 3, "trunk_move": 20}
_USUAL_DISTANCE_M = 3
_OUTPUT_SCALE = 0.1  # A step's change is small.
_TRUST_GAIN = 3.0  # Trust in the flow starts at zero and has to near one within a short run.
_SHORT_BONE_M2 = 0.02  # Keeps a very short bone from spinning wildly.


def _bone_ends() -> list[int]:
    """The joint at the far end of the part that each joint turns. Hands, feet and the head have none but their own."""
    spine_first = (JOINT["spine1"], JOINT["neck"], *range(24))
    return [next((child for child in spine_first if PARENTS[child] == joint), joint) for joint in range(24)]


_BONE_ENDS = _bone_ends()


class Observation(NamedTuple):
    """The input, seen from the pose so far."""

    parts: Tensor  # (B, 24, _PART_INPUTS)
    pose: Tensor  # (B, _POSE_INPUTS)
    rotation_steps: Tensor  # (B, 24, 3): each part's rotation vector, in the camera's frame, that explains its flow
    trunk_move_m: Tensor  # (B, 3): likewise, the trunk's move
    R_camera_parent: Tensor  # (B, 24, 3, 3)


def _rotation_steps(bones: Tensor, moves_m: Tensor) -> Tensor:
    """The least-squares rotation of each bone about its start, from the moves of its start, middle and end."""
    at_start, at_middle, at_end = moves_m.unbind(2)
    swing_m = 0.8 * (at_end - at_start) + 0.4 * (at_middle - at_start)
    return torch.cross(bones, pad(swing_m, (0, 1)), -1) / (bones.square().sum(-1, True) + _SHORT_BONE_M2)


def pose_features(pose: Pose, skeleton: Skeleton) -> Tensor:
    """A pose of one moment, as a network's input (B, POSE_FEATURES)."""
    offsets = skeleton.joints - pose.pelvis[:, :, None]
    features = [
        _SCALES["axes"] * pose.rotations[..., :2],
        _SCALES["offset"] * offsets,
        _SCALES["offset"] * offsets @ skeleton.R_camera_part[:, :, 0],  # in the pelvis's frame
        pose.pelvis / _USUAL_DISTANCE_M,
    ]
    return torch.cat([values.flatten(1) for values in features], 1)


@full_precision
def observe(body: BodyLayer, pose: Pose, K: Tensor, feature_maps: Tensor, flow: Tensor) -> Observation:
    """Read the feature maps and the flow at the start, middle and end of each bone of a pose of one moment."""
    side_px = flow.shape[-1]
    skeleton = body.skeleton(pose)
    joints, R_camera_part = (values[:, 0] for values in skeleton)
    bones = joints[:, _BONE_ENDS] - joints
    offsets = joints - pose.pelvis

    points = torch.stack([joints, joints + 0.5 * bones, joints + bones], 2)
    pixels = project(points.flatten(1, 2), K).unflatten(1, (24, 3))
    readings = sample_at(feature_maps, pixels[:, :, 1:], side_px)
    moves_m = sample_at(flow, pixels, side_px) * points[..., 2:] / K[:, None, :1, :1]
    trunk_move_m = moves_m[:, _TRUNK].mean((1, 2))
    rotation_steps = _rotation_steps(bones, moves_m)

    part_inputs = [
        readings.flatten(2),
        _SCALES["move"] * (moves_m - trunk_move_m[:, None, None]).flatten(2),
        _SCALES["rotation_step"] * rotation_steps,
        _SCALES["bone"] * bones,
        _SCALES["part_offset"] * offsets,
    ]
    identity = torch.eye(3, device=joints.device).expand(len(joints), 1, 3, 3)  # The pelvis's parent is the camera.
    return Observation(
        parts=torch.cat(part_inputs, -1),
        pose=torch.cat([pose_features(pose, skeleton), _SCALES["trunk_move"] * trunk_move_m], 1),
        rotation_steps=rotation_steps,
        trunk_move_m=pad(trunk_move_m, (0, 1)),
        R_camera_parent=torch.cat([identity, R_camera_part[:, PARENTS[1:]]], 1),
    )


class Guide(nn.Module):
    """One small network serves all 24 parts, since following a limb in the image is the same job for each."""

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.local = nn.Sequential(
            conv_unit(channels, _MAP_CHANNELS, 2, kernel=4), conv_unit(_MAP_CHANNELS, _MAP_CHANNELS, 2, kernel=4)
        )
        self.identities = nn.Parameter(0.3 * torch.randn(24, _PART_WIDTH))
        self.part = nn.Linear(_PART_INPUTS, _PART_WIDTH)
        self.summary = nn.Sequential(nn.Linear(_PART_WIDTH, _CONTEXT_WIDTH), nn.Flatten())
        self.mix = nn.Sequential(nn.Linear(24 * _CONTEXT_WIDTH + _POSE_INPUTS, hidden), nn.LayerNorm(hidden), nn.GELU())
        self.context = nn.Linear(hidden, 24 * _CONTEXT_WIDTH)
        last = nn.Linear(_PART_WIDTH, 3 + 2 + 1 + 1)  # as `_as_deltas` splits it
        self.turn = nn.Sequential(nn.Linear(_PART_WIDTH + _CONTEXT_WIDTH, _PART_WIDTH), nn.GELU(), last)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)

    def read(self, observation: Observation) -> tuple[Tensor, Tensor]:
        """Each part's features, and their summary for the GRU."""
        part_features = gelu(self.part(observation.parts) + self.identities)
        return part_features, self.mix(torch.cat([self.summary(part_features), observation.pose], 1))

    def steer(self, observation: Observation, part_features: Tensor, state: Tensor) -> Tensor:
        """Changes to add to the GRU's own: 3 of the pelvis, then 6 of each joint's rotation."""
        context = self.context(state).unflatten(1, (24, _CONTEXT_WIDTH))
        return _as_deltas(observation, self.turn(torch.cat([part_features, context], -1)).float())


@full_precision
def _as_deltas(observation: Observation, outputs: Tensor) -> Tensor:
    """Each part gives a step of its own, a move of the trunk, and how far it trusts the flow for either."""
    own_steps, own_moves, step_trust, move_trust = outputs.split([3, 2, 1, 1], -1)
    steps = _OUTPUT_SCALE * own_steps + _TRUST_GAIN * step_trust * observation.rotation_steps
    against_parent = torch.cat([steps[:, :1], steps[:, 1:] - steps[:, PARENTS[1:]]], 1)
    x, y, z = (observation.R_camera_parent * against_parent[..., None]).sum(-2).unbind(-1)
    zero = torch.zeros_like(x)
    first_two_columns = torch.stack([zero, z, -y, -z, zero, x], -1)  # of each small rotation, less the identity
    move_m = _TRUST_GAIN * move_trust.mean(1) * observation.trunk_move_m + pad(
        _OUTPUT_SCALE * own_moves.mean(1), (0, 1)
    )
    return torch.cat([move_m, first_two_columns.flatten(1)], 1)
