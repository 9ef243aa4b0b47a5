"""The path of a camera or a rigid object, as keyframes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from synth_core.errors import SynthError
from synth_core.keyframes import Keyframed
from synth_motions.rotations import matrix_to_quat, quat_to_matrix, unit


def rigid_transforms(rotations: np.ndarray, translations: np.ndarray) -> np.ndarray:
    """Matrices (..., 4, 4), from rotations (..., 3, 3) and translations (..., 3)."""
    transforms = np.zeros((*rotations.shape[:-2], 4, 4))
    transforms[..., :3, :3], transforms[..., :3, 3], transforms[..., 3, 3] = rotations, translations, 1
    return transforms


def about_vertical(angle_deg: float) -> np.ndarray:
    """The rigid transform (4, 4) that rotates about the vertical through the origin."""
    return rigid_transforms(Rotation.from_euler("y", angle_deg, degrees=True).as_matrix(), np.zeros(3))


def inverted(transforms: np.ndarray) -> np.ndarray:
    """The inverses of rigid transforms (..., 4, 4)."""
    rotations = transforms[..., :3, :3].mT
    return rigid_transforms(rotations, -(rotations @ transforms[..., :3, 3:])[..., 0])


def look_at(positions: Any, targets: Any) -> np.ndarray:
    """The poses in the world (N, 4, 4) of upright cameras at `positions` (N, 3) that look at `targets`.

    Either may be one point.
    """
    positions, targets = np.broadcast_arrays(*(np.atleast_2d(np.asarray(p, float)) for p in (positions, targets)))
    forward = unit(targets - positions)
    right = unit(np.cross(forward, [0, 1, 0]) + [1e-12, 0, 0])  # The nudge settles a look straight down.
    return rigid_transforms(np.stack([right, np.cross(forward, right), forward], axis=-1), positions)


@dataclass(frozen=True, eq=False)
class Trajectory(Keyframed):
    """A pose in the world at K moments. It is smooth between them, and with one it stands still."""

    t_s: np.ndarray
    """(K,), from the clip's start."""
    positions: np.ndarray
    """(K, 3), in metres."""
    quats: np.ndarray
    """(K, 4): the rotation into the world, as x, y, z, w."""

    @staticmethod
    def from_matrices(T_world_local: Any, t_s: Any = (0.0,)) -> "Trajectory":
        """Keyframes at poses (K, 4, 4), such as `look_at` gives."""
        poses, t_s = np.asarray(T_world_local, float), np.asarray(t_s, float)
        poses = poses[None] if poses.ndim == 2 else poses
        if poses.shape != (len(t_s), 4, 4) or not np.isfinite(poses).all():
            raise SynthError(f"{len(t_s)} times need finite poses of shape ({len(t_s)}, 4, 4), and have {poses.shape}.")
        rotations = poses[:, :3, :3]
        if not np.allclose(rotations @ rotations.mT, np.eye(3), atol=1e-3) or (np.linalg.det(rotations) < 0).any():
            raise SynthError("The upper left 3x3 of a pose must be a rotation, with no scale and no mirroring.")
        return Trajectory(t_s, poses[:, :3, 3], matrix_to_quat(rotations))

    def matrices(self, t_s: np.ndarray) -> np.ndarray:
        """The poses in the world (N, 4, 4) at these moments."""
        positions, quats = self.keys_at(t_s)
        return rigid_transforms(quat_to_matrix(quats), positions)
