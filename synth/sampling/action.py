"""The space that a person takes up during a clip."""

import math
from dataclasses import dataclass

import numpy as np

from synth_core.joints import JOINT
from synth_renderers.scene import Person

_TRACE_HZ = 20
# How far the flesh reaches past each joint.
_FLESH_M = np.array([{"head": 0.2, "neck": 0.15}.get(name, 0.14 if "_" in name else 0.22) for name in JOINT])
_FLESH_DIRECTIONS = np.vstack([np.eye(3), -np.eye(3)])


@dataclass(frozen=True)
class Action:
    """A person's joints at a few even moments."""

    t_s: np.ndarray
    joints: np.ndarray  # (N, 24, 3)
    facing_deg: float  # the mean direction of their front, about the vertical from +z

    @staticmethod
    def trace(person: Person, clip_s: float) -> "Action":
        """Follow a person through a clip."""
        t_s = np.linspace(0, clip_s, 3 + math.ceil(_TRACE_HZ * clip_s))
        poses = person.poses(t_s)
        # From the pelvis's left, which stays level when they bend or lie on their back.
        left_x, _, left_z = poses.rotations[:, 0, :, 0].mean(0)
        return Action(t_s, poses.joints, math.degrees(math.atan2(-left_z, left_x)))

    @property
    def pelvis(self) -> np.ndarray:
        """Their path (N, 3)."""
        return self.joints[:, 0]

    def radius_m(self, centres: np.ndarray) -> float:
        """The radius of a sphere that holds them, as it moves along `centres` (N, 3)."""
        return float((np.linalg.norm(self.joints - centres[:, None], axis=2) + _FLESH_M).max())

    def gap_to_path_m(self, positions: np.ndarray) -> float:
        """How near their flesh comes to a point that moves along `positions` (N, 3)."""
        return float((np.linalg.norm(self.joints - positions[:, None], axis=2) - _FLESH_M).min())

    def gap_to_person_m(self, other: "Action") -> float:
        """How near their flesh comes to another person's."""
        distances_m = np.linalg.norm(self.joints[:, :, None] - other.joints[:, None], axis=3)
        return float((distances_m - _FLESH_M[:, None] - _FLESH_M).min())

    def hull(self, moment: int) -> np.ndarray:
        """Points (P, 3) that surround them at one of the moments."""
        return (self.joints[moment][:, None] + _FLESH_M[:, None, None] * _FLESH_DIRECTIONS).reshape(-1, 3)
