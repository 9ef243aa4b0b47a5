"""Between a camera's frame and its pixels. Cameras follow OpenCV: x right, y down, z forward."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from synth_core.backend import Buffer

WIDEST_ANGLE_RAD = math.radians(87)  # Depth is z, so no ray can be at a right angle to the axis.
_NEAREST_M = 0.05
_NO_DISTORTION = np.zeros(5)
_TABLE_STEPS, _TANGENTIAL_ROUNDS = 8192, 6


def project(points: Buffer, K: Buffer) -> Buffer:
    """Points (..., P, 3) through a pinhole K (..., 3, 3), to pixels (..., P, 2). Takes arrays or tensors."""
    return (points @ K.swapaxes(-1, -2))[..., :2] / points[..., 2:].clip(_NEAREST_M)


def normalised(pixels: Buffer, K: Buffer) -> Buffer:
    """Pinhole pixels (..., P, 2) to x / z and y / z of their rays. Takes arrays or tensors."""
    return (pixels - K[..., None, :2, 2]) / K[..., None, [0, 1], [0, 1]]


def centred_intrinsics(width: int, height: int, fov_deg: float) -> np.ndarray:
    """K of a centred pinhole, whose field of view spans the image's longer side."""
    focal_px = max(width, height) / 2 / math.tan(math.radians(fov_deg) / 2)
    return np.array([[focal_px, 0, (width - 1) / 2], [0, focal_px, (height - 1) / 2], [0, 0, 1]])


