"""A camera's lens, from the config."""

import math

import numpy as np

from synth.camera_config import CameraConfig, OtherCamera
from synth_core.projection import Lens


def calibrated_lens(camera: CameraConfig | OtherCamera) -> Lens | None:
    """The lens of a camera that has intrinsics."""
    if camera.intrinsics is None:
        return None
    return Lens.from_intrinsics(camera.intrinsics, camera.distortion_coeffs or (), camera.model == "equidistant")


def simple_lens(width: int, height: int, fov_deg: float, corner_stretch: float) -> Lens:
    """A centred lens, whose k1 stretches the image's corner by this share."""
    K = Lens.from_fov(width, height, fov_deg).K
    corner_radius2 = (width**2 + height**2) / 4 / K[0, 0] ** 2
    return Lens(K, np.array([corner_stretch / corner_radius2, 0, 0, 0, 0]))


def half_view_rad(lens: Lens, width: int, height: int, blank_columns: int = 0, zoom: float = 1.0) -> float:
    """The angle from the axis to the image's nearest edge. What a barrel lens squeezes in there is not counted."""
    (fx, _, cx), (_, fy, cy), _ = lens.K
    left, right, top, bottom = blank_columns + 0.5, width - blank_columns - 1.5, 0.5, height - 1.5
    edges = np.array([[left, cy], [right, cy], [cx, top], [cx, bottom]])
    through_pinhole = np.linalg.norm((edges - [cx, cy]) / [fx, fy], axis=1)
    through_lens = np.linalg.norm(lens.to_rays(edges)[:, :2], axis=1)
    return math.atan(min(through_pinhole.min(), through_lens.min()) / zoom)
