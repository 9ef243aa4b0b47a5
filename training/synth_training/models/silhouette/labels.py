"""The paper's 23 numbers, and the values without wraps that the network regresses in their place.

All is in the pelvis's frame: x to the person's left, y up, z forwards. Angles are in degrees.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from synth_core.backend import Buffer, to_numpy
from synth_core.joints import JOINT, JOINT_NAMES, LIMB_STARTS, MIRRORED, limb_vectors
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
    """What the model estimates, for N frames."""

    limbs: np.ndarray  # (N, 8, 3) unit vectors, in the order of LIMB_STARTS
    R_pelvis_torso: np.ndarray  # (N, 3, 3)
    R_pelvis_camera: np.ndarray  # (N, 3, 3), of a camera that aims at the pelvis
    distance_m: np.ndarray  # (N,)

    @staticmethod
    def of_body(joints: np.ndarray, R_camera_part: np.ndarray, R_camera_virtual: np.ndarray) -> "PoseAndCamera":
        """From joints (N, 24, 3) and rotations (N, 24, 3, 3). The virtual camera is the one that aims at the pelvis."""
        R_camera_pelvis = R_camera_part[:, 0]
        return PoseAndCamera(
            limbs=unit(limb_vectors(joints) @ R_camera_pelvis),
            R_pelvis_torso=R_camera_pelvis.mT @ R_camera_part[:, JOINT["spine3"]],
            R_pelvis_camera=R_camera_pelvis.mT @ R_camera_virtual,
            distance_m=np.linalg.norm(joints[:, 0], axis=1),
        )

    @property
    def camera_position(self) -> np.ndarray:
        """(N, 3), in metres."""
        return -self.R_pelvis_camera[..., 2] * self.distance_m[:, None]

    def mirrored(self) -> "PoseAndCamera":
        """With left and right swapped."""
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
        """The inverse of `to_numbers`."""
        limb_angles_deg, torso_deg, camera_numbers = np.split(numbers, [2 * len(_LIMBS), len(POSE_NAMES)], axis=1)
        azimuth_deg, elevation_deg, distance_m, roll_deg = camera_numbers.T
        forward, left = np.radians(limb_angles_deg[:, ::2]), np.radians(limb_angles_deg[:, 1::2])
        limbs = np.stack([np.sin(left), -np.cos(left) * np.cos(forward), np.cos(left) * np.sin(forward)], -1)
        camera = _rotations("YXZ", np.column_stack([azimuth_deg, -elevation_deg, roll_deg])) @ _FACING
        return PoseAndCamera(limbs, _rotations("YXZ", torso_deg), camera, distance_m)

    def to_outputs(self, zoom: np.ndarray) -> np.ndarray:
        """The values to regress. The distance is the one at which the unzoomed camera sees the person this large."""
        axes = [R[..., axis] for R in (self.R_pelvis_torso, self.R_pelvis_camera) for axis in (1, 2)]
        return np.column_stack([self.limbs.reshape(len(self.limbs), -1), *axes, np.log(self.distance_m / zoom)])

    @staticmethod
    def from_outputs(outputs: Buffer, zoom: Buffer) -> "PoseAndCamera":
        """The inverse of `to_outputs`, for outputs of any shape that `zoom` matches. Takes arrays or tensors."""
        zoom = to_numpy(zoom).ravel()
        outputs = to_numpy(outputs).reshape(len(zoom), -1).astype(float)
        limbs, torso, camera, log_distance = np.split(outputs, [3 * len(_LIMBS), POSE_OUTPUTS, -1], axis=1)
        limbs = unit(limbs.reshape(-1, len(_LIMBS), 3))
        return PoseAndCamera(limbs, _from_6d(torso), _from_6d(camera), np.exp(log_distance[:, 0]) * zoom)


def errors(true: PoseAndCamera, predicted: PoseAndCamera) -> dict[str, np.ndarray]:
    """The mean error of the 19 angles and of the limbs' directions, and that of the camera's position; each (N,)."""
    difference_deg = (predicted.to_numbers() - true.to_numbers())[:, : len(POSE_NAMES)]
    return {
        "angle_deg": np.abs((difference_deg + 180) % 360 - 180).mean(1),
        "limb_deg": np.degrees(np.arccos((true.limbs * predicted.limbs).sum(-1).clip(-1, 1))).mean(1),
        "camera_m": np.linalg.norm(predicted.camera_position - true.camera_position, axis=1),
    }
