"""The paper's 23 numbers, and the values without wraps that the network regresses in their place.

All is in the pelvis's frame: x to the person's left, y up, z forwards. Angles are in degrees.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from synth_core.joints import JOINT_NAMES, LIMB_STARTS, MIRRORED
from synth_motions.rotations import unit

_LIMBS = [JOINT_NAMES[joint] for joint in LIMB_STARTS]
POSE_NAMES = [f"{limb}_{angle}_deg" for limb in _LIMBS for angle in ("forward", "left")]
POSE_NAMES += [f"torso_{angle}_deg" for angle in ("twist", "bend", "lean")]
CAMERA_NAMES = ["camera_azimuth_deg", "camera_elevation_deg", "camera_distance_m", "camera_roll_deg"]
POSE_OUTPUTS, CAMERA_OUTPUTS = 8 * 3 + 6, 6 + 1
_MIRRORED_LIMBS = [LIMB_STARTS.tolist().index(MIRRORED[joint]) for joint in LIMB_STARTS]
_FLIP_X = np.array([-1.0, 1, 1])
_FACING = np.diag([1.0, -1, -1])  # An upright camera on the +z axis that looks at the origin.


def _rotations(order: str, angles_deg: np.ndarray) -> np.ndarray:
    return Rotation.from_euler(order, angles_deg, degrees=True).as_matrix()


def _angles_deg(order: str, rotations: np.ndarray) -> np.ndarray:
    return Rotation.from_matrix(rotations).as_euler(order, degrees=True)


def _from_6d(values: np.ndarray) -> np.ndarray:
    """From the y and z axes. z is kept as it is: for a camera it settles the position."""
    z = unit(values[:, 3:] + [0, 0, 1e-9])
    x = unit(np.cross(values[:, :3] + [0, 1e-9, 0], z))
    return np.stack([x, np.cross(z, x), z], -1)


@dataclass(frozen=True)
class PoseAndCamera:
    limbs: np.ndarray  # (N, 8, 3) unit vectors, in the order of LIMB_STARTS
    R_pelvis_torso: np.ndarray  # (N, 3, 3)
    R_pelvis_camera: np.ndarray  # (N, 3, 3), of a camera that aims at the pelvis
    distance_m: np.ndarray  # (N,)

    @property
    def camera_position(self) -> np.ndarray:
        return -self.R_pelvis_camera[..., 2] * self.distance_m[:, None]

    def mirrored(self) -> "PoseAndCamera":
        torso, camera = (_FLIP_X[:, None] * R * _FLIP_X for R in (self.R_pelvis_torso, self.R_pelvis_camera))
        return PoseAndCamera(self.limbs[:, _MIRRORED_LIMBS] * _FLIP_X, torso, camera, self.distance_m)

    def to_numbers(self) -> np.ndarray:
        """(N, 23), named by POSE_NAMES and CAMERA_NAMES. A limb that hangs straight down has both angles at zero."""
        x, y, z = np.moveaxis(self.limbs, -1, 0)
        limbs = np.degrees(np.stack([np.arctan2(z, -y), np.arcsin(x.clip(-1, 1))], -1)).reshape(len(x), -1)
        azimuth, dip, roll = _angles_deg("YXZ", self.R_pelvis_camera @ _FACING).T
        return np.column_stack([limbs, _angles_deg("YXZ", self.R_pelvis_torso), azimuth, -dip, self.distance_m, roll])

    @staticmethod
    def from_numbers(numbers: np.ndarray) -> "PoseAndCamera":
        forward, left = np.radians(numbers[:, 0:16:2]), np.radians(numbers[:, 1:16:2])
        limbs = np.stack([np.sin(left), -np.cos(left) * np.cos(forward), np.cos(left) * np.sin(forward)], -1)
        camera = _rotations("YXZ", numbers[:, [19, 20, 22]] * [1, -1, 1]) @ _FACING
        return PoseAndCamera(limbs, _rotations("YXZ", numbers[:, 16:19]), camera, numbers[:, 21])

    def to_outputs(self, zoom: np.ndarray) -> np.ndarray:
        """The distance is given as the one at which the unzoomed camera would see the person this large."""
        axes = [R[..., axis] for R in (self.R_pelvis_torso, self.R_pelvis_camera) for axis in (1, 2)]
        return np.column_stack([self.limbs.reshape(len(self.limbs), -1), *axes, np.log(self.distance_m / zoom)])

    @staticmethod
    def from_outputs(outputs: np.ndarray, zoom: np.ndarray) -> "PoseAndCamera":
        limbs = unit(outputs[:, :24].reshape(-1, 8, 3))
        return PoseAndCamera(
            limbs, _from_6d(outputs[:, 24:30]), _from_6d(outputs[:, 30:36]), np.exp(outputs[:, 36]) * zoom
        )


def errors(true: PoseAndCamera, predicted: PoseAndCamera) -> dict[str, np.ndarray]:
    """Each (N,)."""
    difference_deg = (predicted.to_numbers() - true.to_numbers())[:, : len(POSE_NAMES)]
    return {
        "angle_deg": np.abs((difference_deg + 180) % 360 - 180).mean(1),
        "limb_deg": np.degrees(np.arccos((true.limbs * predicted.limbs).sum(-1).clip(-1, 1))).mean(1),
        "camera_m": np.linalg.norm(predicted.camera_position - true.camera_position, axis=1),
    }
