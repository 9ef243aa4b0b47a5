"""Warping masks to the camera that four numbers can describe: it aims at the waist, and its focal length is known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from synth_core.projection import Lens
from synth_motions.rotations import shortest_arc, unit

SIDE_PX = 100
FOCAL_PX = SIDE_PX / 2 / math.tan(math.radians(20))
_CENTRE_PX = (SIDE_PX - 1) / 2
_REACH_PX = 45  # how far from the centre the person is zoomed to reach
_STRAY_SHARE = 0.003  # of the person's pixels, which may lie further out
_EMPTY_REACH_RAD = math.radians(18)


@dataclass(frozen=True)
class VirtualViews:
    """N masks, as the virtual camera sees them."""

    masks: np.ndarray  # (N, 100, 100) uint8, from 0 to 255
    R_camera_virtual: np.ndarray  # (N, 3, 3)
    zoom: float  # The focal length is FOCAL_PX times this.


def virtual_K(zoom: float) -> np.ndarray:
    """The virtual camera's intrinsics."""
    return np.array([[FOCAL_PX * zoom, 0, _CENTRE_PX], [0, FOCAL_PX * zoom, _CENTRE_PX], [0, 0, 1]])


def body_rays(mask: np.ndarray, lens: Lens) -> np.ndarray:
    """Unit rays through a thousand or so of the person's pixels, leaving out speckle."""
    points = cv2.findNonZero(cv2.medianBlur(mask, 3))
    points = np.empty((0, 2)) if points is None else points.reshape(-1, 2)[:: 1 + len(points) // 1000]
    return unit(lens.to_rays(points))


def aim_at(
    masks: np.ndarray, lenses: Sequence[Lens], waists: np.ndarray, roll_rad: float = 0.0, scale: float = 1.0
) -> VirtualViews:
    """Warp masks (N, H, W) of 0 and 1 to cameras that aim at `waists` (N, 3). One zoom serves all N."""
    waists = unit(waists)
    roll = Rotation.from_rotvec([0, 0, roll_rad])
    R_camera_virtual = (shortest_arc(np.array([0.0, 0, 1]), waists) * roll).as_matrix()
    cosines = np.concatenate([body_rays(mask, lens) @ waist for mask, lens, waist in zip(masks, lenses, waists)])
    reach_rad = _EMPTY_REACH_RAD
    if len(cosines):
        reach_rad = math.acos(np.clip(np.quantile(cosines, _STRAY_SHARE), 0.3, 1 - 1e-5))
    zoom = scale * _REACH_PX / (FOCAL_PX * math.tan(reach_rad))

    warped = np.empty((len(masks), SIDE_PX, SIDE_PX), np.uint8)
    for mask, lens, R, out in zip(masks, lenses, R_camera_virtual, warped):
        blur_px = int(lens.K[0, 0] / (FOCAL_PX * zoom)) // 2 * 2 + 1  # so that shrinking does not alias
        smooth = cv2.blur(mask * 255, (blur_px, blur_px)) if blur_px > 1 else mask * 255
        cv2.remap(smooth, lens.source_pixels(virtual_K(zoom), SIDE_PX, R), None, cv2.INTER_LINEAR, out)
    return VirtualViews(warped, R_camera_virtual, zoom)
