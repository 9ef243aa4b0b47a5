"""Between a camera's frame and its pixels. Cameras follow OpenCV: x right, y down, z forward."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from synth_core.backend import Buffer

_NEAREST_M = 0.05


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
    """A camera's intrinsics K (3, 3), and OpenCV's distortion coefficients."""

    K: np.ndarray
    distortion: np.ndarray

    @property
    def is_pinhole(self) -> bool:
        """Whether it has no distortion."""
        return not self.distortion.any()

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Where points (..., 3) of the camera's frame are seen."""
        pixels = cv2.projectPoints(points.reshape(-1, 3).astype(float), np.zeros(3), np.zeros(3), *self)[0]
        return pixels.reshape(*points.shape[:-1], 2)

    def to_rays(self, pixels: np.ndarray) -> np.ndarray:
        """The rays (..., 3) through pixels (..., 2), with z = 1."""
        if not self.is_pinhole and pixels.size:
            on_plane = cv2.undistortPoints(pixels.reshape(-1, 1, 2).astype(float), *self).reshape(pixels.shape)
        else:
            on_plane = normalised(pixels, self.K)
        return np.concatenate([on_plane, np.ones_like(on_plane[..., :1])], axis=-1)

    def source_pixels(
        self, pinhole_K: np.ndarray, side_px: int, R_camera_pinhole: np.ndarray | None = None
    ) -> np.ndarray:
        """(S, S, 2) float32: where this lens sees each pixel of a square pinhole camera that stands in its place."""
        R_pinhole_camera = None if R_camera_pinhole is None else R_camera_pinhole.T
        return cv2.initUndistortRectifyMap(*self, R_pinhole_camera, pinhole_K, (side_px, side_px), cv2.CV_32FC2)[0]
