"""A guide for ShapeNet that cuts a patch out of the input around each bone of the pose so far, turned to lie along it.

The published network has to find the person and their pose anew in every frame, which is slow to learn. In a bone's
own patch, following it is one job, whichever bone that is and wherever it points. So one small network serves all 24.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, normalize, pad

from synth_core.joints import PARENTS
from synth_core.projection import project
from synth_training.events.inputs import sample_at
from synth_training.layers.body import BodyLayer, Pose
from synth_training.layers.precision import full_precision
from synth_training.models.eventhpe.parts import BONE_ENDS, POSE_FEATURES, as_deltas, pose_features

# Hands, feet and the head have no bone of their own, and take the direction of the one that leads to them.
_BONE_STARTS = [int(PARENTS[joint]) if end == joint else joint for joint, end in enumerate(BONE_ENDS)]
_PARENTS_OR_SELF = [0, *PARENTS[1:].tolist()]

_ALONG, _ACROSS = 8, 12  # samples of a patch
_BEFORE_M, _PAST_M, _HALF_WIDTH_M = 0.1, 0.2, 0.27  # how far it reaches from its bone
_MAP_PX = 48  # The input is averaged down to this, about a patch's spacing, so that samples miss no event.
_NEAREST_M = 0.5
_PART_WIDTH, _CONTEXT_WIDTH = 96, 16
_PART_VECTORS = 7  # its bone, its parent's, its place, its last turn and its three axes
_BONE_SCALE, _OFFSET_SCALE, _TURN_SCALE, _EVENT_SCALE, _FLOW_SCALE = 4, 2, 5, 2, 0.5  # to a spread of about one
_OUTPUT_SCALE = 0.1  # A step's change is small.


class _Parts(NamedTuple):
    """The 24 parts of B poses. A patch's frame has x along its bone in the image, y across it, and the camera's z."""

    patches: Tensor  # (B, 24, _ALONG * _ACROSS * C)
    vectors: Tensor  # (B, 24, _PART_VECTORS * 3), in the patch's frame
    pose: Tensor  # (B, POSE_FEATURES)
    R_camera_patch: Tensor  # (B, 24, 3, 3)
    R_camera_part: Tensor  # (B, 24, 3, 3)


Reading = tuple[_Parts, Tensor]  # with each part's features


def _patch_pixels(joints: Tensor, K: Tensor) -> tuple[Tensor, Tensor]:
    """Where each patch's samples are (B, 24, _ALONG * _ACROSS, 2), and the rotation of its frame."""
    joints_px = project(joints, K)
    px_per_m = K[:, :1, :1] / joints[..., 2:].clamp(_NEAREST_M)
    bones_m = (joints_px[:, BONE_ENDS] - joints_px[:, _BONE_STARTS]) / px_per_m
    along = normalize(bones_m + 1e-6, dim=-1)  # A bone that points at the camera still gets some direction.
    across = torch.stack([-along[..., 1], along[..., 0]], -1)

    lengths_m = _BEFORE_M + bones_m.norm(dim=-1, keepdim=True) + _PAST_M
    along_m = lengths_m * torch.linspace(0, 1, _ALONG, device=K.device) - _BEFORE_M
    across_m = torch.linspace(-_HALF_WIDTH_M, _HALF_WIDTH_M, _ACROSS, device=K.device)
    axis_px = joints_px[:, :, None] + along_m[..., None] * (px_per_m * along)[:, :, None]
    sideways_px = across_m[:, None] * (px_per_m * across)[:, :, None]
    pixels = axis_px[:, :, :, None] + sideways_px[:, :, None]
    axes = pad(along, (0, 1)), pad(across, (0, 1)), pad(torch.zeros_like(along), (0, 1), value=1)
    return pixels.flatten(2, 3), torch.stack(axes, -1)


def _small_turns_rad(R_before: Tensor, R_after: Tensor) -> Tensor:
    change = R_after @ R_before.mT
    return 0.5 * (change - change.mT)[..., [2, 0, 1], [1, 2, 0]]


