"""A body's motion in the world, as keyframes."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from synth_core.keyframes import Keyframed
from synth_motions.body import Body, Poses, pose_body
from synth_motions.rotations import matrix_to_quat, quat_to_matrix, yawed


@dataclass(frozen=True, eq=False)
class Animation(Keyframed):
    """Where the pelvis is, and how each of the 24 parts is turned, at K moments. It is smooth between them."""

    t_s: np.ndarray
    """(K,), from the clip's start."""
    positions: np.ndarray
    """(K, 3): the pelvis, in metres."""
    quats: np.ndarray
    """(K, 24, 4): each part's rotation from the rest pose into the world, as x, y, z, w."""

    @staticmethod
    def from_poses(t_s: np.ndarray, poses: Poses) -> "Animation":
        """Keyframes at these poses."""
        return Animation(np.asarray(t_s, float), poses.joints[:, 0], matrix_to_quat(poses.rotations))

    def poses(self, body: Body, t_s: np.ndarray) -> Poses:
        """A body in this motion, at these moments."""
        pelvis, quats = self.keys_at(t_s)
        return pose_body(body, quat_to_matrix(quats), pelvis)

    def moved(self, shift_m: np.ndarray, heading_deg: float) -> "Animation":
        """The same motion, turned about the vertical through the origin, and then shifted."""
        rotation = Rotation.from_euler("y", heading_deg, degrees=True)
        quats = yawed(self.quats, np.radians(heading_deg))
        return replace(self, positions=self.positions @ rotation.as_matrix().T + shift_m, quats=quats)
