"""Cameras over time. They follow OpenCV: x right, y down, z forward, and pixel centres on whole numbers."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from synth_core.keyframes import Curve
from synth_core.projection import Lens
from synth_renderers.trajectory import Trajectory, inverted


@dataclass(frozen=True)
class Views:
    """A camera at N moments."""

    width: int
    height: int
    lens: Lens
    zoom: np.ndarray  # (N,): scales the focal length, while the distortion stays the same in pixels
    T_camera_world: np.ndarray  # (N, 4, 4)

    def __getitem__(self, moments: slice | np.ndarray) -> "Views":
        return replace(self, zoom=self.zoom[moments], T_camera_world=self.T_camera_world[moments])

    @property
    def K(self) -> np.ndarray:
        """The intrinsics (N, 3, 3)."""
        K = np.tile(self.lens.K, (len(self.zoom), 1, 1))
        K[:, :2, :2] *= self.zoom[:, None, None]
        return K

    @property
    def distortion(self) -> np.ndarray:
        """OpenCV's coefficients (N, 5) that go with `K`."""
        if self.lens.fisheye:
            return np.tile([*self.lens.radial, 0], (len(self.zoom), 1))
        k1, k2, k3, _ = self.lens.radial
        return np.array([k1, k2, *self.lens.tangential, k3]) * self.zoom[:, None] ** np.array([2, 4, 1, 1, 6])

    @property
    def positions(self) -> np.ndarray:
        """Where the camera is (N, 3)."""
        return inverted(self.T_camera_world)[:, :3, 3]

    @property
    def projections(self) -> np.ndarray:
        """(N, 3, 4): from the world to the homogeneous pixels of a pinhole, before any distortion."""
        return self.K @ self.T_camera_world[:, :3]

    def to_camera(self, points: np.ndarray) -> np.ndarray:
        """World points (N, P, 3), or (P, 3) for all moments, in the camera's frame."""
        return points @ self.T_camera_world[:, :3, :3].mT + self.T_camera_world[:, None, :3, 3]

    def _zoomed(self, camera_points: np.ndarray) -> np.ndarray:
        return camera_points * np.column_stack([self.zoom, self.zoom, np.ones_like(self.zoom)])[:, None]

    def to_pixels(self, camera_points: np.ndarray) -> np.ndarray:
        """Where points (N, P, 3) of the camera's frame are seen."""
        return self.lens.to_pixels(self._zoomed(camera_points))

    def reaches(self, camera_points: np.ndarray) -> np.ndarray:
        """Whether each point (N, P, 3) of the camera's frame is within the lens's widest angle."""
        return self.lens.reaches(self._zoomed(camera_points))

    def in_image(self, camera_points: np.ndarray, pixels: np.ndarray | None = None) -> np.ndarray:
        """Whether each point (N, P, 3) of the camera's frame is in view. Give their `pixels`, if those are known."""
        pixels = self.to_pixels(camera_points) if pixels is None else pixels
        inside = ((pixels > -0.5) & (pixels < np.array([self.width, self.height]) - 0.5)).all(-1)
        return inside & self.reaches(camera_points)


@dataclass(frozen=True, eq=False)
class Camera:
    """One event camera, which also takes gray frames."""

    width: int
    height: int
    lens: Lens
    trajectory: Trajectory
    sensor: str | dict[str, Any] = "davis346"
    """A preset's name, or the config's `sensor` keys, perhaps with the `seed` of its noise."""
    zoom: np.ndarray | None = None
    """(K,): what scales the focal length at each of the trajectory's moments."""
    exposure_s: float = 0.0
    """Of the gray frames, centred on their times."""
    aperture: float = 1.0
    """The width of a pixel's sensitive area, in pixels."""
    blank_columns: int = 0
    """On each side, with no events and black gray values."""
    mask_damage: dict[str, Any] = field(default_factory=dict)
    """The config's `mask` keys, and their `seed`."""
    blur_px: float = 0.0
    """The standard deviation of the lens's blur where it is in focus."""
    pupil_mm: float = 0.0
    """The lens's focal length over its f-number. With 0, all is in focus."""
    focus_m: float = 3.0
    """The distance that is in focus."""
    vignetting: float = 0.0
    """The share of light that is lost in the farthest corner."""
    gray_noise: bool = False
    """Whether the gray frames have photon and read noise, by the scene's lux."""

    def views(self, t_s: np.ndarray) -> Views:
        """The camera at these moments."""
        zoom = np.ones(len(t_s)) if self.zoom is None else Curve(self.trajectory.t_s, self.zoom)(t_s)
        return Views(self.width, self.height, self.lens, zoom, inverted(self.trajectory.matrices(t_s)))