@torch.no_grad()
@full_precision
def _cut_parts(body: BodyLayer, poses: list[Pose], K: Tensor, maps: Tensor, side_px: int, has_flow: bool) -> _Parts:
    pose, skeleton = poses[-1], body.skeleton(poses[-1])
    joints, R_camera_part = (values[:, 0] for values in skeleton)
    pixels, R_camera_patch = _patch_pixels(joints, K)
    patches = sample_at(maps, pixels, side_px)
    if has_flow:
        patches = torch.cat([patches[..., :-2], patches[..., -2:] @ R_camera_patch[..., :2, :2]], -1)

    bones = joints[:, BONE_ENDS] - joints[:, _BONE_STARTS]
    R_camera_part_before = body.skeleton(poses[-2]).R_camera_part[:, 0] if len(poses) > 1 else R_camera_part
    vectors = [
        _BONE_SCALE * bones,
        _BONE_SCALE * bones[:, _PARENTS_OR_SELF],
        _OFFSET_SCALE * (joints - pose.pelvis),
        _TURN_SCALE * _small_turns_rad(R_camera_part_before, R_camera_part),
        *R_camera_part.unbind(-1),
    ]
    in_patch = torch.stack(vectors, 2) @ R_camera_patch
    return _Parts(patches.flatten(2), in_patch.flatten(2), pose_features(pose, skeleton), R_camera_patch, R_camera_part)


class PatchGuide(nn.Module):
    """Tells the GRU what each part's patch shows, and turns each part in the light of the GRU's state."""

    def __init__(self, channels: int, hidden: int, has_flow: bool) -> None:
        super().__init__()
        self._has_flow = has_flow
        self.from_patch = nn.Linear(_ALONG * _ACROSS * channels, _PART_WIDTH)
        self.from_vectors = nn.Linear(3 * _PART_VECTORS, _PART_WIDTH)
        self.identities = nn.Parameter(0.3 * torch.randn(24, _PART_WIDTH))
        self.part = nn.Sequential(nn.LayerNorm(_PART_WIDTH), nn.GELU(), nn.Linear(_PART_WIDTH, _PART_WIDTH), nn.GELU())
        self.summary, self.summary_vector = nn.Linear(_PART_WIDTH, _CONTEXT_WIDTH), nn.Linear(_PART_WIDTH, 3)
        summaries = 24 * (_CONTEXT_WIDTH + 3)
        self.mix = nn.Sequential(nn.Linear(summaries + POSE_FEATURES, hidden), nn.LayerNorm(hidden), nn.GELU())
        self.context = nn.Linear(hidden, 24 * _CONTEXT_WIDTH)
        last = nn.Linear(_PART_WIDTH, 2 * 3)  # the part's turn, and its vote for the pelvis's move
        self.turn = nn.Sequential(nn.Linear(_PART_WIDTH + _CONTEXT_WIDTH, _PART_WIDTH), nn.GELU(), last)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)

    def maps(self, images: Tensor) -> Tensor:
        """What it cuts patches from, given ShapeNet's input images."""
        maps = adaptive_avg_pool2d(images, _MAP_PX)
        event_channels = images.shape[1] - 2 * self._has_flow
        maps[:, :event_channels] *= _EVENT_SCALE
        maps[:, event_channels:] *= _FLOW_SCALE
        return maps

    def read(self, body: BodyLayer, poses: list[Pose], K: Tensor, maps: Tensor, flow: Tensor) -> tuple[Reading, Tensor]:
        """What a step's maps show from the latest pose, and a summary of that for the GRU."""
        parts = _cut_parts(body, poses, K, maps, flow.shape[-1], self._has_flow)
        features = self.part(self.from_patch(parts.patches) + self.from_vectors(parts.vectors) + self.identities)
        in_camera = (parts.R_camera_patch * self.summary_vector(features)[:, :, None]).sum(-1)
        summaries = self.summary(features).flatten(1), in_camera.flatten(1), parts.pose
        return (parts, features), self.mix(torch.cat(summaries, 1))

    def steer(self, reading: Reading, state: Tensor) -> Tensor:
        """Changes to add to the GRU's own: 3 of the pelvis, then 6 of each joint's rotation."""
        parts, features = reading
        context = self.context(state).unflatten(1, (24, _CONTEXT_WIDTH))
        in_patch = _OUTPUT_SCALE * self.turn(torch.cat([features, context], -1)).float().unflatten(-1, (2, 3))
        turns_rad, moves_m = (parts.R_camera_patch[:, :, None] * in_patch[..., None, :]).sum(-1).unbind(2)
        return as_deltas(parts.R_camera_part, turns_rad, moves_m.mean(1))
