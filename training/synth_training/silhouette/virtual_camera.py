"""Warping masks to the camera that four numbers can describe: it aims at the waist, and its focal length is known."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from synth_motions.rotations import shortest_arc, unit
from synth_training.geometry import pixels_to_rays

SIDE_PX = 100
FOCAL_PX = SIDE_PX / 2 / math.tan(math.radians(20))
_CENTRE_PX = (SIDE_PX - 1) / 2
_REACH_PX = 45  # how far from the centre the person is zoomed to reach


@dataclass(frozen=True)
class VirtualViews:
    masks: np.ndarray  # (N, 100, 100) uint8, from 0 to 255
    R_camera_virtual: np.ndarray  # (N, 3, 3)
    zoom: float  # The focal length is FOCAL_PX times this.


def virtual_K(zoom: float) -> np.ndarray:
    return np.array([[FOCAL_PX * zoom, 0, _CENTRE_PX], [0, FOCAL_PX * zoom, _CENTRE_PX], [0, 0, 1]])


def body_rays(mask: np.ndarray, K: np.ndarray, distortion: np.ndarray) -> np.ndarray:
    """Unit rays through a thousand or so of the person's pixels, leaving out speckle."""
    points = cv2.findNonZero(cv2.medianBlur(mask, 3))
    points = np.empty((0, 2)) if points is None else points.reshape(-1, 2)[:: 1 + len(points) // 1000]
    return unit(pixels_to_rays(points, K, distortion))


def aim_at(
    masks: np.ndarray,
    K: np.ndarray,
    distortion: np.ndarray,
    waists: np.ndarray,
    roll_rad: float = 0.0,
    scale: float = 1.0,
) -> VirtualViews:
    """`masks` (N, H, W) are 0 or 1, and `waists` (N, 3) points in the camera's frame. One zoom serves all N."""
    waists = unit(waists)
    roll = np.array(
        [[math.cos(roll_rad), -math.sin(roll_rad), 0], [math.sin(roll_rad), math.cos(roll_rad), 0], [0, 0, 1]]
    )
    R_camera_virtual = shortest_arc(np.array([0.0, 0, 1]), waists).as_matrix() @ roll
    cosines = np.concatenate([body_rays(*view) @ waist for *view, waist in zip(masks, K, distortion, waists)])
    widest = math.acos(np.clip(np.quantile(cosines, 0.003), 0.3, 1 - 1e-5)) if len(cosines) else math.radians(18)
    zoom = scale * _REACH_PX / (FOCAL_PX * math.tan(widest))
    warped = np.empty((len(masks), SIDE_PX, SIDE_PX), np.uint8)
    for mask, own_K, own_distortion, R, out in zip(masks, K, distortion, R_camera_virtual, warped):
        maps = cv2.initUndistortRectifyMap(
            own_K, own_distortion, R.T, virtual_K(zoom), (SIDE_PX, SIDE_PX), cv2.CV_32FC1
        )
        shrink = int(own_K[0, 0] / (FOCAL_PX * zoom)) // 2 * 2 + 1
        cv2.remap(cv2.blur(mask * 255, (shrink, shrink)) if shrink > 1 else mask * 255, *maps, cv2.INTER_LINEAR, out)
    return VirtualViews(warped, R_camera_virtual, zoom)
