"""A guide for ShapeNet that reads feature maps and the flow at three points of each bone of the pose so far."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, pad

from synth_core.joints import JOINT
from synth_core.projection import project
from synth_training.events.inputs import sample_at
from synth_training.layers.backbones import conv_unit
from synth_training.layers.body import BodyLayer, Pose
from synth_training.layers.precision import full_precision
from synth_training.models.eventhpe.parts import BONE_ENDS, POSE_FEATURES, as_deltas, pose_features

_MAP_CHANNELS = 16  # of the feature maps that are read along the bones
_CONTEXT_WIDTH, _PART_WIDTH = 16, 64
_PART_INPUTS = 2 * _MAP_CHANNELS + 3 * 2 + 3 + 3 + 3  # two readings, three moves, a rotation, a bone and a position
_POSE_INPUTS = POSE_FEATURES + 2  # and the trunk's move
_TRUNK = [JOINT[name] for name in ("pelvis", "left_hip", "right_hip", "spine1", "spine2", "spine3")]

# Each input is scaled to a spread of about one.
_SCALES = {"move": 30, "rotation_step": 15, "bone": 4, "part_offset": 2, "trunk_move": 20}
_OUTPUT_SCALE = 0.1  # A step's change is small.
_TRUST_GAIN = 3.0  # Trust in the flow starts at zero and has to near one within a short run.
_SHORT_BONE_M2 = 0.02  # Keeps a very short bone from spinning wildly.


class Observation(NamedTuple):
    """The input, seen from the pose so far."""

    parts: Tensor  # (B, 24, _PART_INPUTS)
    pose: Tensor  # (B, _POSE_INPUTS)
    rotation_steps: Tensor  # (B, 24, 3): each part's rotation vector, in the camera's frame, that explains its flow
    trunk_move_m: Tensor  # (B, 3): likewise, the trunk's move
    R_camera_part: Tensor  # (B, 24, 3, 3)


Reading = tuple[Observation, Tensor]  # with each part's features


def _rotation_steps(bones: Tensor, moves_m: Tensor) -> Tensor:
    """The least-squares rotation of each bone about its start, from the moves of its start, middle and end."""
    at_start, at_middle, at_end = moves_m.unbind(2)
    swing_m = 0.8 * (at_end - at_start) + 0.4 * (at_middle - at_start)
    return torch.cross(bones, pad(swing_m, (0, 1)), -1) / (bones.square().sum(-1, True) + _SHORT_BONE_M2)


@full_precision
def observe(body: BodyLayer, pose: Pose, K: Tensor, feature_maps: Tensor, flow: Tensor) -> Observation:
    """Read the feature maps and the flow at the start, middle and end of each bone of a pose of one moment."""
    side_px = flow.shape[-1]
    skeleton = body.skeleton(pose)
    joints, R_camera_part = (values[:, 0] for values in skeleton)
    bones = joints[:, BONE_ENDS] - joints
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
    return Observation(
        parts=torch.cat(part_inputs, -1),
        pose=torch.cat([pose_features(pose, skeleton), _SCALES["trunk_move"] * trunk_move_m], 1),
        rotation_steps=rotation_steps,
        trunk_move_m=pad(trunk_move_m, (0, 1)),
        R_camera_part=R_camera_part,
    )


class PointGuide(nn.Module):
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

    def maps(self, images: Tensor) -> Tensor:
        """What it reads at the bones, from ShapeNet's input images."""
        return self.local(images)

    def read(self, body: BodyLayer, poses: list[Pose], K: Tensor, maps: Tensor, flow: Tensor) -> tuple[Reading, Tensor]:
        """What a step's maps and flow show from the latest pose, and a summary of that for the GRU."""
        observation = observe(body, Pose(*(values.detach() for values in poses[-1])), K, maps, flow)
        part_features = gelu(self.part(observation.parts) + self.identities)
        return (observation, part_features), self.mix(torch.cat([self.summary(part_features), observation.pose], 1))

    def steer(self, reading: Reading, state: Tensor) -> Tensor:
        """Changes to add to the GRU's own: 3 of the pelvis, then 6 of each joint's rotation."""
        observation, part_features = reading
        context = self.context(state).unflatten(1, (24, _CONTEXT_WIDTH))
        return _as_deltas(observation, self.turn(torch.cat([part_features, context], -1)).float())


@full_precision
def _as_deltas(observation: Observation, outputs: Tensor) -> Tensor:
    """Each part gives a step of its own, a move of the trunk, and how far it trusts the flow for either."""
    own_steps, own_moves, step_trust, move_trust = outputs.split([3, 2, 1, 1], -1)
    steps = _OUTPUT_SCALE * own_steps + _TRUST_GAIN * step_trust * observation.rotation_steps
    move_m = _TRUST_GAIN * move_trust.mean(1) * observation.trunk_move_m
    return as_deltas(observation.R_camera_part, steps, move_m + pad(_OUTPUT_SCALE * own_moves.mean(1), (0, 1)))
