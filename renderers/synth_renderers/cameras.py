"""Cameras over time. They follow OpenCV: x right, y down, z forward, and pixel centres on whole numbers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial.transform import Rotation, RotationSpline

from synth_core.clip import Clip
from synth_motions.rotations import unit

FASTEST_CAMERA = 8.0  # Rooms are laid out for every speed up to this, so that the speed changes nothing else.


@dataclass(frozen=True)
class Wave:
    """start + rate s + the sum of A sin(omega s + phase), in the camera's own time s."""

    start: float = 0.0
    rate: float = 0.0
    swings: tuple[tuple[float, float, float], ...] = ()

    def __call__(self, s: np.ndarray) -> np.ndarray:
        return self.start + self.rate * s + sum(size * np.sin(omega * s + phase) for size, omega, phase in self.swings)

    def plus(self, *swings: tuple[float, float, float]) -> "Wave":
        return replace(self, swings=self.swings + swings)


class CameraPath(Protocol):
    def pose(self, t_s: np.ndarray, own_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """R_world_camera (N, 3, 3) and position (N, 3). Tracking goes by `t_s`, the camera's own motion by `own_s`."""


@dataclass(frozen=True)
class Rig:
    """A camera that stands off from a target and looks at it. Angles are in radians."""

    target: Callable[[np.ndarray], np.ndarray]
    azimuth: Wave
    distance_m: Wave  # along the floor
    height_m: Wave

    def pose(self, t_s: np.ndarray, own_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        target, azimuth, distance_m = self.target(t_s), self.azimuth(own_s), self.distance_m(own_s)
        offset = np.stack(
            [distance_m * np.sin(azimuth), self.height_m(own_s) - target[:, 1], distance_m * np.cos(azimuth)], 1
        )
        forward = unit(-offset)
        right = np.stack([np.cos(azimuth), 0 * azimuth, -np.sin(azimuth)], 1)
        return np.stack([right, np.cross(forward, right), forward], 2), target + offset


@dataclass(frozen=True)
class RecordedPath:
    rotations: RotationSpline
    positions: CubicSpline

    def pose(self, t_s: np.ndarray, own_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own_s = own_s.clip(0, self.positions.x[-1])
        return self.rotations(own_s).as_matrix(), self.positions(own_s)


@dataclass(frozen=True)
class Views:
    """A camera at N moments."""

    width: int
    height: int
    K: np.ndarray  # (N, 3, 3)
    T_camera_world: np.ndarray  # (N, 4, 4)
    bend: float = 0.0  # A pinhole pixel at radius r from the centre is seen at r (1 + bend r^2).

    @property
    def positions(self) -> np.ndarray:
        return -np.einsum("nji,nj->ni", self.T_camera_world[:, :3, :3], self.T_camera_world[:, :3, 3])

    @property
    def projections(self) -> np.ndarray:
        return self.K @ self.T_camera_world[:, :3]

    def __getitem__(self, moments: slice | np.ndarray) -> "Views":
        return replace(self, K=self.K[moments], T_camera_world=self.T_camera_world[moments])

    def to_camera(self, points: np.ndarray) -> np.ndarray:
        """World points (N, P, 3), or (P, 3) for all moments."""
        return points @ self.T_camera_world[:, :3, :3].swapaxes(1, 2) + self.T_camera_world[:, None, :3, 3]

    def to_pixels(self, camera_points: np.ndarray) -> np.ndarray:
        """Where points are seen. One that is out of view, or behind the camera, lands outside the image."""
        depth = camera_points[..., 2:].clip(1e-9)
        offsets = camera_points[..., :2] / depth * self.K[:, :1, :1]
        # Past this stretch a barrel lens's polynomial folds back into the image.
        stretch = (self.bend * (offsets**2).sum(-1, keepdims=True)).clip(-1 / 3)
        return (offsets * (1 + stretch) + self.K[:, None, :2, 2]).clip(-1e9, 1e9)

    def in_image(self, camera_points: np.ndarray) -> np.ndarray:
        pixels = self.to_pixels(camera_points)
        inside = ((pixels > -0.5) & (pixels < np.array([self.width, self.height]) - 0.5)).all(-1)
        return inside & (camera_points[..., 2] > 0)

    def opencv_distortion(self) -> np.ndarray:
        """(N, 5): k1, k2, p1, p2, k3."""
        return np.outer(self.bend * self.K[:, 0, 0] ** 2, [1, 0, 0, 0, 0])


def views_of_clip(clip: Clip) -> Views:
    bend = float(clip.distortion[0, 0] / clip.K[0, 0, 0] ** 2)
    return Views(clip.width, clip.height, clip.K.astype(float), clip.T_camera_world.astype(float), bend)


@dataclass(frozen=True)
class Camera:
    width: int
    height: int
    path: CameraPath
    speed: float
    log_focal_px: Wave
    turns: tuple[Wave, Wave, Wave] = (Wave(), Wave(), Wave())  # pan, tilt and roll, on top of the path
    shifts_m: tuple[Wave, Wave, Wave] = (Wave(), Wave(), Wave())  # likewise, in the world
    bend: float = 0.0

    @property
    def corner_stretch(self) -> float:
        return self.bend * (self.width**2 + self.height**2) / 4

    def views(self, t_s: np.ndarray, own_s: np.ndarray | None = None) -> Views:
        own_s = t_s * self.speed if own_s is None else own_s
        R_world_camera, position = self.path.pose(t_s, own_s)
        R_world_camera = (
            R_world_camera @ Rotation.from_euler("YXZ", np.stack([w(own_s) for w in self.turns], 1)).as_matrix()
        )
        position = position + np.stack([wave(own_s) for wave in self.shifts_m], 1)
        T_camera_world = np.tile(np.eye(4), (len(t_s), 1, 1))
        T_camera_world[:, :3, :3] = R_world_camera.swapaxes(1, 2)
        T_camera_world[:, :3, 3] = -np.einsum("nji,nj->ni", R_world_camera, position)
        K = np.tile([[1.0, 0, (self.width - 1) / 2], [0, 1, (self.height - 1) / 2], [0, 0, 1]], (len(t_s), 1, 1))
        K[:, 0, 0] = K[:, 1, 1] = np.exp(self.log_focal_px(own_s))
        return Views(self.width, self.height, K, T_camera_world, self.bend)

    def reach(self, clip_s: float) -> np.ndarray:
        """(P, 3): where the camera gets to at any speed. The first point is where it starts."""
        own_s = np.linspace(0, FASTEST_CAMERA * clip_s, min(4000, 2 + int(20 * FASTEST_CAMERA * clip_s)))
        moments = np.linspace(0, clip_s, min(40, 3 + int(2 * clip_s)))
        return self.path.pose(np.repeat(moments, len(own_s)), np.tile(own_s, len(moments)))[1]

    def pinhole(self) -> "Camera":
        """A camera with no distortion whose image holds all that this one sees."""
        if self.bend == 0:
            return self
        growth = 1 + 2 * max(0.0, -self.corner_stretch)
        return replace(self, width=int(self.width * growth) + 2, height=int(self.height * growth) + 2, bend=0.0)
