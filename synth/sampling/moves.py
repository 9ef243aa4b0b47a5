"""A camera's motion as formulas of two clocks: the clip's, and its own, which `camera.speed` scales."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np
from scipy.spatial.transform import Rotation

from synth_renderers.trajectory import look_at


class Swing(NamedTuple):
    """size * sin(rad_per_s * s + phase)."""

    size: float
    rad_per_s: float
    phase: float


@dataclass(frozen=True)
class Wave:
    """A value that starts somewhere, changes at a steady rate, and swings, in the camera's own time."""

    start: float = 0.0
    rate: float = 0.0
    swings: tuple[Swing, ...] = ()

    def __call__(self, own_s: np.ndarray) -> np.ndarray:
        """Its value at these times."""
        swung = sum(swing.size * np.sin(swing.rad_per_s * own_s + swing.phase) for swing in self.swings)
        return self.start + self.rate * own_s + swung

    def plus(self, *swings: Swing) -> "Wave":
        """The same wave with more swings."""
        return replace(self, swings=self.swings + swings)


class CameraPath(Protocol):
    """Where a camera is, before any pan or shake."""

    def poses(self, t_s: np.ndarray, own_s: np.ndarray, /) -> np.ndarray:
        """T_world_camera (N, 4, 4). Tracking goes by `t_s`, and the camera's own motion by `own_s`."""


@dataclass(frozen=True)
class StandOff:
    """A camera that stands off from a target, and looks at it."""

    target: Callable[[np.ndarray], np.ndarray]
    azimuth_rad: Wave
    distance_m: Wave  # along the floor
    height_m: Wave

    def poses(self, t_s: np.ndarray, own_s: np.ndarray) -> np.ndarray:
        """T_world_camera (N, 4, 4)."""
        target, azimuth_rad, distance_m = self.target(t_s), self.azimuth_rad(own_s), self.distance_m(own_s)
        x = target[:, 0] + distance_m * np.sin(azimuth_rad)
        z = target[:, 2] + distance_m * np.cos(azimuth_rad)
        return look_at(np.column_stack([x, self.height_m(own_s), z]), target)


@dataclass(frozen=True)
class FixedPath:
    """A path that goes by the clip's clock alone."""

    poses_at: Callable[[np.ndarray], np.ndarray]

    def poses(self, t_s: np.ndarray, own_s: np.ndarray) -> np.ndarray:
        """T_world_camera (N, 4, 4)."""
        return self.poses_at(t_s)


@dataclass(frozen=True)
class Move:
    """A path, with pan, tilt, roll, shake and zoom on top of it."""

    path: CameraPath
    speed: float = 1.0
    pan_rad: Wave = Wave()
    tilt_rad: Wave = Wave()
    roll_rad: Wave = Wave()
    shifts_m: tuple[Wave, ...] = (Wave(),) * 3  # along the world's axes
    log_zoom: Wave | None = None

    def poses(self, t_s: np.ndarray, own_s: np.ndarray | None = None) -> np.ndarray:
        """T_world_camera (N, 4, 4), at the move's own speed unless `own_s` is given."""
        own_s = t_s * self.speed if own_s is None else own_s
        angles_rad = np.column_stack([wave(own_s) for wave in (self.pan_rad, self.tilt_rad, self.roll_rad)])
        poses = self.path.poses(t_s, own_s)
        poses[:, :3, :3] = poses[:, :3, :3] @ Rotation.from_euler("YXZ", angles_rad).as_matrix()
        poses[:, :3, 3] += np.column_stack([wave(own_s) for wave in self.shifts_m])
        return poses
