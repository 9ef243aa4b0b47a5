"""The network that lifts a person's joints, as a view shows them, to SMPL's pose and shape."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from synth_motions.body import SHAPE_COMPONENTS
from synth_training.keypoints.points import JOINTS
from synth_training.layers.body import from_6d

_WIDTH, _BLOCKS = 256, 3
_DEPTH_SCALE_M = 0.25
# The parts of a person who stands upright and faces the camera. Outputs of zero give this.
_FACING = (1.0, -1.0, -1.0)


class SeenJoints(NamedTuple):
    """B people, each in their own view."""

    on_plane: Tensor  # (B, 24, 2): x / z and y / z
    spreads: Tensor  # (B, 24): about how far off each may be, on that plane
    depths_m: Tensor  # (B, 24): behind the pelvis


def size_of(points: Tensor) -> Tensor:
    """(B, 1): the root mean square distance of points (B, J, 2) from their middle."""
    return points.var(1, correction=0).sum(1, keepdim=True).sqrt().clamp(min=1e-4)


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, _WIDTH), nn.GELU(), nn.Linear(_WIDTH, _WIDTH)
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + self.branch(features)


class Lift(nn.Module):
    """A residual MLP. It gives each part's rotation against the view, which is simpler than against its parent."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4 * JOINTS + 1, _WIDTH), *(_Block() for _ in range(_BLOCKS)))
        self.head = nn.Linear(_WIDTH, 6 * JOINTS + SHAPE_COMPONENTS)
        nn.init.zeros_(self.head.weight)

    def forward(self, seen: SeenJoints) -> tuple[Tensor, Tensor]:
        """R_view_part (B, 24, 3, 3), and betas (B, 10)."""
        size = size_of(seen.on_plane)
        about_pelvis = (seen.on_plane - seen.on_plane[:, :1]).flatten(1) / size
        doubts = (seen.spreads / size).clamp(0.01, 1).sqrt()
        # The size is an angle, and tells how strong the perspective is.
        inputs = torch.cat([about_pelvis, doubts, seen.depths_m / _DEPTH_SCALE_M, size.clamp(max=1)], 1)
        outputs = self.head(self.layers(inputs)).float()
        with torch.autocast(outputs.device.type, enabled=False):
            rotations = outputs.new_tensor(_FACING)[:, None] * from_6d(outputs[:, : 6 * JOINTS])
        return rotations, outputs[:, 6 * JOINTS :]