class Lens(NamedTuple):
    """A camera's intrinsics, with one of OpenCV's two models of distortion.

    Either polynomial folds back on itself far from the axis. Past `widest_ray`, a lens here goes on in a straight line,
    so that what is out of view never lands inside the image.
    """

    K: np.ndarray
    """(3, 3), in pixels."""
    distortion: np.ndarray = _NO_DISTORTION
    """k1, k2, p1, p2 and perhaps k3; or for a fisheye, k1 to k4."""
    fisheye: bool = False
    """Whether it is OpenCV's equidistant model, and not its radial-tangential one."""

    @staticmethod
    def from_fov(width: int, height: int, fov_deg: float) -> "Lens":
        """A centred pinhole, whose field of view spans the image's longer side."""
        return Lens(centred_intrinsics(width, height, fov_deg))

    @staticmethod
    def from_intrinsics(intrinsics: Sequence[float], distortion: Sequence[float] = (), fisheye: bool = False) -> "Lens":
        """A lens from `[fx, fy, cx, cy]` and OpenCV's coefficients."""
        fx, fy, cx, cy = intrinsics
        coefficients = np.pad(np.array(distortion, float), (0, 5 - len(distortion)))
        return Lens(np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]], float), coefficients, fisheye)

    @property
    def is_pinhole(self) -> bool:
        """Whether it has no distortion."""
        return not (self.fisheye or np.any(self.distortion))

    @property
    def radial(self) -> tuple[float, ...]:
        """k1 to k4."""
        values = (*map(float, self.distortion), 0.0)
        return values[:4] if self.fisheye else (values[0], values[1], values[4], 0.0)

    @property
    def tangential(self) -> tuple[float, float]:
        """p1 and p2."""
        return (0.0, 0.0) if self.fisheye else (float(self.distortion[2]), float(self.distortion[3]))

    @property
    def widest_ray(self) -> float:
        """The tangent of the widest angle from the axis that the model holds for."""
        return _widest_ray(self.radial, self.fisheye)

    def distorted(self, on_plane: np.ndarray) -> np.ndarray:
        """Rays (..., 2), as x / z and y / z, bent by the lens."""
        if self.is_pinhole:
            return on_plane
        x, y = on_plane[..., 0], on_plane[..., 1]
        radius = np.hypot(x, y).clip(1e-12)
        held_radius = radius.clip(max=self.widest_ray)
        held = held_radius / radius
        angle = np.arctan(held_radius) if self.fisheye else held_radius
        scale = angle / held_radius * np.polynomial.polynomial.polyval(angle**2, (1, *self.radial))
        p1, p2 = self.tangential
        shift_x = 2 * p1 * x * y + p2 * (radius**2 + 2 * x * x)
        shift_y = 2 * p2 * x * y + p1 * (radius**2 + 2 * y * y)
        return np.stack([x * scale + held * shift_x, y * scale + held * shift_y], axis=-1)

    def _undistorted(self, bent: np.ndarray) -> np.ndarray:
        """The radial part is inverted through a table, and the small tangential part by iterating."""
        radii = np.tan(np.linspace(0, math.atan(self.widest_ray), _TABLE_STEPS))
        radii = np.append(radii, 1e3 * radii[-1])
        radial_only = self if self.fisheye else self._replace(distortion=np.r_[self.radial[:2], 0, 0, self.radial[2]])
        bent_radii = radial_only.distorted(np.stack([radii, 0 * radii], axis=-1))[:, 0]
        target = bent
        for _ in range(_TANGENTIAL_ROUNDS if any(self.tangential) else 1):
            radius = np.hypot(target[..., :1], target[..., 1:]).clip(1e-12)
            on_plane = target * np.interp(radius, bent_radii, radii) / radius
            if any(self.tangential):
                target = target + bent - self.distorted(on_plane)
        return on_plane

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Where points (..., 3) of the camera's frame are seen. One behind the camera lands far outside the image."""
        on_plane = points[..., :2] / points[..., 2:].clip(1e-9)
        return (self.distorted(on_plane) * self.K.diagonal()[:2] + self.K[:2, 2]).clip(-1e9, 1e9)

    def to_rays(self, pixels: np.ndarray) -> np.ndarray:
        """The rays (..., 3) through pixels (..., 2), with z = 1."""
        on_plane = (pixels - self.K[:2, 2]) / self.K.diagonal()[:2]
        on_plane = on_plane if self.is_pinhole else self._undistorted(on_plane)
        return np.concatenate([on_plane, np.ones_like(on_plane[..., :1])], axis=-1)

    def reaches(self, points: np.ndarray) -> np.ndarray:
        """Whether each point (..., 3) of the camera's frame is in front of the lens, and within `widest_ray`."""
        return np.hypot(points[..., 0], points[..., 1]) < self.widest_ray * points[..., 2]

    def source_pixels(
        self, pinhole_K: np.ndarray, side_px: int, R_camera_pinhole: np.ndarray | None = None
    ) -> np.ndarray:
        """(S, S, 2) float32: where this lens sees each pixel of a square pinhole camera that stands in its place."""
        R_pinhole_camera = np.eye(3) if R_camera_pinhole is None else R_camera_pinhole.T
        placement = R_pinhole_camera, pinhole_K, (side_px, side_px)
        if self.fisheye:
            maps = cv2.fisheye.initUndistortRectifyMap(self.K, np.array(self.radial), *placement, cv2.CV_32FC1)
            return np.dstack(maps)
        return cv2.initUndistortRectifyMap(self.K, self.distortion, *placement, cv2.CV_32FC2)[0]


@functools.lru_cache(maxsize=64)
def _widest_ray(radial: tuple[float, ...], fisheye: bool) -> float:
    # The slope of r (1 + k1 r^2 + k2 r^4 + ...), as a polynomial in r^2.
    slope = np.polynomial.Polynomial([1, *((2 * power + 1) * k for power, k in enumerate(radial, 1))]).trim()
    folds = [math.sqrt(root.real) for root in slope.roots().astype(complex) if root.imag == 0 and root.real > 0]
    fold = min(folds, default=math.inf)
    return math.tan(min(fold if fisheye else math.atan(fold), WIDEST_ANGLE_RAD))


def pixel_grid(width: int, height: int) -> np.ndarray:
    """(H, W, 2): x and y of each pixel's centre."""
    return np.stack(np.meshgrid(np.arange(width, dtype=float), np.arange(height, dtype=float)), axis=-1)
