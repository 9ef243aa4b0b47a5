"""Guidance for a small ShapeNet: what the input shows along the bones of the pose so far.

The published network has to find the person and their pose anew in every frame, which takes a GPU to learn.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from synth_core.joints import PARENTS
from synth_training.backbones import conv_unit
from synth_training.events.body_layer import BodyLayer
from synth_training.events.inputs import sample_at
from synth_training.geometry import project
from synth_training.task import full_precision

_LOCAL, _CONTEXT, _WIDTH = 16, 16, 64
# The joint at the far end of the part that each joint turns. Hands, feet and the head have none.
_TIPS = [next((child for child in (3, 12, *range(24)) if PARENTS[child] == joint), joint) for joint in range(24)]
_TRUST_GAIN = 3.0  # Trust in the flow starts at zero and has to near one within a short run.
_TRUNK = [0, 1, 2, 3, 6, 9]
_PER_PART = 2 * _LOCAL + 3 * 2 + 3 + 3 + 3


class Sight(NamedTuple):
    parts: Tensor  # (B, 24, _PER_PART)
    pose: Tensor  # (B, features)
    spins: Tensor  # (B, 24, 3): the turn of each part, in the camera's frame, that would explain the flow along it
    shift_m: Tensor  # (B, 3): likewise, the trunk's move
    R_camera_parent: Tensor  # (B, 24, 3, 3)


@full_precision
def look(
    body: BodyLayer, betas: Tensor, rotations: Tensor, pelvis: Tensor, K: Tensor, local: Tensor, flow: Tensor
) -> Sight:
    joints, parts = (values[:, 0] for values in body.joints(betas, rotations[:, None], pelvis[:, None]))
    bones, offsets, side_px = joints[:, _TIPS] - joints, joints - pelvis[:, None], flow.shape[-1]
    points = torch.stack([joints, joints + 0.5 * bones, joints + bones], 2)
    pixels = project(points.flatten(1, 2), K).unflatten(1, (24, 3))
    moves_m = sample_at(flow, pixels, side_px) * points[..., 2:] / K[:, None, :1, :1]
    shift_m = moves_m[:, _TRUNK].mean((1, 2))
    along_m = nn.functional.pad(
        0.8 * (moves_m[:, :, 2] - moves_m[:, :, 0]) + 0.4 * (moves_m[:, :, 1] - moves_m[:, :, 0]), (0, 1)
    )
    spins = torch.cross(bones, along_m, -1) / (bones.square().sum(-1, True) + 0.02)
    seen = sample_at(local, pixels[:, :, 1:], side_px).flatten(2), 30 * (moves_m - shift_m[:, None, None]).flatten(2)
    pose = 2 * rotations[..., :2], 3 * offsets, 3 * offsets @ parts[:, 0], pelvis / 3, 20 * shift_m
    return Sight(
        parts=torch.cat([*seen, 15 * spins, 4 * bones, 2 * offsets], -1),
        pose=torch.cat([values.flatten(1) for values in pose], 1),
        spins=spins,
        shift_m=nn.functional.pad(shift_m, (0, 1)),
        R_camera_parent=torch.cat([parts[:, :1] @ rotations[:, :1].mT, parts[:, PARENTS[1:]]], 1),
    )


class Guide(nn.Module):
    """One small network serves all 24 parts, since following a limb in the image is the same job for each."""

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.local = nn.Sequential(conv_unit(channels, _LOCAL, 2, 4), conv_unit(_LOCAL, _LOCAL, 2, 4))
        self.identities = nn.Parameter(0.3 * torch.randn(24, _WIDTH))
        self.part = nn.Linear(_PER_PART, _WIDTH)
        self.summary = nn.Sequential(nn.Linear(_WIDTH, _CONTEXT), nn.Flatten())
        self.mix = nn.Sequential(nn.Linear(24 * (_CONTEXT + 12) + 5, hidden), nn.LayerNorm(hidden), nn.GELU())
        self.context = nn.Linear(hidden, 24 * _CONTEXT)
        last = nn.Linear(_WIDTH, 3 + 2 + 2)
        self.turn = nn.Sequential(nn.Linear(_WIDTH + _CONTEXT, _WIDTH), nn.GELU(), last)
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)

    def read(self, sight: Sight) -> tuple[Tensor, Tensor]:
        """Each part's features, and the GRU's input."""
        parts = nn.functional.gelu(self.part(sight.parts) + self.identities)
        return parts, self.mix(torch.cat([self.summary(parts), sight.pose], 1))

    def steer(self, sight: Sight, parts: Tensor, state: Tensor) -> Tensor:
        """Changes to add to the GRU's own: 3 of the pelvis, then 6 of each joint's rotation."""
        return _as_deltas(
            sight, self.turn(torch.cat([parts, self.context(state).unflatten(1, (24, _CONTEXT))], -1)).float()
        )


@full_precision
def _as_deltas(sight: Sight, outputs: Tensor) -> Tensor:
    turns, nudges, trust = outputs.split([3, 2, 2], -1)
    trust = _TRUST_GAIN * trust
    spins = 0.1 * turns + trust[..., :1] * sight.spins
    against_parent = torch.cat([spins[:, :1], spins[:, 1:] - spins[:, PARENTS[1:]]], 1)
    x, y, z = (sight.R_camera_parent * against_parent[..., None]).sum(-2).unbind(-1)
    shift_m = trust[..., 1:].mean(1) * sight.shift_m + nn.functional.pad(0.1 * nudges.mean(1), (0, 1))
    return torch.cat([shift_m, torch.stack([0 * x, z, -y, -z, 0 * x, x], -1).flatten(1)], 1)
